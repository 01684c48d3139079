"""Random projection, FastMap, MetricMap and local PCA."""

import numpy as np
import pytest
from methods.sketches.words import edit_distance, misspelt
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.random_projection import johnson_lindenstrauss_min_dim
from support import clusters, families

import salsa_dr as sd
from salsa_dr.methods.linear import local_pca
from salsa_dr.methods.sketches import fastmap


@pytest.mark.parametrize("distribution", ["gaussian", "sparse"])
def test_the_distortion_bound_holds_even_for_sparse_rows(distribution):
    X = sparse.random_array((80, 2000), density=0.002, rng=0).toarray() + np.eye(80, 2000)
    fitted = sd.RandomProjection("auto", eps=0.3, distribution=distribution).fit(X)
    assert fitted.n_components_ - johnson_lindenstrauss_min_dim(80, eps=0.3) in (0, 1)
    ratios = pdist(fitted.embedding_, "sqeuclidean") / pdist(X, "sqeuclidean")
    assert 0.7 < ratios.min() < 1 < ratios.max() < 1.3
    assert ratios.mean() == pytest.approx(1, abs=0.02)
    with pytest.raises(sd.InputError, match=r"eps=0.05 needs 14,507 dimensions.*only 2,000"):
        sd.RandomProjection("auto", eps=0.05).fit(X)


def test_a_thin_matrix_stays_sparse_and_is_saved(tmp_path):
    X = sparse.random_array((20, 200_000), density=0.001, rng=0, format="csr")
    sd.RandomProjection(30, distribution="sparse", density=0.01).fit(X).save(tmp_path / "map.zarr")
    loaded = sd.load(tmp_path / "map.zarr")
    assert loaded.components_.nnz == 30 * 2000
    np.testing.assert_allclose(points := loaded.transform(X), (X @ loaded.components_.T).toarray())
    np.testing.assert_allclose(
        loaded.transform(loaded.inverse_transform(points)), points, atol=1e-9
    )


@pytest.mark.parametrize("method", [sd.FastMap, sd.MetricMap])
@pytest.mark.parametrize("metric", ["euclidean", lambda a, b: np.linalg.norm(a - b)])
def test_euclidean_distances_are_recovered_and_spare_axes_are_zero(method, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3)) * [100, 1, 0.1] @ rng.normal(size=(3, 12))
    fitted = method(5, metric=metric).fit(X[:50])
    points = fitted.transform(X)
    np.testing.assert_allclose(pdist(points), pdist(X), rtol=1e-6)
    assert not points[:, 3:].any()


def test_fastmaps_projection_is_its_cosine_law():
    X = clusters(200)[0]
    quick, general = sd.FastMap(4), sd.FastMap(4, metric=lambda a, b: np.linalg.norm(a - b))
    np.testing.assert_allclose(quick.fit_transform(X), general.fit_transform(X), atol=1e-9)
    a, b = quick.pivots_[0]
    assert np.linalg.norm(X[a] - X[b]) > 0.9 * pdist(X).max()


def test_metricmap_holds_distances_that_no_euclidean_space_can():
    star = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    fitted = sd.MetricMap(4, metric="manhattan").fit(star)
    assert sorted(fitted.signature_) == [-1, 1, 1, 1]
    true = squareform(pdist(star, "cityblock"))
    np.testing.assert_allclose(fitted.distances(fitted.embedding_), true, atol=1e-7)


@pytest.mark.parametrize(("method", "each"), [(sd.FastMap, 6), (sd.MetricMap, 16)])
def test_strings_take_a_fixed_number_of_distances_each(method, each, monkeypatch, tmp_path):
    monkeypatch.setattr(fastmap, "POOL_ROWS", 50)
    (words, family), calls = misspelt(300), []

    def counted(a, b):
        calls.append(1)
        return edit_distance(a, b)

    fitted = method(3, metric=counted).fit(words)
    assert 300 * each <= len(calls) <= 300 * each + 650
    apart = squareform(pdist(fitted.embedding_)) + 99 * np.eye(300)
    assert (family[apart.argmin(axis=1)] == family).mean() > 0.95

    fitted.save(tmp_path / "map.zarr")
    loaded = sd.load(tmp_path / "map.zarr")
    with pytest.raises(sd.InputError, match="set_params"):
        loaded.transform(words[:2])
    placed = loaded.set_params(metric=edit_distance).transform(words[:9])
    np.testing.assert_array_equal(placed, fitted.embedding_[:9])


