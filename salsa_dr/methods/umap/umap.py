"""Uniform manifold approximation and projection."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.declaration import LandmarkCount, Standardize, estimator
from salsa_dr.methods.tsne.stochastic import AttractionEmbedding
from salsa_dr.methods.umap.fuzzy_graph import closeness_curve, fuzzy_union, memberships
from salsa_dr.metrics.choice import MetricLike, Proximity
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.numerics.force_layout import Forces
from salsa_dr.numerics.multilevel import Schedule, lay_out
from salsa_dr.parameters import Count, NonNegative, Positive, Range, Seed, Share
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.serialization import storable

_EPOCHS = 500
_SPECTRAL_EXAGGERATION = 60.0
_LEAST_MIX_RATIO = 1e-3  # so that a row with no mutual neighbour is still held by its own
_SOFTENING = 0.03  # bounds the push of a very near point, as clipping the gradient would
_PLACING_REACH = 0.2  # of the distance at which the closeness of two points is a half


@storable("UMAPLayout")
@dataclass(frozen=True)
class UMAPLayout:
    """The distinct rows' places, on a map where closeness is `1 / (1 + a d^2b)`."""

    coordinates: np.ndarray
    a: float
    b: float


@estimator
class UMAP(AttractionEmbedding[UMAPLayout]):
    """Uniform manifold approximation and projection (UMAP), with the parameters of umap-learn.

    Neighbours in a fuzzy graph attract each other, and all rows repel. Where umap-learn samples
    edges and negative pairs, each step here applies the expected value of those forces, so the map
    is the same on any number of workers. Time and memory grow with rows times neighbours. A new
    row lands where the pull of its nearest fitted rows balances. Equal rows count once.

    Parameters
    ----------
    n_components : {1, 2, 3}, default=2
        The map's dimensions.
    n_neighbors : int, default=15
        The size of a row's neighbourhood, counting the row itself. More favours the map's regions
        over its detail.
    min_dist : float, default=0.1
        How near each other neighbours are drawn, at most `spread`. More gives looser clusters.
    spread : float, default=1.0
        The scale of the map.
    n_epochs : int, default=None
        The number of steps; by default 500.
    learning_rate : float, default=1.0
        The length of a step. 1 or more takes the longest steps that are stable.
    init : {"spectral", "pca", "random"} or array, default="spectral"
        The start. "pca" is the principal coordinates under the metric. "spectral" begins there
        with stronger attraction, which draws the rows toward the graph's spectral layout.
    set_op_mix_ratio : float, default=1.0
        At 1, two rows are joined if either is a neighbour of the other; at 0, only if both are.
    local_connectivity : float, default=1.0
        How many of a row's nearest are joined to it with full weight.
    repulsion_strength : float, default=1.0
        The weight of repulsion.
    negative_sample_rate : int, default=5
        Repulsion is that of this many random rows for each edge.
    a : float, default=None
        Closeness on the map is `1 / (1 + a d^2b)`. Unless both `a` and `b` are given, they follow
        from `min_dist` and `spread`.
    b : float, default=None
        The power in that curve. Less gives it a heavier tail, and the map finer clusters.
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
    a_, b_ : float
        The curve that was used.
    landmarks_ : array or None
        The numbers of the embedded rows, unless they are all the rows.
    metric_ : str
        The metric that was used.

    References
    ----------
    McInnes, Healy and Melville (2018). UMAP: uniform manifold approximation and projection for
    dimension reduction. arXiv:1802.03426.

    Damrich and Hamprecht (2021). On UMAP's true loss function. Advances in Neural Information
    Processing Systems 34.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(100, 5))
    >>> UMAP(n_neighbors=10).fit(rows[:90]).transform(rows[90:]).shape
    (10, 2)
    """

    _name = "umap"

    n_components: Annotated[int, Range(1, 3)] = 2
    _: KW_ONLY
    n_neighbors: Annotated[int, Range(2)] = 15
    min_dist: NonNegative = 0.1
    spread: Positive = 1.0
    n_epochs: Count | None = None
    learning_rate: Positive = 1.0
    init: Literal["spectral", "pca", "random"] | np.ndarray = "spectral"
    set_op_mix_ratio: Share = 1.0
    local_connectivity: NonNegative = 1.0
    repulsion_strength: Positive = 1.0
    negative_sample_rate: Count = 5
    a: Positive | None = None
    b: Annotated[float, Range(0.1, 3)] | None = None
    metric: MetricLike = "auto"
    n_landmarks: LandmarkCount = None
    approximate: Approximate = "auto"
    symmetrize: bool = False
    proximity: Proximity = "auto"
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.min_dist > self.spread:
            raise InputError(
                f"min_dist is {self.min_dist:g}, but may not exceed spread, which is "
                f"{self.spread:g}. Lower min_dist, or raise spread."
            )

    def _neighbor_count(self, n_points: int) -> int:
        return min(self.n_neighbors, n_points) - 1

    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> UMAPLayout:
        if self.a is None or self.b is None:
            a, b = closeness_curve(self.min_dist, self.spread)
        else:
            a, b = self.a, self.b
        weigh = partial(memberships, local_connectivity=self.local_connectivity)
        join = partial(fuzzy_union, mix_ratio=max(self.set_op_mix_ratio, _LEAST_MIX_RATIO))
        graph = self._graph(points, executor, checkpoint, weigh=weigh, join=join)
        # A row draws negative pairs for each of its edges, so its weights are its mass.
        masses = graph.sum(axis=1)
        # An edge is sampled from both of its ends, and a negative pair from only one.
        repulsion = self.repulsion_strength * self.negative_sample_rate / (2 * float(masses.sum()))
        forces = Forces(graph, masses, repulsion=repulsion, power=b, softening=_SOFTENING)
        spectral = isinstance(self.init, str) and self.init == "spectral"
        schedule = Schedule(
            self.n_epochs or _EPOCHS,
            early_exaggeration=_SPECTRAL_EXAGGERATION if spectral else 1.0,
            rate=min(1.0, self.learning_rate),
        )
        coordinates = lay_out(
            partial(self._start, points, seed),
            forces,
            schedule,
            title="UMAP",
            seed=seed,
            executor=executor,
            checkpoint=checkpoint,
        )
        return UMAPLayout(coordinates * _half_distance(a, b), a, b)

    def _placing_unit(self) -> float:
        return _PLACING_REACH * _half_distance(self._model.layout.a, self._model.layout.b)

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.a_ = self._model.layout.a
        self.b_ = self._model.layout.b


def _half_distance(a: float, b: float) -> float:
    """Return the distance at which closeness is a half, which is the force layout's unit."""
    return math.pow(a, -1 / (2 * b))
