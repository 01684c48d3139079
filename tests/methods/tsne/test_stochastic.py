"""t-SNE and SNE, against their formulas in NumPy and against scikit-learn."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat
from scipy.optimize import brentq
from scipy.spatial.distance import cdist, pdist
from scipy.special import entr, rel_entr, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import TSNE
from support import clusters, families, real_data

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.methods.base import neighbor_embedding
from salsa_dr.methods.tsne import stochastic
from salsa_dr.methods.tsne.probabilities import among_neighbors, probabilities
from salsa_dr.numerics import force_layout, multilevel, repulsion_mesh


def apart(points, metric="sqeuclidean"):
    return cdist(points, points, metric) + np.diag(np.full(len(points), np.inf))


def conditional(squares, perplexity):
    def excess(log_precision, row):
        return entr(softmax(-np.exp(log_precision) * row)).sum() - np.log(perplexity)

    return np.array([softmax(-np.exp(brentq(excess, -20, 20, row)) * row) for row in squares])


def agreement(points, labels):
    return (labels[apart(points).argsort(axis=1)[:, :10]] == labels[:, None]).mean()


@given(st.integers(0, 1000), st.floats(1.5, 30), st.integers(-100, 100))
def test_probabilities_have_the_perplexity_in_any_units(seed, perplexity, power):
    distances = 1 + np.random.default_rng(seed).exponential(size=(3, 37))
    found = probabilities(distances * 10.0**power, perplexity)
    np.testing.assert_allclose(found[:, :37], conditional(distances**2, perplexity), atol=1e-4)
    assert not found[:, 37:].any()


def test_more_ties_than_the_perplexity_share_alike():
    found = probabilities(np.array([[1, 1, 1, 1, 2.0], [0, 0, 0, 0, 0]]), 2)
    np.testing.assert_allclose(found[:, :5], [[0.25] * 4 + [0], [0.2] * 5], atol=1e-6)


def test_t_sne_lowers_the_divergence_under_tanimoto_as_far_as_scikit_learn():
    X = np.unique(families(90, n_families=3)[0], axis=0)
    joint = conditional(apart(X, "jaccard") ** 2, 30)
    joint = (joint + joint.T) / (2 * len(X))

    def divergence(points):
        near = 1 / (1 + apart(points))
        return rel_entr(joint, near / near.sum()).sum()

    ours = sd.TSNE(metric="tanimoto", perplexity=30).fit(X)
    theirs = TSNE(metric="precomputed", method="exact", init="random", random_state=0)
    theirs = theirs.fit_transform(cdist(X, X, "jaccard"))
    assert ours.kl_divergence_ == pytest.approx(divergence(ours.embedding_), rel=1e-3)
    assert ours.kl_divergence_ < 1.05 * divergence(theirs)


def test_t_sne_keeps_coils_objects_together():
    coil = loadmat(real_data("coil20/COIL20.mat"))
    X, labels = coil["X"], coil["Y"].ravel()
    assert agreement(sd.TSNE().fit_transform(X), labels) > agreement(X, labels) - 0.03


@pytest.mark.parametrize("n_axes", [1, 2, 3])
@pytest.mark.parametrize("method", [sd.TSNE, sd.UMAP])
def test_levels_and_mesh_give_the_same_bits_on_any_threads_and_after_an_interruption(
    monkeypatch, tmp_path, method, n_axes
):
    monkeypatch.setitem(force_layout.MOST_EXACT, n_axes, 100)
    monkeypatch.setattr(force_layout, "_BAND_EDGES", 2000)
    monkeypatch.setattr(repulsion_mesh, "_SPARE_NODES", 20_000)
    monkeypatch.setattr(repulsion_mesh, "_THREADED_NODES", 0)
    monkeypatch.setattr(multilevel, "_COARSEST", 100)
    (X, labels), seen = clusters(300), []
    steps = {"max_iter" if method is sd.TSNE else "n_epochs": 120}
    with sd.using("threads", workers=1):
        expected = method(n_axes, **steps).fit_transform(X)
    assert agreement(expected, labels) > 0.9

    def interrupt(task):
        if task.unit == "steps" and task.done > 70:
            seen.append(task.done)
            if len(seen) == 2:
                raise KeyboardInterrupt

    resumable = method(n_axes, **steps, checkpoint=tmp_path)
    with sd.using("threads", workers=3), progress.listening(interrupt):
        with pytest.raises(KeyboardInterrupt):
            resumable.fit(X)
        np.testing.assert_array_equal(resumable.fit_transform(X), expected)
    assert seen[0] < seen[1] == seen[2]


def test_landmarks_stand_in_only_for_rows_that_memory_does_not_hold(monkeypatch):
    monkeypatch.setattr(neighbor_embedding, "MOST_EXACT", 100)
    monkeypatch.setattr(neighbor_embedding, "LANDMARKS", 50)
    X = clusters(300)[0]
    assert sd.TSNE(max_iter=20).fit(X).landmarks_ is None
    monkeypatch.setattr(stochastic, "memory_size", lambda: 1_000_000)
    assert len(sd.TSNE(max_iter=20).fit(X).landmarks_) == 50


def test_exaggeration_tightens_clusters_and_a_low_rate_shortens_the_descent():
    X, labels = clusters(200)
    together = pdist(labels[:, None]) == 0
    plain, tight, slow = (
        sd.TSNE(**options).fit(X) for options in ({}, {"exaggeration": 4}, {"learning_rate": 1e-3})
    )
    spans = [pdist(one.embedding_) for one in (plain, tight)]
    looser, tighter = (span[together].mean() / span.mean() for span in spans)
    assert tighter < looser / 2
    assert slow.kl_divergence_ > 2 * plain.kl_divergence_


def test_a_row_between_two_clusters_lands_in_the_one_that_pulls_harder():
    points = np.vstack([[50.0, 0], np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (3, 1))])
    placed = among_neighbors(points[None], np.linspace(1, 2, 13)[None])
    np.testing.assert_allclose(placed, [[0.5, 0.5]], atol=0.5)


@pytest.mark.parametrize("n_axes", [1, 3])
def test_sne_reaches_a_minimum_of_its_cost(n_axes):
    X = np.random.default_rng(0).normal(size=(270, 4))
    wanted = conditional(apart(X), 20)
    fitted = sd.SNE(n_axes, perplexity=20, tol=1e-7).fit(X)
    points = fitted.embedding_
    found = softmax(-apart(points), axis=1)
    assert fitted.converged_
    assert fitted.kl_divergence_ == pytest.approx(rel_entr(wanted, found).sum() / 270, rel=1e-4)
    pulls = wanted - found + (wanted - found).T
    assert np.abs(np.einsum("ij,ijk->ik", pulls, points[:, None] - points)).mean() < 2e-3


def test_sne_warns_if_cut_short_and_refuses_large_input_at_once():
    with pytest.warns(ConvergenceWarning, match="after 2 passes"):
        assert not sd.SNE(max_iter=2).fit(clusters(50)[0]).converged_
    with pytest.raises(sd.InputError, match=r"100,000 rows would hold 37.3 GiB.*10,000 rows"):
        sd.SNE().fit(np.zeros((100_000, 2)))


@pytest.mark.parametrize("method", [partial(sd.TSNE, early_exaggeration=1), sd.SNE, sd.UMAP])
def test_a_given_start_is_followed(method):
    X = np.random.default_rng(0).random((60, 2))
    for start in (X, -X):
        embedding = method(init=start).fit_transform(X)
        assert np.corrcoef(embedding.T, start.T).diagonal(2).min() > 0.8
    with pytest.raises(sd.InputError, match=r"\(60, 2\); it has \(59, 2\)"):
        method(init=X[1:]).fit(X)
