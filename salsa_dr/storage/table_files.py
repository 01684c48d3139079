"""CSV and Parquet output. Workers write numbered parts, which are then joined in order."""

from dataclasses import dataclass

import pyarrow as pa
from pyarrow import compute, csv, parquet

from salsa_dr.storage import paths
from salsa_dr.storage.csv_text import escape_formulas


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
        columns = [column.combine_chunks() for column in table.columns]
        texts = [n for n, column in enumerate(columns) if pa.types.is_string(column.type)]
        for n in texts:
            columns[n] = escape_formulas(columns[n])
        special = (compute.match_substring_regex(columns[n], '[",\t\r\n]') for n in texts)
        options = csv.WriteOptions(
            include_header=False,
            delimiter=(delimiter := "\t" if self.suffix.startswith(".tsv") else ","),
            quoting_style="needed" if any(compute.any(s).as_py() for s in special) else "none",
        )
        sink.write((delimiter.join(table.column_names) + "\n").encode() * header)
        csv.write_csv(pa.table(columns, names=table.column_names), sink, options)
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
