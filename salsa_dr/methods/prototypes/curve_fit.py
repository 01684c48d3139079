"""Hastie and Stuetzle's principal curve: project the rows, smooth them over arc length, repeat."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree
from scipy.spatial.distance import cdist

from salsa_dr import progress
from salsa_dr.methods.prototypes.polyline_kernels import BINS, Polyline, Regression, regression
from salsa_dr.methods.prototypes.splitting import ClusterAnnealer
from salsa_dr.numerics.voronoi import Voronoi
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

_SKELETONS = (8, 2)  # the segments for each cluster, in the starts that run through clusters
_ROWS_PER_CLUSTER = 6
_SEGMENTS_PER_DF = 3  # if the degrees of freedom are chosen, each needs so many segments
_BEYOND = 0.001  # the share of rows past each end, so that a few far ones do not stretch the curve
_CLEARLY = 0.05  # how much less width a start must leave, as a logarithm, to replace a simpler one
_SEARCH_PASSES = 12


@storable("Curve")
@dataclass(frozen=True)
class Curve:
    """Evenly spaced vertices, and the degrees of freedom that they were smoothed with.

    `cost` is the rows' mean squared distance from the curve before that smoothing, and `extent`
    the standard deviation of their positions along it.
    """

    vertices: np.ndarray
    df: float
    cost: float
    extent: float = 0.0
    passes: int = 0
    converged: bool = False
    done: bool = False


def arc_lengths(vertices: np.ndarray) -> np.ndarray:
    return np.append(0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum())


def points_at(vertices: np.ndarray, ticks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate vertices that stand at `ticks`. Past the ends the line goes straight on."""
    near = (np.searchsorted(ticks, positions, "right") - 1).clip(0, len(ticks) - 2)
    shares = (positions - ticks[near]) / np.maximum(ticks[near + 1] - ticks[near], 1e-300)
    return vertices[near] + shares[:, None] * (vertices[near + 1] - vertices[near])


def _evenly_spaced(vertices: np.ndarray, count: int) -> np.ndarray:
    ticks = arc_lengths(vertices)
    return points_at(vertices, ticks, np.linspace(0, ticks[-1], count))


