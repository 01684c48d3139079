"""A dataset: rows of features in a Zarr store, with their ids, SMILES and other columns."""

import weakref
from functools import cached_property
from tempfile import mkdtemp
from typing import TYPE_CHECKING, TypedDict

import numpy as np
import pyarrow as pa
import zarr
from numpy.typing import DTypeLike
from scipy import sparse

from salsa_dr.storage import listing, paths, stores
from salsa_dr.storage.chunks import CHUNK_ROWS, ChunkedArray
from salsa_dr.storage.feature_specs import describe_features, numeric_features
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import (
    Column,
    Index,
    MemoryColumn,
    MemoryRecords,
    RecordNumbers,
    Records,
    by_chunk,
    read_chosen,
)
from salsa_dr.storage.rows import Bits, Block, MemorySource, RowSource, to_dense
from salsa_dr.storage.types import FeatureSpec
from salsa_dr.storage.zarr_source import ZarrSource

if TYPE_CHECKING:
    import pandas as pd


class FileSummary(TypedDict):
    path: str
    read: int
    rejected: int


class ColumnSummary(TypedDict, total=False):
    """Which column or array of an input served what, and remarks for the user."""

    id_column: str | None
    smiles_column: str | None
    fingerprint_column: str | None
    array: str | None
    notes: list[str]


class Summary(ColumnSummary, total=False):
    """An account of the records that a dataset was made from.

    Attributes
    ----------
    merged : how many records were merged into an earlier one of the same structure
    measurements : the columns of medians that merging made
    changed : how many structures differ from their parents
    reasons : the commonest reasons for rejection with their counts, the commonest first
    repeats : how many rows have the "smiles", the "id" or the "fingerprint" of an earlier row
    repeats_estimated : whether those counts are estimates, as they are beyond five million rows
    release : how the records differ from those of the dataset that was reused
    """

    read: int
    kept: int
    rejected: int
    merged: int
    measurements: list[str]
    changed: int
    reasons: dict[str, int]
    features: FeatureSpec
    kept_columns: list[str]
    files: list[FileSummary]
    repeats: dict[str, int]
    repeats_estimated: bool
    release: dict[str, int]


def open_dataset(path: PathLike) -> "Dataset":
    """Open a dataset that `ingest` wrote, or a plain 2-D Zarr array. No rows are read yet.

    Parameters
    ----------
    path : path or URL
        The Zarr store.

    Returns
    -------
    Dataset
        Its rows, which every estimator accepts, with their ids, SMILES and other columns.

    Examples
    --------
    >>> open_dataset("assay.zarr").columns["pIC50"][:5]  # doctest: +SKIP
    """
    return ArrayDataset(path) if listing.is_zarr_array(path) else Dataset(path)


