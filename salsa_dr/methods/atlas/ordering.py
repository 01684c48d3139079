"""Writing a saved map's spatial order, which `storage.spatial_order` reads."""

from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.shuffle import Bin, Folder, Parcels, Shuffle, joined, scattered
from salsa_dr.methods.atlas.tiling import (
    Box,
    Square,
    census_of,
    cut_censuses,
    tile_numbers,
    z_order,
)
from salsa_dr.storage import paths, stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.chunks import CHUNK_ROWS, TEXT, Appender, ChunkedArray
from salsa_dr.storage.maps import PIECE_ROWS, LazyEmbedding
from salsa_dr.storage.records import Column
from salsa_dr.storage.spatial_order import GROUP

_TASKS, _MOST_PIECES_IN_A_TASK = 64, 8
Coordinates: TypeAlias = ChunkedArray | LazyEmbedding


def write_spatial_order(
    path: str, texts: dict[str, Column], executor: Executor, checkpoint: Checkpoint
) -> None:
    """Sort the coordinates of the map at `path`, and the named columns of text with them."""
    embedding = ChunkedArray(f"{path}/embedding")
    write_order(path, embedding, texts, executor, checkpoint, square=Square())


def write_order(
    path: str,
    embedding: Coordinates,
    texts: dict[str, Column],
    executor: Executor,
    checkpoint: Checkpoint,
    *,
    square: Square,
) -> None:
    """Give the folder at `path` the order of any coordinates, along a curve that fills `square`."""
    scratch = Folder(f"{path}/sorting")
    shuffle = Shuffle(executor, checkpoint, scratch if embedding.shape[0] > PIECE_ROWS else None)
    order = partial(_order, f"{path}/{GROUP}", embedding, square, texts, shuffle)
    checkpoint.remember(GROUP, order)
    checkpoint.save()
    paths.remove(scratch.path)


def _order(
    path: str, embedding: Coordinates, square: Square, texts: dict[str, Column], shuffle: Shuffle
) -> None:
    n_rows = embedding.shape[0]
    size = PIECE_ROWS * min(1 + n_rows // (_TASKS * PIECE_ROWS), _MOST_PIECES_IN_A_TASK)
    ranges = [(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
    shuffle.run("Counting by region", partial(_count, embedding, square), ranges)
    starts, sizes = cut_censuses(shuffle.bins("census"), size // 2)
    shuffle.run("Sorting by region", partial(_sort, embedding, square, texts, starts), ranges)

    regions, firsts, arguments = shuffle.bins("regions"), np.append(0, sizes.cumsum()), []
    for start, stop in ranges:
        first = firsts.searchsorted(start, "right") - 1
        arguments.append((start, stop, regions[first : firsts.searchsorted(stop)], firsts[first]))
    shuffle.run("Writing the order", partial(_write, path, square, n_rows), arguments)
    stores.write_array(f"{path}/bounds", shuffle.bins("bounds")[0].read()["bounds"])
    stores.write_group(path)


def _count(embedding: Coordinates, square: Square, start: int, stop: int) -> Parcels:
    yield "census", start, census_of(square.onto_curve(embedding.read(start, stop)))


def _sort(
    embedding: Coordinates,
    square: Square,
    texts: dict[str, Column],
    starts: np.ndarray,
    start: int,
    stop: int,
) -> Parcels:
    rows = {"row": np.arange(start, stop), "embedding": embedding.read(start, stop)}
    rows |= {name: column[start:stop] for name, column in texts.items()}
    regions = tile_numbers(starts, square.onto_curve(rows["embedding"]))
    yield from scattered("regions", rows, regions)


def _write(
    path: str, square: Square, n_rows: int, start: int, stop: int, regions: list[Bin], first: int
) -> Parcels:
    """Write the entries from `start` to `stop`, given regions whose entries begin at `first`."""
    rows = joined([region.read() for region in regions])
    keys = z_order(square.onto_curve(rows["embedding"]))
    order = np.argsort(keys, kind="stable")[start - first : stop - first]
    for name, column in rows.items():
        if column.dtype == object:
            array, values = Appender(f"{path}/{name}", TEXT), pa.array(column[order], pa.string())
        else:
            array = Appender(f"{path}/{name}", column.dtype.name, *column.shape[1:])
            values = column[order]
        array.length = start  # other tasks write the chunks before
        array.append(values)
        if stop == n_rows:
            array.finish({})
    chunks = np.split(rows["embedding"][order], range(CHUNK_ROWS, len(order), CHUNK_ROWS))
    boxes = Box.stacked([Box.around(chunk) for chunk in chunks])
    yield "bounds", 0, {"bounds": np.stack([boxes.low, boxes.high], axis=1)}
