"""The sketches of series, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist

import salsa_dr as sd


def waves(method, length):
    """Return each coefficient's wave, from its formula."""
    t = np.arange(length)
    if method is sd.DCT:
        rows = np.cos(np.pi * t[:, None] * (t + 0.5) / length)
    elif method is sd.DFT:
        angles = 2 * np.pi * ((t[:, None] + 1) // 2) * t / length
        rows = np.where((t[:, None] % 2 == 1) | (t[:, None] == 0), np.cos(angles), -np.sin(angles))
    else:
        rows = np.ones((1, 1))
        while len(rows) < length:
            rows = np.vstack([np.kron(rows, [1, 1]), np.kron(np.eye(len(rows)), [1, -1])])
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True))[:, :length]


@pytest.mark.parametrize("method", [sd.DFT, sd.DCT, sd.Haar])
@pytest.mark.parametrize("length", [1, 2, 7, 16, 75, 100])
def test_coefficients_follow_their_formulas_and_all_give_the_series_back(method, length):
    X, basis = np.random.default_rng(0).normal(size=(9, length)), waves(method, length)
    for count in (min(5, len(basis)), len(basis)):
        fitted = method(count).fit(X)
        np.testing.assert_allclose(fitted.embedding_, X @ basis[:count].T, atol=1e-12)
        np.testing.assert_allclose(fitted.components_, basis[:count], atol=1e-12)
    np.testing.assert_allclose(fitted.inverse_transform(fitted.embedding_), X, atol=1e-12)
    np.testing.assert_array_equal(fitted.transform(X[4:5]), fitted.embedding_[4:5])


@pytest.mark.parametrize("method", [sd.DFT, sd.DCT, sd.Haar])
def test_the_coefficients_with_most_energy_are_found(method):
    rng, basis = np.random.default_rng(0), waves(method, 32)
    X = rng.normal(size=(3000, 32)) + rng.normal(size=(3000, 2)) * [9, 5] @ basis[[21, 6]]
    fitted = method(2, keep="energy").fit(X)
    assert fitted.coefficients_.tolist() == [21, 6]
    kept = np.square(X @ basis[[21, 6]].T).sum(axis=0)
    np.testing.assert_allclose(fitted.energy_ratio_, kept / np.square(X).sum())


def test_uneven_segments():
    X = np.random.default_rng(0).normal(size=(5, 11))
    segments = np.split(X, [3, 7], axis=1)
    roots = np.sqrt([3, 4, 4])
    means, spreads = (np.transpose([f(one, axis=1) for one in segments]) for f in (np.mean, np.std))
    paa = sd.PAA(3).fit(X)
    np.testing.assert_allclose(paa.embedding_, roots * means)
    np.testing.assert_allclose(paa.inverse_transform(paa.embedding_), means.repeat([3, 4, 4], 1))
    both = sd.PAA(6, segments="variances").fit_transform(X + 1e6)
    np.testing.assert_allclose(both[:, 1::2], roots * spreads, rtol=1e-7)
    lines = sd.PAA(6, segments="lines").fit(X)
    designs = [np.vander(np.arange(one.shape[1]), 2) for one in segments]
    drawn = np.hstack(
        [x @ np.linalg.pinv(d).T @ d.T for x, d in zip(segments, designs, strict=True)]
    )
    np.testing.assert_allclose(lines.inverse_transform(lines.embedding_), drawn)
    np.testing.assert_allclose(pdist(lines.embedding_), pdist(drawn))


@given(st.integers(1, 70), st.floats(0, 1), st.integers(0, 1000))
def test_no_distance_grows(length, share, seed):
    X = np.random.default_rng(seed).normal(size=(8, length)).cumsum(axis=1)
    count = max(1, round(share * length))
    for sketch in (
        *(m(count, keep=keep) for m in (sd.DFT, sd.DCT, sd.Haar) for keep in ("first", "energy")),
        sd.PAA(count),
        sd.PAA(2 * count, segments="variances"),
        sd.PAA(2 * count, segments="lines"),
        sd.PCA(min(count, 8)),
        sd.FastMap(count),
    ):
        assert (pdist(sketch.fit_transform(X)) <= pdist(X) + 1e-11).all(), sketch


@pytest.mark.parametrize("sketch", [sd.DCT(4, keep="energy"), sd.Haar(60), sd.PAA(4)], ids=repr)
def test_sparse_and_whole_numbers_are_series_too(sketch):
    X = np.random.default_rng(0).poisson(0.4, (30, 70))
    wanted = sketch.fit_transform(X.astype(float))
    for given_as in (X, sparse.csr_array(X)):
        np.testing.assert_allclose(sketch.fit_transform(given_as), wanted, atol=1e-12)


def test_what_cannot_be_kept_is_refused():
    with pytest.raises(sd.InputError, match=r"6 feature.*at most 8.*transpose"):
        sd.Haar(9).fit(np.eye(6))
    with pytest.raises(sd.InputError, match="must be even"):
        sd.PAA(3, segments="lines").fit(np.eye(6))
    X = np.random.default_rng(0).normal(size=(4000, 64))
    X[3210, 9] = np.nan
    for sketch in (sd.PAA(), sd.DFT(), sd.DCT(keep="energy")):
        with pytest.raises(sd.InputError, match="NaN in row 3,210, column 9"):
            sketch.fit(X)
