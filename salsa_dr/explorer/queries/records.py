"""Single rows: their ids, structures, places and cells."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.analysis.maps.columns import cells_at
from salsa_dr.chemistry import supervisor
from salsa_dr.chemistry.properties import PROPERTIES, compute_properties
from salsa_dr.execution.selection import current_executor
from salsa_dr.execution.shuffle import grouped
from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.index.layer import Layer
from salsa_dr.explorer.index.plane import by_chunks
from salsa_dr.explorer.messages import Answer
from salsa_dr.explorer.requests import RowsRequest
from salsa_dr.io.values.measurements import class_labels, measure, with_signs

_DRAWN_AT_A_TIME = 25
_COMPUTED_DIGITS = 3  # after the point


def rows(indexed: IndexedMap, request: RowsRequest) -> Answer:
    names = [*map(indexed.column_name, request.columns)]
    found = records(indexed, np.array(request.rows, np.int64), indexed.axes_of(request), names)
    if request.drawings:
        add_drawings(found)
    return {"rows": found}


def records(
    indexed: IndexedMap, rows: np.ndarray, axes: tuple[int, ...], names: Sequence[str]
) -> list[Answer]:
    """Describe some of the page's rows, in the order given, with their cells of some columns."""
    by_row: dict[int, Answer] = {}
    rows_once = np.unique(rows)
    for number, members in grouped(indexed.layer_numbers(rows_once)) if len(rows) else ():
        layer = indexed.layers[number]
        own = _records_of_layer(layer, rows_once[members] - layer.first, axes)
        _add_cells(layer, own, [name for name in names if layer.placed.has_column(name)])
        by_row |= {record["row"]: record | {"layer": number} for record in own}
    return [by_row[row] for row in rows.tolist()]


def _records_of_layer(layer: Layer, rows: np.ndarray, axes: tuple[int, ...]) -> list[Answer]:
    plane, found = layer.plane(axes), []
    entries = np.sort(plane.entries().take(rows)).astype(np.int64)
    with progress.task("Reading the rows", len(rows)) as task:
        for chunk, places in by_chunks(entries):
            x, y = plane.points(chunk)[:, places].tolist()
            fields = {"row": (layer.first + plane.rows(chunk)[places]).tolist(), "x": x, "y": y}
            fields["id"] = plane.texts("ids", chunk, places).to_pylist()
            if layer.placed.smiles:
                fields["smiles"] = plane.texts("smiles", chunk, places).to_pylist()
            found += pa.table(fields).to_pylist()
            task.advance(len(places))
    return found


def _add_cells(layer: Layer, found: list[Answer], names: list[str]) -> None:
    placed = layer.placed
    rows = np.array([record["row"] for record in found]) - layer.first
    properties = [name for name in names if name in placed.computed and name in PROPERTIES]
    cells = property_texts([record["smiles"] for record in found], properties) if properties else {}
    with progress.task("Reading the columns", len(names), "columns") as task:
        for name in names:
            if name not in cells:
                cells[name] = _as_shown(cells_at(placed.qualified(name), rows))
            task.advance()
    for n, record in enumerate(found):
        record["cells"] = {name: cells[name][n] for name in names}


def property_texts(smiles: list[str], names: list[str]) -> dict[str, list[str]]:
    """Return some properties of structures, as they are shown."""
    texts = {}
    for name, cells in compute_properties(smiles, names).items():
        if pa.types.is_floating(cells.type):
            cells = pa.array(cells.to_numpy(zero_copy_only=False).round(_COMPUTED_DIGITS))
        texts[name] = _as_shown(cells)
    return texts


def _as_shown(cells: pa.Array) -> list[str]:
    """Return cells as text. A bound shows its sign, even if that stands in another column."""
    qualified = pa.types.is_struct(cells.type)
    return list((with_signs(measure(cells)) if qualified else class_labels(cells)).to_pylist())


def add_drawings(found: list[Answer]) -> None:
    """Give each record that has a SMILES its drawing."""
    found = [record for record in found if "smiles" in record]
    smiles = [record["smiles"] for record in found]
    jobs = (smiles[n : n + _DRAWN_AT_A_TIME] for n in range(0, len(smiles), _DRAWN_AT_A_TIME))
    with current_executor() as executor, progress.task("Drawing", len(found), "structures") as task:
        drawings = chain.from_iterable(executor.map(supervisor.depict, jobs))
        for record, drawing in zip(found, drawings, strict=True):
            record["drawing"] = drawing
            task.advance()
