"""What a picture of a map holds, be it a figure or a page: layers of rows, axes and colours."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.arguments import ColumnLike, MapLike, Tables, is_path
from salsa_dr.analysis.maps.columns import JoinedColumn, cells_at
from salsa_dr.analysis.maps.joining import NoMatches, annotated
from salsa_dr.analysis.maps.map_rows import MapRows, named_columns
from salsa_dr.analysis.maps.opening import is_map, open_map_rows, stem, tables_of
from salsa_dr.analysis.maps.user_tables import typed
from salsa_dr.errors import InputError, some_of
from salsa_dr.io import objects
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.files import suffix_of
from salsa_dr.io.readers.formats import read_file
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.sources import as_paths
from salsa_dr.io.types import RowsLike
from salsa_dr.plots.coloring import Coloring, Limits
from salsa_dr.storage.chunks import CHUNK_ROWS
from salsa_dr.storage.feature_specs import COMPUTED
from salsa_dr.storage.records import MemoryColumn

Overlays: TypeAlias = MapLike | Sequence[MapLike] | Mapping[str, MapLike] | None
AxisChoice: TypeAlias = str | Sequence[str | int] | None

MOST_STRETCHES = 512  # that a sample is drawn from: reading text everywhere would take minutes
MOST_COMPUTED_ROWS = 200_000  # on a larger map, a computed column is judged by a sample
_COMPUTED_SAMPLE, _COMPUTED_STRETCHES = 4096, 32
OVERLAY_COLORS = ("#d55e00", "#332288", "#009e73", "#cc79a7", "#000000", "#e69f00")


@dataclass(frozen=True)
class Scene:
    """The map's own rows and then the overlays, the axes to draw, and what to colour by."""

    layers: tuple[MapRows, ...]
    axes: tuple[int, ...]
    coloring: Coloring | None

    @property
    def title(self) -> str:
        return f"{self.layers[0].name} of {len(self.layers[0]):,} rows"


def open_scene(
    source: MapLike,
    data: RowsLike | None = None,
    color: ColumnLike | None = None,
    *,
    overlay: Overlays = None,
    annotate: Tables = None,
    on: str | None = None,
    log: bool = False,
    limits: Limits | None = None,
    axes: AxisChoice = None,
) -> Scene:
    """Open everything that `plot` and `explore` are given. Call it as the driver."""
    base = open_map_rows(source, data)
    chosen = _chosen_axes(base, axes)
    layers = [base]
    layers += [_open_overlay(base, name, one) for name, one in _named(overlay)]
    for table in tables_of(annotate, on):
        layers = _annotated(layers, table, on)
    layers = [*map(_unshadowed, layers)]
    if color is None and base.fitted and base.fitted.grouped_by in base.columns:
        color = base.fitted.grouped_by
    if color is None:
        if log or limits is not None:
            raise InputError("A log scale and limits are those of a colour. Give --color too.")
        return Scene(tuple(layers), chosen, None)
    if not isinstance(color, str):
        values = MemoryColumn(typed(color))
        color = str(getattr(color, "name", None) or "value")
        if len(values) != len(base):
            raise InputError(f"There are {len(values):,} colour values for {len(base):,} rows.")
        layers[0] = replace(layers[0], columns=layers[0].columns | {color: values})
    name = column_name(layers, color)
    return Scene(tuple(layers), chosen, Coloring.of(name, sampled_cells(layers, name), log, limits))


def _unshadowed(layer: MapRows) -> MapRows:
    """Rename the columns that are called as the ids and the structures are, without being them."""
    taken = {"id": "data_id", "smiles": "data_smiles"}
    return replace(layer, columns={taken.get(n, n): one for n, one in layer.columns.items()})


def column_name(layers: Sequence[MapRows], wanted: str) -> str:
    """Return the name of a column that some layer has, or refuse."""
    columns = {name: one for layer in layers for name, one in layer.named.items()}
    return replace(layers[0], columns=columns).name_of(wanted)


def stretches(n_rows: int) -> np.ndarray:
    """Return the first rows of all chunks, or of some that are spread evenly through many."""
    return evenly_spread(math.ceil(n_rows / CHUNK_ROWS), MOST_STRETCHES) * CHUNK_ROWS


