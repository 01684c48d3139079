"""SD files and workbooks, as RDKit and openpyxl read them."""

import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape
from PIL import Image
from rdkit import Chem
from support import VARIED_SMILES

import salsa_dr as sd
from salsa_dr.analysis.selection.files import write_tables
from salsa_dr.errors import InputError, StoreError
from salsa_dr.io.sdf_files import sdf_records

AWKWARD = [
    "=1+1",
    "+1",
    "@SUM(A1)",
    "007",
    "1e5",
    "1-2",
    "{=A1}",
    "https://example.org",
    "<r>é</r>",
]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def molecules(content):
    return list(Chem.ForwardSDMolSupplier(io.BytesIO(content)))


def rows_of(path):
    sheet = openpyxl.load_workbook(path).active
    return sheet, [list(row) for row in sheet.values]


def test_an_sd_file_holds_the_structures_with_their_columns():
    smiles = [*VARIED_SMILES, "C1CCCCC/C=C/CCCCC1", "C[C@H](O)[C@@H](C)N |&1:1,3|"]
    ids = [f"m{n}" for n in range(len(smiles))]
    prices = [np.nan, *np.arange(1, len(smiles)) / 10]
    table = pd.DataFrame({"id": ids, "smiles": smiles, "price": prices})
    assert sd.select(table, compute="MW", out="pick.sdf.gz") == len(table)
    with gzip.open("pick.sdf.gz") as file:
        mols = molecules(file.read())
    for mol, row in zip(mols, table.itertuples(), strict=True):
        expected = Chem.MolFromSmiles(row.smiles)
        assert Chem.MolToSmiles(mol) == Chem.MolToSmiles(expected)
        assert len(mol.GetStereoGroups()) == len(expected.GetStereoGroups())
        assert (mol.GetProp("_Name"), mol.GetProp("smiles")) == (row.id, row.smiles)
    assert (mols[0].HasProp("price"), mols[0].GetProp("MW")) == (False, "151.165")
    assert mols[3].GetProp("price") == "0.3"
    assert mols[VARIED_SMILES.index("C[C@H](N)C(=O)O")].GetIntProp("_MolFileChiralFlag") == 1


@pytest.mark.parametrize("name", ["pick.sdf", "pick.xlsx"])
def test_a_selection_is_input_again(name):
    table = pd.DataFrame({"id": AWKWARD, "smiles": VARIED_SMILES[: len(AWKWARD)], "note": AWKWARD})
    sd.select(table, out=name)
    again = sd.ingest(name, "again.zarr")
    assert list(again.ids) == list(again.columns["note"]) == AWKWARD
    np.testing.assert_array_equal(again, sd.ingest(table, "first.zarr"))
    with pytest.raises(StoreError, match="exists"):
        sd.select(table, out=name)


LINES = st.sampled_from(["$$$$", "M  END", ">  <MW>", "", " ", ">10", "é", "\0", "\r", "a b"])
TEXTS = st.lists(LINES, max_size=4).map("\n".join)


@given(TEXTS, TEXTS, TEXTS)
def test_no_text_can_end_a_record_or_forge_a_tag(title, name, value):
    table = pa.table({"id": [title, "b"], "smiles": ["CCO", "CN"], f"n{name}": [value, "last"]})
    first, second = molecules(sdf_records(table))
    assert [Chem.MolToSmiles(first), Chem.MolToSmiles(second)] == ["CCO", "CN"]
    *_, tag = names = list(second.GetPropNames())
    assert set(first.GetPropNames()) <= set(names)
    assert (first.GetProp(tag) if first.HasProp(tag) else "").split() == (
        value.replace("\0", " ").split()
    )


