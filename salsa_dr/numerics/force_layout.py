"""A layout of a weighted graph, in which edges attract and all points repel each other.

With `q = 1 / (1 + d^2b)` for a distance d on the map, an edge of weight w pulls with the force
`w q d^(2b - 1)`, and a unit of mass pushes with `q d / (softening + d^2)`. t-SNE has b = 1 and a
softening of 1; UMAP has other values (Böhm, Berens and Kobak, 2022). Nothing is drawn at random.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from salsa_dr.execution.blocks import Partitions
from salsa_dr.execution.executor import Executor
from salsa_dr.numerics import force_kernels
from salsa_dr.numerics.force_kernels import SLICE
from salsa_dr.numerics.repulsion_mesh import Potential, potential_of, read_off
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

MOST_EXACT = {1: 1000, 2: 3000, 3: 10_000}  # points whose repulsion is summed pair by pair
_PATCH = 1024  # points that lie together on the map and in memory
_BAND_EDGES, _MOST_BANDS = 400_000, 256
_EDGE_SECONDS, _PAIRS_AN_EDGE, _EDGES_A_POINT = 5e-10, 6, 12
_STEPS_AT_ONCE = 10
_SAMPLED_POINTS = 4096
_LEAST_SIZE = 0.1  # standard deviation, along any direction, of a map that is helped to open
_DRIFT_STEPS, _MOST_GROWTH = 500, 1.2
_RIM = 1.5  # of the points' root mean square radius: those beyond move no farther than the rim


class LayoutStage(NamedTuple):
    """Some steps with the same settings.

    Attributes
    ----------
    exaggeration : the strength of attraction
    until : if given, the exaggeration changes to this by the same factor in each step
    open_to : while the map's standard deviation is below this, the map is helped to open.
        It suits only a map with no anchors and no fixed points.
    rate : the length of a step, as a share of the one that would balance a point's edges
    """

    n_steps: int
    exaggeration: float = 1.0
    momentum: float = 0.9
    until: float | None = None
    open_to: float = 0.0
    rate: float = 1.0


@dataclass(frozen=True)
class Forces:
    """What acts on the points.

    Attributes
    ----------
    graph : (n_moving, n_points) float32; a row's weights add up to about its mass.
        The points beyond its rows stay fixed, but still attract and repel.
    masses : (n_points,), by default ones
    anchors : (n_moving, n_axes); a spring pulls each point to its own
    spring : the spring's stiffness for a unit of mass: a number, or one for each moving point
    repulsion : its strength; by default t-SNE's, which is one over a point's mean sum of q
    spacing : of the mesh that carries the repulsion, in units of the softening's root
    power, softening : b, and the softening, in the formulas above
    """

    graph: sparse.csr_array
    masses: np.ndarray | None = None
    anchors: np.ndarray | None = None
    spring: float | np.ndarray = 0.0
    repulsion: float | None = None
    spacing: float = 0.7
    power: float = 1.0
    softening: float = 1.0


@storable("LayoutState")
@dataclass(frozen=True)
class LayoutState:
    """The points and their velocity after some steps."""

    points: np.ndarray
    velocity: np.ndarray
    steps: int
    done: bool


class _EdgeBand(NamedTuple):
    """The edges of the points from `first` on, as `interleave_edges` gives them."""

    first: int
    edges: tuple[np.ndarray, np.ndarray, np.ndarray]


class _EdgeBands(Partitions):
    """Bands that the driver holds. A worker is sent only its own."""

    def for_worker(self, numbers: range) -> Partitions:
        own = {number: self.make(number, True) for number in numbers}
        return Partitions(partial(_band_at, own), self.sizes)


Pass = Callable[[Callable[[_EdgeBand, int], list[np.ndarray]]], list[np.ndarray]]


def relax(
    points: np.ndarray,
    forces: Forces,
    stages: Sequence[LayoutStage],
    executor: Executor | None = None,
    *,
    checkpoint: Checkpoint | None = None,
    report: Callable[[int], None] = lambda steps: None,
) -> np.ndarray:
    """Return the (n_points, 1 to 3) points after the stages, as float32.

    Each step is one pass over the edges. With no executor, the calling thread does it all.
    `report` is told how many steps are done. Points that coincide and have the same edges stay
    together.
    """
    layout = _Layout(points, forces, 1 if executor is None else executor.threads)
    settings = [one for stage in stages for one in _single_steps(stage)]

    def advance(state: LayoutState) -> LayoutState:
        moved, velocity = _with_spare_rows(state.points), state.velocity.copy()
        stop = min(state.steps + _STEPS_AT_ONCE, len(settings))
        if size := settings[state.steps].open_to:
            _open(moved[:-SLICE, : velocity.shape[1]], velocity, size)
        for turn in range(state.steps, stop):
            layout.step(moved, velocity, settings[turn], turn=turn, run=run)
        report(stop)
        return LayoutState(moved[:-SLICE], velocity, stop, done=stop == len(settings))

    velocity = np.zeros((forces.graph.shape[0], points.shape[1]), np.float32)
    start = LayoutState(points[layout.order], velocity, steps=0, done=not settings)
    with layout.passes(executor) as run:
        state = (checkpoint or Checkpoint()).iterate("steps", start, advance)
    return np.asarray(state.points[layout.ranks, : points.shape[1]], np.float32)


def total_closeness(points: np.ndarray) -> float:
    """Return t-SNE's sum of q over all ordered pairs; for many points, from a sample of them."""
    sample = points[:: 1 + len(points) // _SAMPLED_POINTS]
    masses = np.repeat(np.array([0, 1], np.float32), [len(sample), len(points)])
    table = _with_spare_rows(np.vstack([sample, points]))
    sums = np.empty((table.shape[1] + 1, SLICE * math.ceil(len(sample) / SLICE)), np.float32)
    force_kernels.repel(table, masses, 0, 1.0, 1.0, sums)
    return len(points) * float(sums[-1, : len(sample)].mean())


class _Layout:
    """A graph whose points are renumbered by their places, so that edges stay in the cache."""

    def __init__(self, points: np.ndarray, forces: Forces, threads: int) -> None:
        graph, (n_points, n_axes) = forces.graph, points.shape
        n_moving = graph.shape[0]
        self.forces = forces
        self.threads = threads
        self.n_axes = n_axes
        self.exact = n_points <= MOST_EXACT[n_axes]

        moving = _by_place(points[:n_moving], np.diff(graph.indptr))
        self.order = np.append(moving, np.arange(n_moving, n_points))
        self.ranks = np.empty(n_points, np.uint32)
        self.ranks[self.order] = np.arange(n_points)

        masses = np.ones(n_points) if forces.masses is None else forces.masses
        masses = masses.astype(np.float32)
        self.masses = masses[self.order]
        anchors = np.empty((0, n_axes)) if forces.anchors is None else forces.anchors[moving]
        self.anchors = anchors.astype(np.float32)
        self.springs = np.broadcast_to(forces.spring, n_moving)[moving].astype(np.float32)

        # Work is counted in edges. The bands follow from it, and not from the number of workers.
        repelling = n_points // _PAIRS_AN_EDGE if self.exact else _EDGES_A_POINT
        work = graph.nnz + n_moving * repelling
        self.seconds = work * _EDGE_SECONDS
        count = min(1 + work // _BAND_EDGES, _MOST_BANDS)
        size = SLICE * (n_moving // (SLICE * count) + 1)
        addresses = self.ranks * np.uint32(max(2, n_axes))
        edges = partial(force_kernels.interleave_edges, graph.indptr, graph.indices, graph.data)
        self.bands = [
            _EdgeBand(first, edges(moving[first : first + size], addresses, masses))
            for first in range(0, n_moving, size)
        ]
        self.band_masses = np.split(self.masses[:n_moving], range(size, n_moving, size))
        self.moving_mass = float(self.masses[:n_moving].sum())
        self.own_closeness = float(np.square(self.masses[:n_moving]).sum())

    @contextmanager
    def passes(self, executor: Executor | None) -> Iterator[Pass]:
        """Give what applies a function to every band, and joins the lists that it returns."""
        if executor is None or len(self.bands) == 1:
            yield lambda work: [sums for band in self.bands for sums in work(band, 0)]
            return
        bands = _EdgeBands(
            partial(_band_at, dict(enumerate(self.bands))), sizes=[0] * len(self.bands)
        )
        point_bytes = 4 * self.n_axes * len(self.masses)
        with executor.load_partitions(bands, self.seconds, message_bytes=point_bytes) as loaded:
            yield lambda work: executor.map_reduce(work, loaded)

    def sums(self, points: np.ndarray, *, turn: int, run: Pass) -> list[np.ndarray]:
        """Return each band's pulls and pushes."""
        power, softening = float(self.forces.power), float(self.forces.softening)
        field: np.ndarray | Potential = self.masses
        if not self.exact:
            field = potential_of(
                points[:-SLICE],
                self.masses,
                n_axes=self.n_axes,
                power=power,
                softening=softening,
                spacing=self.forces.spacing * math.sqrt(softening),
                turn=turn,
                threads=self.threads,
            )
        return run(partial(_band_sums, points, field, power=power, softening=softening))

    def mean_closeness(self, sums: list[np.ndarray]) -> float:
        """Return the mean over the moving mass of the other masses times their q."""
        bands = zip(self.band_masses, sums, strict=True)
        total = sum(float((masses * one[1, -1, : len(masses)]).sum()) for masses, one in bands)
        if not self.exact:
            # A mesh holds each point's own mass too, and cannot tell a sum that is less than that.
            total = max(total - self.own_closeness, self.own_closeness)
        return total / self.moving_mass

    def step(
        self, points: np.ndarray, velocity: np.ndarray, stage: LayoutStage, *, turn: int, run: Pass
    ) -> None:
        sums, repulsion = self.sums(points, turn=turn, run=run), self.forces.repulsion
        if repulsion is None:
            repulsion = 1 / (self.mean_closeness(sums) or 1)
        factors = tuple(
            map(np.float32, (stage.exaggeration, repulsion, stage.momentum, stage.rate))
        )
        springs = self.anchors, self.springs
        for band, one in zip(self.bands, sums, strict=True):
            force_kernels.advance(points, velocity, one, band.first, *springs, factors)


def _band_at(bands: Mapping[int, object], number: int, kept: bool) -> object:
    return bands[number]


def _band_sums(
    points: np.ndarray,
    field: np.ndarray | Potential,
    band: _EdgeBand,
    _: int,
    *,
    power: float,
    softening: float,
) -> list[np.ndarray]:
    """Return the pulls and pushes on a band. The `field` is a potential, or else all the masses."""
    width = SLICE * (len(band.edges[0]) - 1)
    pulls, pushes = sums = np.zeros((2, points.shape[1] + 1, width), np.float32)
    force_kernels.attract(*band.edges, points, band.first, power, pulls)
    if isinstance(field, Potential):
        read_off(points[:-SLICE][band.first : band.first + width], *field, pushes)
    else:
        force_kernels.repel(points, field, band.first, power, softening, pushes)
    return [sums]


def _with_spare_rows(points: np.ndarray) -> np.ndarray:
    table = np.zeros((len(points) + SLICE, max(2, points.shape[1])), np.float32)
    table[: len(points), : points.shape[1]] = points
    return table


def _by_place(points: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Order points in patches of the map, and within a patch by their number of edges."""
    order = np.argsort(points[:, 0], kind="stable")
    strips = np.array_split(order, 1 + math.isqrt(len(points) // _PATCH))
    order = np.concatenate([one[np.argsort(points[one, -1], kind="stable")] for one in strips])
    return np.asarray(order[np.lexsort((degrees[order], np.arange(len(order)) // _PATCH))])


def _single_steps(stage: LayoutStage) -> list[LayoutStage]:
    strengths = np.geomspace(stage.exaggeration, stage.until or stage.exaggeration, stage.n_steps)
    return [stage._replace(n_steps=1, exaggeration=strength) for strength in strengths]


def _open(points: np.ndarray, velocity: np.ndarray, size: float) -> None:
    """Stretch a map that is drifting outward, or has nearly collapsed along some direction.

    Growing as a whole is a map's slowest movement, so it is carried ahead by many steps.
    """
    axes = np.array(points.T, order="C")
    axes -= axes.mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh((axes @ axes.T).astype(np.float64) / len(points))
    drift = float((axes * velocity.T).sum()) / len(points) / (variances.sum() or 1)
    room = size / math.sqrt(variances.mean() or 1)
    growth = max(1, min(1 + _DRIFT_STEPS * drift, room, _MOST_GROWTH))
    stretches = np.maximum(growth, _LEAST_SIZE / np.sqrt(np.maximum(variances, 1e-6)))
    shifts = ((directions * (stretches - 1)) @ directions.T).astype(np.float32) @ axes
    rim = np.float32(_RIM * math.sqrt(variances.sum() or 1))
    points[:] = (axes + shifts * (rim / np.maximum(rim, np.linalg.norm(axes, axis=0)))).T
