"""What every batch system offers, and what a job asks of it."""

import re
import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from salsa_dr.errors import InputError
from salsa_dr.execution.jobs.config import Config


@dataclass(frozen=True)
class Request:
    """One job's resources. `cores` and `memory` (bytes) are those of each node."""

    name: str
    cores: int
    memory: int | None
    nodes: int = 1
    ranks_per_node: int = 1
    after: Sequence[str] = ()
    resumable: bool = True

    @property
    def threads(self) -> int:
        """The cores that each process may use."""
        return self.cores // self.ranks_per_node


@dataclass(frozen=True)
class State:
    """A job's state in its system's own words, and whether it may still run.

    `succeeded` is None unless the job has ended and the system remembers how.
    """

    description: str
    active: bool
    succeeded: bool | None = None


class System(ABC):
    """A way to run job scripts."""

    #: Starts MPI ranks, unless the configuration names another launcher.
    launcher = "mpiexec"
    cancel_command: str
    #: The signal that reaches the job's shell alone, and that the shell passes to the command.
    relayed_signal: str | None = None

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def header(self, request: Request) -> list[str]:
        """Return the script's first lines, which ask for resources and open the log."""

    @abstractmethod
    def submit(self, script: str) -> str:
        """Start or queue a script, and return the job's id."""

    @abstractmethod
    def state(self, job_id: str) -> State:
        """Ask after a job. One that cannot be asked after just now counts as active."""

    def check(self, script: str) -> None:  # noqa: B027
        """Refuse a script that `submit` would refuse, where the system can tell beforehand."""

    def environment(self, request: Request) -> dict[str, str]:
        """Return the variables that make the launcher keep to the request."""
        return {}

    def epilogue(self, request: Request) -> list[str]:
        """Return the lines that run after the command, with `$status` and `$signal` set."""
        return []

    def log(self, request: Request, job_id: str) -> Path:
        """Return the file that takes a job's output and messages."""
        return self.config.logs / f"{request.name}-{job_id}.log"

    def _open_log(self, request: Request, variable: str) -> str:
        stem = shlex.quote(str(self.config.logs / request.name))
        return f'exec >> {stem}-"{variable}".log 2>&1'

    def _directives(self, managed: Mapping[str, str]) -> list[list[str]]:
        """Split the user's directives into words; refuse those that `managed` has a remedy for."""
        directives = [shlex.split(line) for line in self.config.directives]
        for line, words in zip(self.config.directives, directives, strict=True):
            if not words or not words[0].startswith("-"):
                raise InputError(f"The directive {line!r} must be an option, starting with '-'.")
            for word in words:
                # As in --nodes=2, -N2, select=2 and -lplace=free,walltime=1:00:00
                short = re.findall(r"^-\w", word)
                settings = word[2:] if short else word
                for option in (*short, *re.findall(r"(?:^|,)(--[\w-]+|\w+(?==))", settings)):
                    if option in managed:
                        raise InputError(f"Remove the directive {line!r}: {managed[option]}.")
        return directives


def call(
    *command: str, script: str = "", cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run one of a batch system's programs, with `script` as its input."""
    try:
        return subprocess.run(
            command,
            input=script,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            cwd=cwd,
            env=env,
        )
    except FileNotFoundError:
        raise InputError(
            f"{command[0]} is not on the PATH. Submit from the cluster's login node, "
            "or see the job's script with --dry-run."
        ) from None


def accepted(done: subprocess.CompletedProcess[str]) -> str:
    """Return what a submitting program printed, or raise its reason for refusing the job."""
    if done.returncode:
        raise InputError(
            f"{done.args[0]} refused the job: {' '.join(done.stderr.split()).rstrip('.')}. "
            "Check the configuration against what the cluster allows."
        )
    return done.stdout.strip()
