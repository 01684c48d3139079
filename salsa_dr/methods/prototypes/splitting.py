"""Clustering by deterministic annealing (Rose): clusters split as the temperature falls."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from salsa_dr import progress
from salsa_dr.methods.prototypes import lloyd_kernels
from salsa_dr.methods.prototypes.lloyd_kernels import (
    CONVERGED,
    COST,
    DONE,
    PASSES,
    weight_handicaps,
)
from salsa_dr.methods.prototypes.regrouping_kernels import merge, regroup
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.numerics.cooling import Cooling, Transitions
from salsa_dr.numerics.tiles import zero_table
from salsa_dr.numerics.voronoi import CellShapes, Voronoi
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import Block, to_dense
from salsa_dr.storage.serialization import storable

_FEW = 32  # so many spare clusters cost little
_ROUGH, _FAIR = 1e-3, 1e-4  # the tolerances while it is warm, and for comparing trials
_WORTH = 3e-4  # a trial that gains a smaller share of the cost has failed
_FIRST_SWAPS, _TRIAL_SWAPS = 200, 20  # the swaps that a merge tries, where clusters are few
_TRIAL_PASSES = 2  # the passes with a trial's extra clusters, before they are merged
_RETURN = 5  # a trial that comes back to the same cost counts as so many failures
_POWER_ITERATIONS = 2
_CANDIDATES = 512  # the number of rows that a trial may put new centres on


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


@storable("Annealed")
@dataclass(frozen=True)
class AnnealedClusters:
    """Clusters, and how they were reached. While they split, each has a guess at its longest axis.

    `splits` are the critical temperatures at which clusters split. Each entry of `history` is
    (stage, temperature, cost, clusters, passes, rows).
    """

    clusters: Clusters
    directions: np.ndarray
    temperature: float
    splits: tuple[float, ...] = ()
    history: tuple[tuple[str, float, float, int, int, int], ...] = ()
    failures: int = 0
    converged: bool = False
    done: bool = False


@dataclass(frozen=True)
class ClusterAnnealer:
    """Finds `n_clusters` clusters, or fewer where the rows have no more distinct values."""

    n_clusters: int
    seed: int
    checkpoint: Checkpoint
    task: progress.Task
    cooling_rate: float | None = None
    n_trials: int = 0
    tol: float = 0.0
    max_iter: int = 1

    def anneal(self, voronoi: Voronoi, variance: float, axis: np.ndarray) -> AnnealedClusters:
        """Split past the wanted number, merge back, cool to zero, and try other arrangements.

        Clusters split in the order of their variances and whatever their size, which is not the
        order of gain. The spare splits and the trials put that right. `variance` and `axis` are
        the rows' largest.
        """
        table = voronoi.table
        one = Clusters(table.mean[None], np.full(1, float(table.n_rows)), table.spread)
        run = AnnealedClusters(one, axis[None], 2 * float(variance), done=self.n_clusters == 1)
        run = self.checkpoint.iterate("splitting", run, lambda run: self._split(voronoi, run))
        run = self.checkpoint.remember("freezing", lambda: self._freeze(voronoi, run))
        if self.n_trials and len(run.clusters.mass) == self.n_clusters > 1:
            size = max(_CANDIDATES, self.n_clusters)
            rows = gather_sample(table.executor, table.rows.source, size, self.seed).read_all()
            run = self.checkpoint.iterate(
                "trials", run, lambda run: self._trial(voronoi, rows, run)
            )
        return run

    def polish(self, run: AnnealedClusters, voronoi: Voronoi) -> AnnealedClusters:
        """Run Lloyd's algorithm on these rows."""
        tol = voronoi.worth(self.tol)
        return self._converge("polish", voronoi, replace(run, temperature=0.0), tol, self.max_iter)

    def _converge(
        self,
        stage: str,
        voronoi: Voronoi,
        run: AnnealedClusters,
        tol: float,
        most: int = 100,
        weighted: bool = False,
        goal: float = np.inf,
    ) -> AnnealedClusters:
        """Return the run, continued by up to `most` passes at its temperature."""
        solve = partial(run_lloyd, voronoi, run.clusters, tol, most, self.checkpoint, self.task)
        solve = partial(solve, temperature=run.temperature, weighted=weighted, goal=goal)
        best, passes, converged = self.checkpoint.remember(f"{stage} {len(run.history)}", solve)
        entry = stage, run.temperature, best.cost, len(best.mass), passes, voronoi.n_rows
        history = (*run.history, entry)
        return replace(run, clusters=best, history=history, converged=converged, done=False)

    def _shapes(
        self, voronoi: Voronoi, run: AnnealedClusters, rng: np.random.Generator
    ) -> CellShapes:
        """Find each cluster's longest axis by power iteration, from a jittered guess."""
        clusters, temperature = run.clusters, run.temperature
        noise = rng.standard_normal(run.directions.shape) / (2 * run.directions.shape[1] ** 0.5)
        directions = run.directions + (noise if run.splits else 0)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        handicaps = weight_handicaps(clusters.mass, temperature)
        scale = temperature or clusters.cost
        for _ in range(_POWER_ITERATIONS if run.splits else 1):
            shapes = voronoi.shapes(clusters.centers, directions, scale, temperature, handicaps)
            directions = shapes.directions
        return shapes

    def _split(self, voronoi: Voronoi, run: AnnealedClusters) -> AnnealedClusters:
        """Split the clusters that are unstable, and cool past the next critical temperature."""
        shapes = self._shapes(voronoi, run, np.random.default_rng([self.seed, len(run.history)]))
        critical = np.where(shapes.mass > 1e-3, 2 * shapes.variances, 0)
        cooling = Cooling("adaptive", run.temperature, 0.0, self.cooling_rate)
        temperature = cooling.past_split(run.temperature, Transitions(critical, shapes.mass))
        if temperature <= voronoi.floor(0):  # each cluster is one point
            return replace(run, done=True)
        most = self.n_clusters + max(self.n_clusters // 2, min(_FEW, 3 * self.n_clusters))
        order = np.argsort(-shapes.mass * shapes.reach**2, kind="stable")  # by what a split saves
        unstable = critical[order] >= (run.temperature if run.splits else 0)
        chosen = order[unstable][: most - len(critical)]
        splits = (*run.splits, *sorted(critical[chosen].tolist(), reverse=True))
        run = replace(_halved(run, shapes, chosen), temperature=temperature, splits=splits)
        run = self._converge("anneal", voronoi, run, _ROUGH, weighted=True)
        return replace(run, done=len(run.directions) == most)

    def _freeze(self, voronoi: Voronoi, run: AnnealedClusters) -> AnnealedClusters:
        """Cool to zero, and merge the clusters into the wanted number."""
        for temperature in (run.temperature / 2, 0.0):
            run = self._converge("anneal", voronoi, replace(run, temperature=temperature), _ROUGH)
        clusters = self._merged(run.clusters, _FIRST_SWAPS, np.random.default_rng(self.seed))
        run = replace(run, clusters=clusters, directions=np.zeros(0))
        return self._converge("merge", voronoi, run, _FAIR)

    def _trial(self, voronoi: Voronoi, rows: Block, run: AnnealedClusters) -> AnnealedClusters:
        """Start more clusters on random rows, and merge as many. Keep the better result."""
        old = run.clusters
        rng = np.random.default_rng([self.seed, len(run.history)])
        extra = max(self.n_clusters // 4, min(_FEW, 2 * self.n_clusters))
        centering = voronoi.table.centering
        picked = rng.permutation(rows.shape[0])[:extra]
        added = (to_dense(rows[picked]) - centering.mean) * centering.scale
        centers = np.vstack([old.centers, added])
        trial = replace(run, clusters=Clusters(centers, np.ones(len(centers)), old.cost))
        trial = self._converge("trial", voronoi, trial, _ROUGH, _TRIAL_PASSES)
        trial = replace(trial, clusters=self._merged(trial.clusters, _TRIAL_SWAPS, rng))
        trial = self._converge("trial", voronoi, trial, _FAIR, goal=old.cost)
        gain = 1 - trial.clusters.cost / voronoi.floor(old.cost)
        failures = run.failures + (_RETURN if abs(gain) < _FAIR else gain < _WORTH)
        better = trial.clusters if gain > 0 else old
        done = failures >= min(self.n_trials, self.n_clusters) or better.cost <= voronoi.floor(0)
        return replace(trial, clusters=better, failures=failures, done=done)

    def _merged(self, parts: Clusters, n_swaps: int, rng: np.random.Generator) -> Clusters:
        """Group clusters into the wanted number, as if each were one heavy row."""
        size, count = len(parts.mass), min(len(parts.mass), self.n_clusters)
        gram, weights = parts.centers @ parts.centers.T, np.maximum(parts.mass, 1.0)
        groups = np.unique(merge(gram.copy(), weights.copy(), count), return_inverse=True)[1]
        n_swaps = min(size * count // 4, int(n_swaps * min(1, (4 * _FEW / size) ** 2)))
        regroup(gram, weights, groups, count, rng.integers([count, size], size=(n_swaps, 2)))
        mass = np.bincount(groups, weights)
        centers = np.zeros((count, parts.centers.shape[1]))
        np.add.at(centers, groups, parts.centers * (weights / mass[groups])[:, None])
        return Clusters(centers, mass, parts.cost)


def _halved(run: AnnealedClusters, shapes: CellShapes, chosen: np.ndarray) -> AnnealedClusters:
    """Split the chosen clusters across their longest axes."""
    old, count = run.clusters, len(shapes.mass)
    parents = np.append(np.arange(count), chosen)
    centers = old.centers[parents]
    steps = shapes.directions[chosen] * shapes.reach[chosen, None]
    centers[chosen] -= steps
    centers[count:] += steps
    clusters = Clusters(centers, (old.mass / np.bincount(parents))[parents], old.cost)
    return replace(run, clusters=clusters, directions=shapes.directions[parents])
