"""A worker's share of the second pass: whole chunks, written from the parts that they lie in."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from salsa_dr.errors import StoreError
from salsa_dr.execution.workplace import Permit
from salsa_dr.io import repeats
from salsa_dr.io.accounts import Part
from salsa_dr.io.dataset_layout import REJECTIONS, SPARSE_CHUNK, VALUE_ARRAYS, DatasetLayout
from salsa_dr.io.parts import load_part
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.repeats import RepeatCounter
from salsa_dr.storage import paths
from salsa_dr.storage.bundles import Bundle, Bundles
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.chunks import Appender
from salsa_dr.storage.records import RecordNumbers
from salsa_dr.storage.rows import Bits, Block, to_dense

_UNPACKED_ROWS = 1024


class WorkLost(StoreError):
    """A work file is missing or damaged, as after a crash of its machine."""


class Offsets(NamedTuple):
    """The records, rows and sparse values before a part."""

    record: int
    row: int
    value: int


@dataclass(frozen=True)
class Share:
    """Some `rows` of a dataset and some of its sparse `values`, both in whole chunks.

    Attributes
    ----------
    parts, offsets : the parts that hold them, and what comes before each
    n_own : how many of those are this share's to list the rejections of; the rest are the next's
    n_shared : how many of those an earlier share also reads
    """

    name: str
    rows: range
    values: range
    parts: list[str]
    offsets: list[Offsets]
    n_own: int
    n_shared: int


class Written(NamedTuple):
    """A run of an array's chunks: their checksums in hexadecimal, and their type of cell.

    It has the `values` if the dataset is kept in memory.
    """

    checksums: str
    cell_type: str
    values: np.ndarray | pa.Array | None = None

    @classmethod
    def of(cls, array: Appender) -> "Written":
        array.close()
        return cls(array.checksums.hex(), array.cell_type, None if array.path else array.values())


def cut_into_shares(parts: list[Part], step: int, prefix: str) -> list[Share]:
    """Give each share `step` rows, and the chunks of values that begin in its own parts."""
    sizes = np.array([(0, 0, 0), *((p.read, p.kept, p.n_values or 0) for p in parts)])
    offsets = np.cumsum(sizes, axis=0)
    (_, n_rows, n_values), (_, row_starts, value_starts) = offsets[-1], offsets.T
    row_cuts = np.append(np.arange(0, n_rows, step), n_rows)
    firsts = np.searchsorted(row_starts, row_cuts, "right") - 1
    firsts[0] = 0
    value_cuts = np.minimum(-(-value_starts[firsts] // SPARSE_CHUNK) * SPARSE_CHUNK, n_values)
    reaches = firsts, row_starts.searchsorted(row_cuts), value_starts.searchsorted(value_cuts)
    stops = np.maximum.reduce(reaches)  # of the share that ends at each cut
    return [
        Share(
            f"{prefix}/{n}",
            rows=range(row_cuts[n], row_cuts[n + 1]),
            values=range(value_cuts[n], value_cuts[n + 1]),
            parts=[part.name for part in parts[firsts[n] : stops[n + 1]]],
            offsets=[Offsets(*one) for one in offsets[firsts[n] : stops[n + 1]].tolist()],
            n_own=int(firsts[n + 1] - firsts[n]),
            n_shared=int(stops[n] - firsts[n]),
        )
        for n in range(len(row_cuts) - 1)
    ]


def count_values(bundles: Bundles, part: Part) -> Part:
    """Say how many values a part's rows hold once they are made sparse."""
    batch = _loaded(bundles, part.name)
    return part._replace(n_values=_as_sparse(batch.take(batch.kept()).rows).nnz)


