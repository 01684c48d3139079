"""What MDS finds, against independent answers."""

import logging
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, stats
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.exceptions import ConvergenceWarning
from sklearn.isotonic import IsotonicRegression
from sklearn.manifold import smacof
from support import clusters, families, real_data

import salsa_dr as sd
from salsa_dr.methods.base import dissimilarities

PLANAR = np.random.default_rng(0).normal(size=(20, 2))


def fit(matrix, weights=None, **parameters):
    return sd.MDS(metric="precomputed", **parameters).fit(matrix, weights=weights)


def stress(points, given, weights=1.0):
    return np.sum(weights * (pdist(points) - given) ** 2) / np.sum(weights * given**2)


def noisy(size, seed=0):
    """Return dissimilarities that no Euclidean space holds."""
    rng = np.random.default_rng(seed)
    given = pdist(rng.normal(size=(size, 3)))
    return squareform(given * rng.uniform(0.7, 1.3, given.shape))


@given(st.integers(0, 1000), st.sampled_from([1e-20, 1e-3, 1, 1e3, 1e20]), st.booleans())
def test_planar_points_are_recovered_in_any_unit(seed, scale, precomputed):
    points = scale * np.random.default_rng(seed).normal(size=(20, 2))
    model = fit(cdist(points, points)) if precomputed else sd.MDS().fit(points)
    assert stress(model.embedding_, pdist(points)) < 1e-10
    assert model.converged_


def test_stopping_does_not_depend_on_units():
    models = [fit(noisy(30) * scale) for scale in (2.0**-10, 1, 2.0**10)]
    assert len({(model.n_iter_, model.stress_) for model in models}) == 1


@pytest.mark.parametrize("metric", ["euclidean", "tanimoto"])
@pytest.mark.parametrize("n_rows", [300, 1700])
def test_the_stress_is_as_reported_and_smacof_cannot_lower_it(metric, n_rows):
    X = families(n_rows)[0]
    X[:30] = X[30:60]
    given = pdist(X, "jaccard" if metric == "tanimoto" else metric)
    model = sd.MDS(metric=metric).fit(X)
    assert model.stress_ == pytest.approx(stress(model.embedding_, given), rel=1e-5)
    errors, matrix = squareform(pdist(model.embedding_) - given), squareform(given)
    np.testing.assert_allclose(model.row_stress_, (errors**2).sum(1) / (matrix**2).sum(1), 1e-4)
    further = smacof(matrix, init=model.embedding_, n_init=1, max_iter=5)[0]
    assert stress(further, given) > 0.9999 * model.stress_


@pytest.mark.parametrize("cooling", ["adaptive", "exponential", "linear"])
def test_annealing_beats_plain_descent(cooling):
    X = np.random.default_rng(0).normal(size=(300, 12))
    annealed, plain = (sd.MDS(cooling=one, init="random").fit(X) for one in (cooling, None))
    assert annealed.stress_ < 0.999 * plain.stress_
    assert annealed.history_["temperature"].max() > 1 > plain.history_["temperature"].max()


def test_pubchem_stress_is_below_the_best_peers():
    packed = np.load(real_data("pubchem/maccs_random_25k.npz"))["bits"]
    X = np.unpackbits(packed, axis=1, count=166)[np.random.default_rng(0).permutation(24998)[:5000]]
    assert sd.MDS().fit(X).stress_ < 0.11884  # scikit-learn's
    assert sd.MDS(metric="tanimoto").fit(X).stress_ < 0.09919  # s_gd2's


def test_row_order_and_form_do_not_matter():
    X, order = clusters(150)[0], np.random.default_rng(1).permutation(150)
    expected = sd.MDS().fit_transform(X)
    np.testing.assert_array_equal(sd.MDS().fit_transform(X[order]), expected[order])
    from_sparse = sd.MDS().fit_transform(sparse.csr_array(X))
    assert stress(from_sparse, pdist(X)) == pytest.approx(stress(expected, pdist(X)), rel=0.01)


