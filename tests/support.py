"""What tests share: the real command, the emulated Xeon, and other people's files."""

import compileall
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from runpy import run_path

import pytest

TESTS = Path(__file__).parent
SHARED_DATA = TESTS.parent.parent / "shared" / "data"
BIN = Path(sys.executable).parent
UNPACKED = BIN.parent / "debian"
"""Where `make test-all` unpacks Slurm, MPICH and Prometheus."""
ENVIRONMENT = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)} on PATH")


def mpirun(*words, bind_to="none"):
    """Open MPI's command line, for root too and for more ranks than cores."""
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", bind_to, *map(str, words)]


def uncore_trace(*words, status=0, env=None, **options):
    """Run the installed command, and check its exit status."""
    command = [BIN / "uncore-trace", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, env={**ENVIRONMENT, **(env or {})}, **options)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def unpack_sysfs(name, folder):
    """The root folder of one of the real sysfs trees."""
    (archive,) = (SHARED_DATA / "sysfs").glob(f"{name}*.tar.*")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return next(path for path in (folder, *folder.iterdir()) if (path / "sys").is_dir())


def has_core_pmu():
    if not shutil.which("perf"):
        return False
    said = subprocess.run(["perf", "stat", "-x,", "-e", "instructions:u", "true"], capture_output=True, text=True)
    return any(line[:1].isdigit() and line[0] != "0" for line in said.stderr.splitlines())


def why_no_xeon_vm():
    if platform.machine() != "x86_64":
        return "the emulated Xeon runs the host's programs, so it needs an x86-64 host"
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "xeon-vm"
    if not any(cache.glob("*/initramfs*")) and (os.geteuid() != 0 or not Path("/etc/debian_version").exists()):
        return "building the emulated Xeon's guest needs root on Debian"
    return None


@dataclass
class VmRun:
    out: Path
    stdout: str
    stderr: str

    @property
    def leftovers(self):
        return (self.out / "leftovers.log").read_text()

    @property
    def writes(self):
        """Every register write: package, box, address, value."""
        lines = map(str.split, (self.out / "writes.log").read_text().splitlines())
        return [(int(package), box, int(address, 16), int(value, 16)) for package, box, address, value in lines]


def xeon_vm(out, script, *options):
    """Run a bash script in `out` on the emulated Xeon. Booting is slow, so put many checks into one script."""
    compileall.compile_dir(TESTS.parent / "uncore_plugin", quiet=1)  # the guest cannot store bytecode
    command = [sys.executable, TESTS / "xeon-vm" / "xeon-vm", "--out", out, *options, "--", "bash", "-euc", script]
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return VmRun(Path(out), done.stdout, done.stderr)


_model = run_path(str(TESTS / "xeon-vm" / "model.py"))


def emulated_rate(package, box, instances, control, filters=0):
    """Events a second, by the emulator's formula, summed over the numbered boxes of one type."""
    filters &= _model["filter_mask"](box, control)
    return sum(_model["events_per_second"](package, instance, control, filters) for instance in instances)
