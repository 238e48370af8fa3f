// Knows nothing of uncore-trace.
#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>
#include <cstdio>

int main(int count, char **arguments) {
    Kokkos::ScopeGuard kokkos(count, arguments);
    Kokkos::View<long *> a("a", 100), b("b", 100);
    Kokkos::Profiling::ProfilingSection section("section");
    long sum = 0;
    Kokkos::Profiling::pushRegion("step");
    for (int round = 0; round < 3; round++) Kokkos::parallel_for("fill", 100, KOKKOS_LAMBDA(int i) { a(i) = i; });
    section.start();
    Kokkos::deep_copy(b, a);
    Kokkos::Profiling::popRegion();
    Kokkos::parallel_reduce("add", 100, KOKKOS_LAMBDA(int i, long &part) { part += b(i); }, sum);
    section.stop();
    Kokkos::parallel_scan("prefix", 100, KOKKOS_LAMBDA(int i, long &part, bool) { part += a(i); });
    std::printf("%ld\n", sum);
}
