"""`--merge-duplicates`: which records become one row, and what its cells are."""

import numpy as np
import pandas as pd
import pytest
from cli.launching import salsa
from rdkit import Chem
from rdkit.Chem.MolStandardize import rdMolStandardize
from support import made_up_smiles, real_data

import salsa_dr as sd
from salsa_dr.io import sources
from salsa_dr.io.merging import plan

CHEMBL = "id,smiles,Standard Type,Standard Relation,Standard Value,Standard Units,pChEMBL Value\n"


@pytest.fixture
def merge(tmp_path):
    def merge(text, **options):
        (tmp_path / "records.csv").write_text(text)
        options |= {"merge_duplicates": True, "overwrite": True}
        return sd.ingest(tmp_path / "records.csv", tmp_path / "merged.zarr", **options)

    return merge


def cells(dataset):
    """Return the columns as they are stored."""
    return {name: one.text.read(0, len(one)).to_pylist() for name, one in dataset.columns.items()}


STRUCTURES = """id,smiles
amine,NCCc1ccccc1
R,C[C@@H](N)c1ccccc1
salt,Cl.c1ccccc1CCN
S,C[C@H](N)c1ccccc1
bad,C1CC
R again,N[C@H](C)c1ccccc1
racemate,"C[C@@H](N)c1ccccc1 |&1:1|"
decane,CCCCCCCCCC
undecane,CCCCCCCCCCC
"""


def test_spellings_and_salts_merge_but_stereoisomers_and_equal_fingerprints_do_not(merge):
    merged = merge(STRUCTURES)
    assert list(merged.ids) == ["amine", "R", "S", "racemate", "decane", "undecane"]
    assert cells(merged)["all_ids"][:3] == ["amine; salt", "R; R again", "S"]
    assert (np.asarray(merged)[4] == np.asarray(merged)[5]).all()
    counts = [merged.summary[name] for name in ("read", "kept", "merged", "rejected")]
    assert counts == [9, 6, 2, 1]
    assert merged.rejections[["position", "id"]].values.tolist() == [[5, "bad"]]
    assert [merged.origin(row)[1] for row in range(6)] == [1, 2, 4, 7, 8, 9]
    assert "salt" in list(merge(STRUCTURES, structures="as-is").ids)


def test_rows_without_ids_keep_the_numbers_of_their_first_records(merge, tmp_path):
    merged = merge("smiles,pIC50\nCCO,5\nC1CC,1\nOCC,6\nCCN,7\nCCO,9\nCCC,4\n")
    assert list(merged.ids) == [0, 3, 5]
    assert list(sd.ingest(merged, tmp_path / "copy.zarr").ids) == ["0", "3", "5"]
    assert cells(merged) == {
        "pIC50": ["6", "7", "4"],
        "pIC50 spread": ["4", "", ""],
        "pIC50 n": ["3", "1", "1"],
        "n_records": ["3", "1", "1"],
    }


def test_types_and_units_are_never_pooled_and_concentrations_get_logarithms(merge):
    found = cells(
        merge(
            CHEMBL + "a,CCO,IC50,'=',10,nM,8\n"
            "a,CCO,IC50,'=',1,uM,6\n"
            "a,CCO,IC50,'=',3,ug.mL-1,\n"
            "a,CCO,Ki,'=',100,nM,7\n"
            "a,CCO,pKi,'=',9,,\n"
            "a,CCO,Inhibition,'=',40,%,\n"
            "b,CCN,IC50,'>',10000,nM,\n"
            "b,CCN,Ki,'=',1,nM,9\n"
            "b,CCN,Ki,,,,\n"
        )
    )
    assert found["IC50 (nM)"] == ["10", ">10000"]
    assert found["IC50 (uM)"] == ["1", ""]
    assert found["IC50 (ug.mL-1)"] == ["3", ""]
    assert found["Inhibition (%)"] == ["40", ""]
    assert (found["pIC50"], found["pIC50 spread"]) == (["7", "<5"], ["2", ""])
    assert (found["pKi"], found["pKi n"]) == (["8", "9"], ["2", "1"])
    assert found["pChEMBL Value"] == ["", "9"]  # the first would pool a pIC50 with a pKi
    assert found["n_records"] == ["6", "3"]
    assert not {"Standard Value", "Standard Relation", "Standard Units"} & found.keys()


def test_targets_are_never_pooled(merge):
    found = cells(merge("smiles,target,Ki (nM)\nCCO,D2,10\nCCO,D3,1000\nCCO,D2,30\nCCN,D3,1\n"))
    assert (found["D2 Ki (nM)"], found["D3 Ki (nM)"]) == (["20", ""], ["1000", "1"])
    assert found["D3 pKi"] == ["6", "9"]


def test_other_columns(merge):
    with pytest.warns(UserWarning, match="'5-7' are not numbers"):
        merged = merge(
            "smiles,active,inhibition,note,year,mass,time\n"
            "CCO,1,45,b,2001,46.07,2 h\n"
            "CCO,1,48,a,2001,46.07,5-7\n"
            "CCO,0,90,,2005,46.07,4 h\n"
            "CCN,1,10,x,2010,45.08,1 h\n"
            "CCN,0,20,x,,45.08,\n"
        )
    found = cells(merged)
    assert found["active"] == ["1", ""]
    assert (found["inhibition"], found["inhibition spread"]) == (["48", "15"], ["45", "10"])
    assert found["note"] == ["a; b", "x"]
    assert found["year"] == ["2001", "2010"]
    assert found["mass"] == ["46.07", "45.08"]
    assert "mass n" not in found
    assert found["time"] == ["3 h", "1 h"]


