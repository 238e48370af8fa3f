"""`uncore-trace doctor`: what this machine can measure, and what stands in the way."""

from __future__ import annotations

import argparse

from uncore_plugin.cli.options import add_event_dir
from uncore_plugin.doctor.checks import diagnose
from uncore_plugin.events.target import Target
from uncore_plugin.machine.machine import discover
from uncore_plugin.plan.request import BACKENDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--self-test", action="store_true", help="move a known number of bytes, and compare the memory counters"
    )
    parser.add_argument("--backend", type=str.lower, choices=BACKENDS, default="auto", help="for the self-test")
    add_event_dir(parser.add_argument)


def run(arguments: argparse.Namespace) -> int:
    machine = discover()
    for finding in diagnose(Target(machine, arguments.event_dir)):
        first, *others = finding.text.split("\n")
        print(f"{finding.verdict:<8}{finding.topic:<13}{first}", *(f"{'':<21}{line}" for line in others), sep="\n")
    if arguments.self_test:
        from uncore_plugin.doctor.self_test import run_self_test

        print(flush=True)
        run_self_test(machine, arguments.backend)
    return 0
