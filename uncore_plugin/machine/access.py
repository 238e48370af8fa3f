"""What stands between this process and the counters, and the remedy for each. Nothing here opens a counter."""

from __future__ import annotations

import os
import re
from pathlib import Path

from uncore_plugin.machine.sysfs import read_optional

CAP_SYS_RAWIO, CAP_SYS_ADMIN, CAP_PERFMON = 17, 21, 38
SIMULATE_HINT = "To try uncore-trace without the hardware, add --simulate haswell-ep."


def _status(root: Path, key: str) -> str:
    found = re.search(rf"^{key}:\s*(\S+)", read_optional(root / "proc/self/status") or "", re.MULTILINE)
    return found[1] if found else ""


def has_capability(root: Path, number: int) -> bool:
    """Root in a user namespace shows every capability, but holds none that the counters ask for."""
    mapping = (read_optional(root / "proc/self/uid_map") or "0 0 4294967295").split()
    return mapping == ["0", "0", "4294967295"] and bool(int(_status(root, "CapEff") or "0", 16) >> number & 1)


def has_seccomp_filter(root: Path) -> bool:
    return _status(root, "Seccomp") == "2"


def paranoid_level(root: Path) -> int | None:
    text = read_optional(root / "proc/sys/kernel/perf_event_paranoid") or ""
    return int(text) if re.fullmatch(r"-?\d+", text) else None


def lockdown_mode(root: Path) -> str | None:
    """`integrity` or `confidentiality` on a kernel that is locked down."""
    found = re.search(r"\[(\w+)\]", read_optional(root / "sys/kernel/security/lockdown") or "")
    return found[1] if found and found[1] != "none" else None


def perf_obstacle(root: Path, system_wide: bool) -> str | None:
    """Why the paranoid level keeps this process from counting on all CPUs, or from counting its own user mode."""
    level = paranoid_level(root)
    if level is None:
        return "The kernel has no perf events (kernel.perf_event_paranoid is absent). It needs CONFIG_PERF_EVENTS."
    needed = 0 if system_wide else 2
    if level <= needed or has_capability(root, CAP_SYS_ADMIN) or (level <= 2 and has_capability(root, CAP_PERFMON)):
        return None
    if level > 2:
        cause = "a level that Debian and Ubuntu add to shut perf to ordinary users, and CAP_PERFMON may not lift it"
    else:
        cause = "and uncore and system-wide counters need 0 or CAP_PERFMON"
    return f"kernel.perf_event_paranoid is {level}, {cause}.\nAsk for: sysctl kernel.perf_event_paranoid={needed}"


def perf_permission_advice(root: Path, system_wide: bool) -> str:
    """The cause and the remedy, for when perf_event_open has answered EACCES or EPERM."""
    if obstacle := perf_obstacle(root, system_wide):
        return obstacle
    level = paranoid_level(root)
    if level == 2 and not (has_capability(root, CAP_PERFMON) or has_capability(root, CAP_SYS_ADMIN)):
        return (
            "kernel.perf_event_paranoid is 2, which lets you count your own programs in user mode only.\n"
            "Add :u to the event, or ask for: sysctl kernel.perf_event_paranoid=1"
        )
    allowed = f"kernel.perf_event_paranoid ({level}) is not the cause"
    if has_seccomp_filter(root):
        return (
            f"{allowed}, but a seccomp filter is on, and containers usually block perf_event_open that way.\n"
            "Start the container with --cap-add PERFMON, or with a profile that allows the call."
        )
    return f"{allowed}, so a security module such as SELinux probably is.\nLook for a denial in the audit log."


def _msr_devices(root: Path, name: str) -> list[Path]:
    return sorted((root / "dev/cpu").glob(f"[0-9]*/{name}"))


def has_msr_safe(root: Path) -> bool:
    """Whether msr-safe's devices are there for this process to use."""
    return any(os.access(device, os.R_OK | os.W_OK) for device in _msr_devices(root, "msr_safe")[:1])


def msr_obstacles(root: Path) -> list[str]:
    """What keeps the direct back end from the boxes in model-specific registers: Ubox, PCU, CBo and SBox."""
    if has_msr_safe(root):
        return []
    obstacles = _lockdown(root)
    devices = _msr_devices(root, "msr")
    if not devices:
        obstacles.append("The msr driver is not loaded, so there is no /dev/cpu/N/msr. Ask for: modprobe msr")
    elif not (has_capability(root, CAP_SYS_RAWIO) and os.access(devices[0], os.R_OK | os.W_OK)):
        remedy = "access to /dev/cpu/N/msr_safe" if _msr_devices(root, "msr_safe") else "msr-safe"
        obstacles.append(
            "Opening /dev/cpu/N/msr takes root (CAP_SYS_RAWIO). "
            f"Run as root, or ask for {remedy}. Run by root, `uncore-trace allowlist` prints the site's allowlist "
            "with the needed entries merged in."
        )
    if read_optional(root / "sys/module/msr/parameters/allow_writes") == "off":
        obstacles.append(
            "msr.allow_writes is off, which blocks MSR writes. "
            "Ask for: echo on > /sys/module/msr/parameters/allow_writes"
        )
    return obstacles


def pci_obstacles(root: Path) -> list[str]:
    """What keeps the direct back end from the boxes in PCI configuration space, which msr-safe does not cover."""
    obstacles = _lockdown(root)
    if not has_capability(root, CAP_SYS_ADMIN):
        obstacles.append("The PCI boxes (HA, IMC, IRP, QPI, R2PCIe, R3QPI) take root. Run as root, or use perf.")
    return obstacles


def _lockdown(root: Path) -> list[str]:
    mode = lockdown_mode(root)
    remedy = "Use the perf back end, or boot without lockdown (Secure Boot usually turns it on)."
    return [f"The kernel is in lockdown ({mode}), which blocks MSR and PCI writes. {remedy}"] if mode else []
