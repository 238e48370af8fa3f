"""`uncore-trace env`: the shell lines that turn the Score-P plugin on."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from uncore_plugin._durations import format_duration
from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._installed import installed_file
from uncore_plugin.cli.options import add_selection, request_from
from uncore_plugin.cli.streams import tell
from uncore_plugin.plan.request import Request

_PLUGIN = "uncore_plugin"
_METRICS_GUESSED = 256
"""How many to leave room for where this machine cannot count them."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'In a job script: eval "$(uncore-trace env -M memory -I 1ms)"'
    add_selection(parser)
    parser.add_argument("-I", "--interval", default="10ms", help="between samples (default: 10ms)")
    parser.add_argument(
        "--mode",
        type=str.lower,
        choices=("async", "sync"),
        help="sample into the trace, or read at each region's entry and exit (default: $UNCORE_MODE, or async)",
    )
    parser.add_argument(
        "--thread-events",
        nargs="?",
        const="",
        metavar="EVENTS",
        help="have Score-P count in each thread too, for exact shares (default: memory reads and the selected events)",
    )


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.scorep.counters import MEANING, check_size
    from uncore_plugin.scorep.settings import check_synchronous, read_mode

    mode = arguments.mode or read_mode(os.environ)
    request = request_from(arguments, arguments.interval)
    library = _library_folder()
    if mode == "sync":
        check_synchronous(request)
    request, metrics = _try_here(request)
    variables = _plugin_variables(request, library) | {"UNCORE_MODE": mode}
    if mode == "sync":
        check_size(metrics or 0)
        tell(MEANING)
    else:
        variables |= _scorep_variables(metrics or _METRICS_GUESSED)
    if arguments.thread_events is not None:
        from uncore_plugin.scorep.thread_metrics import thread_variables

        variables |= thread_variables(request, arguments.thread_events, os.environ, tell)

    print(f'export LD_LIBRARY_PATH={shlex.quote(str(library))}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"')
    for name, value in variables.items():
        if value:
            print(f"export {name}={shlex.quote(value)}")
        elif name in os.environ:  # from an earlier call
            print(f"unset {name}")
    return 0


def _library_folder() -> Path:
    folder = installed_file(f"lib/lib{_PLUGIN}.so").parent
    if re.search(r"[:;]", str(folder)):
        raise UncoreError(f"cannot put {folder} into LD_LIBRARY_PATH, as it has a colon or semicolon.")
    return folder


def _try_here(request: Request) -> tuple[Request, int | None]:
    """The request with its default spelt out, and how many metrics it gives on this machine."""
    from uncore_plugin.plan.planner import make_plan
    from uncore_plugin.trace.format.header import lanes_of

    candidates = [request]
    if not request.events and not request.metrics:
        candidates = [replace(request, metrics=metrics) for metrics in (("memory", "power"), ("memory",))]
    for candidate in candidates:
        try:
            return candidate, sum(len(lane.members) for lane in lanes_of(make_plan(candidate)))
        except UncoreError as error:
            problem = error
    if isinstance(problem, UsageError):
        raise problem
    tell(f"{problem}\nThe lines below are still right for a compute node that can count it.")
    return candidates[0], None


def _plugin_variables(request: Request, library: Path) -> dict[str, str]:
    """An empty value is one that must not be set."""
    from uncore_plugin.events.metrics.select import builtin_name, split_metrics
    from uncore_plugin.scorep.settings import SWITCHES

    separators = os.environ.get("SCOREP_METRIC_PLUGINS_SEP") or ","
    plugins = [*filter(None, re.split(f"[{re.escape(separators)}]", os.environ.get("SCOREP_METRIC_PLUGINS", "")))]
    metrics = [
        item if builtin_name(item) else os.path.abspath(os.path.expanduser(item))
        for item in split_metrics(request.metrics)
    ]
    variables = {
        "SCOREP_METRIC_PLUGINS": separators[0].join(dict.fromkeys([*plugins, _PLUGIN])),
        "SCOREP_METRIC_UNCORE_PLUGIN": ",".join([*metrics, *request.events]),
        "UNCORE_INTERVAL": format_duration(request.interval_ns),
        "UNCORE_BACKEND": "" if request.backend == "auto" else request.backend,
        "UNCORE_SIMULATE": request.simulate or "",
        **{name: "1" if getattr(request, switch) else "" for name, switch in SWITCHES.items()},
    }
    if request.event_dir:
        variables["UNCORE_EVENT_DIR"] = os.path.abspath(request.event_dir)
    # Where the library looks for its Python by itself. A user install has none there.
    beside = library.resolve().joinpath(*[".."] * 5, "bin", "python{}.{}".format(*sys.version_info))
    if not beside.exists() or not beside.samefile(sys.executable) or "UNCORE_PYTHON" in os.environ:
        variables["UNCORE_PYTHON"] = sys.executable
    return variables


def _scorep_variables(metrics: int) -> dict[str, str]:
    from uncore_plugin.scorep import traps

    if metrics > traps.most_metrics(traps.ample_memory(metrics)):
        raise UsageError(
            f"Score-P has no room for {metrics} asynchronous metrics. Choose fewer, or do without --per-box."
        )
    enough = traps.total_memory(os.environ) >= traps.ample_memory(metrics)
    return {
        "SCOREP_ENABLE_PROFILING": "false",
        "SCOREP_ENABLE_TRACING": "true",
        "SCOREP_TOTAL_MEMORY": os.environ["SCOREP_TOTAL_MEMORY"] if enough else traps.memory_setting(metrics),
    }
