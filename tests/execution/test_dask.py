"""Real Dask worker processes."""

import os
import signal
import subprocess
import sys
import time
import warnings
from functools import partial
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from cli.launching import warm_processes
from distributed import Client, LocalCluster, default_client
from execution import workloads as jobs
from support import clusters

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.execution.dask_clusters import local_client
from salsa_dr.execution.resources import default_budget
from salsa_dr.storage.rows import MemorySource

pytestmark = pytest.mark.usefixtures("always_spread")


@pytest.fixture
def quick_start():
    warm_processes()
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        yield


def one_pass(client, function, then=lambda: None):
    with sd.using(client) as executor, executor.load(MemorySource(np.ones((9000, 2)))) as rows:
        return executor.map_reduce(function, rows), then()


def leftovers(dask_worker):
    return len(vars(dask_worker).get("_salsa_dr", ()))


def test_the_same_bits_on_one_to_four_workers(stored, one_thread, monkeypatch, quick_start):
    monkeypatch.setattr("salsa_dr.execution.dask_engine._FAN_IN", 2)
    with local_client(1) as client:
        for count in range(1, 5):
            client.cluster.scale(count)
            client.wait_for_workers(count, timeout=120)
            before = client.run(lambda dask_worker: dask_worker.state.executed_count)
            with sd.using(client) as executor:
                assert jobs.same_bits(stored) == one_thread
                assert executor.n_workers == count
            after = client.run(lambda dask_worker: dask_worker.state.executed_count)
            assert all(after[worker] > before[worker] + 4 for worker in after)
            assert set(client.run(leftovers).values()) == {0}


def test_later_passes_are_one_task_however_many_workers_take_part(dask_client):
    def processes(block, first_row):
        return [os.getpid()]

    with sd.using(dask_client) as executor, executor.load(MemorySource(np.ones((9000, 2)))) as rows:
        first = executor.map_reduce(processes, rows)
        with patch.object(dask_client, "submit", wraps=dask_client.submit) as submit:
            assert executor.map_reduce(processes, rows) == first
    assert (len(set(first)), submit.call_count) == (3, 1)


def test_an_error_in_a_relayed_pass_is_not_taken_for_a_lost_worker(dask_client):
    def last_fails(block, first_row):
        if first_row + len(block) == 9000:
            raise ConnectionError("no answer from the bucket")
        return 0

    with sd.using(dask_client) as executor, executor.load(MemorySource(np.ones((9000, 2)))) as rows:
        executor.map_reduce(lambda block, first_row: 0, rows)
        with pytest.raises(ConnectionError, match="bucket"):
            executor.map_reduce(last_fails, rows)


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
def test_a_killed_worker_and_a_late_one_change_nothing(stored, source, quick_start):
    X = stored if source == "store" else clusters(5000)[0]
    gtm = sd.GTM(grid_size=8, basis_size=3, tol=1e-4)
    expected, events = jobs.digest(gtm.fit(X), X), []

    def interfere(task):
        if task.unit == "passes" and task.done == 4 and not events:
            events.append(pid := min(client.run(os.getpid).values()))
            os.kill(pid, signal.SIGKILL)
        elif task.unit == "passes" and task.done == 9 and len(events) == 1:
            client.cluster.scale(3)
            events.append(client.wait_for_workers(3, timeout=120))

    with local_client(2) as client, client.as_current(), progress.listening(interfere):
        given = da.from_array(X, (700, 8)).persist() if source == "persisted" else X
        assert jobs.digest(gtm.fit(given), given) == expected  # the active client is used
    assert (len(events), gtm.run_["engine"]) == (2, "dask")


@pytest.mark.parametrize(("seconds", "on_the_driver"), [(0.5, True), (50, False)])
def test_a_large_driver_keeps_only_brief_passes(dask_client, monkeypatch, seconds, on_the_driver):
    monkeypatch.setattr("salsa_dr.execution.dask_engine.PASS_OVERHEAD_SECONDS", 0.02)
    source = MemorySource(np.ones((9000, 2)))
    with sd.using(dask_client, workers=16) as executor, executor.load(source, seconds) as rows:
        processes = executor.map_reduce(lambda block, first_row: [os.getpid()], rows)
    assert (os.getpid() in processes) == on_the_driver


