"""Neighbour graphs: symmetric sparse arrays of lengths, in which a stored zero is an edge."""

import logging

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.exact import nearest_points, within_points
from salsa_dr.neighbors.lists import NeighborLists, starts_of
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.search import Search
from salsa_dr.storage.checkpoints import Checkpoint

log = logging.getLogger(__name__)

_SMALL = 64  # points in a component whose shortest exit is found among each one's nearest


def connected_graph(
    points: DistinctRows,
    executor: Executor,
    checkpoint: Checkpoint,
    n_neighbors: int | None = None,
    radius: float | None = None,
    approximate: Approximate = False,
) -> sparse.csr_array:
    """Link each point with its nearest, or those within a radius, and join what stays apart."""

    def build() -> sparse.csr_array:
        if len(points) == 1:
            return sparse.csr_array((1, 1))
        if radius is None:
            k = min(n_neighbors or 0, len(points) - 1)
            nearest = nearest_points(points, k, executor, checkpoint, approximate=approximate)
            graph = symmetric_graph(*nearest)
        else:
            graph = graph_of(within_points(points, radius, executor, checkpoint))
        return join_components(graph, points, executor)

    return checkpoint.remember("graph", build)


def given_links(
    graph: sparse.csr_array, n_neighbors: int | None, radius: float | None, square: bool = True
) -> NeighborLists:
    """Return each row's entries in a user's graph: all, the shortest few, or those in a radius."""
    if square and graph.shape[0] != graph.shape[1]:
        raise InputError(
            f"A graph must be square, but this has {graph.shape[0]:,} rows and {graph.shape[1]:,} "
            "columns. If its rows are features, choose another metric."
        )
    indices, lengths = graph.indices.astype(np.int64), graph.data.astype(np.float64)
    found = NeighborLists(graph.indptr, indices, lengths)
    if (wrong := ~(lengths >= 0)).any():
        entry = wrong.argmax()
        raise InputError(
            f"The graph holds {lengths[entry]:g} at row {found.owners[entry]:,}, column "
            f"{indices[entry]:,} (counting from 0), but a length is at least 0. Leave out "
            "the pairs that have no link."
        )
    kept = np.isfinite(lengths) & (lengths <= (np.inf if radius is None else radius))
    found = found.where(kept & (indices != found.owners) if square else kept)
    if n_neighbors is None:
        return found
    by_length = NeighborLists.of(len(found), found.owners, found.indices, found.distances)
    return by_length.first(n_neighbors)


def symmetric_graph(distances: np.ndarray, indices: np.ndarray) -> sparse.csr_array:
    """Return the graph in which two points are linked if either lists the other."""
    return graph_of(NeighborLists.of_table(distances, indices))


def graph_of(found: NeighborLists) -> sparse.csr_array:
    return undirected(len(found), found.owners, found.indices, found.distances)


def undirected(
    size: int, heads: np.ndarray, tails: np.ndarray, lengths: np.ndarray
) -> sparse.csr_array:
    """Return the graph of some edges: the shortest between two nodes, without loops or infinity."""
    if not (real := (heads != tails) & np.isfinite(lengths)).all():
        heads, tails, lengths = heads[real], tails[real], lengths[real]
    keys = np.minimum(heads, tails).astype(np.int64) * size + np.maximum(heads, tails)
    order = np.argsort(keys)
    keys, lengths = keys[order], lengths[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    lengths = np.minimum.reduceat(lengths, firsts)
    low, high = np.array(np.divmod(keys[firsts], size), np.int32 if size < 2**31 else np.int64)
    ends = np.concatenate([high, low]), np.concatenate([low, high])  # so that each row is sorted
    return sparse.csr_array((np.tile(lengths, 2), ends), (size, size))


def join_components(
    graph: sparse.csr_array, points: DistinctRows, executor: Executor
) -> sparse.csr_array:
    """Add the shortest links between points that make the graph connected, and say so.

    They are a minimum spanning tree of the components, grown as Boruvka's is: in each round,
    components add their shortest link to any other.
    """
    n_parts, labels = connected_components(graph, directed=False)
    if n_parts == 1:
        return graph
    sizes, links = np.bincount(labels, points.masses), []
    while (counts := np.bincount(labels)).size > 1:
        heads, tails, lengths = _shortest_exits(points, labels, counts, executor)
        order = np.lexsort((np.maximum(heads, tails), np.minimum(heads, tails), lengths))
        best = order[np.unique(labels[heads[order]], return_index=True)[1]]
        if (lost := best[np.isinf(lengths[best])]).size:
            row = points.firsts[heads[lost[0]]]
            raise InputError(
                f"No chain of known dissimilarities leads from row {row:,} (counting from 0) to "
                "all the others. Fill some in, or map each group by itself."
            )
        links.append((heads[best], tails[best], lengths[best]))
        joined = undirected(len(counts), labels[heads[best]], labels[tails[best]], lengths[best])
        labels = connected_components(joined, directed=False)[1][labels]
    longest = max(lengths.max() for _, _, lengths in links)
    log.warning(
        f"The neighbour graph has {n_parts:,} components, the largest with {sizes.max():,.0f} of "
        f"the {sizes.sum():,.0f} rows. They were joined by their shortest links, of up to "
        f"{longest:.4g}. More neighbours, or a larger radius, would need fewer."
    )
    upper = sparse.triu(graph)
    edges = zip((*upper.coords, upper.data), *links, strict=True)
    return undirected(len(points), *map(np.concatenate, edges))


def _shortest_exits(
    points: DistinctRows, labels: np.ndarray, counts: np.ndarray, executor: Executor
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return every point of some components, its nearest in any other, and their distance."""
    largest, fewest = counts.argmax(), counts.min()
    asking = np.arange(len(counts)) != largest
    if fewest < _SMALL:
        k = min(int(counts[counts < min(_SMALL, 2 * fewest + 8)].max()) + 1, len(points))
        heads = np.flatnonzero((asking & (counts < k))[labels])
        found = Search(points.searcher, points.subset(heads), k).run(executor)
        outside = (labels[found.indices] != labels[heads][found.owners]) | (found.indices < 0)
        found = found.where(outside).first(1)
        return heads, found.indices, found.distances
    tails, lengths = np.zeros(len(points), np.int64), np.full(len(points), np.inf)

    def across(ours: np.ndarray, theirs: np.ndarray) -> None:
        """Note each of our points' nearest among theirs, if that is its best so far."""
        ours = np.sort(ours[asking[labels[ours]]])
        if len(ours):
            theirs = np.sort(theirs)
            search = Search(points.subset(theirs).searcher, points.subset(ours), k=1)
            found = search.run(executor)
            near, far = theirs[found.indices], lengths[ours]
            better = (found.distances < far) | ((found.distances == far) & (near < tails[ours]))
            tails[ours[better]], lengths[ours[better]] = near[better], found.distances[better]

    members, edges = np.argsort(labels, kind="stable"), starts_of(counts)
    halves = [(0, len(counts))]
    while halves:  # any two components come to lie on either side of one cut
        low, high = halves.pop()
        if high - low > 1:
            middle = np.clip(edges.searchsorted((edges[low] + edges[high]) / 2), low + 1, high - 1)
            left, right = members[edges[low] : edges[middle]], members[edges[middle] : edges[high]]
            across(left, right)
            across(right, left)
            halves += [(low, middle), (middle, high)]
    heads = np.flatnonzero(asking[labels])
    return heads, tails[heads], lengths[heads]
