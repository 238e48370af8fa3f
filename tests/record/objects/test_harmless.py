"""A program behaves as it does without `--objects`, whether or not its allocations can be intercepted."""

import ctypes.util
import subprocess
import sys

import pytest

from analysis_support import report
from objects_support import PROGRAMS, assert_faults, compiled, objects_in, with_objects
from stacks_support import OWN_FAULTS, built, sample
from support import BIN, needs

NOT_INTERCEPTED = "could not be intercepted"
LONG = pytest.mark.long


@needs("g++")
@pytest.mark.parametrize(
    ("flags", "allocator", "is_intercepted"),
    [
        ((), None, True),
        pytest.param((), "jemalloc", True, marks=LONG),
        pytest.param(("-static-libstdc++",), None, True, marks=LONG),
        (("-fsanitize=address",), None, False),
        pytest.param(("-fsanitize=thread",), None, False, marks=LONG),
        pytest.param(("-fsanitize=address", "-static-libasan"), None, False, marks=LONG),
        pytest.param(("-static",), None, False, marks=LONG),
    ],
)
def test_threads_forks_execs_failures_and_both_ends(tmp_path, flags, allocator, is_intercepted):
    library = allocator and ctypes.util.find_library(allocator)
    if allocator and not library:
        pytest.skip(f"needs lib{allocator}")
    command = [compiled(tmp_path, "g++", "ordeal.cpp", *flags), *["sanitized"] * ("sanitize" in str(flags))]
    environment = {"LD_PRELOAD": library or ""}
    alone = subprocess.run(command, capture_output=True, text=True, env=environment)
    if alone.returncode and "sanitize" in str(flags):
        pytest.skip("this sanitizer does not work on this kernel")
    assert with_objects(tmp_path / "t", *command, env=environment).stdout == alone.stdout != ""
    found = report(tmp_path / "t")
    assert (NOT_INTERCEPTED not in str(found["warnings"])) == is_intercepted
    assert any(row["kind"] == "heap" for row in found["objects"]) == is_intercepted


def test_a_static_program_keeps_its_static_variables(tmp_path):
    done = with_objects(tmp_path, built(PROGRAMS / "arrays.c", "-static"))
    assert_faults(tmp_path, "table 3000")
    assert f"The allocations of arrays {NOT_INTERCEPTED}" in done.stderr


def test_a_program_with_a_malloc_of_its_own(tmp_path):
    own = tmp_path / "own.c"
    own.write_text(
        "void *__libc_malloc(unsigned long), __libc_free(void *);\n"
        "void *malloc(unsigned long bytes) { return __libc_malloc(bytes); }\n"
        "void free(void *block) { __libc_free(block); }\n"
    )
    assert NOT_INTERCEPTED in with_objects(tmp_path / "t", compiled(tmp_path, "cc", "arrays.c", own)).stderr


@needs("g++")
def test_a_program_in_c_that_opens_a_library_in_cpp(tmp_path):
    plugin = compiled(tmp_path, "g++", "plugin.cpp", "-shared", "-fPIC")
    script = "import ctypes as c, sys; print([c.CDLL(sys.argv[1]).catches(c.c_ulong(2**n)) for n in (4, 26, 62)])"
    assert with_objects(tmp_path / "t", sys.executable, "-Sc", script, plugin).stdout == "[0, 0, 1]\n"
    assert objects_in(report(tmp_path / "t"))["plugin.cpp:7"]["size_bytes"] == 2**26


def test_nothing_is_intercepted_without_the_flag(tmp_path):
    show = "env; cat /proc/$$/maps"
    assert "lib/objects/" in with_objects(tmp_path / "with", "sh", "-c", show).stdout
    assert "lib/objects/" not in sample(tmp_path / "without", "sh", "-c", show, flags=("-g", "-m")).stdout


def test_no_allocation_is_lost_in_a_flood(tmp_path):
    with_objects(tmp_path, built(PROGRAMS / "many.c"), 200_000)
    site = objects_in(report(tmp_path))["many.c:8"]
    assert (site["allocations"], site["size_bytes"]) == (200_000, 10 * 20_000)


def test_allocations_beyond_the_limit_are_counted(tmp_path):
    script = "import uncore_plugin.record.stacks.objects as o, runpy, sys; o.MOST_ALLOCATIONS = 1000; "
    script += f"runpy.run_path({str(BIN / 'uncore-trace')!r}, run_name='__main__')"
    words = ["record", *OWN_FAULTS, "--objects", "-o", tmp_path, "--", built(PROGRAMS / "many.c"), "5000"]
    subprocess.run([sys.executable, "-c", script, *words], check=True)
    found = report(tmp_path)
    kept = objects_in(found)["many.c:8"]["allocations"]
    assert 950 < kept <= 1000 and f"{5000 - kept:,} allocations came after the limit of 1,000" in str(found["warnings"])


def test_the_trace_holds_nothing_of_the_programs_memory(tmp_path):
    source = tmp_path / "secret.c"
    source.write_text(
        "#include <stdlib.h>\n#include <string.h>\nint main(void) { volatile char text[4096];\n"
        "for (int i = 0; i < 4096; i++) text[i] = 'A' + i % 8;\n"
        "for (int i = 0; i < 200; i++) { char *volatile p = malloc(1 << 20);\n"
        "for (int j = 0; j < 1 << 20; j += 4096) memcpy(p + j, (char *)text, 4096); free(p); } }\n"
    )
    with_objects(tmp_path / "t", compiled(tmp_path, "cc", source))
    assert objects_in(report(tmp_path / "t"))["secret.c:5"]["allocations"] == 200
    assert not any(b"ABCDEFGH" in each.read_bytes() for each in (tmp_path / "t").rglob("*") if each.is_file())
