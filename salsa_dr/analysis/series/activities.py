"""The rows' measured values, and which of them are the good ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from salsa_dr.analysis.arguments import ColumnLike
from salsa_dr.analysis.maps.column_values import Values
from salsa_dr.analysis.maps.map_rows import MapRows, Piece
from salsa_dr.errors import InputError, some_of
from salsa_dr.io.merging.kinds import Layout
from salsa_dr.io.readers.names import key
from salsa_dr.io.values.measurements import MOLAR, class_names, measure, written_signs

_ACTIVE_NAMES = ("1", "active", "true", "yes")


@dataclass(frozen=True)
class Activities:
    """The rows that have a value.

    Attributes
    ----------
    name, unit : the column's; "" for no unit
    rows : their sorted numbers
    values, relations : as in `Measurements`; for classes, places in `classes`, and zeros
    classes : the names of the classes, sorted; None for measurements
    """

    name: str
    unit: str
    rows: np.ndarray
    values: np.ndarray
    relations: np.ndarray
    classes: list[str] | None = None

    @classmethod
    def of(cls, placed: MapRows, column: ColumnLike, of: object = None) -> Self:
        """Read a column. It holds classes if it is text or only 0 and 1, or if `of` names one."""
        given = Values(placed, column)
        pieces = placed.map(_cells, {"": given.column}, "Reading values", with_coordinates=False)
        cells = pa.concat_arrays(list(pieces))
        read = measure(cells)
        binary = np.isin(read.values[read.known], (0, 1)).all() and not read.relations.any()
        if not given.numeric:
            words = class_names(cells).to_numpy(zero_copy_only=False)
            rows = np.flatnonzero(np.not_equal(words, None))  # type: ignore[call-overload]
            found = cls._of_classes(given.name, rows, words[rows])
        elif of in ("high", "low") or (of is None and not binary):
            rows = np.flatnonzero(read.known)
            found = cls(
                given.name, given.census.unit, rows, read.values[rows], read.relations[rows]
            )
        else:
            rows = np.flatnonzero(read.known & (read.relations == 0))
            found = cls._of_classes(given.name, rows, read.values[rows])
        if not len(rows):
            raise InputError(f"No row has a value of {given.name!r}. Choose another column.")
        if isinstance(column, str):
            _require_one_kind(placed, placed.name_of(column), rows)
        return found

    @classmethod
    def _of_classes(cls, name: str, rows: np.ndarray, cells: np.ndarray) -> Self:
        distinct, places = np.unique(cells, return_inverse=True)
        names = [one if isinstance(one, str) else f"{one:.15g}" for one in distinct.tolist()]
        return cls(name, "", rows, places.astype(np.float64), np.zeros(len(rows), np.int8), names)

    @property
    def are_concentrations(self) -> bool:
        """Whether the values are molar and above 0, so that they compare by their ratios."""
        return self.unit in MOLAR and bool((self.values > 0).all())

    def wanted(self, of: object) -> str:
        """Return the class that is sought, or "high" or "low", with the default filled in."""
        if self.classes is None:
            return str(of or ("low" if self.unit in MOLAR else "high"))
        if of is None:
            active = [name for name in self.classes if name.lower() in _ACTIVE_NAMES]
            rarest = int(np.bincount(self.values.astype(np.int64)).argmin())
            return active[0] if active else self.classes[rarest]
        spelled = f"{float(of):.15g}" if isinstance(of, int | float | np.number) else str(of)
        if spelled not in self.classes:
            raise InputError(f"{self.name!r} has no class {of!r}: {some_of(self.classes)}.")
        return spelled

    def are(self, name: str) -> np.ndarray:
        """Mark the values that are of one class."""
        return np.asarray(self.values == (self.classes or []).index(name))

    def to_frame(self) -> pd.DataFrame:
        """Return the values as a table shows them: numbers with relations, or classes' names."""
        if self.classes is None:
            table = pa.table({"relation": written_signs(self.relations), "value": self.values})
            return table.to_pandas()
        names = pd.Series(self.classes)
        if names.str.fullmatch(r"0|-?[1-9]\d{0,14}").all():
            names = names.astype("Int64")
        return names[self.values.astype(np.int64)].reset_index(drop=True).to_frame("value")

    def summary(self) -> dict[str, object]:
        """Return the column's name and unit, and its numbers of values and of bounds, as JSON."""
        counts = {"measured": len(self.rows), "censored": int(np.count_nonzero(self.relations))}
        return {"column": self.name, "unit": self.unit, **counts}


def is_pchembl(name: str) -> bool:
    """Tell ChEMBL's logarithm, which puts potencies of several types on one scale."""
    return key(name).startswith("pchembl")


def _require_one_kind(placed: MapRows, name: str, rows: np.ndarray) -> None:
    """Refuse a column such as Standard Value where its `rows` are of several types or targets."""
    layout = Layout.of(placed.columns)
    telling = [layout.type, layout.target] if name == layout.value else []
    telling += [layout.target] if is_pchembl(name) else []
    for other in filter(None, telling):
        kinds = class_names(placed.take(rows, [other])[other]).drop_null().unique()
        if len(kinds) > 1:
            raise InputError(
                f"{name!r} mixes measurements that differ in {other!r}: "
                f"{some_of(sorted(kinds.to_pylist()))}. Give each kind its own column with "
                "--merge-duplicates, or first keep one kind with select --where."
            )


def _cells(piece: Piece) -> pa.Array:
    return piece.cells[""]
