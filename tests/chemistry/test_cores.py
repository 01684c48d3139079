import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import rdFMCS
from support import real_data

import salsa_dr as sd
from salsa_dr.chemistry.core_search import find_core
from salsa_dr.chemistry.cores import common_cores

CASES = {
    "substituents go": (["Cc1ccccc1C(=O)NC", "Clc1ccccc1C(=O)NCC"], "CNC(=O)c1ccccc1"),
    "no part of a ring stays": (["NCCc1ccccc1", "NCCc1cccnc1"], "CCN"),
    "a chain is no ring": (["c1ccccc1CN(CC)CC", "c1ccccc1CN1CCCC1"], "Cc1ccccc1"),
    "an aromatic N gets its H": (["Cn1ccc2ccccc21", "c1ccccc1-n1ccc2ccccc21"], "c1ccc2[nH]ccc2c1"),
    "a pyridone keeps its O": (["O=c1ccc(F)cn1C", "O=c1cccc(Cl)n1CC"], "Cn1ccccc1=O"),
    "one ring of two": (["NCc1ccc2ccccc2c1", "NCc1ccc2ccoc2c1"], "NCc1ccccc1"),
    "a ring that is not aromatic alone": (
        ["CCOC(=O)Cn1c2ccccc2n2nc(C)c(=O)nc12", "CCOC(=O)Cn1c2ccccc2n2nc(C)nc12"],
        "c1ccccc1",
    ),
    "salts and charges": (["Fc1ccccc1CC[NH3+].[Cl-]", "Clc1ccccc1CCN"], "NCCc1ccccc1"),
    "Kekulé forms": (["FC1=CC=CC=C1CO", "OCc1ccccc1Cl"], "OCc1ccccc1"),
    "stereoisomers": (["C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O"], "CC(N)C(=O)O"),
    "a cut stereocentre": (["C[C@H](F)c1ccccc1", "C[C@H](Cl)c1ccccc1"], "CCc1ccccc1"),
    "one molecule": (["CCN.Cl"], "CCN"),
    "one atom": (["C"], "C"),
    "an unreadable member": (["C1CC", "CCCO", "CCCN"], "CCC"),
    "nothing shared": (["C1CCCCC1", "CCO"], ""),
    "nothing readable": (["C1CC"], ""),
}


@pytest.mark.parametrize(("members", "core"), CASES.values(), ids=CASES)
def test_cores_are_those_that_a_chemist_would_draw(members, core):
    assert common_cores([members]) == [Chem.CanonSmiles(core)]


SUBSTITUENTS = st.sampled_from(["F", "C", "OC", "C#N", "CCO", "c3ccccc3", "N3CCOCC3", "C(=O)N"])


@given(st.lists(st.tuples(SUBSTITUENTS, SUBSTITUENTS), min_size=2, max_size=6))
def test_a_planted_core_is_found_whatever_the_order_of_the_others(groups):
    members = [f"O=C(NC1CC({a})C1)c1nc2ccc({b})cc2s1" for a, b in groups]
    (found,) = find_core(members)
    core = Chem.MolFromSmiles(found)
    assert core.HasSubstructMatch(Chem.MolFromSmiles("O=C(NC1CCC1)c1nc2ccccc2s1"))
    assert all(Chem.MolFromSmiles(one).HasSubstructMatch(core) for one in members)
    assert find_core([members[0], *members[:0:-1]]) == (found,)


def test_cores_of_real_series_are_about_as_large_as_an_exhaustive_search_finds():
    smiles = pd.read_csv(real_data("moleculenet/Lipophilicity.csv"))["smiles"]
    smiles = smiles[smiles.str.len() < 36]  # on larger molecules, that search can take minutes
    found = sd.series(smiles.tolist())
    numbers = range(40)
    exhaustive = rdFMCS.MCSParameters()
    exhaustive.Timeout = 5
    exhaustive.BondTyper = rdFMCS.BondCompare.CompareOrderExact
    for rule in (exhaustive.AtomCompareParameters, exhaustive.BondCompareParameters):
        rule.CompleteRingsOnly = rule.RingMatchesRingOnly = True
    ours = theirs = 0
    for number, text in zip(numbers, found.cores(numbers), strict=True):
        members = [*map(Chem.MolFromSmiles, smiles[found.labels == number])]
        core = Chem.MolFromSmiles(text)
        assert all(member.HasSubstructMatch(core) for member in members)
        ours += core.GetNumAtoms()
        theirs += rdFMCS.FindMCS(members, exhaustive).numAtoms
    assert ours >= 0.97 * theirs
