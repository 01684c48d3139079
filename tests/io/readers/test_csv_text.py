import io

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyarrow import csv

from salsa_dr.io.csv_text import escape_formulas, restore_formulas
from salsa_dr.io.table_files import TableFile


@settings(max_examples=300)
@given(st.lists(st.text("'=+-@\t1a", max_size=4)))
@example(["='", "'='", "''='", "'''='"])
def test_escaping_is_undone_exactly(cells):
    assert restore_formulas(escape_formulas(pa.array(cells, pa.string()))).to_pylist() == cells


def test_only_formulas_are_escaped_and_the_reader_restores_them(ingest, tmp_path):
    ids = ["=SUM(A1)", "@x", "+a", "(+)-x", "-1.5", "'='"]
    escaped = escape_formulas(pa.array(ids))
    assert escaped.to_pylist() == ["'=SUM(A1)", "'@x", "'+a", *ids[3:]]
    csv.write_csv(pa.table({"id": escaped, "x": [2.5] * 6, "y": [3.5] * 6}), tmp_path / "xy.csv")
    assert list(ingest(tmp_path / "xy.csv").ids) == ids


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_column_names_are_quoted_and_escaped_as_cells_are(ingest, suffix):
    names = ["Solubility, mol/L", 'a "b"\tc', "-log(IC50)"]
    ids = pa.array(["=a", "b"], pa.large_string())
    table = pa.table({"id": ids} | {name: [n + 0.5, 7.25] for n, name in enumerate(names)})
    text = TableFile("", suffix).encode(table, header=True)
    frame = pd.read_csv(io.BytesIO(text), sep="," if suffix == ".csv" else "\t")
    assert ([*frame], [*frame.id]) == (["id", *names[:2], "'-log(IC50)"], ["'=a", "b"])
    assert ingest(text, f"a{suffix}").features["columns"] == names
