"""Run the command in a real process that starts quickly, because its imports are already done."""

import itertools
import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import suppress
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

_CHANGES = ("os.rename", "os.remove", "os.rmdir", "shutil.rmtree")


@cache
def warm_processes():
    """Start the server that processes are forked from; Dask's workers may use it too."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cli.preloaded"])
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        forkserver.ensure_running()
    return context


def _die_before(change, swapping):
    """Kill the job as it is about to make its n-th change to a file, or the n-th of its swap."""
    count, counting = itertools.count(1), not swapping

    def watch(event, arguments):
        nonlocal counting
        if event in _CHANGES or (event == "open" and arguments[2] & os.O_WRONLY):
            counting |= event == "os.remove" and str(arguments[0]).endswith(".partial/identity")
            if counting and ".partial" in str(arguments[0]) and next(count) == change:
                os.killpg(0, signal.SIGKILL)

    sys.addaudithook(watch)


def _signal_after(passes, number):
    from salsa_dr.cli import reporting

    def listen(lines, task):
        if (task.unit, task.done) == ("passes", passes):
            os.kill(os.getpid(), number)

    reporting._Lines.__call__ = listen


def _main(save_seconds, kill, stop, arguments, logs, folder):
    from salsa_dr.cli import reporting
    from salsa_dr.cli.main import main
    from salsa_dr.storage import bundles, checkpoints

    os.setsid()  # so that the whole job can be killed, as a queue would
    os.chdir(folder)
    for descriptor, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{logs}/{name}", os.O_WRONLY | os.O_CREAT), descriptor)
    checkpoints.SAVE_SECONDS = save_seconds
    bundles.MOST_HELD_BYTES *= bool(save_seconds)
    reporting._QUIET_SECONDS = reporting._LINE_SECONDS = 0
    if kill:
        _die_before(*kill)
    if stop:
        _signal_after(*stop)
    sys.argv[1:] = arguments
    main()


class Job:
    """A running command. `save_seconds` shortens the time between checkpoints.

    `kill` and `stop` are arguments of `_die_before` and `_signal_after`: the job picks the moment
    itself, so that the machine's load has no say in it.
    """

    def __init__(self, *arguments, save_seconds=2.0, kill=None, stop=None):
        self._logs = tempfile.TemporaryDirectory()
        given = (save_seconds, kill, stop, list(map(str, arguments)), self._logs.name, os.getcwd())
        self.process = warm_processes().Process(target=_main, args=given)
        self.process.start()

    def finish(self, status=0):
        self.process.join(300)
        self.kill()
        self.stdout, self.stderr = (Path(self._logs.name, n).read_text() for n in ("out", "err"))
        self._logs.cleanup()
        assert status is None or self.process.exitcode == status, self.stderr
        assert "Traceback" not in self.stderr, self.stderr
        return self

    def kill(self):
        """End a job that is still running, which would keep the tests from ever exiting."""
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()


def salsa(*arguments, status=0):
    return Job(*arguments).finish(status)
