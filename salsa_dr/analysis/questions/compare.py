"""Two libraries on one map: where they overlap, and what only one covers."""

import os
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.maps.opening import open_placed, stem
from salsa_dr.analysis.maps.placed import Placed
from salsa_dr.analysis.maps.subjects import coordinates_of, driving, features_of, is_gtm, open_model
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.kernels.topographic.gtm_nodes import Tally, tally
from salsa_dr.methods.frame import parameters as declare
from salsa_dr.methods.frame.placing import Placer
from salsa_dr.solvers.assessing.spaces import read_spread
from salsa_dr.storage import maps, stores
from salsa_dr.storage.rows import Block, RowSource
from salsa_dr.storage.samples import Sample

UNUSUAL_PERCENTILE = 1.0
_ROWS_FOR_EXTENT = 20_000
_MOST_CELLS = 1600
MIN_ROWS = declare.number("", "above 0", lambda rows: rows > 0)


@dataclass(frozen=True)
class Cells:
    """A regular grid over up to three of a map's axes. The outer cells reach on without end."""

    low: np.ndarray
    high: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def over(cls, executor: Executor, *sources: RowSource) -> "Cells":
        """Cover the rows, with about ten of the smaller source's to a cell."""
        n_axes = sources[0].shape[1] if sources[0].shape[1] <= 3 else 2
        samples = (Sample(one, min(len(one), _ROWS_FOR_EXTENT), 0) for one in sources)
        points = (np.asarray(read_spread(executor, one))[:, :n_axes] for one in samples)
        ends = np.array([np.quantile(one, [0.002, 0.998], axis=0) for one in points])
        low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
        count = np.clip(min(map(len, sources)) / 10, 6**n_axes, _MOST_CELLS if n_axes > 1 else 160)
        flat = np.where(high > low, 0.0, 0.5)
        return cls(low - flat, high + flat, (round(count ** (1 / n_axes)),) * n_axes)

    @property
    def centres(self) -> np.ndarray:
        places = np.indices(self.shape).reshape(len(self.shape), -1).T
        return np.asarray(self.low + (places + 0.5) * (self.high - self.low) / self.shape)

    def __call__(self, points: Any, first_row: int = 0) -> np.ndarray:
        """Return the cell of each point."""
        places = (points[:, : len(self.shape)] - self.low) * (self.shape / (self.high - self.low))
        places = places.clip(0, np.subtract(self.shape, 1)).astype(np.intp)
        return np.asarray(np.ravel_multi_index(tuple(places.T), self.shape))


def compare(model: Any, a: Any, b: Any = None, *, min_rows: float = 0.5) -> "Comparison":
    """Compare two libraries on a map, in one pass over each.

    On a GTM, rows are shared among the nodes by responsibility. On any other map they are counted
    in the cells of a grid, which is finer for larger libraries.

    Parameters
    ----------
    model : a fitted estimator, or the path of its map
    a, b : rows in any form that `transform` takes, or the paths of rows placed on this map
        Without `b`, the map's own rows stand for it.
    min_rows : float
        A library covers a node or cell where it has at least so many rows.

    Examples
    --------
    >>> from salsa_dr import GTM
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> round(compare(GTM(grid_size=8).fit(X), X, X).similarity, 3)
    1.0
    """
    MIN_ROWS.check("min_rows", min_rows)

    def work(executor: Executor) -> Comparison:
        fitted = open_model(model)
        first, second = (
            open_library(fitted, a),
            open_placed(model) if b is None else open_library(fitted, b),
        )
        return compare_placed(executor, first, second, min_rows, library_names(model, a, b))

    return driving(work, a)


def library_names(model: Any, a: Any, b: Any) -> tuple[str, str]:
    names = _name(a, "A"), _name(model, "the map") if b is None else _name(b, "B")
    return names if names[0] != names[1] else ("A", "B")


def _name(given: Any, default: str) -> str:
    path = given if isinstance(given, str | os.PathLike) else getattr(given, "path", None)
    return stem(path) if isinstance(path, str | os.PathLike) else default


def open_library(model: Any, given: Any) -> Placed:
    """Return rows on `model`'s map. They may have been placed there already."""
    if not (
        isinstance(given, str | os.PathLike)
        and stores.store_kind(given) in (maps.MAP, maps.PLACEMENT)
    ):
        return open_placed(model, given, lazy=is_gtm(model))
    placed = open_placed(given)
    if placed.map_id != Placed("", np.empty((0, 0)), placed.ids, model=model).map_id:
        raise InputError(f"The rows of {given} lie on another map. Give their dataset or file.")
    return placed


def compare_placed(
    executor: Executor, a: Placed, b: Placed, min_rows: float, names: tuple[str, str] = ("A", "B")
) -> "Comparison":
    count: Any
    cells: Any
    if gtm := a.model._model if is_gtm(a.model) else None:
        sources = [features_of(one, "Comparing") for one in (a, b)]
        centres, shape, cells = gtm.grid.nodes, gtm.grid.shape, None
        floor = float(np.quantile(gtm.percentiles, UNUSUAL_PERCENTILE / 100))
    else:
        sources = [coordinates_of(one) for one in (a, b)]
        cells = Cells.over(executor, *sources)
        centres, shape = cells.centres, cells.shape
    dealt = []
    for number, source in enumerate(sources):
        if gtm:
            count = partial(_by_node, gtm.placer(source.form, ("embedding",)), floor)
        else:
            count = partial(_by_cell, cells)
        with (
            executor.load(source, keep=False) as rows,
            progress.task(f"Counting {names[number]}", len(source)) as task,
        ):
            deal = partial(_deal, count, number, len(a) / (len(a) + len(b)))
            dealt.append(executor.map_reduce(deal, rows, task.advance))
    (a0, a1), (b0, b1) = dealt
    chance = _overlap((a0 + b0).mass, (a1 + b1).mass)
    return Comparison(names, centres, shape, min_rows, chance, (a0 + a1, b0 + b1), cells)


