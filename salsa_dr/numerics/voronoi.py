"""Passes that give loaded rows to centres, for every method that is a set of prototypes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Loaded, Result
from salsa_dr.numerics.centered_rows import CenteredRows
from salsa_dr.numerics.centers import (
    CenterSums,
    CenterTable,
    PowerIterationSums,
    Tiles,
    hard_sums,
    soft_sums,
    stretch,
)
from salsa_dr.numerics.tiles import Centering, Tile
from salsa_dr.storage.rows import Block, Form
from salsa_dr.storage.serialization import storable

_DEAR_ROWS = 500_000
_LEAST = 1e-14  # of the rows' mean squared norm
_LONG_PASS_ROWS = 2_000_000  # such a pass reports its own progress
_FINE = 0.03  # of the rows' mean cost: the differences in cost that a pass must resolve


class VoronoiCells(NamedTuple):
    """What each centre was given: the rows' mass and sum. `cost` is the mean for a row."""

    mass: np.ndarray
    sums: np.ndarray
    cost: float

    def means(self, otherwise: np.ndarray) -> np.ndarray:
        """Return the cells' means, and `otherwise` for those that are empty."""
        mass = self.mass[:, None]
        return np.asarray(np.divide(self.sums, mass, out=otherwise.copy(), where=mass > 1e-6))


class CellShapes(NamedTuple):
    """Each cell's mass and longest axis, with its rows' variance and mean distance along that."""

    mass: np.ndarray
    directions: np.ndarray
    variances: np.ndarray
    reach: np.ndarray


@storable("Space")
@dataclass(frozen=True)
class ModelSpace:
    """The rows `(x - mean) * scale` that a model lives among, their spread, and their mean cost."""

    mean: np.ndarray
    scale: np.ndarray
    spread: float
    cost: float
    unit: float  # one scaled unit in the data's units, or 1 if each column has its own

    def centering(self, form: Form) -> Centering:
        return Centering(self.mean, self.scale, form).precise_for(self.spread, _FINE * self.cost)

    def in_data_units(self, scaled: np.ndarray) -> np.ndarray:
        return np.asarray(self.mean + scaled / self.scale)


class Voronoi:
    """Loaded rows, to be shared among centres that are in their table's units.

    `held` are the same rows as ready tiles in float32: on the workers, or a few of them here.
    """

    def __init__(
        self, table: CenteredRows, held: Loaded | list[tuple[slice, Tile]] | None = None
    ) -> None:
        self.table, self.n_rows, self._held = table, table.n_rows, held
        self.mean_square = table.spread + float(table.mean @ table.mean)
        self._factor, self._shift = table.centering.factor, table.centering.shift
        self._centerings: dict[int, Centering] = {}

    def sum(self, function: Callable[[Tiles], Result], centers: CenterTable) -> Result:
        """Return the sum of `function(tiles)` over the blocks. One pass."""
        if self._held is not None and centers.centering.dtype == np.float32:
            if isinstance(self._held, list):
                return function(self._held)
            return self.table.executor.map_reduce(partial(_on_piece, function), self._held)
        on_block = partial(_on_block, function, centers.centering, centers.count)
        if self.n_rows <= _LONG_PASS_ROWS:
            return self.table.sum(on_block)
        with progress.task("  This pass", self.n_rows) as task:
            return self.table.sum(on_block, task)

    def few_rows(self, cost: float) -> tuple[np.ndarray, ...]:
        """Return the rows and their transpose, if they are dense and here, and float32 will do."""
        here = isinstance(self._held, list) and self.table.centering.form == "dense"
        return self._matrices if here and self.centering(cost).dtype == np.float32 else ()

    @cached_property
    def _matrices(self) -> tuple[np.ndarray, ...]:
        rows = np.vstack([tile.rows for _, tile in self._held])  # type: ignore[union-attr]
        return rows, rows.T.copy()

    def centering(self, cost: float) -> Centering:
        """Return the centering in the precision that rows with about this mean cost need."""
        if (power := math.frexp(max(cost, 1e-300))[1]) not in self._centerings:
            self._centerings[power] = self.table.centering.precise_for(
                self.mean_square, _FINE * 2.0**power
            )
        return self._centerings[power]

    def worth(self, tol: float) -> float:
        """Return the gain that is worth a pass: `tol`, and more where a pass is dear."""
        return tol * math.sqrt(max(1, self.n_rows / _DEAR_ROWS))

    def floor(self, cost: float) -> float:
        """Return a cost, raised to the least that rounding lets a pass tell from zero."""
        return max(cost, _LEAST * self.mean_square, 1e-300)

    def centered(self, mass: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Turn weighted sums of the tiles' rows into those of the centred, scaled rows."""
        if self.table.centering.form == "dense":
            return moments.astype(np.float64, order="C")
        return np.asarray(moments * self._factor - mass[:, None] * self._shift, order="C")

    def cells(
        self,
        centers: np.ndarray,
        cost: float,
        temperature: float = 0.0,
        handicaps: np.ndarray | float = 0.0,
    ) -> VoronoiCells:
        """Give each row to its best centre, or above a temperature of zero share it among all.

        `cost` is about what a row will cost. The result's is the free energy, if rows are shared.
        """
        laid = CenterTable.of(centers, self.centering(cost), handicaps)
        function = (
            partial(soft_sums, laid, temperature) if temperature else partial(hard_sums, laid)
        )
        sums: CenterSums = self.sum(function, laid)
        found = self.mean_square - 2 * sums.score / self.n_rows
        return VoronoiCells(sums.mass, self.centered(sums.mass, sums.moments), found)

    def shapes(
        self,
        centers: np.ndarray,
        directions: np.ndarray,
        cost: float,
        temperature: float = 0.0,
        handicaps: np.ndarray | float = 0.0,
    ) -> CellShapes:
        """Make one power iteration on each cell's scatter about its centre. One pass."""
        centering = self.centering(cost)
        laid = CenterTable.of(centers, centering, handicaps)
        offsets = np.einsum("kd,kd->k", centers, directions)
        along = CenterTable.linear(directions, offsets, centering)
        function = partial(stretch, laid, temperature or 1e-6 * self.floor(cost), along)
        sums: PowerIterationSums = self.sum(function, laid)
        product = self.centered(sums.pull, sums.product) - sums.pull[:, None] * centers
        lengths = np.sqrt(np.einsum("kd,kd->k", product, product))
        moved = (lengths > 0)[:, None]
        directions = np.divide(product, lengths[:, None], out=directions.copy(), where=moved)
        mass = np.maximum(sums.mass, 1e-20)
        return CellShapes(sums.mass, directions, lengths / mass, sums.reach / mass)


def _on_block(
    function: Callable[[Tiles], Result],
    centering: Centering,
    columns: int,
    block: Block,
    first_row: int,
) -> Result:
    return function(centering.tiles(block, columns))


def _on_piece(function: Callable[[Tiles], Result], tiles: Tiles, number: int) -> Result:
    return function(tiles)
