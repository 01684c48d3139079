"""A region of a map: polygons in its coordinates, as the page's lasso saves them."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from salsa_dr.analysis.arguments import is_path
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.storage import paths
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.spatial_order import SpatialOrder

# A file that the lasso saved, its JSON, or the corners of one polygon.
RegionLike: TypeAlias = PathLike | Mapping[str, object] | ArrayLike

VERSION = 2  # which added the filters
_EDGES_AT_A_TIME = 256
_REMEDY = "Save one with the lasso of the page that `salsa-dr plot -o map.html` writes."


@dataclass(frozen=True)
class Region:
    """The rows inside any of `polygons`, each (n_vertices, 2), by the even-odd rule.

    Rows on an edge count too: a GTM stacks many at exactly -1 and 1.

    `axes` are the coordinates that the vertices are in. With one axis, a polygon is an interval.
    `filters` is the JSON of those that were on when it was saved, which `select` applies too.
    """

    polygons: tuple[np.ndarray, ...]
    axes: tuple[int, ...] = (0, 1)
    map_id: str | None = None
    filters: tuple[Mapping[str, object], ...] = ()

    def contains(self, coordinates: np.ndarray) -> np.ndarray:
        """Return which of the rows, (n_rows, n_components), are inside."""
        columns = [np.asarray(coordinates[:, axis], np.float64) for axis in self.axes]
        inside = np.zeros(len(coordinates), bool)
        for polygon in self.polygons:
            boxed = ~inside
            for values, ends in zip(columns, polygon.T, strict=True):
                boxed &= (values >= ends.min()) & (values <= ends.max())
            near = np.flatnonzero(boxed)
            inside[near] = len(columns) == 1 or _encloses(polygon, *(c[near] for c in columns))
        return inside

    def overlap(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which boxes lie wholly inside, and which others may lie partly inside.

        `low` and `high` are their corners, (n_boxes, n_components).
        """
        crossed = np.zeros(len(low), bool)
        for polygon in self.polygons:
            edges = np.stack([polygon, np.roll(polygon, -1, axis=0)])
            least, greatest = edges.min(axis=0), edges.max(axis=0)
            for first in range(0, len(polygon), _EDGES_AT_A_TIME):
                some, meets = slice(first, first + _EDGES_AT_A_TIME), np.True_
                for n, axis in enumerate(self.axes):
                    meets = meets & (least[some, n, None] <= high[:, axis])
                    meets = meets & (greatest[some, n, None] >= low[:, axis])
                crossed |= meets.any(axis=0)
        return self.contains(low) & ~crossed, crossed

    def rows_in(self, executor: Executor, order: SpatialOrder) -> np.ndarray:
        """Return the sorted numbers of the rows inside, from only the chunks that reach in."""
        corners, axes = np.concatenate(self.polygons), list(self.axes)
        high = np.full(order.bounds.shape[2], np.inf)
        low = -high
        low[axes], high[axes] = corners.min(axis=0), corners.max(axis=0)
        found = executor.on_driver.map(partial(self._rows_in_span, order), order.spans(low, high))
        return np.sort(np.concatenate([np.empty(0, np.int64), *found]))

    def _rows_in_span(self, order: SpatialOrder, span: tuple[int, int]) -> np.ndarray:
        rows, coordinates = order.read(*span)
        return rows[self.contains(coordinates)]

    def require_on(self, placed: MapRows) -> None:
        """Refuse rows whose coordinates are those of another map."""
        if max(self.axes) >= len(placed.axes):
            raise InputError(
                f"The region uses axis {max(self.axes) + 1}, but this map has "
                f"{len(placed.axes)}. Draw the region on this map."
            )
        if self.map_id and placed.map_id and self.map_id != placed.map_id:
            raise InputError(
                "The region was drawn on another map, where its coordinates mean other rows. "
                "Draw it on this map, or place these rows on that one with transform."
            )


def _encloses(polygon: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Count the edges to the right of each point. The page's script does the same arithmetic."""
    order = np.argsort(y)  # so that an edge meets only the points at its own height
    x, y = x[order], y[order]
    odd, on_edge = np.zeros((2, len(x)), bool)
    edges = np.stack([polygon, np.roll(polygon, -1, axis=0)], axis=1)
    bottoms, tops = np.sort(edges[:, :, 1], axis=1).T
    lows, highs = np.searchsorted(y, [bottoms, tops])
    ends = np.asarray(y.searchsorted(tops, "right"))
    for n in np.flatnonzero(ends > lows):
        (x0, y0), (x1, y1) = edges[n]
        low, high, level = lows[n], highs[n], slice(lows[n], ends[n])
        if y0 == y1:
            on_edge[level] |= (min(x0, x1) <= x[level]) & (x[level] <= max(x0, x1))
        else:
            crossings = x0 + (y[level] - y0) * (x1 - x0) / (y1 - y0)
            on_edge[level] |= x[level] == crossings
            odd[low:high] ^= (x[level] < crossings)[: high - low]
    inside = np.empty_like(odd)
    inside[order] = odd | on_edge
    return inside


def open_region(region: Any) -> Region:
    """Return a region from its file, that file's JSON, or the vertices of one polygon."""
    name = "The region"
    try:
        if is_path(region):
            name = os.fspath(region)
            region = json.loads(paths.read_bytes(region))
        if not isinstance(region, dict):
            region = {"polygons": [region]}
        polygons = tuple(np.array(polygon, np.float64) for polygon in region["polygons"])
        axes = tuple(int(axis) for axis in region.get("axes", range(polygons[0].shape[1])))
        filters = tuple(region.get("filters", ()))
        newer = region.get("version", VERSION) > VERSION
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. {_REMEDY}") from None
    except (ValueError, TypeError, LookupError, IsADirectoryError):
        raise InputError(f"{name} is not a list of polygons. {_REMEDY}") from None
    if newer:
        raise InputError(f"{name} is of a newer format. Upgrade salsa-dr.")
    if len(axes) not in (1, 2) or min(axes) < 0:
        raise InputError(f"{name} must lie in one or two axes, numbered from 0. {_REMEDY}")
    for polygon in polygons:
        shaped = polygon.shape[1:] == (len(axes),) and len(polygon) > len(axes)
        if not (shaped and np.isfinite(polygon).all()):
            raise InputError(
                f"{name} needs {len(axes) + 1} or more vertices in each polygon, each of "
                f"{len(axes)} finite number(s). {_REMEDY}"
            )
    return Region(polygons, axes, region.get("map_id"), filters)
