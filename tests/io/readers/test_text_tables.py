import bz2
import gzip
import io
import lzma
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from salsa_dr import InputError
from salsa_dr.io.readers import blocks, delimited
from salsa_dr.io.readers.files import MAX_LINE
from salsa_dr.io.readers.lines import split_lines

MOLECULES = "id,smiles,pIC50\n007,CCOc1ccccc1,5.25\n1E5,CCN,-6.5\nx y,c1ccncc1,7\n"
NUMBERS = "id,length,width,label\ns1,1.5,-2.25,0\ns2,2.5,0.75,1\ns3,3.25,1.5,0\n"
VALUES = [[1.5, -2.25], [2.5, 0.75], [3.25, 1.5]]


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


VARIANTS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "upper-case header": lambda text: text.replace("id", "ID", 1).replace("smiles", "SMILES"),
    "spaces round cells": lambda text: text.replace(",", " , "),
    "quoted": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n  \n,,\n"),
    "title": lambda text: "Screen of 2024, second run\n\n" + text,
    "padded title": lambda text: "Results,,\n,,\n" + text,
    "comment": lambda text: "# exported\n" + text,
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator below the header": lambda text: text.replace("\n", ",\n").replace(
        ",\n", "\n", 1
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(ingest, variant):
    molecules = ingest(VARIANTS[variant](MOLECULES), "molecules.csv")
    assert list(molecules.ids) == ["007", "1E5", "x y"]
    assert list(molecules.smiles) == ["CCOc1ccccc1", "CCN", "c1ccncc1"]
    assert {name: list(c) for name, c in molecules.columns.items()} == {"pIC50": [5.25, -6.5, 7]}
    numbers = ingest(VARIANTS[variant](NUMBERS), "numbers.csv")
    assert np.asarray(numbers).tolist() == VALUES
    assert numbers.features["columns"] == ["length", "width"]
    assert (list(numbers.ids), list(numbers.columns["label"])) == (["s1", "s2", "s3"], [0, 1, 0])


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2.25\n2.5,0.75\n3.25,1.5\n",
        "1,5;-2,25\n2,5;0,75\n3,25;1,5\n",
        "  1.5e0   -2.25\n\n  2.5\t0.75 \n# checked\n 3.25  1.5",
        "# a b\n1.5 -2.25\n2.5 0.75\n3.25 1.5\n",
        '"a" "b"\n"r1" 1.5 -2.25\n"r2" 2.5 0.75\n"r3" 3.25 1.5\n',
        ",0,1\n0,1.5,-2.25\n1,2.5,0.75\n2,3.25,1.5\n",
        ",400,402\n400,1.5,-2.25\n402,2.5,0.75\n404,3.25,1.5\n",
        "sample_id,a,b,Class\n10,1.5,-2.25,2\n30,2.5,0.75,1\n20,3.25,1.5,2\n",
        "1.5,-2.25,setosa\n2.5,0.75,setosa\n3.25,1.5,virginica\n",
    ],
)
def test_numeric_layouts(ingest, text):
    assert np.asarray(ingest(text, "numbers.txt")).tolist() == VALUES


