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
from salsa_dr.neighbors.lists import NeighborLists, slices
from salsa_dr.search.answers import LoosePairs, Pruning, Query, best_answers, joined, require_room
from salsa_dr.search.full_rows import FullRows, on_driver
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


def by_scan(rows: FullRows, executor: Executor, queries: Block, query: Query) -> Answers:
    """Answer without an index."""
    count = queries.shape[0]
    pairs, compared = rows.scan(executor, queries, query)
    found = best_answers(count, pairs, query, partial(rows.take, executor))
    return found, Pruning(count, count * len(rows), 0, compared)


def by_tree(
    tree: VantageTree, rows: FullRows, executor: Executor, queries: Block, query: Query
) -> Answers:
    """Answer from a vantage-point tree of the rows themselves."""
    held = rows.hold(executor)

    def answer(band: slice) -> Answers:
        count = band.stop - band.start
        limits = np.full(count, query.limit)
        pairs, measured = tree.search(held, rows.metric, queries[band], limits, query.count)
        found = best_answers(count, pairs, query, held.__getitem__)
        return found, Pruning(count, count * len(rows), 0, measured)

    return _in_bands(executor, answer, queries.shape[0])


def by_sketches(
    tree: SketchTree,
    sketch: Callable[[Block], Sketched],
    rows: FullRows,
    executor: Executor,
    queries: Block,
    query: Query,
) -> Answers:
    """Filter and refine. A query that its sketch hardly helps is given to a scan."""
    n_queries = queries.shape[0]
    share = len(rows) // (16 if n_queries >= MANY_QUERIES else 3)
    most = min(max(_FEWEST_GIVEN_UP, share), _MOST_CANDIDATES)
    given_up = np.zeros(n_queries, bool)

    def answer(band: slice) -> Answers:
        some = queries[band]
        search = _FilterAndRefine(tree, rows, executor, some, sketch(some), given_up[band])
        radii = search.radii(query.count) if query.count else np.full(some.shape[0], query.limit)
        near = [one.where(one.distances <= radii[one.queries]) for one in search.near(radii, most)]
        found = best_answers(len(radii), joined(near), query, partial(rows.take, executor))
        return found, Pruning(len(radii), len(radii) * len(rows), search.seen, search.refined)

    rows.expect(executor)
    if rows.at_hand:
        found, cost = _in_bands(executor, answer, n_queries)
    else:  # all the queries share each reading of a chunk
        found, cost = answer(slice(0, n_queries))
    if len(left := np.flatnonzero(given_up)):
        rest, more = by_scan(rows, executor, queries[left], query)
        return found.replacing(left, rest), cost + Pruning(refined=more.refined)
    return found, cost


@dataclass
class _FilterAndRefine:
    """The steps for some queries. It marks in `given_up` those that have too many candidates."""

    tree: SketchTree
    rows: FullRows
    executor: Executor
    queries: Block
    sketched: Sketched
    given_up: np.ndarray
    seen: int = 0  # sketches

    def __post_init__(self) -> None:
        self._sizes = np.zeros(len(self.given_up), np.int64)

    @property
    def refined(self) -> int:
        return int(self._sizes[~self.given_up].sum())

    def radii(self, count: int) -> np.ndarray:
        """Return, for each query, a distance within which there are `count` rows."""
        seeds = min(len(self.rows), 2 * count + 2)
        far = np.full(len(self.given_up), np.inf)
        tables = [pairs.distances.reshape(-1, seeds) for pairs in self._refined(far, seeds, seeds)]
        return np.concatenate([np.partition(table, count - 1)[:, count - 1] for table in tables])

    def near(self, radii: np.ndarray, most: int) -> Iterator[LoosePairs]:
        """Yield every row within the radii, among others, unless a query has over `most`."""
        return self._refined((radii * _WIDER + self.sketched.slack) * self.sketched.scale, 0, most)

    def _refined(self, limits: np.ndarray, count: int, most: int) -> Iterator[LoosePairs]:
        """Yield candidates with their true distances. Stored rows are read for many at once."""
        enough = 0 if self.rows.at_hand else _MOST_CANDIDATES
        done, waiting = 0, []
        while done < len(limits):
            sketches = self.sketched.sketches[done:]
            rows, sizes, seen = self.tree.search(sketches, limits[done:], count, most)
            some = done + np.arange(len(sizes))
            done += len(sizes)
            self.given_up[some] = sizes < 0
            self.seen += 0 if count else seen
            self._sizes[some] = np.maximum(self._sizes[some], sizes)  # either set holds the other
            waiting.append((np.repeat(some, np.maximum(sizes, 0)), rows))
            if done == len(limits) or sum(len(rows) for _, rows in waiting) >= enough:
                whose, which = map(np.concatenate, zip(*waiting, strict=True))
                waiting = []
                distances = self.rows.distances(self.executor, self.queries, whose, which)
                yield LoosePairs(whose, which, distances)


def _in_bands(executor: Executor, answer: Callable[[slice], Answers], n_queries: int) -> Answers:
    step = min(_BAND, max(8, -(-n_queries // (2 * executor.threads))))
    return all_of(on_driver(executor, answer, list(slices(n_queries, step))))


def all_of(answers: Iterable[Answers]) -> Answers:
    """Join the answers to one run of queries after another, while there is room for them."""
    parts, cost, total = [], Pruning(), 0
    for found, more in answers:
        parts.append(found)
        cost += more
        total += len(found.indices)
        require_room(total)
    return parts[0] if len(parts) == 1 else NeighborLists.joined(parts), cost
