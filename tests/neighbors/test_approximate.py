"""Approximate search: its recall against brute force, its repeatability, and when it is chosen."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from support import families, run

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.inverted_file import InvertedFile, nearest_among
from salsa_dr.storage.rows import Bits

RNG = np.random.default_rng(0)
SHEET = np.tanh(RNG.normal(size=(3000, 6)) @ RNG.normal(size=(6, 40)) / 2)
KEYS = families(3000, n_families=300)[0]
CASES = {
    "keys": (KEYS, "tanimoto"),
    "wide bits": (families(3000, 2048, density=0.02, n_families=300)[0], "tanimoto"),
    "dice": (KEYS[:1200, :64], "dice"),
    "euclidean": (SHEET.astype(np.float32), "euclidean"),
    "cosine": (SHEET, "cosine"),
    "manhattan": (SHEET, "manhattan"),
    "noise": (RNG.normal(size=(3000, 30)), "euclidean"),
    "outliers": (np.vstack([SHEET * 1e-6 + 5, 1e30 * SHEET[:3]]), "euclidean"),
}


@pytest.fixture(autouse=True)
def small_cells(monkeypatch):
    monkeypatch.setattr("salsa_dr.neighbors.partition._FEWEST_CELL_ROWS", 50)


def brute_force(queries, X, metric):
    name = {"tanimoto": "jaccard", "manhattan": "cityblock"}.get(metric, metric)
    return cdist(queries.astype(float), X.astype(float), name)


def recall_of(found, matrix):
    """Check the first rows' distances, and return the share that are as near as the true ones."""
    distances, indices = (part[: len(matrix)] for part in found)
    listed = np.take_along_axis(matrix, indices, axis=1)
    np.testing.assert_allclose(distances, listed, rtol=1e-5, atol=1e-14)
    assert (np.diff(distances) >= 0).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    return (listed <= np.sort(matrix)[:, indices.shape[1] - 1, None]).mean()


@pytest.mark.parametrize("case", CASES)
def test_the_recall_is_high_and_reported(case, caplog):
    X, metric = CASES[case]
    found = sd.nearest_neighbors(X, 8, metric, approximate=True)
    matrix = brute_force(X[:400], X, metric)
    np.fill_diagonal(matrix, np.inf)
    recall = recall_of(found, matrix)
    assert 0.94 < recall < 1  # some are missed, so the search was not exact
    assert found.recall == pytest.approx(recall, abs=0.02)
    assert f"{found.recall:.1%}" in caplog.text


@pytest.mark.parametrize(
    ("X", "queries", "metric"),
    [
        (SHEET, RNG.normal(size=(300, 40)), "euclidean"),
        (KEYS, families(300, seed=1)[0], "tanimoto"),
    ],
)
def test_queries_unlike_the_rows_get_the_same_recall(X, queries, metric):
    queries = np.vstack([queries, queries[:5]])
    found = sd.nearest_neighbors(X, 8, metric, queries, approximate=True)
    assert recall_of(found, brute_force(queries, X, metric)) > 0.95
    backwards = sd.nearest_neighbors(X, 8, metric, queries[::-1], approximate=True)
    np.testing.assert_array_equal(backwards[1][::-1], found[1])


@pytest.mark.parametrize("case", ["keys", "cosine"])
def test_the_order_of_the_rows_does_not_matter(case):
    X, metric = CASES[case]
    order = np.random.default_rng(1).permutation(len(X))
    found = sd.nearest_neighbors(X, 8, metric, approximate=True)
    shuffled = sd.nearest_neighbors(X[order], 8, metric, approximate=True)
    np.testing.assert_array_equal(shuffled[0], found[0][order])
    np.testing.assert_array_equal(order[shuffled[1]], found[1][order])


def test_equal_rows_find_each_other():
    found = sd.nearest_neighbors(np.vstack([SHEET, SHEET]), 3, approximate=True)
    np.testing.assert_array_equal(found[1][:, 0], np.roll(np.arange(6000), 3000))


@given(
    n_rows=st.integers(1, 700),
    k=st.integers(1, 200),
    probes=st.integers(1, 15),
    bits=st.booleans(),
)
def test_a_query_gets_the_nearest_rows_of_its_best_cells(n_rows, k, probes, bits):
    X, metric, k = (KEYS if bits else SHEET)[:n_rows], "sqeuclidean", min(k, n_rows)
    rows = Bits(np.packbits(X, axis=1), X.shape[1]) if bits else X
    index = InvertedFile.of(rows, Metric(metric))
    matrix = brute_force(X[:20], X, metric)
    assert recall_of(index.exact(rows[:20], k), matrix) == 1
    distances, indices = index.nearest(rows[:20], k, probes)
    searched = (index.homes[indices][:, :, None] == index.homes).any(axis=1)
    assert recall_of((distances, indices), np.where(searched, matrix, np.inf)) == 1


