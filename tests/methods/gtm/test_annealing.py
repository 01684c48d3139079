"""Critical temperatures, cooling, and what annealing gains."""

import logging
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from methods.gtm import reference
from sklearn.datasets import make_s_curve
from sklearn.neighbors import KNeighborsClassifier
from support import clusters, families

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.methods.gtm.annealing import CovarianceSpectrum, random_parameters
from salsa_dr.methods.gtm.em import EMSolver, EMState
from salsa_dr.methods.gtm.model import flat_parameters
from salsa_dr.numerics.cooling import Cooling, Transitions
from salsa_dr.numerics.stages import stage_sizes
from salsa_dr.storage.checkpoints import Checkpoint


@pytest.fixture(params=["oil flow", "made up"])
def rows(request):
    return reference.oil_flow("Trn")[0] if request.param == "oil flow" else clusters(800)[0]


def test_oil_flows_first_critical_temperature_and_regimes():
    (train, train_labels), (test, test_labels) = map(reference.oil_flow, ("Trn", "Tst"))
    gtm = sd.GTM().fit(train)
    assert gtm.critical_temperature_ == pytest.approx(4.64, abs=0.005)
    neighbours = KNeighborsClassifier(5).fit(gtm.embedding_, train_labels)
    assert neighbours.score(gtm.transform(test), test_labels) >= 0.95


def test_centres_rest_at_the_mean_above_the_first_critical_temperature_only(rows):
    critical = np.linalg.eigvalsh(np.cov(rows.T))[-1] / rows.var(axis=0, ddof=1).mean()
    with reference.problem_of(rows, (10, 10), (4, 4), alpha=0.01) as problem:
        spectrum = CovarianceSpectrum.of(problem)
        assert spectrum.critical_temperature == pytest.approx(critical, rel=1e-5)
        spreads = []
        for factor in (1.03, 0.97):
            sheet = flat_parameters(problem.grid, spectrum.mean, 0.02 * spectrum.spans, 1.0)
            for _ in range(300):
                sheet = problem.em_step(sheet, factor * critical).parameters
            spreads.append(np.abs(sheet.centers(problem.grid)).max())
    assert spreads[0] < 1e-4
    assert spreads[1] > 0.1


@pytest.mark.parametrize("temperature", [1.0, 2.0])
def test_the_penalised_free_energy_never_rises(rows, temperature):
    with reference.problem_of(rows, (12, 12), (5, 5), alpha=3.0) as problem:
        sheet = random_parameters(problem, CovarianceSpectrum.of(problem), 1)
        solver = EMSolver(0.0, 99, Checkpoint(), progress.Task(""))
        state, plain, carried = EMState(sheet, sheet), [], []
        for _ in range(80):
            sheet, energy, _ = problem.em_step(sheet, temperature)
            state = solver.step(problem, state, temperature)
            plain.append(energy)
            carried.append(state.free_energy)
    for energies in (plain, carried):
        assert np.diff(energies).max() < 1e-5
        assert energies[-1] < energies[0] - 0.5


@pytest.mark.parametrize("seed", range(6))
def test_the_default_fit_is_never_less_likely_than_plain_em(seed):
    X = (
        make_s_curve(300, noise=0.1, random_state=seed)[0]
        if seed % 2
        else clusters(300, 6, seed)[0]
    )
    assert sd.GTM().fit(X).score(X) >= sd.GTM(cooling=None).fit(X).score(X) - 1e-6


def test_annealing_from_random_starts_is_likelier_and_steadier_than_em():
    X = reference.oil_flow("Trn")[0]

    def scores(cooling):
        shared = {"grid_size": 20, "basis_size": 6, "init": "random", "cooling": cooling}
        fits = [sd.GTM(**shared, random_state=seed).fit(X) for seed in range(10)]
        assert {str(fit.history_["stage"][-1]) for fit in fits} == {"anneal" if cooling else "em"}
        return np.array([fit.score(X) for fit in fits])

    annealed, plain = scores("adaptive"), scores(None)
    assert annealed.mean() > plain.mean()
    assert annealed.std() < plain.std() / 2