def test_any_objects_go_to_dask_but_not_all_into_a_store(dask_client, always_spread, tmp_path):
    sets = [set(np.flatnonzero(row).tolist()) for row in families(100)[0]]
    estimator = sd.FastMap(metric=lambda a, b: len(a ^ b) / len(a | b))
    with sd.using(dask_client):
        points = estimator.fit_transform(sets)
    np.testing.assert_array_equal(
        points, sd.FastMap(metric="tanimoto").fit_transform(families(100)[0])
    )
    with pytest.raises(sd.InputError, match="pickle"):
        estimator.save(tmp_path / "map.zarr")
    assert not list(tmp_path.iterdir())


def test_a_function_that_gives_no_distance_is_refused():
    with pytest.raises(sd.InputError, match="gives -1"):
        sd.MetricMap(metric=lambda a, b: -1).fit(["a", "b", "c"])


def planes(n_rows, apart, seed=0):
    """Return rows near three planes of 12 dimensions, with 2% far from all, and their labels."""
    rng = np.random.default_rng(seed)
    labels, bases = rng.integers(3, size=n_rows), rng.normal(size=(3, 2, 12))
    X = np.einsum("nk,nkd->nd", rng.normal(size=(n_rows, 2)), bases[labels])
    X += apart * rng.normal(size=(3, 12))[labels] + 0.01 * rng.normal(size=X.shape)
    labels[::50], X[::50] = -1, 30 * rng.normal(size=X[::50].shape)
    return X, labels


@pytest.mark.parametrize("apart", [0, 5])
@pytest.mark.parametrize("seed", range(3))
def test_planes_are_found_even_where_they_cross_and_outliers_are_kept_apart(apart, seed):
    X, labels = planes(900, apart, seed)
    fitted = sd.LocalPCA(2, n_clusters=3).fit(X)
    assert adjusted_rand_score(labels, fitted.labels_) > 0.98
    assert (fitted.labels_[::50] == -1).all()
    restored = fitted.inverse_transform(fitted.embedding_, fitted.predict(X))
    inliers = fitted.labels_ >= 0
    errors = np.linalg.norm(restored - X, axis=1)
    np.testing.assert_allclose(errors[inliers], fitted.errors_[inliers], atol=1e-8)
    assert errors[inliers].max() <= fitted.max_error_ < 0.1
    assert np.isnan(restored[~inliers]).all()


def test_each_subspace_is_the_principal_one_of_all_its_rows(monkeypatch):
    monkeypatch.setattr(local_pca, "_SAMPLE_ROWS", 2000)
    X = planes(6000, 5)[0]
    fitted = sd.LocalPCA(2, n_clusters=3, max_error=1).fit(X)
    projections = fitted.project(X[:10])
    for cluster in range(3):
        wanted = PCA(2).fit(X[fitted.labels_ == cluster])
        np.testing.assert_allclose(fitted.components_[cluster], wanted.components_, atol=1e-6)
        np.testing.assert_allclose(projections[:, cluster], wanted.transform(X[:10]), atol=1e-4)
        variances = fitted.explained_variance_[cluster]
        np.testing.assert_allclose(variances, wanted.explained_variance_, rtol=1e-3)


def test_local_subspaces_of_bits_and_sparse_rows():
    bits, labels = families(400)
    for X in (bits, sparse.csr_array(2.0 * bits)):
        assert adjusted_rand_score(labels, sd.LocalPCA(1, n_clusters=6).fit(X).labels_) > 0.95