def _deal(
    count: Any, number: int, share: float, block: Block, first_row: int
) -> tuple[Tally, Tally]:
    """Count a block in two random hands, whose sizes over both libraries are the libraries'."""
    first = np.random.default_rng([number, first_row]).random(block.shape[0]) < share
    return count(block, first_row, first), count(block, first_row, ~first)


def _by_node(
    placer: Placer, floor: float, block: Block, first_row: int, chosen: np.ndarray
) -> Tally:
    return tally(placer, block, first_row, chosen, floor=floor)  # type: ignore[arg-type]


def _by_cell(cells: Cells, points: np.ndarray, first_row: int, chosen: np.ndarray) -> Tally:
    counts = np.bincount(cells(points)[chosen], minlength=int(np.prod(cells.shape)))
    return Tally(int(chosen.sum()), counts.astype(np.float64))


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.minimum(a / a.sum(), b / b.sum()).sum()) if a.any() and b.any() else np.nan


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns. Print it for a report; `plot_landscape` draws the difference.

    Attributes
    ----------
    names : of the two libraries
    centres, shape : the nodes or cells, (K, L), and their number along each axis
    shares : (2, K), each library's rows there, as a share of all its rows
    covered : (2, K), whether it has at least `min_rows` there
    similarity : the shares that the two have in common, summed; from 0 to 1
    chance_similarity : the same, after dealing the rows out at random to libraries of these sizes.
        Libraries that differ only by chance come to about this.
    """

    names: tuple[str, str]
    centres: np.ndarray
    shape: tuple[int, ...]
    min_rows: float
    chance_similarity: float
    tallies: tuple[Tally, Tally] = field(repr=False)
    cells: Cells | None = field(repr=False)

    @property
    def rows(self) -> np.ndarray:
        return np.array([one.mass for one in self.tallies])

    @property
    def shares(self) -> np.ndarray:
        return np.asarray(self.rows / self.rows.sum(axis=1, keepdims=True))

    @property
    def covered(self) -> np.ndarray:
        return self.rows >= self.min_rows

    @property
    def similarity(self) -> float:
        return _overlap(*self.rows)

    @property
    def unit(self) -> str:
        return "cell" if self.cells else "node"

    def summary(self) -> dict[str, Any]:
        """Return the figures as JSON. "unusual" is the share of rows that a GTM hardly explains."""
        (p, q), covered, libraries = self.shares, self.covered, {}
        for n, (key, one) in enumerate(zip("ab", self.tallies, strict=True)):
            libraries[key] = {
                "name": self.names[n],
                "rows": one.n_rows,
                "covers": int(covered[n].sum()),
                "covers_alone": int((covered[n] & ~covered[1 - n]).sum()),
                "share_alone": float(self.shares[n, ~covered[1 - n]].sum()),
                "unusual": None if self.cells else one.unlikely / one.n_rows,
            }
        return {
            "similarity": self.similarity,
            "chance_similarity": None
            if np.isnan(self.chance_similarity)
            else self.chance_similarity,
            "tanimoto": float(p @ q / (p @ p + q @ q - p @ q)),
            "unit": self.unit,
            "total": len(p),
            "both_cover": int(covered.all(axis=0).sum()),
            **libraries,
        }

    def to_frame(self) -> Any:
        """Return a pandas frame with a row for each node or cell."""
        import pandas as pd

        (p, q), (in_a, in_b) = self.shares, self.covered
        return pd.DataFrame(
            {
                self.unit: np.arange(len(p)),
                **dict(zip(maps.axis_names(len(self.shape)), self.centres.T, strict=True)),
                **dict(zip(("rows_a", "rows_b"), self.rows, strict=True)),
                "share_a": p,
                "share_b": q,
                "difference": p - q,
                "covered_by": np.array(["neither", "a", "b", "both"])[in_a + 2 * in_b],
            }
        )

    def __repr__(self) -> str:
        found, unit = self.summary(), f"{self.unit}s"
        lines = [
            f"Similarity: {found['similarity']:.3f} (the same rows dealt out at random: "
            f"{self.chance_similarity:.3f}). Tanimoto of the densities: {found['tanimoto']:.3f}.",
            f"Both cover {found['both_cover']:,} of {found['total']:,} {unit}.",
        ]
        for one, other in ((found["a"], found["b"]), (found["b"], found["a"])):
            lines.append(
                f"{one['name']}: {one['rows']:,} rows cover {one['covers']:,} {unit}, "
                f"{one['covers_alone']:,} of them alone. {one['share_alone']:.1%} of its rows lie "
                f"where {other['name']} has none."
            )
            if one["unusual"] is not None:
                lines[-1] += (
                    f" {one['unusual']:.1%} fit the map worse than "
                    f"{100 - UNUSUAL_PERCENTILE:g}% of its training rows."
                )
        return "\n".join(lines)
