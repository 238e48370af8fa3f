"""The flags that several subcommands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

from uncore_plugin._durations import parse_duration
from uncore_plugin.cli.perf_flags import add_perf_flags
from uncore_plugin.plan.request import BACKENDS, Request


def add_event_dir(add_argument: Callable[..., object]) -> None:
    add_argument("--event-dir", type=Path, metavar="DIR", help="Intel's JSON event files (default: $UNCORE_EVENT_DIR)")


def add_selection(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "selection", "With no -e or -M: those of memory, hbm and power that the machine has."
    )
    add = group.add_argument
    add("-e", "--event", action="append", default=[], help="an event in any spelling, or a comma list")
    add("-M", "--metric", "--metrics", action="append", default=[], help="a metric or a metric file, or a comma list")
    add("-a", "--all-cpus", action="store_true", help="accepted as in perf stat; changes nothing")
    add("--per-box", action="store_true", help="keep boxes, or CPUs, apart")
    add("--backend", type=str.lower, choices=BACKENDS, default="auto", help="auto is perf, or direct with --freeze")
    add("--freeze", action="store_true", help="read all of a package's counters as one instant (direct)")
    add("--force-counters", action="store_true", help="take boxes that another tool is using (direct)")
    add("--simulate", metavar="CHIP", help="use the simulator: haswell-ep or broadwell-ep")
    add_event_dir(add)
    add_perf_flags(parser)


def add_output(parser: argparse.ArgumentParser) -> None:
    help_text = "the trace's folder; knows {HOSTNAME} and {DATE} (default: %(default)s)"
    parser.add_argument("-o", "--output", default="uncore-trace-{DATE}", metavar="DIR", help=help_text)
    parser.add_argument("--force", action="store_true", help="replace a trace that is already there")


def request_from(arguments: argparse.Namespace, interval: str) -> Request:
    return Request(
        events=tuple(arguments.event),
        metrics=tuple(arguments.metric),
        interval_ns=parse_duration(interval, "interval"),
        per_box=arguments.per_box,
        backend=arguments.backend,
        freeze=arguments.freeze,
        simulate=arguments.simulate,
        event_dir=arguments.event_dir,
        force_counters=arguments.force_counters,
    )
