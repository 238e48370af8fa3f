/* Names whole allocations and parts of one. It prints each name and its pages. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <uncore_trace.h>

enum { PAGE = 4096 };

__attribute__((noinline)) static char *touch(char *start, size_t pages) {
    for (size_t page = 0; page < pages; page++) ((volatile char *)start)[page * PAGE] = 1;
    return start;
}

int main(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    char small[100], *late = touch(malloc(9000 * PAGE), 1000);
    uncore_name_memory(late, 9000 * PAGE, "named <late>");
    free(late);

    char *pool = malloc(9000 * PAGE);
    uncore_name_memory(pool, 2000 * PAGE, "left");
    uncore_name_memory(pool + 2000 * PAGE, 3000 * PAGE, "right");
    touch(pool, 5500);
    free(pool);
    touch(malloc(9000 * PAGE), 700); /* it has the pool's address, but not its names */

    uncore_name_memory(small, sizeof small, "too small");
    uncore_name_memory(NULL, 1 << 20, "nowhere");
    uncore_name_memory((void *)-PAGE, (size_t)-1, NULL);
    puts("named <late> 1000\nleft 2000\nright 3000\nnames.c:20 500\nnames.c:25 700");
}
