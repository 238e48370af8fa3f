"""Crashes, other tools, cpusets and missing permissions on the emulated Xeon. Booting is slow, so it is one story."""

import pytest

from engine_support import increases, properties, samples, steady_rate
from support import emulated_rate, xeon_vm

pytestmark = [pytest.mark.xeon_vm, pytest.mark.long]

EVENTS = "uncore_cbox/event=0x35,umask=0x1,filter_opc=0x182,name=cbo/,uncore_imc/event=4,umask=3,name=imc/"
STORY = f"""
    record="uncore-trace record -e {EVENTS} -I 100ms"
    control() {{ dd if=/dev/cpu/0/msr bs=8 count=1 skip=$((0xe01)) iflag=skip_bytes status=none | od -An -tx8; }}
    until_control() {{ until [ $((0x$(control | tr -d ' ') >> 22)) = $1 ]; do sleep 0.1; done; }}
    refused() {{ name=$1; shift; ! "$@" -o $name -- touch $name.ran 2> $name.txt; }}
    until_writing() {{ until [ -e $1/.uncore-trace-draft-*/traces ]; do sleep 0.1; done; }}

    $record --freeze -o killed & until_writing killed
    refused second $record --backend direct
    kill -9 $!; until_control 0; until [ ! -e /run/uncore-trace/registers.json ]; do sleep 0.1; done; sleep 1

    $record --backend direct -o unguarded & until_writing unguarded
    kill -9 $(cat /proc/$!/task/$!/children); kill -9 $!; sleep 1; control > unguarded.txt
    uncore-trace reset 2> reset.txt; control >> reset.txt

    perf stat -a -e uncore_cbox_0/event=0x1b,umask=1/ -o /dev/null sh -c 'until [ -e over ]; do sleep 1; done' &
    until_control 1; control > before.txt
    refused busy $record --backend direct
    $record --backend direct --force-counters -o forced --duration 1s; control > after.txt
    touch over; wait

    mount -t cgroup2 none /sys/fs/cgroup; echo +cpuset > /sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/job; echo 0-1 > /sys/fs/cgroup/job/cpuset.cpus
    in_cpuset() {{ (echo $BASHPID > /sys/fs/cgroup/job/cgroup.procs; exec "$@"); }}
    events='sleep 1.5; date -s "-1 hour"; echo 0 > /sys/devices/system/cpu/cpu2/online; sleep 2.5'
    $record -e cpu-clock -o beside & until_writing beside
    in_cpuset $record -o cpuset-perf -- sh -c "$events"; kill -INT $!; wait
    echo 1 > /sys/devices/system/cpu/cpu2/online
    in_cpuset $record --backend direct -o cpuset-direct -- sh -c "$events"
    echo 1 > /sys/devices/system/cpu/cpu2/online

    refused hidden uncore-trace record --backend direct -e uncore_qpi_0/event=0/
    echo 2 > /proc/sys/kernel/perf_event_paranoid
    refused paranoid setpriv --bounding-set=-all --inh-caps=-all $record
    mv /run/uncore-trace /run/elsewhere; ln -s elsewhere /run/uncore-trace
    refused redirected $record --backend direct; rm /run/uncore-trace
    echo off > /sys/module/msr/parameters/allow_writes; refused writes $record --backend direct
    rmmod msr; echo integrity > /sys/kernel/security/lockdown; refused locked $record --backend direct
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return xeon_vm(tmp_path_factory.mktemp("vm"), STORY, "--hide", "qpi0", "--cluster-on-die", "--timeout", "400")


def text(run, name):
    return (run.out / f"{name}.txt").read_text()


def test_nothing_is_left_counting_or_frozen(run):
    assert run.leftovers == ""


def test_reset_restores_when_the_guard_died_too(run):
    assert int(text(run, "unguarded"), 16) == 0x400135
    assert "registers back" in text(run, "reset") and int(text(run, "reset").split()[-1], 16) == 0


def test_forced_counters_go_back_to_their_owner(run):
    assert int(text(run, "before"), 16) == int(text(run, "after"), 16) == 0x40011B
    assert len(samples(run.out / "forced")) == 4


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("second", ["another recording"]),
        ("busy", ["cbo0 on package 0", "--force-counters"]),
        ("hidden", ["qpi", "1"]),
        ("paranoid", ["permission denied", "perf_event_paranoid is 2", "sysctl kernel.perf_event_paranoid=0"]),
        ("redirected", ["not a link"]),
        ("writes", ["allow_writes is off", "echo on"]),
        ("locked", ["lockdown", "modprobe msr"]),
    ],
)
def test_a_refusal_names_its_cause_before_the_command_runs(run, name, words):
    assert all(word in text(run, name) for word in words), text(run, name)
    assert not list(run.out.glob(f"{name}.ran")) and not (run.out / name).exists()


@pytest.mark.parametrize("name", ["cpuset-perf", "cpuset-direct", "beside"])
def test_both_sockets_count_in_a_cpuset_while_a_cpu_goes_offline_and_the_clock_steps(run, name):
    found = samples(run.out / name)
    for package in (0, 1):
        expected = {
            "cbo": emulated_rate(package, "cbo", [0, 1], 0x135, 0x182 << 52),
            "imc": emulated_rate(package, "imc", [0, 1, 4, 5], 0x304),
        }
        for box, rate in expected.items():
            points = found[f"{box} [package {package}]"]
            assert 4 < points[-1][0] < 300
            # Linux stops the counters while it moves them to another CPU, so the last second is compared.
            assert steady_rate(points[-16:]) == pytest.approx(rate, rel=0.05)
            assert all(increase < rate * (length + 1) for length, increase in increases(points))
    assert "incomplete" not in properties(run.out / "cpuset-direct")["WARNINGS"]


def test_an_offline_cpus_own_counter_makes_its_package_incomplete(run):
    found = samples(run.out / "beside")
    assert "cpu-clock (gap) [package 1]" in found and "cpu-clock (gap) [package 0]" not in found
    assert "software on CPU 2" in properties(run.out / "beside")["WARNINGS"]
