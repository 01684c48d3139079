"""Clustering by deterministic annealing (Rose): clusters split as the temperature falls."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from salsa_dr import progress
from salsa_dr.solvers.cooling import Cooling, Transitions
from salsa_dr.solvers.lloyd import Clusters, settle, weight_handicaps
from salsa_dr.solvers.table import gather_sample
from salsa_dr.solvers.voronoi import Shapes, Voronoi
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import to_dense
from salsa_dr.storage.values import storable

_SPARE = 0.5  # more clusters than are wanted, as a share of them, split before any merge
_MOVED = 0.35  # of the clusters, in one trial
_ROUGH, _FAIR = 1e-3, 1e-4  # tolerances: while warm, and for comparing trials
_WORTH = 3e-4  # a trial that gains less of the cost has failed
_TRIAL_PASSES = 5  # with the extra clusters, before the merge
_POWER_ITERATIONS = 2
_CANDIDATES = 512  # rows that a trial may put new centres on


@storable
@dataclass(frozen=True)
class Annealed:
    """Clusters, each with a guess at its longest axis, and how they were reached.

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
class Annealer:
    """Finds `n_clusters` clusters, or fewer where the rows have no more distinct values."""

    n_clusters: int
    cooling_rate: float | None
    n_trials: int
    tol: float
    max_iter: int
    seed: int
    checkpoint: Checkpoint
    task: progress.Task

    def anneal(self, voronoi: Voronoi, variance: float, axis: np.ndarray) -> Annealed:
        """Split past the wanted number, merge back, cool to zero, and try other shares of them.

        Clusters split in the order of their variances and whatever their size, which is not the
        order of gain. The spare splits and the trials put that right. `variance` and `axis` are
        the rows' largest.
        """
        table, remember = voronoi.table, self.checkpoint.remember
        one = Clusters(table.mean[None], np.full(1, float(table.n_rows)), table.spread)
        run = Annealed(one, axis[None], 2 * float(variance), done=self.n_clusters == 1)
        run = self.checkpoint.iterate("splitting", run, lambda run: self._split(voronoi, run))
        run = remember("freezing", lambda: self._freeze(voronoi, run))
        if self.n_trials and len(run.directions) == self.n_clusters > 1:
            size = max(_CANDIDATES, self.n_clusters)
            rows = gather_sample(table.executor, table.rows.source, size, self.seed).read_all()
            run = self.checkpoint.iterate("trials", run, lambda run: self._try(voronoi, rows, run))
        return run

    def polish(self, run: Annealed, voronoi: Voronoi) -> Annealed:
        """Run Lloyd's algorithm on these rows."""
        tol = voronoi.worth(self.tol)
        return self._then("polish", voronoi, replace(run, temperature=0.0), tol, self.max_iter)

    def _then(
        self, stage: str, voronoi: Voronoi, run: Annealed, tol: float, most: int = 100, **how: Any
    ) -> Annealed:
        """Return the run, settled at its temperature."""
        given = voronoi, run.clusters, tol, most, self.checkpoint, self.task, run.temperature
        name = f"{stage} {len(run.history)}"
        settled = self.checkpoint.remember(name, lambda: settle(*given, **how))
        best = settled.best
        entry = stage, run.temperature, best.cost, len(best.mass), settled.passes, voronoi.n_rows
        history = (*run.history, entry)
        return replace(run, clusters=best, history=history, converged=settled.converged, done=False)

    def _shapes(self, voronoi: Voronoi, run: Annealed, rng: np.random.Generator) -> Shapes:
        clusters, temperature = run.clusters, run.temperature
        noise = rng.standard_normal(run.directions.shape) / (2 * run.directions.shape[1] ** 0.5)
        directions = run.directions + (noise if run.splits else 0)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        handicaps, scale = (
            weight_handicaps(clusters.mass, temperature),
            temperature or clusters.cost,
        )
        for _ in range(_POWER_ITERATIONS if run.splits else 1):
            shapes = voronoi.shapes(clusters.centres, directions, scale, temperature, handicaps)
            directions = shapes.directions
        return shapes

    def _split(self, voronoi: Voronoi, run: Annealed) -> Annealed:
        """Cool past the next critical temperature, and split the clusters that are unstable."""
        shapes = self._shapes(voronoi, run, np.random.default_rng([self.seed, len(run.history)]))
        critical = np.where(shapes.mass > 1e-3, 2 * shapes.variances, 0)
        cooling = Cooling("adaptive", run.temperature, 0.0, self.cooling_rate)
        temperature = cooling.past_split(run.temperature, Transitions(critical, shapes.mass))
        if temperature <= voronoi.floor(0):  # each cluster is one point
            return replace(run, done=True)
        most = self.n_clusters + math.ceil(_SPARE * self.n_clusters)
        order = np.argsort(-_gains(shapes), kind="stable")
        chosen = order[critical[order] > temperature][: most - len(critical)]
        splits = (*run.splits, *sorted(critical[chosen].tolist(), reverse=True))
        run = replace(_halved(run, shapes, chosen), temperature=temperature, splits=splits)
        run = self._then("anneal", voronoi, run, _ROUGH, weighted=True)
        return replace(run, done=len(run.directions) == most)

    def _freeze(self, voronoi: Voronoi, run: Annealed) -> Annealed:
        for _ in range(2):
            run = self._then(
                "anneal", voronoi, replace(run, temperature=run.temperature / 2), _ROUGH
            )
        run = self._then("merge", voronoi, _merged(run, self.n_clusters), _ROUGH)
        return self._then("merge", voronoi, replace(run, temperature=0.0), _FAIR)

    def _try(self, voronoi: Voronoi, rows: Any, run: Annealed) -> Annealed:
        """Add clusters, by splits or on random rows by turns, and merge as many. Keep a gain."""
        rng, count = np.random.default_rng([self.seed, len(run.history)]), self.n_clusters
        extra, clusters = math.ceil(_MOVED * count * 0.85**run.failures), run.clusters
        if run.failures % 2:
            frame, picked = voronoi.table.frame, rng.choice(rows.shape[0], extra, replace=False)
            centres = (to_dense(rows[picked]) - frame.mean) * frame.scale
            trial = _joined(run, centres, np.ones(extra), run.directions[:extra])
        else:
            shapes = self._shapes(voronoi, run, rng)
            gains = _gains(shapes) * (rng.uniform(0.2, 1, count) if run.failures else 1)
            trial = _halved(run, shapes, np.argsort(-gains, kind="stable")[:extra])
        trial = self._then("trial", voronoi, trial, _ROUGH, _TRIAL_PASSES)
        trial = self._then("trial", voronoi, _merged(trial, count), _FAIR, goal=clusters.cost)
        failures = run.failures + (trial.clusters.cost >= (1 - _WORTH) * clusters.cost)
        better = trial if trial.clusters.cost < clusters.cost else run
        done = failures >= self.n_trials or better.clusters.cost <= voronoi.floor(0)
        return replace(better, history=trial.history, failures=failures, done=done)


