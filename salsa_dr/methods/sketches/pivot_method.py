"""What FastMap and MetricMap share: any objects under a metric, measured against a few pivots."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TypeVar

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io import object_rows
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base.checks import require_two_rows
from salsa_dr.methods.base.declaration import Dimensions, estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.metrics.choice import RowMetric, choose_metric
from salsa_dr.metrics.forms import is_objects
from salsa_dr.metrics.metrics import Metric
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.parameters import draw_seed
from salsa_dr.storage.rows import Block, RowSource, to_dense
from salsa_dr.storage.samples import Sample
from salsa_dr.storage.serialization import storable


@storable("Pivots")
@dataclass(frozen=True)
class Pivots:
    """A few of the fitted rows: a block, or a tuple of objects. `numbers` are their row numbers."""

    rows: Block | tuple[object, ...]
    numbers: np.ndarray

    @property
    def are_objects(self) -> bool:
        return isinstance(self.rows, tuple)

    def distances(self, metric: Metric, block: Block, first_row: int) -> np.ndarray:
        """Return each pivot's distances from the rows of a block."""
        metric.check(block, first_row)
        rows = object_rows.column_of(self.rows) if isinstance(self.rows, tuple) else self.rows
        return metric.across(rows, block)


@dataclass(frozen=True)
class PivotCandidates:
    """The rows that pivots are chosen from."""

    rows: Block
    numbers: np.ndarray
    metric: Metric

    def __len__(self) -> int:
        return len(self.numbers)

    def pivots(self, chosen: list[int]) -> Pivots:
        rows = self.rows[np.array(chosen)]
        return Pivots(
            tuple(to_dense(rows)[:, 0]) if is_objects(rows) else rows, self.numbers[chosen]
        )

    def squared_distances(self, row: int, others: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the squared distances from one row."""
        return self.metric.across(self.rows[row : row + 1], self.rows[others])[0] ** 2


@dataclass(frozen=True)
class PivotModel:
    """The name of a metric, and the rows that others are measured against under it."""

    metric: str
    pivots: Pivots


_Model = TypeVar("_Model", bound=PivotModel)


@estimator
class PivotMethod(Method[_Model]):
    """A method that needs only the distances from a few pivots."""

    n_components: Dimensions = 2
    _: KW_ONLY
    metric: RowMetric = "auto"

    def _open_own(self, X: RowsLike, options: Mapping[str, object]) -> RowSource | None:
        are_objects = callable(self.metric) and object_rows.are_objects(X)
        return object_rows.open_objects(X) if are_objects else None

    def _open_like(self, X: RowsLike) -> RowSource:
        are_objects = self._model.pivots.are_objects
        return object_rows.open_objects(X) if are_objects else super()._open_like(X)

    def _compares_by(self, source: RowSource) -> tuple[str, str]:
        return "metric", choose_metric(self.metric, source).name

    def _candidates(self, source: RowSource, executor: Executor, size: int) -> PivotCandidates:
        """Draw up to `size` rows to choose the pivots from."""
        require_two_rows(source)
        metric = choose_metric(self.metric, source)
        size = min(size, len(source))
        seed = draw_seed(self.random_state)
        rows = gather_sample(executor, source, size, seed).read_all()
        numbers = Sample(source, size, seed).rows(0, size)
        metric.check(rows, numbers)
        return PivotCandidates(rows, numbers, metric)

    def _fitted_metric(self) -> Metric:
        return Metric(self._model.metric).with_function(self.metric)

    def _holds_rows(self) -> bool:
        return True

    def _storable_model(self) -> object:
        rows = self._model.pivots.rows
        if isinstance(rows, tuple) and not object_rows.can_be_stored(rows):
            raise InputError(
                "A store holds text, numbers, arrays and tuples of them, and these objects are "
                "something else. Give them in such a form, or pickle the estimator."
            )
        return self._model

    def _set_attributes(self) -> None:
        self.metric_ = self._model.metric
        self.pivots_ = self._model.pivots.numbers

    def _headlines(self) -> dict[str, object]:
        return {"metric": self._model.metric, "pivots": len(self._model.pivots.numbers)}
