"""Tables of the hottest instructions, pages and branches."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath

from uncore_plugin.analysis.summary.summary import COVERED_SHARE, LISTED_ADDRESSES, Summary
from uncore_plugin.report.tables import Table
from uncore_plugin.trace.format.branches import BranchEnd


def address_tables(summary: Summary, top: int) -> Iterator[Table]:
    if not (profile := summary.addresses):
        return
    top = min(top, LISTED_ADDRESSES)
    rows = [(f"{e.module}+{e.offset:#x}", f"{e.samples:,}", f"{e.share:.1%}") for e in profile.instructions[:top]]
    title = f"Hottest instructions: {profile.samples:,} samples of {profile.event}, {profile.lost:,} lost"
    footnote = f"{COVERED_SHARE:.0%} of the samples lie on {len(profile.covering(COVERED_SHARE)):,} of them"
    yield Table(title, ("address", ">samples", ">share"), rows, footnote)
    pages = [(f"{e.address:#x}", str(e.pid), f"{e.samples:,}", f"{e.share:.1%}") for e in profile.pages[:top]]
    yield Table("Hottest data pages", ("page", ">process", ">samples", ">share"), pages)


def _place(end: BranchEnd) -> str:
    return (
        f"{end.function} at {PurePath(end.file).name}:{end.line}" if end.line else f"{end.function} at {end.offset:#x}"
    )


def branch_tables(summary: Summary, top: int) -> Iterator[Table]:
    if not summary.branches:
        return
    total, branches = summary.branches
    loops = [branch for branch in branches if branch.loop]
    for title, chosen in ((f"Hottest of {total:,} sampled taken branches", branches), ("Hottest loops", loops)):
        rows = [
            (
                _place(each.source),
                _place(each.target),
                f"{each.taken:,}",
                f"{each.taken / max(total, 1):.1%}",
                "unknown" if each.mispredicted is None else f"{each.mispredicted / max(each.taken, 1):.1%}",
            )
            for each in chosen[:top]
        ]
        headers = ("from", "to", ">taken", ">share", ">mispredicted")
        yield Table(title, headers, rows, "over the whole recording, whatever the time window")
