import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rdkit import Chem, RDConfig
from rdkit.Chem import MACCSkeys, rdFingerprintGenerator
from rdkit.Chem.MolStandardize import rdMolStandardize
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import make_pipeline

import salsa_dr as sd
from salsa_dr.chemistry import supervisor
from salsa_dr.io.inputs import open_rows

NCI = Path(RDConfig.RDDataDir, "NCI", "first_5K.smi").read_text().splitlines()[::8]
AWKWARD = """CS(C)=O C[S+](C)[O-] CC(=O)O[Na] C[N+](C)(C)CC(=O)[O-] [NH3+]CC(=O)[O-] CN(=O)=O
    [O-]c1ccccc1C(=O)O.[K+] CCO.COC [H]/N=C/C [2H]C([2H])O C[n+]1ccccc1.[I-] CN=N#N COP(=O)=O
    C[S+2]([O-])([O-])C C[C@H](N)C(=O)O [H][C@]1(C)CCCO1 c1ccccc1[Hg]Cl C1.C1 *CC""".split()  # noqa: SIM905
SMILES = [one for one in [line.split()[0] for line in NCI] + AWKWARD if Chem.MolFromSmiles(one)]


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({}, rdFingerprintGenerator.GetMorganGenerator(2, fpSize=2048).GetFingerprint),
        (
            {"radius": 3, "n_bits": 1001},
            rdFingerprintGenerator.GetMorganGenerator(3, fpSize=1001).GetFingerprint,
        ),
        ({"fingerprint": "rdkit"}, Chem.RDKFingerprint),
        ({"fingerprint": "maccs"}, lambda mol: list(MACCSkeys.GenMACCSKeys(mol))[1:]),
    ],
)
def test_fingerprints_equal_rdkits(options, reference):
    expected = [list(reference(Chem.MolFromSmiles(one))) for one in SMILES]
    found = sd.Fingerprints(structures="as-is", **options).transform(SMILES)
    np.testing.assert_array_equal(found, expected)


def test_parents_equal_those_of_rdkits_standardiser():
    settings = rdMolStandardize.CleanupParameters()
    settings.preferOrganic = True
    parents = [rdMolStandardize.ChargeParent(Chem.MolFromSmiles(one), settings) for one in SMILES]
    expected = sd.Fingerprints(structures="as-is").transform(parents)
    by_rule_1 = open_rows(SMILES, like=sd.Fingerprints().fit().features_ | {"parent_rule": 1})
    differing = (by_rule_1.read_all().toarray() != expected).any(axis=1)
    assert np.array(SMILES)[differing].tolist() == []
    differing = (sd.Fingerprints().transform(SMILES) != expected).any(axis=1)
    an_inorganic_salt_and_a_solvate = ["N[Co+3](N)(N)(N)(N)N.Cl[Hg](Cl)Cl", "CCO.COC"]
    assert np.array(SMILES)[differing].tolist() == an_inorganic_salt_and_a_solvate


def test_rdkits_bit_vectors_are_rows(tmp_path):
    vectors = [Chem.RDKFingerprint(Chem.MolFromSmiles(one), fpSize=100) for one in SMILES[:5]]
    for given in (vectors, pd.Series(vectors), pd.DataFrame({"fp": vectors})):
        rows = open_rows(given)
        np.testing.assert_array_equal(rows.read_all().toarray(), np.array(vectors))
        assert rows.features["kind"] == "fingerprint"
    frame = pd.DataFrame({"smiles": SMILES[:5], "fp": vectors})
    assert sd.ingest(frame, tmp_path / "a.zarr").shape == (5, 2048)
    with pytest.raises(sd.InputError, match=r"Item 5 .* 100 bits"):
        open_rows([*vectors, None])


def test_ingest_takes_iterators(tmp_path):
    with Chem.SDWriter(path := str(tmp_path / "a.sdf")) as writer:
        for one in ("CCO", "CCN"):
            writer.write(Chem.MolFromSmiles(one))
    for given in (tmp_path.glob("*.sdf"), Chem.SDMolSupplier(path)):
        assert list(sd.ingest(given, tmp_path / "a.zarr", overwrite=True).smiles) == ["CCO", "CCN"]


def test_maccs_key_166_is_the_last_column():
    keys = sd.Fingerprints("maccs", structures="as-is").transform(["[Na+].[Cl-]", "C"])
    assert (keys.shape, keys[:, 165].tolist()) == ((2, 166), [1, 0])


