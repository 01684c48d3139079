"""A scene with all that has been prepared for it. The queries reach the rows through this."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Hashable
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from salsa_dr.analysis.maps.regions import Region, open_region
from salsa_dr.analysis.selection.filters import in_range
from salsa_dr.errors import InputError
from salsa_dr.explorer.index.column_summaries import ColumnSummary
from salsa_dr.explorer.index.found import Found
from salsa_dr.explorer.index.layer import Layer
from salsa_dr.explorer.index.pyramid import Pyramid, Shading
from salsa_dr.explorer.index.subsets import Subset, ValueTest
from salsa_dr.explorer.jobs import SharedResults
from salsa_dr.explorer.requests import Choice, Color, Filter, Filters, Request
from salsa_dr.plots.scene import Scene, column_name

if TYPE_CHECKING:
    from salsa_dr.explorer.index.features import Features

MOST_ROWS = 2**32 - 1
_KEPT_SEARCHES = 16
_KEPT_PYRAMIDS = 4  # of each layer
_MOST_OFFERED_FEATURES = 32


class IndexedMap:
    """A scene's layers, and what is shared between requests. Nothing is read until it is needed.

    Attributes
    ----------
    columns : the names of those that the page is offered
    hover : the names of those that are shown beside a row
    results : whatever else a query wishes to compute only once
    smarts_searches : the last few, which can be resumed
    """

    def __init__(self, scene: Scene, hover: list[str]) -> None:
        self.scene = scene
        *firsts, self.n_rows = accumulate(map(len, scene.layers), initial=0)
        if self.n_rows > MOST_ROWS:
            raise InputError(f"The explorer takes at most {MOST_ROWS:,} rows. Select fewer.")
        self.layers = [*map(Layer, scene.layers, firsts)]
        asked = [*map(self.column_name, hover)]
        colored = [scene.coloring.name] if scene.coloring else []
        self.columns = [*dict.fromkeys([*self._own_columns(), *asked, *colored])]
        self.hover = asked or self._brief_columns()[:4]
        self.results: SharedResults = SharedResults(4096)
        self.smarts_searches: SharedResults = SharedResults(4)
        self._summaries = SharedResults[ColumnSummary](32)
        self._pyramids = SharedResults[Pyramid](_KEPT_PYRAMIDS * len(self.layers))
        self._features: SharedResults[Features] = SharedResults()
        self._searches: OrderedDict[str, Found] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def base(self) -> Layer:
        return self.layers[0]

    def _own_columns(self) -> list[str]:
        names = [name for placed in self.scene.layers for name in placed.columns]
        for placed in self.scene.layers:
            names += placed.features if len(placed.features) <= _MOST_OFFERED_FEATURES else []
        for layer in self.layers:
            names += filter(layer.can_compute, layer.placed.computed)
        return names

    def _brief_columns(self) -> list[str]:
        """Return the stored columns whose cells are short enough to show beside a row."""
        brief = []
        for placed in self.scene.layers:
            for name, column in list(placed.columns.items())[:8]:
                cells = column.arrow(0, 100).to_pylist() if column.type == "text" else []
                if all(len(cell) <= 100 for cell in cells):
                    brief.append(name)
        return [*dict.fromkeys(brief)]

    def axes_of(self, request: Request, most: int = 2) -> tuple[int, ...]:
        """Return the axes that a request is about, or refuse them."""
        axes = request.axes or self.scene.axes[:most]
        n_axes = len(self.base.placed.axes)
        if len(set(axes)) < len(axes) or len(axes) > most or max(axes) >= n_axes:
            raise InputError(f"Choose at most {most} different axes of the map's {n_axes}.")
        return axes

    def layer_numbers(self, rows: np.ndarray) -> np.ndarray:
        """Return the layer of each of the page's rows."""
        if len(rows) and rows.max() >= self.n_rows:
            raise InputError(f"There is no row {rows.max():,}: the map has {self.n_rows:,}.")
        return np.searchsorted([layer.first for layer in self.layers], rows, "right") - 1

    def column_name(self, wanted: str) -> str:
        """Return the name of a column that some layer has, or refuse."""
        known = any(placed.has_column(wanted) for placed in self.scene.layers)
        return wanted if known else column_name(self.scene.layers, wanted)

    def summary(self, wanted: str, as_numbers: bool = False) -> ColumnSummary:
        """Describe a column. A few whole numbers are classes, unless it is read `as_numbers`."""
        name = self.column_name(wanted)
        layers = self.scene.layers
        if not all(one.can_compute(name) for one in self.layers if name in one.placed.computed):
            raise InputError(f"{name!r} cannot be computed for so many rows. Map a selection.")
        summary = self._summaries.get(name, partial(ColumnSummary.of, layers, name, False))
        if as_numbers and summary.coloring.classes:
            return self._summaries.get((name, True), partial(ColumnSummary.of, layers, name, True))
        return summary

    def features(self) -> "Features":
        def open_features() -> "Features":
            from salsa_dr.explorer.index.features import Features

            return Features(self.base.placed)

        return self._features.get(None, open_features)

    def shading(self, layer: Layer, axes: tuple[int, ...], color: Color | None) -> Shading | None:
        """Return the values that colour a layer, if it has the column."""
        if color is None:
            return None
        coloring = self.summary(color.column, color.numbers).coloring
        if not layer.placed.has_column(coloring.name):
            return None
        log = color.log and not coloring.classes
        return Shading(layer.values(axes, coloring), len(coloring.classes), log)

    def filtered(self, layer: Layer, axes: tuple[int, ...], filters: Filters) -> Subset:
        """Return a layer's rows that pass the filters on the columns that it has."""
        tests = []
        for one in filters:
            has_range = one.low is not None or one.high is not None
            if has_range and one.hidden:
                raise InputError("A filter has a range or hidden classes, and not both.")
            coloring = self.summary(one.column, as_numbers=has_range).coloring
            if layer.placed.has_column(coloring.name) and (has_range or one.hidden):
                tests.append(ValueTest(layer.values(axes, coloring), partial(_passes, one)))
        tests.sort(key=lambda test: test.values.folder is None)  # computing comes last
        return Subset(layer.plane(axes), tests=tuple(tests))

    def pyramid(
        self, layer: Layer, axes: tuple[int, ...], color: Color | None = None, filters: Filters = ()
    ) -> Pyramid:
        """Return the tiles of a layer, without any column that is computed as it is read."""
        subset = self.filtered(layer, axes, filters).without_computing()
        shading = self.shading(layer, axes, color)
        if shading is None or shading.values.folder is None:
            shading, folder = None, subset.plane.folder / "tiles"
        else:
            folder = shading.values.folder / ("log-tiles" if shading.log else "tiles")
        key: Hashable = folder, subset.tests and filters
        make = partial(Pyramid, subset, shading, None if subset.tests else folder)
        return self._pyramids.get(key, make)

    def subsets(self, choice: Choice, axes: tuple[int, ...]) -> dict[int, Subset]:
        """Return the chosen rows of each layer that is not left out, by the layer's number."""
        region, subsets = _region_of(choice, len(axes)), {}
        for number, layer in enumerate(self.layers):
            if choice.layers is None or number in choice.layers:
                subset = self.filtered(layer, axes, choice.filters)
                entries = self._chosen_entries(choice, number, axes)
                subsets[number] = Subset(subset.plane, choice.box, region, entries, subset.tests)
        return subsets

    def _chosen_entries(
        self, choice: Choice, number: int, axes: tuple[int, ...]
    ) -> np.ndarray | None:
        layer, entries = self.layers[number], None
        if choice.found is not None:
            entries = np.sort(self.search(choice.found).located(number, layer.plane(axes)).entries)
        if choice.rows is not None:
            rows = np.array(choice.rows, np.int64)
            own = rows[self.layer_numbers(rows) == number] - layer.first
            named = np.unique(layer.plane(axes).entries().take(own)).astype(np.int64)
            entries = named if entries is None else np.intersect1d(entries, named)
        return entries

    def new_search(self) -> tuple[str, Found]:
        """Return a token, and the rows that it stands for, of which there are none yet."""
        token, found = secrets.token_hex(8), Found(len(self.layers))
        self.keep_search(token, found)
        return token, found

    def keep_search(self, token: str, found: Found) -> None:
        with self._lock:
            self._searches[token] = found
            self._searches.move_to_end(token)
            if len(self._searches) > _KEPT_SEARCHES:
                self._searches.popitem(last=False)

    def search(self, token: str) -> Found:
        with self._lock:
            if token not in self._searches:
                raise InputError("That search is no longer kept. Search again.")
            self._searches.move_to_end(token)
            return self._searches[token]


def _passes(test: Filter, records: np.ndarray) -> np.ndarray:
    values = records["value"]
    passes = in_range(values, records["relation"], test.low, test.high)
    for number in test.hidden:
        passes &= ~np.isnan(values) if number < 0 else values != number
    return passes


def _region_of(choice: Choice, n_axes: int) -> Region | None:
    if choice.polygons is None:
        return None
    return open_region({"polygons": choice.polygons, "axes": range(n_axes)})
