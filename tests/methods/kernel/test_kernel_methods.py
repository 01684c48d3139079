"""The kernel methods against dense formulas and their linear counterparts."""

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn import decomposition
from sklearn.datasets import make_circles
from sklearn.metrics import pairwise_kernels
from support import clusters, families

import salsa_dr as sd

OPTIONS = {
    "linear": {},
    "poly": {"gamma": 0.02, "degree": 3, "coef0": 1.5},
    "rbf": {"gamma": 0.01},
    "sigmoid": {"gamma": 0.01, "coef0": -0.3},
    "tanimoto": {},
    "intersection": {},
}


def rows_for(kernel, form, n_rows):
    if form == "bits" or kernel == "tanimoto":
        return families(n_rows, 60)[0].astype(float), families(n_rows, 60)[1]
    X, y = clusters(n_rows)
    return np.maximum(X, 0) if form == "sparse" or kernel == "intersection" else X, y


def matrix_of(kernel, A, B):
    if kernel == "tanimoto":
        return 1 - cdist(A, B, "jaccard")
    if kernel == "intersection":
        return np.array([np.minimum(row, B).sum(axis=1) for row in A])
    return pairwise_kernels(A, B, kernel, **OPTIONS[kernel])


def assert_same_axes(ours, theirs, tol):
    ours = ours * np.sign((ours * theirs).sum(axis=0))
    np.testing.assert_allclose(ours, theirs, atol=tol * np.ptp(theirs))


def centred(K):
    return K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("form", ["dense", "bits", "sparse"])
@pytest.mark.parametrize("kernel", OPTIONS)
def test_kernel_pca_equals_a_dense_solution(kernel, form, tiled, monkeypatch):
    if tiled:
        monkeypatch.setattr("salsa_dr.methods.kernel.kernel_pca._MOST_IN_FLOAT64", 0)
        monkeypatch.setattr("salsa_dr.methods.kernel.kernel_pca._GUIDES", 100)
    X = rows_for(kernel, form, 600)[0]
    X, new = np.vstack([X[:550], X[:30]]), X[550:]
    given = sparse.csr_array if form == "sparse" else np.asarray
    model = sd.KernelPCA(3, kernel=kernel, **OPTIONS[kernel]).fit(given(X))
    K = matrix_of(kernel, X, X)
    peer = decomposition.KernelPCA(3, kernel="precomputed", eigen_solver="dense").fit(K)
    tol = 1e-4 if tiled else 2e-6
    np.testing.assert_allclose(model.eigenvalues_, peer.eigenvalues_, rtol=2e-6)
    assert_same_axes(model.embedding_, peer.transform(K), tol)
    assert_same_axes(model.transform(given(new)), peer.transform(matrix_of(kernel, new, X)), tol)
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-5)


@pytest.mark.parametrize("n_landmarks", [None, 50])
def test_the_linear_kernel_gives_pca_far_from_the_origin(n_landmarks):
    X = clusters(400)[0] + 1e7
    points = sd.KernelPCA(10, kernel="linear", n_landmarks=n_landmarks).fit_transform(X)
    assert_same_axes(points[:, :8], sd.PCA(8).fit_transform(X), 1e-5 if n_landmarks else 1e-8)
    assert not points[:, 8:].any()


def test_negative_eigenvalues_are_passed_over():
    X = clusters(150)[0]
    K = centred(np.tanh(0.05 * X @ X.T + 2))
    values = np.linalg.eigvalsh(K)
    assert -values[0] > values[-8]
    model = sd.KernelPCA(8, kernel="sigmoid", gamma=0.05, coef0=2).fit(X)
    np.testing.assert_allclose(model.eigenvalues_, values[:-9:-1])


