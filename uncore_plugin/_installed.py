"""The libraries and headers that are installed with the package."""

from __future__ import annotations

from pathlib import Path

import uncore_plugin
from uncore_plugin._errors import UncoreError

MARKER_LIBRARY = "lib/libuncore_trace.so"
PRELOAD_LIBRARY = "lib/libuncore_trace_preload.so"
OBJECTS_LIBRARY = "lib/objects/libuncore_trace_preload.so"
"""The preloaded library, with the allocator's functions added."""


def installed_file(name: str) -> Path:
    """The absolute path of a file, given as it lies in the package."""
    for folder in uncore_plugin.__path__:  # an editable install has two
        if (path := Path(folder, name)).is_file():
            return path.absolute()
    raise UncoreError(f"cannot find {Path(name).name} in this installation. Install uncore-trace again.")
