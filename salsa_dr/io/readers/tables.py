"""From the cells of any table to batches of records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.io.csv_text import restore_formulas
from salsa_dr.io.readers import encoded
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.layout import ColumnRoles, choose_roles
from salsa_dr.io.readers.numbers import (
    COMMA_NUMBER,
    decimal_mark,
    end_to_end,
    require_decimal_mark,
    to_rows,
)
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import TableSample
from salsa_dr.storage.cells import as_text


def typed_batches(
    tables: Iterable[pa.Table],
    options: ReadOptions,
    roles: ColumnRoles | None = None,
    done: int = 0,
) -> Iterator[Batch]:
    """Read tables whose columns have types and whose text is verbatim, such as Parquet's.

    They follow `done` records.
    """
    for table in filter(len, tables):
        roles = roles or choose_roles(TableSample(table), options)
        batch = make_batch(roles, _other_columns(table, roles))
        if roles.features:
            cells = table.select(roles.features)
            batch.rows, batch.unreadable = to_rows(cells, done, options.decimal or ".")
        done += len(table)
        yield batch


@dataclass(frozen=True)
class TextTables:
    """Reads tables of text as people and spreadsheets write them.

    `with_commas` are the columns besides the features whose numbers have decimal commas.
    """

    roles: ColumnRoles
    decimal: str
    with_commas: set[str]

    @classmethod
    def of(cls, sample: TableSample, roles: ColumnRoles, options: ReadOptions) -> "TextTables":
        features = end_to_end([sample.columns[name] for name in roles.features])
        decimal = options.decimal or require_decimal_mark(features)
        with_commas = {
            name
            for name in sample.numeric.keys() - {roles.id, *roles.features}
            if "," in (decimal, options.decimal or decimal_mark(as_text(sample.columns[name])))
        }
        return cls(roles, decimal, with_commas)

    def batch(self, table: pa.Table, done: int) -> Batch | None:
        """Return the records of a table that follows `done` others, or None if it is blank."""
        roles, table = self.roles, _without_blank_rows(table)
        if not len(table):
            return None
        columns = _other_columns(table, roles)
        for name, cells in columns.items():
            columns[name] = cells = restore_formulas(pc.utf8_trim_whitespace(cells))
            if name in self.with_commas:
                columns[name] = pc.replace_substring_regex(cells, COMMA_NUMBER, r"\1.\2")
        batch = make_batch(roles, columns)
        if roles.features:
            batch.rows, batch.unreadable = to_rows(table.select(roles.features), done, self.decimal)
            if batch.ids is not None and batch.ids[-1].as_py().lower() in ("total", "sum"):
                raise InputError(f"row {done + len(table):,} is a total, not a sample. Remove it.")
        return batch


def make_batch(roles: ColumnRoles, columns: dict[str, pa.Array]) -> Batch:
    """Sort text columns into their roles, and decode ready-made fingerprints."""
    named = (roles.id, roles.smiles, roles.fingerprint)
    ids, smiles, fingerprints = (columns.get(name) if name else None for name in named)
    others = {name: cells for name, cells in columns.items() if name not in named}
    batch = Batch(roles.spec, ids=ids, smiles=smiles, columns=others, roles=roles.summary())
    if fingerprints is None:
        batch.structures = None if roles.features else smiles
    elif roles.spec["fingerprint"] == "pubchem":
        batch.rows, batch.rejected = encoded.from_pubchem(fingerprints)
    else:
        n_bits, unused = roles.spec["n_features"], roles.unused_bits
        batch.rows, batch.rejected = encoded.from_bit_strings(fingerprints, n_bits, unused)
    return batch


def _other_columns(table: pa.Table, roles: ColumnRoles) -> dict[str, pa.Array]:
    features = set(roles.features) - {roles.id}
    return {name: as_text(table[name]) for name in table.column_names if name not in features}


def _without_blank_rows(table: pa.Table) -> pa.Table:
    if any(one.type == pa.float64() and not one.null_count for one in table.itercolumns()):
        return table
    blank = np.ones(len(table), bool)
    for cells in table.itercolumns():
        blank &= np.asarray(pc.equal(pc.ascii_trim_whitespace(as_text(cells)), ""))
        if not blank.any():
            return table
    return table.filter(~blank)
