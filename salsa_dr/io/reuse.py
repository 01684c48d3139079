"""Reusing the fingerprints of an earlier release, and counting what has changed since."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.workplace import Workplace
from salsa_dr.io.readers.batches import Batch
from salsa_dr.storage import paths
from salsa_dr.storage.chunks import CHUNK_ROWS, ChunkedArray
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.feature_specs import (
    FeatureSpec,
    parent_rule,
    recipe,
    require_like,
    settings_of,
)
from salsa_dr.storage.records import Records, StoredColumn
from salsa_dr.storage.rows import arrays_of

_FEWEST_SEGMENTS = 32  # of a large dataset
_FEWEST_CHUNKS = 8  # in a segment
_MIX = np.uint64(0x9E3779B97F4A7C15)


def _hash(text: pa.Array) -> np.ndarray:
    from pandas.util import hash_array

    return np.asarray(hash_array(text.to_numpy(zero_copy_only=False), categorize=False))


def structure_digests(batch: Batch) -> np.ndarray:
    """Hash each structure's text, but for a mol block's header, which holds the date."""
    if batch.molblocks:
        return _hash(
            pc.replace_substring_regex(batch.structures, r"\A(.*\n){3}", "", max_replacements=1)
        )
    return _hash(batch.structures)


def _keys(ids: pa.Array | None, digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hash what names each record (its id, or else its structure), and the record as a whole."""
    names = digests if ids is None else _hash(ids)
    return names, names * _MIX + digests


def _stored_keys(path: str, rows: range) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the first row and the keys of each chunk among some rows of a dataset."""
    ids, digests = Records(path).ids, ChunkedArray(f"{path}/structures/digest")
    for start in rows[::CHUNK_ROWS]:
        stop = start + CHUNK_ROWS
        text = ids.arrow(start, stop) if isinstance(ids, StoredColumn) else None
        yield start, *_keys(text, digests.read(start, stop))


def _segments(n_rows: int, n_workers: int) -> list[range]:
    """Cut rows into runs of whole chunks, of which all but the last are equally long."""
    n_chunks = -(-n_rows // (CHUNK_ROWS * max(_FEWEST_SEGMENTS, n_workers)))
    step = CHUNK_ROWS * max(_FEWEST_CHUNKS, n_chunks)
    return [range(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def _look_up(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which of `wanted` are among the sorted `keys`, and where those are."""
    order = np.argsort(wanted)  # searching in order stays in the cache
    places = np.empty_like(order)
    places[order] = np.searchsorted(keys, wanted[order]).clip(max=len(keys) - 1)
    found = keys[places] == wanted
    return found, places[found]


def spec_to_make(old: Dataset, like: FeatureSpec | None = None) -> FeatureSpec:
    """Return an earlier release's settings with this installation's recipe.

    The parent rule is that of `like`, if it is given.
    """
    settings = settings_of(old.features)
    if like:
        require_like(settings, old.form == "bits", settings_of(like), old.path)
    return settings | recipe(settings["structures"], like) if "structures" in settings else settings


def _other_recipe(old: FeatureSpec, new: FeatureSpec) -> list[str]:
    """List the reasons why fingerprints of the kind `old` may differ from those of `new`."""
    reasons = []
    if parent_rule(old) != parent_rule(new):
        reasons.append(f"used parent rule {parent_rule(old)}, not {parent_rule(new)}")
    if "rdkit_version" not in old:
        reasons.append("does not record its version of RDKit")
    elif old["rdkit_version"] != new["rdkit_version"]:
        reasons.append(f"used RDKit {old['rdkit_version']}, not {new['rdkit_version']}")
    return reasons


