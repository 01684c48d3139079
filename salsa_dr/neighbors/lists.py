"""What a search finds: a list of neighbours for each query, all in three flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from salsa_dr.storage.serialization import storable

Table: TypeAlias = tuple[np.ndarray, np.ndarray]  # distances and indices, (n_queries, k)


@storable("Found")
@dataclass(frozen=True)
class NeighborLists:
    """Lists of neighbours, end to end: query q has those from `starts[q]` to `starts[q + 1]`."""

    starts: np.ndarray
    indices: np.ndarray
    distances: np.ndarray

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def owners(self) -> np.ndarray:
        """The query of each entry."""
        return np.repeat(np.arange(len(self)), self.counts)

    @classmethod
    def of(
        cls, count: int, owners: np.ndarray, indices: np.ndarray, distances: np.ndarray
    ) -> "NeighborLists":
        """Sort loose entries into the lists of `count` queries."""
        order = np.lexsort((indices, distances, owners))
        starts = starts_of(np.bincount(owners, minlength=count))
        return cls(starts, indices[order], distances[order])

    @classmethod
    def of_table(cls, distances: np.ndarray, indices: np.ndarray) -> "NeighborLists":
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        return cls(starts, indices.ravel(), distances.ravel())

    @classmethod
    def joined(cls, parts: Sequence["NeighborLists"]) -> "NeighborLists":
        columns = zip(*((one.counts, one.indices, one.distances) for one in parts), strict=True)
        counts, indices, distances = map(np.concatenate, columns)
        return cls(starts_of(counts), indices, distances)

    @classmethod
    def united(cls, parts: Sequence["NeighborLists"]) -> "NeighborLists":
        """Merge several sets of lists for the same queries."""
        columns = zip(*((one.owners, one.indices, one.distances) for one in parts), strict=True)
        return cls.of(len(parts[0]), *map(np.concatenate, columns))

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and indices of lists that are equally long."""
        return self.distances.reshape(len(self), -1), self.indices.reshape(len(self), -1)

    def lists(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and indices as arrays of arrays."""
        spans = [slice(*ends) for ends in pairwise(self.starts.tolist())]
        distances, indices = (
            np.fromiter((values[span] for span in spans), object, len(spans))
            for values in (self.distances, self.indices)
        )
        return distances, indices

    def take(self, queries: np.ndarray) -> "NeighborLists":
        """Return the lists of some queries, in the order given."""
        counts = self.counts[queries]
        entries = ranges(self.starts[queries], counts)
        return NeighborLists(starts_of(counts), self.indices[entries], self.distances[entries])

    def between(self, queries: slice) -> "NeighborLists":
        starts = self.starts[queries.start : queries.stop + 1]
        entries = slice(starts[0], starts[-1])
        return NeighborLists(starts - starts[0], self.indices[entries], self.distances[entries])

    def replacing(self, queries: np.ndarray, lists: "NeighborLists") -> "NeighborLists":
        """Return these lists, with other `lists` for some queries."""
        places = np.arange(len(self))
        places[queries] = len(self) + np.arange(len(queries))
        return NeighborLists.joined([self, lists]).take(places)

    def where(self, kept: np.ndarray) -> "NeighborLists":
        return NeighborLists(starts_of(kept)[self.starts], self.indices[kept], self.distances[kept])

    def first(self, count: int) -> "NeighborLists":
        """Cut each list off after `count` entries."""
        return self.where(ranges(0, self.counts) < count)


def sorted_table(distances: np.ndarray, indices: np.ndarray) -> Table:
    order = np.lexsort((indices, distances))
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


def without_selves(table: Table, selves: np.ndarray) -> Table:
    """Drop one entry from each list: the query's own number in `selves`, or else the last."""
    distances, indices = table
    kept = indices != selves[:, None]
    kept[kept.all(axis=1), -1] = False
    return distances[kept].reshape(len(kept), -1), indices[kept].reshape(len(kept), -1)


def slices(count: int, size: int) -> Iterator[slice]:
    """Cut `range(count)` into runs of `size`. The last may be shorter."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Return where lists of these lengths start when laid end to end, and where the last ends."""
    return np.append(0, np.cumsum(counts))


def ranges(firsts: np.ndarray | int, counts: np.ndarray) -> np.ndarray:
    """Return `range(first, first + count)` for each pair, end to end."""
    starts = starts_of(counts)
    return np.asarray(np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1]))