@pytest.mark.parametrize("loss", ["stress", "sammon"])
@pytest.mark.parametrize("features", [False, True])
def test_weighted_fits_are_minima_of_the_weighted_stress(loss, features):
    rng, X = np.random.default_rng(0), clusters(25)[0]
    matrix, weights = cdist(X, X), rng.random((25, 25)) ** 3
    model = sd.MDS(metric="euclidean" if features else "precomputed", loss=loss)
    model.fit(X if features else matrix, weights=weights)
    given = pdist(X)
    pairs = squareform(weights + weights.T, checks=False) / (given if loss == "sammon" else 1)
    best = optimize.minimize(
        lambda x: stress(x.reshape(-1, 2), given, pairs), model.embedding_.ravel()
    )
    assert model.stress_ == pytest.approx(stress(model.embedding_, given, pairs), rel=1e-5)
    assert model.stress_ == pytest.approx(best.fun, rel=1e-4)
    np.testing.assert_allclose(
        model.transform(X if features else matrix), model.embedding_, atol=1e-5
    )


def test_a_pair_without_weight_has_no_effect():
    weights, models = np.ones((5, 5)), []
    weights[1, 3] = weights[3, 1] = 0
    for value in (0, 1000, np.nan):
        matrix = noisy(5)
        matrix[1, 3] = matrix[3, 1] = value
        models.append(fit(matrix, weights))
    models.append(fit(matrix))
    for model in models[1:]:
        np.testing.assert_array_equal(model.embedding_, models[0].embedding_)
        assert model.n_iter_ == models[0].n_iter_


@pytest.mark.parametrize("size", [150, 1600])
def test_a_plane_is_recovered_from_a_fifth_of_its_pairs(size):
    rng = np.random.default_rng(0)
    given = pdist(rng.normal(size=(size, 2)))
    model = fit(squareform(np.where(rng.random(given.shape) < 0.2, given, np.nan)))
    assert stress(model.embedding_, given) < 1e-8


def test_groups_with_nothing_between_them_are_refused():
    matrix = noisy(300)
    matrix[:290, 290:] = matrix[290:, :290] = np.nan
    with pytest.raises(sd.InputError, match=r"2 groups.*row 290"):
        fit(matrix)


@pytest.mark.parametrize("loss", ["stress", "sammon", "nonmetric"])
@pytest.mark.parametrize("weighted", [False, True])
def test_twins_coincide_from_any_start(loss, weighted):
    rows = [*range(30), 4]
    weights = np.random.default_rng(0).random((30, 30))[np.ix_(rows, rows)] if weighted else None
    points = fit(noisy(30)[np.ix_(rows, rows)], weights, loss=loss, init="random").embedding_
    np.testing.assert_array_equal(points[30], points[4])
    assert len(np.unique(points, axis=0)) == 30


def test_zero_is_a_value():
    matrix = cdist(PLANAR, PLANAR)
    a, b = np.unravel_index(matrix.argmax(), matrix.shape)
    matrix[a, b] = matrix[b, a] = 0
    model = fit(matrix)
    assert model.stress_ == pytest.approx(stress(model.embedding_, squareform(matrix)), rel=1e-5)
    assert model.stress_ > 0.01
    np.testing.assert_allclose(model.transform(matrix), model.embedding_, atol=1e-6)


@pytest.mark.parametrize("ties", ["secondary", "primary"])
def test_a_nonmetric_fit_recovers_the_ranks_and_never_rises(ties):
    model = fit(cdist(PLANAR, PLANAR) ** 2, loss="nonmetric", ties=ties)
    assert stats.spearmanr(pdist(model.embedding_), pdist(PLANAR)).statistic > 0.9999
    steps = model.history_
    same = steps[["stage", "temperature"]][1:] == steps[["stage", "temperature"]][:-1]
    assert same.sum() > 20
    assert (np.diff(steps["stress"])[same] <= 0).all()


