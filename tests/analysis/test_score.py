import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import trustworthiness
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from support import clusters, families

import salsa_dr as sd

GEOMETRY = ["trustworthiness", "continuity", "neighbor_recall", "distance_correlation", "stress"]


def neighbours(X, k, metric="euclidean"):
    return NearestNeighbors(n_neighbors=k, metric=metric).fit(X).kneighbors()[1]


@given(
    st.integers(7, 700),
    st.integers(1, 3),
    st.floats(0, 1),
    st.sampled_from(["euclidean", "cosine", "manhattan"]),
)
def test_scores_equal_scikit_learns_and_scipys(n_rows, n_components, share, metric):
    X, k = clusters(n_rows, seed=n_rows)[0], 1 + int(share * min(20, (n_rows - 3) // 2))
    Y = 1000 * X[:, :n_components] + 5
    found = sd.score(Y, X, n_neighbors=k, metric=metric).iloc[0]
    true, drawn = pdist(X, metric.replace("manhattan", "cityblock")), pdist(Y)
    ranks = squareform(drawn).argsort(axis=1).argsort(axis=1)
    excess = (np.take_along_axis(ranks, theirs := neighbours(X, k, metric), 1) - k).clip(0)
    expected = [
        trustworthiness(X, Y, n_neighbors=k, metric=metric),
        1 - 2 * excess.sum() / (n_rows * k * (2 * n_rows - 3 * k - 1)),
        np.mean([np.isin(a, b) for a, b in zip(neighbours(Y, k), theirs, strict=True)]),
        np.corrcoef(true, drawn)[0, 1],
        np.linalg.lstsq(drawn[:, None], true)[1][0] / (true @ true),
    ]
    np.testing.assert_allclose(found[GEOMETRY].astype(float), expected, atol=1e-5)
    assert found["queries"] == n_rows
    assert "stress_error" not in found


def test_rows_in_many_pieces_score_the_same(monkeypatch):
    X, labels = clusters(1300)
    whole = sd.score(X[:, :2], X, label=labels)
    monkeypatch.setattr(
        "salsa_dr.analysis.scores.spaces._MOST_PIECE_ROWS", 324
    )  # the last has four rows
    pd.testing.assert_frame_equal(sd.score(X[:, :2], X, label=labels), whole, atol=1e-6)


def test_ties_do_not_depend_on_the_rows_order_and_flatter_no_map():
    X, labels = families(600, 40)
    X, order = np.repeat(X, 2, axis=0), np.random.default_rng(0).permutation(1200)
    piles = np.repeat(labels, 2)[:, None] * 1.0
    maps = {"piles": piles, "point": np.zeros((1200, 2)), "itself": X * 1.0}
    found = sd.score(maps, X)
    shuffled = sd.score({name: one[order] for name, one in maps.items()}, X[order])
    pd.testing.assert_frame_equal(found, shuffled, atol=1e-6)
    assert found.loc["itself", ["trustworthiness", "neighbor_recall"]].tolist() == [1, 1]
    assert 0.5 < found.loc["point", "continuity"] < 0.6  # only the copies stay together
    # On one point, every row has the same few neighbours, so a single draw varies widely.
    trust = {"measures": "trustworthiness"}
    draws = [sd.score(maps["point"], X, random_state=n, **trust).iloc[0, 0] for n in range(12)]
    assert np.mean(draws) == pytest.approx(0.5, abs=0.04)
    jitter = np.random.default_rng(0).normal(0, 1e-3, (1200, 1))
    expected = trustworthiness(X, piles + jitter, n_neighbors=10)
    assert found.loc["piles", "trustworthiness"] == pytest.approx(expected, abs=0.01)


def test_error_bars_match_the_scatter_of_sampled_scores():
    X, labels = clusters(2000, 10, seed=3)
    exact = sd.score(X[:, :2], X, label=labels).iloc[0]
    runs = pd.concat(
        sd.score(X[:, :2], X, label=labels, n_queries=150, random_state=n) for n in range(40)
    )
    for name in [*GEOMETRY, "neighbor_accuracy"]:
        misses = (runs[name] - exact[name]) / runs[f"{name}_error"].mean()
        assert abs(misses.mean()) < 0.6, name
        assert 0.6 < misses.std() < 1.4, name


def test_labels_are_predicted_from_the_nearest_rows_that_have_one():
    X, labels = clusters(400, seed=1)
    Y, known, odd = X[:, :2], np.arange(400) % 3 == 0, labels % 2
    found = sd.score(Y, X, n_neighbors=5, label=np.where(known, np.array(["a", "b"])[odd], None))
    for name, rows in (("neighbor_accuracy", Y), ("data_accuracy", X)):
        expected = cross_val_score(
            KNeighborsClassifier(5), rows[known], odd[known], cv=LeaveOneOut()
        )
        assert found[name].item() == pytest.approx(expected.mean())
    assert found["majority_accuracy"].item() == np.bincount(odd[known]).max() / known.sum()
    errors = X[neighbours(Y, 10), 3].mean(axis=1) - X[:, 3]
    expected = 1 - np.mean(errors**2) / X[:, 3].var()
    assert sd.score(Y, X, label=X[:, 3])["neighbor_r2"].item() == pytest.approx(expected)


def test_maps_and_other_tools_tables_are_scored_on_the_rows_that_they_share(library):
    table, data, path = library
    coordinates, rows = sd.load(path).embedding_, np.arange(0, 700, 2)
    other = pd.DataFrame(
        {"id": table["id"], "UMAP1": coordinates[:, 1], "UMAP2": -coordinates[:, 0]}
    )
    other.iloc[rows[::-1]].to_parquet("umap.parquet")
    found = sd.score(["umap.parquet", path], label="acid")
    alone = sd.score(
        coordinates[rows], np.asarray(data)[rows], metric="tanimoto", label=table["acid"][rows]
    )
    assert found.index.tolist() == ["umap", "map"]
    assert (found["rows"].tolist(), found["metric"].iloc[0]) == ([350, 350], "tanimoto")
    for name in [*GEOMETRY, "neighbor_accuracy"]:
        np.testing.assert_allclose(
            found[name], alone[name].item(), atol=1e-3
        )  # turning rounds ties


def test_a_label_may_come_from_a_later_frame(library):
    table, _, path = library
    later = table[["id"]].assign(late=table["acid"])
    found = sd.score(path, label="late", annotate=later, measures=[])
    pd.testing.assert_frame_equal(found, sd.score(path, label="acid", measures=[]))


def test_a_gtm_gets_its_likelihoods_and_a_map_its_own_metric(blobs):
    X, _, gtm = blobs
    found = sd.score([gtm, sd.ClassicalMDS(metric="manhattan").fit(X)], X, held_out=X[:50] + 1)
    assert found["metric"].tolist() == ["manhattan"] * 2
    assert found.loc["GTM", "log_likelihood"] == pytest.approx(gtm.score_samples(X).mean())
    assert found.loc["GTM", "held_out_log_likelihood"] == pytest.approx(gtm.score(X[:50] + 1))
    assert np.isnan(found.loc["ClassicalMDS", "log_likelihood"])
    units = 10.0 ** np.arange(8)
    scaled = [
        sd.score(sd.GTM(grid_size=8, cooling=None, standardize=True).fit(one), one)
        for one in (X, X * units)
    ]
    np.testing.assert_allclose(scaled[0][GEOMETRY], scaled[1][GEOMETRY], atol=5e-3)


def test_a_matrix_and_a_function_give_what_the_features_do():
    X = clusters(60)[0]
    mds = sd.ClassicalMDS(metric="precomputed").fit(matrix := squareform(pdist(X)))
    expected = sd.score(mds.embedding_, X)[GEOMETRY]
    np.testing.assert_allclose(sd.score(mds, matrix)[GEOMETRY], expected, atol=1e-5)
    by_kernel = sd.score(sd.KernelPCA(2, kernel="precomputed").fit(X @ X.T), X @ X.T)
    np.testing.assert_allclose(by_kernel[GEOMETRY], expected, atol=1e-4)
    by_function = sd.score(mds.embedding_, X, metric=lambda a, b: np.linalg.norm(a - b))
    np.testing.assert_allclose(by_function[GEOMETRY], expected, atol=1e-5)


def test_mistakes_are_named(blobs):
    X, _, gtm = blobs
    spoilt = X.copy()
    spoilt[1234, 0] = np.inf
    for arguments, options, message in [
        ((X[:, :2], X), {"n_neighbors": 750}, "over twice as many rows"),
        ((X[:9, :2], X), {}, "9 rows of coordinates for 1,500"),
        ((X[:, :2],), {}, "needs the rows"),
        ((X[:, 1:3], spoilt), {"n_queries": 5}, "infinity in row 1,234"),
        ((X[:, :2], X), {"held_out": X}, "Only a GTM"),
        ((gtm, X), {"measures": "beauty"}, "must be 'trustworthiness', "),
        (([gtm, sd.PCA(2).fit(X[:99])],), {}, "different rows"),
    ]:
        with pytest.raises(sd.InputError, match=message):
            sd.score(*arguments, **options)


@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_a_sphere_has_its_dimension_in_any_space_and_with_copies(dimension):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, dimension + 1))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    X = points @ np.linalg.qr(rng.normal(size=(20, dimension + 1)))[0].T
    found = sd.intrinsic_dimension(X)
    assert found == pytest.approx(dimension, rel=0.06)
    assert 0 < found.error < 0.02 * dimension
    assert sd.intrinsic_dimension(np.repeat(X, 2, axis=0)) == found


def test_a_wiggly_curve_gets_more_basis_functions_than_a_line():
    rng = np.random.default_rng(0)
    along, noise = rng.uniform(-10, 10, 600), rng.normal(0, 0.15, (600, 3))
    chosen = []
    for height in (0, 1):
        X = np.column_stack([along, height * np.sin(along), height * np.cos(along)]) + noise
        gtm, trials = sd.choose_gtm(X, n_components=1, cooling=None, grid_size=100)
        (row,) = trials[trials["chosen"]].to_dict("records")
        assert row["held_out"] >= trials["held_out"].max() - row["error"]
        assert (gtm.basis_size, gtm.alpha, gtm.cooling) == (row["basis_size"], row["alpha"], None)
        chosen.append(gtm.basis_size)
    assert chosen[0] <= 8 < chosen[1]


def test_copies_of_training_rows_are_not_held_out():
    X = np.repeat(np.random.default_rng(0).normal(size=(40, 6)), 10, axis=0)
    gtm, trials = sd.choose_gtm(X, basis_sizes=[2, 8], alphas=[0.03, 1], cooling=None)
    assert len(trials) == 4
    assert gtm.basis_size == 2 != trials.loc[trials["train"].idxmax(), "basis_size"]
