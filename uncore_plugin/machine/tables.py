"""The TOML files of `eventdb/`."""

from __future__ import annotations

import tomllib
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


def eventdb() -> Path:
    """The folder of the tables. Extension modules rule out zipped installs, so it is a real one."""
    return Path(str(import_module("uncore_plugin.eventdb").__file__)).parent


@cache
def read_table(name: str) -> dict[str, Any]:
    """One of our own TOML files, such as `chips/haswell-ep`."""
    with open(eventdb() / f"{name}.toml", "rb") as file:
        return tomllib.load(file)
