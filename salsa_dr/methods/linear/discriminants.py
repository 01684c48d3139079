"""Fisher's discriminants and Hotelling's canonical correlations, from a scatter matrix."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.methods.linear.factors import CholeskyFactor
from salsa_dr.methods.linear.principal import leading
from salsa_dr.methods.linear.scatter_kernels import Scatter
from salsa_dr.numerics.eigen import signed
from salsa_dr.storage.serialization import storable

log = logging.getLogger(__name__)

_RANK_TOLERANCE = 1e-10  # of a column's variance
_LEAST_SHRINKAGE = 1e-6


@storable("Discriminants")
@dataclass(frozen=True)
class Discriminants:
    """Along `(row - mean) @ axes`, classes have variance 1 and their means lie farthest apart.

    Attributes
    ----------
    axes : (n_features, the least of n_features and n_classes - 1)
    separations : the variance of the classes' means along each axis
    centres : those means
    """

    mean: np.ndarray
    axes: np.ndarray
    separations: np.ndarray
    centres: np.ndarray
    priors: np.ndarray
    shrinkage: float

    def padded(self, count: int) -> "Discriminants":
        """Add axes of zeros, up to `count`."""
        eye = np.eye(len(self.separations), count)
        own = {name: getattr(self, name) @ eye for name in ("axes", "separations", "centres")}
        return replace(self, **own)


def discriminants(
    scatter: Scatter, shrinkage: float | str | None, one_unit: bool = False, ridge: float = 0.0
) -> Discriminants:
    """Solve `between @ a = separation * within @ a`, with `ridge` added to the within scatter.

    Parameters
    ----------
    shrinkage : as for `LDA`
    one_unit : whether the columns share a unit. If not, "auto" shrinks their correlations.
    """
    mean, priors = scatter.mean, scatter.counts / scatter.count
    gaps, within = scatter.means - mean, scatter.matrix.diagonal() / scatter.count
    total = within + priors @ gaps**2
    used = np.flatnonzero(np.sqrt(np.maximum(total, 0)) > 1e-15 * np.abs(mean))
    if not len(used):
        raise InputError(f"All {scatter.count:,} rows are equal. A map needs rows that differ.")
    matrix = scatter.matrix[np.ix_(used, used)] / scatter.count
    diagonal = matrix.reshape(-1)[:: len(used) + 1]
    diagonal += ridge / scatter.count
    level = diagonal.sum() / len(mean) or total.mean()
    spreads = np.sqrt(np.where(diagonal > 1e-14 * total[used], diagonal, total[used]))
    apart = gaps.T[used] * np.sqrt(priors)

    def solve(amount: float, spreads: np.ndarray, target: float | np.ndarray) -> tuple:
        sizes = np.sqrt((1 - amount) * spreads**2 + amount * target)
        scaled = matrix * ((1 - amount) / sizes)
        scaled /= sizes[:, None]
        scaled.reshape(-1)[:: len(used) + 1] += amount * target / sizes**2
        factor = CholeskyFactor.of(scaled, _RANK_TOLERANCE)
        return sizes[:, None], factor, factor.null_space()

    amount = 0.0 if shrinkage is None or isinstance(shrinkage, str) else float(shrinkage)
    # So many columns leave directions in which no class varies: there is no need to look.
    crowded = shrinkage is None and not ridge and len(used) > 2 * scatter.count
    if shrinkage != "auto" and not crowded:
        sizes, factor, null = solve(amount, spreads, level)
        lost = np.linalg.norm(null.T @ (apart / sizes)) / (np.linalg.norm(apart / sizes) or 1)
        scarce = null.size > 0 and 4 * factor.rank > scatter.count
    if shrinkage == "auto" or crowded or (shrinkage is None and (lost > 1e-4 or scarce)):
        units = np.full_like(spreads, np.sqrt(level)) if one_unit else spreads
        amount = _estimated_shrinkage(matrix / units / units[:, None], scatter)
        sizes, factor, null = solve(amount, spreads, units**2)
        if shrinkage is None:
            log.warning(
                "The scatter within classes is singular, and would give a misleading map, so it "
                f"is shrunk by {amount:.3g}. To choose the amount give shrinkage, or for a kernel "
                "alpha."
            )
    if not factor.rank:
        raise InputError("No class varies, so without shrinkage there is no scale. Leave it out.")

    apart /= sizes
    turns, values, _ = np.linalg.svd(factor.whiten(apart - null @ (null.T @ apart)), False)
    found = factor.axes(turns * (values > 1e-9 * values[0]))
    axes = np.zeros((len(mean), count := min(len(mean), len(priors) - 1)))
    axes[used, : found.shape[1]] = signed(found - null @ (null.T @ found))[:, :count] / sizes
    centres = gaps @ axes
    return Discriminants(mean, axes, priors @ centres**2, centres, priors, amount)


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
    owns = [scatter.matrix[view, view] for view in views]
    factors, scales = [], []
    for own, ridge in zip(owns, ridges, strict=True):
        regular = own + ridge * np.eye(len(own))
        scales.append(1 / np.sqrt(np.maximum(regular.diagonal(), 1e-300))[:, None])
        factors.append(CholeskyFactor.of(regular * scales[-1] * scales[-1].T, _RANK_TOLERANCE))
    cross = scatter.matrix[views] * scales[0] * scales[1].T
    cross = factors[0].whiten(factors[1].whiten(cross.T).T)
    tall = cross if len(cross) >= cross.shape[1] else cross.T
    values, short = leading(tall.T @ tall, min(count, tall.shape[1]))
    short = short[:, values > 1e-14]
    turns = (tall @ short, short) if tall is cross else (short, tall @ short)
    both = []
    for factor, scale, own, turn in zip(factors, scales, owns, turns, strict=True):
        axes = factor.axes(turn) * scale
        axes /= np.sqrt((axes * (own @ axes)).sum(axis=0) / scatter.count)
        both.append(np.pad(axes, ((0, 0), (0, count - axes.shape[1]))))
    correlations = (both[0] * (scatter.matrix[views] @ both[1])).sum(axis=0) / scatter.count
    return correlations, both[0], both[1]
