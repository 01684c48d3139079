"""What FastMap and MetricMap share: any objects under a metric, measured against a few pivots."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io import object_rows
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base.estimator import Method, Model
from salsa_dr.metrics.choice import function_of, metric_name
from salsa_dr.metrics.measures import Measure, is_objects
from salsa_dr.metrics.metrics import FUNCTION
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.parameters import draw_seed
from salsa_dr.storage.rows import Block, RowSource
from salsa_dr.storage.samples import Sample
from salsa_dr.storage.serialization import storable


def measure_named(name: str, metric: Any) -> Measure:
    """Return the metric that was fitted as `name`, given the parameter `metric` as it is now."""
    if name == FUNCTION and not callable(metric):
        raise InputError(
            "This was fitted with a function as its metric, and a store holds no code. Give it "
            "again in Python, with set_params(metric=function)."
        )
    return Measure(name, function_of(metric) if name == FUNCTION else None)


@storable("Pivots")
@dataclass(frozen=True)
class Pivots:
    """A few of the fitted rows: a block, or a tuple of objects. `numbers` say which."""

    rows: Any
    numbers: np.ndarray

    @property
    def are_objects(self) -> bool:
        return isinstance(self.rows, tuple)

    def distances(self, measure: Measure, block: Block, first_row: int) -> np.ndarray:
        """Return each pivot's distances from the rows of a block."""
        measure.check(block, first_row)
        rows = object_rows.column_of(self.rows) if self.are_objects else self.rows
        return measure.across(rows, block)


@dataclass(frozen=True)
class Pool:
    """The rows that pivots are chosen from."""

    rows: Any
    numbers: np.ndarray
    measure: Measure

    def __len__(self) -> int:
        return len(self.numbers)

    def pivots(self, chosen: list[int]) -> Pivots:
        rows = self.rows[np.array(chosen)]
        return Pivots(tuple(rows[:, 0]) if is_objects(rows) else rows, self.numbers[chosen])

    def squares(self, row: int, others: Any = slice(None)) -> np.ndarray:
        """Return the squared distances from one row."""
        rows = self.rows[others]
        return self.measure.across(self.rows[row : row + 1], rows)[0] ** 2


class PivotMethod(Method[Model]):
    """A method that needs only distances from pivots. Its model has `metric` and `pivots`."""

    metric: Any

    def _open_own(self, X: RowsLike, options: Mapping[str, object]) -> RowSource | None:
        are_objects = callable(self.metric) and object_rows.are_objects(X)
        return object_rows.open_objects(X) if are_objects else None

    def _open_like(self, X: RowsLike) -> RowSource:
        return (
            object_rows.open_objects(X) if self._model.pivots.are_objects else super()._open_like(X)
        )

    def _compares_by(self, source: RowSource) -> tuple[str, str]:
        return "metric", metric_name(self.metric, source)

    def _pool(self, source: RowSource, executor: Executor, size: int) -> Pool:
        if len(source) < 2:
            raise InputError(f"X has {len(source)} sample(s), and a map needs at least 2 rows.")
        measure = measure_named(metric_name(self.metric, source), self.metric)
        size, seed = min(size, len(source)), draw_seed(self.random_state)
        rows = gather_sample(executor, source, size, seed).read_all()
        numbers = Sample(source, size, seed).rows(0, size)
        measure.check(rows, numbers)
        return Pool(rows, numbers, measure)

    def _measure(self) -> Measure:
        return measure_named(self._model.metric, self.metric)

    def _holds_rows(self) -> bool:
        return True

    def _storable_model(self) -> object:
        pivots = self._model.pivots
        if pivots.are_objects and not object_rows.can_be_stored(pivots.rows):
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


def all_equal(pool: Pool) -> InputError:
    return InputError(f"All {len(pool):,} rows looked at are equal. A map needs rows that differ.")