def _gains(shapes: Shapes) -> np.ndarray:
    """Return about what each cluster's split would save."""
    return np.asarray(shapes.mass * shapes.reach**2)


def _joined(run: Annealed, centres: np.ndarray, mass: np.ndarray, axes: np.ndarray) -> Annealed:
    old = run.clusters
    clusters = Clusters(np.vstack([old.centres, centres]), np.append(old.mass, mass), old.cost)
    return replace(run, clusters=clusters, directions=np.vstack([run.directions, axes]))


def _halved(run: Annealed, shapes: Shapes, chosen: np.ndarray) -> Annealed:
    """Split the chosen clusters across their longest axes."""
    old, axes = run.clusters, shapes.directions[chosen]
    steps = axes * shapes.reach[chosen, None]
    run = replace(run, directions=shapes.directions)
    run = _joined(run, old.centres[chosen] + steps, old.mass[chosen] / 2, axes)
    run.clusters.centres[chosen] -= steps
    run.clusters.mass[chosen] /= 2
    return run


def _merged(run: Annealed, count: int) -> Annealed:
    """Merge the pair that adds least to the cost (Ward's rule), until `count` clusters are left."""
    centres, mass = run.clusters.centres.copy(), run.clusters.mass + 1e-9
    squares, gone = np.einsum("kd,kd->k", centres, centres), np.zeros(len(mass))
    partners, prices = np.zeros(len(mass), np.intp), np.zeros(len(mass))

    def find_partners(some: np.ndarray) -> None:
        distances = squares[some, None] + squares - 2 * centres[some] @ centres.T
        costs = distances / (1 / mass[some, None] + 1 / mass) + gone
        costs[np.arange(len(some)), some] = np.inf
        partners[some], prices[some] = costs.argmin(axis=1), costs.min(axis=1)

    for first in range(0, len(mass), 256):
        find_partners(np.arange(first, min(first + 256, len(mass))))
    for _ in range(len(mass) - count):
        a, b = (a := prices.argmin()), partners[a]
        centres[a] += (centres[b] - centres[a]) * (mass[b] / (mass[a] + mass[b]))
        mass[a], squares[a] = mass[a] + mass[b], centres[a] @ centres[a]
        gone[b] = prices[b] = np.inf
        # A merge makes no pair cheaper, so only those who lost their partner need look again.
        find_partners(np.flatnonzero(((partners == a) | (partners == b)) & (gone == 0)))
    left = gone == 0
    clusters = Clusters(centres[left], mass[left], run.clusters.cost)
    return replace(run, clusters=clusters, directions=run.directions[left])
