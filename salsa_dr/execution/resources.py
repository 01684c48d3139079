"""The cores and memory that this process may use, and what an MPI launcher says of it."""

import os
from functools import cache
from pathlib import Path

import psutil

from salsa_dr.errors import InputError

# Set by Open MPI, by MPICH and its relatives, and by srun inside a job step.
_TASK_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_TASK_NUMBERS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")


def launcher_tasks() -> int:
    """Return how many copies of this program were started together."""
    return next((int(os.environ[name]) for name in _TASK_COUNTS if name in os.environ), 1)


def launcher_rank() -> int:
    if launcher_tasks() == 1:
        return 0
    return next((int(os.environ[name]) for name in _TASK_NUMBERS if name in os.environ), 0)


def allowed_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def core_count() -> int:
    """Return the cores to use: those allowed, within a container's quota or a job's grant."""
    from joblib import cpu_count

    granted = int(os.environ.get("SLURM_CPUS_PER_TASK", 0))
    return int(min(cpu_count(), granted) if granted else cpu_count())


@cache
def memory_size() -> int:
    """Return the machine's memory in bytes, or the limit of a job or container if that is less."""
    limits = [psutil.virtual_memory().total]
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                file = Path(f"/sys/fs/cgroup/{controllers}{folder}/{name}")
                if file.exists() and (text := file.read_text().strip()).isdigit():
                    limits.append(int(text))
    return int(min(limits))


def default_budget(sharers: int = 1) -> int:
    """Return the bytes of blocks that one of `sharers` processes on this machine may keep."""
    return memory_size() // 2 // sharers


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Refuse, before any work, what cannot fit in this machine's or this job's memory."""
    if needed > (size := memory_size()):
        raise InputError(
            f"{what} would take {needed / 2**30:,.1f} GiB, but there is {size / 2**30:,.1f} GiB "
            f"of memory. {remedy}"
        )
