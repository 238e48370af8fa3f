"""docs/python.md: its examples run, it names the whole interface, and types reach the caller."""

import inspect
import re
import subprocess
import sys

import pytest

from support import TESTS
from uncore_plugin import AddressProfile, Counters, Reading, Session

PAGE = (TESTS.parent / "docs" / "python.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
PRINTED = ["solve memory_read_bytes 0 ", "[2]", "ThreadPoolExecutor-0_0 ", "+0x", "'memory_read_bytes [package 1]'"]


@pytest.mark.parametrize(("example", "printed"), list(zip(EXAMPLES, PRINTED, strict=True)), ids=range(len(PRINTED)))
def test_an_example_runs(tmp_path, example, printed):
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert printed in done.stdout


@pytest.mark.long
def test_a_decorated_function_keeps_its_type(tmp_path):
    program = """
from uncore_plugin import Session
session = Session()
@session.region("a")
def named(size: int) -> int: return size
@session.region
def bare(size: int) -> int: return size
named("x")
bare("x")
session.read()["a"] + 1
"""
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    said = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True).stdout
    assert re.findall(r"program.py:(\d+): error", said) == ["8", "9", "10"], said


@pytest.mark.parametrize("public", [Session, Counters, Reading, AddressProfile])
def test_every_member_and_argument_is_on_the_page(public):
    names = [name for name in vars(public) if not name.startswith("_")]
    names += inspect.signature(public).parameters if public is not Reading else []
    assert [name for name in names if not re.search(rf"`{name}\b", PAGE)] == []
