"""Deterministic annealing of a GTM, and plain EM, on rows that the workers hold."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from salsa_dr.methods.gtm.em import EMSolver, EMState
from salsa_dr.methods.gtm.mixture import GTMParameters, plane
from salsa_dr.methods.gtm.steps import LEAST_VARIANCE, GTMProblem
from salsa_dr.numerics.cooling import Cooling, Transitions
from salsa_dr.storage.serialization import storable

log = logging.getLogger(__name__)

_OPENING = 0.3  # of the data's spread: a sheet that starts collapsed folds as it grows
_HOT_ALPHA = 1.0  # a stiffer sheet unfolds more smoothly, so the prior is at least this above T = 1
# Times `tol`, above T = 1. Adaptive cooling stops at few temperatures, and lingers at each.
_FIXED_TOL, _ADAPTIVE_TOL = 0.7, 0.15
_HANDOVER_TOL = 2.0  # when all the rows take over from the few
_POWER_ITERATIONS = 2
_COLLAPSE_PASSES = 20


@storable("Run")
@dataclass(frozen=True)
class AnnealingRun:
    """A sheet and how it was reached.

    Each entry of `history` is (stage, temperature, free energy, noise variance, passes, rows).
    """

    sheet: GTMParameters
    temperature: float = 1.0
    history: tuple[tuple[str, float, float, float, int, int], ...] = ()
    passes: int = 0
    converged: bool = False
    directions: np.ndarray | None = None  # along which each node is least stable
    done: bool = False

    def then(
        self, stage: str, settled: EMState, problem: GTMProblem, more_passes: int = 0
    ) -> "AnnealingRun":
        """Return this run, continued by EM at its temperature."""
        sheet, passes = settled.sheet, settled.passes + more_passes
        entry = stage, self.temperature, settled.free_energy, sheet.variance, passes
        history = (*self.history, (*entry, problem.table.n_rows))
        return AnnealingRun(
            sheet, self.temperature, history, self.passes + passes, settled.converged
        )


@storable("Spectrum")
@dataclass(frozen=True)
class CovarianceSpectrum:
    """The rows' mean, their columns' mean variance, and the covariance's top L + 1 eigenpairs."""

    mean: np.ndarray
    variance: float
    values: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, problem: GTMProblem) -> "CovarianceSpectrum":
        table = problem.table
        variance = max(table.spread / table.n_features, LEAST_VARIANCE)
        return cls(table.mean, variance, *table.principal_axes(len(problem.grid.shape) + 1))

    @property
    def critical_temperature(self) -> float:
        """Above this, every centre rests at the mean."""
        return float(self.values[0] / self.variance)

    @property
    def spans(self) -> np.ndarray:
        """One standard deviation along each of the first L axes, (L, D)."""
        return np.asarray(np.sqrt(self.values[:-1, None]) * self.axes[:, :-1].T)

    @property
    def start_temperature(self) -> float:
        """Just below where the map's last axis opens; for a near line, where its first does."""
        first, last = self.values[[0, -2]] / self.variance
        both = min(0.98 * first, 0.9 * last)
        return float(both if both > 1 else max(0.9 * first, 1.0))


def random_sheet(problem: GTMProblem, spectrum: CovarianceSpectrum, seed: int) -> GTMParameters:
    """Draw the Gaussians' weights at random, scaled so that the centres spread as the rows do."""
    grid, rng = problem.grid, np.random.default_rng(seed)
    weights = rng.standard_normal((grid.n_functions, problem.table.n_features))
    present = grid.gram(np.ones(grid.n_nodes)).diagonal() > 0.5  # the rest is padding
    weights *= (present / np.sqrt(grid.stiffness))[:, None]
    centres = grid.expand(weights)
    scale = np.sqrt(spectrum.variance / centres.var(axis=0).mean())
    bias = spectrum.mean - scale * centres.mean(axis=0)
    return GTMParameters(np.vstack([scale * weights, bias]), spectrum.variance)


