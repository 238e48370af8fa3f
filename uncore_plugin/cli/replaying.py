"""`--replay`, with which the commands that only look take another machine from its report."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uncore_plugin._errors import UsageError
from uncore_plugin.events.target import Target, paper_target
from uncore_plugin.machine.chips import load_chip
from uncore_plugin.machine.machine import discover


def add_replay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replay", type=Path, metavar="FILE", help="take the machine from a `doctor --report` file")


@contextmanager
def chosen_target(arguments: argparse.Namespace) -> Iterator[Target]:
    """This machine, the tables of `--chip`, or the machine of `--replay`."""
    if arguments.chip and arguments.replay:
        raise UsageError("--chip and --replay each choose a machine. Give one of them.")
    if arguments.replay:
        from uncore_plugin.doctor.report import replay

        with replay(arguments.replay) as replayed:
            yield Target(replayed.machine, arguments.event_dir)
    elif arguments.chip:
        yield paper_target(discover(), load_chip(arguments.chip), arguments.event_dir)
    else:
        yield Target(discover(), arguments.event_dir)
