"""Training an autoencoder on torch. This is the only module that imports it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.methods.encoders.batches import Batches
from salsa_dr.methods.encoders.network import Architecture, TrainingState
from salsa_dr.numerics.voronoi import ModelSpace
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import to_dense

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": torch.relu,
    "elu": functional.elu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}
_DECAYS = 0.9, 0.99  # for Adam's means of the gradient and of its square
_WARMING = 0.1  # the share of the training in which the rate rises; then it falls to zero
_USUAL_INPUTS = 256  # a layer with more takes smaller steps, as its weights are smaller
_TINY = 1e-15  # added to gradients, so that a dead unit's means never become slow denormals
_SHARED_WORK = 3e7  # weights times rows in a batch: below this, a second thread gains little


@dataclass(frozen=True)
class AdamTrainer:
    """Lowers the mean squared error of the centred, scaled rows with Adam.

    All weights lie in one vector, so a step is a few calls whatever the layers. `torch.optim` would
    also take seconds to import.
    """

    architecture: Architecture
    space: ModelSpace
    learning_rate: float
    batches: Batches
    checkpoint: Checkpoint

    @cached_property
    def rates(self) -> Tensor:
        """The highest learning rate of each weight."""
        shapes = self.architecture.shapes
        inputs = [max(shape[-1] if len(shape) > 1 else 0, _USUAL_INPUTS) for shape in shapes]
        rates = self.learning_rate * np.sqrt(_USUAL_INPUTS / np.array(inputs))
        return torch.from_numpy(np.repeat(rates, self.architecture.sizes).astype(np.float32))

    def train(self, weights: np.ndarray, layers: range) -> TrainingState:
        """Train `layers` and their mirrors to give back what the layers before them put out."""
        batches = self.batches
        whole = len(layers) == self.architecture.depth
        name = "Training" if whole else f"Pretraining layer {layers.stop}"
        start = TrainingState(np.stack([weights, 0 * weights, 0 * weights]))
        shared = batches.size * len(weights) > _SHARED_WORK
        with (
            _threads(batches.executor.threads if shared else 1),
            torch.enable_grad(),
            progress.task(name, batches.n_epochs * len(batches.source)) as task,
        ):
            return self.checkpoint.iterate(name, start, lambda old: self._round(old, layers, task))

    def _round(self, old: TrainingState, layers: range, task: progress.Task) -> TrainingState:
        """Make an Adam step for each batch of the next round."""
        state = torch.from_numpy(old.state.copy())
        weights, mean, square = state
        views = self.architecture.unflatten(weights.numpy())
        parts = [torch.from_numpy(view).requires_grad_() for view in views]
        steps, seen, error = old.steps, old.rows, 0.0
        for batch in self.batches.round(len(old.errors)):
            rows = (to_dense(batch) - self.space.mean) * self.space.scale
            mse, penalty = self._losses(parts, torch.from_numpy(rows.astype(np.float32)), layers)
            gradients = torch.autograd.grad(mse + penalty, parts, materialize_grads=True)
            gradient = torch.cat([one.reshape(-1) for one in gradients]).add_(_TINY)
            steps += 1
            seen += len(rows)
            error += mse.item() * len(rows)
            done = (seen - len(rows) / 2) / (self.batches.n_epochs * len(self.batches.source))
            rate = min(done / _WARMING, (1 - done) / (1 - _WARMING))
            rate *= math.sqrt(1 - _DECAYS[1] ** steps) / (1 - _DECAYS[0] ** steps)
            mean.lerp_(gradient, 1 - _DECAYS[0])
            square.lerp_(gradient.square_(), 1 - _DECAYS[1])
            weights.addcdiv_(mean * self.rates, square.sqrt().add_(1e-8), value=-rate)
            task.advance(seen - task.done)
        errors = (*old.errors, error / (seen - old.rows))
        last = len(errors) == self.batches.n_rounds
        if not math.isfinite(error):
            raise InputError("The training diverged. Lower learning_rate.")
        return replace(old, state=state.numpy(), steps=steps, rows=seen, errors=errors, done=last)

    def _losses(
        self, parts: list[Tensor], rows: Tensor, layers: range
    ) -> tuple[Tensor, Tensor | float]:
        """Return the mean squared error, and the penalty on a code that is not sparse."""
        architecture = self.architecture
        penalty: Tensor | float = 0.0
        stages = list(zip(*architecture.layers(parts), strict=True))

        def through(values: Tensor, some: list[tuple[Tensor, Tensor, str]]) -> Tensor:
            for weight, bias, activation in some:
                values = _ACTIVATIONS[activation](functional.linear(values, weight, bias))
            return values

        with torch.no_grad():
            rows = through(rows, stages[: layers.start])
        code = through(rows, stages[layers.start : layers.stop])
        if (target := architecture.sparsity) and layers.stop == architecture.depth:
            active = code.mean(dim=0).clamp(1e-6, 1 - 1e-6)
            # This is the Kullback-Leibler divergence, but for a constant.
            surprise = -target * active.log() - (1 - target) * (1 - active).log()
            penalty = architecture.sparsity_weight * surprise.mean()
        mirrors = stages[len(stages) - layers.stop : len(stages) - layers.start]
        return functional.mse_loss(through(code, mirrors), rows), penalty


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
