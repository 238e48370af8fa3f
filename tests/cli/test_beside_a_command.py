"""A command's input, output and exit status are what they would be without us, and no file of the user's is lost."""

import gzip
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from tempfile import TemporaryDirectory

import pytest

from engine_support import started, wait_for
from markers_support import build, config
from support import BIN, ENVIRONMENT, uncore_trace

FAULTS = "-e page-faults:u --command-only"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def shell(script, folder, **options):
    return subprocess.run(["bash", "-c", script], cwd=folder, env=ENVIRONMENT, capture_output=True, **options)


@pytest.mark.parametrize("words", ["stat", "stat -I 5ms", "stat -m", "profile -o t", "record -o t"])
def test_a_commands_output_is_its_own(tmp_path, words):
    done = shell(f"seq 200000 | uncore-trace {words} {FAULTS} -- gzip -c", tmp_path)
    assert gzip.decompress(done.stdout).split()[-1] == b"200000" and done.stdout.endswith(
        (1288895).to_bytes(4, "little")
    )
    assert re.search(rb"page-faults:u +[\d.]+ (k )?events|wrote 1 series", done.stderr)


@pytest.mark.parametrize("words", ["stat", "stat --json", "stat --json -r 2", "stat --format csv", "profile -o t"])
@pytest.mark.parametrize("streams", [">/dev/full 2>/dev/full", ">&- 2>&-", "2>&1 | true"])
def test_the_exit_status_is_the_commands_whatever_becomes_of_our_output(tmp_path, words, streams):
    script = f"uncore-trace {words} {FAULTS} -- sh -c 'sleep 0.05; exit 7' {streams}; exit ${{PIPESTATUS[0]}}"
    assert shell(script, tmp_path).returncode == 7


def test_stat_writes_tables_or_json_to_a_file(tmp_path):
    def stat(*words, **options):
        return uncore_trace("stat", *FAULTS.split(), *words, "--", "echo", "ran", cwd=tmp_path, **options)

    done = stat("-o", "out")
    assert (done.stdout, done.stderr) == ("ran\n", "") and "page-faults:u" in (tmp_path / "out").read_text()
    refused = stat("-o", "out", "--json", status=1)
    assert refused.stdout == "" and "--force" in refused.stderr
    stat("-o", "out", "--json", "--force", "-r", 2)
    assert json.loads((tmp_path / "out").read_text())["repeats"]["runs"] == 2
    assert "page-faults:u" in stat("-o", "-").stdout
    assert re.search(r"page-faults:u(?s:.*)no space left", stat("-o", "/dev/full").stderr)
    assert json.loads(stat("--json").stdout.removeprefix("ran"))["run"]["program"] == "echo"


@pytest.mark.parametrize("feed", ["exec <input", "exec < <(cat input)"])
@pytest.mark.parametrize("words", ["stat", "record -o t"])
def test_every_run_gets_the_whole_input(tmp_path, feed, words):
    script = f"seq 0 100000 >input; {feed}; read first; uncore-trace {words} -r 3 {FAULTS} -- wc -l"
    assert shell(script, tmp_path).stdout.split() == [b"100000"] * 3


def test_input_from_a_socket_and_from_a_pipe_that_never_ends(tmp_path):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"one\ntwo\n")
        ours.shutdown(socket.SHUT_WR)
        assert shell(f"uncore-trace stat -r 2 {FAULTS} -- cat", tmp_path, stdin=theirs).stdout == b"one\ntwo\n" * 2
    assert shell(f"seq inf | uncore-trace stat -r 3 {FAULTS} -- head -2", tmp_path).stdout == b"1\n2\n" * 3


def test_input_that_no_run_reads_stays_for_the_shell(tmp_path):
    script = f"seq 3 | while read n; do uncore-trace stat -r 2 {FAULTS} -- echo $n; done"
    assert shell(script, tmp_path).stdout.split() == [b"1", b"1", b"2", b"2", b"3", b"3"]


@pytest.mark.parametrize("words", ["stat", "record -o t"])
@pytest.mark.parametrize(("ending", "status"), [("exit 5", 5), ("kill -INT $PPID; exec sleep 9", 130)])
def test_the_finished_runs_are_shown_after_a_failure_or_ctrl_c(tmp_path, words, ending, status):
    run = f"echo >>runs; [ $(wc -l <runs) -lt 4 ] || {{ {ending}; }}"
    done = uncore_trace(*words.split(), "-r", 6, *FAULTS.split(), "--", "sh", "-c", run, cwd=tmp_path, status=status)
    assert "run 4 of 6" in done.stderr and "standard deviation of 3 runs" in done.stderr


def test_no_file_of_the_users_is_overwritten_and_no_old_page_stays(tmp_path):
    (page := tmp_path / "t" / "report.html").parent.mkdir()
    page.write_text("mine")
    profile = ("profile", *FAULTS.split(), "-o", page.parent)
    assert uncore_trace(*profile, "--", "echo", "ran", status=1).stdout == ""
    assert "--force" in uncore_trace("doctor", "--report", page, status=1).stderr
    for force in ((), ("--force",)):
        uncore_trace("record", *FAULTS.split(), "-o", page.parent, *force, "--", "true")
    assert page.read_text() == "mine"
    uncore_trace(*profile, "--force", "--", "true")
    assert page.read_text().startswith("<!doctype")
    uncore_trace("record", *FAULTS.split(), "-o", page.parent, "--force", "--", "true")
    assert not page.exists()
    for _ in range(2):  # its own earlier report is no file of the user's
        uncore_trace("doctor", "--report", tmp_path / "machine.tar.gz")


