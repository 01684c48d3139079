"""Which arrays a dataset has, and how each is stored."""

from dataclasses import dataclass

import numpy as np

from salsa_dr.io.accounts import Account
from salsa_dr.storage.chunks import CHUNK_ROWS, TEXT, Appender
from salsa_dr.storage.rows import Form

SPARSE_CHUNK = 2**18
VALUE_ARRAYS = "features/indices", "features/data"  # not cut by rows, but by the values in them
REJECTIONS = "rejections/record", "rejections/reason", "rejections/id", "rejections/smiles"
_CHUNK_BYTES = 2**23


@dataclass(frozen=True)
class DatasetLayout:
    """What every worker needs to know of a dataset at `path`. Without one, it is kept in memory.

    Attributes
    ----------
    n_values : how many values the rows hold, if they are sparse
    columns : the array of each kept column
    dtypes : the type of each array, but for those of the rejections
    """

    path: str | None
    n_rows: int
    n_rejected: int
    n_values: int
    n_features: int
    form: Form
    columns: dict[str, str]
    dtypes: dict[str, str]

    @classmethod
    def of(cls, account: Account, path: str | None) -> "DatasetLayout":
        n_features = account.spec["n_features"]
        dtypes = {"features": "uint8" if account.form == "bits" else account.dtype}
        if account.form == "sparse":
            dtypes = {
                "features/row_ends": "int64",
                "features/indices": "int32" if n_features < 2**31 else "int64",
                "features/data": account.dtype,
            }
        columns = {name: f"columns/{number}" for number, name in enumerate(account.columns)}
        texts = ["ids"] * account.has_ids + ["smiles"] * account.has_smiles
        dtypes |= dict.fromkeys([*texts, *columns.values()], TEXT)
        if account.has_structures:
            dtypes |= {"structures/changed": "bool", "structures/digest": "uint64"}
        return cls(
            path,
            n_rows=account.kept,
            n_rejected=account.read - account.kept,
            n_values=sum(part.n_values or 0 for part in account.parts),
            n_features=n_features,
            form=account.form,
            columns=columns,
            dtypes=dtypes,
        )

    @property
    def row_bytes(self) -> int:
        if self.form == "sparse":
            return 8 + 12 * self.n_values // self.n_rows
        return self._width * np.dtype(self.dtypes["features"]).itemsize

    @property
    def chunk_rows(self) -> int:
        """The rows in a chunk of features: a power of two, and so a divisor of `CHUNK_ROWS`."""
        if self.form == "sparse":
            return CHUNK_ROWS
        most_rows = max(1, _CHUNK_BYTES // self.row_bytes)
        return min(CHUNK_ROWS, 1 << most_rows.bit_length() - 1)

    @property
    def _width(self) -> int:
        return -(-self.n_features // 8) if self.form == "bits" else self.n_features

    def length(self, name: str) -> int:
        if name in REJECTIONS:
            return self.n_rejected
        return self.n_values if name in VALUE_ARRAYS else self.n_rows

    def appender(self, name: str, start: int = 0) -> Appender:
        """Return what writes an array from place `start` on."""
        path = self.path and f"{self.path}/{name}"
        dtype = self.dtypes.get(name, "int64" if name == "rejections/record" else TEXT)
        if name == "features":
            return Appender(path, dtype, self._width, self.chunk_rows, start)
        chunk_rows = SPARSE_CHUNK if name in VALUE_ARRAYS else CHUNK_ROWS
        array = Appender(path, dtype, None, chunk_rows, start)
        if name.startswith("columns/"):
            array.cell_type = "integer"
        return array
