"""The parameter `standardize`: when columns are put on one scale, and the rows on that scale."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import Standardize
from salsa_dr.numerics.centered_rows import centering_for, measure_rows, variances_of
from salsa_dr.numerics.moments import Moments, require_finite
from salsa_dr.storage.feature_specs import numeric_features
from salsa_dr.storage.rows import Block, Form, MemorySource, RowSource, to_dense
from salsa_dr.storage.serialization import storable

# The test that docs/methods.md states. Widths are standard deviations.
_WIDE = 10  # times the median column's width
_NEARLY_ALL = 0.9
_FEWEST_CHANNELS, _FEWEST_INTENSITIES = 20, 50
_MOST_STRAYS = 3
_STRAY = 100  # times the width of every other column


@storable("Standardizer")
@dataclass(frozen=True)
class Standardizer:
    """Turns rows into `(row - mean) * scale`. Sparse rows stay sparse if every mean is zero."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, moments: Moments, form: Form) -> "Standardizer":
        """Give the measured columns a variance of 1, and centre them unless they are sparse."""
        scale = centering_for(moments, form, standardize=True).scale
        return cls(np.zeros_like(scale) if form == "sparse" else moments.mean, scale)

    def form_of(self, form: Form) -> Form:
        """Return the form that rows of `form` have once they are standardised."""
        return "sparse" if form == "sparse" and not self.mean.any() else "dense"

    def apply(self, block: Block) -> Block:
        if isinstance(block, sparse.csr_array) and not self.mean.any():
            values = block.data * self.scale[block.indices]
            return sparse.csr_array((values, block.indices, block.indptr), block.shape)
        rows = to_dense(block) - self.mean
        rows *= self.scale
        return np.asarray(rows)

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Return standardised rows in the data's units."""
        return np.asarray(rows / self.scale + self.mean)

    def rows(self, source: RowSource) -> RowSource:
        """Return the standardised rows of a source. Stored rows are scaled as they are read."""
        scaled = _StandardizedRows(source, self)
        if isinstance(source, MemorySource):
            return MemorySource(scaled.read_all(), scaled.features)
        return scaled

    def place(self, placer: placing.Placer, block: Block, first_row: int) -> placing.Results:
        """Give a block in the data's units to a placer of standardised rows."""
        require_finite(block, first_row)
        return placer(self.apply(block), first_row)


@storable("StandardizedModel")
@dataclass(frozen=True)
class StandardizedModel:
    """What a store holds for a model that was fitted on standardised rows."""

    standardizer: Standardizer
    model: object


class _StandardizedRows(RowSource):
    def __init__(self, source: RowSource, standardizer: Standardizer) -> None:
        self.source = source
        self.standardizer = standardizer
        self.shape = source.shape
        self.form = standardizer.form_of(source.form)
        self.row_bytes = 8 * self.shape[1] if self.form == "dense" else 2 * source.row_bytes
        self.chunk_rows = source.chunk_rows
        self.in_memory = source.in_memory
        self.features = numeric_features(self.shape[1], _column_names(source))

    def read(self, start: int, stop: int) -> Block:
        return self.standardizer.apply(self.source.read(start, stop))

    def part(self, start: int, stop: int) -> RowSource:
        return _StandardizedRows(self.source.part(start, stop), self.standardizer)


def _column_names(source: RowSource) -> list[str] | None:
    return (source.features or {}).get("columns")


def should_standardize(standardize: Standardize, source: RowSource, executor: Executor) -> bool:
    """Tell what the parameter means for these rows. If "auto" means yes, say why."""
    if standardize != "auto":
        return bool(standardize)
    names = _column_names(source)
    if not names or source.form == "bits" or len(source) < 2:
        return False
    variances = variances_of(measure_rows(source, executor))
    swamping = _swamping_columns(variances)
    if not len(swamping):
        return False
    if not _has_strays(variances) and _share_a_unit(source, variances, executor):
        return False
    listed = ", ".join(names[column] for column in swamping[:3])
    if len(swamping) > 3:
        listed += ", ..."
    share = variances[swamping].sum() / variances.sum()
    warnings.warn(
        f"The columns are standardised, because {len(swamping):,} of the {len(names):,} ({listed}) "
        f"would swamp the rest, with {share:.1%} of the variance. To keep their units, give "
        "standardize=False (--no-standardize).",
        stacklevel=2,
    )
    return True


def _swamping_columns(variances: np.ndarray) -> np.ndarray:
    """Return the wide columns, widest first, if they hold nearly all the variance; else none."""
    order = np.argsort(-variances, kind="stable")[: np.count_nonzero(variances)]
    if not len(order):
        return order
    median = variances[order[len(order) // 2]]
    wide = order[variances[order] > _WIDE**2 * median]
    return wide if variances[wide].sum() > _NEARLY_ALL * variances.sum() else wide[:0]


def _has_strays(variances: np.ndarray) -> bool:
    """Tell whether the widest few columns are too wide to be in the unit of any other."""
    widest = np.sort(variances[variances > 0])[::-1][: _MOST_STRAYS + 1]
    return bool((widest[:-1] > _STRAY**2 * widest[1:]).any())


def _share_a_unit(source: RowSource, variances: np.ndarray, executor: Executor) -> bool:
    """Tell coordinates, spectra, pixels and counts, whose columns rightly differ in width."""
    names = _column_names(source) or []
    if {name.lower() for name in names} <= {"x", "y", "z"}:
        return True
    if len(names) < _FEWEST_CHANNELS:
        return False
    if len({re.sub(r"[-\d.,]+", "", name) for name in names}) == 1:  # such as mz_50, mz_50.5, ...
        return True
    with executor.load(source, 1e-9 * len(source) * source.row_bytes, keep=False) as rows:
        negatives, fractions = executor.map_reduce(_negatives_and_fractions, rows)
    if negatives.any():
        return False
    # Descriptors mix counts with measurements. One kind of measurement is all whole, or all not.
    fractional = np.mean(fractions[variances > 0] > 0)
    return bool(fractional == 0 or (fractional > _NEARLY_ALL and len(names) >= _FEWEST_INTENSITIES))


def _negatives_and_fractions(block: Block, first_row: int) -> np.ndarray:
    """Count each column's values that are negative, and those that are not whole."""
    if isinstance(block, sparse.csr_array):
        marks = block.data < 0, block.data % 1 != 0
        return np.array([np.bincount(block.indices, one, block.shape[1]) for one in marks])
    rows = to_dense(block)
    return np.array([np.count_nonzero(rows < 0, axis=0), np.count_nonzero(rows % 1, axis=0)])
