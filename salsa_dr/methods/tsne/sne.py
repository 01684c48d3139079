"""Exact stochastic neighbour embedding."""

import warnings
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.declaration import LandmarkCount, Standardize, estimator
from salsa_dr.methods.tsne.sne_fit import fit_sne
from salsa_dr.methods.tsne.stochastic import StochasticEmbedding, StochasticLayout
from salsa_dr.metrics.choice import MetricLike, Proximity
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.parameters import Count, NonNegative, Positive, Range, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import RowSource

MOST_ROWS = 10_000


@estimator
class SNE(StochasticEmbedding):
    """Stochastic neighbour embedding, exactly, for at most 10,000 rows.

    It lowers the mean over rows of KL(p_i || q_i) by L-BFGS, where p_i is a Gaussian of the given
    perplexity over all other rows, and q_i is in proportion to `exp(-d^2)` on the map. It holds
    four bytes for each pair, and visits every pair in each pass. A new row lands where the pull of
    its nearest fitted rows balances. Equal rows count once.

    Parameters
    ----------
    n_components : {1, 2, 3}, default=2
        The map's dimensions.
    perplexity : float, default=None
        About how many neighbours a row has. By default 30, or less for under 91 distinct rows.
    max_iter : int, default=2000
        The most passes over the pairs.
    tol : float, default=1e-5
        Descent stops when passes lower the cost by less than this share of it each.
    init : {"pca", "random"} or array of shape (n_rows, n_components), default="pca"
        The start. "pca" is the principal coordinates under the metric.
    metric : str or callable, default="auto"
        How rows are compared: auto (Tanimoto for fingerprints, else Euclidean), euclidean,
        tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra, chebyshev,
        correlation, dice, jensenshannon, or precomputed for a matrix that has every pair.
    n_landmarks : int or "all", default=None
        Embed this many rows, at most 10,000, and place the others among them.
    symmetrize : bool, default=False
        Average a precomputed matrix with its transpose, instead of refusing one that is lopsided.
    proximity : {"auto", "dissimilarity", "similarity"}, default="auto"
        What a precomputed matrix holds.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.
    random_state : int, generator or None, default=0
        Draws the landmarks, and the noise in the start.
    checkpoint : path or URL, default=None
        A folder for the fit's state. The same fit resumes from it, on any engine.

    Attributes
    ----------
    embedding_ : array of shape (n_rows, n_components)
        The fitted rows' places.
    kl_divergence_ : float
        The mean over rows of KL(p_i || q_i).
    perplexity_ : float
        The perplexity that was used.
    n_iter_ : int
        The number of passes.
    converged_ : bool
        Whether descent stopped before `max_iter`.
    landmarks_ : array or None
        The numbers of the embedded rows, unless they are all the rows.
    metric_ : str
        The metric that was used.

    References
    ----------
    Hinton and Roweis (2002). Stochastic neighbor embedding. Advances in Neural Information
    Processing Systems 15.

    Examples
    --------
    >>> SNE().fit([[0, 0, 0], [3, 0, 0], [0, 4, 0], [3, 4, 0]]).kl_divergence_ < 1e-4
    True
    """

    _name = "sne"

    n_components: Annotated[int, Range(1, 3)] = 2
    _: KW_ONLY
    perplexity: Positive | None = None
    max_iter: Count = 2000
    tol: NonNegative = 1e-5
    init: Literal["pca", "random"] | np.ndarray = "pca"
    metric: MetricLike = "auto"
    n_landmarks: LandmarkCount = None
    symmetrize: bool = False
    proximity: Proximity = "auto"
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _limits(self, source: RowSource) -> tuple[float, int]:
        return float("inf"), MOST_ROWS

    def _neighbor_count(self, n_points: int) -> int:
        return 0  # it holds all pairs instead, and has a limit of its own

    def _require_size(self, n_rows: int) -> None:
        super()._require_size(n_rows)
        if n_rows > MOST_ROWS:
            raise InputError(
                f"Exact SNE of {n_rows:,} rows would hold {4 * n_rows**2 / 2**30:,.1f} GiB of "
                f"pairs and visit them all in each pass; its limit is {MOST_ROWS:,} rows. Use "
                "TSNE, or give n_landmarks (--n-landmarks) to embed a sample and place the rest."
            )

    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> StochasticLayout:
        perplexity = self._perplexity(len(points))
        start = self._start(points, seed, np.arange(len(points)))
        descent = fit_sne(points, perplexity, start, self.tol, self.max_iter, executor, checkpoint)
        if not descent.converged:
            message = f"SNE had not converged after {self.max_iter} passes. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        divergence = max(0.0, descent.values[-1])
        return StochasticLayout(
            descent.point, divergence, perplexity, descent.passes - 1, descent.converged
        )

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.converged_ = self._model.layout.converged

    def _headlines(self) -> dict[str, object]:
        return super()._headlines() | {"converged": self.converged_}