def test_a_label_without_a_heading_is_set_aside_and_reported(ingest):
    values = np.random.default_rng(0).normal(size=(20, 4)).round(3)
    table = pd.DataFrame(np.column_stack([np.arange(20) % 3, values]))
    text = table.to_csv(header=False, index=False)
    data = ingest(text, "bare.csv")
    np.testing.assert_array_equal(data, values)
    assert "not used as features: 1." in data.summary["notes"][0]
    assert ingest(text, "bare.csv", columns="1,2,3").shape == (20, 3)
    named = ingest("quality,a,b,c,d\n" + text, "named.csv")
    assert named.shape == (20, 5)
    assert "'quality' is used as a feature" in named.summary["notes"][0]
    assert ingest("quality,a,b,c,d\n" + text, "named.csv", label_columns="quality").shape == (20, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,\n5,6\n", "row 2, column 'b' is missing"),
        ("a,b\n1,2\n3,4\nNA,6\n", "row 3, column 'a' is missing"),
        (",2.5\n3.5,4\n5.5,6\n", "row 1, column '1' is missing"),
        ("1 2 3\n4 5 6\n7 8\n", "row 3, column '3' is missing"),
        ("a,b\n1,2\n3,inf\n", "row 2, column 'b' is infinite"),
        ("a,b\n1,2\n3,oops\n5,6\n", "row 2, column 'b' holds 'oops'"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has 2 cells, not 3.*truncated"),
        ("a;b\n1,234;2\n3,456;4\n", "decimal mark or could group thousands"),
        ("a;b\n1,5;2\n3.456;4\n", "row 2, column 'a'.*--decimal"),
        ("a,b\n12 mg,2\n13 mg,4\n", "'12 mg'.*not a plain number"),
        ("x,1,2\n3,4,5\n6,7,8\n", "--header or --no-header"),
        ("id,a,b\nr,1,2\ns,3,4\nTotal,4,6\n", "row 3 is a total"),
        ("reactant_smiles,product_smiles\nCCO,CC=O\n", "could be.*--smiles-column"),
        ("smiles,assay id,batch id\nCCO,1,2\nCCN,1,2\n", "could be.*--id-column"),
        ("who,where\nAda,London\nAlan,Wilmslow\n", "neither structures nor features"),
        ('id,smiles,note\n1,CCO,"a\n2,CCN,b\n3,CCC,c\n', "left open, and takes in the next 2"),
        ('id\tnote\tsmiles\n1\t"a\tCCO\n2\tb"\tCCN\n3\tc\tCCC\n', "left open"),
        ("smiles,id\n", "no records"),
        ("", "no records"),
        ("smiles,name\nCCO,caf\xe9\n".encode("cp1252"), "not UTF-8.*--encoding"),
        pytest.param("smiles\n" + "C" * (MAX_LINE + 1), "longer than the limit", id="long line"),
        pytest.param(("1 " * 100_001 + "\n") * 2, "100,001 columns are beyond", id="wide"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(ingest, text, message):
    with pytest.raises(InputError, match=f"(bad.csv.*{message}|{message}.*bad.csv)"):
        ingest(text, "bad.csv")


def test_options_settle_what_is_ambiguous(ingest):
    assert np.asarray(ingest("a;b\n1,234;2\n", "a.csv", decimal=",")).tolist() == [[1.234, 2]]
    assert ingest("400,402\n3,4\n6,7\n", "a.csv", header=True).shape == (2, 2)
    assert ingest("1,2\na:b\n3:4\n", "a.csv", skip_rows=1, delimiter=":").shape == (1, 2)
    text = "smiles,name\nCCO,caf\xe9\n"
    assert list(ingest(text.encode("utf-16"), "a.csv", encoding="utf-16").ids) == ["caf\xe9"]
    data = ingest("a_smiles,b_smiles\nCCO,CC=O\n", "a.csv", smiles_column="B SMILES")
    assert list(data.smiles) == ["CC=O"]
    with pytest.raises(InputError, match=r"no 'nope' \(--id-column\). It has: smiles, name"):
        ingest(text, "a.csv", id_column="nope")


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("a.smi", "CCO ethanol : D(35) ester\n\nCCN 007\n", ["ethanol", "007"]),
        ("a.smi", "CCO\tethyl alcohol\nCCN\t1,2-x\n", ["ethyl alcohol", "1,2-x"]),
        ("a.smi", "SMILES Name\nCCO a\nCCN b\n", ["a", "b"]),
        ("a.smi", "# two\nCCO a\nCCN b\n", ["a", "b"]),
        ("a.SMI", "CCO\nCCN\n", [0, 1]),
        ("CID-SMILES", "#1\tCCO\n2\tCCN\n", ["#1", "2"]),
        ("a.csv", "CCO,NSC123\nCCN,NSC456\n", ["NSC123", "NSC456"]),
        ("a.csv", "compound,structure\nx,CCO\ny,CCN\n", ["x", "y"]),
    ],
)
def test_lists_of_molecules(ingest, name, text, ids):
    data = ingest(text, name)
    assert (list(data.smiles), list(data.ids), data.summary["read"]) == (["CCO", "CCN"], ids, 2)


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("inner.csv", content)
    return file.getvalue()


def zstd(content):
    with fsspec.open("memory://packed", "wb", compression="zstd") as file:
        file.write(content)
    return fsspec.filesystem("memory").cat("packed")


@pytest.mark.parametrize(
    ("suffix", "compress"),
    {
        "gz": gzip.compress,
        "bz2": bz2.compress,
        "xz": lzma.compress,
        "zip": zipped,
        "zst": zstd,
    }.items(),
)
def test_compressed_files_and_their_truncation(ingest, suffix, compress):
    values = np.random.default_rng(0).random((6000, 3))
    packed = compress(pd.DataFrame(values, columns=[*"abc"]).to_csv(index=False).encode())
    np.testing.assert_array_equal(ingest(packed, f"a.csv.{suffix}"), values)
    with pytest.raises(InputError, match="truncated"):
        ingest(packed[:-40], f"cut.csv.{suffix}")


@pytest.mark.parametrize("blemish", ["", "\n", "r,1,2,\n", 'r,1,2,"two\nlines"\n', "r, 1 ,2,x\n"])
def test_large_tables_read_the_same_wherever_the_quick_parser_stops(ingest, monkeypatch, blemish):
    values = np.random.default_rng(0).normal(size=(900, 2))
    lines = [f"r{n},{a!r},{b!r},x\n" for n, (a, b) in enumerate(values.tolist())]
    text = "Title\nid,a,b,label\n" + "".join([*lines[:500], blemish, *lines[500:]])
    careful = ingest(text, "a.csv")
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(delimited, "_FEWEST_FOR_POLARS", 2048)
    assert ingest(gzip.compress(text.encode()), "a.csv.gz").identity == careful.identity
    np.testing.assert_array_equal(np.asarray(careful)[-400:], values[-400:])
    with pytest.raises(InputError, match="line 803 has 3 cells"):
        ingest("Title\nid,a,b,label\n" + "".join([*lines[:800], "r,1,2\n", *lines]), "a.csv")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    arrays(float, st.tuples(st.integers(1, 9), st.just(3)), elements=st.floats(-1e300, 1e300)),
    st.sampled_from(",;\t "),
)
def test_any_numbers_come_back_exactly(ingest, values, delimiter):
    text = pd.DataFrame(values, columns=[*"abc"]).to_csv(index=False, sep=delimiter)
    np.testing.assert_array_equal(ingest(text, "a.csv"), values)


@settings(max_examples=300)
@given(st.text("aé \t\n", max_size=30), st.sampled_from(" \t"))
def test_lines_split_as_python_splits_them(text, delimiter):
    lines = [line for line in text.split("\n") if line.strip()]
    cells = [[*line.split(None if delimiter == " " else "\t", 2), "", ""] for line in lines]
    found = zip(*(one.to_pylist() for one in split_lines(text, delimiter, 3)), strict=True)
    assert [[c.strip() for c in row] for row in found] == [
        [c.strip() for c in r[:3]] for r in cells
    ]


@pytest.mark.parametrize(
    ("delimiter", "decimal"), [(",", "."), (";", ","), ("\t", ","), (" ", ".")]
)
@pytest.mark.parametrize("header", [True, False])
def test_the_delimiter_of_a_wide_table_is_told_from_its_first_cells(
    ingest, delimiter, decimal, header
):
    values = np.random.default_rng(0).normal(size=(6, 1500)).round(4)
    frame = pd.DataFrame(values).add_prefix("gene")
    text = frame.to_csv(sep=delimiter, decimal=decimal, header=header, index=False)
    np.testing.assert_array_equal(ingest(text, "wide.txt"), values)
