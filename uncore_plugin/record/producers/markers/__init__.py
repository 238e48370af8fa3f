"""The markers of C, C++, Fortran, Python, LIKWID and Kokkos. markers/layout.h specifies how they get here."""
