"""The first rows of a table, and what each column holds there."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.io.readers.files import MAX_COLUMNS
from salsa_dr.io.readers.numbers import as_numbers, end_to_end, is_number, is_vector
from salsa_dr.storage.cells import MISSING, NUMBER, as_text, is_numeric, is_text

SAMPLE_ROWS = 200
FROM_FRAME = b"from_frame"  # in a table's metadata: it was a data frame in Python
_FEW_WORDS = 8  # a column of measurements has at most so many spellings of "not measured"


class TableSample:
    """The first rows of a table. Without a header, columns are named "1", "2" and so on.

    `index` names the columns that were a pandas frame's index.
    """

    def __init__(self, table: pa.Table, named: bool = True) -> None:
        if table.num_columns > MAX_COLUMNS:
            raise InputError(
                f"{table.num_columns:,} columns are beyond the limit of {MAX_COLUMNS:,}. "
                "Save the numbers as .npy or as a sparse .npz."
            )
        self.names: list[str] = table.column_names
        self.named, self.n_rows = named, min(len(table), SAMPLE_ROWS)
        self.columns = dict(zip(self.names, table.slice(0, self.n_rows).columns, strict=True))
        self.from_frame = FROM_FRAME in (table.schema.metadata or {})
        levels = (table.schema.pandas_metadata or {}).get("index_columns", ())
        self.index = [name for name in self.names if name in levels]
        self._cells: dict[str, list[str]] = {}

    def cells(self, name: str) -> list[str]:
        """Return a column's cells, but for the missing ones."""
        if name not in self._cells:
            text = map(str.strip, as_text(self.columns[name]).to_pylist())
            self._cells[name] = [cell for cell in text if cell not in MISSING]
        return self._cells[name]

    def mostly(self, name: str, pattern: str | re.Pattern[str]) -> bool:
        cells = self.cells(name)
        return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in cells) >= max(1, len(cells))

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """The numbers of each column that holds some or may do so further down; NaN for the rest.

        Free text is left out, as are codes such as 007, dates, categories and vectors.
        """
        columns = self.columns
        found = {name: as_numbers(one) for name, one in columns.items() if is_numeric(one.type)}
        texts = [
            name for name, one in columns.items() if is_text(one.type) or one.type == pa.null()
        ]
        cells, shape = end_to_end([columns[name] for name in texts]), (len(texts), self.n_rows)
        numbers = as_numbers(cells).reshape(shape)
        codes = np.asarray(pc.match_substring_regex(cells, r"^(0\d+|[01]{24,})$")).reshape(shape)
        plain = ~(np.isnan(numbers) | codes).any(axis=1)
        for name, values, is_plain in zip(texts, numbers, plain, strict=True):
            if is_plain or not self._is_text(name):
                found[name] = values
        return {name: found[name] for name in self.names if name in found}

    def _is_text(self, name: str) -> bool:
        cells = self.cells(name)
        words = [cell for cell in cells if not is_number(cell)]
        if len(set(words)) > _FEW_WORDS and 2 * len(words) > len(cells):
            return True
        padded = len(set(map(len, cells))) == 1 and any(re.fullmatch(r"0\d+", c) for c in cells)
        return padded or self.mostly(name, "[01]{24,}")

    @cached_property
    def numeric(self) -> dict[str, None]:
        """The columns that hold numbers, in order. Their other cells are for the reader to name."""
        return {name: None for name, values in self.values.items() if not np.isnan(values).all()}

    @cached_property
    def text(self) -> list[str]:
        """The columns of text that hold mostly something else than numbers."""
        return [
            name
            for name, column in self.columns.items()
            if (name not in self.numeric or self._is_mostly_words(name))
            and not is_numeric(column.type)
            and not pa.types.is_nested(column.type)
        ]

    def _is_mostly_words(self, name: str) -> bool:
        return bool(np.isnan(self.values[name]).any()) and not self.mostly(name, NUMBER)

    @cached_property
    def vectors(self) -> dict[str, int]:
        """The length of the vectors in each column of them. Lists of whole numbers may be tags."""
        lengths = {
            name: pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
            for name, column in self.columns.items()
            if is_vector(column.type)
        }
        return {
            name: max(found)
            for name, found in lengths.items()
            if len(found) == 1
            or (found and pa.types.is_floating(self.columns[name].type.value_type))
        }
