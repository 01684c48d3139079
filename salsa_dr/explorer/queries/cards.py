"""A row's card, or that of a new structure: its values, and its nearest neighbours in the data."""

from functools import partial

import numpy as np
import pyarrow as pa

from salsa_dr.chemistry import supervisor
from salsa_dr.chemistry.properties import PROPERTIES
from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.explorer.index.features import Features, Nearest
from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.index.layer import Layer
from salsa_dr.explorer.index.plane import Plane
from salsa_dr.explorer.jobs import publish
from salsa_dr.explorer.links import link_of
from salsa_dr.explorer.messages import Answer
from salsa_dr.explorer.queries.records import add_drawings, property_texts, records
from salsa_dr.explorer.requests import CardRequest, NeighborsRequest
from salsa_dr.io.values.measurements import measure
from salsa_dr.storage.rows import Block, MemorySource, stack

_CARD_PROPERTIES = ("MW", "logP", "TPSA", "HBD", "HBA", "RotB")
_COMPARED_PROPERTIES = ("MW", "logP", "TPSA")
_MOST_CARD_COLUMNS = 100
_NEARBY_CHUNKS = 4
_NEARBY_STRUCTURES = 1024  # whose features are quicker to compute than to read
_ALIGNMENT_SECONDS = 1.0


def card(indexed: IndexedMap, request: CardRequest) -> Answer:
    axes, row = indexed.axes_of(request), np.array([request.row])
    layer = indexed.layers[indexed.layer_numbers(row)[0]]
    placed = layer.placed
    stored = [name for name in indexed.columns if name in placed.named][:_MOST_CARD_COLUMNS]
    computed = [name for name in _CARD_PROPERTIES if name in placed.computed]
    (own,) = records(indexed, row, axes, [*dict.fromkeys([*indexed.hover, *stored, *computed])])
    add_drawings([own])
    own["link"] = link_of(layer.link_rules, own["id"])
    if not request.neighbors:
        return own | {"neighbors": []}
    publish(own)
    try:
        query = _features_of(indexed, layer, own)
    except InputError as error:  # the rest of the card still stands
        return own | {"neighbors": [], "note": str(error)}
    return own | _neighbors(indexed, request, own, query)


def _features_of(indexed: IndexedMap, layer: Layer, own: Answer) -> Block:
    features, row = indexed.features(), own["row"] - layer.first
    if layer is indexed.base:
        return features.of_rows(np.array([row]))
    if features.spec and "smiles" in own:
        return features.of_smiles([own["smiles"]])
    return features.of_overlay(layer.placed, row)


def card_of_smiles(indexed: IndexedMap, request: NeighborsRequest, smiles: str) -> Answer:
    """Place a structure on the map. Returns it as the "query", with its neighbours."""
    features, axes = indexed.features(), indexed.axes_of(request)
    query = features.read_query(smiles)
    values = property_texts([smiles], list(_CARD_PROPERTIES))
    own: Answer = {"smiles": smiles, "cells": {name: cells[0] for name, cells in values.items()}}
    add_drawings([own])
    if (coordinates := _placed(indexed, features, query)) is not None:
        own["x"], own["y"] = np.append(coordinates[list(axes)], 0.0)[:2].tolist()
    answer = _neighbors(indexed, request, own, features.scaled(query))
    if coordinates is None and answer["neighbors"]:
        own["x"], own["y"] = (answer["neighbors"][0][axis] for axis in "xy")
        answer["note"] = "This map cannot place new rows, so it stands on its nearest analogue."
    return answer | {"query": own}


def _placed(indexed: IndexedMap, features: Features, query: MemorySource) -> np.ndarray | None:
    """Return where `transform` would put a structure, if the map can place it."""
    fitted = indexed.base.placed.fitted
    if fitted is None or fitted.takes_matrix or features.spec != fitted.features:
        return None
    rows = fitted.open_like(query)
    try:
        placer = indexed.results.get("placer", partial(fitted.placer, rows.form))
    except InputError:
        return None
    return np.asarray(placer(rows.read_all(), 0)["embedding"][0], np.float64)


def _neighbors(indexed: IndexedMap, request: NeighborsRequest, own: Answer, query: Block) -> Answer:
    """Search all the rows; on a huge map only those nearby, unless the request says otherwise."""
    features, count = indexed.features(), request.neighbors + 1  # a row finds itself too
    if features.is_held or request.everywhere or "x" not in own:
        nearest = features.nearest(query, count)
        return _described(indexed, request, own, nearest) | {"exact": True}
    block, rows = _nearby(features, indexed.base.plane(indexed.axes_of(request)), own)
    nearest = features.nearest_among(block, rows, query, count)
    note = (
        f"The map is large, so these are the most alike of the {len(rows):,} rows nearest on it. "
        "Closer ones may lie elsewhere."
    )
    return _described(indexed, request, own, nearest) | {"exact": False, "note": note}


