"""Choosing the reader for a file, and saying what is wrong with one that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import pyarrow as pa

from salsa_dr.errors import InputError, StoreError
from salsa_dr.io.readers import signatures
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import open_bytes, suffix_of
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.partitions import partition_keys

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
HDF5 = (".h5", ".hdf5", ".hdf", ".h5ad")
MATRIX_MARKET = (".mtx", ".mm")
ARRAYS = (".npy", ".npz", ".mat", ".zarr", *HDF5, *MATRIX_MARKET)
# Readers are imported on first use: most bring a library with them. Any other ending is text.
_READERS = {
    (".sdf", ".sd", ".mol"): ("sdf", "read"),
    (".fps",): ("fps", "read"),
    (".ts",): ("series", "read"),
    PARQUET: ("parquet", "read"),
    WORKBOOKS: ("excel", "read"),
    (".npy",): ("arrays", "read_npy"),
    (".npz",): ("arrays", "read_npz"),
    (".mat",): ("matlab", "read"),
    MATRIX_MARKET: ("matrix_market", "read"),
    HDF5: ("groups", "read_hdf5"),
    (".zarr",): ("groups", "read_zarr"),
}
_NAMED_FORMATS = {".csv", ".tsv", ".smi"}.union(*_READERS)


def read_file(path: str, options: ReadOptions, suffix: str | None = None) -> Iterator[Batch]:
    """Yield a file's records, with a column for each folder above it that is named key=value."""
    with reading(path, options, "the file ending of its format"):
        suffix = suffix or _format_of(path)
        module, name = next((r for s, r in _READERS.items() if suffix in s), ("text", "read"))
        reader = getattr(import_module(f"{__package__}.{module}"), name)
        keys = partition_keys(path)
        for batch in reader(path, options):
            for key, value in keys.items():
                if key not in (*batch.roles.values(), *(batch.spec.get("columns") or ())):
                    batch.columns.setdefault(key, pa.repeat(value, len(batch)))
            yield batch


def _format_of(path: str) -> str:
    """Return the ending of a file's format. Hive gives Parquet none, and Matrix Market is text."""
    suffix = suffix_of(path)
    if suffix in _NAMED_FORMATS:
        return suffix
    found = signatures.identify(_first_bytes(path))
    return found.endings[0] if found in (signatures.PARQUET, signatures.MATRIX_MARKET) else suffix


def _first_bytes(path: str) -> bytes:
    with open_bytes(path) as file:
        return file.read(signatures.LENGTH)


@contextmanager
def reading(path: str, options: ReadOptions, if_not_text: str) -> Iterator[None]:
    """Turn every failure to read a file into an `InputError` that names it."""
    try:
        yield
    except (StoreError, MemoryError, ImportError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = _other_format(path) or _cause(error, path, options, if_not_text)
        raise InputError(cause) from (None if isinstance(error, InputError) else error)


def _other_format(path: str) -> str | None:
    """Say what a file is, if its first bytes show that it is not what its ending says."""
    start, suffix = b"", suffix_of(path)
    with suppress(Exception):  # the failure that led here is then the one to report
        start = _first_bytes(path)
    found = signatures.identify(start)
    if found and suffix not in found.endings:
        return f"{path} is {found.name}. {found.remedy}"
    taken_for_text = suffix not in {".bin"}.union(*_READERS)  # .bin may be a damds matrix
    if taken_for_text and not found and signatures.is_binary(start):
        return f"{path} is a binary file of a format that is not read. {signatures.EXPORT}"
    return None


def _cause(error: Exception, path: str, options: ReadOptions, if_not_text: str) -> str:
    if isinstance(error, InputError):
        return str(error) if path in str(error) else f"{path}: {error}"
    if isinstance(error, UnicodeError):
        return (
            f"{path} is not {options.encoding or 'UTF-8'} text. Give its --encoding, such as "
            f"cp1252 or utf-16, or {if_not_text}."
        )
    if isinstance(error, EOFError):
        return f"{path} is truncated. Download or write it again."
    if isinstance(error, PermissionError | FileNotFoundError):
        return f"Cannot open {path}: {error}. Check its permissions, and where a link points."
    return f"Cannot read {path}: {error}. Is it damaged, truncated or of another format?"
