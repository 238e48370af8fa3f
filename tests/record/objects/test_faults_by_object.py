"""Page faults by object, against the arithmetic of each program's arrays."""

import ctypes.util
import json
import os
import re
import subprocess
import sys

import pytest
from pytest import approx

from analysis_support import report
from markers_support import KOKKOS, config
from objects_support import PROGRAMS, assert_faults, compiled, faults_by_object, objects_in, with_objects
from scenarios import summed
from stacks_support import OWN_FAULTS, built, sample
from support import BIN, ENVIRONMENT, mpirun, needs, uncore_trace
from uncore_plugin import UsageError, name_memory, read_trace

NEWER_PYTHON = os.environ.get("PYTHON_WITH_TRAMPOLINES", sys.executable * (sys.version_info >= (3, 12)))
NO_HUGE_PAGES = "import ctypes, os, sys; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")
    done = with_objects(folder / "t", built(PROGRAMS / "arrays.c"), folder / "mapped file")
    assert "addresses differ" not in done.stderr
    return folder / "t", done.stdout


def test_statics_the_heap_mappings_and_reused_addresses(arrays):
    found = report(arrays[0], "--by", "object")
    assert_faults(*arrays)
    total = sum(row["estimate"] for row in found["regions"])
    assert total == approx(found["series"][0]["total"])
    assert 0 < summed(found["regions"], "estimate")["(no object)"] < 0.02 * total
    table = next(row for row in found["regions"] if row["region"] == "table")
    assert (table["size_bytes"], table["remote_share"], table["basis"]) == (3000 * 4096, None, "events")
    first = objects_in(found)["arrays.c:38"]
    assert (first["kind"], first["size_bytes"], first["allocations"]) == ("heap", 9000 * 4096, 1)
    assert first["first_touch_line"] == "touch at arrays.c:15" and first["first_touch_thread"].startswith("arrays")
    assert not found["findings"]


def test_a_second_key_and_filters_agree_with_the_other_tables(arrays):
    trace = arrays[0]
    functions = summed(report(trace, "--by", "own-function")["regions"], "estimate")
    rows = report(trace, "--by", "object,own-function")["regions"]
    assert summed(rows, "estimate")["table / touch"] == approx(3000, rel=0.02)
    assert sum(row["estimate"] for row in rows if row["keys"]["own-function"] == "touch") == approx(functions["touch"])
    assert "touch / table" in summed(report(trace, "--by", "own-function,object")["regions"], "estimate")
    assert sum(faults_by_object(trace, "--within", "touch").values()) == approx(functions["touch"])
    assert summed(read_trace(trace).report(by="object")["regions"], "estimate") == faults_by_object(trace)
    assert re.search(r"table +12.29 MB +(2.99|3.00)\d k events", uncore_trace("report", trace, "--by", "object").stdout)
    assert "Objects by page-faults" in uncore_trace("report", trace).stdout


def test_windows_and_a_merge_keep_the_objects(arrays, tmp_path):
    whole, middle = faults_by_object(arrays[0]), f"{report(arrays[0])['duration_s'] / 2}s"
    early, late = faults_by_object(arrays[0], "--end", middle), faults_by_object(arrays[0], "--start", middle)
    large = [name for name, faults in whole.items() if faults > 1500]
    assert [early[name] + late[name] for name in large] == approx([whole[name] for name in large], rel=0.1)
    uncore_trace("merge", arrays[0], "-o", tmp_path / "merged")
    assert faults_by_object(tmp_path / "merged") == approx(whole)
    assert objects_in(report(tmp_path / "merged")) == objects_in(report(arrays[0]))


def test_diff_follows_a_site_that_has_moved(tmp_path):
    source = tmp_path / "arrays.c"
    text = (PROGRAMS / "arrays.c").read_text()
    for name, content in (("before", text), ("after", "\n\n" + text.replace("USED(2000", "USED(4000"))):
        source.write_text(content)
        with_objects(tmp_path / name, compiled(tmp_path, "cc", source))
    found = json.loads(uncore_trace("diff", tmp_path / "before", tmp_path / "after", "--by", "object", "--json").stdout)
    rows = {row["region"]: (row["before"], row["after"]) for row in found["regions"]}
    assert rows["arrays.c:42"] == approx((2000, 4000), rel=0.02) and rows["arrays.c:40"] == approx(
        (9000, 9000), rel=0.02
    )
    assert "arrays.c:42" in uncore_trace("diff", tmp_path / "before", tmp_path / "after", "--by", "object").stdout


@needs("g++")
@pytest.mark.parametrize("allocator", [None, "jemalloc", pytest.param("tcmalloc_minimal", marks=pytest.mark.long)])
def test_vectors_and_new_with_any_allocator(tmp_path, allocator):
    library = allocator and ctypes.util.find_library(allocator)
    if allocator and not library:
        pytest.skip(f"needs lib{allocator}")
    program = compiled(tmp_path, "g++", "vectors.cpp", "-std=c++17")
    assert_faults(tmp_path / "t", with_objects(tmp_path / "t", program, env={"LD_PRELOAD": library or ""}).stdout)
    mapped = [row for row in report(tmp_path / "t")["objects"] if row["kind"] == "mapped"]
    assert not mapped  # the allocator's own mappings are no objects


