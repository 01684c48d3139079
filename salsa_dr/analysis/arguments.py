"""The types of the arguments that analyses and plots share, and where their work is run."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeAlias, TypeGuard

from salsa_dr import progress
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.types import RowsLike, TableLike
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, RowSource


class Estimator(Protocol):
    """An estimator of this package, or another tool's that follows scikit-learn."""

    def get_params(self) -> object: ...


# A fitted estimator, the path of a map or of placed rows, or another tool's coordinates.
MapLike: TypeAlias = Estimator | RowsLike
Tables: TypeAlias = TableLike | Sequence[TableLike] | None
# The name of a column, or a value for each row.
ColumnLike: TypeAlias = str | Iterable[object]


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def on_driver(work: Callable[[Executor], Result], data: object = None) -> Result:
    """Run `work` once, as the driver of the engine that is current or that `data` lives on."""
    with current_executor(data) as executor:
        return executor.lead(lambda: work(executor))


def sum_over(
    executor: Executor, source: RowSource, function: Callable[[Block, int], Result], title: str
) -> Result:
    """Return the sum of `function(block, first_row)` over one pass, whose progress is shown."""
    with executor.load(source, keep=False) as rows, progress.task(title, len(source)) as task:
        return executor.map_reduce(function, rows, task.advance)
