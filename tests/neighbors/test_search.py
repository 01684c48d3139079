"""Neighbours against brute force, for every form of rows and every way of searching."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from support import clusters, families, real_data

import salsa_dr as sd
from salsa_dr.neighbors.sieve import Sieve

RNG = np.random.default_rng(0)
KEYS = np.vstack([families(1100)[0], np.zeros((2, 166), np.uint8), families(1100)[0][:40]])
DENSE_BITS = RNG.random((90, 700)) < RNG.random((90, 1))  # more set bits than a byte counts
NUMBERS = np.vstack([clusters(300, 21)[0], clusters(300, 21)[0][:20]])
GRID = RNG.integers(7, size=(300, 3)).astype(float)
WIDE = sparse.random_array((150, 3000), density=0.02, rng=0).tocsr()[np.arange(160) % 150]
CASES = {
    **{f"keys {m}": (KEYS, m) for m in ("tanimoto", "euclidean", "hamming", "manhattan")},
    **{f"dense bits {m}": (DENSE_BITS, m) for m in ("tanimoto", "cosine", "sqeuclidean", "dice")},
    **{f"numbers {m}": (NUMBERS, m) for m in ("euclidean", "cosine", "sqeuclidean", "manhattan")},
    **{f"tree {m}": (GRID + 1, m) for m in ("euclidean", "manhattan", "chebyshev", "cosine")},
    **{f"wide {m}": (WIDE, m) for m in ("euclidean", "cosine", "manhattan")},
    "wide bits": (sparse.hstack([WIDE > 0.5] * 6, "csr"), "tanimoto"),
    "narrow sparse": (WIDE[:, :500], "euclidean"),
    "function": (NUMBERS[:40], lambda a, b: abs(a[0] - b[0])),
}


def brute_force(queries, X, metric):
    sides = (one.toarray() if sparse.issparse(one) else one for one in (queries, X))
    metric = {"tanimoto": "jaccard", "manhattan": "cityblock"}.get(metric, metric)
    return cdist(*(np.asarray(side, float) for side in sides), metric)


def assert_nearest(found, matrix, rtol=1e-6):
    distances, indices = found
    expected = np.sort(matrix, axis=1)[:, : indices.shape[1]]
    np.testing.assert_allclose(
        distances, expected, rtol, 1e-14 * min(1, matrix[np.isfinite(matrix)].max())
    )
    listed = np.take_along_axis(matrix, indices, axis=1)
    np.testing.assert_allclose(
        distances, listed, rtol, 1e-14 * min(1, matrix[np.isfinite(matrix)].max())
    )
    assert (np.diff(np.sort(indices, axis=1)) > 0).all()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("own", [True, False])
def test_neighbours_equal_brute_force(case, own):
    X, metric = CASES[case]
    X, queries = (X, None) if own else (X[10:], X[:30])
    matrix = brute_force(X if own else queries, X, metric)
    if own:
        np.fill_diagonal(matrix, np.inf)
    assert_nearest(sd.nearest_neighbors(X, 7, metric, queries), matrix)

    values = np.unique(matrix[np.isfinite(matrix)].round(4))
    radius = np.quantile(values, 0.15, method="lower") + 5e-5
    distances, indices = sd.radius_neighbors(X, radius, metric, queries)
    for row, near, which in zip(matrix, distances, indices, strict=True):
        assert sorted(which) == np.flatnonzero(row <= radius).tolist()
        np.testing.assert_allclose(near, np.sort(row[which]), 1e-6, 1e-14)


@given(
    st.integers(0, 99), st.integers(2, 700), st.integers(1, 200), st.floats(0.01, 0.9), st.data()
)
def test_random_bits(seed, n_rows, n_bits, density, data):
    X = np.random.default_rng(seed).random((n_rows, n_bits)) < density
    metric = data.draw(st.sampled_from(["tanimoto", "hamming", "euclidean"]))
    k, matrix = data.draw(st.integers(1, min(n_rows - 1, 40))), brute_force(X, X, metric)
    np.fill_diagonal(matrix, np.inf)
    assert_nearest(sd.nearest_neighbors(X, k, metric), matrix, 1e-14)


@given(st.integers(0, 99), st.integers(1, 40), st.integers(-60, 60), st.integers(0, 9))
def test_random_numbers_of_any_scale_with_outliers(seed, width, power, decades):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(120, width)) * 10.0 ** rng.uniform(0, decades, (120, 1)) * 10.0**power
    X[:60] += 10.0 ** (power + decades)  # near rows far from the origin
    matrix = brute_force(X[::2], X[1::2], "euclidean")
    assert_nearest(sd.nearest_neighbors(X[1::2], 5, queries=X[::2]), matrix, 1e-12)


@pytest.mark.parametrize(("width", "metric"), [(33, "euclidean"), (200, "cosine")])
def test_rows_near_a_few_axes_are_sieved_on_those_and_lose_no_neighbour(width, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4200, 4)) @ rng.normal(size=(4, width))
    X += 0.01 * rng.normal(size=X.shape)
    X[:300] = X[0] + 1e-4 * rng.normal(size=(300, width))  # closer together than rounding sees
    X[300:320] += 1e6 * rng.normal(size=(20, width))  # far outside the ball, and off the axes
    assert Sieve.of(X).depth <= 16
    assert Sieve.of(rng.normal(size=X.shape)).depth == width
    queries = X[200:400] + 1e-4 * rng.normal(size=(200, width))
    matrix = brute_force(queries, X, metric)
    assert_nearest(sd.nearest_neighbors(X, 12, metric, queries), matrix)
    radius = np.quantile(matrix, 0.1)
    counts = [len(one) for one in sd.radius_neighbors(X, radius, metric, queries)[1]]
    assert counts == (matrix <= radius).sum(axis=1).tolist()


@pytest.mark.parametrize(
    ("X", "metric"),
    [
        (KEYS, "tanimoto"),
        (GRID, "euclidean"),
        (np.tile(GRID, 4), "euclidean"),
        (GRID, "precomputed"),
    ],
)
def test_ties_do_not_depend_on_row_order_or_on_how_many_are_asked_for(X, metric):
    if metric == "precomputed":  # moved points have their own sets of distances, but still tie
        X = np.unique(X[:80] ** 2, axis=0)

    def listed(rows, k):
        given = cdist(rows, rows, "cityblock") if metric == "precomputed" else rows
        return rows[sd.nearest_neighbors(given, k, metric)[1]]

    order, expected = np.random.default_rng(1).permutation(len(X)), listed(X, 10)
    np.testing.assert_array_equal(listed(X[order], 10), expected[order])
    np.testing.assert_array_equal(listed(X, 50)[:, :10], expected)


def test_equal_rows_list_each_other_and_never_themselves():
    distances, indices = sd.nearest_neighbors([[1.5, 2], [1.5, 2], [5, 5], [1.5, 2]], 1)
    assert indices[[0, 1, 3], 0].tolist() == [1, 0, 0]
    assert not distances[[0, 1, 3]].any()
    distances, indices = sd.nearest_neighbors(np.ones((30, 4)), 29)
    assert not distances.any()
    assert not (indices == np.arange(30)[:, None]).any()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("width", [3, 30, 2000])
def test_rows_of_zeros_have_a_direction_of_their_own(form, width):
    X = np.zeros((4, width))
    X[2:, :2] = [[3, 4], [6, 8]]
    distances, indices = sd.nearest_neighbors(form(X), 2, "cosine")
    np.testing.assert_allclose(distances, [[0, 1]] * 4, atol=1e-15)
    assert indices[:, 0].tolist() == [1, 0, 3, 2]


def test_a_radius_includes_its_edge():
    X = [[1, 1, 1, 0, 0], [1, 1, 1, 1, 1], [0, 0, 0, 0, 1]]
    assert [one.tolist() for one in sd.radius_neighbors(X, 0.4, "tanimoto")[1]] == [[1], [0], []]
    matrix = 0.1 * (1 - np.eye(3))
    assert [len(one) for one in sd.radius_neighbors(matrix, 0.1, "precomputed")[1]] == [2, 2, 2]


def test_bits_take_other_numbers_as_queries():
    queries = KEYS[:6] + np.array([0, 0.25] * 3)[:, None]
    assert_nearest(sd.nearest_neighbors(KEYS, 4, queries=queries), cdist(queries, KEYS))


def test_a_matrix_with_unknown_pairs_and_further_rows():
    matrix = cdist(NUMBERS[:60], NUMBERS[:60])
    matrix[:5, 5:30] = matrix[5:30, :5] = np.nan
    known = np.where(np.isnan(matrix) | np.eye(60, dtype=bool), np.inf, matrix)
    assert_nearest(sd.nearest_neighbors(matrix, 6, "precomputed"), known)
    further = cdist(NUMBERS[60:70], NUMBERS[:60])
    assert_nearest(sd.nearest_neighbors(matrix, 6, "precomputed", further), further)
    with pytest.raises(sd.InputError, match="fewer than 40 known"):
        sd.nearest_neighbors(matrix, 40, "precomputed")


def test_molecules_are_compared_by_tanimoto():
    library = ["CCO", "CCCO", "c1ccccc1O", "c1ccccc1CO"]
    distances, indices = sd.nearest_neighbors(library, 1, queries=["OCC", "Oc1ccccc1C"])
    assert indices.ravel().tolist() == [0, 2]
    assert distances[0] == 0 < distances[1] < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GRID[:5], 10), r"10 neighbours.*only 5 rows.*at most 4"),
        ((GRID[:5], 6, "auto", GRID), r"6 neighbours.*only 5 rows.*at most 5"),
        ((GRID, 0), "n_neighbors must be"),
        ((GRID, 3, "nearness"), "metric must be"),
        ((GRID, 3, "tanimoto"), "Tanimoto compares bits"),
        ((KEYS, 3, "tanimoto", 2 * KEYS), "Tanimoto compares bits"),
        ((GRID, 3, "auto", GRID[:, :2]), "2 columns.*3"),
        ((GRID, 3, "auto", np.vstack([GRID, [0, np.nan, 0]])), "NaN in row 300"),
        ((sparse.eye_array(9), 3, "precomputed"), "absent pair"),
    ],
)
def test_what_cannot_be_searched_is_refused(arguments, message):
    with pytest.raises(sd.InputError, match=message):
        sd.nearest_neighbors(*arguments)


def test_results_beyond_memory_are_refused_before_the_search(monkeypatch):
    monkeypatch.setattr("salsa_dr.execution.resources.memory_size", lambda: 100 << 20)
    X = np.random.default_rng(1).normal(size=(5000, 2))
    with pytest.raises(sd.InputError, match="smaller radius"):
        sd.radius_neighbors(X, 10)
    with pytest.raises(sd.InputError, match="Ask for fewer"):
        sd.nearest_neighbors(X, 4000)
    with pytest.raises(sd.InputError, match="equal rows included"):
        sd.radius_neighbors(np.zeros((5000, 2)), 1)


def test_pubchem_keys_equal_brute_force():
    packed = np.load(real_data("pubchem/maccs_random_25k.npz"))["bits"]
    X = np.unpackbits(packed, axis=1, count=166)
    distances, indices = sd.nearest_neighbors(X, 10, "tanimoto")
    rows = np.arange(0, len(X), 400)
    matrix = brute_force(X[rows], X, "tanimoto")
    matrix[np.arange(len(rows)), rows] = np.inf
    assert_nearest((distances[rows], indices[rows]), matrix, 1e-14)
