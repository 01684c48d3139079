import pytest
from execution import workloads as jobs
from support import families

import salsa_dr as sd


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The path of a dataset of 45,000 made-up fingerprints."""
    path = tmp_path_factory.mktemp("engines") / "data.zarr"
    return sd.ingest(families(45_000, 70)[0], path).path


@pytest.fixture(scope="session")
def one_thread(stored):
    with sd.using("threads", workers=1):
        return jobs.same_bits(stored)
