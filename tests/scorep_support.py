"""Drives the Score-P plugin: through tests/scorep/host.c under AddressSanitizer, or under a real Score-P."""

import atexit
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

import pytest

from support import ENVIRONMENT, TESTS

INSTALLED = Path(sysconfig.get_path("platlib"), "uncore_plugin", "lib")
PLUGINS = ("uncore_plugin", "upe_plugin")
TICKS_PER_S = 2.5e9
OWN_STATUS = 7
CLEAN = {
    name: value
    for name, value in ENVIRONMENT.items()
    if not name.startswith(("SCOREP_", "UNCORE_", "UPE_", "LO2S_", "SLURM_", "OMPI_"))
}
TRACING = {"SCOREP_ENABLE_PROFILING": "false", "SCOREP_ENABLE_TRACING": "true"}
SANITIZE = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@cache
def build_folder():
    folder = Path(tempfile.mkdtemp(prefix="uncore-trace-host-"))
    atexit.register(shutil.rmtree, folder)
    return folder


def compile_c(output, *words):
    command = ["gcc", "-Wall", "-Wextra", "-Werror", *words, "-o", build_folder() / output, "-ldl", "-pthread"]
    subprocess.run(command, check=True)
    return build_folder() / output


@cache
def host():
    return compile_c("host", *SANITIZE, TESTS / "scorep" / "host.c")


@cache
def sanitized(plugin):
    """The folder of a library that was built with the sanitizers."""
    python = "python{}.{}".format(*sys.version_info)
    options = ["-shared", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE", f"-DPLUGIN={plugin}"]
    options.append(f"-I{TESTS.parent}/build/generated")  # launchers.h, from `make dev`
    sources = sorted((TESTS.parent / "scorep_glue").glob("*.c"))
    return compile_c(f"lib{plugin}.so", *SANITIZE, *options, f'-DPYTHON_NAME="{python}"', *sources).parent


@cache
def scorep_application(mpi=False, source="application.c", flags=("--user", "--nocompiler"), openmp=False):
    """The path of a program of tests/scorep, instrumented by a real Score-P. Without one the test is skipped."""
    for tool in ("scorep", "mpicc") if mpi else ("scorep",):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not on PATH")
    program = build_folder() / f"{Path(source).stem}-{'parallel' if mpi else 'serial'}"
    compiler = ["mpicc", "-DWITH_MPI"] if mpi else ["gcc", *["-fopenmp"] * openmp]
    command = ["scorep", *flags, *compiler, TESTS / "scorep" / source, "-o", program]
    subprocess.run(command, check=True, cwd=build_folder())
    return str(program)


def job(selection, plugin="uncore_plugin", **variables):
    """A job script's environment. A value of None leaves the variable out."""
    environment = {
        **CLEAN,
        **TRACING,
        "LD_LIBRARY_PATH": sanitized(plugin),
        "UNCORE_PYTHON": sys.executable,
        "SCOREP_METRIC_PLUGINS": plugin,
        f"SCOREP_METRIC_{plugin.upper()}": selection,
        **variables,
    }
    return {name: str(value) for name, value in environment.items() if value is not None}


def slope(samples):
    """The median over long stretches, as on a busy machine one sample's stamp can be far from its reading."""
    stretches = zip(samples, samples[len(samples) // 2 :], strict=False)
    return median((last - first) / (end - start) for (start, first), (end, last) in stretches)


@dataclass
class Metric:
    description: str
    unit: str
    mode: int
    value_type: int
    base: int
    exponent: int


class Run:
    """What the host printed."""

    def __init__(self, status, stdout, stderr):
        assert not any(sign in stderr for sign in ("Sanitizer", "runtime error", "Traceback", "Assertion")), stderr
        self.status, self.stderr, self.lines = status, stderr, stdout.splitlines()
        self.metrics, self.marks, self.samples, self.values = {}, {}, defaultdict(list), defaultdict(dict)
        for kind, *fields in (line.split("\t") for line in self.lines):
            if kind == "metric":
                self.metrics[fields[0]] = Metric(*fields[1:3], *map(int, fields[3:]))
            elif kind == "mark":
                self.marks[fields[0]] = int(fields[1])
            elif kind == "sample":
                self.samples[fields[0]].append((int(fields[1]), int(fields[2])))
            elif kind == "value":
                self.values[fields[0]][fields[1]] = int(fields[2])

    @property
    def messages(self):
        return self.stderr.split("uncore-trace: ")[1:]

    def rate(self, name):
        return slope(self.samples[name]) * TICKS_PER_S


def run_host(folder, environment, *steps, before=()):
    command = [*before, host(), *steps, f"exit={OWN_STATUS}"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, errors="replace", input="")
    return Run(done.returncode, done.stdout, done.stderr)


class Running:
    """A program that stops at each `pause` until the test lets it go on."""

    def __init__(self, command, folder, environment, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes, **options)
        self.seen = ""

    def wait_for_pause(self):
        for line in self.process.stdout:
            self.seen += line
            if line == "paused\n":
                return self
        raise AssertionError(self.process.stderr.read())

    def resume(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def finish(self):
        self.process.stdin.close()
        stdout, stderr = self.process.stdout.read(), self.process.stderr.read()
        return Run(self.process.wait(), self.seen + stdout, stderr)


@contextmanager
def running(command, folder, environment, **options):
    program = Running(command, folder, environment, **options)
    with program.process:
        try:
            yield program
        finally:
            program.process.kill()


def running_host(folder, environment, *steps, before=(), **options):
    return running([*before, host(), *steps, f"exit={OWN_STATUS}"], folder, environment, **options)


def helpers(folder):
    """The helpers of applications that were started in `folder`."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(f"folder={folder}") in (process / "cmdline").read_bytes().split(b"\0"):
                found[int(process.name)] = int((process / "stat").read_text().rpartition(")")[2].split()[1])
    return [pid for pid, parent in found.items() if parent not in found]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def counting_python(folder):
    """An interpreter that adds a line to a log each time it starts."""
    script, log = folder / "python", folder / "starts"
    script.write_text(f'#!/bin/sh\necho >> "{log}"\nexec "{sys.executable}" "$@"\n')
    script.chmod(0o755)
    return script, log


@dataclass
class Trace:
    members: dict
    samples: dict
    """By member: seconds and raw value."""
    regions: dict
    """By name: entry and exit, in seconds."""

    def rate(self, name):
        member = self.members[name]
        return slope(self.samples[name]) * (2, 10)[member.base.value] ** member.exponent


def read_with_otf2(folder):
    """A trace, as the format's own Python reader sees it."""
    import otf2

    samples, regions, entered = defaultdict(list), defaultdict(list), defaultdict(list)
    with otf2.reader.open(str(folder / "traces.otf2")) as trace:
        clock = trace.definitions.clock_properties
        for location, event in trace.events:
            seconds = (event.time - clock.global_offset) / clock.timer_resolution
            if isinstance(event, otf2.events.Metric):
                for member, value in zip(event.metric.members, event.values, strict=True):
                    samples[member.name].append((seconds, value))
            elif isinstance(event, otf2.events.Enter):
                entered[location].append(seconds)
            elif isinstance(event, otf2.events.Leave):
                regions[event.region.name].append((entered[location].pop(), seconds))
        return Trace({member.name: member for member in trace.definitions.metric_members}, samples, regions)


def increase_within(series, start, end):
    """Summed over `series`: the increase from the last sample before `start` to the first after `end`."""
    return sum(
        min(value for at, value in samples if at >= end) - max(value for at, value in samples if at <= start)
        for samples in series
    )
