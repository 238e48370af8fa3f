"""`uncore-trace doctor`: what this machine can measure, and what stands in the way."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.options import add_event_dir, add_selection, request_from
from uncore_plugin.cli.reading import add_force, check_output, writing
from uncore_plugin.cli.replaying import add_replay
from uncore_plugin.cli.streams import tell
from uncore_plugin.doctor.checks import PROBLEM, Finding, diagnose
from uncore_plugin.events.target import Target
from uncore_plugin.machine.machine import discover
from uncore_plugin.plan.request import BACKENDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--self-test", action="store_true", help="move a known number of bytes, and compare the memory counters"
    )
    parser.add_argument("--backend", type=str.lower, choices=BACKENDS, default="auto", help="for the self-test")
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE",
        help="write the PMUs and topology, without host or user names, as a .tar.gz",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument(
        "--check",
        nargs=argparse.REMAINDER,
        metavar="SELECTION",
        help="exit with 1 unless this can be counted: the flags of stat, such as -M memory, or plain names",
    )
    add_force(parser)
    add_replay(parser)
    add_event_dir(parser.add_argument)


def run(arguments: argparse.Namespace) -> int:
    if arguments.check is not None:
        return _check(arguments)
    if arguments.json and arguments.self_test:
        raise UsageError("--json does not go with --self-test, whose exit status is its result.")
    if arguments.replay:
        from uncore_plugin.doctor.report import replay

        if arguments.self_test or arguments.report:
            raise UsageError("--self-test and --report need the machine itself, so they cannot go with --replay.")
        with replay(arguments.replay) as replayed:
            _print(diagnose(Target(replayed.machine, arguments.event_dir), replayed.findings), arguments.json)
        return 0
    machine = discover()
    findings = diagnose(Target(machine, arguments.event_dir))
    _print(findings, arguments.json)
    if arguments.report:
        from uncore_plugin.doctor.report import is_report, packed_report

        check_output(arguments.report, arguments.force or (arguments.report.is_file() and is_report(arguments.report)))
        with writing(arguments.report) as out:
            out.write(packed_report(machine, findings))
        tell(f"wrote {arguments.report}. `tar -tzf` lists it, and list, encode and doctor take it with --replay.")
    if arguments.self_test:
        from uncore_plugin.doctor.self_test import run_self_test

        print(flush=True)
        run_self_test(machine, arguments.backend)
    return 0


def _check(arguments: argparse.Namespace) -> int:
    from uncore_plugin.doctor.trial import try_counting

    parser = argparse.ArgumentParser(prog="uncore-trace doctor --check", allow_abbrev=False)
    add_selection(parser)
    parser.add_argument("names", nargs="*", help="metrics or events")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--command-only", action="store_true")
    parser.set_defaults(json=arguments.json, backend=arguments.backend, event_dir=arguments.event_dir)
    selection = parser.parse_intermixed_args(arguments.check)
    if arguments.self_test or arguments.report or arguments.replay:
        raise UsageError("--check does not go with --self-test, --report or --replay.")
    findings = try_counting(request_from(selection, "10ms"), selection.names, selection.command_only)
    _print(findings, selection.json)
    return int(any(finding.verdict == PROBLEM for finding in findings))


def _print(findings: Iterable[Finding], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"findings": [finding._asdict() for finding in findings]}, indent=2))
        return
    for finding in findings:
        first, *others = finding.text.split("\n")
        print(f"{finding.verdict:<8}{finding.topic:<13}{first}", *(f"{'':<21}{line}" for line in others), sep="\n")
