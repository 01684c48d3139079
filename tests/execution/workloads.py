"""Work that the engine tests run in this process, on Dask, and as a program under mpiexec."""

import hashlib
import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

sys.path.insert(0, str(Path(__file__).parents[1]))

from every_worker import spread_everything
from support import clusters, families

import salsa_dr as sd
from salsa_dr.storage.rows import MemorySource


def digest(gtm, X):
    results = gtm.node_centers_, gtm.history_, gtm.embedding_, gtm.transform(X), gtm.score(X)
    return hashlib.sha256(b"".join(np.asarray(one).tobytes() for one in results)).hexdigest()


def same_bits(dataset):
    """Fit uneven blocks, too few blocks, sparse rows, and a stored dataset that needs a sample."""
    small = {"grid_size": 8, "basis_size": 3, "tol": 1e-3}
    noise = np.random.default_rng(0).normal(size=(1000, 50))
    inputs = (clusters(3333)[0], noise, sparse.csr_array(families(1700)[0] * 2.0), dataset)
    return [digest(sd.GTM(**small).fit(X), X) for X in inputs]


def fail_on_rank_1(block, first_row):
    from mpi4py import MPI

    if MPI.COMM_WORLD.rank == 1:
        if sys.argv[1] == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        raise ZeroDivisionError("only here")
    return 0


def own_rank(block, first_row):
    from mpi4py import MPI

    return [MPI.COMM_WORLD.rank]


def column_sums(block, first_row):
    return np.tile(block.sum(axis=0), 5000)


def nap(item):
    time.sleep(0.5 if item % 4 == 3 else 0)
    return item


def main(what, *arguments):
    from mpi4py import MPI
    from mpi4py.util import pkl5

    world, rows = MPI.COMM_WORLD, MemorySource(np.arange(60_000.0).reshape(-1, 3))

    def one_pass(function):
        with executor.load(rows) as loaded:
            return executor.map_reduce(function, loaded)

    def ranks_in_a_pass(seconds):
        with executor.load(rows, seconds) as loaded:
            return sorted(set(executor.map_reduce(own_rank, loaded)))

    if what != "ranks that pay":
        spread_everything()
    with sd.using(world) as executor:
        if what == "same bits":
            result = same_bits(arguments[0])
        elif what == "raise outside":
            if world.rank == 1:
                raise ZeroDivisionError("only here")
            result = sd.GTM().fit(clusters(100)[0]).n_iter_
        elif what == "catch":
            try:
                sd.GTM().fit(np.vstack([clusters(3000)[0], [np.nan] * 8]))
            except sd.InputError as error:
                result = [str(error), sd.GTM().fit(clusters(50)[0]).embedding_.shape]
        elif what == "large message":
            pkl5._bigmpi.blocksize = 1000
            result = executor.lead(lambda: one_pass(column_sums)).reshape(-1, 3)[[0, -1]].tolist()
        elif what == "overtaken":
            if world.rank == 2:  # which passes orders on to rank 3
                order = executor._order
                executor._order = lambda *words: (time.sleep(0.3), order(*words))
            result = [executor.lead(lambda: sum(executor.map(nap, range(8)))) for _ in range(2)]
        elif what == "ranks that pay":
            result = executor.lead(lambda: [ranks_in_a_pass(one) for one in (1e-5, 1e3, 1e-5)])
        elif what == "threads":
            result = executor.n_workers
        else:
            result = executor.lead(lambda: one_pass(fail_on_rank_1))
    everyone = world.gather(result)
    if world.rank == 0:
        print(json.dumps(everyone))


if __name__ == "__main__":
    main(*sys.argv[1:])
