"""A column of the data as colours: a scale for numbers, a palette for classes."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.colors import to_hex, to_rgb

from salsa_dr.errors import InputError
from salsa_dr.io.values.measurements import Census, census_of, class_labels, measure, plain
from salsa_dr.storage.cells import blank_missing, is_numeric

# Okabe and Ito's palette, which people with any common colour blindness can tell apart. Then three
# of Paul Tol's colours and a brown, and paler copies of all twelve.
_OKABE_ITO = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000"
_STRONG = *_OKABE_ITO, "#332288", "#882255", "#999933", "#8c510a"
PALETTE = (*_STRONG, *(to_hex(0.55 + 0.45 * np.array(to_rgb(one))) for one in _STRONG))
OTHER, MISSING = "#6e6e6e", "#d4d4d4"
MOST_CODES = 12  # whole numbers with no more distinct values than this are classes
_CLASS_NAME = re.compile(r"(class|cluster|label|category|series)(_?id)?$", re.IGNORECASE)

Limits = tuple[float | None, float | None]


@dataclass(frozen=True)
class Coloring:
    """How a column's cells become colours. Without `classes`, they are numbers on a scale."""

    name: str
    classes: tuple[str, ...] = ()
    log: bool = False
    limits: Limits = (None, None)
    unit: str = ""
    palette: tuple[str, ...] = PALETTE

    @classmethod
    def of(
        cls, name: str, parts: Iterable[pa.Array], log: bool = False, limits: Limits | None = None
    ) -> Self:
        """Judge a column by some `parts` of it. A log scale or limits ask for numbers."""
        scaled = log or limits is not None
        limits = checked_limits(limits, log)
        census, cells = Census(), []
        for part in parts:
            census += census_of(part)
            if len(filled := _filled(part)):
                cells.append(filled)
        numeric = census.holds_numbers or all(is_numeric(part.type) for part in cells)
        if scaled and not numeric:
            raise InputError(
                f"{name!r} holds classes such as {cells[0][0].as_py()!r}, and a log scale or "
                "limits need numbers. Leave those out, or colour by another column."
            )
        if not numeric:
            return cls(name, _commonest(cells))
        census.require_one_scale(name)
        if scaled or census.counts["bounds"]:
            return cls(name, log=log, limits=limits, unit=census.unit)
        if _CLASS_NAME.search(name) and all(map(_is_whole, cells)):
            return cls(name, tuple(sorted(_commonest(cells), key=float)))
        return cls(name, _codes(cells), unit=census.unit)

    @property
    def label(self) -> str:
        """The name with the unit, unless it has that already."""
        said = self.unit.replace("u", "") in self.name
        return self.name if said else f"{self.name} [{self.unit}]"

    @property
    def colors(self) -> tuple[str, ...]:
        """One for each class, and a last one for all others."""
        return (*self.palette[: len(self.classes)], OTHER)

    def encode(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray, Census]:
        """Return each cell's class number or place on the scale, NaN if it has none.

        Also returns its relation, and a census that counts those that the scale leaves "unusable".
        """
        if self.classes:
            words = blank_missing(class_labels(cells))
            codes = pc.index_in(words, pa.array(self.classes)).fill_null(len(self.classes))
            return np.where(words.is_valid(), codes, np.nan), np.zeros(len(cells)), Census()
        read = measure(cells)
        values = read.values
        if self.log:
            values = np.log10(values, out=np.full(len(values), np.nan), where=values > 0)
        known = ~np.isnan(values)
        census = read.census(known)
        unusable = (read.known & ~known) | read.unreadable | read.no_result
        census.counts["unusable"] = int(unusable.sum())
        return values, read.relations, census

    def span(self, values: np.ndarray) -> tuple[float, float]:
        """Return the scale's ends: the limits, or else such that a few outliers do not set them."""
        tail = 0.01 if len(values) > 200 else 0.0
        low, high = np.quantile(values, [tail, 1 - tail]) if len(values) else (0.0, 1.0)
        if low == high and len(values):
            low, high = values.min(), values.max()
        least, most = (np.log10(end) if self.log and end else end for end in self.limits)
        low = low if least is None else least
        high = high if most is None else most
        if low < high:
            return low, high
        return (low, low + 1) if most is None else (high - 1, high)

    def remarks(self, census: Census) -> str:
        """Say what became of the cells that `encode` counted."""
        lines = []
        if n_bounds := census.counts["bounds"]:
            lines.append(f"Censored values (>, <) count at their bound: {n_bounds:,}.")
            lines.append("A mean that includes them is a bound too.")
        if n_unusable := census.counts["unusable"]:
            wanted = "numbers above 0" if self.log else "numbers"
            lines.append(f"Cells that are not {wanted} count as missing: {n_unusable:,}.")
        return "\n".join(lines)


def _filled(cells: pa.Array) -> pa.Array:
    """Return the cells that are not missing."""
    cells = plain(cells)
    if pa.types.is_floating(cells.type):
        return cells.filter(pc.invert(pc.is_nan(cells)))
    return (cells if is_numeric(cells.type) else blank_missing(cells)).drop_null()


def _commonest(parts: list[pa.Array]) -> tuple[str, ...]:
    """Return the commonest classes, as many as the palette has colours, sorted."""
    counts: Counter[str] = Counter()
    for part in parts:
        tally = pc.value_counts(class_labels(part))
        top = np.argsort(-tally.field("counts").to_numpy(), kind="stable")[:256]
        counts.update({one["values"]: one["counts"] for one in tally.take(top).to_pylist()})
    return tuple(sorted(word for word, _ in counts.most_common(len(PALETTE))))


def _is_whole(cells: pa.Array) -> bool:
    return is_numeric(cells.type) and not (measure(cells).values % 1).any()


def _codes(parts: list[pa.Array]) -> tuple[str, ...]:
    """Return the values as classes if they are a few whole numbers, and else nothing."""
    found: set[float] = set()
    for part in parts:
        if not is_numeric(part.type) or len(distinct := pc.unique(part)) > MOST_CODES:
            return ()
        found |= set(distinct.to_pylist())
    whole = len(found) <= MOST_CODES and all(abs(one) < 1e6 and one == int(one) for one in found)
    return tuple(str(int(one)) for one in sorted(found)) if whole else ()


def checked_limits(limits: Limits | None, log: bool) -> Limits:
    """Return the ends of a colour scale as numbers or None, or refuse them."""
    if limits is None:
        return None, None
    try:
        low, high = (None if end is None else float(end) for end in limits)
    except (TypeError, ValueError):
        raise InputError(f"The limits are a low and a high number, not {limits!r}.") from None
    ends = [end for end in (low, high) if end is not None]
    if not np.isfinite(ends).all() or (len(ends) == 2 and ends[0] >= ends[1]):
        raise InputError(f"The limits must be finite and rise, unlike {low} and {high}.")
    if log and min(ends, default=1) <= 0:
        raise InputError("The limits of a log scale must be above 0, in the data's units.")
    return low, high
