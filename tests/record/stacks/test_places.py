"""Finding the files that a process has mapped."""

import os
import shutil
import subprocess

from uncore_plugin.record.stacks import places


def test_a_program_that_ends_while_its_file_is_being_opened_keeps_its_names(monkeypatch):
    path, module = os.path.realpath(shutil.which("sleep")), places.Module
    with subprocess.Popen([path, "60"]) as process:

        def opened_after_the_end(*arguments, **options):
            process.kill()
            process.wait()
            return module(*arguments, **options)

        table = places.PlaceTable()
        with monkeypatch.context() as patch:
            patch.setattr(places, "Module", opened_after_the_end)
            number = table.file(process.pid, path)
    assert table.module(number).build_id == module(path).build_id != b""
    table.close()
