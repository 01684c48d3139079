"""What an index holds: how it is built, and which search it allows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.metrics.measures import Measure
from salsa_dr.search import gemini
from salsa_dr.search.answers import Query
from salsa_dr.search.bounds import LowerBound
from salsa_dr.search.full_rows import FullRows
from salsa_dr.search.sketch_trees import build_tree
from salsa_dr.search.vantage_tree import VantageTree, require_true_metric
from salsa_dr.storage.rows import Block, RowSource
from salsa_dr.storage.serialization import storable


@storable("IndexModel")
@dataclass(frozen=True)
class IndexModel:
    """What a fit has built. `parts` are the clusters that have a tree, if the sketch has any."""

    metric: str
    structure: str
    window: int | None
    normalize: bool
    bound: LowerBound | None = None
    parts: np.ndarray | None = None
    tree: Any = None

    def built(self, rows: RowSource, measure: Measure, executor: Executor) -> "IndexModel":
        """Return the model with its structure over these rows."""
        if self.bound is not None:
            return _with_sketches(self, self.bound, rows, executor)
        _check_rows(rows, measure, executor)
        if self.structure == "vptree":
            return replace(self, tree=_vantage_tree(rows, measure, executor))
        return self

    def answer(
        self, rows: FullRows, executor: Executor, queries: Block, ask: Query
    ) -> gemini.Answers:
        """Search the rows that it was built on."""
        if self.tree is None:
            return gemini.by_scan(rows, executor, queries, ask)
        if self.bound is None:
            return gemini.by_tree(self.tree, rows, executor, queries, ask)
        sketch = partial(self.bound.of_queries, self.parts)
        return gemini.by_sketches(self.tree, sketch, rows, executor, queries, ask)


def _check_rows(source: RowSource, measure: Measure, executor: Executor) -> None:
    """Refuse rows that the metric cannot compare. One pass, unless they are bits."""
    if source.form != "bits":
        with executor.load(source, 0 if source.in_memory else np.inf, keep=False) as rows:
            executor.map_reduce(measure.check, rows)


def _with_sketches(
    model: IndexModel, bound: LowerBound, rows: RowSource, executor: Executor
) -> IndexModel:
    what = f"The sketches of {len(rows):,} rows"
    require_memory(len(rows) * (12 * len(bound.origin) + 150), what, "Give a smaller n_components.")  # type: ignore[arg-type]
    sketches, clusters = bound.of_rows(executor, rows)
    parts = np.zeros(1, np.int64) if clusters is None else np.unique(clusters)
    members = [
        np.arange(len(rows)) if clusters is None else np.flatnonzero(clusters == n) for n in parts
    ]
    return replace(model, parts=parts, tree=build_tree(model.structure, sketches, members))


def _vantage_tree(rows: RowSource, measure: Measure, executor: Executor) -> VantageTree:
    what = f"A vantage-point tree of {len(rows):,} whole rows"
    require_memory(
        len(rows) * (2 * rows.row_bytes + 120), what, "Use structure='scan', or a sketch."
    )
    require_true_metric(held := FullRows(rows, measure).hold(executor), measure)
    return VantageTree.of(held, measure, np.arange(len(rows)))
