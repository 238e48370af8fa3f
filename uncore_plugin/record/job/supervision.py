"""Keeps a recording going until its command, its time or a signal ends it."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from uncore_plugin.record.job.command import Command
from uncore_plugin.record.launchers import signals_the_whole_step
from uncore_plugin.record.recording import Recording
from uncore_plugin.record.target import birth_of

_FROM_KERNEL = 0x80  # si_code of a terminal's signal, which reaches the command by itself
_POLL_SECONDS = 0.02
_WATCH_SECONDS = 1.0


def block_signals() -> set[signal.Signals]:
    """To be called before any thread starts. From then on the signals wait for `Supervisor`."""
    signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCHLD}
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # nohup
        signals.remove(signal.SIGHUP)
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    return signals


def pending_interruption(signals: set[signal.Signals]) -> int:
    """Takes a blocked signal that asks for the end, and returns its number. 0 if there is none."""
    received = signal.sigtimedwait(signals & {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}, 0)
    return received.si_signo if received else 0


@dataclass
class Supervisor:
    recording: Recording
    command: Command | None
    signals: set[signal.Signals]
    births: Mapping[int, str | None]
    """Of the processes that it has attached to."""
    interrupted: bool = False

    def _has_ended(self) -> bool:
        if self.command:
            return self.command.has_ended()
        are_gone = bool(self.births) and all(not birth or birth_of(pid) != birth for pid, birth in self.births.items())
        return self.interrupted or self.recording.is_in_vain or are_gone

    def wait(self, seconds: float | None, others_have_ended: Callable[[], bool] = lambda: True) -> bool:
        """True if the time ran out, and False if the command ended or, without one, a signal or a failure came."""
        end = None if seconds is None else time.monotonic() + seconds
        while True:
            ended = self._has_ended()
            if ended and (self.interrupted or others_have_ended()):
                return False
            left = 3600.0 if end is None else end - time.monotonic()
            if left <= 0:
                return True
            pause = _POLL_SECONDS if ended or self.births else _WATCH_SECONDS
            if received := signal.sigtimedwait(self.signals, min(left, pause)):
                self._handle(received)

    def _handle(self, received: signal.struct_siginfo) -> None:
        if received.si_signo == signal.SIGUSR1:
            self.recording.pause()
        elif received.si_signo == signal.SIGUSR2:
            self.recording.resume()
        elif received.si_signo in self.signals - {signal.SIGCHLD}:
            self.interrupted = True
            from_terminal = received.si_code == _FROM_KERNEL and received.si_signo == signal.SIGINT
            if self.command and not from_terminal and not signals_the_whole_step(received.si_pid, os.environ):
                self.command.send(received.si_signo)
