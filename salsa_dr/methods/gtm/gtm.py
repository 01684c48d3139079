"""Generative topographic mapping by deterministic annealing."""

import math
import warnings
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import CoolingRate, Standardize, estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.standardizing import Standardizer
from salsa_dr.methods.gtm.fit import GTMFit, GTMSettings, memory_needed
from salsa_dr.methods.gtm.grid import Grid
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.parameters import Count, NonNegative, Range, Seed, as_json, draw_seed, require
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
class GTM(Method[GTMModel]):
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

    name = "gtm"
    _scales_itself = True
    details = ("node", "spread", "log_likelihood", "percentile")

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

    def check_parameters(self) -> None:
        super().check_parameters()
        for name, most in (("grid_size", MOST_NODES), ("basis_size", MOST_BASIS_FUNCTIONS)):
            if (count := math.prod(self._per_axis(name, 1))) > most:
                raise InputError(
                    f"{name} gives {count:,} in all, and the limit is {most:,}. Lower it."
                )

    def _per_axis(self, name: str, default: int) -> tuple[int, ...]:
        given = getattr(self, name)
        sizes = np.atleast_1d(default if given is None else given).tolist()
        if np.ndim(given) and len(sizes) != self.n_components:
            raise InputError(
                f"{name} has {len(sizes)} numbers, but the map has {self.n_components} axes. "
                "Give one number, or one for each axis."
            )
        return tuple(sizes if np.ndim(given) else sizes * self.n_components)

    def _sizes(self, n_rows: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the grid's and the basis's shapes. The defaults are 30 and 12 at 20,000 rows."""
        nodes = min(40.0, max(10.0, 30 * (n_rows / 20_000) ** 0.15))
        basis = min(16.0, 12 * (n_rows / 20_000) ** 0.17)
        nodes, basis = {
            1: (4 * nodes, 2 * basis),
            2: (nodes, basis),
            3: (1.3 * nodes ** (2 / 3), 1.1 * basis ** (2 / 3)),
        }[self.n_components]
        even = 2 * round(basis / 2)  # the kernel takes functions in pairs
        basis_shape = self._per_axis("basis_size", even if basis > 3.5 else 3)
        shape = self._per_axis("grid_size", round(nodes))
        if self.grid_size is None:  # nodes must be dense enough to follow the sheet's bends
            few = 24 if self.n_components < 3 else 0
            shape = tuple(
                max(k, 2 * m, min(3 * m, few)) for k, m in zip(shape, basis_shape, strict=True)
            )
        elif self.basis_size is None:
            basis_shape = tuple(
                min(m, max(2, (k + 1) // 2)) for k, m in zip(shape, basis_shape, strict=True)
            )
        return shape, basis_shape

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> GTMModel:
        if len(source) < 2:
            raise InputError(f"X has {len(source)} sample(s), and a map needs at least 2 rows.")
        shape, basis_shape = self._sizes(len(source))
        needed = memory_needed(source.shape[1], shape, math.prod(basis_shape), executor.threads)
        what = f"A GTM of {math.prod(shape):,} nodes on {source.shape[1]:,} columns"
        require_memory(needed, what, "Use a smaller grid_size, fewer columns or fewer workers.")
        settings = GTMSettings(
            Grid.of(shape, basis_shape, self.basis_width),
            self.alpha,
            self.cooling,
            self.cooling_rate,
            self.init == "random",
            self.standardized_,
            self.max_iter,
            self.tol,
            self._seed(checkpoint),
        )
        model = GTMFit(source, settings, executor, checkpoint).run()
        if not model.converged:
            message = f"GTM had not converged after {self.max_iter} passes. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

        ranked = gather_sample(executor, source, _RANKED_ROWS, settings.seed + 1)
        scores = placing.gather(executor, model.placer(source.form, ("log_likelihood",)), ranked)
        return replace(
            model, percentiles=np.quantile(scores["log_likelihood"], np.linspace(0, 1, 1001))
        )

    def _own_standardizer(self) -> Standardizer:
        return Standardizer(self._model.origin, self._model.scale)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        return self._model.placer(form, outputs)

    def _results(self) -> dict[str, Any]:
        model = self._model
        unit = 1.0 if self.standardized_ else float(model.scale[0]) ** -2
        history = np.array(list(model.history), _HISTORY)
        history["free_energy"] -= model.log_jacobian
        history["noise_variance"] *= unit
        return {
            "latent_nodes_": model.grid.nodes.copy(),
            "node_centers_": model.in_data_units(model.sheet.centres(model.grid)),
            "noise_variance_": model.sheet.variance * unit,
            "critical_temperature_": model.critical_temperature,
            "history_": history,
            "n_iter_": model.passes,
            "converged_": model.converged,
            "grid_size_": model.grid.shape,
            "basis_size_": tuple(len(axis.mixing) for axis in model.grid.axes),
        }

    def _headlines(self) -> dict[str, Any]:
        names = (
            "grid_size",
            "basis_size",
            "critical_temperature",
            "noise_variance",
            "n_iter",
            "converged",
        )
        headlines = {name: as_json(getattr(self, f"{name}_")) for name in names}
        return headlines | {"median_log_likelihood": float(np.median(self._model.percentiles))}

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most likely node, as an index into `latent_nodes_`."""
        return self._place(X, "node")["node"].astype(np.int64)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return `responsibilities`, under the name that scikit-learn's mixtures use."""
        return self.responsibilities(X)

    def responsibilities(self, X: Any) -> np.ndarray:
        """Return each node's posterior probability for each row, (n_rows, K)."""

        def gather(rows: RowSource, executor: Executor) -> np.ndarray:
            n_nodes = self._model.grid.n_nodes
            what = f"Responsibilities of {n_nodes:,} nodes for {len(rows):,} rows"
            require_memory(8 * n_nodes * len(rows), what, "Ask for fewer rows at a time.")
            placer = self._placer(rows.form, ("responsibilities",))
            return placing.gather(executor, placer, rows)["responsibilities"]

        return self._on_rows(X, gather)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log-likelihood under the mixture, in the data's units."""
        return self._place(X, "log_likelihood")["log_likelihood"]

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean log-likelihood per row. Memory does not grow with the rows."""
        return self._mean(X, "log_likelihood")

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the point of the sheet, in the data's units, at each of the map positions `X`."""
        check_is_fitted(self)
        model, points = self._model, check_array(X, dtype=np.float64)
        if points.shape[1] != len(model.grid.shape):
            raise InputError(
                f"X has {points.shape[1]} columns, but the map has {len(model.grid.shape)} axes."
            )
        return model.in_data_units(model.grid.functions_at(points) @ model.sheet.weights[:-1])

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw rows from the mixture, (n_samples, D); by default with the estimator's seed."""
        check_is_fitted(self)
        require("n_samples", n_samples, Count)
        model, seed = self._model, self.random_state if random_state is None else random_state
        rng = np.random.default_rng(draw_seed(seed))
        centres = model.sheet.centres(model.grid)[rng.integers(model.grid.n_nodes, size=n_samples)]
        return model.in_data_units(rng.normal(centres, math.sqrt(model.sheet.variance)))
