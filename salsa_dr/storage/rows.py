"""Blocks of rows in their three forms, and the interface of everything that supplies them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from salsa_dr.storage.types import FeatureSpec


@dataclass(frozen=True)
class Bits:
    """Binary rows, eight columns to a byte as `numpy.packbits` lays them; spare bits are zero."""

    packed: np.ndarray
    n_bits: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.packed), self.n_bits

    def __getitem__(self, rows: slice | np.ndarray) -> "Bits":
        return Bits(self.packed[rows], self.n_bits)

    def toarray(self) -> np.ndarray:
        return np.unpackbits(self.packed, axis=1, count=self.n_bits)


Block: TypeAlias = Bits | np.ndarray | sparse.csr_array
Form: TypeAlias = Literal["bits", "dense", "sparse"]


def form_of(block: "Block | RowSource") -> Form:
    if isinstance(block, RowSource):
        return block.form
    if isinstance(block, Bits):
        return "bits"
    return "dense" if isinstance(block, np.ndarray) else "sparse"


def to_dense(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def arrays_of(block: Block) -> list[np.ndarray]:
    """Return the arrays that hold a block."""
    if isinstance(block, Bits):
        return [block.packed]
    return [block] if isinstance(block, np.ndarray) else [block.data, block.indices, block.indptr]


def stack(blocks: Sequence[Block]) -> Block:
    """Join blocks of one form, top to bottom."""
    if isinstance(blocks[0], Bits):
        return Bits(np.concatenate([arrays_of(block)[0] for block in blocks]), blocks[0].n_bits)
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(list(map(to_dense, blocks)))
    return sparse.vstack(blocks, format="csr")


class RowSource(ABC):
    """A table of features that any worker can read a range of rows from. It can be pickled.

    Attributes
    ----------
    shape : (n_rows, n_features)
    form : the form of the blocks that `read` returns
    row_bytes : the memory that an average row takes in that form
    chunk_rows : ranges that start and end on multiples of this waste no reading
    in_memory : whether pickling it copies the rows
    features : how the features were made (JSON), or None for plain numbers
    """

    shape: tuple[int, int]
    form: Form
    row_bytes: int
    chunk_rows: int = 1
    in_memory: bool = False
    features: FeatureSpec | None = None

    @abstractmethod
    def read(self, start: int, stop: int) -> Block:
        """Return rows `start` to `stop`. Several threads may call this at once."""

    def read_all(self) -> Block:
        return self.read(0, len(self))

    def part(self, start: int, stop: int) -> "RowSource":
        """Return rows `start` to `stop` as a source that is as cheap to send as it can be."""
        return Window(self, start, stop)

    def __len__(self) -> int:
        return self.shape[0]

    def _draw_from(self, source: "RowSource", n_rows: int) -> None:
        """Describe this source as `n_rows` of the rows of another."""
        self.shape = (n_rows, source.shape[1])
        self.form, self.row_bytes = source.form, source.row_bytes
        self.features, self.in_memory = source.features, source.in_memory


class Window(RowSource):
    """A range of another source's rows."""

    def __init__(self, source: RowSource, start: int, stop: int) -> None:
        self.source, self.offset = source, start
        self._draw_from(source, stop - start)
        self.chunk_rows = source.chunk_rows

    def read(self, start: int, stop: int) -> Block:
        return self.source.read(self.offset + start, self.offset + stop)


class MemorySource(RowSource):
    """Rows that are already in this process's memory."""

    in_memory = True

    def __init__(self, block: Block, features: FeatureSpec | None = None) -> None:
        self.block, self.features = block, features
        self.shape = (block.shape[0], block.shape[1])
        self.form = form_of(block)
        self.row_bytes = max(1, sum(a.nbytes for a in arrays_of(block)) // max(1, len(self)))

    def read(self, start: int, stop: int) -> Block:
        return self.block[start:stop]

    def part(self, start: int, stop: int) -> RowSource:
        return MemorySource(self.read(start, stop), self.features)
