"""Geodesic distances: the lengths of shortest paths in a neighbour graph."""

import hashlib
import logging
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse.csgraph import connected_components

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.sources import as_paths
from salsa_dr.io.types import RowsLike
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.nearest import Neighborhood, graph_in
from salsa_dr.neighbors.shortest_paths import Geodesics, PathGraph, require_room_for
from salsa_dr.storage import paths, stores
from salsa_dr.storage.checkpoints import Checkpoint, checkpointing
from salsa_dr.storage.matrices import MATRIX
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.staging import Stage, staged

log = logging.getLogger(__name__)

Sources: TypeAlias = int | slice | np.ndarray | Sequence[int] | Sequence[range] | None


def geodesic_distances(
    X: RowsLike,
    n_neighbors: int | None = None,
    radius: float | None = None,
    metric: MetricLike = "auto",
    sources: Sources = None,
    out: PathLike | None = None,
    *,
    approximate: Approximate = "auto",
    overwrite: bool = False,
    checkpoint: PathLike | None = None,
) -> Any:
    """Return the lengths of the shortest paths between rows, in their `neighbor_graph`.

    Parameters
    ----------
    X : array, data frame, dataset, list of SMILES or path
        The rows; or with `metric="precomputed"`, a dense matrix of dissimilarities or a sparse
        graph. A graph's links count in both directions, and its components are not joined.
    n_neighbors : int, default=None
        Link each distinct row with this many nearest; by default 10. A graph that is given is used
        whole, unless this or `radius` is set.
    radius : float, default=None
        Link the rows within this distance instead.
    metric : str or callable, default="auto"
        One of euclidean, tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra,
        chebyshev, correlation, dice and jensenshannon; a function of two rows; or "precomputed".
        "auto" is Tanimoto for fingerprints, and else Euclidean.
    sources : row numbers, a slice or a mask, default=None
        The rows to measure from. By default, all.
    out : path or URL, default=None
        Where the workers write the result, which may then be larger than memory. A stopped run
        resumes.
    approximate : bool or "auto", default="auto"
        Whether to search for neighbours approximately, which finds at least about 95% of them and
        reports how many. "auto" does so only where exact search would be slow.
    overwrite : bool, default=False
        Replace an earlier result at `out`, once the new one is whole.
    checkpoint : path or URL, default=None
        Without `out`, a folder from which the search for neighbours resumes.

    Returns
    -------
    distances : array of shape (n_sources, n_rows)
        In float32, as a NumPy array or the Zarr array at `out`. Rows that no path of a given graph
        connects are at infinity.

    Examples
    --------
    >>> geodesic_distances([[0, 0], [3, 0], [3, 4]], n_neighbors=1, sources=[0]).tolist()
    [[0.0, 3.0, 7.0]]
    """
    near = Neighborhood(n_neighbors, radius, metric, approximate)

    def compute(source: RowSource, _: object, executor: Executor, saved: Checkpoint) -> np.ndarray:
        rows = row_numbers(sources, len(source))
        require_room_for((len(rows), len(source)))
        return _geodesics(near, source, rows, executor, saved).compute(executor)

    if out is None:
        return near.run(X, None, checkpoint, compute)

    def store() -> None:
        source = near.open(X)
        identity = near.identity(executor, source)
        with staged(out, identity, overwrite, MATRIX, inputs=[as_paths(X), source]) as stage:
            write_geodesics(near, source, sources, stage, executor, identity)

    import zarr

    with current_executor(X) as executor:
        executor.lead(store)
    return zarr.open_array(stores.zarr_store(out), mode="r")


def write_geodesics(
    near: Neighborhood,
    source: RowSource,
    sources: Sources,
    stage: Stage,
    executor: Executor,
    identity: object,
) -> tuple[int, int]:
    """Write the array, as the driver, and return its shape."""
    rows = row_numbers(sources, len(source))
    work = [identity, hashlib.sha256(rows.tobytes()).hexdigest()]
    with checkpointing(stage.scratch, lambda: work, keep=True) as checkpoint:
        if not checkpoint.recall("begun", False):
            paths.remove(stage.path)
            _require_disk(stage.path, len(rows), len(source))
            checkpoint.note("begun", True)
            checkpoint.save()
        geodesics = _geodesics(near, source, rows, executor, checkpoint)
        geodesics.store(stage.path, executor, checkpoint)
    ids = getattr(source, "ids", None)
    named = ids is not None and ids.type == "text"
    about = {"ids": np.asarray(ids)[rows].tolist() if named else None}
    stores.mark_complete(stage.path, MATRIX, about)
    return geodesics.shape


def _require_disk(path: str, n_sources: int, n_rows: int) -> None:
    if paths.is_local(path):
        import psutil

        needed = 4 * n_sources * n_rows
        free = psutil.disk_usage(path.rpartition("/")[0]).free
        if needed > free:
            raise InputError(
                f"The geodesic distances of {n_sources:,} x {n_rows:,} pairs would take "
                f"{needed / 2**30:,.1f} GiB, but the disk has {free / 2**30:,.1f} GiB free. Write "
                "them elsewhere, or give fewer sources."
            )


def _geodesics(
    near: Neighborhood, source: RowSource, rows: np.ndarray, executor: Executor, saved: Checkpoint
) -> Geodesics:
    def prepare() -> tuple[PathGraph, np.ndarray]:
        graph, points = near.graph(source, executor, saved)
        if graph_in(source) is not None and (parts := connected_components(graph, False)[0]) > 1:
            log.warning(
                f"The graph has {parts:,} components, and rows of different ones are at infinity. "
                "Given the rows' features instead, it would be joined by its shortest links."
            )
        return PathGraph.of(graph), points.places

    graph, places = saved.remember("path graph", prepare)
    return Geodesics(graph, places[rows], places)


def row_numbers(sources: Sources, n_rows: int) -> np.ndarray:
    if sources is None or isinstance(sources, slice):
        sources = np.arange(n_rows)[sources or slice(None)]
    elif isinstance(sources, list) and sources and isinstance(sources[0], range):
        sources = np.concatenate([span[: n_rows + 1] for span in sources])
    rows = np.atleast_1d(sources)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.ndim > 1 or rows.dtype.kind not in "iu" or not rows.size:
        raise InputError(
            "sources must be one or more row numbers, or a mask with a value for each row."
        )
    if (wrong := rows[(rows < -n_rows) | (rows >= n_rows)]).size:
        raise InputError(
            f"There is no row {wrong[0]:,} among the {n_rows:,}. Count the sources from 0."
        )
    return np.asarray(rows.astype(np.int64) % n_rows)
