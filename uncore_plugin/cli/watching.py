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
from uncore_plugin.cli.reading import add_force, add_peak, peak_from
from uncore_plugin.cli.streams import tell

if TYPE_CHECKING:
    from uncore_plugin.analysis.live import Interval, LiveTotals
    from uncore_plugin.analysis.summary import Summary
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.report.monitoring.feed import Feed
    from uncore_plugin.trace.format.chunks import Status

_FORMATS = ("jsonl", "csv", "prometheus")
_STDOUT = ("-", "/dev/stdout")


def add_watching_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("intervals").add_argument
    add("-I", "--interval", metavar="TIME", help="also show every interval, such as 1s; live on a terminal")
    add("--format", type=str.lower, choices=_FORMATS, help="write each interval when it ends (default for -I: 1s)")
    add("-o", "--output", metavar="FILE", help="the file for --format; knows {HOSTNAME} and {DATE}")
    add("--listen", metavar="[HOST:]PORT", help="serve the latest interval to Prometheus (default host: 127.0.0.1)")
    add_force(parser)
    add_peak(parser)


def print_summary(summary: Summary, title: str, top: int = 10) -> None:
    from uncore_plugin.report.terminal.render import render, show

    show(render(summary, title, top))
    sys.stdout.flush()


def _print_interval(interval: Interval) -> None:
    print_summary(interval.summary, f"The interval up to {interval.elapsed_s:.3f} s")
    print(flush=True)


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
        self.takes_stdout = arguments.format in ("jsonl", "csv") and arguments.output in (None, *_STDOUT)
        self.destinations = repr((arguments.format, arguments.output, self._address))
        self._check()
        self._outputs = ExitStack()
        self._feed: Feed | None = None
        self._notes: Sequence[str] = ()
        self._consumers: list[Callable[[Interval], None]] = []

    def _check(self) -> None:
        arguments = self._arguments
        if arguments.output is not None and not arguments.format:
            raise UsageError(
                "-o needs --format jsonl, csv or prometheus. The totals go to standard output: redirect that. "
                "record -o writes a trace."
            )
        if arguments.output == "":
            raise UsageError("the name after -o is empty.")
        to_stdout = arguments.output in _STDOUT or not (arguments.output or self._address)
        if arguments.format == "prometheus" and to_stdout:
            raise UsageError("--format prometheus needs -o FILE, which it keeps replacing, or --listen PORT.")
        if self._is_fed and arguments.repeat > 1:
            raise UsageError("--format and --listen follow one run. Leave out -r, or use --json for the runs' spread.")
        if self.takes_stdout and (flag := "--json" if arguments.json else "-m" if arguments.markers else ""):
            raise UsageError(f"{flag} and --format would both write to standard output. Give --format a file with -o.")

    def start(self, plan: Plan, period_ns: int = 0) -> LiveTotals:
        from uncore_plugin.analysis.live import LiveTotals

        self._consumers, self._notes = [], plan.notes
        if self._address:
            from uncore_plugin.report.monitoring.server import Server

            server = self._outputs.enter_context(Server(*self._address))
            self._consumers.append(server.put)
        if self.takes_stdout or self._arguments.output:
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
        from uncore_plugin.record.caller import sudo_caller
        from uncore_plugin.report.monitoring.feed import Feed
        from uncore_plugin.report.monitoring.lines import FORMATS, LineFile
        from uncore_plugin.trace.format.folder import expand_output

        arguments = self._arguments
        path: Path | None = None if self.takes_stdout else expand_output(arguments.output).absolute()
        owner = None if arguments.as_root else sudo_caller()
        if path and arguments.format == "prometheus":
            from uncore_plugin.report.monitoring.prometheus import TextFile

            return Feed(TextFile(path, arguments.force), owner, tell)
        return Feed(LineFile(FORMATS[arguments.format], path, arguments.force), owner, tell)

    def _open_display(self) -> Callable[[Interval], None]:
        if not sys.stdout.isatty():
            return _print_interval
        from uncore_plugin.record.job.launchers import rank_in_job
        from uncore_plugin.report.terminal.screen import Screen, can_redraw

        beside_command = bool(self._arguments.command)
        if not can_redraw(beside_command=beside_command, is_rank=bool(rank_in_job(os.environ))):
            return _print_interval
        screen = Screen(beside_command=beside_command)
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
        for warning in status.warnings if self.takes_stdout else ():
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
