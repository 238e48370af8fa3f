"""What the commands that measure share: the flags for the command, and the job that they describe."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from uncore_plugin._durations import parse_duration
from uncore_plugin._errors import UsageError
from uncore_plugin.cli.streams import tell
from uncore_plugin.plan.request import Request
from uncore_plugin.trace.format.repetition import MOST_RUNS

if TYPE_CHECKING:
    from uncore_plugin.record.job.job import Job


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-p", "--pid", metavar="PID", help="follow a running process, or a comma list, and leave it running")
    add("--duration", metavar="TIME", help="stop counting after this long; a command runs on")
    add("-D", "--delay", metavar="TIME", help="start paused and resume after this long; -1 waits for SIGUSR2")
    add("--command-only", action="store_true", help="count software events in the command only, not on all CPUs")
    add("--as-root", action="store_true", help="under sudo, keep the command and the output root's")
    add("command", nargs=argparse.REMAINDER, metavar="-- CMD", help="the command to measure")
    parser.epilog = "SIGUSR1 pauses and SIGUSR2 resumes. With a command, the exit status is the command's."


def add_repeat(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-r", "--repeat", type=int, default=1, metavar="N", help="run the command N times, for the spread"
    )


def runs_from(arguments: argparse.Namespace) -> int:
    if not 1 <= arguments.repeat <= MOST_RUNS:
        raise UsageError(f"-r takes from 1 to {MOST_RUNS} runs, not {arguments.repeat}.")
    return int(arguments.repeat)


def _processes(text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() and len(word) < 10 and int(word) for word in words):
        raise UsageError(f"-p takes a process id or a comma list of them, not {text!r}.")
    return tuple(dict.fromkeys(map(int, words)))


def job_from(arguments: argparse.Namespace, request: Request) -> Job:
    from uncore_plugin.record.caller import sudo_caller
    from uncore_plugin.record.job.job import Job

    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if arguments.command_only and not words and arguments.pid is None:
        raise UsageError("--command-only needs a command, after --.")
    return Job(
        request=request,
        words=words,
        processes=() if arguments.pid is None else _processes(arguments.pid),
        delay_s=None if arguments.delay == "-1" else parse_duration(arguments.delay or "0", "delay") / 1e9,
        duration_s=None if arguments.duration is None else parse_duration(arguments.duration) / 1e9,
        command_only=arguments.command_only,
        caller=None if arguments.as_root else sudo_caller(),
        tell=tell,
    )
