"""Rows on the workers, seen as centred and scaled, with their moments."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.blocks import BlockFunction
from salsa_dr.execution.executor import Executor, LoadedRows
from salsa_dr.numerics.eigen import top_eigenpairs
from salsa_dr.numerics.moments import Moments, block_moments, scatter_product
from salsa_dr.numerics.tiles import Centering, as_table
from salsa_dr.storage.rows import Form, MemorySource, RowSource, stack
from salsa_dr.storage.samples import Sample


def measure(executor: Executor, rows: LoadedRows) -> Moments:
    """Return the columns' means and scatters, having checked every value. One pass."""
    with progress.task("Measuring the columns", len(rows.source)) as task:
        moments: Moments = executor.map_reduce(block_moments, rows, task.advance)
    return moments


def measure_rows(source: RowSource, executor: Executor) -> Moments:
    """Return the same for rows that are read only for this."""
    with executor.load(source, 1e-9 * len(source) * source.row_bytes, keep=False) as rows:
        return measure(executor, rows)


def variances_of(moments: Moments) -> np.ndarray:
    """Return the columns' variances, with zero for a column that varies only by rounding."""
    variances = moments.scatter / moments.count
    return np.where(np.sqrt(variances) > 1e-15 * np.abs(moments.mean), variances, 0)


def centering_for(moments: Moments, form: Form, standardize: bool) -> Centering:
    """Centre the rows, and scale them to a mean variance of 1, so that units do not matter.

    `standardize` scales each column by itself. A constant column stays zero either way.
    """
    variances = variances_of(moments)
    varies = variances > 0
    if not varies.any():
        raise InputError(f"All {moments.count:,} rows are equal. A map needs rows that differ.")
    shared = np.full_like(variances, variances.mean())
    return Centering(
        moments.mean, (np.where(varies, variances, 1) if standardize else shared) ** -0.5, form
    )


def gather_sample(executor: Executor, source: RowSource, size: int, seed: int) -> RowSource:
    """Have the workers draw a small sample into memory. All the rows stay where they are."""
    if size >= len(source):
        return source
    sample, step = Sample(source, size, seed), -(-size // (4 * executor.n_workers))
    parts = (sample.part(start, min(start + step, size)) for start in range(0, size, step))
    read = map if source.in_memory else executor.map
    return MemorySource(stack(list(read(RowSource.read_all, parts))), source.features)


@dataclass(frozen=True)
class CenteredRows:
    """Loaded rows, in the units of `centering`. `moments` are their own, in the data's units."""

    executor: Executor
    rows: LoadedRows
    centering: Centering
    moments: Moments

    @property
    def n_rows(self) -> int:
        return self.moments.count

    @property
    def n_features(self) -> int:
        return len(self.centering.mean)

    @cached_property
    def mean(self) -> np.ndarray:
        """Zero, unless the rows are a sample of those that the centering was made for."""
        return np.asarray((self.moments.mean - self.centering.mean) * self.centering.scale)

    @cached_property
    def spread(self) -> float:
        """The trace of the covariance."""
        scale = self.centering.scale
        return float((self.moments.scatter * scale) @ scale / self.n_rows)

    def sum(self, function: BlockFunction, task: progress.Task | None = None) -> Any:
        """Make one pass, advancing `task` by the rows."""
        return self.executor.map_reduce(function, self.rows, *([task.advance] if task else []))

    def covariance_times(self, centering: Centering, vectors: np.ndarray) -> np.ndarray:
        """Multiply by the covariance in one pass, in the precision of `centering`."""
        shift = centering.shift + self.mean
        table = as_table(vectors * centering.factor[:, None], centering.dtype)
        offset = (shift @ vectors).astype(centering.dtype)
        product, sums = self.sum(partial(scatter_product, centering, table, offset))
        return np.asarray(product * centering.factor[:, None] - np.outer(shift, sums)) / self.n_rows

    def principal_axes(self, count: int, tol: float = 1e-3) -> tuple[np.ndarray, np.ndarray]:
        """Return the covariance's top eigenvalues and its (D, count) axes, padded with zeros."""
        resolved = self.spread / self.n_features if tol > 1e-5 else 0.0  # zero asks for float64
        multiply = partial(self.covariance_times, self.centering.precise_for(self.spread, resolved))
        values, axes = top_eigenpairs(multiply, self.n_features, count, tol)
        missing = count - len(values)
        return np.pad(np.maximum(values, 0), (0, missing)), np.pad(axes, ((0, 0), (0, missing)))
