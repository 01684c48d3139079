"""Shuffled mini-batches from rows of any number, in rounds that a fit can resume from."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from salsa_dr.execution.blocks import read_rows
from salsa_dr.execution.executor import Executor
from salsa_dr.storage.rows import Block, RowSource, stack

ROUND_BYTES = 256 << 20
_MOST_ROUND_ROWS = 1 << 20
_FEWEST_STEPS = 100  # a round has so many steps, so that keeping its result costs little
_PIECES = 256  # a round is drawn from so many, unless the store's chunks are too large


class Batches:
    """`n_epochs` sweeps over the rows, each in another order.

    Rows that fit in a round are read once. Else a round shuffles pieces from all over the source,
    so that sorted rows mix, and memory does not grow with their number.
    """

    def __init__(
        self, source: RowSource, executor: Executor, size: int, n_epochs: int, seed: int
    ) -> None:
        self.source, self.executor, self.size = source, executor, size
        self.n_epochs, self.seed = n_epochs, seed
        most = max(size, min(_MOST_ROUND_ROWS, ROUND_BYTES // source.row_bytes))
        self._piece = read_rows(source, -(-most // _PIECES))
        self._n_pieces = -(-len(source) // self._piece)
        self._parts = min(-(-len(source) // most), self._n_pieces)  # the rounds in an epoch
        self._repeats = -(-_FEWEST_STEPS * size // len(source)) if self._parts == 1 else 1
        self.n_rounds = self._parts * -(-n_epochs // self._repeats)

    @cached_property
    def _all(self) -> Block:
        return self.source.read_all()

    def round(self, number: int) -> Iterator[Block]:
        """Yield the batches of one round."""
        epoch, part = number // self._parts * self._repeats, number % self._parts
        if self._parts == 1:
            rows = self._all
        else:
            order = np.random.default_rng([self.seed, epoch]).permutation(self._n_pieces)
            starts = (self._piece * np.sort(order[part :: self._parts])).tolist()
            pieces = (self.source.part(n, min(n + self._piece, len(self.source))) for n in starts)
            read = map if self.source.in_memory else self.executor.map
            rows = stack(list(read(RowSource.read_all, pieces)))
        rng, n_rows = np.random.default_rng([self.seed, number, 1]), rows.shape[0]
        for _ in range(min(self._repeats, self.n_epochs - epoch)):
            for batch in np.array_split(rng.permutation(n_rows), -(-n_rows // self.size)):
                yield rows[batch]
