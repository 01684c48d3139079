"""One pass by rows over a matrix and its weights, which refuses what cannot be dissimilarities."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.matrix_kernels import scan_cells
from salsa_dr.metrics.metrics import power_of_two
from salsa_dr.metrics.pairs import MatrixPairs, PairTile
from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage.matrices import Complement, Matrix

log = logging.getLogger(__name__)

ASYMMETRY = 1e-4  # times the largest value: what rounding can put between the halves
_JUDGED_ROWS, _FEWEST_JUDGED = 128, 10
_SIMILARITIES = (
    "The matrix looks like similarities: {}. Give proximity='similarity' (--proximity similarity) "
    "to use 1 - s, or convert them yourself; or proximity='dissimilarity' to take it as it is."
)


@dataclass(frozen=True)
class _MatrixScan:
    """What some rows showed. `rows` and `columns` are as `scan_cells` leaves them."""

    least: float
    largest: float
    absent: int
    heaviest: float
    rows: np.ndarray
    columns: np.ndarray
    diagonal: np.ndarray

    def __add__(self, other: "_MatrixScan") -> "_MatrixScan":
        return _MatrixScan(
            min(self.least, other.least),
            max(self.largest, other.largest),
            self.absent + other.absent,
            max(self.heaviest, other.heaviest),
            self.rows + other.rows,
            self.columns + other.columns,
            np.concatenate([self.diagonal, other.diagonal]),
        )


@dataclass(frozen=True)
class CheckedMatrix:
    """A matrix that is fit for use.

    Attributes
    ----------
    twins : for each point, a number that it shares with the points whose rows equal its own
    ceiling : what similarities were subtracted from
    """

    pairs: MatrixPairs
    twins: np.ndarray
    absent: int
    ceiling: float | None = None


def check_matrix(
    executor: Executor, matrix: Matrix, weights: Matrix | None, symmetrize: bool, proximity: str
) -> CheckedMatrix:
    """Check a square matrix, whose diagonal is never used, and return its pairs."""
    size = len(matrix)
    if matrix.shape[1] != size:
        raise InputError(
            f"A precomputed matrix must be square, but this has {size:,} rows and "
            f"{matrix.shape[1]:,} columns. If its rows are features, choose another metric."
        )
    if weights is not None and weights.shape != matrix.shape:
        raise InputError(
            f"The weights must be {size:,} x {size:,}, one for each pair of rows, not "
            f"{weights.shape[0]:,} x {weights.shape[1]:,}."
        )
    pairs = MatrixPairs(matrix, weights, 1.0, 1.0, weights is not None)
    probe = np.random.default_rng(0).uniform(1, 2, size) * (-1) ** np.arange(size)
    scan = pairs.for_rows(executor, partial(_scan, matrix, weights, probe), 1.5e-9 * size**2)
    finite = np.isfinite([scan.least, scan.largest]).all()
    if scan.absent == size * (size - 1):
        raise InputError("No pair has both a dissimilarity and a weight above 0. Give some.")
    if proximity == "similarity" and finite:
        ceiling = max(1.0, scan.largest, *scan.diagonal[np.isfinite(scan.diagonal)])
        log.info("The dissimilarities are %g minus the similarities.", ceiling)
        turned = Complement(matrix, ceiling)
        checked = check_matrix(executor, turned, weights, symmetrize, "dissimilarity")
        return replace(checked, ceiling=ceiling)
    if proximity == "auto":
        _refuse_large_diagonal(scan)
    if not finite or scan.least < -1e-7 * scan.largest:
        _refuse_value(pairs, scan.largest if scan.largest == np.inf else scan.least)
    if scan.largest == 0:
        raise InputError("Every dissimilarity is 0. A map needs rows that differ.")

    tolerance = ASYMMETRY * scan.largest
    gaps = np.abs(scan.rows - scan.columns).max(axis=1)
    even_values = gaps[0] <= (1e-3 if symmetrize else 1) * tolerance
    one_half = even_values and gaps[1] <= 1e-7 * min(1, scan.heaviest)
    units = power_of_two(scan.largest), power_of_two(scan.heaviest)
    halves = None if one_half else np.inf if symmetrize else tolerance
    pairs = MatrixPairs(matrix, weights, *units, weighted=True, tolerance=halves)
    absent = scan.absent
    if not one_half:  # compare the halves; one may also hold what the other lacks
        with pairs.load(executor, once=True) as tiles:
            absent = executor.map_reduce(partial(_count_absent, size), tiles)
    pairs = replace(pairs, weighted=weights is not None or absent > 0)
    if proximity == "auto" and size >= _FEWEST_JUDGED and not absent:
        _refuse_reversed(pairs)
    keys = scan.rows if one_half else np.vstack([scan.rows, scan.columns])
    return CheckedMatrix(pairs, np.unique(keys.T, axis=0, return_inverse=True)[1], absent)


def _scan(
    matrix: Matrix, weights: Matrix | None, probe: np.ndarray, start: int, stop: int
) -> _MatrixScan:
    given, heaviest = None, 1.0
    if weights is not None:
        given = frozen(np.ascontiguousarray(weights.read(start, stop)))
        heaviest = np.fmax.reduce(given, axis=None, initial=0)
        if (wrong := (given < 0) | (given == np.inf)).any():
            row, column = np.argwhere(wrong)[0].tolist()
            raise InputError(
                f"The weight at {weights.pair_name(start + row, column)} is "
                f"{given[row, column]:g}. Weights must be finite and at least 0."
            )
    rows, columns = np.zeros((2, 2, len(probe)))
    values = frozen(np.ascontiguousarray(matrix.read(start, stop)))
    least, largest, absent = scan_cells(values, given, start, probe, rows, columns)
    diagonal = values.diagonal(start).copy()
    return _MatrixScan(least, largest, absent, heaviest, rows, columns, diagonal)


def _count_absent(size: int, tiles: Iterable[PairTile], _: int) -> int:
    count = 0
    for tile in tiles:
        assert tile.weights is not None
        rows, lanes = np.nonzero(tile.weights[:, : size - tile.first_column] == 0)
        count += 2 * int((rows + tile.first_row < lanes + tile.first_column).sum())
    return count


def _refuse_value(pairs: MatrixPairs, value: float) -> None:
    matrix = pairs.source
    for start in range(0, len(matrix), 256):
        found = matrix.read(start, start + 256) == value
        if pairs.weights is not None:
            found &= pairs.weights.read(start, start + 256) > 0
        np.fill_diagonal(found[:, start:], False)
        for row, column in np.argwhere(found)[:1].tolist():
            raise InputError(
                f"The matrix holds {value:g} at {matrix.pair_name(start + row, column)}, but a "
                "dissimilarity is finite and at least 0. Mark an unknown pair with NaN or an empty "
                "cell; for similarities give proximity='similarity' (--proximity similarity)."
            )


def _refuse_large_diagonal(scan: _MatrixScan) -> None:
    diagonal = scan.diagonal[np.isfinite(scan.diagonal)]
    if diagonal.size and np.median(diagonal) > max(0, (scan.least + scan.largest) / 2):
        reason = f"its diagonal holds values like {np.median(diagonal):g}, where 0 is expected"
        raise InputError(_SIMILARITIES.format(reason))


def _refuse_reversed(pairs: MatrixPairs) -> None:
    """Refuse similarities whose diagonal was blanked.

    Among dissimilarities, two rows that agree about all the others are near each other. Among
    similarities, their own value is large.
    """
    from scipy.spatial.distance import pdist, squareform

    size = min(len(pairs), _JUDGED_ROWS)
    square = pairs.subset(np.arange(size)).square()[0].astype(np.float64)
    values = squareform(square, checks=False)
    profiles = np.sqrt(np.maximum(pdist(square, "sqeuclidean") - 2 * values**2, 0))
    varied = values.std() > 1e-3 * values.mean() and profiles.std() > 1e-3 * profiles.mean()
    if varied and np.corrcoef(values, profiles)[0, 1] < -0.6:
        detours = (square[:, :, None] + square[None]).min(axis=1)
        if (square > 1.5 * detours).any():  # no metric does this
            reason = "the more two rows agree about the others, the larger is their own value"
            raise InputError(_SIMILARITIES.format(reason))
