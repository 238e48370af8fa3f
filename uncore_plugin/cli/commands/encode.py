"""`uncore-trace encode`: what an event becomes on each route. It needs no privilege and opens no counter."""

from __future__ import annotations

import argparse
import json
from typing import Any

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.columns import print_columns, ranges
from uncore_plugin.cli.options import add_event_dir
from uncore_plugin.cli.replaying import add_replay, chosen_target
from uncore_plugin.cli.streams import tell
from uncore_plugin.events.model import SeriesRequest
from uncore_plugin.events.spellings.named import chip_of_spelling
from uncore_plugin.events.spellings.resolve import resolve
from uncore_plugin.events.target import MissingError, Target, paper_target
from uncore_plugin.events.text import split_events
from uncore_plugin.machine.access import SIMULATE_HINT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("events", nargs="+", metavar="EVENT", help="an event in any spelling, or a comma list")
    parser.add_argument("--chip", help="encode for a chip's tables instead of this machine")
    add_replay(parser)
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    add_event_dir(parser.add_argument)


def run(arguments: argparse.Namespace) -> int:
    texts = split_events(arguments.events)
    if not texts:
        raise UsageError("the list of events is empty.")
    with chosen_target(arguments) as target:
        entries = [_encode(target, text) for text in texts]
    if arguments.json:
        print(json.dumps(entries, indent=2))
    for number, entry in enumerate(entries):
        if not arguments.json:
            print(f"\n{entry['event']}" if number else entry["event"])
            print_columns(_rows(entry), "  ")
        for note in entry["notes"]:
            tell(note)
    return 0


def _encode(target: Target, text: str) -> dict[str, Any]:
    """A libpfm PMU names its chip, so such an event can be encoded on any machine."""
    chip = chip_of_spelling(text)
    if chip and not target.on_paper and (target.lacks_uncore or not target.chip or target.chip.libpfm != chip.libpfm):
        target = paper_target(target.machine, chip, target.event_dir)
    try:
        return _entry(target, resolve(target, text))
    except MissingError as error:
        advice = "To encode for a chip that is not here, add --chip, as in --chip haswell-ep."
        raise MissingError(str(error).replace(SIMULATE_HINT, advice)) from None


def _entry(target: Target, series: SeriesRequest) -> dict[str, Any]:
    (event,) = series.events
    family = target.families.get(event.pmu.lower())
    pmus = [pmu for pmu in target.machine.family(event.pmu) if pmu.instance in (event.instances or (pmu.instance,))]
    return {
        "event": event.name,
        "name": series.name,
        "box": event.box,
        "instances": event.instances or (target.numbers(family) if family and event.box else None),
        "control": hex(event.control) if event.box else None,
        "filters": {name: hex(value) for name, value in event.filters.items()},
        "counters": ["fixed"] if event.fixed else event.counters,
        "unit": series.unit,
        "scale": str(series.scale),
        "perf": {
            "pmu": event.pmu,
            "types": {pmu.name: pmu.type for pmu in pmus} if event.perf_type is None else {event.pmu: event.perf_type},
            "config": hex(event.config),
            "config1": hex(event.config1),
            "config2": hex(event.config2),
            "exclude_user": event.exclude_user,
            "exclude_kernel": event.exclude_kernel,
        },
        "perf_refusal": event.perf_refusal,
        "direct_refusal": event.direct_refusal,
        "notes": event.notes,
    }


def _rows(entry: dict[str, Any]) -> list[tuple[str, str]]:
    perf = entry["perf"]
    rows = []
    if entry["box"]:
        counters = "fixed" if entry["counters"] == ["fixed"] else ranges(entry["counters"])
        rows += [("box", f"{entry['box']} {ranges(entry['instances'])}"), ("control", entry["control"])]
        rows += [*entry["filters"].items(), ("counters", counters)]
    if (entry["scale"], entry["unit"]) != ("1", "events"):
        rows.append(("a count is", f"{entry['scale']} {entry['unit']}"))
    words = ",".join(
        f"{word}={perf[word]}" for word in ("config", "config1", "config2") if word == "config" or perf[word] != "0x0"
    )
    modes = "k" * perf["exclude_user"] + "u" * perf["exclude_kernel"]
    types = f" (type {ranges(sorted(perf['types'].values()))})" if perf["types"] else ""
    rows.append(
        (
            "perf",
            f"refused: {entry['perf_refusal']}" if entry["perf_refusal"] else f"{perf['pmu']}/{words}/{modes}{types}",
        )
    )
    if entry["direct_refusal"]:
        rows.append(("direct", f"refused: {entry['direct_refusal']}"))
    return rows
