"""An address profile, and its file beside the trace. docs/trace-format.md specifies that file."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from uncore_plugin._errors import UsageError
from uncore_plugin.trace.format.side_files import read_beside_trace

FILE_NAME = "addresses.json"
FORMAT_VERSION = 1


class SampledInstruction(NamedTuple):
    module: str
    """A file's path, or a name in brackets: `[kernel]`, `[vdso]`, `[anonymous]`, `[unknown]`."""
    offset: int
    """From the start of the file. Where there is no file, it is the address."""
    address: int
    """Where it was in memory, in the first process that was seen to run it."""
    samples: int
    share: float


class SampledPage(NamedTuple):
    pid: int
    address: int
    samples: int
    share: float


@dataclass(frozen=True, repr=False)
class AddressProfile:
    event: str
    samples: int
    lost: int
    instructions: tuple[SampledInstruction, ...]
    """The hottest first."""
    pages: tuple[SampledPage, ...]
    """The hottest first. Empty for an event that gives no data address."""
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        return (
            f"<AddressProfile of {self.event}: {self.samples} samples, {self.lost} lost, "
            f"{len(self.instructions)} instructions, {len(self.pages)} pages>"
        )

    def covering(self, share: float) -> tuple[SampledInstruction, ...]:
        """The smallest set of instructions that holds at least `share` of the samples."""
        if not 0 <= share <= 1:
            raise UsageError(f"the share {share} is not between 0 and 1. For 90%, write 0.9.")
        for count, covered in enumerate(accumulate((entry.samples for entry in self.instructions), initial=0)):
            if covered / max(self.samples, 1) >= share:
                return self.instructions[:count]
        return self.instructions

    def as_json(self, most: int | None = None) -> dict[str, Any]:
        """As in the file, with the `most` hottest instructions and pages."""
        return {
            "format_version": FORMAT_VERSION,
            "event": self.event,
            "samples": self.samples,
            "lost": self.lost,
            "instructions": [entry._asdict() for entry in self.instructions[:most]],
            "pages": [entry._asdict() for entry in self.pages[:most]],
            "warnings": list(self.warnings),
        }


def load_profile(folder: Path) -> AddressProfile | None:
    """The profile of the trace in `folder`, or None if it has none."""
    return read_beside_trace(folder / FILE_NAME, FORMAT_VERSION, _parse)


def _parse(stored: dict[str, Any]) -> AddressProfile:
    return AddressProfile(
        str(stored["event"]),
        int(stored["samples"]),
        int(stored["lost"]),
        tuple(
            SampledInstruction(str(row["module"]), int(row["offset"]), *_address_and_weight(row))
            for row in stored["instructions"]
        ),
        tuple(SampledPage(int(row["pid"]), *_address_and_weight(row)) for row in stored["pages"]),
        tuple(map(str, stored["warnings"])),
    )


def _address_and_weight(row: dict[str, Any]) -> tuple[int, int, float]:
    return int(row["address"]), int(row["samples"]), float(row["share"])
