"""LLE and Laplacian eigenmaps, against dense solvers and scikit-learn."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse
from scipy.io import loadmat
from scipy.spatial.distance import cdist
from sklearn.datasets import make_swiss_roll
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import LocallyLinearEmbedding, SpectralEmbedding
from support import families, real_data

import salsa_dr as sd
from salsa_dr.methods.spectral import sparse_systems
from salsa_dr.methods.spectral.lle import local_weights, neighborhoods
from salsa_dr.neighbors.weights import listed
from salsa_dr.storage.packing import pack_if_binary

ROLL = make_swiss_roll(900, random_state=0)[0]
CLOUD = np.random.default_rng(0).normal(size=(400, 12)) * np.linspace(3, 1, 12)


@pytest.fixture(params=["iterating", "factorising"])
def route(request, monkeypatch):
    monkeypatch.setattr(sparse_systems, "_FEWEST_CROSSINGS", 0)
    monkeypatch.setattr(sparse_systems, "_VISITS_FOR_A_SQUARE", 0)
    # Ten products are too few, so iteration starts and then gives way.
    products = 50_000 if request.param == "iterating" else 10
    monkeypatch.setattr(sparse_systems, "_VISITS_FOR_A_VALUE", products)
    if request.param == "iterating":
        monkeypatch.delattr(sparse_systems.SparseSystem, "factors")


def assert_same_axes(ours, theirs, tol=1e-4):
    signs = np.sign((ours * theirs).sum(axis=0))
    np.testing.assert_allclose(ours * signs, theirs, atol=tol * np.abs(theirs).max())


def random_graph(size, seed=0):
    edges = sparse.triu(sparse.random_array((size, size), density=12 / size, random_state=seed), 1)
    edges = edges + sparse.eye_array(size, k=1)
    return sparse.csr_array(edges + edges.T)


def nearest(X, count):
    distances = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    indices = distances.argsort(axis=1, kind="stable")[:, :count]
    return np.take_along_axis(distances, indices, 1), indices


def test_lle_gives_scikit_learns_swiss_roll_and_places_new_rows_alike():
    ours = sd.LLE(n_neighbors=12).fit(ROLL[:800])
    theirs = LocallyLinearEmbedding(n_neighbors=12, eigen_solver="dense").fit(ROLL[:800])
    both = [np.vstack([one.embedding_, one.transform(ROLL[800:])]) for one in (ours, theirs)]
    assert_same_axes(both[0][:800], both[1][:800])
    assert_same_axes(*both, tol=0.01)
    assert ours.reconstruction_error_ == pytest.approx(theirs.reconstruction_error_, rel=1e-4)


@pytest.mark.usefixtures("route")
def test_lle_on_a_cloud_by_either_route():
    theirs = LocallyLinearEmbedding(n_neighbors=8, n_components=3, eigen_solver="dense")
    assert_same_axes(sd.LLE(3, n_neighbors=8).fit_transform(CLOUD), theirs.fit_transform(CLOUD))


def test_lle_on_freys_faces():
    faces = loadmat(real_data("frey_faces/frey_rawface.mat"))["ff"].T
    faces = faces + np.random.default_rng(0).normal(0, 0.01, faces.shape)  # one row has a tie
    theirs = LocallyLinearEmbedding(n_neighbors=12, random_state=0).fit_transform(faces)
    assert_same_axes(sd.LLE(n_neighbors=12).fit_transform(faces), theirs)


@given(st.integers(0, 1000), st.integers(1, 12), st.sampled_from(["dense", "sparse", "bits"]))
def test_local_weights_solve_the_regularised_problem_even_if_singular(seed, count, form):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2 if form == "bits" else 4, (30, 70 if form == "bits" else 2)) / 1.0
    indices = rng.integers(30, size=(30, count))  # with repeats, and rows equal to their own
    rows = {"dense": X, "sparse": sparse.csr_array(X), "bits": pack_if_binary(X)}[form]
    weights = local_weights(rows, rows, listed(np.ones(indices.shape), indices, 30), 1e-3)
    for row, own, others in zip(X, weights.reshape(30, count), X[indices], strict=True):
        gram = (others - row) @ (others - row).T
        slopes = (gram + 1e-3 * (np.trace(gram) or 1) * np.eye(count)) @ own
        assert own.sum() == pytest.approx(1)
        np.testing.assert_allclose(slopes, slopes.mean(), rtol=1e-6)  # Lagrange's condition


def test_lle_holds_no_array_of_rows_by_neighbours_by_columns():
    X = np.random.default_rng(0).normal(size=(300, 2000))
    sd.LLE().fit(X[:40])
    tracemalloc.start()
    sd.LLE(n_neighbors=100).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * 100 / 10


def test_groups_that_list_only_themselves_leave_one_null_vector():
    X = np.random.default_rng(1).random((150, 2))
    X = np.vstack([X, *(centre + 1e-3 * X[:7] for centre in ([0.3, 0.3], [0.7, 0.6]))])
    distances, indices = nearest(X, 6)

    def nullity(graph):
        linked = graph.toarray() > 0
        return len(X) - np.linalg.matrix_rank(np.diag(linked.sum(axis=1)) - linked)

    assert nullity(listed(distances, indices, len(X))) >= 2
    assert nullity(neighborhoods(distances, indices, symmetric=False)) == 1
    assert sd.LLE(1, n_neighbors=6).fit(X).reconstruction_error_ > 1e-12


def test_bits_are_also_rebuilt_from_the_rows_that_list_them():
    line = np.array([[0.0], [1], [3], [7]])
    linked = neighborhoods(*nearest(line, 1), symmetric=True).toarray() > 0
    assert [np.flatnonzero(row).tolist() for row in linked] == [[1], [0], [1, 3], [2]]
    X = families(250, n_families=1)[0]
    chosen = sd.LLE(reg=0.1, neighborhood="symmetric").fit_transform(X)
    np.testing.assert_array_equal(sd.LLE().fit_transform(X), chosen)
    assert not np.allclose(sd.LLE(reg=0.1, neighborhood="nearest").fit_transform(X), chosen)


@pytest.mark.parametrize("method", [sd.LLE, sd.LaplacianEigenmaps])
def test_a_small_far_family_of_fingerprints_does_not_crowd_the_rest(method):
    X = np.random.default_rng(0).random((420, 96)) < 0.3
    X[:400, 64:], X[400:, :64] = False, False
    X[400:402, :64] = X[0, :64]  # its only way out
    X[400:402, 64:] = X[402:404, 64:]
    given = {"n_components": 1, "metric": "tanimoto"}
    fitted, plain = method(**given).fit(X), method(scale="linear", **given).fit_transform(X)[:, 0]
    drawn = fitted.embedding_[:, 0]
    assert fitted.n_connected_components_ == 1
    before, after = (
        np.ptp(np.quantile(axis, [0.25, 0.75])) / np.ptp(axis) for axis in (plain, drawn)
    )
    assert before < 0.03 < 0.1 < after
    np.testing.assert_array_equal(drawn.argsort(), plain.argsort())
    np.testing.assert_array_equal(fitted.transform(X), fitted.embedding_)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(("size", "count"), [(40, 2), (300, 2), (300, 9)])
def test_a_graphs_eigenmap_equals_a_dense_solve(size, count):
    weights = (graph := random_graph(size)).toarray()
    degrees = np.diag(weights.sum(axis=1))
    values, vectors = linalg.eigh(degrees - weights, degrees, subset_by_index=[1, count])
    fitted = sd.LaplacianEigenmaps(count, affinity="precomputed").fit(graph)
    np.testing.assert_allclose(fitted.eigenvalues_, values, rtol=1e-7)
    assert_same_axes(fitted.embedding_, vectors, tol=1e-3)
    for form in (graph, weights):
        np.testing.assert_allclose(fitted.transform(form), fitted.embedding_, atol=1e-5)


@pytest.mark.usefixtures("route")
def test_a_ring_is_drawn_as_a_circle_though_its_eigenvalue_repeats():
    ring = sparse.eye_array(400, k=1) + sparse.eye_array(400, k=399)  # one triangle
    radii = np.hypot(*sd.LaplacianEigenmaps(affinity="precomputed").fit_transform(ring).T)
    np.testing.assert_allclose(radii, 1 / 20, rtol=1e-4)


def test_a_star_and_a_complete_graph_have_their_known_eigenvalues():
    star = np.zeros((300, 300))
    star[0, 1:] = 1
    for graph, value in ((star, 1), (np.ones((300, 300)), 300 / 299)):
        fitted = sd.LaplacianEigenmaps(affinity="precomputed").fit(graph)
        np.testing.assert_allclose(fitted.eigenvalues_, value)
        assert len(np.unique(fitted.embedding_, axis=0)) == 300


def test_what_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("salsa_dr.execution.resources.memory_size", lambda: 2**24)
    with pytest.raises(sd.InputError, match="200 eigenvectors of a graph of 900 nodes"):
        sd.LaplacianEigenmaps(200).fit(ROLL)
    with pytest.raises(sd.InputError, match="TSNE of 900 rows"):
        sd.TSNE(perplexity=200).fit(ROLL)


def test_plain_neighbours_give_scikit_learns_spectral_embedding():
    ours = sd.LaplacianEigenmaps(affinity="nearest_neighbors").fit_transform(ROLL)
    theirs = SpectralEmbedding(n_neighbors=11, random_state=0)  # it counts the row itself
    assert_same_axes(ours, theirs.fit_transform(ROLL))


def test_the_heat_kernel_is_as_wide_as_each_neighbourhood():
    distances, indices = nearest(CLOUD, 10)
    weights = np.zeros((400, 400))
    np.put_along_axis(weights, indices, np.exp(-((distances / distances[:, -1:]) ** 2)), 1)
    theirs = SpectralEmbedding(affinity="precomputed", random_state=0)
    expected = theirs.fit_transform((weights + weights.T) / 2)
    assert_same_axes(sd.LaplacianEigenmaps().fit_transform(CLOUD), expected)


def test_a_graphs_parts_keep_their_shapes_and_do_not_overlap(caplog, tmp_path):
    parts = [random_graph(size, size) for size in (30, 60, 20)]
    graph = sparse.block_diag([*parts, np.zeros((2, 2)), [[0, 1], [1, 0]]], format="csr")
    fitted = sd.LaplacianEigenmaps(affinity="precomputed").fit(graph)
    assert fitted.n_connected_components_ == 6
    assert "falls into 6 parts" in caplog.text
    drawn = np.split(fitted.embedding_, [30, 90, 110, 111, 112])
    for part, ours in zip(parts, drawn, strict=False):
        alone = sd.LaplacianEigenmaps(affinity="precomputed").fit_transform(part)
        assert_same_axes(*((one - one[0]) / np.ptp(one[:, 0]) for one in (ours, alone)))
    for n, one in enumerate(drawn):
        for other in drawn[:n]:
            assert ((one.min(0) > other.max(0)) | (other.min(0) > one.max(0))).any()
    fitted.save(tmp_path / "map.zarr")
    placed = sd.load(tmp_path / "map.zarr").transform(graph[:110])
    np.testing.assert_allclose(placed, fitted.embedding_[:110], atol=1e-9)
    with pytest.raises(sd.InputError, match=r"Row 110 .* no edge"):
        fitted.transform(graph)


@pytest.mark.parametrize("method", [sd.LLE, sd.LaplacianEigenmaps])
def test_two_far_groups_stay_apart_and_new_rows_join_one(method):
    fitted = method(1, n_neighbors=2).fit(np.array([[0.0], [1], [2], [100], [101], [102]]))
    low, high = sorted(fitted.embedding_.reshape(2, 3).tolist())
    assert max(low) < min(high)
    assert all(min(one) < one[1] < max(one) for one in (low, high))
    between = fitted.transform([[50.9]])[0, 0]  # its two nearest are 2 and 100
    assert between == pytest.approx(fitted.embedding_[2, 0])


def test_a_large_sparse_graph_is_never_made_dense(tmp_path):
    path = sparse.eye_array(100_000, k=1, format="csr")
    fitted = sd.LaplacianEigenmaps(1, affinity="precomputed", checkpoint=tmp_path)
    tracemalloc.start()
    line = fitted.fit(path + path.T).transform(path + path.T)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert_same_axes(line / line.max(), np.cos(np.linspace(0, np.pi, 100_000))[:, None])


def test_an_eigenproblem_that_can_be_neither_finished_nor_factorised_warns(monkeypatch):
    monkeypatch.setattr(sparse_systems, "_DEAREST_FACTORS", 0)
    monkeypatch.setattr(sparse_systems, "_MOST_PRODUCTS", 100)
    with pytest.warns(ConvergenceWarning, match="too close together"):
        assert np.isfinite(sd.LLE().fit_transform(ROLL)).all()


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (np.ones((3, 4)), {}, "3 x 4"),
        (np.eye(3), {}, "no edge"),
        (np.array([[0, 1, 0], [1, 0, -2], [0, 1, 0]]), {}, "Row 1, column 2 .* -2"),
        (np.array([[0, np.nan], [1, 0]]), {}, "Row 0, column 1 .* nan"),
        (np.ones((3, 3)), {"n_neighbors": 2}, "Leave out n_neighbors"),
    ],
)
def test_what_is_no_graph_is_refused(graph, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.LaplacianEigenmaps(affinity="precomputed", **options).fit(graph)
