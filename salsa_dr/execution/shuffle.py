"""Regrouping rows between tasks: each task sends parcels to numbered bins, which later tasks read.

With a folder, the parcels lie in one file for each task, so no process holds them all and a cut
run resumes. Without one, they travel through the driver's memory.
"""

import json
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numcodecs import VLenUTF8

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.storage import paths
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import stack
from salsa_dr.storage.serialization import pack, unpack

Columns: TypeAlias = dict[str, Any]  # arrays, blocks of rows, or text in arrays of objects
Parcels: TypeAlias = Iterator[tuple[str, int, Columns]]  # each with its bin's kind and number
_Span: TypeAlias = tuple["Folder", str, int, int]  # a file in a folder, and a range of its bytes

_ALIGNMENT = 8


@dataclass(frozen=True)
class Folder:
    """A folder that every worker can reach."""

    path: str

    @classmethod
    def temporary(cls) -> "Folder":
        """Return a folder of this machine's, which is removed when nothing refers to it."""
        folder = cls(tempfile.mkdtemp(prefix="salsa-dr-"))
        weakref.finalize(folder, paths.remove, folder.path)
        return folder

    @classmethod
    def for_work(
        cls, name: str, in_memory: bool, executor: Executor, checkpoint: Checkpoint
    ) -> "Folder | None":
        """Return a folder within the checkpoint's, or else a temporary one where that will do.

        It will not do for other processes, and is of no use for rows that are `in_memory`.
        """
        if checkpoint.folder:
            return cls(f"{checkpoint.folder}/{name}")
        return cls.temporary() if executor.on_driver is executor and not in_memory else None


@dataclass(frozen=True)
class Bin:
    """The parcels that were sent to one bin, in the senders' order. It can be pickled."""

    contents: tuple[Columns | _Span, ...]

    def read(self) -> Columns:
        """Return the parcels end to end."""
        return joined([one if isinstance(one, dict) else _read(*one) for one in self.contents])


def joined(parcels: Sequence[Columns]) -> Columns:
    if len(parcels) == 1:
        return parcels[0]
    return {name: stack([parcel[name] for parcel in parcels]) for name in parcels[0]}


def taken(columns: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def grouped(bins: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each number that occurs in `bins`, and where it does."""
    order = np.argsort(bins, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(bins[order])) + 1):
        yield int(bins[members[0]]), members


def scattered(kind: str, columns: Columns, bins: np.ndarray) -> Parcels:
    """Yield the parcels that send each row to its bin."""
    for number, members in grouped(bins):
        yield kind, number, taken(columns, members)


class Shuffle:
    """Runs stages of tasks, and keeps what they send. A resumed run must repeat the same stages."""

    def __init__(self, executor: Executor, checkpoint: Checkpoint, folder: Folder | None) -> None:
        self._executor = executor
        self._folder = folder
        self._checkpoint = checkpoint if folder else Checkpoint()
        self._n_stages = 0
        self._sent: dict[str, dict[int, list[Columns | _Span]]] = {}
        self._stage_of: dict[str, str] = {}

    def run(
        self,
        title: str,
        task: Callable[..., Parcels],
        arguments: Iterable[tuple],
        count: int | None = None,
    ) -> None:
        """Call `task` on the workers with each tuple of `arguments`, and deliver its parcels.

        They replace those of the same kind from an earlier stage. If the tasks' `count` is given,
        their arguments are taken only as they are needed.
        """
        self._n_stages += 1
        stage = f"stage-{self._n_stages}"
        if count is None:
            arguments = list(arguments)
            count = len(arguments)
        names = [f"{stage}/{number}" for number in range(count)]
        receipts: list[dict[str, Any]] = list(self._checkpoint.recall(stage, ()))
        with progress.task(title, count, "parts") as meter:
            meter.advance(len(receipts))
            send = partial(_send, task, self._folder)
            waiting = islice(zip(names, arguments, strict=True), len(receipts), None)
            for receipt in self._executor.map(send, waiting):
                receipts.append(receipt)
                if self._folder:
                    self._checkpoint.note(stage, tuple(receipts))
                meter.advance()
        for kind in set().union(*receipts):
            self._stage_of[kind] = stage
            bins = self._sent[kind] = defaultdict(list)
            for name, receipt in zip(names, receipts, strict=True):
                for number, *content in receipt.get(kind, ()):
                    parcel: Any = (self._folder, name, *content) if self._folder else content[0]
                    bins[int(number)].append(parcel)

    def bins(self, kind: str) -> list[Bin]:
        """Return the bins of a kind that were sent anything, in the order of their numbers."""
        return [Bin(tuple(parcels)) for _, parcels in sorted(self._sent[kind].items())]

    def discard(self, kind: str) -> None:
        """Free a kind that only finished stages read, with all else that its stage sent."""
        del self._sent[kind]
        if self._folder:
            self._checkpoint.save()  # so that a resumed run skips those stages
            paths.remove(f"{self._folder.path}/{self._stage_of[kind]}")


def _send(
    task: Callable[..., Parcels], folder: Folder | None, item: tuple[str, tuple]
) -> dict[str, Any]:
    """Run a task. Return for each kind its bins' numbers, with their parcels or ranges of bytes."""
    name, arguments = item
    receipt: dict[str, list[tuple]] = defaultdict(list)
    if folder is None:
        for kind, number, columns in task(*arguments):
            receipt[kind].append((number, columns))
        return receipt
    with paths.writing(f"{folder.path}/{name}") as file:
        for kind, number, columns in task(*arguments):
            start = file.tell()
            file.writelines(_encoded(columns))
            receipt[kind].append((number, start, file.tell()))
    return {kind: np.array(entries) for kind, entries in receipt.items()}


def _encoded(columns: Columns) -> Iterator[bytes | memoryview]:
    """Yield the length of a JSON header, the header, and the arrays' bytes, all aligned."""
    arrays: dict[str, np.ndarray] = {}
    packed = pack(columns, arrays)
    texts = [name for name, array in arrays.items() if array.dtype == object]
    arrays |= {name: np.frombuffer(VLenUTF8().encode(arrays[name]), np.uint8) for name in texts}
    layouts = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    header = json.dumps([packed, layouts, texts]).encode()
    header += b" " * (-len(header) % _ALIGNMENT)
    yield len(header).to_bytes(_ALIGNMENT, "little") + header
    for array in arrays.values():
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        yield bytes(-array.nbytes % _ALIGNMENT)


def _read(folder: Folder, name: str, start: int, stop: int) -> Columns:
    filesystem, file = paths.locate(f"{folder.path}/{name}")
    content = bytearray(filesystem.cat_file(file, start=int(start), end=int(stop)))
    offset = _ALIGNMENT + int.from_bytes(content[:_ALIGNMENT], "little")
    packed, layouts, texts = json.loads(content[_ALIGNMENT:offset])
    arrays = {}
    for key, (dtype, shape) in layouts.items():
        array = np.ndarray(shape, dtype, content, offset)
        arrays[key] = VLenUTF8().decode(array) if key in texts else array
        offset += array.nbytes + -array.nbytes % _ALIGNMENT
    return dict(unpack(packed, arrays))
