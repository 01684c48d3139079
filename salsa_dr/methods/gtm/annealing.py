"""Deterministic annealing of a GTM, and plain EM, on rows that the workers hold.

Adaptive cooling finds every node's critical temperature by power iterations on its block of the
Hessian. They start from the last temperature's directions, and no block is formed. Nodes are not
moved along their unstable directions, because that gains nothing measurable.
"""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from salsa_dr.methods.gtm.em import LEAST_VARIANCE, EMSolver, EMState, GTMProblem
from salsa_dr.methods.gtm.model import GTMParameters, HistoryEntry, flat_parameters
from salsa_dr.numerics.cooling import Cooling, Transitions
from salsa_dr.storage.serialization import storable

log = logging.getLogger(__name__)

# The first map spans this share of the data's spread. One that starts collapsed folds as it grows.
_OPENING = 0.3
_HOT_ALPHA = 1.0  # the least prior above T = 1, since a stiffer map unfolds more smoothly
# Above T = 1, `tol` is multiplied by these. Adaptive cooling makes few stops, and lingers at each.
_FIXED_TOL, _ADAPTIVE_TOL = 0.7, 0.15
_HANDOVER_TOL = 2.0  # and by this when all the rows take over from the few
_POWER_ITERATIONS = 2
_MELTING_PASSES = 20


