"""Address sampling, checked against binutils' view of a small C function."""

import ctypes
import json
import mmap

import pytest
from pytest import approx

from api_support import FAULTS, build_spin, in_threads, touch
from support import uncore_trace
from uncore_plugin import Session, UncoreError, UncoreWarning, UsageError, read_trace
from uncore_plugin._native.code_map import CodeMap, Nowhere
from uncore_plugin.trace.format.addresses import AddressProfile, SampledInstruction, load_profile

pytestmark = pytest.mark.filterwarnings("ignore:.*user mode only")
TURNS = ctypes.c_long(300_000_000)


def share_of(profile, path, offsets):
    return sum(each.share for each in profile.instructions if each.module == str(path) and each.offset in offsets)


def test_a_busy_loop_leads_the_profile(tmp_path):
    path, offsets = build_spin(tmp_path, "-shared", "-fPIC")
    with Session(sample_addresses=True) as session:
        spin = ctypes.CDLL(path).spin
        spin(TURNS)
    profile = session.trace.addresses
    assert profile.event == "cpu-clock"
    assert (profile.lost, profile.pages) == (0, ())
    assert sum(each.samples for each in profile.instructions) == profile.samples > 30
    assert share_of(profile, path, offsets) > 0.8
    assert all(each.module == str(path) and each.offset in offsets for each in profile.covering(0.6))
    hottest = profile.instructions[0]
    assert hottest.address - ctypes.cast(spin, ctypes.c_void_p).value == hottest.offset - offsets.start


def test_only_registered_threads_are_sampled_and_not_in_a_pause(tmp_path):
    files = [build_spin(tmp_path, "-shared", "-fPIC", f"-D{name}") for name in ("REGISTERED", "STRAY", "PAUSED")]
    registered, stray, paused = (ctypes.CDLL(path).spin for path, _ in files)
    with Session(sample_addresses=True) as session:
        in_threads(lambda: (session.register_thread(), registered(TURNS)), lambda: stray(TURNS))
        session.pause()
        paused(TURNS)
    shares = [share_of(session.trace.addresses, *file) for file in files]
    assert shares[0] > 0.8
    assert shares[1:] == [0, 0]


def test_page_faults_give_each_page_once():
    with Session(events=FAULTS, sample_addresses=FAULTS) as session:
        first = touch(5000)
    profile = session.trace.addresses
    pages = {page.address: page.samples for page in profile.pages}
    assert [pages.get(first + index * mmap.PAGESIZE) for index in range(5000)] == [1] * 5000
    assert profile.samples == approx(session.read()[FAULTS], rel=0.01)


def test_a_period_thins_the_samples():
    with Session(sample_addresses=FAULTS, sample_period=50) as session:
        touch(10_000)
    assert session.trace.addresses.samples == approx(200, abs=3)


def test_lost_samples_are_counted(monkeypatch):
    monkeypatch.setattr("uncore_plugin.record.stacks.rings._FOR_FLOODS", 0)
    monkeypatch.setattr("uncore_plugin.record.stacks.rings._LARGEST_BACKLOG", 0)
    with pytest.warns(UncoreWarning, match="samples were lost"), Session(sample_addresses=FAULTS) as session:
        with session._samples.sampler.lock:  # as when the reader gets no CPU
            touch(30_000)
        session.unregister_thread()
    profile = session.trace.addresses
    assert profile.lost > 10_000
    assert profile.samples + profile.lost == approx(30_000, rel=0.01)


def test_a_profile_of_very_many_pages_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr("uncore_plugin.trace.write.hotspots.MOST_ENTRIES", 1000)
    with Session(sample_addresses=FAULTS) as session:
        touch(3000)
    assert len(session.trace.addresses.pages) == 1000
    assert "lists the first 1,000 pages" in session.trace.addresses.warnings[0]


def test_record_samples_the_command_and_its_children(tmp_path):
    """Both programs load at one fixed address, so only the order of execs tells them apart."""
    first, second = (build_spin(tmp_path, "-no-pie", f"-D{name}") for name in "AB")
    script = f"{first[0]} & {first[0]}; wait; exec {second[0]}"
    selection = ["--command-only", "-e", FAULTS, "--sample-addresses"]
    uncore_trace("record", *selection, "-o", tmp_path / "trace", "--", "sh", "-c", script)
    profile = read_trace(tmp_path / "trace").addresses
    shares = share_of(profile, *first), share_of(profile, *second)
    assert sum(shares) > 0.9
    assert min(shares) > 0.05
    assert f"{first[0].name}+0x" in uncore_trace("report", tmp_path / "trace", env={"COLUMNS": "300"}).stdout


def test_record_samples_nothing_during_its_delay(tmp_path):
    selection = ["--command-only", "-e", FAULTS, "--sample-addresses", FAULTS]
    uncore_trace("record", *selection, "--delay", "-1", "-o", tmp_path, "--", "ls", "/")
    assert load_profile(tmp_path).samples == 0


def test_record_refuses_what_it_cannot_sample_before_the_command_runs(tmp_path):
    common = ["record", "--command-only", "-e", FAULTS, "-o", tmp_path / "trace"]
    assert "needs a command" in uncore_trace(*common, "--sample-addresses", status=2).stderr
    done = uncore_trace(*common, "--sample-addresses", "page-fault", "--", "touch", tmp_path / "ran", status=2)
    assert "page-faults" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("share", "size"), [(0, 0), (0.5, 1), (0.51, 2), (0.7, 2), (0.9, 3), (0.91, 4), (1, 4)])
def test_covering_is_the_smallest_set(share, size):
    instructions = tuple(SampledInstruction("a", n, n, count, count / 10) for n, count in enumerate((5, 2, 2, 1)))
    profile = AddressProfile("cycles", 10, 0, instructions, (), ())
    assert profile.covering(share) == instructions[:size]
    with pytest.raises(UsageError, match=r"write 0\.9"):
        profile.covering(90)


def test_a_mapping_replaces_the_part_that_it_overlaps():
    code = CodeMap()
    code.add(0x1000, 0x6000, 0x100, old := 7)
    code.add(0x2000, 0x3000, 0, new := 8)
    places = [code.at(address) for address in (0xFFF, 0x1FFF, 0x2000, 0x3000, 0x6000)]
    assert places == [(Nowhere.UNMAPPED, 0xFFF), (old, 0x10FF), (new, 0), (old, 0x2100), (Nowhere.UNMAPPED, 0x6000)]


@pytest.mark.parametrize(
    ("text", "words"), [("{", "damaged"), ("[]", "damaged"), (json.dumps({"format_version": 2}), "format version 2")]
)
def test_a_damaged_or_newer_profile_is_named(tmp_path, text, words):
    (tmp_path / "addresses.json").write_text(text)
    with pytest.raises(UncoreError, match=words):
        load_profile(tmp_path)
