"""`uncore-trace allowlist`"""

from __future__ import annotations

import argparse
from dataclasses import replace

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.options import add_selection, request_from, tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.epilog = "An administrator adds the lines to /dev/cpu/msr_allowlist."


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
    print("# MSR      write mask")
    for address, (mask, name) in sorted(entries.items()):
        print(f'0x{address:08X} 0x{mask:016X} # "{name}"')
    return 0
