"""What the page must know first: the map's layers, axes and columns."""

import numpy as np

from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.messages import Answer
from salsa_dr.explorer.requests import ColumnRequest, Request
from salsa_dr.plots.coloring import PALETTE
from salsa_dr.plots.scene import OVERLAY_COLORS
from salsa_dr.plots.view import View
from salsa_dr.storage.feature_specs import COMPUTED

_MAP_COLOR = "#225ea8"


def meta(indexed: IndexedMap, request: Request) -> Answer:
    scene, base = indexed.scene, indexed.base.placed
    colors = [_MAP_COLOR, *OVERLAY_COLORS]
    names = ["the map", *(placed.name for placed in scene.layers[1:])]
    molecules = any(placed.smiles for placed in scene.layers)
    measurable = base.has_features or bool(base.smiles)
    fingerprint = base.spec.get("fingerprint") if base.fitted else "morgan"
    coloring = scene.coloring
    return {
        "title": scene.title,
        "mapId": base.map_id,
        "molecules": molecules,
        "layers": [
            {"name": name, "total": len(layer), "first": layer.first, "colour": color}
            for layer, name, color in zip(indexed.layers, names, colors, strict=False)
        ],
        "axes": _axes(indexed),
        "shown": scene.axes,
        "columns": [_offered(indexed, name) for name in indexed.columns],
        "hover": indexed.hover,
        "colour": coloring
        and {"column": coloring.name, "log": coloring.log, "limits": coloring.limits},
        "palette": PALETTE,
        "matches": [text for one in scene.layers for text in (one.matches, one.lost) if text],
        "can": {
            "smiles": bool(base.smiles) and fingerprint in COMPUTED,
            "smarts": molecules,
            "neighbors": measurable,
            "sdf": molecules,
            "remap": measurable,
            "labels": bool(base.smiles or base.columns),
        },
    }


def _axes(indexed: IndexedMap) -> list[Answer]:
    names = indexed.base.placed.axes
    extents = np.array([layer.extent() for layer in indexed.layers])
    low, high = extents[:, 0].min(axis=0), extents[:, 1].max(axis=0)
    every_axis = tuple(range(len(names)))
    view = View.of_nodes(indexed.base.placed, every_axis) or View.between(low, high, every_axis)
    return [
        {
            "name": name,
            "number": n,
            "range": [view.low[n], view.high[n]],
            "spacing": None if view.spacings is None else view.spacings[n],
        }
        for n, name in enumerate(names)
    ]


def _offered(indexed: IndexedMap, name: str) -> Answer:
    return {
        "name": name,
        "computed": any(name in placed.computed for placed in indexed.scene.layers),
        "partial": any(layer.is_partial(name) for layer in indexed.layers),
        "layers": [placed.has_column(name) for placed in indexed.scene.layers],
    }


def column(indexed: IndexedMap, request: ColumnRequest) -> Answer:
    summary = indexed.summary(request.column, request.numbers)
    coloring, values = summary.coloring, summary.values(log=False)
    answer: Answer = {"name": coloring.name, "label": coloring.label, "unit": coloring.unit}
    if any(layer.is_partial(coloring.name) for layer in indexed.layers):
        answer["note"] = f"The scale of {coloring.name} comes from a sample of the map's rows."
    if coloring.classes:
        return answer | {"classes": coloring.classes}
    return answer | {
        "range": summary.span(log=False),
        "logRange": summary.span(log=True) if (values > 0).any() else None,
        "extent": [values.min(), values.max()] if len(values) else [0, 1],
        "censored": np.count_nonzero(summary.sample["relation"]),
    }
