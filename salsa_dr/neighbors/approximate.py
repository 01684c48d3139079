"""Approximate neighbours from faiss's HNSW graph, on the driver's cores.

The search is widened until it finds nearly all the true neighbours of a sample. The distances are
measured exactly, and the recall on a second sample is reported.
"""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.resources import require_memory
from salsa_dr.metrics.measures import Measure
from salsa_dr.metrics.metrics import FORMULAS, Metric
from salsa_dr.neighbors import float_kernels
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block, MemorySource, RowSource
from salsa_dr.storage.samples import Sample

log = logging.getLogger(__name__)

WANTED_RECALL = 0.95
_LINKS, _SAMPLE, _BATCH = 16, 500, 16_384
_BREADTHS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)


def approximate_search(
    points: DistinctRows, k: int, queries: RowSource | None, threads: int
) -> tuple[NeighborLists, float]:
    """Return `k` near points for each query or point, and the measured recall."""
    index, own = _Index.of(points), queries is None
    source = queries or MemorySource(points.rows)
    with threadpool_limits(threads, "openmp"):
        index.fill()
        tuning, judging = (Sample(source, min(_SAMPLE, len(source)), seed) for seed in (0, 1))
        truth = points.searcher.nearest(few := tuning.read_all(), k)[0]
        for breadth in _BREADTHS:
            if _recall(index.search(few, k, breadth), truth, own) >= WANTED_RECALL + 0.01:
                break
        parts = []
        with progress.task("Neighbours", len(source)) as task:
            for start in range(0, len(source), _BATCH):
                require_finite(block := source.read(start, min(start + _BATCH, len(source))), start)
                parts.append(index.search(block, k, breadth))
                task.advance(block.shape[0])
    found = NeighborLists.joined(parts)
    truth = points.searcher.nearest(judging.read_all(), k)[0]
    recall = _recall(found.take(judging.rows(0, len(judging))), truth, own)
    log.warning(
        f"The search is approximate: it found {recall:.1%} of the true neighbours of "
        f"{len(judging):,} sampled rows."
    )
    return found, recall


def _recall(found: NeighborLists, truth: np.ndarray, own: bool) -> float:
    """A neighbour that ties with a true one is as good. A point's own self does not count."""
    right = (found.table()[0] <= truth[:, -1:] * (1 + 1e-6))[:, int(own) :]
    return float(right.mean()) if right.size else 1.0


@dataclass(frozen=True)
class _Index:
    points: DistinctRows
    graph: Any
    ruler: Any  # what makes float32 rows; None for bits

    @classmethod
    def of(cls, points: DistinctRows) -> "_Index":
        try:
            import faiss
        except ImportError:
            raise InputError(
                "Approximate search needs faiss. Install the extra 'approximate' "
                "(pip install '.[approximate]'), or leave the option out."
            ) from None
        rows, metric = points.rows, points.metric.name
        graph: Any
        if isinstance(rows, Bits) and metric in FORMULAS:
            size = rows.packed.shape[1]
            graph, ruler = faiss.IndexBinaryHNSW(8 * size, _LINKS), None
        elif isinstance(rows, np.ndarray) and metric in (*float_kernels.METRICS, "manhattan"):
            ruler = Metric.of(metric, rows).ruler(rows[:1], rows[:1])
            size, norm = (
                ruler.rows.nbytes,
                faiss.METRIC_L1 if metric == "manhattan" else faiss.METRIC_L2,
            )
            graph = faiss.IndexHNSWFlat(ruler.rows.shape[1], _LINKS, norm)
        else:
            raise InputError(
                "Approximate search is for fingerprints, and for dense rows under the Euclidean, "
                "cosine or Manhattan metric. Leave the option out, to search exactly."
            )
        what = f"An approximate index of {len(points):,} rows"
        require_memory(len(points) * (2 * size + 12 * _LINKS), what, "Search exactly.")
        graph.hnsw.efConstruction = 64
        return cls(points, graph, ruler)

    def fill(self) -> None:
        with progress.task("Indexing", len(self.points)) as task:
            for start in range(0, len(self.points), 4 * _BATCH):
                self.graph.add(rows := self._prepared(self.points.rows[start : start + 4 * _BATCH]))
                task.advance(len(rows))

    def _prepared(self, block: Block) -> np.ndarray:
        if self.ruler is not None:
            return np.asarray(self.ruler.prepare(block))
        if not isinstance(block, Bits):
            raise InputError("Approximate search among bits takes only bits as queries.")
        return np.ascontiguousarray(block.packed)

    def search(self, block: Block, k: int, breadth: int) -> NeighborLists:
        """Return the nearest of some candidates. Bits get more, as faiss knows only Hamming."""
        points, count = self.points, block.shape[0]
        block = pack_if_binary(block) if self.ruler is None else block
        asked = min(len(points), k if self.ruler else max(3 * k, breadth))
        self.graph.hnsw.efSearch = max(breadth, asked)
        candidates = self.graph.search(self._prepared(block), asked)[1]
        owners, columns = np.nonzero(candidates >= 0)
        indices = candidates[owners, columns]
        distances = Measure(points.metric).paired(block, owners, points.rows, indices)
        found = NeighborLists.of(count, owners, indices, distances).first(k)
        if len(short := np.flatnonzero(found.counts < k)):
            found = found.replacing(
                short, NeighborLists.of_table(*points.searcher.nearest(block[short], k))
            )
        return found
