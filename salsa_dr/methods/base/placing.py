"""Running a fitted model over rows, in pieces: into memory, or straight into files."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.blocks import block_rows, read_rows
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.execution.selection import current_executor
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.maps import PIECE_ROWS
from salsa_dr.storage.rows import Block, RowSource

Results: TypeAlias = dict[str, np.ndarray]
Placer: TypeAlias = Callable[[Block, int], Results]  # given a block and its first row's number
Sink: TypeAlias = Callable[[int, Results], None]  # given a piece's first row and its results

_FEWER_ROWS = "Give fewer rows at a time, or write a file with salsa-dr transform."


def join(results: list[Results]) -> Results:
    if len(results) == 1:
        return results[0]
    return {name: np.concatenate([one[name] for one in results]) for name in results[0]}


def _steps(placer: Placer, piece: tuple[int, RowSource]) -> Iterator[tuple[int, Results]]:
    first, rows = piece
    step = read_rows(rows, block_rows(rows, whole=False))
    for start in range(0, len(rows), step):
        yield first + start, placer(rows.read(start, min(start + step, len(rows))), first + start)


def _place_into(sink: Sink, placer: Placer, piece: tuple[int, RowSource]) -> None:
    sink(piece[0], join([results for _, results in _steps(placer, piece)]))


class _Gathering:
    """The results of a range of rows, which threads may fill side by side."""

    def __init__(self, start: int, stop: int) -> None:
        self.results: Results = {}
        self._start, self._n_rows, self._lock = start, stop - start, threading.Lock()

    def put(self, step: tuple[int, Results]) -> None:
        first, results = step
        for name, values in results.items():
            with self._lock:
                if name not in self.results:
                    what = f"The {name} of {self._n_rows:,} rows"
                    require_memory(values[:1].nbytes * self._n_rows, what, _FEWER_ROWS)
                    self.results[name] = np.empty((self._n_rows, *values.shape[1:]), values.dtype)
            self.results[name][first - self._start :][: len(values)] = values


def _pieces(source: RowSource, start: int, stop: int, size: int) -> Iterator[tuple[int, RowSource]]:
    return ((n, source.part(n, min(n + size, stop))) for n in range(start, stop, size))


def gather(
    executor: Executor, placer: Placer, source: RowSource, start: int = 0, stop: int | None = None
) -> Results:
    """Return the results for a range of rows, or for all."""
    stop = len(source) if stop is None else stop
    size = max(block_rows(source), min(PIECE_ROWS, (stop - start) // (4 * executor.n_workers)))
    size = read_rows(source, 1 << size.bit_length() - 1)
    gathering = _Gathering(start, stop)
    pieces = _pieces(source, start, stop, size)
    with progress.task("Placing", stop - start) as task:
        for _ in executor.stream(partial(_steps, placer), pieces, gathering.put):
            task.advance(min(size, stop - start - task.done))
    return gathering.results


def scatter(
    executor: Executor, placer: Placer, source: RowSource, sink: Sink, checkpoint: Checkpoint
) -> None:
    """Have the workers give each piece of `PIECE_ROWS` rows to `sink`. A cut run resumes."""
    with progress.task("Placing", len(source)) as task:
        task.advance(checkpoint.recall("placed", 0))
        pieces = _pieces(source, task.done, len(source), PIECE_ROWS)
        for _ in executor.map(partial(_place_into, sink, placer), pieces):
            task.advance(min(PIECE_ROWS, len(source) - task.done))
            checkpoint.note("placed", task.done)


@dataclass(frozen=True)
class PendingCoordinates:
    """Reads coordinates by computing them, for rows that are too many to hold."""

    placer: Placer
    source: RowSource

    def __call__(self, start: int, stop: int, name: str = "embedding") -> np.ndarray:
        with current_executor() as executor:
            run = partial(gather, executor, self.placer, self.source, start, stop)
            return executor.lead(run)[name]


def require_finite_coordinates(points: np.ndarray, first_row: int = 0) -> None:
    """Refuse coordinates that have overflowed, and name the first row that has any."""
    if not np.isfinite(points).all():
        row = first_row + np.isfinite(points).all(axis=1).argmin()
        raise InputError(
            f"Row {row:,} (counting from 0) gets a coordinate that is not finite: a map holds "
            "numbers up to 3e38. Look for a column of enormous values, and drop it, take its "
            "logarithm, or fit with standardize=True (--standardize)."
        )


def checked(placer: Placer, block: Block, first_row: int) -> Results:
    """Return what a placer gives, unless a coordinate is not finite."""
    results = placer(block, first_row)
    if "embedding" in results:
        require_finite_coordinates(results["embedding"], first_row)
    return results


def summed(placer: Placer, name: str, block: Block, first_row: int) -> float:
    """Return the sum of one result over a block."""
    return float(placer(block, first_row)[name].sum(dtype=np.float64))


def look_up(results: Results, block: Block, first_row: int) -> Results:
    """A placer, once it is given the results of the very rows that it will see."""
    return {name: one[first_row : first_row + block.shape[0]] for name, one in results.items()}
