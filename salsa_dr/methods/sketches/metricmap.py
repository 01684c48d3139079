"""Coordinates from distances to a small sample."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import all_rows_equal
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.sketches.pivot_method import PivotCandidates, PivotMethod, PivotModel, Pivots
from salsa_dr.metrics.metrics import Metric
from salsa_dr.numerics.eigen import signed
from salsa_dr.numerics.projection import Projection
from salsa_dr.parameters import Range, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource
from salsa_dr.storage.serialization import storable

FEWEST_PIVOTS = 16
_POOL_ROWS = 1000  # the fewest rows among which pivots that differ are sought


@storable("MetricMapModel")
@dataclass(frozen=True)
class MetricMapModel(PivotModel):
    """Coordinates are `(squared distances from the pivots - mean) @ axes`."""

    eigenvalues: np.ndarray
    mean: np.ndarray
    axes: np.ndarray


@estimator
class MetricMap(PivotMethod[MetricMapModel]):
    """MetricMap (Wang et al. 1999): an embedding in a pseudo-Euclidean space.

    The inner products of a few random pivots follow from their distances. Their eigenvectors of
    largest magnitude are the axes; along one whose eigenvalue is negative, squared differences
    count against a distance. So it can hold distances that no Euclidean space can. Placing a row
    takes one distance for each pivot. An estimate may exceed the true distance.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map.
    metric : str or callable, default="auto"
        The distance between two rows, by a name such as "euclidean", "tanimoto", "cosine" or
        "manhattan". "auto" is Tanimoto for fingerprints, and otherwise Euclidean. In Python it may
        be a function of two objects, and the input is then a list of any objects, such as strings.
    n_pivots : int, default=None
        The number of rows that all are measured against, which must be more than the dimensions. By
        default it is twice the dimensions, and at least 16.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the sample that the pivots come from.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates.
    eigenvalues_ : ndarray of shape (n_components,)
        The eigenvalue of each axis, by falling magnitude.
    signature_ : ndarray of shape (n_components,)
        The signs of the eigenvalues. It is 0 for an axis that the pivots do not span.
    pivots_ : ndarray of shape (n_pivots,)
        The numbers of the pivots' rows.
    metric_ : str
        The name of the metric that was used.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    References
    ----------
    .. [1] J. T.-L. Wang, X. Wang, K.-I. Lin, D. Shasha, B. A. Shapiro and K. Zhang, "Evaluating a
       class of distance-mapping algorithms for data mining and clustering", ACM SIGKDD, 1999.

    Examples
    --------
    >>> fitted = MetricMap().fit([[0, 0], [3, 0], [0, 4], [3, 4]])
    >>> fitted.distances(fitted.embedding_[:1], fitted.embedding_).round(6).tolist()
    [[0.0, 3.0, 4.0, 5.0]]
    """

    _name = "metricmap"

    _: KW_ONLY
    n_pivots: Annotated[int, Range(2, 4000)] | None = None
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.n_pivots is not None and self.n_pivots <= self.n_components:
            raise InputError(
                f"{self.n_pivots} pivots span at most {self.n_pivots - 1} dimensions. Give more "
                f"than n_components, which is {self.n_components}."
            )

    def _solve(
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint
    ) -> MetricMapModel:
        count = self.n_components
        wanted = self.n_pivots or max(2 * count, FEWEST_PIVOTS)
        candidates = self._candidates(source, executor, max(_POOL_ROWS, 2 * wanted))
        chosen, squares = _distinct(candidates, wanted)
        # Double centring turns the squared distances into inner products.
        mean = squares.mean(axis=0)
        values, vectors = np.linalg.eigh((mean + mean[:, None] - mean.mean() - squares) / 2)
        kept = np.argsort(-np.abs(values), kind="stable")[:count]
        kept = kept[np.abs(values[kept]) > 1e-12 * np.abs(values).max()]
        values, vectors = values[kept], signed(vectors[:, kept])
        axes = (vectors.mean(axis=0) - vectors) * np.sign(values) / (2 * np.sqrt(np.abs(values)))
        missing = 0, count - len(kept)
        values, axes = np.pad(values, missing), np.pad(axes, ((0, 0), missing))
        return MetricMapModel(candidates.metric.name, candidates.pivots(chosen), values, mean, axes)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model = self._model
        projection = Projection(model.mean, model.axes, "dense")
        return partial(_place, model.pivots, self._fitted_metric(), projection)

    def distances(self, A: ArrayLike, B: ArrayLike | None = None) -> np.ndarray:
        """Return the estimated distances between two sets of coordinates, or within one.

        Parameters
        ----------
        A : array-like of shape (n_a, n_components)
            Coordinates, as `transform` returns them.
        B : array-like of shape (n_b, n_components), default=None
            Other coordinates. By default they are `A`.

        Returns
        -------
        distances : ndarray of shape (n_a, n_b)
            The estimates. Where the negative axes outweigh the others, the estimate is 0.
        """
        from scipy.spatial.distance import cdist

        check_is_fitted(self)
        A, B = np.asarray(A), np.asarray(A if B is None else B)
        if any(one.shape[1:] != self.signature_.shape for one in (A, B)):
            raise InputError(f"Give rows of {len(self.signature_)} coordinates, as transform does.")
        sides = self.signature_ > 0, self.signature_ < 0
        plus, minus = (cdist(A * side, B * side, "sqeuclidean") for side in sides)
        return np.sqrt(np.maximum(plus - minus, 0))

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.eigenvalues_ = self._model.eigenvalues
        self.signature_ = np.sign(self.eigenvalues_)

    def _headlines(self) -> dict[str, object]:
        return super()._headlines() | self._attributes("eigenvalues")


def _distinct(candidates: PivotCandidates, wanted: int) -> tuple[list[int], np.ndarray]:
    """Return random rows that all differ, and their squared distances."""
    first, *others = np.random.default_rng(candidates.numbers).permutation(len(candidates)).tolist()
    chosen = [first]
    squares = np.zeros((wanted, wanted))
    for row in others:
        if len(chosen) == wanted:
            break
        new = candidates.squared_distances(row, np.array(chosen))
        if new.all():
            squares[len(new), : len(new)] = squares[: len(new), len(new)] = new
            chosen.append(row)
    if len(chosen) == 1:
        raise all_rows_equal(len(candidates))
    return chosen, squares[: len(chosen), : len(chosen)]


def _place(
    pivots: Pivots, metric: Metric, projection: Projection, block: Block, first_row: int
) -> placing.Results:
    return projection.place(pivots.distances(metric, block, first_row).T ** 2, first_row)
