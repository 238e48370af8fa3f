"""What the job asks of the plugin: the library's arguments and the UNCORE_ variables."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from uncore_plugin._durations import parse_duration
from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.metrics.select import metric_names
from uncore_plugin.events.user_files import split_keeping_paths
from uncore_plugin.plan.request import DEFAULT_INTERVAL_NS, Request

SWITCHES = {"UNCORE_PER_BOX": "per_box", "UNCORE_FREEZE": "freeze", "UNCORE_FORCE_COUNTERS": "force_counters"}
"""The field of `Request` that each variable turns on."""

_YES, _NO = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")
_OPEN_TERMS = re.compile(r"\{?[\w*?.-]+/[^/]*")
_PART_OF_SPELLINGS = ":/=.-_*"


@dataclass(frozen=True)
class Settings:
    words: Mapping[str, str]
    """From the library: the plugin's name, the host, the mode, the folder, the list, and some SCOREP_ variables."""
    environment: Mapping[str, str]

    @property
    def synchronous(self) -> bool:
        return self.words["mode"] == "sync"

    @property
    def legacy(self) -> bool:
        """Whether the library stands in for the old plugin."""
        return self.words["plugin"] == "upe_plugin"

    @property
    def items(self) -> list[str]:
        return split_list(self.words["list"], self.words.get("SCOREP_METRIC_PLUGINS_SEP", ""))

    def text(self, variable: str) -> str:
        return self.environment.get(variable, "").strip()

    def switch(self, variable: str) -> bool:
        value = self.text(variable).lower()
        if value not in _YES + _NO:
            raise UsageError(f"cannot read {variable}={value[:40]!r}. Write 1 or 0.")
        return value in _YES

    def request(self, items: Sequence[str], interval_ns: int = DEFAULT_INTERVAL_NS) -> Request:
        """`interval_ns` holds unless UNCORE_INTERVAL is set."""
        # The library acts on these two, and takes a misspelt value for the default.
        self.switch("UNCORE_STRICT")
        read_mode(self.environment)
        interval, event_dir = self.text("UNCORE_INTERVAL"), self.text("UNCORE_EVENT_DIR")
        per_box, freeze, force_counters = map(self.switch, SWITCHES)
        request = Request(
            events=tuple(item for item in items if not is_metric(item)),
            metrics=tuple(filter(is_metric, items)),
            interval_ns=parse_duration(interval, "UNCORE_INTERVAL") if interval else interval_ns,
            per_box=per_box,
            backend=self.text("UNCORE_BACKEND").lower() or "auto",
            freeze=freeze,
            simulate=self.text("UNCORE_SIMULATE") or None,
            event_dir=Path(event_dir) if event_dir else None,
            force_counters=force_counters,
        )
        if self.synchronous:
            check_synchronous(request)
        return request


def with_variables(error: UncoreError) -> str:
    """The engine's advice names flags, and here the user has variables."""

    def variable(flag: re.Match[str]) -> str:
        name = f"UNCORE_{flag[1].upper().replace('-', '_')}"
        return f"{name}=1{flag[2]}" if name in SWITCHES else name + flag[2].replace(" ", "=")

    return re.sub(
        r"--(simulate|backend|event-dir|per-box|freeze|force-counters)( (?!or |and )|\b)", variable, str(error)
    )


def read_mode(environment: Mapping[str, str]) -> str:
    mode = environment.get("UNCORE_MODE", "").strip().lower() or "async"
    if mode not in ("async", "sync"):
        raise UsageError(f"cannot read UNCORE_MODE={mode[:40]!r}. Write async or sync.")
    return mode


def check_synchronous(request: Request) -> None:
    if request.direct:
        raise UsageError(
            "synchronous mode counts through perf only, so it cannot use the direct back end, freezing or the "
            "simulator. Use the asynchronous mode."
        )


def is_metric(item: str) -> bool:
    """A metric's name, or nearly one so that the error suggests it, or a metric file."""
    if item.lower().endswith((".toml", ".txt")) or ("/" in item and os.path.isfile(os.path.expanduser(item))):
        return True
    return bool(get_close_matches(item.lower().replace("-", "_"), metric_names(), n=1, cutoff=0.8))


def split_list(text: str, separators: str = "") -> list[str]:
    """The events and metrics of a list, each once. Commas in a file's path or in perf's terms do not separate."""
    items: list[str] = []
    for fragment in split_keeping_paths(text, "".join({",", *separators} - set(_PART_OF_SPELLINGS))):
        if items and _OPEN_TERMS.fullmatch(items[-1]) and not is_metric(items[-1]):
            items[-1] += f",{fragment}"
        else:
            items.append(fragment)
    return list(dict.fromkeys(items))