@dataclass(frozen=True)
class ShareWriter:
    """Writes any share of one dataset, and counts the repeats in the arrays that are `counted`.

    On workers it has a `permit`. It then stops when it loses that, and flushes its own chunks.
    """

    layout: DatasetLayout
    bundles: Bundles
    permit: Permit | None
    counted: dict[str, str]

    def write(self, share: Share) -> dict[str, Written]:
        """Write a share unless that is done. Its rejections and hashes are saved for `conclude`."""
        if saved := self.bundles.load(share.name):
            return {name: Written(*one) for name, one in saved.about["written"].items()}
        arrays = {
            name: self.layout.appender(name, _span(share, name).start)
            for name in self.layout.dtypes
        }
        step = repeats.sampling_step(self.layout.n_rows)
        counters = {name: RepeatCounter(step) for name in self.counted}
        rejections = []
        for number, (part, before) in enumerate(zip(share.parts, share.offsets, strict=True)):
            if self.permit:
                self.permit.require()
            batch = _loaded(self.bundles, part)
            if batch.rejected and number < share.n_own:
                rejections.append(_rejections(batch, before))
            for name, values in self._contents(batch, before):
                span = _span(share, name)
                first = before.value if name in VALUE_ARRAYS else before.row
                values = values[max(0, span.start - first) : max(0, span.stop - first)]
                arrays[name].append(values)
                if name in counters:
                    counters[name].add(values)
        written = {name: Written.of(array) for name, array in arrays.items()}
        if self.permit:
            files = [file for array in arrays.values() for file in array.files]
            paths.flush_all({*files, *map(posixpath.dirname, files)})
        self.bundles.save(share.name, _leftovers(written, counters, rejections))
        for part in share.parts[share.n_shared : share.n_own]:
            self.bundles.remove(part)
        return written

    def conclude(self, shares: list[str]) -> tuple[dict[str, Written], dict[str, int]]:
        """Write the rejections of all shares, and return the counts of repeats as well."""
        layout = self.layout
        arrays = {name: layout.appender(name) for name in REJECTIONS if layout.n_rejected}
        counters = {
            name: RepeatCounter(repeats.sampling_step(layout.n_rows)) for name in self.counted
        }
        skipped = [np.empty(0, np.int64)]
        for share in shares:
            if (saved := self.bundles.load(share)) is None:
                raise WorkLost(_lost(self.bundles, share))
            for name, counter in counters.items():
                counter.merge(saved.about["within"][name], saved.arrays[name])
            if saved.text:
                skipped.append(saved.arrays["rejections/record"])
                for name, array in arrays.items():
                    array.append(saved.text.get(name, skipped[-1]))
        if layout.path and "ids" not in layout.dtypes:
            RecordNumbers(layout.n_rows, np.concatenate(skipped)).write(f"{layout.path}/ids")
        counts = {self.counted[name]: counter.total() for name, counter in counters.items()}
        return {name: Written.of(array) for name, array in arrays.items()}, counts

    def _contents(
        self, batch: Batch, before: Offsets
    ) -> Iterator[tuple[str, np.ndarray | pa.Array]]:
        """Yield what a part adds to each array. A column that it lacks is empty for its rows."""
        layout, kept = self.layout, batch.kept()
        if not len(kept):
            return
        batch = batch.take(kept) if batch.rejected else batch
        if layout.form == "sparse":
            matrix = _as_sparse(batch.rows)
            yield "features/row_ends", matrix.indptr[1:].astype(np.int64) + before.value
            yield "features/indices", matrix.indices
            yield "features/data", matrix.data
        elif layout.form == "bits":
            yield "features", batch.rows.packed  # type: ignore[union-attr]
        else:
            yield "features", to_dense(batch.rows)
        if "ids" in layout.dtypes:
            yield "ids", _ids(batch.ids, before.record + kept)
        texts = {array: batch.columns.get(name) for name, array in layout.columns.items()}
        texts |= {"smiles": batch.smiles} if "smiles" in layout.dtypes else {}
        for name, cells in texts.items():
            yield name, pa.repeat("", len(kept)) if cells is None else cells
        if "structures/digest" in layout.dtypes:
            yield "structures/changed", batch.changed
            yield "structures/digest", batch.digests


def _span(share: Share, name: str) -> range:
    return share.values if name in VALUE_ARRAYS else share.rows


def _loaded(bundles: Bundles, name: str) -> Batch:
    if (batch := load_part(bundles, name)) is None:
        raise WorkLost(_lost(bundles, name))
    return batch


def _lost(bundles: Bundles, name: str) -> str:
    return f"The work file {bundles.folder}/{name} is missing or damaged. Run the command again."


def _as_sparse(rows: Block) -> sparse.csr_array:
    if not isinstance(rows, Bits):
        return sparse.csr_array(rows)
    starts = range(0, max(1, rows.shape[0]), _UNPACKED_ROWS)
    pieces = [sparse.csr_array(rows[n : n + _UNPACKED_ROWS].toarray()) for n in starts]
    return sparse.vstack(pieces, format="csr")


def _ids(ids: pa.Array | None, records: np.ndarray) -> pa.Array:
    return as_text(pa.array(records)) if ids is None else ids


def _rejections(batch: Batch, before: Offsets) -> pa.RecordBatch:
    indices = np.sort([*batch.rejected])
    records = before.record + indices
    rejected = replace(batch, columns={}).take(indices)
    reasons = pa.array([batch.rejected[index] for index in indices])
    smiles = pa.repeat("", len(indices)) if rejected.smiles is None else rejected.smiles
    return pa.record_batch([records, reasons, _ids(rejected.ids, records), smiles], REJECTIONS)


def _leftovers(
    written: dict[str, Written],
    counters: dict[str, RepeatCounter],
    rejections: list[pa.RecordBatch],
) -> Bundle:
    """Return what shows that a share is written, with what `conclude` needs of it."""
    arrays = {name: counter.sample() for name, counter in counters.items()}
    within = {name: counter.within for name, counter in counters.items()}
    bundle = Bundle({"written": written, "within": within}, arrays)
    if rejections:
        records, *texts = pa.concat_batches(rejections).columns
        arrays["rejections/record"] = records.to_numpy()
        bundle.text = dict(zip(REJECTIONS[1:], texts, strict=True))
    return bundle
