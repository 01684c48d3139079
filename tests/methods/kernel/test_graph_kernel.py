"""The random-walk kernel against its power series."""

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.svm import SVC
from support import real_data

import salsa_dr as sd


def graph(seed, directed=False, n_labels=1):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 7)
    A = rng.random((size, size)) * (rng.random((size, size)) < 0.5)
    return A if directed else (A + A.T) / 2, rng.integers(n_labels, size=size)


def series(a, b, decay, steps):
    match = np.equal.outer(a[1], b[1]).ravel()
    product = decay * np.kron(a[0], b[0])[np.ix_(match, match)]
    return sum(np.linalg.matrix_power(product, k).sum() for k in range(steps + 1))


@given(st.integers(0, 99), st.booleans(), st.sampled_from([1, 3]), st.sampled_from([None, 0, 3, 4]))
def test_it_equals_its_power_series(seed, directed, n_labels, steps):
    graphs = [graph(10 * seed + n, directed, n_labels) for n in range(4)]
    decay, length = (0.05, 60) if steps is None else (2.0, steps)
    expected = np.array([[series(a, b, decay, length) for b in graphs] for a in graphs])
    options = {"decay": decay, "steps": steps}
    np.testing.assert_allclose(sd.random_walk_kernel(graphs, **options), expected, 1e-12)
    expected /= np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    crossed = sd.random_walk_kernel(graphs[:1], graphs[1:], normalize=True, **options)
    np.testing.assert_allclose(crossed, expected[:1, 1:], 1e-12)


def test_every_form_of_graph():
    path = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    forms = [path, path.tolist(), sparse.csr_matrix(path), networkx.path_graph("abc")]
    plain = path, [0, 0, 0]
    np.testing.assert_allclose(sd.random_walk_kernel(forms), series(plain, plain, 0.05, 60))
    ethanol = networkx.path_graph(3)
    networkx.set_node_attributes(ethanol, dict(enumerate("CCO")), "label")
    networkx.set_edge_attributes(ethanol, "SINGLE", "label")
    # With ethanal, 4 + 1 pairs of atoms match, but only the 2 x 2 steps along C-C.
    values = sd.random_walk_kernel([ethanol], ["OCC", "CC=O"], decay=1, steps=1)
    assert values.tolist() == [[5 + 6, 5 + 4]]


def test_any_engine_gives_the_same_bits(dask_client, always_spread):
    graphs = [graph(n, n_labels=2) for n in range(40)]
    with sd.using(dask_client):
        spread = sd.random_walk_kernel(graphs)
    np.testing.assert_array_equal(spread, sd.random_walk_kernel(graphs))


def test_what_has_no_sum_or_is_no_graph_is_refused():
    clique = 1 - np.eye(6)
    for decay in (0.04, 0.05, 1e9):
        with pytest.raises(sd.InputError, match=r"decay below 0\.039"):
            sd.random_walk_kernel([clique], decay=decay)
    for graphs, message in [
        (clique, "one graph"),
        ([], "empty"),
        ([clique, clique[:2]], r"graphs\[1\].*square"),
        ([-clique], "at least 0"),
        ([(clique, "ab")], "6 nodes but 2 labels"),
        (["C1CC"], "not valid SMILES"),
    ]:
        with pytest.raises(sd.InputError, match=message):
            sd.random_walk_kernel(graphs)


def test_it_classifies_mutag():
    def read(part):
        return np.loadtxt(real_data(f"mutag/MUTAG_{part}.txt"), int, delimiter=",")

    owners, atoms, y = read("graph_indicator"), read("node_labels"), read("graph_labels")
    A = sparse.csr_array((np.ones(len(edges := read("A"))), tuple(edges.T - 1)))
    graphs = [(A[owners == n][:, owners == n], atoms[owners == n]) for n in range(1, len(y) + 1)]
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    for given_graphs in (graphs, [matrix for matrix, _ in graphs]):
        K = sd.random_walk_kernel(given_graphs)
        for model in (SVC(kernel="precomputed"), sd.KernelLDA(kernel="precomputed")):
            assert cross_val_score(model, K, y, cv=folds).mean() > 0.79
