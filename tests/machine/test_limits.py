"""Where a package's limit comes from, and that recordings carry it."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from support import BIN, ENVIRONMENT, TESTS, uncore_trace
from uncore_plugin.machine.calibration import calibration_file
from uncore_plugin.machine.limits import noted_limit
from uncore_plugin.machine.machine import discover
from uncore_plugin.machine.topology import Place, Topology

STORED = TESTS / "stored" / "calibration" / "calibration-v1.json"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Two packages of two CPUs, with an empty root folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    real, topology = discover(), Topology({cpu: Place(cpu // 2, 0, cpu) for cpu in range(4)})
    return replace(real, root=tmp_path, topology=topology, cpu=real.cpu._replace(name="A made-up CPU"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def add_dimms(root, channels_by_socket, speeds=(4800,)):
    """As skx_common.c labels them: two DIMMs a channel, and two channels a controller."""
    write(
        root / "run/udev/data/+dmi:id",
        "\n".join(f"E:MEMORY_DEVICE_{n}_CONFIGURED_SPEED_MTS={s}" for n, s in enumerate(speeds)),
    )
    for socket, channels in enumerate(channels_by_socket):
        for channel, slot in ((channel, slot) for channel in range(channels) for slot in range(2)):
            dimm = root / f"sys/devices/system/edac/mc/mc{4 * socket + channel // 2}/dimm{2 * (channel % 2) + slot}"
            write(dimm / "dimm_location", f"channel {channel % 2} slot {slot} ")
            write(dimm / "dimm_label", f"CPU_SrcID#{socket}_MC#{channel // 2}_Chan#{channel % 2}_DIMM#{slot}")
            write(dimm / "dimm_mem_type", "Unbuffered-DDR5")
            write(dimm / "size", 32768)


def test_the_nominal_limit_counts_channels_and_not_dimms(machine):
    assert noted_limit(machine, 0) == {}
    add_dimms(machine.root, (8, 8))
    assert noted_limit(machine, 1) == {"source": "nominal", "bandwidth": 307.2e9}
    assert noted_limit(replace(machine, simulated=True), 1) == {}


@pytest.mark.parametrize(
    ("channels", "speeds"), [((8, 4), (4800,)), ((8,), (4800,)), ((8, 8), (4800, 4400)), ((8, 8), ())]
)
def test_dimms_that_differ_give_no_limit(machine, channels, speeds):
    add_dimms(machine.root, channels, speeds)
    assert noted_limit(machine, 0) == {}


def test_the_firmwares_figures_add_up_over_a_packages_nodes(machine):
    for node, cpus in enumerate(("0", "1", "2-3", "")):
        write(machine.root / f"sys/devices/system/node/node{node}/cpulist", cpus)
        write(machine.root / f"sys/devices/system/node/node{node}/access0/initiators/read_bandwidth", 50000)
    assert [noted_limit(machine, package)["bandwidth"] for package in (0, 1)] == [100e9, 50e9]


def test_a_stored_calibration_goes_before_the_nominal_limit(machine):
    add_dimms(machine.root, (8, 8))
    write(calibration_file(machine), "")
    shutil.copy(STORED, calibration_file(machine))
    assert noted_limit(machine, 1) == {"source": "measured", "bandwidth": 210e9, "flops": 2e12}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("made-up", "other", "other CPUs"),
        ('n": 1', 'n": 2', "later release"),
        ("2e12", "-1", "damaged"),
        ("{", "", "damaged"),
    ],
)
def test_an_unusable_calibration_is_said_to_be(machine, old, new, said):
    write(calibration_file(machine), STORED.read_text().replace(old, new))
    assert list(noted_limit(machine, 0)) == ["warning"] and said in noted_limit(machine, 0)["warning"]


def test_a_disturbed_calibration_is_not_kept(tmp_path, monkeypatch, capsys):
    from uncore_plugin.cli.main import main
    from uncore_plugin.doctor import calibrating
    from uncore_plugin.machine.calibration import Attained

    topology = discover().topology
    cores = {package: topology.cores(package) for package in topology.packages}
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for share, status in ((0.5, 1), (0.99, 0)):
        result = calibrating.Calibration(dict.fromkeys(cores, Attained(1e9, 1e9, 1e9, 1e9)), cores, share)
        monkeypatch.setattr(calibrating, "calibrate", lambda machine, result=result: result)
        assert main(["calibrate"]) == status and bool(list(tmp_path.rglob("*.json"))) == (not status)
    assert "is not kept: other programs took 50%" in capsys.readouterr().err


@pytest.mark.long
@pytest.mark.system_wide
def test_recordings_carry_what_calibrate_has_measured(tmp_path):
    """Page faults stand in for the memory series."""
    state = {"XDG_STATE_HOME": str(tmp_path)}
    done = subprocess.run([BIN / "uncore-trace", "calibrate", "--json"], env=ENVIRONMENT | state, capture_output=True)
    if b"other programs took" in done.stderr:
        pytest.skip("the machine is busy")
    attained = json.loads(done.stdout)["packages"]["0"]
    uncore_trace("record", "-e", "software/config=2,name=memory_bytes/", "-o", tmp_path / "t", "true", env=state)
    uncore_trace("merge", tmp_path / "t", "-o", tmp_path / "merged")
    limit = json.loads(uncore_trace("report", "--json", tmp_path / "merged").stdout)["limits"][0]
    assert limit["bandwidth"] == max(attained[loop] for loop in ("read", "copy", "triad"))
    assert (limit["source"], limit["flops"]) == ("measured", attained["flops"])
