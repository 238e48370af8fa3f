"""An encoding is a few 64-bit words, and a term names bits in one of them, as in sysfs: `config:0-7,21`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from uncore_plugin._errors import UsageError
from uncore_plugin.events.text import choices, nearest
from uncore_plugin.machine.sysfs import parse_ranges

PERF_WORDS = ("config", "config1", "config2")


class Field(NamedTuple):
    word: str
    bits: tuple[int, ...]

    @property
    def mask(self) -> int:
        return sum(1 << bit for bit in self.bits)

    def spread(self, value: int) -> int:
        return sum((value >> index & 1) << bit for index, bit in enumerate(self.bits))

    def gather(self, words: Mapping[str, int]) -> int:
        word = words.get(self.word, 0)
        return sum((word >> bit & 1) << index for index, bit in enumerate(self.bits))


@cache
def parse_field(text: str) -> Field:
    word, _, ranges = text.partition(":")
    return Field(word, parse_ranges(ranges))


class Encoding:
    """The words of one event, while its spelling is read."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        self.terms = terms
        self.words: dict[str, int] = defaultdict(int)
        self.given: dict[str, int] = defaultdict(int)
        """The bits that the spelling set by name, to zero or one."""
        self.counters: tuple[int, ...] | None = None
        """The counters that the spelling or its source allows, where it says."""
        self.notes: list[str] = []

    @property
    def config(self) -> int:
        return self.words["config"]

    def field(self, name: str) -> Field:
        """A term, a whole word, or bits that a table writes out."""
        if name in self.terms:
            return parse_field(self.terms[name])
        if name in PERF_WORDS or ":" in name:
            return parse_field(name if ":" in name else f"{name}:0-63")
        raise UsageError(f"there is no term {name!r}.{nearest(name, self.terms)}{choices(sorted(self.terms))}")

    def masks(self, names: Iterable[str]) -> dict[str, int]:
        """The bits of some fields, by word."""
        masks: dict[str, int] = defaultdict(int)
        for field in map(self.field, names):
            masks[field.word] |= field.mask
        return masks

    def set(self, name: str, value: int, typed_as: str = "") -> None:
        field = self.field(name)
        if value >> len(field.bits):
            largest = (1 << len(field.bits)) - 1
            raise UsageError(f"{typed_as or name} is {value} ({value:#x}), and its largest value is {largest}.")
        self.words[field.word] = self.words[field.word] & ~field.mask | field.spread(value)
        self.given[field.word] |= field.mask if name not in PERF_WORDS else 0

    def set_terms(self, text: str) -> None:
        """Apply terms that come from sysfs or our own tables."""
        for term in text.split(","):
            name, _, value = term.strip().partition("=")
            if value == "?":
                raise UsageError(f"the kernel's alias needs a value for {name}.")
            self.set(name, int(value or "1", 16 if value.lower().startswith("0x") else 10))

    def sets(self, name: str) -> bool:
        field = self.field(name)
        return bool((self.words[field.word] | self.given[field.word]) & field.mask)

    def names_of(self, masks: Mapping[str, int]) -> str:
        """The widest terms that cover some bits, for a message."""
        left, names = dict(masks), []
        fields = {name: self.field(name) for name in self.terms}
        for name, field in sorted(fields.items(), key=lambda item: (len(item[1].bits) == 32, -len(item[1].bits))):
            if left.get(field.word, 0) & field.mask:
                left[field.word] &= ~field.mask
                names.append(name)
        return " and ".join(names + [f"bits {mask:#x} of {word}" for word, mask in left.items() if mask])
