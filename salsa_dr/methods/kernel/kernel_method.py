"""What the kernel methods share: the kernel's parameters, landmarks, and the feature map."""

import logging
from dataclasses import KW_ONLY
from typing import Annotated, ClassVar, Literal, TypeAlias, TypeVar

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import all_rows_equal, require_two_rows
from salsa_dr.methods.base.declaration import LandmarkCount, estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.kernel.nystrom import (
    FEWER_LANDMARKS,
    KernelExpansion,
    KernelLandmarks,
    KernelModel,
)
from salsa_dr.metrics import similarities
from salsa_dr.metrics.choice import are_fingerprints, has_zero_diagonal, refuse_unannounced_matrix
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.metrics.similarities import Kernel
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.numerics.moments import require_finite
from salsa_dr.parameters import Positive, Range
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.samples import Sample

log = logging.getLogger(__name__)

LANDMARKS = 2_000
_FOR_DISTANCES = "For distances, use ClassicalMDS with metric='precomputed'."

KernelName: TypeAlias = (
    Literal["auto", "linear", "poly", "rbf", "sigmoid", "tanimoto", "intersection", "precomputed"]
    | Literal["polynomial", "gaussian", "histogram"]
)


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


_Model = TypeVar("_Model", bound=KernelModel)


@estimator
class KernelMethod(Method[_Model]):
    """A method in the feature space of a `kernel`, as far as some landmarks span it."""

    _most_exact: ClassVar[int]  # by default, all rows are landmarks up to so many

    _: KW_ONLY
    kernel: KernelName = "auto"
    gamma: Positive | None = None
    degree: Annotated[int, Range(1, 50)] = 3
    coef0: float = 1.0

    @property
    def _takes_matrix(self) -> bool:
        return self.kernel == "precomputed"

    def _compares_by(self, source: RowSource) -> tuple[str, str]:
        return "kernel", kernel_name(self.kernel, source)

    def _holds_rows(self) -> bool:
        return self._model.expansion.landmarks.reference.rows is not None

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        return self._model.expansion.place

    def _landmark_count(self, source: RowSource, given: LandmarkCount) -> int:
        """Return how many rows span the feature space, and say so if that is not all."""
        require_two_rows(source)
        n_rows = len(source)
        if given is not None:
            return n_rows if isinstance(given, str) else min(int(given), n_rows)
        if n_rows <= self._most_exact:
            return n_rows
        log.warning(
            f"There are more than {self._most_exact:,} rows, so the kernel is approximated through "
            f"{LANDMARKS:,} landmarks. Give n_landmarks (--n-landmarks) to choose their number, "
            "or 'all'."
        )
        return LANDMARKS

    def _draw_landmarks(
        self,
        source: RowSource,
        executor: Executor,
        count: int,
        seed: int,
        name: str,
        gamma: float | None,
    ) -> tuple[KernelLandmarks, DistinctRows | None]:
        """Draw `count` rows as landmarks for the kernel `name`, and suit its scale to them.

        Return them, with the distinct rows that they are unless the kernel is precomputed.
        """
        name = kernel_name(name, source)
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
            return KernelLandmarks(Kernel(name), reference, precise=True), None
        row_bytes = 40 * (source.shape[1] if source.form == "dense" else source.row_bytes)
        what = f"A kernel on {count:,} rows of {source.shape[1]:,} columns"
        require_memory(count * (row_bytes + 4000), what, FEWER_LANDMARKS)
        block = gather_sample(executor, source, count, seed).read_all()
        require_finite(block, numbers)
        metric = Metric(Kernel(name).metric)
        points = DistinctRows.of(block, metric)
        if len(points) == 1:
            raise all_rows_equal(count)
        suited = Kernel.of(name, block, gamma, self.degree, self.coef0)
        reference = ReferencePoints(metric.scaled_to(points.rows), points.rows)
        return KernelLandmarks(suited, reference, precise=True), points

    def _set_attributes(self) -> None:
        landmarks = self._model.expansion.landmarks
        self.kernel_ = landmarks.kernel.name
        self.gamma_ = landmarks.kernel.gamma
        self.n_landmarks_ = len(landmarks)

    def _headlines(self) -> dict[str, object]:
        scale = {} if self.gamma_ is None else {"gamma": self.gamma_}
        return {"kernel": self.kernel_, **scale, "landmarks": self.n_landmarks_}
