"""Matrix Market files, alone or with the barcodes and features of a 10x Genomics folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.io.readers.arrays import array_batches
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import open_bytes, text_blocks
from salsa_dr.io.readers.groups import cell_batches
from salsa_dr.io.readers.options import ReadOptions

_IN_NUMBERS = b"0123456789+-.eE \t\n" + b"NaNnanInfinity"


def read(path: str, options: ReadOptions) -> Iterator[Batch]:
    """Yield the matrix's rows; or, where barcodes and features label it, a row for each barcode."""
    matrix = _matrix(path, options)
    labels = label_files(path)
    if not labels:
        yield from array_batches({"matrix": matrix}, options)
        return
    if len(labels) == 1:
        raise InputError(
            f"it needs both its barcodes and its features beside it, but has only {labels[0]}. "
            "Add the other file."
        )
    barcodes, features = (_lines(file, options) for file in labels)
    if matrix.shape == (len(features), len(barcodes)):
        matrix = matrix.T
    elif matrix.shape != (len(barcodes), len(features)):
        raise InputError(
            f"its shape is {matrix.shape}, but {len(features):,} features and {len(barcodes):,} "
            "barcodes lie beside it. Are the three files whole, and of one run?"
        )
    # A feature's line holds its id, then its name if it has one, then its type.
    names = [fields[:2][-1] for fields in features]
    ids = np.array([fields[0] for fields in barcodes], object)
    yield from cell_batches(matrix, {"id": ids}, names, replace(options, array=None))


def _matrix(path: str, options: ReadOptions) -> np.ndarray | sparse.coo_array:
    """Have SciPy read a plain copy of the file.

    Given a damaged stream instead of a path, SciPy aborts the process. It also stops reading a
    value at the first character that does not fit, so that 1,5, or 1.5 among integers, would be 1.
    """
    from scipy.io import mmread

    with TemporaryDirectory() as folder, open(f"{folder}/copy.mtx", "wb") as copy:
        for block in text_blocks(path, options.encoding):
            values = (re.sub(r"(?m)^\s*%.*", "", block) if "%" in block else block).encode()
            if stray := values.translate(None, _IN_NUMBERS):
                raise InputError(
                    f"it holds {stray.decode()[0]!r}, but a Matrix Market file has only plain "
                    "numbers, such as 1.5, below its comments. Correct it, or its ending."
                )
            if not copy.tell():
                block = re.sub(r"(?i)\A(%.* )integer", r"\1real", block)
            copy.write(block.encode())
        copy.write(b"\n")
        copy.flush()
        return mmread(copy.name, spmatrix=False)


def label_files(path: str) -> list[str]:
    """Return the files of barcodes and of features that lie beside a matrix, in that order.

    They start as it does: x_matrix.mtx has x_barcodes.tsv, and x.mtx has x.barcodes.tsv.
    """
    start, is_matrix = re.subn(r"(matrix\.|(?<=\.))mtx(\.\w+)?$", "", path)
    if not is_matrix:
        return []
    found = (_first_present(start, ["barcodes"]), _first_present(start, ["features", "genes"]))
    return [file for file in found if file]


def _first_present(start: str, names: list[str]) -> str | None:
    for name in names:
        for ending in (".tsv", ".tsv.gz", ".txt", ".txt.gz"):
            file = start + name + ending
            with suppress(FileNotFoundError, KeyError), open_bytes(file):  # KeyError in a zip
                return file
    return None


def _lines(path: str, options: ReadOptions) -> list[list[str]]:
    blocks = text_blocks(path, options.encoding)
    return [line.split("\t") for block in blocks for line in block.splitlines() if line]
