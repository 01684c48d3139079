"""Dense rows as the few whole numbers by which `float_kernels` rules most pairs out.

Pulling rows into a ball and projecting them on orthonormal axes lengthen no distance, and rounding
adds at most a known slack. So the choices made here change a search's time, but not its result.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from salsa_dr.neighbors.float_kernels import BALL, round_rows
from salsa_dr.numerics.tiles import frozen

_FEWEST_PROJECTED = 4096  # rows
_AXES = (8, 16, 24, 32, 48, 64, 96, 128)
_SAMPLE, _PROBES = 512, 64
_SAMPLE_VALUES = 1 << 21  # so that very wide rows stay within the memory budget
_MEASURED, _LEAST_SHARE = 100, 0.005  # of the rows, that a query measures even with every column
_ROUNDED_VALUES = 1 << 17


@dataclass(frozen=True)
class Sieve:
    """Rows become `(rows - center) * scale`, within the ball, and times the `axes` if any."""

    center: np.ndarray
    scale: float
    axes: np.ndarray | None = None

    @classmethod
    def of(cls, rows: np.ndarray) -> "Sieve":
        n_few = min(_SAMPLE, max(16, _SAMPLE_VALUES // rows.shape[1]))
        few = rows[:: -(-len(rows) // n_few)].astype(np.float64)
        center = np.median(few, axis=0)
        radii = np.sort(np.linalg.norm(few - center, axis=1))
        radius = min(1.5 * radii[-1], 4 * radii[len(radii) * 9 // 10])  # whatever outliers do
        plain = cls(center, BALL / radius if radius > 1e-290 else 1.0)
        if len(rows) < _FEWEST_PROJECTED or rows.shape[1] < 2 * _AXES[1]:
            return plain
        few = frozen(rows[np.linspace(0, len(rows) - 1, 2 * _SAMPLE, dtype=int)])
        sample = plain.round(few)[0][:, : rows.shape[1]].astype(np.float32)
        return replace(plain, axes=_quickest_axes(sample[::2], sample[1::2], len(rows)))

    @property
    def depth(self) -> int:
        """How many whole numbers a row becomes."""
        return len(self.center) if self.axes is None else self.axes.shape[1]

    @property
    def slack(self) -> float:
        """The most that rounding adds to a distance. The last term is for float32's products."""
        columns = len(self.center)
        return 1 + math.sqrt(columns) + (self.axes is not None) * (self.depth**0.5 + columns / 40)

    def round(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return int16 rows, padded to an even number of columns, and their squared norms."""
        whole = np.zeros((len(rows), self.depth + self.depth % 2), np.int16)
        norms = np.zeros(len(whole), np.int32)
        if self.axes is None:
            round_rows(rows, self.center, self.scale, whole, norms)
            return whole, norms
        plain, columns = replace(self, axes=None), rows.shape[1]
        for start in range(0, len(rows), step := max(16, _ROUNDED_VALUES // columns)):
            full = plain.round(rows[start : start + step])[0][:, :columns]
            projected, own = np.rint(full @ self.axes), slice(start, start + len(full))
            whole[own] = projected
            norms[own] = np.einsum("ij,ij->i", whole[own], whole[own], dtype=np.int32)
        return whole, norms


def _quickest_axes(sample: np.ndarray, others: np.ndarray, n_rows: int) -> np.ndarray | None:
    """Return about the sample's top principal axes, as many as suit a search of the others best.

    Fewer axes make the sieve cheaper, but let more pairs through to be measured.
    """
    columns = sample.shape[1]
    counts = [count for count in _AXES if 2 * count <= columns]
    mixed = np.random.default_rng(0).standard_normal((len(sample), counts[-1]), np.float32)
    directions = sample.T @ (sample @ (sample.T @ mixed))
    axes = np.linalg.qr(directions.astype(np.float64))[0].astype(np.float32)

    def squares(rows: np.ndarray) -> np.ndarray:
        norms, probes = np.square(rows).sum(axis=1), slice(None, None, len(rows) // _PROBES)
        return np.asarray(norms[probes, None] + norms - 2 * rows[probes] @ rows.T)

    rank = math.ceil(len(others) * max(_LEAST_SHARE, _MEASURED / n_rows))
    limits = np.partition(true := squares(others), rank, axis=1)[:, rank, None]

    def cost(count: int, found: np.ndarray) -> float:
        """In the time that the sieve takes for one column of one pair."""
        return count + (1800 + 15 * columns) * float((found <= limits).mean() - 1 / len(others))

    projected = others @ axes
    least, count = min((cost(count, squares(projected[:, :count])), count) for count in counts)
    return axes[:, :count].copy() if least < 0.9 * cost(columns, true) else None
