"""Projecting rows on a line of straight segments, from their scores for its vertices."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from salsa_dr.numerics.centers import CenterTable, Tiles, add_rows
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.tiles import Centering, zero_table

Array = np.ndarray

BINS = 4  # of the histogram of positions, to a segment


@dataclass(frozen=True)
class Polyline:
    """Vertices as the kernels take them, and the segments' squared lengths."""

    vertices: CenterTable
    squares: Array

    @classmethod
    def of(cls, vertices: Array, centering: Centering) -> "Polyline":
        squares = np.square(np.diff(vertices, axis=0)).sum(axis=1)
        return cls(CenterTable.of(vertices, centering), np.maximum(squares, 1e-30))

    def project(self, products: Array) -> tuple[Array, Array, Array]:
        """Return each row's nearest segment, how far along it the row lies, and the score there.

        The share of the segment is from 0 to 1, but the first and the last go on without end.
        """
        vertices, count = self.vertices, len(self.squares)
        constants, (n_rows, width) = vertices.constants, products.shape
        scores = zero_table(n_rows, width, products.dtype)
        _score_segments(products, constants, self.squares.astype(products.dtype), scores)
        masked = np.where(np.arange(len(constants)) < count, 0, -np.inf).astype(constants.dtype)
        best, _ = replace(vertices, constants=masked, count=count).best(scores)
        rows, squares = np.arange(len(best)), self.squares[best]
        near, far = (products[rows, k].astype(float) + constants[k] for k in (best, best + 1))
        along = far - near + squares / 2
        low, high = np.where(best == 0, -np.inf, 0), np.where(best == count - 1, np.inf, 1)
        shares = np.clip(along / squares, low, high)
        return best, shares, near + shares * (along - shares * squares / 2)


class Regression(NamedTuple):
    """Sums for fitting the vertices, with B each row's weights on the two ends of its segment."""

    mass: Array  # B' 1, (M,)
    moments: Array  # B' T, (M, D)
    couplings: Array  # B' B, next to its diagonal, (M - 1,)
    histogram: Array  # of positions, from one whole length before the start to one after the end
    score: float


def regression(line: Polyline, tiles: Tiles) -> Regression:
    vertices, count, score = line.vertices, len(line.squares), 0.0
    mass, couplings, histogram = np.zeros(count + 1), np.zeros(count), np.zeros(3 * BINS * count)
    moments = np.zeros((count + 1, len(vertices.table)))
    for _, tile, products in vertices.products(tiles):
        best, shares, scores = line.project(products)
        add_rows(tile, best, 1 - shares, mass, moments)
        add_rows(tile, best + 1, shares, mass, moments)
        couplings += np.bincount(best, shares * (1 - shares), count)
        bins = (BINS * (count + best + shares)).clip(0, len(histogram) - 1).astype(np.intp)
        histogram += np.bincount(bins, minlength=len(histogram))
        score += scores.sum()
    return Regression(mass, moments, couplings, histogram, float(score))


@kernel
def _score_segments(products: Array, constants: Array, squares: Array, scores: Array) -> None:
    """Give each segment the score of its point that is nearest to the row."""
    zero, half, one = squares.dtype.type(0), squares.dtype.type(0.5), squares.dtype.type(1)
    for row in range(len(products)):
        for k in range(len(squares)):
            near = products[row, k] + constants[k]
            along = products[row, k + 1] + constants[k + 1] - near + half * squares[k]
            share = min(max(along / squares[k], zero), one)
            scores[row, k] = near + share * (along - half * share * squares[k])
