"""Takes the digests of the source files that samples fell into."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from uncore_plugin.symbols.runtimes import is_known_library, is_library_source
from uncore_plugin.trace.format.sources import VERSION, SourceFile, read_lines
from uncore_plugin.trace.write.contexts import Contexts

_MOST_FILES, _MOST_DIGEST_BYTES = 200, 150_000
"""The text must fit the smallest chunk of definitions that OTF2 has, as it may be merged into another tool's trace."""


def source_digests(contexts: Contexts, samples: Sequence[int]) -> str | None:
    """As JSON, for the files with the most samples in or below them. None if none can be read."""
    weights = Counter[tuple[str, str]]()
    for context, count in enumerate(contexts.inclusive(samples)):
        weights[contexts.file_of(context), contexts.region_of(context).module] += count
    own = [pair for pair, _ in weights.most_common() if os.path.isabs(pair[0])]
    own = [(file, module) for file, module in own if not is_known_library(module) and not is_library_source(file)]
    files, room = dict[str, SourceFile](), _MOST_DIGEST_BYTES
    for file, module in own[:_MOST_FILES]:
        with suppress(OSError):
            found = SourceFile.of(read_lines(file), _is_newer(file, module))
            if file not in files and len(found.digests) <= room:
                files[file], room = found, room - len(found.digests)
    stored = {"format_version": VERSION, "files": {path: each.as_json() for path, each in files.items()}}
    return json.dumps(stored) if files else None


def _is_newer(file: str, module: str) -> bool:
    return os.path.exists(module) and os.path.getmtime(file) > os.path.getmtime(module)
