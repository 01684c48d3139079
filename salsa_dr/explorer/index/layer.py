"""The map's own rows, or an overlay's, with all that has been prepared for them."""

import logging
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from salsa_dr.analysis.maps.external_coordinates import FeaturesAsCoordinates
from salsa_dr.analysis.maps.map_rows import MapRows, Piece
from salsa_dr.chemistry.properties import PROPERTIES
from salsa_dr.explorer.index.files import made_once, stamps
from salsa_dr.explorer.index.plane import Plane, stored_texts
from salsa_dr.explorer.index.values import ComputedValues, OrderedValues, SortedValues
from salsa_dr.explorer.jobs import SharedResults
from salsa_dr.explorer.links import link_rules
from salsa_dr.plots.coloring import Coloring
from salsa_dr.plots.scene import MOST_COMPUTED_ROWS
from salsa_dr.storage.cache import cache_folder
from salsa_dr.storage.dataset import TemporaryFolder

if TYPE_CHECKING:
    from salsa_dr.explorer.index.ids import IdIndex

log = logging.getLogger(__name__)

_LAYOUT_VERSION = 1  # of the files in the cache


class Layer:
    """Rows on the map. The page numbers them from `first`, after those of the layers before."""

    def __init__(self, placed: MapRows, first: int) -> None:
        self.placed, self.first = placed, first
        self.folder = self._cache_folder() or self._temporary_folder()
        self._planes = SharedResults[Plane](8)
        self._values = SharedResults[OrderedValues]()
        self._ids: SharedResults[IdIndex] = SharedResults()
        self._extent = SharedResults[np.ndarray]()

    def __len__(self) -> int:
        return len(self.placed)

    @cached_property
    def link_rules(self) -> list[dict[str, str]]:
        return link_rules(self.placed)

    def is_partial(self, name: str) -> bool:
        """Tell whether a column is computed, and the rows are too many to compute it for all."""
        return name in self.placed.computed and len(self) > MOST_COMPUTED_ROWS

    def can_compute(self, name: str) -> bool:
        """Tell whether a computed column is on offer. A series needs all the rows at once."""
        return name in PROPERTIES or len(self) <= MOST_COMPUTED_ROWS

    def plane(self, axes: tuple[int, ...]) -> Plane:
        folder = self.folder / "-".join(["axes", *map(str, axes)])
        return self._planes.get(axes, partial(Plane.of, self.placed, axes, folder))

    def values(self, axes: tuple[int, ...], coloring: Coloring) -> OrderedValues:
        """Return a column in the order of a plane."""
        kind: Callable[[Plane, Coloring], OrderedValues]
        kind = ComputedValues if self.is_partial(coloring.name) else SortedValues
        key = axes, coloring.name, coloring.classes
        return self._values.get(key, partial(kind, self.plane(axes), coloring))

    def ids(self) -> "IdIndex":
        from salsa_dr.explorer.index.ids import IdIndex

        folder = self.folder if self.placed.ids.paths else self._temporary_folder()
        return self._ids.get(None, partial(IdIndex, self.placed, folder))

    def extent(self) -> np.ndarray:
        """Return the least and the greatest coordinate on each of the map's axes."""
        return self._extent.get(None, self._measure)

    def _measure(self) -> np.ndarray:
        def write(path: Path) -> None:
            order = self.placed.spatial_order
            ends = order.bounds if order else np.array([*self.placed.map(_ends, title="Measuring")])
            np.save(path, np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)], np.float64))

        return np.asarray(np.load(made_once(self.folder / "extent.npy", write)))

    def _cache_folder(self) -> Path | None:
        """Return a lasting folder, if the coordinates lie in a store."""
        placed = self.placed
        owner = getattr(placed.read, "__self__", None)
        store = owner.rows.path if isinstance(owner, FeaturesAsCoordinates) else placed.store
        if store is None:
            return None
        texts = [path for column in stored_texts(placed).values() for path in column.paths]
        try:
            return cache_folder(
                "explorer", _LAYOUT_VERSION, placed.map_id, *stamps([store, *texts])
            )
        except OSError as error:
            log.warning("The map's index will not be kept, as there is no cache: %s.", error)
            return None

    def _temporary_folder(self) -> Path:
        if not hasattr(self, "_temporary"):
            self._temporary = TemporaryFolder()
        return Path(self._temporary.name)


def _ends(piece: Piece) -> np.ndarray:
    axes = np.ascontiguousarray(piece.coordinates.T)
    return np.array([axes.min(axis=1), axes.max(axis=1)])
