"""t-SNE and SNE, against their formulas in NumPy and against openTSNE."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import loadmat
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import entr, rel_entr, softmax
from sklearn.exceptions import ConvergenceWarning
from support import clusters, families, real_data

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.execution.local_pool import LocalPool
from salsa_dr.methods.tsne import tsne_fit
from salsa_dr.methods.tsne.probabilities import among_neighbors, probabilities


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


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("spread", [1e-4, 1, 15])
@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_the_gradient_is_t_snes(monkeypatch, n_axes, spread, exact):
    monkeypatch.setitem(tsne_fit._MOST_EXACT, n_axes, 1000 if exact else 0)
    points = spread * clusters(301, n_axes)[0]
    joint = sparse.triu(sparse.random_array((301, 301), density=0.1, random_state=0), 1)
    joint = sparse.csr_array((joint + joint.T) / (2 * joint.sum()))
    near, gaps = 1 / (1 + apart(points)), points[:, None] - points
    pull = np.einsum("ij,ijk->ik", joint.toarray() * near, gaps)
    push = np.einsum("ij,ijk->ik", near**2 / near.sum(), gaps)
    with LocalPool(1, 0) as crew:
        gradient = tsne_fit.Gradient(joint, crew)
        error = np.linalg.norm(gradient(points, 3)[0] - (3 * pull - push))
        divergence = gradient.divergence(points)
    assert error < (1e-4 if exact else 0.04) * np.linalg.norm(push)
    expected = rel_entr(joint.toarray(), near / near.sum()).sum()
    assert divergence == pytest.approx(expected, abs=1e-5 if exact else 0.03)


def test_t_sne_lowers_the_divergence_under_tanimoto_as_far_as_opentsne():
    from openTSNE import TSNE

    X = np.unique(families(90, n_families=3)[0], axis=0)
    joint = conditional(apart(X, "jaccard") ** 2, 30)
    joint = (joint + joint.T) / (2 * len(X))

    def divergence(points):
        near = 1 / (1 + apart(points))
        return rel_entr(joint, near / near.sum()).sum()

    ours = sd.TSNE(metric="tanimoto", perplexity=30).fit(X)
    theirs = TSNE(metric="precomputed", random_state=0).fit(cdist(X, X, "jaccard"))
    assert ours.kl_divergence_ == pytest.approx(divergence(ours.embedding_), rel=1e-3)
    assert ours.kl_divergence_ < 1.05 * divergence(np.asarray(theirs))


def test_t_sne_keeps_coils_objects_together():
    coil = loadmat(real_data("coil20/COIL20.mat"))
    X, labels = coil["X"], coil["Y"].ravel()
    assert agreement(sd.TSNE().fit_transform(X), labels) > agreement(X, labels) - 0.03


def test_the_mesh_gives_the_same_bits_on_any_threads_and_after_an_interruption(
    monkeypatch, tmp_path
):
    monkeypatch.setitem(tsne_fit._MOST_EXACT, 2, 0)
    monkeypatch.setattr("salsa_dr.execution.local_pool._FEWEST_VALUES", 1)
    (X, labels), seen = clusters(300), []
    with sd.using("threads", workers=1):
        expected = sd.TSNE(max_iter=240).fit_transform(X)
    assert agreement(expected, labels) > 0.98

    def interrupt(task):
        if task.description == "t-SNE" and task.done:
            seen.append(task.done)
            if len(seen) == 4:
                raise KeyboardInterrupt

    resumable = sd.TSNE(max_iter=240, checkpoint=tmp_path)
    with sd.using("threads", workers=3), progress.listening(interrupt):
        with pytest.raises(KeyboardInterrupt):
            resumable.fit(X)
        np.testing.assert_array_equal(resumable.fit_transform(X), expected)
    assert seen[:5] == [50, 80, 130, 180, 180]


def test_a_row_between_two_clusters_lands_in_the_one_that_pulls_harder():
    points = np.vstack([[50.0, 0], np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (3, 1))])
    placed = among_neighbors(points, np.linspace(1, 2, 13)[None], np.arange(13)[None])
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


@pytest.mark.parametrize("method", [partial(sd.TSNE, early_exaggeration=1), sd.SNE])
def test_a_given_start_is_followed(method):
    X = np.random.default_rng(0).random((60, 2))
    for start in (X, -X):
        embedding = method(init=start).fit_transform(X)
        assert np.corrcoef(embedding.T, start.T).diagonal(2).min() > 0.8
    with pytest.raises(sd.InputError, match=r"\(60, 2\); it has \(59, 2\)"):
        method(init=X[1:]).fit(X)
