"""Fingerprints of two parent rules, or of two versions of RDKit, never mix unnoticed."""

import tarfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import made_up_smiles

import salsa_dr as sd
from salsa_dr.analysis.landscapes.feature_names import feature_names
from salsa_dr.io.sentences import MoleculeSentences
from salsa_dr.storage import feature_specs
from salsa_dr.storage.records import MemoryColumn

DRUG, ACID = "NCCS", "Cc1ccc(cc1)S(O)(=O)=O"
SALT = f"{DRUG}.{ACID}"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Stores of format version 1, whose parent is the largest fragment."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parents[1] / "formats" / "version-1.tar.xz") as archive:
        wanted = ("./molecules.", "./pca.molecules.")
        members = [one for one in archive if one.name.startswith(wanted)]
        archive.extractall(folder, members, filter="data")
    return folder


@pytest.fixture
def by_rdkit_2024(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(feature_specs, "installed_rdkit", lambda: "2024.9.1")
        return sd.ingest(made_up_smiles(20), tmp_path / "2024.zarr")


def maccs(*smiles):
    return sd.Fingerprints("maccs", structures="as-is").transform(list(smiles))


def test_a_dataset_records_its_recipe(tmp_path):
    features = sd.ingest([SALT], tmp_path / "a.zarr").features
    assert (features["parent_rule"], features["rdkit_version"]) == (2, version("rdkit"))


def test_a_released_map_and_index_keep_their_rule(released, tmp_path):
    (file := tmp_path / "salt.smi").write_text(f"{SALT} a\nCCO b\n")
    dataset = sd.ingest(file, tmp_path / "a.zarr", fingerprint="maccs")
    np.testing.assert_array_equal(dataset, maccs(DRUG, "CCO"))
    fitted = sd.load(released / "pca.molecules.map.zarr")
    index = sd.load(released / "molecules.index.zarr")
    expected = maccs(ACID, "CCO")
    for given in ([SALT, "CCO"], file, dataset, dataset.path):
        np.testing.assert_array_equal(fitted.transform(given), fitted.transform(expected))
        np.testing.assert_array_equal(index.kneighbors(given, 3), index.kneighbors(expected, 3))


def test_a_new_map_reads_a_dataset_of_the_old_rule_by_its_own(released, tmp_path):
    like = sd.open_dataset(released / "molecules.zarr").features
    old = sd.ingest([SALT, "CCO"], tmp_path / "old.zarr", like=like)
    np.testing.assert_array_equal(old, maccs(ACID, "CCO"))
    new = sd.ingest(made_up_smiles(20), tmp_path / "new.zarr", fingerprint="maccs")
    fitted = sd.PCA().fit(new)
    np.testing.assert_array_equal(fitted.transform(old), fitted.transform(maccs(DRUG, "CCO")))
    with pytest.raises(sd.InputError, match="parent rule 1, but rule 2"):
        fitted.transform(old.sample(2))
    joined = sd.ingest([new, old], tmp_path / "joined.zarr")
    np.testing.assert_array_equal(np.asarray(joined)[20:], maccs(DRUG, "CCO"))


@pytest.mark.parametrize(("mark", "kept"), [({}, ACID), ({"parent_rule": 2}, DRUG)])
def test_sentences_and_feature_names_follow_the_rule(mark, kept):
    kind = {"fingerprint": "substructures", "radius": 1, "structures": "parent"} | mark
    of_salt, of_kept = MoleculeSentences(MemoryColumn(pa.array([SALT, kept])), kind).numbers()
    np.testing.assert_array_equal(of_salt, of_kept)
    kind |= {"kind": "fingerprint", "fingerprint": "morgan", "n_features": 64}
    assert feature_names(kind, range(64), [SALT]) == feature_names(kind, range(64), [kept])


def test_reuse_makes_a_released_dataset_again(released, tmp_path):
    old = sd.open_dataset(released / "molecules.zarr")
    (file := tmp_path / "a.csv").write_text(
        f"id,smiles\n{old.ids[0]},{old.smiles[0]}\nsalt,{SALT}\n"
    )
    new = sd.ingest(file, tmp_path / "new.zarr", reuse=old)
    assert new.identity == sd.ingest(file, tmp_path / "fresh.zarr", fingerprint="maccs").identity
    counts = {"reused": 0, "remade": 1, "added": 1, "changed": 0, "withdrawn": len(old) - 1}
    assert new.summary["release"] == counts
    assert "made again: the earlier release used parent rule 1" in new.summary["notes"][-1]


def test_reuse_takes_no_bits_of_another_recipe(released, by_rdkit_2024, tmp_path):
    like = sd.open_dataset(released / "molecules.zarr").features
    old = sd.ingest([SALT], tmp_path / "old.zarr", like=like)
    np.testing.assert_array_equal(sd.ingest([SALT], tmp_path / "a.zarr", reuse=old), maccs(DRUG))
    new = sd.ingest(made_up_smiles(20), tmp_path / "b.zarr", reuse=by_rdkit_2024)
    assert (new.summary["release"]["reused"], new.summary["release"]["remade"]) == (0, 20)
    assert "used RDKit 2024.9.1" in new.summary["notes"][-1]
    assert new.features["rdkit_version"] == version("rdkit")


def test_placing_says_when_rdkit_differs(by_rdkit_2024, tmp_path):
    fitted = sd.PCA().fit(by_rdkit_2024)
    for given in (made_up_smiles(20), sd.ingest(made_up_smiles(20), tmp_path / "a.zarr")):
        with pytest.warns(UserWarning, match=r"were read by RDKit 2024\.9\.1"):
            np.testing.assert_allclose(fitted.transform(given), fitted.embedding_, atol=1e-5)


@pytest.mark.filterwarnings("ignore:These molecules are read by RDKit")
def test_datasets_of_two_versions_are_not_joined(released, by_rdkit_2024, tmp_path):
    (file := tmp_path / "a.smi").write_text(f"{SALT} a\n")
    today = sd.ingest(file, tmp_path / "today.zarr")
    for inputs in ([today, by_rdkit_2024], [by_rdkit_2024, file]):
        with pytest.raises(sd.InputError, match=r"RDKit 2024\.9\.1"):
            sd.ingest(inputs, tmp_path / "joined.zarr", overwrite=True)
    with pytest.warns(UserWarning, match="does not record its version of RDKit"):
        joined = sd.ingest([released / "molecules.zarr", file], tmp_path / "b.zarr")
    np.testing.assert_array_equal(np.asarray(joined)[-1:], maccs(ACID))
    assert "rdkit_version" not in joined.features
