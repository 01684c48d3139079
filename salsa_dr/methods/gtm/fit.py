"""A whole GTM fit: anneal on a sample, then polish on more and more of the rows."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.gtm.annealing import (
    AnnealingRun,
    CovarianceSpectrum,
    anneal,
    plain_em,
    random_sheet,
)
from salsa_dr.methods.gtm.em import EMSolver
from salsa_dr.methods.gtm.grid import Grid
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.methods.gtm.steps import GTMProblem
from salsa_dr.numerics.centered_rows import CenteredRows, centering_for, gather_sample, measure
from salsa_dr.numerics.cooling import Cooling
from salsa_dr.numerics.moments import Moments
from salsa_dr.numerics.stages import _ROWS_PER_NODE, stage_sizes
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.samples import Sample

_FEWEST_HOT = 2_500
_DEAR_ROWS = 4_500_000  # a pass over more must gain more than `tol`, by the root of its rows
_LEAST_ALPHA = 1e-6  # keeps the M-step solvable where nodes are empty


@dataclass(frozen=True)
class GTMSettings:
    """`GTM`'s parameters, with the defaults resolved."""

    grid: Grid
    alpha: float
    cooling: str | None
    cooling_rate: float | None
    random_start: bool
    standardize: bool
    max_iter: int
    tol: float
    seed: int


def hot_size(n_rows: int, n_nodes: int) -> int:
    """Return how many of the annealed rows are used above T = 1."""
    size = max(_ROWS_PER_NODE * n_nodes // 4, n_rows // 4, _FEWEST_HOT)
    return size if 3 * size <= 2 * n_rows else n_rows


def memory_needed(n_features: int, shape: tuple[int, ...], n_functions: int, threads: int) -> int:
    """Return the most bytes that a fit adds to a process, beside its rows. None grows with N."""
    n_nodes = math.prod(shape)
    solving = 8 * (4 * n_functions**2 + 6 * n_nodes * n_features + 12 * n_functions * n_features)
    tiles = 4 * (2 * 128 + 64) * n_nodes + (24 << 20)
    return solving + threads * (tiles + 4 * 4 * n_nodes * n_features)


class GTMFit:
    """One fit. Every stage is checkpointed, and loads its rows only if it has yet to be done."""

    def __init__(
        self, source: RowSource, settings: GTMSettings, executor: Executor, checkpoint: Checkpoint
    ) -> None:
        self.source, self.settings = source, settings
        self.executor, self.checkpoint = executor, checkpoint

    def run(self) -> GTMModel:
        settings, remember = self.settings, self.checkpoint.remember
        sizes = stage_sizes(len(self.source), settings.grid.n_nodes)
        first, *later = sizes if settings.cooling else sizes[-1:]
        known = remember("moments", self._measure_all) if later else None
        run, spectrum, moments = remember("start", partial(self._start, first, known))
        for size in later:
            run = remember(f"polish {size}", partial(self._polish, run, size, moments))
        frame = centering_for(moments, self.source.form, settings.standardize)
        return GTMModel.of(settings.grid, frame, run, spectrum.critical_temperature)

    def _measure_all(self) -> Moments:
        with self.executor.load(self.source, keep=False) as rows:
            return measure(self.executor, rows)

    @contextmanager
    def _problem(self, source: RowSource, moments: Moments | None) -> Iterator[GTMProblem]:
        """Load rows, in the frame that all the rows' `moments` give. None says these are all."""
        grid, n_features = self.settings.grid, source.shape[1]
        entries = min(n_features, 64) if source.form != "dense" else 4 * n_features
        seconds = len(source) * (1e-9 * grid.n_nodes + 1e-11 * grid.n_functions * entries)
        with self.executor.load(source, seconds) as rows:
            if source is self.source and moments is not None:
                own = moments
            else:
                name = f"moments of {len(source)}"
                own = self.checkpoint.remember(name, partial(measure, self.executor, rows))
            frame = centering_for(moments or own, source.form, self.settings.standardize)
            table = CenteredRows(self.executor, rows, frame, own)
            yield GTMProblem(table, grid, max(self.settings.alpha, _LEAST_ALPHA))

    def _start(
        self, size: int, moments: Moments | None
    ) -> tuple[AnnealingRun, CovarianceSpectrum, Moments]:
        settings, remember = self.settings, self.checkpoint.remember
        source = gather_sample(self.executor, self.source, size, settings.seed)
        with (
            self._problem(source, moments) as problem,
            progress.task("Annealing" if settings.cooling else "EM", unit="passes") as task,
        ):
            moments = moments or problem.table.moments
            spectrum = remember("spectrum", partial(CovarianceSpectrum.of, problem))
            settler = EMSolver(settings.tol, settings.max_iter, self.checkpoint, task)
            start = (
                random_sheet(problem, spectrum, settings.seed) if settings.random_start else None
            )
            em = partial(plain_em, problem, spectrum, settler, start)
            if settings.cooling is None:
                run = em()
            else:
                cooling = Cooling(
                    settings.cooling, spectrum.start_temperature, rate=settings.cooling_rate
                )
                few = gather_sample(
                    self.executor, source, hot_size(size, settings.grid.n_nodes), settings.seed
                )
                with nullcontext(problem) if few is source else self._problem(few, moments) as hot:
                    run = anneal(problem, hot, spectrum, settler, cooling, start)
                if start is None:
                    run = _better(problem, run, em())
        return run, spectrum, moments

    def _polish(self, run: AnnealingRun, size: int, moments: Moments) -> AnnealingRun:
        settings, source = self.settings, self.source
        rows = source if size == len(source) else Sample(source, size, settings.seed)
        with (
            self._problem(rows, moments) as problem,
            progress.task("Polishing", unit="passes") as task,
        ):
            tol = settings.tol * math.sqrt(max(1, size / _DEAR_ROWS))
            settler = EMSolver(tol, settings.max_iter, self.checkpoint, task)
            return run.then("polish", settler.settle(problem, run.sheet, 1.0), problem)


def _better(problem: GTMProblem, annealed: AnnealingRun, plain: AnnealingRun) -> AnnealingRun:
    """Annealing nearly always beats plain EM, but not always; keep the likelier."""
    passes = annealed.passes + plain.passes + 2
    if problem.log_likelihood(annealed.sheet) >= problem.log_likelihood(plain.sheet):
        return replace(annealed, passes=passes)
    return replace(plain, history=annealed.history + plain.history, passes=passes)
