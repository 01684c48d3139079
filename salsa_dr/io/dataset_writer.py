"""Writing a dataset from batches in input order. The result does not depend on their sizes."""

import io
import json
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pyarrow as pa
from scipy import sparse

from salsa_dr.io.readers.batches import Batch, RoleSummary
from salsa_dr.io.source_names import sources_of
from salsa_dr.storage import paths, stores
from salsa_dr.storage.cells import as_text, as_type
from salsa_dr.storage.chunks import CHUNK_ROWS, TEXT, Appender
from salsa_dr.storage.dataset import FileSummary, MemoryDataset, Summary
from salsa_dr.storage.listing import hash_json
from salsa_dr.storage.maps import INSIDE
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.records import SOURCE, Column, MemoryColumn, RecordNumbers, SourceColumn
from salsa_dr.storage.rows import Bits, Block, Form, MemorySource, form_of, to_dense
from salsa_dr.storage.types import FeatureSpec

_CHUNK_BYTES = 2**23
_SPARSE_CHUNK = 2**18


class TooNarrow(Exception):
    """Later rows do not fit the form that the first ones suggested. Start again with `args`."""


@dataclass
class WriterState:
    """What has been written so far, as JSON.

    Attributes
    ----------
    form, dtype : how the features are stored; chosen by the first rows unless given
    verdicts : whether a column is a feature, where an earlier pass over the input has shown that
    spec, roles : what the features are, and which columns served what
    skipped : the numbers of the rejected records
    files : the records read and rejected in each input so far
    columns : the array of each kept column, in order
    reasons : the commonest reasons for rejection, with their counts
    """

    form: Form | None = None
    dtype: str = "uint8"
    verdicts: dict[str, bool] = field(default_factory=dict)
    spec: FeatureSpec = field(default_factory=FeatureSpec)
    roles: RoleSummary = field(default_factory=RoleSummary)
    read: int = 0
    kept: int = 0
    changed: int = 0
    skipped: list[int] = field(default_factory=list)
    files: list[FileSummary] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)


class DatasetRoot(TypedDict, total=False):
    """What the root of a dataset's store says of it."""

    shape: list[int]
    form: Form | None
    row_bytes: int
    chunk_rows: int
    features: FeatureSpec
    identity: str
    summary: Summary
    run: object


