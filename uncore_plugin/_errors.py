"""The failures that users can cause or meet. Any other exception is a bug."""

from __future__ import annotations

import os
from pathlib import Path


class UncoreError(Exception):
    """Something could not be done. The message says what was tried, why it failed and what to do."""


class UsageError(UncoreError, ValueError):
    """A wrong call: an unknown event or metric, a bad value, or input past a limit."""


class TraceNotBuilt(UncoreError):
    """A recording has ended and its journal is whole, but the trace could not be written."""

    journal: Path


class UncoreWarning(UserWarning):
    """A result is usable, but something about it must be known to trust it."""


def reason(error: OSError) -> str:
    """The system's words for an error, to follow a colon."""
    text = os.strerror(error.errno) if error.errno else str(error)
    return text[:1].lower() + text[1:]
