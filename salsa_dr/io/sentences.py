"""Sentences of tokens, from lists, text files or molecules; and their counts as sparse rows."""

import hashlib
import io
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from scipy import sparse

from salsa_dr.chemistry import supervisor
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.readers.files import open_bytes
from salsa_dr.storage import listing
from salsa_dr.storage.feature_specs import FeatureSpec
from salsa_dr.storage.records import Column, MemoryColumn, RecordNumbers
from salsa_dr.storage.rows import RowSource

_WORD = re.compile(r"\w+(?:'\w+)*")
_MOLECULES_IN_A_TASK = 512


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


TOKENIZERS: dict[str, Callable[[str], list[str]]] = {"words": _words, "spaces": str.split}


class Sentences(RowSource):
    """A source whose rows are lists of tokens, which are strings."""

    form, row_bytes = "sparse", 256

    def read(self, start: int, stop: int) -> Any:
        return self.part(start, stop).tokens()

    @abstractmethod
    def part(self, start: int, stop: int) -> "ListedSentences | MoleculeSentences": ...

    @abstractmethod
    def stream(self, executor: Executor) -> Iterator[list[str]]:
        """Yield every sentence in order."""

    @property
    def ids(self) -> Column:
        return RecordNumbers(len(self))


class ListedSentences(Sentences):
    """Sentences in memory: strings, or sequences of tokens."""

    in_memory = True

    def __init__(self, items: Sequence[object], tokenizer: str = "spaces") -> None:
        self.items, self.tokenizer, self.shape = items, tokenizer, (len(items), 1)

    def _tokens(self, item: object) -> list[str]:
        if isinstance(item, str):
            return TOKENIZERS[self.tokenizer](item)
        tokens = item.tolist() if isinstance(item, np.ndarray) else item
        if not isinstance(tokens, Iterable):
            raise InputError(
                f"{item!r} is not a sentence. Give each as a string or as a list of tokens."
            )
        return list(map(str, tokens))

    def tokens(self) -> list[list[str]]:
        return list(map(self._tokens, self.items))

    def part(self, start: int, stop: int) -> "ListedSentences":
        return ListedSentences(self.items[start:stop], self.tokenizer)

    def stream(self, executor: Executor) -> Iterator[list[str]]:
        return map(self._tokens, self.items)

    @cached_property
    def identity(self) -> str:
        digest = hashlib.sha256()
        for item in self.items:
            digest.update(repr(self._tokens(item)).encode())
        return digest.hexdigest()


class TextFiles(Sentences):
    """A sentence on each line of some files. Reading them in order holds few in memory."""

    def __init__(self, files: list[str], tokenizer: str, encoding: str | None = None) -> None:
        self.files, self.tokenizer, self.encoding = files, tokenizer, encoding or "utf-8-sig"
        self.identity = listing.hash_json([self.encoding, *map(listing.stamp, files)])
        self.shape = (sum(1 for _ in self._lines()), 1)
        self._cursor: tuple[int, Iterator[str]] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_cursor": None}

    def _lines(self) -> Iterator[str]:
        for path in self.files:
            try:
                with open_bytes(path) as file, io.TextIOWrapper(file, self.encoding) as text:
                    yield from text
            except (UnicodeError, LookupError):
                raise InputError(
                    f"{path} is not text in {self.encoding.removesuffix('-sig')}. Convert it to "
                    "UTF-8, or name its encoding with --encoding."
                ) from None
            except EOFError:
                raise InputError(f"{path} is cut short. Fetch it again.") from None

    def part(self, start: int, stop: int) -> ListedSentences:
        cursor, self._cursor = self._cursor, None
        passed, lines = cursor if cursor and cursor[0] <= start else (0, self._lines())
        found = list(islice(lines, start - passed, stop - passed))
        self._cursor = (stop, lines) if stop < len(self) else None
        return ListedSentences(found, self.tokenizer)

    def stream(self, executor: Executor) -> Iterator[list[str]]:
        return map(TOKENIZERS[self.tokenizer], self._lines())


class MoleculeSentences(Sentences):
    """Each molecule's Morgan substructures. Whoever reads them runs RDKit."""

    def __init__(self, smiles: Column, spec: FeatureSpec, span: range | None = None) -> None:
        self.smiles, self.spec = smiles, spec
        self.span = range(len(smiles)) if span is None else span
        self.shape, self.in_memory = (len(self.span), 1), isinstance(smiles, MemoryColumn)

    def part(self, start: int, stop: int) -> "MoleculeSentences":
        span = self.span[start:stop]
        if self.in_memory:  # a slice would take all the values with it
            values = self.smiles.arrow(span.start, span.stop)
            return MoleculeSentences(
                MemoryColumn(values.take(np.arange(len(span))), text=True), self.spec
            )
        return MoleculeSentences(self.smiles, self.spec, span)

    def numbers(self) -> list[np.ndarray]:
        """Return the identifiers of each molecule's substructures."""
        smiles = self.smiles[self.span.start : self.span.stop].tolist()
        found = supervisor.substructures(smiles, self.spec)
        for text, one in zip(smiles, found, strict=True):
            if isinstance(one, str):
                raise InputError(
                    f"The structure {text!r:.100} gives no sentence: {one}. Ingest the molecules "
                    "from their SMILES, which sets such records aside."
                )
        return [np.frombuffer(one[0], np.uint32) for one in found]

    def tokens(self) -> list[list[str]]:
        return ListedSentences(self.numbers()).tokens()

    def every(self, executor: Executor) -> Iterator[np.ndarray]:
        """Yield every molecule's `numbers`, which the workers make."""
        starts = range(0, len(self), _MOLECULES_IN_A_TASK)
        parts = (self.part(start, start + _MOLECULES_IN_A_TASK) for start in starts)
        return chain.from_iterable(executor.map(MoleculeSentences.numbers, parts))

    def stream(self, executor: Executor) -> Iterator[list[str]]:
        return (list(map(str, one.tolist())) for one in self.every(executor))


class BagsOfWords(RowSource):
    """How often each word of a vocabulary is in each sentence. The last column is all others."""

    form, row_bytes = "sparse", 256

    def __init__(self, sentences: RowSource, columns: dict[str, int]) -> None:
        self.sentences, self.columns, self.in_memory = sentences, columns, sentences.in_memory
        self.shape = (len(sentences), len(columns) + 1)

    def read(self, start: int, stop: int) -> sparse.csr_array:
        sentences: Any = self.sentences.read(start, stop)
        tokens, unknown = chain.from_iterable(sentences), repeat(len(self.columns))
        indices = np.fromiter(map(self.columns.get, tokens, unknown), np.int64)
        starts, shape = np.cumsum([0, *map(len, sentences)]), (len(sentences), self.shape[1])
        return sparse.csr_array((np.ones(len(indices), np.float32), indices, starts), shape)

    def part(self, start: int, stop: int) -> RowSource:
        return BagsOfWords(self.sentences.part(start, stop), self.columns)
