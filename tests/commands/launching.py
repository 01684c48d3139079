"""Run the command in a real process that starts quickly, because its imports are already done."""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["salsa_dr.methods.files", "salsa_dr.methods.gtm", "salsa_dr.cli.main"]
)


def _main(save_seconds, arguments, logs, folder):
    import salsa_dr.ingestion.ingest as ingest
    from salsa_dr.cli import reporting
    from salsa_dr.cli.main import main
    from salsa_dr.storage import checkpoints

    os.setsid()  # so that the whole job can be killed, as a queue would
    os.chdir(folder)
    for descriptor, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{logs}/{name}", os.O_WRONLY | os.O_CREAT), descriptor)
    checkpoints.SAVE_SECONDS = ingest.CHECKPOINT_SECONDS = save_seconds
    reporting._QUIET_SECONDS = reporting._LINE_SECONDS = 0
    sys.argv[1:] = arguments
    main()


class Job:
    """A running command. `save_seconds` shortens the time between checkpoints."""

    def __init__(self, *arguments, save_seconds=2.0):
        self._logs = tempfile.TemporaryDirectory()
        given = (save_seconds, list(map(str, arguments)), self._logs.name, os.getcwd())
        self.process = _context.Process(target=_main, args=given)
        self.process.start()

    def wait_for_passes(self):
        """Return once the fit has made a few passes."""
        while "Annealing: 3 passes" not in Path(self._logs.name, "err").read_text():
            assert self.process.is_alive()
            time.sleep(0.002)

    def finish(self, status=0):
        self.process.join(300)
        self.stdout, self.stderr = (Path(self._logs.name, n).read_text() for n in ("out", "err"))
        self._logs.cleanup()
        assert status is None or self.process.exitcode == status, self.stderr
        assert "Traceback" not in self.stderr, self.stderr
        return self


def salsa(*arguments, status=0):
    return Job(*arguments).finish(status)
