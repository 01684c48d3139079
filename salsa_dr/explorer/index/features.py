"""Searching a map's rows by their features, which are held in memory if they are few enough."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.comparison.feature_space import FeatureSpace, measurable_rows
from salsa_dr.analysis.maps.map_rows import MapRows, spans
from salsa_dr.analysis.maps.row_sources import has_features
from salsa_dr.chemistry import supervisor
from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.explorer.jobs import SharedResults
from salsa_dr.metrics.metrics import FORMULAS, Metric
from salsa_dr.neighbors.lists import Table
from salsa_dr.neighbors.scans import BitScan
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.storage.feature_specs import COMPUTED, computed_features
from salsa_dr.storage.records import read_chosen
from salsa_dr.storage.rows import Bits, Block, MemorySource
from salsa_dr.storage.types import FeatureSpec

MOST_HELD_BYTES = 600 << 20
_TABLE_BYTES = 32  # that a search holds for each row, beside its features
_PART_BYTES = 8 << 20
_FINGERPRINTED_ROWS = 8192  # at a time
_QUERY_SECONDS = 2.0

# Given a block of queries and a count, it returns the distances and numbers of their nearest rows.
Search: TypeAlias = Callable[[Block, int], Table]


class Nearest(NamedTuple):
    """Rows and their distances from a query, the nearest first."""

    rows: np.ndarray
    distances: np.ndarray

    def best(self, count: int) -> "Nearest":
        order = np.lexsort((self.rows, self.distances))[:count]
        order = order[np.isfinite(self.distances[order])]
        return Nearest(self.rows[order], self.distances[order])


def usual_fingerprint() -> FeatureSpec:
    return computed_features(None, None, None, None)


def fingerprints(smiles: list[str], spec: FeatureSpec) -> Bits:
    """Return the fingerprints of some SMILES. One that cannot be read has no bit set."""
    return Bits(supervisor.fingerprint(smiles, False, spec).packed, spec["n_features"])


class Features:
    """The rows' features under the map's metric. SMILES alone are given the usual fingerprint.

    Attributes
    ----------
    spec : how a SMILES is given such features; None if it cannot be
    is_held : whether all rows are searched in memory
    """

    def __init__(self, placed: MapRows) -> None:
        self._placed = placed
        self._space: FeatureSpace | None = None
        self.spec: FeatureSpec | None
        if placed.smiles and not has_features(placed):
            self.metric, self.spec = Metric("tanimoto"), usual_fingerprint()
            row_bytes, part_rows = self.spec["n_features"] // 8, _FINGERPRINTED_ROWS
        else:
            self._space = FeatureSpace(placed, "auto", "Finding neighbours")
            self.metric, rows = self._space.metric, self._space.rows
            spec = placed.spec or rows.features
            self.spec = spec if spec and spec.get("fingerprint") in COMPUTED else None
            row_bytes = rows.row_bytes * (1 if rows.form == "bits" else 3)
            part_rows = rows.chunk_rows * max(1, _PART_BYTES // rows.row_bytes // rows.chunk_rows)
        self.is_held = len(placed) * (row_bytes + _TABLE_BYTES) <= MOST_HELD_BYTES
        self._parts = spans(len(placed), part_rows)
        self._held: dict[int, Search] = {}
        self._holding = SharedResults[None]()

    def of_rows(self, rows: np.ndarray) -> Block:
        """Return the features of some sorted rows."""
        if self._space:
            return read_chosen(self._space.rows, rows)
        assert self._placed.smiles is not None
        return self.of_smiles(self._placed.smiles[rows].tolist())

    def of_smiles(self, smiles: list[str]) -> Block:
        assert self.spec is not None
        return self.scaled(MemorySource(fingerprints(smiles, self.spec), self.spec))

    def read_query(self, smiles: str) -> MemorySource:
        """Return the fingerprint of a user's SMILES, or refuse it."""
        if self.spec is None:
            raise InputError("This map was not made from structures, so it cannot take a SMILES.")
        made = supervisor.fingerprint([smiles], False, self.spec, _QUERY_SECONDS)
        if made.rejected:
            raise InputError(f"Cannot read the SMILES {smiles!r:.100}: {made.rejected[0]}.")
        return MemorySource(Bits(made.packed, self.spec["n_features"]), self.spec)

    def scaled(self, rows: MemorySource) -> Block:
        """Return rows in the space where the metric applies."""
        return (self._space.scaled(rows) if self._space else rows).read_all()

    def of_overlay(self, overlay: MapRows, row: int) -> Block:
        """Return the features of another library's row, as the map's rows have them."""
        rows = measurable_rows(overlay, "Finding neighbours")
        return self.scaled(MemorySource(rows.read(row, row + 1), rows.features))

    def hold(self) -> None:
        """Read all the rows into memory, unless that is done."""
        self._holding.get(None, self._hold)

    def nearest(self, query: Block, count: int) -> Nearest:
        """Search all the rows. Unless they are held, that reads them all."""
        if self.is_held:
            self.hold()
        best = Nearest(np.empty(0, np.int64), np.empty(0))
        search = partial(self._nearest_in_part, query, count)
        with current_executor() as executor, progress.task("Searching", len(self._placed)) as task:
            found = (map if self.is_held else executor.map)(search, self._parts)
            for (start, stop), nearest in zip(self._parts, found, strict=True):
                best = Nearest(*map(np.append, best, nearest)).best(count)
                task.advance(stop - start)
        return best

    def nearest_among(self, block: Block, rows: np.ndarray, query: Block, count: int) -> Nearest:
        """Search some `rows`, whose features are the `block`."""
        distances, found = self._search_of(block)(query, min(count, len(rows)))
        return Nearest(rows[found[0]], distances[0]).best(count)

    def _nearest_in_part(self, query: Block, count: int, part: tuple[int, int]) -> Nearest:
        start, stop = part
        search = self._held.get(start) or self._search_of_part(part)
        distances, found = search(query, min(count, stop - start))
        return Nearest(start + found[0].astype(np.int64), distances[0])

    def _hold(self) -> None:
        parts = [part for part in self._parts if part[0] not in self._held]
        with (
            current_executor() as executor,
            progress.task("Reading the features", len(self._placed)) as task,
        ):
            searches = executor.map(self._search_of_part, parts)
            for (start, stop), search in zip(parts, searches, strict=True):
                self._held[start] = search
                task.advance(stop - task.done)

    def _search_of_part(self, part: tuple[int, int]) -> Search:
        block = self._space.rows.read(*part) if self._space else self.of_rows(np.arange(*part))
        return self._search_of(block)

    def _search_of(self, block: Block) -> Search:
        if isinstance(block, Bits) and self.metric.name in FORMULAS:
            scan = BitScan(block, self.metric)  # a Searcher would keep the rows as well
            return lambda queries, count: scan.nearest(queries, 0, count, np.inf)
        return Searcher(block, self.metric).nearest