class Dataset(Records, RowSource):
    """Features on disk or in an object store, which every estimator accepts.

    Attributes
    ----------
    path : str
        Where the store is.
    shape : tuple of int
        The number of rows, and of features.
    features : dict
        The fingerprint and its settings, or the numeric columns that were used.
    identity : str
        A hash of the content, whichever engine wrote it.
    ids : Column
        Each row's id as text, or its record's number from 0. A column is read on demand: index
        it as a NumPy vector, or convert it to one.
    smiles : Column or None
        The structures as the input gave them, if it had any.
    columns : dict of Column
        The input's other columns or SDF tags, by name. The rows of several inputs also have
        `source`, the name of their file.
    summary : dict
        The counts of records read, kept, rejected and changed, the files, and the columns.
    rejections : pandas.DataFrame
        The records that gave no row.

    Examples
    --------
    >>> data = open_dataset("assay.zarr")  # doctest: +SKIP
    >>> data.shape, data.ids[:5], np.asarray(data.sample(100))  # doctest: +SKIP
    """

    features: FeatureSpec

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        about = stores.open_store(path, "dataset")
        self.shape, self.form = tuple(about["shape"]), about["form"]
        self.row_bytes, self.chunk_rows = about["row_bytes"], about["chunk_rows"]
        self.features, self.identity = about["features"], about["identity"]
        parts = ("/row_ends", "/indices", "/data") if self.form == "sparse" else ("",)
        self._arrays = [ChunkedArray(f"{self.path}/features{part}") for part in parts]

    @cached_property
    def summary(self) -> Summary:
        """The counts of records read, kept, rejected and changed, the files, and the columns."""
        return stores.open_store(self.path)["summary"]

    def read(self, start: int, stop: int) -> Block:
        stop = min(stop, len(self))
        if self.form != "sparse":
            rows = self._arrays[0].read(start, stop)
            return Bits(rows, self.shape[1]) if self.form == "bits" else rows
        ends, indices, data = self._arrays
        offsets = ends.read(start - 1, stop) if start else np.append(0, ends.read(0, stop))
        span = int(offsets[0]), int(offsets[-1])
        parts = data.read(*span), indices.read(*span), offsets - span[0]
        return sparse.csr_array(parts, shape=(stop - start, self.shape[1]))

    def take(self, rows: np.ndarray) -> Block:
        """Return the features of the rows with the given numbers, which must be sorted."""
        return read_chosen(self, np.asarray(rows))

    def sample(self, n: int, random_state: int | None = 0) -> "MemoryDataset":
        """Draw rows without replacement, and hold them in memory in their order.

        Parameters
        ----------
        n : int
            How many rows to draw. If the dataset has fewer, all are taken.
        random_state : int or None, default=0
            The seed of the draw.

        Returns
        -------
        MemoryDataset
            The rows' features, ids, SMILES and columns. `np.asarray` gives their numbers.
        """
        generator = np.random.default_rng(random_state)
        rows = np.sort(generator.choice(len(self), min(n, len(self)), replace=False))

        def held(column: Column) -> Column:
            pieces = [column.arrow(a, b).take(at) for a, b, at in by_chunk(rows, CHUNK_ROWS)]
            return MemoryColumn(pa.concat_arrays(pieces or [column.arrow(0, 0)]))

        return MemoryDataset(
            MemorySource(self.take(rows), self.features),
            ids=held(self.ids),
            smiles=None if self.smiles is None else held(self.smiles),
            columns={name: held(column) for name, column in self.columns.items()},
        )

    def origin(self, row: int) -> tuple[str, int]:
        """Trace a row to the record that it was made from.

        Parameters
        ----------
        row : int
            The row's number, from 0.

        Returns
        -------
        file : str
            The input that held the record.
        position : int
            The record's position there, from 1.
        """
        files, positions = self._locate(np.array([self.record_numbers[row]]))
        return files[0], int(positions[0])

    @cached_property
    def record_numbers(self) -> Column:
        """Each row's record, from 0, among all that were read. A merged row has its first."""
        count = self.summary.get("merged")
        merged = ChunkedArray(f"{self.path}/merged/record").read(0, count) if count else []
        return RecordNumbers(len(self), np.union1d(self._skipped, merged))

    @property
    def rejections(self) -> "pd.DataFrame":
        """A pandas frame of the records that gave no row: file, position, id, reason, smiles."""
        import pandas as pd

        files, positions = self._locate(self._skipped)
        frame = pd.DataFrame({"file": files, "position": positions})
        for name in ("id", "reason", "smiles"):
            column = ChunkedArray(f"{self.path}/rejections/{name}")
            frame[name] = column.read(0, len(frame)).to_pylist() if len(frame) else []
        return frame

    @cached_property
    def structures(self) -> tuple[ChunkedArray, ChunkedArray] | None:
        """Whether each row's parent differs, and its structure's hash, if every row has them."""
        changed = ChunkedArray(f"{self.path}/structures/changed")
        digests = ChunkedArray(f"{self.path}/structures/digest")
        whole = paths.exists(f"{digests.path}/zarr.json") and digests.shape[0] == len(self)
        return (changed, digests) if whole else None

    @cached_property
    def _skipped(self) -> np.ndarray:
        count = self.summary["rejected"]
        records = ChunkedArray(f"{self.path}/rejections/record")
        return records.read(0, count) if count else np.empty(0, np.int64)

    def _locate(self, records: np.ndarray) -> tuple[list[str], np.ndarray]:
        files = self.summary["files"]
        starts = np.cumsum([0] + [file["read"] for file in files])
        numbers = np.searchsorted(starts, records, "right") - 1
        return [files[number]["path"] for number in numbers], records - starts[numbers] + 1

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(to_dense(self.read(0, len(self))), dtype)

    def __getstate__(self) -> dict[str, object]:
        cached = ("summary", "_skipped", "record_numbers", "members", "ids", "smiles", "columns")
        return {name: value for name, value in vars(self).items() if name not in cached}

    def __repr__(self) -> str:
        return f"<Dataset {self.path}: {len(self):,} rows of {describe_features(self.features)}>"


class TemporaryFolder:
    """A folder that is removed, without a warning, once nothing refers to this object."""

    def __init__(self) -> None:
        self.name = mkdtemp(prefix="salsa-dr-")
        weakref.finalize(self, paths.remove, self.name)


class TemporaryDataset(Dataset):
    """A dataset in a temporary `folder`.

    Workers on other machines cannot see the folder, so they are sent the rows.
    """

    in_memory = True

    def __init__(self, path: str, folder: TemporaryFolder) -> None:
        super().__init__(path)
        self.folder = folder

    def part(self, start: int, stop: int) -> RowSource:
        return MemorySource(self.read(start, stop), self.features)

    def __reduce__(self) -> tuple[type, tuple[Block, FeatureSpec]]:
        return MemorySource, (self.read_all(), self.features)


class MemoryDataset(MemorySource, MemoryRecords):
    """Rows in memory with their ids, SMILES and columns. They index as an array."""

    identity: str | None = None

    def __init__(
        self, rows: MemorySource, *, ids: Column, smiles: Column | None, columns: dict[str, Column]
    ) -> None:
        MemorySource.__init__(self, rows.block, rows.features)
        MemoryRecords.__init__(self, len(rows), ids, smiles, columns)
        self.summary: Summary = {}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(to_dense(self.block), dtype, copy=copy)

    def __getitem__(self, index: Index) -> np.ndarray:
        if isinstance(index, int | np.integer):
            return to_dense(self.block[np.array([index])])[0]
        return np.asarray(self)[index]

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {describe_features(self.features or {})}>"


class ArrayDataset(Dataset):
    """A Zarr array from another tool, as a dataset whose ids are row numbers."""

    def __init__(self, path: PathLike) -> None:
        Records.__init__(self, path)
        self._rows = ZarrSource(zarr.open_array(stores.zarr_store(path), mode="r"))
        self._draw_from(self._rows, len(self._rows))
        self.chunk_rows = self._rows.chunk_rows or CHUNK_ROWS
        self.features = numeric_features(self.shape[1])

    @cached_property
    def ids(self) -> Column:
        return RecordNumbers(len(self))

    @cached_property
    def identity(self) -> str:
        """A hash of its files' sizes and versions: hashing the content would mean reading it."""
        return listing.stamp(self.path)

    @cached_property
    def summary(self) -> Summary:
        file = FileSummary(path=self.path, read=len(self), rejected=0)
        counts = Summary(read=len(self), kept=len(self), rejected=0, changed=0)
        return counts | {"features": self.features, "files": [file]}

    def read(self, start: int, stop: int) -> Block:
        return self._rows.read(start, stop)
