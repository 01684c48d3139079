"""A map in a Zarr store: a model, coordinates with their ids, and the way to its dataset."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from salsa_dr.errors import StoreError
from salsa_dr.storage import paths, stores
from salsa_dr.storage.chunks import ChunkedArray
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import MemoryRecords, Records, take
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.serialization import pack, unpack

MAP, PLACEMENT = "map", "placement"
INSIDE = "data"  # where a map keeps the dataset that it made from a plain file
PIECE_ROWS = 65_536  # in a chunk of coordinates
MOST_EAGER_ROWS = 2_000_000


def is_small(shape: tuple[int, ...]) -> bool:
    """Tell whether coordinates are held in memory unasked. A wide row counts as several."""
    return shape[0] * max(1, shape[1] / 16) <= MOST_EAGER_ROWS


def axis_names(count: int) -> list[str]:
    """Return what a table calls the coordinates: x, y and z, or x1, x2 and so on beyond three."""
    return list("xyz"[:count]) if count <= 3 else [f"x{n + 1}" for n in range(count)]


class LazyEmbedding:
    """Coordinates that are read or computed on demand. Index it, or convert it to an array."""

    dtype, ndim = np.dtype(np.float64), 2

    def __init__(self, shape: tuple[int, int], read: Callable[[int, int], np.ndarray]) -> None:
        self.shape, self.read = shape, read

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: object) -> np.ndarray:
        rows, *columns = index if isinstance(index, tuple) else (index,)
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            return self[row : row + 1][(0, *columns)]
        values = take(self._range, len(self), slice(None) if rows is Ellipsis else rows, PIECE_ROWS)
        return values.astype(np.float64)[(slice(None), *columns)]

    def _range(self, start: int, stop: int) -> np.ndarray:
        return self.read(start, stop) if start < stop else np.empty((0, self.shape[1]))

    def __iter__(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self), PIECE_ROWS):
            yield from self[start : start + PIECE_ROWS]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<{self.shape[0]:,} x {self.shape[1]} coordinates, read on demand>"


@dataclass(frozen=True)
class Origin:
    """Where a map's rows are described.

    Attributes
    ----------
    records : the store that holds their ids, if any does
    dataset, identity : the dataset that holds their features and columns, and its hash
    owned : whether the dataset belongs to the map, and so goes wherever the map is saved
    labels : their ids, where no store holds them
    held : their ids and columns, if they are in memory; if it is `owned`, their features too
    id_column : the column that their ids were read from
    folder : the temporary folder that `dataset` lies in, which lasts while this refers to it
    """

    records: str | None = None
    dataset: str | None = None
    identity: str | None = None
    owned: bool = False
    labels: tuple[str, ...] | None = None
    held: MemoryRecords | None = None
    id_column: str | None = None
    folder: object = field(default=None, compare=False)

    @property
    def data(self) -> RowSource | str | None:
        """The dataset that holds the rows' features, in memory or by its path, if any does."""
        return self.held if self.owned and isinstance(self.held, RowSource) else self.dataset

    def described(self) -> Records | None:
        """Return the records that hold the rows' ids, if any do."""
        return Records(self.records) if self.held is None and self.records else self.held

    def link(self, output: PathLike) -> dict[str, str | None] | None:
        """Return how a store that will stand at `output` finds the dataset, if there is one."""
        if self.owned:
            return {"path": INSIDE, "identity": self.identity}
        if self.dataset is None:
            return None
        way = paths.relative(self.dataset, paths.absolute(output))
        return {"path": way, "identity": self.identity}

    def annotations(self) -> Records:
        """Return the rows' ids, SMILES and columns."""
        if self.held is not None:
            return self.held
        if self.records and {"smiles", "columns"} & set(Records(self.records).members):
            return Records(self.records)
        if self.dataset is None:
            raise StoreError("This map has no columns: it was not fitted on a table or a dataset.")
        remedy = "Say where it is with --data (data= in Python)."
        if not paths.exists(self.dataset):
            raise StoreError(f"The map's dataset {self.dataset} is not there. {remedy}")
        kind = stores.store_kind(self.dataset)
        if kind and stores.open_store(self.dataset, "dataset")["identity"] != self.identity:
            raise StoreError(f"{self.dataset} is not the dataset that was mapped. {remedy}")
        return Records(self.dataset)


def write_model(path: str, model: object) -> dict[str, object]:
    """Store a model's arrays, and return the JSON that `read_model` rebuilds it from."""
    arrays: dict[str, np.ndarray] = {}
    packed = pack(model, arrays)
    stores.write_group(f"{path}/model")
    for name, array in arrays.items():
        stores.write_array(f"{path}/model/{name}", array)
    return {"arrays": list(arrays), "value": packed}


def read_model(path: str, about: dict[str, Any]) -> Any:
    arrays = {name: ChunkedArray(f"{path}/model/{name}") for name in about["arrays"]}
    whole = {name: array.read(0, array.shape[0]) for name, array in arrays.items()}
    return unpack(about["value"], whole)


def write_value(path: str, value: object) -> None:
    """Store anything that is `storable` as a group of its own."""
    stores.write_group(path, write_model(path, value))


def read_value(path: str) -> Any:
    return read_model(path, stores.read_attributes(path))


class MapStore:
    """A fitted map, or rows placed on one. `about` is its description."""

    def __init__(self, path: PathLike, data: PathLike | None = None) -> None:
        self.about, self.path = stores.open_store(path, MAP, PLACEMENT), paths.absolute(path)
        link = self.about["dataset"] or {}
        dataset = paths.resolve(link["path"], self.path) if link else None
        self.origin = Origin(
            records=self.path if self.about["shape"] else None,
            dataset=paths.absolute(data) if data else dataset,
            identity=link.get("identity"),
            owned=link.get("path") == INSIDE and not data,
            id_column=self.about.get("id_column"),
        )

    def model(self) -> Any:
        return read_model(self.path, self.about["model"])

    def detail(self, name: str) -> np.ndarray:
        """Return a result that was kept for each row."""
        return np.asarray(ChunkedArray(f"{self.path}/{name}").read(0, self.about["shape"][0]))

    def embedding(self) -> LazyEmbedding | None:
        shape = self.about["shape"]
        return shape and LazyEmbedding(tuple(shape), ChunkedArray(f"{self.path}/embedding").read)
