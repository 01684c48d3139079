"""How well maps keep their data's ranks and distances, from one pass over tiles of pairs."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.scores.rank_kernels import add_moments, count_nearer, transpose
from salsa_dr.analysis.scores.spaces import Space
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.tile_kernels import LANES, STRIP
from salsa_dr.metrics.tiles import Tiler
from salsa_dr.numerics.lanes import aligned
from salsa_dr.numerics.moments import require_finite

Answer: TypeAlias = list[np.ndarray]

_SIDE = 2 * STRIP  # of a tile
_MOST_SHARES = 20
_GROUPS = 50  # of queries, for the jackknife


class RankQuestion(NamedTuple):
    """What to learn of one map for each query. Limits are distances, (n_queries, k), or None.

    Attributes
    ----------
    in_data : the data's distances to the map's neighbours, which are to be ranked in the data
    in_map : the map's distances to the data's neighbours, to be ranked on the map
    moments : whether to sum the two spaces' distances, their squares and their products
    """

    in_data: np.ndarray | None
    in_map: np.ndarray | None
    moments: bool

    def of(self, band: slice) -> "RankQuestion":
        in_data, in_map = (None if one is None else one[band] for one in self[:2])
        return RankQuestion(in_data, in_map, self.moments)

    def blank(self, n_queries: int) -> Answer:
        """Return zeros for the counts in the data, those on the map, and the sums."""
        widths = (0 if one is None else one.shape[1] for one in self[:2])
        return [*(np.zeros((n_queries, k, 2), np.int64) for k in widths), np.zeros((n_queries, 5))]


def answer(executor: Executor, spaces: list[Space], questions: list[RankQuestion]) -> list[Answer]:
    """Measure every query against every row, in the data's space and then in each map's."""
    data, n_queries = spaces[0], spaces[0].queries.shape[0]
    if n_queries == len(data.source) <= data.piece_rows:  # a pair then serves both its rows
        strips = range(0, n_queries, _SIDE)
        shares = [strips[n::_MOST_SHARES] for n in range(min(len(strips), _MOST_SHARES))]
        tilers = [one.tiler(one.queries) for one in spaces]
        work = partial(_answer, [(one, one.rows) for one in tilers], questions, n_queries, None)
        bands, found = [slice(None)] * len(shares), executor.map(work, shares)
    else:
        tasks = data.tasks(executor)
        items = (
            (piece[0], [one.cut(piece, band) for one in spaces], [q.of(band) for q in questions])
            for piece, band in tasks
        )
        bands, found = [band for _, band in tasks], executor.map(_answer_piece, items)
    totals = [question.blank(n_queries) for question in questions]
    with progress.task("Ranking", len(bands), "pieces") as task:
        for band, parts in zip(bands, found, strict=True):
            for so_far, more in zip(chain(*totals), chain(*parts), strict=True):
                so_far[band] += more
            task.advance()
    return totals


def _answer_piece(item: tuple[int, list[Space], list[RankQuestion]]) -> list[Answer]:
    first_row, spaces, questions = item
    sides = []
    for space in spaces:
        block = space.source.read_all()
        require_finite(block, first_row)
        tiler = space.tiler(block)
        sides.append((tiler, tiler.prepare(space.queries)))
    n_rows, n_queries = len(spaces[0].source), spaces[0].queries.shape[0]
    return _answer(sides, questions, n_queries, n_rows, range(0, n_rows, _SIDE))


def _answer(
    sides: list[tuple[Tiler, Any]],
    questions: list[RankQuestion],
    n_queries: int,
    n_rows: int | None,
    strips: range,
) -> list[Answer]:
    """Measure each space's queries against strips of its tiler's rows.

    Without `n_rows` the queries are those rows, and only the tiles down to the diagonal are made.
    """
    answers = [question.blank(n_queries) for question in questions]
    needed = [True, *(one.moments or one.in_map is not None for one in questions)]
    side = _SIDE + LANES  # rows a power of two apart would collide in the cache
    buffers = aligned((2, len(sides), side, side), np.float32)
    buffers.fill(0)

    def learn(tiles: np.ndarray, band: slice, count: int) -> None:
        tiles[:, :, count:] = 0
        for question, mapped, sums in zip(questions, tiles[1:], answers, strict=True):
            in_data, in_map, moments = question
            if in_data is not None:
                count_nearer(tiles[0], count, in_data[band], sums[0][band])
            if in_map is not None:
                count_nearer(mapped, count, in_map[band], sums[1][band])
            if moments:
                add_moments(tiles[0], mapped, sums[2][band])

    for start in strips:
        strip = slice(start, min(start + _SIDE, n_rows or n_queries))
        columns = {n: sides[n][0].columns(start, strip.stop) for n in np.flatnonzero(needed)}
        for first in range(0, n_queries if n_rows else strip.stop, _SIDE):
            band = slice(first, min(first + _SIDE, n_queries))
            for n, laid_out in columns.items():
                tiler, queries = sides[n]
                tiler.compare(queries[band], laid_out, buffers[0, n, : band.stop - first])
            learn(buffers[0], band, strip.stop - start)
            if not n_rows and first < start:
                for n in columns:
                    transpose(buffers[0, n], buffers[1, n])
                learn(buffers[1], strip, _SIDE)
    return answers


def ranks(counts: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each neighbour's best and worst rank, from 1. They differ where distances tie."""
    best = counts[..., 0] - (limits > 0) + 1  # the query itself was counted, at zero
    return best, np.maximum(counts[..., 1] - 1, best)


def rank_quality(
    best: np.ndarray, worst: np.ndarray, forgiven: np.ndarray, n_rows: int
) -> np.ndarray:
    """Return each query's trustworthiness or continuity (Venna and Kaski), given those ranks.

    A rank beyond k costs its excess, averaged over the orders that ties allow, unless `forgiven`.
    """
    k = best.shape[1]
    low, high = np.maximum(best - 1.0 - k, 0), np.maximum(worst - 1.0 * k, 0)
    excess = (high - low) * (high + low + 1) / 2 / (worst - best + 1)
    return 1 - 2 * np.where(forgiven, 0, excess).sum(axis=1) / (k * (2 * n_rows - 3 * k - 1))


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
