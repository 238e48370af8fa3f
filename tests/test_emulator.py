"""xeon-vm boots again after a bad boot, and never hides a failure of the command that way."""

import shutil

import pytest

from support import ENVIRONMENT, xeon_vm

pytestmark = [pytest.mark.xeon_vm, pytest.mark.long]


def test_a_boot_that_stalls_is_repeated(tmp_path, monkeypatch):
    xeon_vm(tmp_path / "first", "true")  # installs QEMU
    qemu = tmp_path / "qemu-system-x86_64"
    qemu.write_text(
        f'#!/bin/sh\nmkdir {tmp_path}/stalled 2>/dev/null && stall=-S\nexec {shutil.which(qemu.name)} $stall "$@"\n'
    )
    qemu.chmod(0o755)
    monkeypatch.setitem(ENVIRONMENT, "PATH", f"{tmp_path}:{ENVIRONMENT['PATH']}")
    run = xeon_vm(tmp_path / "out", "echo ran")
    assert run.stdout == "ran\n" and (run.out / "failed-boot-1.log").exists()


@pytest.mark.parametrize(
    ("mishap", "words"), [("echo c >/proc/sysrq-trigger", "Kernel panic"), ("sleep 1000", "no end after 30 s")]
)
def test_a_command_that_has_begun_is_not_repeated(tmp_path, mishap, words):
    with pytest.raises(AssertionError, match=words):
        xeon_vm(tmp_path, f"echo ran >>runs; sync; {mishap}", "--timeout", "30")
    assert (tmp_path / "runs").read_text() == "ran\n"
