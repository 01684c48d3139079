"""Choosing the reader for a file, and saying what is wrong with one that cannot be read."""

from collections.abc import Iterator
from importlib import import_module

from salsa_dr.errors import InputError, StoreError
from salsa_dr.storage.readers.batches import Batch
from salsa_dr.storage.readers.files import suffix_of
from salsa_dr.storage.readers.options import Options

# Readers are imported on first use: most bring a library with them. Any other ending is text.
_READERS = {
    (".sdf", ".sd", ".mol"): ("sdf", "read"),
    (".fps",): ("fps", "read"),
    (".ts",): ("series", "read"),
    (".parquet", ".pq"): ("parquet", "read"),
    (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"): ("excel", "read"),
    (".npy",): ("arrays", "read_npy"),
    (".npz",): ("arrays", "read_npz"),
    (".mat",): ("arrays", "read_mat"),
    (".h5", ".hdf5", ".hdf"): ("arrays", "read_hdf5"),
    (".zarr",): ("arrays", "read_zarr"),
}


def read_file(path: str, options: Options, suffix: str | None = None) -> Iterator[Batch]:
    """Yield a file's records. Every failure to read it becomes an `InputError` that names it."""
    suffix = suffix or suffix_of(path)
    module, name = next((r for s, r in _READERS.items() if suffix in s), ("text", "read"))
    reader = getattr(import_module(f"{__package__}.{module}"), name)
    try:
        yield from reader(path, options)
    except (StoreError, MemoryError, ImportError):
        raise
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {options.encoding or 'UTF-8'} text. Give its --encoding, such as "
            "cp1252 or utf-16, or the file ending of its format."
        ) from None
    except EOFError:
        raise InputError(f"{path} is truncated. Download or write it again.") from None
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(
            f"Cannot read {path}: {error}. Is it damaged, truncated or of another format?"
        ) from error
