"""PBS Professional and OpenPBS: qsub and qstat."""

import re
import shlex

from salsa_dr.execution.jobs.system import Request, State, System, accepted, call

_MANAGED = {
    "select": "use the keys 'nodes', 'cores', 'memory' and 'select'",
    "nodes": "use the key 'nodes'",
    "walltime": "use the key 'time'",
    "-N": "use the key 'name'",
    "depend": "use --after",
    "block": "use submit's own --wait",
    "-J": "the copies would all write one output",
}
_STATES = {"Q": "queued", "H": "held", "W": "waiting", "R": "running", "E": "ending"}
_UNKNOWN_JOB, _FINISHED_JOB = 153, 35  # qstat's exit statuses


class PBS(System):
    cancel_command = "qdel"

    def header(self, request: Request) -> list[str]:
        config = self.config
        chunk = [
            f"select={request.nodes}:ncpus={request.cores}",
            f"mpiprocs={request.ranks_per_node}:ompthreads={request.threads}",
            f"mem={request.memory >> 20}mb" if request.memory else None,
            config.select,
        ]
        options = [
            ("-N", request.name),
            ("-q", config.queue),
            ("-A", config.account),
            ("-l", ":".join(filter(None, chunk))),
            ("-l", config.time and "walltime=" + _clock(int(config.time.total_seconds()))),
            ("-W", "depend=afterok:" + ":".join(request.after) if request.after else None),
            ("-r", "y" if request.resumable else "n"),
            ("-j", "oe"),
            ("-S", "/bin/bash"),  # Some builds of PBS would feed the script to the login shell.
        ]
        lines = [[option, value] for option, value in options if value]
        lines += self._directives(_MANAGED)
        return [
            *(f"#PBS {shlex.join(words)}" for words in lines),
            # PBS hands over a job's output only at its end, so the job writes a log of its own.
            self._open_log(request, "$PBS_JOBID"),
            'export PATH="$PBS_O_PATH:$PATH"',
        ]

    def submit(self, script: str) -> str:
        # PBS puts its own messages in a file in the folder that qsub ran in.
        return accepted(call("qsub", script=script, cwd=self.config.logs)).splitlines()[-1]

    def state(self, job_id: str) -> State:
        done = call("qstat", "-f", job_id)
        if done.returncode == _FINISHED_JOB:  # This server keeps a history.
            status = re.search(r"Exit_status = (-?\d+)", call("qstat", "-x", "-f", job_id).stdout)
            return State("finished", active=False, succeeded=status[1] == "0" if status else None)
        if done.returncode == _UNKNOWN_JOB:
            return State("no longer listed", active=False)
        if not (match := re.search(r"^\s*job_state = (\w)", done.stdout, re.MULTILINE)):
            return State("unknown, as PBS does not answer", active=True)
        return State(_STATES.get(match[1], f"in state {match[1]}"), active=True)


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
