"""What methods that keep neighbourhoods share: distinct rows, landmarks, and placing new rows."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Generic, Protocol, TypeVar

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import all_rows_equal, require_two_rows
from salsa_dr.methods.base.dissimilarities import landmark_rows
from salsa_dr.methods.base.held_rows import RowHoldingMethod
from salsa_dr.metrics.choice import choose_metric
from salsa_dr.metrics.matrix_checks import check_matrix
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.exact import nearest_points
from salsa_dr.neighbors.nearest import graph_in
from salsa_dr.neighbors.piecewise import AnySearcher, searcher_of
from salsa_dr.neighbors.points import DistinctRows, Reference, gather_points
from salsa_dr.neighbors.weights import over_farthest
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.rows import Block, Form, MemorySource, RowSource
from salsa_dr.storage.serialization import storable

MOST_EXACT, LANDMARKS = 200_000, 50_000
N_NEIGHBORS = 10
_NEAR = 0.05  # of a neighbourhood's radius; a row that is nearer slides to its fitted neighbour

Estimate = Callable[[Block, np.ndarray, np.ndarray], np.ndarray]


class HasCoordinates(Protocol):
    """A method's own result for the distinct rows."""

    @property
    def coordinates(self) -> np.ndarray: ...


Layout = TypeVar("Layout", bound=HasCoordinates)


@storable("NeighborModel")
@dataclass(frozen=True)
class NeighborModel(Generic[Layout]):
    """An embedding of distinct rows.

    Attributes
    ----------
    layout : Layout
        The method's own result, with the `coordinates` of those rows.
    reference : Reference
        The rows, or their columns in a precomputed matrix.
    metric : str
        The name of the metric.
    places : ndarray
        For each embedded row, its place among the distinct ones.
    landmarks : ndarray or None
        The numbers of the embedded rows, unless they are all the rows.
    """

    layout: Layout
    reference: Reference
    metric: str
    places: np.ndarray
    landmarks: np.ndarray | None


class NeighborEmbedding(RowHoldingMethod[NeighborModel[Layout]]):
    """Embeds the distinct rows, each counting once, and places a new row by its nearest ones."""

    approximate: Approximate = False
    _reads_shards: ClassVar[bool] = False  # whether `_lay_out` can use rows that are on disk

    @abstractmethod
    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> Layout:
        """Return a `storable` result with the points' `coordinates`."""

    @abstractmethod
    def _estimate(self) -> tuple[int, Estimate]:
        """Return a count of neighbours, and what places a block by their distances and numbers."""

    def _require_size(self, n_rows: int) -> None:
        """Refuse, before any is read, a number of rows that does not suit the parameters."""

    def _limits(self, source: RowSource) -> tuple[float, int]:
        if callable(self.metric) or self._takes_matrix:
            return super()._limits(source)
        return MOST_EXACT, LANDMARKS

    def _solve(
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint
    ) -> NeighborModel[Layout]:
        seed = self._seed(checkpoint)
        require_two_rows(source)
        metric = choose_metric(self.metric, source)
        count = self._exact_rows(len(source), self._limits(source))
        self._require_size(count)
        landmarks, rows = None, source
        if isinstance(source, Matrix):
            points = self._points_of_matrix(source, executor, count)
        else:
            if count < len(source):
                block, landmarks = landmark_rows(source, executor, count, seed)
                rows = MemorySource(block)
            for_shards = checkpoint if self._reads_shards else None
            points = gather_points(rows, executor, metric, for_shards)
        if len(points) == 1:
            raise all_rows_equal(count)
        layout = self._lay_out(points, executor, checkpoint, seed)
        return NeighborModel(layout, points.reference, metric.name, points.places, landmarks)

    def _points_of_matrix(self, matrix: Matrix, executor: Executor, count: int) -> DistinctRows:
        if count < len(matrix):
            raise InputError("n_landmarks is for rows of features. Leave it out for a matrix.")
        if graph_in(matrix) is None:
            checked = check_matrix(executor, matrix, None, self.symmetrize, self.proximity)
            if not checked.absent:
                return DistinctRows.of_matrix(executor, checked)
        raise InputError(
            f"{type(self).__name__} needs a dense matrix with every dissimilarity. Fill it in; or "
            "use Isomap, or LaplacianEigenmaps with affinity='precomputed', which take a graph."
        )

    def _nearest(
        self, points: DistinctRows, count: int, executor: Executor, checkpoint: Checkpoint
    ) -> tuple[np.ndarray, np.ndarray]:
        return nearest_points(points, count, executor, checkpoint, approximate=self.approximate)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model = self._model
        searcher = searcher_of(model.reference, Metric(model.metric).with_function(self.metric))
        count, estimate = self._estimate()
        count = min(count, len(searcher))
        return partial(_place, searcher, count, model.layout.coordinates, estimate)

    def _fitted(self) -> placing.Results | None:
        model = self._model
        everything = model.landmarks is None
        return {"embedding": model.layout.coordinates[model.places]} if everything else None

    def _set_attributes(self) -> None:
        self.landmarks_ = self._model.landmarks
        self.metric_ = self._model.metric

    def _headlines(self) -> dict[str, object]:
        landmarks = {} if self.landmarks_ is None else {"landmarks": len(self.landmarks_)}
        return {"metric": self.metric_, **landmarks}


def require_more_rows(name: str, value: float | None, n_rows: int) -> None:
    if value is not None and value >= n_rows:
        raise InputError(
            f"{name} is {value:g}, but there are only {n_rows:,} rows to embed, and a row is not "
            f"its own neighbour. Give at most {n_rows - 1:,}."
        )


def neighbor_count(n_neighbors: int | None, n_points: int) -> int:
    """Return how many neighbours each of some distinct rows gets."""
    return min(int(n_neighbors or N_NEIGHBORS), n_points - 1)


def is_asinh(scale: str, points: DistinctRows) -> bool:
    """Tell what the parameter `scale` means for these points."""
    return scale == "asinh" or (scale == "auto" and points.are_bits)


def _place(
    searcher: AnySearcher,
    count: int,
    coordinates: np.ndarray,
    estimate: Estimate,
    block: Block,
    first_row: int,
) -> placing.Results:
    distances, indices = searcher.nearest(block, count, first_row)
    if (lost := ~np.isfinite(distances[:, -1])).any():
        raise InputError(
            f"Row {first_row + lost.argmax():,} (counting from 0) has fewer than {count} finite "
            "dissimilarities from the fitted rows. Are some missing, or in other units?"
        )
    nearest = coordinates[indices[:, 0]]
    away = over_farthest(distances)[:, :1]
    shift = estimate(block, distances, indices) - nearest
    return {"embedding": nearest + np.minimum(1, away / _NEAR) * shift}
