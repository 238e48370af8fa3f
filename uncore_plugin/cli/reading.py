"""What the commands that read a trace share: their flags, progress, and how they write a file."""

from __future__ import annotations

import argparse
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from uncore_plugin._durations import parse_duration
from uncore_plugin._errors import UncoreError, UsageError, reason
from uncore_plugin.analysis.summary.query import ATTRIBUTIONS, DIMENSIONS, SORTS, Query, query_of

if TYPE_CHECKING:
    from uncore_plugin.analysis.series.selection import Part

_PATIENCE_S = 0.5


def input_path(text: str) -> Path:
    from uncore_plugin.trace.format.folder import reachable

    return reachable(text)


def add_trace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "trace", type=input_path, metavar="TRACE", help="an OTF2 anchor file, or the folder that holds one"
    )
    add_part(parser)


def add_part(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("part of the trace").add_argument
    add("--series", action="append", metavar="NAME", help="only this series; * and ? are wildcards; repeatable")
    add("--start", metavar="TIME", help="only from this time on, such as 1.5s")
    add("--end", metavar="TIME", help="only up to this time")
    add(
        "--mode",
        action="append",
        default=[],
        metavar="NAME=MODE",
        help="read a series as a counter, delta or gauge, whatever the trace claims; repeatable",
    )


def add_query(parser: argparse.ArgumentParser, keys: Sequence[str] = DIMENSIONS) -> None:
    add = parser.add_argument_group("rows of the tables").add_argument
    what = f"what the rows are: one or two of {', '.join(keys)}, such as rank,function"
    add("--by", action="append", metavar="KEY[,KEY]", help=f"{what} (default: regions and your functions)")
    add("--rank", action="append", metavar="RANKS", help="only these ranks, such as 0 or 0,4-7")
    add("--thread", action="append", metavar="THREADS", help="only these threads, by name or by number")
    add("--within", metavar="NAME", help="only this region or function, with what it calls")
    add_own(add)
    add("--sort", type=str.lower, choices=SORTS, default=SORTS[0], help="inclusive counts what a row calls, too")
    equal = "equal shares each count equally among the threads, whatever they do"
    add("--attribution", type=str.lower, choices=ATTRIBUTIONS, default=ATTRIBUTIONS[0], help=equal)


def add_own(add: Callable[..., object]) -> None:
    what = "your code: a folder as src/, a part of a file's or library's name, or functions as 'ocean::*'; repeatable"
    add("--own", action="append", metavar="PATTERN", help=f"{what} (default: a guess)")


def query_from(arguments: argparse.Namespace, has_branches: bool = False) -> Query:
    query = query_of(
        arguments.by,
        arguments.rank,
        arguments.thread,
        arguments.within,
        arguments.sort,
        arguments.attribution,
        arguments.own,
    )
    if query.branches and not has_branches:
        raise UsageError("--by branch is only for `report`.")
    return query


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", action="store_true", help="put the source of your hottest functions into the page")


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="overwrite the output if it exists")


def part_from(arguments: argparse.Namespace) -> Part:
    from uncore_plugin.analysis.series.selection import Part

    modes = {}
    for text in arguments.mode:
        name, equals, mode = text.rpartition("=")
        if not equals:
            raise UsageError(f"cannot read --mode {text!r}. Write a series and its mode, such as power=gauge.")
        modes[name] = mode
    start, end = (
        None if text is None else parse_duration(text, "time") / 1e9 for text in (arguments.start, arguments.end)
    )
    return Part(arguments.series, start, end, modes)


@contextmanager
def progress_bar(quiet: bool = False) -> Iterator[Callable[[str, float], None]]:
    """A bar on standard error, if that is a terminal and the work turns out to be long."""
    began = time.monotonic()
    shown: list[Any] = []
    with ExitStack() as stack:

        def update(task: str, share: float) -> None:
            if not shown and not quiet and time.monotonic() - began > _PATIENCE_S and sys.stderr.isatty():
                from rich.console import Console
                from rich.progress import Progress

                bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                shown.extend([stack.enter_context(bar), bar.add_task(task, total=1)])
            if shown:
                shown[0].update(shown[1], description=task, completed=share)

        yield update


def output_path(template: str, force: bool, replaceable: bytes = b"") -> Path:
    from uncore_plugin.trace.format.folder import expand_output

    check_output(path := expand_output(template), force, replaceable)
    return path


def check_output(path: Path, force: bool, replaceable: bytes = b"") -> None:
    """A file that starts with `replaceable` is an earlier output of the same kind, and needs no `force`."""
    try:
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a folder. Name a file.")
        if path.is_file() and not force:
            with path.open("rb") as existing:
                if not replaceable or existing.read(len(replaceable)) != replaceable:
                    raise UncoreError(f"{path} exists. Choose another name, or overwrite it with --force.")
    except OSError as error:
        raise UncoreError(f"cannot write {path}: {reason(error)}.") from error


@contextmanager
def writing(path: Path | None) -> Iterator[BinaryIO]:
    """A file that takes its name only when it is complete. None is standard output."""
    try:
        if path is None:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif path.exists() and not path.is_file():  # a device or a pipe
            with path.open("wb") as stream:
                yield stream
        else:
            target = path.resolve()
            draft = target.with_name(f".uncore-trace-{os.getpid()}.part")
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                with draft.open("xb") as stream:
                    yield stream
                draft.replace(target)
            finally:
                if draft.exists():
                    draft.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UncoreError(f"cannot write {path or 'to standard output'}: {reason(error)}.") from error


def add_peak(parser: argparse.ArgumentParser) -> None:
    help_text = "one package's memory bandwidth, such as 40GB/s (default: what the trace has noted)"
    parser.add_argument("--peak", metavar="RATE", help=help_text)


def peak_from(arguments: argparse.Namespace) -> float | None:
    if arguments.peak is None:
        return None
    found = re.fullmatch(
        r"(\d{1,15}\.?\d*(?:e\d{1,2})?|\.\d+) *(?:([kmgt])(i?))?b(?:ytes?)?/s", arguments.peak.strip(), re.I
    )
    if not found or not float(found[1]):
        raise UsageError(f"--peak takes one package's bytes a second, such as 40GB/s, not {arguments.peak!r}.")
    return float(found[1]) * float((1024 if found[3] else 1000) ** " kmgt".index((found[2] or " ").lower()))
