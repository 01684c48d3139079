"""Kernel principal component analysis."""

import logging
import math
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from salsa_dr import old_parameters as declare
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.standardizing import Standardize
from salsa_dr.methods.kernel import components as solver
from salsa_dr.methods.kernel.components import KernelComponents
from salsa_dr.methods.kernel.kernel_method import (
    LANDMARKS,
    ChosenLandmarks,
    KernelMethod,
    kernel_parameters,
)
from salsa_dr.methods.kernel.nystrom import Landmarks, feature_map
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, MemorySource, RowSource

log = logging.getLogger(__name__)

_MOST_IN_FLOAT64 = 2_000  # distinct rows
_MOST_TO_FINEST = 8_000  # distinct rows, whose passes cost little
_TOLERANCE = 1e-3  # on residuals; the coordinates come from one more product, and are better
_GUIDES = 512  # landmarks, whose answer the exact search starts from
_MOST_PAIRS = 10**10  # for each worker, in an exact fit


def _require_few_pairs(source: RowSource, executor: Executor) -> None:
    """Forecast a long exact fit, and refuse one that is out of proportion to the workers."""
    n_rows, workers = len(source), executor.n_workers
    pairs = n_rows**2 / 2
    # A fit makes about three passes. These costs are those of docs/kernels.md's benchmark.
    pair_seconds = 8e-9 + (6e-11 * source.shape[1] if source.form == "dense" else 0)
    minutes = pairs * pair_seconds / workers / 60
    forecast = (
        f"Exact kernel PCA of {n_rows:,} rows compares {pairs / 1e9:,.1f} billion pairs in each "
        f"pass, and would take about {minutes:,.0f} min on {workers:,} worker(s)."
    )
    if pairs > _MOST_PAIRS * workers:
        raise InputError(
            f"{forecast} The limit is {_MOST_PAIRS / 1e9:.0f} billion pairs a worker. Give "
            f"n_landmarks (--n-landmarks) a number, such as {LANDMARKS}, or use at least "
            f"{math.ceil(pairs / _MOST_PAIRS):,} workers."
        )
    if minutes > 1:
        log.warning(f"{forecast} A number as n_landmarks (--n-landmarks) would be quicker.")


