"""Rows times a table, and their transpose times a table, for sparse and for dense rows.

A table is a C-contiguous matrix of which the first `columns` columns count, in whole vectors.
Each row of a product is computed in the same order wherever the row stands, so a row's result
never depends on its neighbours.
"""

import numpy as np

from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import (
    fma,
    full,
    item,
    load,
    load_word,
    lowest_bit,
    roomy,
    splat,
    store,
    width,
)

Array = np.ndarray


@kernel
def count_bytes(packed: Array, histogram: Array) -> None:
    """Count how often each byte of a row takes each value."""
    for row in range(packed.shape[0]):
        for byte in range(packed.shape[1]):
            histogram[byte, packed[row, byte]] += 1


@kernel
def list_set_bits(packed: Array, flip: Array, starts: Array, indices: Array) -> int:
    """Write the columns of `packed ^ flip` that are set, in CSR form.

    Return the rows done, which is fewer than all where `indices` runs out. Rows have at least
    eight bytes.
    """
    n_rows, n_bytes = packed.shape
    count, one, highest = 0, np.uint64(1), np.uint64(1 << 63)
    for row in range(n_rows):
        starts[row] = count
        if count + 8 * n_bytes > len(indices):
            return row
        for byte in range(0, n_bytes, 8):
            inside = min(byte, n_bytes - 8)  # the last word overlaps the one before it
            word = load_word(packed, row * n_bytes + inside) ^ load_word(flip, inside)
            word >>= np.uint64(8 * (byte - inside))
            while True:
                # Four at a time, set or not, so that sparse words take no branch. A spare write
                # follows only a bit that is not set, so it stays within the row's room.
                for _ in range(4):
                    indices[np.uintp(count)] = 8 * byte + (lowest_bit(word | highest) ^ 7)
                    count += word != 0
                    word &= word - one
                if not word:
                    break
    starts[n_rows] = count
    return n_rows


@kernel
def sparse_product(
    starts: Array,
    indices: Array,
    values: Array | None,
    table: Array,
    columns: int,
    out: Array,
    add: bool,
) -> None:
    """Set `out` to a CSR matrix times `table`, or add to it. `values=None` stands for ones."""
    lanes, stride, out_stride = width(table), table.shape[1], out.shape[1]
    zero, column = full(table, 0), 0
    while column < columns:  # a strip of the table stays in the first-level cache
        wide = column + 3 * lanes <= columns
        for row in range(len(starts) - 1):
            first, last, to = item(starts, row), item(starts, row + 1), row * out_stride + column
            if add and first == last:
                continue
            a = b = c = zero
            if wide:
                for entry in range(first, last):
                    at = item(indices, entry) * stride + column
                    value = full(table, 1) if values is None else splat(values, entry)
                    a = fma(value, load(table, at), a)
                    b = fma(value, load(table, at + lanes), b)
                    c = fma(value, load(table, at + 2 * lanes), c)
                store(out, to + lanes, b + load(out, to + lanes) if add else b)
                store(out, to + 2 * lanes, c + load(out, to + 2 * lanes) if add else c)
            else:
                for entry in range(first, last):
                    value = full(table, 1) if values is None else splat(values, entry)
                    a = fma(value, load(table, item(indices, entry) * stride + column), a)
            store(out, to, a + load(out, to) if add else a)
        column += 3 * lanes if wide else lanes


@kernel
def transposed_product(
    starts: Array,
    indices: Array,
    values: Array | None,
    strip: int,
    to_starts: Array,
    to_indices: Array,
    to_values: Array | None,
    table: Array,
    columns: int,
    out: Array,
) -> None:
    """Add a CSR matrix's transpose times `table` to `out`, `strip` rows at a time.

    Transposing first turns scattered additions into sums that stay in registers.
    """
    add = strip > 0  # not a literal, which would compile the product a second time
    for first in range(0, len(starts) - 1, strip):
        part = starts[first : first + strip + 1]
        _transpose(part, indices, values, to_starts, to_indices, to_values)
        sparse_product(to_starts[:-1], to_indices, to_values, table[first:], columns, out, add)


