"""Everything that `ingest` accepts, as a list of inputs that each yield batches of records."""

import hashlib
import os
import pickle
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial

import pyarrow as pa

from salsa_dr.chemistry.recipes import by_parent_rule_of
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io import objects
from salsa_dr.io.readers.arrays import array_batches
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.blocks import Recall, from_record, resumed
from salsa_dr.io.readers.files import is_compressed
from salsa_dr.io.readers.formats import OpenFile, open_file
from salsa_dr.io.readers.groups import anndata_batches
from salsa_dr.io.readers.layout import ColumnRoles
from salsa_dr.io.readers.matrix_market import label_files
from salsa_dr.io.readers.names import smiles_atoms
from salsa_dr.io.readers.options import ReadOptions, flag
from salsa_dr.io.readers.tables import typed_batches
from salsa_dr.storage import listing, paths, stores
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.chunks import CHUNK_ROWS
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.feature_specs import bit_features, numeric_features
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import Column, StoredColumn
from salsa_dr.storage.rows import RowSource

_BATCH_BYTES = 2**23
_USUAL_COMPRESSION = 4


class Input(ABC):
    """One file, store or Python object. `stored_at` is the file or store, if it is one."""

    name: str
    stored_at: str | None = None

    @abstractmethod
    def identity(self) -> str:
        """Return a text that changes when the input does."""

    @abstractmethod
    def batches(self, options: ReadOptions, start: int, executor: Executor) -> Iterator[Batch]:
        """Yield the records from number `start` on."""

    def named_batches(
        self, options: ReadOptions, executor: Executor, recall: Recall
    ) -> Iterator[Batch]:
        """Yield all the records, in batches with names. Those recalled are not made again."""
        return resumed(0, lambda start: self.batches(options, start, executor), recall)


class FileInput(Input):
    """A file, or a member of an `archive`. `suffix` names its format if its ending does not."""

    stored_at: str

    def __init__(self, path: str, archive: str | None = None, suffix: str | None = None) -> None:
        self.name, self.stored_at, self._suffix = path, archive or path, suffix

    @cached_property
    def n_bytes(self) -> int:
        return paths.size(self.stored_at)

    @property
    def unpacked_bytes(self) -> int:
        """A rough guess at its size without compression."""
        return self.n_bytes * (_USUAL_COMPRESSION if is_compressed(self.name) else 1)

    @cached_property
    def stamp(self) -> str:
        return listing.stamp(self.stored_at)

    def identity(self) -> str:
        beside = label_files(self.name) if self.stored_at == self.name else []
        return self.stamp + "".join(map(listing.stamp, beside))

    def is_unchanged(self) -> bool:
        """Tell whether this process finds the same file as that which took the `stamp`."""
        with suppress(Exception):  # it may lack a file system's library or its keys
            return listing.stamp(self.stored_at) == self.stamp
        return False

    def open(self, options: ReadOptions) -> OpenFile:
        return open_file(self.name, options, self._suffix)

    def batches(self, options: ReadOptions, start: int, executor: Executor) -> Iterator[Batch]:
        return from_record(self.open(options).batches(), start)

    def named_batches(
        self, options: ReadOptions, executor: Executor, recall: Recall
    ) -> Iterator[Batch]:
        return self.open(options).batches(recall=recall)


class ObjectInput(Input):
    """A Python object, and the function that reads its records under given options."""

    def __init__(
        self, name: str, data: object, read: Callable[[ReadOptions], Iterator[Batch]]
    ) -> None:
        self.name, self._data, self._read = name, data, read

    def identity(self) -> str:
        return _hash_object(self._data)

    def batches(self, options: ReadOptions, start: int, executor: Executor) -> Iterator[Batch]:
        return from_record(self._read(options), start)


def table_input(frame: object, roles: ColumnRoles | None = None) -> Input:
    """Return a frame as an input. The `roles` of its columns may have been chosen already."""

    def read(options: ReadOptions) -> Iterator[Batch]:
        pieces = (
            table.slice(start, CHUNK_ROWS)
            for table in objects.tables_of(frame)
            for start in range(0, len(table), CHUNK_ROWS)
        )
        return typed_batches(pieces, options, roles)

    return ObjectInput("the table", frame, read)


