"""Kernel canonical correlation analysis."""

import json
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing, targets
from salsa_dr.methods.base.declaration import Dimensions, LandmarkCount, Standardize, estimator
from salsa_dr.methods.base.standardizing import Standardizer, should_standardize
from salsa_dr.methods.kernel.kernel_method import KernelMethod, KernelName, kernel_name, ridge_for
from salsa_dr.methods.kernel.nystrom import (
    FEWER_LANDMARKS,
    KernelExpansion,
    KernelModel,
    feature_map,
)
from salsa_dr.methods.linear.discriminants import canonical_axes
from salsa_dr.methods.linear.principal import scatter_of
from salsa_dr.metrics.metrics import SIGNED_MEASURES
from salsa_dr.numerics.centered_rows import measure_rows
from salsa_dr.numerics.eigen import peak_signs
from salsa_dr.parameters import NonNegative, Positive, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.serialization import storable
from salsa_dr.storage.subsets import DerivedRows


@storable("KernelCCAModel")
@dataclass(frozen=True)
class KernelCCAModel(KernelModel):
    """The expansion of each view, and the second view's width, features (as JSON) and scaling."""

    correlations: np.ndarray
    view: KernelExpansion
    view_width: int
    view_features: str
    view_standardizer: Standardizer | None = None


