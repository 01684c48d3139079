"""Coordinates from another tool: finding them in its table, checking them, and matching ids."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.maps.user_tables import typed
from salsa_dr.errors import InputError, some_of
from salsa_dr.io.readers import names as naming
from salsa_dr.storage.cells import is_numeric
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.rows import to_dense

_AXIS = re.compile(r"(.*?)([xyz]|\d+)")


@dataclass(frozen=True)
class FeaturesAsCoordinates:
    """Reads a dataset's features as coordinates."""

    rows: Dataset

    def read(self, start: int, stop: int) -> np.ndarray:
        return _finite(to_dense(self.rows.read(start, stop)).astype(np.float64), start)


def _finite(coordinates: np.ndarray, first_row: int = 0) -> np.ndarray:
    if not np.isfinite(coordinates).all():
        row = first_row + int(np.argmin(np.isfinite(coordinates).all(axis=1)))
        raise InputError(f"Row {row:,} (from 0) has no finite coordinates. Leave it out.")
    return coordinates


def as_coordinates(source: object) -> np.ndarray:
    """Return an array or nested lists as finite coordinates, or refuse them."""
    try:
        array = np.asarray(source, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(
            "Give a fitted estimator, the path of a map, or coordinates with a row for each sample."
        )
    return _finite(array.reshape(len(array), -1))


def find_axes(columns: dict[str, pa.Array], by_name: bool = False) -> list[str]:
    """Choose x, y and z; or the like of UMAP_1 and UMAP_2; or the only numbers that there are.

    The last of these is not tried if the axes must be known `by_name`. There may be none.
    """
    numbers = [name for name, cells in columns.items() if is_numeric(typed(cells[:99]).type)]
    families: dict[str, dict[str, str]] = {}
    for name in numbers:
        if match := _AXIS.fullmatch(naming.key(name)):
            families.setdefault(match[1], {})[match[2]] = name
    runs = {}  # each prefix's columns, in the order of the axes
    for prefix, members in families.items():
        counting = [[str(n + first) for n in range(len(members))] for first in (0, 1)]
        for order in (["x", "y", "z"], ["x", "y"], *counting):
            if len(order) > 1 and set(order) <= set(members):
                runs[prefix] = [members[ending] for ending in order]
                break
    if "" in runs and naming.key(runs[""][0]) == "x":
        return runs[""]
    if len(runs) == 1:
        return runs.popitem()[1]
    free = [name for name in numbers if not naming.is_label(name, [*columns])]
    if "x" in free:
        return ["x"]
    return free if not (runs or by_name) and len(free) in (2, 3) else []


def axis_columns(columns: dict[str, pa.Array]) -> list[str]:
    """Return the names of the columns that hold the coordinates, or refuse the table."""
    if axes := find_axes(columns):
        return axes
    raise InputError(
        f"Cannot tell which of the columns ({some_of([*columns])}) are the coordinates. "
        "Name them x and y, and z if there is a third."
    )


def places_by_id(keys: pa.Array, wanted: pa.Array) -> np.ndarray:
    """Return where each of the data's ids stands among the coordinates', or -1."""
    strangers = keys.filter(pc.invert(pc.is_in(keys, wanted)))
    if len(strangers):
        raise InputError(
            f"{len(strangers):,} of the coordinates' ids, such as {strangers[0].as_py()!r}, are "
            f"not among the data's, such as {wanted[0].as_py()!r}. Give the data that was mapped."
        )
    places = pc.index_in(wanted, keys).fill_null(-1).to_numpy()
    if not len(keys) == len(pc.unique(keys)) == (places >= 0).sum():
        raise InputError(
            "Some ids are repeated, so the coordinates cannot be matched to the data by id. "
            "Give a row for each row of the data, in its order."
        )
    return places