@needs_root
def test_stat_with_markers_on_a_full_disk_prints_the_totals_and_keeps_the_journal(tmp_path):
    cases = build(tmp_path, "cc", "cases.c", *config("--cflags", "--libs"))
    script = f"""mkdir small; mount -t tmpfs -o size=4m none small
        TMPDIR=$PWD/small uncore-trace stat -m {FAULTS} -- {cases} many 100000
        mount -o remount,size=64m small; uncore-trace recover small/*/trace; uncore-trace report small/*/trace"""
    done = subprocess.run(["unshare", "-m", "bash", "-ec", script], cwd=tmp_path, env=ENVIRONMENT, capture_output=True)
    assert re.search(rb"page-faults:u +\d+ events(?s:.*)are safe in", done.stderr) and b" hot " in done.stdout


@needs_root
def test_under_sudo_our_own_files_need_not_be_readable_by_the_caller(tmp_path):
    """In a mount namespace of its own, an overlay gives Python's library the mode 700."""
    library = os.path.dirname(os.__file__)
    (tmp_path / "private").mkdir(mode=0o700)
    with TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        script = f"""mount -t overlay none -o lowerdir={tmp_path}/private:{library} {library} || exit 77
            SUDO_UID=65534 SUDO_GID=65534 uncore-trace profile {FAULTS} -o t -- sh -c 'seq 3000000 >out; exit 7'"""
        done = subprocess.run(["unshare", "-m", "bash", "-c", script], cwd=folder, env=ENVIRONMENT)
        if done.returncode == 77:
            pytest.skip("this kernel has no overlay file system")
        assert done.returncode == 7
        assert [os.stat(f"{folder}/t/{name}").st_uid for name in ("traces.otf2", "report.html")] == [65534] * 2


def test_an_ordinary_user_counts_a_command_in_user_mode(tmp_path):
    with open("/proc/sys/kernel/perf_event_paranoid") as level:
        if level.read().strip() != "2":
            pytest.skip("kernel.perf_event_paranoid is not 2")
    unprivileged = "setpriv --bounding-set=-all --inh-caps=-all" * (os.geteuid() == 0)
    done = shell(f"{unprivileged} {BIN}/uncore-trace stat --json -e page-faults -- true", tmp_path)
    found = json.loads(done.stdout)
    assert found["series"][0]["total"] > 20 and found["run"]["user_mode_only"] and b"only user mode" in done.stderr


@needs_root
def test_a_set_user_id_program_is_not_counted_as_zero():
    with TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        program = shutil.copy(shutil.which("awk"), folder)
        os.chown(program, 65534, 65534)
        os.chmod(program, 0o4755)
        busy = [program, "BEGIN { for (i = 0; i < 1e7; i++); }"]
        direct = json.loads(uncore_trace("stat", "--json", *FAULTS.split(), "--", *busy).stdout)
        assert direct["series"][0]["total"] is None and "set-user-id" in direct["warnings"][0]
        child = json.loads(uncore_trace("stat", "--json", *FAULTS.split(), "sh", "-c", '"$@"; :', "sh", *busy).stdout)
        assert child["series"][0]["incomplete"] and "set-user-id" in str(child["warnings"])
        said = uncore_trace("profile", *FAULTS.split(), "-o", f"{folder}/t", "--", *busy).stderr
        assert "set-user-id" in said and "too briefly" not in said


def test_missed_ticks_are_given_as_a_share_also_by_the_report(tmp_path):
    words = ("record", *FAULTS.split(), "-I", "1ms", "-o", tmp_path / "t", "--", "sh", "-c", "touch started; sleep 1")
    with started(*words, cwd=tmp_path) as recorder:
        wait_for((tmp_path / "started").exists)
        recorder.send_signal(signal.SIGSTOP)
        subprocess.run(["sleep", "1"], check=True)
        recorder.send_signal(signal.SIGCONT)
        told = recorder.communicate()[1]
    for text in (told, uncore_trace("report", tmp_path / "t").stdout):
        missed, due, share = re.search(r"([\d,]+) of ([\d,]+) ticks missed, ([\d.]+)%", text).groups()
        missed, due = (int(each.replace(",", "")) for each in (missed, due))
        assert 990 <= missed < due and float(share) == pytest.approx(100 * missed / due, abs=0.06)


def test_prometheus_gets_the_clocks_in_seconds(tmp_path):
    words = ("-e", "task-clock,cpu-clock:u", "--command-only", "--format", "prometheus", "-o", tmp_path / "c", "--json")
    totals = json.loads(uncore_trace("stat", *words, "--", "sh", "-c", "seq 300000 >/dev/null").stdout)["series"]
    pattern = r'^uncore_(?:task_clock_seconds_total|series_total\{name="cpu-clock:u",unit="s"\}) (\S+)'
    seconds = re.findall(pattern, (tmp_path / "c").read_text(), re.M)
    assert list(map(float, seconds)) == pytest.approx([each["total"] / 1e9 for each in totals])
