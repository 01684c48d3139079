import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem
from support import real_data

import salsa_dr as sd
from salsa_dr.chemistry.fingerprinting import parent
from salsa_dr.chemistry.salts import KNOWN_FRAGMENTS

PAMOATE = "[O-]C(=O)c1cc2ccccc2c(Cc2c(O)c(C([O-])=O)cc3ccccc23)c1O"
MEGLUMINE = "C[NH2+]C[C@H](O)[C@@H](O)[C@H](O)[C@H](O)CO"
CITRIC, SALICYLIC = "OC(=O)CC(O)(CC(O)=O)C(O)=O", "OC(=O)c1ccccc1O"
PARENTS = {
    f"C[N+]1=C(/C=C/c2cccs2)NCCC1.{PAMOATE}": "CN1CCCN=C1C=Cc1cccs1",
    "[NH3+]CCS.[O-]C(=O)[C@H](O)[C@@H](O)C(O)=O": "NCCS",
    "CN(C)C(=N)NC(N)=N.CC1=CC=C(C=C1)[S+2]([O-])([O-])O": "CN(C)C(=N)NC(N)=N",
    "C[C@@H]1O[C@@H]1P(O)(=O)O[Na].NC(CO)(CO)CO": "CC1OC1P(O)(O)=O",
    "NCCS.Oc1nc2n(C)c(=O)n(C)c(=O)c2[nH]1": "Oc1nc2n(C)c(=O)n(C)c(=O)c2[nH]1",  # not teoclate
    "NCCS.OC1=NS(=O)(=O)c2ccccc12": "NCCS",  # a tautomer of saccharin
    "NC(N)=O.[2H]C([2H])([2H])S(=O)C([2H])([2H])[2H].O": "NC(N)=O",
    f"c1cnccn1.{CITRIC}.{SALICYLIC}": "c1cnccn1",  # pyrazine is not piperazine
    f"C1CNCCN1.{CITRIC}.O": "C1CNCCN1",
    f"[O-]C(=O)c1ccccc1O.{MEGLUMINE}": SALICYLIC,
    "CC(=O)[O-].[Na+].CCOC(C)=O": "CC(=O)O",
    "CC[O-].[Na+]": "CCO",
    "[Na+].[Cl-].O": "[Na+].[Cl-]",
    "[K+].[I-]": "[K+].[I-]",
    "O.O": "O",
    "CCCCN.NCCc1ccccc1.Cl": "NCCc1ccccc1",
}


def test_counter_ions_and_solvents_go_before_the_largest_fragment_is_kept():
    expected = sd.Fingerprints(structures="as-is").transform([*PARENTS.values()])
    differing = (sd.Fingerprints().transform([*PARENTS]) != expected).any(axis=1)
    assert np.array([*PARENTS])[differing].tolist() == []


def parent_of(smiles, rule=2):
    found = parent(Chem.MolFromSmiles(smiles), several="." in smiles, rule=rule)
    return Chem.MolToSmiles(found, isomericSmiles=False)


LISTED = [smiles for group in KNOWN_FRAGMENTS.values() for smiles in group.values()]
UNLISTED = ["CCCCN", "CC(C)CN", "NCCS", "Cl", "O", "[Na+]", "[Br-]"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(LISTED) | st.sampled_from(UNLISTED), min_size=2, max_size=4),
    st.integers(1, 10**6),
)
def test_neither_order_nor_spelling_changes_the_parent(fragments, seed):
    respelt = [
        Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(one), 1, randomSeed=seed)[0]
        for one in reversed(fragments)
    ]
    assert parent_of(".".join(respelt)) == parent_of(".".join(fragments))
    if not {"CCCCN", "CC(C)CN"} & set(fragments):
        assert parent_of(".".join([*respelt, "NCCS"])) == "NCCS"


@pytest.mark.parametrize("smiles", [CITRIC, "Cl[Na]", "C1.C1", "CC(=O)O[Hg]c1ccccc1", "CO[Na]"])
def test_the_rules_agree_on_a_single_fragment(smiles):
    assert parent_of(smiles) == parent_of(smiles, rule=1)


def test_real_salts_have_one_parent_in_either_order():
    smiles = pd.read_csv(real_data("moleculenet/tox21.csv.gz"))["smiles"]
    for salt in filter(Chem.MolFromSmiles, smiles[smiles.str.contains(".", regex=False)]):
        assert parent_of(salt) == parent_of(".".join(reversed(salt.split("."))))
