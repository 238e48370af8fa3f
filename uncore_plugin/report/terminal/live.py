"""The lines of the live view, for a terminal of a given size. Nothing here needs NumPy."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from uncore_plugin._units import SIMULATED, percent, printable, quantity, rate_unit
from uncore_plugin._words import counted
from uncore_plugin.analysis.live.intervals import Interval
from uncore_plugin.analysis.live.loads import COVERED, POWER_SERIES, Load, Traffic, loads_of
from uncore_plugin.analysis.series.limits import NEAR
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.machine.limits import MEMORY_SERIES
from uncore_plugin.trace.read.series_info import place_label

_HEADERS = dict(zip(MEMORY_SERIES, ("read", "write", "memory"), strict=True))
_HISTORY = 60
_BAR, _FIGURE, _POWER = 12, 12, 9
_BLOCKS, _ASCII = "▁▂▃▄▅▆▇█", "_.-:=+*#"

_Past = Sequence[float | None]
_Key = tuple[str, int | None, str]
"""A name, a package and a box. The name of a package's or a channel's own line is empty."""


def _others(summary: Summary) -> Iterator[tuple[_Key, float | None, str, bool]]:
    """The figures that no package's line has, with their units and whether they are incomplete."""
    for metric in summary.metrics:
        if metric.name not in COVERED or metric.package is None:
            yield (metric.name, metric.package, ""), metric.value, metric.unit, metric.incomplete
    has_dram_power = any(metric.name == "power_dram" for metric in summary.metrics)
    for each in summary.series:
        is_shown = each.name in COVERED or (each.name == "power_dram_joules" and has_dram_power)
        if not is_shown or each.package is None:
            yield (each.name, each.package, each.box), each.mean_rate, rate_unit(each.unit), each.incomplete


class History:
    """The latest values of each line."""

    def __init__(self) -> None:
        self._values: dict[_Key, deque[float | None]] = {}

    def add(self, interval: Interval) -> dict[_Key, _Past]:
        """Returns a copy, which another thread may draw."""
        values = {key: value for key, value, _, _ in _others(interval.summary)}
        for load in loads_of(interval.summary):
            values |= {("", load.package, each.box): each.rate for each in load.channels}
            values["", load.package, ""] = load.memory.rate if load.memory.rates else load.watts
        for key, value in values.items():
            self._values.setdefault(key, deque(maxlen=_HISTORY)).append(value)
        return {key: tuple(past) for key, past in self._values.items()}


