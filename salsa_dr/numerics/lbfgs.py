"""L-BFGS in steps that a checkpoint can hold. The value never rises from one step to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

_MEMORY = 8
_QUIET_STEPS = 3
_NEGLIGIBLE = 1e-14  # of a normalised stress, below which float32 sees only rounding


@storable("Descent")
@dataclass(frozen=True)
class LBFGSState:
    """Where a descent stands.

    Attributes
    ----------
    values : at the start and after each step that was taken
    memory : the last few steps, each with the change of gradient and the product of the two
    reach : the part of the proposed step to try next
    """

    point: np.ndarray
    gradient: np.ndarray | None = None
    values: tuple[float, ...] = ()
    memory: tuple[tuple[np.ndarray, np.ndarray, float], ...] = ()
    reach: float = 1.0
    passes: int = 0
    converged: bool = False
    done: bool = False


def descend(
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    scaling: np.ndarray,
    tol: float,
    max_iter: int,
    checkpoint: Checkpoint,
) -> LBFGSState:
    """Lower a value of about 0 to 1, until a few steps in a row gain less than `tol` of it each.

    `evaluate` returns the value and its gradient, and `scaling` times the gradient is a safe step.
    `max_iter` counts the evaluations after the first.
    """

    def step(state: LBFGSState) -> LBFGSState:
        state = replace(_attempt(evaluate, state, scaling), passes=state.passes + 1)
        value, earlier = state.values[-1], state.values[-1 - _QUIET_STEPS : -_QUIET_STEPS]
        quiet = any(before - value <= _QUIET_STEPS * tol * value for before in earlier)
        converged = bool(state.converged or quiet or value < _NEGLIGIBLE)
        if converged or state.passes > max_iter:
            return replace(state, memory=(), gradient=None, converged=converged, done=True)
        return state

    return checkpoint.iterate("descent", LBFGSState(start), step)


def _attempt(
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]],
    state: LBFGSState,
    scaling: np.ndarray,
) -> LBFGSState:
    if state.gradient is None:
        value, gradient = evaluate(state.point)
        return LBFGSState(state.point, gradient, (value,))
    move = _direction(state.gradient, state.memory, scaling) * -state.reach
    value, gradient = evaluate(point := state.point + move)
    if value < state.values[-1]:
        change, memory = gradient - state.gradient, state.memory
        if (curvature := float(np.vdot(move, change))) > 0:
            memory = (*memory[1 - _MEMORY :], (move, change, curvature))
        return LBFGSState(point, gradient, (*state.values, value), memory)
    if state.reach > 0.05:
        return replace(state, reach=state.reach / 4)
    return replace(state, memory=(), reach=1.0, converged=not state.memory)


def _direction(
    gradient: np.ndarray,
    memory: tuple[tuple[np.ndarray, np.ndarray, float], ...],
    scaling: np.ndarray,
) -> np.ndarray:
    """Return the inverse Hessian's estimate times the gradient, by the two-loop recursion."""
    direction, shares = gradient.copy(), []
    for move, change, curvature in reversed(memory):
        shares.append(np.vdot(move, direction) / curvature)
        direction -= shares[-1] * change
    direction *= scaling
    if memory:
        _, change, curvature = memory[-1]
        direction *= curvature / np.vdot(change, scaling * change)
    for (move, change, curvature), share in zip(memory, reversed(shares), strict=True):
        direction += (share - np.vdot(change, direction) / curvature) * move
    return direction
