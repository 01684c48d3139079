"""The driver's own threads, for steps that are too short to send to workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

_FEWEST_VALUES = 50_000  # that are worth waking a thread for


class LocalPool(ThreadPoolExecutor):
    """Shares out jobs that together cost about as much as `n_values` edges of t-SNE."""

    def __init__(self, threads: int, n_values: int) -> None:
        self.size = max(1, min(threads, n_values // _FEWEST_VALUES))
        super().__init__(max(1, self.size - 1), "salsa-dr-local")

    def ranges(self, count: int) -> list[tuple[int, int]]:
        """Cut rows into a few ranges for each thread."""
        pieces = 1 if self.size == 1 else 4 * self.size
        return list(pairwise(count * n // pieces for n in range(pieces + 1)))

    def run(self, jobs: Sequence[Callable[[], object]]) -> None:
        """Do the jobs, the first ones first. The calling thread takes part."""
        waiting = iter(jobs)

        def work() -> None:
            for job in waiting:
                job()

        others = [self.submit(work) for _ in range(self.size - 1)]
        work()
        for other in others:
            other.result()
