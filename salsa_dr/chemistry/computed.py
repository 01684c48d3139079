"""Columns that follow from the rows' SMILES. They are computed for the rows asked, and cached.

The cache knows a block of rows by its SMILES alone, so it is never stale, and a copy of a store
shares it with the original.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from salsa_dr import __version__, progress
from salsa_dr.chemistry import referee
from salsa_dr.chemistry.properties import PROPERTIES, compute_properties
from salsa_dr.execution.executor import Executor
from salsa_dr.storage.cache import CacheEntry
from salsa_dr.storage.chunks import CHUNK_ROWS, encode_text
from salsa_dr.storage.feature_specs import installed_rdkit
from salsa_dr.storage.records import Column

Result = TypeVar("Result")
# Given some SMILES and the names of some columns, returns those columns.
Compute: TypeAlias = Callable[[list[str], list[str]], dict[str, pa.Array]]

_FEWEST_BLOCK_ROWS = 256
_ENOUGH_BLOCKS = 64


def block_rows(n_rows: int) -> int:
    """Return how many rows are computed and cached together. Few rows still make many blocks."""
    power_of_two = 1 << (n_rows // _ENOUGH_BLOCKS).bit_length()
    return min(max(power_of_two, _FEWEST_BLOCK_ROWS), CHUNK_ROWS)


@dataclass(frozen=True)
class StructureBlock:
    """The SMILES of one block of rows."""

    smiles: pa.Array

    def columns(
        self, names: Sequence[str], places: np.ndarray, compute: Compute = compute_properties
    ) -> dict[str, pa.Array]:
        """Return the named columns at some places. Only what the cache lacks is computed."""
        known = {name: self._known(name) for name in names}
        lacking = {name: np.setdiff1d(places, known[name]["place"]) for name in names}
        wanted = [name for name in names if len(lacking[name]) or not known[name].num_rows]
        if wanted:
            new = np.unique(np.concatenate([lacking[name] for name in wanted]))
            distinct = self.smiles.take(new).dictionary_encode()
            for name, values in compute(distinct.dictionary.to_pylist(), wanted).items():
                table = pa.table({"place": new, "value": values.take(distinct.indices)})
                known[name] = _merged(known[name], table)
                self._entry(name).write(known[name])
        return {name: _values_at(known[name], places) for name in names}

    def column(self, name: str) -> pa.Array:
        """Return one of the `PROPERTIES` of all the block's rows."""
        return self.columns([name], np.arange(len(self.smiles)))[name]

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(encode_text(self.smiles).data).hexdigest()

    def _entry(self, name: str) -> CacheEntry:
        toolkits = installed_rdkit(), referee.is_trusted(), __version__
        return CacheEntry("columns", (self._digest, *toolkits), name)

    def _known(self, name: str) -> pa.Table:
        """Return the places whose values are cached, in order, and those values."""
        table = self._entry(name).read()
        return table or pa.table({"place": np.empty(0, np.int64), "value": pa.nulls(0)})


def _merged(known: pa.Table, new: pa.Table) -> pa.Table:
    both = pa.concat_tables([known, new], promote_options="default").combine_chunks()
    return both.take(np.unique(both["place"], return_index=True)[1])


def _values_at(known: pa.Table, places: np.ndarray) -> pa.Array:
    return known["value"].combine_chunks().take(np.searchsorted(known["place"], places))


class ComputedColumn(Column):
    """One of the `PROPERTIES` of each row's structure. It is computed by whoever reads it."""

    def __init__(self, smiles: Column, name: str) -> None:
        self.smiles, self.name, self.type = smiles, name, PROPERTIES[name]

    def __len__(self) -> int:
        return len(self.smiles)

    @property
    def paths(self) -> list[str]:
        return self.smiles.paths

    def arrow(self, start: int, stop: int) -> pa.Array:
        return self.at(np.arange(start, min(stop, len(self))))

    def at(self, rows: np.ndarray) -> pa.Array:
        """Return the values of some rows, whose numbers are sorted."""
        names, groups = [self.name], _groups(self, rows)
        parts = [block_at(self.smiles, start).columns(names, places) for start, places in groups]
        return _joined(parts, names)[self.name]


def properties_at(
    executor: Executor, smiles: Column, names: Sequence[str], rows: np.ndarray
) -> dict[str, pa.Array]:
    """Have the workers compute some properties of some rows, whose numbers are sorted."""
    title = f"Computing {', '.join(names)}"
    parts = map_blocks(executor, partial(_properties, names), smiles, rows, title)
    return _joined(list(parts), names)


def map_blocks(
    executor: Executor,
    function: Callable[[StructureBlock, np.ndarray], Result],
    smiles: Column,
    rows: np.ndarray,
    title: str,
) -> Iterator[Result]:
    """Yield `function(block, places)` for each block that has some of the sorted `rows`.

    The workers are sent the SMILES, since they may not see the store: that costs little beside
    RDKit's work.
    """
    groups = _groups(smiles, rows)
    items = ((block_at(smiles, start), places) for start, places in groups)
    with progress.task(title, len(rows)) as task:
        results = executor.map(partial(_apply, function), items)
        for result, (_, places) in zip(results, groups, strict=True):
            yield result
            task.advance(len(places))


def _groups(column: Column, rows: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Return the first row of each block that has some of the sorted `rows`, and their places."""
    size = block_rows(len(column))
    groups = np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1)
    return [(int(one[0]) // size * size, one % size) for one in groups if len(one)]


def block_at(smiles: Column, start: int) -> StructureBlock:
    """Read the block that begins at row `start`."""
    cells = smiles.arrow(start, start + block_rows(len(smiles)))
    return StructureBlock(pa.concat_arrays([cells]))  # a slice would be pickled with its whole


def _apply(
    function: Callable[[StructureBlock, np.ndarray], Result],
    item: tuple[StructureBlock, np.ndarray],
) -> Result:
    return function(*item)


def _properties(
    names: Sequence[str], block: StructureBlock, places: np.ndarray
) -> dict[str, pa.Array]:
    return block.columns(names, places)


def _joined(parts: list[dict[str, pa.Array]], names: Sequence[str]) -> dict[str, pa.Array]:
    parts = parts or [compute_properties([], names)]
    return {name: pa.concat_arrays([part[name] for part in parts]) for name in names}
