"""How the work on an atlas is divided, and how much memory and disk it takes."""

import logging
from dataclasses import dataclass

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_disk, require_memory
from salsa_dr.execution.shuffle import Folder
from salsa_dr.methods.atlas.families import MOST_TILES_READ
from salsa_dr.storage.checkpoints import Checkpoint

log = logging.getLogger(__name__)

MOST_HELD_BYTES = 1 << 28  # of work that stays in memory though there is a folder for it
_MOST_TASK_BYTES = 1 << 26  # of the features in a tile, or in a piece of the input
_TILES = 64
_LEAST_TILE, _MOST_TILE = 1 << 14, 1 << 18
_FAMILIES_PER_TILE_ROW = 8
_FAMILIES_PER_NODE = 20
_MOST_FAMILIES = 1 << 20
_SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class Plan:
    """How the work on `n_rows` of `row_bytes` is divided, whatever the workers."""

    n_rows: int
    row_bytes: int
    n_neighbors: int
    given_tile_rows: int | None = None

    @property
    def layout_rows(self) -> int:
        """The most rows in a tile, whatever their width."""
        return self.given_tile_rows or min(max(self.n_rows // _TILES, _LEAST_TILE), _MOST_TILE)

    @property
    def tile_rows(self) -> int:
        """The most rows in a tile that holds their features."""
        return min(self.layout_rows, max(1024, _MOST_TASK_BYTES // self.row_bytes))

    @property
    def piece_rows(self) -> int:
        """The rows of the input that one task reads. It is a power of two, as chunks are."""
        wanted = max(self.n_rows // _TILES, _LEAST_TILE)
        most = max(1, _MOST_TASK_BYTES // (self.row_bytes + 40))
        return 1 << min(wanted, most).bit_length() - 1

    @property
    def sampling_stride(self) -> int:
        """The shift of one in so many rows is measured."""
        return -(-self.n_rows // _SAMPLED_ROWS)

    def most_families(self, n_nodes: int = 0) -> int:
        """Return how many families are laid out together. Each must be small beside a cell."""
        wanted = max(_FAMILIES_PER_TILE_ROW * self.layout_rows, _FAMILIES_PER_NODE * n_nodes)
        return min(wanted, _MOST_FAMILIES)

    @property
    def work_bytes(self) -> int:
        """About the most that the stages hold for each other at once, on disk or in memory."""
        return self.n_rows * (2 * self.row_bytes + 12 * self.n_neighbors + 100)

    def memory_bytes(self, threads: int) -> int:
        """Return about the most memory that a process needs beside `work_bytes`."""
        candidates = min(self.n_rows, MOST_TILES_READ * self.tile_rows)
        searching = candidates * (4 * self.row_bytes + 100) + self.tile_rows * 60 * self.n_neighbors
        opening = min(self.n_rows, 3 * self.layout_rows) * 80 * self.n_neighbors
        families = min(self.n_rows, self.most_families()) * 150 * self.n_neighbors
        return max(threads * max(searching, opening), families)


def work_folder(
    plan: Plan, in_memory: bool, executor: Executor, checkpoint: Checkpoint
) -> Folder | None:
    """Return where the tiles are kept, or None for memory. Refuse a fit that has no room."""
    folder = None
    if plan.work_bytes > MOST_HELD_BYTES:
        folder = Folder.for_work("atlas", in_memory, executor, checkpoint)
    what, memory = f"An atlas of {plan.n_rows:,} rows", plan.memory_bytes(executor.threads)
    require_memory(memory, what, "Use fewer workers, or a smaller tile_rows.")
    if folder is None:
        remedy = "Give checkpoint= a folder that all workers can reach, and the tiles go there."
        require_memory(memory + plan.work_bytes, what, remedy)
        return None
    remedy = "Write the map elsewhere, or in Python give checkpoint= a folder with room."
    require_disk(folder.path, plan.work_bytes, what, remedy)
    log.info(
        "%s needs about %.1f GiB of memory, and %.1f GiB of disk while it is made.",
        what,
        memory / 2**30,
        plan.work_bytes / 2**30,
    )
    return folder
