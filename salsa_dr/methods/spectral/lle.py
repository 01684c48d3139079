"""Locally linear embedding."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Literal

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.declaration import AxisScale, LandmarkCount, Standardize, estimator
from salsa_dr.methods.base.neighbor_embedding import Estimate, is_asinh, neighbor_count
from salsa_dr.methods.spectral.components import PartsLayout, SpectralEmbedding, side_by_side
from salsa_dr.methods.spectral.lle_fit import (
    embed_weights,
    fit_locally,
    local_weights,
    neighborhoods,
)
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.weights import listed
from salsa_dr.parameters import Range, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Bits, Block

REG, REG_OF_BITS = 1e-3, 0.1


@estimator
class LLE(SpectralEmbedding):
    """Locally linear embedding (Roweis and Saul).

    Each row is rebuilt from its nearest by weights W that sum to 1, and the map Y has the
    orthonormal, centred columns with the least `|Y - W Y|^2`. Memory grows with rows times
    neighbours. A new row gets weights in the same way, and lands on that mixture of positions.
    Equal rows count once. Parts of the graph that are not connected are drawn side by side.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map.
    n_neighbors : int, default=None
        The number of neighbours of each row. By default it is 10, or all the others if there are
        fewer distinct rows.
    reg : float, default=None
        The ridge of the local fits: this share of a Gram matrix's trace is added to its diagonal.
        By default it is 0.001, or 0.1 for rows of bits.
    neighborhood : {"auto", "nearest", "symmetric"}, default="auto"
        Rebuild a row from its "nearest" rows; or, if "symmetric", also from the nearest rows that
        list it. "auto" is symmetric for rows of bits, which lie on no smooth surface and would be
        drawn as a few spikes.
    scale : {"auto", "linear", "asinh"}, default="auto"
        "linear" gives the eigenvectors as they are. "asinh" keeps the order along each, but draws
        its tails in, so that a small, far family does not crowd the rest. "auto" does so for rows
        of bits.
    metric : str or callable, default="auto"
        The distance between two rows, by a name such as "euclidean", "tanimoto", "cosine" or
        "manhattan". "auto" is Tanimoto for fingerprints, and otherwise Euclidean. In Python it may
        be a function of two rows. It only picks the neighbours: the local fits are least squares in
        the features.
    n_landmarks : int or "all", default=None
        Embed this many rows, and place the others among them. By default all rows are embedded up
        to 200,000 of them, and 50,000 beyond that.
    approximate : bool or "auto", default="auto"
        Search for the fitted rows' neighbours approximately, which finds at least about 95% of
        them. "auto" does so only where exact search would be slow. New rows are always searched
        for exactly.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the sample of landmarks.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates.
    reconstruction_error_ : float
        `|Y - W Y|^2` for the largest part of the graph.
    n_neighbors_ : int
        The number of neighbours that were used.
    n_connected_components_ : int
        The number of parts that the graph falls into.
    landmarks_ : ndarray or None
        The numbers of the rows that were embedded, unless those were all the rows.
    metric_ : str
        The name of the metric that was used.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    References
    ----------
    .. [1] S. T. Roweis and L. K. Saul, "Nonlinear dimensionality reduction by locally linear
       embedding", Science 290(5500), 2000.

    Examples
    --------
    >>> turns = np.linspace(0, 9, 200)
    >>> helix = np.column_stack([np.cos(turns), np.sin(turns), turns / 4])
    >>> line = LLE(n_components=1).fit_transform(helix)[:, 0]
    >>> bool(abs(np.corrcoef(line, turns)[0, 1]) > 0.99)
    True
    """

    _name = "lle"
    proximity = "auto"

    _: KW_ONLY
    reg: Annotated[float, Range(1e-12)] | None = None
    neighborhood: Literal["auto", "nearest", "symmetric"] = "auto"
    scale: AxisScale = "auto"
    metric: MetricLike = "auto"
    n_landmarks: LandmarkCount = None
    approximate: Approximate = "auto"
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self._takes_matrix:
            raise InputError(
                "LLE rebuilds rows from their features, which a precomputed matrix lacks. Give the "
                "rows, or use LaplacianEigenmaps or Isomap."
            )

    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> PartsLayout:
        count = neighbor_count(self.n_neighbors, len(points))
        auto = "symmetric" if isinstance(points.rows, Bits) else "nearest"
        symmetric = (auto if self.neighborhood == "auto" else self.neighborhood) == "symmetric"
        graph = neighborhoods(*self._nearest(points, count, executor, checkpoint), symmetric)
        weights = fit_locally(points.rows, graph, _ridge(self.reg, points.rows), executor)
        embed = partial(embed_weights, self.n_components, executor.threads)
        return side_by_side(weights, self.n_components, embed, is_asinh(self.scale, points))

    def _estimate(self) -> tuple[int, Estimate]:
        model = self._model
        count = self._fitted_neighbors()
        reg = _ridge(self._settings["reg"], model.reference)
        return max(2, count), partial(_mixture, model.layout, model.reference, reg)

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.reconstruction_error_ = float(self._model.layout.eigenvalues[0].sum())

    def _headlines(self) -> dict[str, object]:
        names = "n_neighbors", "reconstruction_error", "n_connected_components"
        return super()._headlines() | self._attributes(*names)


def _ridge(reg: float | None, rows: Block) -> float:
    return float(reg or (REG_OF_BITS if isinstance(rows, Bits) else REG))


def _mixture(
    layout: PartsLayout,
    rows: Block,
    reg: float,
    block: Block,
    distances: np.ndarray,
    indices: np.ndarray,
) -> np.ndarray:
    graph = layout.within_one_part(listed(np.ones(indices.shape), indices, len(layout.parts)))
    graph.data = local_weights(rows, block, graph, reg)
    return graph @ layout.coordinates
