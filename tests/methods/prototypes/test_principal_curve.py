import numpy as np
import pytest
from scipy import sparse
from support import families

import salsa_dr as sd


def helix(n_rows, rise, noise=0.1, turns=2):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi * turns, n_rows)
    points = np.column_stack([np.cos(angles), np.sin(angles), rise * angles])
    return points + noise * rng.normal(size=points.shape), angles * np.hypot(1, rise)


@pytest.mark.parametrize(("n_rows", "rise"), [(300, 0.3), (2000, 1), (2000, 0.15), (50_000, 0.15)])
def test_the_coordinate_is_a_noisy_helixs_arc_length(n_rows, rise):
    """At a rise of 0.15 the first principal axis lies across the helix, and not along it."""
    X, lengths = helix(n_rows, rise)
    curve = sd.PrincipalCurve().fit(X)
    slope, offset = np.polyfit(lengths, curve.embedding_[:, 0], 1)
    assert abs(slope) == pytest.approx(1, abs=0.04)
    assert np.std(curve.embedding_[:, 0] - slope * lengths - offset) < 0.13
    assert curve.mean_squared_distance_ == pytest.approx(2 * 0.1**2, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("n_rows", "spreads"), [(3000, [3, 1]), (150, [2, 1, 0.5]), (3000, [3, 2.5, *[0.7] * 18])]
)
def test_in_a_gaussian_cloud_it_is_the_first_principal_axis(n_rows, spreads, seed):
    X = np.random.default_rng(seed).normal(size=(n_rows, len(spreads))) * spreads + 10
    axis = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][0]
    vertices = sd.PrincipalCurve().fit(X).curve_ - X.mean(axis=0)
    assert np.abs(vertices - np.outer(vertices @ axis, axis)).max() < 0.1 * spreads[1]


def test_each_point_is_the_mean_of_the_rows_that_project_there():
    X = helix(20_000, 0.5, noise=0.2)[0]
    curve = sd.PrincipalCurve().fit(X)
    residuals = X - curve.inverse_transform(curve.embedding_)
    distances = curve.transform_details(X)["distance"]
    np.testing.assert_allclose(np.linalg.norm(residuals, axis=1), distances, atol=2e-3)
    assert curve.score(X) == pytest.approx(-np.mean(distances**2))
    for some in np.array_split(curve.embedding_[:, 0].argsort(), 20):
        assert np.linalg.norm(residuals[some].mean(axis=0)) < 0.025


def test_rows_past_the_ends_keep_their_order():
    curve = sd.PrincipalCurve().fit(np.linspace([0, 0], [3, 4], 200))
    placed = curve.transform([[-3, -4], [0, 0], [3, 4], [6, 8]])[:, 0]
    np.testing.assert_allclose(placed, [-5, 0, 5, 10], atol=0.03)


def test_more_degrees_of_freedom_fit_closer():
    X = helix(1000, 1)[0]
    curves = [sd.PrincipalCurve(df=df).fit(X) for df in (2, 6, 20)]
    assert [curve.df_ for curve in curves] == [2, 6, 20]
    line, stiff, free = (curve.mean_squared_distance_ for curve in curves)
    assert line == pytest.approx(np.linalg.eigvalsh(np.cov(X.T, bias=True))[:2].sum(), rel=1e-3)
    assert line > 2 * stiff > 4 * free
    with pytest.raises(sd.InputError, match="above n_segments"):
        sd.PrincipalCurve(df=20, n_segments=10).fit(X)


def test_bits_and_sparse_rows_are_placed_as_dense_ones():
    X = families(300)[0]
    curve = sd.PrincipalCurve().fit(X)
    placed = [curve.transform(rows) for rows in (X + 1e-9, sparse.csr_array(X + 1e-9 * X))]
    np.testing.assert_allclose(placed, [curve.embedding_] * 2, atol=0.01)


def test_more_segments_follow_more_turns():
    X, lengths = helix(4000, 0.2, turns=8)
    positions = sd.PrincipalCurve(n_segments=200).fit_transform(X)[:, 0]
    assert abs(np.corrcoef(lengths, positions)[0, 1]) > 0.9999
