"""What `Trace.report` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from uncore_plugin.analysis.summary.summary import Summary

if TYPE_CHECKING:
    import pandas

_NOTEBOOK_ROWS = 20


class Report(dict[str, Any]):
    """A `dict` with what `uncore-trace report --json` prints. A notebook shows its breakdown as tables."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(summary.as_json())
        self._summary = summary

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        """It is copied and pickled as the plain `dict`."""
        return dict, (dict(self),)

    def to_pandas(self, table: str = "regions") -> pandas.DataFrame:
        """`regions`, `region_times`, `region_metrics`, `rank_spread`, `series` or `metrics`. Each key is a column."""
        from uncore_plugin.report.export.tables import data_frame, summary_columns

        return data_frame(summary_columns(self._summary, table), self._summary.simulated)

    def _repr_html_(self) -> str:
        from uncore_plugin.report.html.notebook import notebook_html

        return notebook_html(self._summary, _NOTEBOOK_ROWS)
