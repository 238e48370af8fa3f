"""The findings of `doctor`, read from the machine's root folder. Only `_driver` and `_measurable` open counters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin.doctor.thread_counts import what_can_be_measured
from uncore_plugin.events.catalog import list_metrics
from uncore_plugin.events.names.intel_files import HOW_TO_GET, intel_files
from uncore_plugin.events.names.libpfm import MISSING, pfm_pmus
from uncore_plugin.events.spellings.assemble import GENERIC_NOTE
from uncore_plugin.events.spellings.energy import powercap_domains
from uncore_plugin.events.spellings.resolve import resolve
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.machine import access, x86_adapt
from uncore_plugin.machine.boxes import direct_chips
from uncore_plugin.machine.missing_uncore import why_no_uncore
from uncore_plugin.machine.shared_registers import without_duplicates
from uncore_plugin.machine.sysfs import read_optional

OK, NOTE, PROBLEM = "ok", "note", "problem"

PROCESS_TOPICS = ("you can get", "driver", "permissions", "direct", "open files")
"""What a machine's files do not tell, as it depends on what this process may open."""

_SPARE_FILES = 64
_USUAL_COUNTERS = 4


class Finding(NamedTuple):
    topic: str
    verdict: str
    text: str
    """What was found, then on further lines the remedy."""


def diagnose(target: Target, recorded: Sequence[Finding] | None = None) -> list[Finding]:
    """For a replayed machine, `recorded` are the findings on `PROCESS_TOPICS` from when its report was written."""
    if recorded is None:
        checks = (_measurable, _driver, _permissions, _direct, _open_files)
        recorded = [finding for check in checks for finding in check(target)]
    hardware = (finding for check in (_cpu, _uncore, _power, _core) for finding in check(target))
    findings = [*hardware, *recorded, *_names(target), *_metrics(target)]
    return sorted(findings, key=lambda finding: finding.topic != PROCESS_TOPICS[0])


def _measurable(target: Target) -> Iterator[Finding]:
    gives_bytes, text = what_can_be_measured(target.machine)
    yield Finding(PROCESS_TOPICS[0], OK if gives_bytes else NOTE, text)


def _cpu(target: Target) -> Iterator[Finding]:
    machine, chip = target.machine, target.chip
    size = f"packages: {len(machine.topology.packages)}, CPUs: {len(machine.topology.places)}"
    known = f"tables: {chip.name}" if chip else "not in the tables, so the kernel's aliases are used unchecked"
    name = machine.cpu.name or (chip.title if chip else "unnamed CPU")
    yield Finding("cpu", OK if chip else NOTE, f"{name} ({size}; {known})")


def _uncore(target: Target) -> Iterator[Finding]:
    if target.lacks_uncore:
        yield Finding("uncore", PROBLEM, f"The kernel offers no uncore PMU.\n{why_no_uncore(target.machine)}")
        return
    families = target.families.values()
    found = (f"{len(one.pmus)} {one.label}" for one in families if one.pmus and one.vendor.prefix)
    yield Finding("uncore", OK, f"The kernel offers {', '.join(found)}.")
    if generic := [family.label for family in families if family.is_generic]:
        yield Finding("uncore", NOTE, f"For {', '.join(generic)}, {GENERIC_NOTE}")
    if absent := [family.label for family in families if family.box and not family.pmus]:
        cause = "This model lacks them, the kernel is older than the CPU, or the firmware hides them (see its set-up)."
        yield Finding("uncore", NOTE, f"No PMU for {', '.join(absent)}.\n{cause}")


def _driver(target: Target) -> Iterator[Finding]:
    for box in target.chip.boxes.values() if target.chip else ():
        if note := without_duplicates(target.machine, box)[1]:
            yield Finding("driver", PROBLEM, _sentence(note))


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def _power(target: Target) -> Iterator[Finding]:
    family = target.families.get("power")
    if domains := powercap_domains(target):
        try:
            resolve(target, f"power/{domains[0]}/")
            yield Finding("power", OK, f"There is no power PMU, and powercap offers {', '.join(domains)}.")
        except MissingError as error:
            yield Finding("power", NOTE, _sentence(str(error)))
    elif family and family.pmus and family.aliases:
        yield Finding("power", OK, f"The kernel offers {', '.join(family.aliases)}.")
    elif family and family.pmus:
        yield Finding("power", NOTE, "The power PMU has no events: the hypervisor or the firmware withholds them.")
    else:
        yield Finding("power", NOTE, _sentence(str(target.missing("power"))))


def _core(target: Target) -> Iterator[Finding]:
    if target.core_pmus:
        yield Finding("core", OK, f"Core counters come from {', '.join(pmu.name for pmu in target.core_pmus)}.")
    else:
        yield Finding("core", NOTE, "There is no core PMU. Software events, such as page-faults, work without one.")


