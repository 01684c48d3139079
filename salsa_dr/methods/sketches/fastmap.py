"""Coordinates from distances to pairs of pivots."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import Dimensions, Standardize, estimator
from salsa_dr.methods.sketches.pivot_method import PivotMethod, Pivots, Pool, all_equal
from salsa_dr.metrics.choice import RowMetric
from salsa_dr.metrics.measures import Measure
from salsa_dr.numerics.projection import Projection
from salsa_dr.parameters import Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource, to_dense
from salsa_dr.storage.serialization import storable

POOL_ROWS = 10_000
_POOL_BYTES = 256 << 20
_SWEEPS = 4  # at most, in search of a far pair
_NOTHING_LEFT = 1e-13  # of the first pair's squared distance


@storable("FastMapModel")
@dataclass(frozen=True)
class FastMapModel:
    """Axis n runs from pivot 2n to pivot 2n + 1, which are `lengths[n]` apart along it.

    `places` are the pivots' coordinates. For Euclidean distances, `axes` are the directions.
    """

    metric: str
    pivots: Pivots
    places: np.ndarray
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

    n_components: Dimensions = 2
    _: KW_ONLY
    metric: RowMetric = "auto"
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> FastMapModel:
        size = max(4 * self.n_components, min(POOL_ROWS, _POOL_BYTES // source.row_bytes))
        pool = self._pool(source, executor, size)
        points, chosen = np.zeros((len(pool), self.n_components)), []
        lengths: list[float] = []
        with progress.task("Choosing pivots", self.n_components, "axes") as task:
            for axis in range(self.n_components):
                a, from_a, b, from_b = _far_pair(pool, points[:, :axis])
                if from_a[b] <= (lengths[0] ** 2 * _NOTHING_LEFT if lengths else 0):
                    break
                chosen += [a, b]
                lengths.append(np.sqrt(from_a[b]))
                points[:, axis] = _along(from_a, from_b, lengths[-1])
                task.advance()
        if not chosen:
            raise all_equal(pool)
        model = FastMapModel(
            pool.measure.name, pool.pivots(chosen), points[chosen], np.array(lengths)
        )
        return replace(model, axes=_directions(model)) if model.metric == "euclidean" else model

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model = self._model
        if model.axes is None:
            return partial(_place, model, self._measure())
        origin = to_dense(model.pivots.rows[:1])[0].astype(np.float64)
        return partial(_project, Projection(origin, model.axes[:-1], form), model.axes[-1])

    def _projects(self) -> bool:
        return self._model.axes is not None

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.pivots_ = self._model.pivots.numbers.reshape(-1, 2)


def _along(from_a: np.ndarray, from_b: np.ndarray, length: float) -> np.ndarray:
    return np.asarray((from_a - from_b) / (2 * length) + length / 2)


def _far_pair(pool: Pool, points: np.ndarray) -> tuple[int, np.ndarray, int, np.ndarray]:
    """Walk to the farthest row, again and again. Return the last two, with what is left of their
    squared distances from all."""

    def left(row: int) -> np.ndarray:
        return np.asarray(pool.squares(row) - np.square(points - points[row]).sum(axis=1))

    a = b = points.shape[1] * 7919 % len(pool)
    from_a = from_b = left(b)
    for sweep in range(_SWEEPS - 1):
        farthest = int(from_b.argmax())
        if sweep and from_b[farthest] <= from_b[a]:
            break
        a, from_a, b, from_b = b, from_b, farthest, left(farthest)
    return a, from_a, b, from_b


def _directions(model: FastMapModel) -> np.ndarray:
    """Return the orthonormal axes as columns, above the first pivot's coordinates."""
    rows, count = to_dense(model.pivots.rows).astype(np.float64), model.places.shape[1]
    axes, upper = np.linalg.qr((rows[1::2] - rows[::2]).T)
    axes = np.pad(axes * np.sign(upper.diagonal()), ((0, 0), (0, count - axes.shape[1])))
    return np.vstack([axes, model.places[0]])


def _project(
    projection: Projection, offset: np.ndarray, block: Block, first_row: int
) -> placing.Results:
    return {"embedding": projection(block, first_row) + offset}


def _place(model: FastMapModel, measure: Measure, block: Block, first_row: int) -> placing.Results:
    left = np.ascontiguousarray(model.pivots.distances(measure, block, first_row)) ** 2
    points = np.zeros((block.shape[0], model.places.shape[1]))
    for axis, length in enumerate(model.lengths):
        points[:, axis] = along = _along(left[2 * axis], left[2 * axis + 1], length)
        later = slice(2 * axis + 2, None)
        left[later] -= (along - model.places[later, axis, None]) ** 2
    return {"embedding": points}
