"""The median, maximum and spread of groups of measurements, some of which are only bounds.

A bound such as ``>10`` stands for every value that it allows. The median is lowest when each
measurement is at the low end of what it allows, and highest when each is at the high end. Where
the two agree, the median is exact. So every result is true, whatever lies behind the bounds.
"""

from typing import NamedTuple

import numpy as np

from salsa_dr.io.values.measurements import ABOVE, AT_LEAST


class Estimates(NamedTuple):
    """A number for each group, NaN where there is none, and its relation to the truth."""

    values: np.ndarray
    relations: np.ndarray


def medians(
    values: np.ndarray, relations: np.ndarray, groups: np.ndarray, n_groups: int
) -> Estimates:
    """Return the median of each group, or else a bound on it. No value may be NaN.

    Examples
    --------
    >>> values, relations = np.array([5.0, 8, 100, 5, 100]), np.array([0, 0, ABOVE, 0, ABOVE])
    >>> found = medians(values, relations, np.array([0, 0, 0, 1, 1]), 2)
    >>> found.values.tolist(), found.relations.tolist()
    ([8.0, 52.5], [0, 2])
    """
    lowest, above = _lowest_medians(values, relations, groups, n_groups)
    highest, below = _lowest_medians(-values, -relations, groups, n_groups)
    highest = -highest
    # A median that lies between two numbers is given by the one that takes the bounds as written.
    as_written, _ = _lowest_medians(values, np.zeros_like(relations), groups, n_groups)
    is_upper_bound = np.isinf(lowest) | (highest == as_written)
    found = np.where(is_upper_bound, highest, lowest)
    found_relations = np.select(
        [(lowest == highest) | ~np.isfinite(found), is_upper_bound],
        [0, np.where(below, -ABOVE, -AT_LEAST)],
        np.where(above, ABOVE, AT_LEAST),
    )
    return Estimates(np.where(np.isfinite(found), found, np.nan), found_relations)


def maxima(
    values: np.ndarray, relations: np.ndarray, groups: np.ndarray, n_groups: int
) -> Estimates:
    """Return the highest value of each group, or else a bound on it. No value may be NaN."""

    def highest(chosen: np.ndarray) -> np.ndarray:
        tops = np.full(n_groups, -np.inf)
        np.maximum.at(tops, groups[chosen], values[chosen])
        return tops

    reached, limit = highest(relations >= 0), highest(relations < 0)
    may_be_higher = (limit > reached) | np.isfinite(highest(relations > 0))
    from_below = np.where(highest(relations == ABOVE) == reached, ABOVE, AT_LEAST * may_be_higher)
    from_above = np.where(highest(relations == -AT_LEAST) == limit, -AT_LEAST, -ABOVE)
    cases = [np.isfinite(reached), np.isfinite(limit)]
    found = np.select(cases, [reached, limit], np.nan)
    return Estimates(found, np.select(cases, [from_below, from_above]))


def spreads(
    values: np.ndarray, relations: np.ndarray, groups: np.ndarray, n_groups: int
) -> Estimates:
    """Return each group's highest value less its lowest; with bounds, the least that it can be.

    A group of fewer than two has none.
    """
    top, bottom = np.full(n_groups, -np.inf), np.full(n_groups, np.inf)
    np.maximum.at(top, groups[relations >= 0], values[relations >= 0])
    np.minimum.at(bottom, groups[relations <= 0], values[relations <= 0])
    several = np.bincount(groups, minlength=n_groups) > 1
    bounded = np.bincount(groups[relations != 0], minlength=n_groups) > 0
    found = np.where(several, np.maximum(top - bottom, 0), np.nan)
    return Estimates(found, np.where(several & bounded, AT_LEAST, 0))


def _lowest_medians(
    values: np.ndarray, relations: np.ndarray, groups: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the least that each median can be, and whether it is sure to lie above that."""
    ends, is_open = np.where(relations < 0, -np.inf, values), relations == ABOVE
    order = np.lexsort((is_open, ends, groups))
    sizes = np.bincount(groups, minlength=n_groups)
    filled = np.flatnonzero(sizes)
    starts, sizes = (np.cumsum(sizes) - sizes)[filled], sizes[filled]
    lower, upper = order[starts + (sizes - 1) // 2], order[starts + sizes // 2]
    lowest, above = np.full(n_groups, np.nan), np.zeros(n_groups, bool)
    lowest[filled] = ends[lower] / 2 + ends[upper] / 2
    above[filled] = is_open[lower] | is_open[upper]
    return lowest, above
