"""From inputs to batches with features, in input order, on any engine."""

import operator
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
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
from salsa_dr.io.sources import Input
from salsa_dr.storage.feature_specs import (
    READY_MADE,
    FeatureSpec,
    describe_features,
    require_like,
    settings_of,
)
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits


def read_batches(
    inputs: list[Input],
    options: ReadOptions,
    executor: Executor,
    start: tuple[int, int] = (0, 0),
    spec: FeatureSpec | None = None,
    guesses: dict[str, Guess] | None = None,
) -> Generator[Batch, None, None]:
    """Yield the inputs' records from `start`, an input's number and a record's number in it.

    All must give features of one `spec`, which is by default that of the first, and bear out the
    `guesses` on which it set columns aside. An input without records adds none.
    """
    for number in range(start[0], len(inputs)):
        source = inputs[number]
        done = start[1] if number == start[0] else 0
        chosen = options.following(options.like or spec)
        batches = source.batches(chosen, done, executor)
        for batch in without_gaps(batches, options, source.name, done):
            guesses = batch.roles.get("guesses", {}) if guesses is None else guesses
            ids = {batch.roles.get("id_column") or "": batch.ids}
            require_guesses(guesses, batch.columns | ids)
            _require_wanted(batch, chosen, source.name, explicit=options.fingerprint is not None)
            spec = spec or batch.spec
            require_one_rdkit(batch.spec, spec, source.name)
            if batch.spec != spec and options.like:  # each suits `like`; they must suit each other
                require_like(batch.spec, True, spec, source.name)
            batch.file = number
            yield batch
    if not spec:
        raise InputError(f"There are no records in {inputs[0].name}. Is it the right input?")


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
    executor: Executor,
    timeout: float | None = None,
    earlier: EarlierRelease | None = None,
) -> Generator[Batch, None, None]:
    """Give fingerprints to the batches that have only structures, on the executor's workers."""
    with closing(batches):  # a traceback would keep the reader's threads and files until collected
        for ready, group in groupby(batches, lambda batch: batch.rows is not None):
            if ready and earlier:
                raise InputError("The input holds features, not structures. Leave out --reuse.")
            if ready:
                yield from group
            else:
                yield from _fingerprinted(group, executor, timeout, earlier)


def _fingerprinted(
    batches: Iterator[Batch],
    executor: Executor,
    timeout: float | None,
    earlier: EarlierRelease | None,
) -> Iterator[Batch]:
    # Half a second of work, or more where a scheduler would otherwise be the limit.
    job_size = 512 if executor.n_workers <= 32 else 2048
    waiting: deque[tuple[Batch, np.ndarray]] = deque()

    def jobs() -> Iterator[partial]:
        for batch in batches:
            new = _start_rows(batch, earlier)
            cuts = [0, *np.flatnonzero(new)[job_size::job_size], len(batch)]
            for part in map(slice, cuts, cuts[1:]):
                piece = batch.take(part)
                waiting.append((piece, np.flatnonzero(new[part])))
                texts = piece.structures.filter(new[part]).to_pylist()  # type: ignore[union-attr]
                yield partial(supervisor.fingerprint, texts, batch.molblocks, batch.spec, timeout)

    for result in executor.map(operator.call, jobs()):
        if result.notice:
            warnings.warn(result.notice, stacklevel=1)
        batch, new = waiting.popleft()
        batch.rows.packed[new] = result.packed  # type: ignore[union-attr]
        batch.changed[new] = result.changed  # type: ignore[index]
        batch.rejected = {int(new[index]): why for index, why in result.rejected.items()}
        if batch.molblocks and batch.smiles is not None:
            batch.smiles = _fill_gaps(batch.smiles, new, result.smiles)
        yield replace(batch, structures=None)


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
