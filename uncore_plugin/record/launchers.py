"""What mpirun, srun and their kin tell a rank about its job."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from uncore_plugin.machine.sysfs import read_optional

_JOB_NAMES = (
    "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME", "MPIRUN_ID", "PALS_APID", "FLUX_JOB_ID", "FLUX_URI",
    "SLURM_JOB_ID", "SLURM_STEP_ID",
)  # fmt: skip
"""Together they tell a job's ranks from all other processes on their node."""
_BATCH_JOB_IDS = ("FLUX_JOB_ID", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")


class Launcher(NamedTuple):
    """A row of launchers.txt. All but `name` are names of environment variables."""

    name: str
    present: str
    size: str
    local_size: str
    rank: str
    local_rank: str


LAUNCHERS = [
    Launcher(*line.split())
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines()
    if not line.startswith("#")
]


class Launch(NamedTuple):
    job: str
    local_ranks: int | None
    """How many ranks this node has, if the launcher says so."""
    rank: str
    """This one's number in the job, or empty."""


def _number(environment: Mapping[str, str], variable: str) -> int | None:
    text = environment.get(variable, "")
    return int(text) if text.isdecimal() else None


def _launcher(environment: Mapping[str, str]) -> Launcher | None:
    return next((each for each in LAUNCHERS if _number(environment, each.present) is not None), None)


def _local_ranks(launcher: Launcher, environment: Mapping[str, str]) -> int | None:
    if launcher.name == "slurm":
        return _slurm_local_ranks(environment)
    if launcher.name == "flux":
        # Flux gives the job's ranks and nodes. Each node has a rank, but the rest may be spread in any way.
        size, nodes = _number(environment, launcher.size), _number(environment, "FLUX_JOB_NNODES")
        return size if nodes == 1 else 1 if nodes == size else None
    return _number(environment, launcher.local_size)


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    """None unless this process is one of several ranks on its node."""
    if not (launcher := _launcher(environment)):
        return None
    ranks = _local_ranks(launcher, environment)
    is_alone = _number(environment, launcher.present) == 1 or ranks == 1
    if is_alone or (launcher.name == "slurm" and _is_typed_in_srun(environment)):
        return None
    names = [environment.get(name, "") for name in _JOB_NAMES]
    if launcher.name == "hydra":
        from uncore_plugin.record.peers import hydra_proxy

        names.append(hydra_proxy(environment))
    return Launch(" ".join(names), ranks, environment.get(launcher.rank, ""))


def flux_tasks_alive(environment: Mapping[str, str]) -> set[str] | None:
    """The ranks of this Flux job that have a process on this node now. None unless Flux's shell started this one."""
    if "FLUX_JOB_ID" not in environment or read_optional(Path(f"/proc/{os.getppid()}/comm")) != "flux-shell":
        return None
    children = read_optional(Path(f"/proc/{os.getppid()}/task/{os.getppid()}/children")) or ""
    found: set[str] = set()
    for child in children.split():
        with suppress(OSError):
            variables = Path(f"/proc/{child}/environ").read_bytes()
            found.update(rank.decode() for rank in re.findall(rb"(?:^|\0)FLUX_TASK_RANK=(\d+)", variables))
    return found or None


def rank_in_job(environment: Mapping[str, str]) -> str:
    """Also where it is its node's only rank. Empty if no launcher started this process."""
    launcher = _launcher(environment)
    return environment.get(launcher.rank, "") if launcher else ""


def batch_job_id(environment: Mapping[str, str]) -> str:
    """What the scheduler calls the job, which is the same on all its nodes. Empty outside a job."""
    return next(filter(None, map(environment.get, _BATCH_JOB_IDS)), "")


def default_output(environment: Mapping[str, str]) -> str:
    """A trace's folder. Nodes and job steps that start in the same second may share a file system."""
    if not (launcher := _launcher(environment)):
        return "uncore-trace-{DATE}"
    if launcher.name == "slurm":
        job = f"-{environment.get('SLURM_JOB_ID', '')}.{environment.get('SLURM_STEP_ID', '')}"
        has_one_node = environment.get("SLURM_STEP_NUM_NODES", "1") == "1" or _is_typed_in_srun(environment)
    else:
        job = f"-{environment.get('FLUX_JOB_ID', '')}" if launcher.name == "flux" else ""
        has_one_node = _number(environment, launcher.size) == (_local_ranks(launcher, environment) or 0)
    return f"uncore-trace-{{DATE}}{job}{'' if has_one_node else '-{HOSTNAME}'}"


def signals_the_whole_step(sender: int, environment: Mapping[str, str]) -> bool:
    """Slurm signals every process of a step of srun. Of a batch script it may signal the first alone."""
    is_in_step = "SLURM_STEP_NUM_TASKS" in environment
    return is_in_step and (read_optional(Path(f"/proc/{sender}/comm")) or "").startswith("slurmstepd")


def _is_typed_in_srun(environment: Mapping[str, str]) -> bool:
    """Whether the shell of `srun --pty` started this. It is task 0, and the other tasks' shells ended at once.

    The variable is also set if the task is no shell, and a further srun inherits it. But only the shell has a terminal
    and puts its commands into process groups of their own.
    """
    if "SLURM_PTY_PORT" not in environment or environment.get("SLURM_PROCID", "0") != "0":
        return False
    task = (read_optional(Path(f"/proc/{environment.get('SLURM_TASK_PID')}/stat")) or "").rpartition(")")[2].split()
    return not task or (int(task[2]) != os.getpgrp() and int(task[4]) != 0)


def _slurm_local_ranks(environment: Mapping[str, str]) -> int | None:
    """Slurm lists the tasks of each node as in `4(x2),3`."""
    node = environment.get("SLURM_NODEID", "")
    index = int(node) if node.isdecimal() else -1
    for tasks, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", environment.get("SLURM_STEP_TASKS_PER_NODE", "")):
        if 0 <= index < int(repeats or 1):
            return int(tasks)
        index -= int(repeats or 1)
    return None
