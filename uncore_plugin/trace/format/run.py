"""What a recording was of and how it ended: the trace's property RUN.

It never holds the command's arguments, which can be secret.
"""

from __future__ import annotations

import json
import signal
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

PROPERTY = "RUN"
FORMAT_VERSION = 1

_COUNTED = {
    "node": "the whole node",
    "command": "the command alone",
    "process": "the process alone",
    "node and command": "the whole node, and the command's own events",
    "node and process": "the whole node, and the process's own events",
}
_LONGEST_TEXT = 255


@dataclass(frozen=True, kw_only=True)
class Run:
    program: str = ""
    """The command's file name, without its folder. Empty if there was no command."""
    counted: str = ""
    """A key of `_COUNTED`. Empty if it is not known, or differs among the nodes."""
    user_mode_only: bool = False
    """Whether events that were meant to include the kernel were counted without it, for want of privilege."""
    delayed: bool = False
    """Whether counting began after the program's start."""
    cut: bool = False
    """Whether counting stopped after a set time, while the program ran on."""
    ending: str = "unfinished"
    """`exit`, `signal`, `exception`, `interrupted`; `stopped` where no program's end was seen; or `unfinished`."""
    status: int | None = None
    """The exit status, or for `signal` the signal's number."""
    culprit: str = ""
    """The rank or node whose ending this is, where there are several."""
    job: str = ""
    """The scheduler's id for the job."""

    @classmethod
    def parse(cls, stored: object) -> Run | None:
        """None if `stored` is not what `as_json` gives. Keys of a later release are passed over."""
        if not isinstance(stored, dict):
            return None
        known = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
        for name, value in known.items():
            if type(value) not in ((int, type(None)) if name == "status" else (type(getattr(cls, name)),)):
                return None
        return cls(**known)

    def as_json(self) -> dict[str, Any]:
        texts = {name: value[:_LONGEST_TEXT] for name, value in asdict(self).items() if isinstance(value, str)}
        return asdict(self) | texts

    @property
    def properties(self) -> dict[str, str]:
        return {PROPERTY: json.dumps({"format_version": FORMAT_VERSION, **self.as_json()})}

    def exited(self, code: int) -> Run:
        """With the ending that `code` stands for: an exit status, or a signal's number with a minus sign."""
        return replace(self, ending="exit" if code >= 0 else "signal", status=abs(code))

    @property
    def failure(self) -> str:
        """How it went wrong, as in "was killed by SIGABRT". Empty if it did not."""
        if self.ending == "stopped" or (self.ending, self.status) == ("exit", 0):
            return ""
        words = {
            "exit": f"exited with status {self.status}",
            "signal": f"was killed by {_signal_name(self.status or 0)}",
            "exception": "ended in an exception",
            "interrupted": "was interrupted",
        }.get(self.ending, "was not recorded to its end")
        return f"{words} ({self.culprit})" if self.culprit else words

    @property
    def headline(self) -> str:
        """For a title: the program's name, and how it failed if it did."""
        return f"{self.program or 'the run'} {self.failure}" if self.failure else self.program

    @property
    def scope(self) -> str:
        """What was counted, as in "the command alone, in user mode only"."""
        return ", ".join(filter(None, [_COUNTED.get(self.counted, ""), "in user mode only" * self.user_mode_only]))

    def sentences(self) -> str:
        """All that it holds, for the top of a report."""
        ending = self.failure or ("exited with status 0" if self.ending == "exit" else "")
        subject = self.program or "The run"
        first = f"{subject} {ending}." if ending else f"Program: {subject}." if self.program else ""
        limits = ["after a delay"] * self.delayed + ["until the set duration was over"] * self.cut
        second = ", ".join(filter(None, [self.scope, *limits]))
        return " ".join(filter(None, [first, second and f"Counted: {second}."]))


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def joined_run(by_host: Sequence[tuple[str, Run | None]]) -> Run | None:
    """One for all of a job's nodes. It has failed if it did on any of them. None if no node's trace says."""
    known = [(host, run) for host, run in by_host if run]
    if len(by_host) < 2 or not known:
        return known[0][1] if known else None
    runs = [run for _, run in known]
    # A launcher interrupts the other ranks when one fails, so an interruption is the last choice among failures.
    host, worst = min(known, key=lambda pair: (not pair[1].failure, pair[1].ending == "interrupted"))

    def common(name: str) -> str:
        values = {getattr(run, name) for run in runs} - {""}
        return values.pop() if len(values) == 1 else ""

    return replace(
        worst,
        program=", ".join(list(dict.fromkeys(run.program for run in runs if run.program))[:3]),
        counted=common("counted"),
        job=common("job"),
        user_mode_only=any(run.user_mode_only for run in runs),
        delayed=any(run.delayed for run in runs),
        cut=any(run.cut for run in runs),
        culprit=" on ".join(filter(None, [worst.culprit, host])) if worst.failure else "",
    )