def _described(
    indexed: IndexedMap, request: NeighborsRequest, own: Answer, nearest: Nearest
) -> Answer:
    """Return the nearest rows other than the card's, each compared with that."""
    features, axes = indexed.features(), indexed.axes_of(request)
    others = nearest.rows != own.get("row", -1)
    nearest = Nearest(nearest.rows[others], nearest.distances[others]).best(request.neighbors)

    base, coloring = indexed.base.placed, indexed.scene.coloring
    names = [*indexed.hover, *([coloring.name] if coloring else [])]
    names = [name for name in names if name not in base.computed or name in PROPERTIES]
    names += [name for name in _COMPARED_PROPERTIES if name in base.computed]
    neighbors = records(indexed, nearest.rows, axes, [*dict.fromkeys(names)])
    is_similarity = features.metric.name == "tanimoto"
    for neighbor, distance in zip(neighbors, nearest.distances.tolist(), strict=True):
        neighbor["value"] = 1 - distance if is_similarity else distance
        neighbor["link"] = link_of(indexed.base.link_rules, neighbor["id"])
    _add_differences(own, neighbors)
    _add_aligned_drawings(own, neighbors)
    measure_name = "similarity" if is_similarity else "distance"
    return {"neighbors": neighbors, "measure": measure_name}


def _nearby(features: Features, plane: Plane, own: Answer) -> tuple[Block, np.ndarray]:
    """Return the features and the numbers of the rows that lie nearest to one on the map."""
    point = np.array([own["x"], own["y"]])
    low, high = plane.boxes[:, :2], plane.boxes[:, 2:]
    gaps = np.maximum(low - point, point - high).clip(min=0).max(axis=1)
    chunks = np.lexsort(((high - low).max(axis=1), gaps))[:_NEARBY_CHUNKS].tolist()
    distances = [np.hypot(*(plane.points(chunk) - point[:, None])) for chunk in chunks]
    from_smiles = features.spec is not None and plane.placed.smiles is not None
    count = _NEARBY_STRUCTURES if from_smiles else features.n_scattered
    chosen = np.zeros(sum(map(len, distances)), bool)
    chosen[np.argsort(np.concatenate(distances))[:count]] = True
    masks = np.split(chosen, np.cumsum([*map(len, distances)])[:-1])
    places = {
        chunk: np.flatnonzero(mask) for chunk, mask in zip(chunks, masks, strict=True) if mask.any()
    }
    rows = np.concatenate([plane.rows(chunk)[some] for chunk, some in places.items()])
    if not from_smiles:
        rows.sort()
        return features.of_rows(rows), rows
    smiles = pa.concat_arrays([plane.texts("smiles", *item) for item in places.items()]).to_pylist()
    with current_executor() as executor:
        step = -(-len(smiles) // min(executor.n_workers, 4))
        parts = (smiles[n : n + step] for n in range(0, len(smiles), step))
        return stack(list(executor.map(features.of_smiles, parts))), rows


def _add_differences(own: Answer, neighbors: list[Answer]) -> None:
    """Give each neighbour its values less the card's, where both are exact numbers in one unit."""
    for neighbor in neighbors:
        neighbor["differences"] = {}
    for name in neighbors[0]["cells"] if neighbors else ():
        cells = [record["cells"].get(name, "") for record in (own, *neighbors)]
        read = measure(pa.array(cells, pa.string()))
        exact = read.known & (read.relations == 0) & (read.units == read.units[0]) & ~read.codes
        for n in np.flatnonzero(exact[1:] & exact[0]):
            neighbors[n]["differences"][name] = float(f"{read.values[n + 1] - read.values[0]:.10g}")


def _add_aligned_drawings(own: Answer, neighbors: list[Answer]) -> None:
    if own.get("drawing"):
        drawn = [one for one in neighbors if "smiles" in one]
        pairs = [(own["smiles"], own["drawing"], one["smiles"]) for one in drawn]
        name = "salsa_dr.chemistry.alignment:depict_like"
        for one, result in zip(
            drawn, supervisor.each(name, None, pairs, _ALIGNMENT_SECONDS), strict=True
        ):
            if not isinstance(result, str):
                one["drawing"], one["changed"] = result
    add_drawings([one for one in neighbors if not one.get("drawing")])
