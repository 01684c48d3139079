"""What every method owes its users, whatever it computes."""

import pickle

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import clusters, families

import salsa_dr as sd
from salsa_dr.methods.registry import METHODS, method_class


@pytest.fixture(params=METHODS)
def method(request):
    return method_class(request.param)


@pytest.fixture(params=["numbers", "fingerprints"])
def X(request):
    return clusters(200)[0] if request.param == "numbers" else families(200)[0]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(method):
    check_estimator(method())


def test_equal_rows_get_equal_coordinates_and_fits_repeat(method, X):
    X = np.vstack([X, X[:20]])
    embedding = method().fit_transform(X)
    assert embedding.shape == (220, 2)
    assert np.isfinite(embedding).all()
    np.testing.assert_array_equal(embedding[200:], embedding[:20])
    np.testing.assert_array_equal(method().fit_transform(X), embedding)


def test_four_distinct_rows_get_four_positions(method, X):
    embedding = method().fit_transform(np.tile(X[:4], (50, 1)))
    assert len(np.unique((embedding / np.ptp(embedding)).round(2), axis=0)) == 4


def test_a_row_is_placed_alone_as_it_is_among_others(method, X):
    fitted = method().fit(X[:100])
    together = fitted.transform(np.tile(X, (3, 1)))
    for row in (0, 17, 150, 199):
        np.testing.assert_array_equal(fitted.transform(X[row : row + 1]), together[[400 + row]])


def test_training_rows_with_a_little_noise_land_where_they_were(method):
    X = clusters(200)[0]
    fitted = method().fit(X)
    placed = fitted.transform(X + 1e-6 * np.random.default_rng(0).normal(size=X.shape))
    np.testing.assert_allclose(placed, fitted.embedding_, atol=0.01 * np.ptp(fitted.embedding_))


@pytest.mark.parametrize("n_components", [1, 3])
def test_the_asked_number_of_columns_with_every_start(method, n_components):
    starts = [{}, {"init": "random"}] if "init" in method.parameters else [{}]
    for start in starts:
        embedding = method(n_components=n_components, **start).fit_transform(clusters(103)[0])
        assert embedding.shape == (103, n_components)


def test_a_second_fit_forgets_the_first(method, X):
    refitted = method().fit(clusters(90, 5, seed=3)[0]).fit(X)
    np.testing.assert_array_equal(refitted.embedding_, method().fit(X).embedding_)


def test_saving_loading_and_pickling(method, X, tmp_path):
    fitted = method().fit(X[:150])
    fitted.save(tmp_path / "map.zarr")
    for copy in (sd.load(tmp_path / "map.zarr"), pickle.loads(pickle.dumps(fitted))):
        assert copy.get_params() == fitted.get_params()
        np.testing.assert_allclose(copy.embedding_, fitted.embedding_, rtol=1e-6)
        np.testing.assert_array_equal(copy.transform(X[150:]), fitted.transform(X[150:]))


def test_a_wrong_width_is_refused(method):
    X = clusters(60)[0]
    with pytest.raises(sd.InputError, match=r"7 features.*8 features"):
        method().fit(X).transform(X[:, :7])


def test_inside_a_pipeline_with_frames(method):
    pipeline = make_pipeline(StandardScaler(), method()).set_output(transform="pandas")
    frame = pipeline.fit_transform(clusters(80)[0])
    assert list(frame.columns) == [f"{method.__name__.lower()}{axis}" for axis in range(2)]
