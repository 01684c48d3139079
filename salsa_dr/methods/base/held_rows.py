"""Saving and loading a model that holds its fitted rows, which may be shards on disk."""

from dataclasses import replace
from typing import Any

from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.dissimilarities import DissimilarityMethod
from salsa_dr.methods.base.hooks import Model
from salsa_dr.neighbors.sharded_rows import SHARDS, ShardedRows
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.maps import MapStore


class RowHoldingMethod(DissimilarityMethod[Model]):
    """A method whose model has a `reference`: the rows among which new ones find neighbours."""

    def _holds_rows(self) -> bool:
        return True

    def _storable_model(self) -> object:
        return _with_shards_at(self._model, SHARDS)

    def _write_own(
        self, path: str, executor: Executor, checkpoint: Checkpoint, with_rows: bool
    ) -> dict[str, object]:
        if (shards := _shards_of(self._model)) is not None:
            shards.copy_to(f"{path}/{SHARDS}", executor)
        return {}

    def _read_own(self, model: Model, store: MapStore) -> Model:
        return _with_shards_at(model, f"{store.path}/{SHARDS}")


def _shards_of(model: Any) -> ShardedRows | None:
    return model.reference if isinstance(model.reference, ShardedRows) else None


def _with_shards_at(model: Any, path: str) -> Any:
    shards = _shards_of(model)
    return model if shards is None else replace(model, reference=shards.at(path))
