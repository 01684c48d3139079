"""Clusters with a subspace each (Kambhatla and Leen 1997), and outliers that none describes.

A pass gives each row to the subspace that is nearest to it, and multiplies each cluster's
covariance by its basis. So one pass is both a round of clustering and a step of subspace
iteration, and no covariance is ever formed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from salsa_dr.execution.executor import Executor, LoadedRows
from salsa_dr.methods.linear.subspace_kernels import PULL, add_own_products, find_nearest
from salsa_dr.metrics.pairs import distinct_rows
from salsa_dr.numerics.eigen import signed
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.tiles import Centering, Tile, as_table, empty_table, zero_table
from salsa_dr.storage.rows import Block, Form, to_dense
from salsa_dr.storage.serialization import storable

SPARE_AXES = 7  # so many more axes are iterated than are kept, so that those converge quickly
_TRIES = 12  # the starting subspaces that are tried for each one that is wanted


@storable("Subspaces", centers="centres", n_axes="count", max_error="reach")
@dataclass(frozen=True)
class Subspaces:
    """Cluster c has `centers[c]`, measured from `mean`, and the orthonormal columns of `bases[c]`.

    The first `n_axes` columns are its axes. A row beyond `max_error` from all is an outlier.
    """

    mean: np.ndarray
    centers: np.ndarray
    bases: np.ndarray
    n_axes: int
    max_error: float = np.inf
    variances: np.ndarray | None = None
    error: float = np.inf
    n_iter: int = 0
    done: bool = False

    @property
    def axes(self) -> np.ndarray:
        return self.bases[:, :, : self.n_axes]


class Projector:
    """Projects rows of one form on every subspace. A row's results do not depend on the others."""

    def __init__(self, subspaces: Subspaces, form: Form) -> None:
        self.subspaces = subspaces
        self.centering = Centering(subspaces.mean, np.ones_like(subspaces.mean), form, np.float64)

    def __reduce__(self) -> tuple[object, ...]:
        return Projector, (self.subspaces, self.centering.form)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's axes and its centre, side by side, and what to subtract from products."""
        centers = self.subspaces.centers
        columns = np.concatenate([self.subspaces.axes, centers[:, :, None]], axis=2)
        offsets = np.einsum("cd,cdk->ck", centers + self.centering.shift, columns)
        offsets[:, -1] -= np.square(centers).sum(axis=1) / 2
        scaled = np.hstack(list(columns)) * self.centering.factor[:, None]
        return as_table(scaled, np.float64), offsets

    def tiles(self, block: Block, first_row: int) -> Iterator[tuple[Tile, np.ndarray, np.ndarray]]:
        """Yield tiles, their rows' coordinates and residual in each subspace, and the nearest."""
        require_finite(block, first_row)
        table, offsets = self._table
        tile_rows = min(block.shape[0], self.centering.tile_rows(offsets.size))
        products = empty_table(tile_rows, offsets.size, float)
        for _, tile in self.centering.tiles(block, offsets.size):
            tile.multiply(table, offsets.size, products)
            projections = np.empty((tile.n_rows, *offsets.shape))
            yield (
                tile,
                projections,
                find_nearest(products, offsets, tile.squared_norms(self.centering), projections),
            )

    def on_all(self, block: Block, first_row: int) -> np.ndarray:
        """Return (n_rows, n_clusters, n_axes + 1): the coordinates, and then the residual."""
        return np.concatenate([projections for _, projections, _ in self.tiles(block, first_row)])

    def on_nearest(self, block: Block, first_row: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's coordinates and residual in its nearest subspace, and which that is."""
        parts = [
            (_own(projections, own), own) for _, projections, own in self.tiles(block, first_row)
        ]
        points, clusters = map(np.concatenate, zip(*parts, strict=True))
        return points, clusters

    @cached_property
    def bases(self) -> tuple[np.ndarray, np.ndarray]:
        """The bases one above the other, and the offsets that give (coordinates, 1) with them."""
        subspaces, centering = self.subspaces, self.centering
        bases = np.pad(subspaces.bases, ((0, 0), (0, 0), (0, 1)))
        offsets = np.einsum("cd,cdk->ck", subspaces.centers + centering.shift, bases)
        offsets[:, -1] = -1
        return as_table(np.vstack(list(bases * centering.factor[:, None])), np.float64), offsets


def _own(projections: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    return projections[np.arange(len(projections)), clusters]


class _Sums(NamedTuple):
    """For each cluster, the products of its tiles' rows with (coordinates, 1), and their sums."""

    products: np.ndarray
    totals: np.ndarray
    error: float


def _block_sums(projector: Projector, block: Block, first_row: int) -> _Sums:
    table, offsets = projector.bases
    max_error = projector.subspaces.max_error
    products = zero_table(len(table), offsets.shape[1], np.float64)
    totals, error = np.zeros_like(offsets), 0.0
    for tile, projections, clusters in projector.tiles(block, first_row):
        points = _own(projections, clusters)
        inliers = points[:, -1] <= max_error
        own = add_own_products(tile, clusters, inliers, table, offsets, products)
        totals += (clusters == np.arange(len(offsets))[:, None]) @ own
        error += np.square(np.minimum(points[:, -1], max_error)).sum()
        error += PULL * np.square(points[inliers, :-1]).sum()
    return _Sums(products, totals, float(error))


def improve(executor: Executor, rows: LoadedRows, old: Subspaces) -> Subspaces:
    """Make one pass, and drop any cluster without rows. If that is all, `old` is `done`."""
    projector = Projector(old, rows.source.form)
    centering = projector.centering
    sums = executor.map_reduce(partial(_block_sums, projector), rows)
    counts, columns = sums.totals[:, -1], sums.totals.shape[1]
    if not (alive := counts > 0).any():
        return replace(old, done=True)
    products = sums.products[:, :columns].reshape(len(counts), -1, columns)
    products = products * centering.factor[:, None]
    products -= (old.centers + centering.shift)[:, :, None] * sums.totals[:, None]
    means, bases = products[alive] / counts[alive, None, None], old.bases[alive]
    moves = means[:, :, -1]
    images = means[:, :, :-1] - moves[:, :, None] * (moves[:, None] @ bases)
    variances, rotations = np.linalg.eigh(bases.mT @ images)
    # The old basis stands in wherever a cluster has no variance.
    floor = 1e-12 * variances[:, -1, None, None] + 1e-300
    bases = np.linalg.qr((images + floor * bases) @ rotations[:, :, ::-1])[0]
    return replace(
        old,
        centers=old.centers[alive] + moves,
        bases=np.array([signed(basis) for basis in bases]),
        variances=np.maximum(variances[:, ::-1][:, : old.n_axes], 0),
        error=sums.error / len(rows.source),
        n_iter=old.n_iter + 1,
    )


def outlier_fence(subspaces: Subspaces, block: Block, form: Form) -> float:
    """Return the residual beyond which a row is an outlier.

    It lies three interquartile ranges above the upper quartile of the cluster that fits worst.
    """
    points, clusters = Projector(subspaces, form).on_nearest(block, 0)
    sizes = np.bincount(clusters)
    large = np.flatnonzero(sizes >= sizes.sum() / (5 * len(subspaces.centers)))
    low, high = np.transpose([np.quantile(points[clusters == c, -1], [0.25, 0.75]) for c in large])
    rounding = 1e-6 * (np.linalg.norm(points, axis=1).mean() + np.linalg.norm(subspaces.centers))
    return float((high + 3 * (high - low)).max() + rounding)


def first_subspaces(block: Block, n_clusters: int, count: int, seed: int) -> Subspaces:
    """Fit subspaces to random neighbourhoods of a few rows, and pick those that describe all best.

    Unlike centres from k-means, these can tell subspaces that cross, and outliers win none
    (Zhang, Szlam, Wang and Lerman 2012). It works from inner products, so rows may be wide.
    """
    rows = distinct_rows(block)[0]
    if isinstance(rows, sparse.csr_array):
        mean = rows.mean(axis=0)
    else:
        rows = to_dense(rows).astype(np.float64)
        mean = np.median(rows, axis=0)
        rows -= mean
    rng = np.random.default_rng(seed)
    gram = to_dense(rows @ rows.T)
    norms, n_rows = gram.diagonal(), len(gram)
    n_clusters = max(1, min(n_clusters, n_rows // (count + 2)))
    most = min(n_rows, max(3 * count + 3, min(n_rows // (2 * n_clusters), 128)))
    members, costs = [], []
    for center in rng.permutation(n_rows)[: _TRIES * n_clusters]:
        size = rng.integers(min(2 * count + 2, most), most + 1)
        near = np.argsort(norms - 2 * gram[center], kind="stable")[:size]
        members.append(near)
        costs.append(_costs(gram[near], near, norms, count))
    width = min(count + SPARE_AXES, rows.shape[1])
    centers, bases = [], []
    for chosen in _pick(np.sqrt(costs), n_clusters):
        near = to_dense(rows[members[chosen]])
        centers.append(near.mean(axis=0) - (mean if sparse.issparse(rows) else 0))
        axes = np.linalg.svd(near - near.mean(axis=0), full_matrices=False)[2][:width].T
        filler = rng.standard_normal((len(axes), width - axes.shape[1]))
        bases.append(np.linalg.qr(np.hstack([axes, filler]))[0])
    return Subspaces(mean, np.array(centers), np.array(bases), count)


def _costs(products: np.ndarray, near: np.ndarray, norms: np.ndarray, count: int) -> np.ndarray:
    """Return every row's squared distance from the subspace of the rows `near`."""
    with_center = products.mean(axis=0)
    products = products - with_center
    products -= products[:, near].mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(products[:, near])
    real = np.flatnonzero(values > 1e-12 * values[-1])[-count:]
    inside = np.square((vectors[:, real] / np.sqrt(values[real])).T @ products).sum(axis=0)
    outside = norms - 2 * with_center + with_center[near].mean() - inside
    return np.maximum(outside, 0) + PULL * inside


def _pick(costs: np.ndarray, count: int) -> list[int]:
    """Choose rows of `costs` whose least entries have a low sum: greedily, and then by swaps."""
    chosen: list[int] = []
    costs = np.minimum(costs, 10 * np.median(costs))
    for _ in range(3 * count):
        chosen = chosen[1:] if len(chosen) == count else chosen
        totals = np.minimum(costs, costs[chosen].min(axis=0, initial=np.inf)).sum(axis=1)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))
    return chosen
