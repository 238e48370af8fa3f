"""Streams that cannot be written, a working folder that is gone, and names that would steer a terminal."""

import json
import subprocess

import otf2
import pytest

from engine_support import samples
from support import ENVIRONMENT, uncore_trace

SIMULATE = "--simulate haswell-ep"
IN_DELETED = "mkdir gone; cd gone; rmdir ../gone;"


def shell(line, folder):
    environment = {**ENVIRONMENT, "TMPDIR": str(folder)}
    done = subprocess.run(["bash", "-c", line], cwd=folder, env=environment, capture_output=True, text=True, timeout=90)
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr, done.stderr
    return done


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trace")
    uncore_trace("record", *SIMULATE.split(), "-o", folder, "--", "true")
    return folder


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("words", ["report {}", "export {}", "--help", f"stat {SIMULATE} -I 10ms"])
def test_a_result_that_cannot_be_printed_is_an_error(trace, tmp_path, words, redirection):
    """`stat` would count for ever, if it did not notice."""
    done = shell(f"uncore-trace {words.format(trace)} {redirection}", tmp_path)
    assert done.returncode == 1 and done.stderr.count("cannot write to standard output") == 1


@pytest.mark.parametrize("redirection", [">/dev/full 2>&1", "<&- >&- 2>&-", "> >(true) 2>&1"])
@pytest.mark.parametrize("words", ["record -o t", "stat -I 10ms"])
def test_the_command_runs_and_keeps_its_status(tmp_path, words, redirection):
    assert shell(f"uncore-trace {words} {SIMULATE} -- sh -c 'exit 3' {redirection}", tmp_path).returncode == 3
    assert words.startswith("stat") or len(samples(tmp_path / "t")) == 4


def test_a_closed_stream_is_closed_for_the_command_too(tmp_path):
    assert shell(f"uncore-trace record {SIMULATE} -- sh -c 'test -e /proc/$$/fd/2' 2>&-", tmp_path).returncode == 1


def test_a_reader_that_has_had_enough_ends_stat(tmp_path):
    done = shell(f"set -o pipefail; uncore-trace stat {SIMULATE} -I 10ms | head -1", tmp_path)
    assert done.returncode == 141 and "cannot write" not in done.stderr


def test_in_a_deleted_folder_record_says_where_the_trace_went(tmp_path):
    done = shell(f"{IN_DELETED} uncore-trace record {SIMULATE} -o run -- sh -c 'exit 3'", tmp_path)
    (folder,) = tmp_path.iterdir()
    assert done.returncode == 3 and f"goes to {folder}" in done.stderr and len(samples(folder)) == 4


@pytest.mark.parametrize(
    ("words", "status"), [("merge {} -o m", 1), ("export {} -o x.csv", 1), ("report t", 1), ("merge ../t -o ../m", 0)]
)
def test_in_a_deleted_folder_only_paths_inside_it_fail(trace, tmp_path, words, status):
    (tmp_path / "t").symlink_to(trace)
    done = shell(f"{IN_DELETED} uncore-trace {words.format(trace)}", tmp_path)
    assert done.returncode == status and ("working folder was deleted" in done.stderr) == bool(status)


def test_names_in_errors_cannot_steer_the_terminal(tmp_path):
    with otf2.writer.open(str(tmp_path / "t"), timer_resolution=1000) as archive:
        group = archive.definitions.location_group("g", system_tree_parent=archive.definitions.system_tree_node("n"))
        archive.event_writer("t", group=group).metric(0, archive.definitions.metric("\x1b[31mred\x07"), 1.0)
    error = uncore_trace("report", tmp_path / "t", "--series", "other", status=2).stderr
    assert "\\x1b[31mred\\x07" in error and "\x1b" not in error


def test_export_goes_by_the_ending_unless_told_otherwise(trace, tmp_path):
    uncore_trace("export", trace, "-o", tmp_path / "x.PARQUET")
    uncore_trace("export", trace, "-o", tmp_path / "x.json")
    assert (tmp_path / "x.PARQUET").read_bytes()[:4] == b"PAR1"
    assert json.loads((tmp_path / "x.json").read_text())["traceEvents"]
    assert "format csv" in uncore_trace("export", trace, "--format", "csv", "-o", tmp_path / "y.json").stderr
    assert (tmp_path / "y.json").read_text().startswith("time_s,")
