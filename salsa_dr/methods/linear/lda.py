"""Linear discriminant analysis."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Literal

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.linear.classifier import (
    AxisCount,
    ClassifierModel,
    DiscriminantClassifier,
    Locator,
)
from salsa_dr.methods.linear.discriminants import discriminants
from salsa_dr.methods.linear.principal import scatter_of
from salsa_dr.numerics.projection import Projection
from salsa_dr.parameters import Share
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable


@storable("LDAModel", discriminants="found")
@dataclass(frozen=True)
class LDAModel(ClassifierModel):
    means: np.ndarray


@estimator
class LDA(DiscriminantClassifier[LDAModel]):
    """Fisher's linear discriminant analysis: the axes that best separate labelled classes.

    Each axis maximises the variance between the classes' means over the variance within classes.
    One pass gives the means and the scatter, in memory that grows with the square of the columns.
    Rows without a label are placed, but not fitted.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The number of dimensions of the map, which is at most one fewer than the classes. "auto" is
        2, or 1 for two classes. None ("all" in the command) keeps every axis.
    shrinkage : float, "auto" or None, default=None
        A number s from 0 to 1 replaces the covariance S within classes by `(1 - s) S + s
        mean(diag(S)) I`, and "auto" estimates s. By default s is estimated only where a singular S
        would give a misleading map.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates, `(X - xbar_) @ scalings_[:, :n_components]`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    priors_ : ndarray of shape (n_classes,)
        Each class's share of the labelled rows.
    class_positions_ : ndarray of shape (n_classes, n_components)
        The mean of each class on the map.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of the separation between the classes.
    means_ : ndarray of shape (n_classes, n_features)
        The mean of each class.
    xbar_ : ndarray of shape (n_features,)
        The mean of the labelled rows.
    scalings_ : ndarray of shape (n_features, n_axes)
        All the discriminant axes, as columns.
    shrinkage_ : float
        The shrinkage that was used.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    Notes
    -----
    `transform_details` adds each row's most probable "class" and its "probability". A singular S
    misleads if the rows are few for its rank, or if the classes differ along a direction in which
    none of them varies.

    References
    ----------
    .. [1] R. A. Fisher, "The use of multiple measurements in taxonomic problems", Annals of
       Eugenics 7(2), 1936.
    .. [2] Y. Chen, A. Wiesel, Y. C. Eldar and A. O. Hero, "Shrinkage algorithms for MMSE covariance
       estimation", IEEE Transactions on Signal Processing 58(10), 2010.

    Examples
    --------
    >>> X = np.array([[0, 0], [1, 9], [0, 5], [4, 1], [5, 8], [5, 4]])
    >>> LDA().fit(X, ["a", "a", "a", "b", "b", "b"]).predict([[1, 2], [4, 7]]).tolist()
    ['a', 'b']
    """

    _name = "lda"

    n_components: AxisCount = "auto"
    _: KW_ONLY
    shrinkage: Share | Literal["auto"] | None = None
    standardize: Standardize = "auto"
    checkpoint: PathLike | None = None

    def _solve(  # type: ignore[override]
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint, y: Labels
    ) -> LDAModel:
        self._check_axes(len(y.classes), source.shape[1])
        remedy = "Use KernelLDA with kernel='linear', or reduce the columns with PCA first."
        scatter = checkpoint.remember("scatter", partial(scatter_of, source, executor, y, remedy))
        found = discriminants(scatter, self.shrinkage, one_unit=source.form == "bits")
        return LDAModel(tuple(y.classes.tolist()), found, scatter.means)

    def _locator(self, form: Form, count: int) -> Locator:
        found = self._model.discriminants
        return Projection(found.mean, found.axes[:, :count], form)

    def _projects(self) -> bool:
        return True

    def _set_attributes(self) -> None:
        super()._set_attributes()
        found = self._model.discriminants
        scale = self._standardizer.scale[:, None] if self._standardizer else 1
        self.xbar_ = self._in_data_units(found.mean)
        self.means_ = self._in_data_units(self._model.means)
        self.scalings_ = found.axes * scale
        self.shrinkage_ = found.shrinkage

    def _headlines(self) -> dict[str, object]:
        return super()._headlines() | self._attributes("shrinkage")
