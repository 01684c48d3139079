"""Files as numbered blocks of records, which any worker can read without those before them.

Where blocks begin depends on the file alone, so a batch has the same name in every run.
"""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import LONG_LINE, MAX_LINE, is_seekable, open_bytes
from salsa_dr.storage import paths

BLOCK_BYTES = MAX_LINE
_LOOK_AHEAD = 2**14
_CACHED = 2**17  # bytes that are searched faster for staying in the cache

# Returns the batch that an earlier run saved under a name, if there is one.
Recall: TypeAlias = Callable[[str], Batch | None]


def nothing_saved(name: str) -> None:
    return None


class BlockReader(ABC):
    """A file whose columns have their roles. `n_blocks` is None if it must be read in order."""

    n_blocks: int | None

    @abstractmethod
    def batches(self, numbers: range | None, recall: Recall) -> Iterator[Batch]:
        """Yield the named batches of some blocks, or of all. Those recalled are not made again."""


class OneBlock(BlockReader):
    """A file that cannot be cut."""

    n_blocks = 1

    def __init__(self, batches: Iterator[Batch]) -> None:
        self._batches = batches

    def batches(self, numbers: range | None, recall: Recall) -> Iterator[Batch]:
        return resumed(0, lambda start: from_record(self._batches, start), recall)


def resumed(block: int, read: Callable[[int], Iterator[Batch]], recall: Recall) -> Iterator[Batch]:
    """Yield the batches of a block that were saved, and then `read` on from the next record."""
    start = 0
    while batch := recall(f"{block}+{start}"):
        start += len(batch)
        yield batch
    for batch in filter(len, read(start)):
        batch.name = f"{block}+{start}"
        start += len(batch)
        yield batch


def from_record(batches: Iterator[Batch], start: int) -> Iterator[Batch]:
    for batch in batches:
        if start < len(batch):
            yield batch.take(slice(start, None)) if start else batch
        start = max(0, start - len(batch))


class RecordEnd(NamedTuple):
    """The `pattern` that ends a record, the most bytes in one, and the message for more."""

    pattern: bytes
    limit: int
    too_long: str


LINE_END = RecordEnd(rb"\n|\r(?=[^\n])", MAX_LINE, LONG_LINE)


class Position(NamedTuple):
    """The lines and records before a block, for messages."""

    lines: int
    records: int


class RunsOn(InputError):
    """A block ends inside a record. That is an error only if no other block follows."""


@dataclass(frozen=True)
class TextReader(BlockReader):
    """Text in blocks that end with the first record to reach each multiple of `size` bytes.

    Attributes
    ----------
    parse : makes a batch, or None, of UTF-8 text whose lines end in "\\n"
    skipped : the lines above the first record, which lie within the first block
    dealt : the number and the bytes of the one block to read, if another process has read them
    """

    path: str
    encoding: str | None
    parse: Callable[[bytes, Position], Batch | None]
    size: int
    end: RecordEnd = LINE_END
    skipped: int = 0
    dealt: tuple[int, np.ndarray] | None = None

    @property
    def n_blocks(self) -> int | None:  # type: ignore[override]
        if not is_seekable(self.path, self.encoding):
            return None
        return -(-paths.size(self.path) // self.size)

    def deal(self) -> Iterator["TextReader"]:
        """Read the file in order, and yield for each block a reader that holds its bytes."""
        for number, block in enumerate(cut_text(self.path, self.encoding, self.size, self.end)):
            yield replace(self, dealt=(number, np.frombuffer(block, np.uint8)))

    def batches(self, numbers: range | None, recall: Recall) -> Iterator[Batch]:
        lines, records, text = 0, 0, b""
        unfinished: RunsOn | None = None
        for number, block in self._blocks(numbers):
            if unfinished is None:
                lines += count_lines(text)
                first, text = number, b""
            if number == 0:
                block, lines = block.split(b"\n", self.skipped)[-1], self.skipped
            text += block
            name = f"{first * self.size}-{(number + 1) * self.size}"
            try:
                batch = recall(name)
                if batch is None and text:
                    batch = self.parse(text, Position(lines, records))
            except RunsOn as error:
                unfinished = error
                continue
            unfinished = None
            if batch:
                batch.name, records = name, records + len(batch)
                yield batch
        if unfinished:
            raise unfinished

    def _blocks(self, numbers: range | None) -> Iterator[tuple[int, bytes]]:
        if self.dealt:
            yield self.dealt[0], as_utf8_lines(self.dealt[1].tobytes())
            return
        first = numbers.start if numbers else 0
        blocks = cut_text(self.path, self.encoding, self.size, self.end, first)
        for number, block in enumerate(blocks, first):
            yield number, as_utf8_lines(block)
            if numbers and number == numbers[-1]:
                return


def count_lines(text: bytes) -> int:
    data = np.frombuffer(text, np.uint8)
    pieces = (data[start : start + _CACHED] for start in range(0, len(data), _CACHED))
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)


def as_utf8_lines(block: bytes) -> bytes:
    """Refuse what is not UTF-8, drop a byte-order mark, and turn every line end into "\\n"."""
    if not block.isascii():
        block = block.decode("utf-8-sig").encode()
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def cut_text(
    path: str, encoding: str | None, size: int, end: RecordEnd, first: int = 0
) -> Iterator[bytes]:
    """Yield a file's blocks as UTF-8, from number `first` on. See `TextReader`."""
    with open_bytes(path) as file:
        text = io.TextIOWrapper(file, encoding, newline="") if encoding else None
        read = file.read if text is None else lambda count: text.read(count).encode()
        ahead, start = b"", 0  # what was read beyond a multiple of `size`, and the cut in that
        if first:
            file.seek(first * size)
            ahead, start = _to_record_end(read, ahead, end)
        while body := ahead[:size] + read(max(0, size - len(ahead))):
            ahead, stop = _to_record_end(read, ahead[size:], end)
            last_line = max(body.rfind(b"\n"), body.rfind(b"\r", -end.limit))
            if len(body) - last_line + stop > end.limit:
                raise InputError(end.too_long)
            yield b"".join([memoryview(body)[start:], ahead[max(0, start - len(body)) : stop]])
            start = stop


def _to_record_end(read: Callable[[int], bytes], text: bytes, end: RecordEnd) -> tuple[bytes, int]:
    """Read on until a record or the file ends. Return all the text, and the place of that end."""
    while not (found := re.search(end.pattern, text)):
        if len(text) > end.limit:
            raise InputError(end.too_long)
        if not (more := read(max(_LOOK_AHEAD, len(text)))):
            return text, len(text)
        text += more
    return text, found.end()
