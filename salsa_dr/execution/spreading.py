"""How many processes a pass is spread over: one more helps only if it saves more than it costs."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

BYTES_A_SECOND = 1e9  # between two processes, copying included
HOP_SECONDS = {"mpi": 0.0003, "dask": 0.002}  # what one level of an engine's tree adds to a pass
# Among counts that are within this much of the quickest, the largest has the most memory.
_TOLERANCE = 1.02


@dataclass(frozen=True)
class PassCost:
    """About what one core needs for a pass, and the bytes that go to each process in it."""

    seconds: float = math.inf
    message_bytes: int = 0


class Process(NamedTuple):
    """A worker or a rank, with its compute threads, and the machine whose cores they share."""

    threads: int
    host: str
    host_cores: int


def pass_seconds(cost: PassCost, processes: Sequence[Process], hop_seconds: float) -> list[float]:
    """Return the time of a pass on the first process, on the first two, and so on.

    Messages follow a binomial tree, so each doubling of the processes adds one hop. Processes
    that find no free core add no speed, and their hops take the others' time.
    """
    hop = hop_seconds + 2 * cost.message_bytes / BYTES_A_SECOND
    times: list[float] = []
    busy: Counter[str] = Counter()
    cores = n_crowded = 0
    for number, process in enumerate(processes):
        gained = min(process.threads, process.host_cores - busy[process.host])
        busy[process.host] += gained
        cores += gained
        n_crowded += not gained
        times.append(cost.seconds / cores + hop * (number.bit_length() + n_crowded))
    return times


def processes_that_pay(times: Sequence[float]) -> int:
    """Return on how many processes to run, given the `pass_seconds` of each count."""
    longest = _TOLERANCE * min(times)
    return max(count for count, seconds in enumerate(times, 1) if seconds <= longest)
