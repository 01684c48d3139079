"""Parquet tables."""

import os
from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa
from pyarrow import parquet

from salsa_dr.storage.readers.ahead import ahead
from salsa_dr.storage.readers.batches import Batch
from salsa_dr.storage.readers.files import open_bytes, suffix_of
from salsa_dr.storage.readers.options import Options
from salsa_dr.storage.readers.tables import typed_batches


def read(path: str, options: Options) -> Iterator[Batch]:
    """Yield the records of a Parquet file, holding only a few pages of each column at a time."""
    with open_bytes(path) as file:
        plain = os.path.isfile(path) and path.endswith(suffix_of(path))
        source = parquet.ParquetFile(path if plain else file, buffer_size=2**16, pre_buffer=False)
        size = 16_384 if source.metadata.num_columns <= 256 else 2048
        batches = source.iter_batches(size, use_threads=False)
        with closing(ahead(pa.Table.from_batches([one]) for one in batches)) as tables:
            yield from typed_batches(tables, options)
