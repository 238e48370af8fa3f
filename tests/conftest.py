import os
import platform
from pathlib import Path

import pytest
from hypothesis import settings

from support import SHARED_DATA, has_core_pmu, why_no_xeon_vm

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("xeon_vm") and (reason := why_no_xeon_vm()):
        must_run = os.environ.get("CI") and platform.machine() == "x86_64"
        (pytest.fail if must_run else pytest.skip)(reason)
    if item.get_closest_marker("shared_data") and not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    if item.get_closest_marker("core_pmu") and not has_core_pmu():
        pytest.skip("`perf stat -e instructions true` counts nothing")
    paranoid = Path("/proc/sys/kernel/perf_event_paranoid")
    if item.get_closest_marker("system_wide") and os.geteuid() != 0 and int(paranoid.read_text()) > 0:
        pytest.skip("counting on all CPUs needs root, or kernel.perf_event_paranoid=0")
