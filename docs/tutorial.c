/* The tutorial's program: in each step, every cell sums up a list that grows with its number. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { CELLS = 16, STEPS = 8, LONGEST = 1 << 22 };

__attribute__((noinline)) static void gather(double *list, int length)
{
    for (int i = 0; i < length; i++)
        list[i] = i;
}

__attribute__((noinline)) static double interact(const double *list, int length)
{
    double sum = 0;
    for (int i = 0; i < length; i++)
        sum = sum / 3 / (1 + list[i]) + 1;
    return sum;
}

static double *new_list(void)
{
    return mmap(NULL, LONGEST * sizeof(double), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(void)
{
    double total = 0;
    for (int step = 0; step < STEPS; step++) {
#pragma omp parallel reduction(+ : total)
#ifdef TUNED
        {
            double *list = new_list();
#pragma omp for schedule(dynamic)
            for (int cell = 0; cell < CELLS; cell++) {
                gather(list, LONGEST / CELLS * cell);
                total += interact(list, LONGEST / CELLS * cell);
            }
            munmap(list, LONGEST * sizeof(double));
        }
#else
#pragma omp for
        for (int cell = 0; cell < CELLS; cell++) {
            double *list = new_list();
            gather(list, LONGEST / CELLS * cell);
            total += interact(list, LONGEST / CELLS * cell);
            munmap(list, LONGEST * sizeof(double));
        }
#endif
    }
    printf("%g\n", total);
}
