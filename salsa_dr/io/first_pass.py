"""The first pass of `ingest`: records are read, given their features, and saved in parts.

Workers read the pieces of large inputs. The driver reads the rest, and sends out only structures.
It also reads any file of which a worker could not read a piece. Reading from the start, it follows
a quoted cell from block to block, and can say in which line an error lies.
"""

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TypeAlias

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.workplace import Permit, Unseen, Workplace
from salsa_dr.io.accounts import Account, is_hopeless
from salsa_dr.io.parts import load_part, part_name, save_part
from salsa_dr.io.pipeline import Rules, with_features
from salsa_dr.io.readers import blocks
from salsa_dr.io.readers.ahead import ahead
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import is_seekable
from salsa_dr.io.readers.formats import OpenFile
from salsa_dr.io.reuse import EarlierRelease
from salsa_dr.io.sources import FileInput, Input, RowsInput
from salsa_dr.storage.bundles import Bundle, Bundles

_PIECES_A_WORKER = 4
_FEWEST_PIECES = 128  # of a large input, so that its progress shows
_ENOUGH_BLOCKS = 16  # the driver reads fewer sooner than a worker fingerprints one
# A file is large if it is one of so few, between these bounds, that some workers would get none.
_FEW_FILES = 6, 32

# Is told the account before a batch, the batch, and how many of its records are done.
Watch: TypeAlias = Callable[[Account, Batch, int], None]


@dataclass(frozen=True)
class PartMaker:
    """Makes and saves the parts of any input, in any process.

    Attributes
    ----------
    earlier : a release whose fingerprints need not be made again
    features_only : whether to leave out ids and other columns
    """

    rules: Rules
    bundles: Bundles
    earlier: EarlierRelease | None = None
    features_only: bool = False

    def recall(self, number: int, name: str) -> Batch | None:
        return load_part(self.bundles, part_name(number, name))

    def make(
        self, batches: Generator[Batch, None, None], executor: Executor | None, watch: Watch
    ) -> Account:
        account, timeout = Account(), self.rules.options.molecule_timeout
        made = with_features(batches, executor, timeout, self.earlier, partial(watch, account))
        with closing(made):
            for batch in made:
                wanted = batch.features_only() if self.features_only else batch
                saved = save_part(self.bundles, wanted)
                watch(account, saved, len(saved))
                account.add(Account.of(saved))
        return account


