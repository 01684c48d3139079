"""What a similarity query asks for, how its answers are put in order, and what it cost."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from salsa_dr.execution.resources import require_memory
from salsa_dr.metrics.forms import is_objects
from salsa_dr.metrics.pairs import distinct_rows
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.storage.rows import Block

ROUNDING = 1e-13  # a row this far beyond the radius, as a share of it, counts as on it


@dataclass(frozen=True)
class Query:
    """The `count` nearest rows if that is not 0, and else all within `radius`."""

    count: int = 0
    radius: float = np.inf

    @property
    def limit(self) -> float:
        return self.radius * (1 + ROUNDING)


@dataclass(frozen=True)
class Pruning:
    """What some queries cost. The last three counts are of (query, row) pairs.

    Attributes
    ----------
    queries : int
        The number of queries.
    pairs : int
        All their pairs, which brute force would compare.
    sketches : int
        The pairs whose sketches were compared, since the structure did not rule them out.
    refined : int
        The pairs whose full rows were compared.
    """

    queries: int = 0
    pairs: int = 0
    sketches: int = 0
    refined: int = 0

    @property
    def pruned(self) -> float:
        """The share of the rows that were never compared in full."""
        return 1 - self.refined / self.pairs if self.pairs else 0.0

    def __add__(self, other: "Pruning") -> "Pruning":
        return Pruning(*map(operator.add, vars(self).values(), vars(other).values()))

    def __str__(self) -> str:
        each = max(1, self.queries)
        sketches = f"{self.sketches / each:,.0f} sketches and " if self.sketches else ""
        return (
            f"Pruned {self.pruned:.3%}: a query was compared with {sketches}"
            f"{self.refined / each:,.0f} of the {self.pairs // each:,} rows."
        )


class LoosePairs(NamedTuple):
    """Pairs of a query and a row, with their distances, in no order."""

    queries: np.ndarray
    rows: np.ndarray
    distances: np.ndarray

    def where(self, kept: np.ndarray) -> "LoosePairs":
        return LoosePairs(*(column[kept] for column in self))


def joined(parts: list[LoosePairs]) -> LoosePairs:
    none = LoosePairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    return LoosePairs(*map(np.concatenate, zip(none, *parts, strict=True)))


def require_room(n_answers: int) -> None:
    """Refuse to go on once the answers so far, with the copies that sorting makes, cannot fit."""
    remedy = "Give a smaller radius or fewer neighbours, or fewer queries at a time."
    require_memory(200 * n_answers, f"{n_answers:,} answers", remedy)


def best_answers(
    n_queries: int, pairs: LoosePairs, query: Query, take: Callable[[np.ndarray], Block]
) -> NeighborLists:
    """Return each query's answers among some pairs, nearest first.

    Of the nearest, rows at one distance are ordered by their content, which `take` gives for
    sorted row numbers. So which of them make the cut does not depend on the order of the rows.
    """
    if not query.count:
        return NeighborLists.of(n_queries, *pairs.where(pairs.distances <= query.limit))
    found = NeighborLists.of(n_queries, *pairs)
    last = found.starts[:-1] + np.minimum(found.counts, query.count) - 1
    found = found.where(found.distances <= found.distances[np.repeat(last, found.counts)])
    owners, distances = found.owners, found.distances
    if (same := (distances[1:] == distances[:-1]) & (owners[1:] == owners[:-1])).any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        rows, places = np.unique(found.indices[tied], return_inverse=True)
        if not is_objects(block := take(rows)):
            ranks = distinct_rows(block)[1][places]
            found.indices[tied] = rows[places[np.lexsort((ranks, distances[tied], owners[tied]))]]
    return found.first(query.count)
