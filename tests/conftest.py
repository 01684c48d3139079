import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dask_client():
    """Three real worker processes. The client is not the default one: name it in `using`."""
    from distributed import Client, LocalCluster

    private = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=3, threads_per_worker=1, **private) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def always_spread(monkeypatch):
    """Make Dask send even the smallest pass to its workers."""
    monkeypatch.setattr("salsa_dr.execution.dask_engine.PASS_OVERHEAD_SECONDS", -float("inf"))