def plain_em(
    problem: GTMProblem,
    spectrum: CovarianceSpectrum,
    settler: EMSolver,
    start: GTMParameters | None,
) -> AnnealingRun:
    """Run EM at T = 1, from `start` or else from the principal plane."""
    if start is None:
        cells = 3 * spectrum.values[:-1] * (2 / (np.array(problem.grid.shape) - 1)) ** 2
        variance = max(spectrum.values[-1], cells.max() / 2, LEAST_VARIANCE)
        start = plane(problem.grid, spectrum.mean, spectrum.spans, float(variance))
    return AnnealingRun(start).then("em", settler.settle(problem, start, 1.0), problem)


def anneal(
    problem: GTMProblem,
    few: GTMProblem,
    spectrum: CovarianceSpectrum,
    settler: EMSolver,
    cooling: Cooling,
    start: GTMParameters | None,
) -> AnnealingRun:
    """Follow the free energy's minimum from `cooling.start` down to T = 1.

    A hot sheet has little detail, so `few` of the rows shape it. All of them take over at the last
    temperature above 1, while it can still move.

    A given `start` first melts above the first critical temperature. What is left of it is then
    opened along that transition's unstable directions, so the result hardly depends on it.
    """
    hot_few, hot_all = (replace(p, alpha=max(p.alpha, _HOT_ALPHA)) for p in (few, problem))
    looseness = _ADAPTIVE_TOL if cooling.needs_transitions else _FIXED_TOL
    hot_settler = replace(settler, tol=looseness * settler.tol)
    run = AnnealingRun(
        plane(problem.grid, spectrum.mean, _OPENING * spectrum.spans, spectrum.variance)
    )
    if start is not None:
        melter = replace(hot_settler, max_iter=min(settler.max_iter, _COLLAPSE_PASSES))
        hottest = 1.5 * spectrum.critical_temperature
        melted = melter.settle(hot_few, start, hottest, "melt")
        weights = melted.sheet.weights + run.sheet.weights
        weights[-1] -= spectrum.mean
        run = AnnealingRun(start, hottest).then("anneal", melted, few)
        run = replace(run, sheet=GTMParameters(weights, spectrum.variance))
    if cooling.start <= 1:
        log.info("The data has no leading direction, so no transition lies above T = 1.")

    def cool(run: AnnealingRun) -> AnnealingRun:
        if run.temperature <= 1:
            settled = settler.settle(problem, run.sheet, 1.0)
            return replace(run.then("anneal", settled, problem), done=True)
        settled = hot_settler.settle(hot_few, run.sheet, run.temperature)
        transitions, directions = None, run.directions
        if cooling.needs_transitions:
            directions = _first_directions(few, spectrum) if directions is None else directions
            for _ in range(_POWER_ITERATIONS):
                nodes, directions = few.hessian_step(settled.sheet, run.temperature, directions)
            used = nodes.mass > 1
            transitions = Transitions(nodes.temperatures[used], nodes.mass[used])
        following = cooling.after(run.temperature, transitions)
        run = run.then("anneal", settled, few, _POWER_ITERATIONS * cooling.needs_transitions)
        if following <= 1 and few is not problem:
            loose = replace(settler, tol=_HANDOVER_TOL * settler.tol)
            settled = loose.settle(hot_all, run.sheet, run.temperature, "handover")
            run = run.then("anneal", settled, problem)
        return replace(run, temperature=following, directions=directions)

    return settler.checkpoint.iterate("cooling", replace(run, temperature=cooling.start), cool)


def _first_directions(problem: GTMProblem, spectrum: CovarianceSpectrum) -> np.ndarray:
    """Start the power iterations across the sheet, which is where it can buckle."""
    across = spectrum.axes[:, -1] + 0.1 * spectrum.axes[:, :-1].sum(axis=1)
    return np.tile(across / np.linalg.norm(across), (problem.grid.n_nodes, 1))