@dataclass(frozen=True)
class Piece:
    """One of `count` equal runs of a file's blocks, or a block whose bytes are `dealt` out.

    `opened` spares the worker from opening the file, and holds any such bytes.
    """

    number: int
    file: FileInput
    index: int = 0
    count: int = 1
    opened: OpenFile | None = None
    dealt: bool = False

    def batches(self, maker: PartMaker) -> Generator[Batch, None, None]:
        if not (self.dealt or self.file.is_unchanged()):
            raise Unseen(self.file.name)
        opened = self.opened or self.file.open(maker.rules.options_for(self.number))
        numbers = None
        if self.count > 1 and (n_blocks := opened.reader.n_blocks):
            numbers = range(*(n_blocks * n // self.count for n in (self.index, self.index + 1)))
            if not numbers:
                return
        batches = opened.batches(numbers, partial(maker.recall, self.number))
        yield from maker.rules.checked(batches, self.number, self.file.name)


def read_piece(maker: PartMaker, permit: Permit, piece: Piece | None) -> Account | None:
    """Save a piece's parts and return their account, or None if it is the driver's to read."""
    if piece is None:
        return None
    is_whole_file = piece.count == 1 and not piece.opened
    receipt = f"files/{piece.number}"
    if is_whole_file and (saved := maker.bundles.load(receipt)):
        account = Account.from_json(saved.about)
        if all(maker.bundles.load(part.name) for part in account.parts):
            return account

    def watch(before: Account, batch: Batch, n_done: int) -> None:
        permit.require()
        if piece.number == maker.rules.first and not piece.index:
            _require_hope([before], batch, n_done, piece.file.name)

    try:
        account = maker.make(piece.batches(maker), None, watch)
    except InputError:
        return None
    if is_whole_file:
        maker.bundles.save(receipt, Bundle(vars(account)))
    return account


def _require_hope(before: list[Account], batch: Batch, n_done: int, name: str) -> None:
    read = sum(one.read for one in before) + n_done
    kept = sum(one.kept for one in before) + n_done - len(batch.rejected)
    if is_hopeless(read, kept):
        whole = Account()
        for one in (*before, Account.of(batch.take(slice(0, n_done)))):
            whole.add(one)
        raise whole.mostly_rejected(name)


class FirstPass:
    """Has all the inputs read, as the driver. With `every_row`, a rejection is an error."""

    def __init__(
        self, inputs: list[Input], maker: PartMaker, workplace: Workplace, every_row: bool = False
    ) -> None:
        self._inputs, self._maker, self._workplace = inputs, maker, workplace
        self._executor, self._rules, self._every_row = workplace.executor, maker.rules, every_row
        self._sizes = [one.unpacked_bytes if isinstance(one, FileInput) else 0 for one in inputs]
        self._total_size = sum(self._sizes)
        self._enough_blocks = min(_ENOUGH_BLOCKS, _PIECES_A_WORKER * self._executor.n_workers)
        self._account = Account()
        self._given_up: set[int] = set()

    def run(self) -> Account:
        """Return the account of every record."""
        inputs, account = self._inputs, self._account
        lengths = [len(one.rows) for one in inputs if isinstance(one, RowsInput)]
        total = sum(lengths) if len(lengths) == len(inputs) else None
        n_blocks = sum(-(-size // blocks.BLOCK_BYTES) for size in self._sizes)
        with progress.task("Reading", total, "records") as self._task:
            if self._workplace.folder and n_blocks >= self._enough_blocks:
                self._read_on_workers()
            else:
                account.add(self._read_here(range(len(inputs))))
        if not account.read:
            raise InputError(f"There are no records in {inputs[0].name}. Is it the right input?")
        if 2 * account.kept < account.read:
            raise account.mostly_rejected(inputs[0].name)
        return account

    def _read_on_workers(self) -> None:
        self._maker.bundles.spill()
        read = partial(read_piece, self._maker, self._workplace.permit)
        numbers: list[int] = []

        def pieces() -> Iterator[Piece | None]:
            for number in range(len(self._inputs)):
                for piece in self._pieces_of(number):
                    if number in self._given_up:
                        break
                    numbers.append(number)
                    yield piece

        with self._workplace.attempts(read, pieces()) as results:
            numbered = ((numbers[place], result) for place, result in enumerate(results))
            for number, pairs in groupby(numbered, lambda pair: pair[0]):
                self._account.add(self._join(number, (result for _, result in pairs)))

    def _join(self, number: int, results: Iterable[Account | None]) -> Account:
        """Return the account of one input, from those of its pieces."""
        account, before = Account(), self._account
        for result in results:
            if result is None:
                self._given_up.add(number)
                return self._read_here([number])
            if result.notice:
                warnings.warn(result.notice, stacklevel=1)
            account.add(result)
            self._show(before.read + account.read)
            if is_hopeless(before.read + account.read, before.kept + account.kept):
                before.add(account)
                raise before.mostly_rejected(self._inputs[0].name)
        return account

    def _pieces_of(self, number: int) -> Iterator[Piece | None]:
        """Cut an input into pieces for the workers, or yield None if it is the driver's to read."""
        file, size, workers = self._inputs[number], self._sizes[number], self._executor.n_workers
        if not isinstance(file, FileInput):
            yield None
            return
        count = -(-max(_FEWEST_PIECES, _PIECES_A_WORKER * workers) * size // self._total_size)
        if size * min(max(workers, _FEW_FILES[0]), _FEW_FILES[1]) <= self._total_size:
            self._peek(len(self._inputs))
            # Each piece's worker opens the file again, which takes as long as parsing a block.
            count = max(1, min(count, size // (4 * blocks.BLOCK_BYTES)))
            if count > 1 and not is_seekable(file.name, self._rules.options.encoding):
                count = 1
            yield from (Piece(number, file, index, count) for index in range(count))
            return
        self._peek(number)
        opened = file.open(self._rules.options_for(number))
        n_blocks = opened.reader.n_blocks
        is_text = isinstance(opened.reader, blocks.TextReader)
        if not is_text and (n_blocks or 0) < self._enough_blocks:
            yield None
            return
        self._peek(number + 1)
        if n_blocks is None:
            for index, block in enumerate(opened.deal()):
                yield Piece(number, file, index, opened=block, dealt=True)
        else:
            count = min(count, n_blocks)
            yield from (Piece(number, file, index, count, opened) for index in range(count))

    def _peek(self, stop: int) -> None:
        """Let the rules see the very first batch, if one of the inputs before `stop` has it."""
        for number in range(stop):
            if self._rules.first is not None:
                return
            with closing(self._batches(number)) as batches:
                if (
                    (first := next(batches, None))
                    and first.rows is not None
                    and not self._maker.earlier
                ):
                    save_part(self._maker.bundles, first)  # so that no worker parses it again

    def _batches(self, number: int) -> Generator[Batch, None, None]:
        source, recall = self._inputs[number], partial(self._maker.recall, number)
        batches = source.named_batches(self._rules.options_for(number), self._executor, recall)
        yield from self._rules.checked(batches, number, source.name)

    def _read_here(self, numbers: Iterable[int]) -> Account:
        def batches() -> Generator[Batch, None, None]:
            for number in numbers:
                is_file = isinstance(self._inputs[number], FileInput)
                found = self._batches(number)
                yield from ahead(found) if is_file and self._executor.n_workers > 1 else found

        return self._maker.make(batches(), self._executor, self._watch)

    def _watch(self, before: Account, batch: Batch, n_done: int) -> None:
        name, first = self._inputs[0].name, self._account.read + before.read
        if self._every_row and batch.rejected:
            index, why = min(batch.rejected.items())
            raise InputError(
                f"Record {first + index:,} (from 0) of {name} gives no row: {why}. "
                "salsa_dr.ingest sets such records aside, and keeps the ids of the others."
            )
        _require_hope([self._account, before], batch, n_done, name)
        self._show(first + n_done)

    def _show(self, n_read: int) -> None:
        self._task.advance(max(0, n_read - self._task.done))
