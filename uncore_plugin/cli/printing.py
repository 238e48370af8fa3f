"""Where `stat` prints its tables or its JSON."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, TextIO

from uncore_plugin._errors import UncoreError, reason

if TYPE_CHECKING:
    from rich.console import Group

    from uncore_plugin.record.caller import Caller
    from uncore_plugin.report.output_file import OutputFile

STDOUT_NAMES = ("-", "/dev/stdout")


class Printer:
    """Prints to the file that -o names. Without one, tables stay out of a command's standard output."""

    def __init__(self, name: str | None, *, as_json: bool, has_command: bool) -> None:
        self._name = None if name in (*STDOUT_NAMES, "/dev/stderr") else name
        to_stderr = name == "/dev/stderr" or (name is None and has_command and not as_json)
        self.stream: TextIO | None = None if self._name else sys.stderr if to_stderr else sys.stdout
        """None for a file."""
        self._file: OutputFile | None = None
        self._owner: Caller | None = None
        self._failure: UncoreError | None = None

    def open(self, force: bool, owner: Caller | None) -> None:
        """Finds out whether the file can be written. Only a node's collector calls this."""
        from uncore_plugin.record.caller import as_caller
        from uncore_plugin.report.output_file import OutputFile
        from uncore_plugin.trace.format.folder import expand_output

        if self._name and not self._file:
            file, self._owner = OutputFile(expand_output(self._name).absolute(), force), owner
            try:
                as_caller(owner, file.open)
            except OSError as error:
                raise UncoreError(f"cannot write to {file.name}: {reason(error)}.") from error
            self._file = file

    def text(self, text: str) -> None:
        """What the file does not take goes to standard error, so that it is not lost."""
        from uncore_plugin.record.caller import as_caller

        if (file := self._file) and not self._failure:
            try:
                return as_caller(self._owner, lambda: file.write(text.encode(errors="backslashreplace")))
            except OSError as error:
                self._failure = UncoreError(
                    f"cannot write to {file.name}: {reason(error)}. The rest went to standard error."
                )
        print(text, end="", file=self.stream or sys.stderr, flush=True)
        return None

    def tables(self, renderable: Group) -> None:
        from uncore_plugin.report.terminal.render import as_text, show

        if self.stream:
            show(renderable, self.stream)
        else:
            self.text(as_text(renderable))

    def check(self) -> None:
        """Raises if the file has not taken everything."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        if self._file:
            self._file.close()
