"""Cutting a map into tiles, as ranges along a Z-shaped curve that fills it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from salsa_dr.execution.shuffle import Bin, Columns
from salsa_dr.storage.serialization import storable

_KEY_BITS = 30
_UNCOUNTED_BITS = 10  # the last of a key, which a census ignores
_EXTENT = 1.25  # of the curve along each axis; a map reaches a little beyond its nodes


@dataclass(frozen=True)
class Square:
    """The part of any map that the curve is to fill. By default, it is that of an atlas."""

    corner: float | tuple[float, ...] = -_EXTENT
    side: float = 2 * _EXTENT

    def onto_curve(self, points: np.ndarray) -> np.ndarray:
        """Return points in the frame that `z_order` takes."""
        shares = (points.astype(np.float64) - np.asarray(self.corner)) / self.side
        return np.asarray((2 * shares - 1) * _EXTENT)


def z_order(points: np.ndarray) -> np.ndarray:
    """Return the points' keys along the curve. Keys that begin alike lie in one box."""
    n_axes = points.shape[1]
    depth = _KEY_BITS // n_axes
    shares = (points.astype(np.float64) / _EXTENT + 1) / 2
    steps = (shares * 2**depth).clip(0, 2**depth - 1).astype(np.uint32)
    keys = np.zeros(len(points), np.uint32)
    for axis, along in enumerate(np.ascontiguousarray(steps.T)):
        for bit in range(depth):
            keys |= (along >> bit & 1) << (bit * n_axes + axis)
    return keys


def cut(keys: np.ndarray, counts: np.ndarray, most: float) -> np.ndarray:
    """Return the first key of each tile, halving boxes until none holds over `most`.

    The `keys` are sorted, and each stands for a count. Every tile holds a key, and none is parted.
    """
    totals = np.append(0, np.cumsum(counts))

    def starts(first: int, last: int, low: int, size: int) -> Iterator[int]:
        if first == last:
            return
        if totals[last] - totals[first] <= most or keys[first] == keys[last - 1]:
            yield low
            return
        half = size // 2
        middle = first + int(keys[first:last].searchsorted(np.uint32(low + half)))
        yield from starts(first, middle, low, half)
        yield from starts(middle, last, low + half, half)

    return np.fromiter(starts(0, len(keys), 0, 1 << _KEY_BITS), np.uint32)


def census_of(points: np.ndarray) -> Columns:
    """Count the points in each small box along the curve."""
    boxes, counts = np.unique(z_order(points) >> _UNCOUNTED_BITS, return_counts=True)
    return {"box": boxes, "count": counts}


def cut_censuses(censuses: Iterable[Bin], most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first key of each tile of the points that were counted, and the tile's size."""
    counts = np.zeros(1 << (_KEY_BITS - _UNCOUNTED_BITS), np.int64)
    for census in map(Bin.read, censuses):
        counts[census["box"]] += census["count"]
    boxes = np.flatnonzero(counts).astype(np.uint32)
    starts = cut(boxes << _UNCOUNTED_BITS, counts[boxes], most)
    return starts, np.add.reduceat(counts, starts >> _UNCOUNTED_BITS)


def tile_numbers(starts: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the tile of each of the points that `cut` was given the keys of."""
    return starts.searchsorted(z_order(points), "right") - 1


@storable("Box")
@dataclass(frozen=True)
class Box:
    """The corners of a box, or of several with a row for each."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray) -> "Box":
        axes = np.ascontiguousarray(points.T)
        return cls(axes.min(axis=1), axes.max(axis=1))

    @classmethod
    def stacked(cls, boxes: list["Box"]) -> "Box":
        return cls(np.array([box.low for box in boxes]), np.array([box.high for box in boxes]))

    def __getitem__(self, number: int) -> "Box":
        return Box(self.low[number], self.high[number])

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """Return how far each point lies outside the box, along the axis where that is most."""
        gaps = np.full(len(points), -np.inf, np.float32)
        for along, low, high in zip(points.T, self.low, self.high, strict=True):
            gaps = np.maximum(gaps, np.maximum(low - along, along - high))
        return gaps

    def near(self, other: "Box", margin: float) -> np.ndarray:
        """Return the numbers of the boxes within `margin` of another box, the nearest first."""
        gaps = np.maximum(self.low - other.high, other.low - self.high).max(axis=1)
        return np.argsort(gaps, kind="stable")[: np.count_nonzero(gaps <= margin)]