@pytest.mark.parametrize("form", ["dense", "bits"])
def test_landmarks_come_close_and_are_the_default_for_many_rows(form, monkeypatch, caplog):
    X = rows_for("rbf", form, 1500)[0]
    exact = sd.KernelPCA().fit(X)
    monkeypatch.setattr(sd.KernelPCA, "_most_exact", 1000)
    monkeypatch.setattr("salsa_dr.methods.kernel.kernel_method.LANDMARKS", 300)
    model = sd.KernelPCA().fit(X)
    assert 290 < model.n_landmarks_ <= 300
    assert "300 landmarks" in caplog.text
    assert model.gamma_ == pytest.approx(1 / X.var(axis=0).sum(), rel=0.1)
    model = sd.KernelPCA(gamma=exact.gamma_).fit(X)
    assert_same_axes(model.embedding_, exact.embedding_, 0.01)
    np.testing.assert_allclose(model.eigenvalues_, exact.eigenvalues_, rtol=0.01)


def test_concentric_rings_separate():
    (X, y), (new, truth) = (
        make_circles(300, factor=0.3, noise=0.05, random_state=n) for n in (0, 1)
    )
    axes = sd.KernelPCA(kernel="gaussian", gamma=5).fit_transform(X).T
    assert any(a[y == n].max() < a[y != n].min() for a in axes for n in (0, 1))
    assert sd.KernelLDA().fit(X, y).score(new, truth) == 1
    assert sd.LDA().fit(X, y).score(new, truth) < 0.7


@pytest.mark.parametrize("n_landmarks", [None, 40])
def test_the_linear_kernel_gives_lda_whatever_the_units(n_landmarks):
    X, y = clusters(300)
    X = X * [1000, 1, 1, 1, 1, 1, 1, 0.1] + 1e4
    model = sd.KernelLDA(None, kernel="linear", n_landmarks=n_landmarks).fit(X, y)
    linear = sd.LDA(None).fit(X, y)
    assert_same_axes(model.embedding_, linear.embedding_, 1e-6)
    np.testing.assert_allclose(model.predict_proba(X), linear.predict_proba(X), atol=1e-6)


def root_of(K):
    """Return features whose dot products are the positive part of the centred kernel."""
    values, vectors = np.linalg.eigh(centred(K))
    return (vectors * np.sqrt(np.maximum(values, 0)))[:, values > 1e-11 * values[-1]]


def ridged(scatter, features, alpha):
    return scatter + alpha * np.square(features).sum() / len(features) * np.eye(len(scatter))


@pytest.mark.parametrize("kernel", OPTIONS)
def test_kernel_lda_equals_a_dense_solution(kernel):
    X, y = rows_for(kernel, "dense", 200)
    F = root_of(matrix_of(kernel, X, X))
    means = np.array([F[y == one].mean(axis=0) for one in y])
    within = ridged((F - means).T @ (F - means), F, 0.5)
    axes = linalg.eigh(means.T @ means / 200, within / 200)[1][:, :-3:-1]
    points = sd.KernelLDA(kernel=kernel, alpha=0.5, **OPTIONS[kernel]).fit_transform(X, y)
    assert_same_axes(points, F @ axes, 0.02 if kernel == "sigmoid" else 1e-4)


def two_views(n_rows, seed=0):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(2, 3, 5))
    rng = np.random.default_rng(seed + 1)
    shared = rng.normal(size=(n_rows, 3)) * [3, 1, 0.5]
    return [shared @ one + rng.normal(size=(n_rows, 5)) for one in mixing]


def canonical(F, G, alpha, count):
    halves = [np.linalg.inv(np.linalg.cholesky(ridged(A.T @ A, A, alpha))) @ A.T for A in (F, G)]
    left, _, right = np.linalg.svd(halves[0] @ halves[1].T)
    both = halves[0].T @ left[:, :count], halves[1].T @ right[:count].T
    return [one / one.std(axis=0) for one in both]


