"""The cautious ends of 95% intervals, by which nodes, series and scaffolds are ranked."""

import numpy as np

FEWEST_MOLECULES = 3  # with a value, in a group that is ranked
_Z_95 = 1.96  # the standard errors to each end of a 95% interval
_PRIOR_MOLECULES = 4


def least_share(share: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Return the low end of Wilson's interval for a `share` of `count` molecules."""
    hits, square = share * count, _Z_95**2
    reach = _Z_95 * np.sqrt(hits * (count - hits).clip(0) / count + square / 4)
    return (hits + square / 2 - reach) / (count + square)


def margin_of_mean(variance: np.ndarray, count: np.ndarray, overall_variance: float) -> np.ndarray:
    """Return how far the interval reaches from the mean of `count` molecules.

    A group of few molecules is taken to vary as all the rows do.
    """
    scatter = variance * count + _PRIOR_MOLECULES * overall_variance
    return _Z_95 * np.sqrt(scatter / (count + _PRIOR_MOLECULES) / count)
