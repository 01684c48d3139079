"""Principal components: from one pass for tall rows, and from products for wide or sparse ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.linear.covariance_kernels import scatter_times
from salsa_dr.methods.linear.scatter_kernels import BitCounts, Scatter, as_scatter, block_sums
from salsa_dr.numerics.centered_rows import CenteredRows, centering_for, measure
from salsa_dr.numerics.eigen import remembered, signed, top_eigenpairs
from salsa_dr.numerics.moments import Moments
from salsa_dr.numerics.tiles import Centering, as_table
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.rows import Block, RowSource, to_dense
from salsa_dr.storage.serialization import storable

MOST_COLUMNS = 4096  # for one pass, unless so many components are wanted that nothing is cheaper
_ALWAYS_ONE_PASS = 512  # columns
_TOLERANCE = 1e-9


@storable("Principal")
@dataclass(frozen=True)
class PrincipalComponents:
    """The top eigenpairs of the covariance of `(row - mean) * scale`, with divisor `count`.

    Attributes
    ----------
    axes : (n_features, n_components)
    variances : the eigenvalues, while `total` is the sum of all the covariance's eigenvalues
    """

    moments: Moments
    scale: np.ndarray
    variances: np.ndarray
    axes: np.ndarray

    @property
    def count(self) -> int:
        return self.moments.count

    @property
    def mean(self) -> np.ndarray:
        return self.moments.mean

    @property
    def total(self) -> float:
        return float((self.moments.scatter * self.scale) @ self.scale / self.count)

    def first(self, wanted: int | float) -> Self:
        """Keep so many components, or the fewest that explain more than a fraction."""
        if isinstance(wanted, float):
            wanted = int(np.searchsorted(self.variances.cumsum(), wanted * self.total, "right")) + 1
        axes = np.ascontiguousarray(self.axes[:, :wanted])
        return replace(self, variances=self.variances[:wanted], axes=axes)


def scatter_of(
    source: RowSource,
    executor: Executor,
    labels: Labels | None = None,
    remedy: str = "Use fewer columns.",
) -> Scatter:
    """Return the rows' scatter, about their classes' means if they have `labels`. One pass."""
    n_rows, width = source.shape
    n_classes = len(labels.classes) if labels else 1
    what = f"The scatter of {width:,} columns" + (f" in {n_classes:,} classes" if labels else "")
    require_memory(8 * width * (width + n_classes) * (4 + 3 * executor.threads), what, remedy)
    seconds = n_rows * width**2 * (2e-12 if source.form == "bits" else 3e-11)
    with (
        executor.load(source, seconds if source.in_memory else np.inf, keep=False) as rows,
        progress.task("Measuring the scatter", n_rows) as task,
    ):
        return as_scatter(executor.map_reduce(partial(_sums, labels), rows, task.advance))


def _sums(labels: Labels | None, block: Block, first_row: int) -> Scatter | BitCounts:
    if labels is None:
        return block_sums(block, first_row)
    codes = labels.codes(first_row, first_row + block.shape[0])
    return block_sums(block, first_row, codes, len(labels.classes))


def top_eigenpairs_of(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a symmetric matrix's `count` algebraically largest eigenvalues, and their vectors."""
    if len(matrix) > max(150, 30 * count):
        times = partial(np.matmul, matrix)
        return top_eigenpairs(times, len(matrix), count, _TOLERANCE, width=_block_width(count))
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count].copy(), signed(vectors[:, ::-1][:, :count])


def _scale(moments: Moments, standardize: bool) -> np.ndarray:
    """Return the columns' factors. Unless they are to be standardised, rows may all be equal."""
    standard = standardize and moments.scatter.any()
    return centering_for(moments, "dense", True).scale if standard else np.ones_like(moments.mean)


def components_of_scatter(
    scatter: Scatter, count: int, standardize: bool = False
) -> PrincipalComponents:
    moments = Moments(scatter.count, scatter.mean, np.maximum(scatter.matrix.diagonal(), 0))
    scale = _scale(moments, standardize)
    matrix = scatter.matrix * scale * scale[:, None] if standardize else scatter.matrix
    values, axes = top_eigenpairs_of(matrix, count)
    return PrincipalComponents(moments, scale, np.maximum(values, 0) / scatter.count, axes)


