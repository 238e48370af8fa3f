"""Says why a machine's kernel offers no uncore PMU."""

from __future__ import annotations

from uncore_plugin.machine.access import SIMULATE_HINT
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.vendors import drivers_of_cpu, is_uncore_pmu


def has_uncore(machine: Machine) -> bool:
    """Whether the kernel offers any uncore PMU."""
    return any(map(is_uncore_pmu, machine.pmus))


def why_no_uncore(machine: Machine) -> str:
    """The cause and the remedy, for a machine whose kernel offers no uncore PMU."""
    if machine.cpu.virtual:
        cause = "This is a virtual machine, and hypervisors keep the uncore from their guests. Use a bare-metal node."
    elif drivers := drivers_of_cpu(machine.cpu.vendor):
        if all((machine.root / "sys/module" / driver).exists() for driver in drivers):
            loaded = " or ".join(drivers)
            cause = f"The {loaded} driver is loaded but offers no PMU. The kernel is probably older than this CPU."
        else:
            cause = f"The kernel's uncore driver is missing. Ask for: modprobe {' or '.join(drivers)}"
        if not machine.vendor.tells_if_virtual:
            cause += "\nIf this is a virtual machine, no driver helps: use a bare-metal node."
        if machine.boxes:
            cause += "\nAs root, --backend direct works without the driver."
    else:
        cause = "The tables know no uncore of this CPU's maker. `uncore-trace list` shows what the kernel offers."
    return f"{cause}\n{SIMULATE_HINT}"
