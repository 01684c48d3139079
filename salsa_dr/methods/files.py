"""From input files to an output file, resuming after a kill: what `fit` and `transform` run.

Both must be called as an executor's driver.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr import __version__
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.record import RunRecord
from salsa_dr.ingestion.ingest import ingest, input_identity
from salsa_dr.ingestion.sources import inputs_of, only_rows
from salsa_dr.methods import placing, saving
from salsa_dr.methods.base import Method, origin_of
from salsa_dr.storage import listing, maps, paths, stores
from salsa_dr.storage.checkpoints import checkpointing
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.maps import PIECE_ROWS, LazyEmbedding, MapStore
from salsa_dr.storage.readers.options import Options
from salsa_dr.storage.records import Column
from salsa_dr.storage.staging import staged
from salsa_dr.storage.table_files import SUFFIXES, TableFile

log = logging.getLogger(__name__)

AXES = ("x", "y", "z")


@dataclass(frozen=True)
class Reading:
    """Input files with `ingest`'s options. `report` is given the summary of any that are read."""

    files: list[Any]
    options: dict[str, Any]
    report: Callable[[dict[str, Any]], None] = lambda summary: None

    def open(self, at: str, like: dict[str, Any] | None = None) -> tuple[Dataset, bool]:
        """Return the input as a dataset, and whether it had to be made, at `at`."""
        stored = only_rows(inputs_of(self.files, Options(**self.options)))
        if isinstance(stored, Dataset):
            if self.options:
                flag = next(iter(self.options)).replace("_", "-")
                raise InputError(
                    f"{stored.path} already holds features, so --{flag} has nothing to act on. "
                    "Leave it out, or give the original file."
                )
            return stored, False
        if stores.store_kind(at) is None:
            ingest(self.files, at, like=like, **self.options)
        dataset = open_dataset(at)
        self.report(dataset.summary)
        return dataset, True

    def require_apart(self, output: str) -> None:
        saving.require_apart(output, *(f for given in self.files for f in listing.expand(given)))


def fit_to_store(
    estimator: Method, reading: Reading, output: str, overwrite: bool, executor: Executor
) -> None:
    """Fit `estimator` and save its map. Input that is not yet a dataset is kept inside the map."""
    reading.require_apart(output)
    identity = input_identity(reading.files, **reading.options)
    with staged(output, identity, overwrite, maps.MAP) as stage:
        source, made = reading.open(f"{stage.path}/{maps.INSIDE}")
        work = estimator.identity(source, executor)
        with checkpointing(stage.scratch, lambda: work, keep=True) as checkpoint:
            if checkpoint.recall("begun", False) is False:  # other parameters may have left these
                for name in ("zarr.json", "model", "embedding"):
                    paths.remove(f"{stage.path}/{name}")
                checkpoint.note("begun", True)
                checkpoint.save()
            record = RunRecord(executor, f"fit {estimator.name}")
            estimator._adopt(
                estimator.fit_rows(source, origin_of(source, made), executor, checkpoint)
            )
            about = estimator.write(executor, stage.path, output, checkpoint)
        about["run"] = record.finish(
            about["parameters"], about["run"]["input"] | identity["inputs"]
        )
        if made:
            about["run"]["input"]["path"] = None
        stores.mark_complete(stage.path, maps.MAP, about)


def transform_to_file(
    estimator: Method,
    map_path: str,
    reading: Reading,
    output: str,
    details: bool,
    overwrite: bool,
    executor: Executor,
) -> int:
    """Place rows on a map and write them, a piece at a time. Return how many there were."""
    suffix = output_suffix(output)
    kind = maps.PLACEMENT if suffix == ".zarr" else "file"
    reading.require_apart(output)
    saving.require_apart(output, map_path)
    record, store, like = RunRecord(executor, "transform"), MapStore(map_path), estimator.features_
    outputs = ("embedding", *(estimator.details if details else ()))
    rows = input_identity(reading.files, like=like, **reading.options)
    identity = [__version__, rows, listing.stamp(f"{store.path}/model"), outputs]

    with (
        staged(output, identity, overwrite, kind) as stage,
        checkpointing(stage.scratch, lambda: identity, keep=True) as checkpoint,
    ):
        home = stage.path if kind == maps.PLACEMENT else stage.scratch
        source, made = reading.open(f"{home}/{maps.INSIDE}", like)
        placer = estimator._placer(estimator.open_like(source).form, outputs)
        if kind == maps.PLACEMENT:
            pending = placing.Pending(placer, source)
            embedding = LazyEmbedding((len(source), estimator.n_components), pending)
            members = ("ids",) if made else ("ids", "smiles", "columns")
            place = stage.path, paths.absolute(output)
            about = estimator.write(executor, *place, checkpoint, model_only=True)
            about |= saving.write_rows(
                executor, *place, embedding, origin_of(source, made), checkpoint, members
            )
            settings = {"map": store.path, "details": details}
            about["run"] = record.finish(settings, rows["inputs"] | {"identity": source.identity})
            stores.mark_complete(stage.path, kind, about | {"details": outputs[1:]})
        else:
            table = TableFile(f"{stage.scratch}/parts", suffix)
            placing.scatter(executor, placer, source, _TableSink(table, source.ids), checkpoint)
            table.join(-(-len(source) // PIECE_ROWS), stage.path)
            if made:
                _write_rejections(source, f"{output[: -len(suffix)]}.rejected.csv")
    return len(source)


def output_suffix(output: str) -> str:
    for suffix in (*SUFFIXES, ".zarr"):
        if output.lower().rstrip("/").endswith(suffix):
            return suffix
    raise InputError(
        f"Cannot tell the format of {output}. End it in {', '.join(SUFFIXES)} or .zarr."
    )


@dataclass(frozen=True)
class _TableSink:
    table: TableFile
    ids: Column

    def __call__(self, first_row: int, results: placing.Results) -> None:
        details = dict(results)
        embedding = details.pop("embedding")
        ids = self.ids.arrow(first_row, first_row + len(embedding))
        columns = dict(zip(AXES, np.ascontiguousarray(embedding.T), strict=False))
        self.table.write_part(first_row // PIECE_ROWS, pa.table({"id": ids, **columns, **details}))


def _write_rejections(source: Dataset, path: str) -> None:
    """Save the records that gave no row beside a table, which has no place for them."""
    if source.summary["rejected"]:
        frame = source.rejections
        text = {name: pa.string() for name in frame if name != "position"}
        table = pa.table({name: pa.array(frame[name].tolist(), text.get(name)) for name in frame})
        paths.write_bytes(path, TableFile("", ".csv").encode(table, header=True))
        log.info("The rejected records are listed in %s.", path)
