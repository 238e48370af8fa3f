"""The plugin on the emulated Xeon: through our own host, and through a real Score-P where there is one."""

import pytest

from scorep_support import INSTALLED, TICKS_PER_S, Run, compile_c, read_with_otf2, scorep_application
from support import TESTS, emulated_rate, xeon_vm

pytestmark = pytest.mark.xeon_vm
CHANNELS = 0, 1, 4, 5
CONTROLS = {"memory_read_bytes": 0x304, "memory_write_bytes": 0xC04}
OLD_NAME = "Package: {} Event: hswep_unc_imc0::UNC_M_CAS_COUNT:RD"


def bandwidths():
    return {
        f"{name} [package {package}]": 64 * emulated_rate(package, "imc", CHANNELS, control)
        for name, control in CONTROLS.items()
        for package in (0, 1)
    }


@pytest.fixture(scope="module")
def vm(tmp_path_factory):
    host = compile_c("plain-host", TESTS / "scorep" / "host.c")
    script = f"""
        export LD_LIBRARY_PATH={INSTALLED} SCOREP_ENABLE_PROFILING=false SCOREP_ENABLE_TRACING=true
        export SCOREP_METRIC_PLUGINS=uncore_plugin SCOREP_METRIC_UNCORE_PLUGIN=memory UNCORE_INTERVAL=50ms
        SCOREP_METRIC_PLUGINS=upe_plugin SCOREP_METRIC_UPE_PLUGIN=UNC_M_CAS_COUNT:RD {host} sleep=2000 >old
        taskset -c 0 {host} sleep=2000 >perf
        UNCORE_MODE=sync {host} mark=a mark=enter sleep=2000 mark=exit >sync
        UNCORE_BACKEND=direct UNCORE_OUTPUT=crashed {host} sleep=2000 raise=9 2>&1 >/dev/null | cat >crash
    """
    return xeon_vm(tmp_path_factory.mktemp("vm"), script)


def output(vm, name):
    return Run(0, (vm.out / name).read_text(), "")


def test_both_packages_have_their_own_rate(vm):
    run = output(vm, "perf")
    rates = {name: run.rate(name) * (2, 10)[each.base] ** each.exponent for name, each in run.metrics.items()}
    assert rates == pytest.approx(bandwidths(), rel=0.02)


def test_synchronous_values_are_bytes(vm):
    run = output(vm, "sync")
    seconds = (run.marks["exit"] - run.marks["enter"]) / TICKS_PER_S
    assert {(each.unit, each.exponent) for each in run.metrics.values()} == {("B", 0)}
    rates = {name: (values["exit"] - values["enter"]) / seconds for name, values in run.values.items()}
    assert rates == pytest.approx(bandwidths(), rel=0.05)


def test_an_old_event_without_a_box_is_the_first_box_of_each_package(vm):
    run = output(vm, "old")
    for package in (0, 1):
        (name,) = (name for name in run.samples if name.startswith(OLD_NAME.format(package)))
        assert run.rate(name) == pytest.approx(emulated_rate(package, "imc", [0], 0x304), rel=0.02)


def test_a_crash_restores_the_registers_and_leaves_a_trace(vm):
    trace = read_with_otf2(vm.out / "crashed")
    assert {name: trace.rate(name) for name in trace.samples} == pytest.approx(bandwidths(), rel=0.02)
    assert "crashed" in (vm.out / "crash").read_text()
    assert vm.leftovers == ""


@pytest.mark.long
def test_rates_and_steps_under_a_real_score_p(tmp_path):
    pages, interval, stray = 50000, 0.01, 200
    script = f"""
        eval "$(uncore-trace env -M memory -e page-faults -I 10ms)"
        SCOREP_EXPERIMENT_DIRECTORY=result {scorep_application()} 1000 || [ $? = 7 ]
    """
    assert xeon_vm(tmp_path, script).leftovers == ""
    trace = read_with_otf2(tmp_path / "result")
    assert {name: trace.rate(name) for name in bandwidths()} == pytest.approx(bandwidths(), rel=0.02)

    # Nothing else runs in the guest, so the step is the region's alone.
    ((entry, end),) = trace.regions["touch"]
    faults = [samples for name, samples in trace.samples.items() if name.startswith("page-faults")]

    # A sample's time is the middle of its reading, which can take 40 ms here. So the nearest one may reach across.
    def until(moment):
        return sum([value for at, value in samples if at <= moment][-2] for samples in faults)

    def from_(moment):
        return sum([value for at, value in samples if at >= moment][1] for samples in faults)

    assert until(entry) - until(entry - 10 * interval) < stray, "the step begins before the region"
    assert from_(end + 10 * interval) - from_(end) < stray, "the step ends after the region"
    assert pages <= from_(end) - until(entry) < 1.05 * pages
