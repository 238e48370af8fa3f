"""`uncore-trace allowlist`"""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from uncore_plugin._errors import UsageError, reason
from uncore_plugin.cli.options import add_selection, request_from
from uncore_plugin.cli.streams import tell
from uncore_plugin.machine.allowlist import DEVICE, merged, read_allowlist

_HOW_TO_LOAD = f"As root: uncore-trace allowlist SELECTION > list && dd if=list of={DEVICE} bs=128k"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--merge", type=Path, metavar="FILE", help=f"the site's list (default: {DEVICE})")
    parser.epilog = f"Each write replaces the whole list, so the output includes the present entries. {_HOW_TO_LOAD}"


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.machine.boxes import MSR, register_map
    from uncore_plugin.plan.planner import make_plan
    from uncore_plugin.record.direct.programming import write_masks

    plan = make_plan(replace(request_from(arguments, "10ms"), backend="direct"))
    boxes = [planned for lane in plan.lanes for planned in lane.boxes]
    elsewhere = ", ".join(sorted({planned.box.type.name for planned in boxes if planned.box.space != MSR}))
    chip = register_map(plan.machine.chip) if plan.machine.chip else None
    if chip is None or not any(planned.box.space == MSR for planned in boxes):
        cause = f"{elsewhere} are PCI boxes, which need root" if elsewhere else "this selection uses no box"
        raise UsageError(f"msr-safe covers the ubox, pcu, cbo and sbox boxes only, and {cause}.")
    if elsewhere:
        tell(f"msr-safe does not cover the PCI boxes, so {elsewhere} still need root.")
    entries = {chip.global_control: (chip.freeze * plan.request.freeze | chip.unfreeze, "global control")}
    for box in plan.machine.boxes if plan.request.freeze else ():  # to see whether a freeze would stop another tool
        if box.space == MSR:
            entries.update((counter.control, (0, f"{box.name} counter control")) for counter in box.all_counters)
    for planned in boxes:
        if planned.box.space == MSR:
            entries.update(
                (address, (mask, f"{planned.box.name} {name}")) for address, mask, name in write_masks(planned)
            )
    sys.stdout.write(_with_present(entries, arguments.merge))  # in one write, as it may go to the device
    return 0


def _with_present(entries: dict[int, tuple[int, str]], file: Path | None) -> str:
    path = file or DEVICE
    try:
        present = read_allowlist(path)
    except OSError as error:
        if file:
            raise UsageError(f"cannot read {path}: {reason(error)}.") from error
        warning = f"lacks the site's entries, and writing it to {DEVICE} would remove them"
        tell(
            f"cannot read {path}: {reason(error)}. So this list {warning}.\n"
            f"Add --merge with the site's file, or run this on a node. {_HOW_TO_LOAD}"
        )
        return f"{merged(path, '', entries)}# This list {warning}.\n"
    if not present and path.is_file():
        raise UsageError(f"cannot merge with {path}: it is empty. Send the output to another file than this one.")
    return merged(path, present, entries)
