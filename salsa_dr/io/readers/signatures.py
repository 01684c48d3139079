"""Telling a file's format from its first bytes, to say what a file is that cannot be read."""

import re
from typing import NamedTuple

LENGTH = 1024
EXPORT = "Export its data as CSV, Parquet, SDF or .npy."
_UNPACK = "Unpack it, and give the files or their folder."


class FileFormat(NamedTuple):
    """A format, the pattern that its files start with, and the endings under which it is read."""

    name: str
    start: bytes
    remedy: str = EXPORT
    endings: tuple[str, ...] = ()


def _readable(name: str, start: bytes, *endings: str) -> FileFormat:
    return FileFormat(name, start, f"Give it the ending {endings[0]}.", endings)


PARQUET = _readable("a Parquet file", rb"PAR1[\x00-\x1f]", ".parquet", ".pq")
MATRIX_MARKET = _readable("a Matrix Market file", rb"%%MatrixMarket", ".mtx", ".mm")
_FORMATS = (
    PARQUET,
    MATRIX_MARKET,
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
        (".h5", ".hdf5", ".hdf", ".h5ad", ".mat"),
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


def identify(start: bytes) -> FileFormat | None:
    """Return the format of the file that starts with these bytes, if it is a known one."""
    return next((one for one in _FORMATS if re.match(one.start, start, re.DOTALL)), None)


def is_binary(start: bytes) -> bool:
    """Whether the bytes hold control codes that text has in no encoding. UTF-16 has NULs."""
    utf_16 = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    return not utf_16 and bool(re.search(rb"[\x01-\x08\x0e-\x19]|\x00{4}", start))