@pytest.mark.parametrize(("kernel", "alpha"), [("linear", None), ("rbf", 2.0), ("poly", 2.0)])
def test_kernel_cca_equals_a_dense_solution(kernel, alpha):
    X, Y = two_views(200)
    Y = Y[:, :4]
    model = sd.KernelCCA(3, kernel=kernel, alpha=alpha, **OPTIONS[kernel]).fit(X, Y)
    plain = kernel == "linear"
    views = [A - A.mean(axis=0) if plain else root_of(matrix_of(kernel, A, A)) for A in (X, Y)]
    expected = canonical(*views, alpha or 0, 3)
    for ours, theirs in zip(model.transform(X, Y), expected, strict=True):
        assert_same_axes(ours, theirs, 1e-6)
    np.testing.assert_allclose(model.correlations_, (expected[0] * expected[1]).mean(axis=0))
    assert model.score(X, Y) == pytest.approx(model.correlations_.mean())


def test_kernel_cca_finds_a_bent_relation_and_no_relation_in_noise(tmp_path):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2, 1000, 3))
    Y = np.column_stack([X[:, 0] ** 2, noise[:, 0]]) + 0.1 * noise[:, 1:]
    sd.KernelCCA(1).fit(X[:500], Y[:500]).save(tmp_path / "map.zarr")
    assert sd.load(tmp_path / "map.zarr").score(X[500:], Y[500:]) > 0.85
    assert sd.KernelCCA(1, kernel="linear").fit(X[:500], Y[:500]).score(X[500:], Y[500:]) < 0.2
    by_chance = [sd.KernelCCA(1, alpha=one).fit(X[:500], noise[:500]) for one in (None, 0)]
    assert by_chance[0].correlations_[0] < 0.7 < 0.99 < by_chance[1].correlations_[0]


@pytest.mark.parametrize("n_landmarks", [None, 60])
@pytest.mark.parametrize("method", [sd.KernelPCA, sd.KernelLDA, sd.KernelCCA])
def test_a_precomputed_kernel_gives_the_same(method, n_landmarks, tmp_path):
    X, y = clusters(220)
    y = np.tanh(X[:200, :2]) if method is sd.KernelCCA else y[:200]
    K = matrix_of("rbf", X, X[:200])
    own = {"view_kernel": "rbf"} if method is sd.KernelCCA else {}
    expected = method(kernel="rbf", gamma=0.01, n_landmarks=n_landmarks, **own).fit(X[:200], y)
    model = method(kernel="precomputed", n_landmarks=n_landmarks, **own).fit(K[:200], y)
    model.save(tmp_path / "map.zarr", model_only=not own)
    assert_same_axes(model.embedding_, expected.embedding_, 1e-4)
    assert_same_axes(sd.load(tmp_path / "map.zarr").transform(K), expected.transform(X), 1e-4)


@pytest.mark.parametrize("method", [sd.KernelPCA, sd.KernelLDA])
def test_what_is_no_kernel_is_refused(method):
    X, y = clusters(100)
    holed = X @ X.T
    holed[70, 3] = np.nan
    for K, message in [
        (X, "square"),
        (np.triu(X @ X.T), "not symmetric"),
        (holed, "NaN in row 70, column 3"),
        (cdist(X, X), "no positive eigenvalue"),
        (np.ones((100, 100)), "kernel"),
    ]:
        with pytest.raises(sd.InputError, match=message):
            method(kernel="precomputed").fit(K, y)
    with pytest.raises(sd.InputError, match="Tanimoto compares bits"):
        method(kernel="tanimoto").fit(X, y)
    with pytest.raises(sd.InputError, match="overflows"):
        method(kernel="poly", gamma=1e6, degree=40).fit(X, y)
    X[57, 2] = np.inf
    with pytest.raises(sd.InputError, match="infinity in row 57, column 2"):
        method(n_landmarks=20).fit(X, y)


def test_an_exact_fit_that_cannot_be_held_is_refused_at_once():
    X, y = clusters(300_000, 2)
    with pytest.raises(sd.InputError, match=r"GiB.*n_landmarks"):
        sd.KernelLDA(n_landmarks="all").fit(X, y)
