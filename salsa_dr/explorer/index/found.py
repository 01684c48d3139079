"""The rows that a search has found so far, and where they lie."""

import threading
from typing import NamedTuple

import numpy as np

from salsa_dr import progress
from salsa_dr.explorer.index.plane import Plane, by_chunks


class Located(NamedTuple):
    """Some rows, with their entries in a plane and their points, (2, n_rows)."""

    rows: np.ndarray
    entries: np.ndarray
    points: np.ndarray

    @classmethod
    def of(cls, plane: Plane, rows: np.ndarray) -> "Located":
        """Look rows up. They come out in the plane's order."""
        entries = plane.entries().take(rows).astype(np.int64)
        order = np.argsort(entries)
        points = [np.empty((2, 0))]
        with progress.task("Finding the rows on the map", len(rows)) as task:
            for chunk, places in by_chunks(entries[order]):
                points.append(plane.points(chunk)[:, places])
                task.advance(len(places))
        return cls(rows[order], entries[order], np.hstack(points))


class Found:
    """Rows of each layer, in the order found. One thread may add to them while others read."""

    def __init__(self, n_layers: int) -> None:
        self._rows = [np.empty(0, np.int64)] * n_layers
        self._located: dict[Plane, Located] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return sum(map(len, self._rows))

    def rows(self, layer: int) -> np.ndarray:
        return self._rows[layer]

    def add(self, layer: int, rows: np.ndarray) -> None:
        with self._lock:
            self._rows[layer] = np.append(self._rows[layer], rows)

    def located(self, layer: int, plane: Plane) -> Located:
        """Return a layer's rows on one of its planes. Only those that are new are looked up."""
        rows = self._rows[layer]
        known = self._located.get(plane) or Located.of(plane, rows)
        if len(known.rows) < len(rows):
            new = Located.of(plane, rows[len(known.rows) :])
            known = Located(*map(np.hstack, zip(known, new, strict=True)))
        self._located[plane] = known
        return known
