"""What a page is given of a scene: the density of all rows, and as many rows as it can hold."""

import base64
import json
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr import progress
from salsa_dr.analysis.maps.columns import JoinedColumn, cells_at
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.chemistry import supervisor
from salsa_dr.errors import InputError, some_of
from salsa_dr.execution.selection import current_executor
from salsa_dr.explorer.links import link_rules
from salsa_dr.io.values.measurements import (
    MixedScales,
    measure,
    plain,
    with_qualifiers,
    with_signs,
)
from salsa_dr.plots.coloring import PALETTE, Coloring, class_labels
from salsa_dr.plots.scene import OVERLAY_COLORS, Scene, stretches
from salsa_dr.plots.view import DENSITY_BINS, View
from salsa_dr.storage.cells import MISSING, as_text, is_numeric, text_bytes
from salsa_dr.storage.chunks import CHUNK_ROWS

log = logging.getLogger(__name__)

MOST_MOLECULES, MOST_ROWS = 60_000, 200_000
MOST_AXES = 6
_MOST_READ_CELLS = 60_000_000  # of columns that nobody asked for
_MOST_CELLS = 2_000_000
_MOST_FEATURES = 32  # that are offered unasked: each one takes a reading of all the rows
_MOST_TEXT = 24_000_000  # a browser unpacks this many bytes in about half a second
_DRAWING_BYTES = 2.5  # in the page, about, for each character of a SMILES
_JOB_SIZE = 512


def packed(data: bytes) -> str:
    """Return bytes as text that no browser can take for markup."""
    return base64.b64encode(zlib.compress(data, 4)).decode()


