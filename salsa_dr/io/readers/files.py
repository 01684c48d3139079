"""Opening local and remote files as bytes or as lines of text, and what their paths say."""

import io
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO
from urllib.parse import unquote
from zipfile import ZipFile

import fsspec.compression
import fsspec.utils
import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.storage import paths

MAX_LINE = 2**21
MAX_COLUMNS = 100_000
LONG_LINE = f"a line is longer than the limit of {MAX_LINE:,} bytes. Is this a text table?"
_BLOCK = 2**20


def suffix_of(path: str) -> str:
    """Return the ending that names a file's format: ".csv" for "Data.CSV.gz"."""
    name = PurePosixPath(path.lower())
    return (name.with_suffix("") if fsspec.utils.infer_compression(name.name) else name).suffix


def is_compressed(path: str) -> bool:
    return bool(fsspec.utils.infer_compression(path.lower()))


def is_seekable(path: str, encoding: str | None) -> bool:
    """Tell whether text can be read from any place: it is UTF-8, and not packed in any way."""
    return not encoding and not is_compressed(path) and paths.exists(path)


@contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    """Open a file, or a member of an archive as "data.zip/member.csv", and decompress it."""
    inside = None if paths.exists(path) else re.fullmatch(r"(?i)(.+\.zip)/(.+)", path)
    filesystem, name = paths.locate(inside[1] if inside else path)
    with ExitStack() as stack:
        file = stack.enter_context(filesystem.open(name))
        if inside:
            file = stack.enter_context(ZipFile(file).open(inside[2]))
        if compression := fsspec.utils.infer_compression(path.lower()):
            file = stack.enter_context(fsspec.compression.compr[compression](file, mode="rb"))
        yield file


def text_blocks(path: str, encoding: str | None, size: int = _BLOCK) -> Generator[str, None, None]:
    """Yield a file's text in runs of whole lines, with every line end turned into "\\n"."""
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding or "utf-8-sig") as text:
        while block := text.read(size):
            rest = text.readline(MAX_LINE)
            if len(block) - block.rfind("\n") + len(rest) > MAX_LINE:
                raise InputError(LONG_LINE)
            yield block + rest


def partition_keys(path: str) -> dict[str, str]:
    """Return the columns that a file's folders give it, as text; a missing value is empty.

    These are Hive's partitions: a folder named key=value stands for a column of the files below it.
    """
    folders = [folder for folder in PurePosixPath(path).parent.parts if folder.find("=") > 0]
    if not folders:
        return {}
    from pyarrow import dataset

    keys = {}
    for folder in folders:
        name = unquote(folder.partition("=")[0])
        partitioning = dataset.HivePartitioning(pa.schema({name: pa.string()}))
        keys[name] = dataset.get_partition_keys(partitioning.parse(f"/{folder}/"))[name] or ""
    return keys
