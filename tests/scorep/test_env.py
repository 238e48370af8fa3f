"""`uncore-trace env`, evaluated by a shell."""

import subprocess
from pathlib import Path

import pytest

from scorep_support import CLEAN, INSTALLED, run_host
from support import uncore_trace

SIMULATE = "--simulate", "haswell-ep"


def evaluated(*words, cwd=None, **before):
    environment = {name: value for name, value in CLEAN.items() if name != "LD_LIBRARY_PATH"} | before
    command = ["sh", "-euc", 'lines=$(uncore-trace env "$@"); eval "$lines"; env -0', "sh", *words]
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, check=True)
    return dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1])


def test_the_lines_are_all_that_a_job_needs(tmp_path):
    variables = evaluated(*SIMULATE, "-M", "memory", "-e", "uncore_imc/event=0x4,umask=0x3/", "--per-box", "-I", "2")
    assert variables["LD_LIBRARY_PATH"] == str(INSTALLED) and variables["UNCORE_INTERVAL"] == "2ms"
    run = run_host(tmp_path, variables)
    assert len(run.samples) > 15 and "memory_read_bytes [package 1, imc0]" in run.samples
    assert int(variables["SCOREP_TOTAL_MEMORY"].removesuffix("M")) >= 16 + 2 * len(run.samples)
    assert (variables["SCOREP_ENABLE_PROFILING"], variables["SCOREP_ENABLE_TRACING"]) == ("false", "true")
    assert "export" not in run.stderr


@pytest.mark.parametrize(
    ("before", "name", "after"),
    [
        ({"SCOREP_METRIC_PLUGINS": "a_plugin,b"}, "SCOREP_METRIC_PLUGINS", "a_plugin,b,uncore_plugin"),
        ({"SCOREP_METRIC_PLUGINS": "uncore_plugin,b"}, "SCOREP_METRIC_PLUGINS", "uncore_plugin,b"),
        ({"SCOREP_METRIC_PLUGINS": "a", "SCOREP_METRIC_PLUGINS_SEP": ";"}, "SCOREP_METRIC_PLUGINS", "a;uncore_plugin"),
        ({"LD_LIBRARY_PATH": "/my libs"}, "LD_LIBRARY_PATH", f"{INSTALLED}:/my libs"),
        ({"SCOREP_TOTAL_MEMORY": "2 gb"}, "SCOREP_TOTAL_MEMORY", "2 gb"),
        ({"UNCORE_STRICT": "1"}, "UNCORE_STRICT", "1"),
        ({"UNCORE_SIMULATE": "haswell-ep"}, "UNCORE_SIMULATE", None),
        ({"UNCORE_MODE": "sync"}, "SCOREP_ENABLE_PROFILING", None),
    ],
)
def test_what_is_already_set(before, name, after):
    assert evaluated("-e", "page-faults", **before).get(name) == after


def test_text_stays_text(tmp_path):
    group = tmp_path / "it's $(touch hit) `touch hit`"
    group.write_text("EVENTSET\nMBOX0C0 CAS_COUNT_RD\n\nMETRICS\nReads MBOX0C0\n")
    variables = evaluated(*SIMULATE, "-M", group.name, cwd=tmp_path)
    assert variables["SCOREP_METRIC_UNCORE_PLUGIN"] == str(group) and not (tmp_path / "hit").exists()
    assert len(run_host(tmp_path, variables).samples) == 2


def test_a_login_node_without_an_uncore_still_gets_the_lines():
    if any(Path("/sys/bus/event_source/devices").glob("*[_i]mc*")):
        pytest.skip("this machine has an uncore")
    done = uncore_trace("env", "-M", "memory")
    assert "export SCOREP_METRIC_UNCORE_PLUGIN=memory\n" in done.stdout and "compute node" in done.stderr


@pytest.mark.parametrize(
    "words", [["-e", "page-fualts"], ["-M", "memroy"], ["-I", "soon"], ["--mode", "sync", *SIMULATE]], ids=str
)
def test_a_wrong_call_prints_no_lines(words):
    assert uncore_trace("env", *words, status=2).stdout == ""


@pytest.mark.parametrize(("folder", "name"), [("run 1, n=2,b", "m.toml"), ("a;b", "my, metric")])
def test_separators_in_the_path_of_a_metric_file(tmp_path, folder, name):
    (cwd := tmp_path / folder).mkdir()
    (cwd / name).write_text('[series.mine]\nevents = "uncore_imc/event=4,umask=3/"\n')
    (cwd / "uncore_frequency").write_text("a file that only shares a built-in metric's name")
    variables = evaluated(*SIMULATE, "-M", f"{name},uncore_frequency", cwd=cwd, SCOREP_METRIC_PLUGINS_SEP=";")
    names = {member.partition(" [")[0] for member in run_host(tmp_path, variables).samples}
    assert names == {"mine", "uncore_frequency_cycles"}


def test_thread_events_are_added_to_score_ps_own():
    found = evaluated("-e", "page-faults", "--thread-events", SCOREP_METRIC_PERF="cycles")
    assert found["SCOREP_METRIC_PERF"] == "cycles,page-faults"
    assert evaluated(*SIMULATE, "-M", "memory", "--thread-events", " R412E")["SCOREP_METRIC_PERF"] == "r412e"
    assert "SCOREP_METRIC_PERF" not in evaluated("-e", "page-faults")
    refused = uncore_trace("env", "-e", "page-faults", "--thread-events", "PAPI_L3_TCM", status=2)
    assert "SCOREP_METRIC_PAPI" in refused.stderr and not refused.stdout
