"""Moving free centres to the means of their rows, at one temperature, with momentum."""

import math
from dataclasses import dataclass

import numpy as np

from salsa_dr import progress
from salsa_dr.methods.prototypes import lloyd_kernels
from salsa_dr.methods.prototypes.lloyd_kernels import CONVERGED, COST, DONE, PASSES
from salsa_dr.numerics.tiles import zero_table
from salsa_dr.numerics.voronoi import Voronoi
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable


@storable("Clusters", centers="centres")
@dataclass(frozen=True)
class Clusters:
    """Centres, their rows' mass, and an upper bound on the mean cost of a row."""

    centers: np.ndarray
    mass: np.ndarray
    cost: float


@storable("Moving", status="marks")
@dataclass(frozen=True)
class LloydState:
    """Where a run stands, in the arrays that `lloyd_kernels` describes."""

    points: np.ndarray
    mass: np.ndarray
    status: np.ndarray

    @property
    def done(self) -> bool:
        return bool(self.status[DONE])


def run_lloyd(
    voronoi: Voronoi,
    start: Clusters,
    tol: float,
    max_iter: int,
    checkpoint: Checkpoint,
    task: progress.Task,
    *,
    temperature: float = 0.0,
    weighted: bool = False,
    goal: float = math.inf,
) -> tuple[Clusters, int, bool]:
    """Make passes until one lowers the cost by under `tol` of it, or `goal` is out of reach.

    At a temperature of zero this is Lloyd's algorithm. `weighted` centres have prior weights.
    Returns the clusters, the passes, and whether the cost had settled.
    """
    numbers = temperature, temperature * weighted, tol, voronoi.floor(0), goal, max_iter
    rule = lloyd_kernels.LloydRule(*map(float, numbers))

    def step(old: LloydState) -> LloydState:
        points, mass, status = old.points.copy(), old.mass.copy(), old.status.copy()
        scale = voronoi.floor(temperature or status[COST])
        if few := voronoi.few_rows(scale):
            tables = (zero_table(len(one), len(mass), np.float32) for one in few[::-1])
            lloyd_kernels.run_on_few(*few, voronoi.mean_square, points, mass, status, rule, *tables)
        else:
            handicaps = lloyd_kernels.weight_handicaps(mass, rule.prior)
            cells = voronoi.cells(points[1], scale, temperature, handicaps)
            lloyd_kernels.advance(points, mass, status, *cells, rule)
        task.advance(int(status[PASSES] - old.status[PASSES]))
        return LloydState(points, mass, status)

    status = np.array([start.cost, 0, 0, 0, 0.0])
    first = LloydState(np.array([start.centers] * 3), start.mass, status)
    last = checkpoint.iterate("settling", first, step)
    clusters = Clusters(last.points[0], last.mass, float(last.status[COST]))
    return clusters, int(last.status[PASSES]), bool(last.status[CONVERGED])
