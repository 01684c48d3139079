"""Parquet tables. A block is a run of row groups."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.blocks import BlockReader, Recall, from_record, resumed
from salsa_dr.io.readers.files import open_bytes, partition_keys, suffix_of
from salsa_dr.io.readers.layout import ColumnRoles, choose_roles
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import SAMPLE_ROWS, TableSample
from salsa_dr.io.readers.tables import typed_batches

_FEWEST_ROWS = 16_384  # in a block, but for the last


def read(path: str, options: ReadOptions) -> BlockReader | None:
    """Open a Parquet file, or return None if it has no rows."""
    with _opened(path) as source:
        if not source.metadata.num_rows:
            return None
        blocks = _blocks(source.metadata)
        size = _FEWEST_ROWS if partition_keys(path) else SAMPLE_ROWS
        first = pa.Table.from_batches([next(source.iter_batches(size, use_threads=False))])
    keys = _PartitionKeys.of(path, options, first)
    roles = choose_roles(TableSample(keys.applied(first)), options)
    return _ParquetReader(path, options, roles, keys, blocks)


@contextmanager
def _opened(path: str) -> Iterator[parquet.ParquetFile]:
    """Open the file so that only a few pages of each column are held at a time."""
    with open_bytes(path) as file:
        plain = os.path.isfile(path) and path.endswith(suffix_of(path))
        yield parquet.ParquetFile(path if plain else file, buffer_size=2**16, pre_buffer=False)


def _blocks(metadata: parquet.FileMetaData) -> list[list[int]]:
    blocks: list[list[int]] = []
    n_rows = _FEWEST_ROWS
    for group in range(metadata.num_row_groups):
        if n_rows >= _FEWEST_ROWS:
            blocks.append([])
            n_rows = 0
        blocks[-1].append(group)
        n_rows += metadata.row_group(group).num_rows
    return blocks


@dataclass(frozen=True)
class _PartitionKeys:
    """Gives tables those partition keys that the user names, and no others.

    The others are to get no role, so they join the batches only after the roles are chosen.
    Polars also writes each key as a column of the file: those are the `copies`.
    """

    named: dict[str, str] = field(default_factory=dict)
    copies: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, path: str, options: ReadOptions, first: pa.Table) -> "_PartitionKeys":
        features = options.columns or (options.like or {}).get("columns") or ()
        roles = options.id_column, options.smiles_column
        asked = {naming.key(n) for n in (*features, *(options.label_columns or ()), *roles) if n}
        keys = cls()
        for key, value in partition_keys(path).items():
            is_asked, is_held = naming.key(key) in asked, key in first.column_names
            if is_asked and not is_held:
                keys.named[key] = value
            elif is_held and not is_asked and len(pc.unique(first[key])) == 1:
                keys.copies.append(key)
        return keys

    def applied(self, table: pa.Table) -> pa.Table:
        for key, value in self.named.items():
            table = table.append_column(key, pa.repeat(value, len(table)))
        return table.drop_columns(self.copies)


@dataclass(frozen=True)
class _ParquetReader(BlockReader):
    path: str
    options: ReadOptions
    roles: ColumnRoles
    keys: _PartitionKeys
    blocks: list[list[int]]

    @property
    def n_blocks(self) -> int:  # type: ignore[override]
        return len(self.blocks)

    def batches(self, numbers: range | None, recall: Recall) -> Iterator[Batch]:
        done = 0
        with _opened(self.path) as source:
            for number in numbers or range(self.n_blocks):
                read = partial(self._read, source, self.blocks[number], done)
                for batch in resumed(number, read, recall):
                    done += len(batch)
                    yield batch

    def _read(
        self, source: parquet.ParquetFile, groups: list[int], done: int, start: int
    ) -> Iterator[Batch]:
        size = 16_384 if source.metadata.num_columns <= 256 else 2048
        with closing(source.iter_batches(size, groups, use_threads=False)) as pieces:
            tables = (self.keys.applied(pa.Table.from_batches([one])) for one in pieces)
            yield from from_record(typed_batches(tables, self.options, self.roles, done), start)
