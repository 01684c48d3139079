import fsspec
import matplotlib
import pytest
from hypothesis import settings

LOOPBACK = "127.0.0.1:0"

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all-hosts", action="store_true", help="run the long tests across hosts too")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all-hosts"):
        items[:] = [item for item in items if not item.get_closest_marker("all_hosts")]


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep the tests, and the processes that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SALSA_DR_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def dask_client():
    """Three real worker processes. The client is not the default one: name it in `using`."""
    from distributed import Client, LocalCluster

    private = {"host": "127.0.0.1", "dashboard_address": LOOPBACK, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=3, threads_per_worker=1, **private) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def always_spread(monkeypatch):
    """Make Dask send even the smallest pass to all its workers."""
    monkeypatch.setattr("salsa_dr.execution.dask_engine.PASS_OVERHEAD_SECONDS", -float("inf"))
    monkeypatch.setattr("salsa_dr.execution.spreading.processes_that_pay", len)
    monkeypatch.delattr("salsa_dr.execution.dask_engine.DaskExecutor.for_light_work")


@pytest.fixture
def bucket(monkeypatch):
    """An S3 server on loopback, with an empty s3://bucket."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    s3 = fsspec.get_filesystem_class("s3")
    s3.clear_instance_cache()
    s3().mkdir("bucket")
    yield s3()
    s3().rm("bucket", recursive=True)  # the next server would find it again
    s3.clear_instance_cache()
    server.stop()
