"""The metric kernels and the tiles of pairs, against SciPy."""

import pickle
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import salsa_dr as sd
from salsa_dr.methods.mds.stress import loaded_stress
from salsa_dr.metrics.choice import MetricName
from salsa_dr.metrics.metrics import ALIASES, FUNCTION, Metric
from salsa_dr.metrics.pairs import ReferencePoints, RowPairs, _plan, distinct_rows
from salsa_dr.numerics.eigen import top_eigenpairs
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.serialization import pack, unpack

SCIPY = {"tanimoto": "jaccard", "manhattan": "cityblock"}
NAMES = [name for name in get_args(MetricName) if name not in ("auto", *ALIASES)]
KERNELS = ("euclidean", "sqeuclidean", "manhattan", "cosine", "hamming")


def measured(name, rows, others):
    metric = Metric(name).scaled_to(rows)
    parts = [
        values[:, : rows.shape[0]].copy()
        for _, values in ReferencePoints(metric, rows).measure(others, 0)
    ]
    return np.concatenate(parts).astype(float) * metric.unit


@given(
    st.sampled_from([*KERNELS, "tanimoto"]),
    st.integers(2, 300),
    st.sampled_from([1, 7, 166, 900]),
    st.sampled_from([0.05, 0.5, 0.95]),
)
def test_bits_match_scipy(name, n_rows, n_bits, density):
    X = np.random.default_rng(n_rows).random((n_rows + 9, n_bits)) < density
    X[:, 0] = True
    found = measured(name, pack_if_binary(X[9:]), pack_if_binary(X[:12]))
    expected = cdist(X[:12] * 1.0, X[9:] * 1.0, SCIPY.get(name, name))
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=3e-7)
    assert found[9, 0] == 0


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"tanimoto", "dice"}))
@pytest.mark.parametrize(("form", "width"), [(np.array, 13), (sparse.csr_array, 1500)])
def test_numbers_match_scipy(name, form, width):
    rng = np.random.default_rng(0)
    X = 1e4 * rng.random((270, width)) * (rng.random((270, width)) < 12 / width)
    found = measured(name, form(X), form(X[:11]))
    np.testing.assert_allclose(found, cdist(X[:11], X, SCIPY.get(name, name)), rtol=2e-5, atol=1e-7)
    assert not found.diagonal().any()


def test_near_rows_far_from_the_origin_keep_their_distances():
    X = 1e9 + np.random.default_rng(0).normal(size=(40, 5))
    np.testing.assert_allclose(measured("euclidean", X, X), cdist(X, X), rtol=1e-5)


@pytest.mark.parametrize("name", ["tanimoto", "cosine"])
@pytest.mark.parametrize("form", [pack_if_binary, sparse.csr_array])
def test_empty_fingerprints_and_many_shared_bits(name, form):
    X = np.zeros((4, 2048), np.uint8)
    X[2:, :300] = 1
    expected = np.kron([[0, 1], [1, 0]], np.ones((2, 2)))
    np.testing.assert_allclose(measured(name, form(X), form(X)), expected, atol=1e-7)


def test_counts_are_not_taken_for_bits():
    with pytest.raises(sd.InputError, match="compares bits, but the rows hold 2"):
        sd.MDS(metric="tanimoto").fit(np.eye(5) + np.eye(5)[::-1])


@given(st.integers(1, 20_000))
def test_the_pieces_cover_each_strip_once(size):
    covered = {}
    for column, start, stop in sorted(span for piece in _plan(size) for span in piece):
        assert covered.get(column, 0) == start < stop
        covered[column] = stop
    assert covered == {column: min(column + 256, size) for column in range(0, size, 256)}


@given(st.sampled_from([2, 40, 257, 1100]), st.integers(1, 4), st.floats(0, 1), st.booleans())
def test_stress_and_gradient_match_numpy(size, n_axes, shift, sammon):
    rng = np.random.default_rng(size)
    X, points, masses = (
        rng.random((size, 4)),
        rng.normal(size=(size, n_axes)),
        rng.integers(1, 4, size) * 1.0,
    )
    given, distances = cdist(X, X), cdist(points, points)
    weights = (
        np.outer(masses, masses) * (1 - np.eye(size)) / (given + np.eye(size) if sammon else 1)
    )
    errors = distances - np.maximum(given - shift, 0)
    forces = weights * errors / (distances + np.eye(size))
    expected = 2 * (forces.sum(axis=1)[:, None] * points - forces @ points)
    pairs = RowPairs(X, masses, Metric("euclidean"))
    with sd.using() as executor, loaded_stress(executor, pairs, 1.0 if sammon else None) as stress:
        value, gradient = stress.evaluate(1.0, shift, points.T)
    assert value == pytest.approx((weights * errors**2).sum() / 2, rel=1e-5, abs=1e-8)
    gaps = np.abs(gradient.T - expected).max(axis=1) / np.abs(expected).max()
    assert np.quantile(gaps, 0.99) < 1e-4  # float32 cannot order the very closest points on a line


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pack_if_binary])
def test_distinct_rows(form):
    X = np.random.default_rng(0).integers(2, size=(100, 4)) * 1.0
    X[::2] = np.where(X[::2] == 0, -0.0, 1)
    rows, places, masses = distinct_rows(form(X))
    np.testing.assert_array_equal((rows if form is np.array else rows.toarray())[places], X)
    assert sorted(masses) == sorted(np.unique(X + 0.0, axis=0, return_counts=True)[1])


@pytest.mark.parametrize(("size", "rank"), [(5, 5), (50, 3), (170, 170), (600, 600)])
def test_eigenpairs_are_the_algebraically_largest_also_after_restarts(size, rank):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(size, rank)))[0]
    spectrum = np.append(np.linspace(1, 0.1, rank - 1), -3)
    matrix = basis * spectrum @ basis.T
    values, vectors = top_eigenpairs(matrix.__matmul__, size, 2, 1e-9)
    np.testing.assert_allclose(values, spectrum[:2], rtol=1e-10)
    np.testing.assert_allclose(np.abs(basis[:, :2].T @ vectors), np.eye(2), atol=1e-5)


def test_an_eigensolver_that_runs_out_of_passes_says_so():
    spectrum = 1 - np.linspace(0, 1, 3000)[:, None] ** 2
    with pytest.warns(UserWarning, match="lie so close"):
        top_eigenpairs(spectrum.__mul__, 3000, 1, 1e-12, width=1)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pack_if_binary])
@pytest.mark.parametrize("name", NAMES)
def test_tiles_and_pairs_both_give_scipys_distances(name, form):
    X = np.random.default_rng(0).integers(2, size=(20, 40)) * 1.0
    expected = cdist(X[:5], X, SCIPY.get(name, name))
    np.testing.assert_allclose(Metric(name).across(form(X[:5]), form(X)), expected, atol=1e-12)
    np.testing.assert_allclose(measured(name, form(X), form(X[:5])), expected, atol=1e-5)


def test_a_function_travels_with_its_metric_but_is_not_stored():
    X = np.array([[0.0], [3.0]])
    metric = Metric(FUNCTION, function=lambda a, b: 2 * abs(a - b).sum()).scaled_to(X)
    assert pickle.loads(pickle.dumps(metric)).across(X, X).tolist() == [[0, 6], [6, 0]]
    stored = unpack(pack(metric, {}), {})
    assert stored.function is None
    assert stored.with_function(metric.function) == metric
    with pytest.raises(sd.InputError, match="a store holds no code"):
        stored.with_function("auto")
