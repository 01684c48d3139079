"""No false dismissals: every sketch and structure against brute force."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from support import clusters, families, real_data

import salsa_dr as sd
from salsa_dr.search import full_rows, gemini, groupings, sketch_trees

STRUCTURES = ("scan", "kdtree", "rtree", "grid", "vptree")
SKETCHES = {
    "none": None,
    "auto": "auto",
    "pca": sd.PCA(3),
    "dft": sd.DFT(4),
    "dft-energy": sd.DFT(3, keep="energy"),
    "dct": sd.DCT(5),
    "haar": sd.Haar(4, keep="energy"),
    "paa": sd.PAA(3),
    "paa-variances": sd.PAA(4, segments="variances"),
    "paa-lines": sd.PAA(6, segments="lines"),
    "fastmap": sd.FastMap(4),
    "local-pca": sd.LocalPCA(2, n_clusters=3, tol=0.05),
}


@pytest.fixture(autouse=True)
def _deep_trees(monkeypatch):
    monkeypatch.setattr(groupings, "LEAF_POINTS", 5)


def walks(n_rows, length, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, length)).cumsum(axis=1)


def rows_and_queries(seed):
    """Series with ties and copies, at any scale and level. Some are kept whole by a sketch."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(20, 160), rng.choice([6, 9, 16, 21])
    X = {
        "walks": lambda: rng.normal(size=shape).cumsum(axis=1),
        "lattice": lambda: rng.integers(-1, 2, shape).cumsum(axis=1) * 1.0,
        "levels": lambda: rng.integers(0, 30, (shape[0], 1)) * np.full(shape, 0.1),
        "wild": lambda: rng.normal(size=shape) * 10.0 ** rng.integers(-6, 7, (shape[0], 1)),
    }[rng.choice(["walks", "lattice", "levels", "wild"])]()
    X[-4:] = X[:4]
    X = (X + rng.choice([0, 0, 1e3, 1e8])) * rng.choice([1e-20, 1, 1, 1e20])
    queries = np.vstack([X[:3], X[5] + X[6] - X[7], X[8] * (1 + 1e-9), 1e3 * X[9]])
    return X, queries


