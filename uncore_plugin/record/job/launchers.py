"""What mpirun, srun and their kin tell a rank about its job."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

# The variables with the job's and the node's number of ranks. An mpirun inside a Slurm job comes before Slurm.
_SIZES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("MPI_LOCALNRANKS", "MPI_LOCALNRANKS"),
    ("PALS_LOCAL_SIZE", "PALS_LOCAL_SIZE"),
    ("SLURM_STEP_NUM_TASKS", ""),
)
_JOB_NAMES = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME", "PALS_APID", "SLURM_JOB_ID", "SLURM_STEP_ID")


class Launch(NamedTuple):
    job: str
    local_ranks: int | None


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    """None unless this process is one of several ranks on its node."""
    for size, local_size in _SIZES:
        if environment.get(size, "").isdecimal():
            local = environment.get(local_size, "")
            ranks = int(local) if local.isdecimal() else _slurm_local_ranks(environment)
            if int(environment[size]) == 1 or ranks == 1:
                return None
            return Launch(" ".join(environment.get(name, "") for name in _JOB_NAMES), ranks)
    return None


def _slurm_local_ranks(environment: Mapping[str, str]) -> int | None:
    """Slurm lists the tasks of each node as in `4(x2),3`."""
    node = environment.get("SLURM_NODEID", "")
    index = int(node) if node.isdecimal() else -1
    for tasks, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", environment.get("SLURM_STEP_TASKS_PER_NODE", "")):
        if 0 <= index < int(repeats or 1):
            return int(tasks)
        index -= int(repeats or 1)
    return None
