"""Moving free centres to the means of their rows, at one temperature, with momentum."""

import math
from dataclasses import dataclass

import numpy as np

from salsa_dr import progress
from salsa_dr.methods.prototypes import lloyd_kernels
from salsa_dr.numerics.tiles import zero_table
from salsa_dr.numerics.voronoi import Voronoi
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable


@storable("Clusters")
@dataclass(frozen=True)
class Clusters:
    """Centres, their rows' mass, and a cost for a row that is no less than theirs."""

    centres: np.ndarray
    mass: np.ndarray
    cost: float


@storable("Moving")
@dataclass(frozen=True)
class LloydState:
    """Where a run stands, as `kernels.lloyd` keeps it."""

    points: np.ndarray
    mass: np.ndarray
    marks: np.ndarray

    @property
    def done(self) -> bool:
        return bool(self.marks[lloyd_kernels.DONE])


def settle(
    voronoi: Voronoi,
    start: Clusters,
    tol: float,
    max_iter: int,
    checkpoint: Checkpoint,
    task: progress.Task,
    temperature: float = 0.0,
    weighted: bool = False,
    goal: float = math.inf,
) -> tuple[Clusters, int, bool]:
    """Make passes until one lowers the cost by under `tol` of it, or `goal` is out of reach.

    At a temperature of zero this is Lloyd's algorithm. `weighted` centres have prior weights.
    Returns the clusters, the passes, and whether the cost had settled.
    """
    numbers = temperature, temperature * weighted, tol, voronoi.floor(0), goal, max_iter
    rule = lloyd_kernels.Rule(*map(float, numbers))

    def step(old: LloydState) -> LloydState:
        points, mass, marks = old.points.copy(), old.mass.copy(), old.marks.copy()
        scale = voronoi.floor(temperature or marks[lloyd_kernels.COST])
        if few := voronoi.few_rows(scale):
            tables = (zero_table(len(one), len(mass), np.float32) for one in few[::-1])
            lloyd_kernels.run_on_few(*few, voronoi.mean_square, points, mass, marks, rule, *tables)
        else:
            handicaps = lloyd_kernels.weight_handicaps(mass, rule.prior)
            cells = voronoi.cells(points[1], scale, temperature, handicaps)
            lloyd_kernels.advance(points, mass, marks, *cells, rule)
        task.advance(int(marks[lloyd_kernels.PASSES] - old.marks[lloyd_kernels.PASSES]))
        return LloydState(points, mass, marks)

    first = LloydState(
        np.array([start.centres] * 3), start.mass, np.array([start.cost, 0, 0, 0, 0.0])
    )
    last = checkpoint.iterate("settling", first, step)
    clusters = Clusters(last.points[0], last.mass, float(last.marks[lloyd_kernels.COST]))
    return (
        clusters,
        int(last.marks[lloyd_kernels.PASSES]),
        bool(last.marks[lloyd_kernels.CONVERGED]),
    )
