"""The tags, ids and ends of SD files."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem

import salsa_dr as sd
from salsa_dr.io.readers import blocks
from salsa_dr.io.readers.formats import read_file
from salsa_dr.io.readers.options import ReadOptions

MOLBLOCK = Chem.MolToMolBlock(Chem.MolFromSmiles("CCO"))


def written(*records):
    """Return what RDKit writes for molecules with these tags; `_Name` is the title."""
    with Chem.SDWriter(text := io.StringIO()) as writer:
        for tags in records:
            molecule = Chem.MolFromSmiles("CCO")
            for name, value in tags.items():
                molecule.SetProp(name, str(value))
            writer.write(molecule)
    return text.getvalue()


LINE = st.sampled_from([">10 <see note>", "> 10 <a>", ">100", "<5", "7", "é", "M  END", "a > <b>"])
FIRST_LINE = LINE | st.just("> <LOD>")
VALUE = st.builds(lambda first, rest: "\n".join([first, *rest]), FIRST_LINE, st.lists(LINE))
TAGS = st.dictionaries(st.sampled_from(["a", "IC50 (nM)", "note"]), VALUE, min_size=1)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(TAGS, min_size=1, max_size=4))
def test_every_value_that_rdkit_writes_comes_back(tmp_path_factory, records):
    (path := tmp_path_factory.getbasetemp() / "values.sdf").write_text(written(*records))
    (batch,) = read_file(str(path), ReadOptions(cells_only=True))
    names = {name for tags in records for name in tags}
    assert {name: cells.to_pylist() for name, cells in batch.columns.items()} == {
        name: [tags.get(name, "") for tags in records] for name in names
    }


def test_tags_that_repeat_or_lack_their_blank_line(ingest):
    tags = "> <alias>\nx\n> <b>\n1\n \n> 25 <alias>\ny\n\n$$$$\n"
    data = ingest(MOLBLOCK + tags + written({"b": 2}), "a.sdf")
    assert {name: [*cells] for name, cells in data.columns.items()} == {
        "alias": ["x\ny", ""],
        "b": [1, 2],
    }


@pytest.mark.parametrize("end", ["", "\n\n", "> <a>\n1\n\n"])
def test_a_whole_last_record_needs_no_closing_mark(ingest, end):
    assert len(ingest(MOLBLOCK + end, "a.sdf")) == 1
    assert len(ingest(written({}) + MOLBLOCK + end, "b.sdf")) == 2


@pytest.mark.parametrize("end", ["> <a", "> <a>\n", "> <a>\n1", "> <a>\n1\n", "$$", "next\n\n"])
def test_a_record_that_is_cut_is_an_error(ingest, end):
    with pytest.raises(sd.InputError, match="truncated"):
        ingest(written({}) + MOLBLOCK + end, "a.sdf")


def test_a_cut_mol_block_and_mol_files_end_to_end_are_errors(ingest):
    with pytest.raises(sd.InputError, match="truncated"):
        ingest(MOLBLOCK.removesuffix("M  END\n") + "\n", "a.sdf")
    with pytest.raises(sd.InputError, match="between its last molecules"):
        ingest(MOLBLOCK * 2, "b.sdf")


@pytest.mark.parametrize(
    "others",
    [
        lambda n: {"_Name": f"c{n}", "PubChem CID": "" if n else 702},
        lambda n: {"_Name": "" if n else "ethanol", "Catalog ID": f"c{n}"},
        lambda n: {"_Name": "untitled", "Name": f"c{n}"},
        lambda n: {"_Name": f"c{n}", "ID": "batch 1"},
    ],
)
def test_the_id_is_filled_and_distinct(ingest, others):
    data = ingest(written(*map(others, range(6))), "a.sdf")
    assert list(data.ids) == [f"c{n}" for n in range(6)]


@pytest.mark.parametrize("options", [{}, {"columns": ["a", "b"]}])
def test_tags_may_come_and_go(ingest, monkeypatch, options):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    records = [{"ID": f"c{n}", "a": n / 2, "b": 1.5} for n in range(30)]
    records[0]["early"], records[-1]["late"] = 1, 2
    data = ingest(written(*records), "a.sdf", **options)
    assert list(data.ids) == [tags["ID"] for tags in records]
    np.testing.assert_array_equal(data.columns["early"], [1] + [np.nan] * 29)
    np.testing.assert_array_equal(data.columns["late"], [np.nan] * 29 + [2])