def suits_one_pass(source: RowSource, count: int) -> bool:
    """Tell whether the whole scatter matrix is the cheapest way to `count` components."""
    n_rows, width = source.shape
    if width <= _ALWAYS_ONE_PASS and (n_rows >= width or width <= 64):
        return source.form != "sparse" or width <= 64 or 20 * count > width
    if 8 * count > width:
        return n_rows >= width
    return source.form != "sparse" and width <= MOST_COLUMNS and n_rows >= 4 * width


def principal_components(
    source: RowSource,
    executor: Executor,
    count: int,
    standardize: bool = False,
    checkpoint: Checkpoint | None = None,
    earlier: PrincipalComponents | None = None,
) -> PrincipalComponents:
    """Return `count` components, by the cheapest way for the rows' shape.

    `earlier` stands for other rows, which count as far as its components describe them.
    """
    if earlier is None and suits_one_pass(source, count):
        return components_of_scatter(scatter_of(source, executor), count, standardize)
    n_rows, width = source.shape
    what = f"{count:,} components of {width:,} columns"
    by_rows = earlier is None and 8 * count > n_rows
    vectors = 5 * n_rows if by_rows else (24 + 2 * executor.threads) * max(16, 2 * count)
    require_memory(8 * width * vectors, what, "Give a smaller n_components.")
    with executor.load(source, 1e-9 * n_rows * source.row_bytes) as rows:
        own = measure(executor, rows)
        moments = own if earlier is None else earlier.moments + own
        scale = _scale(moments, standardize)
        if by_rows:
            return _of_few_rows(source.read_all(), moments, scale, count)
        centering = Centering(own.mean, scale, source.form, np.float64)
        product = partial(_covariance_times, CenteredRows(executor, rows, centering, own))
        if earlier is not None:
            product = partial(_pooled, product, earlier, own, scale)
        with progress.task("Principal axes", unit="passes") as task:
            times = remembered(product, checkpoint if width <= 1 << 16 else None, task)
            values, axes = top_eigenpairs(
                times, width, count, _TOLERANCE, width=_block_width(count)
            )
    return PrincipalComponents(moments, scale, np.maximum(values, 0), axes)


def _block_width(count: int) -> int:
    """Return how many vectors a product takes: an odd number of cache lines, as in tables."""
    return 8 * (-(-2 * count // 8) | 1)


def _covariance_times(table: CenteredRows, vectors: np.ndarray) -> np.ndarray:
    centering, count = table.centering, vectors.shape[1]
    if centering.form == "bits":
        return table.covariance_times(centering, vectors)
    scaled = as_table(vectors * centering.scale[:, None], np.float64)
    sums = table.sum(partial(scatter_times, centering.mean, scaled))[:, :count]
    product = sums[:-1] - np.outer(centering.mean, sums[-1])
    return product * (centering.scale[:, None] / table.n_rows)


def _of_few_rows(
    block: Block, moments: Moments, scale: np.ndarray, count: int
) -> PrincipalComponents:
    """Decompose the rows themselves, which are not much larger than the components."""
    _, values, axes = np.linalg.svd((to_dense(block) - moments.mean) * scale, full_matrices=False)
    variances = values[:count] ** 2 / moments.count
    return PrincipalComponents(moments, scale, variances, signed(axes[:count].T))


def _pooled(
    product: Callable[[np.ndarray], np.ndarray],
    earlier: PrincipalComponents,
    own: Moments,
    scale: np.ndarray,
    vectors: np.ndarray,
) -> np.ndarray:
    """Multiply by the covariance of the new rows and the `earlier` ones together."""
    share = own.count / (own.count + earlier.count)
    known = earlier.axes * np.sqrt(earlier.variances * (1 - share)) / earlier.scale[:, None]
    gap = (own.mean - earlier.mean) * np.sqrt(share * (1 - share))
    known = np.column_stack([known, gap]) * scale[:, None]
    return share * product(vectors) + known @ (known.T @ vectors)
