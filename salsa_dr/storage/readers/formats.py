"""Choosing the reader for a file, and saying what is wrong with one that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from salsa_dr.errors import InputError, StoreError
from salsa_dr.storage.readers.batches import Batch
from salsa_dr.storage.readers.files import suffix_of
from salsa_dr.storage.readers.options import Options

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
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
    (".h5", ".hdf5", ".hdf"): ("arrays", "read_hdf5"),
    (".zarr",): ("arrays", "read_zarr"),
}


def read_file(path: str, options: Options, suffix: str | None = None) -> Iterator[Batch]:
    """Yield a file's records."""
    suffix = suffix or suffix_of(path)
    module, name = next((r for s, r in _READERS.items() if suffix in s), ("text", "read"))
    reader = getattr(import_module(f"{__package__}.{module}"), name)
    with reading(path, options, "the file ending of its format"):
        yield from reader(path, options)


@contextmanager
def reading(path: str, options: Options, if_not_text: str) -> Iterator[None]:
    """Turn every failure to read a file into an `InputError` that names it."""
    try:
        yield
    except (StoreError, MemoryError, ImportError):
        raise
    except InputError as error:
        raise InputError(str(error) if path in str(error) else f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {options.encoding or 'UTF-8'} text. Give its --encoding, such as "
            f"cp1252 or utf-16, or {if_not_text}."
        ) from None
    except EOFError:
        raise InputError(f"{path} is truncated. Download or write it again.") from None
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(
            f"Cannot read {path}: {error}. Is it damaged, truncated or of another format?"
        ) from error
