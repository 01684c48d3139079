"""A layout of a weighted graph, in which edges attract and all points repel each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, sparse

from salsa_dr.execution.executor import Executor
from salsa_dr.numerics import force_kernels


class Stage(NamedTuple):
    """Some steps during which attraction is `exaggeration` times as strong."""

    n_steps: int
    exaggeration: float = 1.0
    momentum: float = 0.9


@dataclass(frozen=True)
class Forces:
    """What acts on the points.

    Attributes
    ----------
    graph : (n_moving, n_points) float32; a row's weights add up to about its mass.
        The points beyond its rows stay fixed, but still attract and repel.
    masses : (n_points,), by default ones
    anchors : (n_moving, n_components); a spring pulls each point to its own
    spring : the spring's stiffness for a unit of mass: a number, or one for each moving point
    repulsion : its strength; by default t-SNE's, which is the total mass over the sum of q
    spacing : of the mesh that carries the repulsion
    """

    graph: sparse.csr_array
    masses: np.ndarray | None = None
    anchors: np.ndarray | None = None
    spring: float | np.ndarray = 0.0
    repulsion: float | None = None
    spacing: float = 0.5


def relax(
    points: np.ndarray, forces: Forces, stages: Sequence[Stage], executor: Executor | None = None
) -> np.ndarray:
    """Return the points after the stages. With no executor, the calling thread does it all."""
    graph, n_axes = forces.graph, points.shape[1]
    points = np.pad(points.astype(np.float32), ((0, 0), (0, int(n_axes == 1))))
    masses = np.ones(len(points)) if forces.masses is None else forces.masses
    masses, moving = masses.astype(np.float32), points[: graph.shape[0]]
    spring = np.asarray(forces.spring, np.float32).reshape(-1, 1)
    velocity = np.zeros_like(moving)
    pull = np.empty((len(moving), points.shape[1] + 1), np.float32)
    for stage in stages:
        for _ in range(stage.n_steps):
            force_kernels.attract(graph.indptr, graph.indices, graph.data, points, 0, pull)
            pull *= stage.exaggeration / masses[: len(moving), None]
            push, total = _repel(points, masses, forces.spacing)
            strength = forces.repulsion or float(masses.sum()) / total
            force = pull[:, :-1] + strength * push[: len(moving)]
            if forces.anchors is not None:
                force[:, :n_axes] += spring * (forces.anchors - moving[:, :n_axes])
            force[:, n_axes:] = 0
            velocity *= stage.momentum
            velocity += force / (pull[:, -1:] + spring + 0.02)
            moving += velocity
    return points[:, :n_axes]


def _repel(points: np.ndarray, masses: np.ndarray, spacing: float) -> tuple[np.ndarray, float]:
    axes = np.ascontiguousarray(points.T)
    low, high = axes.min(axis=1), axes.max(axis=1)
    while (high - low).max() < 32 * spacing and spacing > 0.01:
        spacing /= 2
    places = (points - low) / np.float32(spacing)
    sides = [16 * (int(side / spacing + 2) // 16 + 1) for side in np.roll(high - low, len(low) - 2)]
    shape = tuple(fft.next_fast_len(side + min(side, 64), real=True) for side in sides)
    mesh = np.zeros(shape, np.float32)
    force_kernels.spread(places, masses, mesh.reshape(-1, *shape[-2:]))
    spectrum, (closeness, *slopes) = fft.rfftn(mesh), _responses(shape, spacing)
    power = np.square(np.abs(spectrum)) * closeness
    total = (2 * power.sum() - power[..., 0].sum()) / mesh.size - masses @ masses
    push = np.empty_like(axes)
    for along, slope in zip(push, slopes[-2:] + slopes[:-2], strict=True):
        field = fft.irfftn(spectrum * slope, shape)
        force_kernels.read_off(places, field.reshape(-1, *shape[-2:]), along)
    return push.T, float(max(total, masses.sum()))


@lru_cache(maxsize=4)
def _responses(shape: tuple[int, ...], spacing: float) -> list[np.ndarray]:
    gaps = np.meshgrid(*(fft.fftfreq(n) * n * spacing for n in shape), indexing="ij", sparse=True)
    q = (1 / (1 + sum(gap**2 for gap in gaps))).astype(np.float32)
    turns = np.meshgrid(*map(fft.fftfreq, shape[:-1]), fft.rfftfreq(shape[-1]), indexing="ij")
    blur = np.prod(np.sinc(turns), axis=0).astype(np.float32) ** 4
    slopes = [1j * fft.rfftn(q * q * gap.astype(np.float32)).imag / blur for gap in gaps]
    return [fft.rfftn(q).real / blur, *slopes]