class RowsInput(Input):
    """An array, a dataset or any other source of rows.

    A dataset that `is_one_of_several` inputs is itself the `source` of its rows.
    """

    is_one_of_several = False

    def __init__(self, rows: RowSource) -> None:
        self.rows, self.name = rows, getattr(rows, "path", "the array")
        self.stored_at = rows.path if isinstance(rows, Dataset) else None

    def identity(self) -> str:
        return getattr(self.rows, "identity", None) or _hash_object(self.rows)

    def batches(self, options: ReadOptions, start: int, executor: Executor) -> Iterator[Batch]:
        rows = by_parent_rule_of(options.like, self.rows)
        width = rows.shape[1]
        spec = bit_features("bits", width) if rows.form == "bits" else numeric_features(width)
        step = max(1, _BATCH_BYTES // rows.row_bytes)
        step = -(-step // rows.chunk_rows) * rows.chunk_rows
        spans = [(n, min(n + step, len(rows))) for n in range(start, len(rows), step)]
        read = map if rows.in_memory else executor.map
        parts = (rows.part(*span) for span in spans)
        for span, block in zip(spans, read(RowSource.read_all, parts), strict=True):
            batch = Batch(rows.features or spec, block)
            if isinstance(rows, Dataset):
                batch.ids, batch.smiles = _text(rows.ids, span), _text(rows.smiles, span)
                has_gaps = rows.summary["read"] > len(rows)
                if batch.ids is None and has_gaps:  # the ids are the records' numbers
                    batch.ids = as_text(rows.ids.arrow(*span))
                for name, column in rows.columns.items():
                    if isinstance(column, StoredColumn):
                        batch.columns[name] = column.text.read(*span)
                    elif not self.is_one_of_several:
                        batch.columns[name] = column.arrow(*span)
                if rows.structures:
                    batch.changed, batch.digests = (one.read(*span) for one in rows.structures)
            yield batch


def _text(column: Column | None, span: tuple[int, int]) -> pa.Array | None:
    return column.text.read(*span) if isinstance(column, StoredColumn) else None


def _hash_object(value: object) -> str:
    digest = hashlib.sha256()
    try:
        digest.update(pickle.dumps(value, 5, buffer_callback=lambda b: digest.update(b.raw())))
    except (pickle.PicklingError, AttributeError, TypeError):
        return uuid.uuid4().hex  # never equal, so that its unfinished work is never resumed
    return digest.hexdigest()


def as_paths(data: object) -> list[PathLike] | None:
    """Return `data` as a list of paths, or None if it is anything else, such as SMILES."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if not (isinstance(data, list | tuple) and data):
        return None
    if any(isinstance(one, Dataset) for one in data[:8]):
        return [one.path if isinstance(one, Dataset) else one for one in data]
    first = data[0]
    if isinstance(first, str) and not any(smiles_atoms(str(one).strip()) for one in data[:8]):
        named = re.search(r"\.[A-Za-z]\w+$|://", first) or os.path.exists(first)
        return list(data) if named else None
    return list(data) if isinstance(first, os.PathLike) else None


def inputs_of(data: object, options: ReadOptions) -> list[Input]:
    """Return the inputs that `data` stands for, in order."""
    if isinstance(data, Input):
        return [data]
    data = objects.tidied(data)
    if (given := as_paths(data)) is not None:
        files = [file for path in given for file in listing.expand(path)]
        inputs = [one for file in files for one in _inputs_at(file, options)]
        labels = {file for one in inputs for file in label_files(one.name)}
        for one in inputs:
            if isinstance(one, RowsInput):
                one.is_one_of_several = len(inputs) > 1
        return [one for one in inputs if one.name not in labels]
    if isinstance(data, list | tuple) and not data:
        raise InputError("There is no input. Give at least one file.")
    frame = data if objects.column_names(data) else objects.as_table(data)
    if frame is not None:
        return [table_input(frame)]
    if objects.is_anndata(data):
        return [ObjectInput("the AnnData object", data, partial(anndata_batches, data))]
    if (options.transpose or options.n_bits) and hasattr(data, "dtype"):
        return [ObjectInput("the array", data, partial(array_batches, {"array": data}))]
    return [_as_they_are(objects.as_rows(data), options)]


def _as_they_are(rows: RowSource, options: ReadOptions) -> Input:
    """Return rows as an input, refusing the options that would have no effect on them."""
    source = RowsInput(rows)
    for name in ("columns", "label_columns", "id_column", "transpose"):
        if getattr(options, name):
            raise InputError(
                f"{flag(name)} has nothing to act on in {source.name}, whose columns are all "
                "features. Leave it out, or give a table with named columns."
            )
    return source


def _inputs_at(path: str, options: ReadOptions) -> list[Input]:
    if path.lower().endswith(".zip"):
        return [FileInput(f"{path}/{member}", path) for member in listing.zip_members(path)]
    if paths.is_file(path):
        return [FileInput(path)]
    as_stored = not (options.transpose or options.n_bits) and listing.is_zarr_array(path)
    if as_stored or stores.store_kind(path) or not listing.is_zarr(path):
        return [_as_they_are(open_dataset(path), options)]
    return [FileInput(path, suffix=".zarr")]
