"""The cores and memory that this process may use, and what an MPI launcher says of it."""

import os
from functools import cache
from pathlib import Path

import psutil

from salsa_dr.errors import InputError

# The variables with the number of tasks and with this one's. An mpiexec inside a job step comes
# before Slurm. PMI is that of MPICH, Intel MPI and Cray's launcher.
_LAUNCHERS = {
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_SIZE": "MV2_COMM_WORLD_RANK",
    "PMI_SIZE": "PMI_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}
#: What a launcher tells its tasks, which must not pass from such a task to a job that it submits.
LAUNCHER_VARIABLES = (
    *(name for pair in list(_LAUNCHERS.items())[:-1] for name in pair),
    *("PMI_FD", "PMI_PORT", "PMI_ID", "PMI_JOBID", "PMIX_RANK", "PMIX_NAMESPACE"),
)


def _launched() -> tuple[int, int]:
    names = list(_LAUNCHERS)
    # The shell of `srun --pty` is one task of its step, and what is typed there runs once.
    if "SLURM_PTY_PORT" in os.environ and psutil.Process().terminal():
        names = names[:2]
    for name in names:
        if name in os.environ:
            return int(os.environ[name]), int(os.environ.get(_LAUNCHERS[name], 0))
    return 1, 0


def launcher_tasks() -> int:
    """Return how many copies of this program were started together."""
    return _launched()[0]


def launcher_rank() -> int:
    return _launched()[1]


def allowed_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def core_count() -> int:
    """Return the cores to use: those allowed, within a container's quota or a job's grant."""
    cores = _usable_cores(allowed_cores())
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK") or cores))


@cache
def _usable_cores(allowed: frozenset[int]) -> int:
    """Ask once for each set of cores: reading the quota takes as long as a small transform."""
    from joblib import cpu_count

    return int(cpu_count())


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


def require_disk(path: str, needed: int, what: str, remedy: str) -> None:
    """Refuse, before any work, files that a local folder has no room for. Those in it count."""
    if "://" in path:
        return
    os.makedirs(path, exist_ok=True)
    written = sum(file.stat().st_size for file in Path(path).rglob("*"))
    if needed > (room := psutil.disk_usage(path).free + written):
        raise InputError(
            f"{what} would take {needed / 2**30:,.1f} GiB in {path}, but there is room for "
            f"{room / 2**30:,.1f} GiB. {remedy}"
        )
