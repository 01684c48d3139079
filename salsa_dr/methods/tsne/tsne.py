"""t-distributed stochastic neighbour embedding."""

import math
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Literal

import numpy as np
from scipy import sparse

from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.declaration import LandmarkCount, Standardize, estimator
from salsa_dr.methods.tsne.affinity_kernels import edge_cost
from salsa_dr.methods.tsne.probabilities import probabilities
from salsa_dr.methods.tsne.stochastic import PERPLEXITY, StochasticEmbedding, StochasticLayout
from salsa_dr.metrics.choice import MetricLike, Proximity
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.numerics.force_layout import Forces, total_closeness
from salsa_dr.numerics.multilevel import Schedule, lay_out
from salsa_dr.parameters import Count, Positive, Range, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike

_SMALL_MAP, _LARGE_MAP = 10_000, 100_000  # distinct rows
_ROWS_PER_RATE = 12  # the customary learning rate of t-SNE is the number of rows over this


@estimator
class TSNE(StochasticEmbedding):
    """t-distributed stochastic neighbour embedding (t-SNE), of every row.

    It lowers KL(P || Q), where P joins Gaussians over each row's nearest neighbours, and Q is in
    proportion to `1 / (1 + d^2)` on the map. A large map is begun on coarser graphs, whose points
    are groups of neighbours. Time and memory grow with rows times neighbours. A new row lands where
    the pull of its nearest fitted rows balances. Equal rows count once.

    Parameters
    ----------
    n_components : {1, 2, 3}, default=2
        The map's dimensions.
    perplexity : float, default=None
        About how many neighbours a row has. By default 30; less for under 91 distinct rows, and
        slowly less beyond 100,000 (20 for a million). P spans three times as many neighbours, or
        one and a half times beyond 10,000 distinct rows.
    early_exaggeration : float, default=12.0
        Attraction is this many times stronger at first. It falls to `exaggeration` during the
        first 80% of the steps.
    exaggeration : float, default=1.0
        Attraction is this many times stronger in the end. 2 to 4 gives a large map tighter
        clusters.
    learning_rate : float or "auto", default="auto"
        "auto" takes the longest steps that are stable, and so does a twelfth of the number of
        distinct rows or more. Less shortens the steps in proportion.
    max_iter : int, default=750
        The number of steps, on the coarser graphs and on the rows together.
    init : {"pca", "random"} or array of shape (n_rows, n_components), default="pca"
        The start. "pca" is the principal coordinates under the metric.
    metric : str or callable, default="auto"
        How rows are compared: auto (Tanimoto for fingerprints, else Euclidean), euclidean,
        tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra, chebyshev,
        correlation, dice, jensenshannon, or precomputed for a matrix that has every pair.
    n_landmarks : int or "all", default=None
        Embed this many rows, and place the others among them. By default every row is embedded,
        if memory holds them.
    approximate : bool or "auto", default="auto"
        Whether to search for neighbours approximately, which finds at least about 95% of them and
        reports how many. "auto" does so only where exact search would be slow.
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
        KL(P || Q) of the map.
    perplexity_ : float
        The perplexity that was used.
    n_iter_ : int
        The number of steps.
    landmarks_ : array or None
        The numbers of the embedded rows, unless they are all the rows.
    metric_ : str
        The metric that was used.

    References
    ----------
    van der Maaten and Hinton (2008). Visualizing data using t-SNE. Journal of Machine Learning
    Research 9, 2579-2605.

    Linderman, Rachh, Hoskins, Steinerberger and Kluger (2019). Fast interpolation-based t-SNE for
    improved visualization of single-cell RNA-seq data. Nature Methods 16, 243-245.

    Examples
    --------
    >>> TSNE(metric="tanimoto").fit_transform([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1]]).shape
    (4, 2)
    """

    _name = "tsne"

    n_components: Annotated[int, Range(1, 3)] = 2
    _: KW_ONLY
    perplexity: Positive | None = None
    early_exaggeration: Positive = 12.0
    exaggeration: Positive = 1.0
    learning_rate: Positive | Literal["auto"] = "auto"
    max_iter: Count = 750
    init: Literal["pca", "random"] | np.ndarray = "pca"
    metric: MetricLike = "auto"
    n_landmarks: LandmarkCount = None
    approximate: Approximate = "auto"
    symmetrize: bool = False
    proximity: Proximity = "auto"
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _perplexity(self, n_points: int) -> float:
        if self.perplexity is None and n_points > _LARGE_MAP:
            return float(round(PERPLEXITY * (_LARGE_MAP / n_points) ** (1 / 6)))
        return super()._perplexity(n_points)

    def _neighbor_count(self, n_points: int) -> int:
        span = 3 if n_points <= _SMALL_MAP else 1.5
        return min(math.ceil(span * self._perplexity(n_points)), n_points - 1)

    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> StochasticLayout:
        n_points = len(points)
        perplexity = self._perplexity(n_points)
        weigh = partial(probabilities, perplexity=perplexity)
        graph = self._graph(points, executor, checkpoint, weigh=weigh, join=_mean_of_both_ways)
        rate = 1.0
        if not isinstance(self.learning_rate, str):
            rate = min(rate, self.learning_rate * _ROWS_PER_RATE / n_points)
        coordinates = lay_out(
            partial(self._start, points, seed),
            Forces(graph),
            Schedule(self.max_iter, self.early_exaggeration, self.exaggeration, rate=rate),
            title="t-SNE",
            seed=seed,
            executor=executor,
            checkpoint=checkpoint,
        )
        cost = edge_cost(graph.indptr, graph.indices, graph.data, coordinates)
        divergence = cost / n_points + math.log(total_closeness(coordinates) / n_points)
        return StochasticLayout(coordinates, divergence, perplexity, self.max_iter)


def _mean_of_both_ways(one_way: sparse.csr_array) -> sparse.csr_array:
    """Return P times the number of points, so that a row's weights add up to about 1."""
    graph = one_way + one_way.T
    graph.data /= 2
    return graph
