"""Everything that `ingest` accepts, as a list of inputs that each yield batches of records."""

import hashlib
import os
import pickle
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.ingestion import objects
from salsa_dr.storage import listing, paths, stores
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.chunks import CHUNK_ROWS
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.kinds import bits_kind, numbers_kind
from salsa_dr.storage.readers.batches import Batch
from salsa_dr.storage.readers.formats import read_file
from salsa_dr.storage.readers.names import smiles_atoms
from salsa_dr.storage.readers.options import Options
from salsa_dr.storage.readers.tables import typed_batches
from salsa_dr.storage.records import StoredColumn
from salsa_dr.storage.rows import Block, RowSource

_BATCH_BYTES = 2**23


class Input(ABC):
    """One file, store or Python object."""

    name: str

    @abstractmethod
    def identity(self) -> str:
        """Return a text that changes when the input does."""

    @abstractmethod
    def batches(self, options: Options, start: int, executor: Executor) -> Iterator[Batch]:
        """Yield the records from number `start` on."""


class FileInput(Input):
    def __init__(self, path: str, archive: str | None = None, suffix: str | None = None) -> None:
        self.name, self._stored, self._suffix = path, archive or path, suffix

    def identity(self) -> str:
        return listing.stamp(self._stored)

    def batches(self, options: Options, start: int, executor: Executor) -> Iterator[Batch]:
        batches = _from_record(read_file(self.name, options, self._suffix), start)
        return _one_ahead(batches) if executor.n_workers > 1 else batches


class TableInput(Input):
    """A data frame or a list of SMILES."""

    name = "the table"

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def identity(self) -> str:
        return _hash_object(self._table)

    def batches(self, options: Options, start: int, executor: Executor) -> Iterator[Batch]:
        pieces = (self._table.slice(n, CHUNK_ROWS) for n in range(0, len(self._table), CHUNK_ROWS))
        return _from_record(typed_batches(pieces, options), start)


class RowsInput(Input):
    """An array, a dataset or any other source of rows."""

    def __init__(self, rows: RowSource) -> None:
        self._rows, self.name = rows, getattr(rows, "path", "the array")

    def identity(self) -> str:
        return getattr(self._rows, "identity", None) or _hash_object(self._rows)

    def batches(self, options: Options, start: int, executor: Executor) -> Iterator[Batch]:
        rows, width = self._rows, self._rows.shape[1]
        kind = bits_kind("bits", width) if rows.form == "bits" else numbers_kind(width)
        step = max(1, _BATCH_BYTES // rows.row_bytes)
        step = -(-step // rows.chunk_rows) * rows.chunk_rows
        spans = [(n, min(n + step, len(rows))) for n in range(start, len(rows), step)]
        read = map if rows.in_memory else executor.map
        parts = (rows.part(*span) for span in spans)
        for span, block in zip(spans, read(_read_whole, parts), strict=True):
            batch = Batch(rows.features or kind, block)
            if isinstance(rows, Dataset):
                batch.ids, batch.smiles = _text(rows.ids, span), _text(rows.smiles, span)
                if batch.ids is None and rows.summary["rejected"]:  # record numbers, with gaps
                    batch.ids = as_text(rows.ids.arrow(*span))
                batch.columns = {name: _text(one, span) for name, one in rows.columns.items()}
            yield batch


def _read_whole(rows: RowSource) -> Block:
    return rows.read(0, len(rows))


def _text(column: Any, span: tuple[int, int]) -> pa.Array | None:
    return column.text.read(*span) if isinstance(column, StoredColumn) else None


def _from_record(batches: Iterator[Batch], start: int) -> Iterator[Batch]:
    for batch in batches:
        if start < len(batch):
            yield batch.take(slice(start, None)) if start else batch
        start = max(0, start - len(batch))


def _one_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Read the next batch while the caller handles this one."""
    with ThreadPoolExecutor(1, "salsa-dr-reader") as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _hash_object(value: Any) -> str:
    digest = hashlib.sha256()
    try:
        digest.update(pickle.dumps(value, 5, buffer_callback=lambda b: digest.update(b.raw())))
    except (pickle.PicklingError, AttributeError, TypeError):
        return uuid.uuid4().hex  # never equal, so that its unfinished work is never resumed
    return digest.hexdigest()


def as_paths(data: Any) -> list[Any] | None:
    """Return `data` as a list of paths, or None if it is anything else, such as SMILES."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if not (isinstance(data, list | tuple) and data):
        return None
    first = data[0]
    if isinstance(first, str) and not smiles_atoms(first):
        named = re.search(r"\.[A-Za-z]\w+$|://", first) or os.path.exists(first)
        return list(data) if named else None
    return list(data) if isinstance(first, os.PathLike) else None


def inputs_of(data: Any, options: Options) -> list[Input]:
    """Return the inputs that `data` stands for, in order."""
    if (given := as_paths(data)) is not None:
        files = [file for path in given for file in listing.expand(path)]
        return [one for file in files for one in _inputs_at(file, options)]
    if isinstance(data, list | tuple) and not data:
        raise InputError("There is no input. Give at least one file.")
    table = objects.as_table(data)
    return [RowsInput(objects.as_rows(data)) if table is None else TableInput(table)]


def _inputs_at(path: str, options: Options) -> list[Input]:
    if path.lower().endswith(".zip"):
        return [FileInput(f"{path}/{member}", path) for member in listing.zip_members(path)]
    filesystem, name = paths.locate(path)
    if filesystem.isfile(name):
        return [FileInput(path)]
    as_stored = not (options.transpose or options.n_bits) and listing.is_zarr_array(path)
    if as_stored or stores.store_kind(path) or not listing.is_zarr(path):
        return [RowsInput(open_dataset(path))]
    return [FileInput(path, suffix=".zarr")]


def only_rows(inputs: list[Input]) -> RowSource | None:
    """Return the source of rows that is the only input, if so: it needs no reading."""
    return inputs[0]._rows if len(inputs) == 1 and isinstance(inputs[0], RowsInput) else None
