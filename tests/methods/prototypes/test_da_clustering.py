from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from support import clusters, families, real_data
from threadpoolctl import threadpool_limits

import salsa_dr as sd
from salsa_dr.methods.prototypes.regrouping_kernels import merge, regroup


def test_results_follow_from_the_centres():
    X = 7 * clusters(900)[0] + 50
    fitted = sd.DAClustering(7).fit(X)
    distances = cdist(X, fitted.cluster_centers_)
    np.testing.assert_array_equal(fitted.labels_, distances.argmin(axis=1))
    np.testing.assert_array_equal(fitted.predict(X), fitted.labels_)
    np.testing.assert_array_equal(fitted.cluster_sizes_, sorted(np.bincount(fitted.labels_))[::-1])
    found = fitted.transform_details(X)["distance"]
    np.testing.assert_allclose(found, distances.min(axis=1), rtol=1e-4)
    assert fitted.inertia_ == pytest.approx((distances.min(axis=1) ** 2).sum(), rel=1e-5)
    assert fitted.score(X) == pytest.approx(-fitted.inertia_ / 900, rel=1e-5)
    means = [X[fitted.labels_ == k].mean(axis=0) for k in range(7)]
    np.testing.assert_allclose(fitted.cluster_centers_, means, atol=0.2)


def test_clusters_split_at_twice_their_largest_variance():
    """Two groups 100 apart, one of two parts 10 apart and the other of two parts 4 apart."""
    parts = np.array([[0, -5], [0, 5], [100, -2], [100, 2]])
    X = np.repeat(parts, 200, axis=0) + 0.1 * np.random.default_rng(0).normal(size=(800, 2))
    fitted = sd.DAClustering(4).fit(X)
    groups = (X, X[:400], X[400:])
    expected = [2 * np.linalg.eigvalsh(np.cov(rows.T, bias=True))[-1] for rows in groups]
    np.testing.assert_allclose(fitted.critical_temperatures_[:3], expected, rtol=0.01)
    assert adjusted_rand_score(np.arange(800) // 200, fitted.labels_) == 1


@given(st.integers(2, 30), st.integers(0, 1000))
def test_merges_are_wards(size, seed):
    rng = np.random.default_rng(seed)
    points, copies, count = rng.normal(size=(size, 3)), rng.integers(1, 4, size), 1 + seed % size
    groups = merge(points @ points.T, 1.0 * copies, count)
    expected = fcluster(ward(points.repeat(copies, axis=0)), count, "maxclust")
    assert adjusted_rand_score(groups.repeat(copies), expected) == 1


@pytest.mark.parametrize("seed", range(4))
def test_regrouping_finds_the_best_of_all_groupings(seed):
    rng = np.random.default_rng(seed)
    points, weights, groups = rng.normal(size=(8, 2)), rng.uniform(1, 9, 8), np.arange(8) % 3
    regroup(points @ points.T, weights, groups, 3, rng.integers([3, 8], size=(40, 2)))
    members = np.eye(3)[[groups, *product(range(3), repeat=8)]] * weights[:, None]
    squares = np.square(members.transpose(0, 2, 1) @ points).sum(axis=2)
    found, *every = (squares / members.sum(axis=1).clip(1e-9)).sum(axis=1)
    assert found == pytest.approx(max(every))


def uneven_blobs():
    rng = np.random.default_rng(1)
    centres, sizes = 10 * rng.normal(size=(25, 4)), rng.integers(10, 200, 25)
    return np.repeat(centres, sizes, axis=0) + rng.normal(size=(sizes.sum(), 4))


DATA = {
    "blobs": uneven_blobs,
    "fingerprints": lambda: families(1500, n_families=14)[0],
    "oil flow": lambda: np.loadtxt(real_data("oilflow/DataTrn.txt")),
    "usps": lambda: np.loadtxt(real_data("usps/zip.test.csv.gz"), delimiter=",")[:, 1:],
    "pubchem": lambda: np.unpackbits(
        np.load(real_data("pubchem/maccs_random_25k.npz"))["bits"][:3000], axis=1, count=166
    ),
}


@pytest.mark.parametrize("name", DATA)
def test_distortion_matches_the_best_of_ten_k_means_runs(name):
    X = DATA[name]()
    with threadpool_limits(1):
        best = KMeans(10, n_init=10, random_state=0).fit(X.astype(float)).inertia_
    assert sd.DAClustering(10).fit(X).inertia_ <= 1.002 * best


def test_trials_stop_early_only_where_they_come_back_to_the_same_clusters():
    plain = 30 * np.eye(16).repeat(40, axis=0) + np.random.default_rng(0).normal(size=(640, 16))
    rugged = np.random.default_rng(0).random((640, 6))
    stages = (sd.DAClustering(16).fit(X).history_["stage"] for X in (plain, rugged))
    few, many = ((one == "trial").sum() // 2 for one in stages)
    assert few == 3 < many


def test_a_sample_is_annealed_and_every_row_polishes():
    X, labels = clusters(50_000, 6)
    order = np.argsort(labels)
    fitted = sd.DAClustering(5).fit(X[order])
    assert set(fitted.history_["rows"]) == {20_000, 50_000}
    assert adjusted_rand_score(labels[order], fitted.labels_) > 0.97


def test_a_far_row_does_not_blur_the_rest():
    X, labels = clusters(500)
    fitted = sd.DAClustering(6).fit(np.vstack([X, np.full(8, 1e5)]))
    assert adjusted_rand_score(labels, fitted.labels_[:-1]) > 0.99


def test_sparse_rows_give_the_clusters_of_dense_ones():
    X = np.where((X := clusters(400)[0]) > 0, X, 0)
    dense, spare = (sd.DAClustering(5).fit(rows) for rows in (X, sparse.csr_array(X)))
    np.testing.assert_array_equal(spare.labels_, dense.labels_)
    np.testing.assert_allclose(spare.embedding_, dense.embedding_, atol=1e-3)


def test_coordinates_keep_the_distances_between_three_centres():
    X = clusters(500)[0] * np.linspace(1, 3, 8)
    fitted = sd.DAClustering(3).fit(X)
    centres = fitted.cluster_centers_
    np.testing.assert_allclose(pdist(fitted.transform(centres)), pdist(centres), rtol=1e-3)


@pytest.mark.parametrize("n_clusters", [1, 2])
def test_few_clusters_still_give_a_flat_map(n_clusters):
    fitted = sd.DAClustering(n_clusters).fit(clusters(300)[0])
    np.testing.assert_allclose(fitted.components_ @ fitted.components_.T, np.eye(2), atol=1e-9)


def test_more_clusters_than_rows_or_distinct_rows():
    X = clusters(4)[0]
    with pytest.raises(sd.InputError, match=r"4 sample.*n_clusters=8"):
        sd.DAClustering().fit(X)
    with pytest.warns(ConvergenceWarning, match="Only 4 distinct"):
        fitted = sd.DAClustering().fit(np.tile(X, (30, 1)))
    np.testing.assert_allclose(fitted.cluster_centers_[fitted.labels_[:4]], X, atol=1e-5)


def test_labels_are_saved_and_a_centre_that_is_a_row_is_not_shared(tmp_path):
    X = np.vstack([clusters(200)[0], np.full(8, 100)])
    (fitted := sd.DAClustering(6).fit(X)).save(tmp_path / "map.zarr")
    np.testing.assert_array_equal(sd.load(tmp_path / "map.zarr").labels_, fitted.labels_)
    with pytest.raises(sd.InputError, match="holds rows"):
        fitted.save(tmp_path / "model.zarr", model_only=True)
