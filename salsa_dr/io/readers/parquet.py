"""Parquet tables."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.ahead import ahead
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import open_bytes, partition_keys, suffix_of
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.tables import typed_batches


def read(path: str, options: ReadOptions) -> Iterator[Batch]:
    """Yield the records of a Parquet file, holding only a few pages of each column at a time."""
    with open_bytes(path) as file:
        plain = os.path.isfile(path) and path.endswith(suffix_of(path))
        source = parquet.ParquetFile(path if plain else file, buffer_size=2**16, pre_buffer=False)
        size = 16_384 if source.metadata.num_columns <= 256 else 2048
        batches = source.iter_batches(size, use_threads=False)
        with closing(ahead(pa.Table.from_batches([one]) for one in batches)) as tables:
            yield from typed_batches(_with_named_keys(tables, path, options), options)


def _with_named_keys(
    tables: Iterable[pa.Table], path: str, options: ReadOptions
) -> Iterator[pa.Table]:
    """Give the tables those partition keys that the user names, and no others.

    The others are to get no role, so they join the batches only after the roles are chosen.
    Polars also writes each key as a column of the file.
    """
    keys = partition_keys(path)
    features = options.columns or (options.like or {}).get("columns") or ()
    asked = [*features, *(options.label_columns or ()), options.id_column, options.smiles_column]
    named = {naming.key(name) for name in asked if name} if keys else set()
    copies = None
    for table in filter(len, tables):
        held = [key for key in keys if key in table.column_names]
        if copies is None:
            copies = [key for key in held if len(pc.unique(table[key])) == 1]
        for key, value in keys.items():
            if naming.key(key) in named and key not in held:
                table = table.append_column(key, pa.repeat(value, len(table)))
            elif naming.key(key) not in named and key in copies:
                table = table.drop_columns(key)
        yield table