@dataclass(frozen=True)
class CurveFitter:
    """Fits a curve with `df` degrees of freedom, or with None as many as the rows bear out."""

    n_segments: int
    df: float | None
    max_iter: int
    tol: float
    seed: int
    checkpoint: Checkpoint
    task: progress.Task

    def start(self, voronoi: Voronoi) -> Curve:
        """Start from the first principal axis and from skeletons, and go on with the best.

        The best puts the rows in the tube of least volume. Distance alone would favour a curve that
        wanders all over a cloud. In a Gaussian cloud no curve has a smaller tube than the axis,
        if the tube's dimensions are counted as the variance off the axis over its largest part.
        """
        table, n_rows = voronoi.table, voronoi.n_rows
        (first, second), axes = table.principal_axes(2)
        across = max(1.0, (table.spread - first) / max(second, 1e-6 * first))

        def width(curve: Curve) -> float:
            """Return the logarithm of the tube's size, with a penalty for complexity."""
            complexity = curve.df * math.log(n_rows) / n_rows
            volume = math.log(curve.extent) / across + math.log(curve.cost) / 2
            return volume + complexity / 2

        def search(vertices: np.ndarray) -> Curve:
            curve = Curve(_evenly_spaced(vertices, self.n_segments + 1), 2.0, table.spread)
            tried: list[Curve] = []
            for _ in range(min(_SEARCH_PASSES, self.max_iter)):
                smoothed = self._step(voronoi, curve, self.df)
                tried.append(replace(smoothed, vertices=curve.vertices, df=curve.df))
                curve = smoothed
                if len(tried) > 2 and width(tried[-1]) > width(tried[-2]) - self.tol:
                    break
            # The start itself was not smoothed, so only a straight one has its df.
            comparable = tried[1:] if len(vertices) > 2 or self.df else tried
            best = min(comparable or [curve], key=width)
            return replace(best, passes=curve.passes)

        def through_clusters(count: int) -> Curve:
            annealer = ClusterAnnealer(count, self.seed, self.checkpoint, self.task)
            centers = annealer.anneal(voronoi, first, axes[:, 0]).clusters.centers
            return search(_longest_path(centers))

        line = table.mean + np.outer([-3, 3], math.sqrt(first) * axes[:, 0])
        best = self.checkpoint.remember("line", partial(search, line))
        counts = {min(-(-self.n_segments // n), n_rows // _ROWS_PER_CLUSTER) for n in _SKELETONS}
        for count in sorted(n for n in counts if n > 2 and self.df != 2):
            other = self.checkpoint.remember(f"skeleton {count}", partial(through_clusters, count))
            kept = other if width(other) < width(best) - _CLEARLY else best
            best = replace(kept, passes=best.passes + other.passes)
        if (best.vertices[-1] - best.vertices[0]) @ axes[:, 0] < 0:
            best = replace(best, vertices=best.vertices[::-1].copy())
        return self.polish(best, voronoi)

    def polish(self, curve: Curve, voronoi: Voronoi) -> Curve:
        """Project and smooth, with the curve's degrees of freedom, until the distance settles."""
        tol = voronoi.worth(self.tol)

        def step(old: Curve) -> Curve:
            new = self._step(voronoi, old, old.df)
            passes = new.passes - curve.passes
            size = max(new.cost, 1e-4 * voronoi.mean_square)
            converged = passes > 1 and old.cost - new.cost <= tol * size
            return replace(new, converged=converged, done=converged or passes >= self.max_iter)

        return self.checkpoint.iterate("polishing", replace(curve, done=False), step)

    def _step(self, voronoi: Voronoi, curve: Curve, df: float | None) -> Curve:
        """Project the rows, fit a spline to them over arc length, and space its vertices anew."""
        count = self.n_segments
        line = Polyline.of(curve.vertices, voronoi.frame(curve.cost))
        sums = voronoi.sum(partial(regression, line), line.vertices)
        self.task.advance(note=f"{voronoi.n_rows:,} rows")
        cost = voronoi.mean_square - 2 * sums.score / voronoi.n_rows
        cost = max(cost, 1e-9 * voronoi.mean_square)
        vertices, df = _smooth(voronoi, sums, df)
        edges = np.arange(len(sums.histogram) + 1) / BINS - count
        shares = sums.histogram / voronoi.n_rows
        low, high = np.searchsorted(shares.cumsum(), [_BEYOND, 1 - _BEYOND])
        covered = np.linspace(edges[low], edges[high + 1], count + 1)
        vertices = _evenly_spaced(points_at(vertices, np.arange(count + 1.0), covered), count + 1)
        variance = shares @ (edges[1:] - shares @ edges[1:]) ** 2 + 1 / (12 * BINS**2)
        extent = math.sqrt(variance * line.squares.mean())
        return Curve(vertices, df, cost, extent, curve.passes + 1)


def _smooth(voronoi: Voronoi, sums: Regression, df: float | None) -> tuple[np.ndarray, float]:
    """Fit the vertices by least squares with a penalty on their second differences.

    The penalty gives `df` degrees of freedom, or else the least Bayesian information criterion.
    """
    n_rows, size = voronoi.n_rows, len(sums.mass)
    gram = np.diag(sums.couplings, 1) + np.diag(sums.couplings, -1)
    gram += np.diag(sums.mass - gram.sum(axis=1))  # a row's two weights add up to 1
    bends = np.diff(np.eye(size), 2, axis=0)
    # In this basis both terms are diagonal: `fits` for the rows, and `1 - fits` for the penalty.
    fits, basis = eigh(gram, gram + n_rows * (bends.T @ bends + 1e-13 * np.eye(size)))
    fits = fits.clip(0, 1)
    fits[-2:] = 1  # straight lines go free
    images = basis.T @ voronoi.centred(sums.mass, sums.moments)
    gains = 1 / (fits + np.geomspace(1e8, 1e-8, 400)[:, None] * (1 - fits))
    dfs = gains @ fits
    if df is None:
        explained = (2 * gains - gains**2 * fits) @ np.einsum("kd,kd->k", images, images)
        left = np.maximum(1 - explained / (n_rows * voronoi.mean_square), 1e-9)
        criteria = n_rows * np.log(left) + dfs * math.log(n_rows)
        most = max(2.001, min(size / _SEGMENTS_PER_DF, n_rows / 4))
        chosen = np.where(dfs <= most, criteria, np.inf).argmin()
    else:
        chosen = np.abs(dfs - df).argmin()
    return basis @ (gains[chosen, :, None] * images), df or max(2.0, round(float(dfs[chosen]), 1))


def _longest_path(centers: np.ndarray) -> np.ndarray:
    """Return the centres along the longest path of their minimum spanning tree."""
    tree = minimum_spanning_tree(cdist(centers, centers) + 1e-6)  # SciPy reads zero as no edge
    first = int(dijkstra(tree, directed=False, indices=0).argmax())
    lengths, before = dijkstra(tree, directed=False, indices=first, return_predecessors=True)
    path = [int(lengths.argmax())]
    while path[-1] != first:
        path.append(before[path[-1]])
    return centers[path]
