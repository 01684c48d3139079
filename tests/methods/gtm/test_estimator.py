"""GTM's results against direct formulas, and the inputs that trouble other GTMs."""

import tracemalloc

import numpy as np
import pytest
from methods.gtm import reference
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from support import clusters, families

import salsa_dr as sd
from salsa_dr.methods.gtm.fit import memory_needed
from salsa_dr.storage.rows import Bits


@pytest.mark.parametrize("n_components", [1, 2, 3])
@pytest.mark.parametrize("form", ["dense", "bits", "sparse"])
def test_results_equal_the_mixtures_own(n_components, form):
    X = (
        7 + clusters(700)[0]
        if form == "dense"
        else families(700, 50)[0] * (1.0 + (form == "sparse"))
    )
    given = sparse.csr_matrix(X) if form == "sparse" else X
    gtm = sd.GTM(n_components).fit(given[:500])
    model = gtm.node_centers_, gtm.noise_variance_
    R, likelihoods = reference.responsibilities(X, *model), -reference.free_energies(X, *model)
    means = R @ gtm.latent_nodes_

    np.testing.assert_allclose(gtm.responsibilities(given), R, atol=2e-4)
    np.testing.assert_allclose(gtm.transform(given), means, atol=2e-4)
    np.testing.assert_array_equal(gtm.embedding_, gtm.transform(given[:500]))
    np.testing.assert_allclose(gtm.score_samples(given), likelihoods, atol=5e-4)
    assert gtm.score(given) == pytest.approx(likelihoods.mean(), abs=1e-4)
    np.testing.assert_allclose(R[np.arange(700), gtm.predict(given)], R.max(axis=1), atol=2e-4)
    np.testing.assert_allclose(gtm.inverse_transform(gtm.latent_nodes_), model[0], atol=1e-8)

    details = gtm.transform_details(given)
    spreads = np.sqrt((R * cdist(means, gtm.latent_nodes_, "sqeuclidean")).sum(axis=1))
    np.testing.assert_allclose(details["spread"], spreads, atol=2e-3)
    ranks = 100 * (likelihoods[:, None] > likelihoods[:500]).mean(axis=1)
    np.testing.assert_allclose(details["percentile"], ranks, atol=0.7)


