"""A parameter's check and its option follow from its annotation."""

import math
from typing import Annotated, Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from salsa_dr import InputError
from salsa_dr.parameters import Count, Parameter, Range, Seed, Spelled, require

LAYERS = Annotated[int | tuple[int, ...], Range(1, 99), Spelled("none", ())]


@settings(derandomize=True, max_examples=100)
@given(st.floats(-1, 2) | st.sampled_from([0, 1, math.nan, math.inf]))
def test_the_ends_of_a_range(number):
    expected = {
        False: 0 <= number <= 1,
        True: 0 < number < 1,
        "low": 0 < number <= 1,
        "high": 0 <= number < 1,
    }
    for exclusive, inside in expected.items():
        assert Parameter(Annotated[float, Range(0, 1, exclusive)]).accepts(number) == inside


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (Count, [1, np.uint8(3)], [0, 1.0, True, "1", None]),
        (Annotated[float, Range(0)], [0, 2.5], [math.inf, math.nan, -1]),
        (Annotated[float, Range(0, finite=False)], [math.inf], [math.nan]),
        (bool | Literal["auto"], [np.True_, "auto"], [1, "yes", np.array(["auto"])]),
        (LAYERS, [5, (), [3, 4], np.array([3, 4])], [0, (3, 0), "34", None, np.array(2.5)]),
        (Seed, [0, None, np.random.default_rng(0)], [-1, 2**32, 0.5]),
    ],
)
def test_values(annotation, good, bad):
    for value in good:
        require("it", value, annotation)
    for value in bad:
        with pytest.raises(InputError, match="it must be"):
            require("it", value, annotation)


def test_options_text():
    layers = Parameter(LAYERS)
    assert [layers.parse(text) for text in ("3", "3,4", "3X4", "None")] == [3, (3, 4), (3, 4), ()]
    with pytest.raises(ValueError, match="3,0"):
        layers.parse("3,0")


def test_none_is_offered_only_where_it_is_not_the_default():
    cooling = Literal["linear"] | None
    assert Parameter(cooling, default="linear").metavar == "linear|none"
    assert Parameter(cooling, default=None).metavar == "linear"