@storable("Run", parameters="sheet")
@dataclass(frozen=True)
class AnnealingRun:
    """Parameters at a temperature, and the history of how they were reached."""

    parameters: GTMParameters
    temperature: float = 1.0
    history: tuple[HistoryEntry, ...] = ()
    passes: int = 0
    converged: bool = False
    directions: np.ndarray | None = None  # along which each node is least stable
    done: bool = False

    def continued(
        self, stage: str, em: EMState, problem: GTMProblem, extra_passes: int = 0
    ) -> "AnnealingRun":
        """Return this run, continued by what EM found at its temperature."""
        passes = em.passes + extra_passes
        variance = em.parameters.noise_variance
        entry = stage, self.temperature, em.free_energy, variance, passes, problem.rows.n_rows
        return AnnealingRun(
            em.parameters,
            self.temperature,
            history=(*self.history, entry),
            passes=self.passes + passes,
            converged=em.converged,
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
    def of(cls, problem: GTMProblem) -> Self:
        rows = problem.rows
        variance = max(rows.spread / rows.n_features, LEAST_VARIANCE)
        return cls(rows.mean, variance, *rows.principal_axes(len(problem.grid.shape) + 1))

    @property
    def critical_temperature(self) -> float:
        """The temperature above which every centre rests at the mean."""
        return float(self.values[0] / self.variance)

    @property
    def spans(self) -> np.ndarray:
        """One standard deviation along each of the first L axes, of shape (L, n_features)."""
        return np.sqrt(self.values[:-1, None]) * self.axes[:, :-1].T

    @property
    def start_temperature(self) -> float:
        """Just below where the map's last axis opens; for nearly a line, where its first does."""
        first, last = self.values[[0, -2]] / self.variance
        both = min(0.98 * first, 0.9 * last)
        return float(both if both > 1 else max(0.9 * first, 1.0))


def random_parameters(
    problem: GTMProblem, spectrum: CovarianceSpectrum, seed: int
) -> GTMParameters:
    """Draw the weights at random, scaled so that the centres spread as the rows do."""
    grid = problem.grid
    weights = np.random.default_rng(seed).standard_normal((grid.n_functions, len(spectrum.mean)))
    present = grid.gram(np.ones(grid.n_nodes)).diagonal() > 0.5  # the other functions are padding
    weights *= (present / np.sqrt(grid.stiffness))[:, None]
    centers = grid.expand(weights)
    scale = np.sqrt(spectrum.variance / centers.var(axis=0).mean())
    bias = spectrum.mean - scale * centers.mean(axis=0)
    return GTMParameters(np.vstack([scale * weights, bias]), spectrum.variance)


def plain_em(
    problem: GTMProblem, spectrum: CovarianceSpectrum, solver: EMSolver, start: GTMParameters | None
) -> AnnealingRun:
    """Run EM at T = 1, from `start` or else from the principal plane."""
    if start is None:
        # Bishop's start: the noise covers both the variance off the plane and the grid's cells.
        cells = 3 * spectrum.values[:-1] * (2 / (np.array(problem.grid.shape) - 1)) ** 2
        variance = max(spectrum.values[-1], cells.max() / 2, LEAST_VARIANCE)
        start = flat_parameters(problem.grid, spectrum.mean, spectrum.spans, float(variance))
    return AnnealingRun(start).continued("em", solver.solve(problem, start, 1.0), problem)


def anneal(
    problem: GTMProblem,
    few: GTMProblem,
    spectrum: CovarianceSpectrum,
    solver: EMSolver,
    cooling: Cooling,
    start: GTMParameters | None,
) -> AnnealingRun:
    """Follow the minimum of the free energy from `cooling.start` down to T = 1.

    A hot map has little detail, so a `few` of the rows are enough to shape it. All the rows take
    over at the last temperature above 1, while the map can still move.

    A given `start` first melts above the first critical temperature. What is left of it is then
    opened along that transition's unstable directions, so the result hardly depends on it.
    """
    hot_few, hot_all = (replace(one, alpha=max(one.alpha, _HOT_ALPHA)) for one in (few, problem))
    looseness = _ADAPTIVE_TOL if cooling.needs_transitions else _FIXED_TOL
    hot_solver = replace(solver, tol=looseness * solver.tol)
    spans = _OPENING * spectrum.spans
    run = AnnealingRun(flat_parameters(problem.grid, spectrum.mean, spans, spectrum.variance))
    if start is not None:
        melter = replace(hot_solver, max_iter=min(solver.max_iter, _MELTING_PASSES))
        hottest = 1.5 * spectrum.critical_temperature
        melted = melter.solve(hot_few, start, hottest, name="melt")
        weights = melted.parameters.weights + run.parameters.weights
        weights[-1] -= spectrum.mean
        run = AnnealingRun(start, hottest).continued("anneal", melted, few)
        run = replace(run, parameters=GTMParameters(weights, spectrum.variance))
    if cooling.start <= 1:
        log.info("The data has no leading direction, so no transition lies above T = 1.")

    def cool(run: AnnealingRun) -> AnnealingRun:
        """Run EM at this temperature, and choose the next from the nodes' critical ones."""
        if run.temperature <= 1:
            em = solver.solve(problem, run.parameters, 1.0)
            return replace(run.continued("anneal", em, problem), done=True)
        em = hot_solver.solve(hot_few, run.parameters, run.temperature)
        transitions = None
        directions = run.directions
        if cooling.needs_transitions:
            directions = _first_directions(few, spectrum) if directions is None else directions
            for _ in range(_POWER_ITERATIONS):
                nodes, directions = few.hessian_step(em.parameters, run.temperature, directions)
            used = nodes.mass > 1
            transitions = Transitions(nodes.temperatures[used], nodes.mass[used])
        following = cooling.after(run.temperature, transitions)
        run = run.continued("anneal", em, few, _POWER_ITERATIONS if transitions else 0)
        if following <= 1 and few is not problem:
            loose = replace(solver, tol=_HANDOVER_TOL * solver.tol)
            em = loose.solve(hot_all, run.parameters, run.temperature, name="handover")
            run = run.continued("anneal", em, problem)
        return replace(run, temperature=following, directions=directions)

    return solver.checkpoint.iterate("cooling", replace(run, temperature=cooling.start), cool)


def _first_directions(problem: GTMProblem, spectrum: CovarianceSpectrum) -> np.ndarray:
    """Start the power iterations across the map's plane, which is where it can buckle."""
    across = spectrum.axes[:, -1] + 0.1 * spectrum.axes[:, :-1].sum(axis=1)
    return np.tile(across / np.linalg.norm(across), (problem.grid.n_nodes, 1))


def likelier(problem: GTMProblem, annealed: AnnealingRun, plain: AnnealingRun) -> AnnealingRun:
    """Return the run with the higher likelihood. Annealing nearly always wins, but not always."""
    passes = annealed.passes + plain.passes + 2
    if problem.log_likelihood(annealed.parameters) >= problem.log_likelihood(plain.parameters):
        return replace(annealed, passes=passes)
    return replace(plain, history=annealed.history + plain.history, passes=passes)
