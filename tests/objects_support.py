"""Programs whose arrays have known page faults, and what a report says of their objects."""

import subprocess
from pathlib import Path

from pytest import approx

from analysis_support import report
from scenarios import summed
from stacks_support import sample
from support import TESTS

PROGRAMS = TESTS / "record" / "objects" / "programs"
DOCS = TESTS.parent / "docs"


def compiled(folder, compiler, source, *flags, ahead=()):
    program = folder / Path(source).stem
    command = [compiler, "-O2", "-g", "-pthread", *ahead, PROGRAMS / source, *flags, "-o", program]
    subprocess.run(command, cwd=folder, check=True)
    return program


def with_objects(folder, *command, flags=(), **options):
    return sample(folder, *command, flags=("--objects", *flags), **options)


def pages_in(printed):
    return {name: int(pages) for name, pages in (line.rsplit(maxsplit=1) for line in printed.splitlines())}


def faults_by_object(trace, *words):
    return summed(report(trace, "--by", "object", *words)["regions"], "estimate")


def assert_faults(trace, printed):
    """The program has printed each object's name and pages."""
    truth, found = pages_in(printed), faults_by_object(trace)
    assert truth and {name: found[name] for name in truth} == approx(truth, rel=0.02)


def objects_in(found):
    return {row["object"]: row for row in found["objects"]}


def findings_in(found, kind):
    return {each["region"]: each["text"] for each in found["findings"] if each["kind"] == kind}
