"""Piecewise approximation of series."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Literal

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import estimator
from salsa_dr.methods.base.mixins import InvertibleMixin, Restorer
from salsa_dr.methods.sketches.segment_kernels import LINES, MEANS, VARIANCES, summarize
from salsa_dr.methods.sketches.series import by_tiles, require_length
from salsa_dr.numerics.tiles import frozen
from salsa_dr.parameters import Count
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable

_KINDS = {"means": MEANS, "variances": VARIANCES, "lines": LINES}


@storable("Segments")
@dataclass(frozen=True)
class Segments:
    """Where the segments start and end, and which of `_KINDS` is kept of each."""

    edges: np.ndarray
    kind: int

    def sketch(self, series: np.ndarray) -> np.ndarray:
        return summarize(frozen(series), frozen(self.edges), self.kind)

    def restore(self, points: np.ndarray) -> np.ndarray:
        lengths = np.diff(self.edges)
        levels = points if self.kind == MEANS else points[:, ::2]
        series = np.repeat(levels / np.sqrt(lengths), lengths, axis=1)
        if self.kind == LINES:
            middles = self.edges[1:] - (lengths + 1) / 2
            ramps = np.arange(self.edges[-1]) - np.repeat(middles, lengths)
            norms = np.sqrt(np.add.reduceat(ramps**2, self.edges[:-1]))
            slopes = points[:, 1::2] / np.where(norms, norms, 1)
            series += np.repeat(slopes, lengths, axis=1) * ramps
        return series


@estimator
class PAA(InvertibleMixin[Segments]):
    """Piecewise aggregate approximation (Keogh et al. 2001; Yi and Faloutsos 2000).

    Each series is cut into segments whose lengths differ by at most 1. A segment's numbers are
    weighted by its length, so distances between sketches never exceed the true ones.

    Parameters
    ----------
    n_components : int, default=2
        How many numbers are kept of each series. A segment gives one number, or two.
    segments : {"means", "variances", "lines"}, default="means"
        What is kept of a segment: its mean; its mean and its variance; or its least-squares line.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The sketch of each fitted series.
    edges_ : ndarray of shape (n_segments + 1,)
        Where the segments start and end.

    Notes
    -----
    A segment of length L gives `sqrt(L) * mean`. With "variances" it is followed by `sqrt(L *
    variance)`, and with "lines" by the slope times `sqrt(L * (L**2 - 1) / 12)`. `inverse_transform`
    draws the means or the lines.

    References
    ----------
    .. [1] E. Keogh, K. Chakrabarti, M. Pazzani and S. Mehrotra, "Dimensionality reduction for fast
       similarity search in large time series databases", Knowledge and Information Systems 3(3),
       2001.
    .. [2] B.-K. Yi and C. Faloutsos, "Fast time sequence indexing for arbitrary Lp norms", VLDB,
       2000.

    Examples
    --------
    >>> paa = PAA(2).fit([[1, 3, 5, 9]])
    >>> paa.inverse_transform(paa.embedding_).round(6).tolist()
    [[2.0, 2.0, 7.0, 7.0]]
    """

    _name = "paa"

    n_components: Count = 2
    _: KW_ONLY
    segments: Literal["means", "variances", "lines"] = "means"
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.segments != "means" and self.n_components % 2:
            raise InputError(
                f"With {self.segments}, each segment gives two numbers, so n_components must be "
                f"even, not {self.n_components}."
            )

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> Segments:
        length = source.shape[1]
        each = 1 if self.segments == "means" else 2
        require_length(self.n_components, each * length, length)
        count = self.n_components // each
        return Segments(np.arange(count + 1) * length // count, _KINDS[self.segments])

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        return partial(by_tiles, self._model.sketch)

    def _projects(self) -> bool:
        return True

    def _restorer(self) -> Restorer:
        return self._model.restore

    def _set_attributes(self) -> None:
        self.edges_ = self._model.edges

    def _headlines(self) -> dict[str, object]:
        return {"segments": len(self._model.edges) - 1}