@step
def _transpose(
    starts: Array,
    indices: Array,
    values: Array | None,
    to_starts: Array,
    to_indices: Array,
    to_values: Array | None,
) -> None:
    """Write a CSR matrix's transpose. `to_starts` needs one spare place at its end."""
    for column in range(len(to_starts)):
        to_starts[column] = 0
    for entry in range(starts[0], starts[-1]):
        to_starts[np.uintp(item(indices, entry) + 2)] += 1
    for column in range(1, len(to_starts)):
        to_starts[column] += to_starts[column - 1]
    for row in range(len(starts) - 1):
        for entry in range(item(starts, row), item(starts, row + 1)):
            cursor = np.uintp(item(indices, entry) + 1)
            place = np.uintp(to_starts[cursor])
            to_starts[cursor] += 1
            to_indices[place] = row
            if values is not None and to_values is not None:
                to_values[place] = item(values, entry)


@kernel
def sparse_norms(
    starts: Array, indices: Array, values: Array | None, factor: Array, shift: Array
) -> Array:
    """Return what the entries of each row add to `|factor * row - shift|**2`, in float64."""
    norms = np.empty(len(starts) - 1)
    for row in range(len(norms)):
        total = 0.0
        for entry in range(item(starts, row), item(starts, row + 1)):
            column = item(indices, entry)
            value = item(factor, column) * (1.0 if values is None else item(values, entry))
            total += value * (value - 2 * item(shift, column))
        norms[row] = total
    return norms


@step
def _six_rows(
    left: Array,
    gaps: tuple[int, int],
    depth: int,
    table: Array,
    out: Array,
    r0: int,
    n_rows: int,
    column: int,
    columns: int,
    add: bool,
) -> int:
    """Compute six rows of `left` times `table`, one or two vectors wide. Return the next column.

    `gaps` lead from a value of `left` to the next row's, and to the next one along the `depth`.
    """
    lanes, stride, last = width(table), table.shape[1], n_rows - 1
    r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
    r4, r5 = min(r0 + 4, last), min(r0 + 5, last)  # a short group repeats its last row
    a = b = c = d = e = f = g = h = i = j = k = m = full(table, 0)
    two = roomy() and column + lanes < columns
    for n in range(depth):
        at, strip = n * gaps[1], load(table, n * stride + column)
        u, v = splat(left, r0 * gaps[0] + at), splat(left, r1 * gaps[0] + at)
        w, x = splat(left, r2 * gaps[0] + at), splat(left, r3 * gaps[0] + at)
        y, z = splat(left, r4 * gaps[0] + at), splat(left, r5 * gaps[0] + at)
        a, b, c = fma(u, strip, a), fma(v, strip, b), fma(w, strip, c)
        d, e, f = fma(x, strip, d), fma(y, strip, e), fma(z, strip, f)
        if two:
            strip = load(table, n * stride + column + lanes)
            g, h, i = fma(u, strip, g), fma(v, strip, h), fma(w, strip, i)
            j, k, m = fma(x, strip, j), fma(y, strip, k), fma(z, strip, m)
    for sums in ((a, b, c, d, e, f), (g, h, i, j, k, m)):
        for row in range(6):
            if r0 + row <= last:
                to = (r0 + row) * out.shape[1] + column
                store(out, to, sums[row] + load(out, to) if add else sums[row])
        column += lanes
        if not two:
            break
    return column


@kernel
def dense_product(rows: Array, table: Array, columns: int, out: Array) -> None:
    """Set `out` to `rows` times `table`."""
    n_rows, depth = rows.shape
    for band in range(0, n_rows, 48):
        gaps, column = (depth, 1), 0
        while (first := column) < columns:
            for row in range(band, min(band + 48, n_rows), 6):
                column = _six_rows(
                    rows, gaps, depth, table, out, row, n_rows, first, columns, False
                )


@step
def add_upper_gram(table: Array, out: Array) -> None:
    """Add a table's transpose times itself to `out`. Below the diagonal, `out` is only room."""
    columns, gaps, column = len(out), (1, table.shape[1]), 0
    while (first := column) < columns:
        for row in range(0, min(columns, first + (1 + roomy()) * width(table)), 6):
            column = _six_rows(
                table, gaps, len(table), table, out, row, columns, first, columns, True
            )


@kernel
def center(rows: Array, mean: Array, scale: Array, out: Array) -> None:
    """Set `out` to `(rows - mean) * scale`, subtracting before any precision is given up."""
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            out[row, column] = (rows[row, column] - mean[column]) * scale[column]


def along_axes(matrices: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Multiply by the Kronecker product of `matrices` without forming it."""
    rest, done = values.shape[1:], 1
    for matrix in matrices:
        if values.size == done * matrix.shape[1]:
            values = values.reshape(done, -1) @ matrix.T
        else:
            values = matrix @ values.reshape(done, matrix.shape[1], -1)
        done *= len(matrix)
    return values.reshape(done, *rest)
