"""A map's rows in the order of a curve that fills the map, so that a region takes few reads."""

from functools import cached_property

import numpy as np

from salsa_dr.storage import paths
from salsa_dr.storage.chunks import ChunkedArray
from salsa_dr.storage.records import Records

GROUP = "order"


class SpatialOrder(Records):
    """The group "order" of a map. Its `ids` and `smiles` are in its own order.

    The array "row" gives each entry's row in the map, and "embedding" its coordinates. "bounds",
    (n_chunks, 2, n_axes), has the least and greatest coordinates in each chunk of these arrays.
    """

    @classmethod
    def of(cls, map_path: str) -> "SpatialOrder | None":
        """Return the spatial order of a saved map, if it has one."""
        path = f"{map_path}/{GROUP}"
        return cls(path) if paths.exists(f"{path}/zarr.json") else None

    @cached_property
    def rows(self) -> ChunkedArray:
        return ChunkedArray(f"{self.path}/row")

    @cached_property
    def embedding(self) -> ChunkedArray:
        return ChunkedArray(f"{self.path}/embedding")

    @cached_property
    def bounds(self) -> np.ndarray:
        array = ChunkedArray(f"{self.path}/bounds")
        return np.asarray(array.read(0, array.shape[0]))

    def spans(self, low: np.ndarray, high: np.ndarray) -> list[tuple[int, int]]:
        """Return the range of entries in each chunk that reaches into a box."""
        overlaps = (self.bounds[:, 0] <= high) & (self.bounds[:, 1] >= low)
        size, n_rows = self.rows.chunk_rows, self.rows.shape[0]
        starts = (np.flatnonzero(overlaps.all(axis=1)) * size).tolist()
        return [(start, min(start + size, n_rows)) for start in starts]

    def read(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the coordinates of a range of entries."""
        return self.rows.read(start, stop), self.embedding.read(start, stop)
