"""Coordinates from distances to pairs of pivots."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import all_rows_equal
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.sketches.pivot_method import PivotCandidates, PivotMethod, PivotModel
from salsa_dr.metrics.metrics import Metric
from salsa_dr.numerics.projection import Projection
from salsa_dr.parameters import Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource, to_dense
from salsa_dr.storage.serialization import storable

POOL_ROWS = 10_000
_POOL_BYTES = 256 << 20
_SWEEPS = 4  # the most in the search for a far pair
_NOTHING_LEFT = 1e-13  # as a share of the first pair's squared distance


@storable("FastMapModel", pivot_coordinates="places")
@dataclass(frozen=True)
class FastMapModel(PivotModel):
    """Axis n runs from pivot 2n to pivot 2n + 1, which are `lengths[n]` apart along it.

    For Euclidean distances, `axes` are the axes' directions.
    """

    pivot_coordinates: np.ndarray
    lengths: np.ndarray
    axes: np.ndarray | None = None


@estimator
class FastMap(PivotMethod[FastMapModel]):
    """FastMap (Faloutsos and Lin 1995).

    Each axis is the line through two far-apart pivots. The cosine law gives a row's place on it,
    and what the axis explains is taken out of the distances before the next. Placing a row takes
    two distances for each axis; finding the pivots takes at most four more for each of 10,000 rows.

    For Euclidean distances this is an orthogonal projection, so no distance grows. For others some
    may, and the axes stop early, with zeros, if the distances are used up.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map.
    metric : str or callable, default="auto"
        The distance between two rows, by a name such as "euclidean", "tanimoto", "cosine" or
        "manhattan". "auto" is Tanimoto for fingerprints, and otherwise Euclidean. In Python it may
        be a function of two objects, and the input is then a list of any objects, such as strings.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the sample that the pivots come from.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates.
    pivots_ : ndarray of shape (n_axes, 2)
        The numbers of the two rows that each axis runs through.
    metric_ : str
        The name of the metric that was used.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    References
    ----------
    .. [1] C. Faloutsos and K.-I. Lin, "FastMap: a fast algorithm for indexing, data-mining and
       visualization of traditional and multimedia datasets", ACM SIGMOD, 1995.

    Examples
    --------
    >>> def apart(a, b):
    ...     return abs(len(a) - len(b))
    >>> points = FastMap(1, metric=apart).fit_transform(["a", "abc", "abcdef"])
    >>> np.abs(points - points[0]).ravel().round(6).tolist()
    [0.0, 2.0, 5.0]
    """

    _name = "fastmap"

    _: KW_ONLY
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> FastMapModel:
        size = max(4 * self.n_components, min(POOL_ROWS, _POOL_BYTES // source.row_bytes))
        candidates = self._candidates(source, executor, size)
        points = np.zeros((len(candidates), self.n_components))
        chosen: list[int] = []
        lengths: list[float] = []
        with progress.task("Choosing pivots", self.n_components, "axes") as task:
            for axis in range(self.n_components):
                a, from_a, b, from_b = _far_pair(candidates, points[:, :axis])
                if from_a[b] <= (lengths[0] ** 2 * _NOTHING_LEFT if lengths else 0):
                    break
                chosen += [a, b]
                lengths.append(np.sqrt(from_a[b]))
                points[:, axis] = _along(from_a, from_b, lengths[-1])
                task.advance()
        if not chosen:
            raise all_rows_equal(len(candidates))
        pivots = candidates.pivots(chosen)
        model = FastMapModel(candidates.metric.name, pivots, points[chosen], np.array(lengths))
        return replace(model, axes=_directions(model)) if model.metric == "euclidean" else model

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model = self._model
        if model.axes is None:
            return partial(_place, model, self._fitted_metric())
        origin = to_dense(model.pivots.rows[:1])[0].astype(np.float64)
        return partial(_project, Projection(origin, model.axes[:-1], form), model.axes[-1])

    def _projects(self) -> bool:
        return self._model.axes is not None

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.pivots_ = self.pivots_.reshape(-1, 2)


def _along(from_a: np.ndarray, from_b: np.ndarray, length: float) -> np.ndarray:
    """Return places along the line from a to b, from squared distances, by the law of cosines."""
    return (from_a - from_b) / (2 * length) + length / 2


def _far_pair(
    candidates: PivotCandidates, points: np.ndarray
) -> tuple[int, np.ndarray, int, np.ndarray]:
    """Walk to the farthest row again and again, and return the last two rows.

    Each comes with its squared distances from all rows, less what the axes `points` explain.
    """

    def residuals(row: int) -> np.ndarray:
        return candidates.squared_distances(row) - np.square(points - points[row]).sum(axis=1)

    a = b = points.shape[1] * 7919 % len(candidates)
    from_a = from_b = residuals(b)
    for sweep in range(_SWEEPS - 1):
        farthest = int(from_b.argmax())
        if sweep and from_b[farthest] <= from_b[a]:
            break
        a, from_a, b, from_b = b, from_b, farthest, residuals(farthest)
    return a, from_a, b, from_b


def _directions(model: FastMapModel) -> np.ndarray:
    """Return the orthonormal axes as columns, above the first pivot's coordinates."""
    rows = to_dense(model.pivots.rows).astype(np.float64)
    count = model.pivot_coordinates.shape[1]
    axes, upper = np.linalg.qr((rows[1::2] - rows[::2]).T)
    axes = np.pad(axes * np.sign(upper.diagonal()), ((0, 0), (0, count - axes.shape[1])))
    return np.vstack([axes, model.pivot_coordinates[0]])


def _project(
    projection: Projection, offset: np.ndarray, block: Block, first_row: int
) -> placing.Results:
    return {"embedding": projection(block, first_row) + offset}


def _place(model: FastMapModel, metric: Metric, block: Block, first_row: int) -> placing.Results:
    residuals = np.ascontiguousarray(model.pivots.distances(metric, block, first_row)) ** 2
    points = np.zeros((block.shape[0], model.pivot_coordinates.shape[1]))
    for axis, length in enumerate(model.lengths):
        points[:, axis] = along = _along(residuals[2 * axis], residuals[2 * axis + 1], length)
        later = slice(2 * axis + 2, None)
        residuals[later] -= (along - model.pivot_coordinates[later, axis, None]) ** 2
    return {"embedding": points}
