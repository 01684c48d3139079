"""What an index holds, and its store: the structure, and the rows or the way to their dataset."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr.errors import InputError, StoreError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io import object_rows
from salsa_dr.io.dataset_writer import UnsavedDataset
from salsa_dr.io.ingest import ingest
from salsa_dr.methods.base.saving import link_dataset
from salsa_dr.metrics.metrics import Metric
from salsa_dr.search import gemini
from salsa_dr.search.answers import Query
from salsa_dr.search.bounds import LowerBound
from salsa_dr.search.full_rows import FullRows
from salsa_dr.search.sketch_trees import SketchTree, build_tree
from salsa_dr.search.vantage_tree import VantageTree, require_true_metric
from salsa_dr.storage import maps, paths, stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.chunks import TEXT, Appender, ChunkedArray
from salsa_dr.storage.dataset import open_dataset
from salsa_dr.storage.maps import INSIDE, Origin
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import Records
from salsa_dr.storage.rows import Block, RowSource, to_dense
from salsa_dr.storage.serialization import storable
from salsa_dr.storage.staging import Stage

INDEX = "index"


@storable("IndexModel")
@dataclass(frozen=True)
class IndexModel:
    """What a fit has built. `parts` are the clusters that have a tree, if the sketch has any."""

    metric: str
    structure: str
    window: int | None
    normalize: bool
    bound: LowerBound | None = None
    parts: np.ndarray | None = None
    tree: SketchTree | VantageTree | None = None

    def built(self, rows: RowSource, metric: Metric, executor: Executor) -> "IndexModel":
        """Return the model with its structure over these rows."""
        if self.bound is not None:
            return self._with_sketches(self.bound, rows, executor)
        if rows.form != "bits":
            with executor.load(rows, 0 if rows.in_memory else np.inf, keep=False) as loaded:
                executor.map_reduce(metric.check, loaded)
        if self.structure != "vptree":
            return self
        needed = len(rows) * (2 * rows.row_bytes + 120)
        what = f"A vantage-point tree of {len(rows):,} whole rows"
        require_memory(needed, what, "Use structure='scan', or a sketch.")
        held = FullRows(rows, metric).hold(executor)
        require_true_metric(held, metric)
        return replace(self, tree=VantageTree.of(held, metric, np.arange(len(rows))))

    def _with_sketches(
        self, bound: LowerBound, rows: RowSource, executor: Executor
    ) -> "IndexModel":
        needed = len(rows) * (12 * bound.width + 150)
        require_memory(
            needed, f"The sketches of {len(rows):,} rows", "Give a smaller n_components."
        )
        sketches, clusters = bound.of_rows(executor, rows)
        if clusters is None:
            parts, members = np.zeros(1, np.int64), [np.arange(len(rows))]
        else:
            parts = np.unique(clusters)
            members = [np.flatnonzero(clusters == part) for part in parts]
        return replace(self, parts=parts, tree=build_tree(self.structure, sketches, members))

    def answer(
        self, rows: FullRows, executor: Executor, queries: Block, query: Query
    ) -> gemini.Answers:
        """Search the rows that it was built on."""
        if isinstance(self.tree, VantageTree):
            return gemini.by_tree(self.tree, rows, executor, queries, query)
        if self.tree is None or self.bound is None:
            return gemini.by_scan(rows, executor, queries, query)
        sketch = partial(self.bound.of_queries, self.parts)
        return gemini.by_sketches(self.tree, sketch, rows, executor, queries, query)


@dataclass(frozen=True)
class IndexState:
    """All that a fit, or a saved index, gives a `SimilarityIndex`. The last two are JSON."""

    model: IndexModel
    source: RowSource
    origin: Origin
    settings: dict[str, Any]
    run: dict[str, object]

    def write(self, executor: Executor, stage: Stage, n_searched: int) -> None:
        """Write a whole store, as the driver. `n_searched` counts the rows or windows."""
        model, bound = self.model, self.model.bound
        results: dict[str, object] = {"metric": model.metric, "structure": model.structure}
        results["sketch"] = bound and bound.method
        if bound and bound.method:
            results["sketch_width"] = bound.width
        if model.window:
            results["windows"] = n_searched
        about = {
            "method": "similarity",
            "shape": list(self.source.shape),
            "n_features": self.source.shape[1],
            "features": self.source.features,
            "dataset": self._write_rows(executor, stage),
            "model": maps.write_model(stage.path, model),
            "parameters": self.settings,
            "results": results,
            "run": self.run,
        }
        stores.mark_complete(stage.path, INDEX, about)

    def _write_rows(self, executor: Executor, stage: Stage) -> object:
        """Keep the rows in the store unless they have a dataset. Return the link to that."""
        origin, inside = self.origin, f"{stage.path}/{INSIDE}"
        if object_rows.holds_objects(self.source):
            _write_texts(f"{stage.path}/texts", to_dense(self.source.read_all())[:, 0])
        elif origin.link(stage.output) is None:
            identity = ingest(self.source, inside).identity
            origin = replace(origin, dataset=inside, identity=identity, owned=True)
        members = []
        if isinstance(origin.held, UnsavedDataset):
            origin.held.write_dataset(inside)
        elif origin.held is not None:
            origin.held.write(stage.path)
        elif origin.records and origin.records != origin.dataset:
            members = list(Records(origin.records).members)
        return link_dataset(executor, origin, members, stage, Checkpoint())

    @classmethod
    def read(cls, path: PathLike, data: PathLike | None) -> "IndexState":
        """Open a store. `data` says where its dataset is now. No row of a dataset is read."""
        about = stores.open_store(path, INDEX)
        path = paths.absolute(path)
        if (link := about["dataset"]) is None:
            texts = ChunkedArray(f"{path}/texts").read(0, about["shape"][0]).to_pylist()
            source, origin = object_rows.open_objects(texts), Origin()
        else:
            place = paths.absolute(data) if data else paths.resolve(link["path"], path)
            remedy = "Say where it is with --data (data= in Python), or build the index again."
            if not paths.exists(place):
                raise StoreError(f"The index's dataset {place} is not there. {remedy}")
            source = open_dataset(place)
            if source.identity != link["identity"]:
                raise StoreError(f"{place} is not the dataset that was indexed. {remedy}")
            source.features = about["features"]
            records = path if Records(path).members else place
            origin = Origin(records, place, link["identity"], link["path"] == INSIDE and not data)
        model = maps.read_model(path, about["model"])
        return cls(model, source, origin, about["parameters"], about["run"])


def _write_texts(path: str, objects: np.ndarray) -> None:
    if not all(isinstance(one, str) for one in objects):
        raise InputError(
            "A store holds rows of numbers, or strings, and these objects are neither. Pickle the "
            "index instead."
        )
    texts = Appender(path, TEXT)
    texts.append(pa.array(objects, pa.string()))
    texts.finish({})
