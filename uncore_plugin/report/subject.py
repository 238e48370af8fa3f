"""The tables about one function: who called it, and its source with the figures of each line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from uncore_plugin._errors import reason
from uncore_plugin._units import count, percent, quantity
from uncore_plugin.analysis.series.limits import leading_ranking
from uncore_plugin.analysis.summary.query import CALLER, NO_LINE
from uncore_plugin.analysis.summary.ranking import total_times
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report.breakdown_tables import bounds_text
from uncore_plugin.report.tables import Table, more_rows
from uncore_plugin.trace.format.sources import SourceFile, read_lines

_CONTEXT_LINES, _LONGEST_TEXT, _TAB = 3, 200, 4


class _Figures:
    """The leading series and the time of each row, with what the row calls."""

    def __init__(self, summary: Summary) -> None:
        self._ranking = ranking = leading_ranking(summary.main.rankings)
        self._rows = {row.region: row for row in ranking.rows if row.region and row.exclusive} if ranking else {}
        self._seconds = {each.region: each.exclusive_s for each in total_times(summary.main.times) if each.exclusive_s}
        self.labels = list({**self._rows, **self._seconds})
        """The largest first."""
        self.headers = (f">{ranking.name if ranking else ''}", ">bounds", ">of total", ">CPU time")
        self.footnote = f"The figures include what is called, and the shares are of {summary.query.subject}'s."

    def of(self, label: str) -> tuple[str, ...]:
        row, unit, seconds = (
            self._rows.get(label),
            self._ranking.unit if self._ranking else "",
            self._seconds.get(label),
        )
        amounts = (count(row.exclusive, unit), bounds_text(row, unit), percent(row.part)) if row else ("", "", "")
        return *amounts, quantity(seconds, "s", "")


class _Listing(NamedTuple):
    texts: Mapping[int, str]
    """By the line's number in the recording."""
    warning: str = ""


def _listing(path: str, recorded: SourceFile | None) -> _Listing:
    try:
        lines = read_lines(path)
    except OSError as error:
        return _Listing({}, f"Cannot read {path}: {reason(error)}. Its lines are shown without their text.")
    texts, now = dict(enumerate(lines, 1)), SourceFile.of(lines)
    if recorded is None:
        return _Listing(texts, f"The trace has no digest of {path}, so it cannot tell whether the file has changed.")
    if recorded.digests != now.digests:
        kept = {old: texts[new] for old, new in recorded.moves_to(now).items()}
        return _Listing(
            kept,
            f"{path} has changed since the recording. The numbers are the old ones, and edited lines have no text.",
        )
    newer = (
        f"{path} was newer than the program when that was recorded, so its lines may not be those that were compiled."
    )
    return _Listing(texts, newer * recorded.is_newer)


def _shown_lines(numbers: Collection[int], known: Collection[int]) -> Iterator[int | None]:
    """The sampled lines with some around them. None stands for those between."""
    around = {each + step for each in numbers for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    shown = sorted({*numbers, *(each for each in around if each in known)})
    for before, number in zip([shown[0], *shown], shown, strict=False):
        yield from [None] * (number > before + 1)
        yield number


def subject_tables(summary: Summary, top: int) -> tuple[list[Table], list[str]]:
    """Also give warnings."""
    figures, subject = _Figures(summary), summary.query.subject
    if summary.main.by == (CALLER,):
        rows = [(label, *figures.of(label)) for label in figures.labels[:top]]
        notes = [figures.footnote]
        return [
            Table(
                f"Callers of {subject}",
                (CALLER, *figures.headers),
                rows,
                more_rows(len(figures.labels), top),
                notes=notes,
            )
        ], []
    by_file, found, warnings = defaultdict[str, list[int]](list), [], []
    for label in (each for each in figures.labels if each != NO_LINE):
        path, _, number = label.rpartition(":")
        by_file[path].append(int(number))
    for path, numbers in by_file.items():
        texts, warning = _listing(path, summary.sources.get(path))
        rows = [
            (
                *figures.of(f"{path}:{each}"),
                str(each or "..."),
                texts.get(each or 0, "").expandtabs(_TAB)[:_LONGEST_TEXT],
            )
            for each in _shown_lines(numbers, texts)
        ]
        found.append(Table(f"{subject} in {path}", (*figures.headers, ">line", ""), rows, figures.footnote))
        warnings += [warning] * bool(warning)
    if NO_LINE in figures.labels:
        found.append(Table(f"{subject} at no known line", figures.headers, [figures.of(NO_LINE)]))
        if not by_file:
            warnings.append(
                f"{subject} has no source lines. Compiled code needs -g, or its debug package. Python gives none."
            )
    return found, warnings
