"""All the chosen rows: as a frame, as a file, or on a map of their own."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.selection.chosen_rows import Selection
from salsa_dr.analysis.selection.files import write_selection, write_tables
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.selection import current_executor
from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.links import has_pubchem_ids
from salsa_dr.explorer.queries.selections import chosen_subsets
from salsa_dr.explorer.requests import ChoiceRequest
from salsa_dr.io.ingest import ingest
from salsa_dr.plots.scene import Scene
from salsa_dr.storage.cells import as_text

if TYPE_CHECKING:
    import pandas as pd

MOST_REMAPPED_ROWS = 2_000_000
_LEAST_REMAPPED_ROWS = 20


def _selections(indexed: IndexedMap, request: ChoiceRequest) -> dict[int, Selection]:
    """Return the chosen rows of each layer that has any. If none has, those are the map's."""
    subsets = chosen_subsets(indexed, request.choice, indexed.axes_of(request))
    filtered = dict.fromkeys(indexed.column_name(one.column) for one in request.choice.filters)
    chosen = {}
    for number, subset in subsets.items():
        placed = indexed.layers[number].placed
        computed = tuple(name for name in filtered if name in placed.computed)
        chosen[number] = Selection(placed, subset.rows(), computed=computed)
    nothing = Selection(indexed.base.placed, np.empty(0, np.int64))
    return {number: one for number, one in chosen.items() if len(one)} or {0: nothing}


def _tables(
    indexed: IndexedMap, executor: Executor, chosen: dict[int, Selection]
) -> Iterator[pa.Table]:
    """Yield the rows as `select` writes them. With overlays, each row also names its layer."""
    if len(indexed.layers) == 1:
        yield from chosen[0].tables(executor)
        return
    fields: dict[str, pa.DataType] = {}
    for selection in chosen.values():
        (empty,) = selection.taking(np.empty(0, np.int64)).tables(executor)
        for field in empty.schema:
            same = fields.get(field.name, field.type) == field.type
            fields[field.name] = field.type if same else pa.string()
    layer_column = "map_layer" if "layer" in fields else "layer"
    for number, selection in chosen.items():
        for table in selection.tables(executor):
            columns = {name: _column(table, name, dtype) for name, dtype in fields.items()}
            name = selection.placed.name if number else "the map"
            yield pa.table(columns | {layer_column: pa.repeat(name, len(table))})


def _column(table: pa.Table, name: str, dtype: pa.DataType) -> pa.Array | pa.ChunkedArray:
    cells = table[name] if name in table.column_names else pa.nulls(len(table), dtype)
    return as_text(cells) if dtype == pa.string() else cells


def frame(indexed: IndexedMap, request: ChoiceRequest) -> "pd.DataFrame":
    """Return the chosen rows, indexed by their numbers in their layers."""
    chosen = _selections(indexed, request)
    with current_executor() as executor:
        if len(indexed.layers) == 1:
            table = chosen[0].to_frame(executor)
        else:
            table = pa.concat_tables(_tables(indexed, executor, chosen)).to_pandas()
    rows = [one.numbers(0, len(one)) for one in chosen.values()]
    return table.set_axis(np.concatenate(rows, dtype=np.int64))


def save(indexed: IndexedMap, request: ChoiceRequest, path: Path) -> int:
    """Write the chosen rows, and return their number."""
    chosen = _selections(indexed, request)
    if path.suffix == ".sdf" and not all(one.placed.smiles for one in chosen.values()):
        raise InputError("These rows have no structures. Save them as CSV.")
    with current_executor() as executor:
        write_tables(_tables(indexed, executor, chosen), path, overwrite=False)
    return sum(map(len, chosen.values()))


def remapped(indexed: IndexedMap, request: ChoiceRequest, folder: Path) -> Scene:
    """Return an atlas of the map's chosen rows, with those of the overlays placed on it."""
    from salsa_dr.methods.atlas.atlas import Atlas

    chosen = _selections(indexed, request)
    count = len(chosen.get(0, ()))
    if not _LEAST_REMAPPED_ROWS <= count <= MOST_REMAPPED_ROWS:
        raise InputError(
            f"A new map takes {_LEAST_REMAPPED_ROWS} to {MOST_REMAPPED_ROWS:,} of this map's own "
            f"rows, and {count:,} are chosen. For more, use salsa-dr select and salsa-dr fit."
        )
    atlas = Atlas().set_params(metric=indexed.features().metric.name)
    if fitted := indexed.base.placed.fitted:
        atlas.set_params(standardize=fitted.standardized)
    atlas.fit(_dataset(chosen[0], folder / "0.zarr"))
    id_name = "CID" if has_pubchem_ids(indexed.base.placed) else indexed.base.placed.id_name
    layers = [replace(open_map_rows(atlas), id_name=id_name)]
    for number, selection in chosen.items():
        if number and (selection.placed.has_features or selection.placed.smiles):
            placed = open_map_rows(atlas, _dataset(selection, folder / f"{number}.zarr"))
            layers.append(replace(placed, name=selection.placed.name))
    coloring = indexed.scene.coloring
    has_color = coloring and any(placed.has_column(coloring.name) for placed in layers)
    return Scene(tuple(layers), (0, 1), coloring if has_color else None)


def _dataset(selection: Selection, path: Path) -> str:
    """Write some rows with their features, or with those of their SMILES if they have no others."""
    with current_executor() as executor:
        if selection.placed.has_features:
            write_selection(executor, selection, path, overwrite=False)
        else:
            table = pa.concat_tables(selection.tables(executor))
            axes = [
                name
                for name in table.column_names
                if name not in ("id", "smiles", *selection.placed.columns)
            ]
            ingest(
                table.drop_columns(axes).to_pandas(), path, id_column="id", smiles_column="smiles"
            )
    return str(path)
