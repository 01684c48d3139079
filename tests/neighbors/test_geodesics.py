"""Neighbour graphs and shortest paths, against SciPy's."""

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph
from support import clusters, families

import salsa_dr as sd

X = np.random.default_rng(0).random((300, 2))


def of_graph(graph, **options):
    return sd.geodesic_distances(graph, metric="precomputed", **options)


@given(st.integers(0, 99), st.integers(1, 200), st.floats(0, 6), st.integers(0, 8))
def test_random_graphs_equal_dijkstra_and_floyd_warshall(seed, size, degree, decades):
    rng = np.random.default_rng(seed)
    count = int(degree * size)
    lengths = 10.0 ** rng.uniform(-decades, 0, count) * (rng.random(count) > 0.1)
    graph = sparse.csr_array((lengths, rng.integers(size, size=(2, count))), (size, size))
    found = of_graph(graph)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, csgraph.dijkstra(graph, directed=False), rtol=2e-6)
    positive = graph.copy()
    positive.data += 1e-300  # SciPy's Floyd-Warshall takes a zero for no edge
    expected = csgraph.floyd_warshall(positive, directed=False)
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-200)


def test_rounding_does_not_pile_up_along_a_long_chain():
    chain = sparse.diags_array(np.full(19_999, 0.1), offsets=1, shape=(20_000, 20_000))
    np.testing.assert_allclose(of_graph(chain, sources=[0])[0], 0.1 * np.arange(20_000), rtol=2e-7)


def test_a_graph_that_sweeps_badly_falls_back_on_dijkstra(monkeypatch):
    """A hub hides the order of a shuffled chain, so that a sweep gains only a step or two."""
    size, calls, dijkstra = 3000, [], csgraph.dijkstra
    chain = 1 + np.random.default_rng(0).permutation(size - 1)
    ends = np.append(chain[:-1], np.zeros(size - 1, int)), np.append(chain[1:], chain)
    lengths = np.append(np.ones(size - 2), np.full(size - 1, 1e5))
    graph = sparse.csr_array((lengths, ends), (size, size))
    monkeypatch.setattr(csgraph, "dijkstra", lambda *a, **k: calls.append(1) or dijkstra(*a, **k))
    monkeypatch.setattr("salsa_dr.neighbors.shortest_paths._PATIENCE", 20)
    found = of_graph(graph, sources=chain[:3])
    assert calls
    np.testing.assert_allclose(found, dijkstra(graph, False, chain[:3]), rtol=1e-6)


@pytest.mark.parametrize("option", [{"n_neighbors": 6}, {"radius": 0.15}])
def test_points_matrices_and_graphs_give_scikit_learns_paths(option):
    build = kneighbors_graph if "n_neighbors" in option else radius_neighbors_graph
    expected = csgraph.dijkstra(build(X, **option, mode="distance"), directed=False)
    matrix = cdist(X, X)
    np.testing.assert_allclose(sd.geodesic_distances(X, **option), expected, rtol=1e-6)
    for given_ in (matrix, sparse.csr_array(matrix)):
        np.testing.assert_allclose(of_graph(given_, **option), expected, rtol=1e-6)


def test_components_are_joined_by_their_shortest_link(caplog):
    line = np.array([[0], [1], [2], [100], [101], [102]])
    np.testing.assert_array_equal(sd.geodesic_distances(line, 2), np.abs(line - line.T))
    assert "2 components" in caplog.text
    assert "up to 98" in caplog.text


@pytest.mark.parametrize(
    ("width", "metric"), [(2, "euclidean"), (9, "euclidean"), (9, "precomputed")]
)
def test_the_joining_links_are_a_minimum_spanning_tree(width, metric):
    rng = np.random.default_rng(1)
    sizes = [1, 1, 2, 5, 30, 70, 70, 80, 90, 150]
    points = np.repeat(40 * rng.normal(size=(10, width)), sizes, axis=0)
    points += 0.01 * rng.normal(size=points.shape)
    matrix = cdist(points, points)
    graph = sd.neighbor_graph(
        matrix if metric == "precomputed" else points, radius=0.2, metric=metric
    )
    tree = csgraph.minimum_spanning_tree(matrix).data
    np.testing.assert_allclose(
        np.sort(graph.data[graph.data > 0.2])[::2], np.sort(tree[tree > 0.2]), 1e-6
    )


