"""GTM from the textbook, in dense float64 NumPy, and a way to set up the solver's own pieces."""

from contextlib import contextmanager

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from support import real_data

from salsa_dr.execution.executor import Executor
from salsa_dr.methods.gtm.em import GTMProblem
from salsa_dr.methods.gtm.grid import Grid
from salsa_dr.numerics.centered_rows import CenteredRows, centering_for, measure
from salsa_dr.storage.rows import MemorySource


def gaussians(shape, basis_shape, width):
    """Return the Gaussian basis functions at the nodes, (K, M)."""
    phi = np.ones((1, 1))
    for k, m in zip(shape, basis_shape, strict=True):
        gaps = np.linspace(-1, 1, k)[:, None] - np.linspace(-1, 1, m)
        phi = np.kron(phi, np.exp(-0.5 * (gaps / (width * 2 / (m - 1))) ** 2))
    return phi


def log_kernels(X, centres, variance):
    squared = cdist(X, centres, "sqeuclidean")
    return -squared / (2 * variance) - X.shape[1] / 2 * np.log(2 * np.pi * variance)


def responsibilities(X, centres, variance, temperature=1.0):
    return softmax(log_kernels(X, centres, variance) / temperature, axis=1)


def free_energies(X, centres, variance, temperature=1.0):
    """Return each row's free energy: at T = 1, minus its log-likelihood."""
    tempered = log_kernels(X, centres, variance) / temperature
    return -temperature * (logsumexp(tempered, axis=1) - np.log(len(centres)))


def em_step(X, phi, centres, variance, temperature, alpha):
    """Return the next centres and variance."""
    R = responsibilities(X, centres, variance, temperature)
    design = np.column_stack([phi, np.ones(len(phi))])
    prior = np.diag([alpha] * phi.shape[1] + [0])
    gram = design.T @ (R.sum(axis=0)[:, None] * design) + variance * prior
    centres = design @ np.linalg.solve(gram, design.T @ R.T @ X)
    return centres, (R * cdist(X, centres, "sqeuclidean")).sum() / X.size


@contextmanager
def problem_of(block, shape, basis_shape, alpha=0.1, width=1.0):
    executor = Executor(2)
    with executor.load(MemorySource(block)) as rows:
        moments = measure(executor, rows)
        table = CenteredRows(
            executor, rows, centering_for(moments, rows.source.form, False), moments
        )
        yield GTMProblem(table, Grid.of(shape, basis_shape, width), alpha)
    executor.close()


def oil_flow(part):
    rows = np.loadtxt(real_data(f"oilflow/Data{part}.txt"))
    return rows, np.loadtxt(real_data(f"oilflow/Data{part}Lbls.txt")).argmax(axis=1)