class EarlierRelease:
    """An index of a dataset's records, in files that every worker maps, for input in any order.

    Its fingerprints are offered only if they were made by the recipe of the kind `wanted`. The
    index is built in a local `folder`. Each of its files has one writer.

    Attributes
    ----------
    notes : what the new dataset's summary should say
    """

    def __init__(
        self, dataset: Dataset, wanted: FeatureSpec | None, folder: str, workplace: Workplace
    ) -> None:
        if dataset.structures is None:
            raise InputError(
                f"{dataset.path} was not wholly fingerprinted from structures, so it cannot be "
                "reused. Leave out --reuse."
            )
        reasons = _other_recipe(dataset.features, wanted or spec_to_make(dataset))
        self._reusable = not reasons
        note = f"Every fingerprint was made again: the earlier release {', and '.join(reasons)}."
        self.notes = [note] if reasons else []
        self._dataset, self._folder = dataset, folder
        segments = _segments(len(dataset), workplace.executor.n_workers)
        self._step = len(segments[0])
        with progress.task("Indexing the earlier release", len(dataset)) as task:
            for n_rows in workplace.each(self._copy, segments):
                task.advance(n_rows)
            self._n_names, _ = workplace.each(self._sort, ["names", "records"])

    def find(self, ids: pa.Array | None, digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which records it has with the same id and structure, and their rows in it."""
        if not self._reusable:
            return np.zeros(len(digests), bool), np.empty(0, np.int64)
        found, places = _look_up(self._mapped("records", np.uint64), _keys(ids, digests)[1])
        return found, self._mapped("rows", np.int64)[places]

    def results(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' fingerprints, and whether standardising changed their structures."""
        width = self._dataset.row_bytes
        packed, changed = np.empty((len(rows), width), np.uint8), np.empty(len(rows), bool)
        starts = rows - rows % self._step
        for start in np.unique(starts):
            places = np.flatnonzero(starts == start)
            inside = rows[places] - start
            packed[places] = self._mapped(f"packed.{start}", np.uint8).reshape(-1, width)[inside]
            changed[places] = self._mapped(f"changed.{start}", bool)[inside]
        return packed, changed

    def smiles(self, rows: np.ndarray) -> list[str]:
        assert self._dataset.smiles is not None
        return list(self._dataset.smiles[rows])

    def differences(self, path: str, n_rows: int, workplace: Workplace) -> dict[str, int]:
        """Count the new dataset's rows by what is new about them, and the ids withdrawn.

        This uses up the index.
        """
        segments = _segments(n_rows, workplace.executor.n_workers)
        counts = list(workplace.each(partial(self._compare, path), segments))
        known, unchanged = np.sum(counts, axis=0).tolist()
        (present,) = workplace.each(self._count_present, [segments])
        return {
            **({"reused": unchanged} if self._reusable else {"reused": 0, "remade": unchanged}),
            "added": n_rows - known,
            "changed": known - unchanged,
            "withdrawn": self._n_names - present,
        }

    def _mapped(self, name: str, dtype: type) -> np.ndarray:
        return np.asarray(np.memmap(f"{self._folder}/{name}", dtype, "r"))

    def _copy(self, rows: range) -> int:
        """Write a segment's keys and results, without compression, and return its length."""
        dataset, kinds = self._dataset, ("names", "records", "packed", "changed")
        assert dataset.structures is not None
        with ExitStack() as stack:
            targets = (f"{self._folder}/{kind}.{rows.start}" for kind in kinds)
            files = [stack.enter_context(paths.writing(path)) for path in targets]
            for start, names, records in _stored_keys(dataset.path, rows):
                span = start, start + CHUNK_ROWS
                results = arrays_of(dataset.read(*span))[0], dataset.structures[0].read(*span)
                for file, values in zip(files, (names, records, *results), strict=True):
                    file.write(values.tobytes())
        return len(rows)

    def _sort(self, kind: str) -> int:
        """Join and sort the segments' "names" or "records", and return how many are distinct."""
        starts = range(0, len(self._dataset), self._step)
        keys = np.concatenate([self._mapped(f"{kind}.{start}", np.uint64) for start in starts])
        if kind == "records":
            paths.write_bytes(f"{self._folder}/rows", np.argsort(keys).data)
        keys.sort()
        paths.write_bytes(f"{self._folder}/{kind}", keys.data)
        return 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))

    def _compare(self, path: str, rows: range) -> tuple[int, int]:
        """Count the new rows whose ids it has, and those unchanged. Save which ids those are."""
        old_names, old_records = (self._mapped(kind, np.uint64) for kind in ("names", "records"))
        present, unchanged = [], 0
        for _, names, records in _stored_keys(path, rows):
            present.append(_look_up(old_names, names)[1])
            unchanged += int(_look_up(old_records, records)[0].sum())
        places = np.concatenate(present)
        paths.write_bytes(f"{self._folder}/present.{rows.start}", places.tobytes())
        return len(places), unchanged

    def _count_present(self, segments: list[range]) -> int:
        present = np.zeros(len(self._dataset), bool)
        for rows in segments:
            present[np.fromfile(f"{self._folder}/present.{rows.start}", np.int64)] = True
        for name in os.listdir(self._folder):  # giving back their pages is work, too
            os.remove(f"{self._folder}/{name}")
        return int(np.count_nonzero(present))
