"""Fit every method on one engine. Under mpiexec, this is a program that prints the results."""

import hashlib
import json
import sys
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

from methods.base.recipes import ON_ROWS, fit
from support import clusters, families

import salsa_dr as sd
from salsa_dr.methods.base.registry import method_class

# Short fits: only their equality matters.
BRIEF = {"max_iter": 5, "n_iter": 20, "early_exaggeration_iter": 5, "grid_size": 6}


def digests(name):
    """Return hashes of a method's coordinates, on inputs that make several uneven blocks."""
    method, found = method_class(name), []
    brief = {key: value for key, value in BRIEF.items() if key in method._parameters}
    for X in (clusters(1100, 12)[0], families(1100, 70)[0]):
        with warnings.catch_warnings(action="ignore"):
            fitted = fit(method(**brief), X)
        both = np.vstack([fitted.embedding_, fitted.transform(X[::-1])])
        found.append(hashlib.sha256(both.tobytes()).hexdigest())
    return found


if __name__ == "__main__":
    from every_worker import spread_everything
    from mpi4py import MPI

    spread_everything()
    with sd.using("mpi"):
        results = {name: digests(name) for name in sys.argv[1:] or ON_ROWS}
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(results))
