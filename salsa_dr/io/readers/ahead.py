"""One stage of reading on a thread of its own, so that the stages overlap."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")

_DEPTH = 4  # the writer works in bursts, a chunk at a time


def ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Yield the items, making the next few while the caller handles this one."""
    thread = ThreadPoolExecutor(1, "salsa-dr-reader")
    try:
        coming = deque(thread.submit(next, items, None) for _ in range(_DEPTH))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)
        getattr(items, "close", lambda: None)()
