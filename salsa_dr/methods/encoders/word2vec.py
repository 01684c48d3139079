"""Training word vectors on gensim, through a file of word numbers that its threads read in C++."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice
from typing import Any

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.resources import require_memory
from salsa_dr.neighbors.lists import ranges
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

_SHARED_TOKENS = 50_000  # fewer train on one thread, which also makes the result repeatable
# Gensim drops what a batch's last sentence adds beyond 10,000 tokens, so long ones are cut up.
_LONGEST = 250
_SENTENCES_AT_ONCE = 1024
_LAST_RATE = 0.004  # the last learning rate, as a share of the first


@storable("WordVectors")
@dataclass(frozen=True)
class WordVectors:
    """A vocabulary, commonest first, as the bytes of a JSON list; its counts and its vectors."""

    spellings: np.ndarray
    counts: np.ndarray
    vectors: np.ndarray
    n_tokens: int

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each word's row of `vectors`."""
        return dict(zip(json.loads(self.spellings.tobytes()), count()))


@storable("Epochs")
@dataclass(frozen=True)
class EpochState:
    """The vectors of words, and of words as contexts, after some epochs."""

    vectors: np.ndarray
    contexts: np.ndarray
    count: int = 0
    done: bool = False


def train(
    sentences: Iterator[list[str]], settings: dict[str, Any], threads: int, checkpoint: Checkpoint
) -> WordVectors:
    """Learn the words' vectors, with `settings` by gensim's names."""
    from gensim.models import Word2Vec

    with tempfile.TemporaryDirectory(prefix="salsa-dr-") as folder:
        path = f"{folder}/sentences"
        words, counts, n_lines = _write(sentences, path)
        n_tokens = int(counts.sum())
        least = settings["min_count"]
        common = np.flatnonzero(counts >= least)
        kept = dict(zip(_base64_words(common).decode().split(), common.tolist(), strict=True))
        if len(kept) < 2 or n_tokens == n_lines:
            raise InputError(
                f"Of {len(words):,} distinct tokens in {n_lines:,} sentences, {len(kept):,} occur "
                f"min_count={least} times. Training needs two that do, and sentences of several "
                "tokens. Lower min_count, or give more sentences."
            )
        what = f"Vectors for {len(kept):,} words"
        require_memory(28 * len(kept) * settings["vector_size"], what, "Raise min_count.")
        model = Word2Vec(workers=threads if n_tokens >= _SHARED_TOKENS else 1, **settings)
        frequencies = dict(zip(kept, counts[common].tolist(), strict=True))
        model.build_vocab_from_freq(frequencies, corpus_count=n_lines)
        n_epochs = settings["epochs"]
        rates = settings["alpha"] * np.linspace(1, _LAST_RATE, n_epochs + 1)

        def epoch(old: EpochState) -> EpochState:
            model.wv.vectors, model.syn1neg = old.vectors.copy(), old.contexts.copy()
            model.random = np.random.RandomState([settings["seed"], old.count])
            first, last = rates[old.count : old.count + 2].tolist()
            model.train(
                corpus_file=path, total_words=n_tokens, epochs=1, start_alpha=first, end_alpha=last
            )
            task.advance(old.count + 1 - task.done)
            return EpochState(model.wv.vectors, model.syn1neg, task.done, task.done == n_epochs)

        with progress.task("Training", n_epochs, "epochs") as task:
            last = checkpoint.iterate("epochs", EpochState(model.wv.vectors, model.syn1neg), epoch)
    if not np.isfinite(last.vectors).all():
        raise InputError("The training diverged. Lower learning_rate.")
    numbers = [kept[key] for key in model.wv.index_to_key]
    spellings = np.frombuffer(json.dumps([words[n] for n in numbers]).encode(), np.uint8)
    return WordVectors(spellings, counts[numbers], last.vectors, n_tokens)


def _write(sentences: Iterator[list[str]], path: str) -> tuple[list[str], np.ndarray, int]:
    """Write each token's number, so that any token will do. Return the words, counts and lines."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    counts, n_lines = np.zeros(0, np.int64), 0
    with open(path, "wb") as file, progress.task("Reading", unit="sentences") as task:
        while some := list(islice(sentences, _SENTENCES_AT_ONCE)):
            tokens = np.fromiter(map(numbers.__getitem__, chain.from_iterable(some)), np.int32)
            if len(counts) < len(numbers):
                counts = np.pad(counts, (0, len(numbers)))
            np.add.at(counts, tokens, 1)
            lengths = np.fromiter(map(len, some), np.int64)
            places = ranges(1, lengths)
            ends = (places % _LONGEST == 0) | (places == np.repeat(lengths, lengths))
            file.write(_base64_words(tokens, ends))
            n_lines += int(ends.sum())
            task.advance(len(some))
    return list(numbers), counts[: len(numbers)], n_lines


def _base64_words(numbers: np.ndarray, ends: np.ndarray | bool = False) -> bytes:
    """Spell numbers in base 64, each with a space after it, or a line's end.

    Gensim parses the file in every epoch, so the shortest words train fastest.
    """
    n_digits = max(1, -(-int(numbers.max(initial=0)).bit_length() // 6))
    text, kept = np.zeros((2, n_digits + 1, len(numbers)), np.uint8)
    for digit in range(n_digits):
        rest = numbers >> 6 * digit
        text[digit], kept[digit] = ord("0") + (rest & 63), rest > 0
    text[-1], kept[[0, -1]] = np.where(ends, ord("\n"), ord(" ")), 1
    return text.T[kept.T > 0].tobytes()
