"""Optional dependencies."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from uncore_plugin._errors import UncoreError


def need(module: str, extra: str) -> ModuleType:
    """Import an optional dependency."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UncoreError(
            f"this needs {module.partition('.')[0]}. Install it with: pip install 'uncore-trace[{extra}]'"
        ) from error
