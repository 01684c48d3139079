"""Training a self-organising map: in batches (Kohonen), or annealed (Graepel et al.)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from salsa_dr import progress
from salsa_dr.methods.prototypes.lattice import Lattice
from salsa_dr.numerics.centers import CenterTable
from salsa_dr.numerics.cooling import Cooling, Transitions
from salsa_dr.numerics.voronoi import ModelSpace, Voronoi, VoronoiCells
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

_WIDEST = 0.3  # the first neighbourhood's width, as a share of the lattice's longest side
_STRETCH = 1.7  # steps are lengthened while the neighbourhood narrows, or the centres would lag
_INERTIA = 0.01  # so many rows' weight holds a centre where it is, so that empty nodes stay apart
_OPENING = 0.3  # annealing starts from this share of the data's spread, as a point would fold
_COLDEST = 0.005  # the last temperature, as a share of the first
_HOT_PASSES = 6  # the most passes at one temperature
_USUAL = 1.5  # rows that a map has not seen cost up to this many times more than those it has
_FEWEST_KEPT = 3  # the mean of fewer rows would give them away


@storable("Organised", centers="centres")
@dataclass(frozen=True)
class SOMState:
    """The nodes' centres, and the mass, mean and cost of the rows that each was last given.

    Each entry of `history` is (stage, temperature, width, cost, rows), for one pass.
    """

    centers: np.ndarray
    mass: np.ndarray
    means: np.ndarray
    cost: float
    width: float
    temperature: float = 0.0
    directions: np.ndarray | None = None  # along which each node's rows spread most
    history: tuple[tuple[str, float, float, float, int], ...] = ()
    exposes_rows: bool = False
    converged: bool = False
    done: bool = False

    def without_rows(self) -> Self:
        """Return what a model keeps: no row, unless a centre has come to rest on its only one."""
        gaps = np.square(self.centers - self.means).sum(axis=1)[self.mass == 1]
        exposes = bool((gaps < 1e-4 * self.centers.shape[1]).any())
        means = np.where(self.mass[:, None] < _FEWEST_KEPT, self.centers, self.means)
        return replace(self, means=means, directions=None, exposes_rows=exposes)


@dataclass(frozen=True)
class SOMTrainer:
    """Trains a lattice until its neighbourhood has the final `width`.

    With `cooling`, a row's cost for a node is its mean squared distance from that node's
    neighbourhood, so that every pass lowers one energy. `earlier` stands for rows seen before.
    """

    lattice: Lattice
    space: ModelSpace
    width: float
    cooling: str | None
    cooling_rate: float | None
    n_steps: int
    max_iter: int
    tol: float
    checkpoint: Checkpoint
    task: progress.Task
    earlier: SOMState | None = None

    @property
    def _widest(self) -> float:
        return max(_WIDEST * max(self.lattice.shape), 1.5 * self.width)

    def start(self, voronoi: Voronoi) -> SOMState:
        """Lay the lattice on the rows' principal axes and train it, or go on from `earlier`."""
        if (state := self.earlier) is not None:
            # A wide neighbourhood blurs what was learnt, so it takes many rows of a new kind.
            share = voronoi.n_rows / (voronoi.n_rows + state.mass.sum())
            cost = voronoi.floor(voronoi.cells(state.centers, state.cost).cost)
            novelty = share * max(0, 1 - _USUAL * state.cost / cost)
            state = replace(state, width=max(self._widest * novelty**0.5, self.width), history=())
            return self.polish(self._narrow(voronoi, state), voronoi)
        shape, nodes, table = self.lattice.shape, self.lattice.nodes, voronoi.table
        variances, axes = table.principal_axes(len(shape))
        by_length = np.argsort(-np.array(shape), kind="stable")
        ticks = ((nodes - nodes.mean(axis=0)) / nodes.std(axis=0))[:, by_length]
        spans = (axes * np.sqrt(variances)).T * (_OPENING if self.cooling else 1)
        centers = table.mean + ticks @ spans
        state = SOMState(centers, np.zeros(len(nodes)), centers, table.spread, self._widest)
        if self.cooling:  # from just below where the lattice's last axis opens
            hottest = 1.8 * max(variances[-1], variances[0] / 10)
            cooling = Cooling(self.cooling, hottest, _COLDEST * hottest, self.cooling_rate)
            directions = np.tile(axes.sum(axis=1), (len(nodes), 1))
            state = self._anneal(voronoi, state, cooling, directions)
        return self.polish(self._narrow(voronoi, state), voronoi)

    def polish(self, state: SOMState, voronoi: Voronoi) -> SOMState:
        """Make passes at the final width until the cost settles."""
        tol = voronoi.worth(self.tol)
        return self._converge(
            "polish", voronoi, replace(state, width=self.width), tol, self.max_iter
        )

    def _anneal(
        self, voronoi: Voronoi, state: SOMState, cooling: Cooling, directions: np.ndarray
    ) -> SOMState:
        def cool(state: SOMState) -> SOMState:
            most = min(self.max_iter, _HOT_PASSES)
            state = self._converge("anneal", voronoi, state, 5 * self.tol, most)
            temperature, transitions = state.temperature, None
            if temperature <= cooling.final:
                return replace(state, temperature=0.0, done=True)
            if cooling.needs_transitions and state.directions is not None:
                centers, handicaps = self._competitors(state)
                shapes = voronoi.shapes(
                    centers, state.directions, temperature, temperature, handicaps
                )
                transitions = Transitions(2 * shapes.variances, shapes.mass)
                state = replace(state, directions=shapes.directions)
            return replace(state, temperature=cooling.after(temperature, transitions), done=False)

        # Under a narrower neighbourhood the map would twist as it cools.
        width = max(self.width, 1.0, self._widest / 4)
        directions = directions / np.linalg.norm(directions[0])
        state = replace(state, width=width, temperature=cooling.start, directions=directions)
        return self.checkpoint.iterate("cooling", state, cool)

    def _narrow(self, voronoi: Voronoi, state: SOMState) -> SOMState:
        """Narrow the neighbourhood by one factor a pass; `n_steps` would take it all the way."""
        factor = (self.width / self._widest) ** (1 / self.n_steps)

        def step(state: SOMState) -> SOMState:
            state = self._step("narrow", voronoi, state, _STRETCH, max(1, int(state.width)))
            width = factor * state.width
            return replace(state, width=width, done=width <= 1.0001 * self.width)

        state = replace(state, done=state.width <= self.width)
        return self.checkpoint.iterate("narrowing", state, step)

    def _converge(
        self, stage: str, voronoi: Voronoi, state: SOMState, tol: float, most: int
    ) -> SOMState:
        """Make up to `most` passes, until the cost repeats to within the share `tol`."""
        first = len(state.history)

        def step(old: SOMState) -> SOMState:
            new = self._step(stage, voronoi, old)
            passes = len(new.history) - first
            size = max(new.cost, 0.01 * voronoi.mean_square)
            # Batch training lowers no energy, and may go round a few states for ever.
            *earlier, _ = (entry[3] for entry in new.history[first:])
            converged = any(abs(cost - new.cost) <= tol * size for cost in earlier)
            return replace(new, converged=converged, done=converged or passes >= most)

        return self.checkpoint.iterate(stage, replace(state, done=False), step)

    def _competitors(self, state: SOMState) -> tuple[np.ndarray, np.ndarray]:
        """Return what rows choose among, and its handicaps.

        With `cooling` they are the mean and the variance of each node's neighbourhood's centres.
        """
        if not self.cooling:
            return state.centers, np.zeros(len(state.centers))
        smooth, centers, width = self.lattice.smooth, state.centers, state.width
        weights = smooth(np.ones(len(centers)), width)
        means = smooth(centers, width) / weights[:, None]
        squares = smooth(np.einsum("kd,kd->k", centers, centers), width) / weights
        return means, squares - np.einsum("kd,kd->k", means, means)

    def _step(
        self, stage: str, voronoi: Voronoi, state: SOMState, stretch: float = 1.0, stride: int = 1
    ) -> SOMState:
        """Give the rows to nodes, and move each centre to the mean of its neighbourhood's rows.

        Under a wide neighbourhood it is enough that every `stride`-th node competes.
        """
        lattice, old, width = self.lattice, state.centers, state.width
        competitors, handicaps = self._competitors(state)
        some = lattice.thinned(stride)
        cells = self._cells(voronoi, state, competitors[some], handicaps[some])
        mass, sums, weights = np.zeros(len(old)), np.zeros(old.shape), np.ones(len(old))
        mass[some], sums[some] = cells.mass, cells.sums
        means = VoronoiCells(mass, sums, cells.cost).means(old) if stage == "polish" else old
        if self.cooling:  # each neighbourhood's weights add up to 1
            weights = 1 / lattice.smooth(weights, width)
            sums *= weights[:, None]
        pull = lattice.smooth(mass * weights, width)[:, None]
        centers = old + (lattice.smooth(sums, width) - pull * old) * (stretch / (pull + _INERTIA))
        self.task.advance(note=f"{voronoi.n_rows:,} rows at width {width:.3g}")
        history = (*state.history, (stage, state.temperature, width, cells.cost, voronoi.n_rows))
        return replace(
            state, centers=centers, mass=mass, means=means, cost=cells.cost, history=history
        )

    def _cells(
        self, voronoi: Voronoi, state: SOMState, centers: np.ndarray, handicaps: np.ndarray
    ) -> VoronoiCells:
        """Give the rows to centres, together with the means that stand for earlier rows."""
        scale = state.temperature or state.cost
        cells = voronoi.cells(centers, scale, state.temperature, handicaps)
        if self.earlier is None:
            return cells
        mass, means = self.earlier.mass, self.earlier.means
        best, costs = self._assign_earlier(self.earlier, centers, handicaps)
        np.add.at(cells.mass, best, mass)
        np.add.at(cells.sums, best, means * mass[:, None])
        cost = voronoi.n_rows * cells.cost + mass @ costs + self._earlier_scatter
        return cells._replace(cost=float(cost / (voronoi.n_rows + mass.sum())))

    def _assign_earlier(
        self, earlier: SOMState, centers: np.ndarray, handicaps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        laid = CenterTable.of(centers, self.space.centering("dense"), handicaps)
        return laid.nearest(self.space.in_data_units(earlier.means))

    @cached_property
    def _earlier_scatter(self) -> float:
        """The earlier rows' squared distances from the means that stand for them, summed."""
        if (earlier := self.earlier) is None:
            return 0.0
        _, costs = self._assign_earlier(earlier, *self._competitors(earlier))
        return max(0.0, float(earlier.mass @ (earlier.cost - costs)))


def default_side(n_rows: int, n_axes: int) -> int:
    """Return the side of a lattice of five times the root of the rows, or of 1,600 nodes."""
    nodes = min(1600, 5 * math.sqrt(n_rows)) ** (0.75 if n_axes == 1 else 1)
    return int(max(3, round(nodes ** (1 / n_axes))))
