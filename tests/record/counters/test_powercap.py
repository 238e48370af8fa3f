"""Energy from powercap, on a Xeon 6 whose counters are files that the test writes."""

import os

import pytest

from engine_support import recording_of, samples, wait_for
from servers_support import planned, powercap, xeon
from uncore_plugin import UncoreError
from uncore_plugin.doctor.checks import diagnose
from uncore_plugin.events.target import Target


def record(tree, changes):
    recording = recording_of(planned(tree, "power"), tree.root / "trace")
    recording.start()
    for zone, text in changes.items():
        with open(tree.root / f"sys/class/powercap/intel-rapl:{zone}/energy_uj", "r+b", buffering=0) as file:
            file.write(f"{text:<12}\n".encode())  # in one write, so that no reading sees a part
    return recording


def test_energy_is_counted_by_package_and_across_a_wrap(tmp_path):
    tree = powercap(xeon(tmp_path, 0xAD))
    record(tree, {"0": 262143000500, "0:0": 262143000007, "1": 1000}).stop()
    assert {name: points[-1][1] for name, points in samples(tmp_path / "trace").items()} == {
        "power_package_joules [package 0]": 500,
        "power_dram_joules [package 0]": 7,
        "power_package_joules [package 1]": 328851 + 1000,
        "power_dram_joules [package 1]": 0,
    }
    assert {(one.unit, one.scale * 10**6) for one in planned(tree, "power").series} == {("J", 1)}


@pytest.mark.parametrize(("text", "warning"), [("none", "could not be read"), (200 * 10**9, "fell or jumped")])
def test_a_bad_reading_is_a_gap(tmp_path, text, warning):
    recording = record(powercap(xeon(tmp_path, 0xAD)), {"1": text})
    try:
        wait_for(lambda: recording.status().warnings)
    finally:
        recording.stop()
    (found,) = recording.status().warnings
    assert found.startswith("power_package_joules [package 1] is incomplete") and warning in found


def test_the_advice_fits_what_is_missing(tmp_path, monkeypatch):
    def advice():
        return next(finding.text for finding in diagnose(Target(tree.machine)) if finding.topic == "power")

    tree = xeon(tmp_path, 0xAF)
    assert "modprobe intel_rapl_tpmi" in advice()
    powercap(tree)
    assert "powercap offers energy-pkg, energy-ram" in advice()
    monkeypatch.setattr(os, "access", lambda path, _: not str(path).endswith("energy_uj"))
    assert "chmod a+r" in advice() and "chmod a+r" in planned(tree).notes[0]
    with pytest.raises(UncoreError, match="only root may read"):
        planned(tree, "power")


def test_the_power_pmu_comes_first(tmp_path):
    lane = planned(powercap(xeon(tmp_path, 0x8F)).power("pkg", "ram"), "power").lanes[0]
    assert ([group.pmu for group in lane.groups], lane.zones) == (["power"], ())
