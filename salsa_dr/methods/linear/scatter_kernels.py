"""The scatter matrix of one block: about the mean, or about the mean of each row's class."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from salsa_dr.methods.linear import bit_count_kernels
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.moments import LARGEST_VALUE, require_finite
from salsa_dr.numerics.products import add_upper_gram
from salsa_dr.numerics.tiles import Centering, as_floats, frozen, zero_table
from salsa_dr.storage.rows import Bits, Block, to_dense
from salsa_dr.storage.serialization import storable

_TILE_VALUES = 1 << 22
_BAND = 128  # rows that are centred and multiplied while they are in cache
_LISTED_ROWS = 8192  # the rows whose set bits are listed at once
_LISTED_PAIR_COST = 5  # counting one listed pair takes as long as counting so many 64-bit words


@storable("Scatter")
@dataclass(frozen=True)
class Scatter:
    """Each class's count and mean, and the summed outer products of rows less their class's mean.

    Sums are never taken about zero, so nothing cancels for rows that are far from it.
    """

    counts: np.ndarray
    means: np.ndarray
    matrix: np.ndarray

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @property
    def mean(self) -> np.ndarray:
        first = self.means[self.counts.argmax()]
        return first + self.counts @ (self.means - first) / self.count

    def __add__(self, other: "Scatter") -> "Scatter":
        counts, gaps = self.counts + other.counts, other.means - self.means
        share = other.counts / np.maximum(counts, 1)
        between = (gaps * np.sqrt(self.counts * share)[:, None])[self.counts * share > 0]
        matrix = between.T @ between
        matrix += self.matrix
        matrix += other.matrix
        return Scatter(counts, self.means + gaps * share[:, None], matrix)


@dataclass
class BitCounts:
    """A `Scatter` of bits as whole numbers, which are far cheaper to send and to add."""

    counts: np.ndarray
    sums: np.ndarray
    pairs: np.ndarray

    def __iadd__(self, other: "BitCounts") -> "BitCounts":
        self.counts += other.counts
        self.sums += other.sums
        if self.counts.sum() >= 2**32:
            self.pairs = self.pairs.astype(np.uint64)
        self.pairs += other.pairs
        return self


def as_scatter(sums: Scatter | BitCounts) -> Scatter:
    if isinstance(sums, Scatter):
        return sums
    matrix = np.empty((sums.sums.shape[1],) * 2)
    bit_count_kernels.unfold(sums.pairs, matrix)
    means = sums.sums / np.maximum(sums.counts, 1)[:, None]
    for start in range(0, len(matrix), 64):  # so few rows stay in cache
        matrix[start : start + 64] -= means.T[start : start + 64] @ sums.sums
    return Scatter(sums.counts, means, matrix)


def block_sums(
    block: Block, first_row: int, codes: np.ndarray | None = None, n_classes: int = 1
) -> Scatter | BitCounts:
    """Return what adds up to a `Scatter`. Rows whose code is negative are left out.

    Without classes, float32 rows are centred in float64 and then multiplied in their own type.
    """
    single = codes is None and getattr(block, "dtype", None) == np.float32
    codes = np.zeros(block.shape[0], np.int64) if codes is None else codes
    given = block
    if (codes < 0).any():
        block, codes = block[np.flatnonzero(codes >= 0)], codes[codes >= 0]
    if isinstance(block, Bits):
        return _count_bits(block, codes, n_classes)
    with np.errstate(all="ignore"):
        scatter = _of_numbers(block, codes, n_classes, np.float32 if single else np.float64)
    sizes = np.append(scatter.matrix.diagonal(), np.abs(scatter.means).max())
    if not sizes.max() < LARGEST_VALUE:
        require_finite(given, first_row)
    if single and not 1e-20 < scatter.matrix.diagonal().max() < np.inf:
        return _of_numbers(block, codes, n_classes, np.float64)
    return scatter


def _of_numbers(block: Block, codes: np.ndarray, n_classes: int, dtype: DTypeLike) -> Scatter:
    n_rows, width = block.shape
    step = max(256, _TILE_VALUES // width)
    if n_rows > step:
        halves = slice(n_rows // 2), slice(n_rows // 2, None)
        first, second = (_of_numbers(block[h], codes[h], n_classes, dtype) for h in halves)
        return first + second
    rows = as_floats(to_dense(block))
    counts, means = np.zeros(n_classes, np.int64), np.zeros((n_classes, width))
    _class_means(rows, codes, counts, means)
    buffers = zero_table(_BAND, width, dtype), zero_table(width, width, dtype)
    matrix = np.zeros((width, width))
    _sum_products(rows, frozen(codes), means, *buffers, matrix)
    return Scatter(counts, means, matrix)


@kernel
def _class_means(
    rows: np.ndarray, codes: np.ndarray, counts: np.ndarray, means: np.ndarray
) -> None:
    """Measure from each class's first row, so that a constant column's mean is exact."""
    firsts = np.empty(len(counts), np.int64)
    for row in range(len(rows)):
        code = codes[row]
        if counts[code] == 0:
            firsts[code] = row
        counts[code] += 1
        sums, values, origin = means[code], rows[row], rows[firsts[code]]
        for column in range(len(sums)):
            sums[column] += np.float64(values[column]) - np.float64(origin[column])
    for code in range(len(counts)):
        for column in range(rows.shape[1] if counts[code] else 0):
            means[code, column] = rows[firsts[code], column] + means[code, column] / counts[code]


@kernel
def _sum_products(
    rows: np.ndarray,
    codes: np.ndarray,
    means: np.ndarray,
    band: np.ndarray,
    part: np.ndarray,
    matrix: np.ndarray,
) -> None:
    """Add up the deviations' products: over a few bands in `part`'s type, and then in float64."""
    n_rows, width = rows.shape
    for start in range(0, n_rows, _BAND):
        stop = min(start + _BAND, n_rows)
        for row in range(start, stop):
            mean, values, to = means[codes[row]], rows[row], band[row - start]
            for column in range(width):
                to[column] = values[column] - mean[column]
        add_upper_gram(band[: stop - start], part)
        if stop % (16 * _BAND) == 0 or stop == n_rows:
            for a in range(width):
                sums, terms = matrix[a], part[a]
                for b in range(width):
                    sums[b] += terms[b]
                    terms[b] = 0
    for first in range(0, width, 16):  # a line of the cache at a time
        for b in range(first, width):
            for a in range(first, min(first + 16, b)):
                matrix[b, a] = matrix[a, b]


def _count_bits(block: Bits, codes: np.ndarray, n_classes: int) -> BitCounts:
    packed, width = np.ascontiguousarray(block.packed), block.n_bits
    size = 8 * packed.shape[1]
    pairs, sums = np.zeros(size * (size + 1) // 2, np.uint32), np.zeros((n_classes, width))
    set_bits = np.bitwise_count(packed[:: 1 + len(packed) // 64]).sum(axis=1, dtype=float)
    listed = _LISTED_PAIR_COST * (set_bits @ set_bits) < len(set_bits) * size**2 / 64
    if listed or n_classes > 1:
        centering = Centering(np.zeros(width), np.ones(width), "bits")
        for rows, tile in centering.bit_tiles(packed, _LISTED_ROWS):
            starts, indices, _ = tile.entries  # type: ignore[union-attr]
            if n_classes > 1:
                bit_count_kernels.add_class_bits(starts, indices, codes[rows], sums)
            if listed:
                bit_count_kernels.add_listed_pairs(starts, indices, size, pairs)
    if not listed:
        _add_transposed(packed, pairs)
    if n_classes == 1:
        bits = np.arange(width) ^ 7
        sums[0] = pairs[bits * (bits + 3) // 2]
    return BitCounts(np.bincount(codes, minlength=n_classes), sums, pairs)


def _add_transposed(packed: np.ndarray, pairs: np.ndarray) -> None:
    step = 64 * bit_count_kernels.STRETCH_WORDS
    columns = np.empty((8 * packed.shape[1], bit_count_kernels.STRETCH_WORDS + 8), np.uint64)
    for start in range(0, len(packed), step):
        rows = packed[start : start + step]
        rows = np.pad(rows, ((0, -len(rows) % 64), (0, 0))) if len(rows) % 64 else rows
        bit_count_kernels.transpose_bits(frozen(rows), columns.view(np.uint8))
        bit_count_kernels.add_transposed_pairs(columns, len(rows) // 64, pairs)
