"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator

from python_calamine import CalamineWorkbook

from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import open_bytes
from salsa_dr.io.readers.headers import Row, find_heading
from salsa_dr.io.readers.layout import choose_roles
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import SAMPLE_ROWS
from salsa_dr.io.readers.tables import TextTables

_BATCH_ROWS = 16_384


def read(path: str, options: ReadOptions) -> Iterator[Batch]:
    """Yield the records of a workbook's table."""
    rows = read_sheet(path, options)
    first = rows[: SAMPLE_ROWS + (options.skip_rows or 0)]
    if (heading := find_heading(first, options)) is None:
        return
    sample = heading.sample(first)
    roles = choose_roles(sample, options)
    roles.notes += heading.notes
    tables, done = TextTables.of(sample, roles, options), 0
    for start in range(heading.first_row, len(rows), _BATCH_ROWS):
        if batch := tables.batch(heading.from_rows(rows[start : start + _BATCH_ROWS]), done):
            done += len(batch)
            yield batch


def read_sheet(path: str, options: ReadOptions) -> list[Row]:
    """Return as text the cells of the sheet that is named, or that plainly holds the table."""
    with open_bytes(path) as file:
        book = CalamineWorkbook.from_filelike(file)
    if options.sheet:
        return _rows(book, naming.find(options.sheet, book.sheet_names, "--sheet"))
    sheets = {name: _rows(book, name) for name in book.sheet_names}
    tables = [name for name, rows in sheets.items() if len(rows) > 1 and len(rows[0]) > 1]
    with_smiles = [
        name
        for name, rows in sheets.items()
        if any(naming.key(cell).endswith("smiles") for row in rows[:20] for cell in row)
    ]
    name = naming.only(with_smiles or tables, "the sheet to read", "--sheet")
    return sheets[name] if name else max(sheets.values(), key=len)


def _rows(book: CalamineWorkbook, name: str) -> list[Row]:
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    return [[_text(cell) for cell in row] for row in rows]


def _text(cell: object) -> str:
    """Spell a cell as the sheet shows it: Excel keeps the id 12 as the number 12.0."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