class KernelPCA(KernelMethod):
    """Principal components in a kernel's feature space (Schölkopf, Smola and Müller).

    The coordinates are the top eigenvectors of the centred kernel matrix, times the roots of their
    eigenvalues. The matrix is not held: a block eigensolver multiplies by it a tile at a time.
    Beyond 50,000 rows, the components of all the rows are found within the span of landmarks.

    Parameters
    ----------
    n_components : int
    kernel : {"auto", "linear", "poly", "rbf", "sigmoid", "tanimoto", "intersection", "precomputed"}
        "auto" is Tanimoto for fingerprints, else the Gaussian, "rbf". With "precomputed", `fit`
        takes a square matrix, and `transform` each new row's kernel with the fitted rows.
    gamma, degree, coef0
        As in `exp(-gamma |x - y|^2)`, `(gamma x.y + coef0)^degree` and `tanh(gamma x.y + coef0)`.
        By default gamma is one over the total variance for "rbf", else over the mean of `|x|^2`.
    n_landmarks : int or "all", optional
    random_state : int, generator or None
    checkpoint : path, optional
        A folder from which an interrupted fit resumes.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.

    Attributes
    ----------
    embedding_ : (n_rows, n_components)
        An axis whose eigenvalue is not positive is zero.
    eigenvalues_ : (n_components,)
        The algebraically largest.
    kernel_, gamma_ : what was used
    n_landmarks_ : the distinct rows that new ones are compared with

    Examples
    --------
    >>> corners = np.array([[0, 0], [3, 0], [0, 4], [3, 4]])
    >>> KernelPCA(kernel="linear").fit(corners).eigenvalues_.round(6).tolist()
    [16.0, 9.0]
    """

    name, most_exact = "kernel-pca", 50_000
    _parameters: ClassVar[dict[str, declare.Parameter]] = {
        "n_components": declare.whole("The map's dimensions.", 1, 1000),
        **kernel_parameters(most_exact),
    }
    _model: KernelComponents

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: str = "auto",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_landmarks: int | str | None = None,
        standardize: Standardize = "auto",
        random_state: Any = 0,
        checkpoint: PathLike | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.standardize = standardize
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _solve(
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint
    ) -> KernelComponents:
        count = self._landmark_count(len(source), np.inf if self.takes_matrix else None)
        if count == len(source) and not self.takes_matrix:
            _require_few_pairs(source, executor)
        what = f"{self.n_components:,} components of {count:,} rows"
        require_memory(500 * self.n_components * count, what, "Ask for fewer.")
        chosen = self._choose(source, executor, count, seed := self._seed(checkpoint))
        if count == len(source):
            found = self._exactly(chosen, source, executor, checkpoint, seed)
        else:
            settings = checkpoint, self.n_components, _TOLERANCE
            found = self._spanned(chosen.landmarks.quick(), source, executor, *settings)
        if not found.eigenvalues[0]:
            raise InputError(
                "The centred kernel has no positive eigenvalue. Give another kernel or gamma; for "
                "a matrix of distances, use ClassicalMDS with metric='precomputed'."
            )
        return found

    def _exactly(
        self,
        chosen: ChosenLandmarks,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
        seed: int,
    ) -> KernelComponents:
        landmarks, points, count = chosen.landmarks, chosen.points, self.n_components
        if points is None:
            with solver.products_of_matrix(source, executor, checkpoint) as times:
                found = solver.exact_components(times, landmarks, np.ones(len(source)), count, 1e-8)
            return replace(found, fitted=None)  # placing gives equal rows equal coordinates
        if len(points) <= _MOST_IN_FLOAT64:
            times = partial(np.matmul, landmarks.square(source, executor))
            found = solver.exact_components(times, landmarks, points.masses, count, 1e-9)
        else:
            landmarks = landmarks.quick()
            start, tol = self._guess(landmarks, points, source, executor, seed)
            with solver.products_of_pairs(landmarks, points.masses, executor, checkpoint) as times:
                found = solver.exact_components(times, landmarks, points.masses, count, tol, start)
        return replace(found, fitted=found.fitted[points.places])  # type: ignore[index]

    def _guess(
        self,
        landmarks: Landmarks,
        points: DistinctRows,
        source: RowSource,
        executor: Executor,
        seed: int,
    ) -> tuple[np.ndarray | None, float]:
        """Return rough coordinates, which save most passes over all pairs, and a tolerance."""
        few = replace(landmarks.reference, rows=points.rows[points.sample(_GUIDES, seed)])
        guides, count = replace(landmarks, reference=few), max(solver.WIDTH, 2 * self.n_components)
        try:
            rough = self._spanned(guides, source, executor, None, count, 0.03)
        except InputError:  # so few rows may all look alike
            return None, solver.FINEST
        guess = placing.gather(executor, rough.expansion.place, MemorySource(points.rows))
        tol = _TOLERANCE if len(points) > _MOST_TO_FINEST else solver.FINEST
        tol = solver.for_each(tol, rough.eigenvalues[: self.n_components])
        return guess["embedding"][:, rough.eigenvalues > 0], tol

    def _spanned(
        self, landmarks: Landmarks, source: RowSource, executor: Executor, *settings: Any
    ) -> KernelComponents:
        features = feature_map(landmarks, square := self._square(landmarks, source, executor))
        return solver.spanned_components(features, square, source, executor, *settings)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        return self._model.expansion.place

    def _fitted(self) -> placing.Results | None:
        return None if self._model.fitted is None else {"embedding": self._model.fitted}

    def _results(self) -> dict[str, Any]:
        return super()._results() | {"eigenvalues_": self._model.eigenvalues}

    def _headlines(self) -> dict[str, Any]:
        return super()._headlines() | {"eigenvalues": self.eigenvalues_.tolist()}
