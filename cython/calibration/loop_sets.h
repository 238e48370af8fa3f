/* The widest set of loops that this CPU runs. On x86 the stores bypass the cache, so that a line is not read before it
 * is written, and the bytes that a loop counts are those that the memory controllers see. */

#include <stddef.h>

enum { BLOCK = 1 << 15 };

typedef double (*Loop)(double *, double *, double *); /* returns its bytes or operations */

struct loop_set {
    const char *name;
    Loop loops[4];
};

#ifdef __x86_64__
#include <immintrin.h>

#define NAME "AVX-512"
#define NAMED(name) avx512_##name
#define TARGET __attribute__((target("avx512f")))
#define WIDTH 64
#define CHAINS 16
#define STORE _mm512_stream_pd
#include "loops.h"

#define NAME "AVX2"
#define NAMED(name) avx2_##name
#define TARGET __attribute__((target("avx2,fma")))
#define WIDTH 32
#define CHAINS 12
#define STORE _mm256_stream_pd
#include "loops.h"

#define CHAINS 12
#define STORE _mm_stream_pd
#else
#define CHAINS 24
#define STORE(place, value) (*(VECTOR *)(place) = (value))
#endif

#define NAME "128-bit vectors"
#define NAMED(name) narrow_##name
#define TARGET
#define WIDTH 16
#include "loops.h"

static const struct loop_set *widest_loops(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return &avx512_set;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2_set;
#endif
    return &narrow_set;
}
