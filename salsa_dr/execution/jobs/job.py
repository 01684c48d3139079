"""A command and a configuration, made into a job."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from salsa_dr.errors import InputError
from salsa_dr.execution.jobs.config import Config
from salsa_dr.execution.jobs.following import still_awaited
from salsa_dr.execution.jobs.local import Local
from salsa_dr.execution.jobs.pbs import PBS
from salsa_dr.execution.jobs.script import write_script
from salsa_dr.execution.jobs.slurm import Slurm
from salsa_dr.execution.jobs.system import Request, System
from salsa_dr.execution.selection import parse_memory

SYSTEMS: dict[str, type[System]] = {"slurm": Slurm, "pbs": PBS, "local": Local}
#: Stands for the address of a scheduler that the job has yet to start.
ADDRESS = "SCHEDULER-ADDRESS"
# Left alone, Open MPI binds a rank, and so all its threads, to a single core.
_UNBOUND = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}


@dataclass(frozen=True)
class Command:
    """A command of salsa-dr: its words (`fit gtm`), the arguments after them, and their values."""

    words: Sequence[str]
    arguments: Sequence[str]
    #: The engine options that the command takes, with None for those that the user left out.
    engine: Mapping[str, Any]


class Job:
    """A command that is ready to submit. Making one checks it, and changes nothing."""

    def __init__(self, config: Config, command: Command, after: Sequence[str] = ()) -> None:
        for job_id in after:
            if not re.fullmatch(r"\d[\w.@-]*", job_id):
                raise InputError(f"--after needs the id that submit printed, not {job_id!r}.")
        name = config.name or "-".join(["salsa", *command.words])
        config = config.model_copy(update={"name": name})
        if "backend" not in command.engine:
            # Such a command runs in one process, and further nodes would stand idle.
            single = {"backend": "threads", "nodes": 1, "ranks_per_node": 1, "scheduler": None}
            config = config.model_copy(update=single)
        self.config = config
        self.system = SYSTEMS[config.system](config)
        if config.starts_dask:
            cores = config.driver_cores or min(config.cores, 4)
            self.request = Request(name, cores, config.driver_memory or config.memory, after=after)
        else:
            self.request = Request(
                name, config.cores, config.memory, config.nodes, config.ranks_per_node, after
            )
        self._line, self._variables = self._launch(command)
        self.script = write_script(self.system, self.request, self._line, self._variables)

    def describe(self) -> str:
        """Return the script, followed by that of any worker jobs as a comment."""
        if not self.config.starts_dask:
            return self.script
        title = f"This job submits {self.config.nodes} of the following."
        lines = [title, "", *self._worker_script().splitlines()]
        return self.script + "\n" + "".join(f"# {line}".rstrip() + "\n" for line in lines)

    def submit(self) -> str:
        """Queue the job, and return its id."""
        logs = self.config.logs
        try:
            logs.mkdir(parents=True, exist_ok=True)
            if not os.access(logs, os.W_OK):
                raise PermissionError("Permission denied")
        except OSError as error:
            raise InputError(f"Cannot write logs in {logs}: {error}. Set 'logs'.") from error
        if self.config.starts_dask:
            self.system.check(self._worker_script())
        elif self.config.scheduler:
            self._check_scheduler(self.config.scheduler)
        request = replace(self.request, after=still_awaited(self.system, self.request.after))
        return self.system.submit(write_script(self.system, request, self._line, self._variables))

    def _launch(self, command: Command) -> tuple[list[str], dict[str, str]]:
        """Return the job's command line and the variables that it needs."""
        config, request = self.config, self.request
        python = [config.python, "-P", "-m"]
        options = self._engine_options(command.engine)
        line = [*python, "salsa_dr", *command.words, *options, *command.arguments]
        if config.backend == "mpi":
            if ":" in line:
                raise InputError("MPI launchers take a lone ':' for their own. Write --option=:")
            launcher = shlex.split(config.launcher or self.system.launcher)
            return [*launcher, "-n", str(request.nodes * request.ranks_per_node), *line], _UNBOUND
        if config.starts_dask:
            settings = config.model_dump_json(exclude_unset=True)
            return [*python, "salsa_dr.execution.jobs.dask_driver", settings, *line], {}
        if config.scheduler:
            from salsa_dr.execution.dask_clusters import as_variables

            return line, as_variables(self._tls_settings())
        return line, {}

    def _engine_options(self, given: Mapping[str, Any]) -> list[str]:
        """Return the options that fit the command to its allocation; refuse any that do not."""
        config, threads = self.config, self.request.threads
        if given.get("backend") not in (None, config.backend):
            raise InputError(
                f"The command asks for --backend {given['backend']}, but the configuration is for "
                f"{config.backend}. Leave the option out, or use another configuration."
            )
        if given.get("scheduler"):
            raise InputError("Give the scheduler as the configuration's key 'scheduler' instead.")
        if (given.get("workers") or 0) > threads:
            raise InputError(
                f"--workers {given['workers']} is more than the {threads} core(s) that the "
                "configuration gives the process. Leave the option out, or ask for more cores."
            )
        # Under a running scheduler the data is held on machines that we know nothing about.
        memory = None if config.scheduler else config.memory
        share = memory and memory // config.ranks_per_node
        if (asked := parse_memory(given.get("memory"))) and share and asked > share:
            raise InputError(
                f"--memory is more than the {share >> 20:,} MiB that the configuration gives each "
                "process. Leave the option out, or raise the key 'memory'."
            )
        wanted = {
            "backend": config.backend,
            "scheduler": ADDRESS if config.starts_dask else config.scheduler,
            "workers": threads,
            "memory": share and f"{share // 2 >> 20}MiB",  # The rest is for working arrays.
        }
        return [
            word
            for option, value in wanted.items()
            if value and option in given and given[option] is None
            for word in (f"--{option}", str(value))
        ]

    def _worker_script(self) -> str:
        from salsa_dr.execution.jobs.dask_workers import worker_script

        return worker_script(self.system, ADDRESS, "WORKER-NAME", Path("CREDENTIALS"))

    def _tls_settings(self) -> dict[str, object]:
        from salsa_dr.execution.dask_clusters import tls_settings

        config = self.config
        if not (config.tls_ca_file and config.tls_cert):
            return {}
        files = (config.tls_ca_file, config.tls_cert, config.tls_key or config.tls_cert)
        for file in files:
            if not file.is_file():
                raise InputError(f"The TLS file {file} does not exist. Correct the configuration.")
        return tls_settings(*files)

    def _check_scheduler(self, address: str) -> None:
        from salsa_dr.execution.dask_clusters import connect

        # A login node may have no route to a scheduler that the compute nodes can reach.
        if self.config.system == "local":
            with connect(address, self._tls_settings()):
                pass
