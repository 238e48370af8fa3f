"""`uncore-trace calibrate`"""

from __future__ import annotations

import argparse
import time

from uncore_plugin._errors import UncoreError
from uncore_plugin.cli.reading import writing
from uncore_plugin.cli.streams import tell

_ENOUGH_CORES = 0.75
_UNDISTURBED = 0.9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as it is stored")
    parser.epilog = "It takes about 10 s and all cores. Later recordings on this host carry the result."


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin._native.timed_loops import instruction_set
    from uncore_plugin._units import quantity
    from uncore_plugin.doctor.calibrating import calibrate
    from uncore_plugin.machine.calibration import as_stored, calibration_file
    from uncore_plugin.machine.machine import discover
    from uncore_plugin.record.caller import sudo_caller
    from uncore_plugin.report.tables import Table
    from uncore_plugin.report.terminal.render import render_tables, show

    machine = discover()
    result = calibrate(machine)
    stored = as_stored(machine, result.packages, time.strftime("%Y-%m-%d"))
    rows = [
        (
            f"package {package}",
            str(result.cores[package]),
            *(quantity(rate, "B/s") for rate in (each.read, each.copy, each.triad)),
            quantity(each.flops, "flop/s"),
        )
        for package, each in result.packages.items()
    ]
    headers = ("where", ">cores", ">read", ">copy", ">triad", ">double precision")
    if arguments.json:
        print(stored)
    else:
        show(render_tables([Table(f"What {machine.host} attains, with {instruction_set()}", headers, rows)]))
    for package, cores in result.cores.items():
        if cores < _ENOUGH_CORES * (present := machine.topology.cores(package)):
            raise UncoreError(
                f"this is not the machine's limit, and is not kept: the cpuset has {cores} of the {present} cores of "
                f"package {package}.\nCalibrate in a job that has the whole node, or give report --peak."
            )
    if result.cpu_share < _UNDISTURBED:
        raise UncoreError(
            f"this is not the machine's limit, and is not kept: other programs took {1 - result.cpu_share:.0%} of the "
            "cores' time.\nCalibrate when the node is idle, or give report --peak."
        )
    if caller := sudo_caller():
        caller.write_files()
    with writing(path := calibration_file(machine)) as out:
        out.write(f"{stored}\n".encode())
    tell(f"wrote {path}")
    return 0
