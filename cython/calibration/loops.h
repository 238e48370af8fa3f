/* The loops that `calibrate` times, for one vector width. loop_sets.h includes this once for each.
 * Each takes a step through BLOCK doubles of the arrays, which are aligned to 64 bytes. */

#define VECTOR NAMED(vector)
#define LANES (WIDTH / sizeof(double))
#define EACH(index, count) _Pragma("GCC unroll 32") for (size_t index = 0; index < (count); index++)
typedef double VECTOR __attribute__((vector_size(WIDTH)));

TARGET static double NAMED(read)(double *a, double *b, double *c)
{
    VECTOR sums[4] = {{0}};
    for (size_t at = 0; at < BLOCK / LANES; at += 4)
        EACH(i, 4) sums[i] += ((VECTOR *)a)[at + i] + ((VECTOR *)b)[at + i] + ((VECTOR *)c)[at + i];
    VECTOR all = sums[0] + sums[1] + sums[2] + sums[3];
    __asm__ volatile("" : : "m"(all));
    return 3 * sizeof(double) * BLOCK;
}

TARGET static double NAMED(copy)(double *a, double *b, double *c)
{
    (void)c;
    for (size_t at = 0; at < BLOCK / LANES; at += 4)
        EACH(i, 4) STORE(a + (at + i) * LANES, ((VECTOR *)b)[at + i]);
    return 2 * sizeof(double) * BLOCK;
}

TARGET static double NAMED(triad)(double *a, double *b, double *c)
{
    for (size_t at = 0; at < BLOCK / LANES; at += 4)
        EACH(i, 4) STORE(a + (at + i) * LANES, ((VECTOR *)b)[at + i] + 3.0 * ((VECTOR *)c)[at + i]);
    return 3 * sizeof(double) * BLOCK;
}

/* Independent chains of multiply-adds in registers, enough of them to hide the latency. */
TARGET static double NAMED(flops)(double *a, double *b, double *c)
{
    VECTOR chains[CHAINS], factor = *(VECTOR *)b * 0.5, term = *(VECTOR *)c;
    EACH(i, CHAINS) chains[i] = ((VECTOR *)a)[i];
    for (size_t step = 0; step < BLOCK; step++)
        EACH(i, CHAINS) chains[i] = chains[i] * factor + term;
    EACH(i, CHAINS) ((VECTOR *)a)[i] = chains[i];
    return 2.0 * LANES * CHAINS * BLOCK;
}

static const struct loop_set NAMED(set) = {NAME, {NAMED(read), NAMED(copy), NAMED(triad), NAMED(flops)}};

#undef NAME
#undef NAMED
#undef TARGET
#undef WIDTH
#undef CHAINS
#undef STORE
