"""chematic's route gives what RDKit alone gives, and its failures lose nothing."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from chemistry.mutations import mutations
from rdkit import Chem, RDConfig
from rdkit.Chem import rdFingerprintGenerator

import salsa_dr as sd
from salsa_dr.chemistry import referee, supervisor

LINES = Path(RDConfig.RDDataDir, "NCI", "first_5K.smi").read_text().splitlines()
NCI = [line.split()[0] for line in LINES[::5]]
STEREO = ["C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O", "C/C=C/C", "C/C=C\\C", "C[S@](=O)c1ccccc1"]
SPIRO_PORPHYRAZINE = (
    "c1ccc2c(c1)c1nc3[n+]4c(nc5c6ccccc6c6nc7[n+]8c(nc2n1C84n65)-c1ccccc1-7)-c1ccccc1-3"
)
BRIDGED_BENZENE = "Cn1ccnc1SCC2S(=O)(=O)c1ccc-2cc1"
BRIDGED_AZAINDOLE = "C1C6=CC2=C(C(=C-6N=C21)C(=N)CCO)NC3[C@@H]4CC5C[C@H]3CC(C4)(C5)O"
OVERFULL_SULFUR = "CC2=C3C=C4s=C3CC4=C2"
HARD_CASES = [SPIRO_PORPHYRAZINE, BRIDGED_BENZENE, BRIDGED_AZAINDOLE, OVERFULL_SULFUR]
MUTANTS = mutations([one for one in NCI if len(one) < 50] + 50 * STEREO, 3000, seed=0)

# Stand-ins for a broken build. Each is imported by the supervised subprocess.
BROKEN = """
import os
from salsa_dr.chemistry.fast_path import FastFeaturizer

class Wrong(FastFeaturizer):
    def __call__(self, smiles):
        fingerprints, changing = super().__call__(smiles)
        return [bits and bits[::-1] for bits in fingerprints], changing

class WrongLater(Wrong):
    def __call__(self, smiles):
        return (Wrong if len(smiles) > 100 else FastFeaturizer).__call__(self, smiles)

class Crashing(FastFeaturizer):
    def __call__(self, smiles):
        return os.abort() if len(smiles) > 100 else super().__call__(smiles)

class Stalling(FastFeaturizer):
    def __call__(self, smiles):
        while len(smiles) > 100:
            pass
        return super().__call__(smiles)
"""


def recipe(**options):
    return sd.Fingerprints(**options).fit().features_


def outcome(smiles, spec):
    made = supervisor.fingerprint(smiles, False, spec)
    rows = enumerate(zip(smiles, made.packed, made.changed, strict=True))
    return [
        (text, made.rejected.get(n), bits.tobytes(), changed) for n, (text, bits, changed) in rows
    ]


def by_rdkit(smiles, spec):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(referee.RDKIT_ONLY, "1")
        return outcome(smiles, spec)


@pytest.fixture(autouse=True)
def fresh_trust(monkeypatch):
    pytest.importorskip("chematic")
    monkeypatch.setattr(referee, "_disagreement", None)
    supervisor._probe.cache_clear()


@pytest.fixture
def broken(tmp_path, monkeypatch):
    """Put one of the stand-ins in chematic's place."""
    (tmp_path / "broken_builds.py").write_text(BROKEN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(supervisor, "_FAST_TIMEOUT", 1.0)
    supervisor._close_idle()
    return lambda name: monkeypatch.setattr(supervisor, "_FAST_PATH", f"broken_builds:{name}")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chirality": True},
        {"structures": "as-is", "radius": 3, "n_bits": 1024},
        {"fingerprint": "maccs"},
    ],
    ids=["morgan", "chiral", "as-is", "maccs"],
)
def test_both_routes_give_the_same_bits_parents_and_reasons(options):
    spec, smiles = recipe(**options), [*NCI, *MUTANTS, *HARD_CASES]
    found = outcome(smiles, spec)
    assert referee.notice() is None
    assert found == by_rdkit(smiles, spec)

    is_fast = np.array([bits is not None for bits in supervisor._by_chematic(smiles, spec)[0]])
    assert is_fast[: len(NCI)].mean() > 0.7
    assert is_fast[len(NCI) :].sum() > 500
    assert sum(reason is not None for _, reason, _, _ in found) > 500


@pytest.mark.parametrize("name", ["Wrong", "WrongLater"])
def test_wrong_bits_trip_the_check_and_rdkit_makes_the_dataset(broken, name, tmp_path):
    expected = np.asarray(sd.ingest(NCI, tmp_path / "sound.zarr"))
    supervisor._probe.cache_clear()
    broken(name)
    with pytest.warns(UserWarning, match="RDKit alone made the fingerprints"):
        np.testing.assert_array_equal(sd.ingest(NCI, tmp_path / "data.zarr"), expected)


@pytest.mark.parametrize("name", ["Crashing", "Stalling"])
def test_a_crash_or_a_stall_loses_nothing(broken, name):
    broken(name)
    assert outcome(NCI, recipe()) == by_rdkit(NCI, recipe())


def test_without_chematic_rdkit_makes_everything_and_nothing_is_said(broken, monkeypatch):
    expected = outcome(NCI, recipe())
    broken("Wrong")
    monkeypatch.setattr(referee, "_is_installed", lambda: False)
    assert outcome(NCI, recipe()) == expected
    assert referee.notice() is None


def test_the_pin_is_the_release_that_the_allow_list_is_for():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (pin,) = [one for one in project["dependencies"] if one.startswith("chematic")]
    assert pin.startswith(f"chematic=={referee.CHEMATIC_VERSION};")


def test_chirality_parts_stereoisomers_as_rdkit_does():
    generator = rdFingerprintGenerator.GetMorganGenerator(2, fpSize=2048, includeChirality=True)
    expected = [generator.GetFingerprintAsNumPy(Chem.MolFromSmiles(one)) for one in STEREO[:4]]
    np.testing.assert_array_equal(sd.Fingerprints(chirality=True).transform(STEREO[:4]), expected)
    assert len(np.unique(expected, axis=0)) == 4
    assert len(np.unique(sd.Fingerprints().transform(STEREO[:4]), axis=0)) == 2


def test_a_salt_keeps_the_centre_of_its_parent():
    salts = ["C[C@H]([NH3+])C(=O)O.[Cl-]", "C[C@@H](N)C(=O)[O-].[Na+]"]
    chiral = sd.Fingerprints(chirality=True)
    np.testing.assert_array_equal(chiral.transform(salts), chiral.transform(STEREO[:2]))


def test_chirality_is_refused_for_keys_that_cannot_hold_it():
    with pytest.raises(sd.InputError, match="chirality"):
        sd.Fingerprints(fingerprint="maccs", chirality=True).transform(STEREO)


@pytest.mark.parametrize("smiles", [OVERFULL_SULFUR, "C1=Cs=s1", "C=1s=sn1"])
def test_a_ring_that_rdkit_rejects_gets_no_properties_from_chematic(smiles):
    fast = pytest.importorskip("salsa_dr.chemistry.fast_answers")
    invalid, thiophene = fast.FastDescriber(["HeavyAtoms"])([smiles, "c1ccsc1"])
    assert invalid is None
    assert thiophene == [5]