@pytest.mark.parametrize("n_components", [1, 2, 3])
def test_kruskals_stress_with_ties(n_components):
    given = np.ceil(squareform(noisy(40)))
    tied, free = (
        fit(squareform(given), loss="nonmetric", ties=ties, n_components=n_components)
        for ties in ("secondary", "primary")
    )
    distances = pdist(tied.embedding_)
    fitted = IsotonicRegression().fit_transform(given, distances)
    assert tied.stress_ == pytest.approx(((distances - fitted) ** 2).sum() / (distances**2).sum())
    assert np.mean(distances**2) == pytest.approx(np.mean(given**2) * (1 - tied.stress_), rel=1e-3)
    distances = pdist(free.embedding_)
    distances = distances[np.lexsort([distances, given])]
    fitted = optimize.isotonic_regression(distances).x
    assert free.stress_ == pytest.approx(((distances - fitted) ** 2).sum() / (distances**2).sum())
    assert free.stress_ < 0.8 * tied.stress_


def test_a_nonmetric_map_places_new_rows_through_its_curve():
    points = np.random.default_rng(0).random((120, 2))
    matrix = cdist(points, points[:100]) ** 3
    model = fit(matrix[:100], loss="nonmetric")
    found = cdist(model.transform(matrix[100:]), model.embedding_)
    assert np.corrcoef(found.ravel(), np.cbrt(matrix[100:]).ravel())[0, 1] > 0.9995


@pytest.mark.parametrize("loss", ["stress", "sammon"])
def test_new_rows_go_to_their_own_best_place(loss):
    X = clusters(740)[0]
    model = sd.MDS(loss=loss).fit(X[:700])
    details, given = model.transform_details(X[700:]), cdist(X[700:], X[:700])
    weights = 1 / given if loss == "sammon" else np.ones_like(given)
    sizes = (weights * given**2).sum(axis=1)
    own = (weights * (cdist(details["embedding"], model.embedding_) - given) ** 2).sum(axis=1)
    np.testing.assert_allclose(details["stress"], own / sizes, rtol=1e-3)
    side = np.linspace(-1.3, 1.3, 90) * np.abs(model.embedding_).max()
    grid = cdist(np.stack(np.meshgrid(side, side), -1).reshape(-1, 2), model.embedding_)
    searched = weights @ grid.T**2 - 2 * (weights * given) @ grid.T + sizes[:, None]
    assert (own <= searched.min(axis=1) * (1 + 1e-5)).all()


def test_new_rows_of_a_matrix_may_lack_values():
    points = np.random.default_rng(0).normal(size=(60, 3))
    matrix = cdist(points, points[:50])
    model, new = fit(matrix[:50], n_components=3), matrix[50:].copy()
    new[:, ::3] = np.nan
    np.testing.assert_allclose(
        cdist(model.transform(new), model.embedding_), matrix[50:], atol=1e-3
    )
    new[2] = np.nan
    with pytest.raises(sd.InputError, match=r"Row 2 .* no dissimilarity"):
        model.transform(new)
    with pytest.raises(sd.InputError, match="dissimilarity -"):
        model.transform(-matrix)


def test_noisy_copies_of_binary_rows_land_beside_them():
    X = families(200)[0]
    model = sd.MDS().fit(X)
    np.testing.assert_allclose(model.transform(X + 1e-6), model.embedding_, atol=0.02)


@pytest.mark.parametrize("precomputed", [False, True])
def test_landmarks_are_embedded_exactly_and_the_rest_placed(precomputed):
    X = clusters(1200)[0]
    X[:20] = X[-20:]
    model = sd.MDS(metric="precomputed" if precomputed else "auto", n_landmarks=300)
    points, chosen = model.fit_transform(cdist(X, X) if precomputed else X), model.landmarks_
    assert len(set(chosen)) == 300
    assert model.stress_ == pytest.approx(stress(points[chosen], pdist(X[chosen])), rel=1e-4)
    assert stress(points, pdist(X)) < 1.1 * sd.MDS().fit(X).stress_
    np.testing.assert_array_equal(points[:20], points[-20:])
    assert model.row_stress_.shape == (1200,)


