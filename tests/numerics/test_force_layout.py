"""The force layout and graph coarsening, against their formulas in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import clusters

from salsa_dr.numerics import force_layout
from salsa_dr.numerics.coarsening import coarsen
from salsa_dr.numerics.force_layout import Forces, LayoutStage, relax, total_closeness


def random_graph(n_rows, n_columns, seed=0):
    shape = n_rows, n_columns
    return sparse.random_array(shape, density=0.1, format="csr", dtype="f4", random_state=seed)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("curve", [(1.0, 1.0), (0.9, 0.1)])
@pytest.mark.parametrize(("n_axes", "spread"), [(1, 3), (2, 0.01), (2, 1), (2, 3), (3, 0.3)])
def test_a_step_is_the_force_over_the_stiffness(monkeypatch, n_axes, spread, curve, exact):
    monkeypatch.setitem(force_layout.MOST_EXACT, n_axes, 1000 if exact else 0)
    (power, softening), rng = curve, np.random.default_rng(0)
    points = (spread * clusters(301, n_axes)[0]).astype("f4")
    graph, masses = random_graph(290, 301) / 15, rng.uniform(1, 3, 301)
    anchors = points[:290] + rng.normal(0, spread / 10, (290, n_axes))

    gaps = points[:290, None].astype(float) - points
    squares = np.square(gaps).sum(axis=2)
    bends = (squares + 1e-4) ** (power - 1)
    springs = 3 * graph.toarray() / masses[:290, None] * bends / (1 + bends * squares)
    near = masses / (1 + squares**power)
    strength = 1 / np.average(near.sum(axis=1) - masses[:290], weights=masses[:290])
    push = strength * np.einsum("ij,ijk->ik", near / (softening + squares), gaps)
    force = push - np.einsum("ij,ijk->ik", springs, gaps) + 0.5 * (anchors - points[:290])

    repulsion = None if power == 1 else strength
    forces = Forces(graph, masses, anchors, 0.5, repulsion, 0.4, power, softening)
    moved = relax(points, forces, [LayoutStage(1, exaggeration=3, rate=0.1)])
    found = (moved - points)[:290] * (springs.sum(axis=1, keepdims=True) + 0.52) / 0.1
    assert np.linalg.norm(found - force) < (0.002 if exact else 0.04) * np.linalg.norm(push)
    np.testing.assert_array_equal(moved[290:], points[290:])
    expected = (1 / (1 + np.square(points[:, None] - points).sum(axis=2))).sum() - 301
    assert total_closeness(points) == pytest.approx(expected, rel=1e-5)


@given(st.integers(0, 1000), st.integers(2, 60))
def test_coarsening_keeps_mass_and_the_weights_between_groups(seed, size):
    graph = random_graph(size, size, seed)
    masses = np.random.default_rng(seed).uniform(1, 3, size).astype("f4")
    coarse, merged, groups = coarsen(graph, masses)
    members = np.eye(len(merged))[groups]
    between = members.T @ graph.toarray() @ members
    np.testing.assert_allclose(coarse.toarray(), between - np.diag(between.diagonal()), rtol=1e-5)
    np.testing.assert_allclose(merged, masses @ members, rtol=1e-5)
    strengths = graph.toarray() * (1 - np.eye(size)) / masses
    assert (groups[strengths.argmax(axis=1)] == groups)[strengths.any(axis=1)].all()
