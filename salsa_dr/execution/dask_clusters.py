"""Starting a private Dask cluster on this machine, and connecting to one that runs already."""

import atexit
import gc
import json
import logging
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path

import dask
from distributed import Client, LocalCluster, Worker
from distributed.deploy import Cluster

from salsa_dr.errors import InputError

LOOPBACK = "127.0.0.1:0"

#: Dask's settings for every cluster that we start.
SETTINGS: dict[str, object] = {
    # Each scheduler and worker runs a web server that asks for no credentials, even with the
    # dashboard off. Other users of a machine can reach its loopback, so it serves no pages.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Fingerprints are made in subprocesses, which a daemon may not have.
    "distributed.worker.daemon": False,
    # Dask would put its own values in the environment of the process that starts the workers.
    "distributed.nanny.pre-spawn-environ": {},
    # Nobody reads Dask's profiles and gauges, which would take a thirtieth of a core a process.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


class _Client(Client):
    """A client that closes itself if it cannot start.

    Dask does so after a network error only. After another, such as missing credentials, the client
    would stay the default one, and could deadlock whichever thread collects it.
    """

    def start(self, **options: object) -> None:
        try:
            super().start(**options)
        except BaseException:
            self.close()
            raise
        # Dask holds a message for 10 ms after the one before it, which would delay every pass.
        self.scheduler_comm.interval = 0.001


def client_of(cluster: Cluster) -> Client:
    """Return a client to close after use. The cluster's `get_client` would leave a default one."""
    return _Client(cluster, set_as_default=False)


@contextmanager
def _script_runs_once() -> Iterator[None]:
    """Keep new processes from importing the user's script, which would start a cluster again.

    multiprocessing skips a main module of this name, and Dask sends its functions by value.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


@contextmanager
def local_client(workers: int, threads: int = 1) -> Iterator[Client]:
    """Run `workers` processes on loopback, with TLS credentials that last as long as they do."""
    with (
        _script_runs_once(),
        dask.config.set(SETTINGS),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            processes=True,
            security=True,
            memory_limit=0,  # The executor keeps to its own budget.
            silence_logs=logging.CRITICAL,
            preload=[__name__],
            scheduler_kwargs={"dashboard": False, "dashboard_address": LOOPBACK},
        ) as cluster,
        _Client(cluster) as client,
    ):
        yield client


def dask_setup(worker: Worker) -> None:
    """Leave Ctrl-C to the driver, which needs its workers until it has saved. Dask calls this."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    atexit.register(gc.freeze)  # the driver waits for the exit, which then skips a long collection


@contextmanager
def connect(address: str, settings: Mapping[str, object] | None = None) -> Iterator[Client]:
    """Connect to a running scheduler, given its address or its scheduler file.

    TLS credentials and the time to wait come from Dask's configuration (`distributed.comm`),
    which `settings` adds to.
    """
    address = _resolve(address)
    try:
        with dask.config.set(settings or {}):
            client = _Client(address)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot connect to the Dask scheduler at {address}: {error.__cause__ or error}. "
            "Check that it is running; if it uses TLS, name your credentials under "
            "distributed.comm.tls in Dask's configuration."
        ) from error
    with client:
        yield client


def tls_settings(authority: Path, certificate: Path, key: Path) -> dict[str, object]:
    """Return Dask's settings for one set of credentials in every role, and no plain connections."""
    return {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": str(authority),
    } | {
        f"distributed.comm.tls.{role}.{part}": str(path)
        for role in ("client", "scheduler", "worker")
        for part, path in (("cert", certificate), ("key", key))
    }


def as_variables(settings: Mapping[str, object]) -> dict[str, str]:
    """Return the environment variables that give another process these Dask settings."""
    return {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): str(value)
        for key, value in settings.items()
    }


def _resolve(address: str) -> str:
    # Given the file itself, Dask would wait for ever for a misspelt one to appear.
    if ":" in address and not Path(address).is_file():
        return address
    try:
        return json.loads(Path(address).expanduser().read_text())["address"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{address!r} is neither a scheduler's address, such as tls://host:8786, nor a file "
            "written by `dask scheduler --scheduler-file`."
        ) from error
