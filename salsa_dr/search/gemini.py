"""Filter and refine (GEMINI; Faloutsos, Ranganathan and Manolopoulos 1994).

No distance between sketches exceeds the true one. So every row within a radius has its sketch
within it, and checking those candidates finds them all. For the k nearest, the radius is the k-th
least true distance among a few rows whose sketches are near (Korn et al. 1996).
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.search.answers import LoosePairs, Pruning, Query, joined, require_room, settled
from salsa_dr.search.full_rows import FullRows, on_threads
from salsa_dr.search.shards import MANY_QUERIES
from salsa_dr.search.sketch_trees import SketchTree
from salsa_dr.search.vantage_tree import VantageTree
from salsa_dr.storage.rows import Block

Answers = tuple[NeighborLists, Pruning]

_WIDER = 1 + 1e-4  # sketches are compared in float32
_BAND = 512  # queries in a task, at most
_FEWEST_GIVEN_UP, _MOST_CANDIDATES = 2048, 1 << 22  # for one query


@dataclass(frozen=True)
class Sketched:
    """Queries' sketches, (n_queries, n_parts, width), in which a true distance of 1 is `scale`.

    `slack` is the most by which rounding may have lengthened a distance from each.
    """

    sketches: np.ndarray
    slack: np.ndarray
    scale: float


def by_scan(rows: FullRows, executor: Executor, queries: Block, ask: Query) -> Answers:
    """Answer without an index."""
    (pairs, compared), count = rows.scan(executor, queries, ask), queries.shape[0]
    found = settled(count, pairs, ask, partial(rows.take, executor))
    return found, Pruning(count, count * len(rows), 0, compared)


def by_tree(
    tree: VantageTree, rows: FullRows, executor: Executor, queries: Block, ask: Query
) -> Answers:
    """Answer from a vantage-point tree of the rows themselves."""
    held = rows.hold(executor)

    def answer(band: slice) -> Answers:
        count = band.stop - band.start
        hits, measured = tree.search(
            held, rows.measure, queries[band], np.full(count, ask.limit), ask.count
        )
        pairs = joined([LoosePairs(np.full(len(hit[0]), n), *hit) for n, hit in enumerate(hits)])
        found = settled(count, pairs, ask, held.__getitem__)
        return found, Pruning(count, count * len(rows), 0, measured)

    return _in_bands(executor, answer, queries.shape[0])


def by_sketches(
    tree: SketchTree,
    sketch: Callable[[Block], Sketched],
    rows: FullRows,
    executor: Executor,
    queries: Block,
    ask: Query,
) -> Answers:
    """Filter and refine. A query that its sketch hardly helps is given to a scan."""
    n_queries = queries.shape[0]
    most = min(
        max(_FEWEST_GIVEN_UP, len(rows) // (16 if n_queries >= MANY_QUERIES else 3)),
        _MOST_CANDIDATES,
    )
    given_up = np.zeros(n_queries, bool)

    def answer(band: slice) -> Answers:
        search = _FilterAndRefine(
            tree, rows, executor, some := queries[band], sketch(some), given_up[band]
        )
        radii = search.radii(ask.count) if ask.count else np.full(some.shape[0], ask.limit)
        pairs = joined(
            [one.where(one.distances <= radii[one.queries]) for one in search.near(radii, most)]
        )
        found = settled(len(radii), pairs, ask, partial(rows.take, executor))
        return found, Pruning(len(radii), len(radii) * len(rows), search.seen, search.refined)

    rows.expect(executor)
    found, cost = (
        _in_bands(executor, answer, n_queries) if rows.at_hand else answer(slice(0, n_queries))
    )
    if not given_up.any():
        return found, cost
    rest, more = by_scan(rows, executor, queries[left := np.flatnonzero(given_up)], ask)
    places = np.arange(n_queries)
    places[left] = n_queries + np.arange(len(left))
    return NeighborLists.joined([found, rest]).take(places), cost + Pruning(refined=more.refined)


class _FilterAndRefine:
    """The steps for some queries, and their cost so far. It marks those that it gives up."""

    def __init__(
        self,
        tree: SketchTree,
        rows: FullRows,
        executor: Executor,
        queries: Block,
        sketched: Sketched,
        given_up: np.ndarray,
    ) -> None:
        self.tree, self.sketched, self.given_up = tree, sketched, given_up
        self.n_rows, self.measure = len(rows), partial(rows.distances, executor, queries)
        self.room = 0 if rows.at_hand else _MOST_CANDIDATES  # pairs to gather for one reading
        self.seen, self._sizes = 0, np.zeros(len(given_up), np.int64)

    @property
    def refined(self) -> int:
        return int(self._sizes[~self.given_up].sum())

    def radii(self, count: int) -> np.ndarray:
        """Return, for each query, a distance within which there are `count` rows."""
        seeds, far = min(self.n_rows, 2 * count + 2), np.full(len(self.given_up), np.inf)
        tables = [pairs.distances.reshape(-1, seeds) for pairs in self._refined(far, seeds, seeds)]
        return np.concatenate([np.partition(table, count - 1)[:, count - 1] for table in tables])

    def near(self, radii: np.ndarray, most: int) -> Iterator[LoosePairs]:
        """Yield every row within the radii, among others, unless a query has over `most`."""
        return self._refined((radii * _WIDER + self.sketched.slack) * self.sketched.scale, 0, most)

    def _refined(self, limits: np.ndarray, count: int, most: int) -> Iterator[LoosePairs]:
        done, waiting = 0, []
        while done < len(limits):
            rows, sizes, seen = self.tree.search(
                self.sketched.sketches[done:], limits[done:], count, most
            )
            some = np.arange(done, done := done + len(sizes))
            self.given_up[some], self.seen = sizes < 0, self.seen + (0 if count else seen)
            self._sizes[some] = np.maximum(self._sizes[some], sizes)  # either set holds the other
            waiting.append((np.repeat(some, np.maximum(sizes, 0)), rows))
            if done == len(limits) or sum(len(rows) for _, rows in waiting) >= self.room:
                whose, which = map(np.concatenate, zip(*waiting, strict=True))
                waiting = []
                yield LoosePairs(whose, which, self.measure(whose, which))


def _in_bands(executor: Executor, answer: Callable[[slice], Answers], n_queries: int) -> Answers:
    step = min(_BAND, max(8, -(-n_queries // (2 * executor.threads))))
    bands = [slice(n, min(n + step, n_queries)) for n in range(0, n_queries, step)]
    return all_of(on_threads(executor, answer, bands))


def all_of(answers: Iterable[Answers]) -> Answers:
    """Join the answers to one run of queries after another, while there is room for them."""
    parts, cost, total = [], Pruning(), 0
    for found, more in answers:
        parts.append(found)
        cost += more
        require_room(total := total + len(found.indices))
    return parts[0] if len(parts) == 1 else NeighborLists.joined(parts), cost
