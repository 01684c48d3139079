"""From an input's batches to batches with features, in order, in any process."""

import operator
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.chemistry import supervisor
from salsa_dr.chemistry.recipes import require_one_rdkit
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.gaps import without_gaps
from salsa_dr.io.readers.batches import Batch, Guess
from salsa_dr.io.readers.features import require_guesses
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.reuse import EarlierRelease, structure_digests
from salsa_dr.storage.feature_specs import (
    READY_MADE,
    FeatureSpec,
    describe_features,
    require_like,
    settings_of,
)
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits

_FEWEST_IN_A_JOB, _MOST_IN_A_JOB = 256, 5000  # structures
_JOBS_A_WORKER = 2


@dataclass
class Rules:
    """What all batches must agree with: the options, and what the very first batch showed.

    Attributes
    ----------
    first : the number of the first input that has records, once one is found
    spec : its features, which all inputs must give
    guesses : why it set columns aside, which all records must bear out
    """

    options: ReadOptions
    first: int | None = None
    spec: FeatureSpec | None = None
    guesses: dict[str, Guess] = field(default_factory=dict)

    def options_for(self, number: int) -> ReadOptions:
        earlier = None if number == self.first else self.spec
        return self.options.following(self.options.like or earlier)

    def checked(self, batches: Iterator[Batch], number: int, name: str) -> Iterator[Batch]:
        """Yield an input's batches, or refuse those that break a rule."""
        options, chosen = self.options, self.options_for(number)
        for batch in without_gaps(batches, options, name):
            if self.spec is None:
                self.spec, self.guesses = batch.spec, batch.roles.get("guesses", {})
                self.first = number
            if not batch.saved:
                ids = {batch.roles.get("id_column") or "": batch.ids}
                require_guesses(self.guesses, batch.columns | ids)
                _require_wanted(batch, chosen, name, explicit=options.fingerprint is not None)
                require_one_rdkit(batch.spec, self.spec, name)
            if batch.spec != self.spec and options.like:  # they must also suit each other
                require_like(batch.spec, True, self.spec, name)
            batch.file = number
            yield batch


def _require_wanted(batch: Batch, options: ReadOptions, name: str, explicit: bool) -> None:
    """Refuse features that are not those asked for, by `options.like` or by an `explicit` name."""
    spec, like = batch.spec, options.like
    if explicit and options.fingerprint not in (None, *READY_MADE):
        wanted = settings_of(options.fingerprint_spec())
        require_like(settings_of(spec), spec["kind"] != "numbers", wanted, name)
    elif explicit and options.fingerprint == "pubchem" and spec.get("fingerprint") != "pubchem":
        raise InputError(f"{name} gives {describe_features(spec)}, not PubChem's CACTVS keys.")
    if not like:
        return
    if batch.rows is None and like["kind"] == "numbers" and not explicit:
        raise InputError(
            f"{name} holds molecules, but {describe_features(like)} are needed, and nothing "
            "records how those were made. Give numbers, or name the fingerprint that they are."
        )
    if batch.rows is not None and like["kind"] == "fingerprint":
        batch.rows = pack_if_binary(batch.rows)
    require_like(spec, batch.rows is None or isinstance(batch.rows, Bits), like, name)


def with_features(
    batches: Generator[Batch, None, None],
    executor: Executor | None,
    timeout: float | None = None,
    earlier: EarlierRelease | None = None,
    watch: Callable[[Batch, int], None] = lambda batch, n_done: None,
) -> Generator[Batch, None, None]:
    """Give fingerprints to the batches that have only structures.

    The executor's workers make them, or else this thread. `watch` is told how many of a batch's
    records are done, each time that only some are.
    """
    with closing(batches):  # a traceback would keep the reader's threads and files until collected
        for ready, group in groupby(batches, lambda batch: batch.rows is not None):
            if not ready:
                yield from _fingerprinted(group, executor, timeout, earlier, watch)
                continue
            for batch in group:
                if earlier and not batch.saved:
                    raise InputError("The input holds features, not structures. Leave out --reuse.")
                yield batch


def _fingerprinted(
    batches: Iterator[Batch],
    executor: Executor | None,
    timeout: float | None,
    earlier: EarlierRelease | None,
    watch: Callable[[Batch, int], None],
) -> Iterator[Batch]:
    waiting: deque[tuple[Batch, np.ndarray, int]] = deque()

    def jobs() -> Iterator[partial]:
        n_seen = 0
        for batch in batches:
            new = np.flatnonzero(_start_rows(batch, earlier))
            n_seen += len(new)
            n_jobs = max(1, -(-len(new) // _job_size(n_seen, executor)))
            groups = np.array_split(new, n_jobs)
            stops = [*(int(group[0]) for group in groups[1:]), len(batch)]
            for places, stop in zip(groups, stops, strict=True):
                waiting.append((batch, places, stop))
                texts = batch.structures.take(places).to_pylist()  # type: ignore[union-attr]
                yield partial(supervisor.fingerprint, texts, batch.molblocks, batch.spec, timeout)

    for result in (executor.map if executor else map)(operator.call, jobs()):
        batch, new, n_done = waiting.popleft()
        batch.notice = batch.notice or result.notice
        if executor and result.notice:  # a worker leaves that to the driver, whom the user hears
            warnings.warn(result.notice, stacklevel=1)
        batch.rows.packed[new] = result.packed  # type: ignore[union-attr]
        batch.changed[new] = result.changed  # type: ignore[index]
        batch.rejected |= {int(new[index]): why for index, why in result.rejected.items()}
        if batch.molblocks and batch.smiles is not None:
            batch.smiles = _fill_gaps(batch.smiles, new, result.smiles)
        if n_done < len(batch):
            watch(batch, n_done)
        else:
            yield replace(batch, structures=None)


def _job_size(n_seen: int, executor: Executor | None) -> int:
    """Cut a small input so that every worker gets some of it, and a large one into few jobs."""
    if executor is None:
        return _MOST_IN_A_JOB
    even_share = -(-n_seen // (_JOBS_A_WORKER * executor.n_workers))
    return min(max(even_share, _FEWEST_IN_A_JOB), _MOST_IN_A_JOB)


def _start_rows(batch: Batch, earlier: EarlierRelease | None) -> np.ndarray:
    """Make room for a batch's results, fill in those known, and say which records are left."""
    n_bits = batch.spec["n_features"]
    batch.digests = structure_digests(batch)
    batch.rows = Bits(np.zeros((len(batch), -(-n_bits // 8)), np.uint8), n_bits)
    batch.changed = np.zeros(len(batch), bool)

    if batch.smiles is None:
        batch.smiles = pa.repeat("", len(batch))
    if earlier is None:
        return np.ones(len(batch), bool)
    known, old_rows = earlier.find(batch.ids, batch.digests)
    batch.rows.packed[known], batch.changed[known] = earlier.results(old_rows)
    if batch.molblocks and pc.any(pc.equal(batch.smiles, "")).as_py():
        batch.smiles = _fill_gaps(batch.smiles, np.flatnonzero(known), earlier.smiles(old_rows))
    return ~known


def _fill_gaps(smiles: pa.Array, places: np.ndarray, values: list[str]) -> pa.Array:
    cells = smiles.to_pylist()
    for place, value in zip(places, values, strict=True):
        cells[place] = cells[place] or value
    return pa.array(cells, pa.string())
