"""What the user asks of the sampler."""

from __future__ import annotations

import re
from typing import NamedTuple

from uncore_plugin._errors import UsageError
from uncore_plugin.trace.format.samples import MOST_STACK_BYTES

BY_TIME_ONLY = "time"
"""For `sample_on`."""
ANY_EVENT = "auto"
"""For `addresses`."""
_STACK_BYTES = 8192
USUAL_OBJECT_BYTES, LEAST_OBJECT_BYTES = 16384, 1024


class SamplerSettings(NamedTuple):
    stacks: bool = True
    hertz: int | None = None
    """None is the default, or less where the kernel's limit or the size of the node calls for it."""
    stack_bytes: int = 0
    """How much of the stack is copied and unwound. With 0, the kernel follows frame pointers."""
    branches: bool = False
    sample_on: tuple[str, ...] = ()
    """What to sample by count. Empty is the default."""
    period: int | None = None
    """Of the samples by count. None adapts it to the program."""
    addresses: str | None = None
    """The event of the address profile, if one is wanted."""
    address_period: int | None = None
    has_asked_python: bool = False
    """Whether we have made the command's Python write its functions' addresses into files."""
    objects_from: int | None = None
    """The size from which data objects are recorded, if any are."""


def stack_bytes_of(call_graph: str, option: str) -> int:
    """`option` is where the user wrote `call_graph`."""
    found = re.fullmatch(r"fp|(dwarf)(?:, *([0-9]{1,9}))?", call_graph.strip().lower())
    if not found:
        raise UsageError(f"{option} takes fp, dwarf or dwarf,BYTES, not {call_graph!r}.")
    size = int(found[2] or _STACK_BYTES) if found[1] else 0
    if found[1] and not 0 < size <= MOST_STACK_BYTES:
        raise UsageError(f"{option} dwarf copies from 1 to {MOST_STACK_BYTES} bytes of a stack, not {size}.")
    return -(-size // 8) * 8


def check_period(period: object) -> None:
    if period is not None and not (isinstance(period, int) and 0 < period < 2**57):
        raise UsageError(f"the sample period {period!r} is not a positive whole number of events below 2^57.")
