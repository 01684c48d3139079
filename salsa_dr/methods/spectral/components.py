"""A graph that falls into parts: each is embedded by itself, and they are set side by side.

Taken whole, its lowest eigenvectors would only tell the parts apart, and draw each as one point.
"""

import logging
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from salsa_dr.methods.base.declaration import Dimensions, estimator
from salsa_dr.methods.base.neighbor_embedding import (
    NeighborEmbedding,
    neighbor_count,
    require_more_rows,
)
from salsa_dr.parameters import Count
from salsa_dr.storage.serialization import storable

log = logging.getLogger(__name__)

_ROOM = 1.5  # the width of a part's cell, over that of the part
_FINEST = 1e-5  # as a share of an axis: finer detail may be the error of the eigenvector

Embed = Callable[[sparse.csr_array], tuple[np.ndarray, np.ndarray]]


@storable("PartsLayout", centers="centres")
@dataclass(frozen=True)
class PartsLayout:
    """Coordinates of a graph's nodes. Parts are numbered from the largest down.

    Attributes
    ----------
    coordinates : (n_nodes, L)
    parts : each node's part
    centers, eigenvalues : (n_parts, L); each part's origin, and what its axes cost
    """

    coordinates: np.ndarray
    parts: np.ndarray
    centers: np.ndarray
    eigenvalues: np.ndarray

    def within_one_part(self, graph: sparse.csr_array) -> sparse.csr_array:
        """Keep each new row's edges into one part: that of the first of its heaviest."""
        if len(self.centers) == 1:
            return graph
        firsts, counts = graph.indptr[:-1], np.diff(graph.indptr)
        tops = np.repeat(np.maximum.reduceat(graph.data, firsts), counts)
        heaviest = np.flatnonzero(graph.data == tops)
        parts = self.parts[graph.indices]
        kept = parts == np.repeat(parts[heaviest[heaviest.searchsorted(firsts)]], counts)
        starts = np.append(0, np.cumsum(kept))[graph.indptr]
        return sparse.csr_array((graph.data[kept], graph.indices[kept], starts), graph.shape)


def side_by_side(graph: sparse.csr_array, count: int, embed: Embed, asinh: bool) -> PartsLayout:
    """Lay out any graph. `embed` gives `count` eigenvalues and axes for a connected one."""
    embed = partial(_on_asinh_scale, embed) if asinh else embed
    n_parts, parts = connected_components(graph, directed=False)
    parts = np.argsort(np.argsort(-np.bincount(parts), kind="stable"))[parts]
    coordinates, eigenvalues = np.zeros((len(parts), count)), np.zeros((n_parts, count))
    if n_parts == 1:
        eigenvalues[0], coordinates = embed(graph)
        return PartsLayout(coordinates, parts, np.zeros((1, count)), eigenvalues)
    sizes, order = np.bincount(parts), np.argsort(parts, kind="stable")
    log.warning(
        f"The graph falls into {n_parts:,} parts, the largest with {sizes[0]:,} of "
        f"{len(parts):,} nodes. They are drawn side by side, so distances between parts mean "
        "nothing. More neighbours may join them."
    )
    graph = graph[order][:, order]
    widths = (sizes / sizes[0]) ** (1 / min(count, 2))
    for part, stop in enumerate(np.cumsum(sizes[sizes > 1])):
        nodes = slice(stop - sizes[part], stop)
        eigenvalues[part], own = embed(graph[nodes, nodes])
        if part == 0:
            widths *= 2 * np.abs(own).max()
        coordinates[order[nodes]] = own * (widths[part] / (2 * np.abs(own).max()))
    centers = _shelve(_ROOM * widths, count)
    return PartsLayout(coordinates + centers[parts], parts, centers, eigenvalues)


def _on_asinh_scale(embed: Embed, graph: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Draw each axis's tails in, in units of its median deviation. Order and spread are kept."""
    eigenvalues, axes = embed(graph)
    gaps = axes - np.median(axes, axis=0)
    unit = np.maximum(np.median(np.abs(gaps), axis=0), _FINEST * np.abs(gaps).max(axis=0))
    bent = np.arcsinh(gaps / np.where(unit > 0, unit, 1))
    bent -= bent.mean(axis=0)
    return eigenvalues, bent * (axes.std(axis=0) / np.where(unit > 0, bent.std(axis=0), 1))


def _shelve(widths: np.ndarray, count: int) -> np.ndarray:
    """Return the centres of squares of falling widths, in rows that fill about a square."""
    length = np.sqrt(np.square(widths).sum()) if count > 1 else np.inf
    centers = np.zeros((len(widths), max(count, 2)))
    x, y, height = 0.0, 0.0, widths[0]
    for center, width in zip(centers, widths, strict=True):
        if x >= length:
            x, y, height = 0.0, y - height, width
        center[:2] = x + width / 2, y - height / 2
        x += width
    return (centers - centers[0])[:, :count]


@estimator
class SpectralEmbedding(NeighborEmbedding[PartsLayout]):
    """A method whose axes are the lowest eigenvectors of a matrix on the graph of neighbours."""

    _reads_shards = True

    n_components: Dimensions = 2
    _: KW_ONLY
    n_neighbors: Count | None = None

    def _require_size(self, n_rows: int) -> None:
        require_more_rows("n_neighbors", self.n_neighbors, n_rows)

    def _fitted_neighbors(self) -> int:
        return neighbor_count(self._settings["n_neighbors"], len(self._model.layout.parts))

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.n_connected_components_ = len(self._model.layout.centers)
        self.n_neighbors_: int | None = self._fitted_neighbors()
