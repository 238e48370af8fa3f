"""Names from Intel's JSON event files, in a folder that the user names."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from uncore_plugin._errors import UsageError
from uncore_plugin.events.bits import Encoding
from uncore_plugin.events.names.known import KnownEvent
from uncore_plugin.events.target import EVENT_DIR_VARIABLE, Family, MissingError, Target
from uncore_plugin.events.text import choices
from uncore_plugin.events.user_files import read_user_file
from uncore_plugin.machine.vendors import vendors

MAX_FILE_BYTES = 64 << 20
HOW_TO_GET = (
    "Intel's event files have every name: run `git clone https://github.com/intel/perfmon`, "
    f"then pass that folder with --event-dir or {EVENT_DIR_VARIABLE}."
)

_Row = Mapping[str, str]


def intel_files(target: Target) -> list[Path]:
    """This chip's files, in a clone of Intel's repository, one of its subfolders, or a flat folder."""
    folder = target.intel_folder
    if folder is None:
        return []
    if not folder.is_dir():
        raise UsageError(f"{EVENT_DIR_VARIABLE} is {folder}, which is not a folder.")
    if not target.chip:
        return _mapped_files(target, folder)
    names = (f"{target.chip.intel_files}_uncore.json", f"{target.chip.intel_files}_uncore_experimental.json")
    return [path for name in names for below in ("", "events/", "*/events/") for path in folder.glob(below + name)]


def _mapped_files(target: Target, folder: Path) -> list[Path]:
    """For a CPU that our tables do not know, Intel's own index says which files are its."""
    if not (folder / "mapfile.csv").exists():
        return []
    cpu = target.machine.cpu
    model = f"{cpu.vendor}-{cpu.family}-{cpu.model:X}"
    files = []
    for row in csv.reader(read_user_file(folder / "mapfile.csv", MAX_FILE_BYTES).split("\n")):
        key, _, steppings = row[0].partition("-[") if row else ("", "", "")
        if (
            key == model
            and len(row) > 3
            and row[3].startswith("uncore")
            and f"{cpu.stepping:X}" in (steppings or "0123456789ABCDEF")
        ):
            files.append(folder / row[2].lstrip("/"))
    return [path for path in files if path.exists()]


def _rows(path: Path) -> list[_Row]:
    try:
        content = json.loads(read_user_file(path, MAX_FILE_BYTES))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: this is not valid JSON: {error.msg.lower()}.") from None
    except (ValueError, RecursionError):
        content = None
    rows = content.get("Events") if isinstance(content, dict) else content
    needed = {"Unit", "EventName", "EventCode"}
    if not isinstance(rows, list) or not all(isinstance(row, dict) and needed <= row.keys() for row in rows):
        raise UsageError(f"{path} is not one of Intel's uncore files, whose events have {', '.join(sorted(needed))}.")
    return [{key: str(value).strip() for key, value in row.items()} for row in rows]


def intel_events(target: Target) -> Iterator[KnownEvent]:
    events: dict[tuple[str, str], dict[str, _Row]] = {}
    for path in intel_files(target):
        for row in _rows(path):
            name, _, mask = row["EventName"].upper().partition(".")
            events.setdefault((row["Unit"].lower(), name), {}).setdefault(mask, row)
    for (unit, name), rows in events.items():
        family = _family(target, unit)
        masks = {mask: row.get("BriefDescription", "") for mask, row in rows.items()}
        yield KnownEvent(name, family, next(iter(masks.values())), masks, partial(_encode, target, family, name, rows))


def _family(target: Target, unit: str) -> Family:
    intel = vendors()["intel"]
    box = intel.box_of_unit.get(unit, unit)
    if target.chip and box in target.chip.boxes:
        return target.families[target.chip.boxes[box].kernel_pmu]
    name = intel.pmu_of(box)
    return target.families.get(name) or Family(name, (), None)


def _encode(
    target: Target, family: Family, name: str, rows: Mapping[str, _Row], masks: Sequence[str]
) -> tuple[Family, Encoding]:
    row = rows.get(".".join(masks))
    if row is None:
        problem = "takes one unit mask at a time" if masks else "needs a unit mask"
        raise UsageError(f"{name} {problem}.{choices([mask for mask in rows if mask])}")
    if row.get("CounterType") == "FREERUN":
        return _free_running(target, family, row)
    encoding = Encoding(family.terms)
    if row.get("Counter", "").upper() == "FIXED":
        return family, family.fixed_counter_encoding()
    code, umask, extension, select, ports, classes, filter1 = (
        _number(row, key) for key in ("EventCode", "UMask", "UMaskExt", "ExtSel", "PortMask", "FCMask", "FILTER_VALUE")
    )
    # Beside a port or class mask, UMaskExt only repeats them.
    encoding.set("config", code | umask << 8 | select << 21 | (0 if ports or classes else extension << 32))
    for term, value in (("ch_mask", ports), ("fc_mask", classes), ("config1", filter1 << 32)):
        if value and family.terms:
            encoding.set(term, value)
    encoding.counters = tuple(map(int, re.findall(r"\d{1,3}", row.get("Counter", "")))) or None
    if not family.box and row.get("Filter", "na") not in ("na", "null"):
        encoding.notes.append(f"Intel says that it depends on {row['Filter']}. Set that with perf's terms.")
    return family, encoding


def _number(row: _Row, key: str) -> int:
    text = row.get(key) or "0"
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}|\d{1,18}", text):
        raise UsageError(f"Intel's file gives {row['EventName']} the {key} {text!r}, which is not a number.")
    return int(text) if text.isdigit() else int(text, 16)


def _free_running(target: Target, box: Family, row: _Row) -> tuple[Family, Encoding]:
    """Intel numbers these counters in its own way, so they are found by the kernel's aliases."""
    name = f"{box.name}{box.vendor.free_running_suffix}"
    family = target.families.get(name)
    if family is None:
        raise target.missing(name)
    port = re.search(r"BANDWIDTH_(IN|OUT)\.PART(\d)", row["EventName"].upper())
    clocks = ("ioclk", "dclk") if "CLOCKTICKS" in row["EventName"].upper() else ()
    for alias in (f"bw_{port[1].lower()}_port{port[2]}",) if port else clocks:
        if alias in family.aliases:
            encoding = Encoding(family.terms)
            encoding.set_terms(family.aliases[alias].terms)
            return family, encoding
    raise MissingError(f"it is a free-running counter that Linux does not offer in {name}.")
