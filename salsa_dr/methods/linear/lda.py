"""Linear discriminant analysis."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from salsa_dr import old_parameters as declare
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.standardizing import Standardize
from salsa_dr.methods.linear.classifier import N_COMPONENTS, DiscriminantClassifier, Locator
from salsa_dr.methods.linear.discriminants import Discriminants, discriminants
from salsa_dr.methods.linear.principal import scatter_of
from salsa_dr.numerics.projection import Projection
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable

_AMOUNT = declare.number(
    "How far to shrink the scatter within classes, from 0 to 1, or auto to estimate it.  "
    "[default: none, unless the scatter is singular]",
    "from 0 to 1, 'auto' or None",
    lambda amount: 0 <= amount <= 1,
    optional=True,
)


@storable("LDAModel")
@dataclass(frozen=True)
class LDAModel:
    classes: tuple[Any, ...]
    means: np.ndarray
    found: Discriminants


class LDA(DiscriminantClassifier):
    """Fisher's linear discriminant analysis: the axes that best separate labelled classes.

    Each axis maximises the variance between the classes' means over the variance within classes.
    One pass gives the means and the scatter, in memory that grows with the square of the columns.
    Rows without a label are placed, but not fitted.

    Parameters
    ----------
    n_components : int, "auto" or None
        At most one fewer than the classes. "auto" is 2, or 1 for two classes; None is all.
    shrinkage : float, "auto" or None
        A number s replaces the covariance within classes by `(1 - s) S + s mean(diag(S)) I`.
        "auto" estimates s. None does so only if S is singular, and either the rows are
        few for its rank or the classes differ along a direction in which none varies.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.
    checkpoint : path, optional
        A folder from which an interrupted fit resumes.

    Attributes
    ----------
    embedding_ : (n_rows, n_components)
        It is `(X - xbar_) @ scalings_[:, :n_components]`.
    classes_, priors_ : (n_classes,)
    means_ : (n_classes, n_features)
    class_positions_ : (n_classes, n_components)
    explained_variance_ratio_ : (n_components,)
        Each axis's share of the separation.
    shrinkage_ : float

    Examples
    --------
    >>> X = np.array([[0, 0], [1, 9], [0, 5], [4, 1], [5, 8], [5, 4]])
    >>> LDA().fit(X, ["a", "a", "a", "b", "b", "b"]).predict([[1, 2], [4, 7]]).tolist()
    ['a', 'b']
    """

    name = "lda"
    _parameters: ClassVar[dict[str, declare.Parameter]] = {
        "n_components": N_COMPONENTS,
        "shrinkage": replace(
            _AMOUNT,
            accepts=lambda value: str(value) == "auto" or _AMOUNT.accepts(value),
            parse=lambda text: text if text == "auto" else float(text),
        ),
        "standardize": declare.STANDARDIZE,
    }
    _model: LDAModel

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        shrinkage: float | str | None = None,
        standardize: Standardize = "auto",
        checkpoint: PathLike | None = None,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.standardize = standardize
        self.checkpoint = checkpoint

    def _solve(  # type: ignore[override]
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint, y: Labels
    ) -> LDAModel:
        self._check_axes(len(y.classes), source.shape[1])
        remedy = "Use KernelLDA with kernel='linear', or reduce the columns with PCA first."
        scatter = checkpoint.remember("scatter", partial(scatter_of, source, executor, y, remedy))
        found = discriminants(scatter, self.shrinkage, one_unit=source.form == "bits")
        return LDAModel(tuple(y.classes.tolist()), scatter.means, found)

    def _locator(self, form: Form, count: int) -> Locator:
        return Projection(self._model.found.mean, self._model.found.axes[:, :count], form)

    def _projects(self) -> bool:
        return True

    def _results(self) -> dict[str, Any]:
        found = self._model.found
        scale = self._standardizer.scale[:, None] if self._standardizer else 1
        return super()._results() | {
            "xbar_": self._in_data_units(found.mean),
            "means_": self._in_data_units(self._model.means),
            "scalings_": found.axes * scale,
            "shrinkage_": found.shrinkage,
        }

    def _headlines(self) -> dict[str, Any]:
        return super()._headlines() | {"shrinkage": self.shrinkage_}
