"""Real Dask worker processes."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
import zarr
from engines import jobs
from support import clusters

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.execution.dask_clusters import local_client

pytestmark = pytest.mark.usefixtures("always_spread")


def leftovers(dask_worker):
    return len(vars(dask_worker).get("_salsa_dr", ()))


def test_the_same_bits_on_one_to_four_workers(stored, one_thread, monkeypatch):
    monkeypatch.setattr("salsa_dr.execution.dask_engine._FAN_IN", 2)
    with local_client(1) as client:
        for count in range(1, 5):
            client.cluster.scale(count)
            client.wait_for_workers(count)
            before = client.run(lambda dask_worker: dask_worker.state.executed_count)
            with sd.using(client) as executor:
                assert jobs.same_bits(stored) == one_thread
                assert executor.n_workers == count
            after = client.run(lambda dask_worker: dask_worker.state.executed_count)
            assert all(after[worker] > before[worker] + 20 for worker in after)
            assert set(client.run(leftovers).values()) == {0}


@pytest.mark.parametrize("chunk_rows", [333, 1000, 4000])
def test_chunks_do_not_matter(dask_client, chunk_rows, tmp_path):
    X, gtm = clusters(2500)[0], sd.GTM(grid_size=8, basis_size=3, tol=1e-3)
    expected = jobs.digest(gtm.fit(X), X)
    stored = zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(chunk_rows, 3))
    lazy = da.from_array(X, (chunk_rows, 5)).map_blocks(lambda block: block + 0)
    assert jobs.digest(gtm.fit(lazy), lazy) == expected
    with sd.using(dask_client):
        for given in (stored, lazy):
            assert jobs.digest(gtm.fit(given), given) == expected
    assert gtm.run_["engine"] == "dask"


@pytest.mark.parametrize("source", ["store", "memory", "persisted"])
def test_a_killed_worker_and_a_late_one_change_nothing(stored, source):
    X = stored if source == "store" else clusters(5000)[0]
    gtm = sd.GTM(grid_size=8, basis_size=3, tol=1e-4)
    expected, events = jobs.digest(gtm.fit(X), X), []

    def interfere(task):
        if task.unit == "passes" and task.done == 4 and not events:
            events.append(pid := min(client.run(os.getpid).values()))
            os.kill(pid, signal.SIGKILL)
        elif task.unit == "passes" and task.done == 9 and len(events) == 1:
            client.cluster.scale(3)
            events.append(client.wait_for_workers(3))

    with local_client(2) as client, client.as_current(), progress.listening(interfere):
        given = da.from_array(X, (700, 8)).persist() if source == "persisted" else X
        assert jobs.digest(gtm.fit(given), given) == expected  # the active client is used
    assert (len(events), gtm.run_["engine"]) == (2, "dask")


def test_a_workers_error_reaches_the_caller(dask_client):
    X = np.vstack([clusters(3000)[0], [np.inf] * 8])
    with sd.using(dask_client), pytest.raises(sd.InputError, match="infinity in row 3,000"):
        sd.GTM().fit(X)
