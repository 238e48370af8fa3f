"""A trace as a picture: regions, each socket's curves and the boxes' heat maps, over one time axis."""

from __future__ import annotations

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._extras import need
from uncore_plugin._units import SIMULATED, prefixed, printable
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.report import timeline
from uncore_plugin.report.activity import Activity, activities_of
from uncore_plugin.report.extent import extent
from uncore_plugin.report.labels import distinct_labels
from uncore_plugin.report.tracks import OTHERS

MOST_PANELS = 16
DOTS_PER_INCH = 150
_WIDTH_INCHES, _PANEL_INCHES, _ROW_INCHES = 11.0, 1.55, 0.2
_NARROW_INCHES, _MARGIN_INCHES, _LEAST_PANEL_INCHES = 8.0, 1.3, 0.85
_TITLE_LETTERS_PER_INCH = 12
_STEPS = 1500
_BAR = 0.92
"""Of a row's height."""
LONGEST_LABEL = 60
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#97a3b3",
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.formatter.useoffset": False,
    "grid.color": "#e2e7ee",
    "legend.frameon": False,
}


def short_label(text: str) -> str:
    text = printable(text)
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 3] + "..."


def _peak(panels: Sequence[timeline.Panel]) -> float:
    peaks = [float(np.fmax.reduce(line.high, initial=0)) for panel in panels for line in panel.lines.values()]
    return max([*peaks, *(level for panel in panels for level, _ in panel.levels)])


def _legend(axes: Any, handles: Sequence[Any], labels: Sequence[str]) -> None:
    if any(labels):
        axes.legend(handles, distinct_labels(labels, LONGEST_LABEL), loc="upper left", bbox_to_anchor=(1, 1.04))


def _draw_tracks(axes: Any, view: timeline.View, activities: Sequence[Activity], squeeze: float) -> None:
    """`squeeze` is the share of their usual height that the rows have."""
    names, colours = activities[0].names, timeline.region_colours(activities)
    top, middles, polygons = 0.0, [], need("matplotlib.collections", "plot").PolyCollection
    for track in view.tracks:
        found = track.entries
        upper = top + np.minimum(found.depth, track.rows - 1) + _BAR * found.offset
        lower = upper + _BAR * found.share
        corners = np.array([[found.start, upper], [found.end, upper], [found.end, lower], [found.start, lower]])
        fill = [colours.get(names[each] if each != OTHERS else "", timeline.OTHER_REGIONS) for each in found.region]
        axes.add_collection(polygons(corners.transpose(2, 0, 1), facecolors=fill, linewidth=0))
        middles.append(top + track.rows / 2)
        top += track.rows + 0.15
    labels = [short_label(track.label.removesuffix(": Master thread")) for track in view.tracks]
    every = math.ceil(0.7 / squeeze / view.tracks[0].rows)
    axes.set_yticks(middles[::every], labels[::every], fontsize=8)
    axes.set_ylim(top, 0)
    mixes = "Short calls are stacked by their share of the time." * any(e.entries.is_mixed.any() for e in view.tracks)
    axes.set_title(". ".join(filter(None, ["regions", f"{view.note} {mixes}".strip()])))
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    patch = need("matplotlib.patches", "plot").Patch
    handles = [patch(color=colour) for colour in colours.values()]
    columns = max(1, int((5 if max(map(len, colours)) < 24 else 2) * axes.figure.get_figwidth() / _WIDTH_INCHES))
    axes.figure.legend(
        handles, distinct_labels(list(colours), LONGEST_LABEL), loc="outside lower center", ncols=columns
    )


def _draw_panel(axes: Any, panel: timeline.Panel, peak: float) -> None:
    factor, unit = prefixed(peak, panel.unit)
    handles = []
    for curve, colour in zip(panel.lines.values(), timeline.LINE_COLOURS, strict=False):
        x = np.repeat(curve.edges, 2)[1:-1]
        low, mean, high = (np.repeat(values, 2) / factor for values in (curve.low, curve.mean, curve.high))
        if curve.has_band:
            axes.fill_between(x, low, high, color=colour, alpha=0.45, linewidth=0.4)
        handles += axes.plot(x, mean, color=colour, linewidth=1.1)
    for (level, _), style in zip(panel.levels, ("-", "--"), strict=False):
        handles.append(axes.axhline(level / factor, color="#1b2430", linewidth=0.8, linestyle=style))
    lowest = min(float(np.fmin.reduce(curve.low, initial=0)) for curve in panel.lines.values())
    axes.set_ylim(lowest / factor * 1.06, (peak / factor or 1) * 1.06)
    axes.set_ylabel(short_label(unit))
    axes.set_title(short_label(panel.title))
    axes.grid(axis="y")
    _legend(axes, handles, [*panel.lines, *(label for _, label in panel.levels)])


