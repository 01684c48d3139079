"""A whole MDS fit: anneal a sample, then place and settle more and more of the points.

Descent is L-BFGS, scaled so that its first step is SMACOF's. Unlike SMACOF, it needs no linear
solve for weights. With weights or missing pairs, all the points are annealed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csgraph

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.mds.anchors import Anchors
from salsa_dr.methods.mds.classical import classical_scaling, squares_times
from salsa_dr.methods.mds.nonmetric import KruskalStress
from salsa_dr.methods.mds.stress import Stress, loaded_stress
from salsa_dr.metrics.pairs import MatrixPairs, Pairs
from salsa_dr.numerics.cooling import Cooling, Transitions
from salsa_dr.numerics.lbfgs import descend
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

_MOST_ANNEALED = 1500  # points; more are reached through a sample
_GROWTH = 4  # each sample is this many times larger than the last
_MOST_SAMPLED_OF_A_MATRIX = 4096  # which is held whole
_MOST_PATH_FILLED = 1500  # points, whose absent pairs the start fills in by shortest paths
_FIRST_QUANTILE = 0.8  # the share of the pairs whose target is zero at the first temperature
_COOLEST = 0.1  # temperatures are shifts over the root mean square dissimilarity
_TRANSITION_POINTS = 200  # points, whose pairs show where the transitions lie
_HOT_TOL, _HOT_PASSES = 30.0, 25  # descent is rougher above a temperature of 0


@dataclass(frozen=True)
class MDSSettings:
    """`MDS`'s parameters. `init` is "classical", "random", or (L, n_points) in the tiles' unit."""

    n_components: int
    loss: str
    untie: bool
    cooling: str | None
    cooling_rate: float | None
    init: str | np.ndarray
    max_iter: int
    tol: float
    seed: int


@storable("Layout")
@dataclass(frozen=True)
class Configuration:
    """Points, (L, n_points) in the tiles' unit, and how they were reached.

    Attributes
    ----------
    history : for each step, its stage, temperature, stress and number of points
    size : the root mean square dissimilarity
    curve : as in `Anchors`
    """

    points: np.ndarray
    history: tuple[tuple[str, float, float, int], ...] = ()
    passes: int = 0
    converged: bool = True
    size: float = 1.0
    point_stress: np.ndarray | None = None
    curve: np.ndarray | None = None

    @property
    def stress(self) -> float:
        return self.history[-1][2]


@dataclass(frozen=True)
class _PointSet:
    """All the points or a sample of them, with what descending on their stress needs.

    Attributes
    ----------
    normalizer : `sum w delta**2`, by which the stress is divided
    degrees : each point's `sum w`
    twins : numbers that the points share if they must lie together
    size : the root mean square dissimilarity
    """

    stress: Stress
    normalizer: float
    degrees: np.ndarray
    twins: np.ndarray | None
    size: float


@dataclass(frozen=True)
class MDSFit:
    """One fit. Every stage is checkpointed."""

    settings: MDSSettings
    executor: Executor
    checkpoint: Checkpoint
    task: progress.Task

    def run(self, pairs: Pairs, twins: np.ndarray | None) -> Configuration:
        """Lay all the points out. Those that share a number in `twins` share a position."""
        twins = None if twins is None or twins.max() + 1 == len(twins) else twins
        layout = self._solve(pairs, twins)
        if not layout.history:
            raise InputError("Every dissimilarity is 0. A map needs rows that differ.")
        if isinstance(self.settings.init, str):
            layout = replace(layout, points=_principal(layout.points, pairs.masses))
        return layout

    def anchors(self, pairs: Pairs, layout: Configuration, chosen: np.ndarray) -> Anchors:
        """Return the `chosen` points of a layout, as what other rows are placed against."""
        reference, masses = pairs.reference(chosen), pairs.masses[chosen]
        sammon = self.settings.loss == "sammon"
        points = layout.points[:, chosen]
        return Anchors(reference, points, masses, layout.size, sammon, layout.curve)

    def order(self, count: int) -> np.ndarray:
        """Return the seed's random order of so many points."""
        return np.random.default_rng([self.settings.seed, count]).permutation(count)

    def _solve(self, pairs: Pairs, twins: np.ndarray | None) -> Configuration:
        settings, remember = self.settings, self.checkpoint.remember
        nonmetric = settings.loss == "nonmetric"
        by_sample = settings.cooling and isinstance(settings.init, str) and not pairs.weighted
        start = None
        if by_sample and len(pairs) > _MOST_ANNEALED:
            start = remember("sample", partial(self._from_sample, pairs))
        size = remember("size", partial(self._size, pairs)) if settings.loss == "sammon" else None
        with loaded_stress(self.executor, pairs, size) as stress:
            degrees, sizes, _ = remember("totals", partial(self._totals, stress))
            if not sizes.any():  # a sample of points that all coincide
                return Configuration(np.zeros((settings.n_components, len(pairs))))
            own = 0 if pairs.weighted or size else pairs.masses @ pairs.masses
            size = size or math.sqrt(sizes.sum() / (degrees.sum() - own))
            level = _PointSet(stress, sizes.sum() / 2, degrees, twins, size)
            if start is None:
                layout = remember("first", partial(self._from_scratch, level))
            elif nonmetric:
                layout = start
            else:
                layout = self._descend(level, replace(start, size=size), "polish")
            if not nonmetric:
                errors = stress.totals(layout.points)[2]
                return replace(layout, point_stress=errors / np.maximum(sizes, 1e-300))
        kruskal = KruskalStress(pairs, settings.untie)
        layout = replace(layout, size=size)
        layout = self._descend(level, layout, "ranks", evaluate=kruskal.evaluate)
        points, curve, point_stress = kruskal.finish(layout.points)
        return replace(layout, points=points, curve=curve, point_stress=point_stress)

    def _size(self, pairs: Pairs) -> float:
        """Return the root mean square dissimilarity, by which Sammon's weights are scaled."""
        with pairs.load(self.executor, once=True) as tiles:
            degrees, sizes, _ = Stress(self.executor, pairs, tiles).totals()
        return math.sqrt(sizes.sum() / degrees.sum()) or 1.0

    def _totals(self, stress: Stress) -> np.ndarray:
        pairs = stress.pairs
        if pairs.weighted and (groups := stress.components()).any():
            row = int(np.flatnonzero(groups != np.bincount(groups).argmax())[0])
            labels = getattr(pairs.source, "labels", None)
            label = f" ({labels[row]!r})" if labels else ""
            raise InputError(
                f"The known pairs fall into {groups.max() + 1:,} groups with nothing between them, "
                f"so the map cannot say where row {row:,}{label} (counting from 0) lies "
                "beside the rest. Give some pairs that join them, or map each group by itself."
            )
        return stress.totals()

    def _from_sample(self, pairs: Pairs) -> Configuration:
        """Lay out a sample of the points, and place them all against it."""
        count = max(len(pairs) // _GROWTH, _MOST_ANNEALED // 2)
        if isinstance(pairs, MatrixPairs):
            count = min(count, _MOST_SAMPLED_OF_A_MATRIX)
        chosen = self.order(len(pairs))[:count]
        sample = pairs.subset(chosen)
        few = self.checkpoint.remember("few", partial(self._solve, sample, None))
        anchors = self.anchors(sample, few, np.arange(count))
        anchors = replace(anchors, reference=pairs.reference(chosen))
        return Configuration(self._placed(pairs, anchors), few.history, few.passes)

    def _jittered(self, points: np.ndarray, size: float) -> np.ndarray:
        """Move points slightly: where two coincide, or an axis is flat, nothing would part them."""
        noise = np.random.default_rng(self.settings.seed).standard_normal(points.shape)
        return np.ascontiguousarray(points + 1e-5 * size * noise)

    def _from_scratch(self, level: _PointSet) -> Configuration:
        """Annealing nearly always beats plain descent, but not always; keep the better."""
        settings, remember = self.settings, self.checkpoint.remember
        points = remember("start", partial(self._start, level))
        start = Configuration(self._jittered(points, level.size), size=level.size)
        plain = self._descend(level, start, "descent")
        if settings.cooling is None or plain.stress < 1e-10:
            return plain
        annealed = self._anneal(level, start)
        passes = plain.passes + annealed.passes
        if annealed.stress <= plain.stress:
            return replace(annealed, passes=passes)
        return replace(plain, history=annealed.history + plain.history, passes=passes)

    def _start(self, level: _PointSet) -> np.ndarray:
        settings, pairs = self.settings, level.stress.pairs
        if not isinstance(settings.init, str):
            return np.asarray(settings.init)
        if settings.init == "random":
            shape = settings.n_components, len(pairs)
            spread = level.size / math.sqrt(2 * settings.n_components)
            return np.random.default_rng([settings.seed, 1]).normal(0, spread, shape)
        absent = level.size if pairs.weighted else 0.0
        times = partial(squares_times, self.executor, level.stress.tiles, np.float32, absent=absent)
        if pairs.weighted and len(pairs) <= _MOST_PATH_FILLED:
            times = partial(np.matmul, _filled_by_paths(pairs) ** 2)
        return classical_scaling(times, pairs.masses, settings.n_components, tol=1e-3)[1].T

    def _anneal(self, level: _PointSet, layout: Configuration) -> Configuration:
        settings, transitions = self.settings, self._transitions(level)
        known = transitions.temperatures
        temperature = float(np.quantile(known, _FIRST_QUANTILE)) if known.size else 1.0
        cooling = Cooling(settings.cooling or "", temperature, _COOLEST, settings.cooling_rate)
        while temperature > cooling.final:
            layout = self._descend(level, layout, "anneal", temperature)
            layout = replace(layout, points=self._jittered(layout.points, level.size))
            temperature = cooling.after(temperature, transitions)
        layout = self._descend(level, layout, "anneal")
        pairs = level.stress.pairs
        if pairs.weighted or len(pairs) > _MOST_ANNEALED:
            return layout
        return self._relocate(level, layout)

    def _transitions(self, level: _PointSet) -> Transitions:
        """A pair starts to push its points apart when the temperature falls below its own value."""
        pairs = level.stress.pairs
        values, weights = pairs.subset(self.order(len(pairs))[:_TRANSITION_POINTS]).square()
        counted = np.triu(np.ones(values.shape, bool) if weights is None else weights > 0, 1)
        return Transitions(values[counted] / np.float64(level.size), np.ones(counted.sum()))

    def _relocate(self, level: _PointSet, layout: Configuration) -> Configuration:
        """Move each point to the best place that it can find by itself, which descent cannot."""
        pairs = level.stress.pairs
        anchors = self.anchors(pairs, layout, self.order(len(pairs)))
        moved = replace(layout, points=self._placed(pairs, anchors, roam=True))
        moved = self._descend(level, moved, "relocate")
        return moved if moved.stress < layout.stress else replace(layout, passes=moved.passes)

    def _placed(self, pairs: Pairs, anchors: Anchors, roam: bool = False) -> np.ndarray:
        self.task.advance(0, f"placing {len(pairs):,} rows")
        seconds = (3e-9 + pairs.seconds) * len(anchors.masses) * len(pairs)
        placed = pairs.for_rows(self.executor, partial(_place, anchors, pairs, roam), seconds)
        return self._jittered(np.concatenate(placed).T, anchors.size)

    def _descend(
        self,
        level: _PointSet,
        layout: Configuration,
        stage: str,
        temperature: float = 0.0,
        evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]] | None = None,
    ) -> Configuration:
        """Descend at one temperature. The first step is SMACOF's, where weights are equal."""
        settings, count = self.settings, len(level.degrees)
        shift = temperature * level.size
        stress = evaluate or partial(level.stress.evaluate, level.normalizer, shift)
        twins = level.twins
        start, degrees = layout.points, level.degrees
        if twins is not None:
            start = start[:, np.unique(twins, return_index=True)[1]]
            degrees = np.bincount(twins, degrees)

        def counted(points: np.ndarray) -> tuple[float, np.ndarray]:
            self.task.advance(note=f"{count:,} rows at T = {temperature:.3g}")
            if twins is None:
                return stress(points)
            value, gradient = stress(points[:, twins])
            return value, np.array([np.bincount(twins, axis) for axis in gradient])

        tol, most = settings.tol * min(1, count / 1000), settings.max_iter
        if temperature:
            tol, most = _HOT_TOL * settings.tol, min(most, _HOT_PASSES)
        step_sizes = level.normalizer / 2 / degrees
        run = partial(descend, counted, start, step_sizes, tol, most, self.checkpoint)
        end = self.checkpoint.remember(f"{stage} {temperature!r}", run)
        steps = tuple((stage, temperature, value, count) for value in end.values)
        points = end.point if twins is None else end.point[:, twins]
        history, passes = layout.history + steps, layout.passes + end.passes
        return Configuration(points, history, passes, end.converged, layout.size)


def _place(anchors: Anchors, pairs: Pairs, roam: bool, start: int, stop: int) -> list[np.ndarray]:
    return [anchors.place(pairs.read(start, stop), start, roam=roam)[0]]


def _filled_by_paths(pairs: Pairs) -> np.ndarray:
    """Return the dissimilarities, with the shortest way over known pairs for each absent one."""
    square, weights = pairs.square()
    known = (weights > 0) | np.eye(len(square), dtype=bool)  # type: ignore[operator]
    if known.all():
        return square.astype(np.float64)
    graph = csgraph.csgraph_from_dense(np.where(known, square, np.inf), null_value=np.inf)
    return np.where(known, square, csgraph.shortest_path(graph, directed=False))


def _principal(points: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Centre the points, turn them to their principal axes, and make each axis's peak positive."""
    points = points - (points @ masses / masses.sum())[:, None]
    points = np.linalg.eigh((points * masses) @ points.T)[1].T[::-1] @ points
    peaks = points[np.arange(len(points)), np.abs(points).argmax(axis=1)]
    return np.asarray(points * np.where(peaks < 0, -1, 1)[:, None])
