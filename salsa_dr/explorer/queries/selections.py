"""Counting and listing the chosen rows, and the histograms of their columns."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.explorer.index.column_summaries import ColumnSummary
from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.index.pyramid import Shading
from salsa_dr.explorer.index.subsets import Subset, box_around
from salsa_dr.explorer.messages import Answer
from salsa_dr.explorer.queries.views import MOST_COMPUTED
from salsa_dr.explorer.requests import Choice, ChoiceRequest, Color, HistogramRequest, ListRequest

MOST_COMPUTED_CHOSEN = 2_000_000  # rows that a filter on a computed property is applied to
_N_BINS = 40


def chosen_subsets(indexed: IndexedMap, choice: Choice, axes: tuple[int, ...]) -> dict[int, Subset]:
    """Return the chosen rows of each layer, unless a filter would have too many to compute for."""
    subsets = indexed.subsets(choice, axes)
    for subset in subsets.values():
        if subset.computes:
            _require_few_to_compute(subset)
    return subsets


def _require_few_to_compute(subset: Subset) -> None:
    count, _ = subset.without_computing().measure()
    if count > MOST_COMPUTED_CHOSEN:
        raise InputError(
            f"A property is computed for at most {MOST_COMPUTED_CHOSEN:,} chosen rows, and these "
            f"are {count:,}. Lasso fewer, or use salsa-dr select --where."
        )


def count(indexed: IndexedMap, request: ChoiceRequest) -> Answer:
    choice, axes = request.choice, indexed.axes_of(request)
    if not choice.is_local and any(one.computes for one in indexed.subsets(choice, axes).values()):
        note = "The map is large, so a computed column filters the view. Lasso rows to count them."
        return {"count": None, "layers": [None] * len(indexed.layers), "box": None, "note": note}
    counts, boxes = [0] * len(indexed.layers), []
    for number, subset in chosen_subsets(indexed, choice, axes).items():
        counts[number], box = subset.measure()
        boxes += [] if box is None else [box]
    box = box_around(boxes)
    return {"count": sum(counts), "layers": counts, "box": None if box is None else box.tolist()}


def list_rows(indexed: IndexedMap, request: ListRequest) -> Answer:
    """Return a page of the chosen rows: in a column's order, or else the overlays' first."""
    axes, end = indexed.axes_of(request), request.start + request.limit
    subsets, sort = chosen_subsets(indexed, request.choice, axes), request.sort
    rows, keys = np.empty(0, np.int64), np.empty(0)
    for number in sorted(subsets, key=lambda number: number == 0):
        layer, subset = indexed.layers[number], subsets[number]
        shading = indexed.shading(layer, axes, Color(column=sort.column) if sort else None)
        if shading and shading.values.folder is None:
            _require_few_to_compute(subset)
        read = partial(_rows_and_values, subset, shading)
        for own_rows, values in subset.scan(read, "Listing the rows"):
            rows = np.append(rows, layer.first + own_rows)
            keys = np.append(keys, -values if sort and sort.descending else values)
            best = np.argsort(keys, kind="stable")[:end]  # NaN comes last
            rows, keys = rows[best], keys[best]
            if sort is None and len(rows) == end:
                break
    return {"rows": rows[request.start :].tolist()}


def _rows_and_values(
    subset: Subset, shading: Shading | None, chunk: int, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    values = shading.read(chunk, places)[0] if shading else np.full(len(places), np.nan)
    return subset.plane.rows(chunk)[places], values


@dataclass(frozen=True)
class _Histogram:
    """The rows in each bin, those without a value, the values' sum, and how many are bounds."""

    counts: np.ndarray
    missing: int = 0
    total: float = 0.0
    above: int = 0
    below: int = 0

    def __add__(self, other: "_Histogram") -> "_Histogram":
        return _Histogram(**{name: one + vars(other)[name] for name, one in vars(self).items()})


