"""`uncore-trace completion`"""

from __future__ import annotations

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))
    parser.epilog = 'For bash, add to ~/.bashrc: eval "$(uncore-trace completion bash)"'


def run(arguments: argparse.Namespace) -> int:
    import shtab

    from uncore_plugin.cli.main import COMMANDS, build_parser
    from uncore_plugin.events.metrics.select import metric_names
    from uncore_plugin.machine.boxes import direct_chips
    from uncore_plugin.machine.chips import chip_names

    parser = build_parser(list(COMMANDS))
    words = {"metric": metric_names(), "chip": chip_names(), "simulate": list(direct_chips())}
    for action in parser.all_actions:
        if action.dest in words:
            action.choices = words[action.dest]
        elif action.metavar in ("DIR", "FILE", "TRACE", "-- CMD"):
            vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
    print(shtab.complete(parser, arguments.shell))
    return 0
