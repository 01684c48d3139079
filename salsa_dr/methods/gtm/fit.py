"""A whole GTM fit: anneal on a sample, then polish on more and more of the rows.

Rows are centred and scaled to a mean variance of 1, so the map does not depend on their unit.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.gtm.annealing import (
    AnnealingRun,
    CovarianceSpectrum,
    anneal,
    likelier,
    plain_em,
    random_parameters,
)
from salsa_dr.methods.gtm.em import EMSolver, GTMProblem
from salsa_dr.methods.gtm.grid import Grid
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.numerics.centered_rows import CenteredRows, centering_for, gather_sample, measure
from salsa_dr.numerics.cooling import Cooling
from salsa_dr.numerics.moments import Moments
from salsa_dr.numerics.stages import stage_sizes
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.samples import Sample

_FEWEST_HOT_ROWS = 2_500
_HOT_ROWS_PER_NODE = 5
_DEAR_ROWS = 4_500_000  # for a pass over more rows, `tol` grows with the root of their number
_LEAST_ALPHA = 1e-6  # it keeps the M-step solvable where nodes are empty


def memory_needed(n_features: int, shape: tuple[int, ...], n_functions: int, threads: int) -> int:
    """Return the most bytes that a fit adds to a process, beside its rows. None grows with N."""
    n_nodes = math.prod(shape)
    solving = 8 * (4 * n_functions**2 + 6 * n_nodes * n_features + 12 * n_functions * n_features)
    tiles = 4 * (2 * 128 + 64) * n_nodes + (24 << 20)
    return solving + threads * (tiles + 4 * 4 * n_nodes * n_features)


@dataclass(frozen=True)
class GTMFit:
    """One fit. Every stage is checkpointed, and loads its rows only if it has yet to be done."""

    source: RowSource
    grid: Grid
    executor: Executor
    checkpoint: Checkpoint
    alpha: float
    cooling: str | None
    cooling_rate: float | None
    random_start: bool
    standardize: bool
    max_iter: int
    tol: float
    seed: int

    def run(self) -> GTMModel:
        """Anneal on a sample, polish on ever larger ones, and end with all the rows."""
        remember = self.checkpoint.remember
        sizes = stage_sizes(len(self.source), self.grid.n_nodes)
        first, *later = sizes if self.cooling else sizes[-1:]
        known = remember("moments", self._measure_all) if later else None
        run, spectrum, moments = remember("start", partial(self._anneal, first, known))
        for size in later:
            run = remember(f"polish {size}", partial(self._polish, run, size, moments))

        # The model measures rows from the bias, which then drops out of its parameters.
        centering = centering_for(moments, self.source.form, self.standardize)
        weights = run.parameters.weights.copy()
        origin = centering.mean + weights[-1] / centering.scale
        weights[-1] = 0
        return GTMModel(
            self.grid,
            origin,
            centering.scale,
            parameters=replace(run.parameters, weights=weights),
            critical_temperature=spectrum.critical_temperature,
            history=run.history,
            passes=run.passes,
            converged=run.converged,
            percentiles=np.zeros(1),
        )

    def _anneal(
        self, size: int, moments: Moments | None
    ) -> tuple[AnnealingRun, CovarianceSpectrum, Moments]:
        """Anneal on `size` of the rows; or without `cooling`, run plain EM on them."""
        sample = gather_sample(self.executor, self.source, size, self.seed)
        with (
            self._problem(sample, moments) as problem,
            progress.task("Annealing" if self.cooling else "EM", unit="passes") as task,
        ):
            moments = moments or problem.rows.moments
            spectrum = self.checkpoint.remember("spectrum", partial(CovarianceSpectrum.of, problem))
            solver = EMSolver(self.tol, self.max_iter, self.checkpoint, task)
            start = random_parameters(problem, spectrum, self.seed) if self.random_start else None
            if self.cooling is None:
                return plain_em(problem, spectrum, solver, start), spectrum, moments

            cooling = Cooling(self.cooling, spectrum.start_temperature, rate=self.cooling_rate)
            few = gather_sample(self.executor, sample, self._hot_size(size), self.seed)
            with nullcontext(problem) if few is sample else self._problem(few, moments) as hot:
                run = anneal(problem, hot, spectrum, solver, cooling=cooling, start=start)
            if start is None:
                run = likelier(problem, run, plain_em(problem, spectrum, solver, start))
        return run, spectrum, moments

    def _polish(self, run: AnnealingRun, size: int, moments: Moments) -> AnnealingRun:
        """Continue with EM at T = 1 on `size` of the rows."""
        source = self.source
        sample = source if size == len(source) else Sample(source, size, self.seed)
        with (
            self._problem(sample, moments) as problem,
            progress.task("Polishing", unit="passes") as task,
        ):
            tol = self.tol * math.sqrt(max(1, size / _DEAR_ROWS))
            solver = EMSolver(tol, self.max_iter, self.checkpoint, task)
            return run.continued("polish", solver.solve(problem, run.parameters, 1.0), problem)

    def _hot_size(self, n_rows: int) -> int:
        """Return how many of the annealed rows are used above T = 1."""
        size = max(_HOT_ROWS_PER_NODE * self.grid.n_nodes, n_rows // 4, _FEWEST_HOT_ROWS)
        return size if 3 * size <= 2 * n_rows else n_rows

    def _measure_all(self) -> Moments:
        with self.executor.load(self.source, keep=False) as rows:
            return measure(self.executor, rows)

    @contextmanager
    def _problem(self, sample: RowSource, moments: Moments | None) -> Iterator[GTMProblem]:
        """Load a sample, scaled by the `moments` of all the rows. Without them, it is all."""
        grid, n_features = self.grid, sample.shape[1]
        entries = min(n_features, 64) if sample.form != "dense" else 4 * n_features
        seconds = len(sample) * (1e-9 * grid.n_nodes + 1e-11 * grid.n_functions * entries)
        weight_bytes = 4 * grid.n_functions * n_features
        with self.executor.load(sample, seconds, message_bytes=weight_bytes) as loaded:
            if sample is self.source and moments is not None:
                own = moments
            else:
                name = f"moments of {len(sample)}"
                own = self.checkpoint.remember(name, partial(measure, self.executor, loaded))
            centering = centering_for(moments or own, sample.form, self.standardize)
            rows = CenteredRows(self.executor, loaded, centering, own)
            yield GTMProblem(rows, grid, max(self.alpha, _LEAST_ALPHA))
