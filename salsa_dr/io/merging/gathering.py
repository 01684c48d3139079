"""Bringing the records of each structure together, however far apart they are in a dataset."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from salsa_dr.io.readers.batches import Batch


@dataclass(frozen=True)
class Records:
    """All the records of `n_rows` structures. The first record of each comes first, in order.

    Attributes
    ----------
    ids, columns : text, with a cell for each record
    rows : the number of each record's structure, from 0
    """

    ids: pa.Array | None
    columns: dict[str, pa.Array]
    rows: np.ndarray
    n_rows: int


class Gathering:
    """Reads a dataset's first records in order, and fetches their repeats from a file.

    The file, which is written at `path`, is not compressed. So a record is taken from it without
    reading the others, and neither time nor memory depends on how the records are ordered.

    Parameters
    ----------
    read : gives the dataset's rows in batches, each time that it is called
    firsts : the first row of each row's structure
    """

    def __init__(self, read: Callable[[], Iterator[Batch]], firsts: np.ndarray, path: Path) -> None:
        self._read, self._path = read, path
        self.is_repeat = firsts != np.arange(len(firsts))
        repeated = firsts[self.is_repeat]
        self._order = np.argsort(repeated, kind="stable")  # the file's records, by structure
        self._repeated = repeated[self._order]
        self._offsets = [0]  # where each batch begins in the file, in bytes
        self._counts = [0]  # and in records
        with path.open("wb") as file:
            for start, batch in self._numbered():
                repeats = _cells(batch).filter(self.is_repeat[start : start + len(batch)])
                self._offsets.append(self._offsets[-1] + file.write(repeats.serialize()))
                self._counts.append(self._counts[-1] + len(repeats))

    def __iter__(self) -> Iterator[tuple[Batch, Records]]:
        """Yield batches of first rows, each with all the records of its structures."""
        with pa.memory_map(str(self._path)) as file:
            content = file.read_buffer()
            for start, batch in self._numbered():
                kept = np.flatnonzero(~self.is_repeat[start : start + len(batch)])
                if len(kept):
                    firsts = batch.take(kept)
                    yield firsts, self._records(firsts, start + kept, content)

    def _records(self, firsts: Batch, rows: np.ndarray, content: pa.Buffer) -> Records:
        span = slice(*np.searchsorted(self._repeated, [rows[0], rows[-1] + 1]))
        by_place = np.argsort(self._order[span])
        places, repeated = self._order[span][by_place], self._repeated[span][by_place]
        parts = [_cells(firsts)]
        cuts = np.searchsorted(places, self._counts)
        for number in np.flatnonzero(np.diff(cuts)):
            stored = pa.ipc.read_record_batch(content[self._offsets[number] :], parts[0].schema)
            inside = places[cuts[number] : cuts[number + 1]] - self._counts[number]
            parts.append(stored.take(inside))
        ids, *columns = pa.concat_batches(parts).columns
        return Records(
            ids=None if firsts.ids is None else ids,
            columns=dict(zip(firsts.columns, columns, strict=True)),
            rows=np.append(np.arange(len(rows)), np.searchsorted(rows, repeated)),
            n_rows=len(rows),
        )

    def _numbered(self) -> Iterator[tuple[int, Batch]]:
        start = 0
        for batch in self._read():
            yield start, batch
            start += len(batch)


def _cells(batch: Batch) -> pa.RecordBatch:
    """Return the ids and then the columns."""
    ids = pa.repeat("", len(batch)) if batch.ids is None else batch.ids
    return pa.record_batch([ids, *batch.columns.values()], ["", *batch.columns])
