"""sysfs trees of servers that the emulator lacks, as the drivers of Linux 6.12 write them."""

from events_support import MIB, PLAIN, Tree
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request

LONG_MASK = PLAIN | {"umask": "config:8-15,32-55"}
IIO = PLAIN | {"thresh": "config:24-35", "ch_mask": "config:36-47", "fc_mask": "config:48-50"}
CMN = {"type": "config:0-15", "eventid": "config:16-26", "occupid": "config:27-30", "bynodeid": "config:31"}


def xeon(root, model):
    """Sapphire Rapids or later, as Linux 6.12 names it, with the one scheduler's aliases that it first had."""
    tree = Tree(root, model).pmu("cpu", PLAIN, cpumask=None, number=4)
    aliases = {"cas_count_read": ("event=0x05,umask=0xcf", *MIB), "cas_count_write": ("event=0x05,umask=0xf0", *MIB)}
    for number in range(2):
        tree.pmu(f"uncore_imc_{number}", LONG_MASK, aliases)
        tree.pmu(f"uncore_cha_{number}", PLAIN | {"umask": "config:8-15,32-63"})
        tree.pmu(f"uncore_iio_{number}", IIO)
    return tree


def arm(root, part, implementer=0x41):
    identity = (
        f"CPU implementer\t: {implementer:#04x}\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {part:#05x}"
    )
    tree = Tree(root).write("proc/cpuinfo", f"processor\t: 0\nBogoMIPS\t: 2000.00\n{identity}\nCPU revision\t: 1\n")
    tree.pmu("armv8_pmuv3_0", {"event": "config:0-15"}, cpumask=None)
    return tree.write("sys/bus/event_source/devices/armv8_pmuv3_0/cpus", "0-1")


def grace(root):
    tree, events = arm(root, 0xD4F), {"cmem_rd_data": ["event=0x1a5"], "cmem_wr_total_bytes": ["event=0x1db"]}
    for socket in "01":
        tree.pmu(f"nvidia_scf_pmu_{socket}", {"event": "config:0-32"}, events, socket)
        tree.pmu(f"nvidia_pcie_pmu_{socket}", {"event": "config:0-32", "root_port": "config1:0-9"}, cpumask=socket)
    return tree


def graviton(root, part):
    events = {"hnf_mc_reqs": ["type=0x5,eventid=0xd"], "hnf_mc_retries": ["type=0x5,eventid=0xc"]}
    if part == 0xD4F:
        events = {
            "hns_mc_reqs_local_all": ["type=0x200,eventid=0xd,occupid=0x0"],
            "hns_mc_reqs_local_sn": ["type=0x200,eventid=0xd,occupid=0x1"],
            "hns_mc_reqs_remote_sn": ["type=0x200,eventid=0x3b,occupid=0x1"],
            "hns_mc_retries_remote": ["type=0x200,eventid=0x3a"],
            "hns_mc_retries_local": ["type=0x200,eventid=0xc"],
        }
    return arm(root, part).pmu("arm_cmn_0", CMN, events, "0").pmu("arm_cmn_1", CMN, events, "1")


def yitian(root):
    tree = arm(root, 0xD49).pmu("arm_cmn_0", CMN, cpumask="0")
    events = {"hif_wr": ["config=0x1"], "hif_rd": ["config=0x2"], "hif_rmw": ["config=0x3"]}
    for address in ("21000", "21080", "40021000"):
        tree.pmu(f"ali_drw_{address}", {"event": "config:0-7"}, events, "0")
    return tree


def kunpeng(root):
    tree, events = arm(root, 0xD01, 0x48), {"flux_wr": ["config=0x0"], "flux_rd": ["config=0x1"]}
    for die, cpu in ((1, "0"), (3, "0"), (5, "1")):
        tree.pmu(f"hisi_sccl{die}_ddrc0", {"event": "config:0-4"}, events, cpu)
        tree.pmu(f"hisi_sccl{die}_l3c0", {"event": "config:0-7"}, cpumask=cpu)
    return tree


def powercap(tree):
    for package in (0, 1):
        for zone, name in ((f"{package}", f"package-{package}"), (f"{package}:0", "dram")):
            folder = f"sys/class/powercap/intel-rapl:{zone}"
            tree.write(f"{folder}/name", name).write(f"{folder}/max_energy_range_uj", 262143328850)
            tree.write(f"{folder}/energy_uj", 262143000000)
    return tree.write("sys/class/powercap/intel-rapl:2/name", "psys")


def planned(tree, *metrics, events=()):
    return make_plan(Request(events=events, metrics=metrics), tree.machine)


def worth(plan, package=0):
    """By series: for each PMU and config, what one count adds to it."""
    lane = next(lane for lane in plan.lanes if lane.package == package)
    counters = [(group.pmu, counter) for group in lane.groups for counter in group.counters]
    return {
        one.name: {
            (pmu, counter.event.config): one.scale * counter.series.count(index)
            for pmu, counter in counters
            if index in counter.series
        }
        for index, one in enumerate(lane.series)
    }
