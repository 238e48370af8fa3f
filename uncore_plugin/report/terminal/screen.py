"""Keeps the live view in place on a terminal, from a thread of its own."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from uncore_plugin._errors import UncoreError
from uncore_plugin.analysis.live.intervals import Interval
from uncore_plugin.report.handover import Handover
from uncore_plugin.report.terminal.live import Frame, History

_FRAME_S = 0.05
_COMMAND_LINES = 6
"""The fewest that a command keeps for its own output."""
_SAVE, _RESTORE, _DOWN, _SCROLL_ALL, _ERASE_BELOW = "\x1b7", "\x1b8", "\x1bD", "\x1b[r", "\x1b[J"


def _is_in_foreground(terminal: TextIO) -> bool | None:
    """None if it is not this process's controlling terminal."""
    try:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return None


def can_redraw(terminal: TextIO, *, beside_command: bool, is_rank: bool) -> bool:
    """A terminal that a launcher lends to a rank only passes the text on, with that of other nodes."""
    if Console(file=terminal).is_dumb_terminal or (is_rank and _is_in_foreground(terminal) is None):
        return False
    return not beside_command or os.get_terminal_size(terminal.fileno()).lines >= 2 * _COMMAND_LINES


class _InPlace:
    """At the cursor."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)

    def draw(self, frame: Callable[[int], Frame]) -> None:
        width, height = self._console.size
        if not self._live.is_started:
            self._live.start()
            self._console.show_cursor()  # or Ctrl-Z would leave the shell without one
        self._live.update(Group(*frame(width).lines(max(1, height - 1))), refresh=True)

    def erase(self) -> None:
        self._live.stop()


class _AtTheBottom:
    """In the last lines, while the command's output scrolls in those above. Each frame is a single write."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._shape: tuple[int, int, int] | None = None

    def _release(self) -> str:
        return f"{_SAVE}{_SCROLL_ALL}{_RESTORE}{_ERASE_BELOW}" if self._shape else ""

    def _styled(self, line: Text) -> str:
        with self._console.capture() as capture:
            self._console.print(line, end="", soft_wrap=True)
        return capture.get()

    def _send(self, text: str) -> None:
        self._console.file.write(text)
        self._console.file.flush()

    def draw(self, frame: Callable[[int], Frame]) -> None:
        width, height = os.get_terminal_size(self._console.file.fileno())
        if height <= _COMMAND_LINES:
            return self.erase()
        lines = frame(width).lines(height - _COMMAND_LINES)
        shape, above = (width, height, len(lines)), height - len(lines)
        room = "" if shape == self._shape else f"{self._release()}{_DOWN * len(lines)}\x1b[{len(lines)}A"
        rows = (f"\x1b[{row};1H\x1b[0m\x1b[2K{self._styled(line)}" for row, line in enumerate(lines, above + 1))
        self._shape = shape
        return self._send(f"{room}{_SAVE}\x1b[1;{above}r{''.join(rows)}{_RESTORE}")

    def erase(self) -> None:
        self._send(self._release())
        self._shape = None


class Screen:
    def __init__(self, terminal: TextIO, *, beside_command: bool) -> None:
        console = Console(file=terminal, highlight=False)
        terminal.reconfigure(errors="replace")  # type: ignore[attr-defined]
        self._terminal = terminal
        self._ascii_only = console.options.ascii_only
        self._area = _AtTheBottom(console) if beside_command else _InPlace(console)
        self._history = History()
        self._frames = Handover[Callable[[int], Frame]]()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="uncore-screen", daemon=True)
        self._thread.start()

    def put(self, interval: Interval) -> None:
        history = self._history.add(interval)
        self._frames.put(lambda width: Frame(interval, history, width, self._ascii_only))

    def _run(self) -> None:
        with suppress(UncoreError, OSError):  # the terminal has gone
            try:
                for frame in self._frames:
                    if _is_in_foreground(self._terminal) is not False:
                        self._area.draw(frame)
                    self._closing.wait(_FRAME_S)
            finally:
                self._area.erase()

    def close(self) -> None:
        self._closing.set()
        self._frames.close()
        self._thread.join()
