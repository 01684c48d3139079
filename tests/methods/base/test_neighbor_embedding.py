"""What LLE, Laplacian eigenmaps, t-SNE, SNE and UMAP have in common."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from support import clusters, families

import salsa_dr as sd

BRIEF = {
    "lle": sd.LLE,
    "laplacian": sd.LaplacianEigenmaps,
    "tsne": partial(sd.TSNE, max_iter=300),
    "umap": partial(sd.UMAP, n_epochs=200),
    "sne": partial(sd.SNE, tol=1e-3),
}


@pytest.fixture(params=BRIEF)
def method(request):
    return BRIEF[request.param]


def test_shuffling_or_repeating_tied_rows_changes_nothing(method):
    X = families(260, n_bits=24)[0]
    order = np.random.default_rng(0).permutation(np.arange(400) % 260)
    expected = method(metric="tanimoto").fit_transform(X)[order]
    np.testing.assert_array_equal(method(metric="tanimoto").fit_transform(X[order]), expected)


@pytest.mark.parametrize("factor", [2.0**-70, 2.0**70])
def test_units_do_not_matter(method, factor):
    X = clusters(120)[0].round(2)
    plain, scaled = (pdist(method().fit_transform(X * one)) for one in (1, factor))
    assert np.isfinite(scaled).all()
    near = pdist(clusters(120)[1][:, None]) == 0
    for distances in (plain, scaled):
        assert distances[near].mean() < distances[~near].mean() / 2


def test_landmarks_are_embedded_and_the_others_land_in_their_family(method):
    X, labels = families(600)
    fitted = method(metric="tanimoto", n_landmarks=200).fit(X)
    chosen = fitted.landmarks_
    alone = method(metric="tanimoto").fit_transform(X[chosen])
    np.testing.assert_array_equal(fitted.embedding_[chosen], alone)
    assert (labels[chosen][cdist(fitted.embedding_, alone).argmin(axis=1)] == labels).all()


def test_a_bad_landmark_is_named_by_its_row_in_the_input(method):
    X = clusters(300)[0]
    X[row := method(n_landmarks=30).fit(X).landmarks_[20], 3] = np.nan
    with pytest.raises(sd.InputError, match=f"row {row},"):
        method(n_landmarks=30).fit(X)


def test_wide_sparse_rows_keep_their_families(method):
    bits, labels = families(150, 3000, density=0.01)
    X = sparse.csr_array(bits * np.random.default_rng(0).uniform(1, 1.5, bits.shape))
    fitted = method(metric="cosine").fit(X[:120])
    placed = fitted.transform(X[120:])
    assert (labels[cdist(placed, fitted.embedding_).argmin(axis=1)] == labels[120:]).all()
    np.testing.assert_array_equal(fitted.transform(X[[140]]), placed[[20]])


@pytest.mark.parametrize("name", ["laplacian", "tsne", "sne", "umap"])
def test_a_matrix_or_a_function_serves_as_the_metric(name, tmp_path):
    X, labels = clusters(100)
    matrix = cdist(X, X[:80], "cityblock")
    for metric, rows in (("precomputed", matrix), (lambda a, b: np.abs(a - b).sum(), X)):
        fitted = BRIEF[name](metric=metric).fit(rows[:80])
        fitted.save(tmp_path / "map.zarr", overwrite=True)
        placed = sd.load(tmp_path / "map.zarr").set_params(metric=metric).transform(rows)
        np.testing.assert_array_equal(placed[:80], fitted.embedding_)
        assert (labels[cdist(placed[80:], placed[:80]).argmin(axis=1)] == labels[80:]).all()


def test_matrices_that_do_not_serve_are_refused():
    matrix = cdist(X := clusters(30)[0], X)
    gappy = matrix.copy()
    gappy[0, 1] = gappy[1, 0] = np.nan
    for given in (sparse.csr_array(matrix), gappy):
        with pytest.raises(sd.InputError, match="every dissimilarity"):
            sd.TSNE(metric="precomputed").fit(given)
    with pytest.raises(sd.InputError, match="from their features"):
        sd.LLE(metric="precomputed").fit(matrix)
    with pytest.raises(sd.InputError, match=r"Row 0 .* fewer than"):
        sd.LaplacianEigenmaps(metric="precomputed").fit(matrix).transform(np.full((1, 30), np.nan))


@pytest.mark.parametrize("method", ["lle", "laplacian", "tsne", "sne"], indirect=True)
def test_more_neighbours_than_rows_are_refused_but_not_than_distinct_rows(method):
    X = clusters(5)[0]
    fitted = method(**{"perplexity" if "init" in method().get_params() else "n_neighbors": 10})
    with pytest.raises(sd.InputError, match=r"is 10, but there are only 5 rows"):
        fitted.fit(X)
    embedding = fitted.fit_transform(np.tile(X, (10, 1)))
    assert len(np.unique(embedding.round(6), axis=0)) == 5
    with pytest.raises(sd.InputError, match="All 20 rows are equal"):
        fitted.fit(np.ones((20, 3)))


@pytest.mark.parametrize("n_rows", [2, 3])
def test_fewer_rows_than_axes(method, n_rows):
    fitted = method(3).fit(X := clusters(n_rows)[0])
    assert pdist(fitted.embedding_).min() > 0
    assert np.isfinite(fitted.transform(X + 1)).all()
