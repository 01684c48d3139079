"""The program of a Dask job: start a scheduler, submit workers, and run the command on them.

Usage: python -m salsa_dr.execution.jobs.dask_driver CONFIG_AS_JSON COMMAND...
"""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import dask
from dask_jobqueue import JobQueueCluster
from distributed import Security

from salsa_dr.execution.dask_clusters import LOOPBACK, as_variables
from salsa_dr.execution.jobs.config import Config
from salsa_dr.execution.jobs.dask_workers import WorkerJob, cluster_settings, credentials
from salsa_dr.execution.jobs.following import pauses
from salsa_dr.execution.jobs.job import ADDRESS, SYSTEMS

# No nanny restarts a lost worker, so its job need not be kept for its return.
_REPLACE_AT_ONCE = {"distributed.deploy.lost-worker-timeout": "0s"}


async def drive(config: Config, command: list[str]) -> int:
    """Run `command` on a cluster that lasts as long as it does; return its exit status."""
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGUSR1):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)

    with (
        credentials(config.logs) as folder,
        dask.config.set(cluster_settings(folder) | _REPLACE_AT_ONCE),
    ):
        async with _cluster(config, folder) as cluster:
            command[command.index(ADDRESS)] = cluster.scheduler_address
            variables = os.environ | as_variables(cluster_settings(folder))
            process = await asyncio.create_subprocess_exec(*command, env=variables)
            ended = asyncio.create_task(process.wait())
            signalled = asyncio.create_task(signals.get())
            deserted = asyncio.create_task(_keep_workers(cluster, config.nodes))
            await asyncio.wait([ended, signalled, deserted], return_when=asyncio.FIRST_COMPLETED)
            if deserted.done():
                deserted.result()
                print("No worker job is left. Their logs give the cause.", file=sys.stderr)
                process.terminate()
                await ended
                return 1
            deserted.cancel()
            if signalled.done():
                with suppress(ProcessLookupError):
                    process.send_signal(signalled.result())
            status = await ended
            return status if status >= 0 else 128 - status


def _cluster(config: Config, folder: Path) -> JobQueueCluster:
    return JobQueueCluster(
        job_cls=WorkerJob,  # type: ignore[arg-type]
        system=SYSTEMS[config.system](config),
        folder=folder,
        name="worker",
        security=Security(),
        interface=config.interface,
        scheduler_options={"dashboard": False, "dashboard_address": LOOPBACK},
        asynchronous=True,
    )


async def _keep_workers(cluster: JobQueueCluster, count: int) -> None:
    """Submit worker jobs, and replace each worker that is lost. Return if none can ever come.

    A job that ends without having joined is not replaced: its successor would fail alike.
    """
    cluster.scale(count)
    misses = 0
    for pause in pauses():
        await asyncio.shield(cluster)  # Submits the jobs that are lacking.
        jobs = list(cluster.workers.values())
        hope = cluster.scheduler.workers or await asyncio.to_thread(
            any, map(WorkerJob.active, jobs)
        )
        # One miss may fall between the loss of the last worker and its replacement.
        misses = 0 if hope else misses + 1
        if misses == 2:
            return
        await asyncio.sleep(pause)


if __name__ == "__main__":
    sys.exit(asyncio.run(drive(Config(**json.loads(sys.argv[1])), sys.argv[2:])))
