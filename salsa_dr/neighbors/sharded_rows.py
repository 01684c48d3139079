"""The distinct rows of a source that is too large to hold, as shards on disk.

The workers sort the rows by their content, so the shards have the order that `distinct_rows` gives
in memory, and a search finds the same neighbours either way.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.shuffle import Bin, Folder, Parcels, Shuffle, scattered
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.pairs import distinct_rows
from salsa_dr.neighbors.lists import slices, starts_of
from salsa_dr.storage import maps, stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Block, Form, MemorySource, RowSource, form_of, stack
from salsa_dr.storage.serialization import storable

SHARDS = "shards"  # their folder in a checkpoint's, and their group in a map
_SAMPLED_ROWS = 32  # of each piece of the input, to choose the shards' borders


@storable("ShardedRows", folder=None)
@dataclass(eq=False)
class ShardedRows(RowSource):
    """Rows in numbered groups under `path`.

    Attributes
    ----------
    firsts : the number of each shard's first row, and then the number of rows
    chunk_rows : the rows of a usual shard
    folder : the temporary folder that `path` lies in, which lasts while this refers to it
    """

    path: str
    firsts: np.ndarray
    width: int
    form: Form = field()
    row_bytes: int = field()
    chunk_rows: int = 1
    folder: Folder | None = None

    def __post_init__(self) -> None:
        self.shape = int(self.firsts[-1]), self.width

    def read(self, start: int, stop: int) -> Block:
        parts = []
        for number in range(self.firsts.searchsorted(start, "right") - 1, len(self.firsts) - 1):
            first = int(self.firsts[number])
            if first >= stop:
                break
            parts.append(self._shard(number)[max(0, start - first) : stop - first])
        return stack(parts)

    def copy_to(self, path: str, executor: Executor) -> None:
        """Have the workers write the shards under another path."""
        stores.write_group(path)
        for _ in executor.map(partial(self._copy, path), range(len(self.firsts) - 1)):
            pass

    def at(self, path: str) -> "ShardedRows":
        """Return these rows as they are found under another path."""
        return replace(self, path=path, folder=None)

    def _shard(self, number: int) -> Block:
        return maps.read_value(f"{self.path}/{number}")["features"]

    def _copy(self, path: str, number: int) -> None:
        maps.write_value(f"{path}/{number}", {"features": self._shard(number)})


def sort_into_shards(
    source: RowSource,
    metric: Metric,
    shard_rows: int,
    folder: Folder,
    executor: Executor,
    checkpoint: Checkpoint,
) -> tuple[ShardedRows, np.ndarray]:
    """Check the rows. Return the distinct ones, and each row's place among them."""
    shuffle = Shuffle(executor, checkpoint, folder)
    spans = slices(len(source), shard_rows)
    pieces = [(span.start, source.part(span.start, span.stop)) for span in spans]
    shuffle.run("Checking the rows", partial(_sample, metric), pieces)
    binary = bool(shuffle.bins("binary")[0].read()["binary"].all())
    sample = shuffle.bins("sample")[0].read()["features"]
    sample = distinct_rows(pack_if_binary(sample) if binary else sample)[0]

    borders = sample[_SAMPLED_ROWS::_SAMPLED_ROWS]
    shuffle.run("Sorting the rows", partial(_sort, borders, binary), pieces)
    first_copies = shuffle.bins("first copies")[0]
    path = f"{folder.path}/sorted"
    shuffle.run("Merging equal rows", partial(_merge, path), enumerate(shuffle.bins("rows")))

    firsts = starts_of(shuffle.bins("sizes")[0].read()["size"])
    places = np.empty(len(source), np.int64)
    for first, members in zip(firsts, shuffle.bins("members"), strict=False):
        rows = members.read()
        places[rows["row"]] = first + rows["place"]
    row_bytes = MemorySource(sample).row_bytes
    shards = ShardedRows(path, firsts, source.shape[1], form_of(sample), row_bytes, shard_rows)
    return replace(shards, folder=folder), places[first_copies.read()["row"]]


def _sample(metric: Metric, first_row: int, piece: RowSource) -> Parcels:
    rows = piece.read_all()
    metric.check(rows, first_row)
    yield "binary", 0, {"binary": np.array([form_of(pack_if_binary(rows)) == "bits"])}
    drawn = np.random.default_rng(first_row).integers(len(piece), size=_SAMPLED_ROWS)
    yield "sample", 0, {"features": rows[drawn]}


def _sort(borders: Block, binary: bool, first_row: int, piece: RowSource) -> Parcels:
    """Send each of a piece's distinct rows to its shard, under the number of its first copy."""
    rows = piece.read_all()
    rows, places, _ = distinct_rows(pack_if_binary(rows) if binary else rows)
    first_copies = first_row + np.unique(places, return_index=True)[1]
    yield "first copies", 0, {"row": first_copies[places]}

    n_borders = borders.shape[0]
    ranks = distinct_rows(stack([borders, rows]))[1]
    shards = ranks[:n_borders].searchsorted(ranks[n_borders:], "right")
    yield from scattered("rows", {"features": rows, "row": first_copies}, shards)


def _merge(path: str, shard: int, sorted_rows: Bin) -> Parcels:
    rows = sorted_rows.read()
    features, places, masses = distinct_rows(rows["features"])
    maps.write_value(f"{path}/{shard}", {"features": features})
    yield "members", shard, {"row": rows["row"], "place": places}
    yield "sizes", 0, {"size": np.array([len(masses)])}
