"""Which sketch and structure an index uses where the user leaves the choice to it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.linear.pca import PCA
from salsa_dr.metrics.measures import Measure
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.numerics.moments import block_moments
from salsa_dr.search.bounds import LowerBound, as_estimator, require_bound
from salsa_dr.search.sketch_trees import BoxTree
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.samples import Sample

_BY_BOXES = ("euclidean", "manhattan", "chebyshev")
_FEWEST_ROWS = 512  # that are worth an index
_FEW_COLUMNS = 8  # which a tree can search as they are
_SAMPLE_ROWS, _SAMPLE_BYTES, _TRIALS = 16_384, 64 << 20, 48
_WIDTHS = (4, 8, 16, 32, 64)
_REFINING = 8  # what a value of a candidate costs, in values of a sketch or a scan


@dataclass(frozen=True)
class IndexPlan:
    """A structure over the sketches of `bound`; with no bound, a scan or a tree of the rows."""

    structure: str
    bound: LowerBound | None = None


def plan(
    sketch: Any,
    n_components: int | None,
    structure: str,
    source: RowSource,
    measure: Measure,
    executor: Executor,
) -> IndexPlan:
    """Fit the sketch that is asked for, or choose one."""
    n_rows, width = source.shape
    tree = "kdtree" if structure == "auto" else structure
    if sketch is not None and sketch != "auto":
        estimator = as_estimator(sketch, n_components, source.shape)
        require_bound(estimator, measure.name)
        return IndexPlan(tree, LowerBound.of(estimator, source, executor))
    if measure.name not in _BY_BOXES:
        if structure not in ("auto", "scan", "vptree"):
            raise InputError(
                f"The structure {structure!r} bounds {', '.join(_BY_BOXES)} distances, and the "
                f"metric is {measure.name}. Use structure='vptree' for a true metric, or 'scan'."
            )
        return IndexPlan("vptree" if structure == "vptree" else "scan")
    optional = structure in ("auto", "scan") and not n_components
    if optional and (n_rows < _FEWEST_ROWS or source.form != "dense"):
        return IndexPlan("scan")
    if sketch == "auto" and measure.name == "euclidean" and (width > _FEW_COLUMNS or n_components):
        size = min(_SAMPLE_ROWS, max(256, _SAMPLE_BYTES // source.row_bytes))
        sample = gather_sample(executor, source, size, 0)
        measure.check(
            rows := sample.read_all(), Sample(source, len(sample), 0).rows(0, len(sample))
        )
        if block_moments(rows, 0).scatter.any():
            count, cost = (
                (n_components, 0.0) if n_components else _best_width(sample, n_rows, executor)
            )
            if optional and cost > 0.8 * width:
                return IndexPlan("scan")
            return IndexPlan(tree, LowerBound.of(PCA(count), sample, executor))
    if structure in ("scan", "vptree") or (structure == "auto" and width > _FEW_COLUMNS):
        return IndexPlan("vptree" if structure == "vptree" else "scan")
    require_memory(16 * n_rows * width, f"A tree of {n_rows:,} whole rows", "Give a sketch.")
    stretch = width**0.5 if measure.name == "chebyshev" else 1.0
    return IndexPlan(tree, replace(LowerBound.of(None, source, executor), stretch=stretch))


def _best_width(sample: RowSource, n_rows: int, executor: Executor) -> tuple[int, float]:
    """Try principal components on a sample. Return the best number, and a row's cost with it.

    The cost is counted, not timed, so the choice is the same on every machine.
    """
    (size, width), rows = sample.shape, sample.read_all()
    most = min(_WIDTHS[-1], width, size)
    bound = LowerBound.of(PCA(most), sample, executor)
    sketches, trials = bound.of_rows(executor, sample)[0], np.arange(0, size, 1 + size // _TRIALS)
    rank = min(size - 1, max(1, 10 * size // n_rows))  # the place of the 10th nearest of all rows
    distances = Measure("euclidean").across(rows[trials], rows)
    radii, costs = np.partition(distances, rank)[:, rank] / bound.unit, {}
    for count in sorted({min(count, most) for count in _WIDTHS}):
        tree = BoxTree.of("kdtree", sketches[:, :count], [np.arange(size)])
        _, sizes, seen = tree.search(sketches[trials, None, :count], radii, 0, size)
        costs[count] = (seen * count + _REFINING * sizes.sum() * width) / (len(sizes) * size)
    return min(costs.items(), key=lambda pair: pair[1])
