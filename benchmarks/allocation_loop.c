/* allocation_loop COUNT LEAST_BYTES: releases and allocates so many blocks, of which 64 live at a time, and writes to
 * each. It prints the nanoseconds for one, in the fastest tenth of the loop. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LIVE = 64, PARTS = 10 };

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **words) {
    if (count != 3) return 2;
    long rounds = atol(words[1]) / PARTS, least = atol(words[2]);
    char *volatile live[LIVE] = {0};
    double fastest = 1e9;
    for (int part = 0; part < PARTS; part++) {
        double began = seconds();
        for (long round = 0; round < rounds; round++) {
            free(live[round % LIVE]);
            live[round % LIVE] = malloc(least + round % 31 * 16);
            live[round % LIVE][0] = 1;
        }
        double took = seconds() - began;
        fastest = took < fastest ? took : fastest;
    }
    printf("%g\n", 1e9 * fastest / rounds);
}
