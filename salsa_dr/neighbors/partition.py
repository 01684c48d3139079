"""Rows sorted into cells of similar rows, and each query's most promising cells.

The cells of numbers are those of k-means. For bits they are the components of a Bernoulli
mixture, in which a rare bit says more than a common one, so that fewer cells need be searched.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from salsa_dr.neighbors.cutoffs import best_centers
from salsa_dr.numerics.centers import CenterSums, CenterTable, Tiles, hard_sums
from salsa_dr.numerics.tiles import Centering
from salsa_dr.storage.rows import Bits, Block, Form, to_dense
from salsa_dr.storage.serialization import storable

Mapper: TypeAlias = Callable[[Callable[[Block], Any], Iterable[Block]], Iterator[Any]]

_FEWEST_CELL_ROWS = 900  # on average; smaller cells would leave a scan's strips half empty
_SAMPLED_PER_CELL = (16, 16, 24, 32, 48, 64, 96, 128)  # rows, in each round of the fit
_PRIOR = 0.3  # the weight of all cells' bit frequencies, beside a cell's own
_BLOCK_ROWS = 32_768


@storable("Partition")
@dataclass(frozen=True)
class Partition:
    """Cells, given by their `means`. A row's home is the cell that scores it highest."""

    means: np.ndarray
    form: Form

    @classmethod
    def fit(cls, rows: Block, mapper: Mapper = map) -> tuple["Partition", np.ndarray]:
        """Run Lloyd's algorithm on growing samples. Return the cells, and the rows' homes.

        With about `sqrt(n_rows)` cells, choosing cells costs as much as searching a few.
        """
        rng, n_rows = np.random.default_rng(0), rows.shape[0]
        n_cells = max(1, min(math.isqrt(n_rows), n_rows // _FEWEST_CELL_ROWS))
        seeds = to_dense(rows[rng.choice(n_rows, n_cells, replace=False)])
        partition = cls(seeds.astype(np.float32), "bits" if isinstance(rows, Bits) else "dense")
        for per_cell in _SAMPLED_PER_CELL:
            sample = rng.choice(n_rows, min(per_cell * n_cells, n_rows), replace=False)
            partition = partition._refitted(rows[np.sort(sample)], mapper)
        return partition, partition.homes(rows, mapper)

    def __len__(self) -> int:
        return len(self.means)

    def homes(self, rows: Block, mapper: Mapper = map) -> np.ndarray:
        found = mapper(partial(self.best_cells, count=1), _blocks(rows))
        return np.concatenate(list(found)).ravel()

    def best_cells(self, block: Block, count: int) -> np.ndarray:
        """Return the `count` best cells of each row, its home first."""
        centers, cells = self._centers, np.empty((block.shape[0], count), np.int32)
        for rows, _, products in centers.products(self._tiles(block)):
            if count == 1:
                cells[rows, 0] = centers.best(products)[0]
            else:
                best_centers(products, centers.constants, len(self), cells[rows])
        return cells

    def ranks(self, block: Block) -> np.ndarray:
        """Return each cell's place, from 0, in each row's order of preference."""
        scores = np.vstack([self._centers.scores(tile) for _, tile in self._tiles(block)])
        return np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)

    @cached_property
    def _centers(self) -> CenterTable:
        means = self.means
        centering = Centering(np.zeros(means.shape[1]), np.ones(means.shape[1]), self.form)
        if self.form == "dense":
            return CenterTable.of(means, centering)
        # The score is the log-likelihood of a row's bits. No bit is impossible, and none certain.
        chances = (means + _PRIOR * means.mean(axis=0) + 1e-4) / (1.01 + _PRIOR)
        unset = np.log(1 - chances)
        return CenterTable.linear(np.log(chances) - unset, -unset.sum(axis=1), centering)

    def _refitted(self, sample: Block, mapper: Mapper) -> "Partition":
        masses, totals = np.zeros((len(self), 1)), np.zeros_like(self.means)
        for sums in mapper(self._sums, _blocks(sample)):
            masses += sums.mass[:, None]
            totals += sums.moments
        means = np.divide(totals, masses, out=self.means.copy(), where=masses > 0)
        return Partition(means, self.form)

    def _sums(self, block: Block) -> CenterSums:
        return hard_sums(self._centers, self._tiles(block))

    def _tiles(self, block: Block) -> Tiles:
        return self._centers.centering.tiles(block, len(self))


def _blocks(rows: Block) -> Iterator[Block]:
    return (rows[start : start + _BLOCK_ROWS] for start in range(0, rows.shape[0], _BLOCK_ROWS))
