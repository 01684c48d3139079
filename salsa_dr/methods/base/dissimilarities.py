"""What methods on dissimilarities share: the metric, precomputed matrices, and landmarks."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.matrices import aligned_to
from salsa_dr.methods.base.checks import all_rows_equal, require_two_rows
from salsa_dr.methods.base.declaration import LandmarkCount
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.hooks import Model
from salsa_dr.metrics.choice import MetricLike, Proximity, choose_metric
from salsa_dr.metrics.matrix_checks import check_matrix
from salsa_dr.metrics.pairs import MetricMatrix, Pairs, ReferencePoints, RowPairs, distinct_rows
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Block, RowSource
from salsa_dr.storage.samples import Sample

log = logging.getLogger(__name__)

MOST_EXACT, LANDMARKS = 100_000, 10_000
MOST_EXACT_BY_FUNCTION, LANDMARKS_BY_FUNCTION = 5_000, 1_000
SHEPARD_POINTS = 200
_POINT_BYTES = 3000  # for a solver's vectors


@dataclass(frozen=True)
class ExactPoints:
    """The points that are embedded exactly.

    Attributes
    ----------
    pairs : Pairs
        The dissimilarities among the points.
    places : ndarray
        For each row that is embedded exactly, its point. Equal rows share one.
    landmarks : ndarray or None
        The numbers of those rows, unless they are all the rows.
    twins : ndarray or None
        For a matrix, a number for each point that is shared by points with equal rows.
    ceiling : float or None
        For a matrix of similarities, the value that they are subtracted from.
    rows : RowPairs or None
        The same points as features, where `pairs` is the matrix that gives them weights.
    """

    pairs: Pairs
    places: np.ndarray
    landmarks: np.ndarray | None
    twins: np.ndarray | None = None
    ceiling: float | None = None
    rows: RowPairs | None = None

    def reference(self, points: np.ndarray) -> ReferencePoints:
        """Return some of the points, as what new input is measured against."""
        reference = (self.rows or self.pairs).reference(points)
        if reference.columns is None:
            return reference
        columns = points if self.landmarks is None else self.landmarks[points]
        return replace(reference, columns=columns, ceiling=self.ceiling)

    def shepard(self, coordinates: np.ndarray, seed: int) -> np.ndarray:
        """Return the dissimilarities and map distances of the pairs among a few of the rows."""
        from scipy.spatial.distance import pdist

        points = np.random.default_rng(seed).permutation(self.places)[:SHEPARD_POINTS]
        points = np.unique(points)
        values, weights = self.pairs.subset(points).square()
        upper = np.triu_indices(len(points), 1)
        both = np.array([values[upper] * np.float64(self.pairs.unit), pdist(coordinates[points])])
        return both if weights is None else both[:, weights[upper] > 0]


class DissimilarityMethod(Method[Model]):
    """A method whose input is rows under a `metric`, or their precomputed dissimilarities."""

    metric: MetricLike
    n_landmarks: LandmarkCount
    symmetrize: bool
    proximity: Proximity

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not self._takes_matrix and self.proximity == "similarity":
            raise InputError("proximity describes a matrix. Give metric='precomputed' with it.")

    def _compares_by(self, source: RowSource) -> tuple[str, str]:
        return "metric", choose_metric(self.metric, source).name

    def _metric_name(self, source: RowSource) -> str:
        require_two_rows(source)
        return choose_metric(self.metric, source).name

    def _limits(self, source: RowSource) -> tuple[float, int]:
        """Return the most rows that are embedded exactly by default, and the landmarks beyond."""
        if callable(self.metric):
            return MOST_EXACT_BY_FUNCTION, LANDMARKS_BY_FUNCTION
        return np.inf if self._takes_matrix else MOST_EXACT, LANDMARKS

    def _exact_rows(self, n_rows: int, limits: tuple[float, int], weighted: bool = False) -> int:
        """Return how many rows to embed exactly, and say so if that is not all."""
        most, count = limits
        given = self.n_landmarks
        if given is None:
            count = count if n_rows > most and not weighted else n_rows
        else:
            count = n_rows if isinstance(given, str) else min(int(given), n_rows)
        if count < n_rows and weighted:
            raise InputError("Weights are for the pairs of all rows. Leave out n_landmarks.")
        if count < n_rows and given is None:
            log.warning(
                f"There are more than {most:,} rows, so {count:,} landmarks are embedded exactly "
                "and the others are placed against them. Give n_landmarks (--n-landmarks) to "
                "choose their number, or 'all'."
            )
        return count

    def _choose(
        self,
        source: RowSource,
        executor: Executor,
        count: int,
        seed: int,
        weights: Matrix | None = None,
    ) -> ExactPoints:
        """Check the input, and return the pairs of `count` of its rows."""
        require_two_rows(source)
        if isinstance(source, Matrix):
            return self._of_matrix(source, weights, executor, _landmarks(source, count, seed))
        copies = 40 * source.shape[1] if source.form == "dense" else 40 * source.row_bytes
        what = f"An exact map of {count:,} rows of {source.shape[1]:,} columns"
        require_memory(count * (copies + _POINT_BYTES), what, "Give a smaller n_landmarks.")
        block, landmarks = landmark_rows(source, executor, count, seed)
        block = pack_if_binary(block)
        distinct, places, masses = distinct_rows(block)
        if len(masses) == 1:
            raise all_rows_equal(count)
        metric = choose_metric(self.metric, source).scaled_to(distinct)
        if weights is None:
            return ExactPoints(RowPairs(distinct, masses, metric), places, landmarks)
        rows = RowPairs(block, np.ones(count), metric)
        checked = check_matrix(executor, MetricMatrix(rows), weights, False, "dissimilarity")
        pairs = replace(checked.pairs, unit=metric.unit)
        return ExactPoints(pairs, np.arange(count), None, checked.twins, rows=rows)

    def _of_matrix(
        self,
        matrix: Matrix,
        weights: Matrix | None,
        executor: Executor,
        landmarks: np.ndarray | None,
    ) -> ExactPoints:
        if matrix.graph is not None:
            raise InputError(
                "A sparse matrix does not say whether an absent pair is 0 or unknown. Give a "
                "dense one, with NaN for what is unknown."
            )
        if weights is not None and weights.shape == matrix.shape:
            weights = aligned_to(weights, (matrix.features or {}).get("columns"), rows=True)
        checked = check_matrix(executor, matrix, weights, self.symmetrize, self.proximity)
        pairs, twins = checked.pairs, checked.twins
        if landmarks is not None:
            what = f"The matrix of {len(landmarks):,} landmarks"
            require_memory(12 * len(landmarks) ** 2, what, "Give a smaller n_landmarks, or 'all'.")
            pairs = pairs.subset(landmarks)  # type: ignore[assignment]
            twins = np.unique(twins[landmarks], return_inverse=True)[1]
        return ExactPoints(pairs, np.arange(len(pairs)), landmarks, twins, checked.ceiling)


def _landmarks(source: RowSource, count: int, seed: int) -> np.ndarray | None:
    return Sample(source, count, seed).rows(0, count) if count < len(source) else None


def landmark_rows(
    source: RowSource, executor: Executor, count: int, seed: int
) -> tuple[Block, np.ndarray | None]:
    """Return `count` checked rows, and their numbers unless they are all the rows."""
    landmarks = _landmarks(source, count, seed)
    block = gather_sample(executor, source, count, seed).read(0, count)
    require_finite(block, 0 if landmarks is None else landmarks)
    return block, landmarks
