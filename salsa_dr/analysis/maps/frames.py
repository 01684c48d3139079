"""Rows of a map as tables: their ids, SMILES, coordinates and columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.analysis.arguments import on_driver
from salsa_dr.analysis.maps.columns import ArrayColumn, cells_at
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.maps.subjects import coordinates_of, features_of, has_features
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.readers.names import SOURCE_ROW
from salsa_dr.storage.maps import PIECE_ROWS
from salsa_dr.storage.records import Column, MemoryColumn
from salsa_dr.storage.rows import Block, RowSource, to_dense
from salsa_dr.storage.subsets import subset

MOST_FEATURE_COLUMNS = 4096
_SHORTEST_BIT_STRING = 24  # that a reader takes for a fingerprint
_PIECE_BYTES = 16 << 20


def to_frame(model: Any, data: Any = None, *, annotate: Any = None, on: str | None = None) -> Any:
    """Return a pandas frame of every row on a map: id, SMILES, coordinates and other columns.

    The parameters are as in `select`, which also writes rows that are too many to hold.
    """

    def work(executor: Executor) -> Any:
        placed = open_map_rows(model, data, annotate=annotate, on=on)
        return Selection(placed).to_frame(executor, for_fit=False)

    return on_driver(work, data)


@dataclass(frozen=True)
class Selection:
    """The numbers of some `rows` (None for all), and the `values` that they were chosen by."""

    placed: MapRows
    rows: np.ndarray | None = None
    values: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.placed if self.rows is None else self.rows)

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(len(self)) if self.rows is None else self.rows

    def taking(
        self, places: np.ndarray, name: str | None = None, values: Any = None
    ) -> "Selection":
        """Return some of these rows, in that order, perhaps with a further value for each."""
        kept = {key: one[places] for key, one in self.values.items()} | (
            {name: values} if name else {}
        )
        return replace(self, rows=places if self.rows is None else self.rows[places], values=kept)

    def sorted(self) -> "Selection":
        return self if self.rows is None else self.taking(np.argsort(self.rows, kind="stable"))

    @cached_property
    def features(self) -> RowSource | None:
        return features_of(self.placed, "") if has_features(self.placed) else None

    def pieces(
        self, executor: Executor, with_features: bool, first: int = 0
    ) -> Iterator[tuple[np.ndarray, pa.Table, Block | None]]:
        """Yield the rows' numbers, their table and their features, from row `first` on."""
        self.placed.require_whole("Listing rows")
        placed, features = self.placed, self.features if with_features else None
        columns = {"id": placed.ids} | ({"smiles": placed.smiles} if placed.smiles else {})
        taken = {
            *columns,
            *placed.columns,
            *(((features and features.features) or {}).get("columns") or ()),
        }
        own = [*placed.axes, *self.values]
        prefix = "map_" if taken & {*placed.axes} else ""
        names = [prefix + name if name in placed.axes else name for name in own]
        others = {name: one for name, one in placed.columns.items() if name not in columns}
        for name in set(self.values) & set(others):  # the user's own column keeps its name
            if isinstance(others[name], ArrayColumn):
                del others[name]
            else:
                names[own.index(name)] = f"map_{name}"

        size = (
            min(PIECE_ROWS, max(1, _PIECE_BYTES // features.row_bytes)) if features else PIECE_ROWS
        )
        starts = range(first, len(self), size) or [first]
        spans = [slice(n, min(n + size, len(self))) for n in starts]

        def numbers(span: slice) -> np.ndarray:
            return np.arange(span.start, span.stop) if self.rows is None else self.rows[span]

        read = partial(_read, columns | others, coordinates := coordinates_of(placed), features)
        # What is in memory would travel with each piece, so it is not sent to other machines.
        held = coordinates.in_memory or (features is not None and features.in_memory)
        held |= any(isinstance(one, MemoryColumn) for one in (columns | others).values())
        spread = map if held and executor.engine != "threads" else executor.map
        with progress.task("Gathering the rows", len(self) - first) as task:
            for span, (cells, points, block) in zip(
                spans, spread(read, map(numbers, spans)), strict=True
            ):
                added = [*points.T.astype(np.float32), *(one[span] for one in self.values.values())]
                table = {name: cells[name] for name in columns}
                table |= {
                    name: pa.array(one, from_pandas=True)
                    for name, one in zip(names, added, strict=True)
                }
                yield numbers(span), pa.table(table | cells), block
                task.advance(len(points))

    def tables(self, executor: Executor, for_fit: bool = True) -> Iterator[pa.Table]:
        """Yield the table in parts. `for_fit` adds the features, unless SMILES stand for them."""
        if not for_fit or self.placed.smiles:
            yield from (table for _, table, _ in self.pieces(executor, False))
            return
        source = self.features
        kind = (source and source.features) or {}
        bits = kind.get("kind") == "fingerprint" and kind["n_features"] >= _SHORTEST_BIT_STRING
        fitting = bits or (source is not None and source.shape[1] <= MOST_FEATURE_COLUMNS)
        for rows, table, block in self.pieces(executor, fitting):
            features = {} if block is None else _as_columns(block, kind, bits)
            rest = {
                name: table[name]
                for name in table.column_names
                if name not in (*features, SOURCE_ROW)
            }
            yield pa.table({"id": rest["id"], **features, SOURCE_ROW: rows, **rest})

    def to_frame(self, executor: Executor, for_fit: bool = True) -> Any:
        import pandas as pd

        placed = self.placed
        width = 200 + 8 * len(placed.axes) + 50 * len(placed.columns)
        if for_fit and not placed.smiles and self.features:
            width += 16 * min(self.features.shape[1], MOST_FEATURE_COLUMNS)
        require_memory(
            len(self) * width, f"A frame of {len(self):,} rows", "Write them with select(out=)."
        )
        frame = pa.concat_tables(self.tables(executor, for_fit)).to_pandas()
        return frame if self.rows is None else frame.set_axis(pd.Index(self.rows))


def _read(
    columns: dict[str, Column], coordinates: RowSource, features: RowSource | None, rows: np.ndarray
) -> tuple[dict[str, pa.Array], Any, Block | None]:
    cells = {name: cells_at(column, rows) for name, column in columns.items()}
    rows, order = np.unique(rows, return_inverse=True)
    if not len(rows):
        return cells, np.empty((0, coordinates.shape[1])), features and features.read(0, 1)[:0]
    block = None if features is None else subset(features, rows).read_all()[order]
    return cells, subset(coordinates, rows).read_all()[order], block


def _as_columns(block: Block, kind: dict[str, Any], bits: bool) -> dict[str, Any]:
    values = to_dense(block)
    if bits:
        digits = np.ascontiguousarray(values + ord("0"), np.uint8).view(f"S{values.shape[1]}")
        return {"fingerprint": pa.array(digits.ravel()).cast(pa.string())}
    names = kind.get("columns") or [f"f{n}" for n in range(values.shape[1])]
    return dict(zip(names, np.ascontiguousarray(values.T), strict=True))
