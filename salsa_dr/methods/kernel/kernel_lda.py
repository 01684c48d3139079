"""Kernel discriminant analysis."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from salsa_dr import old_parameters as declare
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.standardizing import Standardize
from salsa_dr.methods.kernel.kernel_method import (
    ALPHA,
    FEWER_LANDMARKS,
    KernelMethod,
    kernel_parameters,
    ridge_for,
)
from salsa_dr.methods.kernel.nystrom import KernelExpansion
from salsa_dr.methods.linear.classifier import N_COMPONENTS, DiscriminantClassifier, Locator
from salsa_dr.methods.linear.discriminants import Discriminants, discriminants
from salsa_dr.methods.linear.principal import scatter_of
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable
from salsa_dr.storage.subsets import DerivedRows


@storable("KernelLDAModel")
@dataclass(frozen=True)
class KernelLDAModel:
    classes: tuple[Any, ...]
    expansion: KernelExpansion
    found: Discriminants


class KernelLDA(DiscriminantClassifier, KernelMethod):
    """Fisher's discriminants in a kernel's feature space.

    It is `LDA` of the rows' coordinates in that space, with a ridge on the scatter within classes.
    The space is spanned by all the rows up to 4,000 of them, and beyond that by landmarks.

    Parameters
    ----------
    n_components : int, "auto" or None
        As for `LDA`.
    alpha : float, optional
        The ridge, in units of a row's variance in feature space. By default it is 1; for a linear
        kernel with at least two rows a dimension it is 0, which gives `LDA`.
    kernel, gamma, degree, coef0, n_landmarks, random_state
        As for `KernelPCA`.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.
    checkpoint : path, optional
        A folder from which an interrupted fit resumes.

    Attributes
    ----------
    embedding_, classes_, priors_, class_positions_, explained_variance_ratio_
        As for `LDA`.
    kernel_, gamma_, n_landmarks_
        As for `KernelPCA`.

    Examples
    --------
    >>> X = np.array([[-3], [-2], [-0.5], [0.5], [2], [3]])
    >>> model = KernelLDA().fit(X, ["out", "out", "in", "in", "out", "out"])
    >>> model.predict([[-2.5], [0], [2.5]]).tolist()
    ['out', 'in', 'out']
    """

    name, most_exact = "kernel-lda", 4_000
    _parameters: ClassVar[dict[str, declare.Parameter]] = {
        "n_components": N_COMPONENTS,
        "alpha": ALPHA,
        **kernel_parameters(most_exact),
    }
    _model: KernelLDAModel

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        kernel: str = "auto",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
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
        self.alpha = alpha
        self.n_landmarks = n_landmarks
        self.standardize = standardize
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _solve(  # type: ignore[override]
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint, y: Labels
    ) -> KernelLDAModel:
        self._check_axes(len(y.classes))
        count, seed = self._landmark_count(len(source)), self._seed(checkpoint)
        landmarks = self._choose(source, executor, count, seed).landmarks
        features = self._features(landmarks, source, executor)
        mapped = DerivedRows([(source, features.in_bulk)], len(features.offset))
        measure = partial(scatter_of, mapped, executor, y, FEWER_LANDMARKS)
        scatter = checkpoint.remember("scatter", measure)
        between = scatter.counts @ np.square(scatter.means - scatter.mean).sum(axis=1)
        ridge = ridge_for(self.alpha, features, scatter.count, scatter.matrix.trace() + between)
        found = discriminants(scatter, None, True, ridge).padded(len(y.classes) - 1)
        expansion = features.then(found.mean, found.axes)
        return KernelLDAModel(tuple(y.classes.tolist()), expansion, found)

    def _locator(self, form: Form, count: int) -> Locator:
        return self._model.expansion.first(count)

    def _results(self) -> dict[str, Any]:
        return DiscriminantClassifier._results(self) | KernelMethod._results(self)

    def _headlines(self) -> dict[str, Any]:
        return KernelMethod._headlines(self) | DiscriminantClassifier._headlines(self)
