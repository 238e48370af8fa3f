"""What mpirun, srun and their kin tell a rank about its job."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from uncore_plugin.machine.sysfs import read_optional

_HYDRA, _SLURM = "MPI_LOCALNRANKS", "SLURM_STEP_NUM_TASKS"
# The variables with the job's and the node's number of ranks, and with this one's number.
# An mpirun inside a Slurm job comes before Slurm.
_VARIABLES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_RANK"),
    (_HYDRA, _HYDRA, "PMI_RANK"),
    ("PALS_LOCAL_SIZE", "PALS_LOCAL_SIZE", "PALS_RANKID"),
    (_SLURM, "", "SLURM_PROCID"),
)
_JOB_NAMES = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME", "PALS_APID", "SLURM_JOB_ID", "SLURM_STEP_ID")


class Launch(NamedTuple):
    job: str
    local_ranks: int | None
    rank: str
    """This one's number in the job, or empty."""


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    """None unless this process is one of several ranks on its node."""
    for size, local_size, rank in _VARIABLES:
        if environment.get(size, "").isdecimal():
            local = environment.get(local_size, "")
            ranks = int(local) if local.isdecimal() else _slurm_local_ranks(environment)
            if int(environment[size]) == 1 or ranks == 1 or (size == _SLURM and _is_typed_in_srun(environment)):
                return None
            names = [environment.get(name, "") for name in _JOB_NAMES]
            if size == _HYDRA:
                from uncore_plugin.record.peers import hydra_proxy

                names.append(hydra_proxy(environment))
            return Launch(" ".join(names), ranks, environment.get(rank, ""))
    return None


def rank_in_job(environment: Mapping[str, str]) -> str:
    """Also where it is its node's only rank. Empty if no launcher started this process."""
    for size, _, rank in _VARIABLES:
        if environment.get(size, "").isdecimal():
            return environment.get(rank, "")
    return ""


def default_output(environment: Mapping[str, str]) -> str:
    """A trace's folder. Nodes and job steps that start in the same second may share a file system."""
    found = next((each for each in _VARIABLES if environment.get(each[0], "").isdecimal()), None)
    if not found:
        return "uncore-trace-{DATE}"
    size, local_size, _ = found
    if size == _SLURM:
        step = f"{environment.get('SLURM_JOB_ID', '')}.{environment.get('SLURM_STEP_ID', '')}"
        if environment.get("SLURM_STEP_NUM_NODES", "1") == "1" or _is_typed_in_srun(environment):
            return f"uncore-trace-{{DATE}}-{step}"
        return f"uncore-trace-{{DATE}}-{step}-{{HOSTNAME}}"
    ranks = environment.get("PMI_SIZE" if size == local_size else size)
    return "uncore-trace-{DATE}" if ranks == environment.get(local_size) else "uncore-trace-{DATE}-{HOSTNAME}"


def signals_the_whole_step(sender: int, environment: Mapping[str, str]) -> bool:
    """Slurm signals every process of a step of srun. Of a batch script it may signal the first alone."""
    return _SLURM in environment and (read_optional(Path(f"/proc/{sender}/comm")) or "").startswith("slurmstepd")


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
