"""Generative topographic mapping by deterministic annealing."""

import math
from dataclasses import KW_ONLY, replace
from typing import Annotated, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import require_two_rows, warn_not_converged
from salsa_dr.methods.base.declaration import CoolingRate, Standardize, estimator
from salsa_dr.methods.base.fitted import fitted_map
from salsa_dr.methods.base.mixins import InvertibleMixin, Restorer
from salsa_dr.methods.gtm.fit import GTMFit, memory_needed
from salsa_dr.methods.gtm.grid import Grid
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.parameters import Count, NonNegative, Range, Seed, draw_seed, per_axis, require
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource

MOST_NODES = 1_000_000
MOST_BASIS_FUNCTIONS = 10_000
_RANKED_ROWS = 100_000

_HISTORY = [
    ("stage", "U6"),
    ("temperature", float),
    ("free_energy", float),
    ("noise_variance", float),
    ("passes", int),
    ("rows", int),
]


@estimator
class GTM(InvertibleMixin[GTMModel]):
    """Generative topographic mapping, fitted by deterministic annealing.

    A regular grid of K nodes in [-1, 1]^L is mapped smoothly to centres `y_k` in the data's space,
    and the rows are modelled as an equal mixture of Gaussians around them [1]_. Annealing [2]_
    lowers the free energy `-T sum_n log mean_k N(x_n | y_k, s2)^(1/T)` while the temperature T
    falls to 1, where the free energy is minus the log-likelihood. Large data is annealed on a
    sample and then polished on every row. Beside the rows, memory is of the order of K times the
    columns, however many rows there are.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map: 1, 2 or 3.
    grid_size : int or tuple of int, default=None
        The number of nodes along each axis. By default it grows with the rows, up to 40 in two
        dimensions.
    basis_size : int or tuple of int, default=None
        The number of Gaussian basis functions along each axis. More of them let the map bend more.
        By default it grows with the rows, up to 16 in two dimensions.
    basis_width : float, default=1.0
        The standard deviation of a basis function, in units of their spacing. Wider is smoother.
    alpha : float, default=0.03
        The precision of the prior on the weights, for data scaled to a mean variance of 1. Higher
        makes the map stiffer.
    cooling : {"adaptive", "exponential", "linear"} or None, default="adaptive"
        How the temperature falls. Adaptive cooling follows the critical temperatures of the nodes.
        None runs plain EM on all rows.
    cooling_rate : float, default=None
        The factor, between 0 and 1, by which the temperature falls in a step. Higher is slower. By
        default it is 0.7 for adaptive cooling, and 0.95 otherwise.
    init : {"pca", "random"}, default="pca"
        Start from the principal plane, or from random weights. With "pca", plain EM is run beside
        annealing, and the likelier result is kept.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    max_iter : int, default=500
        The most EM passes at each temperature, and at each stage of polishing.
    tol : float, default=3e-5
        EM stops when a pass lowers the penalised free energy by less than this, per row and column.
    random_state : int, generator or None, default=0
        The seed of the samples, and of a random start.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The posterior mean of each fitted row. Beyond two million rows it is read on demand.
    latent_nodes_ : ndarray of shape (n_nodes, n_components)
        The position of each node on the map.
    node_centers_ : ndarray of shape (n_nodes, n_features)
        The centre of each node's Gaussian, in the data's units.
    noise_variance_ : float
        The variance of those Gaussians: in the data's units, or if `standardized_` in squared
        standard deviations.
    critical_temperature_ : float
        The temperature below which the map starts to unfold: the largest eigenvalue of the annealed
        rows' covariance, over their mean variance.
    history_ : structured ndarray
        For each step: its "stage", "temperature", penalised "free_energy" per row,
        "noise_variance", "passes" and "rows".
    n_iter_ : int
        The number of passes made, for EM and for the critical temperatures.
    converged_ : bool
        Whether the fit converged within `max_iter` passes.
    grid_size_ : tuple of int
        The number of nodes along each axis.
    basis_size_ : tuple of int
        The number of basis functions along each axis.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    Notes
    -----
    `transform_details` adds each row's "node", its "spread" (the posterior's root mean square
    distance from its mean), its "log_likelihood", and that likelihood's "percentile" among the
    training rows, which is near 0 for a row unlike them all.

    References
    ----------
    .. [1] C. M. Bishop, M. Svensén and C. K. I. Williams, "GTM: The generative topographic
       mapping", Neural Computation 10(1), 1998.
    .. [2] J. Y. Choi, J. Qiu, M. Pierce and G. Fox, "Generative topographic mapping by
       deterministic annealing", Procedia Computer Science 1(1), 2010.

    Examples
    --------
    >>> angles = np.linspace(0, 5, 200)
    >>> arc = np.column_stack([np.cos(angles), np.sin(angles), angles])
    >>> GTM(n_components=1).fit_transform(arc).shape
    (200, 1)
    """

    _name = "gtm"
    _scales_itself = True
    _details = ("node", "spread", "log_likelihood", "percentile")

    n_components: Annotated[int, Range(1, 3)] = 2
    _: KW_ONLY
    grid_size: Annotated[int | tuple[int, ...] | None, Range(2, 10_000)] = None
    basis_size: Annotated[int | tuple[int, ...] | None, Range(2, 256)] = None
    basis_width: Annotated[float, Range(0.1, 100)] = 1.0
    alpha: NonNegative = 0.03
    cooling: Literal["adaptive", "exponential", "linear"] | None = "adaptive"
    cooling_rate: CoolingRate = None
    init: Literal["pca", "random"] = "pca"
    standardize: Standardize = "auto"
    max_iter: Count = 500
    tol: NonNegative = 3e-5
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name, most in (("grid_size", MOST_NODES), ("basis_size", MOST_BASIS_FUNCTIONS)):
            count = math.prod(per_axis(name, getattr(self, name), self.n_components, default=1))
            if count > most:
                raise InputError(
                    f"{name} gives {count:,} in all, and the limit is {most:,}. Lower it."
                )

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> GTMModel:
        require_two_rows(source)
        fit = GTMFit(
            source,
            grid=self._grid_for(source, executor),
            executor=executor,
            checkpoint=checkpoint,
            alpha=self.alpha,
            cooling=self.cooling,
            cooling_rate=self.cooling_rate,
            random_start=self.init == "random",
            standardize=self.standardized_,
            max_iter=self.max_iter,
            tol=self.tol,
            seed=self._seed(checkpoint),
        )
        model = fit.run()
        if not model.converged:
            warn_not_converged("GTM", self.max_iter)

        # A new row's likelihood is ranked among those of a sample of the fitted rows.
        sample = gather_sample(executor, source, _RANKED_ROWS, fit.seed + 1)
        placer = model.placer(source.form, ("log_likelihood",))
        likelihoods = placing.gather(executor, placer, sample)["log_likelihood"]
        return replace(model, percentiles=np.quantile(likelihoods, np.linspace(0, 1, 1001)))

    def _grid_for(self, source: RowSource, executor: Executor) -> Grid:
        """Return the nodes and the basis for these rows, or refuse if they cannot fit in memory."""
        n_nodes, n_basis = _default_sizes(len(source), self.n_components)
        shape = per_axis("grid_size", self.grid_size, self.n_components, n_nodes)
        basis_shape = per_axis("basis_size", self.basis_size, self.n_components, n_basis)
        sizes = zip(shape, basis_shape, strict=True)
        if self.grid_size is None:  # the nodes must be dense enough to follow the map's bends
            few = 24 if self.n_components < 3 else 0
            shape = tuple(max(nodes, 2 * basis, min(3 * basis, few)) for nodes, basis in sizes)
        elif self.basis_size is None:
            basis_shape = tuple(min(basis, max(2, (nodes + 1) // 2)) for nodes, basis in sizes)
        needed = memory_needed(source.shape[1], shape, math.prod(basis_shape), executor.threads)
        what = f"A GTM of {math.prod(shape):,} nodes on {source.shape[1]:,} columns"
        require_memory(needed, what, "Use a smaller grid_size, fewer columns or fewer workers.")
        return Grid.of(shape, basis_shape, self.basis_width)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        return self._model.placer(form, outputs)

    def _set_attributes(self) -> None:
        model = self._model
        unit = 1.0 if self.standardized_ else float(model.scale[0]) ** -2
        history = np.array(list(model.history), _HISTORY)
        history["free_energy"] -= model.log_jacobian
        history["noise_variance"] *= unit
        self.latent_nodes_ = model.grid.nodes.copy()
        self.node_centers_ = model.space.undo(model.parameters.centers(model.grid))
        self.noise_variance_ = model.parameters.noise_variance * unit
        self.critical_temperature_ = model.critical_temperature
        self.history_ = history
        self.n_iter_ = model.passes
        self.converged_ = model.converged
        self.grid_size_ = model.grid.shape
        self.basis_size_ = tuple(len(axis.mixing) for axis in model.grid.axes)

    def _headlines(self) -> dict[str, object]:
        headlines = self._attributes(
            "grid_size",
            "basis_size",
            "critical_temperature",
            "noise_variance",
            "n_iter",
            "converged",
        )
        return headlines | {"median_log_likelihood": float(np.median(self._model.percentiles))}

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return each row's most likely node.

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

    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Return `responsibilities`, under the name that scikit-learn's mixtures use.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        responsibilities : ndarray of shape (n_rows, n_nodes)
            The probabilities, which add up to 1 for each row.
        """
        return self.responsibilities(X)

    def responsibilities(self, X: RowsLike) -> np.ndarray:
        """Return the posterior probability of each node for each row.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        responsibilities : ndarray of shape (n_rows, n_nodes)
            The probabilities, which add up to 1 for each row.
        """

        def gather(rows: RowSource, executor: Executor) -> np.ndarray:
            n_nodes = self._model.grid.n_nodes
            what = f"Responsibilities of {n_nodes:,} nodes for {len(rows):,} rows"
            require_memory(8 * n_nodes * len(rows), what, "Ask for fewer rows at a time.")
            placer = self._placer(rows.form, ("responsibilities",))
            return placing.gather(executor, placer, rows)["responsibilities"]

        return fitted_map(self).on_rows(X, gather)

    def score_samples(self, X: RowsLike) -> np.ndarray:
        """Return each row's log-likelihood under the mixture.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        log_likelihoods : ndarray of shape (n_rows,)
            The logarithms of densities in the data's units.
        """
        return self._place(X, "log_likelihood")["log_likelihood"]

    def score(self, X: RowsLike, y: None = None) -> float:
        """Return the mean log-likelihood of the rows. Memory does not grow with their number.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.
        y : None, default=None
            It is ignored, and is here for scikit-learn's pipelines.

        Returns
        -------
        score : float
            The mean of `score_samples`. Higher is better.
        """
        return self._mean(X, "log_likelihood")

    def _restorer(self) -> Restorer:
        return self._model.restore

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> np.ndarray:
        """Draw rows from the mixture.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows to draw.
        random_state : int, generator or None, default=None
            The seed of the draws. By default it is the estimator's own.

        Returns
        -------
        rows : ndarray of shape (n_samples, n_features)
            Random rows in the data's units.
        """
        check_is_fitted(self)
        require("n_samples", n_samples, Count)
        model = self._model
        seed = draw_seed(self.random_state if random_state is None else random_state)
        rng = np.random.default_rng(seed)
        nodes = rng.integers(model.grid.n_nodes, size=n_samples)
        centers = model.parameters.centers(model.grid)[nodes]
        return model.space.undo(rng.normal(centers, math.sqrt(model.parameters.noise_variance)))


def _default_sizes(n_rows: int, n_axes: int) -> tuple[int, int]:
    """Return the nodes and basis functions along an axis: 30 and 12 for 20,000 rows in 2-D."""
    nodes = min(40.0, max(10.0, 30 * (n_rows / 20_000) ** 0.15))
    basis = min(16.0, 12 * (n_rows / 20_000) ** 0.17)
    if n_axes == 1:
        nodes, basis = 4 * nodes, 2 * basis
    elif n_axes == 3:
        nodes, basis = 1.3 * nodes ** (2 / 3), 1.1 * basis ** (2 / 3)
    even = 2 * round(basis / 2)  # the kernel takes the functions in pairs
    return round(nodes), even if basis > 3.5 else 3
