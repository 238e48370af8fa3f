"""The commands that belong to no larger area, and the manual's agreement with the command line."""

import json
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

from support import ENVIRONMENT, TESTS, uncore_trace
from uncore_plugin.cli.main import COMMANDS

PAGES = [TESTS.parent / "README.md", *sorted((TESTS.parent / "docs").glob("*.md"))]


def test_version():
    assert uncore_trace("--version").stdout == f"uncore-trace {version('uncore-trace')}\n"


def test_demo_finds_the_rates_that_its_phases_set(tmp_path):
    printed = uncore_trace("demo", "-o", tmp_path).stdout
    assert re.search(r"memory_bandwidth .* GB/s .* GB/s\n", printed) and "simulator" in printed
    report = json.loads(uncore_trace("report", "--json", tmp_path).stdout)
    regions = report["regions"]
    reads = {(row["region"], row["package"]): row for row in regions if "read" in row["series"]}
    for package in (0, 1):
        stencil, barrier = reads["stencil", package], reads["barrier", package]
        assert barrier["estimate"] < 0.05 * stencil["estimate"]
    seconds = next(row["exclusive_s"] for row in report["region_times"] if row["region"] == "stencil")
    assert reads["stencil", 0]["estimate"] + reads["stencil", 1]["estimate"] == pytest.approx(19e9 * seconds, rel=0.1)
    assert reads["initialize", 0]["estimate"] > 10 * reads["initialize", 1]["estimate"]
    assert "--force" in uncore_trace("demo", "-o", tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [("re", "record"), ("record --fre", "--freeze"), ("stat -M mem", "memory"), ("list --chip ice", "icelake-sp")],
)
def test_bash_completion(line, expected):
    script = f"""
        eval "$(uncore-trace completion bash)"
        COMP_WORDS=(uncore-trace {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        $(complete -p uncore-trace | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        echo "${{COMPREPLY[@]}}"
    """
    assert expected in subprocess.check_output(["bash", "-c", script], env=ENVIRONMENT, text=True).split()


def test_recording_imports_nothing_heavy(tmp_path):
    words = ["record", "--simulate", "haswell-ep", "-o", str(tmp_path), "--duration", "1ms"]
    script = f"import sys; from uncore_plugin.cli.main import main; main({words}); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "uncore_plugin.record.recording" in modules and not modules & {"numpy", "otf2", "rich"}


def test_the_manual_shows_only_flags_that_exist():
    known = {name: set(re.findall(r"--[\w-]+", uncore_trace(name, "--help").stdout)) for name in COMMANDS}
    calls = [
        found for page in PAGES for found in re.findall(r"uncore-trace ([a-z]+)((?: [^\s`|#]+)*)", page.read_text())
    ]
    calls = [(name, rest.split(" -- ")[0]) for name, rest in calls if name in COMMANDS]
    assert len(calls) > 20
    for name, rest in calls:
        assert set(re.findall(r"--[\w-]+", rest)) <= known[name], f"uncore-trace {name}{rest}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual_has_no_dead_link(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
