"""Smaller graphs that stand for a larger one."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from salsa_dr.numerics.compiling import kernel


class Coarser(NamedTuple):
    """A graph of groups, their masses, and the group of each point of the finer graph."""

    graph: sparse.csr_array
    masses: np.ndarray
    groups: np.ndarray


def coarsen(graph: sparse.csr_array, masses: np.ndarray) -> Coarser:
    """Join each point to its strongest neighbour for a unit of mass: about a third remain."""
    size = len(masses)
    strongest = _strongest_neighbors(graph.indptr, graph.indices, graph.data, masses)
    ones, starts = np.ones(size, np.float32), np.arange(size + 1)
    links = sparse.csr_array((ones, strongest, starts), (size, size))
    count, groups = connected_components(links, directed=False)
    members = sparse.csr_array((ones, groups, starts.astype(groups.dtype)), (size, count))
    coarse = members.T.tocsr() @ (graph @ members)
    coarse.data[coarse.indices == np.repeat(np.arange(count), np.diff(coarse.indptr))] = 0
    coarse.eliminate_zeros()
    return Coarser(coarse, np.bincount(groups, masses).astype(np.float32), groups)


@kernel
def _strongest_neighbors(
    starts: np.ndarray, others: np.ndarray, weights: np.ndarray, masses: np.ndarray
) -> np.ndarray:
    """Return each point's neighbour with the most weight for its mass, or itself if it has none."""
    chosen = np.empty(len(masses), np.int32)
    for row in range(len(masses)):
        most, chosen[row] = 0.0, row
        for edge in range(starts[row], starts[row + 1]):
            strength = weights[edge] / masses[others[edge]]
            if strength > most and others[edge] != row:
                most, chosen[row] = strength, others[edge]
    return chosen
