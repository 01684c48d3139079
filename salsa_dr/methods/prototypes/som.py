"""Self-organising maps."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from scipy.spatial import KDTree

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import warn_not_converged
from salsa_dr.methods.base.declaration import CoolingRate, Standardize, estimator
from salsa_dr.methods.base.mixins import IncrementalMixin, InvertibleMixin, Restorer
from salsa_dr.methods.prototypes.lattice import Lattice
from salsa_dr.methods.prototypes.som_fit import SOMState, SOMTrainer, default_side
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.numerics.centers import CenterTable, TileScores
from salsa_dr.numerics.stages import Stages, space_of
from salsa_dr.numerics.voronoi import ModelSpace
from salsa_dr.parameters import Count, NonNegative, Range, Seed, per_axis
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable

MOST_NODES = 100_000
_SCORED_ROWS = 10_000
_STREAM_ROWS = 10_000  # `partial_fit` sizes its default lattice for at least this many
_HISTORY = [
    ("stage", "U6"),
    ("temperature", float),
    ("sigma", float),
    ("free_energy", float),
    ("rows", int),
]


@storable("SOMModel")
@dataclass(frozen=True)
class SOMModel:
    """A trained lattice in its space, and its quantisation and topographic errors."""

    lattice: Lattice
    space: ModelSpace
    state: SOMState
    errors: tuple[float, ...] = (0.0, 0.0)

    def squared_sides(self) -> np.ndarray:
        """Return the squared distance from each centre to each of its neighbours'."""
        centers = self.state.centers
        gaps = (centers[others] - centers for others in self.lattice.neighbors.T)
        return np.column_stack([np.einsum("kd,kd->k", gap, gap) for gap in gaps])

    def placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        centers = CenterTable.of(self.state.centers, self.space.centering(form))
        sides = self.squared_sides() if "embedding" in outputs else np.zeros(0)
        describe = _NodeResults(centers, self.lattice, sides, self.space, outputs)
        return partial(centers.place, describe, outputs)

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Return the nearest node's centre, moved towards its neighbours' as the point is."""
        lattice, centers = self.lattice, self.state.centers
        best = KDTree(lattice.nodes).query(points)[1]
        rows, offsets = centers[best], points - lattice.nodes[best]
        for others in lattice.neighbors[best].T:
            shares = (offsets * (lattice.nodes[others] - lattice.nodes[best])).sum(axis=1)
            rows += lattice.overlap * shares.clip(0, 1)[:, None] * (centers[others] - centers[best])
        return self.space.in_data_units(rows)


@estimator
class SOM(InvertibleMixin[SOMModel], IncrementalMixin[SOMModel]):
    """A self-organising map (Kohonen), trained in batches or by deterministic annealing.

    Each node of a lattice has a centre in the data's space. A pass gives each row to its nearest
    centre, and moves every centre to the mean of all rows, weighted by a Gaussian of the distance
    on the lattice between the two nodes. That neighbourhood narrows from pass to pass. The annealed
    form is soft topographic vector quantisation (Graepel, Burger and Obermayer). Large data trains
    on a sample and is polished on every row. Beside the rows, memory is of the order of K x D.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map: 1, 2 or 3.
    grid_size : int or tuple of int, default=None
        The number of nodes along each axis. By default there are about `5 sqrt(n_rows)` in all, and
        at most 1,600.
    topology : {"rectangular", "hexagonal"}, default="rectangular"
        The shape of the lattice. A hexagonal one has two dimensions.
    sigma : float, default=0.365
        The final standard deviation of the neighbourhood, in node spacings. Wider gives a smoother
        map, with less topographic error and more quantisation error.
    cooling : {"adaptive", "exponential", "linear"} or None, default=None
        Anneal the map on this schedule. By default it is trained in batches, without annealing.
    cooling_rate : float, default=None
        The factor, between 0 and 1, by which the temperature falls in a step. Higher is slower. By
        default it is 0.7 for adaptive cooling, and 0.95 otherwise.
    n_steps : int, default=30
        The number of passes in which the neighbourhood narrows from 0.3 of the lattice to its final
        width.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest. With `partial_fit`, the first batch
        decides.
    max_iter : int, default=100
        The most passes at the final width, at each stage of polishing.
    tol : float, default=2e-3
        The passes at the final width stop when the rows' mean cost changes by less than this share
        of it.
    random_state : int, generator or None, default=0
        The seed of the samples.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        Each row lies in its node's cell, moved towards the neighbours that it resembles.
    latent_nodes_ : ndarray of shape (n_nodes, n_components)
        The positions of the nodes on the map, one unit apart.
    node_centers_ : ndarray of shape (n_nodes, n_features)
        The centre of each node, in the data's units.
    hits_ : ndarray of shape (n_nodes,)
        The number of rows that each node was given in the last pass.
    u_matrix_ : ndarray of shape grid_size_
        The mean distance from each node's centre to those of its neighbours.
    quantization_error_ : float
        The mean distance from the nearest centre, over up to 10,000 rows of the last `fit` or
        `partial_fit`.
    topographic_error_ : float
        The share of those rows whose two nearest nodes do not touch.
    history_ : structured ndarray
        For each pass: its "stage", "temperature", "sigma", "free_energy" per row, and "rows".
    n_iter_ : int
        The number of passes made.
    converged_ : bool
        Whether the fit converged within `max_iter` passes.
    grid_size_ : tuple of int
        The number of nodes along each axis.
    topology_ : str
        The shape of the fitted lattice.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    Notes
    -----
    `transform_details` adds each row's "node" and its "distance" from that node's centre.

    References
    ----------
    .. [1] T. Kohonen, "Self-Organizing Maps", third edition, Springer, 2001.
    .. [2] T. Graepel, M. Burger and K. Obermayer, "Phase transitions in stochastic self-organizing
       maps", Physical Review E 56(4), 1997.

    Examples
    --------
    >>> rows = np.random.default_rng(0).random((500, 2))
    >>> SOM(grid_size=(8, 6), topology="hexagonal").fit(rows).u_matrix_.shape
    (8, 6)
    """

    _name = "som"
    _scales_itself = True
    _details = ("node", "distance")

    n_components: Annotated[int, Range(1, 3)] = 2
    _: KW_ONLY
    grid_size: Annotated[int | tuple[int, ...] | None, Range(2, 1000)] = None
    topology: Literal["rectangular", "hexagonal"] = "rectangular"
    sigma: Annotated[float, Range(0.01, 1000)] = 0.365
    cooling: Literal["adaptive", "exponential", "linear"] | None = None
    cooling_rate: CoolingRate = None
    n_steps: Count = 30
    standardize: Standardize = "auto"
    max_iter: Count = 100
    tol: NonNegative = 2e-3
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.topology == "hexagonal" and self.n_components != 2:
            raise InputError("A hexagonal lattice has two axes. Set n_components to 2.")
        count = self._lattice(1).n_nodes
        if count > MOST_NODES:
            raise InputError(
                f"grid_size gives {count:,} in all, and the limit is {MOST_NODES:,}. Lower it."
            )

    def _lattice(self, n_rows: int) -> Lattice:
        default = default_side(n_rows, self.n_components)
        shape = per_axis("grid_size", self.grid_size, self.n_components, default)
        return Lattice(shape, self.topology == "hexagonal")

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> SOMModel:
        return self._train(self._lattice(len(source)), None, source, executor, checkpoint)

    def _update(self, model: SOMModel | None, source: RowSource, executor: Executor) -> SOMModel:
        lattice = model.lattice if model else self._lattice(max(len(source), _STREAM_ROWS))
        return self._train(lattice, model, source, executor, Checkpoint())

    def _train(
        self,
        lattice: Lattice,
        earlier: SOMModel | None,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
    ) -> SOMModel:
        seed = self._seed(checkpoint)
        stages = Stages(source, executor, checkpoint, lattice.n_nodes, seed)
        space = earlier.space if earlier else space_of(stages.moments, self.standardized_)
        with progress.task("Organising", unit="passes") as task:
            trainer = SOMTrainer(
                lattice,
                space,
                width=self.sigma,
                cooling=self.cooling,
                cooling_rate=self.cooling_rate,
                n_steps=self.n_steps,
                max_iter=self.max_iter,
                tol=self.tol,
                checkpoint=checkpoint,
                task=task,
                earlier=earlier.state if earlier else None,
            )
            state = stages.run(space, trainer.start, trainer.polish).without_rows()
        if not state.converged:
            warn_not_converged("SOM", self.max_iter)
        spread = state.cost + state.mass @ np.square(state.centers).sum(axis=1) / state.mass.sum()
        model = SOMModel(lattice, replace(space, spread=float(spread), cost=state.cost), state)
        scored = gather_sample(executor, source, _SCORED_ROWS, seed + 1)
        errors = "distance", "topographic_error"
        found = placing.gather(executor, model.placer(source.form, errors), scored)
        return replace(model, errors=tuple(float(found[name].mean()) for name in errors))

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        return self._model.placer(form, outputs)

    def _restorer(self) -> Restorer:
        return self._model.restore

    def _set_attributes(self) -> None:
        model = self._model
        lattice, space, state = model.lattice, model.space, model.state
        history = np.array(list(state.history), _HISTORY)
        for name in ("temperature", "free_energy"):
            history[name] *= space.unit**2
        n_sides = (lattice.neighbors != np.arange(lattice.n_nodes)[:, None]).sum(axis=1)
        heights = np.sqrt(model.squared_sides()).sum(axis=1) * space.unit / n_sides
        self.latent_nodes_ = lattice.nodes.copy()
        self.node_centers_ = space.in_data_units(state.centers)
        self.hits_ = state.mass.round().astype(np.int64)
        self.u_matrix_ = heights.reshape(lattice.shape)
        self.quantization_error_, self.topographic_error_ = model.errors
        self.history_ = history
        self.n_iter_ = len(history)
        self.converged_ = state.converged
        self.grid_size_ = lattice.shape
        self.topology_ = "hexagonal" if lattice.hexagonal else "rectangular"

    def _headlines(self) -> dict[str, object]:
        names = ("grid_size", "quantization_error", "topographic_error", "n_iter", "converged")
        return self._attributes(*names)

    def _holds_rows(self) -> bool:
        return self._model.state.exposes_rows

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return each row's nearest node.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        nodes : ndarray of shape (n_rows,)
            Indices into `latent_nodes_`.
        """
        return self._place(X, "node")["node"].astype(np.int64)

    def quantization_error(self, X: RowsLike) -> float:
        """Return how far the rows lie from the map.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        error : float
            The rows' mean distance from their nearest centres.
        """
        return self._mean(X, "distance")

    def topographic_error(self, X: RowsLike) -> float:
        """Return how often the map is torn or folded at these rows.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        error : float
            The share of rows whose two nearest nodes do not touch, even at a corner.
        """
        return self._mean(X, "topographic_error")

    def score(self, X: RowsLike, y: None = None) -> float:
        """Return how close the rows lie to the map.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.
        y : None, default=None
            It is ignored, and is here for scikit-learn's pipelines.

        Returns
        -------
        score : float
            Minus the quantisation error.
        """
        return -self.quantization_error(X)


