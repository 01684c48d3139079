"""Medians and spreads of bounded values are true, whatever lies behind the bounds."""

import operator
from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from salsa_dr.io.values.medians import medians, spreads

HOLDS = {-2: operator.lt, -1: operator.le, 0: operator.eq, 1: operator.ge, 2: operator.gt}
# Where the truth may lie, from the number that is written: as near as it can be, or far off.
OFFSETS = {-2: (-0.25, -99), -1: (0, -99), 0: (0,), 1: (0, 99), 2: (0.25, 99)}
MEASUREMENTS = st.lists(
    st.tuples(st.integers(0, 6), st.sampled_from([0, 0, -2, -1, 1, 2])), min_size=1, max_size=6
)


def estimate(function, measurements):
    values, relations = np.array(measurements).T
    found = function(values.astype(float), relations, np.ones(len(values), int), 3)
    assert np.isnan(found.values[[0, 2]]).all()
    return found.values[1], found.relations[1]


def truths(measurements):
    choices = ([value + offset for offset in OFFSETS[sign]] for value, sign in measurements)
    return np.array(list(product(*choices)))


@given(MEASUREMENTS)
@settings(derandomize=True, max_examples=300, deadline=None)
def test_a_median_holds_for_every_truth_and_is_exact_if_they_agree(measurements):
    value, relation = estimate(medians, measurements)
    possible = np.median(truths(measurements), axis=1)
    if np.isnan(value):
        assert possible.min() < -40 < 40 < possible.max()
    else:
        assert HOLDS[relation](possible, value).all()
        assert (relation == 0) == (np.ptp(possible) == 0)
        assert np.abs(possible - value).min() <= 0.25


@given(MEASUREMENTS.filter(lambda found: len(found) > 1))
@settings(derandomize=True, max_examples=200, deadline=None)
def test_a_spread_holds_for_every_truth(measurements):
    value, relation = estimate(spreads, measurements)
    assert HOLDS[relation](np.ptp(truths(measurements), axis=1), value).all()
    assert (relation == 0) == all(sign == 0 for _, sign in measurements)
