"""Which rows of a dataset are one structure."""

import hashlib
from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy import sparse

from salsa_dr import progress
from salsa_dr.chemistry import supervisor
from salsa_dr.execution.executor import Executor
from salsa_dr.storage.chunks import CHUNK_ROWS
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.feature_specs import parent_rule
from salsa_dr.storage.records import Column, by_chunk
from salsa_dr.storage.rows import Block, arrays_of

_JOB_ROWS = 1024


def first_rows(dataset: Dataset, smiles: Column, executor: Executor) -> np.ndarray:
    """Return, for each row, the first row that has the same features and the same structure.

    RDKit reads only the SMILES that share their features with another spelling. The others
    cannot be the same as any row but their exact copies.
    """
    starts = range(0, len(dataset), CHUNK_ROWS)
    pieces = []
    with progress.task("Finding duplicates", len(dataset)) as task:
        for piece in executor.map(partial(_hash_rows, dataset, smiles), starts):
            pieces.append(piece)
            task.advance(len(piece[0]))
    features, spellings = map(np.concatenate, zip(*pieces, strict=True))
    copied = _first_equal(features, spellings)

    originals = np.flatnonzero(copied == np.arange(len(copied)))
    _, groups, sizes = np.unique(features[originals], return_inverse=True, return_counts=True)
    doubtful = originals[sizes[groups] > 1]
    if not len(doubtful):
        return copied
    identify = partial(_hash_structures, smiles, parent_rule(dataset.features) or 0)
    jobs = (
        (start, stop, inside[first : first + _JOB_ROWS])
        for start, stop, inside in by_chunk(doubtful, CHUNK_ROWS)
        for first in range(0, len(inside), _JOB_ROWS)
    )
    structures = []
    with progress.task("Comparing structures", len(doubtful)) as task:
        for hashes in executor.map(identify, jobs):
            structures.append(hashes)
            task.advance(len(hashes))
    same = np.arange(len(copied))
    same[doubtful] = doubtful[_first_equal(features[doubtful], np.concatenate(structures))]
    return same[copied]


def _first_equal(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """Return for each place the first one at which both arrays have the same entries."""
    order = np.lexsort((minor, major))
    is_new = np.append(True, (np.diff(major[order]) != 0) | (np.diff(minor[order]) != 0))
    firsts = np.empty_like(order)
    firsts[order] = order[is_new][np.cumsum(is_new) - 1]
    return firsts


def _hash_rows(dataset: Dataset, smiles: Column, start: int) -> tuple[np.ndarray, np.ndarray]:
    """Hash a chunk's features and its SMILES. A row without a structure is like no other."""
    texts = smiles.arrow(start, start + CHUNK_ROWS).to_pylist()
    features = _hashes(_row_bytes(dataset.read(start, start + CHUNK_ROWS)))
    blank = np.flatnonzero([not text for text in texts])
    features[blank] = start + blank
    return features, _hashes(text.encode() for text in texts)


def _hash_structures(smiles: Column, rule: int, job: tuple[int, int, np.ndarray]) -> np.ndarray:
    start, stop, inside = job
    texts = smiles.arrow(start, stop).take(inside).to_pylist()
    spelled = supervisor.each("salsa_dr.chemistry.identity:CanonicalSmiles", {"rule": rule}, texts)
    # What RDKit cannot spell is the same only as its exact copies.
    pairs = zip(spelled, texts, strict=True)
    return _hashes(one if isinstance(one, bytes) else text.encode() for one, text in pairs)


def _row_bytes(block: Block) -> Iterable[bytes]:
    if not isinstance(block, sparse.csr_array):
        return map(np.ndarray.tobytes, arrays_of(block)[0])
    rows = map(slice, block.indptr, block.indptr[1:])
    return (block.indices[row].tobytes() + block.data[row].tobytes() for row in rows)


def _hashes(items: Iterable[bytes]) -> np.ndarray:
    digests = (hashlib.blake2b(item, digest_size=8).digest() for item in items)
    return np.frombuffer(bytearray().join(digests), np.uint64)
