"""`export --format pprof`, as Go's own `go tool pprof` reads it."""

import gzip
import re
import shutil
import subprocess

import pytest
from pytest import approx

from analysis_support import making, ours
from sampled_support import add_samples
from support import uncore_trace

MAIN = ("main", 3)
WORK, WAIT = (MAIN, ("work", 10)), (MAIN, ("wait", 20))


def pprof(file, *flags):
    if not shutil.which("go"):
        pytest.skip("needs Go, for `go tool pprof`")
    done = subprocess.run(["go", "tool", "pprof", *flags, file], capture_output=True, text=True, check=True)
    assert all("as range, not regexp" in line for line in done.stderr.splitlines())
    return done.stdout


def top(file, unit, *flags):
    """By name, the flat and the cumulative figure."""
    text = pprof(file, "-top", "-nodefraction=0", f"-unit={unit}", *flags)
    found = re.findall(r"^ *([\d.]+)\w* +\S+% +\S+% +([\d.]+)\w* +\S+% +(.*)$", text, re.MULTILINE)
    return {name: (float(flat), float(cumulative)) for flat, cumulative, name in found}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """`work` moves 1 MB/s, for 1 s on rank 0 and 0.5 s on rank 1, which then waits. Later, 100 kB are nobody's."""
    folder = tmp_path_factory.mktemp("pprof")
    with making(folder) as maker:
        add_samples(maker, maker.thread(("phase", 0, 1)), [WORK] * 1000)
        add_samples(maker, maker.thread(("phase", 0, 1)), [WORK] * 500 + [WAIT] * 500)
        moved = [(ms / 1000, 1000 * (min(ms, 1000) + min(ms, 500) + 100 * (ms > 2000))) for ms in range(0, 2011, 10)]
        maker.series("moved [package 0]", moved, about=ours(simulated=True))
    return folder


def exported(trace, folder, *flags):
    uncore_trace("export", trace, "-o", folder / "profile.pb.gz", "--force", *flags)
    return folder / "profile.pb.gz"


@pytest.mark.long
def test_values_stacks_and_labels(trace, tmp_path):
    file = exported(trace, tmp_path)
    moved = top(file, "B")
    assert (moved["work"][0], moved["main"][1], moved["(unattributed)"][0]) == approx((1.5e6, 1.5e6, 1e5), abs=2e4)
    assert sum(flat for flat, _ in moved.values()) == 1.6e6
    assert top(file, "ms", "-sample_index=cpu") == {"work": (1500, 1500), "wait": (500, 500), "main": (0, 2000)}
    assert top(file, "ms", "-sample_index=wall") == {"phase [region]": (2000, 2000)}
    for label, milliseconds in (("rank=0", 1000), ("rank=1", 500), ("thread=rank 1", 500), ("region=phase", 1500)):
        assert top(file, "ms", "-sample_index=cpu", f"-tagfocus={label}")["work"][0] == milliseconds
    assert top(file, "ms", "-sample_index=cpu", "-lines")["wait a.c:20"] == (500, 500)
    assert "Simulated" in (comments := pprof(file, "-comments")) and "Basis: a fit" in comments


@pytest.mark.long
def test_a_filter_leaves_out_what_is_nobodys(trace, tmp_path):
    file = exported(trace, tmp_path, "--rank", "1")
    moved = top(file, "B")
    assert moved["work"][0] == approx(5e5, rel=0.03) and "(unattributed)" not in moved
    assert "Only rank 1." in pprof(file, "-comments")


@pytest.mark.long
def test_regions_of_two_hosts_keep_fractions_of_events(tmp_path):
    """On each host, 30 events fall evenly on 100 regions."""
    with making(tmp_path) as maker:
        for host in ("n1", "n2"):
            maker.thread(("outer", 0, 100, *((f"r{n}", n, n + 1) for n in range(100))), host=host)
            maker.series("misses", [(0, 0), (100, 30)], host=host, unit="#")
    file = exported(tmp_path, tmp_path, "--attribution", "equal")
    assert top(file, "count")["outer"] == (0, 60) and top(file, "count", "-tagfocus=host=n2")["outer"] == (0, 30)


@pytest.mark.long
def test_a_host_without_threads_keeps_its_count(tmp_path):
    with making(tmp_path) as maker:
        add_samples(maker, maker.thread(), [WORK] * 1000)
        for host in ("n1", "n2"):
            maker.series("moved", [(tick / 100, 10 * tick) for tick in range(101)], host=host)
    assert top(exported(tmp_path, tmp_path), "B", "-tagfocus=host=n2") == {"(unattributed)": (1000, 1000)}


def test_the_file_and_what_is_refused(trace, tmp_path):
    done = uncore_trace("export", trace, "--format", "pprof", "-o", tmp_path / "a.pprof")
    assert "moved (bytes), cpu (nanoseconds), wall (nanoseconds)" in done.stderr and "Simulated" in done.stderr
    assert b"rank 1: main" in gzip.decompress((tmp_path / "a.pprof").read_bytes())
    assert "no effect" in uncore_trace("export", trace, "--format", "pprof", "--by", "rank", status=2).stderr
    with making(tmp_path / "bare") as maker:
        maker.series("x", [(0, 0), (1, 1)])
    done = uncore_trace("export", tmp_path / "bare", "-o", tmp_path / "b.pprof", status=1)
    assert "no call stacks and no regions" in done.stderr and not (tmp_path / "b.pprof").exists()
