#include <uncore_trace.h>

static void fail() {
    static const uncore_handle handle = uncore_handle_of("inner");
    uncore::Region region(handle);
    throw 1;
}

int main() {
    uncore::Region region("outer");
    region.work(5, "cells");
    try {
        fail();
    } catch (int) {
    }
}
