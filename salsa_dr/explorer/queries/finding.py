"""Finding rows by id, by likeness to a SMILES, by substructure, or by conditions on columns."""

import csv
from functools import partial

import numpy as np
import pyarrow.compute as pc

from salsa_dr.analysis.maps.map_rows import Piece
from salsa_dr.analysis.selection.conditions import Condition, passing_rows
from salsa_dr.errors import InputError, some_of
from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.index.subsets import box_around
from salsa_dr.explorer.jobs import publish
from salsa_dr.explorer.messages import Answer
from salsa_dr.explorer.queries.substructure_search import MOST_FOUND, SubstructureSearch
from salsa_dr.explorer.requests import MOST_LISTED, MOST_NAMED_ROWS, FindRequest
from salsa_dr.io.readers.names import smiles_atoms
from salsa_dr.storage.cells import as_text

MOST_QUERY_CHARACTERS = 2000  # of a SMILES, a SMARTS or a condition
_MOST_PARTIAL_MATCHES = 10_000


def find(indexed: IndexedMap, request: FindRequest) -> Answer:
    text = request.text.strip()
    if not (text or request.ids):
        raise InputError("Type or paste something to find.")
    if request.kind in ("auto", "ids"):
        return _by_ids(indexed, request, text)
    _require_short(text)
    search = {"smiles": _by_smiles, "smarts": _by_smarts, "where": _by_conditions}[request.kind]
    return search(indexed, request, text)


def _require_short(text: str) -> None:
    if len(text) > MOST_QUERY_CHARACTERS:
        raise InputError(
            f"A query may have {MOST_QUERY_CHARACTERS:,} characters, and this has {len(text):,}."
        )


def _answer(
    indexed: IndexedMap, request: FindRequest, token: str, kind: str, message: str
) -> Answer:
    found, axes = indexed.search(token), indexed.axes_of(request)
    rows, boxes = [], []
    for number, layer in enumerate(indexed.layers):
        rows += (layer.first + found.rows(number)[:MOST_LISTED]).tolist()
        if len(found.rows(number)):
            points = found.located(number, layer.plane(axes)).points
            boxes.append(np.append(points.min(axis=1), points.max(axis=1)))
    box = box_around(boxes)
    return {
        "found": token,
        "kind": kind,
        "count": len(found),
        "message": message,
        "rows": rows[:MOST_LISTED],
        "box": None if box is None else box.tolist(),
        "missing": [],
        "partial": False,
    }


def _by_ids(indexed: IndexedMap, request: FindRequest, text: str) -> Answer:
    ids = [*dict.fromkeys(request.ids or _ids_in(indexed, text))]
    matches = [layer.ids().look_up(ids) for layer in indexed.layers]
    if len(ids) == 1 and not any(matches):
        _require_short(ids[0])
        if request.kind == "auto" and indexed.base.placed.smiles and smiles_atoms(ids[0]):
            return _by_smiles(indexed, request, ids[0])
        return _by_part_of_id(indexed, request, ids[0])

    token, found = indexed.new_search()
    for number, rows_by_id in enumerate(matches):
        rows = np.concatenate([np.empty(0, np.int64), *(rows_by_id.get(one, ()) for one in ids)])
        _, firsts = np.unique(rows, return_index=True)  # ids may differ only in case
        found.add(number, rows[np.sort(firsts)].astype(np.int64))
    missing = [one for one in ids if not any(one in rows_by_id for rows_by_id in matches)]
    n_found = len(ids) - len(missing)
    message = f"{n_found:,} of {len(ids):,} found"
    if len(found) != n_found:
        message += f", in {len(found):,} rows"
    if missing:
        message += f"; not found: {some_of([one[:60] for one in missing], 8)}"
    return _answer(indexed, request, token, "ids", message) | {"missing": missing}


