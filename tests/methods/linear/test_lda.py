"""LDA against scikit-learn and a dense generalised eigenproblem, and the ways to give labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import clusters, families

import salsa_dr as sd


def classes(n_rows, n_features, n_classes, seed=0, apart=1.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    X = apart * rng.normal(size=(n_classes, n_features))[y] + rng.normal(size=(n_rows, n_features))
    return X @ (np.eye(n_features) + 0.1 * rng.normal(size=(n_features, n_features))), y


def assert_same_axes(ours, theirs, tol=1e-7):
    ours = ours * np.sign((ours * theirs).sum(axis=0))
    np.testing.assert_allclose(ours, theirs, atol=tol * np.ptp(theirs))


def redundant():
    X, y = classes(500, 6, 4)
    return np.column_stack([X, X[:, 0] - X[:, 1], np.full(500, 7.0)]), y


@pytest.mark.parametrize(
    ("X", "y"),
    [classes(3000, 12, 5), classes(4000, 20, 300), families(3000), redundant()],
    ids=["few classes", "many classes", "fingerprints", "redundant columns"],
)
def test_it_gives_scikit_learns_axes_and_predictions(X, y):
    model, peer = sd.LDA(None).fit(X, y), LinearDiscriminantAnalysis().fit(X.astype(float), y)
    new = X[:200] + np.random.default_rng(1).normal(size=X[:200].shape) * (X.std(axis=0) > 0)
    assert_same_axes(model.embedding_, peer.transform(X))
    assert_same_axes(model.transform(new), peer.transform(new))
    np.testing.assert_allclose(model.explained_variance_ratio_, peer.explained_variance_ratio_)
    np.testing.assert_allclose(model.predict_proba(new), peer.predict_proba(new), atol=1e-7)
    np.testing.assert_array_equal(sd.LDA(1).fit(X, y).predict(new), peer.predict(new))
    assert (model.shrinkage_, model.run_["passes"]) == (0, 1)


@given(st.sampled_from([1e-6, 1, 1e6]), st.sampled_from([0, 1e7]), st.sampled_from([1, 1e6]))
def test_units_origin_and_distant_classes_cost_no_accuracy(unit, origin, apart):
    X, y = classes(1500, 5, 3, apart=apart)
    moved = sd.LDA().fit_transform((X + origin) * [unit, 1, 1, 1, 1], y)
    within = moved - np.array([moved[y == n].mean(axis=0) for n in range(3)])[y]
    np.testing.assert_allclose(within.T @ within / len(y), np.eye(2), atol=1e-6)
    assert_same_axes(moved, sd.LDA().fit_transform(X, y))


def test_sparse_rows_give_the_same():
    X, y = classes(600, 10, 3)
    X[np.abs(X) < 1] = 0
    assert_same_axes(sd.LDA().fit_transform(sparse.csr_array(X), y), sd.LDA().fit_transform(X, y))


def test_a_given_shrinkage_solves_the_shrunk_eigenproblem():
    X, y = classes(60, 100, 3)
    model = sd.LDA(shrinkage=0.3).fit(X, y)
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3).fit(X, y)
    between = np.cov(peer.means_[y].T, bias=True)
    assert_same_axes(model.scalings_, linalg.eigh(between, peer.covariance_)[1][:, :-3:-1])
    np.testing.assert_allclose(model.predict_log_proba(X / 9), peer.predict_log_proba(X / 9), 1e-6)


@pytest.mark.parametrize("n_features", [100, 300])
def test_a_singular_scatter_is_shrunk_by_default(n_features, caplog):
    X, y = classes(1090, n_features, 3, apart=0.35)
    model, unshrunk = (sd.LDA(shrinkage=one).fit(X[:90], y[:90]) for one in (None, 0))
    assert "shrunk" in caplog.text
    assert model.shrinkage_ == sd.LDA(shrinkage="auto").fit(X[:90], y[:90]).shrinkage_ > 0
    assert model.score(X[90:], y[90:]) > max(0.8, unshrunk.score(X[90:], y[90:]))


def test_redundant_columns_are_shrunk_only_if_the_rows_are_few():
    X, y = classes(400, 40, 2)
    X = np.hstack([X, X])
    assert sd.LDA().fit(X, y).shrinkage_ == 0 < sd.LDA().fit(X[:60], y[:60]).shrinkage_


def test_a_column_that_only_the_classes_change_is_not_thrown_away():
    X, y = classes(200, 4, 2, apart=0)
    X[:, 2] = y
    assert sd.LDA().fit(X, y).score(X, y) == 1


def test_rows_without_a_label_are_placed_but_not_fitted():
    X, y = clusters(1500)
    known = np.arange(1500) % 3 > 0
    known[:600] = False
    expected = sd.LDA().fit(X[known], y[known]).transform(X)
    names = np.array(list("abcde"), object)[y]
    for labels in (
        np.where(known, y, np.nan),
        np.where(known, names, None),
        np.where(known, names, "").astype(str),
        pd.Series(names).where(known).astype("category"),
        pd.Series(y, dtype="Int64").where(known),
    ):
        np.testing.assert_allclose(sd.LDA().fit_transform(X, labels), expected, atol=1e-9)


def test_labels_that_cannot_serve_are_refused():
    X, y = clusters(100)
    for labels, message in [
        (None, "requires y"),
        (y[:99], "99 labels for 100 rows"),
        (X[:, 0], "continuous"),
        (np.arange(100), "like ids"),
        (0 * y, "1 class"),
        ("kind", "no columns"),
    ]:
        with pytest.raises(sd.InputError, match=message):
            sd.LDA().fit(X, labels)
    with pytest.raises(sd.InputError, match="2 classes give only 1"):
        sd.LDA(2).fit(X, y % 2)
    assert sd.LDA().fit_transform(X, y % 2).shape == (100, 1)