@pytest.mark.parametrize("cooling", ["adaptive", "exponential", "linear"])
def test_history_follows_the_schedule(cooling):
    X = families(1500)[0]
    gtm = sd.GTM(cooling=cooling, cooling_rate=0.8, init="random", alpha=1e-6).fit(X)
    history = gtm.history_
    temperatures = history["temperature"][1:]
    assert history["temperature"][0] > gtm.critical_temperature_ > temperatures[0]
    assert temperatures[-1] == 1
    assert history["passes"].sum() == gtm.n_iter_
    assert history["free_energy"][-1] == pytest.approx(-gtm.score(X), abs=0.05)
    ratios = temperatures[1:] / temperatures[:-1]
    if cooling == "exponential":
        np.testing.assert_allclose(ratios[:-1], 0.8)
    elif cooling == "linear":
        np.testing.assert_allclose(temperatures, np.linspace(temperatures[0], 1, 6))
    else:
        assert ratios[:-1].max() <= 0.8


def test_data_that_is_nearly_a_line_still_anneals_and_spans_its_widest_directions():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    X = rng.normal(size=(1000, 3)) * [10, 5, 0.1] @ rotation
    assert sd.GTM().fit(X).history_["temperature"][0] > 2
    with pytest.warns(UserWarning, match="not converged"):
        first = sd.GTM(cooling=None, max_iter=1).fit(X)
    assert first.n_iter_ == 1
    assert not first.converged_
    spreads = (first.node_centers_ @ rotation.T).std(axis=0)
    assert spreads[1] > 3
    assert spreads[2] < 0.1


def test_data_with_no_transition_says_so(caplog):
    with caplog.at_level(logging.INFO, "salsa_dr"):
        sd.GTM().fit(np.random.default_rng(0).normal(size=(5000, 2)))
    assert "no transition" in caplog.text


def test_large_data_anneals_on_a_sample_and_is_polished_on_every_row():
    X, labels = families(90_000, 40)
    X = X[np.argsort(labels, kind="stable")]
    gtm = sd.GTM(grid_size=12, basis_size=4).fit(X)
    annealing = gtm.history_[gtm.history_["stage"] == "anneal"]
    assert annealing["rows"].tolist() == [5_000] * (len(annealing) - 2) + [20_000] * 2
    assert annealing["temperature"][-3] == annealing["temperature"][-2] > 1
    assert (gtm.history_["stage"][-1], gtm.history_["rows"][-1]) == ("polish", 90_000)
    assert gtm.history_["free_energy"][-1] == pytest.approx(-gtm.score(X), abs=0.02)


@given(st.integers(2, 10**10), st.integers(4, 10**5))
def test_stages_grow_to_all_rows(n_rows, n_nodes):
    sizes = stage_sizes(n_rows, n_nodes)
    assert sizes[-1] == n_rows
    assert sizes[0] >= min(n_rows, 20 * n_nodes)
    assert all(larger >= 2 * smaller for smaller, larger in pairwise(sizes))


def test_adaptive_cooling_moves_to_the_next_critical_temperature():
    def after(*critical):
        transitions = Transitions(np.array(critical), np.ones(len(critical)))
        return Cooling("adaptive", 20, rate=0.8).after(10, transitions)

    assert after(12, 9.9, 7.5, 7.1) == 7.5
    assert after(12, 9.9, 2) == pytest.approx(6.4)
    assert after(12, 9.9) == 8
    assert after(*[30] * 20, 7.5) == 1


@given(
    st.sampled_from(["adaptive", "exponential", "linear"]),
    st.floats(1.01, 1e4),
    st.floats(0.05, 0.99),
    st.lists(st.floats(0, 1e4), max_size=20),
)
def test_every_schedule_falls_and_ends(kind, start, rate, critical):
    cooling, temperature = Cooling(kind, start, rate=rate), start
    for _ in range(1000):
        following = cooling.after(
            temperature, Transitions(np.array(critical), np.ones(len(critical)))
        )
        assert 1 <= following < temperature
        if (temperature := following) == 1:
            break
    assert temperature == 1
