"""The shell script of one job."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from salsa_dr.execution.jobs.system import Request, System
from salsa_dr.execution.resources import LAUNCHER_VARIABLES

_LAST_WORDS = "The job ended with status"
#: The last line of a job's log. Not every batch system remembers an exit status.
STATUS_LINE = re.compile(rf"{_LAST_WORDS} (\d+)\.$")

_THREAD_POOLS = ["OMP", "OPENBLAS", "MKL", "NUMBA"]


def write_script(
    system: System, request: Request, command: Sequence[str], variables: Mapping[str, str]
) -> str:
    """Return a script that runs `command` in the current folder. Only `setup` is read as code."""
    limits = {f"{pool}_NUM_THREADS": str(request.threads) for pool in _THREAD_POOLS}
    exports = limits | system.environment(request) | dict(variables)
    enter = f"cd {shlex.quote(str(Path.cwd()))}"
    sections = [
        ["#!/bin/bash", *system.header(request)],
        [
            f"trap 'echo \"{_LAST_WORDS} $?.\"' EXIT",
            "trap 'exit 143' HUP INT TERM USR1",
            "trap exit ERR",
            f"unset {' '.join(LAUNCHER_VARIABLES)}",
            enter,
        ],
        [*system.config.setup, enter] if system.config.setup else [],
        [
            "trap - ERR",
            "set +eu",
            *(f"export {name}={shlex.quote(value)}" for name, value in exports.items()),
        ],
        [
            "# A signal interrupts `wait`, but the command may still be saving its work.",
            "signal=",
            f"{shlex.join(command)} &",
            "child=$!",
            *_traps(system, request),
            "while kill -0 $child 2>/dev/null; do wait $child; done",
            "wait $child",
            "status=$?",
        ],
        [*system.epilogue(request), "exit $status"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _traps(system: System, request: Request) -> list[str]:
    if not request.resumable:
        # There is nothing to save, and a Dask worker that gets SIGTERM as it closes can hang.
        return ["trap 'kill -KILL $child; exit 143' TERM"]
    # A queue sends SIGTERM to every process of the job; the shell only has to outlast them.
    return [
        f"trap 'signal={name}; kill -{name} $child' {name}"
        if name == system.relayed_signal
        else f"trap signal={name} {name}"
        for name in ("TERM", "USR1")
    ]