def test_records_far_apart_and_in_any_order_merge_as_pandas_groups_them(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_BATCH_BYTES", 1)  # so that each chunk is a batch
    rng = np.random.default_rng(0)
    structures = sorted({Chem.CanonSmiles(one) for one in made_up_smiles(300)})
    kinds = rng.integers(len(structures), size=35_000)
    kinds[:17_000] %= 100
    records = pd.DataFrame({"smiles": np.take(structures, kinds), "exp": rng.normal(size=35_000)})
    numbered = records.assign(kind=kinds, bits=[f"{kind:016b}" for kind in kinds])
    numbered.to_csv(tmp_path / "records.csv", index=False)
    options = {"fingerprint": "bits", "fingerprint_column": "bits"}
    merged = sd.ingest(
        tmp_path / "records.csv", tmp_path / "m.zarr", merge_duplicates=True, **options
    )
    groups = records.groupby("smiles", sort=False)["exp"]
    assert list(merged.smiles) == list(groups.size().index)
    np.testing.assert_allclose(merged.columns["exp"], groups.median(), rtol=1e-10)
    np.testing.assert_allclose(merged.columns["exp spread"], groups.max() - groups.min())
    np.testing.assert_array_equal(merged.columns["exp n"], groups.size())


def test_what_cannot_be_merged_is_refused(merge, tmp_path, monkeypatch):
    with pytest.raises(sd.InputError, match="has no structures"):
        merge("a,b\n1.5,2\n1.5,2\n")
    once = merge("smiles,Ki\nCCO,1\nCCO,2\n")
    with pytest.raises(sd.InputError, match="median of medians"):
        sd.ingest(once, tmp_path / "twice.zarr", merge_duplicates=True)
    monkeypatch.setattr(plan, "MOST_KINDS", 1)
    with pytest.raises(sd.InputError, match="2 kinds of measurement"):
        merge(CHEMBL + "a,CCO,IC50,=,1,nM,\na,CCO,Ki,=,1,nM,\n")
    assert cells(sd.open_dataset(tmp_path / "merged.zarr"))["Ki"] == ["1.5"]


def test_fit_merges_a_file_or_a_dataset_and_the_new_columns_are_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    structures = sorted({Chem.CanonSmiles(one) for one in made_up_smiles(12)})
    lines = [f"m{n},{one},IC50,=,{10**n},nM,\n" for n, one in enumerate(structures)]
    (tmp_path / "records.csv").write_text(CHEMBL + "".join(lines * 2))
    salsa("ingest", "records.csv", "-o", "records.zarr")
    for given in ("records.csv", "records.zarr"):
        salsa("fit", "pca", given, "--merge-duplicates", "-o", "map.zarr", "--overwrite")
        for condition in ("pIC50 >= 8", "IC50 <= 10 nM", "Standard Value < 50"):
            assert list(sd.select("map.zarr", where=condition)["id"]) == ["m0", "m1"]


def test_a_structure_from_two_files_has_both_as_its_source(tmp_path):
    (tmp_path / "ours.smi").write_text("CCO a\nCCN b\n")
    (tmp_path / "theirs.smi").write_text("OCC c\nCCC d\n")
    files = [tmp_path / "ours.smi", tmp_path / "theirs.smi"]
    merged = sd.ingest(files, tmp_path / "both.zarr", merge_duplicates=True)
    assert list(merged.columns["source"]) == ["ours.smi; theirs.smi", "ours.smi", "theirs.smi"]
    assert merged.origin(2) == (str(files[1]), 2)


def test_fit_merges_a_frame():
    frame = pd.DataFrame({"smiles": ["CCO", "CCN", "OCC", "CCC"], "pKi": [5.0, 6, 8, 7]})
    model = sd.PCA().fit(frame, merge_duplicates=True)
    assert sd.select(model, where="pKi > 0")["pKi"].tolist() == [6.5, 6, 7]


def test_a_raw_chembl_export(tmp_path):
    path = real_data("formats/mor_chembl_emax.csv")
    merged = sd.ingest(path, tmp_path / "merged.zarr", merge_duplicates=True)

    def parents(smiles):
        molecules = map(Chem.MolFromSmiles, smiles)
        return [Chem.MolToSmiles(rdMolStandardize.ChargeParent(one)) for one in molecules]

    records = pd.read_csv(path, sep=";")
    groups = records.groupby(np.array(parents(records["Smiles"])), sort=False)
    assert parents(merged.smiles) == list(groups.size().index)
    np.testing.assert_array_equal(merged.columns["Emax (%) n"], groups["Standard Value"].count())
    exact = groups["Standard Relation"].agg(lambda signs: signs.dropna().eq("'='").all())
    medians = [float(cell or "nan") for cell in merged.columns["Emax (%)"][exact.to_numpy()]]
    np.testing.assert_allclose(medians, groups["Standard Value"].median()[exact])
