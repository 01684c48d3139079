"""Chosen rows of a map as tables: their ids, SMILES, coordinates and columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import starmap
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.analysis.arguments import MapLike, Tables, on_driver
from salsa_dr.analysis.maps.columns import ArrayColumn, cells_at
from salsa_dr.analysis.maps.map_rows import MapRows, named_columns, spans
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.maps.row_sources import coordinates_of
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.readers.names import SOURCE_ROW
from salsa_dr.io.types import RowsLike
from salsa_dr.storage.maps import PIECE_ROWS
from salsa_dr.storage.records import Column, MemoryColumn
from salsa_dr.storage.rows import Block, RowSource, to_dense
from salsa_dr.storage.subsets import subset
from salsa_dr.storage.types import FeatureSpec

MOST_FEATURE_COLUMNS = 4096
_SHORTEST_BIT_STRING = 24  # that a reader takes for a fingerprint
_PIECE_BYTES = 16 << 20


def to_frame(
    model: MapLike, data: RowsLike | None = None, *, annotate: Tables = None, on: str | None = None
) -> pd.DataFrame:
    """Return every row on a map. For rows that are too many to hold, use `select` with `out`.

    Parameters
    ----------
    model : estimator, path, array-like or DataFrame
        A fitted estimator, the path of a map or of placed rows, or another tool's coordinates.
    data : rows, default=None
        Rows to place, in any form that `transform` takes. By default, the map's own.
    annotate : path, DataFrame or list, default=None
        Tables whose columns are joined to the rows.
    on : str, default=None
        Those tables' column of keys. By default, the one that looks like ids.

    Returns
    -------
    DataFrame
        Each row's id, SMILES, coordinates and other columns.

    Examples
    --------
    >>> from salsa_dr import PCA
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> list(to_frame(PCA(2).fit(X)))
    ['id', 'x', 'y']
    """
    placed = partial(open_map_rows, model, data, annotate=annotate, on=on)
    return on_driver(lambda executor: Selection(placed()).to_frame(executor, for_fit=False), data)


@dataclass(frozen=True)
class Selection:
    """The numbers of some `rows` (None for all), and the `values` that they were chosen by.

    `computed` names the computed columns that their tables have.
    """

    placed: MapRows
    rows: np.ndarray | None = None
    values: dict[str, np.ndarray] = field(default_factory=dict)
    computed: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.placed if self.rows is None else self.rows)

    def numbers(self, start: int, stop: int) -> np.ndarray:
        """Return the numbers on the map of a range of these rows."""
        return np.arange(start, stop) if self.rows is None else self.rows[start:stop]

    def taking(self, places: np.ndarray, **further: np.ndarray) -> Self:
        """Return some of these rows, in that order, perhaps with a `further` value for each."""
        values = {name: one[places] for name, one in self.values.items()} | further
        return replace(self, rows=places if self.rows is None else self.rows[places], values=values)

    def sorted(self) -> Self:
        return self if self.rows is None else self.taking(np.argsort(self.rows, kind="stable"))

    @cached_property
    def features(self) -> RowSource | None:
        return self.placed.open_features("") if self.placed.has_features else None

    def pieces(
        self, executor: Executor, with_features: bool, first: int = 0
    ) -> Iterator[tuple[np.ndarray, pa.Table, Block | None]]:
        """Yield the rows' numbers, their table and their features, from row `first` on."""
        placed = self.placed
        placed.require_whole("Listing rows")
        features = self.features if with_features else None
        leading = {"id": placed.ids} | ({"smiles": placed.smiles} if placed.smiles else {})
        others = {name: one for name, one in placed.columns.items() if name not in leading}
        # The user's own columns keep their names, and ours are then called map_x and the like.
        taken = {*others, *named_columns(features.features if features else None)}
        names = [f"map_{axis}" for axis in placed.axes] if taken & {*placed.axes} else placed.axes
        for name in self.values:
            if isinstance(others.get(name), ArrayColumn):  # the method's own values of that name
                del others[name]
            names.append(f"map_{name}" if name in others else name)

        size = PIECE_ROWS
        if features:
            size = min(size, max(1, _PIECE_BYTES // features.row_bytes))
        ranges = spans(len(self), size, first) or [(first, first)]
        columns, coordinates = leading | others, coordinates_of(placed)
        # What is in memory would travel with each piece, so it is not sent to other machines.
        held = coordinates.in_memory or (features is not None and features.in_memory)
        held |= any(isinstance(one, MemoryColumn) for one in columns.values())
        readers = executor.on_driver if held or placed.only_on_driver else executor
        read = partial(_read, columns, coordinates, features)
        parts = readers.map(read, starmap(self.numbers, ranges))
        with progress.task("Gathering the rows", len(self) - first) as task:
            for (start, stop), (cells, points, block) in zip(ranges, parts, strict=True):
                ours = [
                    *points.T.astype(np.float32),
                    *(v[start:stop] for v in self.values.values()),
                ]
                table = {name: cells[name] for name in leading}
                for name, values in zip(names, ours, strict=True):
                    table[name] = pa.array(values, from_pandas=True)
                rows = self.numbers(start, stop)
                computed = placed.take(rows, self.computed)
                table |= zip(self.computed, computed.columns, strict=True)
                yield rows, pa.table(table | cells), block
                task.advance(len(points))

    def tables(self, executor: Executor, for_fit: bool = True) -> Iterator[pa.Table]:
        """Yield the table in parts. `for_fit` adds the features, unless SMILES stand for them."""
        if not for_fit or self.placed.smiles:
            yield from (table for _, table, _ in self.pieces(executor, False))
            return
        spec = (self.features.features if self.features else None) or {}
        bits = spec.get("kind") == "fingerprint" and spec["n_features"] >= _SHORTEST_BIT_STRING
        narrow = self.features is not None and self.features.shape[1] <= MOST_FEATURE_COLUMNS
        for rows, table, block in self.pieces(executor, bits or narrow):
            leading = {} if block is None else _as_columns(to_dense(block), spec, bits)
            leading[SOURCE_ROW] = rows
            rest = {name: table[name] for name in table.column_names if name not in leading}
            yield pa.table({"id": rest["id"], **leading, **rest})

    def to_frame(self, executor: Executor, for_fit: bool = True) -> pd.DataFrame:
        placed = self.placed
        row_bytes = 200 + 8 * len(placed.axes) + 50 * len([*placed.columns, *self.computed])
        if for_fit and not placed.smiles and self.features:
            row_bytes += 16 * min(self.features.shape[1], MOST_FEATURE_COLUMNS)
        what = f"A frame of {len(self):,} rows"
        require_memory(len(self) * row_bytes, what, "Write them with select(out=).")
        frame = pa.concat_tables(self.tables(executor, for_fit)).to_pandas()
        return frame if self.rows is None else frame.set_axis(pd.Index(self.rows))


def _read(
    columns: dict[str, Column], coordinates: RowSource, features: RowSource | None, rows: np.ndarray
) -> tuple[dict[str, pa.Array], np.ndarray, Block | None]:
    """Return the cells, the coordinates and the features of some rows, in the order given."""
    cells = {name: cells_at(column, rows) for name, column in columns.items()}
    rows, order = np.unique(rows, return_inverse=True)
    block = None if features is None else subset(features, rows).read_all()[order]
    return cells, to_dense(subset(coordinates, rows).read_all())[order], block


def _as_columns(values: np.ndarray, spec: FeatureSpec, bits: bool) -> dict[str, object]:
    """Return features as a table holds them: a string of `bits`, or a column for each."""
    if bits:
        digits = np.ascontiguousarray(values + ord("0"), np.uint8).view(f"S{values.shape[1]}")
        return {"fingerprint": pa.array(digits.ravel()).cast(pa.string())}
    names = named_columns(spec) or [f"f{n}" for n in range(values.shape[1])]
    return dict(zip(names, np.ascontiguousarray(values.T), strict=True))
