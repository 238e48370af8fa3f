"""Wrong calls, crashes and full rings harm neither the program nor the recorder."""

import fcntl
import os
import re
import signal
import socket
import stat
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from engine_support import started, wait_for
from markers_support import SIMULATE, calls_of, record, steps_of_threads, warnings_of
from support import uncore_trace
from uncore_plugin import UncoreError, read_trace
from uncore_plugin._native.marker_rings import LAYOUT_VERSION
from uncore_plugin._native.marker_rings import LEAST_SHARED_BYTES as SHARED_BYTES
from uncore_plugin.record.producers.markers.producer import MarkerProducer
from uncore_plugin.trace.format.chunks import Status

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing the user needs root")


@contextmanager
def recording(folder, *command):
    """The recorder, and the process of a program that has come to its first `meet`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started("record", "-m", *SIMULATE, "-o", folder, "--", *command, **pipes) as recorder:
        yield recorder, int(recorder.stdout.readline())


def go_on(recorder):
    print(file=recorder.stdin, flush=True)


def wait_until_stored(folder, name):
    wait_for(lambda: f'"{name}"'.encode() in (folder / "journal").read_bytes())


def test_odd_names(cases, tmp_path):
    record(tmp_path, cases, "names")
    assert calls_of(tmp_path / "t") == {
        "(unnamed)": 2,
        "x" * 4096 + "...": 1,
        "caf\\xe9": 1,
        "<b>café\033[2J": 1,
        "buffer 0": 2,
        "buffer 1": 2,
    }
    empty, cut = warnings_of(tmp_path / "t")
    assert "null or empty name" in empty and "cut to 4,096 bytes" in cut
    assert "\033" not in uncore_trace("report", tmp_path / "t").stdout


def test_unmatched_markers_and_a_made_up_handle(cases, tmp_path):
    record(tmp_path, cases, "unmatched")
    assert steps_of_threads(tmp_path / "t") == ["+a -a +never ended -never ended"]
    ends, begins, handles = warnings_of(tmp_path / "t")
    assert ": 2, such as 'never begun'" in ends and ": 1, such as 'never ended'" in begins
    assert handles.endswith("not from uncore_handle_of: 1.")


def test_recursion_past_the_limit(cases, tmp_path):
    record(tmp_path, cases, "deep", "1500")
    assert steps_of_threads(tmp_path / "t") == ["+deep " * 1024 + "-deep " * 1024 + "+after -after"]
    (warning,) = warnings_of(tmp_path / "t")
    assert f"were open on their thread: {1500 - 1024}." in warning


def test_a_crash_keeps_the_markers_so_far(cases, tmp_path):
    record(tmp_path, cases, "crash", status=128 + signal.SIGKILL)
    assert steps_of_threads(tmp_path / "t") == ["+done -done +open -open"]
    assert "such as 'open'" in warnings_of(tmp_path / "t")[0]


def test_a_full_ring_drops_whole_visits_and_counts_them(cases, tmp_path):
    rounds = 600_000
    with recording(tmp_path, cases, "flood", rounds) as (recorder, _):
        recorder.send_signal(signal.SIGSTOP)
        go_on(recorder)
        recorder.stdout.readline()  # the program has not waited
        recorder.send_signal(signal.SIGCONT)
        wait_for(lambda: (tmp_path / "journal").stat().st_size > 2**24)
        go_on(recorder)
        assert recorder.wait() == 0
    (warning,) = warnings_of(tmp_path)
    dropped = int(re.search(r"faster than they could be stored: ([\d,]+)", warning)[1].replace(",", ""))
    calls = read_trace(tmp_path).to_pandas("calls").groupby(["region", "depth"], observed=True).size().to_dict()
    assert dropped > 0 and calls.pop(("outer", 1)) + calls.pop(("inner", 2)) + dropped == 2 * rounds
    assert calls == {("whole", 0): 1, ("after", 0): 1}


def test_the_program_outlives_the_recorder_whose_journal_has_the_markers(cases, tmp_path):
    with recording(tmp_path, "sh", "-c", f"{cases} flood 1000000 && {cases} pauses && echo fine") as (recorder, _):
        wait_until_stored(tmp_path, "whole")
        time.sleep(0.1)  # for the records that follow the name
        recorder.kill()
        recorder.wait()
        output, errors = recorder.communicate("\n\n")
    assert output.endswith("fine\n") and "marker" not in errors
    uncore_trace("recover", tmp_path)
    assert steps_of_threads(tmp_path) == ["+whole -whole"]


@pytest.mark.parametrize("seed", [1, 2, 3, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(4, 19))])
def test_overwritten_memory_spoils_no_trace(cases, tmp_path, seed):
    with recording(tmp_path, cases, "scribble", seed) as (recorder, _):
        wait_until_stored(tmp_path, "before")
        go_on(recorder)
        assert recorder.wait() == 0, recorder.stderr.read()
    assert any(steps.startswith("+before -before") for steps in steps_of_threads(tmp_path))
    if seed % 2:  # all words, and not just some
        assert any("were unreadable" in warning for warning in warnings_of(tmp_path))


def test_a_limit_on_file_sizes_costs_only_the_markers(cases, tmp_path):
    record(tmp_path, "sh", "-c", f"ulimit -f 100 && {cases} nested")
    assert "could not be set up: 1 (file too large)" in warnings_of(tmp_path / "t")[0]


@needs_root
def test_the_memory_has_no_name_and_is_its_owners_alone(cases, tmp_path):
    with recording(tmp_path, cases, "flood", 0) as (_, pid):
        (path,) = (path for path in Path(f"/proc/{pid}/map_files").iterdir() if "markers (" in os.readlink(path))
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_nlink) == (0o600, 0)
        assert not any("memfd" in os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir())


@pytest.fixture
def address():
    return f"uncore-trace-test-{os.urandom(8).hex()}"


def warnings_after(address, users, act):
    producer = MarkerProducer(address, users, asked=False)
    with ExitStack() as cleanup:
        producer.open(cleanup)
        act()
    assert producer.drain() == []
    return producer.amend(Status()).warnings


def test_another_users_markers_are_refused(cases, address):
    def run():
        subprocess.run([cases, "nested"], env={"UNCORE_TRACE_MARKERS": address}, check=True)

    (warning,) = warnings_after(address, [os.geteuid() + 1], run)
    assert "another user's processes were refused" in warning


@needs_root
def test_a_program_gives_its_memory_to_no_other_user(cases, address):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"\0{address}")
        listen = "import os, socket; os.setuid(%d); socket.socket(fileno=0).listen()"  # the peer is whoever listens
        subprocess.run([sys.executable, "-c", listen % NOBODY], stdin=listener, check=True)
        subprocess.run([cases, "nested"], env={"UNCORE_TRACE_MARKERS": address}, check=True)
        with listener.accept()[0] as connection:
            assert socket.recv_fds(connection, 100, 1)[:2] == (b"", [])


@pytest.mark.parametrize(
    ("version", "size", "seals", "said"),
    [
        (LAYOUT_VERSION, SHARED_BYTES, 0, "unreadable"),
        (LAYOUT_VERSION, 4096, fcntl.F_SEAL_SHRINK, "unreadable"),
        (LAYOUT_VERSION + 1, SHARED_BYTES, fcntl.F_SEAL_SHRINK, "another release"),
    ],
)
def test_memory_that_is_unsafe_to_map_is_refused(address, version, size, seals, said):
    def send():
        with open(os.memfd_create("test", os.MFD_ALLOW_SEALING), "wb") as file:
            file.truncate(size)
            fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
                line.connect(f"\0{address}")
                socket.send_fds(line, [struct.pack("=IIi", version, 1, 0)], [file.fileno()])

    (warning,) = warnings_after(address, [os.geteuid()], send)
    assert said in warning


def test_without_its_socket_only_a_recording_that_asked_for_markers_fails(address):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as taken:
        taken.bind(f"\0{address}")
        (warning,) = warnings_after(address, [], lambda: None)
        assert warning.startswith("Marked regions are left out: cannot listen")
        with pytest.raises(UncoreError, match="cannot listen for markers"), ExitStack() as cleanup:
            MarkerProducer(address, [], asked=True).open(cleanup)


def test_a_process_pays_for_the_threads_that_it_has(cases, tmp_path):
    alone = subprocess.check_output([cases, "footprint"], text=True)
    bare = subprocess.check_output(["grep", "VmSize", "/proc/self/status"], text=True)
    recorded = record(tmp_path, cases, "footprint").stdout
    bare_kb, alone_kb, recorded_kb = (int(text.split()[1]) for text in (bare, alone, recorded))
    assert recorded_kb - alone_kb < 2048 and alone_kb - bare_kb < 2048


def test_the_memory_grows_with_threads_and_names(cases, tmp_path):
    record(tmp_path, "sh", "-c", f"{cases} crowd 300 && {cases} many_names 3000")
    names = {f"{number:0{1 + number % 900}}": 1 for number in range(3000)}
    assert calls_of(tmp_path / "t") == {"held": 300, **names} and warnings_of(tmp_path / "t") == []


def test_when_the_memory_cannot_grow_the_rest_is_dropped_and_counted(cases, tmp_path):
    record(tmp_path, "bash", "-c", f"ulimit -f 1024 && {cases} crowd 100")
    assert 5 < calls_of(tmp_path / "t")["held"] < 100 and "memory ran out" in str(warnings_of(tmp_path / "t"))


def test_a_region_ends_with_its_process_or_its_exec(cases, tmp_path):
    record(tmp_path, cases, "outlived")
    lengths = {row["region"]: row["inclusive_s"] for row in read_trace(tmp_path / "t").report()["region_times"]}
    assert lengths.keys() == {"zombie", "exec"} and all(0.05 <= length < 1 for length in lengths.values())
