"""UMAP, against the formulas of its paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from support import clusters

import salsa_dr as sd
from salsa_dr.methods.umap.fuzzy_graph import closeness_curve, fuzzy_union, memberships


def solved_weights(distances, connectivity=1):
    nearest = np.interp(connectivity, range(len(distances) + 1), [0, *distances])
    gaps = np.maximum(0, distances - nearest)
    width = brentq(lambda one: np.exp(-gaps / one).sum() - np.log2(len(gaps) + 1), 1e-9, 1e3)
    return np.exp(-gaps / width)


@given(st.integers(0, 1000), st.floats(0, 3), st.integers(-100, 100))
def test_weights_add_up_to_the_logarithm_of_the_size_in_any_units(seed, connectivity, power):
    distances = np.sort(np.random.default_rng(seed).exponential(size=(3, 14)))
    expected = [solved_weights(row, connectivity) for row in distances]
    found = memberships(distances * 10.0**power, connectivity)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_both_directions_mix_between_union_and_intersection(seed, ratio):
    one_way = sparse.random_array((9, 9), density=0.4, format="csr", dtype="f4", random_state=seed)
    w = one_way.toarray()
    expected = ratio * (1 - (1 - w) * (1 - w.T)) + (1 - ratio) * w * w.T
    np.testing.assert_allclose(fuzzy_union(one_way, ratio).toarray(), expected, atol=1e-6)


def test_the_default_curve_is_the_published_one():
    np.testing.assert_allclose(closeness_curve(0.1, 1), [1.577, 0.895], atol=1e-3)


def test_the_map_balances_the_expected_forces_of_negative_sampling():
    X = np.random.default_rng(0).normal(size=(200, 4))
    fitted = sd.UMAP(min_dist=0.5, spread=2, negative_sample_rate=7, n_epochs=2000).fit(X)
    a, b, distances, w = fitted.a_, fitted.b_, cdist(X, X), np.zeros((200, 200))
    for row, nearest in enumerate(distances.argsort()[:, 1:15]):
        w[row, nearest] = solved_weights(distances[row, nearest])
    w = w + w.T - w * w.T
    gaps = fitted.embedding_[:, None] - fitted.embedding_
    squares = np.square(gaps).sum(axis=2) + np.eye(200)
    q, softening = 1 / (1 + a * squares**b), 0.03 * a ** (-1 / b)
    pull = np.einsum("ij,ijk->ik", 2 * w * a * squares ** (b - 1) * q, gaps)
    negatives = 7 * np.outer(w.sum(axis=1), w.sum(axis=1)) / w.sum()
    push = np.einsum("ij,ij,ijk->ik", negatives, q / (softening + squares), gaps)
    assert np.linalg.norm(pull - push) < 0.02 * np.linalg.norm(push)


def test_min_dist_keeps_neighbours_apart_and_may_not_exceed_the_spread():
    X = clusters(200)[0]
    maps = (sd.UMAP(min_dist=one).fit_transform(X) for one in (0, 0.9))
    near, far = (np.median(np.sort(cdist(one, one))[:, 1]) for one in maps)
    assert far > 3 * near
    with pytest.raises(sd.InputError, match="may not exceed spread"):
        sd.UMAP(min_dist=2).fit(X)
