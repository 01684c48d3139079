"""What to draw: the cells of a grid far out, and single rows close up."""

from dataclasses import replace
from functools import partial

import numpy as np

from salsa_dr.explorer.index.found import Located
from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.index.layer import Layer
from salsa_dr.explorer.index.pyramid import ABOVE, BELOW, MISSING, TILE_CELLS, Grid, Shading
from salsa_dr.explorer.index.subsets import Subset
from salsa_dr.explorer.messages import Answer
from salsa_dr.explorer.requests import Color, SampleRequest, ViewRequest

MOST_COMPUTED = 5000  # rows in view, of a map that is too large to compute a property for all
_MOST_POINT_CHUNKS = 160  # that are read for a view's points
_MOST_CELLS_WITH_PARTS = 20_000
_CLASS_BITS = 8


def prepare(indexed: IndexedMap) -> None:
    """Make the index that the first picture needs."""
    axes, coloring, color = indexed.scene.axes[:2], indexed.scene.coloring, None
    if coloring:
        scaled = coloring.log or coloring.limits != (None, None)
        color = Color(column=coloring.name, log=coloring.log, numbers=scaled)
    for layer in indexed.layers:
        layer.extent()
        layer.plane(axes).entries()
        for shade in {None, color}:
            pyramid = indexed.pyramid(layer, axes, shade)
            extent = layer.plane(axes).extent.tolist()
            level = pyramid.level_for(extent, TILE_CELLS, TILE_CELLS)
            pyramid.grid(*pyramid.cells_around(extent, level), level)


def view(indexed: IndexedMap, request: ViewRequest) -> Answer:
    layers = [_view_of_layer(indexed, layer, request) for layer in indexed.layers]
    answer: Answer = {"layers": layers}
    if notes := [one.pop("note") for one in layers if "note" in one]:
        answer["note"] = notes[0]
    if request.found:
        answer["lit"] = _lit(indexed, request, request.found)
    return answer


def _view_of_layer(indexed: IndexedMap, layer: Layer, request: ViewRequest) -> Answer:
    axes = indexed.axes_of(request)
    pyramid = indexed.pyramid(layer, axes, request.color, request.filters)
    level = pyramid.level_for(request.box, request.width, request.height)
    grid = pyramid.grid(*pyramid.cells_around(request.box, level), level)
    count = int(grid.tally.counts.sum())

    subset = replace(indexed.filtered(layer, axes, request.filters), box=request.box)
    shading = indexed.shading(layer, axes, request.color)
    colors_computed = shading is not None and shading.values.folder is None
    computes = colors_computed or subset.computes
    most = min(request.points, MOST_COMPUTED) if computes else request.points
    if count <= most and len(subset.chunks) <= _MOST_POINT_CHUNKS:
        points = _points(layer, subset, shading)
        return {"count": len(points["row"]), "points": points}

    answer: Answer = {"count": count, "grid": _counts(grid)}
    if shading and request.color and not colors_computed:
        summary = indexed.summary(request.color.column, request.color.numbers)
        classes = summary.coloring.classes
        answer["grid"] |= _classes(grid, summary.class_sizes) if classes else _means(grid)
    if computes:
        sample = subset.thinned(count, most)
        answer["points"] = _points(layer, sample, shading)
        answer["note"] = _about_sample(layer, request, sample, count)
    return answer


def _about_sample(layer: Layer, request: SampleRequest, sample: Subset, count: int) -> str:
    names = [one.column for one in (request.color, *request.filters) if one]
    names = [*filter(layer.is_partial, dict.fromkeys(names))]
    return (
        f"The map is large, so {' and '.join(names) or 'the column'} is computed for 1 in "
        f"{sample.chunk_step * sample.row_step:,} of the {count:,} rows in view. Zoom in for all."
    )


def sample(indexed: IndexedMap, request: SampleRequest) -> Answer:
    """Return an even sample of all rows, with up to three coordinates."""
    axes = indexed.axes_of(request, most=3)
    answer: Answer = {"layers": []}
    for layer in indexed.layers:
        subset = indexed.filtered(layer, axes[:2], request.filters)
        shading = indexed.shading(layer, axes[:2], request.color)
        count, _ = subset.without_computing().measure()
        computes = subset.computes or (shading is not None and shading.values.folder is None)
        thinned = subset.thinned(
            count, min(request.points, MOST_COMPUTED) if computes else request.points
        )
        points = _points(layer, thinned, shading)
        if len(axes) == 3:
            rows = points["row"].astype(np.int64) - layer.first
            points["z"] = layer.placed.coordinates[rows][:, axes[2]].astype(np.float64)
        if computes:
            answer["note"] = _about_sample(layer, request, thinned, count)
        answer["layers"].append({"count": count, "points": points})
    return answer