@estimator
class KernelCCA(KernelMethod[KernelCCAModel]):
    """Canonical correlation of two views of the same rows, each in a kernel's feature space.

    Each pair of axes, one for each view, correlates as strongly as it can while being uncorrelated
    with the earlier pairs. A ridge keeps rich kernels from correlating perfectly by chance. `fit`
    takes the second view as `y`: anything that X can be, or "A,B" for columns of X.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map.
    kernel : str, default="auto"
        The similarity of two rows: "linear", "poly", "rbf", "sigmoid", "tanimoto" or
        "intersection". "auto" is Tanimoto for fingerprints, and otherwise the Gaussian kernel,
        "rbf". With "precomputed" the input is a square kernel matrix, and new rows are given by
        their kernel with the fitted rows.
    gamma : float, default=None
        The scale in the kernels rbf, `exp(-gamma |x - y|^2)`, poly, `(gamma x.y + coef0)^degree`,
        and sigmoid, `tanh(gamma x.y + coef0)`. By default it is one over the total variance for
        rbf, and one over the mean of `|x|^2` for the others.
    degree : int, default=3
        The power in the poly kernel.
    coef0 : float, default=1.0
        The constant in the poly and sigmoid kernels.
    view_kernel : str, default=None
        The kernel of the second view. By default it is `kernel`, unless that is "tanimoto" or
        "precomputed" and does not suit the view.
    view_gamma : float, default=None
        The scale of the second view's kernel. By default it is `gamma`, unless `view_kernel` is
        given.
    alpha : float, default=None
        The ridge, in units of a row's variance in feature space. Higher is smoother. By default it
        is 1; but for a linear kernel with at least two rows a dimension it is 0, which gives plain
        CCA.
    n_landmarks : int or "all", default=None
        Work in the span of this many rows (Nystrom's method), or of "all" to be exact. By default
        all rows are used up to 4,000 of them, and 2,000 beyond that.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the sample of landmarks.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The coordinates of the first view, each of variance 1. An axis is zero if the views have no
        more in common.
    correlations_ : ndarray of shape (n_components,)
        The correlation of the two views along each axis, over the fitted rows. Use `score` on other
        rows to see how much of it is real.
    kernel_ : str
        The name of the kernel that was used.
    gamma_ : float or None
        The scale that was used, if the kernel has one.
    n_landmarks_ : int
        The number of distinct rows that a new row is compared with.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    References
    ----------
    .. [1] H. Hotelling, "Relations between two sets of variates", Biometrika 28(3/4), 1936.
    .. [2] D. R. Hardoon, S. Szedmak and J. Shawe-Taylor, "Canonical correlation analysis: an
       overview with application to learning methods", Neural Computation 16(12), 2004.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> bool(KernelCCA(1).fit(x, x**2).correlations_[0] > 0.99)
    True
    """

    _name = "kernel-cca"
    _most_exact = 4_000
    _target = "view"

    n_components: Dimensions = 2
    _: KW_ONLY
    view_kernel: KernelName | None = None
    view_gamma: Positive | None = None
    alpha: NonNegative | None = None
    n_landmarks: LandmarkCount = None
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _kernel_for(self, view: RowSource) -> tuple[str, float | None]:
        """Return the second view's kernel and gamma."""
        if self.view_kernel is not None:
            return self.view_kernel, self.view_gamma
        suits = {"tanimoto": view.form == "bits", "precomputed": len(view) == view.shape[1]}
        kernel = self.kernel if suits.get(self.kernel, True) else "auto"
        return kernel, self.view_gamma or self.gamma

    def _solve(  # type: ignore[override]
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint, y: RowSource
    ) -> KernelCCAModel:
        count = self._landmark_count(source, self.n_landmarks)
        seed = self._seed(checkpoint)

        def features_of(
            view: RowSource, kernel: str, gamma: float | None
        ) -> tuple[KernelExpansion, np.ndarray]:
            landmarks, _ = self._draw_landmarks(view, executor, count, seed, kernel, gamma)
            square = landmarks.square(view, executor)
            return feature_map(landmarks, square), square

        first, centered_kernel = features_of(source, self.kernel, self.gamma)
        view_kernel, view_gamma = self._kernel_for(y)
        view_features = json.dumps(y.features)
        standardizer = None
        try:
            # One choice serves both views, so True passes over a view that cannot be scaled.
            name = kernel_name(view_kernel, y)
            if name in SIGNED_MEASURES and should_standardize(self.standardize, y, executor):
                standardizer = Standardizer.of(measure_rows(y, executor), y.form)
                y = standardizer.rows(y)
            second = features_of(y, name, view_gamma)[0]
        except InputError as error:
            raise InputError(f"In the second view: {error}") from None
        split = len(first.offset)
        views = [(source, first.in_bulk), (y, second.in_bulk)]
        both = DerivedRows(views, split + len(second.offset))
        measure = partial(scatter_of, both, executor, remedy=FEWER_LANDMARKS)
        scatter = checkpoint.remember("scatter", measure)
        variances = scatter.matrix.diagonal()
        ridges = (
            ridge_for(self.alpha, first, len(source), variances[:split].sum()),
            ridge_for(self.alpha, second, len(source), variances[split:].sum()),
        )
        correlations, left, right = canonical_axes(scatter, split, ridges, self.n_components)
        # The features' basis depends on rounding, so the landmarks' coordinates choose the signs.
        signs = peak_signs(centered_kernel @ (first.weights @ left))
        return KernelCCAModel(
            expansion=first.projected(scatter.mean[:split], left * signs),
            correlations=correlations,
            view=second.projected(scatter.mean[split:], right * signs),
            view_width=y.shape[1],
            view_features=view_features,
            view_standardizer=standardizer,
        )

    def _holds_rows(self) -> bool:
        return super()._holds_rows() or self._model.view.landmarks.reference.rows is not None

    def transform(self, X: RowsLike, y: RowsLike | None = None) -> Any:
        """Place rows of the first view on the map, or rows of both views.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.
        y : array-like, data frame, dataset or path, default=None
            The same rows in the second view.

        Returns
        -------
        coordinates : ndarray of shape (n_rows, n_components), or a pair of them
            Those of the first view; or with `y`, those of each view.
        """
        points = super().transform(X)
        return points if y is None else (points, self.transform_view(y))

    def transform_view(self, y: RowsLike) -> np.ndarray:
        """Place rows of the second view on the same map.

        Parameters
        ----------
        y : array-like, data frame, dataset or path
            Rows with the features of the second view.

        Returns
        -------
        coordinates : ndarray of shape (n_rows, n_components)
            The rows' coordinates.
        """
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

    def score(self, X: RowsLike, y: RowsLike) -> float:
        """Return how well the two views' coordinates of these rows agree.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.
        y : array-like, data frame, dataset or path
            The same rows in the second view.

        Returns
        -------
        score : float
            Their mean correlation, over the axes that are not zero.
        """
        used = self.correlations_ != 0
        first, second = self.transform(X)[:, used], self.transform_view(y)[:, used]
        if len(first) != len(second):
            raise InputError(
                f"X has {len(first):,} rows and y {len(second):,}. Give the same rows."
            )
        first, second = first - first.mean(axis=0), second - second.mean(axis=0)
        sizes = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
        return float(np.mean((first * second).sum(axis=0) / sizes))

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.correlations_ = self._model.correlations

    def _headlines(self) -> dict[str, object]:
        own: dict[str, object] = {"view_kernel": self._model.view.landmarks.kernel.name}
        if self._model.view_standardizer:
            own["view_standardized"] = True
        return super()._headlines() | own | self._attributes("correlations")
