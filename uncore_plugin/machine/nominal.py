"""Each package's nominal memory bandwidth, where the machine tells it without root."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

from uncore_plugin.machine.sysfs import parse_ranges, read_optional
from uncore_plugin.machine.topology import Topology

_CHANNEL_BYTES = 8


def nominal_bandwidths(root: Path, topology: Topology) -> dict[int, float]:
    """In bytes a second. Empty unless it is known for every package."""
    return _from_dimms(root, topology) or _from_firmware(root, topology)


def _from_dimms(root: Path, topology: Topology) -> dict[int, float]:
    """udev has the DIMMs' speed from the DMI table, and EDAC knows which of them share a channel."""
    database = read_optional(root / "run/udev/data/+dmi:id") or ""
    speeds = set(re.findall(r"^E:MEMORY_DEVICE_\d+_CONFIGURED_SPEED_MTS=([1-9]\d*)$", database, re.MULTILINE))
    if len(speeds) != 1:
        return {}
    sockets: dict[tuple[Path, str], str] = {}
    for location in root.glob("sys/devices/system/edac/mc/mc*/*/dimm_location"):
        dimm = location.parent
        channel = re.search(r"channel (\d+)", read_optional(location) or "")
        if channel and "DDR" in (read_optional(dimm / "dimm_mem_type") or "") and read_optional(dimm / "size") != "0":
            socket = re.match(r"CPU_SrcID#\d+", read_optional(dimm / "dimm_label") or "")
            sockets[dimm.parent, channel[1]] = socket[0] if socket else dimm.parent.name
    # Nothing says which package a memory controller is on, so all must be alike.
    counts, packages = Counter(sockets.values()), topology.packages
    if not sockets or (len(packages) > 1 and (len(set(counts.values())) > 1 or len(counts) % len(packages))):
        return {}
    return dict.fromkeys(packages, len(sockets) / len(packages) * _CHANNEL_BYTES * int(speeds.pop()) * 1e6)


def _from_firmware(root: Path, topology: Topology) -> dict[int, float]:
    """The HMAT table gives MB/s for each NUMA node. Nodes without CPUs are other memory, such as CXL."""
    found: dict[int, float] = {}
    for node in root.glob("sys/devices/system/node/node[0-9]*"):
        packages = {topology.package_of.get(cpu) for cpu in parse_ranges(read_optional(node / "cpulist") or "")}
        if not packages:
            continue
        rate, package = read_optional(node / "access0/initiators/read_bandwidth") or "", packages.pop()
        if packages or package is None or not rate.isdecimal() or not int(rate):
            return {}
        found[package] = found.get(package, 0) + int(rate) * 1e6
    return found if found.keys() == set(topology.packages) else {}