def test_the_default_turns_to_landmarks_and_says_so(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(dissimilarities, "MOST_EXACT", 500)
    monkeypatch.setattr(dissimilarities, "LANDMARKS", 100)
    monkeypatch.setattr("salsa_dr.storage.maps.MOST_EAGER_ROWS", 550)
    data = sd.ingest(X := clusters(600)[0], tmp_path / "data.zarr")
    with caplog.at_level(logging.WARNING):
        lazy = sd.MDS().fit(data)
    assert "100 landmarks" in caplog.text
    assert sd.MDS(n_landmarks="all").fit(X).landmarks_ is None
    lazy.save(tmp_path / "map.zarr")
    np.testing.assert_allclose(
        sd.load(tmp_path / "map.zarr").row_stress_, sd.MDS().fit(X).row_stress_, 1e-6
    )


def test_memory_is_far_below_that_of_the_pairs():
    X = families(12_500)[0]
    sd.MDS(metric="tanimoto").fit(X[:50])
    tracemalloc.start()
    with sd.using(workers=2):
        sd.MDS(metric="tanimoto", tol=1e-3).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(X) ** 2 / 5  # a fifth of one triangle in float32


def test_too_many_nonmetric_pairs_are_refused_at_once():
    with pytest.raises(sd.InputError, match=r"100,000 rows would take 37\d\.\d GiB.*n_landmarks"):
        sd.MDS(loss="nonmetric", n_landmarks="all").fit(np.zeros((100_000, 2)))


def test_the_users_function_is_the_metric(tmp_path):
    X = clusters(50)[0]
    model = sd.MDS(metric=(function := lambda a, b: 1e6 * np.abs(a - b).max())).fit(X[:40])
    given = 1e6 * pdist(X[:40], "chebyshev")
    assert model.stress_ == pytest.approx(stress(model.embedding_, given), rel=1e-5)
    model.save(tmp_path / "map.zarr")
    with pytest.raises(sd.InputError, match="set_params"):
        (loaded := sd.load(tmp_path / "map.zarr")).transform(X)
    np.testing.assert_array_equal(
        loaded.set_params(metric=function).transform(X), model.transform(X)
    )
    with pytest.raises(sd.InputError, match="gives -1"):
        sd.MDS(metric=lambda a, b: -1.0).fit(X)


def test_fingerprints_default_to_tanimoto():
    smiles = ["CCO", "CCN", "c1ccccc1O", "CC(=O)O", "CCCCCC"]
    assert sd.MDS().fit(smiles).metric_ == "tanimoto"
    assert sd.MDS().fit(families(20)[0]).metric_ == "euclidean"


def test_a_given_start_keeps_its_frame(tmp_path):
    model = sd.MDS(init=PLANAR + 5, cooling=None).fit(PLANAR)
    np.testing.assert_allclose(model.embedding_, PLANAR + 5, atol=1e-3)
    model.save(tmp_path / "map.zarr")
    np.testing.assert_array_equal(sd.load(tmp_path / "map.zarr").init, model.init)
    with pytest.raises(sd.InputError, match=r"shape \(20, 2\)"):
        sd.MDS(init=PLANAR[:5]).fit(PLANAR)


@pytest.mark.parametrize("loss", ["stress", "sammon", "nonmetric"])
@pytest.mark.parametrize("size", [2, 3, 12])
def test_equidistant_rows_are_spread_out(loss, size):
    points = fit(1 - np.eye(size), loss=loss).embedding_
    assert pdist(points).min() > 0.2


def test_running_out_of_passes_warns():
    with pytest.warns(ConvergenceWarning):
        assert not sd.MDS(max_iter=2).fit(clusters(100)[0]).converged_


def test_a_model_that_holds_rows_is_not_saved_as_holding_none(tmp_path):
    with pytest.raises(sd.InputError, match="holds rows"):
        sd.MDS().fit(PLANAR).save(tmp_path / "map.zarr", model_only=True)
