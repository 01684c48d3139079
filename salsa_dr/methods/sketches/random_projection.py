"""Gaussian and sparse random projection."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.base.mixins import InvertibleMixin, Restorer
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.projection import Projection
from salsa_dr.parameters import Count, Range, Seed, draw_seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Bits, Block, Form, RowSource, to_dense
from salsa_dr.storage.serialization import storable

_MOST_DENSIFIED = 1 << 22  # a sparse matrix of no more values is multiplied as a dense one


@storable("RandomAxes")
@dataclass(frozen=True)
class RandomAxes:
    """The random matrix, of shape (n_features, n_components)."""

    axes: np.ndarray | sparse.csr_array


@estimator
class RandomProjection(InvertibleMixin[RandomAxes]):
    """Multiplication by a random matrix, which keeps squared distances on average.

    It does not look at the data. Some distances grow, so it gives no bound for exact search.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The number of dimensions kept. "auto" takes as many as the Johnson-Lindenstrauss bound asks
        for `eps` and the number of rows.
    eps : float, default=0.1
        The share by which a squared distance may change, when the number of dimensions is "auto".
    distribution : {"gaussian", "sparse"}, default="gaussian"
        The entries of the matrix: normal numbers, or random signs among zeros.
    density : float, default=1 / 3
        The share of a sparse matrix's entries that are not zero. Down to 1/3 the bound holds for
        any rows. Thinner matrices suit only rows whose weight is spread over many columns.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the matrix.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates.
    components_ : ndarray or sparse matrix of shape (n_components, n_features)
        The random matrix.
    n_components_ : int
        The number of dimensions that were kept.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    References
    ----------
    .. [1] W. B. Johnson and J. Lindenstrauss, "Extensions of Lipschitz mappings into a Hilbert
       space", Contemporary Mathematics 26, 1984.
    .. [2] D. Achlioptas, "Database-friendly random projections: Johnson-Lindenstrauss with binary
       coins", Journal of Computer and System Sciences 66(4), 2003.
    .. [3] P. Li, T. J. Hastie and K. W. Church, "Very sparse random projections", ACM SIGKDD, 2006.

    Examples
    --------
    >>> RandomProjection("auto", eps=0.5).fit(np.eye(100, 500)).n_components_
    222
    """

    _name = "random-projection"

    n_components: Count | Literal["auto"] = 2
    _: KW_ONLY
    eps: Annotated[float, Range(0, 1, exclusive=True)] = 0.1
    distribution: Literal["gaussian", "sparse"] = "gaussian"
    density: Annotated[float, Range(0, 1, exclusive="low")] = 1 / 3
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _count(self, n_rows: int, width: int) -> int:
        if self.n_components != "auto":
            return int(self.n_components)
        count = math.ceil(4 * math.log(max(n_rows, 2)) / (self.eps**2 / 2 - self.eps**3 / 3))
        if count > width:
            raise InputError(
                f"For {n_rows:,} rows, eps={self.eps:g} needs {count:,} dimensions, but X has only "
                f"{width:,}. Give a larger eps, or a number as n_components."
            )
        return count

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> RandomAxes:
        width = source.shape[1]
        count = self._count(*source.shape)
        gaussian = self.distribution == "gaussian"
        require_memory(
            int(width * count * (24 if gaussian else 64 * self.density)),
            f"A matrix of {width:,} by {count:,}",
            "Give distribution='sparse' with a low density, or a smaller n_components.",
        )
        rng = np.random.default_rng(draw_seed(self.random_state))
        if gaussian:
            return RandomAxes(rng.standard_normal((width, count)) / math.sqrt(count))
        each = max(1, round(self.density * width))  # the same in each axis, so that none is empty
        rows = np.concatenate([rng.choice(width, each, replace=False) for _ in range(count)])
        values = rng.choice([-1.0, 1.0], len(rows)) * math.sqrt(width / len(rows))
        starts = np.arange(count + 1) * each
        return RandomAxes(sparse.csc_array((values, rows, starts), (width, count)).tocsr())

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        axes = self._model.axes
        size = axes.shape[0] * axes.shape[1]
        if isinstance(axes, sparse.csr_array) and size > max(_MOST_DENSIFIED, 8 * axes.nnz):
            return partial(_times_sparse, axes)
        return Projection(np.zeros(axes.shape[0]), to_dense(axes), form).place

    def _projects(self) -> bool:
        return True

    def _restorer(self) -> Restorer:
        """Return what gives the shortest row that has some coordinates."""
        axes = self._model.axes
        inverse = np.linalg.pinv(to_dense(axes.T @ axes), 1e-12, hermitian=True)
        return partial(_restore, inverse, axes)

    def _set_attributes(self) -> None:
        self.components_ = self._model.axes.T

    def _headlines(self) -> dict[str, object]:
        return self._attributes("n_components")


def _times_sparse(axes: sparse.csr_array, block: Block, first_row: int) -> placing.Results:
    require_finite(block, first_row)
    rows = sparse.csr_array(block.toarray()) if isinstance(block, Bits) else block
    return {"embedding": to_dense(rows @ axes)}


def _restore(
    inverse: np.ndarray, axes: np.ndarray | sparse.csr_array, points: np.ndarray
) -> np.ndarray:
    return points @ inverse @ axes.T
