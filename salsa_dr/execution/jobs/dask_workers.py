"""Dask workers as batch jobs, kept by dask-jobqueue, with credentials that only the owner has."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dask_jobqueue.core import Job
from distributed import Security
from distributed.core import Status

from salsa_dr.errors import InputError
from salsa_dr.execution.dask_clusters import LOOPBACK, SETTINGS, as_variables, tls_settings
from salsa_dr.execution.jobs.script import write_script
from salsa_dr.execution.jobs.system import Request, System


@contextmanager
def credentials(parent: Path) -> Iterator[Path]:
    """Keep a new certificate and key in a private folder under `parent`, which all nodes see."""
    security = Security.temporary()
    with tempfile.TemporaryDirectory(prefix=".tls-", dir=parent) as folder:
        for name, text in [("cert", security.tls_worker_cert), ("key", security.tls_worker_key)]:
            path = Path(folder, f"{name}.pem")
            with open(path, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(text)
        yield Path(folder)


def cluster_settings(folder: Path) -> dict[str, object]:
    """Return Dask's settings for every process of the cluster whose credentials are in `folder`."""
    return SETTINGS | tls_settings(folder / "cert.pem", folder / "cert.pem", folder / "key.pem")


def worker_request(system: System) -> Request:
    """Return what each worker job asks for."""
    config = system.config
    return Request(f"{config.name}-worker", config.cores, config.memory, resumable=False)


def worker_script(system: System, scheduler: str, name: str, folder: Path) -> str:
    """Return the script of a job that runs one worker process, with a thread for each core."""
    config = system.config
    command = [
        *(config.python, "-P", "-m", "distributed.cli.dask_worker", scheduler),
        *(f"--name={name}", f"--nthreads={config.cores}", "--no-nanny"),
        "--memory-limit=0",  # The executor keeps to its own budget.
        "--death-timeout=60",
        *("--protocol=tls", "--no-dashboard", f"--dashboard-address={LOOPBACK}"),
        *([f"--interface={config.interface}"] if config.interface else []),
    ]
    variables = as_variables(cluster_settings(folder))
    return write_script(system, worker_request(system), command, variables)


class WorkerJob(Job):
    """A worker job with our script: dask-jobqueue's own would pass paths to the shell unquoted."""

    config_name: Any = "slurm"  # Its defaults go only into the script that we replace.
    job_id: Any

    def __init__(
        self, scheduler: str, name: str, system: System, folder: Path, **_: object
    ) -> None:
        super().__init__(scheduler, name, cores=system.config.cores, memory="1GB", processes=1)
        self.system, self.folder = system, folder
        self.cancel_command = system.cancel_command  # type: ignore[assignment]

    def job_script(self) -> str:
        return worker_script(self.system, self.scheduler, self.name, self.folder)

    async def start(self) -> None:
        try:
            self.job_id = await asyncio.to_thread(self.system.submit, self.job_script())
            log = self.system.log(worker_request(self.system), self.job_id)
            print(f"Submitted worker job {self.job_id}; its log is {log}", file=sys.stderr)
        except InputError as error:
            # A limit on a user's jobs may refuse some workers; the others can do the work.
            print(f"One worker fewer: {error}", file=sys.stderr)
        self.status = Status.running

    async def close(self) -> None:
        self.status = Status.closed  # Dask insists on this, and dask-jobqueue leaves it out.
        await super().close()

    def active(self) -> bool:
        """Say whether the job is still queued or running."""
        return self.job_id is not None and self.system.state(self.job_id).active
