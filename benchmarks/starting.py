"""An engine whose workers are the ones that get timed."""

from contextlib import ExitStack, contextmanager

import salsa_dr as sd
from salsa_dr.execution.dask_clusters import local_client


@contextmanager
def started(engine, workers):
    """Dask's driver gets one thread: with as many as its workers, it would keep the passes."""
    with ExitStack() as stack:
        if engine == "dask":
            engine, workers = stack.enter_context(local_client(int(workers))), 1
        yield stack.enter_context(sd.using(engine, workers=int(workers)))
