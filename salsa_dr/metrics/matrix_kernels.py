"""Checking the cells of a dissimilarity matrix and of its weights."""

import numpy as np

from salsa_dr.numerics.compiling import kernel

Array = np.ndarray


@kernel
def scan_cells(
    values: Array, weights: Array | None, first_row: int, probe: Array, rows: Array, columns: Array
) -> tuple[float, float, int]:
    """Return the least and the largest value that counts, and how many are absent.

    A cell counts if it is off the diagonal, is not NaN and has weight. `rows` and `columns` gain
    the products of `probe` with the values (first) and with the weights (second). Those show
    symmetry, and equal rows, with no need to read the matrix by columns.
    """
    least, largest, absent = np.inf, -np.inf, 0
    for n in range(len(values)):
        row, line = first_row + n, values[n]
        of_values = of_weights = 0.0
        own, column_values, column_weights = probe[row], columns[0], columns[1]
        for column in range(len(line)):
            value, weight = line[column], 1.0 if weights is None else weights[n, column]
            if column == row:
                continue
            if value != value or not weight > 0:
                absent += 1
                weight = -1.0
            else:
                least, largest = min(least, value), max(largest, value)
                of_values += probe[column] * value
                column_values[column] += own * value
                if weights is None or value == 0:  # equal rows may weigh each other as they like
                    continue
            of_weights += probe[column] * weight
            column_weights[column] += own * weight
        rows[0, row], rows[1, row] = of_values, of_weights
    return least, largest, absent


@kernel
def transpose(values: Array, factor: float, out: Array) -> None:
    """Write the transpose of `values`, times `factor`, into the first columns of `out`."""
    n_rows, n_columns = values.shape
    for first in range(0, n_columns, 256):  # both sides of a square stay in cache
        for band in range(0, n_rows, 16):
            for column in range(np.uintp(first), np.uintp(min(first + 256, n_columns))):
                for row in range(np.uintp(band), np.uintp(min(band + 16, n_rows))):
                    out[column, row] = values[row, column] * factor


@kernel
def join_pairs(weights: Array, first_row: int, first_column: int, roots: Array) -> None:
    """Join, in the union-find forest `roots`, the two points of each pair that has weight."""
    for n in range(len(weights)):
        for lane in range(weights.shape[1]):
            a, b = first_row + n, first_column + lane
            if weights[n, lane] > 0:
                while roots[a] != roots[b]:  # Rem's algorithm
                    if roots[a] < roots[b]:
                        a, b = b, a
                    above = roots[a]
                    roots[a] = roots[b]
                    a = above