def _draw_heat_map(axes: Any, panel: timeline.Panel, squeeze: float) -> None:
    peak = timeline.heat_scale(panel)
    factor, unit = prefixed(peak, panel.unit)
    ramp = need("matplotlib.colors", "plot").LinearSegmentedColormap
    colours = ramp.from_list("heat", np.array(timeline.HEAT_COLOURS) / 255)
    for row, curve in enumerate(panel.lines.values()):
        cells = np.ma.masked_invalid([curve.mean / factor])
        scale = {"cmap": colours, "vmin": 0, "vmax": peak / factor or 1}
        mesh = axes.pcolormesh(curve.edges, [row, row + 0.94], cells, rasterized=True, **scale)
    every = (1 + len(panel.lines) // 25) * math.ceil(0.6 / squeeze)
    axes.set_yticks(
        np.arange(0, len(panel.lines), every) + 0.5, list(map(short_label, panel.lines))[::every], fontsize=7
    )
    axes.set_ylim(len(panel.lines), 0)
    axes.set_title(short_label(f"{panel.title}, by box"))
    axes.figure.colorbar(mesh, cax=axes.inset_axes([1.015, 0, 0.014, 1]), label=short_label(unit), extend="max")


def new_figure(size: tuple[float, float]) -> Any:
    """`size` is in inches."""
    return need("matplotlib.figure", "plot").Figure(size, DOTS_PER_INCH, layout="constrained")


@contextmanager
def drawing() -> Iterator[None]:
    """Figures are made and saved within this."""
    with need("matplotlib", "plot").rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.filterwarnings("error", "constrained_layout not applied")
        try:
            yield
        except UserWarning as error:
            raise UsageError(
                "the labels leave no room to draw in. Choose a larger --size, or fewer series with --series."
            ) from error


def save(figure: Any, title: str, data: TraceData, out: BinaryIO, kind: str) -> None:
    """Under a title that says if the trace is simulated, or is not shown whole."""
    remarks = list(filter(None, [SIMULATED * data.simulated, extent(data.part)]))
    width = int(figure.get_figwidth() * _TITLE_LETTERS_PER_INCH)
    lines = [line for text in (title, *remarks) for line in textwrap.wrap(text, width, max_lines=3)]
    figure.suptitle("\n".join(lines), fontsize=11 if figure.get_figwidth() >= _NARROW_INCHES else 9)
    about = {"Subject" if kind == "pdf" else "Description": " ".join(remarks)} if remarks else {}
    figure.savefig(out, format=kind, metadata={"Title": title, **about})


def _heights(view: timeline.View, panels: Sequence[timeline.Panel], heat_maps: Sequence[timeline.Panel]) -> list[float]:
    """Of each row of the figure, in inches."""
    heights = [0.2 + _ROW_INCHES * sum(track.rows for track in view.tracks)] if view.tracks else []
    return heights + [_PANEL_INCHES] * len(panels) + [0.4 + 0.13 * min(24, len(each.lines)) for each in heat_maps]


def write_plot(
    results: Results, out: BinaryIO, kind: str, size: tuple[float, float] | None = None, only_metrics: bool = False
) -> int:
    """Says how many panels there was no room for. `size` is in inches."""
    activities = activities_of(results)
    view = next(timeline.views_of(results, activities, 10**9, _STEPS, only_metrics), None)
    if view is None:
        raise UncoreError(
            f"{results.data.path} has no samples and no regions to draw. {' '.join(results.summary.warnings)}".strip()
        )
    room = MOST_PANELS
    if size:
        room = max(1, min(room, int((size[1] - _MARGIN_INCHES) / _LEAST_PANEL_INCHES) - bool(view.tracks)))
    heat_maps = view.heat_maps[: min(MOST_PANELS // 4, room // 2)]
    panels = sorted(view.panels, key=lambda panel: not _peak([panel]))[: room - len(heat_maps)]
    heights = _heights(view, panels, heat_maps)
    natural = sum(heights) + 0.25 * len(heights) + _MARGIN_INCHES
    squeeze = min(1.0, (size[1] / natural) ** 1.5) if size else 1.0
    if size and view.tracks:
        heights[0] = min(heights[0], _PANEL_INCHES * max(1, len(panels) / 2))
    with drawing():
        figure = new_figure(size or (_WIDTH_INCHES, natural))
        rows = list(figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])
        rows[-1].set_xlabel("seconds from the start of the trace")
        if results.data.span[1] > results.data.span[0]:
            rows[-1].set_xlim(results.data.span)
        if view.tracks:
            _draw_tracks(rows.pop(0), view, activities, squeeze)
        for panel in panels:
            family = [other for other in panels if other is panel or (panel.family and other.family == panel.family)]
            _draw_panel(rows.pop(0), panel, _peak(family))
        for panel in heat_maps:
            _draw_heat_map(rows.pop(0), panel, squeeze)
        save(figure, short_label(f"{results.data.path.resolve().parent.name}, on {view.name}"), results.data, out, kind)
    return len(view.panels) + len(view.heat_maps) - len(panels) - len(heat_maps)
