"""Each way to install works outside the checkout: demo, recording, profile, markers, and the Score-P plugin."""

import os
import shutil
import subprocess
import sys

import pytest

import support
from engine_support import samples
from support import TESTS

pytestmark = pytest.mark.system_wide

CHECKOUT = TESTS.parent
# Optimising three more times would take minutes, and shows nothing more.
ENVIRONMENT = {"PATH": os.defpath, "SKBUILD_CMAKE_BUILD_TYPE": "None"} | {
    name: value
    for name, value in os.environ.items()
    if name.upper().startswith(("PIP_", "HOME", "SSL_", "HTTP", "NO_PROXY"))
}


def run(*command, **options):
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def requirement_for(source, folder):
    if source == "git":
        if not (shutil.which("git") and (CHECKOUT / ".git").exists()):
            pytest.skip("this is no git checkout")
        return f"git+file://{CHECKOUT}"
    if source == "wheel from the checkout":  # of the objects that `make dev` has compiled
        command = [sys.executable, "-m", "build", "--wheel", "-nx", "-Cbuild-dir=build", "--outdir", folder, CHECKOUT]
        subprocess.run(command, env=support.ENVIRONMENT, check=True)
    else:
        run(sys.executable, "-m", "build", *(["--sdist"] if source == "sdist" else []), "--outdir", folder, CHECKOUT)
    return next(folder.glob("*.tar.gz" if source == "sdist" else "*.whl"))


@pytest.mark.parametrize(
    "source",
    [
        "wheel from the checkout",
        *(pytest.param(each, marks=pytest.mark.long) for each in ("wheel from the sdist", "sdist", "git")),
    ],
)
def test_an_installation_works_by_itself(tmp_path, source):
    requirement = requirement_for(source, tmp_path / "dist")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = (sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python")
    run(*pip, "install", "--no-compile", requirement)
    run("cc", TESTS / "scorep" / "host.c", "-o", tmp_path / "host", "-ldl", "-pthread")
    shutil.copy(TESTS / "record" / "markers" / "programs" / "cases.c", tmp_path)
    script = """
        exec 2>&1
        PATH=$PWD/venv/bin:$PATH
        uncore-trace demo -o demo
        uncore-trace record -e page-faults -o real -- true
        cc cases.c -o cases -pthread $(uncore-trace config --cflags --libs)
        uncore-trace stat -m -e page-faults -- ./cases work
        uncore-trace profile -e page-faults -o profiled -- python -c 'sum(range(10**7))'
        eval "$(uncore-trace env -e page-faults)"
        ./host sleep=50
        echo "library $LD_LIBRARY_PATH"
    """
    printed = run("bash", "-euc", script, cwd=tmp_path)
    assert "stencil" in printed and "stencil" in (tmp_path / "demo/report.html").read_text()
    assert sum(points[-1][1] for points in samples(tmp_path / "real").values()) > 0
    assert "Own functions by " in printed and (tmp_path / "profiled/report.html").exists()
    assert "Counts per unit of work" in printed and "left out" not in printed
    assert "\nsample" in printed and f"library {tmp_path}/venv/" in printed
