"""The types of the arguments that analyses and plots share, and where their work is run."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, Union

import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import Column

if TYPE_CHECKING:  # another tool's coordinates are drawn without importing scikit-learn
    from sklearn.base import BaseEstimator

    from salsa_dr.analysis.maps.map_rows import MapRows

Table: TypeAlias = PathLike | pd.DataFrame | pa.Table | Mapping[str, ArrayLike]
Tables: TypeAlias = Table | Sequence[Table] | None
MapLike: TypeAlias = Union["BaseEstimator", "MapRows", Table, ArrayLike]
RowsLike: TypeAlias = object
ColumnLike: TypeAlias = str | Column | ArrayLike


def on_driver(work: Callable[[Executor], Result], data: object = None) -> Result:
    """Run `work` once, as the driver of the engine that is current or that `data` lives on."""
    with current_executor(data) as executor:
        return executor.lead(lambda: work(executor))
