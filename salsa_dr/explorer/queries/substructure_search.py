"""A search for a SMARTS that looks at the view first, and may be stopped and resumed."""

import threading
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from salsa_dr import progress
from salsa_dr.chemistry import supervisor
from salsa_dr.chemistry.substructures import SubstructureFilter, require_smarts
from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.requests import Box

MOST_FOUND = 2_000_000
MOST_SECONDS = 0.25  # of processor time, for one structure
_MOST_SKIPPED_SHARE = 0.001  # of the structures, which take longer than that
_BATCH_SECONDS = 0.1
_TRIAL_BATCHES = 4  # that run one by one, so that a slow pattern is refused soon
_LARGEST_BATCH = 2048
_REPORT_SECONDS = 0.15


class _Batch(NamedTuple):
    layer: int
    chunk: int
    places: np.ndarray


class SubstructureSearch:
    """The rows that have a SMARTS, as far as they have been searched."""

    def __init__(self, indexed: IndexedMap, axes: tuple[int, ...], smarts: str) -> None:
        self._remarks = require_smarts([smarts])
        self._settings = asdict(SubstructureFilter((smarts,)))
        self._planes = {
            number: layer.plane(axes)
            for number, layer in enumerate(indexed.layers)
            if layer.placed.smiles
        }
        if not self._planes:
            raise InputError("These rows have no structures to search.")
        self.token, self.found = indexed.new_search()
        self._n_rows = sum(map(len, self._planes.values()))
        self._n_searched = self._n_skipped = 0
        self._searched: dict[tuple[int, int], int] = {}  # the first rows of a layer's chunk
        self._batch_rows = 1  # it grows while batches are quick, so a slow pattern costs little
        self._lock = threading.Lock()

    @classmethod
    def of(cls, indexed: IndexedMap, axes: tuple[int, ...], smarts: str) -> "SubstructureSearch":
        """Return the search for a pattern: an earlier one, if there was any."""
        make = partial(cls, indexed, axes, smarts)
        search: SubstructureSearch = indexed.smarts_searches.get((axes, smarts), make)
        indexed.keep_search(search.token, search.found)
        return search

    def message(self) -> str:
        scope = f"{self._n_rows:,}"
        if self._n_searched < self._n_rows:
            scope = f"the {self._n_searched:,} searched, of {scope}"
        sentences = [f"{len(self.found):,} matches in {scope} structures.", *self._remarks]
        if len(self.found) >= MOST_FOUND:
            sentences.append("No more can be lit. For all, use salsa-dr select --smarts.")
        if self._n_skipped:
            sentences.append(f"{self._n_skipped:,} took too long, and were left out.")
        return " ".join(sentences)

    def run(self, box: Box | None) -> Iterator[None]:
        """Search the rest of the rows, and yield now and then."""
        due = 0.0
        with current_executor() as executor, progress.task("Searching", self._n_rows) as task:
            yield
            batches = self._batches(box)
            trial = map(self._match, islice(batches, _TRIAL_BATCHES))
            for batch, outcomes in chain(trial, executor.map(self._match, batches)):
                self._note(batch, outcomes)
                task.advance(self._n_searched - task.done)
                if len(self.found) >= MOST_FOUND:
                    return
                if time.monotonic() >= due:
                    yield
                    due = time.monotonic() + _REPORT_SECONDS

    def _batches(self, box: Box | None) -> Iterator[_Batch]:
        for layer in sorted(self._planes, reverse=True):  # overlays are small, and so come first
            plane = self._planes[layer]
            in_view = plane.chunks_in(box) if box else np.arange(len(plane.boxes))
            # In a scattered order, the first matches already show where all of them lie.
            chunks = np.random.default_rng(0).permutation(len(plane.boxes))
            for chunk in chunks[np.argsort(~np.isin(chunks, in_view), kind="stable")].tolist():
                start, stop = plane.span(chunk)
                done = self._searched.get((layer, chunk), 0)
                while done < stop - start:
                    end = min(done + self._batch_rows, stop - start)
                    yield _Batch(layer, chunk, np.arange(done, end))
                    done = end

    def _match(self, batch: _Batch) -> tuple[_Batch, list]:
        self._require_quick()
        smiles = self._planes[batch.layer].texts("smiles", batch.chunk, batch.places).to_pylist()
        began = time.monotonic()
        name = "salsa_dr.chemistry.matching:Matcher"
        outcomes = supervisor.each(name, self._settings, smiles, MOST_SECONDS)
        if time.monotonic() - began < _BATCH_SECONDS:
            self._batch_rows = min(max(self._batch_rows, 2 * len(smiles)), _LARGEST_BATCH)
        return batch, outcomes

    def _note(self, batch: _Batch, outcomes: list) -> None:
        """Record a batch's matches, unless another request for the same pattern has done so."""
        key, plane = (batch.layer, batch.chunk), self._planes[batch.layer]
        with self._lock:
            repeated = self._searched.get(key, 0) - int(batch.places[0])
            places, outcomes = batch.places[repeated:], outcomes[repeated:]
            matches = np.array([outcome == ("",) for outcome in outcomes], bool)
            self.found.add(batch.layer, plane.rows(batch.chunk)[places[matches]])
            self._searched[key] = self._searched.get(key, 0) + len(places)
            self._n_searched += len(places)
            failures = (outcome for outcome in outcomes if isinstance(outcome, str))
            self._n_skipped += sum(reason.startswith("timed out") for reason in failures)
        self._require_quick()

    def _require_quick(self) -> None:
        if self._n_skipped > _MOST_SKIPPED_SHARE * self._n_searched:
            raise InputError(
                f"That SMARTS takes over {MOST_SECONDS:g} s for a single structure. Name more of "
                "its atoms, or give it fewer separate parts."
            )
