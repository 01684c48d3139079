"""A column's numbers or class numbers, in a plane's order."""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.maps.map_rows import Piece
from salsa_dr.chemistry.properties import compute_properties
from salsa_dr.explorer.index.files import ArrayFile, made_once, stamps, write_permuted
from salsa_dr.explorer.index.plane import Plane
from salsa_dr.plots.coloring import Coloring
from salsa_dr.storage.dataset import TemporaryFolder

_MOST_KEPT_CELLS = 2_000_000


class OrderedValues(Protocol):
    """Gives records with a "value", which is NaN where it is missing, and a "relation".

    Attributes
    ----------
    folder : for what is prepared from these values; None if they are computed as they are read
    """

    folder: Path | None

    def read(self, chunk: int, places: np.ndarray) -> np.ndarray: ...


def record_type(coloring: Coloring) -> np.dtype:
    value = np.float32 if coloring.classes else np.float64
    return np.dtype([("value", value), ("relation", np.int8)])


def encoded(coloring: Coloring, cells: pa.Array) -> np.ndarray:
    """Return some cells as records."""
    records = np.empty(len(cells), record_type(coloring))
    records["value"], records["relation"], _ = coloring.encode(cells)
    return records


class SortedValues:
    """A whole column, sorted into a file. That of a stored column stays in the plane's folder."""

    def __init__(self, plane: Plane, coloring: Coloring) -> None:
        self._plane, self._coloring = plane, coloring
        self._column = plane.placed.qualified(coloring.name)
        self.folder: Path | None
        if self._column.paths:
            key = repr((coloring.name, coloring.classes, stamps(self._column.paths)))
            self.folder = plane.folder / hashlib.sha256(key.encode()).hexdigest()[:32]
        else:
            self._temporary = TemporaryFolder()
            self.folder = Path(self._temporary.name)
        dtype = record_type(coloring)
        write = partial(write_permuted, pieces=self._pieces(), dtype=dtype)
        self._file = ArrayFile(made_once(self.folder / "values", write), dtype)

    def read(self, chunk: int, places: np.ndarray) -> np.ndarray:
        return self._file.read(*self._plane.span(chunk)).take(places)

    def _pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        name = self._coloring.name
        encode = partial(self._encode, self._plane.entries())
        yield from self._plane.placed.map(
            encode, {name: self._column}, f"Reading {name}", with_coordinates=False
        )

    def _encode(self, entries: ArrayFile, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        records = encoded(self._coloring, piece.cells[self._coloring.name])
        return entries.read(piece.first_row, piece.first_row + len(records)), records


class ComputedValues:
    """A property of molecules, which is computed only for the rows that are read."""

    folder: Path | None = None

    def __init__(self, plane: Plane, coloring: Coloring) -> None:
        self._plane, self._coloring = plane, coloring
        self._known: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # sorted places, and records
        self._n_known = 0

    def read(self, chunk: int, places: np.ndarray) -> np.ndarray:
        nothing = np.empty(0, np.uint16), np.empty(0, record_type(self._coloring))
        known, records = self._known.get(chunk, nothing)
        if len(new := np.setdiff1d(places, known)):
            name = self._coloring.name
            smiles = self._plane.texts("smiles", chunk, new).to_pylist()
            computed = encoded(self._coloring, compute_properties(smiles, [name])[name])
            known = np.append(known, new.astype(np.uint16))
            order = np.argsort(known)
            known, records = known[order], np.append(records, computed)[order]
            self._n_known += len(new)
            if self._n_known > _MOST_KEPT_CELLS:
                self._known, self._n_known = {}, len(known)
            self._known[chunk] = known, records
        return records.take(known.searchsorted(places))