@dataclass(frozen=True)
class _NodeResults:
    """Gives the `outputs` for the rows of a tile, from their scores for the centres."""

    centers: CenterTable
    lattice: Lattice
    squared_sides: np.ndarray
    space: ModelSpace
    outputs: tuple[str, ...]

    def __call__(self, visit: TileScores) -> placing.Results:
        results = {"node": visit.best, "distance": np.sqrt(visit.costs) * self.space.unit}
        if "embedding" in self.outputs:
            results["embedding"] = self._positions(visit)
        if "topographic_error" in self.outputs:
            second, _ = self.centers.runner_up(visit.products, visit.best)
            results["topographic_error"] = ~self.lattice.touch(visit.best, second)
        return results

    def _positions(self, visit: TileScores) -> np.ndarray:
        """Move each row towards each neighbour, as far as it lies along the side between them."""
        lattice, best = self.lattice, visit.best
        others, sides = lattice.neighbors[best], self.squared_sides[best]
        scores = np.take_along_axis(visit.products, others, 1) + self.centers.constants[others]
        along = sides / 2 + scores - visit.top[:, None]
        shares = (along / (sides + 1e-3 * self.space.cost + 1e-12)).clip(0)
        steps = lattice.nodes[others.T] - lattice.nodes[best]
        offsets = sum(share[:, None] * step for share, step in zip(shares.T, steps, strict=True))
        offsets *= lattice.overlap
        reach = (offsets * steps).sum(axis=2).max(axis=0)  # a half is the cell's edge
        positions = lattice.nodes[best] + offsets / np.maximum(1, reach / 0.499)[:, None]
        return np.asarray(positions, np.float32)
