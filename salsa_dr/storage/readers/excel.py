"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator

from python_calamine import CalamineWorkbook

from salsa_dr.storage.readers import names as naming
from salsa_dr.storage.readers.batches import Batch
from salsa_dr.storage.readers.files import open_bytes
from salsa_dr.storage.readers.headers import Row, find_heading
from salsa_dr.storage.readers.layout import SAMPLE_ROWS, choose_layout
from salsa_dr.storage.readers.options import Options
from salsa_dr.storage.readers.tables import text_batches

_BATCH_ROWS = 16_384


def read(path: str, options: Options) -> Iterator[Batch]:
    """Yield the records of the sheet that is named, or that plainly holds the table."""
    names = [*(sheets := read_sheets(path, options))]
    tables = [name for name in names if len(sheets[name]) > 1 and len(sheets[name][0]) > 1]
    with_smiles = [
        name
        for name in names
        if any(naming.key(cell).endswith("smiles") for row in sheets[name][:20] for cell in row)
    ]
    name = naming.only(with_smiles or tables, "the sheet to read", "--sheet")
    rows = sheets[name] if name else max(sheets.values(), key=len)
    first = rows[: SAMPLE_ROWS + (options.skip_rows or 0)]
    heading = find_heading(first, options)
    starts = range(heading.first_row, len(rows), _BATCH_ROWS)
    cells = (heading.from_rows(rows[start : start + _BATCH_ROWS]) for start in starts)
    sample = heading.sample(first)
    layout = choose_layout(sample, options)
    layout.notes += heading.notes
    yield from text_batches(cells, sample, layout, options)


def read_sheets(path: str, options: Options) -> dict[str, list[Row]]:
    """Return the cells of the sheet that is named, or of every sheet, as text."""
    with open_bytes(path) as file:
        book = CalamineWorkbook.from_filelike(file)
    names = book.sheet_names
    if options.sheet:
        names = [naming.find(options.sheet, names, "--sheet")]
    return {name: _rows(book, name) for name in names}


def _rows(book: CalamineWorkbook, name: str) -> list[Row]:
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    return [[_text(cell) for cell in row] for row in rows]


def _text(cell: object) -> str:
    """Spell a cell as the sheet shows it: Excel keeps the id 12 as the number 12.0."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
