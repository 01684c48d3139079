"""Zarr and Dask arrays that hold only 0 and 1 are fitted packed, as arrays in memory are."""

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block, RowSource, form_of


def packed_if_binary(source: RowSource, executor: Executor) -> RowSource:
    """Return the rows as bits if all their values are 0 or 1. Finding that out takes a pass."""
    is_unexamined = source.features is not None and "binary" not in source.features
    if source.form != "dense" or not is_unexamined or isinstance(source, Matrix) or not len(source):
        return source
    if form_of(pack_if_binary(source.read(0, 1))) != "bits":
        return source
    with executor.load(source, keep=False) as rows:
        blocks_of_numbers = executor.map_reduce(_holds_other_numbers, rows)
    return source if blocks_of_numbers else _PackedRows(source)


def _holds_other_numbers(block: Block, first_row: int) -> int:
    return int(form_of(pack_if_binary(block)) != "bits")


class _PackedRows(RowSource):
    def __init__(self, source: RowSource) -> None:
        self._source = source
        self._draw_from(source, len(source))
        self.form, self.row_bytes = "bits", -(-source.shape[1] // 8)
        self.chunk_rows = source.chunk_rows

    def read(self, start: int, stop: int) -> Block:
        block = pack_if_binary(self._source.read(start, stop))
        if not isinstance(block, Bits):
            raise InputError("The array changed during the fit. Fit it again once it is written.")
        return block

    def part(self, start: int, stop: int) -> RowSource:
        return _PackedRows(self._source.part(start, stop))
