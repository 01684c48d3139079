"""Writing a dataset from batches in input order. The result does not depend on their sizes."""

import io
import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from salsa_dr.io.readers.batches import Batch
from salsa_dr.storage import paths, stores
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.chunks import CHUNK_ROWS, TEXT, Appender
from salsa_dr.storage.listing import hash_json
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.records import write_row_numbers
from salsa_dr.storage.rows import Bits, Block, to_dense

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
    files : the records read and rejected in each input so far
    columns : the array of each kept column, in order
    reasons : the commonest reasons for rejection, with their counts
    """

    form: str | None = None
    dtype: str = "uint8"
    verdicts: dict[str, bool] = field(default_factory=dict)
    kind: dict[str, Any] = field(default_factory=dict)
    layout: dict[str, Any] = field(default_factory=dict)
    read: int = 0
    kept: int = 0
    changed: int = 0
    files: list[dict[str, int]] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)


class DatasetWriter:
    """Appends whole chunks to a store. `save` and `load` carry the rest across a kill."""

    def __init__(self, path: str, tally: WriterState | None = None) -> None:
        self.path, self.tally = path, tally or WriterState()
        self._arrays: dict[str, Appender] = {}
        self._skipped: list[int] = []

    def append(self, batch: Batch) -> None:
        tally = self.tally
        if not tally.read:
            tally.kind, tally.layout = batch.kind, batch.layout
        while batch.file >= len(tally.files):
            tally.files.append({"read": 0, "rejected": 0})
        n_read = len(batch)
        kept = np.arange(n_read)
        tally.files[-1]["read"] += n_read
        tally.files[-1]["rejected"] += len(batch.rejected)
        if batch.rejected:
            self._append_rejections(batch)
            kept = np.delete(kept, [*batch.rejected])
            batch = batch.take(kept)
        assert batch.rows is not None
        if len(kept):
            self._append_features(batch.rows)
        self._append_records(batch, tally.read + kept)
        tally.read += n_read
        tally.kept += len(kept)

    def finish(self) -> dict[str, Any]:
        """Write everything but the root, and return the description that belongs there."""
        tally, arrays = self.tally, self._arrays
        described: dict[tuple, bytes] = {}
        for array in arrays.values():
            array.finish(described)
        if "ids" not in arrays:
            write_row_numbers(self.path, tally.kept, np.array(self._skipped))
        types = [(name, arrays[array].cell_type) for name, array in tally.columns.items()]
        for group in {name.split("/")[0] for name in arrays if "/" in name}:
            stores.write_group(f"{self.path}/{group}", {group: types} if group == "columns" else {})
        features = tally.kind
        if features["kind"] == "numbers":
            features = features | {"binary": tally.form == "bits"}
        if tally.form == "sparse":
            chunk_rows, row_bytes = (
                CHUNK_ROWS,
                8 + 12 * arrays["features/data"].length // tally.kept,
            )
        else:
            chunk_rows, row_bytes = arrays["features"].chunk_rows, self._row_bytes()
        digests = {name: array.digest for name, array in arrays.items()}
        return {
            "shape": [tally.kept, features["n_features"]],
            "form": tally.form,
            "row_bytes": row_bytes,
            "chunk_rows": chunk_rows,
            "features": features,
            "identity": hash_json([features, tally.kept, [*tally.columns], digests]),
        }

    def save(self, path: str) -> None:
        states = {name: array.state() for name, array in self._arrays.items()}
        about = [asdict(self.tally), {name: state for name, (state, _) in states.items()}]
        pending = [values for _, values in states.values()]
        text = np.frombuffer(json.dumps(about).encode(), np.uint8)
        with paths.writing(path) as file:
            np.savez(file, *pending, about=text, skipped=np.array(self._skipped, np.int64))

    def load(self, path: str) -> None:
        saved = np.load(io.BytesIO(paths.read_bytes(path)))
        tally, states = json.loads(saved["about"].tobytes())
        self.tally, self._skipped = WriterState(**tally), saved["skipped"].tolist()
        for number, (name, state) in enumerate(states.items()):
            self._array(name, state["dtype"]).restore(state, saved[f"arr_{number}"])

    def _array(self, name: str, dtype: str, *layout: Any) -> Appender:
        if name not in self._arrays:
            self._arrays[name] = Appender(f"{self.path}/{name}", dtype, *layout)
        return self._arrays[name]

    def _row_bytes(self) -> int:
        width = self.tally.kind["n_features"]
        size = np.dtype(self.tally.dtype).itemsize
        return -(-width // 8) if self.tally.form == "bits" else width * size

    def _append_features(self, rows: Block) -> None:
        tally = self.tally
        if tally.form in (None, "bits"):
            rows = pack_if_binary(rows)
        form, dtype = _form_of(rows)
        if tally.form is None:
            tally.form, tally.dtype = form, dtype
        elif (tally.form == "bits" and form != "bits") or not np.can_cast(dtype, tally.dtype):
            form = form if tally.form == "bits" else tally.form
            raise TooNarrow(form, np.result_type(dtype, tally.dtype).name)
        if tally.form == "sparse":
            matrix = sparse.csr_array(rows.toarray() if isinstance(rows, Bits) else rows)
            data = self._array("features/data", tally.dtype, None, _SPARSE_CHUNK)
            ends = matrix.indptr[1:].astype(np.int64) + data.length
            index_type = "int32" if matrix.shape[1] < 2**31 else "int64"
            self._array("features/row_ends", "int64").append(ends)
            self._array("features/indices", index_type, None, _SPARSE_CHUNK).append(matrix.indices)
            data.append(matrix.data)
            return
        values = rows.packed if isinstance(rows, Bits) and tally.form == "bits" else to_dense(rows)
        fitting = max(1, _CHUNK_BYTES // self._row_bytes())
        chunk_rows = min(CHUNK_ROWS, 1 << fitting.bit_length() - 1)
        self._array("features", tally.dtype, values.shape[1], chunk_rows).append(values)

    def _append_records(self, batch: Batch, numbers: np.ndarray) -> None:
        """Append text. A column that some files or SDF records lack is empty for their rows."""
        tally = self.tally
        if batch.ids is not None and "ids" not in self._arrays:
            earlier = np.delete(np.arange(tally.read), [n for n in self._skipped if n < tally.read])
            self._array("ids", TEXT).append(as_text(pa.array(earlier)))
        if "ids" in self._arrays:
            self._arrays["ids"].append(
                as_text(pa.array(numbers)) if batch.ids is None else batch.ids
            )
        for name in [name for name in batch.columns if name not in tally.columns]:
            tally.columns[name] = f"columns/{len(tally.columns)}"
            self._array(tally.columns[name], TEXT).cell_type = "integer"
        texts = {array: batch.columns.get(name) for name, array in tally.columns.items()}
        texts["smiles"] = batch.smiles
        for name, cells in texts.items():
            if cells is not None or name in self._arrays:
                array = self._array(name, TEXT)
                while array.length < tally.kept:
                    array.append(pa.repeat("", min(CHUNK_ROWS, tally.kept - array.length)))
                array.append(pa.repeat("", len(batch)) if cells is None else cells)
        if batch.changed is not None and batch.digests is not None:
            self._array("structures/changed", "bool").append(batch.changed)
            self._array("structures/digest", "uint64").append(batch.digests)
            tally.changed += int(batch.changed.sum())

    def _append_rejections(self, batch: Batch) -> None:
        indices = sorted(batch.rejected)
        reasons = [batch.rejected[index] for index in indices]
        records = np.array(indices) + self.tally.read
        self._skipped += records.tolist()
        self._array("rejections/record", "int64").append(records)
        self._array("rejections/reason", TEXT).append(pa.array(reasons))
        ids = as_text(pa.array(records)) if batch.ids is None else batch.ids.take(indices)
        self._array("rejections/id", TEXT).append(ids)
        smiles = pa.repeat("", len(indices)) if batch.smiles is None else batch.smiles.take(indices)
        self._array("rejections/smiles", TEXT).append(smiles)
        for reason in map(_general, reasons):
            if reason in self.tally.reasons or len(self.tally.reasons) < 50:
                self.tally.reasons[reason] = self.tally.reasons.get(reason, 0) + 1


def _general(reason: str) -> str:
    """Leave out which atoms RDKit's message is about."""
    known = {"valence": "impossible valence", "kekulize": "cannot be kekulised"}
    return next((text for word, text in known.items() if word in reason), reason)


def _form_of(rows: Block) -> tuple[str, str]:
    if isinstance(rows, Bits):
        return "bits", "uint8"
    dtype = {"float16": "float32", "float128": "float64", "bool": "uint8"}
    form = "dense" if isinstance(rows, np.ndarray) else "sparse"
    return form, dtype.get(rows.dtype.name, rows.dtype.name)
