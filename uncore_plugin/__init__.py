"""Trace memory traffic, last-level cache, socket links and power into OTF2.

The names in `__all__` are the public interface. They are imported on first use, so that the command line
starts quickly.
"""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from uncore_plugin._errors import UncoreError, UncoreWarning, UsageError
    from uncore_plugin.api.counters import Counters
    from uncore_plugin.api.markers import name_memory, pause, region, region_work, resume
    from uncore_plugin.api.reading import Reading
    from uncore_plugin.api.session import Session
    from uncore_plugin.api.trace import Series, Trace, read_trace
    from uncore_plugin.trace.format.addresses import AddressProfile

__version__ = "0.1.0"
__all__ = [
    "AddressProfile",
    "Counters",
    "Reading",
    "Series",
    "Session",
    "Trace",
    "UncoreError",
    "UncoreWarning",
    "UsageError",
    "name_memory",
    "pause",
    "read_trace",
    "region",
    "region_work",
    "resume",
]

_HOMES = {
    "AddressProfile": "trace.format.addresses",
    "Counters": "api.counters",
    "Reading": "api.reading",
    "Series": "api.trace",
    "Session": "api.session",
    "Trace": "api.trace",
    "UncoreError": "_errors",
    "UncoreWarning": "_errors",
    "UsageError": "_errors",
    "name_memory": "api.markers",
    "pause": "api.markers",
    "read_trace": "api.trace",
    "region": "api.markers",
    "region_work": "api.markers",
    "resume": "api.markers",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