def test_equal_rows_are_at_zero_and_their_edge_is_stored():
    rows = np.vstack([X[:1], X])
    graph, distances = sd.neighbor_graph(rows, 5), sd.geodesic_distances(rows, 5)
    assert 0 in graph[[1]].indices
    assert distances[0, 1] == 0
    np.testing.assert_array_equal(distances[0], distances[1])
    np.testing.assert_allclose(distances, csgraph.dijkstra(graph), rtol=1e-6)
    assert not sd.geodesic_distances(np.ones((5, 3)), 2).any()


def test_shuffling_tied_fingerprints_changes_nothing():
    keys = families(500, 24)[0]
    order = np.random.default_rng(0).permutation(500)
    expected = sd.geodesic_distances(keys, 3, metric="tanimoto")[np.ix_(order, order)]
    np.testing.assert_array_equal(
        sd.geodesic_distances(keys[order], 3, metric="tanimoto"), expected
    )


@pytest.mark.parametrize("sources", [7, [299, 3, 3, -1], np.arange(300) % 2 == 0, slice(5, 140)])
def test_sources_choose_rows_of_the_matrix(sources, tmp_path):
    expected = np.atleast_2d(sd.geodesic_distances(X)[sources])
    np.testing.assert_array_equal(sd.geodesic_distances(X, sources=sources), expected)
    stored = sd.geodesic_distances(X, sources=sources, out=tmp_path / "g.zarr")
    np.testing.assert_array_equal(stored[:], expected)


def test_the_stored_matrix_is_plain_zarr_and_input_for_mds(tmp_path):
    stored = sd.geodesic_distances(X, out=(path := tmp_path / "g.zarr"))
    np.testing.assert_array_equal(zarr.open_array(path)[:], sd.geodesic_distances(X))
    assert sd.MDS(metric="precomputed", tol=1e-3).fit(stored).stress_ < 0.01
    classical = sd.ClassicalMDS(metric="precomputed").fit(path)
    np.testing.assert_allclose(classical.eigenvalues_, sd.Isomap().fit(X).eigenvalues_, rtol=1e-5)

    with pytest.raises(sd.StoreError, match="overwrite"):
        sd.geodesic_distances(X, 4, out=path)
    assert sd.geodesic_distances(X[:200], out=path, overwrite=True).shape == (200, 200)
    (path / "c/1/0").unlink()
    with pytest.raises(sd.StoreError, match="c/1/0 is missing"):
        sd.MDS(metric="precomputed").fit(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X, "n_neighbors": 3, "radius": 1}, "not both"),
        ({"X": X[:5], "n_neighbors": 10}, r"10 neighbours.*only 5"),
        ({"X": X, "radius": -1}, "radius must be"),
        ({"X": X, "sources": [300]}, "no row 300"),
        ({"X": X, "sources": [0.5]}, "row numbers"),
        ({"X": X * 1e60}, "other units"),
        ({"X": sparse.csr_array([[0, -1], [1, 0]]), "metric": "precomputed"}, "-1 at row 0, col"),
        ({"X": sparse.csr_array(X), "metric": "precomputed"}, "must be square"),
        ({"X": sparse.eye_array(10**6), "metric": "precomputed"}, "Give out="),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(sd.InputError, match=message):
        sd.geodesic_distances(**arguments)


def test_a_matrix_beyond_the_disk_is_refused(tmp_path):
    with pytest.raises(sd.InputError, match="the disk has"):
        sd.geodesic_distances(np.zeros((10**7, 1), np.float32), out=tmp_path / "g.zarr")
    assert not list(tmp_path.iterdir())


def test_a_matrix_whose_groups_know_nothing_of_each_other_is_refused():
    matrix = cdist(points := clusters(20)[0], points)
    matrix[:8, 8:] = matrix[8:, :8] = np.nan
    with pytest.raises(sd.InputError, match="No chain of known"):
        of_graph(matrix, n_neighbors=3)