def require_exact(index, queries, true, count=4, **tolerance):
    """Compare both kinds of query with the `true` distances; each radius is one of those."""
    tolerance = tolerance or {"rtol": 1e-13}
    ranked = np.sort(true, axis=1)
    distances, indices = index.kneighbors(queries, count)
    np.testing.assert_allclose(distances, ranked[:, :count], **tolerance)
    np.testing.assert_allclose(np.take_along_axis(true, indices, 1), distances, **tolerance)
    assert all(len(set(row)) == count for row in indices)
    for radius in (0, ranked[0, count], ranked[len(true) // 2, 2 * count]):
        distances, indices = index.radius_neighbors(queries, radius)
        for row, near, found in zip(true, distances, indices, strict=True):
            assert set(np.flatnonzero(row <= radius)) <= set(found)
            assert len(set(found)) == len(found)
            assert (row[found] <= radius * (1 + 1e-12) + tolerance.get("atol", 0)).all()
            np.testing.assert_allclose(near, np.sort(row[found]), **tolerance)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("sketch", SKETCHES)
@settings(max_examples=6, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32 - 1))
def test_answers_are_those_of_brute_force(sketch, structure, seed):
    X, queries = rows_and_queries([seed, *map(ord, sketch + structure)])
    index = sd.SimilarityIndex(sketch=SKETCHES[sketch], structure=structure).fit(X)
    require_exact(index, queries, cdist(queries, X))


@pytest.mark.parametrize("structure", STRUCTURES)
def test_every_structure_prunes(structure):
    X, queries = walks(3000, 64).astype(np.float32), walks(20, 64, seed=1)
    index = sd.SimilarityIndex(sketch="dct", n_components=8, structure=structure).fit(X)
    require_exact(index, queries, cdist(queries, X))
    index.kneighbors(queries, 1)
    cost = index.pruning_
    assert (cost.queries, cost.pairs) == (20, 60_000)
    assert cost.pruned == 1 - cost.refined / 60_000 > 0.95
    assert cost.sketches == 60_000 if structure == "scan" else cost.refined < cost.sketches < 20_000


@pytest.mark.parametrize("structure", ["scan", "vptree"])
@pytest.mark.parametrize(
    "metric", ["manhattan", "chebyshev", "canberra", "jensenshannon", "hamming"]
)
def test_other_true_metrics(metric, structure):
    X = np.random.default_rng(0).integers(1, 5, (80, 11)).astype(float)
    index = sd.SimilarityIndex(metric=metric, structure=structure).fit(X)
    true = cdist(X[:5], X, metric.replace("manhattan", "cityblock"))
    require_exact(index, X[:5], true, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_boxes_serve_other_norms_in_few_dimensions(metric):
    X = np.random.default_rng(0).integers(0, 9, (900, 4)) / 10
    index = sd.SimilarityIndex(metric=metric).fit(X)
    assert index.structure_ == "kdtree"
    require_exact(index, X[:20], cdist(X[:20], X, metric.replace("manhattan", "cityblock")))


@pytest.mark.parametrize("n_queries", [3, 30])
@pytest.mark.parametrize("metric", ["cosine", "sqeuclidean", "correlation"])
def test_a_scan_serves_any_dissimilarity(metric, n_queries):
    X, queries = clusters(200)[0], clusters(n_queries, seed=1)[0]
    index = sd.SimilarityIndex(metric=metric).fit(X)
    require_exact(index, queries, cdist(queries, X, metric), rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("structure", ["auto", "vptree"])
@pytest.mark.parametrize("metric", ["tanimoto", "hamming", "euclidean"])
def test_fingerprints(metric, structure):
    X = families(700, density=0.05)[0]
    X[:30] = 0
    index = sd.SimilarityIndex(metric=metric, structure=structure).fit(X)
    queries = X[25:45]
    require_exact(index, queries, cdist(queries, X, metric.replace("tanimoto", "jaccard")))


def test_counts_of_bits_prune_and_a_similarity_threshold_includes_itself():
    X = np.tri(101, 100, -1)  # row n has its first n bits
    index = sd.SimilarityIndex(metric="tanimoto").fit(X)
    for similarity, wanted in ((0.9, range(81, 101)), (0.7, range(63, 101))):
        assert sorted(index.radius_neighbors(X[[90]], 1 - similarity)[1][0]) == list(wanted)
        assert index.pruning_.refined == len(wanted)


@pytest.mark.parametrize(
    "settings",
    [{}, {"metric": "cosine"}, {"sketch": "dct"}, {"sketch": "local-pca", "n_components": 2}],
)
def test_sparse_rows(settings):
    X = sparse.random_array((120, 1500), density=0.02, rng=0, format="csr")
    true = cdist(X[:6].toarray(), X.toarray(), settings.get("metric", "euclidean"))
    index = sd.SimilarityIndex(**settings).fit(X)
    for queries in (X[:6], X[:6].toarray()):
        require_exact(index, queries, np.where(true > 1e-9, true, 0), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("sketch", [None, "paa", "local-pca"])
def test_bits_and_numbers_may_query_each_other(sketch):
    bits, numbers = families(90, 24)[0], np.random.default_rng(0).random((90, 24))
    for X, queries in ((bits, numbers[:5]), (numbers, bits[:5]), (bits, bits[:5])):
        index = sd.SimilarityIndex(sketch=sketch, n_components=sketch and 3).fit(X)
        require_exact(index, queries, cdist(queries, X))


@pytest.mark.parametrize(
    "settings", [{"sketch": None}, {"sketch": "haar"}, {"structure": "vptree"}]
)
def test_ties_go_by_content_whatever_the_order_and_the_shards(settings, monkeypatch):
    monkeypatch.setattr(full_rows, "_SHARD_BYTES", 4096)
    rng = np.random.default_rng(0)
    X, queries = rng.integers(0, 3, (400, 8)) * 2.0, rng.integers(0, 3, (20, 8)) * 2.0
    wanted = sd.nearest_neighbors(X, 10, queries=queries)[1]
    for rows in (X, rng.permutation(X)):
        index = sd.SimilarityIndex(**settings).fit(rows)
        np.testing.assert_array_equal(rows[index.kneighbors(queries, 50)[1][:, :10]], X[wanted])
        np.testing.assert_array_equal(rows[index.kneighbors(queries[:1], 10)[1]], X[wanted[:1]])


def test_queries_that_the_sketch_does_not_help_are_scanned(monkeypatch):
    monkeypatch.setattr(gemini, "_FEWEST_GIVEN_UP", 1)
    monkeypatch.setattr(sketch_trees, "_ROOM", 50)
    X, queries = walks(1000, 32), walks(30, 32, seed=1)
    queries[::3] += 100 * np.random.default_rng(0).normal(size=(10, 32))
    index = sd.SimilarityIndex(sketch="dct", n_components=8).fit(X)
    require_exact(index, queries, cdist(queries, X))
    index.kneighbors(queries, 1)
    assert 10_000 <= index.pruning_.refined < 15_000


def test_without_queries_no_row_is_its_own_neighbour():
    X = walks(600, 20)
    X[1:4] = X[0]
    index, true = sd.SimilarityIndex(2, radius=6).fit(X), cdist(X, X)
    np.fill_diagonal(true, np.inf)
    distances, indices = index.kneighbors()
    np.testing.assert_allclose(distances, np.sort(true)[:, :2])
    assert (indices != np.arange(600)[:, None]).all()
    within = index.radius_neighbors(return_distance=False)
    assert [set(one) for one in within] == [set(np.flatnonzero(row <= 6)) for row in true]


def ucr(name, part):
    if name == "GunPoint":
        table = np.loadtxt(real_data(f"ucr/{name}_{part}.txt"))
        return table[:, 1:], table[:, 0]
    lines = real_data(f"ucr/{name}_{part}.ts").read_text().replace(":", ",").splitlines()
    table = np.loadtxt(lines, delimiter=",", comments=("#", "@"))
    return table[:, :-1], table[:, -1]


@pytest.mark.parametrize(("name", "errors"), [("GunPoint", 13), ("ItalyPowerDemand", 46)])
def test_nearest_neighbour_labels_of_real_series(name, errors):
    (X, labels), (queries, truth) = ucr(name, "TRAIN"), ucr(name, "TEST")
    wanted = labels[cdist(queries, X).argmin(axis=1)]
    assert (wanted != truth).sum() == errors
    for sketch in SKETCHES.values():
        nearest = sd.SimilarityIndex(1, sketch=sketch).fit(X).kneighbors(queries)[1]
        np.testing.assert_array_equal(labels[nearest[:, 0]], wanted)