def test_the_search_in_one_thread_bounds_its_work_where_cells_pay(monkeypatch):
    def recall(most_probes):
        return recall_of(
            nearest_among(SHEET, SHEET[:2500], 8, Metric("cosine"), most_probes), matrix
        )

    matrix = brute_force(SHEET[:400], SHEET, "cosine")
    assert recall(2) == 1
    monkeypatch.setattr("salsa_dr.neighbors.inverted_file.FEWEST_ROWS", 1000)
    assert recall(2) < 0.94 < recall(50) < 1


@pytest.mark.parametrize("case", ["keys", "euclidean"])
@pytest.mark.usefixtures("always_spread")
def test_the_same_bits_on_threads_and_dask(case, dask_client):
    X, metric = CASES[case]
    with sd.using(workers=1):
        expected = sd.nearest_neighbors(X, 5, metric, approximate=True)
    for engine, options in (("threads", {"workers": 3}), (dask_client, {})):
        with sd.using(engine, **options):
            found = sd.nearest_neighbors(X, 5, metric, approximate=True)
        np.testing.assert_array_equal(found, expected)


def test_the_command_gives_the_same_bits_under_mpi(tmp_path, monkeypatch):
    monkeypatch.undo()  # the ranks have cells of the usual size
    X = np.random.default_rng(0).normal(size=(9000, 8))
    np.save(rows := tmp_path / "rows.npy", X)
    run("neighbors", rows, "-k", 3, "--approximate", "-o", tmp_path / "near.parquet", ranks=2)
    found = sd.nearest_neighbors(X, 3, approximate=True)
    assert found.recall < 1
    table = pd.read_parquet(tmp_path / "near.parquet")
    np.testing.assert_array_equal(table["distance"], found[0].ravel())


def test_a_cut_search_resumes_to_the_same_bits(tmp_path, monkeypatch):
    def stop(task):
        if task.description == "Neighbours" and task.done >= task.total / 2:
            raise KeyboardInterrupt

    def search(name):
        with sd.using(workers=1) as executor:
            found = sd.nearest_neighbors(SHEET, approximate=True, checkpoint=tmp_path / name)
            return found, executor.usage.passes

    monkeypatch.setattr("salsa_dr.execution.tasks._ROUND_SECONDS", (0, 0))
    expected, whole = search("whole")
    with progress.listening(stop), pytest.raises(KeyboardInterrupt):
        search("cut")
    monkeypatch.delattr("salsa_dr.neighbors.partition.Partition._refitted")
    found, rest = search("cut")
    np.testing.assert_array_equal(found, expected)
    assert rest < whole


@pytest.mark.parametrize(
    ("X", "metric"),
    [
        (SHEET[:300, :3], "euclidean"),
        (sparse.csr_array(SHEET[:300]), "cosine"),
        (SHEET[:40], lambda a, b: abs(a[0] - b[0])),
        (cdist(SHEET[:40], SHEET[:40]), "precomputed"),
        (np.ones((9, 9)), "euclidean"),
    ],
)
def test_rows_that_cells_do_not_suit_are_searched_exactly(X, metric):
    found = sd.nearest_neighbors(X, 4, metric, approximate=True)
    np.testing.assert_array_equal(found, sd.nearest_neighbors(X, 4, metric))
    assert found.recall == 1


def test_numbers_as_queries_among_bits_are_refused():
    with pytest.raises(sd.InputError, match="only bits as queries"):
        sd.nearest_neighbors(KEYS, 4, "euclidean", KEYS[:5] / 2, approximate=True)


@pytest.mark.parametrize("method", [sd.Isomap, sd.LaplacianEigenmaps, sd.LLE, sd.TSNE, sd.UMAP])
def test_graph_methods_search_approximately_only_where_exact_search_is_slow(
    method, monkeypatch, caplog
):
    def is_approximate(**parameters):
        caplog.clear()
        method(**parameters).fit(SHEET[:150])
        return "The search is approximate" in caplog.text

    assert not is_approximate()
    monkeypatch.setattr("salsa_dr.neighbors.approximate.FEWEST_ROWS", 0)
    assert not is_approximate()
    monkeypatch.setattr("salsa_dr.neighbors.approximate._MOST_EXACT_SECONDS", 0)
    assert is_approximate()
    assert not is_approximate(approximate=False)
