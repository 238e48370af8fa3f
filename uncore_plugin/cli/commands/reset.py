"""`uncore-trace reset`"""

from __future__ import annotations

import argparse
import os

from uncore_plugin.cli.streams import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run it as the user who recorded. It does nothing while a direct recording runs."


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.machine.machine import discover
    from uncore_plugin.record.direct.restoring import reset

    if restored := reset(discover()):
        tell(f"put {restored} registers back.")
    else:
        hint = "" if os.geteuid() == 0 else " For a recording that ran as root, run this as root."
        tell(f"nothing to reset: no recording of yours left registers programmed.{hint}")
    return 0