def evenly_spread(count: int, most: int) -> np.ndarray:
    """Return at most `most` of the numbers below `count`, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def sampled_cells(layers: Sequence[MapRows], name: str) -> Iterator[pa.Array]:
    """Yield parts of a column from each layer that has it; of a joined column, every cell."""
    for layer in layers:
        if layer.has_column(name):
            column, starts = layer.qualified(name), stretches(len(layer))
            if isinstance(own := layer.column(name), JoinedColumn):
                yield cells_at(column, own.rows)
            elif name in layer.computed:
                yield layer.take(_rows_to_compute(len(layer)), [name])[name].combine_chunks()
            else:
                yield from (column.arrow(n, n + CHUNK_ROWS) for n in starts.tolist())


def _rows_to_compute(n_rows: int) -> np.ndarray:
    """Return all the rows, or a sample from a few stretches if they are many."""
    if n_rows <= MOST_COMPUTED_ROWS:
        return np.arange(n_rows)
    starts = evenly_spread(n_rows // CHUNK_ROWS, _COMPUTED_STRETCHES) * CHUNK_ROWS
    return (starts[:, None] + evenly_spread(CHUNK_ROWS, _COMPUTED_SAMPLE // len(starts))).ravel()


def _chosen_axes(placed: MapRows, axes: AxisChoice) -> tuple[int, ...]:
    names = placed.axes
    if axes is None:
        return tuple(range(len(names) if len(names) <= 3 else 2))
    known = {word: n for n, name in enumerate(names) for word in (name, str(n + 1))}
    given = axes.split(",") if isinstance(axes, str) else np.ravel(axes)
    words = [str(one).strip() for one in given]
    chosen = tuple(known[word] for word in words if word in known)
    if not 1 <= len(set(chosen)) == len(words) <= 3:
        raise InputError(
            f"Choose one to three different axes, by name ({some_of([*names])}) or by number "
            f"from 1, not {','.join(words)}."
        )
    return chosen


def _named(overlay: Overlays) -> list[tuple[str, MapLike]]:
    """Return each overlay with the name that the legend gives it."""
    if overlay is None or isinstance(overlay, dict):
        named = [(str(name), one) for name, one in (overlay or {}).items()]
    else:
        given = (
            overlay if isinstance(overlay, list | tuple) and not _is_rows(overlay) else [overlay]
        )
        places = [getattr(one, "path", one) for one in given]
        names = [stem(one) if is_path(one) else f"overlay {n + 1}" for n, one in enumerate(places)]
        if len(set(names)) < len(names):
            names = [f"{name} ({n})" for n, name in enumerate(names, 1)]
        named = list(zip(names, given, strict=True))
    if len(named) > len(OVERLAY_COLORS):
        raise InputError(
            f"{len(named)} overlays cannot be told apart. Give at most {len(OVERLAY_COLORS)}, or "
            "place them as one table and colour by a column that names the library."
        )
    return named


def _is_rows(items: Sequence[object]) -> bool:
    """Tell a list of SMILES or of numbers from a list of libraries."""
    if not items or as_paths(items):
        return False
    first = items[0]
    nested = isinstance(first, list | tuple) and first and not isinstance(first[0], str | list)
    return bool(nested) or objects.as_smiles(items) is not None


def _open_overlay(base: MapRows, name: str, source: Any) -> MapRows:
    """Rows that have coordinates keep them, unless a table has what it takes to place them."""
    located = isinstance(source, MapRows) or hasattr(source, "embedding_")
    if located or base.model is None or _has_coordinates(base, source):
        placed = open_map_rows(source)
    else:
        placed = open_map_rows(base.model, source)
    other = base.map_id and placed.map_id and base.map_id != placed.map_id
    if other or len(placed.axes) != len(base.axes):
        raise InputError(
            f"The overlay {name!r} lies on another map, so its coordinates mean nothing on this "
            "one. Place its rows on this map with transform, or give their file."
        )
    return replace(placed, name=name)


def _has_coordinates(base: MapRows, source: object) -> bool:
    names = set(objects.column_names(source) or ())
    if is_path(source):
        if is_map(source):
            return True
        path = os.fspath(source)
        if suffix_of(path) in (".csv", ".tsv", ".parquet"):
            with closing(read_file(path, ReadOptions(cells_only=True))) as batches:  # type: ignore[type-var]
                names = set(next(batches).columns)
    if base.spec.get("fingerprint") in COMPUTED and naming.preferred([*names], naming.SMILES_NAMES):
        return False  # a selection's x and y may be those of another map
    return set(base.axes) <= names and names.isdisjoint(named_columns(base.spec))


def _annotated(layers: list[MapRows], table: object, on: str | None) -> list[MapRows]:
    """Join a table to each layer that it matches. It must match one."""
    layers, failures = list(layers), []
    for number, layer in enumerate(layers):
        try:
            layers[number] = annotated(layer, table, on, layer.name if number else "the map")
        except NoMatches as failure:
            failures.append(failure)
    if len(failures) == len(layers):
        raise failures[0]
    return layers
