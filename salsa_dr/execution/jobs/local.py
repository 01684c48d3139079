"""No queue: the job is a process on this machine, and outlives the terminal."""

import subprocess
import tempfile

from salsa_dr.errors import InputError
from salsa_dr.execution.jobs.system import Request, State, System


class Local(System):
    cancel_command = "kill"
    relayed_signal = "TERM"

    def header(self, request: Request) -> list[str]:
        if request.after:
            raise InputError(
                "--after needs a batch queue. With system: local, submit the first command with "
                "--wait, and then the second."
            )
        return [self._open_log(request, "$$")]

    def submit(self, script: str) -> str:
        with tempfile.TemporaryFile("w+", errors="surrogateescape") as file:
            file.write(script)
            file.seek(0)
            self._process = subprocess.Popen(
                ["bash", f"/dev/fd/{file.fileno()}"],
                pass_fds=[file.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        return str(self._process.pid)

    def state(self, job_id: str) -> State:
        running = self._process.poll() is None
        return State("running" if running else "no longer running", active=running)
