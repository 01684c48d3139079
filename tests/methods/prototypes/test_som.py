import tracemalloc
from itertools import cycle

import numpy as np
import pytest
from matplotlib.figure import Figure
from minisom import MiniSom
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from support import clusters, families, real_data

import salsa_dr as sd
from salsa_dr.numerics.voronoi import Voronoi

TOPOLOGIES = ["rectangular", "hexagonal"]


def square(n_rows=3000):
    return np.random.default_rng(0).random((n_rows, 2)) * [3, 2]


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_errors_and_u_matrix_equal_their_definitions(topology):
    X = 5 * clusters(700)[0] + 20
    som = sd.SOM(grid_size=(7, 5), topology=topology).fit(X)
    distances, gaps = cdist(X, som.node_centers_), cdist(som.latent_nodes_, som.latent_nodes_)
    first, second = distances.argsort(axis=1)[:, :2].T
    torn = gaps[first, second] > (1.01 if topology == "hexagonal" else 1.42)
    np.testing.assert_array_equal(som.predict(X), first)
    np.testing.assert_array_equal(cdist(som.embedding_, som.latent_nodes_).argmin(axis=1), first)
    assert som.quantization_error(X) == pytest.approx(distances.min(axis=1).mean(), rel=1e-5)
    assert som.quantization_error_ == pytest.approx(-som.score(X))
    assert som.topographic_error(X) == pytest.approx(torn.mean()) == som.topographic_error_
    assert som.hits_.sum() == 700
    sides = cdist(som.node_centers_, som.node_centers_)
    heights = np.average(sides, axis=1, weights=np.isclose(gaps, 1))
    np.testing.assert_allclose(som.u_matrix_, heights.reshape(7, 5))


@pytest.mark.parametrize("cooling", [None, "adaptive"])
def test_the_centres_are_a_fixed_point_of_the_update(cooling):
    X = clusters(600)[0]
    som = sd.SOM(grid_size=5, sigma=0.8, cooling=cooling, tol=1e-9).fit(X)
    H = np.exp(-cdist(som.latent_nodes_, som.latent_nodes_, "sqeuclidean") / (2 * 0.8**2))
    costs = cdist(X, som.node_centers_, "sqeuclidean")
    if cooling:
        H /= H.sum(axis=1, keepdims=True)
        costs = costs @ H.T
        energies = som.history_["free_energy"][som.history_["stage"] == "polish"]
        assert (np.diff(energies) < 1e-5).all()
        assert energies[-1] == pytest.approx(costs.min(axis=1).mean(), rel=1e-5)
    weights = H[costs.argmin(axis=1)]
    means = weights.T @ X / weights.sum(axis=0)[:, None]
    np.testing.assert_allclose(som.node_centers_, means, atol=1e-3)


@pytest.mark.parametrize("name", ["made up", "oil flow"])
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_no_worse_than_minisom_on_either_error(name, topology):
    X = clusters(1000)[0] if name == "made up" else np.loadtxt(real_data("oilflow/DataTrn.txt"))
    peer = MiniSom(12, 12, X.shape[1], topology=topology, random_seed=0)
    peer.pca_weights_init(X)
    peer.train(X, 5 * len(X), random_order=True)
    som = sd.SOM(grid_size=12, topology=topology).fit(X)
    assert som.quantization_error(X) <= peer.quantization_error(X)
    assert som.topographic_error(X) <= peer.topographic_error(X)


@pytest.mark.parametrize("cooling", [None, "adaptive", "exponential", "linear"])
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_a_rectangle_unfolds_and_rows_lie_between_the_nodes(topology, cooling):
    X = square()
    som = sd.SOM(grid_size=(8, 12), topology=topology, cooling=cooling, sigma=0.7).fit(X)
    for ours, theirs in zip(som.embedding_.T, X.T[::-1], strict=True):
        assert abs(spearmanr(ours, theirs)[0]) > 0.98
    restored = np.linalg.norm(som.inverse_transform(som.embedding_) - X, axis=1)
    assert np.median(restored) < 0.25 * som.quantization_error_
    np.testing.assert_allclose(som.inverse_transform(som.latent_nodes_), som.node_centers_)


def test_passes_that_go_round_in_a_circle_have_converged(monkeypatch):
    """Batch training may give a few rows back and forth for ever. Here the cost is made to."""
    cells, turns = Voronoi.cells, cycle([1, 1.1, 1.2])
    monkeypatch.setattr(Voronoi, "cells", lambda *given: cells(*given)._replace(cost=next(turns)))
    som = sd.SOM(grid_size=4).fit(square(100))
    assert som.converged_
    assert (som.history_["stage"] == "polish").sum() == 4