def _permissions(target: Target) -> Iterator[Finding]:
    root = target.machine.root
    if obstacle := access.perf_obstacle(root, system_wide=True):
        yield Finding("permissions", PROBLEM, obstacle)
        return
    level = access.paranoid_level(root) or 0
    why = "" if level <= 0 else ", and this process has the privilege to pass it"
    yield Finding("permissions", OK, f"kernel.perf_event_paranoid is {level}{why}.")
    if access.has_seccomp_filter(root):
        remedy = "If counters fail to open, start the container with --cap-add PERFMON."
        yield Finding("permissions", NOTE, f"A seccomp filter is on, and it may block perf_event_open.\n{remedy}")


def _direct(target: Target) -> Iterator[Finding]:
    root = target.machine.root
    if not target.has_registers:
        mode = access.lockdown_mode(root)
        lockdown = f" The kernel's lockdown ({mode}) does not keep perf from counting." if mode else ""
        chips = " and ".join(direct_chips().values())
        scope = f"is for {chips} only" if target.machine.vendor.enable_bit else "is not for this CPU: use perf"
        yield Finding("direct", NOTE, f"The direct back end {scope}.{lockdown}")
    elif not target.machine.boxes:
        yield Finding("direct", NOTE, "No box's registers were found.")
    elif x86_adapt.is_needed(root):
        cause = "The direct back end uses x86_adapt where it may not use /dev/cpu/N/msr, msr-safe or PCI."
        yield Finding("direct", OK, f"{cause}\nIt has no knobs for the match registers of HA and QPI.")
    elif obstacles := dict.fromkeys(access.msr_obstacles(root) + access.pci_obstacles(root)):
        safe = ["msr-safe gives access to the Ubox, PCU, CBo and SBox."] if access.has_msr_safe(root) else []
        heading = "Only --backend direct and --freeze need the following."
        yield Finding("direct", NOTE, "\n".join([heading, *safe, *obstacles, *x86_adapt.obstacles(root)]))
    else:
        route = "msr-safe" if access.has_msr_safe(root) else "/dev/cpu/N/msr"
        yield Finding("direct", OK, f"{len(target.machine.boxes)} boxes, through {route} and PCI; no lockdown.")


def _names(target: Target) -> Iterator[Finding]:
    chip = target.chip
    try:
        files = intel_files(target)
    except UncoreError as error:
        files = []
        yield Finding("event files", PROBLEM, str(error))
    else:
        if target.intel_folder:
            found = f"{len(files) or 'None'} for this CPU in {target.intel_folder}."
            yield Finding("event files", OK if files else NOTE, found)
    if not pfm_pmus():
        yield Finding("libpfm", NOTE, f"{MISSING}.\nMetrics and perf's spellings work without it.")
    elif chip and chip.libpfm and not any(name.startswith(f"{chip.libpfm}_unc_") for name in pfm_pmus()):
        remedy = "" if files else f"\nMetrics and perf's spellings work anyway. {HOW_TO_GET}"
        yield Finding("libpfm", NOTE, f"It is installed, but does not know the uncore of {chip.name}.{remedy}")
    else:
        yield Finding("libpfm", OK, "It is installed.")


def _open_files(target: Target) -> Iterator[Finding]:
    limits = read_optional(target.machine.root / "proc/self/limits") or ""
    if not (found := re.search(r"Max open files +(\d+) +(\d+)", limits)):
        return
    soft, hard = map(int, found.groups())
    needed = _SPARE_FILES + sum(
        len(pmu.cpumask or ()) * (family.box.counters if family.box else _USUAL_COUNTERS)
        for family in target.families.values()
        for pmu in family.pmus
    )
    text = f"The limit is {soft:,}, which recording raises as far as {hard:,}. All counters at once take {needed:,}."
    remedy = f"Select fewer events, or ask for: ulimit -Hn {needed} (nofile in /etc/security/limits.conf)"
    yield Finding("open files", PROBLEM, f"{text}\n{remedy}") if hard < needed else Finding("open files", OK, text)


def _metrics(target: Target) -> Iterator[Finding]:
    metrics = list(list_metrics(target))
    if usable := [metric.name for metric in metrics if not metric.refusal]:
        yield Finding("metrics", OK, f"The machine has the events for {', '.join(usable)}.")
    notes = (note for metric in metrics if metric.name == "memory" for note in metric.selection.notes)
    yield from (Finding("metrics", NOTE, note) for note in notes if note != GENERIC_NOTE)
    if others := [metric.name for metric in metrics if metric.refusal]:
        yield Finding(
            "metrics", NOTE, f"It lacks the events for {', '.join(others)}.\n`uncore-trace list metrics` says why."
        )
