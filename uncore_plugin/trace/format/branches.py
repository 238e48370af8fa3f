"""The taken branches that `record -b` stores beside a trace."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from uncore_plugin._errors import UsageError
from uncore_plugin.trace.format.side_files import read_beside_trace

FILE_NAME = "branches.json"
FORMAT_VERSION = 1


class BranchEnd(NamedTuple):
    function: str
    file: str
    line: int
    module: str
    offset: int


class Branch(NamedTuple):
    source: BranchEnd
    target: BranchEnd
    loop: bool
    """It jumps back within its function."""
    taken: int
    mispredicted: int | None
    """None where the CPU does not say."""


class BranchProfile(NamedTuple):
    taken: int
    """All that were sampled, also those that are not listed."""
    branches: tuple[Branch, ...]
    """The hottest first."""

    def as_json(self) -> dict[str, Any]:
        rows = [
            {**each._asdict(), "source": each.source._asdict(), "target": each.target._asdict()}
            for each in self.branches
        ]
        return {"format_version": FORMAT_VERSION, "taken": self.taken, "branches": rows}


def _end(row: dict[str, Any]) -> BranchEnd:
    return BranchEnd(str(row["function"]), str(row["file"]), int(row["line"]), str(row["module"]), int(row["offset"]))


def _branch(row: dict[str, Any]) -> Branch:
    mispredicted = None if row["mispredicted"] is None else int(row["mispredicted"])
    return Branch(_end(row["source"]), _end(row["target"]), bool(row["loop"]), int(row["taken"]), mispredicted)


def load_branches(folder: Path) -> BranchProfile:
    stored = read_beside_trace(folder / FILE_NAME, FORMAT_VERSION, _parse)
    if stored is None:
        raise UsageError(f"cannot report by branch: {folder} has no {FILE_NAME}. Record it with -b.")
    return stored


def _parse(stored: dict[str, Any]) -> BranchProfile:
    return BranchProfile(int(stored["taken"]), tuple(map(_branch, stored["branches"])))
