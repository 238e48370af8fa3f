// Prints each view's label and pages.
#include <sys/prctl.h>

#include <Kokkos_Core.hpp>
#include <cstdio>

int main(int count, char **words) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    Kokkos::ScopeGuard guard(count, words);
    { Kokkos::View<double *> density("density", 512 * 9000); }
    { Kokkos::View<double *> velocity("velocity", 512 * 12000); }
    puts("density 9000\nvelocity 12000");
}
