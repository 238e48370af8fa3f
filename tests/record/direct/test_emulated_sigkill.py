"""A recording that is killed leaves no register of the emulated Xeon programmed."""

import pytest

from support import xeon_vm


@pytest.mark.xeon_vm
def test_the_guard_restores_after_sigkill(tmp_path):
    script = """
        control() { dd if=/dev/cpu/0/msr bs=8 count=1 skip=$((0xe01)) iflag=skip_bytes status=none | od -An -tx8; }
        uncore-trace record --freeze -e uncore_cbox/event=0x35,umask=0x1,filter_opc=0x182/ -M memory -I 100ms -o t &
        until [ -e t/.uncore-trace-draft-*/traces ]; do sleep 0.1; done
        control; kill -9 $!
        until [ ! -e /run/uncore-trace/registers.json ]; do sleep 0.1; done
        control; sleep 1
    """
    run = xeon_vm(tmp_path, script)
    assert [int(value, 16) for value in run.stdout.split()] == [0x400135, 0] and run.leftovers == ""
    assert "the recording was killed, and its registers have been put back" in run.stderr
