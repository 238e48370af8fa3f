/* Usage: wanderer CPU OTHER. It computes for 20 turns of 50 ms, on those two CPUs by turns. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>
#include <time.h>

int main(int count, char **words) {
    for (int turn = 0; turn < 20; turn++) {
        cpu_set_t cpus;
        CPU_ZERO(&cpus);
        CPU_SET(atoi(words[1 + turn % 2]), &cpus);
        if (sched_setaffinity(0, sizeof cpus, &cpus)) return 1;
        for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
            for (volatile int step = 0; step < 100000; step++) {}
    }
    return count != 3;
}
