"""`uncore-trace recover`"""

from __future__ import annotations

import argparse
from pathlib import Path

from uncore_plugin.cli.streams import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the output folder of the recording")


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.record.recovery import recover
    from uncore_plugin.trace.format.draft import ANCHOR
    from uncore_plugin.trace.format.folder import DAMAGED_JOURNAL
    from uncore_plugin.trace.format.journal import JOURNAL

    folder: Path = arguments.folder
    if (folder.name == ANCHOR or folder.name.startswith(JOURNAL)) and not folder.is_dir():
        folder = folder.parent
    recovered = recover(folder)
    if recovered is None:
        tell(f"{folder / ANCHOR} is complete: there is nothing to recover.")
        return 0
    samples, unread = recovered
    if unread:
        tell(f"the journal's last {unread} bytes are cut off or damaged. It is kept as {folder / DAMAGED_JOURNAL}.")
    tell(f"recovered {samples} samples into {folder / ANCHOR}")
    return 0
