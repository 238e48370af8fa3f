"""The JSON files that lie beside a trace's archive."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from uncore_plugin._errors import UncoreError, reason

_MOST_BYTES = 256 * 2**20
T = TypeVar("T")


def read_beside_trace(path: Path, version: int, parse: Callable[[dict[str, Any]], T]) -> T | None:
    """None if there is no such file. `version` is the newest that `parse` knows."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UncoreError(f"cannot read {path}: it is larger than the limit, {_MOST_BYTES >> 20} MiB.")
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > version:
            raise UncoreError(
                f"{path} has format version {stored['format_version']}, and this release reads up to {version}. "
                "Upgrade uncore-trace."
            )
        return parse(stored)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UncoreError(f"cannot read {path}: {reason(error)}.") from error
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise UncoreError(f"cannot read {path}: it is damaged. The trace can be read once it is moved away.") from error
