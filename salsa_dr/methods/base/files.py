"""From input files to an output file, resuming after a kill: what `fit` and `transform` run.

Both must be called as an executor's driver.
"""

import math
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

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
from salsa_dr.methods.base.fitted import FittedMap, RowResults, adopt, fitted_map
from salsa_dr.methods.base.fitting import fitting
from salsa_dr.storage import listing, maps, paths, stores
from salsa_dr.storage.checkpoints import checkpointing
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.maps import PIECE_ROWS, LazyEmbedding, MapStore, Origin
from salsa_dr.storage.outputs import FILE, REJECTED
from salsa_dr.storage.records import Column
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.staging import staged
from salsa_dr.storage.types import FeatureSpec


def fit_to_store(
    estimator: Method, reading: InputFiles, output: str, overwrite: bool, executor: Executor
) -> None:
    """Fit `estimator` and save its map. Input that is not yet a dataset is kept inside the map."""
    aside = targets.named(estimator._target, reading.y)
    identity = input_identity(reading.files, **reading.options)
    with staged(output, [identity, aside], overwrite, maps.MAP, inputs=reading.inputs) as stage:
        source, origin = _open(estimator, reading, stage.path, estimator._features_like(), aside)
        fit = fitting(
            estimator,
            executor,
            source,
            origin,
            y=reading.y,
            matrices=reading.beside(),
            scratch=stage.scratch,
        )
        record = RunRecord(executor, f"fit {estimator._name}")  # it covers the writing too
        with fit as (state, checkpoint):
            if not checkpoint.recall("begun", False):  # other parameters may have left these
                _clear(stage.path)
                checkpoint.note("begun", True)
                checkpoint.save()
            adopt(estimator, state)
            about = saving.write_map(fitted_map(estimator), executor, stage, checkpoint)
        about["run"] = record.finish(state.settings, state.run["input"] | identity["inputs"])
        if origin.owned:
            about["run"]["input"]["path"] = None
        stores.mark_complete(stage.path, maps.MAP, about)


def transform_to_file(
    executor: Executor,
    map_path: str,
    reading: InputFiles,
    output: str,
    *,
    details: bool,
    overwrite: bool,
) -> int:
    """Place rows on a map and write them, a piece at a time. Return how many there were."""
    suffix = ending_of(output, *TABLES, ".zarr")
    record = RunRecord(executor, "transform")
    store = MapStore(map_path)
    estimator = saving.read_map(store)
    fitted, like = fitted_map(estimator), estimator.features_
    reading = replace(reading, usual_ids=fitted.origin.id_column)
    if suffix == ".zarr":
        kind, side_files, unasked = maps.PLACEMENT, [], estimator._kept_details
    else:
        kind, side_files, unasked = FILE, [REJECTED], tuple(filter(None, [estimator._grouped_by]))
    outputs = ("embedding", *(estimator._details if details else unasked))
    given = input_identity(reading.files, like=like, **reading.options)
    identity = [__version__, given, listing.stamp(f"{store.path}/model"), outputs]
    inputs = [map_path, reading.inputs]

    with (
        staged(output, identity, overwrite, kind, inputs=inputs, side_files=side_files) as stage,
        checkpointing(stage.scratch, lambda: identity, keep=True) as checkpoint,
    ):
        home = stage.scratch if kind == FILE else stage.path
        source, origin = _open(estimator, reading, home, like)
        content = getattr(source, "identity", None)
        rows = fitted.open_like(source)
        placer = _fitted_results(fitted, rows, content, outputs) or fitted.placer(
            rows.form, outputs
        )
        if kind == FILE:
            table = TableFile(f"{stage.scratch}/parts", suffix)
            names = {name: estimator._names_of(name) for name in outputs[1:]}
            sink = partial(_write_part, table, attrgetter("ids")(source), names)
            placing.scatter(executor, placer, rows, sink, checkpoint)
            table.join(math.ceil(len(source) / PIECE_ROWS), stage.path)
            if origin.owned and isinstance(source, Dataset):
                write_rejections(source, stage, REJECTED)
        else:
            pending = placing.PendingCoordinates(placer, rows)
            placed = RowResults(LazyEmbedding((len(source), fitted.n_components), pending))
            about = saving.write_map(replace(fitted, rows=None), executor, stage, checkpoint)
            about |= saving.write_rows(
                placed, origin, executor, stage, checkpoint, with_columns=not origin.owned
            )
            settings = {"map": store.path, "details": details}
            about["run"] = record.finish(settings, given["inputs"] | {"identity": content})
            stores.mark_complete(stage.path, kind, about | {"details": outputs[1:]})
    return len(source)


def _clear(path: str) -> None:
    """Remove all of an unfinished map but its dataset."""
    filesystem, folder = paths.locate(path)
    for entry in filesystem.ls(folder, detail=False) if paths.exists(path) else ():
        if (name := posixpath.basename(entry)) != maps.INSIDE:
            paths.remove(f"{path}/{name}")


def _open(
    estimator: Method,
    reading: InputFiles,
    home: str,
    like: FeatureSpec | None,
    aside: Sequence[str] = (),
) -> tuple[RowSource, Origin]:
    """Open the input. Plain files become a dataset within `home`."""
    if (own := estimator._open_own(reading.files, reading.options)) is not None:
        return own, Origin()
    return reading.rows(f"{home}/{maps.INSIDE}", like, matrix=estimator._takes_matrix, aside=aside)


def _fitted_results(
    fitted: FittedMap, rows: RowSource, content: str | None, outputs: tuple[str, ...]
) -> placing.Placer | None:
    """Return a placer that looks up the fit's own results, if `rows` are the fitted matrix."""
    same = fitted.takes_matrix and content == (fitted.run["input"] or {}).get("identity")
    results = fitted.estimator._fitted() if same else None
    if results is None or len(results["embedding"]) != len(rows):
        return None
    return partial(placing.look_up, {name: results[name].astype(np.float32) for name in outputs})


def _write_part(
    table: TableFile,
    ids: Column,
    names: dict[str, np.ndarray | None],
    first_row: int,
    results: placing.Results,
) -> None:
    """Write a piece's results. `names` has an entry from `_names_of` for each detail."""
    embedding = results["embedding"]
    columns = {"id": ids.arrow(first_row, first_row + len(embedding))}
    columns |= zip(maps.axis_names(embedding.shape[1]), embedding.T, strict=True)
    for detail, words in names.items():
        values = results[detail]
        if values.ndim == 1:
            columns[detail] = values if words is None else words[values]
        else:
            each = range(1, values.shape[1] + 1) if words is None else words
            columns |= zip((f"{detail}_{one}" for one in each), values.T, strict=True)
    table.write_part(first_row // PIECE_ROWS, pa.table(columns))
