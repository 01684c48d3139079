"""Fisher's discriminants and Hotelling's canonical correlations, from a scatter matrix."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.methods.base.checks import all_rows_equal
from salsa_dr.methods.linear.factors import CholeskyFactor
from salsa_dr.methods.linear.principal import top_eigenpairs_of
from salsa_dr.methods.linear.scatter_kernels import Scatter
from salsa_dr.numerics.eigen import signed
from salsa_dr.storage.serialization import storable

log = logging.getLogger(__name__)

_RANK_TOLERANCE = 1e-10  # of a column's variance
_LEAST_SHRINKAGE = 1e-6


@storable("Discriminants", centers="centres")
@dataclass(frozen=True)
class Discriminants:
    """Along `(row - mean) @ axes`, classes have variance 1 and their means lie farthest apart.

    Attributes
    ----------
    axes : (n_features, the least of n_features and n_classes - 1)
    separations : the variance of the classes' means along each axis
    centers : those means
    """

    mean: np.ndarray
    axes: np.ndarray
    separations: np.ndarray
    centers: np.ndarray
    priors: np.ndarray
    shrinkage: float

    def padded(self, count: int) -> Self:
        """Add axes of zeros, up to `count`."""
        eye = np.eye(len(self.separations), count)
        wider = {name: getattr(self, name) @ eye for name in ("axes", "separations", "centers")}
        return replace(self, **wider)


def discriminants(
    scatter: Scatter, shrinkage: float | str | None, one_unit: bool = False, ridge: float = 0.0
) -> Discriminants:
    """Solve `between @ a = separation * within @ a`, with `ridge` added to the within scatter.

    Parameters
    ----------
    shrinkage : an amount from 0 to 1; "auto" to estimate it; None to do so only if it is needed
    one_unit : whether the columns share a unit. If not, "auto" shrinks their correlations.
    """
    mean = scatter.mean
    priors = scatter.counts / scatter.count
    gaps = scatter.means - mean
    total = scatter.matrix.diagonal() / scatter.count + priors @ gaps**2
    # Constant columns are left out.
    used = np.flatnonzero(np.sqrt(np.maximum(total, 0)) > 1e-15 * np.abs(mean))
    if not len(used):
        raise all_rows_equal(scatter.count)
    matrix = scatter.matrix[np.ix_(used, used)] / scatter.count
    diagonal = matrix.reshape(-1)[:: len(used) + 1]
    diagonal += ridge / scatter.count
    level = diagonal.sum() / len(mean) or total.mean()
    spreads = np.sqrt(np.where(diagonal > 1e-14 * total[used], diagonal, total[used]))
    between = gaps.T[used] * np.sqrt(priors)

    def factorize(amount: float, target: float | np.ndarray) -> tuple[np.ndarray, CholeskyFactor]:
        """Shrink the covariance towards `target`. Return its deviations and their correlations."""
        sizes = np.sqrt((1 - amount) * spreads**2 + amount * target)
        scaled = matrix * ((1 - amount) / sizes)
        scaled /= sizes[:, None]
        scaled.reshape(-1)[:: len(used) + 1] += amount * target / sizes**2
        return sizes[:, None], CholeskyFactor.of(scaled, _RANK_TOLERANCE)

    amount = 0.0 if shrinkage is None or isinstance(shrinkage, str) else float(shrinkage)
    # So many columns leave directions in which no class varies: there is no need to look.
    crowded = shrinkage is None and not ridge and len(used) > 2 * scatter.count
    if shrinkage != "auto" and not crowded:
        sizes, factor = factorize(amount, level)
        null = factor.null_space()
        # The share of the classes' separation that lies where no class varies.
        lost = np.linalg.norm(null.T @ (between / sizes)) / (np.linalg.norm(between / sizes) or 1)
        scarce = null.size > 0 and 4 * factor.rank > scatter.count
    if shrinkage == "auto" or crowded or (shrinkage is None and (lost > 1e-4 or scarce)):
        units = np.full_like(spreads, np.sqrt(level)) if one_unit else spreads
        amount = _estimated_shrinkage(matrix / units / units[:, None], scatter)
        sizes, factor = factorize(amount, units**2)
        null = factor.null_space()
        if shrinkage is None:
            log.warning(
                "The scatter within classes is singular, and would give a misleading map, so it "
                f"is shrunk by {amount:.3g}. To choose the amount give shrinkage, or for a kernel "
                "alpha."
            )
    if not factor.rank:
        raise InputError("No class varies, so without shrinkage there is no scale. Leave it out.")

    # Once the classes are whitened, the discriminants are the principal axes of their means.
    between /= sizes
    rotations, values, _ = np.linalg.svd(factor.whiten(between - null @ (null.T @ between)), False)
    found = factor.axes(rotations * (values > 1e-9 * values[0]))
    count = min(len(mean), len(priors) - 1)
    axes = np.zeros((len(mean), count))
    axes[used, : found.shape[1]] = signed(found - null @ (null.T @ found))[:, :count] / sizes
    centers = gaps @ axes
    return Discriminants(mean, axes, priors @ centers**2, centers, priors=priors, shrinkage=amount)


def _estimated_shrinkage(covariance: np.ndarray, scatter: Scatter) -> float:
    """Return the oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010)."""
    size, freedom = len(covariance), scatter.count - len(scatter.counts)
    squared_trace, squares = covariance.trace() ** 2, np.vdot(covariance, covariance)
    below = (freedom + 1 - 2 / size) * (squares - squared_trace / size)
    amount = ((1 - 2 / size) * squares + squared_trace) / below if below > 0 else 1
    return float(np.clip(amount, _LEAST_SHRINKAGE, 1))


def canonical_axes(
    scatter: Scatter, split: int, ridges: Sequence[float], count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the canonical correlations of the columns before and after `split`, and their axes.

    Each view's `ridge` is added to its scatter. Coordinates have variance 1, or are zero where
    the views have no more in common.
    """
    views = slice(split), slice(split, None)
    scatters = [scatter.matrix[view, view] for view in views]
    factors, scales = [], []
    for within, ridge in zip(scatters, ridges, strict=True):
        regular = within + ridge * np.eye(len(within))
        scales.append(1 / np.sqrt(np.maximum(regular.diagonal(), 1e-300))[:, None])
        factors.append(CholeskyFactor.of(regular * scales[-1] * scales[-1].T, _RANK_TOLERANCE))
    cross = scatter.matrix[views] * scales[0] * scales[1].T
    cross = factors[0].whiten(factors[1].whiten(cross.T).T)
    tall = cross if len(cross) >= cross.shape[1] else cross.T
    values, short = top_eigenpairs_of(tall.T @ tall, min(count, tall.shape[1]))
    short = short[:, values > 1e-14]
    rotations = (tall @ short, short) if tall is cross else (short, tall @ short)
    both = []
    for factor, scale, within, rotation in zip(factors, scales, scatters, rotations, strict=True):
        axes = factor.axes(rotation) * scale
        axes /= np.sqrt((axes * (within @ axes)).sum(axis=0) / scatter.count)
        both.append(np.pad(axes, ((0, 0), (0, count - axes.shape[1]))))
    correlations = (both[0] * (scatter.matrix[views] @ both[1])).sum(axis=0) / scatter.count
    return correlations, both[0], both[1]
