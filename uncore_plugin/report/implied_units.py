"""Units for other tools' series that have none, where the name says which sensor was read."""

from __future__ import annotations

import re
from dataclasses import replace
from fractions import Fraction

from uncore_plugin._words import counted
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.series.series_data import SeriesData
from uncore_plugin.trace.read.series_info import Mode

_MILLI, _MICRO = Fraction(1, 10**3), Fraction(1, 10**6)
_SENSORS = (  # as Linux's hwmon and AMD's ROCm SMI give them
    (r"(^|:)power\d+_(input|average)$", _MICRO, "W"),
    (r"(^|:)energy\d+_input$", _MICRO, "J"),
    (r"(^|:)freq\d+_input$", Fraction(1), "Hz"),
    (r"(^|:)temp\d+_input$", _MILLI, "\N{DEGREE SIGN}C"),
    (r"rocm_smi:::(current_socket_power|power_average):", _MICRO, "W"),
    (r"rocm_smi:::energy_count:", _MICRO, "J"),
    (r"rocm_smi:::\w*busy_percent:", Fraction(1), "%"),
)


def _with_unit(series: SeriesData) -> SeriesData:
    info = series.info
    if not info.ours and info.unit in ("", "#") and info.scale == 1:
        for pattern, scale, unit in _SENSORS:
            if re.search(pattern, info.name):
                is_idle_level = unit != "J" and series.kind == "counter" and not series.raw.any()
                mode = series.asked_mode or (Mode.LEVEL if is_idle_level else None)
                return replace(series, info=replace(info, scale=scale, unit=unit), asked_mode=mode)
    return series


def with_implied_units(results: Results) -> Results:
    """`results` itself if no series is concerned. Otherwise a warning says what was assumed."""
    data = results.data
    series = tuple(map(_with_unit, data.series))
    if not (changed := sum(new is not old for new, old in zip(series, data.series, strict=True))):
        return results
    note = (
        f"The trace gives no unit for {counted(changed, 'series', 'series')} of hwmon or ROCm SMI. They are shown in "
        "the units that their names imply, with power stored as microwatts and energy as microjoules."
    )
    return replace(results, data=replace(data, series=series, notes=(*data.notes, note)))
