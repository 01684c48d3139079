import base64
import gzip

import numpy as np
import pytest
from rdkit import Chem, DataStructs
from rdkit.Chem import MACCSkeys

import salsa_dr as sd
from salsa_dr.chemistry import supervisor

KEYS = np.random.default_rng(0).integers(0, 2, (3, 881), np.uint8)


def cactvs(bits):
    return base64.b64encode((881).to_bytes(4, "big") + np.packbits(bits).tobytes()).decode()


def record(smiles, title="", **tags):
    mol = Chem.MolFromSmiles(smiles)
    mol.SetProp("_Name", title)
    data = "".join(f">  <{name}>  (1)\n{value}\n\n" for name, value in tags.items())
    return f"{Chem.MolToMolBlock(mol)}{data}$$$$\n"


def test_pubchem_keys_are_aligned_and_need_no_rdkit(ingest, monkeypatch):
    monkeypatch.setattr(supervisor, "fingerprint", None)
    tags = [
        {"PUBCHEM_COMPOUND_CID": n, "PUBCHEM_CACTVS_SUBSKEYS": cactvs(KEYS[n])} for n in range(3)
    ]
    text = "".join(record("C", **one) for one in [*tags, {"PUBCHEM_COMPOUND_CID": 9}])
    data = ingest(text, "a.sdf", fingerprint="pubchem")
    np.testing.assert_array_equal(data, KEYS)
    assert data.rejections[["position", "id", "reason"]].values.tolist() == [
        [4, "9", "no fingerprint"]
    ]
    cells = [*map(cactvs, KEYS), "B" + cactvs(KEYS[0])[1:]]
    table = ingest("cid\tkeys\n" + "".join(f"{n}\t{c}\n" for n, c in enumerate(cells)), "a.tsv")
    np.testing.assert_array_equal(table, KEYS)
    assert (table.features, table.summary["rejected"]) == (data.features, 1)
    with pytest.raises(sd.InputError, match="not PubChem's"):
        ingest("a,b\n1,2\n", "a.csv", fingerprint="pubchem")


@pytest.mark.parametrize("n_bits", [8, 166, 1021])
def test_fps_bits_are_in_the_order_that_rdkit_writes(ingest, n_bits):
    bits = np.random.default_rng(1).integers(0, 2, (4, n_bits), np.uint8)
    vectors = [DataStructs.CreateFromBitString("".join(map(str, row))) for row in bits]
    lines = [f"{DataStructs.BitVectToFPSText(v)}\tid {n}\n" for n, v in enumerate(vectors)]
    text = f"#FPS1\n#num_bits={n_bits}\n#type=Test/1\n" + "".join(lines)
    data = ingest(text + "zz" + lines[0][2:], "a.fps")
    np.testing.assert_array_equal(data, bits)
    assert (data.ids[3], data.features["type"], data.summary["rejected"]) == ("id 3", "Test/1", 1)
    with pytest.raises(sd.InputError, match="truncated"):
        ingest(text[:-7], "cut.fps")


def test_pubchem_keys_in_an_fps_file_are_those_of_an_sdf(ingest):
    sdf = ingest(record("C", keys=cactvs(KEYS[0])), "a.sdf", fingerprint="pubchem")
    digits = np.packbits(KEYS[0], bitorder="little").tobytes().hex()
    text = f"#FPS1\n#num_bits=881\n#type=CACTVS-E_SCREEN/1.0 extended=2\n{digits}\t1\n"
    np.testing.assert_array_equal(ingest(text, "a.fps", like=sdf.features), sdf)


def test_bit_strings_keep_their_length_unless_they_are_to_be_maccs_keys(ingest):
    smiles = ["CCO", "c1ccncc1"]
    strings = [MACCSkeys.GenMACCSKeys(Chem.MolFromSmiles(one)).ToBitString() for one in smiles]
    data = ingest("\n".join([*strings, "0101"]), "bits.txt")
    assert ["".join(map(str, row)) for row in np.asarray(data)] == strings
    assert data.summary["rejected"] == 1
    made = ingest(smiles, fingerprint="maccs")
    np.testing.assert_array_equal(ingest("\n".join(strings), "b.txt", like=made.features), made)


def test_sdf_gives_structures_titles_and_tags(ingest):
    text = record("CCO", "007", ic50=">100", note="two\nlines") + record("CCN.Cl", "b", late=2.5)
    text += "broken\n\n\nnot a mol block\nM  END\n$$$$\n"
    data = ingest(gzip.compress(text.replace("\n", "\r\n").encode()), "a.sdf.gz")
    np.testing.assert_array_equal(data, sd.Fingerprints().transform(["CCO", "CCN"]))
    assert (list(data.ids), list(data.smiles)) == (["007", "b"], ["CCO", "CCN.Cl"])
    assert list(data.columns["ic50"]) == [">100", ""]
    assert list(data.columns["note"]) == ["two\nlines", ""]
    np.testing.assert_array_equal(data.columns["late"], [np.nan, 2.5])
    assert data.rejections[["id", "reason"]].values.tolist() == [
        ["broken", "not a valid mol block"]
    ]


def test_an_sdf_field_without_a_name_is_passed_over(ingest):
    text = record("C", a=1, b=2, c=">3", d=4).replace("<b>", "DT12").replace("<d>", "DT13")
    columns = ingest(text * 2, "a.sdf").columns
    assert {name: [*cells] for name, cells in columns.items()} == {"a": [1, 1], "c": [">3"] * 2}


def test_sdf_tags_can_be_the_features_or_the_structure(ingest):
    text = record("C", "a", logp=1.5, mass=16, salt="CCN.Cl") + record(
        "C", "b", logp=2.5, mass=30, salt="CCO"
    )
    numbers = ingest(text, "a.sdf", columns=["logp", "mass"])
    assert (np.asarray(numbers).tolist(), list(numbers.ids)) == ([[1.5, 16], [2.5, 30]], ["a", "b"])
    molecules = ingest(text, "a.sdf", smiles_column="salt")
    np.testing.assert_array_equal(molecules, sd.Fingerprints().transform(["CCN", "CCO"]))
    assert list(ingest(record("CCO").removesuffix("$$$$\n"), "one.mol").smiles) == ["CCO"]


def test_sdf_records_cross_blocks_and_tags_may_appear_late(ingest):
    plain = record("C", keys=cactvs(KEYS[0]))
    data = ingest(
        plain * 20_000 + record("C", keys=cactvs(KEYS[1]), x=7), "a.sdf", fingerprint="pubchem"
    )
    np.testing.assert_array_equal(data.take([0, 19_999, 20_000]).toarray(), KEYS[[0, 0, 1]])
    np.testing.assert_array_equal(data.columns["x"][-2:], [np.nan, 7])


@pytest.mark.parametrize("cut", [3, 6, 12, 60])
def test_an_sdf_cut_mid_record_is_an_error(ingest, tmp_path, cut):
    with pytest.raises(sd.InputError, match="truncated"):
        ingest((record("CCO", x=1) * 2)[:-cut], "cut.sdf")
    assert not list(tmp_path.glob("*.zarr*"))
