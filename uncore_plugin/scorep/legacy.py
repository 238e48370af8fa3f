"""The names and variables of the plugin that `libupe_plugin.so` stands in for."""

from __future__ import annotations

import re
from dataclasses import replace
from fractions import Fraction

from uncore_plugin._durations import format_duration
from uncore_plugin.events.names.libpfm import full_name
from uncore_plugin.plan.request import SHORTEST_INTERVAL_NS
from uncore_plugin.trace.format.members import Member

_DEFAULT_INTERVAL_NS = 100_000_000


def interval_ns(text: str, notes: list[str]) -> int:
    """UPE_INTERVAL_US, which never stops a run: what follows its digits is ignored, and nonsense is the default."""
    found = re.match(r"\+?([0-9]{1,10})(?![0-9])", text)
    asked = int(found[1]) * 1000 if found else 0
    interval = max(asked, SHORTEST_INTERVAL_NS) if asked else _DEFAULT_INTERVAL_NS
    if text and interval != asked:
        notes.append(f"cannot use UPE_INTERVAL_US={text[:40]!r}, so the interval is {format_duration(interval)}.")
    return interval


def spelling(item: str) -> str:
    """Without a PMU, the old plugin counts on the first box that has the event. Here that would mean all boxes."""
    name = None if "::" in item else full_name(item)
    return f"{name.partition('::')[0]}::{item}" if name else item


def renamed(member: Member) -> Member:
    """`Package: 0 Event: NAME`. What libpfm knows has its full name and plain counts."""
    if member.package is None or member.role:
        return member
    if name := full_name(member.name):
        details = {key: value for key, value in member.details.items() if key != "boxes"}
        member = replace(member, name=name, unit="#", scale=Fraction(1), description="", details=details)
    box = f" [{member.box}]" if member.box else ""
    return replace(member, name=f"Package: {member.package} Event: {member.name}{box}", package=None, box="")