class DatasetWriter:
    """Appends whole chunks to a store. `save` and `load` carry the rest across a kill.

    Without a `path`, the arrays are kept in memory, for an `UnsavedDataset`.
    """

    def __init__(self, path: str | None, state: WriterState) -> None:
        self.path, self.state = path, state
        self.arrays: dict[str, Appender] = {}

    def append(self, batch: Batch) -> None:
        state, n_read = self.state, len(batch)
        if not state.read:
            state.spec, state.roles = batch.spec, batch.roles
        state.files[batch.file]["read"] += n_read
        state.files[batch.file]["rejected"] += len(batch.rejected)
        kept = np.delete(np.arange(n_read), [*batch.rejected])
        if batch.rejected:
            self._append_rejections(batch)
            batch = batch.take(kept)
        if len(kept):
            self._append_features(batch.rows)
        self._append_records(batch, state.read + kept)
        state.read += n_read
        state.kept += len(kept)

    def finish(self) -> DatasetRoot:
        """Write everything but the root, and return the description that belongs there."""
        state, arrays = self.state, self.arrays
        described: dict[tuple, bytes] = {}
        for array in arrays.values():
            array.finish(described)
        if self.path:
            self._write_groups()
        features = state.spec
        if features["kind"] == "numbers":
            features = features | {"binary": state.form == "bits"}
        is_sparse = state.form == "sparse"
        digests = {name: array.digest for name, array in arrays.items()}
        return {
            "shape": [state.kept, features["n_features"]],
            "form": state.form,
            "row_bytes": self._row_bytes(),
            "chunk_rows": CHUNK_ROWS if is_sparse else arrays["features"].chunk_rows,
            "features": features,
            "identity": hash_json([features, state.kept, [*state.columns], digests]),
            "summary": self._summary(features),
        }

    def save(self, path: str) -> None:
        states = {name: array.state() for name, array in self.arrays.items()}
        about = [vars(self.state), {name: state for name, (state, _) in states.items()}]
        pending = [values for _, values in states.values()]
        with paths.writing(path) as file:
            np.savez(file, np.frombuffer(json.dumps(about).encode(), np.uint8), *pending)

    def load(self, path: str) -> None:
        about, *pending = np.load(io.BytesIO(paths.read_bytes(path))).values()
        own_state, states = json.loads(about.tobytes())
        self.state = WriterState(**own_state)
        for (name, state), values in zip(states.items(), pending, strict=True):
            self.array(name, state["dtype"]).restore(state, values)

    def array(
        self, name: str, dtype: str, width: int | None = None, chunk_rows: int = CHUNK_ROWS
    ) -> Appender:
        """Return the array of this name, which is begun if need be."""
        if name not in self.arrays:
            path = self.path and f"{self.path}/{name}"
            self.arrays[name] = Appender(path, dtype, width, chunk_rows)
        return self.arrays[name]

    def _write_groups(self) -> None:
        state, arrays = self.state, self.arrays
        if "ids" not in arrays:
            RecordNumbers(state.kept, state.skipped).write(f"{self.path}/ids")
        types = [(name, arrays[array].cell_type) for name, array in state.columns.items()]
        for group in {name.split("/")[0] for name in arrays if "/" in name}:
            stores.write_group(f"{self.path}/{group}", {group: types} if group == "columns" else {})
        if sources := sources_of(self._summary(state.spec)):
            stores.write_group(f"{self.path}/columns", {"columns": types, "sources": sources})

    def _summary(self, features: FeatureSpec) -> Summary:
        state = self.state
        state.roles.pop("guesses", None)
        return {
            "read": state.read,
            "kept": state.kept,
            "rejected": state.read - state.kept,
            "changed": state.changed,
            "reasons": dict(sorted(state.reasons.items(), key=lambda pair: -pair[1])),
            "features": features,
            "kept_columns": [*state.columns],
            **state.roles,  # type: ignore[typeddict-unknown-key]
            "files": state.files,
        }

    def _row_bytes(self) -> int:
        state, width = self.state, self.state.spec["n_features"]
        if state.form == "sparse":
            return 8 + 12 * self.arrays["features/data"].length // state.kept
        return -(-width // 8) if state.form == "bits" else width * np.dtype(state.dtype).itemsize

    def _append_features(self, rows: Block) -> None:
        state = self.state
        if state.form in (None, "bits"):
            rows = pack_if_binary(rows)
        form, dtype = form_of(rows), _stored_type(rows)
        if state.form is None:
            state.form, state.dtype = form, dtype
        elif (state.form == "bits" and form != "bits") or not np.can_cast(dtype, state.dtype):
            form = form if state.form == "bits" else state.form
            raise TooNarrow(form, np.result_type(dtype, state.dtype).name)
        if state.form == "sparse":
            matrix = sparse.csr_array(rows.toarray() if isinstance(rows, Bits) else rows)
            data = self.array("features/data", state.dtype, None, _SPARSE_CHUNK)
            ends = matrix.indptr[1:].astype(np.int64) + data.length
            index_type = "int32" if matrix.shape[1] < 2**31 else "int64"
            self.array("features/row_ends", "int64").append(ends)
            self.array("features/indices", index_type, None, _SPARSE_CHUNK).append(matrix.indices)
            data.append(matrix.data)
            return
        values = rows.packed if isinstance(rows, Bits) and state.form == "bits" else to_dense(rows)
        most_rows = max(1, _CHUNK_BYTES // self._row_bytes())
        chunk_rows = min(CHUNK_ROWS, 2 ** (most_rows.bit_length() - 1))  # a power of two
        self.array("features", state.dtype, values.shape[1], chunk_rows).append(values)

    def _append_records(self, batch: Batch, numbers: np.ndarray) -> None:
        """Append text. A column that some files or SDF records lack is empty for their rows."""
        state = self.state
        if batch.ids is not None and "ids" not in self.arrays:
            earlier = np.delete(np.arange(state.read), [n for n in state.skipped if n < state.read])
            self.array("ids", TEXT).append(as_text(pa.array(earlier)))
        if "ids" in self.arrays:
            ids = as_text(pa.array(numbers)) if batch.ids is None else batch.ids
            self.arrays["ids"].append(ids)
        for name in [name for name in batch.columns if name not in state.columns]:
            state.columns[name] = f"columns/{len(state.columns)}"
            self.array(state.columns[name], TEXT).cell_type = "integer"
        texts = {array: batch.columns.get(name) for name, array in state.columns.items()}
        texts["smiles"] = batch.smiles
        for name, cells in texts.items():
            if cells is not None or name in self.arrays:
                array = self.array(name, TEXT)
                while array.length < state.kept:
                    array.append(pa.repeat("", min(CHUNK_ROWS, state.kept - array.length)))
                array.append(pa.repeat("", len(batch)) if cells is None else cells)
        if batch.changed is not None and batch.digests is not None:
            self.array("structures/changed", "bool").append(batch.changed)
            self.array("structures/digest", "uint64").append(batch.digests)
            state.changed += int(batch.changed.sum())

    def _append_rejections(self, batch: Batch) -> None:
        indices = sorted(batch.rejected)
        reasons = [batch.rejected[index] for index in indices]
        records = np.array(indices) + self.state.read
        self.state.skipped += records.tolist()
        self.array("rejections/record", "int64").append(records)
        self.array("rejections/reason", TEXT).append(pa.array(reasons))
        ids = as_text(pa.array(records)) if batch.ids is None else batch.ids.take(indices)
        self.array("rejections/id", TEXT).append(ids)
        smiles = pa.repeat("", len(indices)) if batch.smiles is None else batch.smiles.take(indices)
        self.array("rejections/smiles", TEXT).append(smiles)
        for reason in map(_without_atoms, reasons):
            if reason in self.state.reasons or len(self.state.reasons) < 50:
                self.state.reasons[reason] = self.state.reasons.get(reason, 0) + 1


def _without_atoms(reason: str) -> str:
    """Leave out which atoms RDKit's message is about."""
    known = {"valence": "impossible valence", "kekulize": "cannot be kekulised"}
    return next((text for word, text in known.items() if word in reason), reason)


def _stored_type(rows: Block) -> str:
    name = "uint8" if isinstance(rows, Bits) else rows.dtype.name
    return {"float16": "float32", "float128": "float64", "bool": "uint8"}.get(name, name)


class UnsavedDataset(MemoryDataset):
    """Files that were read into memory. Saved with a map, they become the dataset inside it."""

    def __init__(self, writer: DatasetWriter, root: DatasetRoot) -> None:
        state, arrays = writer.state, writer.arrays

        def column(name: str) -> Column:
            return MemoryColumn(as_type(arrays[name].values(), arrays[name].cell_type))

        if state.form == "sparse":
            data, indices, ends = (
                arrays[f"features/{part}"].values() for part in ("data", "indices", "row_ends")
            )
            block = sparse.csr_array((data, indices, np.append(0, ends)), tuple(root["shape"]))
        else:
            block = arrays["features"].values()
            block = Bits(block, root["shape"][1]) if state.form == "bits" else block
        super().__init__(
            MemorySource(block, root["features"]),
            ids=column("ids") if "ids" in arrays else RecordNumbers(state.kept, state.skipped),
            smiles=column("smiles") if "smiles" in arrays else None,
            columns={name: column(array) for name, array in state.columns.items()},
        )
        if sources := sources_of(root["summary"]):
            self.columns[SOURCE] = SourceColumn(sources)
        self.identity, self.summary = root["identity"], root["summary"]
        self._writer, self._root = writer, root

    def write(self, path: str) -> None:
        """Give the map at `path` its ids, and the dataset inside it."""
        self.ids.write(f"{path}/ids")
        self.write_dataset(f"{path}/{INSIDE}")

    def write_dataset(self, path: str) -> None:
        """Write the store that `ingest` would have made of the files."""
        writer = DatasetWriter(path, self._writer.state)
        for name, held in self._writer.arrays.items():
            array = writer.array(name, held.dtype, held.width, held.chunk_rows)
            array.cell_type = held.cell_type
            array.append(held.values())
        writer.finish()
        stores.mark_complete(path, "dataset", self._root)
