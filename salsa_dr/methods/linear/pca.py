"""Principal component analysis."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Annotated, TypeAlias

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import all_rows_equal, require_two_rows
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.base.mixins import IncrementalMixin, InvertibleMixin, Restorer
from salsa_dr.methods.base.standardizing import Standardizer
from salsa_dr.methods.linear import principal
from salsa_dr.methods.linear.principal import PrincipalComponents
from salsa_dr.methods.linear.scatter_kernels import Scatter
from salsa_dr.numerics.projection import Projection
from salsa_dr.parameters import Count, Range, Spelled
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable

_MOST_KEPT_COLUMNS = 1024  # for which `fit` keeps the scatter, in case `partial_fit` follows
_FEW = 2048  # rows or columns, up to which a fraction of the variance is cut from all components
_SPARE = 32  # components that `partial_fit` carries along, where it has no scatter


Fraction: TypeAlias = Annotated[float, Range(0, 1, exclusive=True)]


@storable("PCAModel")
@dataclass(frozen=True)
class PCAModel:
    """The components, and what `partial_fit` goes on from: the scatter, or more components."""

    components: PrincipalComponents
    memory: Scatter | PrincipalComponents | None

    @property
    def space(self) -> Standardizer:
        return Standardizer(self.components.mean, self.components.scale)


@estimator
class PCA(InvertibleMixin[PCAModel], IncrementalMixin[PCAModel]):
    """Principal component analysis: the orthogonal axes along which the rows vary most.

    Tall data takes one pass, which gives the covariance matrix; for fingerprints its sums are
    whole numbers. Wide or sparse data is never made dense: a block eigensolver multiplies by the
    covariance, one pass for each product. Either way the result equals a dense SVD's.

    Parameters
    ----------
    n_components : int, float or None, default=2
        The number of axes, or a fraction of the variance for them to explain. None ("all" in the
        command) keeps every axis.
    whiten : bool, default=False
        Give each coordinate a variance of 1.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates.
    components_ : ndarray of shape (n_components, n_features)
        The principal axes of `(X - mean_) / scale_`: unit vectors, each with its largest entry
        positive.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each axis.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of the total variance.
    singular_values_ : ndarray of shape (n_components,)
        The singular values of the centred rows.
    mean_ : ndarray of shape (n_features,)
        The mean of each column.
    scale_ : ndarray of shape (n_features,)
        What each column is divided by: 1, unless the columns were standardised.
    noise_variance_ : float
        The mean variance along the axes that are left out.
    n_components_ : int
        The number of axes that were kept.
    n_samples_ : int
        The number of rows that were fitted.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    References
    ----------
    .. [1] K. Pearson, "On lines and planes of closest fit to systems of points in space",
       Philosophical Magazine 2(11), 1901.
    .. [2] I. T. Jolliffe, "Principal Component Analysis", second edition, Springer, 2002.

    Examples
    --------
    >>> corners = np.array([[0, 0], [3, 0], [0, 4], [3, 4]])
    >>> PCA().fit(corners).explained_variance_ratio_.round(6).tolist()
    [0.64, 0.36]
    """

    _name = "pca"
    _scales_itself = True

    n_components: Annotated[Count | Fraction | None, Spelled("all", None)] = 2
    _: KW_ONLY
    whiten: bool = False
    standardize: Standardize = "auto"
    checkpoint: PathLike | None = None

    def _wanted(self, n_rows: int, n_features: int) -> int | float:
        """Return the number of components, or the fraction of the variance, that is asked for."""
        most, given = min(n_rows, n_features), self.n_components
        if isinstance(given, Integral) and int(given) > most:
            raise InputError(
                f"n_components is {given:,}, but X has {n_rows:,} sample(s) and {n_features:,} "
                f"feature(s). Ask for at most {most:,}."
            )
        if given is None:
            return most
        return int(given) if given >= 1 else float(given)

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> PCAModel:
        require_two_rows(source)
        wanted, most = self._wanted(*source.shape), min(source.shape)
        first_try = 32 if most > _FEW else most
        count = wanted if isinstance(wanted, int) else first_try
        while not principal.suits_one_pass(source, count):
            solve = partial(principal.principal_components, source, executor, count)
            found = checkpoint.remember(f"{count}", partial(solve, self.standardized_, checkpoint))
            if count in (wanted, most) or found.variances.sum() > wanted * found.total:
                return PCAModel(_varying(found).first(wanted), None)
            count = most if 32 * count > most else 4 * count  # until the fraction is reached
        scatter = principal.scatter_of(source, executor, remedy="Give a smaller n_components.")
        kept = scatter if source.shape[1] <= _MOST_KEPT_COLUMNS else None
        return PCAModel(_varying(self._of_scatter(scatter, wanted)), kept)

    def _of_scatter(self, scatter: Scatter, wanted: int | float) -> PrincipalComponents:
        count = wanted if isinstance(wanted, int) else min(scatter.count, len(scatter.matrix))
        return principal.components_of_scatter(scatter, count, self.standardized_).first(wanted)

    def _update(self, model: PCAModel | None, source: RowSource, executor: Executor) -> PCAModel:
        memory = (model.memory or model.components) if model else None
        n_rows = len(source) + (memory.count if memory else 0)
        width = source.shape[1]
        wanted = self._wanted(n_rows, width)
        if isinstance(memory, Scatter) or (memory is None and width <= principal.MOST_COLUMNS):
            scatter = principal.scatter_of(source, executor)
            scatter = memory + scatter if memory else scatter
            return PCAModel(self._of_scatter(scatter, wanted), scatter)
        if not isinstance(self.n_components, Integral):
            raise InputError(
                f"With {width:,} columns, partial_fit keeps only the leading components. Give "
                "their number as n_components."
            )
        count = min(int(wanted) + _SPARE, n_rows, width)
        found = principal.principal_components(
            source, executor, count, self.standardized_, earlier=memory
        )
        return PCAModel(found.first(wanted), found)

    def _whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what multiplies each coordinate, and what undoes that."""
        found = self._model.components
        if not self._settings["whiten"]:
            return np.ones_like(found.variances), np.ones_like(found.variances)
        spreads = np.sqrt(found.variances * found.count / max(1, found.count - 1))
        # Rounding blurs a variance in proportion to those of the columns that its axis is made of.
        sizes = np.sqrt(found.moments.scatter / found.count) * found.scale @ np.abs(found.axes)
        real = spreads > np.maximum(1e-7 * sizes, 1e-12 * spreads[0])
        return real / np.where(real, spreads, 1), spreads

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        found = self._model.components
        axes = found.axes * found.scale[:, None] * self._whitening()[0]
        return Projection(found.mean, axes, form).place

    def _projects(self) -> bool:
        return True

    def _restorer(self) -> Restorer:
        found = self._model.components
        return partial(_restore, found.mean, (found.axes * self._whitening()[1]).T / found.scale)

    def _set_attributes(self) -> None:
        found = self._model.components
        unbiased = found.count / max(1, found.count - 1)
        left_out = min(found.count, len(found.mean)) - len(found.variances)
        rest = max(0.0, found.total - found.variances.sum())
        self.components_ = found.axes.T.copy()
        self.explained_variance_ = found.variances * unbiased
        self.explained_variance_ratio_ = found.variances / (found.total or 1)
        self.singular_values_ = np.sqrt(found.variances * found.count)
        self.mean_ = found.mean
        self.scale_ = 1 / found.scale
        self.noise_variance_ = rest * unbiased / left_out if left_out > 0 else 0.0
        self.n_samples_ = found.count

    def _headlines(self) -> dict[str, object]:
        headlines = self._attributes("n_components", "explained_variance_ratio")
        return headlines | {"explained_in_all": float(self.explained_variance_ratio_.sum())}


def _varying(found: PrincipalComponents) -> PrincipalComponents:
    if not found.total:
        raise all_rows_equal(found.count)
    return found


def _restore(mean: np.ndarray, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ rows + mean
