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
    from uncore_plugin.machine.chips import chip_names

    parser = build_parser(list(COMMANDS))
    words = {"metric": metric_names(), "chip": chip_names(), "simulate": ["haswell-ep", "broadwell-ep"]}
    (commands,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    for action in (action for command in commands.choices.values() for action in command._actions):
        if action.dest in words:
            action.choices = words[action.dest]
        elif action.metavar in ("DIR", "FILE", "TRACE", "-- CMD"):
            vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
    print(shtab.complete(parser, arguments.shell))
    return 0
