"""Groups of close analogues, by Taylor and Butina's sphere exclusion.

Points are taken in order of their number of neighbours, and one becomes a centre unless an earlier
centre is its neighbour. Every point then joins its nearest centre, and not the first as in
Butina's method. A group lies within the radius of its centre, so groups cannot chain.

Only a batch of the neighbour lists is ever held, however many pairs lie within the radius.
"""

import logging
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.blocks import Partitions
from salsa_dr.execution.executor import Executor, Loaded
from salsa_dr.execution.tasks import Tasks
from salsa_dr.metrics.choice import choose_metric
from salsa_dr.neighbors.closeness import Closeness
from salsa_dr.neighbors.lists import NeighborLists, slices
from salsa_dr.neighbors.piecewise import AnySearcher, PiecewiseSearcher
from salsa_dr.neighbors.points import DistinctRows, gather_points
from salsa_dr.neighbors.search import queries_per_task, quickest_order
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.serialization import storable

log = logging.getLogger(__name__)

# A batch of candidates for centres is searched at once, although one may rule out another.
_BATCH_PAIRS = 1 << 20
_BATCH_SHARE, _FEWEST_CANDIDATES = 1 / 32, 1024


@dataclass(frozen=True)
class AnalogGroups:
    """Rows in groups, which are numbered from the largest down.

    Attributes
    ----------
    labels : (n_rows,), each row's group
    distances : (n_rows,), from each row to its group's centre
    centers : (n_groups,), the numbers of the central points
    sizes : (n_groups,), in rows
    """

    labels: np.ndarray
    distances: np.ndarray
    centers: np.ndarray
    sizes: np.ndarray


def series_labels(source: RowSource, executor: Executor) -> np.ndarray:
    """Return each row's group under the usual metric and similarity. Call it as the driver."""
    points = gather_points(source, executor, choose_metric("auto", source), Checkpoint())
    radius = Closeness().radius_for("series", points, source.features)
    return group_analogs(points, radius, executor).labels


def group_analogs(
    points: DistinctRows, radius: float, executor: Executor, checkpoint: Checkpoint | None = None
) -> AnalogGroups:
    """Group the rows. Neither their order nor their repeats change which are together."""
    checkpoint = checkpoint or Checkpoint()
    spheres = _Spheres(points, points.searcher, radius)
    counts = checkpoint.remember("counts", partial(spheres.count_all, executor, checkpoint))
    cover = _cover(spheres, counts, executor, checkpoint)

    centers = np.flatnonzero(cover.centers == np.arange(len(points)))
    sizes = np.bincount(cover.centers, points.masses)[centers].astype(np.int64)
    order = np.argsort(-sizes, kind="stable")
    numbers = np.empty(len(points), np.int64)
    numbers[centers[order]] = np.arange(len(centers))
    return AnalogGroups(
        labels=numbers[cover.centers][points.places],
        distances=cover.distances[points.places],
        centers=centers[order],
        sizes=sizes[order],
    )


@dataclass(frozen=True)
class _Spheres:
    """What each worker holds: the points, and their searcher."""

    points: DistinctRows
    searcher: AnySearcher
    radius: float

    @property
    def seconds(self) -> float:
        """About what one core needs to search for every point."""
        return self.searcher.seconds * len(self.points)

    @property
    def band(self) -> int:
        """How many points to search for at once. Rows on disk are read again for each band."""
        if isinstance(self.searcher, PiecewiseSearcher):
            return self.searcher.piece_rows
        return queries_per_task(self.searcher, self.points)

    def count_all(self, executor: Executor, checkpoint: Checkpoint) -> np.ndarray:
        """Return how many points lie in each point's sphere, itself included."""
        if (hours := self.seconds / executor.n_workers / 3600) > 1:
            log.warning(
                f"Comparing every pair of rows may take {hours:,.0f} h. More workers would shorten "
                "that, and so would first selecting the rows of interest."
            )
        tasks = Tasks(self._count, len(self.points), self.band, self.seconds, np.concatenate)
        counts = np.empty(len(self.points), np.int64)
        counts[self._order] = tasks.run(executor, checkpoint, "Counting analogues")
        return counts

    @cached_property
    def _order(self) -> np.ndarray:
        return quickest_order(self.searcher, self.points)

    def _count(self, start: int, stop: int) -> np.ndarray:
        queries = self.points.take(self._order[start:stop])
        return self.searcher.count_within(queries, self.radius)

    def members(self, numbers: np.ndarray) -> list[NeighborLists]:
        """Return the points in the spheres of some sorted points, in parts."""
        bands = (self.points.take(numbers[part]) for part in slices(len(numbers), self.band))
        return [self.searcher.within(band, self.radius) for band in bands]

    def as_partition(self, number: int, kept: bool) -> "_Spheres":
        return self


