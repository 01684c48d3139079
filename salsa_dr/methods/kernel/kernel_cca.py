"""Kernel canonical correlation analysis."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from salsa_dr import old_parameters as declare
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.methods.base import placing, targets
from salsa_dr.methods.base.standardizing import (
    SIGNED_MEASURES,
    Standardize,
    Standardizer,
    should_standardize,
)
from salsa_dr.methods.kernel.kernel_method import (
    ALPHA,
    FEWER_LANDMARKS,
    GAMMA,
    KERNEL,
    KernelMethod,
    kernel_name,
    kernel_parameters,
    ridge_for,
)
from salsa_dr.methods.kernel.nystrom import KernelExpansion
from salsa_dr.methods.linear.discriminants import canonical_axes
from salsa_dr.methods.linear.principal import scatter_of
from salsa_dr.numerics.centered_rows import measure_rows
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable
from salsa_dr.storage.subsets import DerivedRows


@storable("KernelCCAModel")
@dataclass(frozen=True)
class KernelCCAModel:
    """Each view's way to its coordinates, and the second view's width, kind and scaling."""

    correlations: np.ndarray
    expansion: KernelExpansion
    view: KernelExpansion
    view_width: int
    view_features: str
    view_standardizer: Standardizer | None = None


class KernelCCA(KernelMethod):
    """Canonical correlation of two views of the same rows, each in a kernel's feature space.

    Each pair of axes, one for each view, correlates as strongly as it can while being uncorrelated
    with the earlier pairs. A ridge keeps rich kernels from correlating perfectly by chance. `fit`
    takes the second view as `y`: anything that X can be, or "A,B" for columns of X.

    Parameters
    ----------
    n_components : int
    kernel, gamma, degree, coef0, n_landmarks, random_state
        As for `KernelPCA`; but all rows are landmarks only up to 4,000.
    view_kernel, view_gamma : optional
        The second view's. By default they are `kernel` and `gamma`, unless that kernel is
        "tanimoto" or "precomputed" and the view does not suit it.
    alpha : float, optional
        As for `KernelLDA`. Linear kernels give plain CCA.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.
    checkpoint : path, optional
        A folder from which an interrupted fit resumes.

    Attributes
    ----------
    embedding_ : (n_rows, n_components)
        The first view's coordinates, of variance 1. An axis is zero if the views share no more.
    correlations_ : (n_components,)
        Over the fitted rows. Use `score` on other rows to see how much of that is real.
    kernel_, gamma_, n_landmarks_
        As for `KernelPCA`.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> bool(KernelCCA(1).fit(x, x**2).correlations_[0] > 0.99)
    True
    """

    name, most_exact, target = "kernel-cca", 4_000, "view"
    _parameters: ClassVar[dict[str, declare.Parameter]] = {
        "n_components": declare.whole("The map's dimensions.", 1, 1000),
        "alpha": ALPHA,
        **kernel_parameters(most_exact),
        "view_kernel": declare.optional(
            replace(KERNEL, help="The second view's kernel.  [default: --kernel, if it suits]")
        ),
        "view_gamma": replace(GAMMA, help="The second view's gamma.  [default: --gamma]"),
    }
    _model: KernelCCAModel

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: str = "auto",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        view_kernel: str | None = None,
        view_gamma: float | None = None,
        alpha: float | None = None,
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
        self.view_kernel = view_kernel
        self.view_gamma = view_gamma
        self.alpha = alpha
        self.n_landmarks = n_landmarks
        self.standardize = standardize
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _kernel_for(self, view: RowSource) -> tuple[str, float | None]:
        if self.view_kernel is not None:
            return self.view_kernel, self.view_gamma
        suits = {"tanimoto": view.form == "bits", "precomputed": len(view) == view.shape[1]}
        return self.kernel if suits.get(
            self.kernel, True
        ) else "auto", self.view_gamma or self.gamma

    def _solve(  # type: ignore[override]
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint, y: RowSource
    ) -> KernelCCAModel:
        count, seed = self._landmark_count(len(source)), self._seed(checkpoint)
        landmarks = self._choose(source, executor, count, seed).landmarks
        ours = self._features(landmarks, source, executor)
        view_kernel, view_gamma = self._kernel_for(y)
        view_features, standardizer = json.dumps(y.features), None
        try:
            # One choice serves both views, so True passes over a view that cannot be scaled.
            name = kernel_name(view_kernel, y)
            if name in SIGNED_MEASURES and should_standardize(self.standardize, y, executor):
                standardizer = Standardizer.of(measure_rows(y, executor), y.form)
                y = standardizer.rows(y)
            landmarks = self._choose(y, executor, count, seed, (name, view_gamma)).landmarks
            theirs = self._features(landmarks, y, executor)
        except InputError as error:
            raise InputError(f"In the second view: {error}") from None
        split = len(ours.offset)
        both = DerivedRows(
            [(source, ours.in_bulk), (y, theirs.in_bulk)], split + len(theirs.offset)
        )
        measure = partial(scatter_of, both, executor, remedy=FEWER_LANDMARKS)
        scatter = checkpoint.remember("scatter", measure)
        ridges = [
            ridge_for(self.alpha, features, len(source), part.sum())
            for features, part in zip(
                (ours, theirs), np.split(scatter.matrix.diagonal(), [split]), strict=True
            )
        ]
        correlations, left, right = canonical_axes(scatter, split, ridges, self.n_components)
        ours, theirs = (
            ours.then(scatter.mean[:split], left),
            theirs.then(scatter.mean[split:], right),
        )
        return KernelCCAModel(correlations, ours, theirs, y.shape[1], view_features, standardizer)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        return self._model.expansion.place

    def _holds_rows(self) -> bool:
        return super()._holds_rows() or self._model.view.landmarks.reference.rows is not None

    def transform(self, X: Any, y: Any = None) -> Any:
        """Return the coordinates of rows of the first view; with `y`, those of both views."""
        points = super().transform(X)
        return points if y is None else (points, self.transform_view(y))

    def transform_view(self, y: Any) -> np.ndarray:
        """Return the coordinates of rows of the second view, on the same map."""
        check_is_fitted(self)
        model = self._model

        def run() -> np.ndarray:
            rows = open_rows(targets.as_matrix(y), like=json.loads(model.view_features))
            if rows.shape[1] != model.view_width:
                raise InputError(
                    f"y has {rows.shape[1]:,} columns, but the second view had "
                    f"{model.view_width:,}. Give the columns it was fitted on."
                )
            if model.view_standardizer:
                rows = model.view_standardizer.rows(rows)
            return placing.gather(executor, model.view.place, rows)["embedding"]

        with current_executor(y) as executor:
            return executor.lead(run)

    def score(self, X: Any, y: Any) -> float:
        """Return the mean correlation between the two views' coordinates of these rows."""
        used = self.correlations_ != 0
        ours, theirs = self.transform(X)[:, used], self.transform_view(y)[:, used]
        if len(ours) != len(theirs):
            raise InputError(f"X has {len(ours):,} rows and y {len(theirs):,}. Give the same rows.")
        ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
        sizes = np.linalg.norm(ours, axis=0) * np.linalg.norm(theirs, axis=0)
        return float(np.mean((ours * theirs).sum(axis=0) / sizes))

    def _results(self) -> dict[str, Any]:
        return super()._results() | {"correlations_": self._model.correlations}

    def _headlines(self) -> dict[str, Any]:
        own: dict[str, Any] = {"view_kernel": self._model.view.landmarks.kernel.name}
        if self._model.view_standardizer:
            own["view_standardized"] = True
        return super()._headlines() | own | {"correlations": self.correlations_.tolist()}