def test_an_unreadable_structure_keeps_its_record(caplog):
    write_tables([pa.table({"smiles": ["C1CC", "CCO"], "n": [1, 2]})], "out.sdf", False)
    mols = Chem.SDMolSupplier("out.sdf")
    assert [(mol.GetNumAtoms(), mol.GetProp("n")) for mol in mols] == [(0, "1"), (3, "2")]
    assert "1 records have no atoms" in caplog.text
    with pytest.raises(InputError, match="no SMILES"):
        sd.select([[0, 0], [1, 1]], out="none.sdf")


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers():
    texts = [*AWKWARD, "a\x01b"]
    numbers = [0.1, None, np.inf, *range(len(texts) - 3)]
    columns = {
        "=A1": texts,
        "n": pa.array(numbers, pa.float32()),
        "code": [10**17 + 1] * len(texts),
    }
    write_tables([pa.table(columns)], "out.xlsx", False)
    sheet, rows = rows_of("out.xlsx")
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert [unescape(row[0]) for row in rows] == ["=A1", *texts]
    assert [row[1] for row in rows[1:5]] == [0.1, None, "inf", 0]
    assert rows[1][2] == "100000000000000001"
    assert not any(cell.hyperlink for cell in sheet["A"])


def test_each_structure_has_its_own_picture_up_to_the_limit(monkeypatch, caplog):
    monkeypatch.setattr("salsa_dr.io.workbooks.MOST_PICTURED_ROWS", 3)
    parts = [
        pa.table({"id": ["a", "b"], "smiles": ["CCO", "CCN"], "core": ["CC", ""]}),
        pa.table({"id": ["c", "d"], "smiles": ["OCC", "CCS"], "core": ["C1CC", "CC"]}),
    ]
    write_tables(parts, "out.xlsx", False)
    sheet, rows = rows_of("out.xlsx")
    assert rows[0] == ["id", "picture", "smiles", "picture of core", "core"]
    assert [row[2] for row in rows[1:]] == ["CCO", "CCN", "OCC", "CCS"]
    pictures = {(one.anchor._from.row, one.anchor._from.col): one for one in sheet._images}
    assert sorted(pictures) == [(1, 1), (1, 3), (2, 1), (3, 1)]
    for (row, column), one in pictures.items():  # wholly inside its cell, so that it is sorted
        assert (one.anchor.to.row, one.anchor.to.col) == (row, column)

    def has_red(row):  # oxygen's colour
        pixels = np.asarray(Image.open(io.BytesIO(pictures[row, 1]._data())).convert("RGB"), int)
        return (pixels[..., 0] - pixels[..., 2] > 200).any()

    assert [*map(has_red, (1, 2, 3))] == [True, False, True]
    assert "first 3 of the 4 rows" in caplog.text


def test_excels_limits_are_stated(monkeypatch, caplog, tmp_path):
    write_tables([pa.table({"note": ["x" * 40_000]})], "long.xlsx", False)
    assert rows_of("long.xlsx")[1][1] == ["x" * 32_766 + "…"]
    assert "1 cells are cut" in caplog.text
    monkeypatch.setattr("salsa_dr.io.workbooks.MOST_ROWS", 2)
    with pytest.raises(InputError, match="A sheet holds 2 rows"):
        write_tables([pa.table({"n": [1, 2]})] * 2, "many.xlsx", False)
    assert not (tmp_path / "many.xlsx").exists()


def test_an_empty_selection_gives_empty_files():
    for name in ("none.sdf", "none.xlsx"):
        assert sd.select(["CCO", "CCN"], smarts="Br", compute="QED,scaffold", out=name) == 0
    assert rows_of("none.xlsx")[1][0][:4] == ["id", "picture", "smiles", "QED"]


def test_both_are_written_to_an_object_store(bucket):
    for name in ("pick.sdf", "pick.xlsx"):
        sd.select(["CCO", "CCN"], out=f"s3://bucket/{name}")
    assert len(molecules(bucket.cat_file("bucket/pick.sdf"))) == 2
    assert len(rows_of(io.BytesIO(bucket.cat_file("bucket/pick.xlsx")))[0]._images) == 2
