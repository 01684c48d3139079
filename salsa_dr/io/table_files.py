"""CSV and Parquet output. Workers write numbered parts, which are then joined in order."""

from dataclasses import dataclass

import pyarrow as pa
from pyarrow import compute, csv, parquet

from salsa_dr.io.csv_text import escape_formulas
from salsa_dr.storage import paths
from salsa_dr.storage.cells import as_text, is_text

_SPECIAL = '[",\t\r\n]'


@dataclass(frozen=True)
class TableFile:
    """A table in the format that `suffix` names, whose parts are kept in `folder`."""

    folder: str
    suffix: str

    def write_part(self, index: int, table: pa.Table) -> None:
        paths.write_bytes(f"{self.folder}/{index}", self.encode(table, header=index == 0))

    def encode(self, table: pa.Table, header: bool) -> bytes:
        sink = pa.BufferOutputStream()
        if self.suffix == ".parquet":
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            return bytes(sink.getvalue())
        delimiter = "\t" if self.suffix.startswith(".tsv") else ","
        if header:
            _write_lines([pa.array([name]) for name in table.column_names], delimiter, sink)
        _write_lines([column.combine_chunks() for column in table.columns], delimiter, sink)
        text = sink.getvalue()  # gzip members may follow one another
        return bytes(pa.compress(text, "gzip") if self.suffix.endswith(".gz") else text)

    def join(self, n_parts: int, path: str) -> None:
        """Write the whole table at `path`, holding one part in memory at a time."""
        parts = (f"{self.folder}/{index}" for index in range(n_parts))
        filesystem, name = paths.locate(path)
        with filesystem.open(name, "wb") as file:
            if self.suffix != ".parquet":
                for part in parts:
                    file.write(paths.read_bytes(part))
                return
            tables = (pa.ipc.open_stream(paths.read_bytes(part)).read_all() for part in parts)
            first = next(tables)
            with parquet.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
                writer.write_table(first)
                for table in tables:
                    writer.write_table(table)


def _write_lines(columns: list[pa.Array], delimiter: str, sink: pa.NativeFile) -> None:
    """Write the columns' rows. Text is quoted only if some cell needs it."""
    columns = [escape_formulas(as_text(one)) if is_text(one.type) else one for one in columns]
    texts = (one for one in columns if is_text(one.type))
    special = any(compute.any(compute.match_substring_regex(t, _SPECIAL)).as_py() for t in texts)
    options = csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if special else "none"
    )
    csv.write_csv(pa.table(columns, names=[""] * len(columns)), sink, options)
