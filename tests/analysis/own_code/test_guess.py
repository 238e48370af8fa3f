"""Which frame of a stack is the user's, for stacks as other machines' compilers and libraries give them."""

import pytest

from uncore_plugin.analysis.evidence.own_code import by_guess
from uncore_plugin.analysis.evidence.own_frames import own_frames
from uncore_plugin.analysis.summary.records import ACTIVITIES
from uncore_plugin.trace.read.contexts import Context

START = "_start@APP __libc_start_main@/lib64/libc.so.6 main@APP "
LIBC, MPI, OMP = "/lib64/libc.so.6", "/opt/mpi/lib/libmpi.so.12", "/usr/lib64/libgomp.so.1"


@pytest.mark.parametrize(
    ("program", "stack", "function", "activity"),
    [
        ("/home/a/julia", "core::step@APP dgemm_@/home/a/lib/libopenblas.so.0", "core::step", "compute"),
        ("/home/a/app", "solve@/home/a/lib/libsolver.so KSPSolve@/opt/petsc/lib/libpetsc.so", "solve", "compute"),
        ("/usr/bin/lmp", "run@/usr/lib/liblammps.so.0 kim_compute@/usr/lib/libkim-api.so.2", "run", "compute"),
        ("/home/a/app", f"mpi_waitall_f08_@/opt/lib/libmpichfort.so.12 PMPI_Waitall@{MPI}", "MPI_Waitall", "MPI"),
        ("/home/a/app", "PMPI_Bcast@APP MPIR_Bcast_impl@APP MPIDI_progress@APP", "MPI_Bcast", "MPI"),
        ("/home/a/app", f"PMPI_Reduce@{MPI} my_operation@APP", "my_operation", "compute"),
        ("/home/a/app", f"PMPI_File_write_all@{MPI} pwrite@{LIBC}", "MPI_File_write_all", "I/O"),
        ("/home/a/app", f"MPI_Wtime@{MPI} clock_gettime@{LIBC}", "main", "compute"),
        ("/home/a/app", f"GOMP_barrier@{OMP} syscall@{LIBC}", "GOMP_barrier", "waiting for threads"),
        ("/home/a/app", f"GOMP_parallel@{OMP} __memset_evex_unaligned_erms@{LIBC}", "main", "compute"),
        ("/home/a/app", f"GOMP_loop_dynamic_next@{OMP} gomp_iter_dynamic_next@{OMP}", "main", "compute"),
        (
            "/home/a/app",
            f"pthread_mutex_lock@{LIBC} __lll_lock_wait@{LIBC}",
            "pthread_mutex_lock",
            "waiting for threads",
        ),
        ("/home/a/app", f"pthread_mutex_unlock@{LIBC}", "main", "compute"),
    ],
)
def test_a_stacks_row_and_activity(program, stack, function, activity):
    frames = [each.split("@") for each in (START + stack).replace("APP", program).split()]
    contexts, parents = [Context(None, name, module, "", 0) for name, module in frames], range(-1, len(frames) - 1)
    own = own_frames(parents, contexts, by_guess(parents, contexts))
    assert (own.function.names[own.function.codes[-1]], ACTIVITIES[own.activity[-1]]) == (function, activity)
