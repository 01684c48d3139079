"""Sparse matrices with a graph's pattern: whether to factorise one, and solving with it.

The graph of a thin sheet has cheap factors, and iteration on it is slow. The graph of
high-dimensional rows is the reverse. So iteration gets as long as factorising would take, counted
in products and not by the clock, and then gives way.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, cg, splu

from salsa_dr.errors import InputError
from salsa_dr.execution.resources import default_budget

_MOST_PRODUCTS, _DEAREST_FACTORS = 30_000, 60_000  # in products, so time is linear in the edges
_MOST_FACTOR_VALUES = 2**30  # SuperLU counts in 32 bits
# Costs in visits to one value of the matrix.
_VISITS_FOR_A_VALUE, _VISITS_FOR_A_SQUARE = 500, 0.03
_THIN = 1500  # products; factors this cheap have columns too short to gain from panels
_FEWEST_CROSSINGS = 15  # an iteration must cross the graph so often before it converges


@dataclass(frozen=True)
class SparseSystem:
    """A matrix renumbered so that neighbours are near in memory, and what it can afford.

    Attributes
    ----------
    order : the old number of each row
    products : how many products with it are worth trying
    factorizable : whether its factors should fit in memory, and take a bounded time
    """

    matrix: sparse.csr_array
    order: np.ndarray
    products: int
    factorizable: bool

    @classmethod
    def of(cls, matrix: sparse.csr_array, symmetric: bool = True) -> Self:
        """Plan for a matrix with a full diagonal. Its bandwidth stands for its separators."""
        pattern = matrix if symmetric else abs(matrix) + abs(matrix.T)
        order = reverse_cuthill_mckee(pattern, symmetric_mode=True)
        rank = np.argsort(order)
        widths = rank - np.minimum.reduceat(rank[pattern.indices], pattern.indptr[:-1])
        cycles = (pattern.nnz - len(order)) // 2 - len(order)  # a tree's factors have no fill
        widths = np.minimum(widths, max(1, cycles))
        products = _VISITS_FOR_A_VALUE + _VISITS_FOR_A_SQUARE * (widths**2.0).sum() / matrix.nnz
        values = int(widths.max()) ** 2 + 10 * matrix.nnz
        room = values < _MOST_FACTOR_VALUES and 20 * values < default_budget()
        factorizable = room and products < _DEAREST_FACTORS
        if not factorizable:
            products = _MOST_PRODUCTS
        elif products < _FEWEST_CROSSINGS * len(order) / max(1, widths.mean()):
            products = 0
        return cls(matrix[order][:, order], order, int(products), factorizable)

    def factors(self, diagonal: np.ndarray | None = None) -> SuperLU:
        """Return the LU factors of the matrix, with `diagonal` added."""
        if not self.factorizable:
            raise InputError(
                f"Iteration on this graph of {len(self.order):,} nodes did not converge, and it is "
                "too large to factorise. Use more neighbours, or fewer nodes."
            )
        matrix = self.matrix if diagonal is None else self.matrix + sparse.diags_array(diagonal)
        matrix = matrix.tocsc()
        matrix.indices, matrix.indptr = (a.astype(np.intc) for a in (matrix.indices, matrix.indptr))
        panel = 1 if self.products < _THIN else None
        options = {"SymmetricMode": True}
        return splu(matrix, "MMD_AT_PLUS_A", 0.001, relax=1, panel_size=panel, options=options)

    def restore(self, vectors: np.ndarray) -> np.ndarray:
        """Put rows back in the first order."""
        return vectors[np.argsort(self.order)]


def solve_positive(matrix: sparse.csr_array, sides: np.ndarray) -> np.ndarray:
    """Solve a symmetric, positive definite system for each column of `sides`, to rounding."""
    system = SparseSystem.of(matrix)
    sides = sides[system.order]
    diagonal = system.matrix.diagonal()
    solved = []
    jacobi = sparse.diags_array(1 / diagonal)
    each = system.products // sides.shape[1] if system.factorizable else system.products
    # A residual says little of nodes whose weights are far below the others'.
    even = np.abs(matrix.data).min() > 1e-6 * diagonal.max()
    for side in sides.T if each and (even or not system.factorizable) else ():
        solution, unfinished = cg(system.matrix, side, rtol=1e-14, maxiter=each, M=jacobi)
        if unfinished:
            break
        solved.append(solution)
    if len(solved) < sides.shape[1]:
        return system.restore(system.factors().solve(sides))
    return system.restore(np.column_stack(solved))
