/* A stencil whose grid one thread fills. With -DTUNED, each thread fills the part that it will use. */
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 1 << 22, STEPS = 40 };

int main(void)
{
    double *grid = malloc(CELLS * sizeof(double));
    double *next = malloc(CELLS * sizeof(double));

#ifdef TUNED
#pragma omp parallel for schedule(static)
#endif
    for (int i = 0; i < CELLS; i++)
        grid[i] = i % 7;

    for (int step = 0; step < STEPS; step++) {
#pragma omp parallel for schedule(static)
        for (int i = 1; i < CELLS - 1; i++)
            next[i] = (grid[i - 1] + grid[i + 1]) / 2;
#pragma omp parallel for schedule(static)
        for (int i = 1; i < CELLS - 1; i++)
            grid[i] = (grid[i] + next[i]) / 2;
    }
    printf("%g\n", grid[CELLS / 2]);
}
