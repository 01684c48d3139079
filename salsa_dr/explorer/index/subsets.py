"""Some of a plane's rows, found a chunk at a time, so that they need never all be in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.maps.regions import Region
from salsa_dr.execution.selection import current_executor
from salsa_dr.explorer.index.plane import Plane
from salsa_dr.explorer.index.values import OrderedValues
from salsa_dr.storage.chunks import CHUNK_ROWS

Result = TypeVar("Result")

_MOST_SAMPLED_CHUNKS = 256


@dataclass(frozen=True)
class ValueTest:
    """A filter: `passes` is given records of the `values`, and returns a mask."""

    values: OrderedValues
    passes: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Subset:
    """The rows that meet all that is given.

    Attributes
    ----------
    box : the least x and y, and then the greatest
    region : in the plane's own two axes
    entries : sorted
    chunk_step, row_step : only every so many-th chunk is looked at, and row within it
    """

    plane: Plane
    box: tuple[float, ...] | None = None
    region: Region | None = None
    entries: np.ndarray | None = None
    tests: tuple[ValueTest, ...] = ()
    chunk_step: int = 1
    row_step: int = 1

    @cached_property
    def chunks(self) -> np.ndarray:
        """The numbers of the chunks that may hold any of the rows."""
        chunks = np.arange(0, len(self.plane.boxes), self.chunk_step)
        if self.box is not None:
            chunks = np.intersect1d(chunks, self.plane.chunks_in(self.box))
        if self.entries is not None:
            chunks = np.intersect1d(chunks, self.entries // CHUNK_ROWS)
        if self.region is not None:
            chunks = chunks[np.logical_or(*self._overlap)[chunks]]
        return chunks

    @cached_property
    def _overlap(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.region is not None
        return self.region.overlap(self.plane.boxes[:, :2], self.plane.boxes[:, 2:])

    @property
    def computes(self) -> bool:
        """Whether a filter computes a property for each row that it is given."""
        return any(test.values.folder is None for test in self.tests)

    def _holds_all_of(self, chunk: int) -> bool:
        """Tell whether all of a chunk's rows are sure to be members, without reading it."""
        narrowed = self.tests or self.entries is not None or self.row_step > 1
        return not narrowed and self._box_holds(chunk) and self._region_holds(chunk)

    def places(self, chunk: int) -> np.ndarray:
        """Return the members' places in a chunk, in order."""
        start, stop = self.plane.span(chunk)
        if self.entries is None:
            places = np.arange(0, stop - start, self.row_step)
        else:
            low, high = self.entries.searchsorted([start, stop])
            places = self.entries[low:high][:: self.row_step] - start
        if self.box is not None and not self._box_holds(chunk):
            x, y = self.plane.points(chunk)
            x0, y0, x1, y1 = self.box
            places = places[((x >= x0) & (x <= x1) & (y >= y0) & (y <= y1))[places]]
        if self.region is not None and not self._region_holds(chunk):
            places = places[self.region.contains(self.plane.points(chunk)[:, places].T)]
        for test in self.tests:
            if len(places):
                places = places[test.passes(test.values.read(chunk, places))]
        return places

    def _box_holds(self, chunk: int) -> bool:
        if self.box is None:
            return True
        own = self.plane.boxes[chunk]
        return bool((own[:2] >= self.box[:2]).all() and (own[2:] <= self.box[2:]).all())

    def _region_holds(self, chunk: int) -> bool:
        return self.region is None or bool(self._overlap[0][chunk])

    def scan(
        self,
        function: Callable[[int, np.ndarray], Result],
        title: str,
        chunks: np.ndarray | None = None,
    ) -> Iterator[Result]:
        """Yield `function(chunk, places)` for each chunk that has members, or for some."""

        def visit(chunk: int) -> list[Result]:
            places = self.places(chunk)
            return [function(chunk, places)] if len(places) else []

        chunks = self.chunks if chunks is None else chunks
        with current_executor() as executor, progress.task(title, len(chunks), "tiles") as task:
            for results in executor.map(visit, chunks.tolist()):
                yield from results
                task.advance()

    def rows(self) -> np.ndarray:
        """Return the members' sorted row numbers, in 32 bits."""

        def read(chunk: int, places: np.ndarray) -> np.ndarray:
            return self.plane.rows(chunk)[places].astype(np.uint32)

        rows = np.concatenate([np.empty(0, np.uint32), *self.scan(read, "Finding the rows")])
        rows.sort()
        return rows

    def measure(self) -> tuple[int, np.ndarray | None]:
        """Return the number of members, and the box around them if there are any."""

        def measured(chunk: int, places: np.ndarray) -> tuple[int, np.ndarray]:
            points = self.plane.points(chunk)[:, places]
            return len(places), np.append(points.min(axis=1), points.max(axis=1))

        whole = np.array([self._holds_all_of(chunk) for chunk in self.chunks], bool)
        parts = list(self.scan(measured, "Counting", self.chunks[~whole]))
        for chunk in self.chunks[whole]:
            start, stop = self.plane.span(chunk)
            parts.append((stop - start, self.plane.boxes[chunk]))
        return sum(count for count, _ in parts), box_around([box for _, box in parts])

    def without_computing(self) -> Self:
        """Return the rows that the filters on computed properties would be given."""
        return replace(self, tests=tuple(one for one in self.tests if one.values.folder))

    def thinned(self, count: int, most: int) -> Self:
        """Return an even sample of about `most` or fewer of the members, which number `count`.

        The steps are powers of two, so that the samples of nearby views share most of their rows.
        """
        step = _power_of_two(count / max(1, most))
        chunk_step = min(step, _power_of_two(len(self.chunks) / _MOST_SAMPLED_CHUNKS))
        return replace(self, chunk_step=chunk_step, row_step=step // chunk_step)


def _power_of_two(least: float) -> int:
    return 2 ** int(np.ceil(np.log2(max(1.0, least))))


def box_around(boxes: list[np.ndarray]) -> np.ndarray | None:
    """Return the box around some boxes, if there are any."""
    if not boxes:
        return None
    return np.append(np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:])
