"""Which function caused the page faults, by the program's own count."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from analysis_support import report
from scenarios import misplaced, summed
from stacks_support import FAULTS, OWN_FAULTS, built, sample, seconds
from support import ENVIRONMENT, mpirun, needs, uncore_trace


def error(truth, found):
    inclusive = summed(found["regions"], "estimate_inclusive")
    return misplaced(truth, {name: inclusive[name] for name in truth})


def assert_bounds_hold(truth, found):
    low, high = (summed(found["regions"], f"estimate_{end}") for end in ("low", "high"))
    assert [name for name in truth if not low[name] <= truth[name] <= high[name]] == []


@pytest.mark.parametrize(
    ("call_ms", "most"),
    [pytest.param(30, 0.04, marks=pytest.mark.long), (10, 0.04), pytest.param(2, 0.08, marks=pytest.mark.long)],
)
def test_the_faults_land_on_the_functions_that_caused_them(tmp_path, call_ms, most):
    truth = json.loads(sample(tmp_path, built(FAULTS), 4, call_ms).stdout)
    found = report(tmp_path)
    assert error(truth, found) <= most
    assert_bounds_hold(truth, found)


@pytest.mark.long
def test_calls_shorter_than_the_period_get_wide_bounds_and_a_warning(tmp_path):
    truth = json.loads(sample(tmp_path, built(FAULTS), 2, 0.3).stdout)
    found = report(tmp_path)
    assert_bounds_hold(truth, found)
    assert any("cannot separate" in each and "higher -F" in each for each in found["warnings"])


@pytest.mark.long
@needs("mpirun")
def test_two_ranks_of_a_program_that_is_then_deleted(tmp_path):
    program = shutil.copy(built(FAULTS), tmp_path)
    record = ["uncore-trace", "record", "-g", *OWN_FAULTS, "-o", "trace", "--"]
    command = ["sh", "-c", "./faults 4 10 $OMPI_COMM_WORLD_RANK"]
    lines = subprocess.check_output(mpirun("-n", 2, *record, *command), cwd=tmp_path, env=ENVIRONMENT).splitlines()
    os.unlink(program)
    truth = Counter(json.loads(lines[0]))
    truth.update(json.loads(lines[1]))
    assert error(truth, report(tmp_path / "trace")) <= 0.05
    assert set(seconds(report(tmp_path / "trace", "--by", "rank"))) == {"rank 0", "rank 1"}


@pytest.mark.long
def test_an_ordinary_user_profiles_with_the_commands_own_events():
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("kernel.perf_event_paranoid is not 2")
    # Reading the installation may need a right that the user lacks. That one has no bearing on perf_event.
    user = "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +dac_read_search"
    user += " --ambient-caps +dac_read_search"
    with TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        profile = [sys.executable, "-m", "uncore_plugin", "profile", "-e", "page-faults", "-o", "trace", "--"]
        command = [*user.split() * (os.geteuid() == 0), *profile, shutil.copy(built(FAULTS), folder), "3", "20"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "Functions by page-faults" in done.stderr and "kernel was not sampled" in done.stderr
        assert Path(folder, "trace", "report.html").exists()
        assert error(json.loads(done.stdout.splitlines()[0]), report(Path(folder, "trace"))) <= 0.08


@pytest.mark.skipif(any(Path("/sys/bus/event_source/devices").glob("*_[iud][mf]*")), reason="has an uncore")
def test_profile_without_an_uncore_names_a_way_to_try_it(tmp_path):
    done = uncore_trace("profile", "--", "touch", "ran", cwd=tmp_path, status=1)
    assert "-e page-faults" in done.stderr and not list(tmp_path.iterdir())
