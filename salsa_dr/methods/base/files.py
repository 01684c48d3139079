"""From input files to an output file, resuming after a kill: what `fit` and `transform` run.

Both must be called as an executor's driver.
"""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr import __version__
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.record import RunRecord
from salsa_dr.io.endings import TABLES, ending_of
from salsa_dr.io.ingest import input_identity
from salsa_dr.io.reading import InputFiles, write_rejections
from salsa_dr.io.table_files import TableFile
from salsa_dr.methods.base import placing, saving, targets
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.fitted import adopt, fitted_map
from salsa_dr.methods.base.fitting import fitting
from salsa_dr.methods.base.opening import origin_of, setting_aside
from salsa_dr.storage import listing, maps, paths, stores
from salsa_dr.storage.checkpoints import checkpointing
from salsa_dr.storage.maps import PIECE_ROWS, LazyEmbedding, MapStore
from salsa_dr.storage.outputs import FILE, REJECTED
from salsa_dr.storage.records import Column
from salsa_dr.storage.staging import staged

log = logging.getLogger(__name__)


def fit_to_store(
    estimator: Method, reading: InputFiles, output: str, overwrite: bool, executor: Executor
) -> None:
    """Fit `estimator` and save its map. Input that is not yet a dataset is kept inside the map."""
    if not estimator._takes_matrix:
        aside = targets.named(estimator._target, reading.y)
        reading = replace(reading, options=setting_aside(aside, reading.files, reading.options))
    identity = input_identity(reading.files, **reading.options)
    with staged(output, identity, overwrite, maps.MAP, inputs=reading.inputs) as stage:
        source, made = _open(estimator, reading, f"{stage.path}/{maps.INSIDE}")
        record = RunRecord(executor, f"fit {estimator._name}")
        with fitting(
            estimator,
            executor,
            source,
            origin_of(source, made),
            y=reading.y,
            matrices=reading.beside(),
            scratch=stage.scratch,
        ) as (state, checkpoint):
            if not checkpoint.recall("begun", False):  # other parameters may have left these
                for name in ("zarr.json", "model", "embedding", *estimator._kept_details):
                    paths.remove(f"{stage.path}/{name}")
                checkpoint.note("begun", True)
                checkpoint.save()
            adopt(estimator, state)
            about = saving.write_map(fitted_map(estimator), executor, stage, checkpoint)
        about["run"] = record.finish(state.settings, state.run["input"] | identity["inputs"])
        if made:
            about["run"]["input"]["path"] = None
        stores.mark_complete(stage.path, maps.MAP, about)


def _open(estimator: Method, reading: InputFiles, at: str, like: Any = None) -> tuple[Any, bool]:
    if (own := estimator._open_own(reading.files, reading.options)) is not None:
        return own, False
    return (reading.matrix(), False) if estimator._takes_matrix else reading.open(at, like)


def _placer_for(
    estimator: Method, source: Any, outputs: tuple[str, ...]
) -> tuple[Any, placing.Placer]:
    """Return the rows and their placer. The matrix that was fitted gets the fitted results."""
    rows, fitted = estimator._open_like(source), estimator._fitted()
    same = source.identity == (estimator.run_["input"] or {}).get("identity")
    if fitted and same and estimator._takes_matrix and len(fitted["embedding"]) == len(rows):
        return rows, partial(placing.look_up, {n: fitted[n].astype(np.float32) for n in outputs})
    return rows, estimator._placer(rows.form, outputs)


def transform_to_file(
    estimator: Method,
    map_path: str,
    reading: InputFiles,
    output: str,
    details: bool,
    overwrite: bool,
    executor: Executor,
) -> int:
    """Place rows on a map and write them, a piece at a time. Return how many there were."""
    suffix = ending_of(output, *TABLES, ".zarr")
    reading = replace(reading, usual_ids=fitted_map(estimator).origin.id_column)
    kind = maps.PLACEMENT if suffix == ".zarr" else FILE
    inputs = [map_path, reading.inputs]
    side_files = [REJECTED] if kind == FILE else []
    record, store, like = RunRecord(executor, "transform"), MapStore(map_path), estimator.features_
    unasked = (
        estimator._kept_details if kind == maps.PLACEMENT else filter(None, [estimator._grouped_by])
    )
    outputs = ("embedding", *(estimator._details if details else unasked))
    rows = input_identity(reading.files, like=like, **reading.options)
    identity = [__version__, rows, listing.stamp(f"{store.path}/model"), outputs]

    with (
        staged(output, identity, overwrite, kind, inputs=inputs, side_files=side_files) as stage,
        checkpointing(stage.scratch, lambda: identity, keep=True) as checkpoint,
    ):
        home = stage.path if kind == maps.PLACEMENT else stage.scratch
        source, made = _open(estimator, reading, f"{home}/{maps.INSIDE}", like)
        ids, (features, placer) = source.ids, _placer_for(estimator, source, outputs)
        if kind == maps.PLACEMENT:
            pending = placing.PendingCoordinates(placer, features)
            embedding = LazyEmbedding((len(source), estimator._n_features_out), pending)
            members = ("ids",) if made else ("ids", "smiles", "columns")
            place = stage.path, paths.absolute(output)
            about = saving.write_map(
                replace(fitted_map(estimator), rows=None), executor, stage, checkpoint
            )
            about |= saving.write_rows(
                executor, *place, embedding, origin_of(source, made), checkpoint, members
            )
            settings = {"map": store.path, "details": details}
            about["run"] = record.finish(settings, rows["inputs"] | {"identity": source.identity})
            stores.mark_complete(stage.path, kind, about | {"details": outputs[1:]})
        else:
            table = TableFile(f"{stage.scratch}/parts", suffix)
            sink = _TableSink(table, ids, {name: estimator._names_of(name) for name in outputs[1:]})
            placing.scatter(executor, placer, features, sink, checkpoint)
            table.join(-(-len(source) // PIECE_ROWS), stage.path)
            if made:
                write_rejections(source, stage, REJECTED)
    return len(source)


@dataclass(frozen=True)
class _TableSink:
    table: TableFile
    ids: Column
    names: dict[str, np.ndarray | None]  # as `Method._names_of` gives them

    def __call__(self, first_row: int, results: placing.Results) -> None:
        embedding = results["embedding"]
        columns = {"id": self.ids.arrow(first_row, first_row + len(embedding))}
        columns |= zip(maps.axis_names(embedding.shape[1]), embedding.T, strict=True)
        for detail, names in self.names.items():
            if (values := results[detail]).ndim == 1:
                columns[detail] = values if names is None else names[values]
            else:
                each = range(1, values.shape[1] + 1) if names is None else names
                columns |= zip((f"{detail}_{one}" for one in each), values.T, strict=True)
        self.table.write_part(first_row // PIECE_ROWS, pa.table(columns))
