"""What `SkipGram` is given, as sentences: of text, or of molecules' substructures."""

import os
from collections.abc import Iterable, Sequence

import pyarrow as pa
from scipy import sparse

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io import objects
from salsa_dr.io.inputs import open_input
from salsa_dr.io.readers.files import open_bytes, suffix_of
from salsa_dr.io.readers.names import smiles_atoms
from salsa_dr.io.sentences import ListedSentences, MoleculeSentences, Sentences, TextFiles
from salsa_dr.io.sources import as_paths
from salsa_dr.io.types import RowsLike
from salsa_dr.storage import listing
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.records import MemoryColumn
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.types import FeatureSpec

_TEXT_SUFFIXES = ("", ".txt", ".text", ".md")
_HELD_MOLECULES = 2_000_000  # the sentences of no more are kept, so that RDKit makes them once
_SNIFFED = 50  # so many items tell whether an input holds molecules


def listed(X: RowsLike) -> RowsLike:
    """Return sentences in any container as a list. Paths, tables and datasets stay as they are."""
    whole = isinstance(X, str | os.PathLike | RowSource) or objects.column_names(X)
    if whole or isinstance(X, list):
        return X
    are_numbers = sparse.issparse(X) or getattr(X, "dtype", None) in (float, "f4")
    if are_numbers or not isinstance(X, Iterable):
        raise InputError(
            "SkipGram reads sentences or molecules, not rows of numbers. Give lists of tokens, "
            "strings, a text file or SMILES."
        )
    return X.to_pylist() if hasattr(X, "to_pylist") else list(X)


def open_text(
    X: RowsLike, holds: str, tokenizer: str, encoding: str | None = None
) -> Sentences | None:
    """Return the sentences of `X`, or None if it holds molecules."""
    if isinstance(X, Sentences):
        return X
    first = X[0] if isinstance(X, list) and X else None
    if isinstance(first, bytes):  # its tokens would be the values of the bytes
        raise InputError("The sentences are bytes. Decode them, or open their file as text.")
    # A sentence may end as a file's name does, so a list names files only if the first exists.
    named = isinstance(first, os.PathLike) or (
        isinstance(first, str) and (os.path.isfile(first) or ("://" in first and " " not in first))
    )
    if isinstance(X, list) and not named:
        if not X or (isinstance(first, Iterable) and not isinstance(first, str)):
            return ListedSentences(X, tokenizer)
        molecules = holds == "molecules" or (holds == "auto" and _are_molecules(X[:_SNIFFED]))
        return None if molecules else ListedSentences(X, tokenizer)
    if holds == "molecules" or isinstance(X, RowSource) or (given := as_paths(X)) is None:
        return None
    files = [file for path in given for file in listing.expand(path)]
    if any(map(listing.is_zarr, files)):
        return None
    if holds == "auto":
        if any(suffix_of(file) not in _TEXT_SUFFIXES for file in files):
            return None
        with open_bytes(files[0]) as file:
            if _are_molecules(file.read(1 << 16).decode(errors="replace").splitlines()[:_SNIFFED]):
                return None
    return TextFiles(files, tokenizer, encoding)


def _are_molecules(items: Sequence[object]) -> bool:
    """Tell whether most are RDKit's molecules, or SMILES with at most an id beside them."""
    if items and type(items[0]).__module__.startswith("rdkit"):
        return True
    fields = [item.split() for item in items if isinstance(item, str) and item.strip()]
    spelt = [len(some) < 3 and max(map(smiles_atoms, some)) > 1 for some in fields]
    return 2 * sum(spelt) > len(spelt)


def open_molecules(
    source: RowSource, origin: Origin, substructures: FeatureSpec
) -> MoleculeSentences:
    """Return the structures that some rows were made from."""
    described = origin.held is not None or origin.records
    if not described or (smiles := origin.annotations().smiles) is None:
        raise InputError(
            "SkipGram needs sentences or structures, and this input holds no SMILES. Give "
            "molecules, or for text add --sentences text (sentences='text' in Python)."
        )
    if origin.owned and source.in_memory:  # the dataset is in a folder that workers cannot see
        smiles = _held(smiles)
    return MoleculeSentences(smiles, substructures)


def molecules_of(X: RowsLike, substructures: FeatureSpec) -> MoleculeSentences:
    """Return the structures of any input. A list of SMILES is spared its fingerprints."""
    if isinstance(X, list) and as_paths(X) is None and isinstance(X[0], str):
        return MoleculeSentences(_held(X), substructures)
    return open_molecules(*open_input(X), substructures)


def for_training(molecules: MoleculeSentences, executor: Executor) -> Sentences:
    """Return the molecules' sentences, made once and held unless they are too many."""
    if len(molecules) > _HELD_MOLECULES:
        return molecules
    sentences = []
    with progress.task("Listing substructures", len(molecules)) as task:
        for sentence in molecules.every(executor):
            sentences.append(sentence)
            if len(sentences) % 512 == 0 or len(sentences) == len(molecules):
                task.advance(len(sentences) - task.done)
    return ListedSentences(sentences)


def _held(smiles: Iterable[object]) -> MemoryColumn:
    return MemoryColumn(pa.array([str(one).strip() for one in smiles], pa.string()), text=True)
