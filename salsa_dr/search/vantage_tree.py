"""The vantage-point tree (Yianilos 1993), which needs only the triangle inequality."""

from dataclasses import dataclass

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.lists import ranges
from salsa_dr.numerics.tiles import frozen
from salsa_dr.search import vantage_kernels
from salsa_dr.search.answers import LoosePairs, joined
from salsa_dr.storage.rows import Block
from salsa_dr.storage.serialization import storable

TRUE_METRICS = (
    "euclidean",
    "manhattan",
    "chebyshev",
    "tanimoto",
    "hamming",
    "canberra",
    "jensenshannon",
)
_CHECKED_ROWS = 24


@storable("VantageTree")
@dataclass(frozen=True)
class VantageTree:
    """Laid out as `vantage_kernels` describes."""

    order: np.ndarray
    shells: np.ndarray

    @classmethod
    def of(cls, rows: Block, metric: Metric, numbers: np.ndarray) -> "VantageTree":
        """Build a tree of the rows `numbers`, a level at a time, with N log N distances.

        A half's vantage point is its farthest row from the last one: rows on the rim split best.
        """
        order, shells = np.random.default_rng(0).permutation(numbers), np.zeros((len(numbers), 2))
        first, last = np.array([0]), np.array([len(order)])
        with progress.task("Building the tree", len(order).bit_length() - 1, "levels") as task:
            while (split := last - first > 1).any():
                first, last = first[split], last[split]
                places = ranges(first + 1, last - first - 1)
                nodes, apart = np.repeat(first, last - first - 1), np.empty(len(order))
                apart[places] = metric.paired(rows, order[nodes], rows, order[places])
                ranked = places[np.lexsort((apart[places], nodes))]
                order[places], apart[places] = order[ranked], apart[ranked]
                middle = (first + last + 2) // 2
                first, last = np.stack([(first + 1, middle), (middle, last)], -1).reshape(2, -1)
                first, last = first[first < last], last[first < last]
                shells[first] = np.column_stack([apart[first], apart[last - 1]])
                order[first], order[last - 1] = order[last - 1], order[first]
                task.advance()
        return cls(order, shells)

    def search(
        self, rows: Block, metric: Metric, queries: Block, limits: np.ndarray, count: int = 0
    ) -> tuple[LoosePairs, int]:
        """Return each query's rows and distances, and how many distances were taken in all.

        The rows are those within its limit; or with a `count`, so many nearest and their ties.
        """

        def distance(query: int, row: int) -> float:
            return float(metric.paired(queries, np.array([query]), rows, np.array([row]))[0])

        compiled = metric.for_pair_kernels(queries, rows)
        search = vantage_kernels.search if compiled else vantage_kernels.search.py_func
        arguments = compiled or (None, None, distance)
        tree = frozen(self.order), frozen(self.shells)
        found, distances = np.empty(len(self.order), np.int64), np.empty(len(self.order))
        results, measured = [], 0
        for query, limit in enumerate(limits.tolist()):
            size = search(*arguments, *tree, query, limit, count, found, distances)
            if 0 < count < size:
                limit = np.partition(distances[:size], count - 1)[count - 1]
            kept = np.flatnonzero(distances[:size] <= limit)
            results.append(LoosePairs(np.full(len(kept), query), found[kept], distances[kept]))
            measured += size
        return joined(results), measured


def require_true_metric(rows: Block, metric: Metric) -> None:
    """Refuse a metric without the triangle inequality. A function is tried on a few rows."""
    remedy = "so a vantage-point tree would miss rows. Use structure='scan'"
    if not metric.function:
        if metric.name not in TRUE_METRICS:
            raise InputError(
                f"The {metric.name} distance breaks the triangle inequality, {remedy}, or one of "
                f"{', '.join(TRUE_METRICS)}."
            )
        return
    step = -(-rows.shape[0] // _CHECKED_ROWS)
    direct = metric.across(rows[::step], rows[::step])
    detours = direct[:, :, None] + direct.T[None]
    if (broken := direct > detours.min(axis=1) + 1e-6 * direct.max()).any():
        a, c = np.argwhere(broken)[0]
        raise InputError(
            f"The metric's function is not symmetric or breaks the triangle inequality, at rows "
            f"{a * step:,}, {detours[a, :, c].argmin() * step:,} and {c * step:,}, {remedy}."
        )