def _packed_json(value: object) -> str:
    return packed(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


@dataclass
class _HeldRows:
    """The sampled rows of all layers, end to end, and the turn at which each was drawn."""

    layers: np.ndarray
    turns: np.ndarray
    coordinates: np.ndarray
    cells: dict[str, pa.Array]
    drawings: pa.Array | None = None

    def thinned(self, share: float) -> "_HeldRows":
        kept = np.sort(np.argsort(self.turns, kind="stable")[: int(share * len(self.turns))])
        cells = {name: one.take(kept) for name, one in self.cells.items()}
        drawings = self.drawings and self.drawings.take(kept)
        return _HeldRows(
            self.layers[kept], self.turns[kept], self.coordinates[kept], cells, drawings
        )


def contents(scene: Scene, hover: list[str], sample: int | None, room: int) -> dict[str, str]:
    """Return the page's packed parts by name. Together they take at most `room` bytes."""
    layers, base = scene.layers, scene.layers[0]
    molecules = any(layer.smiles for layer in layers)
    sample = min(sample or (MOST_MOLECULES if molecules else MOST_ROWS), 2 * MOST_ROWS)
    draws = [*map(_draw_rows, layers, _shares(layers, sample))]
    samples = [*map(np.sort, draws)]
    axes = [*dict.fromkeys([*scene.axes, *range(len(base.axes))])][:MOST_AXES]
    view = View.around(layers, tuple(sorted(axes)))
    needed = ["id", "smiles"] if molecules else ["id"]
    if scene.coloring:
        needed.append(scene.coloring.name)
    needed = [*dict.fromkeys([*needed, *hover])]
    others = _other_columns(layers, needed, samples)

    densities, points = _densities_and_points(base, view, samples[0])
    overlaid = (view.scan(layers[n], [], samples[n])[1] for n in range(1, len(layers)))
    rows = _HeldRows(
        layers=np.repeat(np.arange(len(layers)), [*map(len, samples)]),
        turns=np.concatenate([*map(np.argsort, draws)]),
        coordinates=np.concatenate([points, *overlaid]),
        cells={name: _cells(layers, samples, name) for name in (*needed, *others)},
    )
    room -= sum(map(len, densities.values())) + 20_000  # for what is said "about" the page
    rows, parts = _pack_into(room, rows, needed, scene.coloring)
    names = [name for name in rows.cells if f"column {name}" in parts]
    if absent := [name for layer in layers for name in layer.columns if name not in names]:
        log.info("The page has no room for %s. Ask for any with --hover.", some_of(absent, 6))
    if len(rows.layers) < (total := sum(map(len, layers))):
        log.info(f"The page holds a sample: {len(rows.layers):,} of {total:,} rows.")
    if (rows.layers == 0).sum() == len(base):
        densities = {}  # the rows themselves show it
    columns = {f"column-{n}": parts.pop(f"column {name}") for n, name in enumerate(names)}
    about = _about(scene, view, rows, names, hover)
    return {"about": _packed_json(about), **densities, **parts, **columns}


def _about(
    scene: Scene, view: View, rows: _HeldRows, names: list[str], hover: list[str]
) -> dict[str, object]:
    """Describe the map as the server's "meta" does, and say what the page holds of it."""
    layers, coloring = scene.layers, scene.coloring
    held = [{"name": name, "layers": [one.has_column(name) for one in layers]} for name in names]
    ordinary = [name for name in names if name not in ("id", "smiles")]
    offered = [*ordinary, coloring and coloring.name, *hover]
    return {
        "offline": True,
        "title": scene.title,
        "mapId": layers[0].map_id,
        "molecules": rows.drawings is not None,
        "layers": [_about_layer(layer, n, rows) for n, layer in enumerate(layers)],
        "axes": [_about_axis(layers[0], view, n) for n in range(len(view.axes))],
        "shown": scene.axes,
        "held": held,
        "columns": [column for column in held if column["name"] in offered],
        "hover": hover or [name for name in ordinary if _is_brief(rows.cells[name])][:4],
        "colour": coloring
        and {"column": coloring.name, "log": coloring.log, "limits": coloring.limits},
        "matches": [layer.matches for layer in layers if layer.matches],
        "palette": PALETTE,
        "densityBins": DENSITY_BINS,
        "can": {"labels": bool(ordinary) and rows.drawings is None},
    }


def _about_layer(layer: MapRows, number: int, rows: _HeldRows) -> dict[str, object]:
    name, color = (layer.name, OVERLAY_COLORS[number - 1]) if number else ("the map", "#225ea8")
    first, held = int((rows.layers < number).sum()), int((rows.layers == number).sum())
    counts = {"total": len(layer), "first": first, "held": held}
    return {"name": name, "colour": color, "links": link_rules(layer), **counts}


def _about_axis(base: MapRows, view: View, n: int) -> dict[str, object]:
    axis, ends = view.axes[n], [view.low[n], view.high[n]]
    spacing = None if view.spacings is None else view.spacings[n]
    return {"name": base.axes[axis], "number": axis, "range": ends, "spacing": spacing}


def _is_brief(cells: pa.Array) -> bool:
    cells = plain(cells)
    return is_numeric(cells.type) or (pc.max(pc.utf8_length(cells)).as_py() or 0) <= 100


def _shares(layers: Sequence[MapRows], sample: int) -> list[int]:
    """Overlays come first, the smallest whole; the map's own rows keep a quarter of the room."""
    sizes = [0] * len(layers)
    left = sample - min(len(layers[0]), sample // 4)
    overlays = sorted(range(1, len(layers)), key=lambda n: len(layers[n]))
    for done, n in enumerate(overlays):
        sizes[n] = min(len(layers[n]), left // (len(overlays) - done))
        left -= sizes[n]
    return [min(len(layers[0]), sample - sum(sizes)), *sizes[1:]]


def _draw_rows(layer: MapRows, size: int) -> np.ndarray:
    """Return row numbers in the order drawn, so that any first few are a sample too.

    Where a table annotates few of the rows, they may take every other place.
    """
    rng, starts = np.random.default_rng(0), stretches(len(layer))
    drawn = rng.choice(np.minimum(CHUNK_ROWS, len(layer) - starts).sum(), size, replace=False)
    drawn = starts[drawn // CHUNK_ROWS] + drawn % CHUNK_ROWS
    joined = [one.rows for one in layer.columns.values() if isinstance(one, JoinedColumn)]
    if not joined or 2 * len(first := np.unique(np.concatenate(joined))) > len(layer):
        return drawn
    first, drawn = rng.permutation(first)[:size], drawn[~np.isin(drawn, first)]
    turns = np.argsort(np.r_[: len(first), : len(drawn)], kind="stable")
    return np.concatenate([first, drawn])[turns[:size]]


def _other_columns(
    layers: Sequence[MapRows], needed: list[str], samples: list[np.ndarray]
) -> list[str]:
    """Return the columns to offer unasked: annotations first, and as many as are quick to read."""
    columns = {name: one for layer in layers[::-1] for name, one in layer.columns.items()}
    names = sorted(columns, key=lambda name: not isinstance(columns[name], JoinedColumn))
    features = dict.fromkeys(n for layer in layers for n in layer.features if n not in columns)
    names += features if len(features) <= _MOST_FEATURES else []
    read = sum(min(len(one), len(stretches(len(one))) * CHUNK_ROWS) for one in layers)
    most = min(_MOST_READ_CELLS // read, _MOST_CELLS // sum(map(len, samples)))
    return [name for name in names if name not in needed][:most]


def _densities_and_points(
    layer: MapRows, view: View, rows: np.ndarray
) -> tuple[dict[str, str], np.ndarray]:
    """Return the counts of all rows along each axis and each pair, and the `rows`' coordinates."""
    pairs = [*combinations(range(len(view.axes)), 2)]
    planes: Sequence[tuple[int, ...]] = pairs or [(0,)]
    histograms, points = view.scan(layer, planes, rows)
    counts = dict(zip(planes, histograms, strict=True))
    for a, b in pairs:
        counts[a,], counts[b,] = counts[a, b].sum(axis=1), counts[a, b].sum(axis=0)
    parts = {}
    for plane, histogram in counts.items():
        name = "-".join(["density", *(str(view.axes[n]) for n in plane)])
        parts[name] = packed(histogram.astype("<u4").tobytes())
    return parts, points


def _cells(layers: Sequence[MapRows], samples: list[np.ndarray], name: str) -> pa.Array:
    """Return a column of the sampled rows, which is missing in the layers that lack it."""
    parts = [
        cells_at(layer.qualified(name), rows) if layer.has_column(name) else pa.nulls(len(rows))
        for layer, rows in zip(layers, samples, strict=True)
    ]
    cells = _joined([*map(plain, parts)], name)
    if not any(pa.types.is_struct(part.type) for part in parts):
        return cells
    signs = pa.concat_arrays([_field(part, "relation") for part in parts])
    units = pa.concat_arrays([_field(part, "unit") for part in parts])
    return with_qualifiers(cells, signs, units)


def _field(part: pa.Array, name: str) -> pa.Array:
    return part.field(name) if pa.types.is_struct(part.type) else pa.repeat("", len(part))


def _joined(parts: list[pa.Array], name: str) -> pa.Array:
    types = {part.type for part in parts} - {pa.null()}
    if name == "id" or not all(map(is_numeric, types)):
        return pa.concat_arrays([*map(as_text, parts)])
    common = pa.int64() if types == {pa.int64()} else pa.float64()
    return pa.concat_arrays([part.cast(common, safe=False) for part in parts])


def _pack_into(
    room: int, rows: _HeldRows, needed: list[str], coloring: Coloring | None
) -> tuple[_HeldRows, dict[str, str]]:
    """Pack the rows, fewer if the needed columns do not fit; then the other columns that do."""
    while True:
        parts = {f"column {name}": _packed_column(rows, name, coloring) for name in needed}
        parts["coordinates"] = packed(rows.coordinates.T.astype("<f8").tobytes())
        text = sum(rows.cells[name].nbytes for name in needed)
        size = sum(map(len, parts.values()))
        if rows.drawings is not None:
            lengths = pc.binary_length(rows.drawings).to_numpy().astype("<u2")
            parts["drawings"] = packed(lengths.tobytes() + text_bytes(rows.drawings))
            size += len(parts["drawings"])
        elif "smiles" in needed:  # so that few are drawn in vain
            size += int(_DRAWING_BYTES * rows.cells["smiles"].nbytes)
        if (excess := max(size / room, text / _MOST_TEXT)) > 1:
            rows = rows.thinned(0.98 / excess)
            if not len(rows.layers):
                raise InputError("The columns asked for are too long for a page. Choose others.")
        elif "smiles" in needed and "drawings" not in parts:
            rows.drawings = _drawings(rows.cells["smiles"])
        else:
            break
    for name, cells in rows.cells.items():
        if name not in needed and text + cells.nbytes <= _MOST_TEXT:
            part = _packed_column(rows, name, coloring)
            cost = len(part) + 200 + len(name) * 8  # with its entry in "about"
            if size + cost <= room:
                parts[f"column {name}"] = part
                size += cost
                text += cells.nbytes
    return rows, parts


def _packed_column(rows: _HeldRows, name: str, chosen: Coloring | None) -> str:
    """The cells as text, with the classes, or the numbers where the text does not spell them."""
    cells = rows.cells[name]
    column: dict[str, object] = {"cells": class_labels(cells).to_pylist()}
    try:
        coloring = chosen if chosen and chosen.name == name else Coloring.of(name, [cells])
    except MixedScales as problem:  # the page can still list the cells
        return _packed_json(column | {"numbers": [None] * len(cells), "problem": str(problem)})
    if coloring.classes:
        column["classes"] = coloring.classes
        column["blanks"] = MISSING
    elif not is_numeric(cells.type) and name != "id":
        read = measure(cells)
        column["numbers"] = pa.array(read.values, from_pandas=True).to_pylist()
        column["censored"] = int(np.count_nonzero(read.relations[read.known]))
        if column["censored"]:
            column["relations"] = read.relations.tolist()
        if column["censored"] and pa.types.is_struct(cells.type):
            column["shown"] = with_signs(read).to_pylist()
    return _packed_json(column)


def _drawings(smiles: pa.Array) -> pa.Array:
    encoded = smiles.dictionary_encode()
    texts, drawings = encoded.dictionary.to_pylist(), list[bytes]()
    jobs = (texts[n : n + _JOB_SIZE] for n in range(0, len(texts), _JOB_SIZE))
    with current_executor() as executor, progress.task("Drawing", len(texts), "structures") as task:
        for done in executor.map(supervisor.depict, jobs):
            drawings += done
            task.advance(len(done))
    return pa.array(drawings, pa.binary()).take(encoded.indices)