def test_the_start_spans_the_two_widest_directions():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    X = (rng.normal(size=(2000, 3)) * [10, 5, 0.1]) @ rotation
    som = sd.SOM(grid_size=8, n_steps=1, sigma=2).fit(X)
    spreads = (som.node_centers_ @ rotation.T).std(axis=0)
    assert spreads[0] > spreads[1] > 1 > 0.05 > spreads[2]


def test_sparse_families_separate_and_spread_over_nodes():
    X, family = families(300, 2048, density=0.02, n_families=3)
    nodes = sd.SOM().fit(X).predict(X)
    used = [set(nodes[family == one]) for one in range(3)]
    assert sum(map(len, used)) == len(set(nodes))
    assert min(map(len, used)) > 5


def sorted_clusters():
    X, labels = clusters(10_000)
    return X[np.argsort(labels)], np.sort(labels)


def test_the_last_of_sorted_clusters_gets_nodes_in_a_short_training():
    X, labels = sorted_clusters()
    nodes = sd.SOM(grid_size=10, n_steps=3).fit(X).predict(X)
    assert len(set(nodes[labels == 4]) - set(nodes[labels < 4])) >= 8


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_batches_give_nearly_the_map_of_one_fit(order):
    X = sorted_clusters()[0] if order == "sorted" else clusters(10_000)[0]
    whole, som = sd.SOM(grid_size=10).fit(X), sd.SOM(grid_size=10)
    for batch in [*np.array_split(X[:-1], 10), X[-1:]]:
        som.partial_fit(batch)
    assert som.hits_.sum() == 10_000
    assert som.quantization_error(X) < (
        1.08 if order == "sorted" else 1.03
    ) * whole.quantization_error(X)
    assert som.topographic_error(X) < whole.topographic_error(X) + 0.1


def test_a_saved_model_holds_no_row_and_goes_on_learning(tmp_path):
    X = clusters(120)[0]
    with pytest.raises(sd.InputError, match="holds rows"):  # with more nodes than rows
        sd.SOM(grid_size=12).fit(X[:60]).save(tmp_path / "m.zarr", model_only=True)
    (som := sd.SOM(grid_size=5).fit(X[:60])).save(tmp_path / "m.zarr", model_only=True)
    model = (loaded := sd.load(tmp_path / "m.zarr"))._model
    assert cdist(model.space.in_data_units(model.state.means), X).min() > 0.01
    loaded.partial_fit(X[60:])
    np.testing.assert_array_equal(loaded.node_centers_, som.partial_fit(X[60:]).node_centers_)


def test_the_errors_take_memory_that_does_not_grow_with_the_rows():
    X = square(400_000).astype(np.float32)
    som = sd.SOM(grid_size=30).fit(X[:3000])
    with sd.using("threads", workers=1):
        som.quantization_error(X[:10])
        tracemalloc.start()
        som.quantization_error(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 5 << 20  # all the distances would take 1.4 GB


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"topology": "hexagonal", "n_components": 3}, "two axes"),
        ({"grid_size": (4, 4, 4)}, "one for each"),
        ({"grid_size": 1000}, "limit is 100,000"),
    ],
)
def test_impossible_lattices_are_refused(parameters, message):
    with pytest.raises(sd.InputError, match=message):
        sd.SOM(**parameters).fit(square(50))


@pytest.mark.parametrize(("topology", "corners"), [("rectangular", 4), ("hexagonal", 6)])
def test_the_picture_has_a_cell_for_each_node_and_a_ridge_between_groups(topology, corners):
    X = np.vstack([square(300), square(300) + np.array([20, 0])])
    som = sd.SOM(grid_size=(11, 4), topology=topology).fit(X)
    (cells,) = sd.plot_u_matrix(som, Figure().add_subplot()).collections
    outlines = np.array([path.vertices[:corners] for path in cells.get_paths()])
    np.testing.assert_allclose(outlines.mean(axis=1), som.latent_nodes_, atol=1e-9)
    assert 4 <= som.latent_nodes_[cells.get_array().argmax(), 0] <= 6.5


def test_pictures_of_other_maps():
    X = clusters(100)[0]
    chain = sd.SOM(1, grid_size=9).fit(X)
    bars = sd.plot_u_matrix(chain, Figure().add_subplot()).patches
    np.testing.assert_allclose([bar.get_height() for bar in bars], chain.u_matrix_)
    for fitted, message in ((sd.SOM(3), "one or two axes"), (sd.DAClustering(), "no U-matrix")):
        with pytest.raises(sd.InputError, match=message):
            sd.plot_u_matrix(fitted.fit(X))


def test_the_cost_of_many_batches_stays_that_of_their_rows():
    X, som = clusters(3000)[0], sd.SOM(grid_size=5, sigma=1)
    for batch in np.array_split(X, 15):
        som.partial_fit(batch)
    direct = cdist(X, som.node_centers_, "sqeuclidean").min(axis=1).mean()
    assert som.history_["free_energy"][-1] == pytest.approx(direct, rel=0.1)
