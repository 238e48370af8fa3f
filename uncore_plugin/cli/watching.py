"""Where the intervals of `stat` go: to the terminal, to a file or to a port."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.cli.printing import STDOUT_NAMES, Printer
from uncore_plugin.cli.reading import add_force, add_peak, peak_from
from uncore_plugin.cli.streams import tell
from uncore_plugin.record.caller import sudo_caller

if TYPE_CHECKING:
    from uncore_plugin.analysis.live.intervals import Interval, LiveTotals
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.report.monitoring.feed import Feed
    from uncore_plugin.trace.format.chunks import Status

_FORMATS = ("jsonl", "csv", "prometheus")


def add_watching_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("intervals").add_argument
    add("-I", "--interval", metavar="TIME", help="also show every interval, such as 1s; live on a terminal")
    add("--format", type=str.lower, choices=_FORMATS, help="write each interval when it ends (default for -I: 1s)")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="the file for --format, or else for the tables or the JSON; knows {HOSTNAME} and {DATE}",
    )
    add("--listen", metavar="[HOST:]PORT", help="serve the latest interval to Prometheus (default host: 127.0.0.1)")
    add_force(parser)
    add_peak(parser)


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:(?:\[([^\]\s]+)\]|([^:\s]*)):)?([0-9]{1,5})", text.strip())
    if not found or int(found[3]) > 65535:
        raise UsageError(f"--listen takes a port up to 65535, such as 9756, HOST:9756 or [::1]:9756, not {text!r}.")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


class Watching:
    """Nothing is opened before `start`, which only a node's collector calls."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._address = None if arguments.listen is None else _address(arguments.listen)
        self._is_fed = bool(arguments.format or self._address)
        self.peak = peak_from(arguments)
        self.interval: str = arguments.interval or ("1s" if self._is_fed else "100ms")
        self.wants_intervals = self._is_fed or bool(arguments.interval and not arguments.json)
        self.takes_stdout = arguments.format in ("jsonl", "csv") and arguments.output in (None, *STDOUT_NAMES)
        self.destinations = repr((arguments.format, arguments.output, self._address))
        self._check()
        self.printer = Printer(
            None if arguments.format else arguments.output, as_json=arguments.json, has_command=bool(arguments.command)
        )
        self.prints_totals = not (self.takes_stdout and self.printer.stream is sys.stdout)
        self._owner = None if arguments.as_root else sudo_caller()
        self._outputs = ExitStack()
        self._feed: Feed | None = None
        self._notes: Sequence[str] = ()
        self._consumers: list[Callable[[Interval], None]] = []

    def _check(self) -> None:
        arguments = self._arguments
        if arguments.output == "":
            raise UsageError("the name after -o is empty.")
        to_stdout = arguments.output in STDOUT_NAMES or not (arguments.output or self._address)
        if arguments.format == "prometheus" and to_stdout:
            raise UsageError("--format prometheus needs -o FILE, which it keeps replacing, or --listen PORT.")
        if self._is_fed and arguments.repeat > 1:
            raise UsageError("--format and --listen follow one run. Leave out -r, or use --json for the runs' spread.")
        if self.takes_stdout and arguments.json:
            raise UsageError("--json and --format would both write to standard output. Give --format a file with -o.")

    def start(self, plan: Plan, period_ns: int = 0) -> LiveTotals:
        from uncore_plugin.analysis.live.intervals import LiveTotals

        self._consumers, self._notes = [], plan.notes
        self.printer.open(self._arguments.force, self._owner)
        if self._address:
            from uncore_plugin.report.monitoring.server import Server

            server = self._outputs.enter_context(Server(*self._address))
            self._consumers.append(server.put)
        if self.takes_stdout or (self._arguments.format and self._arguments.output):
            self._feed = self._open_feed()
            self._outputs.callback(self._feed.close)
            self._consumers.append(self._feed.put)
        if self._address:
            tell(f"serving {server.url}")
        if self.wants_intervals and not self._is_fed:
            self._consumers.append(self._open_display())
        self._totals = LiveTotals(plan, self._hand_on if self._consumers else None, period_ns, self.peak)
        return self._totals

    def _hand_on(self, interval: Interval) -> None:
        for consumer in self._consumers:
            consumer(interval)
        if self._feed and self._feed.is_broken and not (self._address or self._arguments.command):
            self._report_losses(self._feed)  # which ends the recording, as nothing more can come of it

    def _open_feed(self) -> Feed:
        from uncore_plugin.report.monitoring.feed import Feed
        from uncore_plugin.report.monitoring.lines import FORMATS, LineFile
        from uncore_plugin.trace.format.folder import expand_output

        arguments = self._arguments
        path: Path | None = None if self.takes_stdout else expand_output(arguments.output).absolute()
        if path and arguments.format == "prometheus":
            from uncore_plugin.report.monitoring.prometheus import TextFile

            return Feed(TextFile(path, arguments.force), self._owner, tell)
        return Feed(LineFile(FORMATS[arguments.format], path, arguments.force), self._owner, tell)

    def _print_interval(self, interval: Interval) -> None:
        from uncore_plugin.report.terminal.render import render

        self.printer.tables(render(interval.summary, f"The interval up to {interval.elapsed_s:.3f} s"))
        self.printer.text("\n")

    def _open_display(self) -> Callable[[Interval], None]:
        terminal = self.printer.stream
        if not terminal or not terminal.isatty():
            return self._print_interval
        from uncore_plugin.record.launchers import rank_in_job
        from uncore_plugin.report.terminal.screen import Screen, can_redraw

        beside_command = bool(self._arguments.command)
        if not can_redraw(terminal, beside_command=beside_command, is_rank=bool(rank_in_job(os.environ))):
            return self._print_interval
        screen = Screen(terminal, beside_command=beside_command)
        self._outputs.callback(screen.close)
        return screen.put

    @contextmanager
    def ending(self, status: Status) -> Iterator[None]:
        """Completes the outputs. An output's failure is raised after the block, so that the totals are printed."""
        if self._is_fed and (rest := self._totals.rest(status)):
            for consumer in self._consumers:
                consumer(rest)
        self.close()
        yield
        for warning in () if self.prints_totals else status.warnings:
            if warning not in self._notes:
                tell(warning)
        if self._feed:
            self._report_losses(self._feed)

    def _report_losses(self, feed: Feed) -> None:
        from uncore_plugin.cli.streams import ReaderGone

        if loss := feed.loss():
            raise (ReaderGone if isinstance(feed.error, BrokenPipeError) else UncoreError)(loss)

    def close(self) -> None:
        self._outputs.close()
