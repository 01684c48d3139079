"""An index in a Zarr store: its structure, and its rows or the way to their dataset."""

from typing import Any

import pyarrow as pa

from salsa_dr.errors import InputError, StoreError
from salsa_dr.execution.executor import Executor
from salsa_dr.io import object_rows
from salsa_dr.io.ingest import ingest
from salsa_dr.storage import maps, paths, stores
from salsa_dr.storage.chunk_files import copy_files, member_files
from salsa_dr.storage.chunks import TEXT, Appender, ChunkedArray
from salsa_dr.storage.dataset import open_dataset
from salsa_dr.storage.maps import INSIDE, Origin
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import Records
from salsa_dr.storage.rows import RowSource

INDEX = "index"


def write(
    executor: Executor, path: str, output: PathLike, model: Any, source: RowSource, origin: Origin
) -> dict[str, Any]:
    """Write the arrays at `path`, bound for `output`, and return what the root must say of them."""
    inside, link = f"{path}/{INSIDE}", None
    if object_rows.holds_objects(source):
        _write_texts(f"{path}/texts", source.read_all()[:, 0])  # type: ignore[index]
    elif origin.dataset is None:
        link = {"path": INSIDE, "identity": ingest(source, inside).identity}
    else:
        way = INSIDE if origin.owned else paths.relative(origin.dataset, paths.absolute(output))
        link = {"path": way, "identity": origin.identity}
        if origin.owned and origin.dataset != inside:
            _copy(executor, origin.dataset, inside)
    if origin.held is not None:
        origin.held.write(path)
    elif origin.records and origin.records != origin.dataset:
        for name in Records(origin.records).members:
            _copy(executor, f"{origin.records}/{name}", f"{path}/{name}")
    return {
        "method": "similarity",
        "shape": list(source.shape),
        "n_features": source.shape[1],
        "features": source.features,
        "dataset": link,
        "model": maps.write_model(path, model),
    }


def _copy(executor: Executor, folder: str, to: str) -> None:
    list(executor.map(copy_files, ([(f"{folder}/{n}", f"{to}/{n}")] for n in member_files(folder))))


def _write_texts(path: str, objects: Any) -> None:
    if not all(isinstance(one, str) for one in objects):
        raise InputError(
            "A store holds rows of numbers, or strings, and these objects are neither. Pickle the "
            "index instead."
        )
    texts = Appender(path, TEXT)
    texts.append(pa.array(objects, pa.string()))
    texts.finish({})


def read(path: PathLike, data: PathLike | None) -> tuple[dict[str, Any], Any, RowSource, Origin]:
    """Return a store's description, model, rows and their origin. No row of a dataset is read."""
    about, path = stores.open_store(path, INDEX), paths.absolute(path)
    if (link := about["dataset"]) is None:
        source = object_rows.open_objects(
            ChunkedArray(f"{path}/texts").read(0, about["shape"][0]).to_pylist()
        )
        return about, maps.read_model(path, about["model"]), source, Origin()
    place = paths.absolute(data) if data else paths.resolve(link["path"], path)
    remedy = "Say where it is with --data (data= in Python), or build the index again."
    if not paths.exists(place):
        raise StoreError(f"The index's dataset {place} is not there. {remedy}")
    if (source := open_dataset(place)).identity != link["identity"]:
        raise StoreError(f"{place} is not the dataset that was indexed. {remedy}")
    source.features = about["features"]
    records = path if Records(path).members else place
    origin = Origin(records, place, source.identity, link["path"] == INSIDE and not data)
    return about, maps.read_model(path, about["model"]), source, origin
