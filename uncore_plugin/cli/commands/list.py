"""`uncore-trace list`: boxes, metrics and events. It needs no privilege and opens no counter."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.columns import print_columns, ranges
from uncore_plugin.cli.options import add_event_dir
from uncore_plugin.cli.replaying import add_replay, chosen_target
from uncore_plugin.cli.streams import tell
from uncore_plugin.events.catalog import ListedMetric, list_events, list_metrics
from uncore_plugin.events.inventory import found_boxes
from uncore_plugin.events.metrics.select import select_metric
from uncore_plugin.events.names.intel_files import HOW_TO_GET, intel_files
from uncore_plugin.events.names.libpfm import MISSING, pfm_pmus
from uncore_plugin.events.spellings.equivalents import likwid_group
from uncore_plugin.events.target import Target
from uncore_plugin.events.text import choices, nearest
from uncore_plugin.machine.missing_uncore import why_no_uncore

_Entry = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [-h] [--chip CHIP] [--replay FILE] [--json] [--event-dir DIR] [boxes|events|metrics] [PATTERN]"
    )
    kind = parser.add_argument("kind", metavar="boxes|events|metrics", help="default: all three")
    pattern = parser.add_argument(
        "pattern", metavar="PATTERN", help="part of a name, a glob or a box; for metrics also a file"
    )
    kind.required = pattern.required = False  # with nargs="?", argparse takes no flag between the two
    parser.add_argument("--chip", help="list a chip from its tables instead of this machine")
    add_replay(parser)
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    add_event_dir(parser.add_argument)


def run(arguments: argparse.Namespace) -> int:
    kinds, pattern = _kinds_and_pattern(arguments.kind, arguments.pattern)
    with chosen_target(arguments) as target:
        _list(target, kinds, pattern, as_json=arguments.json)
    return 0


def _list(target: Target, kinds: list[str], pattern: str | None, as_json: bool) -> None:
    if kinds == ["metrics"] and pattern and ("/" in pattern or ("." in pattern and os.path.isfile(pattern))):
        found = {"metrics": [_metric(ListedMetric(Path(pattern).stem, "", select_metric(target, pattern), None))]}
    else:
        found = {kind: [entry for entry in _KINDS[kind][0](target) if _matches(entry, pattern)] for kind in kinds}
    if "metrics" in kinds and pattern and (group := likwid_group(pattern.strip())):
        found["metrics"] = [
            each for each in _KINDS["metrics"][0](target) if each["name"] in group.metrics or each in found["metrics"]
        ]
        tell(f"LIKWID's {pattern.strip().upper()} stands for -M {','.join(group.metrics)}. {group.note}".rstrip())
    if as_json:
        print(json.dumps([entry for entries in found.values() for entry in entries], indent=2))
    else:
        for number, (kind, entries) in enumerate(item for item in found.items() if item[1]):
            print(end="\n" if number else "")
            _KINDS[kind][1](entries)
    if pattern and not any(found.values()):
        tell(f"nothing matches {pattern!r}.")
    _explain_gaps(target, kinds)


def _kinds_and_pattern(kind: str | None, pattern: str | None) -> tuple[list[str], str | None]:
    word = (kind or "").lower()
    for name in _KINDS:
        if word in (name, name.removesuffix("s").removesuffix("e")):
            return [name], pattern
    if pattern is not None:
        raise UsageError(f"cannot list {kind!r}.{nearest(word, _KINDS)}{choices(_KINDS)}")
    return list(_KINDS), kind


def _matches(entry: _Entry, pattern: str | None) -> bool:
    wanted, name = (text.lower().replace(":", ".") for text in (pattern or "", entry["name"]))
    return wanted in name or wanted == entry.get("box") or fnmatchcase(name, wanted)


def _explain_gaps(target: Target, kinds: Sequence[str]) -> None:
    chip = target.chip
    if target.lacks_uncore:
        tell(f"the kernel offers no uncore counters.\n{why_no_uncore(target.machine)}\n--chip lists what a chip has.")
    elif "events" in kinds and chip and chip.intel_files and not intel_files(target):
        if not pfm_pmus():
            tell(f"most names are missing: {MISSING}.")
        elif not any(name.startswith(f"{chip.libpfm}_unc_") for name in pfm_pmus()):
            tell(f"most names are missing, as this libpfm does not know {chip.name}. {HOW_TO_GET}")


def _boxes(target: Target) -> list[_Entry]:
    return [
        {
            "name": box.name,
            "kind": "box",
            "box": box.family.label,
            "number": box.number,
            "package": box.package,
            "counters": box.family.table.counters if box.family.table else None,
            "fixed_counter": box.family.table.fixed_counter if box.family.table else None,
            "routes": box.routes,
            "family": box.family.name,
            "pmu": box.pmu,
            "address": box.address,
        }
        for box in found_boxes(target)
    ]


def _print_boxes(entries: Sequence[_Entry]) -> None:
    numbers: dict[tuple[tuple[str, ...], int | None], list[int]] = {}
    for entry in entries:
        counters = f"{entry['counters'] or '-'}{' + fixed' if entry['fixed_counter'] else ''}"
        cells = (entry["box"], counters, ", ".join(entry["routes"]), entry["family"] if entry["pmu"] else "-")
        numbers.setdefault((cells, entry["package"]), []).append(entry["number"])
    packages: dict[tuple[tuple[str, ...], str], list[int]] = {}
    for (shared, package), found in numbers.items():
        packages.setdefault((shared, ranges(found)), []).extend([] if package is None else [package])
    rows = [(shared[0], boxes, ranges(on) or "-", *shared[1:]) for (shared, boxes), on in packages.items()]
    print_columns([("BOX", "NUMBERS", "PACKAGES", "COUNTERS", "ROUTES", "PMU"), *rows])


def _metric(metric: ListedMetric) -> _Entry:
    series = [
        {
            "name": one.name,
            "unit": one.unit,
            "scale": str(one.scale),
            "mean": one.mean,
            "events": [f"{event.weight} * " * (event.weight > 1) + event.name for event in one.events],
            "description": one.description,
        }
        for one in metric.selection.series
    ]
    derived = [{"name": one.name, "formula": one.formula, "unit": one.unit} for one in metric.selection.derived]
    return {
        "name": metric.name,
        "kind": "metric",
        "description": metric.description,
        "supported": metric.refusal is None,
        "reason": metric.refusal,
        "series": series,
        "derived": derived,
        "notes": metric.selection.notes,
    }


def _print_metrics(entries: Sequence[_Entry]) -> None:
    for number, entry in enumerate(entries):
        print(end="\n" if number else "")
        print_columns([(entry["name"], entry["description"])])
        rows = [(one["name"], one["unit"], f"= {_series_formula(one)}") for one in entry["series"]]
        rows += [(one["name"], one["unit"], f"= {one['formula']}") for one in entry["derived"]]
        print_columns(rows, "  ")
        refusals = [f"not available: {entry['reason'].splitlines()[0]}"] if entry["reason"] else []
        print_columns([(line,) for line in (*refusals, *entry["notes"])], "  ")


def _series_formula(series: _Entry) -> str:
    factor = {"1": "", f"1/{1 << 32}": "2^-32 * "}.get(series["scale"], f"{series['scale']} * ")
    return f"{factor}{'mean' if series['mean'] else 'sum'}({' + '.join(series['events'])})"


def _events(target: Target) -> list[_Entry]:
    return [
        {"name": event.name, "kind": "event", "box": event.box, "description": event.description}
        for event in list_events(target)
    ]


def _print_events(entries: Sequence[_Entry]) -> None:
    rows = [(entry["name"], entry["box"], _shortened(entry["description"])) for entry in entries]
    order = {box: place for place, box in enumerate(dict.fromkeys(row[1] for row in rows))}
    print_columns([("EVENT", "BOX", "DESCRIPTION"), *sorted(rows, key=lambda row: order[row[1]])])


def _shortened(text: str, length: int = 100) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


_KINDS: dict[str, tuple[Callable[[Target], list[_Entry]], Callable[[Sequence[_Entry]], None]]] = {
    "boxes": (_boxes, _print_boxes),
    "metrics": (lambda target: [_metric(metric) for metric in list_metrics(target)], _print_metrics),
    "events": (_events, _print_events),
}
