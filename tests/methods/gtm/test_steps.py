"""The kernels and single passes, against the dense float64 textbook."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from methods.gtm import reference
from scipy import sparse
from support import clusters, families

from salsa_dr.methods.gtm.annealing import CovarianceSpectrum, random_parameters
from salsa_dr.methods.gtm.model import GTMParameters
from salsa_dr.storage.rows import Bits


def in_form(form, n_rows, n_features, seed, density=0.3):
    """Return a block, and its rows as float64."""
    if form == "dense":
        X = 50 + clusters(n_rows, n_features, seed)[0]
        return X, X
    bits = families(n_rows, n_features, seed, density)[0]
    bits[0], bits[1] = 0, 1
    if form == "bits":
        return Bits(np.packbits(bits, axis=1), n_features), bits.astype(float)
    X = bits * np.random.default_rng(seed).uniform(0.5, 2, bits.shape)
    return sparse.csr_array(X), X


def check_step(block, X, shape, basis_shape, temperature, variance=0.6, tolerance=2e-4):
    with reference.problem_of(block, shape, basis_shape) as problem:
        scaled = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).mean())
        sheet = GTMParameters(
            random_parameters(problem, CovarianceSpectrum.of(problem), 0).weights, variance
        )
        step, centres = problem.em_step(sheet, temperature), sheet.centers(problem.grid)
        found = step.parameters.centers(problem.grid)

    phi = reference.gaussians(shape, basis_shape, 1.0)
    expected, noise = reference.em_step(scaled, phi, centres, variance, temperature, 0.1)
    weights = np.linalg.pinv(phi) @ (centres - sheet.weights[-1])
    energy = reference.free_energies(scaled, centres, variance, temperature).mean()
    energy += 0.1 * np.square(weights).sum() / (2 * len(X))
    mass = reference.responsibilities(scaled, centres, variance, temperature).sum(axis=0)

    np.testing.assert_allclose(step.mass, mass, atol=tolerance * mass.max())
    held = np.sqrt(mass.clip(max=1))[:, None]  # the data says little of a node with no rows
    np.testing.assert_allclose(held * found, held * expected, atol=10 * tolerance)
    assert step.parameters.noise_variance == pytest.approx(noise, rel=tolerance, abs=1e-6)
    assert step.free_energy == pytest.approx(energy, rel=tolerance, abs=tolerance)


axis = st.tuples(st.integers(2, 11), st.integers(2, 6))


@given(
    form=st.sampled_from(["bits", "dense", "sparse"]),
    axes=st.lists(axis, min_size=1, max_size=3),
    n_rows=st.integers(20, 1300),
    n_features=st.integers(2, 140),
    temperature=st.sampled_from([1.0, 2.5, 40.0]),
    seed=st.integers(0, 99),
)
def test_an_em_step_equals_the_textbooks(form, axes, n_rows, n_features, temperature, seed):
    shape, basis_shape = zip(*axes, strict=True)
    check_step(*in_form(form, n_rows, n_features, seed), shape, basis_shape, temperature)


@pytest.mark.parametrize(
    ("form", "n_rows", "n_features", "density"),
    [("bits", 5000, 166, 0.3), ("bits", 900, 2048, 0.02), ("bits", 2500, 1021, 0.5)],
)
def test_fingerprints_at_full_size(form, n_rows, n_features, density):
    check_step(*in_form(form, n_rows, n_features, 1, density), (30, 30), (12, 12), 3.0)


@pytest.mark.parametrize("form", ["dense", "bits", "sparse"])
def test_a_tiny_variance_gets_float64(form):
    check_step(*in_form(form, 300, 9, 2), (9, 8), (4, 3), 1.0, variance=1e-6, tolerance=1e-7)


@pytest.mark.parametrize("form", ["dense", "bits", "sparse"])
def test_hessian_candidates_equal_dense_eigenvalues(form):
    block, X = in_form(form, 700, 10, 3)
    scaled, temperature = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).mean()), 2.0
    with reference.problem_of(block, (5, 6), (3, 3)) as problem:
        sheet = problem.em_step(
            random_parameters(problem, CovarianceSpectrum.of(problem), 0), temperature
        ).parameters
        directions = np.random.default_rng(0).normal(size=(30, 10))
        for _ in range(300):
            nodes, directions = problem.hessian_step(sheet, temperature, directions)
        centres = sheet.centers(problem.grid)

    R = reference.responsibilities(scaled, centres, sheet.noise_variance, temperature)
    expected = []
    for centre, r in zip(centres, R.T, strict=True):
        hessian = (scaled - centre).T @ ((r * (1 - r))[:, None] * (scaled - centre))
        expected.append(np.linalg.eigvalsh(hessian)[-1] / (sheet.noise_variance * r.sum()))
    np.testing.assert_allclose(nodes.temperatures, expected, rtol=5e-3)


@pytest.mark.parametrize("form", ["dense", "bits", "sparse"])
@pytest.mark.parametrize("n_features", [2, 17, 300])
def test_principal_axes_equal_a_dense_solvers(form, n_features):
    block, X = in_form(form, 1000, n_features, 4)
    with reference.problem_of(block, (4, 4), (2, 2)) as problem:
        values, axes = problem.rows.principal_axes(2)
    expected, vectors = np.linalg.eigh(np.cov(X.T, bias=True) / X.var(axis=0).mean())
    np.testing.assert_allclose(values, expected[:-3:-1], rtol=1e-4)
    np.testing.assert_allclose(np.abs((axes * vectors[:, :-3:-1]).sum(axis=0)), 1, atol=1e-3)
