"""Exact search among wide sparse rows, through the list of rows that each column occurs in."""

import math

import numpy as np

from salsa_dr.metrics.tile_kernels import ROOT, TANIMOTO
from salsa_dr.neighbors.hits import Hits, offer
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import at_most, full, item, load, lowest_bit, store

Array = np.ndarray
Lists = tuple[Array, Array, Array]  # starts, indices and values, as in a CSR matrix


@kernel
def scan_sparse(
    columns: Lists, norms: Array, queries: Lists, own_norms: Array, formula: int, hits: Hits
) -> None:
    """Search by the products of rows, in float64. `norms` are squared, and padded with NaN."""
    (starts, rows, values), products = columns, np.zeros(len(norms))
    zero, twice, slack = full(norms, 0), full(norms, 2), full(norms, 1 - 1e-13)
    for query in range(len(own_norms)):
        for entry in range(queries[0][query], queries[0][query + 1]):
            column, value = queries[1][entry], queries[2][entry]
            for n in range(starts[column], starts[column + 1]):
                products[np.uintp(item(rows, n))] += value * item(values, n)
        ours = own_norms[query]
        for first in range(0, len(norms), 8):
            limit, shared = item(hits.limits, query), load(products, first)
            squares = (full(norms, ours) + load(norms, first)) * slack - twice * shared
            if formula == TANIMOTO:
                near = at_most(squares, full(norms, min(limit, 2.0)) * (squares + shared))
            else:
                near = at_most(squares, full(norms, limit * limit if formula == ROOT else limit))
            while near:
                row, near = first + lowest_bit(near), near & (near - np.uint64(1))
                distance = ours + norms[row] - 2 * products[row]
                if distance < 1e-14 * (ours + norms[row]):  # rounding is all that parts equal rows
                    distance = 0.0
                elif formula == TANIMOTO:
                    distance /= max(distance + products[row], 1.0)
                elif formula == ROOT:
                    distance = math.sqrt(distance)
                if distance <= item(hits.limits, query):
                    offer(hits, query, distance, row)
            store(products, first, zero)
