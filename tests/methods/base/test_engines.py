"""Every method gives the same bits on threads, Dask and MPI."""

import json
import subprocess
import sys
from functools import cache

import pytest
from methods.base import everything
from methods.base.recipes import ON_ROWS
from support import MPIEXEC

import salsa_dr as sd


@cache
def on_one_thread(name):
    with sd.using("threads", workers=1):
        return everything.digests(name)


@pytest.mark.parametrize("name", ON_ROWS)
def test_on_threads(name):
    with sd.using("threads", workers=3):
        assert everything.digests(name) == on_one_thread(name)


@pytest.mark.parametrize("name", ON_ROWS)
def test_on_dask(name, dask_client, always_spread):
    with sd.using(dask_client):
        assert everything.digests(name) == on_one_thread(name)


@pytest.fixture(scope="module")
def under_mpi(request):
    chosen = [one for one in request.session.items if "under_mpi" in one.fixturenames]
    names = [one.callspec.params["name"] for one in chosen]
    line = [MPIEXEC, "-n", "2", sys.executable, everything.__file__, *names]
    done = subprocess.run(line, capture_output=True, text=True, timeout=380)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", ON_ROWS)
def test_on_mpi(name, under_mpi):
    assert under_mpi[name] == on_one_thread(name)