@needs("gfortran")
def test_allocatables_common_blocks_and_modules(tmp_path):
    program = compiled(tmp_path, "gfortran", "arrays.f90", *config("--libs"), ahead=config("--fortran-module"))
    assert_faults(tmp_path / "t", with_objects(tmp_path / "t", sys.executable, "-Sc", NO_HUGE_PAGES, program).stdout)


@needs("g++")
@pytest.mark.long
@pytest.mark.skipif(not (KOKKOS / "Kokkos_Core.hpp").exists(), reason="needs libtrilinos-kokkos-dev")
def test_kokkos_views_by_their_labels(tmp_path):
    program = compiled(tmp_path, "g++", "views.cpp", f"-I{KOKKOS}", "-ltrilinos_kokkoscore")
    assert_faults(tmp_path / "t", with_objects(tmp_path / "t", program).stdout)


@pytest.mark.skipif(not NEWER_PYTHON, reason="needs Python 3.12 with NumPy, or one in PYTHON_WITH_TRAMPOLINES")
def test_numpy_arrays_by_the_python_function_that_made_them(tmp_path):
    assert_faults(tmp_path, with_objects(tmp_path, NEWER_PYTHON, PROGRAMS / "arrays.py").stdout)


def test_names_from_c(tmp_path):
    program = compiled(tmp_path, "cc", "names.c", *config("--cflags", "--libs"))
    done = with_objects(tmp_path / "t", program)
    assert_faults(tmp_path / "t", done.stdout)
    assert not {"too small", "nowhere"} & set(faults_by_object(tmp_path / "t"))
    assert sample(tmp_path / "plain", program, flags=("-g", "-m")).stdout == done.stdout


def test_names_from_python(tmp_path):
    script = """import ctypes, numpy, uncore_plugin
ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)
grid = numpy.ones(512 * 9000)
uncore_plugin.name_memory(grid.ctypes.data, grid.nbytes, "grid \N{GREEK SMALL LETTER RHO}")"""
    with_objects(tmp_path, sys.executable, "-c", script, flags=("-c", "7"))
    assert_faults(tmp_path, "grid \N{GREEK SMALL LETTER RHO} 9000")
    for wrong in ((-1, 1, "a"), (1, 1.5, "a"), (1, 1, b"a")):
        with pytest.raises(UsageError, match="an address and a size"):
            name_memory(*wrong)


def test_huge_pages_nodes_and_a_childs_copy(tmp_path):
    in_huge_pages = float(with_objects(tmp_path, built(PROGRAMS / "placed.c")).stdout)
    found = report(tmp_path, "--by", "object")
    if "move_pages" in str(found["warnings"]):
        pytest.skip("the kernel does not tell where pages are")
    small, huge = (objects_in(found)[f"placed.c:{line}"] for line in (14, 15))
    assert (small["huge_page_share"], huge["huge_page_share"]) == approx((0, in_huge_pages), abs=0.1)
    assert sum(small["pages_by_node"].values()) == approx(1, abs=0.001) and small["size_bytes"] == 32 << 20
    assert summed(found["regions"], "estimate")["placed.c:14"] == approx(1.25 * 8192, rel=0.02)


@needs("mpirun")
@pytest.mark.long
def test_each_rank_has_its_own_objects(tmp_path):
    record = [
        BIN / "uncore-trace",
        "record",
        *OWN_FAULTS,
        "--objects",
        "-o",
        tmp_path,
        "--",
        built(PROGRAMS / "arrays.c"),
    ]
    subprocess.run(mpirun("-n", 2, *record), env=ENVIRONMENT, check=True)
    found = summed(report(tmp_path, "--by", "rank,object")["regions"], "estimate")
    assert [found[f"rank {rank} / arrays.c:38"] for rank in (0, 1)] == approx([9000, 9000], rel=0.02)
    sizes = [objects_in(report(tmp_path, *words))["table"]["size_bytes"] for words in ([], ["--rank", "1"])]
    assert sizes == [2 * 3000 * 4096, 3000 * 4096]


def test_what_cannot_be_answered_is_refused(arrays, tmp_path):
    sample(tmp_path / "plain", built(PROGRAMS / "arrays.c"))
    for words, cause in (
        (("report", tmp_path / "plain", "--by", "object"), "Record it with --objects"),
        (("report", arrays[0], "--by", "object", "--attribution", "equal"), "cannot divide by object"),
        (("report", arrays[0], "--by", "object,region"), "no marked regions"),
        (("record", "--objects", "-p", os.getpid()), "needs a command"),
        (("record", "--objects-from", "100", "--", "true"), "at least 1024 bytes"),
        (("record", "--objects", "-e", "page-faults", "--sample-on", "time", "--", "true"), "turns off"),
    ):
        assert cause in uncore_trace(*words, status=2, cwd=tmp_path).stderr
