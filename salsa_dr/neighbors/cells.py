"""How a scan holds its rows, cell by cell in strips, and which queries go to which strips.

An exact search has one cell, to which every query goes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from salsa_dr.neighbors.lists import ranges, starts_of


class Cells(NamedTuple):
    """Each row's cell, and each cell's number of rows."""

    homes: np.ndarray
    sizes: np.ndarray


class Visits(NamedTuple):
    """Visit n takes the queries in `queries[turns[n, 0] : turns[n, 1]]` to a range of `strips`."""

    strips: np.ndarray
    turns: np.ndarray
    queries: np.ndarray

    @classmethod
    def of_all(cls, queries: np.ndarray, strips: np.ndarray) -> "Visits":
        """Take the same queries to each of some ranges of strips."""
        return cls(strips, np.tile([0, len(queries)], (len(strips), 1)), queries)

    def strip_by_strip(self) -> "Visits":
        """Return the same visits, cut so that each is to one strip."""
        counts = self.strips[:, 1] - self.strips[:, 0]
        strips = ranges(self.strips[:, 0], counts)[:, None] + [0, 1]
        return Visits(strips, np.repeat(self.turns, counts, axis=0), self.queries)


@dataclass(frozen=True)
class Layout:
    """Rows in strips of equal length, each of which belongs to one cell.

    Attributes
    ----------
    places : (n_strips, length), the rows' numbers; -1 fills the last strip of a cell
    strips : (n_cells, 2), each cell's range of strips
    """

    places: np.ndarray
    strips: np.ndarray

    @classmethod
    def of(cls, order: np.ndarray, length: int, cells: Cells | None = None) -> "Layout":
        """Lay rows out cell by cell, and within a cell in the given `order`."""
        if cells is None:
            counts = np.array([len(order)])
        else:
            counts = cells.sizes
            order = order[np.argsort(cells.homes[order], kind="stable")]
        firsts = starts_of(-(-counts // length))
        places = np.full(firsts[-1] * length, -1)
        places[ranges(firsts[:-1] * length, counts)] = order
        return cls(places.reshape(-1, length), _spans(firsts))

    def visits(self, cells: np.ndarray) -> Visits:
        """Take each query to the cells in its row of `cells`.

        All go to their first cell before any goes on, since near hits rule the most rows out.
        """
        (n_queries, count), n_cells = cells.shape, len(self.strips)
        stops = cells.astype(np.int32)
        stops[:, 1:] += n_cells
        entries = np.ones(stops.size, bool), stops.ravel(), count * np.arange(n_queries + 1)
        by_stop = sparse.csr_array(entries, (n_queries, 2 * n_cells)).tocsc()
        strips = np.tile(self.strips, (2, 1))
        used = (np.diff(by_stop.indptr) > 0) & (strips[:, 0] < strips[:, 1])
        return Visits(strips[used], _spans(by_stop.indptr)[used], by_stop.indices.astype(np.int64))


def _spans(starts: np.ndarray) -> np.ndarray:
    return np.column_stack([starts[:-1], starts[1:]]).astype(np.int64)
