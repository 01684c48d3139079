"""How well maps keep their data's ranks and distances, from one pass over tiles of pairs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.kernels.lanes import aligned
from salsa_dr.kernels.metrics import padded
from salsa_dr.kernels.moments import require_finite
from salsa_dr.kernels.ranks import add_moments, count_nearer
from salsa_dr.solvers.spaces import BAND, Space, plan

_COLUMNS = 512
_GROUPS = 50  # of queries, for the jackknife


@dataclass(frozen=True)
class Question:
    """What to learn of one map for each query. Limits are distances, (n_queries, k), or None.

    Attributes
    ----------
    in_data : the data's distances to the map's neighbours, which are to be ranked in the data
    in_map : the map's distances to the data's neighbours, to be ranked on the map
    moments : whether to sum the two spaces' distances, their squares and their products
    """

    space: Space
    in_data: np.ndarray | None
    in_map: np.ndarray | None
    moments: bool

    def cut(self, piece: slice, band: slice) -> "Question":
        limits = (None if one is None else one[band] for one in (self.in_data, self.in_map))
        return Question(self.space.cut(piece, band), *limits, self.moments)  # type: ignore[call-arg, arg-type]

    def blank(self) -> list[np.ndarray]:
        """Return zeros for the counts in the data, those on the map, and the sums."""
        n_queries, limits = self.space.queries.shape[0], (self.in_data, self.in_map)
        counts = [
            np.zeros((n_queries, 0 if one is None else one.shape[1], 2), np.int64) for one in limits
        ]
        return [*counts, np.zeros((n_queries, 5))]


def answer(executor: Executor, data: Space, questions: list[Question]) -> list[list[np.ndarray]]:
    """Measure every query against every row, and return what each question's `blank` stands for."""
    tasks, totals = plan(executor, data), [question.blank() for question in questions]
    items = (
        (piece.start, data.cut(piece, band), [one.cut(piece, band) for one in questions])
        for piece, band in tasks
    )
    with progress.task("Ranking", len(tasks), "pieces") as task:
        for (_, band), parts in zip(tasks, executor.map(_answer, items), strict=True):
            for total, part in zip(totals, parts, strict=True):
                for so_far, more in zip(total, part, strict=True):
                    so_far[band] += more
            task.advance()
    return totals


class _Tiles:
    """A space's distances, for one range of columns after another."""

    def __init__(self, space: Space, first_row: int) -> None:
        require_finite(block := space.source.read_all(), first_row)
        self.ruler = space.ruler(block)
        self.queries = self.ruler.prepare(space.queries)
        self.room = aligned((BAND * _COLUMNS,), np.float32)

    def lay_out(self, start: int, stop: int) -> None:
        self.columns, self.count = self.ruler.columns(start, stop), stop - start

    def __getitem__(self, band: slice) -> np.ndarray:
        shape = band.stop - band.start, padded(self.count)
        tile = self.room[: shape[0] * shape[1]].reshape(shape)
        self.ruler.compare(self.queries[band], self.columns, tile)
        tile[:, self.count :] = 0
        return tile


def _answer(item: tuple[int, Space, list[Question]]) -> list[list[np.ndarray]]:
    first_row, data, questions = item
    n_rows, n_queries = len(data.source), data.queries.shape[0]
    truth, answers = _Tiles(data, first_row), [question.blank() for question in questions]
    drawn = [
        _Tiles(q.space, first_row) if q.moments or q.in_map is not None else None for q in questions
    ]
    for start in range(0, n_rows, _COLUMNS):
        for tiles in filter(None, (truth, *drawn)):
            tiles.lay_out(start, min(start + _COLUMNS, n_rows))
        for band in (slice(n, min(n + BAND, n_queries)) for n in range(0, n_queries, BAND)):
            true = truth[band]
            for question, own, (in_data, in_map, sums) in zip(
                questions, drawn, answers, strict=True
            ):
                if question.in_data is not None:
                    count_nearer(true, truth.count, question.in_data[band], in_data[band])
                if own is None:
                    continue
                mapped = own[band]
                if question.in_map is not None:
                    count_nearer(mapped, truth.count, question.in_map[band], in_map[band])
                if question.moments:
                    add_moments(true, mapped, sums[band])
    return answers


def ranks(counts: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each neighbour's best and worst rank, from 1. They differ where distances tie."""
    best = counts[..., 0] - (limits > 0) + 1  # the query itself was counted, at zero
    return best, np.maximum(counts[..., 1] - 1, best)


def kept(best: np.ndarray, worst: np.ndarray, forgiven: np.ndarray, n_rows: int) -> np.ndarray:
    """Return each query's trustworthiness or continuity (Venna and Kaski), given those ranks.

    A rank beyond k costs its excess, averaged over the orders that ties allow, unless `forgiven`.
    """
    k = best.shape[1]
    low, high = np.maximum(best - 1.0 - k, 0), np.maximum(worst - 1.0 * k, 0)
    excess = (high - low) * (high + low + 1) / 2 / (worst - best + 1)
    return np.asarray(
        1 - 2 * np.where(forgiven, 0, excess).sum(axis=1) / (k * (2 * n_rows - 3 * k - 1))
    )


def correlation(means: np.ndarray) -> float:
    """Return Pearson's correlation, from the means of `add_moments`' five terms."""
    a, b, aa, bb, ab = means
    spreads = aa - a * a, bb - b * b
    if spreads[0] <= 1e-6 * aa or spreads[1] <= 1e-6 * bb:
        return np.nan
    return float(np.clip((ab - a * b) / np.sqrt(spreads[0] * spreads[1]), -1, 1))


def stress(means: np.ndarray) -> float:
    """Return normalised stress at the map's best scale, so that its units do not matter."""
    *_, aa, bb, ab = means
    return max(0.0, float(1 - ab * ab / (aa * bb))) if aa * bb > 0 else 1.0


def estimate(
    terms: np.ndarray, n_rows: int, formula: Callable[[np.ndarray], float] = float
) -> tuple[float, float]:
    """Return `formula` of the queries' mean terms, and its standard error as one for all rows."""
    value, count = formula(terms.mean(axis=0)), len(terms)
    if count >= n_rows or count < 2:
        return value, 0.0 if count >= n_rows else np.nan
    total, groups = terms.sum(axis=0), [terms[n::_GROUPS] for n in range(min(_GROUPS, count))]
    without = [formula((total - one.sum(axis=0)) / (count - len(one))) for one in groups]
    return value, float(np.sqrt(np.var(without) * (len(groups) - 1) * (1 - count / n_rows)))
