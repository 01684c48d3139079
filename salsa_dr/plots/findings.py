"""What a figure points out on a map: series, chosen rows, a hit's neighbours, and cliffs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.arguments import is_path
from salsa_dr.analysis.maps.columns import cells_at
from salsa_dr.analysis.maps.joining import as_keys, rows_with_ids
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.maps.row_sources import coordinates_of
from salsa_dr.analysis.maps.user_tables import read_table
from salsa_dr.errors import InputError, some_of
from salsa_dr.io.types import TableLike
from salsa_dr.io.values.measurements import (
    Quantity,
    class_labels,
    measure,
    written_signs,
)
from salsa_dr.io.values.qualifiers import without_unit
from salsa_dr.plots.cards import MOST_CARDS, Card
from salsa_dr.plots.coloring import Coloring
from salsa_dr.plots.scene import Scene
from salsa_dr.storage import paths
from salsa_dr.storage.cells import MISSING
from salsa_dr.storage.rows import to_dense
from salsa_dr.storage.subsets import subset

log = logging.getLogger(__name__)

MOST_CLIFFS = 2000
_USUAL_NEIGHBORS = 7
_LONGEST_HEADING = 28

CountOrTable: TypeAlias = int | TableLike | None
RowChoice: TypeAlias = str | int | Sequence[str | int] | TableLike | None
_Record: TypeAlias = dict[str, str]


@dataclass(frozen=True)
class Request:
    """What is to be pointed out. `plot` describes each."""

    series: CountOrTable = None
    cliffs: CountOrTable = None
    label: RowChoice = None
    neighbors_of: str | int | None = None
    n_neighbors: int | None = None

    def __post_init__(self) -> None:
        for name, most in (("series", MOST_CARDS), ("cliffs", MOST_CLIFFS)):
            count = getattr(self, name)
            if isinstance(count, int | np.integer) and not 1 <= count <= most:
                raise InputError(f"A figure shows from 1 to {most:,} {name}, not {count:,}.")
        if self.n_neighbors is not None and self.neighbors_of is None:
            raise InputError("-k counts the neighbours of a hit. Name it with --neighbors-of.")

    @property
    def is_empty(self) -> bool:
        return all(one is None for one in vars(self).values())

    @property
    def has_cards(self) -> bool:
        return any(one is not None for one in (self.series, self.label, self.neighbors_of))


@dataclass
class Findings:
    """The places of what was asked for, along the scene's two axes.

    Attributes
    ----------
    cards : in order of importance
    cliffs : (n_cliffs, 2, 2), the two ends of each
    hit : (1, 2), or (0, 2) if there is none or its place is not known
    neighbors : (n_neighbors, 2)
    """

    cards: list[Card] = field(default_factory=list)
    cliffs: np.ndarray = field(default_factory=lambda: np.empty((0, 2, 2)))
    hit: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    neighbors: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    @classmethod
    def of(cls, scene: Scene, request: Request) -> Self:
        """Find them, as the driver."""
        found = cls()
        if not request.is_empty and len(scene.axes) != 2:
            raise InputError(
                "Series, cliffs, neighbours and labels are drawn on two axes. Choose those with "
                "--axes, such as 1,2; or fit a map of two."
            )
        if request.series is not None:
            found.cards += _series_cards(scene, request.series)
        if request.label is not None:
            found.cards += _labeled_cards(scene, request.label)
        if request.neighbors_of is not None:
            found._add_neighbors(scene, request.neighbors_of, request.n_neighbors)
        if request.cliffs is not None:
            found.cliffs = _cliff_ends(scene, request.cliffs)
        return found

    @property
    def places(self) -> np.ndarray:
        """Every place that is marked."""
        carded = [card.place for card in self.cards]
        return np.vstack([*carded, self.cliffs.reshape(-1, 2), self.hit, self.neighbors])

    def _add_neighbors(self, scene: Scene, hit: str | int, count: int | None) -> None:
        from salsa_dr.analysis.selection.hit_neighbors import find_neighbors

        layer = scene.layers[0]
        near = find_neighbors(layer, hit, count or _USUAL_NEIGHBORS)
        if near.own_row is not None:
            (card,) = _row_cards(scene, layer, np.array([near.own_row]))
            self.cards.append(replace(card, is_hit=True))
        elif layer.fitted:
            (place,) = places_of(scene, open_map_rows(layer.model, [hit]), np.array([0]))
            self.cards.append(Card(place, "The hit", "", str(hit), is_hit=True))
        self.hit = np.array([card.place for card in self.cards if card.is_hit]).reshape(-1, 2)
        self.neighbors = places_of(scene, layer, near.rows)
        word = "similarity" if near.is_tanimoto else "distance"
        cards = _numbered(_row_cards(scene, layer, near.rows[: MOST_CARDS - 1]))
        for card, nearness in zip(cards, near.nearness, strict=False):
            detail = "; ".join(filter(None, [f"{word} {nearness:.2g}", card.detail]))
            self.cards.append(replace(card, detail=detail))


def _series_cards(scene: Scene, wanted: int | TableLike) -> list[Card]:
    """Return cards for the largest series, or for the first in a table of series or scaffolds."""
    coloring = None  # a table does not say what its medians are of
    is_ranked = not isinstance(wanted, int | np.integer)
    if isinstance(wanted, int | np.integer):
        from salsa_dr.analysis.series.series import series

        layer, column = _measured(scene)
        found = series(layer, column=column)
        coloring = scene.coloring
        if found.sizes[0] < 2:
            log.warning("No two rows are close enough to make a series.")
            return []
        table = found.to_frame(min_size=max(2, int(found.sizes[: int(wanted)][-1])))
        wanted = table[table["series"] < wanted].sort_values("series")
    records = _records(wanted, MOST_CARDS)
    prefix = "best_" if records and "id" not in records[0] else ""  # as in a table of scaffolds
    layer, rows = _locate(scene, records, f"{prefix}id", f"{prefix}smiles")
    cards = [*map(partial(_series_card, coloring), places_of(scene, layer, rows), records)]
    return _numbered(cards) if is_ranked else cards


def _numbered(cards: list[Card]) -> list[Card]:
    """Give cards their ranks, since they do not stand in that order."""
    return [replace(card, heading=f"{n}. {card.heading}") for n, card in enumerate(cards, 1)]


def _series_card(coloring: Coloring | None, place: np.ndarray, record: _Record) -> Card:
    size = record.get("size") or record.get("measured")
    name = f"Series {record['series']}" if "series" in record else "Scaffold"
    detail = ""
    if record.get("hits"):
        detail = f"{record['hits']} of {record.get('measured', size)} are hits"
    elif median := Quantity.of(record.get("median", "")):
        sign = record.get("median_relation", "")
        number = f"{'' if sign == '=' else sign}{_short(median.value)}"
        detail = f"median {number}"
        if coloring:
            detail = f"median {_shortened(without_unit(coloring.name))}: {number} {coloring.unit}"
            detail = detail.rstrip()
    structure = record.get("core") or record.get("scaffold", "")
    return Card(place, f"{name}: {size} rows" if size else name, detail, structure)


def _labeled_cards(scene: Scene, wanted: RowChoice) -> list[Card]:
    """Return cards for rows that are given by their ids, or in tables."""
    cards = []
    for one in wanted if isinstance(wanted, list | tuple | np.ndarray) else [wanted]:
        if isinstance(one, int | np.integer) or (isinstance(one, str) and not paths.is_file(one)):
            records = [{"id": str(one)}]
        else:
            records = _records(one, MOST_CARDS)
        cards += _row_cards(scene, *_locate(scene, records, "id", "smiles"))
    return cards


def _row_cards(scene: Scene, layer: MapRows, rows: np.ndarray) -> list[Card]:
    """Return a card for each row, with its id and the value that colours it."""
    ids = as_keys(cells_at(layer.ids, rows)).to_pylist()
    headings = [_shortened(one) if layer.has_ids else f"Row {one}" for one in ids]
    smiles = cells_at(layer.smiles, rows).to_pylist() if layer.smiles else [""] * len(rows)
    return [
        *map(Card, places_of(scene, layer, rows), headings, _values(scene, layer, rows), smiles)
    ]


def _values(scene: Scene, layer: MapRows, rows: np.ndarray) -> list[str]:
    """Say what some rows have in the column that colours the map."""
    coloring = scene.coloring
    if not (coloring and layer.has_column(coloring.name)):
        return [""] * len(rows)
    cells = cells_at(layer.qualified(coloring.name), rows)
    if coloring.classes:
        words = class_labels(cells).to_pylist()
    else:
        read = measure(cells)
        signs = written_signs(read.relations).to_pylist()
        words = [
            f"{sign}{_short(value)} {coloring.unit}".strip() if np.isfinite(value) else ""
            for sign, value in zip(signs, read.values, strict=True)
        ]
    name = _shortened(without_unit(coloring.name))
    return [f"{name}: {'none' if word in MISSING else _shortened(word)}" for word in words]


def _cliff_ends(scene: Scene, wanted: int | TableLike) -> np.ndarray:
    """Return the places of the steepest cliffs, or of the first in a table."""
    if isinstance(wanted, int | np.integer):
        from salsa_dr.analysis.series.cliffs import cliffs

        layer, column = _measured(scene)
        if column is None:
            raise InputError(
                "Cliffs are those of the column that colours the map. Give --color too, or give "
                "--cliffs the table that the command cliffs wrote."
            )
        pairs = cliffs(layer, column)[: int(wanted)]
        ends = [(layer, pairs[f"row_{end}"].to_numpy()) for end in "ab"]
    else:
        records = _records(wanted, MOST_CLIFFS)
        ends = [_locate(scene, records, f"id_{end}", f"smiles_{end}") for end in "ab"]
    if not len(ends[0][1]):
        log.warning("There are no cliffs to draw.")
    return np.stack([places_of(scene, *end) for end in ends], axis=1)


def _measured(scene: Scene) -> tuple[MapRows, str | None]:
    """Return the first layer that has the colour's column, and its name; else the map's rows."""
    if not scene.coloring:
        return scene.layers[0], None
    name = scene.coloring.name
    return next(layer for layer in scene.layers if layer.has_column(name)), name


def _records(table: object, most: int) -> list[_Record]:
    """Return the first rows of a table, as text."""
    columns = read_table(table)
    if (n_rows := len(next(iter(columns.values())))) > most:
        name = table if is_path(table) else "the table"
        log.info(f"The figure shows the first {most:,} of the {n_rows:,} rows of {name}.")
    return pa.table({name: as_keys(cells[:most]) for name, cells in columns.items()}).to_pylist()


def _locate(
    scene: Scene, records: list[_Record], id_column: str, smiles_column: str
) -> tuple[MapRows, np.ndarray]:
    """Return the first layer that has all the records, and their rows in it.

    Two libraries may number their rows alike, so the SMILES must agree too, where both have any.
    """
    if records and id_column not in records[0]:
        raise InputError(
            f"The table has no column {id_column!r}, only {some_of([*records[0]])}. Give one that "
            "series, cliffs or select wrote."
        )
    ids, absent = [record[id_column] for record in records], []
    for layer in scene.layers:
        rows = rows_with_ids(layer, ids)
        names, columns = [id_column], [layer.ids]
        if layer.smiles and all(smiles_column in record for record in records):
            names, columns = [id_column, smiles_column], [layer.ids, layer.smiles]
        cells = (as_keys(cells_at(column, rows)).to_pylist() for column in columns)
        found = dict(zip(zip(*cells, strict=True), rows, strict=True))
        keys = [tuple(record[name] for name in names) for record in records]
        absent.append([key[0] for key in keys if key not in found])
        if not absent[-1]:
            return layer, np.array([found[key] for key in keys], np.int64)
    raise InputError(
        f"{min(absent, key=len)[0]!r} is not the id of a row on this map, or that row has another "
        "structure. Take the ids from the rows that were mapped, or from an overlay."
    )


def places_of(scene: Scene, layer: MapRows, rows: np.ndarray) -> np.ndarray:
    """Return the coordinates of some of a layer's rows, along the scene's axes."""
    if not len(rows):
        return np.empty((0, len(scene.axes)))
    distinct, order = np.unique(rows, return_inverse=True)
    return to_dense(subset(coordinates_of(layer), distinct).read_all())[order][:, scene.axes]


def _short(value: float) -> str:
    """Write three digits, without an exponent where it can be avoided."""
    return f"{float(f'{value:.3g}'):,g}"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_HEADING else f"{text[: _LONGEST_HEADING - 1]}…"
