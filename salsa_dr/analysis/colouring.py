"""A column of the data as the colours of points: a scale for numbers, a legend for classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from salsa_dr.errors import InputError, StoreError
from salsa_dr.ingestion.sources import as_paths
from salsa_dr.storage.dataset import open_dataset
from salsa_dr.storage.kinds import some_of
from salsa_dr.storage.records import Records

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
_CLASSES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
_MARKERS = "o^s"
_UNKNOWN = "#c8c8c8"


@dataclass(frozen=True)
class Colouring:
    """`values` are numbers, or indices into `classes`; NaN where missing or too rare to name."""

    label: str
    values: np.ndarray
    classes: tuple[str, ...] = ()

    def scatter(self, ax: Any, points: np.ndarray, style: dict[str, Any]) -> None:
        unknown = ~np.isfinite(self.values)
        if unknown.any():
            name = "other or missing" if self.classes else "missing"
            ax.scatter(*points[unknown].T, color=_UNKNOWN, label=name, **style)
        for number, name in enumerate(self.classes):
            marker, colour = divmod(number, len(_CLASSES))
            look = {"color": _CLASSES[colour], "marker": _MARKERS[marker], "label": f" {name}"}
            ax.scatter(*points[self.values == number].T, **look, **style)
        if not self.classes:
            drawn = ax.scatter(
                *points[~unknown].T, c=self.values[~unknown], cmap="viridis", **style
            )
            ax.figure.colorbar(drawn, ax=ax, label=self.label, shrink=0.7)
        if self.classes:
            place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
            ax.legend(title=self.label, markerscale=(30 / style["s"]) ** 0.5, **place)


def colouring(color: Any, model: Any, data: Any, shown: np.ndarray, n_rows: int) -> Colouring:
    """Return the colours of the `shown` rows, from a column's name or from a value for each row."""
    named = isinstance(color, str)
    column = _column(color, model, data) if named else color
    if len(column) != n_rows:
        raise InputError(f"There are {len(column):,} colour values for {n_rows:,} rows.")
    values = column[shown] if hasattr(column, "arrow") else np.asarray(column)[shown]
    label = _as_text(color if named else str(getattr(color, "name", None) or ""))
    if values.dtype.kind in "iuf":
        distinct = np.unique(values[np.isfinite(values)])
        if len(distinct) > 12 or (distinct != distinct.round()).any():
            return Colouring(label, values.astype(float))
        values = np.array([f"{value:.0f}" if np.isfinite(value) else "" for value in values])
    names, inverse, counts = np.unique(values.astype(str), return_inverse=True, return_counts=True)
    known = [n for n in np.argsort(-counts, kind="stable") if names[n] not in ("", "None", "nan")]
    kept = known[: len(_CLASSES) * len(_MARKERS)]  # the commonest is drawn first, underneath
    numbers = np.full(len(names), np.nan)
    numbers[kept] = np.arange(len(kept))
    return Colouring(label, numbers[inverse], tuple(_as_text(names[n][:40]) for n in kept))


def _column(name: str, model: Any, data: Any) -> Any:
    if data is None and name in model.kept and not _has_column(model, name):
        return getattr(model, f"row_{name}_")
    if data is None:
        data = model.annotations()
    elif as_paths(data):
        data = open_dataset(data)
    columns = data.columns if isinstance(data, Records) else data
    names = [str(one) for one in getattr(data, "columns", ())]
    if name not in names:
        found = f"Choose from: {some_of(names)}" if names else "The data has none; give values"
        raise InputError(f"There is no column {name!r} to colour by. {found}.")
    return columns[name]


def _has_column(model: Any, name: str) -> bool:
    try:
        return name in model.annotations().columns
    except StoreError:
        return False


def _as_text(text: str) -> str:
    """Keep Matplotlib from reading dollar signs as mathematics."""
    return text.replace("$", r"\$")
