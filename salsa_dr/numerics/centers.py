"""Rows against a set of centres: the nearest of each, or a share in all, and the centres' sums.

A row's score for a centre is `x . c - (|c|^2 + handicap) / 2`, which is half of its squared norm
less half of its cost, the squared distance plus the handicap. So all scores are one product.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import (
    exp2,
    full,
    item,
    largest,
    load,
    maximum,
    store,
    total,
    where_zero,
    width,
)
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.tiles import (
    Centering,
    DenseTile,
    Tile,
    as_table,
    empty_table,
    realigned,
    zero_table,
)
from salsa_dr.storage.rows import Block

Array = np.ndarray
Tiles: TypeAlias = Iterable[tuple[slice, Tile]]

LOWEST = -1e30  # the score of a table's padding


class CenterSums(NamedTuple):
    """Sums over rows, with R their memberships, hard or soft, and T the tiles' rows."""

    mass: Array  # R' 1, (K,)
    moments: Array  # R' T, (K, D)
    score: float  # of each row's best score, or of its soft maximum


@dataclass(frozen=True)
class CenterTable:
    """Centres as the kernels take them: scores are `tile @ table + constants`."""

    centering: Centering
    table: Array
    constants: Array
    count: int

    @classmethod
    def of(
        cls, centers: Array, centering: Centering, handicaps: Array | float = 0.0
    ) -> "CenterTable":
        """Lay out (K, D) centres that are in the centred, scaled units."""
        squares = np.einsum("kd,kd->k", centers, centers)
        return cls.linear(centers, (squares + handicaps) / 2, centering)

    @classmethod
    def linear(cls, vectors: Array, offsets: Array | float, centering: Centering) -> "CenterTable":
        """Lay out the scores `x . vectors - offsets`."""
        if centering.form != "dense":
            vectors, offsets = vectors * centering.factor, offsets + vectors @ centering.shift
        table = as_table(vectors.T, centering.dtype)
        constants = np.full(table.shape[1], LOWEST, centering.dtype)
        constants[: len(vectors)] = -offsets
        return cls(centering, table, constants, len(vectors))

    def products(self, tiles: Tiles) -> Iterator[tuple[slice, Tile, Array]]:
        """Yield each tile with its product. The next product reuses its memory."""
        table, room = realigned(self.table), self.table[:0]
        for rows, tile in tiles:
            if len(room) < tile.n_rows:
                room = empty_table(tile.n_rows, self.count, self.centering.dtype)
            tile.multiply(table, self.count, room)
            yield rows, tile, room[: tile.n_rows]

    def scores(self, tile: Tile) -> Array:
        """Return all the scores of one tile's rows."""
        ((_, _, products),) = self.products([(slice(None), tile)])
        return np.asarray(products[:, : self.count] + self.constants[: self.count])

    def best(self, products: Array) -> tuple[Array, Array]:
        """Return each row's best centre, the first of equals, and its score."""
        best, top = np.empty(len(products), np.int32), np.empty(len(products))
        best_scores(products, self.constants, self.count, best, top)
        return best, top

    def runner_up(self, products: Array, best: Array) -> tuple[Array, Array]:
        """Return each row's second best centre, and its score. This spoils `products`."""
        products[np.arange(len(best)), best] = LOWEST / 2
        return self.best(products)

    def share(self, products: Array, temperature: float) -> tuple[Array, float]:
        """Turn `products` into memberships, which go as `exp(-cost / temperature)`.

        Returns their sums for each centre, and the sum of the rows' soft maximum scores.
        """
        mass = np.zeros_like(self.constants)
        score = share_scores(products, self.constants, self.count, 2 / temperature, mass)
        return mass[: self.count], score

    def visit(self, block: Block, first_row: int) -> Iterator["TileScores"]:
        """Yield each tile of new rows with its best centres. Rows that have none are refused."""
        for rows, tile, products in self.products(self.centering.tiles(block, self.count)):
            squares = tile.squared_norms(self.centering)
            require_placed(squares, block, first_row, rows.start)
            yield TileScores(tile, products, *self.best(products), squares)

    def place(
        self,
        results: Callable[["TileScores"], dict[str, Array]],
        outputs: tuple[str, ...],
        block: Block,
        first_row: int,
    ) -> dict[str, Array]:
        """Return the named `outputs` for a block, from the `results` of each of its tiles."""
        found = [results(visit) for visit in self.visit(block, first_row)]
        return {name: np.concatenate([one[name] for one in found]) for name in outputs}

    def nearest(self, block: Block, first_row: int = 0) -> tuple[Array, Array]:
        """Return each row's nearest centre, and its squared distance in the scaled units."""
        found = [(visit.best, visit.costs) for visit in self.visit(block, first_row)]
        best, costs = zip(*found, strict=True)
        return np.concatenate(best), np.concatenate(costs)


class TileScores(NamedTuple):
    """A tile, its product, and each row's best centre, best score and squared norm."""

    tile: Tile
    products: Array
    best: Array
    top: Array
    squares: Array

    @property
    def costs(self) -> Array:
        return np.maximum(self.squares - 2 * self.top, 0)


def require_placed(squares: Array, block: Block, first_row: int, start: int) -> None:
    """Refuse rows, from a block's row `start` on, whose squared norms are beyond float32."""
    if not (usable := squares < -LOWEST).all():
        require_finite(block, first_row)
        raise InputError(
            f"Row {first_row + start + usable.argmin():,} (counting from 0) is too far from the "
            "map to be placed. Check that it is in the training rows' units."
        )


def hard_sums(centers: CenterTable, tiles: Tiles) -> CenterSums:
    """Give each row to its best centre."""
    mass, score = np.zeros(centers.count), 0.0
    moments = np.zeros((centers.count, len(centers.table)), centers.centering.dtype)
    for _, tile, products in centers.products(tiles):
        best, top = centers.best(products)
        add_rows(tile, best, None, mass, moments)
        score += top.sum()
    return CenterSums(mass, moments, float(score))


