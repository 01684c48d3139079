"""Classical scaling, against dense solvers and published values."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.decomposition import PCA
from support import clusters, families, real_data

import salsa_dr as sd


def dense(matrix, count):
    squares = matrix**2
    squares = squares - squares.mean(axis=0)
    values, vectors = np.linalg.eigh(-0.5 * (squares - squares.mean(axis=1, keepdims=True)))
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    return values, vectors * np.sqrt(np.maximum(values, 0))


def assert_same_but_for_signs(found, expected, tol):
    signs = np.sign((found * expected).sum(axis=0))
    np.testing.assert_allclose(found * signs, expected, atol=tol * np.abs(expected).max())


@pytest.mark.parametrize("form", ["dense", "far", "sparse", "bits", "wide", "matrix"])
def test_euclidean_scaling_is_pca(form):
    X = np.random.default_rng(0).normal(size=(120, 400) if form == "wide" else (1000, 50))
    X = {"far": X + 1e6, "bits": 1.0 * (X > 0.3), "sparse": X * (X > 1)}.get(form, X)
    given = {"sparse": sparse.csr_array(X), "matrix": cdist(X, X)}.get(form, X)
    model = sd.ClassicalMDS(3, metric="precomputed" if form == "matrix" else "auto").fit(given)
    pca = PCA(3, svd_solver="full").fit(X)
    np.testing.assert_allclose(model.eigenvalues_, pca.singular_values_**2, rtol=1e-9)
    assert_same_but_for_signs(model.embedding_, pca.transform(X), 1e-5)
    np.testing.assert_allclose(model.transform(given), model.embedding_, atol=1e-4)


@pytest.mark.parametrize("in_float32", [False, True])
def test_tanimoto_with_duplicates_matches_a_dense_solver(in_float32, monkeypatch):
    if in_float32:
        monkeypatch.setattr("salsa_dr.methods.mds.classical.MOST_IN_FLOAT64", 0)
    X = families(1100)[0][np.r_[:1100, :100]]
    model = sd.ClassicalMDS(3, metric="tanimoto").fit(X)
    values, points = dense(squareform(pdist(X, "jaccard")), 3)
    np.testing.assert_allclose(model.eigenvalues_, values, rtol=1e-6)
    assert_same_but_for_signs(model.embedding_, points, 1e-3)
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-4)


def test_eigenvalues_are_chosen_by_sign_and_empty_axes_are_zero():
    steps = np.abs(np.subtract.outer(np.arange(12), np.arange(12)))
    ring = np.minimum(steps, 12 - steps) * 1.0
    model = sd.ClassicalMDS(14, metric="precomputed").fit(ring)
    np.testing.assert_allclose(model.eigenvalues_[:12], dense(ring, 12)[0], atol=1e-9)
    assert (model.eigenvalues_[:3] > 0).all()
    assert not model.embedding_[:, model.eigenvalues_ <= 0].any()
    np.testing.assert_allclose(model.transform(ring), model.embedding_, atol=1e-5)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_landmarks_recover_a_plane(metric):
    X = clusters(500, 2)[0]
    model = sd.ClassicalMDS(metric=metric, n_landmarks=40)
    points = model.fit_transform(cdist(X, X) if metric == "precomputed" else X)
    assert len(model.landmarks_) == 40
    np.testing.assert_allclose(pdist(points), pdist(X), atol=1e-4)


def test_missing_pairs_are_left_to_mds():
    matrix = squareform([1, 1, np.nan, 1, 1, 1])
    with pytest.raises(sd.InputError, match="use MDS"):
        sd.ClassicalMDS(metric="precomputed").fit(matrix)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("eurodist", [19538377.09, 11856555.33]), ("UScitiesD", [9582144.30, 1686820.18])],
)
def test_published_eigenvalues(name, expected):
    model = sd.ClassicalMDS(metric="precomputed").fit(real_data(f"dissimilarities/{name}.csv"))
    np.testing.assert_allclose(model.eigenvalues_, expected, rtol=0, atol=0.005)
