"""What a source of names, libpfm or Intel's files, knows about one event."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from uncore_plugin.events.bits import Encoding
from uncore_plugin.events.target import Family


@dataclass(frozen=True)
class KnownEvent:
    name: str
    """`UNC_M_CAS_COUNT`"""
    family: Family
    description: str
    masks: Mapping[str, str]
    """Descriptions by upper-case name. The empty name is there if the event can do without a mask."""
    encode: Callable[[Sequence[str]], tuple[Family, Encoding]]
    """From some of `masks`. A free-running counter belongs to another family than its box."""

    synonym: str = ""
    """Intel's name for it, where libpfm has another."""

    def spelled(self, mask: str) -> str:
        return f"{self.name}.{mask}" if mask else self.name
