"""Interpolation, label propagation and Tutte's layout, against dense solves and geometry."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial import ConvexHull
from sklearn.datasets import make_moons
from sklearn.semi_supervised import LabelPropagation
from support import families

import salsa_dr as sd
from salsa_dr.methods.spectral import sparse_systems

PATH = np.eye(5, k=1)


def weights_of(rng, size, decades=1):
    edges = np.triu(rng.random((size, size)) < 8 / size, 1) | np.eye(size, k=1, dtype=bool)
    weights = edges * 10 ** -rng.uniform(0, decades, edges.shape)
    return weights + weights.T


def dense_solution(weights, values, alpha):
    known = ~np.isnan(values)
    walk = weights / weights.sum(axis=1, keepdims=True) * np.where(known, alpha, 1)[:, None]
    return np.linalg.solve(np.eye(len(known)) - walk, np.where(known, (1 - alpha) * values, 0))


@given(
    st.integers(0, 1000),
    st.integers(2, 60),
    st.sampled_from([0, 1e-9, 0.3, 0.95]),
    st.sampled_from([1e-100, 1, 1e100]),
    st.sampled_from([1, 8]),
)
def test_interpolation_equals_a_dense_solve(seed, size, alpha, unit, decades):
    weights = weights_of(rng := np.random.default_rng(seed), size, decades)
    values = np.where(rng.random((size, 3)) < 0.3, rng.normal(size=(size, 3)), np.nan)
    values[0] = 1
    found = sd.interpolate_on_graph(sparse.coo_matrix(unit * weights), values, alpha=alpha)
    expected = [dense_solution(weights, column, alpha) for column in values.T]
    np.testing.assert_allclose(found.T, expected, atol=1e-8)


@pytest.mark.parametrize("products", [3, 1000])
def test_iterating_and_giving_way_to_factors_agree(monkeypatch, products):
    monkeypatch.setattr(sparse_systems, "_FEWEST_CROSSINGS", 0)
    monkeypatch.setattr(sparse_systems, "_VISITS_FOR_A_SQUARE", 0)
    monkeypatch.setattr(sparse_systems, "_VISITS_FOR_A_VALUE", products)
    if products > 3:
        monkeypatch.delattr(sparse_systems.SparseSystem, "factors")
    weights, values = weights_of(np.random.default_rng(0), 300), np.full(300, np.nan)
    values[[0, 7, 200]] = 1e6, 1e6 + 1, 1e6 + 5
    found = sd.interpolate_on_graph(weights, values)
    np.testing.assert_allclose(found - 1e6, dense_solution(weights, values - 1e6, 0), atol=1e-9)


def test_clamped_labels_are_scikit_learns():
    weights = weights_of(rng := np.random.default_rng(0), 50)
    labels = np.where(rng.random(50) < 0.3, rng.integers(3, size=50), -1)
    theirs = LabelPropagation(kernel=lambda a, b: weights.copy())
    theirs.set_params(tol=1e-12, max_iter=10_000)
    theirs.fit(np.zeros((50, 1)), labels)
    ours = sd.propagate_labels(weights, labels)
    np.testing.assert_allclose(ours.probabilities, theirs.label_distributions_, atol=1e-8)
    np.testing.assert_array_equal(ours.labels, theirs.transduction_, strict=True)


def test_two_labels_spread_along_two_moons_and_soft_ones_overrule_a_mistake():
    X, truth = make_moons(300, noise=0.04, random_state=0)
    two = {int(np.argmax(truth == kind)): kind for kind in (0, 1)}
    np.testing.assert_array_equal(sd.propagate_labels(X, two, n_neighbors=8).labels, truth)
    labels = np.where(np.arange(300) == 5, 1 - truth, truth)
    assert sd.propagate_labels(X, labels, n_neighbors=8).labels[5] != truth[5]
    soft = sd.propagate_labels(X, labels, n_neighbors=8, alpha=0.9)
    np.testing.assert_array_equal(soft.labels, truth)
    np.testing.assert_allclose(soft.probabilities.sum(axis=1), 1)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None, "", np.nan, "b"],
        pd.Series(["a", None, None, None, "b"], dtype="category"),
        pd.array([3, None, None, None, 7], "Int64"),
        [-1, np.nan, np.nan, np.nan, 1],
        [False, None, None, None, True],
        [0, -1, -1, -1, 1],
    ],
)
def test_ways_to_mark_an_unknown_label(labels):
    found = sd.propagate_labels(PATH, labels)
    assert found.classes.tolist() == found.labels[[1, 3]].tolist() == [labels[0], labels[4]]
    np.testing.assert_allclose(found.probabilities[:, 1], np.linspace(0, 1, 5), atol=1e-12)


def test_nodes_out_of_reach_stay_unknown_in_a_graph_but_not_among_rows():
    graph = sparse.block_diag([PATH, [[0]], PATH[:2, :2]])
    with pytest.warns(UserWarning, match="2 nodes have no path"):
        values = sd.interpolate_on_graph(graph, {0: 1, 5: 4}, alpha=0.5)
    np.testing.assert_allclose(values, [1, 1, 1, 1, 1, 4, np.nan, np.nan])
    with pytest.warns(UserWarning, match="3 nodes have no path"):
        assert sd.propagate_labels(graph, {0: 2, 4: 3}).labels[3:].tolist() == [3, 3, -1, -1, -1]
    rows = np.array([0.0, 1, 2, 100, 101, 102, 110, 111, 112])[:, None]
    values = sd.interpolate_on_graph(rows, {0: 5, 3: 9}, n_neighbors=2)
    np.testing.assert_allclose(values, [5] * 3 + [9] * 6)


def test_equal_rows_share_a_value_and_order_does_not_matter():
    X = np.tile(np.unique(families(150, n_bits=24, n_families=1)[0], axis=0)[:60], (3, 1))
    values = np.full(180, np.nan)
    values[[0, 60, 1, 2]] = 1, 3, 7, -4
    found = sd.interpolate_on_graph(X, values, n_neighbors=5, metric="tanimoto")
    assert found[[0, 60, 120]].tolist() == [1, 3, 2]
    np.testing.assert_array_equal(found[1:60], found[121:])
    back = sd.interpolate_on_graph(X[::-1], values[::-1], n_neighbors=5, metric="tanimoto")
    np.testing.assert_array_equal(back[::-1], found)


def crossings(points, edges):
    a, b = points[edges.T]
    along = (b - a)[:, None]
    sides = [
        along[..., 0] * (end - a[:, None])[..., 1] - along[..., 1] * (end - a[:, None])[..., 0]
        for end in (a, b)
    ]
    straddles = sides[0] * sides[1] < 0
    shared = (edges[:, None, :, None] == edges[:, None]).any(axis=(2, 3))
    return (straddles & straddles.T & ~shared).sum()


@given(st.integers(0, 1000), st.integers(8, 60))
def test_a_polyhedron_is_drawn_without_crossings(seed, size):
    corners = (rng := np.random.default_rng(seed)).normal(size=(size, 3))
    faces = ConvexHull(corners / np.linalg.norm(corners, axis=1, keepdims=True)).simplices
    edges = np.unique(np.sort(faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)), axis=0)
    graph = sparse.coo_array((rng.uniform(1, 3, len(edges)), edges.T), (size, size))
    points = sd.tutte_layout(graph, faces[0])
    np.testing.assert_allclose(np.hypot(*points[faces[0]].T), 1)
    assert len(np.unique(points, axis=0)) == size
    assert crossings(points, edges) == 0 < crossings(corners[:, :2], edges)


def test_a_cube_is_drawn_as_a_square_within_one_three_times_as_large():
    cube = np.bitwise_count(np.arange(8)[:, None] ^ np.arange(8)) == 1
    points = sd.tutte_layout(cube, [0, 1, 3, 2])
    np.testing.assert_allclose(points[4:], points[:4] / 3, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "arguments", "options", "message"),
    [
        (sd.interpolate_on_graph, (PATH, [1, 2]), {}, r"5 nodes.*\(2,\)"),
        (sd.interpolate_on_graph, (PATH, [np.nan] * 5), {}, "needs a known value"),
        (sd.interpolate_on_graph, (PATH, {}), {}, "needs a known value"),
        (sd.interpolate_on_graph, (PATH, {0: np.inf}), {}, "infinite"),
        (sd.interpolate_on_graph, (PATH, {5: 1}), {}, "from 0 to 4, not 5"),
        (sd.interpolate_on_graph, (PATH, list("abcde")), {}, "must hold numbers"),
        (sd.interpolate_on_graph, (PATH, {0: 1}), {"alpha": 1}, "alpha must be"),
        (sd.interpolate_on_graph, (np.ones((5, 2)), {0: 1}), {}, "give n_neighbors"),
        (sd.interpolate_on_graph, (PATH, {0: 1}), {"n_neighbors": 10}, "is 10.* only 5 rows"),
        (sd.propagate_labels, (PATH, [1, -1, 1, -1, 1]), {}, "if -1 is a class"),
        (sd.tutte_layout, (PATH, [0, 1, 1]), {}, "3 different nodes"),
        (sd.tutte_layout, (sparse.block_diag([PATH, PATH]), [0, 1, 2]), {}, "Node 5 .* no path"),
    ],
)
def test_mistakes_are_named(function, arguments, options, message):
    with pytest.raises(sd.InputError, match=message):
        function(*arguments, **options)
