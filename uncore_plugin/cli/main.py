"""Picks the subcommand, and is the only place that prints an error.

A subcommand is a module of `commands` with `add_arguments(parser)` and `run(arguments) -> int`. Only the one
that was asked for is imported.
"""

from __future__ import annotations

import argparse
import gc
import signal
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module

from uncore_plugin import __version__
from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.cli.streams import ReaderGone, guard_streams, tell

COMMANDS = {
    "profile": "run a program, and say which of its functions moved the bytes",
    "record": "sample counters into an OTF2 trace",
    "stat": "print totals, or a live table",
    "list": "show boxes, events or metrics",
    "encode": "show what an event becomes",
    "doctor": "say what this machine can measure, and what stands in the way",
    "calibrate": "measure the bandwidth and flop rate that this machine can attain",
    "env": "print the lines that turn the Score-P plugin on",
    "config": "print the flags that build a program with markers",
    "report": "summarise a trace: series, metrics and regions",
    "diff": "compare two runs, region by region",
    "plot": "draw a trace or its roofline as PNG, SVG or PDF",
    "export": "convert a trace to CSV, Parquet or Perfetto",
    "merge": "join the traces of several nodes",
    "recover": "build the trace of a recording that was killed",
    "reset": "put back registers that a killed recording left programmed",
    "allowlist": "print the msr-safe allowlist that a selection needs",
    "demo": "record a workload on the simulator and report on it",
    "completion": "print a shell completion script",
}


class Parser(argparse.ArgumentParser):
    @property
    def all_actions(self) -> Iterator[argparse.Action]:
        """Those of its subcommands too."""
        for action in self._actions:
            yield action
            for command in action.choices.values() if isinstance(action.choices, dict) else ():
                yield from command.all_actions if isinstance(command, Parser) else ()


def build_parser(commands: Sequence[str]) -> Parser:
    """A parser that lists every subcommand, and knows the arguments of `commands`."""
    parser = Parser(
        prog="uncore-trace",
        description="Trace memory traffic, last-level cache, socket links and power.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"uncore-trace {__version__}")
    subparsers = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        subparser = subparsers.add_parser(name, help=summary, description=description, allow_abbrev=False)
        if name in commands:
            module = import_module(f"uncore_plugin.cli.commands.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    gc.set_threshold(20_000)  # importing makes many objects and no garbage
    guard_streams()
    try:
        try:
            arguments = build_parser(words[:1]).parse_args(words)
            status: int = arguments.run(arguments)
        finally:
            sys.stdout.flush()
    except (ReaderGone, BrokenPipeError):  # such as `head`, which has had enough
        return 128 + signal.SIGPIPE
    except UncoreError as error:
        tell(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
