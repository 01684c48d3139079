"""What the kernel methods share: the kernel's parameters, landmarks, and the feature map."""

import logging
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, TypeAlias

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.base.estimator import Method, Model
from salsa_dr.methods.kernel.nystrom import KernelExpansion, Landmarks, feature_map
from salsa_dr.metrics import similarities
from salsa_dr.metrics.choice import are_fingerprints, has_zero_diagonal, refuse_unannounced_matrix
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.metrics.similarities import Kernel
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.numerics.moments import require_finite
from salsa_dr.parameters import Range
from salsa_dr.storage.matrices import Matrix, RowsMatrix
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.samples import Sample

log = logging.getLogger(__name__)

LANDMARKS = 2_000
_FOR_DISTANCES = "For distances, use ClassicalMDS with metric='precomputed'."
FEWER_LANDMARKS = "Give a smaller n_landmarks."

KernelName: TypeAlias = (
    Literal["auto", "linear", "poly", "rbf", "sigmoid", "tanimoto", "intersection", "precomputed"]
    | Literal["polynomial", "gaussian", "histogram"]
)
Degree: TypeAlias = Annotated[int, Range(1, 50)]


def kernel_name(kernel: str, source: RowSource) -> str:
    """Return the name of the kernel that the parameter `kernel` means for these rows."""
    if kernel != "auto":
        return similarities.ALIASES.get(kernel, kernel)
    if are_fingerprints(source):
        return "tanimoto"
    refuse_unannounced_matrix(
        source,
        f"{_FOR_DISTANCES} For similarities, give kernel='precomputed'; or name a kernel, such as "
        "'rbf', if its columns are features.",
    )
    return "rbf"


def ridge_for(alpha: float | None, features: KernelExpansion, n_rows: int, scatter: float) -> float:
    """Return what to add to the diagonal of a scatter matrix of features, whose trace is given."""
    plain = features.landmarks.kernel.name == "linear" and 2 * len(features.offset) <= n_rows
    return (float(not plain) if alpha is None else alpha) * scatter / n_rows


@dataclass(frozen=True)
class ChosenLandmarks:
    """Landmarks, and the distinct rows that they are unless the kernel is precomputed."""

    landmarks: Landmarks
    points: DistinctRows | None


class KernelMethod(Method[Model]):
    """A method on rows under a `kernel`. Its model has an `expansion`, which places rows."""

    most_exact: ClassVar[int]

    kernel: str
    gamma: float | None
    degree: int
    coef0: float
    n_landmarks: int | str | None

    @property
    def _takes_matrix(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def _compares_by(self, source: RowSource) -> tuple[str, str]:
        return "kernel", kernel_name(self.kernel, source)

    def _holds_rows(self) -> bool:
        return self._model.expansion.landmarks.reference.rows is not None

    def _landmark_count(self, n_rows: int, most_exact: float | None = None) -> int:
        """Return how many rows span the feature space, and say so if that is not all."""
        if n_rows < 2:
            raise InputError(f"X has {n_rows} sample(s), and a map needs at least 2 rows.")
        if (given := self.n_landmarks) is not None:
            return n_rows if isinstance(given, str) else min(int(given), n_rows)
        if n_rows <= (most_exact or self.most_exact):
            return n_rows
        log.warning(
            f"There are more than {self.most_exact:,} rows, so the kernel is approximated through "
            f"{LANDMARKS:,} landmarks. Give n_landmarks (--n-landmarks) to choose their number, "
            "or 'all'."
        )
        return LANDMARKS

    def _choose(
        self,
        source: RowSource,
        executor: Executor,
        count: int,
        seed: int,
        kernel: tuple[str, float | None] | None = None,
    ) -> ChosenLandmarks:
        """Draw `count` rows, and suit to them the kernel, which is a name and a gamma."""
        name, gamma = kernel or (kernel_name(self.kernel, source), self.gamma)
        numbers = Sample(source, count, seed).rows(0, count)
        if name == "precomputed":
            if source.shape[0] != source.shape[1]:
                raise InputError(
                    f"A precomputed kernel is a square matrix, but this has {len(source):,} rows "
                    f"and {source.shape[1]:,} columns. Give each row's kernel with every row."
                )
            if has_zero_diagonal(source):
                raise InputError(
                    "The matrix has zeros on its diagonal, where a kernel has each row's "
                    "similarity to itself. Distances give no positive eigenvalue, or only "
                    f"meaningless ones. {_FOR_DISTANCES} For similarities, fill the diagonal in."
                )
            reference = ReferencePoints(Metric(name), columns=numbers)
            return ChosenLandmarks(Landmarks(Kernel(name), reference, True), None)
        row_bytes = 40 * (source.shape[1] if source.form == "dense" else source.row_bytes)
        what = f"A kernel on {count:,} rows of {source.shape[1]:,} columns"
        require_memory(count * (row_bytes + 4000), what, FEWER_LANDMARKS)
        block = gather_sample(executor, source, count, seed).read_all()
        require_finite(block, numbers)
        metric = Kernel(name).metric
        if len(points := DistinctRows.of(block, metric)) == 1:
            raise InputError(f"All {count:,} rows are equal. A map needs rows that differ.")
        suited = Kernel.of(name, block, gamma, self.degree, self.coef0)
        reference = ReferencePoints(Metric.of(metric, points.rows), points.rows)
        return ChosenLandmarks(Landmarks(suited, reference, True), points)

    def _square(self, landmarks: Landmarks, source: RowSource, executor: Executor) -> np.ndarray:
        what = f"The kernel matrix of {len(landmarks):,} rows"
        require_memory(48 * len(landmarks) ** 2, what, FEWER_LANDMARKS)
        matrix = source if isinstance(source, Matrix) else RowsMatrix(source)
        return landmarks.square(matrix, executor)

    def _features(
        self, landmarks: Landmarks, source: RowSource, executor: Executor
    ) -> KernelExpansion:
        return feature_map(landmarks, self._square(landmarks, source, executor))

    def _set_attributes(self) -> None:
        landmarks = self._model.expansion.landmarks
        kernel = landmarks.kernel
        self.kernel_ = kernel.name
        self.gamma_ = kernel.gamma
        self.n_landmarks_ = len(landmarks)

    def _headlines(self) -> dict[str, object]:
        scale = {} if self.gamma_ is None else {"gamma": self.gamma_}
        return {"kernel": self.kernel_, **scale, "landmarks": self.n_landmarks_}
