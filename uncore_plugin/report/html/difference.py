"""The difference between two runs as one offline page."""

from __future__ import annotations

from typing import BinaryIO

from uncore_plugin._units import SIMULATED, count
from uncore_plugin._words import listing
from uncore_plugin.analysis.compare import verdict
from uncore_plugin.analysis.compare.difference import NEGLIGIBLE, Change, Difference
from uncore_plugin.report.changes import difference_tables, lone_regions, preamble, relative_change
from uncore_plugin.report.html.markup import TABLE_SCRIPTS, assets, prose, script_hash, table_html, text, warnings_html

SIGNATURE = b"<!doctype html>\n<!-- uncore-trace diff -->\n"
_MOST_REGIONS, _MOST_NAMED = 1000, 4
_HEADLINES = {
    verdict.BETTER: "Better",
    verdict.WORSE: "Worse",
    verdict.FAILED: "Failed",
    verdict.MIXED: "Partly better, partly worse",
    verdict.UNCHANGED: "No total changed beyond its margin",
    verdict.NO_VERDICT: "No verdict",
}
_LISTS = {verdict.FAILED: "Over --fail-above", verdict.WORSE: "More", verdict.BETTER: "Less"}
_CLASSES = {verdict.BETTER: "better", verdict.WORSE: "worse", verdict.FAILED: "worse"}
_CLASSES |= dict.fromkeys((verdict.WITHIN_MARGIN, verdict.TOO_SMALL), "same")
_MARGIN = (
    "Less counts as better. The margin is how much of a difference chance can explain: the estimates' bounds, and "
    "twice each side's standard deviation (\N{PLUS-MINUS SIGN}) over repeated runs. A difference within it is neither "
    f"better nor worse, and nor is one under {NEGLIGIBLE:.1%} of its total."
)
_ONE_RUN = (
    "A side with only one run has no standard deviation, so the margins leave out how much its runs vary. "
    "`record -r 5` measures that."
)


def _amount(change: Change) -> str:
    relative = relative_change(change)
    ends = f"from {count(change.before, change.unit)} to {count(change.after, change.unit)}"
    return f"{change.series} {ends if relative == '-' else relative}"


def _verdict(difference: Difference) -> str:
    """With the totals that it rests on, and the regions that failed."""
    found, lines = verdict.verdict(difference), []
    outcomes = [(verdict.outcome(each, verdict.larger_side(each)), each) for each in difference.totals]
    for kind, words in _LISTS.items() if found != verdict.NO_VERDICT else ():
        names = [_amount(each) for outcome, each in outcomes if outcome == kind]
        failed = (each for each in difference.regions if each.failed and kind == verdict.FAILED)
        names += [f"{_amount(each)} in {each.region or difference.rows.unnamed}" for each in failed]
        lines += [f"{words}: {listing(names, _MOST_NAMED)}."] * bool(names)
    lines += [f"These runs cannot be compared. {each}" for each in difference.obstacles]
    is_single = min(difference.runs) == 1
    headline = _HEADLINES[found] + ", in this pair of runs" * (max(difference.runs) == 1 and not difference.obstacles)
    return (
        f"<section id=verdict class='{_CLASSES.get(found, '')}'><h2>{headline}</h2>"
        f"{''.join(f'<p>{text(line)}</p>' for line in lines)}"
        f"<p class=hint>{prose(_MARGIN + f' {_ONE_RUN}' * is_single)}</p></section>"
    )


def write_difference(difference: Difference, title: str, out: BinaryIO) -> None:
    script, tables = assets(*TABLE_SCRIPTS), difference_tables(difference, _MOST_REGIONS, judged=True)
    page = assets("difference.html").format(
        title=text(title),
        style=assets("report.css"),
        script=script,
        script_hash=script_hash(script),
        simulated=f"<p class=simulated>{SIMULATED}</p>" if difference.simulated else "",
        verdict=_verdict(difference),
        extent="<br>".join(map(text, preamble(difference)[len(difference.obstacles) :])),
        warnings=warnings_html([*lone_regions(difference), *difference.warnings]),
        tables="".join(
            table_html(each, "sortable changes", [_CLASSES.get(row[-1], "") for row in each.rows]) for each in tables
        ),
    )
    out.write(SIGNATURE + page.encode("utf-8", "replace"))
