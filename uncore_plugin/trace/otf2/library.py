"""OTF2's C API, taken from the library inside the `otf2` package.

The package itself is not imported: that takes longer than everything else before a first sample.
"""

from __future__ import annotations

import ctypes
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from uncore_plugin._errors import UncoreError


@cache
def _library() -> ctypes.CDLL:
    spec = find_spec("_otf2")
    for folder in (spec.submodule_search_locations or ()) if spec else ():
        for path in Path(folder).glob("_otf2*.so"):
            try:
                return ctypes.CDLL(str(path))
            except OSError as error:
                raise UncoreError(f"cannot load OTF2: {error}.") from error
    raise UncoreError("cannot find the OTF2 library. Install it with: pip install 'otf2>=3.1'")


def symbol(name: str) -> int:
    """The address of a function such as `OTF2_Archive_Open`."""
    try:
        return int(ctypes.cast(_library()[name], ctypes.c_void_p).value or 0)
    except AttributeError as error:
        raise UncoreError(f"the OTF2 library lacks {name}. Upgrade it with: pip install -U otf2") from error
