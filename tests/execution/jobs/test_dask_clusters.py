import json
import socket
import subprocess
import sys
from http.client import HTTPConnection

import psutil
import pytest

from salsa_dr.errors import InputError
from salsa_dr.execution.dask_clusters import connect, local_client, tls_settings
from salsa_dr.execution.jobs.dask_workers import credentials

BRIEF = {"distributed.comm.timeouts.connect": "1s"}


@pytest.fixture(scope="module")
def client():
    with local_client(1, threads=2) as client:
        yield client


def test_a_local_cluster_listens_on_loopback_and_serves_no_pages(client):
    ((address, worker),) = client.scheduler_info()["workers"].items()
    assert worker["nthreads"] == 2
    assert address.startswith("tls://127.0.0.1:")
    sockets = client.submit(lambda: psutil.Process().net_connections()).result()
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
    server = client.cluster.scheduler.http_server
    assert server.address == "127.0.0.1"
    for port in (server.port, worker["services"]["dashboard"]):
        web = HTTPConnection("127.0.0.1", port)
        web.request("GET", "/health")
        assert web.getresponse().status == 404
        web.close()


def test_only_the_clusters_own_credentials_get_in(client, tmp_path):
    address, own = client.scheduler.address, client.security
    for attempt in (address, address.replace("tls:", "tcp:")):
        with pytest.raises(InputError, match="Cannot connect"), connect(attempt, BRIEF):
            pass

    # Each of these trusts the scheduler, so it is the scheduler that decides.
    trust = {"distributed.comm.tls.ca-file": own.tls_ca_file}
    with credentials(tmp_path) as other:
        settings = tls_settings(other, other / "cert.pem", other / "key.pem") | trust | BRIEF
        with pytest.raises(InputError, match="Cannot connect"), connect(address, settings):
            pass
    file = tmp_path / "scheduler.json"
    file.write_text(json.dumps({"address": address}))
    settings = tls_settings(own.tls_ca_file, own.tls_client_cert, own.tls_client_key)
    with connect(str(file), settings) as second:
        assert second.submit(abs, -2).result() == 2


def test_credentials_are_new_private_and_removed(tmp_path):
    with credentials(tmp_path) as first, credentials(tmp_path) as second:
        assert (first / "key.pem").read_text() != (second / "key.pem").read_text()
        assert {path.stat().st_mode & 0o077 for path in (first, *first.iterdir())} == {0}
    assert not list(tmp_path.iterdir())


def test_an_absent_scheduler_is_named(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"scheduler at {address}"), connect(address, BRIEF):
            pass
    with pytest.raises(InputError, match="--scheduler-file"), connect(str(tmp_path / "typo.json")):
        pass


@pytest.mark.parametrize("whose", ["ours", "the user's"])
def test_a_failed_connection_leaves_later_work_on_threads(whose):
    program = """if True:
        import gc, sys, distributed, numpy as np, salsa_dr as sd
        from salsa_dr.execution.dask_clusters import connect
        gc.disable()  # collecting the client would hide it
        try:  # without credentials, nothing is dialled
            with (connect if sys.argv[1] == "ours" else distributed.Client)("tls://127.0.0.1:1"):
                pass
        except (sd.InputError, TypeError):
            print(sd.GTM().fit(np.eye(9)).run_["engine"])
        clients = [one for one in gc.get_objects() if issubclass(type(one), distributed.Client)]
        print(len([one.close() for one in clients if one.status != "closed"]))
    """
    done = subprocess.run([sys.executable, "-c", program, whose], capture_output=True, timeout=300)
    assert done.stdout.split() == [b"threads", b"0" if whose == "ours" else b"1"], done.stderr


def test_workers_outlast_ctrl_c_but_not_their_parent(until):
    program = """if True:
        import os, signal, sys
        from salsa_dr.execution.dask_clusters import local_client
        signal.signal(signal.SIGINT, lambda *_: None)
        with local_client(1) as client:
            before = client.submit(os.getpid, pure=False).result()
            os.killpg(0, signal.SIGINT)
            print(before, client.submit(os.getpid, pure=False).result(), flush=True)
            sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], process_group=0, **pipes) as parent:
        before, after = map(int, parent.stdout.readline().split())
        assert before == after
        worker = psutil.Process(after)
        parent.kill()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(gone)