class Frame:
    def __init__(self, interval: Interval, history: dict[_Key, _Past], width: int, ascii_only: bool) -> None:
        self._interval = interval
        self._history = history
        self._width = width
        self._ascii_only = ascii_only
        self._loads = loads_of(interval.summary)
        self._names = [name for name in MEMORY_SERIES if any(name in load.memory.rates for load in self._loads)]
        self._has_limit = any(load.limit for load in self._loads)
        self._has_power = any(each.name == POWER_SERIES for each in interval.summary.series)
        boxes = [printable(each.box) for load in self._loads for each in load.channels]
        self._label_width = max([10, *(3 + cell_len(box) for box in boxes)])

    def lines(self, height: int) -> list[Text]:
        """At most `height`. Channels share lines before anything is left out."""
        head, foot = list(self._head()), list(self._foot())
        others, room = self._other_lines(), height - len(head) - len(foot)
        body = list(self._package_lines(shared=False))
        if len(body) + len(others) > room:
            body = list(self._package_lines(shared=True))
        if len(body) > room:
            body, others = list(self._package_lines(shared=None)), [*self._all_channels(), *others]
        body += others
        if len(body) > room:
            kept = max(room - 1, 0)
            body[kept:] = [Text(f"and {counted(len(body) - kept, 'more line')}: use a taller terminal", "dim")]
        lines = [*head, *body, *foot][:height]
        for line in lines:
            line.rstrip()
            line.truncate(self._width, overflow="crop" if self._ascii_only else "ellipsis")
        return lines

    def _head(self) -> Iterator[Text]:
        interval = self._interval
        yield Text(f"{printable(interval.host)}: the interval up to {interval.elapsed_s:.3f} s", "bold")
        if interval.summary.simulated:
            yield Text(SIMULATED, "bold magenta")

    def _foot(self) -> Iterator[Text]:
        limits = [load.limit for load in self._loads if load.limit]
        if limits:
            texts = dict.fromkeys(f"{quantity(each.bandwidth, 'B/s')} ({each.source})" for each in limits)
            yield Text(f"A package's limit: {', '.join(texts)}", "dim")
        elif self._names:
            ways = "give --peak" if self._interval.summary.simulated else "give --peak, or run uncore-trace calibrate"
            yield Text(f"No bars, as the limit is unknown: {ways}.", "dim")
        if warnings := self._interval.warnings:
            label = "Warning: " if len(warnings) == 1 else f"Warning {len(warnings)} of {len(warnings)}: "
            yield Text.assemble((label, "yellow"), printable(warnings[-1]))

    def _package_lines(self, shared: bool | None) -> Iterator[Text]:
        """Channels have a line each, share lines, or with None are left out."""
        if not self._loads:
            return
        header = " " * self._label_width + "".join(_HEADERS[name].rjust(_FIGURE) for name in self._names)
        header += "  of limit".ljust(_BAR + 7) * self._has_limit + "power".rjust(_POWER) * self._has_power
        yield Text(f"{header}  history", "dim")
        for load in self._loads:
            yield self._line(load, load.memory)
            if shared:
                yield from self._shared_lines(load)
            elif shared is not None:
                yield from (self._line(load, each) for each in load.channels)

    def _all_channels(self) -> Iterator[Text]:
        for load in self._loads:
            if load.channels:
                yield Text(f"Channels of package {load.package}", "dim")
                yield from self._shared_lines(load)

    def _line(self, load: Load, traffic: Traffic) -> Text:
        label = f"  {printable(traffic.box)}" if traffic.box else f"package {load.package}"
        line = Text.assemble((set_cell_size(label, self._label_width), "" if traffic.box else "bold"))
        for name in self._names:
            line.append(quantity(traffic.rates.get(name), "B/s").rjust(_FIGURE))
        if self._has_limit:
            line.append("  ").append(self._bar(load, traffic.share)).append(percent(traffic.share).rjust(5))
        if self._has_power:
            line.append(("" if traffic.box else quantity(load.watts, "W", "-")).rjust(_POWER))
        # Packages share a scale, and so do channels.
        peers = [key for key in self._history if not key[0] and bool(key[2]) == bool(traffic.box)]
        return self._with_history(line, ("", load.package, traffic.box), peers, traffic.incomplete)

    def _shared_lines(self, load: Load) -> Iterator[Text]:
        cells = [
            set_cell_size(f"  {printable(each.box)}", self._label_width) + quantity(each.rate, "B/s").rjust(_FIGURE - 1)
            for each in load.channels
        ]
        count = max(1, self._width // (self._label_width + _FIGURE - 1))
        yield from (Text("".join(cells[start : start + count])) for start in range(0, len(cells), count))

    def _bar(self, load: Load, share: float | None) -> Text:
        if share is None or not load.limit:
            return Text(" " * _BAR)
        full, empty = "#." if self._ascii_only else "█░"
        filled = round(min(share, 1) * _BAR)
        colour = "red" if share >= NEAR[load.limit.source] else "green"
        return Text.assemble((full * filled, colour), (empty * (_BAR - filled), "dim"))

    def _other_lines(self) -> list[Text]:
        rows = [
            (key, printable(key[0]), printable(place_label(key[1], key[2])), printable(quantity(value, unit)), gap)
            for key, value, unit, gap in _others(self._interval.summary)
        ]
        if not rows:
            return []
        names, places, figures = (max(cell_len(str(row[column])) for row in rows) for column in (1, 2, 3))
        names = max(8, min(names, self._width - places - figures - 14))
        lines = []
        for key, name, place, figure, incomplete in rows:
            name = name if cell_len(name) <= names else set_cell_size(name, names - 3) + "..."
            line = Text(f"{set_cell_size(name, names)}  {set_cell_size(place, places)}  {figure.rjust(figures)}")
            lines.append(self._with_history(line, key, [key], incomplete))
        return lines

    def _with_history(self, line: Text, key: _Key, peers: Sequence[_Key], incomplete: bool) -> Text:
        """From zero to the highest value that `peers` show. An interval without a value is a blank."""
        if incomplete:
            return line.append("  incomplete", "yellow")
        length = self._width - line.cell_len - 2
        if length < 1:
            return line
        top = max((value for peer in peers for value in self._history[peer][-length:] if value), default=0)
        levels = _ASCII if self._ascii_only else _BLOCKS
        marks = (
            " " if value is None else levels[round(value / top * (len(levels) - 1)) if 0 < value <= top < 1e300 else 0]
            for value in self._history[key][-length:]
        )
        return line.append("  " + "".join(marks), "cyan")