def test_sizes_can_differ_by_axis():
    gtm = sd.GTM(3, grid_size=(7, 4, 5), basis_size=[3, 2, 4]).fit(clusters(200)[0])
    assert [len(np.unique(axis)) for axis in gtm.latent_nodes_.T] == [7, 4, 5]
    assert gtm.node_centers_.shape == (140, 8)
    assert gtm.basis_size_ == (3, 2, 4)


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-100, 0), (2.0**100, 0), (1e-3, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    X = clusters(400)[0]
    plain, moved = sd.GTM().fit(X), sd.GTM().fit(X * scale + offset)
    np.testing.assert_allclose(moved.embedding_, plain.embedding_, atol=0.02)
    assert moved.noise_variance_ == pytest.approx(plain.noise_variance_ * scale**2, rel=1e-3)
    assert moved.score(X * scale + offset) == pytest.approx(
        plain.score(X) - 8 * np.log(scale), abs=1e-2
    )


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_standardising_is_stored_and_undone(kind, tmp_path):
    X = clusters(400)[0]
    units = 10.0 ** np.arange(-4, 4)
    sd.GTM(standardize=True).fit(kind(X * units)).save(tmp_path / "map.zarr")
    gtm, by_hand = sd.load(tmp_path / "map.zarr"), sd.GTM().fit((X - X.mean(0)) / X.std(0))
    np.testing.assert_allclose(gtm.transform(X * units), by_hand.embedding_, atol=0.02)
    centres = by_hand.node_centers_ * X.std(0) + X.mean(0)
    np.testing.assert_allclose(gtm.node_centers_ / units, centres, atol=0.05)


def test_very_little_noise_beside_the_spread():
    rng = np.random.default_rng(0)
    X = 1000 * rng.normal(size=(4, 6))[rng.integers(4, size=400)] + rng.normal(size=(400, 6))
    gtm = sd.GTM().fit(X)
    assert gtm.noise_variance_ < 1.5
    direct = -reference.free_energies(X, gtm.node_centers_, gtm.noise_variance_)
    np.testing.assert_allclose(gtm.score_samples(X), direct, atol=1e-5)


def test_sparse_wide_families_separate_without_piling_up():
    X, labels = families(300, 2048, density=0.02, n_families=3)
    gtm = sd.GTM().fit(X)
    np.testing.assert_allclose(gtm.predict_proba(X).sum(axis=1), 1)
    assert KNeighborsClassifier(5).fit(gtm.embedding_, labels).score(gtm.embedding_, labels) == 1
    assert all(len(set(gtm.predict(X[labels == family]))) > 1 for family in range(3))


def test_fifty_rows_give_a_map_that_generalises():
    X, labels = clusters(550)
    gtm = sd.GTM().fit(X[:50])
    neighbours = KNeighborsClassifier(3).fit(gtm.embedding_, labels[:50])
    assert neighbours.score(gtm.transform(X[50:]), labels[50:]) > 0.95
    assert 0.25 < gtm.noise_variance_ < 2


def test_every_cluster_of_sorted_rows_gets_nodes_after_short_training():
    X, labels = clusters(10_000)
    X, labels = X[np.argsort(labels)], np.sort(labels)
    with pytest.warns(UserWarning, match="not converged"):
        gtm = sd.GTM(max_iter=4).fit(X)
    assert cdist(X[labels == 4].mean(axis=0)[None], gtm.node_centers_).min() < 1


def test_samples_come_from_the_mixture():
    gtm = sd.GTM().fit(clusters(500)[0])
    drawn = gtm.sample(50_000)
    np.testing.assert_allclose(drawn.mean(axis=0), gtm.node_centers_.mean(axis=0), atol=0.06)
    expected = gtm.node_centers_.var(axis=0) + gtm.noise_variance_
    np.testing.assert_allclose(drawn.var(axis=0), expected, rtol=0.04)


@pytest.mark.parametrize("standardize", [False, True])
def test_a_constant_column_stays_constant(standardize):
    X, labels = clusters(300)
    gtm = sd.GTM(standardize=standardize).fit(np.column_stack([X, np.full(300, 0.1)]))
    np.testing.assert_allclose(gtm.node_centers_[:, -1], 0.1)
    assert KNeighborsClassifier(5).fit(gtm.embedding_, labels).score(gtm.embedding_, labels) > 0.97


@pytest.mark.parametrize("shape", [(2, 1), (2, 5), (3, 2), (40, 1)])
@pytest.mark.parametrize("n_components", [1, 2, 3])
def test_fewer_rows_or_columns_than_axes(shape, n_components):
    X = np.random.default_rng(0).normal(size=shape)
    embedding = sd.GTM(n_components).fit_transform(X)
    assert np.abs(embedding).max() <= 1
    assert not np.allclose(embedding[X[:, 0].argmin()], embedding[X[:, 0].argmax()], atol=0.1)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e.200")]
)
def test_a_bad_value_is_named(kind, value, name):
    X = clusters(3000)[0]
    gtm = sd.GTM().fit(X[:100])
    X[2500, 3] = value
    for use in (sd.GTM().fit, gtm.transform, gtm.score):
        with pytest.raises(sd.InputError, match=f"{name} in row 2,500, column 3"):
            use(kind(X))


def test_far_rows_are_placed_with_percentile_zero_or_refused():
    X = clusters(200)[0]
    gtm = sd.GTM().fit(X)
    details = gtm.transform_details(X[:3] + 1e6)
    assert np.abs(details["embedding"]).max() <= 1
    assert details["percentile"].tolist() == [0, 0, 0]
    with pytest.raises(sd.InputError, match="too far"):
        gtm.transform(X[:3] + 1e60)


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({}, np.ones((1, 3)), "at least 2 rows"),
        ({}, np.empty((0, 3)), "0 sample"),
        ({}, np.full((9, 3), 0.1), "rows are equal"),
        ({"n_components": 4}, np.eye(9), "from 1 to 3, not 4"),
        ({"grid_size": (5, 5, 5)}, np.eye(9), "3 numbers, but the map has 2"),
        ({"grid_size": 2.5}, np.eye(9), "whole number"),
        ({"grid_size": 5000}, np.eye(9), "limit is 1,000,000"),
        ({"grid_size": 1000}, sparse.eye(9, 10**6), "GiB"),
        ({"cooling": "fast"}, np.eye(9), "'adaptive'"),
        ({"cooling_rate": 1}, np.eye(9), "between 0 and 1"),
    ],
)
def test_mistakes_get_one_clear_message(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        sd.GTM(**parameters).fit(X)


@pytest.mark.filterwarnings("ignore:GTM had not converged")
@pytest.mark.parametrize(("n_rows", "n_bits"), [(400_000, 24), (9000, 2048)])
def test_memory_follows_the_forecast_not_rows_times_nodes(n_rows, n_bits):
    rows = Bits(np.packbits(families(n_rows, n_bits, density=0.03)[0], axis=1), n_bits)
    gtm = sd.GTM(grid_size=40, basis_size=6, max_iter=1, cooling_rate=0.3)
    with sd.using("threads", workers=2):
        gtm.fit(rows[:200])
        tracemalloc.start()
        gtm.fit(rows).score(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    forecast = memory_needed(n_bits, (40, 40), 36, threads=2)
    assert forecast / 8 < peak < forecast
