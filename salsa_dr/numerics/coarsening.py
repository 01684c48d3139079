"""Smaller graphs that stand for a larger one."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from salsa_dr.numerics.force_kernels import strongest_neighbors


class Coarser(NamedTuple):
    """A graph of groups, their masses, and the group of each point of the finer graph."""

    graph: sparse.csr_array
    masses: np.ndarray
    groups: np.ndarray


def coarsen(graph: sparse.csr_array, masses: np.ndarray) -> Coarser:
    """Join each point to its strongest neighbour for a unit of mass: about a third remain."""
    size = len(masses)
    strongest = strongest_neighbors(graph.indptr, graph.indices, graph.data, masses)
    ones, starts = np.ones(size, np.float32), np.arange(size + 1)
    links = sparse.csr_array((ones, strongest, starts), (size, size))
    count, groups = connected_components(links, directed=False)
    members = sparse.csr_array((ones, groups, starts.astype(groups.dtype)), (size, count))
    coarse = members.T.tocsr() @ (graph @ members)
    coarse.data[coarse.indices == np.repeat(np.arange(count), np.diff(coarse.indptr))] = 0
    coarse.eliminate_zeros()
    return Coarser(coarse, np.bincount(groups, masses).astype(np.float32), groups)
