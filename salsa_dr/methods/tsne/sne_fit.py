"""Exact SNE: the workers hold bands of the probabilities, and each pass gives cost and gradient."""

from functools import partial
from typing import NamedTuple

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.blocks import Partitions
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.tsne.affinity_kernels import cross_entropy
from salsa_dr.methods.tsne.probabilities import probabilities, three_axes, whole_lanes
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.neighbors.pivot_mds import measured, reference_to
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.numerics.lbfgs import LBFGSState, descend
from salsa_dr.storage.checkpoints import Checkpoint

_BAND_ROWS = 256
_PAIR_SECONDS = 7e-10


class _Band(NamedTuple):
    first: int
    wanted: np.ndarray
    entropy: float


def fit_sne(
    points: DistinctRows,
    perplexity: float,
    start: np.ndarray,
    tol: float,
    max_iter: int,
    executor: Executor,
    checkpoint: Checkpoint,
) -> LBFGSState:
    """Lower the mean of the points' divergences."""
    size = len(points)
    sizes = [4 * _BAND_ROWS * whole_lanes(size)] * -(-size // _BAND_ROWS)
    pieces = Partitions(partial(_band, points, reference_to(points), perplexity), sizes)
    with (
        executor.load_partitions(pieces, _PAIR_SECONDS * size**2) as bands,
        progress.task("Descending", unit="passes") as task,
    ):

        def evaluate(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
            work = partial(_divergence, three_axes(coordinates), size)
            cost, gradient = executor.map_reduce(work, bands)
            task.advance(note=f"divergence {cost / size:.5f}")
            return cost / size, gradient[: start.shape[1], :size].T * (2 / size)

        return descend(evaluate, start, np.array(size / 8), tol, max_iter, checkpoint)


def _band(
    points: DistinctRows, everyone: ReferencePoints, perplexity: float, number: int, _: bool
) -> _Band:
    own = np.arange(number * _BAND_ROWS, min((number + 1) * _BAND_ROWS, len(points)))
    distances = measured(points, own, everyone)
    distances[own - own[0], own] = np.inf
    wanted = probabilities(distances, perplexity)
    entropy = -(wanted * np.log(np.maximum(wanted, 1e-30))).sum(dtype=np.float64)
    return _Band(int(own[0]), wanted, float(entropy))


def _divergence(table: np.ndarray, size: int, band: _Band, _: int) -> tuple[float, np.ndarray]:
    gradient = np.zeros_like(table)
    cost = cross_entropy(band.wanted, band.first, table, size, gradient)
    return cost - band.entropy, gradient
