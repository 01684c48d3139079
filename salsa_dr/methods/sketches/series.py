"""What the sketches of series share: the coefficients of an orthonormal transform."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Literal

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import estimator
from salsa_dr.methods.base.mixins import InvertibleMixin, Restorer
from salsa_dr.metrics.forms import coordinates
from salsa_dr.numerics.moments import LARGEST_VALUE, require_finite
from salsa_dr.numerics.projection import Projection
from salsa_dr.parameters import Count
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource
from salsa_dr.storage.serialization import storable

Transform = Callable[[np.ndarray], np.ndarray]

_TILE_VALUES = 1 << 16
_MOST_BY_PRODUCT = 48  # more coefficients are quicker to take from the whole transform
_MOST_TABLE_VALUES = 1 << 22


def _on_tiles(function: Transform, block: Block, first_row: int) -> np.ndarray:
    """Apply a function to dense floats, as many rows at a time as stay in cache."""
    step = max(1, _TILE_VALUES // block.shape[1])
    tiles = (block[start : start + step] for start in range(0, block.shape[0], step))
    with np.errstate(all="ignore"):
        results = np.concatenate([function(coordinates(tile, "euclidean")) for tile in tiles])
    if not np.abs(results).max() < LARGEST_VALUE**0.5:
        require_finite(block, first_row)  # a NaN or an infinity spoils a result of its row
    return results


def by_tiles(sketch: Transform, block: Block, first_row: int) -> placing.Results:
    """Place a block with `sketch`, a function of dense rows."""
    return {"embedding": _on_tiles(sketch, block, first_row)}


def require_length(n_components: int, most: int, length: int) -> None:
    if n_components > most:
        raise InputError(
            f"n_components is {n_components:,}, but series of {length:,} feature(s) give at most "
            f"{most:,}. Ask for fewer; or if the series lie in columns, transpose them."
        )


@storable("Coefficients")
@dataclass(frozen=True)
class Coefficients:
    """Which coefficients are kept of series of some length, and their share of the energy."""

    length: int
    kept: np.ndarray
    energy_ratio: np.ndarray | None


@estimator
class SeriesTransform(InvertibleMixin[Coefficients]):
    """Some coefficients of an orthonormal transform. Dropping the rest only shortens distances."""

    n_components: Count = 2
    _: KW_ONLY
    keep: Literal["first", "energy"] = "first"
    checkpoint: PathLike | None = None

    @staticmethod
    @abstractmethod
    def _forward(series: np.ndarray) -> np.ndarray:
        """Return all the coefficients of float64 rows, the coarsest first."""

    @staticmethod
    @abstractmethod
    def _backward(coefficients: np.ndarray) -> np.ndarray:
        """Undo `_forward`, except that any padding stays."""

    @staticmethod
    def _size(length: int) -> int:
        """Return how many coefficients a series has."""
        return length

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> Coefficients:
        length, count = source.shape[1], self.n_components
        require_length(count, self._size(length), length)
        if self.keep == "first":
            return Coefficients(length, np.arange(count), None)
        with (
            executor.load(source, 1e-8 * len(source) * length, keep=False) as rows,
            progress.task("Measuring the energies", len(source)) as task,
        ):
            energies = executor.map_reduce(partial(_energies, self._forward), rows, task.advance)
        kept = np.argsort(-energies, kind="stable")[:count]
        return Coefficients(length, kept, energies[kept] / (energies.sum() or 1))

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        length, kept = self._model.length, self._model.kept
        if len(kept) > _MOST_BY_PRODUCT or len(kept) * length > _MOST_TABLE_VALUES:
            return partial(by_tiles, partial(_chosen, self._forward, kept))
        axes = self._restorer()(np.eye(len(kept))).T
        return Projection(np.zeros(length), axes, form).place

    def _projects(self) -> bool:
        return True

    def _restorer(self) -> Restorer:
        return partial(_restore, self._backward, self._size(self._model.length), self._model)

    @property
    def components_(self) -> np.ndarray:
        """The waves that are kept, (n_components, length): a sketch is `series @ components_.T`."""
        return self._restorer()(np.eye(self.n_components_))

    def _set_attributes(self) -> None:
        self.coefficients_ = self._model.kept
        self.energy_ratio_ = self._model.energy_ratio

    def _headlines(self) -> dict[str, object]:
        ratio = self._model.energy_ratio
        energy = {} if ratio is None else {"energy_kept": float(ratio.sum())}
        return {"coefficients": len(self._model.kept), **energy}


def _energies(forward: Transform, block: Block, first_row: int) -> np.ndarray:
    def energies(series: np.ndarray) -> np.ndarray:
        spectra = forward(series.astype(np.float64))
        return np.einsum("ij,ij->j", spectra, spectra)[None]

    return _on_tiles(energies, block, first_row).sum(axis=0)


def _chosen(forward: Transform, kept: np.ndarray, series: np.ndarray) -> np.ndarray:
    spectra = forward(series.astype(np.float64))
    # A NaN anywhere in a series spoils its first coefficient, and through that the sketch.
    return np.take(spectra, kept, axis=1) + 0 * spectra[:, :1]


def _restore(backward: Transform, size: int, model: Coefficients, points: np.ndarray) -> np.ndarray:
    coefficients = np.zeros((len(points), size))
    coefficients[:, model.kept] = points
    return backward(coefficients)[:, : model.length]
