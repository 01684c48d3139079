"""PCA against a dense SVD."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import decomposition
from support import clusters, families

import salsa_dr as sd
from salsa_dr.methods.linear.scatter_kernels import as_scatter, block_sums
from salsa_dr.storage.packing import pack_if_binary


def graded(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, n_features)) / np.sqrt(1 + np.arange(n_features))


def counts(n_rows, n_features):
    X = graded(n_rows, n_features) * (np.random.default_rng(1).random((n_rows, n_features)) < 0.05)
    return sparse.csr_array(X)


def assert_equals_svd(model, X, tol=1e-7, **options):
    X = (X.toarray() if sparse.issparse(X) else X).astype(float)
    peer = decomposition.PCA(model.n_components_, svd_solver="full", **options).fit(X - X[0])
    expected = peer.transform(X - X[0])
    np.testing.assert_allclose(model.components_, peer.components_, atol=tol)
    np.testing.assert_allclose(model.transform(X), expected, atol=tol * np.ptp(expected))
    for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_"):
        np.testing.assert_allclose(getattr(model, name), getattr(peer, name), rtol=tol)
    assert model.noise_variance_ == pytest.approx(peer.noise_variance_, rel=10 * tol)


@pytest.mark.parametrize(
    ("X", "one_pass"),
    [
        (graded(3000, 40), True),
        (graded(3000, 40) + 1e8, True),
        (graded(200, 900), False),
        (graded(200, 900) + 1e8, False),
        (graded(12, 900), False),
        (counts(2000, 30), True),
        (counts(2000, 700), False),
        (families(3000)[0], True),
        (families(2500, 600, density=0.01)[0], True),
        (families(300, 2048, density=0.02)[0], False),
    ],
)
def test_it_equals_a_dense_svd(X, one_pass):
    model = sd.PCA(3).fit(X)
    assert_equals_svd(model, X)
    np.testing.assert_allclose(model.embedding_, model.transform(X))
    if one_pass:
        assert model.run_["passes"] == 1


@pytest.mark.parametrize(("unit", "origin"), [(1, 1e4), (1e25, 0), (1e-25, 0)])
def test_float32_rows_in_any_unit_and_far_from_the_origin(unit, origin):
    X = (graded(3000, 20) * unit + origin).astype(np.float32)
    assert_equals_svd(sd.PCA(3).fit(X), X, 1e-5)


@pytest.mark.parametrize("X", [graded(500, 30), graded(150, 600), counts(900, 600)])
def test_a_fraction_of_the_variance(X, monkeypatch):
    monkeypatch.setattr("salsa_dr.methods.linear.pca._FEW", 100)
    dense = X.toarray() if sparse.issparse(X) else X
    model = sd.PCA(0.8).fit(X)
    assert model.n_components_ == decomposition.PCA(0.8).fit(dense).n_components_
    assert model.embedding_.shape == (len(dense), model.n_components_)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(100, 7), (20, 90)])
def test_all_components_give_the_rows_back(shape, whiten, standardize):
    X = graded(*shape) + 5
    model = sd.PCA(None, whiten=whiten, standardize=standardize).fit(X)
    assert model.n_components_ == min(shape)
    np.testing.assert_allclose(model.inverse_transform(model.embedding_), X, atol=1e-9)


def test_whitening_gives_unit_variances_and_does_not_magnify_rounding():
    X = graded(400, 4) * [1e3, 1, 1, 1e-3]
    X = np.column_stack([X, X[:, 1] + X[:, 2], np.full(400, 0.1)])
    points = sd.PCA(None, whiten=True).fit_transform(X)
    np.testing.assert_allclose(np.cov(points.T), np.diag([1.0, 1, 1, 1, 0, 0]), atol=1e-3)


@pytest.mark.parametrize("shape", [(400, 6), (100, 600)])
def test_standardizing_is_pca_of_standardized_columns(shape):
    X = graded(*shape).cumsum(axis=1) * 10.0 ** (np.arange(shape[1]) % 5)
    expected = decomposition.PCA(2, svd_solver="full").fit_transform((X - X.mean(0)) / X.std(0))
    np.testing.assert_allclose(sd.PCA(standardize=True).fit_transform(X), expected, atol=1e-6)


@given(st.lists(st.integers(1, 200), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_batches_of_any_size_equal_one_fit(sizes, bits, begin_with_fit):
    edges = np.cumsum([20, *sizes])
    X = families(edges[-1], 40)[0] if bits else clusters(edges[-1])[0] + 1e6
    first, *rest = np.split(X, edges[:-1])
    model = sd.PCA().fit(first) if begin_with_fit else sd.PCA().partial_fit(first)
    for batch in rest:
        model.partial_fit(batch)
    assert_equals_svd(model, X)
    assert not hasattr(model, "embedding_")


def test_batches_go_on_after_saving_and_refuse_other_columns(tmp_path):
    X = graded(300, 9)
    sd.PCA().partial_fit(X[:100]).save(tmp_path / "map.zarr")
    model = sd.load(tmp_path / "map.zarr").partial_fit(X[100:])
    with pytest.raises(sd.InputError, match="8 features"):
        model.partial_fit(X[:, :8])
    assert_equals_svd(model, X)


def test_batches_of_very_wide_rows_of_low_rank():
    X = graded(90, 10) @ graded(10, 4200, seed=1) + 3
    model = sd.PCA()
    for batch in np.split(X, 3):
        model.partial_fit(batch)
    assert_equals_svd(model, X)


@given(st.integers(1, 300), st.integers(1, 400), st.sampled_from([0.005, 0.03, 0.5, 1.0]))
def test_the_scatter_of_bits_is_exact(n_rows, n_bits, density):
    X = 1.0 * (np.random.default_rng(n_rows).random((n_rows, n_bits)) < density)
    scatter, centred = as_scatter(block_sums(pack_if_binary(X), 0)), X - X.mean(axis=0)
    np.testing.assert_allclose(scatter.matrix, centred.T @ centred, atol=1e-11)
    np.testing.assert_allclose(scatter.mean, X.mean(axis=0), atol=1e-15)


def test_what_cannot_be_done_is_refused():
    X = graded(2000, 5)
    with pytest.raises(sd.InputError, match="at most 5"):
        sd.PCA(6).fit(X)
    with pytest.raises(sd.InputError, match="rows are equal"):
        sd.PCA().fit(np.full((50, 4), 0.1))
    with pytest.raises(sd.InputError, match=r"GiB.*smaller n_components"):
        sd.PCA(None).fit(2 * sparse.eye_array(10**6, format="csr"))
    model = sd.PCA().fit(X)
    with pytest.raises(sd.InputError, match="2 axes"):
        model.inverse_transform(X)
    X[1500, 3] = np.nan
    for use in (sd.PCA().fit, model.transform):
        with pytest.raises(sd.InputError, match="NaN in row 1,500, column 3"):
            use(X)
