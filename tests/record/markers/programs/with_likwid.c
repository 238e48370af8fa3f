/* Knows nothing of uncore-trace. Its regions overlap. */
#include <likwid-marker.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int event_count = 4, calls = -7;
    double events[4], seconds = -7;
    LIKWID_MARKER_INIT;
    LIKWID_MARKER_THREADINIT;
    LIKWID_MARKER_REGISTER("a");
    for (int round = 0; round < 2; round++) {
        LIKWID_MARKER_START("a");
        usleep(10000);
        LIKWID_MARKER_START("b");
        usleep(10000);
        LIKWID_MARKER_STOP("a");
        usleep(30000);
        LIKWID_MARKER_STOP("b");
        LIKWID_MARKER_SWITCH;
    }
    for (int round = 0; round < 2; round++) {
        LIKWID_MARKER_GET("b", &event_count, events, &seconds, &calls);
        printf("%d %d %.9f\n", event_count, calls, seconds);
        LIKWID_MARKER_RESET("b");
    }
    LIKWID_MARKER_CLOSE;
}
