import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from support import clusters, families

import salsa_dr as sd

RECALLS = ["recall_at_10", "recall_at_100", "recall_at_1000", "nearest_within_100"]


def by_brute_force(X, Y, metric):
    true, drawn = cdist(X, X, metric), cdist(Y, Y)
    np.fill_diagonal(true, np.inf)
    np.fill_diagonal(drawn, np.inf)
    found = np.take_along_axis(true, drawn.argsort(axis=1), 1)
    true.sort(axis=1)
    recalls = [(found[:, :k] <= true[:, [k - 1]]).mean() for k in (10, 100, 1000)]
    return [*recalls, (found[:, :100].min(axis=1) <= true[:, 0]).mean()]


@pytest.mark.parametrize("piece_rows", [65_536, 324])
@pytest.mark.parametrize("metric", ["euclidean", "jaccard"])
def test_recall_equals_brute_force(monkeypatch, metric, piece_rows):
    monkeypatch.setattr("salsa_dr.analysis.scores.spaces._MOST_PIECE_ROWS", piece_rows)
    X = clusters(1300)[0] if metric == "euclidean" else families(1300, 40)[0]
    Y = X @ np.random.default_rng(1).normal(size=(X.shape[1], 2))
    Y += np.random.default_rng(2).normal(0, 0.05, Y.shape)
    found = sd.score(Y, X, metric=metric).iloc[0]
    expected = by_brute_force(X, Y, metric)
    np.testing.assert_allclose(found[RECALLS].astype(float), expected, atol=1e-4)
    assert found["recall_at_10"] == pytest.approx(found["neighbor_recall"], abs=1e-4)


def test_ties_on_the_map_are_broken_at_random_by_the_seed():
    X = np.sort(np.random.default_rng(0).random((600, 1)), axis=0)  # next rows are neighbours

    def recall(seed):
        return sd.score(np.zeros((600, 2)), X, measures="recall_at_100", random_state=seed)

    draws = [recall(seed).iloc[0, 0] for seed in range(10)]
    assert np.mean(draws) == pytest.approx(100 / 599, abs=0.01)
    assert len(set(draws)) > 5
    pd.testing.assert_frame_equal(recall(3), recall(3))


@pytest.mark.parametrize(("n_rows", "n_sizes"), [(10, 0), (11, 1), (100, 1), (101, 3)])
def test_sizes_that_the_rows_are_too_few_for_are_left_out(n_rows, n_sizes):
    X = clusters(n_rows)[0][:, :2]
    found = sd.score(X, X, measures=RECALLS).filter(RECALLS)
    assert found.shape[1] == n_sizes
    assert (found.to_numpy() == 1).all()


def test_many_rows_are_sampled_and_given_an_error():
    X = clusters(2600)[0]
    found = sd.score(X[:, :2], X, measures=RECALLS).iloc[0]
    for name, exact in zip(RECALLS, by_brute_force(X, X[:, :2], "euclidean"), strict=True):
        assert abs(found[name] - exact) < 4 * found[f"{name}_error"] < 0.04
