"""The flags of `perf stat` that people type by habit. They are left out of the help."""

from __future__ import annotations

import argparse
from typing import Any

from uncore_plugin._errors import UsageError

_IGNORED = (
    "--per-socket", "--scale", "--group", "-B", "--big-num", "--no-big-num", "-v", "--verbose", "--summary",
    "--hybrid-merge", "--interval-clear", "--metric-only", "--metric-no-group", "--metric-no-merge",
    "--metric-no-threshold",
)  # fmt: skip
"""They ask for what happens anyway, or change only how perf schedules and prints."""

_REFUSED = {
    "--per-die --per-core --per-cluster --per-cache": "Use --per-box, which keeps dies, boxes and CPUs apart.",
    "--per-node": "Counts are by package. --per-box keeps the memory channels of its NUMA nodes apart.",
    "--per-thread": "Only the Python API counts by thread.",
    "-C --cpu": "Leave it out, as each package has its own series. To count one only, add :cpu=N to the event.",
    "-t --tid": "Use -p with the thread's process.",
    "-G --cgroup --for-each-cgroup": "The uncore counts every program. Give -p, --duration, or a command after --.",
    "-i --no-inherit": "A command's children are always counted with it. Leave it out.",
    "--all-user --all-kernel": "Add :u or :k to each core or software event.",
    "-x --field-separator": "Use stat --format csv for intervals, stat --json for totals, or record and then export.",
    "-j --json-output": "Use stat --json, or --format jsonl for intervals. Their keys are not perf's.",
    "--append --log-fd": "Use stat -o FILE, or -o /dev/stderr or -o - and redirect that.",
    "--timeout --interval-count": "Use --duration, which stops the counting and lets a command run on.",
    "--table --pre --post -S --sync": "Do that in the shell, around uncore-trace.",
    "-d --detailed --topdown --td-level -T --transaction --smi-cost --iostat": (
        "Choose with -M or -e: `uncore-trace list` shows what there is."
    ),
    "--no-scale": "Counters that take turns are always scaled, with a warning. Select fewer events to avoid it.",
    "--control": "Start with --delay -1. Then SIGUSR2 resumes and SIGUSR1 pauses.",
}


class _Refuse(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        raise UsageError(f"{option_string} is a flag of perf stat that does not exist here. {self.const}")


def add_perf_flags(parser: argparse.ArgumentParser) -> None:
    hidden: dict[str, Any] = {"help": argparse.SUPPRESS, "default": argparse.SUPPRESS}
    parser.add_argument(*_IGNORED, action="store_true", **hidden)
    parser.add_argument("-A", "--no-aggr", "--no-merge", dest="per_box", action="store_true", **hidden)
    parser.add_argument("--pfm-events", dest="event", action="append", **hidden)
    parser.add_argument("--interval-print", dest="interval", **hidden)
    for flags, advice in _REFUSED.items():
        parser.add_argument(*flags.split(), action=_Refuse, nargs="?", const=advice, **hidden)
    if parser.prog.endswith(" stat"):  # record has a -g of its own
        parser.add_argument("-g", action="store_true", **hidden)