def test_a_salt_lands_on_its_free_base(tmp_path):
    smiles = ["CCN", "CCN.Cl", "CC[NH3+].[Cl-]", "F[P-](F)(F)(F)(F)F"]
    data = sd.ingest(smiles, tmp_path / "a.zarr")
    assert len(np.unique(np.asarray(data)[:3], axis=0)) == 1
    assert (data.summary["changed"], list(data.smiles)) == (2, smiles)
    as_is = sd.ingest(smiles, tmp_path / "b.zarr", structures="as-is")
    assert (len(np.unique(as_is, axis=0)), as_is.summary["changed"]) == (4, 0)


@pytest.mark.parametrize("structures", ["parent", "as-is"])
def test_spellings_of_toluene_are_one_fingerprint(structures):
    spellings = ["Cc1ccccc1", "CC1=CC=CC=C1", "[H]C([H])([H])c1ccccc1[H]", "[CH3]c1[cH]cccc1"]
    assert len(np.unique(sd.Fingerprints(structures=structures).transform(spellings), axis=0)) == 1


def test_a_single_atom_keeps_its_empty_path_fingerprint(tmp_path):
    data = sd.ingest(["C", "CC"], tmp_path / "a.zarr", fingerprint="rdkit")
    assert np.asarray(data).any(axis=1).tolist() == [False, True]


@pytest.mark.parametrize(
    ("smiles", "reason"),
    [
        ("CC O", "not valid SMILES"),
        ("CCOé", "not valid SMILES"),
        ("CC\nO", "not valid SMILES"),
        ("C(C)(C)(C)(C)C", "valence"),
        ("c1cccc1", "kekulize"),
        pytest.param("C" * 5001, "limit of 5,000", id="atoms"),
        pytest.param("C" * 50_001, "limit of 50,000", id="length"),
    ],
)
def test_what_rdkit_would_misread_or_choke_on_is_refused(smiles, reason):
    with pytest.raises(sd.InputError, match=f"Molecule 1 .*{reason}"):
        sd.Fingerprints().transform(["C", smiles])
    assert not sd.Fingerprints(on_invalid="zeros").transform(["C", smiles])[1].any()


FAULTY_WORKER = """
import os, sys
from salsa_dr.chemistry import fingerprinting as chemistry, worker
call = chemistry.Featurizer.__call__
def faulty(self, text):
    while text == "CCS":
        pass
    if text == "CCP" or (text == "CCF" and not os.path.exists(sys.argv[1])):
        open(sys.argv[1], "w").close()
        os.kill(os.getpid(), 9)
    return call(self, text)
chemistry.Featurizer.__call__ = faulty
worker.serve()
"""


def test_a_stall_or_a_crash_costs_one_molecule_and_a_stray_kill_none(tmp_path, monkeypatch):
    smiles = ["CCF", "CCS", "CCO", "CCP", "CCN"]
    expected = sd.Fingerprints().transform(smiles[::2])
    supervisor._close_idle()
    command = [sys.executable, "-c", FAULTY_WORKER, tmp_path / "killed once"]
    monkeypatch.setenv("SALSA_DR_RDKIT_ONLY", "1")
    monkeypatch.setattr(supervisor, "WORKER_COMMAND", command)
    try:
        data = sd.ingest(smiles, tmp_path / "a.zarr", molecule_timeout=0.2)
    finally:
        supervisor._close_idle()
    np.testing.assert_array_equal(data, expected)
    assert data.rejections.reason.tolist() == ["timed out after 0.2 s", "crashed RDKit"]


def test_the_transformer_works_in_pipelines():
    frame = pd.DataFrame({"structure": SMILES[:20]})
    pipeline = clone(make_pipeline(sd.Fingerprints(sparse_output=True), TruncatedSVD(2)))
    assert pipeline.fit_transform(frame).shape == (20, 2)
    named = sd.Fingerprints("maccs").set_output(transform="pandas").fit_transform(frame.structure)
    assert list(named.columns[[0, -1]]) == ["maccs_1", "maccs_166"]
    for options in (
        {"fingerprint": "nope"},
        {"fingerprint": "maccs", "n_bits": 64},
        {"radius": -1},
    ):
        with pytest.raises(sd.InputError):
            sd.Fingerprints(**options).fit(frame)
