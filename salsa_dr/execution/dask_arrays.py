"""Dask arrays and data frames as sources of rows."""

from copy import copy
from typing import Any

import dask
import dask.array
import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.storage.rows import Block, MemorySource, RowSource


class DaskSource(RowSource):
    """Rows that each worker computes for itself, from its own part of the collection's graph."""

    def __init__(self, collection: Any) -> None:
        array = collection
        if hasattr(collection, "to_dask_array"):
            array = collection.astype(np.float64).to_dask_array(lengths=True)
        if np.isnan(array.shape).any():
            array = array.compute_chunk_sizes()
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise InputError(
                f"A Dask array must hold numbers in rows and columns, not {array.dtype} of shape "
                f"{array.shape}. Select the numeric columns."
            )
        self._array, self.shape = array, array.shape
        self.form = "sparse" if sparse.issparse(array._meta) else "dense"
        self.row_bytes = max(1, array.shape[1] * array.dtype.itemsize)
        self.chunk_rows = max(1, *array.chunks[0])
        # Only its own client can fetch a persisted collection, so the driver hands out its rows.
        self.in_memory = _client_of(array) is not None

    def read(self, start: int, stop: int) -> Block:
        wanted = self._array[start:stop]
        rows = wanted.compute(scheduler=_client_of(self._array) if self.in_memory else "sync")
        return sparse.csr_array(rows) if self.form == "sparse" else np.asarray(rows)

    def part(self, start: int, stop: int) -> RowSource:
        if start == stop:
            return MemorySource(np.empty((0, self.shape[1])))
        if self.in_memory:
            return MemorySource(self.read(start, stop), self.features)
        part = copy(self)
        part._array, part.shape = self._array[start:stop], (stop - start, self.shape[1])
        (part._array,) = dask.optimize(part._array)
        return part

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # a graph may hold the user's lambdas

        return vars(self) | {"_array": cloudpickle.dumps(self._array)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import cloudpickle

        vars(self).update(state, _array=cloudpickle.loads(state["_array"]))


def _client_of(array: Any) -> Any:
    """Return the client that persisted a collection, which need not be the default one."""
    from distributed import futures_of

    return next((future.client for future in futures_of(array)), None)
