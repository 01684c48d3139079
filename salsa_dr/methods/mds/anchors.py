"""Placing rows against points that stay fixed, each row by itself."""

from dataclasses import dataclass

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.methods.mds.stress_kernels import place_rows
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.metrics.tiles import padded
from salsa_dr.numerics.lanes import aligned
from salsa_dr.storage.rows import Block
from salsa_dr.storage.serialization import storable

NEAR = 1e-3  # times the root mean square dissimilarity: rows this close are nearly the same
_TRIALS, _FEW = 48, 512


def axes_table(points: np.ndarray) -> np.ndarray:
    """Return (L, n_points) coordinates in the form that the kernels take."""
    table = aligned((max(2, len(points)), padded(points.shape[1])), np.float32)
    table.fill(0)
    table[: len(points), : points.shape[1]] = points
    return table


def padded_masses(masses: np.ndarray) -> np.ndarray:
    return axes_table(masses[None])[0]


def sammon_weights(values: np.ndarray, size: float) -> np.ndarray:
    """Return the inverse dissimilarities, limited so that a zero has a finite weight."""
    return np.asarray(np.float32(size) / np.maximum(values, np.float32(NEAR * size)))


@storable("Anchors")
@dataclass(frozen=True)
class Anchors:
    """Fitted points in a random order, so that the first few stand for all.

    Attributes
    ----------
    points : (L, n_points), in the metric's unit
    size : the root mean square dissimilarity, in that unit
    curve : for a non-metric map, dissimilarities and the distances that they stand for
    """

    reference: ReferencePoints
    points: np.ndarray
    masses: np.ndarray
    size: float
    sammon: bool = False
    curve: np.ndarray | None = None

    def place(
        self, block: Block, first_row: int, roam: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' coordinates in the metric's unit, and their normalised stresses.

        A row that is nearly the same as an anchor stays beside it, unless it may `roam`.
        """
        count = len(self.masses)
        table, masses = axes_table(self.points), padded_masses(self.masses)
        gaps = table[:, : min(_TRIALS, count), None] - table[:, None, :_FEW]
        trials = np.sqrt(np.square(gaps).sum(axis=0))
        placed, stresses = np.empty((block.shape[0], len(self.points))), np.empty(block.shape[0])
        for rows, values in self.reference.measure(block, first_row):
            weights = masses[None]
            if self.reference.columns is None:
                nearest = values[:, :count].argmin(axis=1)
            else:
                nearest, weights = self._known(values, weights, table, first_row + rows.start)
            if self.sammon:
                weights = weights * sammon_weights(values, self.size)
            if self.curve is not None:
                values = self._through_curve(values, nearest)
            given = values, weights, nearest, table, trials, NEAR * self.size, roam
            place_rows(*given, placed[rows], stresses[rows])
        if not np.isfinite(stresses).all():
            raise InputError(
                f"Row {first_row + np.isfinite(stresses).argmin():,} (counting from 0) is too far "
                "from the fitted rows to place. Is it in the same units?"
            )
        return placed, stresses

    def _known(
        self, values: np.ndarray, weights: np.ndarray, table: np.ndarray, first_row: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest points of a matrix's rows, and weights that leave out their NaNs."""
        own = values[:, : len(self.masses)]
        nearest = own.argmin(axis=1)  # a NaN, if there is any
        if np.isnan(own[np.arange(len(own)), nearest]).any():
            missing = np.isnan(values)
            if (empty := missing[:, : own.shape[1]].all(axis=1)).any():
                raise InputError(
                    f"Row {first_row + empty.argmax():,} (counting from 0) has no dissimilarity to "
                    "any fitted row or landmark. Give it some, or drop it."
                )
            nearest, weights = np.nanargmin(own, axis=1), weights * ~missing
            values[missing] = self.size
        for row in np.flatnonzero(own[np.arange(len(own)), nearest] == 0):
            if len(tied := np.flatnonzero(own[row] == 0)[:_TRIALS]) > 1:  # which is the row itself?
                distances = np.linalg.norm(table[:, tied, None] - table[:, None], axis=0)
                errors = np.square(distances - values[row]) * weights[row % len(weights)]
                nearest[row] = tied[errors.sum(axis=1).argmin()]
        return nearest, weights

    def _through_curve(self, values: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """Return target distances. The curve goes on in proportion, and keeps near rows near."""
        given, fitted = self.curve  # type: ignore[misc]
        targets = np.interp(values, given, fitted) * np.maximum(1, values / given[-1])
        own = np.arange(len(values)), nearest
        targets[own] = np.where(values[own] <= NEAR * self.size, values[own], targets[own])
        return np.asarray(targets, np.float32)