def soft_sums(centers: CenterTable, temperature: float, tiles: Tiles) -> CenterSums:
    """Share each row among all centres."""
    mass, score = np.zeros(centers.count), 0.0
    moments = zero_table(len(centers.table), centers.count, centers.centering.dtype)
    for _, tile, products in centers.products(tiles):
        shares, gained = centers.share(products, temperature)
        tile.accumulate(products, centers.count, moments)
        mass += shares
        score += gained
    return CenterSums(mass, moments[:, : centers.count].T, score)


class PowerIterationSums(NamedTuple):
    """Sums for one power iteration on each centre's covariance, along its direction `v`.

    With r the memberships, let `p = r (x - c) . v`.
    """

    mass: Array  # sum of r, (K,)
    pull: Array  # sum of p, (K,)
    reach: Array  # sum of |p|, (K,)
    product: Array  # P' T, (K, D)


def stretch(
    centers: CenterTable, temperature: float, along: CenterTable, tiles: Tiles
) -> PowerIterationSums:
    """Sum over tiles, given that `along` scores each row by `(x - c) . v`."""
    count, dtype = centers.count, centers.centering.dtype
    mass, pull, reach = np.zeros((3, count))
    product = zero_table(len(centers.table), count, dtype)
    for rows, tile, shares in centers.products(tiles):
        mass += centers.share(shares, temperature)[0]
        ((_, _, lengths),) = along.products([(rows, tile)])
        sums = np.zeros((2, len(along.constants)), dtype)
        _pull(shares, lengths, along.constants, count, *sums)
        tile.accumulate(shares, count, product)
        pull += sums[0, :count]
        reach += sums[1, :count]
    return PowerIterationSums(mass, pull, reach, product[:, :count].T)


def add_rows(tile: Tile, targets: Array, weights: Array | None, mass: Array, sums: Array) -> None:
    """Add each row of a tile, times its weight, to its target's row of `sums`; and the weight."""
    weights = np.ones(tile.n_rows, sums.dtype) if weights is None else weights.astype(sums.dtype)
    if isinstance(tile, DenseTile):
        add_dense(tile.rows, targets, weights, mass, sums)
    else:
        _add_sparse(*tile.entries, targets, weights, mass, sums)


@kernel
def best_scores(products: Array, constants: Array, count: int, best: Array, top: Array) -> None:
    lanes, stride = width(products), products.shape[1]
    back = np.empty(lanes, products.dtype)
    for lane in range(lanes):
        back[lane] = -lane
    for row in range(len(best)):
        # Each lane keeps its best score, and minus that centre's number.
        most, place = load(products, row * stride) + load(constants, 0), load(back, 0)
        for k in range(lanes, count, lanes):
            higher = maximum(load(products, row * stride + k) + load(constants, k), most)
            place = where_zero(higher - most, place, load(back, 0) - full(products, k))
            most = higher
        score = largest(most)
        place = where_zero(most - full(products, score), place, full(products, 1 - count))
        best[row], top[row] = min(-largest(place), count - 1), score


@kernel
def share_scores(
    products: Array, constants: Array, count: int, sharpness: float, mass: Array
) -> float:
    lanes, stride = width(products), products.shape[1]
    scale, scores, logs, product = full(products, sharpness / math.log(2)), 0.0, 0.0, 1.0
    for row in range(len(products)):
        at, most, summed = row * stride, full(products, LOWEST), full(products, 0)
        for k in range(0, count, lanes):
            most = maximum(load(products, at + k) + load(constants, k), most)
        score = largest(most)
        for k in range(0, count, lanes):
            gap = load(products, at + k) + load(constants, k) - full(products, score)
            weight = exp2(gap * scale)
            store(products, at + k, weight)
            summed = summed + weight
        whole = total(summed)
        for k in range(0, count, lanes):
            weight = load(products, at + k) * full(products, 1 / whole)
            store(products, at + k, weight)
            store(mass, k, load(mass, k) + weight)
        scores, product = scores + score, product * whole
        if product > 1e280:  # one logarithm serves many rows
            logs, product = logs + math.log(product), 1.0
    return scores + (logs + math.log(product)) / sharpness


@kernel
def _pull(
    shares: Array, lengths: Array, constants: Array, count: int, pull: Array, reach: Array
) -> None:
    """Multiply `shares` by `lengths + constants`, and sum them and their sizes over the rows."""
    lanes, stride = width(shares), shares.shape[1]
    for row in range(len(shares)):
        for k in range(0, count, lanes):
            at = row * stride + k
            one = load(shares, at) * (load(lengths, at) + load(constants, k))
            store(shares, at, one)
            store(pull, k, load(pull, k) + one)
            store(reach, k, load(reach, k) + maximum(one, full(shares, 0) - one))


@kernel
def add_dense(rows: Array, targets: Array, weights: Array, mass: Array, sums: Array) -> None:
    for row in range(len(rows)):
        target, weight = np.uintp(targets[row]), weights[row]
        mass[target] += weight
        for column in range(rows.shape[1]):
            sums[target, column] += weight * rows[row, column]


@kernel
def _add_sparse(
    starts: Array,
    indices: Array,
    values: Array | None,
    targets: Array,
    weights: Array,
    mass: Array,
    sums: Array,
) -> None:
    for row in range(len(starts) - 1):
        target, weight = np.uintp(targets[row]), weights[row]
        mass[target] += weight
        for entry in range(item(starts, row), item(starts, row + 1)):
            value = weight if values is None else weight * item(values, entry)
            sums[target, np.uintp(item(indices, entry))] += value
