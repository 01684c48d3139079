"""Writing a table as an Excel workbook, with a picture beside each structure."""

import io
import logging
import math
from collections.abc import Iterable
from itertools import chain
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pyarrow as pa

from salsa_dr import progress
from salsa_dr.chemistry import supervisor
from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.sdf_files import structure_columns
from salsa_dr.storage import paths
from salsa_dr.storage.cells import as_text, is_numeric

if TYPE_CHECKING:
    from xlsxwriter import Workbook

log = logging.getLogger(__name__)

MOST_PICTURED_ROWS = 5_000
# Excel's own limits.
MOST_ROWS = 1_048_575
MOST_COLUMNS = 16_384
MOST_CHARACTERS = 32_767
_LARGEST_EXACT = 10**15

_PICTURE = 240, 160  # its width and height on the sheet, in pixels
_SHARPNESS = 2  # pixels of the picture to one of the sheet
_MARGIN = 3  # a picture that lies wholly inside its cell is sorted with it
_BATCH_PICTURES = 32
_COLUMN_WIDTHS = 8, 40  # the least and the most, in characters


def require_sheet_holds(n_rows: int, n_columns: int = 0) -> None:
    """Refuse a table that is too large for Excel."""
    if n_rows > MOST_ROWS or n_columns > MOST_COLUMNS:
        raise InputError(
            f"A sheet holds {MOST_ROWS:,} rows of {MOST_COLUMNS:,} columns, and this table has "
            "more. Write a .csv or .parquet, or choose fewer rows."
        )


def write_workbook(tables: Iterable[pa.Table], path: str) -> None:
    """Write the parts of a table on one sheet. No text is ever taken for a formula or a number."""
    from xlsxwriter import Workbook

    filesystem, name = paths.locate(path)
    tables = iter(tables)
    first = next(tables)
    with (
        TemporaryDirectory(prefix="salsa-dr-") as scratch,
        filesystem.open(name, "wb") as file,
        Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}) as book,
    ):
        sheet = _Sheet(book, first)
        for table in chain([first], tables):
            sheet.append(table)
        sheet.finish()


class _Sheet:
    """A sheet that is written from the top down. Each picture has a column before its SMILES."""

    def __init__(self, book: "Workbook", first: pa.Table) -> None:
        self.structures = structure_columns(first)
        require_sheet_holds(0, first.num_columns + len(self.structures))
        self.sheet = book.add_worksheet()
        self.n_rows = self.n_cut = 0
        self.plain = book.add_format({"valign": "vcenter"})
        self.text = book.add_format({"valign": "vcenter", "num_format": "@"})
        heading = book.add_format({"bold": True, "bottom": 1, "bg_color": "#EEEEEE"})
        self.places: dict[str, int] = {}
        place = 0
        for name in first.column_names:
            if name in self.structures:
                self.sheet.set_column_pixels(place, place, _PICTURE[0] + 2 * _MARGIN)
                label = "picture" if name == "smiles" else f"picture of {name}"
                self._write_text(0, place, label, heading)
                place += 1
            self.places[name] = place
            self.sheet.set_column(place, place, _width(name, first[name]))
            self._write_text(0, place, name, heading)
            place += 1
        self.sheet.freeze_panes(1, 0)

    def append(self, table: pa.Table) -> None:
        require_sheet_holds(self.n_rows + len(table))
        pictured = table.slice(0, max(0, MOST_PICTURED_ROWS - self.n_rows))
        for name in self.structures:
            self._add_pictures(as_text(pictured[name]).to_pylist(), self.places[name] - 1)
        for batch in table.to_batches(max_chunksize=4096):
            for values in zip(*map(_values, batch.columns), strict=True):
                self.n_rows += 1
                for place, value in zip(self.places.values(), values, strict=True):
                    if isinstance(value, str):
                        self._write_text(self.n_rows, place, value, self.text)
                    elif value is not None:
                        self.sheet.write(self.n_rows, place, value, self.plain)

    def finish(self) -> None:
        self.sheet.autofilter(0, 0, self.n_rows, max(self.places.values()))
        if self.structures and self.n_rows > MOST_PICTURED_ROWS:
            log.warning(
                f"Only the first {MOST_PICTURED_ROWS:,} of the {self.n_rows:,} rows have pictures. "
                "An .sdf has a drawing of every structure."
            )
        if self.n_cut:
            log.warning(
                f"{self.n_cut:,} cells are cut at Excel's limit of {MOST_CHARACTERS:,} characters, "
                "and end in '…'. An .sdf or a .csv holds them whole."
            )

    def _write_text(self, row: int, place: int, text: str, style: object) -> None:
        if len(text) > MOST_CHARACTERS:
            text = text[: MOST_CHARACTERS - 1] + "…"
            self.n_cut += 1
        self.sheet.write_string(row, place, text, style)

    def _add_pictures(self, smiles: list[str], place: int) -> None:
        """Have the workers draw the structures of the next rows."""
        batches = [smiles[n : n + _BATCH_PICTURES] for n in range(0, len(smiles), _BATCH_PICTURES)]
        with current_executor() as executor, progress.task("Drawing", len(smiles)) as task:
            pictures = chain.from_iterable(executor.map(_pictures, batches))
            for row, (text, picture) in enumerate(
                zip(smiles, pictures, strict=True), self.n_rows + 1
            ):
                task.advance()
                if isinstance(picture, str):
                    continue
                self.sheet.set_row_pixels(row, _PICTURE[1] + 2 * _MARGIN)
                options = {
                    "image_data": io.BytesIO(picture),
                    "description": text,
                    "object_position": 1,  # it moves, and is hidden, with its cell
                    "x_offset": _MARGIN,
                    "y_offset": _MARGIN,
                    "x_scale": 1 / _SHARPNESS,
                    "y_scale": 1 / _SHARPNESS,
                }
                self.sheet.insert_image(row, place, "structure.png", options)


def _pictures(smiles: list[str]) -> list[bytes | str]:
    size = [_SHARPNESS * side for side in _PICTURE]
    return supervisor.each("salsa_dr.chemistry.exports:Painter", size, smiles)


def _values(cells: pa.Array) -> list[str | float | None]:
    """Return cells as a sheet holds them. A number that Excel would change becomes text."""
    if not is_numeric(cells.type):
        return [text or None for text in as_text(cells).to_pylist()]
    if cells.type == pa.float32():  # by way of its digits, 0.1 stays 0.1
        cells = cells.cast(pa.string()).cast(pa.float64())
    return [*map(_number, cells.to_pylist())]


def _number(value: float | None) -> str | float | None:
    if value is None or math.isnan(value):
        return None
    too_long = isinstance(value, int) and abs(value) >= _LARGEST_EXACT
    return str(value) if too_long or math.isinf(value) else value


def _width(name: str, cells: pa.ChunkedArray) -> int:
    """Return a column's width in characters. Its heading needs room for the filter's button."""
    texts = [] if pa.types.is_floating(cells.type) else as_text(cells[:200]).to_pylist()
    least, most = _COLUMN_WIDTHS
    return min(most, max(least, len(name) + 4, *(len(text) + 2 for text in texts)))
