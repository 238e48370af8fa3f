/* Makes so many allocations, of which ten live at a time. */
#include <stdlib.h>

int main(int count, char **words) {
    void *volatile live[10] = {0};
    for (long round = 0; count > 1 && round < atol(words[1]); round++) {
        free(live[round % 10]);
        live[round % 10] = malloc(20000);
    }
}