def _points(layer: Layer, subset: Subset, shading: Shading | None) -> dict[str, np.ndarray]:
    types: dict[str, type] = {"x": np.float64, "y": np.float64, "row": np.uint32}
    if shading:
        types |= {"value": np.float32, "relation": np.int8}

    def read(chunk: int, places: np.ndarray) -> tuple[np.ndarray, ...]:
        x, y = subset.plane.points(chunk).take(places, axis=1)
        rows = layer.first + subset.plane.rows(chunk)[places]
        return x, y, rows, *(shading.read(chunk, places) if shading else ())

    parts = list(subset.scan(read, "Reading the rows in view"))
    return {
        name: np.concatenate([np.empty(0, dtype), *(part[n] for part in parts)]).astype(dtype)
        for n, (name, dtype) in enumerate(types.items())
    }


def _cells(grid: Grid) -> np.ndarray:
    return grid.tally.rows.astype(np.int64) * grid.shape[1] + grid.tally.columns


def _totals(grid: Grid, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(cells, weights, grid.shape[0] * grid.shape[1])


def _counts(grid: Grid) -> Answer:
    counts = _totals(grid, _cells(grid), grid.tally.counts).astype(np.uint32)
    return {"box": grid.box, "rows": grid.shape[0], "columns": grid.shape[1], "count": counts}


def _means(grid: Grid) -> Answer:
    """Return each cell's mean, and whether it includes bounds from above (1) or below (2)."""
    tally, cells = grid.tally, _cells(grid)
    known = _totals(grid, cells, tally.counts * (tally.parts != MISSING))
    means = np.full(len(known), np.nan, np.float32)
    np.divide(_totals(grid, cells, tally.sums), known, out=means, where=known > 0)
    bounds = np.zeros(len(known), np.uint8)
    bounds[cells[tally.parts == ABOVE]] |= 1
    bounds[cells[tally.parts == BELOW]] |= 2
    return {"value": means, "bounds": bounds}


def _classes(grid: Grid, class_sizes: np.ndarray) -> Answer:
    """Return each cell's commonest class, and the one with the largest share of its rows there."""
    cells, classes, counts = _cells(grid), grid.tally.classes, grid.tally.counts
    known = np.flatnonzero(classes >= 0)
    best = partial(_best_classes, grid.shape[0] * grid.shape[1], cells[known], classes[known])
    shares = counts[known] / np.maximum(class_sizes, 1)[classes[known]]
    answer = {"value": best(shares), "commonest": best(counts[known])}
    if np.count_nonzero(_totals(grid, cells, counts)) > _MOST_CELLS_WITH_PARTS:
        return answer
    values = np.where(classes < 0, np.nan, classes).astype(np.float32)
    return answer | {"parts": {"cell": cells.astype(np.uint32), "value": values, "count": counts}}


def _best_classes(
    n_cells: int, cells: np.ndarray, classes: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    # Positive floats are in the order of their bits, so one maximum carries its class along.
    ranked = scores.astype(np.float32).view(np.uint32).astype(np.int64) << _CLASS_BITS | classes
    best = np.zeros(n_cells, np.int64)
    np.maximum.at(best, cells, ranked)
    return np.where(best > 0, best % 2**_CLASS_BITS, np.nan).astype(np.float32)


def _lit(indexed: IndexedMap, request: ViewRequest, token: str) -> Answer:
    """Return the found rows in view; if they are many, one for each few pixels."""
    found, axes = indexed.search(token), indexed.axes_of(request)
    low, high = np.reshape(request.box, (2, 2, 1))
    all_rows, all_points = [], []
    for number, layer in enumerate(indexed.layers):
        located: Located = found.located(number, layer.plane(axes))
        inside = (located.points >= low) & (located.points <= high)
        inside = np.flatnonzero(inside[0] & inside[1])
        all_rows.append(layer.first + located.rows[inside])
        all_points.append(located.points.take(inside, axis=1))
    rows, points = np.concatenate(all_rows), np.hstack(all_points)
    if len(rows) > request.points:
        shape = np.array([[request.width], [request.height]]).astype(int) // 3 + 1
        cells = ((points - low) / np.maximum(high - low, 1e-300) * (shape - 1)).astype(np.int64)
        chosen = np.full(shape.prod(), -1)
        chosen[cells[0] * shape[1] + cells[1]] = np.arange(len(rows))
        chosen = chosen[chosen >= 0]
        rows, points = rows[chosen], points[:, chosen]
    return {"x": points[0], "y": points[1], "row": rows.astype(np.uint32)}