def _ids_in(indexed: IndexedMap, text: str) -> list[str]:
    """Split a list into lines, then at commas and the like, and then at spaces.

    A piece that is itself an id is not split further. Nor are words of which none is an id.
    """

    def known_among(texts: list[str]) -> set[str]:
        if len(texts) > MOST_NAMED_ROWS:
            raise InputError(f"A list may have {MOST_NAMED_ROWS:,} ids. For more, use --annotate.")
        return {one for layer in indexed.layers for one in layer.ids().look_up(texts)}

    pieces = text.splitlines()
    for delimiter in "\t,; ":
        splits = {piece: _fields(piece, delimiter) for piece in pieces}
        known = known_among(pieces) | known_among(
            [one for split in splits.values() for one in split]
        )
        whole = {
            piece
            for piece, split in splits.items()
            if piece in known or (delimiter == " " and known.isdisjoint(split))
        }
        pieces = [one for piece in pieces for one in ([piece] if piece in whole else splits[piece])]
    return pieces or [text]


def _fields(line: str, delimiter: str) -> list[str]:
    """Split a line, except between quotes. Quotes around a whole field are taken off."""
    fields = [line]
    if delimiter in line and len(line) <= csv.field_size_limit():
        (fields,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        fields = fields if len(fields) > 1 else [line]
    elif delimiter in line:
        fields = line.split(delimiter)
    stripped = (field.strip() for field in fields)
    return [_unquoted(one) if delimiter == " " else one for one in stripped if one]


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] and text[0] in "\"'" else text


def _by_part_of_id(indexed: IndexedMap, request: FindRequest, text: str) -> Answer:
    token, found = indexed.new_search()
    for number, layer in enumerate(indexed.layers):
        if not layer.placed.has_ids:  # a part of a row's number means nothing
            continue
        columns, look = {"id": layer.placed.ids}, partial(_rows_containing, text)
        for rows in layer.placed.map(look, columns, "Reading the ids", with_coordinates=False):
            found.add(number, rows[: _MOST_PARTIAL_MATCHES - len(found)])
            if len(found) == _MOST_PARTIAL_MATCHES:
                break
    count = f"{len(found):,}" + (" or more" if len(found) == _MOST_PARTIAL_MATCHES else "")
    message = f"No id is {text[:60]!r}" + (f"; {count} contain it" if len(found) else "")
    answer = _answer(indexed, request, token, "ids", message)
    return answer | {"missing": [text], "partial": len(found) > 0}


def _rows_containing(text: str, piece: Piece) -> np.ndarray:
    matches = pc.match_substring(as_text(piece.cells["id"]), text, ignore_case=True)
    return piece.first_row + np.flatnonzero(matches)


def _by_smiles(indexed: IndexedMap, request: FindRequest, smiles: str) -> Answer:
    from salsa_dr.explorer.queries.cards import card_of_smiles

    card = card_of_smiles(indexed, request, smiles)
    token, found = indexed.new_search()
    found.add(0, np.array([one["row"] for one in card["neighbors"]], np.int64))
    message = f"The structure is placed on the map, with its {len(found)} nearest analogues"
    return _answer(indexed, request, token, "smiles", message) | card


def _by_smarts(indexed: IndexedMap, request: FindRequest, smarts: str) -> Answer:
    axes = indexed.axes_of(request)
    search = SubstructureSearch.of(indexed, axes, smarts)

    def so_far() -> Answer:
        return _answer(indexed, request, search.token, "smarts", search.message())

    for _ in search.run(request.box):
        publish(so_far())
    return so_far()


def _by_conditions(indexed: IndexedMap, request: FindRequest, text: str) -> Answer:
    condition = Condition.of(text)
    names = [indexed.column_name(name) for name in condition.columns]
    token, found = indexed.new_search()
    for number, layer in enumerate(indexed.layers):
        if any(map(layer.is_partial, names)):
            raise InputError(
                "The map is too large to compute that for every row here. Filter by the column "
                "instead, or use salsa-dr select --where."
            )
        if all(map(layer.placed.has_column, names)):
            found.add(number, passing_rows(layer.placed, [condition]))
    if len(found) > MOST_FOUND:
        raise InputError(
            f"{len(found):,} rows meet that, and at most {MOST_FOUND:,} can be lit. Use a filter."
        )
    return _answer(indexed, request, token, "where", f"{len(found):,} rows meet the condition")
