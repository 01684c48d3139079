"""Reusing the fingerprints of an earlier release, and counting what has changed since."""

import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.io.readers.batches import Batch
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


def _stored_keys(path: str) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    ids, digests = Records(path).ids, ChunkedArray(f"{path}/structures/digest")
    for start in range(0, len(ids), CHUNK_ROWS):
        stop = start + CHUNK_ROWS
        text = ids.arrow(start, stop) if isinstance(ids, StoredColumn) else None
        yield slice(start, stop), *_keys(text, digests.read(start, stop))


def _look_up(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which of `wanted` are among the sorted `keys`, and where those are."""
    order = np.argsort(wanted)  # searching in order stays in the cache
    places = np.empty_like(order)
    places[order] = np.searchsorted(keys, wanted[order]).clip(max=len(keys) - 1)
    found = keys[places] == wanted
    return found, places[found]


def _on_disk(shape: int | tuple[int, int], dtype: type) -> np.ndarray:
    with tempfile.TemporaryFile() as file:  # the mapping outlives the handle
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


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
    """An index of a dataset's records, in temporary files, so that any order of input is quick.

    Its fingerprints are offered only if they were made by the recipe of the kind `wanted`.

    Attributes
    ----------
    notes : what the new dataset's summary should say
    """

    def __init__(self, dataset: Dataset, wanted: FeatureSpec | None = None) -> None:
        if dataset.structures is None:
            raise InputError(
                f"{dataset.path} was not wholly fingerprinted from structures, so it cannot be "
                "reused. Leave out --reuse."
            )
        reasons = _other_recipe(dataset.features, wanted or spec_to_make(dataset))
        self._reusable = not reasons
        note = f"Every fingerprint was made again: the earlier release {', and '.join(reasons)}."
        self.notes = [note] if reasons else []
        self._dataset, n_rows = dataset, len(dataset)
        self._names, self._records = _on_disk(n_rows, np.uint64), _on_disk(n_rows, np.uint64)
        self._packed = _on_disk((n_rows, dataset.row_bytes), np.uint8)
        self._changed, self._rows = _on_disk(n_rows, bool), _on_disk(n_rows, np.int64)
        changed, _ = dataset.structures
        for rows, names, records in _stored_keys(dataset.path):
            self._names[rows], self._records[rows] = names, records
            self._packed[rows] = arrays_of(dataset.read(rows.start, rows.stop))[0]
            self._changed[rows] = changed.read(rows.start, rows.stop)
        self._rows[:] = np.argsort(self._records)
        self._records.sort()
        self._names.sort()

    def find(self, ids: pa.Array | None, digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which records it has with the same id and structure, and their rows in it."""
        if not self._reusable:
            return np.zeros(len(digests), bool), np.empty(0, np.int64)
        found, places = _look_up(self._records, _keys(ids, digests)[1])
        return found, self._rows[places]

    def results(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' fingerprints, and whether standardising changed their structures."""
        return self._packed[rows], self._changed[rows]

    def smiles(self, rows: np.ndarray) -> list[str]:
        assert self._dataset.smiles is not None
        return list(self._dataset.smiles[rows])

    def differences(self, path: str) -> dict[str, int]:
        """Count the rows of the new dataset by what is new about them, and the ids withdrawn."""
        total = unchanged = known = 0
        present = _on_disk(len(self._names), bool)
        for _, names, records in _stored_keys(path):
            found, places = _look_up(self._names, names)
            present[places] = True
            total, known = total + len(names), known + int(found.sum())
            unchanged += int(_look_up(self._records, records)[0].sum())
        distinct = 1 + np.count_nonzero(self._names[1:] != self._names[:-1])
        return {
            **({"reused": unchanged} if self._reusable else {"reused": 0, "remade": unchanged}),
            "added": total - known,
            "changed": known - unchanged,
            "withdrawn": int(distinct - np.count_nonzero(present)),
        }
