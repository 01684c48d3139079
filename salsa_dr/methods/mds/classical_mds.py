"""Classical scaling, or principal coordinates analysis."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import declaration as declare
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.dissimilarities import SHEPARD_POINTS, DissimilarityMethod, ExactPoints
from salsa_dr.methods.mds import classical
from salsa_dr.metrics.choice import MetricLike, Proximity
from salsa_dr.metrics.pairs import MatrixPairs, ReferencePoints
from salsa_dr.numerics.centered_rows import CenteredRows, centering_for, gather_sample, measure
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.tiles import Centering, as_table, empty_table
from salsa_dr.parameters import Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource, to_dense
from salsa_dr.storage.samples import Sample
from salsa_dr.storage.serialization import storable


@storable("ClassicalModel")
@dataclass(frozen=True)
class ClassicalModel:
    """Coordinates are `(values - mean) @ axes`.

    The values are a row's features where there is no `reference`, and else its squared
    dissimilarities from that, in the metric's unit. `fitted` are the coordinates that came from
    the eigenvectors.
    """

    eigenvalues: np.ndarray
    mean: np.ndarray
    axes: np.ndarray
    shepard: np.ndarray
    landmarks: np.ndarray | None
    reference: ReferencePoints | None = None
    fitted: np.ndarray | None = None


@declare.estimator
class ClassicalMDS(DissimilarityMethod[ClassicalModel]):
    """Classical scaling (Torgerson; Gower's principal coordinates analysis).

    The coordinates are the top eigenvectors of `B = -J D^2 J / 2`, the double-centred squared
    dissimilarities, times the roots of their eigenvalues. B is never formed: a block eigensolver
    multiplies by it a tile at a time. For Euclidean distances the result is PCA's, and is computed
    from the features, exactly and at any size. New rows are placed by Gower's formula.

    Parameters
    ----------
    n_components : int, default=2
        The map's dimensions.
    metric : str or callable, default="auto"
        One of euclidean, tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra,
        chebyshev, correlation, dice and jensenshannon; in Python, a function of two rows; or
        precomputed, for a matrix of dissimilarities that has every pair. "auto" is
        Tanimoto for fingerprints, and else Euclidean.
    n_landmarks : int or "all", default=None
        Scale this many rows exactly, and place the others against them. By default all up to
        100,000 rows, and 10,000 beyond; Euclidean distances need no landmarks at any size.
    symmetrize : bool, default=False
        Average the two halves of a precomputed matrix. Otherwise an asymmetric one is refused.
    proximity : {"auto", "dissimilarity", "similarity"}, default="auto"
        What a precomputed matrix holds. A similarity s is used as 1 - s, or is taken from the
        largest if that is above 1. "auto" refuses a matrix that looks like similarities.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of samples and random starts.
    checkpoint : path or URL, default=None
        A folder for the fit's state. The same fit resumes from it, on any engine.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates. An axis whose eigenvalue is not positive is zero.
    eigenvalues_ : ndarray of shape (n_components,)
        B's algebraically largest. With landmarks, theirs times `n_rows / n_landmarks`.
    landmarks_ : ndarray of shape (n_landmarks,), or None
        The numbers of the rows that were embedded exactly, unless all were.
    metric_ : str
        The name of the metric that was used.
    shepard_ : ndarray of shape (n_pairs, 2)
        The dissimilarities and the map's distances of a sample of pairs.

    References
    ----------
    .. [1] W. S. Torgerson, "Multidimensional scaling: I. Theory and method", Psychometrika 17,
       1952.
    .. [2] J. C. Gower, "Adding a point to vector diagrams in multivariate analysis", Biometrika 55,
       1968.

    Examples
    --------
    >>> corners = np.array([[0, 0], [3, 0], [0, 4], [3, 4]])
    >>> ClassicalMDS().fit(corners).eigenvalues_.round(6).tolist()
    [16.0, 9.0]
    """

    _name = "classical-mds"

    n_components: declare.Dimensions = 2
    _: KW_ONLY
    metric: MetricLike = "auto"
    n_landmarks: declare.LandmarkCount = None
    symmetrize: bool = False
    proximity: Proximity = "auto"
    standardize: declare.Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _solve(
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint
    ) -> ClassicalModel:
        seed = self._seed(checkpoint)
        euclidean, n_rows = self._metric_name(source) == "euclidean", len(source)
        limits = (np.inf, n_rows) if euclidean else self._limits(source)
        count = self._exact_rows(n_rows, limits)
        if euclidean:
            model = self._from_features(source, executor, count, seed)
        else:
            chosen = self._choose(source, executor, count, seed)
            model = self._from_pairs(chosen, executor, checkpoint, seed)
        return replace(model, eigenvalues=model.eigenvalues * (n_rows / count))

    def _from_features(
        self, source: RowSource, executor: Executor, count: int, seed: int
    ) -> ClassicalModel:
        from scipy.spatial.distance import pdist

        sample = Sample(source, count, seed) if count < len(source) else None
        with executor.load(sample or source, 1e-9 * count * source.row_bytes) as rows:
            moments = measure(executor, rows)
            centering = centering_for(moments, source.form, standardize=False)
            centered = CenteredRows(executor, rows, centering, moments)
            variances, axes = centered.principal_axes(self.n_components, 1e-9)
        real = variances > 1e-14 * variances[0]
        eigenvalues, axes = real * variances * count / centering.scale[0] ** 2, real * axes
        shown = min(SHEPARD_POINTS, max(16, 2**22 // source.shape[1]), len(source))
        few = to_dense(gather_sample(executor, source, shown, seed).read(0, shown)) - moments.mean
        shepard = np.array([pdist(few), pdist(few @ axes)])
        landmarks = None if sample is None else sample.rows(0, count)
        return ClassicalModel(eigenvalues, moments.mean, axes, shepard, landmarks)

    def _from_pairs(
        self, chosen: ExactPoints, executor: Executor, saved: Checkpoint, seed: int
    ) -> ClassicalModel:
        pairs = chosen.pairs
        if pairs.weighted:
            raise InputError(
                "Classical scaling needs every pair, but the matrix has missing values. Fill them "
                "in, or use MDS (salsa-dr fit mds), which leaves them out."
            )
        if isinstance(pairs, MatrixPairs) and len(pairs) <= classical.MOST_IN_FLOAT64:
            pairs = replace(pairs, dtype=np.float64)
        tol = 1e-7 if pairs.dtype == np.float64 else 1e-5
        count = self.n_components
        with pairs.load(executor) as tiles:
            eigenvalues, points, triangulation = classical.scale_tiles(
                executor, saved, tiles, masses=pairs.masses, unit=pairs.unit, count=count, tol=tol
            )
        if chosen.twins is not None:  # the same but for rounding
            points = points[np.unique(chosen.twins, return_index=True)[1][chosen.twins]]
        return ClassicalModel(
            eigenvalues=eigenvalues,
            mean=triangulation.mean,
            axes=triangulation.axes,
            shepard=chosen.shepard(points, seed),
            landmarks=chosen.landmarks,
            reference=chosen.reference(np.arange(len(pairs))),
            fitted=points[chosen.places] if chosen.landmarks is None else None,
        )

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model = self._model
        if model.reference is None:
            centering = Centering(model.mean, np.ones_like(model.mean), form, np.float64)
            return partial(_project, centering, model.axes)
        reference = model.reference.with_function(self.metric)
        return partial(_triangulate, reference, classical.Triangulation(model.mean, model.axes))

    def _fitted(self) -> placing.Results | None:
        return None if self._model.fitted is None else {"embedding": self._model.fitted}

    def _holds_rows(self) -> bool:
        return self._model.reference is not None

    def _set_attributes(self) -> None:
        model = self._model
        self.eigenvalues_ = model.eigenvalues
        self.landmarks_ = model.landmarks
        self.metric_ = "euclidean" if model.reference is None else model.reference.metric.name
        self.shepard_ = model.shepard.T

    def _headlines(self) -> dict[str, object]:
        headlines = self._attributes("metric", "eigenvalues")
        return headlines | ({} if self.landmarks_ is None else {"landmarks": len(self.landmarks_)})


def _project(
    centering: Centering, axes: np.ndarray, block: Block, first_row: int
) -> placing.Results:
    require_finite(block, first_row)
    count, table = axes.shape[1], as_table(axes * centering.factor[:, None], np.float64)
    room = empty_table(centering.tile_rows(count), count, np.float64)
    points = np.empty((block.shape[0], count))
    for rows, tile in centering.tiles(block, count):
        tile.multiply(table, count, room)
        points[rows] = room[: tile.n_rows, :count]
    return {"embedding": points - centering.shift @ axes}


def _triangulate(
    reference: ReferencePoints, triangulation: classical.Triangulation, block: Block, first_row: int
) -> placing.Results:
    points = triangulation.place(reference.measure(block, first_row), block.shape[0])
    if not (finite := np.isfinite(points).all(axis=1)).all():
        raise InputError(
            f"Row {first_row + finite.argmin():,} (counting from 0) lacks a dissimilarity, or is "
            "too far from the fitted rows. Classical scaling needs them all; MDS does not."
        )
    return {"embedding": points}