def histogram(indexed: IndexedMap, request: HistogramRequest) -> Answer:
    """Count a column's values over the whole map, and over the chosen rows."""
    axes, choice = indexed.axes_of(request), request.choice
    summary = indexed.summary(request.column, request.numbers)
    name, classes = summary.coloring.name, summary.coloring.classes
    color = Color(column=name, log=request.log and not classes, numbers=request.numbers)
    edges = np.arange(len(classes) + 2.0) if classes else _edges(summary, color.log)
    tally = partial(_tally, indexed, axes, color, edges)

    # Where the column is computed as it is read, the view or the lasso stands for the whole map.
    if any(layer.is_partial(name) for layer in indexed.layers):
        scope = choice if choice.is_local else choice.model_copy(update={"box": request.box})
        whole, note = tally(scope.model_copy(update={"filters": ()}), scope)
        chosen, _ = tally(scope, scope)
    else:
        everything = partial(tally, Choice(), Choice())
        whole, _ = indexed.results.get(("histogram", axes, color), everything)
        chosen, note = (whole, None) if choice == Choice() else tally(choice, choice)

    n_known = int(chosen.counts.sum())
    answer: Answer = {
        "all": whole.counts.tolist(),
        "chosen": chosen.counts.tolist(),
        "missing": {"all": whole.missing, "chosen": chosen.missing},
        "note": note,
    }
    if classes:
        return answer | {"classes": classes}
    mean = chosen.total / n_known if n_known else None
    return answer | {
        "edges": edges.tolist(),
        "mean": mean,
        "above": chosen.above,
        "below": chosen.below,
    }


def _edges(summary: ColumnSummary, log: bool) -> np.ndarray:
    """Return bins over all the values, or over the colour scale and a margin if some lie far."""
    values, (low, high) = summary.values(log), summary.span(log)
    if len(values) and values.min() < values.max():
        margin = (high - low) / 2
        low, high = max(values.min(), low - margin), min(values.max(), high + margin)
    return np.linspace(low, high, _N_BINS + 1)


def _tally(
    indexed: IndexedMap,
    axes: tuple[int, ...],
    color: Color,
    edges: np.ndarray,
    choice: Choice,
    scope: Choice,
) -> tuple[_Histogram, str | None]:
    """Return the histogram of the chosen rows, and a note if it covers only some.

    Where a property must be computed, it is that of a sample. Its size is set by the `scope`,
    without any filters, so that choices with the same scope are counted in the same sample.
    """
    total, note = _Histogram(np.zeros(len(edges) - 1, np.int64)), None
    scopes = indexed.subsets(scope.model_copy(update={"filters": ()}), axes)
    for number, subset in indexed.subsets(choice, axes).items():
        if (shading := indexed.shading(indexed.layers[number], axes, color)) is None:
            continue
        if shading.values.folder is None or subset.computes:
            n_rows, _ = scopes[number].measure()
            sample = scopes[number].thinned(n_rows, MOST_COMPUTED)
            subset = replace(sample, tests=subset.tests)
            step = sample.chunk_step * sample.row_step
            share = "all" if step == 1 else f"1 in {step:,}"
            note = (
                f"The map is large, so this counts {share} of the {n_rows:,} rows in the view or "
                "the selection."
            )
        count_chunk = partial(_count_chunk, shading, edges)
        total = sum(subset.scan(count_chunk, f"Counting {color.column}"), total)
    return total, note


def _count_chunk(shading: Shading, edges: np.ndarray, chunk: int, places: np.ndarray) -> _Histogram:
    values, relations = shading.read(chunk, places)
    known = ~np.isnan(values)
    values, relations, n_bins = values[known], relations[known], len(edges) - 1
    bins = ((values - edges[0]) * (n_bins / (edges[-1] - edges[0]))).clip(0, n_bins - 1)
    return _Histogram(
        counts=np.bincount(bins.astype(np.intp), minlength=n_bins),
        missing=len(places) - len(values),
        total=float(values.sum()),
        above=int(np.count_nonzero(relations > 0)),
        below=int(np.count_nonzero(relations < 0)),
    )
