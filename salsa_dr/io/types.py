"""The types of what users give as input. Importing them loads no library of arrays or frames."""

from collections.abc import Iterable, Mapping
from typing import Protocol, TypeAlias

from salsa_dr.storage.paths import PathLike


class HasShape(Protocol):
    """A NumPy, SciPy, Zarr or Dask array, an AnnData object, a dataset or a matrix."""

    @property
    def shape(self) -> tuple[object, ...]: ...


class HasColumns(Protocol):
    """A pandas, Polars or Dask data frame, or an Arrow table."""

    @property
    def columns(self) -> object: ...


# All that `fit` takes. An iterable holds rows, SMILES, molecules, bit vectors or paths.
RowsLike: TypeAlias = PathLike | HasShape | HasColumns | Iterable[object]
# A table with named columns: a file, a data frame, or the values of each column by its name.
TableLike: TypeAlias = PathLike | HasColumns | Mapping[str, object]
