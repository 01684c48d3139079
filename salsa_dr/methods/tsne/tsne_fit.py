"""t-SNE's layout: openTSNE's optimiser on a gradient of our own, on the driver's threads."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from salsa_dr import progress
from salsa_dr.execution.local_pool import LocalPool
from salsa_dr.methods.tsne import force_kernels
from salsa_dr.methods.tsne.mesh import repel_on_mesh
from salsa_dr.methods.tsne.probabilities import probabilities, three_axes
from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.neighbors.weights import both_ways
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

_MOST_EXACT = {1: 1000, 2: 4000, 3: 40_000}  # points whose repulsion is summed pair by pair
_STEPS_AT_ONCE = 50
_MOMENTUM = 0.8


def joint_probabilities(
    distances: np.ndarray, indices: np.ndarray, perplexity: float
) -> sparse.csr_array:
    """Return the symmetric P, which sums to 1."""
    chances = probabilities(distances, perplexity)[:, : indices.shape[1]]
    return both_ways(chances / np.float32(len(indices)), indices)


class Gradient:
    """A quarter of the gradient of KL(P || Q), which is how openTSNE scales it.

    The result does not depend on the number of threads.
    """

    def __init__(self, joint: sparse.csr_array, crew: LocalPool) -> None:
        self.joint, self.crew, self.ranges = joint, crew, crew.ranges(joint.shape[0])
        counts = np.diff(joint.indptr)
        starts = np.append(0, np.cumsum(-(-counts // LANES) * LANES, dtype=np.int64))
        places = np.repeat(starts[:-1] - joint.indptr[:-1], counts) + np.arange(joint.nnz)
        indices, weights = np.zeros(starts[-1], np.uint32), np.zeros(starts[-1], np.float32)
        indices[places], weights[places] = joint.indices, joint.data
        self.edges = starts, indices, weights

    def __call__(self, points: np.ndarray, exaggeration: float = 1.0) -> tuple[np.ndarray, float]:
        """Return the gradient, and the sum of q over all pairs."""
        table, sums = three_axes(points), np.zeros(len(points))
        pull, push = np.zeros((2, *points.shape))
        jobs: list[Any]
        if len(points) <= _MOST_EXACT[points.shape[1]]:
            jobs = [partial(force_kernels.repel, table, *span, push, sums) for span in self.ranges]
        elif points.shape[1] < 3:
            jobs = [partial(repel_on_mesh, points, push, sums)]
        else:
            jobs = [partial(_repel_by_tree, points, push, sums, self.crew.size)]
        jobs += [
            partial(force_kernels.attract, *self.edges, table, *span, pull) for span in self.ranges
        ]
        self.crew.run(jobs)
        mass = float(sums.sum())
        return exaggeration * pull - push / mass, mass

    def divergence(self, points: np.ndarray) -> float:
        """Return KL(P || Q)."""
        pairs, squares = self.joint.tocoo(copy=False), np.ones(self.joint.nnz)
        for axis in points.T.copy():
            squares += np.square(axis[pairs.row] - axis[pairs.col])
        return float(pairs.data @ np.log(pairs.data * squares) + np.log(self(points)[1]))


def _repel_by_tree(points: np.ndarray, out: np.ndarray, sums: np.ndarray, threads: int) -> None:
    """Barnes and Hut's approximation, from openTSNE: its gradient when nothing attracts."""
    from openTSNE import _tsne
    from openTSNE.quad_tree import QuadTree

    sums[0] = _tsne.estimate_negative_gradient_bh(
        QuadTree(points), points, out, num_threads=threads
    )
    out *= -sums[0]


@storable("TSNEState")
@dataclass(frozen=True)
class TSNEState:
    """The optimiser's state after `steps` of one phase."""

    points: np.ndarray
    gains: np.ndarray | None = None
    update: np.ndarray | None = None
    steps: int = 0
    done: bool = False


def lay_out(
    joint: sparse.csr_array,
    start: np.ndarray,
    phases: list[tuple[int, float]],
    learning_rate: float | None,
    threads: int,
    checkpoint: Checkpoint,
) -> tuple[np.ndarray, float]:
    """Return the coordinates and their divergence. Each phase is its steps and its exaggeration."""
    from openTSNE.tsne import gradient_descent

    def advance(n_steps: int, exaggeration: float, state: TSNEState) -> TSNEState:
        optimiser, count = gradient_descent(), min(_STEPS_AT_ONCE, n_steps - state.steps)
        optimiser.gains, optimiser.update = state.gains, state.update
        optimiser = optimiser.copy()  # it works in place, and the checkpoint may yet be saved

        def objective(points: np.ndarray, _: None, should_eval_error: bool, **rest: Any) -> Any:
            # It asks for the cost after its last step, and has no use for a gradient then.
            return 0.0, None if should_eval_error else gradient(points, exaggeration)[0]

        rate = learning_rate or len(start) / exaggeration
        _, points = optimiser(state.points.copy(), None, count, objective, rate, _MOMENTUM)
        steps = state.steps + count
        task.advance(before + steps - task.done)
        return TSNEState(points, optimiser.gains, optimiser.update, steps, steps == n_steps)

    state, before, total = TSNEState(start), 0, sum(n_steps for n_steps, _ in phases)
    with LocalPool(threads, joint.nnz) as crew, progress.task("t-SNE", total, "steps") as task:
        gradient = Gradient(joint, crew)
        for number, phase in enumerate(phases):
            state = TSNEState(state.points, state.gains, state.update)
            state = checkpoint.iterate(f"phase {number}", state, partial(advance, *phase))
            before += phase[0]
        return state.points, gradient.divergence(state.points)
