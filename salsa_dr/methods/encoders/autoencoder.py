"""Linear, deep and sparse autoencoders."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Literal, TypeAlias

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.extras import require_extra
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.base.mixins import InvertibleMixin, Restorer
from salsa_dr.methods.encoders.batches import ROUND_BYTES, Batches
from salsa_dr.methods.encoders.network import Architecture, DenseLayers, TrainingState
from salsa_dr.numerics.centered_rows import measure_rows
from salsa_dr.numerics.centers import require_placed
from salsa_dr.numerics.stages import space_of
from salsa_dr.numerics.tiles import Centering, DenseTile
from salsa_dr.numerics.voronoi import ModelSpace
from salsa_dr.parameters import Count, NonNegative, Range, Seed, Spelled
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource, to_dense
from salsa_dr.storage.serialization import storable

# The defaults: so many epochs, within these bounds on the steps, and on the rows of a batch.
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 30, 1_000, 20_000
_BATCH_ROWS = 128, 1024
_PRETRAINING = 4  # each layer gets one epoch for this many of the whole network's


@storable("AutoencoderModel", architecture="design")
@dataclass(frozen=True)
class AutoencoderModel:
    """Trained weights, in the space of the centred, scaled rows."""

    space: ModelSpace
    architecture: Architecture
    weights: np.ndarray
    errors: np.ndarray
    n_epochs: int

    def layers(self) -> tuple[list[np.ndarray], list[np.ndarray], tuple[str, ...]]:
        return self.architecture.layers(self.architecture.unflatten(self.weights))

    def half(self, centering: Centering | None = None) -> DenseLayers:
        """Return the encoder of the rows of `centering`, or without one the decoder."""
        depth = self.architecture.depth
        some = slice(depth, None) if centering is None else slice(depth)
        matrices, biases, activations = self.layers()
        return DenseLayers.of(matrices[some], biases[some], activations[some], centering)


LayerSizes: TypeAlias = Annotated[
    int | tuple[int, ...], Range(1, 100_000), Spelled("none", ()), Spelled("0", ()), Spelled("", ())
]


@estimator
class Autoencoder(InvertibleMixin[AutoencoderModel]):
    """A network that learns to give rows back through a narrow code, which is their coordinates.

    It lowers the mean squared error of the centred, scaled rows with Adam, on shuffled mini-batches
    that are streamed from the input. Training needs torch (the extra `autoencoder`) and runs on one
    machine. The weights are kept as arrays, so placing rows and loading a map need no torch, and
    run on every engine.

    Parameters
    ----------
    n_components : int, default=2
        The width of the code. A sparse code may be wider than the rows.
    hidden_layer_sizes : int or tuple of int, default=(128, 64)
        The widths of the encoder's layers before the code, which the decoder mirrors. With `()`
        ("none" in the command) the network is linear, and learns PCA's subspace.
    activation : {"relu", "elu", "tanh"}, default="relu"
        The activation function of the hidden layers.
    tied : bool, default=False
        Let the decoder's matrices be the transposes of the encoder's.
    pretrain : bool, default=False
        First train each layer in turn to give back its own input.
    sparsity : float, default=None
        Make the code sparse: its units become sigmoids, and a Kullback-Leibler penalty pulls the
        mean of each towards this number.
    sparsity_weight : float, default=10.0
        The weight of the units' mean penalty, beside an error that is 1 for a network that has
        learnt nothing.
    max_iter : int, default=None
        The number of epochs. By default it is 30, changed so as to make from 1,000 to 20,000 steps,
        and at least 1.
    batch_size : int, default=None
        The number of rows in a step. By default it is 128, and up to 1,024 for millions of rows.
    learning_rate : float, default=0.005
        Adam's highest rate. The rate rises for a tenth of the training, and then falls to zero.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the first weights and of the order of the rows.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The code of each fitted row.
    coefs_ : list of ndarray
        Each layer's matrix of shape (inputs, outputs), for the rows `(x - mean_) / scale_`.
    intercepts_ : list of ndarray
        Each layer's biases.
    mean_ : ndarray of shape (n_features,)
        The mean of each column.
    scale_ : ndarray of shape (n_features,)
        What each column is divided by.
    loss_curve_ : ndarray
        The share of the variance that was missed in each stretch of the training.
    n_iter_ : int
        The number of epochs.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    Notes
    -----
    `transform_details` adds each row's squared reconstruction "error".

    References
    ----------
    .. [1] G. E. Hinton and R. R. Salakhutdinov, "Reducing the dimensionality of data with neural
       networks", Science 313(5786), 2006.
    .. [2] D. P. Kingma and J. Ba, "Adam: a method for stochastic optimization", International
       Conference on Learning Representations, 2015.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(200, 5)) * [4, 3, 1, 1, 1]
    >>> Autoencoder(hidden_layer_sizes=(), max_iter=50).fit_transform(rows).shape
    (200, 2)
    """

    _name = "autoencoder"
    _scales_itself = True
    _details = ("error",)

    n_components: Annotated[int, Range(1, 100_000)] = 2
    _: KW_ONLY
    hidden_layer_sizes: LayerSizes = (128, 64)
    activation: Literal["relu", "elu", "tanh"] = "relu"
    tied: bool = False
    pretrain: bool = False
    sparsity: Annotated[float, Range(0, 1, exclusive=True)] | None = None
    sparsity_weight: NonNegative = 10.0
    max_iter: Count | None = None
    batch_size: Count | None = None
    learning_rate: Annotated[float, Range(0, 1, exclusive="low")] = 0.005
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_extra("torch", "autoencoder", "Training an autoencoder")

    def _schedule(self, n_rows: int) -> tuple[int, int]:
        """Return the rows in a batch, and the epochs."""
        size = min(n_rows, self.batch_size or int(np.clip(n_rows // 4000, *_BATCH_ROWS)))
        steps = -(-n_rows // size)
        usual = np.clip(_EPOCHS, -(-_FEWEST_STEPS // steps), max(1, _MOST_STEPS // steps))
        return int(size), int(self.max_iter or usual)

    def _solve(
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint
    ) -> AutoencoderModel:
        from salsa_dr.methods.encoders.backprop import AdamTrainer

        widths = (source.shape[1], *np.ravel(self.hidden_layer_sizes), self.n_components)
        architecture = Architecture(
            tuple(map(int, widths)),
            self.activation,
            tied=bool(self.tied),
            sparsity=self.sparsity,
            sparsity_weight=self.sparsity_weight,
        )
        size, n_epochs = self._schedule(len(source))
        needed = 64 * (sum(architecture.sizes) + size * sum(architecture.widths))
        needed += min(2 * ROUND_BYTES, len(source) * source.row_bytes)
        what = f"A network of {sum(architecture.sizes):,} weights, on batches of {size:,} rows,"
        require_memory(needed, what, "Use smaller layers or a smaller batch_size.")
        seed = self._seed(checkpoint)
        moments = checkpoint.remember("moments", partial(measure_rows, source, executor))
        space = space_of(moments, self.standardized_)
        weights = architecture.initial_weights(seed)

        def train(weights: np.ndarray, layers: range, n_epochs: int) -> TrainingState:
            batches = Batches(source, executor, size, n_epochs, seed + len(layers) * layers.stop)
            trainer = AdamTrainer(architecture, space, self.learning_rate, batches, checkpoint)
            return trainer.train(weights, layers)

        if self.pretrain and architecture.depth > 1:
            for n in range(architecture.depth):
                weights = train(weights, range(n, n + 1), -(-n_epochs // _PRETRAINING)).state[0]
        trained = train(weights, range(architecture.depth), n_epochs)
        errors = np.array(trained.errors) * source.shape[1] / space.spread
        return AutoencoderModel(space, architecture, trained.state[0].copy(), errors, n_epochs)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model, centering = self._model, self._model.space.centering(form)
        decoder = model.half() if "error" in outputs else None
        return partial(_encode, model, centering, model.half(centering), decoder, outputs)

    def _restorer(self) -> Restorer:
        return partial(_decode, self._model.space, self._model.half())

    def _set_attributes(self) -> None:
        model = self._model
        matrices, biases, _ = model.layers()
        self.coefs_ = [matrix.T for matrix in matrices]
        self.intercepts_ = biases
        self.mean_ = model.space.mean
        self.scale_ = 1 / model.space.scale
        self.loss_curve_ = model.errors
        self.n_iter_ = model.n_epochs

    def _headlines(self) -> dict[str, object]:
        model = self._model
        return {
            "layers": list(model.architecture.widths),
            "n_iter": model.n_epochs,
            "variance_missed": float(model.errors[-1]),
        }

    def score(self, X: RowsLike, y: None = None) -> float:
        """Return how well the network gives these rows back.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.
        y : None, default=None
            It is ignored, and is here for scikit-learn's pipelines.

        Returns
        -------
        score : float
            Minus the rows' mean squared distance from their reconstructions.
        """
        return -self._mean(X, "error")


def _encode(
    model: AutoencoderModel,
    centering: Centering,
    encoder: DenseLayers,
    decoder: DenseLayers | None,
    outputs: tuple[str, ...],
    block: Block,
    first_row: int,
) -> placing.Results:
    found, space = [], model.space
    widths = model.architecture.widths
    for rows, tile in centering.tiles(block, max(widths if decoder else widths[1:])):
        require_placed(tile.squared_norms(centering), block, first_row, rows.start)
        results = {"embedding": encoder(tile).astype(np.float32)}
        if decoder is not None:
            gaps = to_dense(block[rows]) - _decode(space, decoder, results["embedding"])
            results["error"] = np.square(gaps * (space.scale * space.unit)).sum(axis=1)
        found.append({name: results[name] for name in outputs})
    return placing.join(found)


def _decode(space: ModelSpace, decoder: DenseLayers, codes: np.ndarray) -> np.ndarray:
    return space.in_data_units(decoder(DenseTile(np.ascontiguousarray(codes, np.float32))))
