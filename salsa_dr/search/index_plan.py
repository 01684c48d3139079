"""Which sketch and structure an index uses where the user leaves the choice to it."""

from dataclasses import replace

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.linear.pca import PCA
from salsa_dr.metrics.metrics import Metric
from salsa_dr.numerics.moments import block_moments
from salsa_dr.search.bounds import LowerBound, as_estimator, checked_sample, checked_sketch
from salsa_dr.search.sketch_trees import BoxTree
from salsa_dr.sklearn_bases import BaseEstimator
from salsa_dr.storage.rows import RowSource

_BY_BOXES = ("euclidean", "manhattan", "chebyshev")
_FEWEST_ROWS = 512  # that are worth an index
_FEW_COLUMNS = 8  # which a tree can search as they are
_SAMPLE_ROWS, _SAMPLE_BYTES, _TRIALS = 16_384, 64 << 20, 48
_WIDTHS = (4, 8, 16, 32, 64)
_REFINING = 8  # what a value of a candidate costs, in values of a sketch or a scan


def plan(
    source: RowSource,
    metric: str,
    executor: Executor,
    *,
    sketch: str | BaseEstimator | None,
    n_components: int | None,
    structure: str,
) -> tuple[str, LowerBound | None]:
    """Return a structure, and the fitted sketch that it will hold.

    Without a sketch, the structure is a scan or a vantage-point tree of the rows themselves.
    """
    n_rows, width = source.shape
    tree = "kdtree" if structure == "auto" else structure
    without_sketch = ("vptree" if structure == "vptree" else "scan"), None
    if sketch is not None and sketch != "auto":
        estimator = checked_sketch(as_estimator(sketch, n_components, source.shape), metric)
        return tree, LowerBound.of(estimator, source, executor)
    if metric not in _BY_BOXES:
        if structure not in ("auto", "scan", "vptree"):
            raise InputError(
                f"The structure {structure!r} bounds {', '.join(_BY_BOXES)} distances, and the "
                f"metric is {metric}. Use structure='vptree' for a true metric, or 'scan'."
            )
        return without_sketch
    optional = structure in ("auto", "scan") and not n_components
    if optional and (n_rows < _FEWEST_ROWS or source.form != "dense"):
        return without_sketch
    if sketch == "auto" and metric == "euclidean" and (width > _FEW_COLUMNS or n_components):
        size = min(_SAMPLE_ROWS, max(256, _SAMPLE_BYTES // source.row_bytes))
        sample = checked_sample(executor, source, size)
        if block_moments(sample.read_all(), 0).scatter.any():
            if not n_components:
                n_components, cost = _best_width(sample, n_rows, executor)
                if optional and cost > 0.8 * width:
                    return without_sketch
            return tree, LowerBound.of(PCA(n_components), sample, executor)
    if structure in ("scan", "vptree") or (structure == "auto" and width > _FEW_COLUMNS):
        return without_sketch
    require_memory(16 * n_rows * width, f"A tree of {n_rows:,} whole rows", "Give a sketch.")
    stretch = width**0.5 if metric == "chebyshev" else 1.0
    return tree, replace(LowerBound.of(None, source, executor), stretch=stretch)


def _best_width(sample: RowSource, n_rows: int, executor: Executor) -> tuple[int, float]:
    """Try principal components on a sample. Return the best number, and a row's cost with it.

    The cost is counted, not timed, so the choice is the same on every machine.
    """
    size, width = sample.shape
    rows = sample.read_all()
    most = min(_WIDTHS[-1], width, size)
    bound = LowerBound.of(PCA(most), sample, executor)
    sketches = bound.of_rows(executor, sample)[0]
    trials = np.arange(0, size, 1 + size // _TRIALS)
    rank = min(size - 1, max(1, 10 * size // n_rows))  # the place of the 10th nearest of all rows
    distances = Metric("euclidean").across(rows[trials], rows)
    radii = np.partition(distances, rank)[:, rank] / bound.unit
    costs = {}
    for count in sorted({min(count, most) for count in _WIDTHS}):
        tree = BoxTree.of("kdtree", sketches[:, :count], [np.arange(size)])
        _, sizes, seen = tree.search(sketches[trials, None, :count], radii, 0, size)
        costs[count] = (seen * count + _REFINING * sizes.sum() * width) / (len(sizes) * size)
    return min(costs.items(), key=lambda pair: pair[1])