@pytest.mark.parametrize(
    ("method", "in_memory", "sent"),
    [(sd.PCA, True, False), (sd.PCA, False, True), (sd.ClassicalMDS, True, True)],
)
def test_rows_in_memory_are_not_sent_only_to_be_projected(
    dask_client, tmp_path, monkeypatch, method, in_memory, sent
):
    monkeypatch.undo()  # which always_spread made
    model = method().fit(X := clusters(600, 12)[0])
    rows, expected = X if in_memory else sd.ingest(X, tmp_path / "x.zarr"), model.transform(X)
    with (
        sd.using(dask_client),
        patch.object(dask_client, "submit", wraps=dask_client.submit) as submit,
    ):
        assert (model.transform(rows) == expected).all()
    assert submit.called == sent


def test_a_workers_error_reaches_the_caller(dask_client):
    X = np.vstack([clusters(3000)[0], [np.inf] * 8])
    with sd.using(dask_client), pytest.raises(sd.InputError, match="infinity in row 3,000"):
        sd.GTM().fit(X)


def test_a_tasks_own_timeout_is_an_error_and_no_reason_to_wait(dask_client):
    def slow_storage(block, first_row):
        raise TimeoutError("no answer from the bucket")

    with pytest.raises(TimeoutError, match="bucket"):
        one_pass(dask_client, slow_storage)


def test_large_parameters_reach_every_worker_without_a_warning(dask_client):
    def weigh(weights, block, first_row):
        return len(block) * weights[-1]

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert one_pass(dask_client, partial(weigh, np.arange(1_500_001)))[0] == 9000 * 1_500_000
        with sd.using(dask_client) as executor:
            assert list(executor.map(len, [np.ones(1_500_000)])) == [1_500_000]


def test_no_item_is_under_way_when_an_error_is_raised(dask_client, tmp_path):
    def work(item):
        if item == 0:
            deadline = time.monotonic() + 20  # the other item may be queued behind this one
            while not (tmp_path / "begun").exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            raise ZeroDivisionError
        (tmp_path / "begun").touch()
        time.sleep(0.3)
        (tmp_path / "done").touch()

    with sd.using(dask_client) as executor, pytest.raises(ZeroDivisionError):
        list(executor.map(work, range(2)))
    assert (tmp_path / "done").exists()


def test_workers_without_limits_share_their_machines_memory(quick_start):
    def budget(dask_worker):
        return sum(home.budget._left for home in dask_worker._salsa_dr.values())

    with local_client(2) as client:
        _, budgets = one_pass(client, lambda block, first_row: 0, lambda: client.run(budget))
    assert sum(budgets.values()) == pytest.approx(default_budget(), abs=10**6)


def test_rows_persisted_by_a_client_that_is_not_the_default(dask_client):
    X = clusters(700)[0]
    held = dask_client.persist(da.from_array(X, (300, 8)) + 0)
    np.testing.assert_array_equal((gtm := sd.GTM()).fit_transform(held), sd.GTM().fit_transform(X))
    assert gtm.run_["engine"] == "dask"


def test_a_cluster_leaves_no_client_behind_and_a_closed_one_is_refused(dask_client):
    assert one_pass(dask_client.cluster, lambda block, first_row: len(block))[0] == 9000
    with pytest.raises(ValueError, match="No clients found"):
        default_client()
    (closed := Client(dask_client.cluster, set_as_default=False)).close()
    with pytest.raises(sd.InputError, match="closed"), sd.using(closed):
        pass


def test_a_zarr_array_means_the_same_in_the_workers_folder(dask_client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = clusters(2000)[0]
    with sd.using(dask_client):
        found = sd.GTM().fit_transform(zarr.create_array("x.zarr", data=X, chunks=(500, 8)))
    np.testing.assert_array_equal(found, sd.GTM().fit_transform(X))


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import salsa_dr as sd\n"
        "def double(n): return 2 * n\n"
        "print('began')\n"
        "with sd.using('dask', workers=1) as executor:\n"
        "    print(*executor.map(double, [21]))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert done.stdout.split() == ["began", "42"], done.stderr


def test_a_cluster_that_adapts_from_no_workers_scales_up():
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    X = clusters(200)[0]
    with LocalCluster(n_workers=0, processes=False, **private) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        with sd.using(cluster):
            found = sd.PCA().fit_transform(X)
    np.testing.assert_array_equal(found, sd.PCA().fit_transform(X))
