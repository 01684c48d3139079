"""Searching a map's rows by their features, which are held in memory if they are few enough."""

from functools import partial
from typing import NamedTuple

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.comparison.feature_space import FeatureSpace, measurable_rows
from salsa_dr.analysis.maps.map_rows import MapRows, spans
from salsa_dr.chemistry import supervisor
from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.metrics.metrics import Metric
from salsa_dr.storage.feature_specs import COMPUTED, computed_features
from salsa_dr.storage.records import read_chosen
from salsa_dr.storage.rows import Bits, Block, MemorySource
from salsa_dr.storage.types import FeatureSpec

MOST_HELD_BYTES, _MOST_HELD_ROWS = 600 << 20, 4_000_000
_PART_BYTES, _SCATTERED_BYTES = 8 << 20, 64 << 20
_FINGERPRINTED_ROWS = 8192  # at a time
_QUERY_SECONDS = 2.0


class Nearest(NamedTuple):
    """Rows and their distances from a query, the nearest first."""

    rows: np.ndarray
    distances: np.ndarray

    def best(self, count: int) -> "Nearest":
        """Return so many of the nearest. Of two at one distance, the earlier row comes first."""
        last = min(count, len(self.rows) - 1)
        limit = np.partition(self.distances, last)[last] if last >= 0 else 0
        near = np.flatnonzero(np.isfinite(self.distances) & ~(self.distances > limit))
        order = near[np.lexsort((self.rows[near], self.distances[near]))[:count]]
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
    is_held : whether all rows are kept in memory once they have been searched
    n_scattered : how many rows from all over the store can be read quickly
    """

    def __init__(self, placed: MapRows) -> None:
        self._placed = placed
        self._space: FeatureSpace | None = None
        self.spec: FeatureSpec | None
        if placed.smiles and not placed.has_features:
            self.metric, self.spec = Metric("tanimoto"), usual_fingerprint()
            row_bytes, part_rows = self.spec["n_features"] // 8, _FINGERPRINTED_ROWS
            chunk_bytes = row_bytes * part_rows
        else:
            self._space = FeatureSpace(placed, "auto", "Finding neighbours")
            self.metric, rows = self._space.metric, self._space.rows
            spec = placed.spec or rows.features
            self.spec = spec if spec and spec.get("fingerprint") in COMPUTED else None
            row_bytes = rows.row_bytes * (1 if rows.form == "bits" else 3)
            chunk_bytes = rows.row_bytes * rows.chunk_rows
            part_rows = rows.chunk_rows * max(1, _PART_BYTES // chunk_bytes)
        self.n_scattered = int(np.clip(_SCATTERED_BYTES // chunk_bytes, 64, 256))
        self.is_held = len(placed) <= min(MOST_HELD_BYTES // row_bytes, _MOST_HELD_ROWS)
        self._parts = spans(len(placed), part_rows)
        self._held: dict[tuple[int, int], Block] = {}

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

    def nearest(self, query: Block, count: int) -> Nearest:
        """Search all the rows. Unless they are held, that reads them all."""
        best = Nearest(np.empty(0, np.int64), np.empty(0))
        search_part = partial(self._nearest_in_part, query, count)
        with current_executor() as executor, progress.task("Searching", len(self._placed)) as task:
            found = executor.map(search_part, self._parts)
            for (start, stop), nearest in zip(self._parts, found, strict=True):
                best = Nearest(*map(np.append, best, nearest)).best(count)
                task.advance(stop - start)
        return best

    def nearest_among(self, block: Block, rows: np.ndarray, query: Block, count: int) -> Nearest:
        """Search some `rows`, whose features are the `block`."""
        return Nearest(rows, self.metric.across(query, block)[0]).best(count)

    def _nearest_in_part(self, query: Block, count: int, part: tuple[int, int]) -> Nearest:
        rows, block = np.arange(*part), self._held.get(part)
        if block is None:
            block = self._space.rows.read(*part) if self._space else self.of_rows(rows)
        if self.is_held:
            self._held[part] = block
        return self.nearest_among(block, rows, query, count)