@storable("AnalogCover")
@dataclass(frozen=True)
class _Cover:
    """Each point's nearest centre so far and its distance, or else -1 and infinity."""

    centers: np.ndarray
    distances: np.ndarray

    @property
    def done(self) -> bool:
        return bool((self.centers >= 0).all())

    def extended(self, candidates: np.ndarray, spheres: NeighborLists) -> "_Cover":
        """Make a centre of each candidate in turn that no earlier one has in its sphere."""
        covered = self.centers >= 0
        chosen, starts = [], spheres.starts.tolist()
        for turn, candidate in enumerate(candidates.tolist()):
            if not covered[candidate]:
                covered[spheres.indices[starts[turn] : starts[turn + 1]]] = True
                chosen.append(turn)
        new, spheres = candidates[chosen], spheres.take(np.array(chosen))

        # Of two centres at one distance, the earlier keeps the point.
        centers, distances = self.centers.copy(), self.distances.copy()
        order = np.argsort(spheres.distances, kind="stable")
        nearest = order[np.unique(spheres.indices[order], return_index=True)[1]]
        nearer = nearest[spheres.distances[nearest] < distances[spheres.indices[nearest]]]
        centers[spheres.indices[nearer]] = new[spheres.owners[nearer]]
        distances[spheres.indices[nearer]] = spheres.distances[nearer]
        centers[new], distances[new] = new, 0.0
        return _Cover(centers, distances)


def _cover(
    spheres: _Spheres, counts: np.ndarray, executor: Executor, checkpoint: Checkpoint
) -> _Cover:
    """Choose centres until every point has one."""
    by_count = np.argsort(-counts, kind="stable")
    most = max(int(_BATCH_SHARE * len(counts)), _FEWEST_CANDIDATES)
    alone = counts <= 1
    start = _Cover(np.where(alone, np.arange(len(counts)), -1), np.where(alone, 0.0, np.inf))

    def extend(loaded: Loaded, task: progress.Task, cover: _Cover) -> _Cover:
        waiting = by_count[cover.centers[by_count] < 0]
        task.advance(len(counts) - len(waiting) - task.done)
        n_candidates = 1 + counts[waiting[:most]].cumsum().searchsorted(_BATCH_PAIRS)
        candidates = waiting[: min(n_candidates, most)]
        numbers, places = np.unique(candidates, return_inverse=True)
        shares = np.array_split(numbers, executor.n_workers)
        found = executor.map_reduce(partial(_members_of_share, shares), loaded)
        return cover.extended(candidates, NeighborLists.joined(found).take(places))

    one_each = Partitions(spheres.as_partition, [0] * executor.n_workers)
    with (
        executor.load_partitions(one_each, _BATCH_SHARE * spheres.seconds, keep=False) as loaded,
        progress.task("Grouping analogues", len(counts)) as task,
    ):
        cover = checkpoint.iterate("cover", start, partial(extend, loaded, task))
        task.advance(len(counts) - task.done)
    return cover


def _members_of_share(
    shares: list[np.ndarray], spheres: _Spheres, number: int
) -> list[NeighborLists]:
    return spheres.members(shares[number])
