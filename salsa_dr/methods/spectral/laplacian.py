"""A weighted graph's Laplacian `L = D - W`: its weights, its eigenmap and harmonic functions."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from salsa_dr.errors import InputError
from salsa_dr.methods.spectral.lowest_eigenpairs import lowest_eigenpairs
from salsa_dr.methods.spectral.sparse_systems import solve_positive
from salsa_dr.storage.rows import Block, RowSource

_FEWEST_JUDGED_EDGES, _JUDGED_EDGES = 200, 1000
_STANDARD_ERRORS = 5  # of a correlation, beyond which it is not chance
_READ_VALUES = 1 << 22


def checked_weights(block: Block, first_row: int = 0) -> sparse.csr_array:
    """Return rows of a graph's matrix without their zeros, or refuse an invalid weight."""
    rows = sparse.csr_array(block, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    valid = np.isfinite(rows.data) & (rows.data > 0)
    if not valid.all():
        entry = valid.argmin()
        row = first_row + rows.indptr.searchsorted(entry, "right") - 1
        raise InputError(
            f"Row {row:,}, column {rows.indices[entry]:,} (counting from 0) has the weight "
            f"{rows.data[entry]:g}. Give finite weights of at least 0, and 0 for no edge."
        )
    return rows


def read_graph(matrix: RowSource) -> sparse.csr_array:
    """Return a matrix of weights as an undirected graph without loops.

    An edge that is given in one direction only counts for half, unless all are: a triangle.
    """
    size = len(matrix)
    if size != matrix.shape[1]:
        raise InputError(
            f"A graph's matrix is square, but this is {size:,} x {matrix.shape[1]:,}. Give a "
            "weight for each pair of nodes; or, for rows of features, give n_neighbors."
        )
    if matrix.form == "sparse":
        graph = checked_weights(matrix.read_all())
    else:
        step = max(1, _READ_VALUES // size)
        starts = range(0, size, step)
        bands = [checked_weights(matrix.read(n, min(n + step, size)), n) for n in starts]
        graph = sparse.vstack(bands, format="csr")
    upper, lower = sparse.triu(graph, 1, "csr"), sparse.triu(graph.T, 1, "csr")
    half = (upper + lower) / (2 if upper.nnz and lower.nnz else 1)
    if not half.nnz:
        raise InputError("The graph has no edge between two nodes. Give some weights above 0.")
    _refuse_lengths(upper.maximum(lower))
    return sparse.csr_array(half + half.T)


def _refuse_lengths(upper: sparse.csr_array) -> None:
    """Refuse distances given as weights, which would tie each node to its farthest neighbours.

    Distances are small between nodes whose links agree, and no detour is shorter than an edge.
    """
    if upper.nnz < _FEWEST_JUDGED_EDGES or np.ptp(upper.data) < 1e-6 * upper.data.max():
        return
    graph = upper + upper.T
    most_links = int(np.diff(graph.indptr).max())
    count = min(_JUDGED_EDGES, upper.nnz, max(2, _READ_VALUES // most_links))
    judged = np.linspace(0, upper.nnz - 1, count).astype(np.int64)
    values = upper.data[judged]
    heads = graph[np.searchsorted(upper.indptr, judged, "right") - 1]
    tails = graph[upper.indices[judged]]
    detours = (heads * (tails > 0) + tails * (heads > 0)).tocoo()
    if not detours.nnz or (detours.data < 0.999 * values[detours.row]).any():
        return
    # The cosine of the two ends' other links. The edge itself would bias it.
    squares = [((end * end).sum(axis=1) - values**2).clip(1e-150) for end in (heads, tails)]
    agreement = (heads * tails).sum(axis=1) / np.sqrt(squares[0] * squares[1])
    with np.errstate(invalid="ignore"):  # where all agree alike, nothing is told
        correlation = np.corrcoef(values, agreement)[0, 1]
    if correlation < -_STANDARD_ERRORS / np.sqrt(count):
        raise InputError(
            "The graph's values look like distances, but a weight is higher the more alike two "
            "nodes are. Give the rows themselves, or a matrix with metric='precomputed'; or "
            "convert the stored values, such as to exp(-(d / d.mean())**2)."
        )


def eigenmap(count: int, threads: int, graph: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Solve `L y = lambda D y` on a connected graph, for the lowest axes with `y' D y = 1`."""
    roots = np.sqrt(graph.sum(axis=1))
    scaled = graph.data / (np.repeat(roots, np.diff(graph.indptr)) * roots[graph.indices])
    walk = sparse.csr_array((scaled, graph.indices, graph.indptr), graph.shape)
    normalized = sparse.eye_array(len(roots), format="csr") - walk
    values, vectors = lowest_eigenpairs(normalized, roots, count, int(roots.argmax()), threads)
    return values, vectors / roots[:, None]


def reached(graph: sparse.csr_array, known: np.ndarray) -> np.ndarray:
    """Tell which nodes have a path to a known one."""
    parts = connected_components(graph, directed=False)[1]
    return np.bincount(parts, known)[parts] > 0


def harmonic(
    graph: sparse.csr_array, values: np.ndarray, known: np.ndarray, alpha: float = 0.0
) -> np.ndarray:
    """Return (n_nodes, m) values, each the weighted mean of its neighbours', but where `known`.

    There it is `alpha` of that mean and `1 - alpha` of the given value. A node with no path to a
    known one gets NaN.
    """
    graph = graph / (graph.data.max() if graph.nnz else 1)
    degrees = graph.sum(axis=1)
    solution = np.where(known[:, None], values, np.nan)
    free = np.flatnonzero(reached(graph, known) & (degrees > 0) & (~known | (alpha > 0)))
    if not len(free):
        return solution
    middle = values[known].mean(axis=0)
    given = np.where(known[:, None], values - middle, 0)
    # Solved for the change from the given values, which stays well scaled as alpha nears 0.
    rows = graph[free]
    held = (degrees / np.where(known, alpha or 1, 1))[free]
    sides = rows @ given - (degrees[:, None] * given)[free]
    change = solve_positive(sparse.csr_array(sparse.diags_array(held) - rows[:, free]), sides)
    solution[free] = middle + given[free] + change
    return solution
