"""Where the runs of `record -r` lie, and how each says which it is."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

PROPERTY = "REPETITION"
MOST_RUNS = 1000
ONE_OF_SEVERAL = "This is one of several runs"


class Repetition(NamedTuple):
    id: str
    """The same in all runs of one call. It keeps out those that an earlier call has left in the folder."""
    run: int
    """From 1."""
    runs: int

    @classmethod
    def parse(cls, stored: object) -> Repetition | None:
        match stored:
            case {"id": str(name), "run": int(run), "runs": int(runs)} if 0 < run <= runs <= MOST_RUNS:
                return cls(name, run, runs)
        return None

    @property
    def properties(self) -> dict[str, str]:
        return {PROPERTY: json.dumps(self._asdict())}

    def folder(self, first: Path) -> Path:
        return first if self.run == 1 else first / f"run-{self.run}"
