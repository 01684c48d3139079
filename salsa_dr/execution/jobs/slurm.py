"""Slurm: sbatch, squeue, the warning before the time limit, and requeueing."""

import math
import os
import re
import shlex
from datetime import timedelta

from salsa_dr.errors import InputError
from salsa_dr.execution.jobs.system import Request, State, System, accepted, call

_MANAGED = {
    option: remedy
    for options, remedy in {
        "--nodes -N": "use the key 'nodes'",
        "--ntasks -n --ntasks-per-node": "use the key 'ranks_per_node'",
        "--cpus-per-task -c": "use the key 'cores'",
        "--time -t": "use the key 'time'",
        "--mem": "use the key 'memory'",
        "--job-name -J": "use the key 'name'",
        "--output -o --error -e --open-mode": "use the key 'logs'",
        "--signal": "use the key 'warning'",
        "--dependency -d": "use --after",
        "--wait -W": "use submit's own --wait",
        "--clusters -M": "set SLURM_CLUSTERS before you submit",
        "--array -a": "the copies would all write one output",
    }.items()
    for option in options.split()
}
# The states that a job never leaves (squeue(1), JOB STATE CODES).
_FINAL = re.compile(
    "BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT"
)
# The variables that say which Slurm to talk to. The others describe the job we are in, if any.
_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_MPI_TYPE")
# A variable in the user's profile would win over these options of a script (sbatch(1), INPUT
# ENVIRONMENT VARIABLES). Most are the option's name in capitals.
_VARIABLES = {
    "time": "TIMELIMIT",
    "mem": "MEM_PER_NODE MEM_PER_CPU MEM_PER_GPU",
    "output": "OUTPUT ERROR WAIT ARRAY_INX",
    "requeue": "REQUEUE NO_REQUEUE",
    "no-requeue": "REQUEUE NO_REQUEUE",
}


class Slurm(System):
    launcher = "srun"
    cancel_command = "scancel"
    relayed_signal = "USR1"

    def header(self, request: Request) -> list[str]:
        config = self.config
        options = {
            "job-name": request.name,
            "partition": config.queue,
            "account": config.account,
            "nodes": request.nodes,
            "ntasks-per-node": request.ranks_per_node,
            "cpus-per-task": request.threads,
            "mem": request.memory and f"{request.memory >> 20}M",
            "time": config.time and math.ceil(config.time / timedelta(minutes=1)),
            "output": self._log_pattern(request),
            "open-mode": "append",
        }
        if request.after:
            options |= {"dependency": "afterok:" + ":".join(request.after)}
            options |= {"kill-on-invalid-dep": "yes"}
        if request.resumable:
            options |= {"signal": f"B:USR1@{self._warning_seconds()}"}
        lines = [[f"--{option}={value}"] for option, value in options.items() if value]
        if config.requeue or not request.resumable:
            lines.append(["--requeue" if request.resumable else "--no-requeue"])
        lines += self._directives(_MANAGED)
        return ["#SBATCH " + " ".join(map(_quote, words)) for words in lines]

    def environment(self, request: Request) -> dict[str, str]:
        variables = {
            "SLURM_KILL_BAD_EXIT": "1",  # A rank that dies must not leave the others waiting.
            "SLURM_EXPORT_ENV": "ALL",  # What `setup` did reaches the ranks.
        }
        # Since 22.05, srun does not inherit this. An mpiexec runs srun too, but for one task a
        # node, and all the node's ranks would then share the cores of one.
        if "srun" in map(os.path.basename, shlex.split(self.config.launcher or self.launcher)):
            variables["SRUN_CPUS_PER_TASK"] = str(request.threads)
        return variables

    def epilogue(self, request: Request) -> list[str]:
        if not (request.resumable and (limit := self.config.requeue)):
            return []
        return [
            "# Stopped by the warning before the time limit: queue again, and resume.",
            f"if [[ $signal == USR1 && $status != 0 ]] && ((SLURM_RESTART_COUNT < {limit})); then",
            f'    echo "Requeueing the job ($((SLURM_RESTART_COUNT + 1)) of {limit} times)."',
            '    scontrol requeue Incomplete "$SLURM_JOB_ID" && trap - EXIT',
            "fi",
        ]

    def submit(self, script: str) -> str:
        return self._sbatch("--parsable", script).splitlines()[-1].partition(";")[0]

    def check(self, script: str) -> None:
        self._sbatch("--test-only", script)

    def state(self, job_id: str) -> State:
        # The user's SQUEUE_ variables are filters, which could hide the job.
        unfiltered = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
        question = "--noheader", "--states=all", "--format=%T %r", f"--jobs={job_id}"
        done = call("squeue", *question, env=unfiltered)
        if done.returncode and "Invalid job id" not in done.stderr:
            return State("unknown, as Slurm does not answer", active=True)
        if not (lines := done.stdout.strip().splitlines()):
            return State("no longer listed", active=False)
        state, _, reason = lines[-1].partition(" ")
        description = state.lower() + ("" if reason == "None" else f" ({reason})")
        if not _FINAL.fullmatch(state):
            return State(description, active=True)
        return State(description, active=False, succeeded=state == "COMPLETED")

    def _sbatch(self, option: str, script: str) -> str:
        # A job submitted from inside another would inherit that one's sizes and CPU binding.
        environment = {
            name: value
            for name, value in os.environ.items()
            if "SLURM_JOB_ID" not in os.environ
            or name.startswith(_SITE_VARIABLES)
            or not name.startswith(("SLURM_", "SRUN_"))
        }
        for given in re.findall(r'^#SBATCH "?--([\w-]+)', script, re.MULTILINE):
            for name in _VARIABLES.get(given, given.upper().replace("-", "_")).split():
                environment.pop(f"SBATCH_{name}", None)
        return accepted(call("sbatch", option, script=script, env=environment))

    def _warning_seconds(self) -> int:
        usual = timedelta(minutes=3)
        warning = self.config.warning or min(usual, (self.config.time or timedelta.max) / 4)
        return min(math.ceil(warning.total_seconds()), 65535)

    def _log_pattern(self, request: Request) -> str:
        folder = str(self.config.logs)
        if "\\" in folder or not folder.isprintable():
            raise InputError(
                f"Slurm cannot write logs in {folder!r}. Set 'logs' to another folder."
            )
        return f"{folder.replace('%', '%%')}/{request.name}-%j.log"


def _quote(word: str) -> str:
    """Quote for sbatch, which unlike a shell reads a backslash as an escape inside any quotes."""
    if re.fullmatch(r"[\w@%+=:,./-]+", word):
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
