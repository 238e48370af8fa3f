#include <stdio.h>
#include <stdlib.h>

volatile int sink;

static inline __attribute__((always_inline)) void inner(int n) {
    sink = n * 7; /* in inner */
}

static inline __attribute__((always_inline)) void middle(int n) {
    for (int i = 0; i < n; i++)
        inner(i); /* in middle */
}

void exported_(int n) { sink = n; }

static __attribute__((noinline)) void hidden(int n, int constant) {
    middle(n + constant); /* in hidden */
}

int main(int count, char **words) {
    hidden(count, 3);
    if (count > 5)
        abort();
    return puts(words[0]) < 0;
}
