"""What every method owes its users, whatever it computes."""

import pickle
import warnings

import numpy as np
import pytest
from methods.base.recipes import ON_ROWS, fit, fit_transform, hurried, target
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import clusters, families

import salsa_dr as sd


@pytest.fixture(params=ON_ROWS)
def method(request, monkeypatch):
    return hurried(request.param, monkeypatch)


@pytest.fixture(params=["numbers", "fingerprints"])
def X(request):
    return clusters(200)[0] if request.param == "numbers" else families(200)[0]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(method):
    why = "it takes whatever gives predict_proba of sparse rows for a classifier"
    unsuited = {"check_estimator_sparse_array": why, "check_estimator_sparse_matrix": why}
    check_estimator(method(), expected_failed_checks=unsuited if method is sd.GTM else None)


def test_equal_rows_get_equal_coordinates_and_fits_repeat(method, X):
    X = np.vstack([X, X[:20]])
    embedding = fit_transform(estimator := method(), X)
    assert embedding.shape == (220, estimator.n_components_)
    assert np.isfinite(embedding).all()
    np.testing.assert_array_equal(embedding[200:], embedding[:20])
    np.testing.assert_array_equal(fit_transform(method(), X), embedding)


def test_four_distinct_rows_get_four_positions(method, X):
    embedding = fit_transform(method(), np.tile(X[:4], (50, 1)))
    assert len(np.unique((embedding / np.ptp(embedding)).round(2), axis=0)) == 4


def test_a_row_is_placed_alone_as_it_is_among_others(method, X):
    fitted = fit(method(), X[:100])
    together = fitted.transform(np.tile(X, (3, 1)))
    for row in (0, 17, 150, 199):
        np.testing.assert_array_equal(fitted.transform(X[row : row + 1]), together[[400 + row]])


def test_training_rows_with_a_little_noise_land_where_they_were(method):
    X = clusters(200)[0]
    fitted = fit(method(), X)
    placed = fitted.transform(X + 1e-6 * np.random.default_rng(0).normal(size=X.shape))
    np.testing.assert_allclose(placed, fitted.embedding_, atol=0.01 * np.ptp(fitted.embedding_))


@pytest.mark.parametrize("n_components", [1, 3])
def test_the_asked_number_of_columns_with_every_start(method, n_components):
    if "n_components" not in method._parameters:
        pytest.skip("the method fixes its own width")
    starts = [{}, {"init": "random"}] if "init" in method._parameters else [{}]
    for start in starts:
        embedding = fit_transform(method(n_components=n_components, **start), clusters(103)[0])
        assert embedding.shape == (103, n_components)


def test_numpys_scalars_are_as_good_as_pythons(method, tmp_path):
    X, given, scalars = clusters(300)[0], method().get_params(), {}
    given |= {name: 16 for name in ("grid_size", "n_landmarks") if name in given}
    for name, value in given.items():
        if isinstance(value, int):  # in the smallest type, which overflows soonest
            scalars[name] = np.min_scalar_type(value).type(value)
    with warnings.catch_warnings(action="ignore"):
        fitted, expected = fit(method(**given | scalars), X), fit_transform(method(**given), X)
    np.testing.assert_array_equal(fitted.embedding_, expected)
    fitted.save(tmp_path / "map.zarr")
    assert sd.load(tmp_path / "map.zarr").get_params() == given


def test_functions_take_numpys_scalars():
    X, five = clusters(300)[0], np.uint8(5)
    with sd.using(workers=np.int64(2)):
        np.testing.assert_array_equal(sd.nearest_neighbors(X, five), sd.nearest_neighbors(X, 5))
        scores = sd.score(X[:, :2], X, n_neighbors=five, n_queries=np.uint8(100))
    assert scores.equals(sd.score(X[:, :2], X, n_neighbors=5, n_queries=100))


def test_a_second_fit_forgets_the_first(method, X):
    refitted = fit(fit(method(), clusters(90, 5, seed=3)[0]), X)
    np.testing.assert_array_equal(refitted.embedding_, fit(method(), X).embedding_)


def test_saving_loading_and_pickling(method, X, tmp_path):
    fitted = fit(method(), X[:150])
    fitted.save(tmp_path / "map.zarr")
    for copy in (sd.load(tmp_path / "map.zarr"), pickle.loads(pickle.dumps(fitted))):
        assert copy.get_params() == fitted.get_params()
        np.testing.assert_allclose(copy.embedding_, fitted.embedding_, rtol=1e-6)
        np.testing.assert_array_equal(copy.transform(X[150:]), fitted.transform(X[150:]))


def test_a_wrong_width_is_refused(method):
    X = clusters(60)[0]
    with pytest.raises(sd.InputError, match=r"7 features.*8 features"):
        fit(method(), X).transform(X[:, :7])


def test_inside_a_pipeline_with_frames(method):
    pipeline = make_pipeline(StandardScaler(), method()).set_output(transform="pandas")
    frame = pipeline.fit_transform(X := clusters(80)[0], target(method, X))
    axes = range(pipeline[-1].n_components_)
    assert list(frame.columns) == [f"{method.__name__.lower()}{axis}" for axis in axes]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_refused_by_its_row(method, bad):
    X = clusters(60)[0]
    fitted, y = fit(method(), X), target(method, X)
    X[41, 3] = bad
    for attempt in (lambda: method().fit(X, y), lambda: fitted.transform(X)):
        with pytest.raises(sd.InputError, match="row 41"):
            attempt()
