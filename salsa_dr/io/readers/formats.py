"""Choosing the reader for a file, and saying what is wrong with one that cannot be read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import NamedTuple

import pyarrow as pa

from salsa_dr.errors import InputError, StoreError
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.blocks import BlockReader, OneBlock, Recall, TextReader, nothing_saved
from salsa_dr.io.readers.files import open_bytes, partition_keys, suffix_of
from salsa_dr.io.readers.options import ReadOptions

_SIGNATURE_BYTES = 1024
_IF_NOT_TEXT = "the file ending of its format"
_EXPORT = "Export its data as CSV, Parquet, SDF or .npy."
_UNPACK = "Unpack it, and give the files or their folder."

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
HDF5 = (".h5", ".hdf5", ".hdf", ".h5ad")
MATRIX_MARKET = (".mtx", ".mm")
ARRAYS = (".npy", ".npz", ".mat", ".zarr", *HDF5, *MATRIX_MARKET)
# Readers are imported on first use: most bring a library with them. Any other ending is text.
# Each returns a `BlockReader`, the batches of a file that cannot be cut, or None for an empty one.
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


class FileFormat(NamedTuple):
    """A format, the pattern that its files start with, and the endings under which it is read."""

    name: str
    start: bytes
    remedy: str = _EXPORT
    endings: tuple[str, ...] = ()


def _readable(name: str, start: bytes, *endings: str) -> FileFormat:
    return FileFormat(name, start, f"Give it the ending {endings[0]}.", endings)


_PARQUET_FILE = _readable("a Parquet file", rb"PAR1[\x00-\x1f]", *PARQUET)
_MATRIX_MARKET_FILE = _readable("a Matrix Market file", rb"%%MatrixMarket", *MATRIX_MARKET)
_FORMATS = (
    _PARQUET_FILE,
    _MATRIX_MARKET_FILE,
    _readable("a NumPy array", rb"\x93NUMPY", ".npy"),
    _readable("a MATLAB file", rb"MATLAB \d\.\d MAT-file", ".mat"),
    _readable("compressed with gzip", rb"\x1f\x8b", ".gz"),
    _readable("compressed with bzip2", rb"BZh\d1AY", ".bz2"),
    _readable("compressed with xz", rb"\xfd7zXZ", ".xz"),
    _readable("compressed with Zstandard", rb"\x28\xb5\x2f\xfd", ".zst"),
    FileFormat(
        "an HDF5 file",
        rb"\x89HDF",
        "Give it the ending .h5, or convert a Loom or Seurat file to .h5ad.",
        (*HDF5, ".mat"),
    ),
    FileFormat(
        "a zip archive, or a format built on one",
        rb"PK\x03\x04",
        "Give it its own ending, if that is .zip, .xlsx or .npz; else export its data.",
        (".npz", ".xlsx", ".xlsm", ".xlsb", ".ods"),
    ),
    FileFormat(
        "an older Microsoft Office file",
        rb"\xd0\xcf\x11\xe0",
        "If it is a workbook, remove any password and give it the ending .xls.",
        (".xls",),
    ),
    FileFormat("a tar archive", rb".{257}ustar[\x00 ]", _UNPACK),
    FileFormat("a 7z or RAR archive", rb"7z\xbc\xaf|Rar!\x1a", _UNPACK),
    FileFormat("a Python pickle, which could run code if it were opened", rb"\x80[\x02-\x05]"),
    FileFormat("an R data file", rb"(RDX\d\n)?X\n\x00\x00\x00"),
    FileFormat("an Arrow or Feather file", rb"ARROW1\x00|FEA1\x00"),
    FileFormat("an ORC or Avro file", rb"ORC[\x00-\x1f]|Obj\x01"),
    FileFormat("an SQLite or DuckDB database", rb"SQLite format 3|.{8}DUCK[^\n]\x00"),
    FileFormat("a NetCDF 3 file", rb"CDF[\x01\x02\x05]"),
    FileFormat("a flow cytometry (FCS) file", rb"FCS\d\.\d    "),
    FileFormat("an SPSS or Stata file", rb"\$FL[23]@|<stata_dta>"),
    FileFormat("a ChemDraw drawing", rb"VjCD0100", "Save the structures as SDF or SMILES."),
    FileFormat("a PDF document", rb"%PDF-", "Give only files of data."),
    FileFormat(
        "a picture", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00", "Give only files of data."
    ),
)


def _identify(start: bytes) -> FileFormat | None:
    """Return the format of the file that starts with these bytes, if it is a known one."""
    return next((one for one in _FORMATS if re.match(one.start, start, re.DOTALL)), None)


def _is_binary(start: bytes) -> bool:
    """Whether the bytes hold control codes that text has in no encoding. UTF-16 has NULs."""
    utf_16 = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    return not utf_16 and bool(re.search(rb"[\x01-\x08\x0e-\x19]|\x00{4}", start))


@dataclass(frozen=True)
class OpenFile:
    """A file with the reader of its format. Every failure is an `InputError` that names it."""

    path: str
    options: ReadOptions
    reader: BlockReader

    def batches(
        self, numbers: range | None = None, recall: Recall = nothing_saved
    ) -> Iterator[Batch]:
        """Yield the records of some blocks, with a column for each folder named key=value."""
        with reading(self.path, self.options, _IF_NOT_TEXT):
            keys = partition_keys(self.path)
            for batch in self.reader.batches(numbers, recall):
                for key, value in keys.items():
                    if key not in (*batch.roles.values(), *(batch.spec.get("columns") or ())):
                        batch.columns.setdefault(key, pa.repeat(value, len(batch)))
                yield batch

    def deal(self) -> Iterator["OpenFile"]:
        """Read a stream of text in order, and yield each block as a file that holds its bytes."""
        assert isinstance(self.reader, TextReader)
        with reading(self.path, self.options, _IF_NOT_TEXT):
            for reader in self.reader.deal():
                yield replace(self, reader=reader)


def open_file(path: str, options: ReadOptions, suffix: str | None = None) -> OpenFile:
    """Choose a file's reader. `suffix` names the format if the file's ending does not."""
    with reading(path, options, _IF_NOT_TEXT):
        suffix = suffix or _format_of(path)
        suited = (reader for endings, reader in _READERS.items() if suffix in endings)
        module, name = next(suited, ("text", "read"))
        found = getattr(import_module(f"{__package__}.{module}"), name)(path, options)
    reader = found if isinstance(found, BlockReader) else OneBlock(iter(found or ()))
    return OpenFile(path, options, reader)


def read_file(path: str, options: ReadOptions) -> Iterator[Batch]:
    """Yield all of a file's records."""
    yield from open_file(path, options).batches()


def _format_of(path: str) -> str:
    """Return the ending of a file's format. Hive gives Parquet none, and Matrix Market is text."""
    suffix = suffix_of(path)
    if suffix in _NAMED_FORMATS:
        return suffix
    found = _identify(_first_bytes(path))
    return found.endings[0] if found in (_PARQUET_FILE, _MATRIX_MARKET_FILE) else suffix


def _first_bytes(path: str) -> bytes:
    with open_bytes(path) as file:
        return file.read(_SIGNATURE_BYTES)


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
    found = _identify(start)
    if found and suffix not in found.endings:
        return f"{path} is {found.name}. {found.remedy}"
    taken_for_text = suffix not in {".bin"}.union(*_READERS)  # .bin may be a damds matrix
    if taken_for_text and not found and _is_binary(start):
        return f"{path} is a binary file of a format that is not read. {_EXPORT}"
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
