"""Selecting by SMARTS and by alerts gives what a plain RDKit loop gives."""

import io

import pandas as pd
import pytest
from cli.launching import salsa
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem.FilterCatalog import FilterCatalog, FilterCatalogParams
from support import VARIED_SMILES, real_data

import salsa_dr as sd
from salsa_dr.chemistry import refereed
from salsa_dr.chemistry.substructures import CATALOGS, contains
from salsa_dr.errors import InputError

MOLS = [Chem.MolFromSmiles(one) for one in VARIED_SMILES]


def having(smarts, mols=MOLS):
    return [mol.HasSubstructMatch(Chem.MolFromSmarts(smarts)) for mol in mols]


def clean(name, mols):
    catalog = FilterCatalog(getattr(FilterCatalogParams.FilterCatalogs, CATALOGS[name]))
    return [row for row, mol in enumerate(mols) if not catalog.HasMatch(mol)]


PRIMITIVES = "C c N n O a A #6 #7 #1 Cl H0 H1 H3 h D1 D3 X3 X4 v3 v4 R R0 R2 r5 r6 x3 + - +0 ^2 z1"
TERMS = st.sampled_from([*PRIMITIVES.split(), "$(C=O)", "$(*-[O,N])", "D{2-3}", "C@H", "2H"])
TERMS |= st.builds("!{}".format, TERMS)
ATOMS = st.builds("[{}]".format, TERMS) | st.builds(
    "[{}{}{}]".format, TERMS, st.sampled_from("&,;"), TERMS
)
BONDS = st.sampled_from(["", "", "-", "=", ":", "~", "@", "!@", "-,=", "-;!@", "/", "."])
PATTERNS = st.recursive(
    ATOMS, lambda one: st.builds("{}{}{}".format, one, BONDS, one), max_leaves=4
)


@settings(max_examples=200)
@given(PATTERNS)
def test_any_pattern_matches_as_in_rdkit(smarts):
    assert contains(VARIED_SMILES, smarts).tolist() == having(smarts)
    assert not refereed._distrusted


@pytest.mark.parametrize("rdkit_only", ["0", "1"])
def test_every_pattern_is_required_and_any_forbids(monkeypatch, rdkit_only):
    monkeypatch.setenv("SALSA_DR_RDKIT_ONLY", rdkit_only)
    found = sd.select(VARIED_SMILES, smarts=["c1ccccc1", "[#7]"], not_smarts=["N=N", "S(=O)=O"])
    tests = zip(*map(having, ["c1ccccc1", "[#7]", "N=N", "S(=O)=O"]), strict=True)
    expected = [row for row, one in enumerate(tests) if one == (True, True, False, False)]
    assert found.index.tolist() == expected == [0, 1, 5]


@pytest.mark.parametrize("name", CATALOGS)
def test_alerts_equal_rdkits(name):
    assert sd.select(VARIED_SMILES, no_alerts=name.lower()).index.tolist() == clean(name, MOLS)


def test_alerts_and_patterns_equal_rdkits_on_a_real_screen():
    smiles = pd.read_csv(real_data("moleculenet/HIV.csv.gz"))["smiles"][::100].tolist()
    data = sd.ingest(smiles, "data.zarr")
    mols = [Chem.MolFromSmiles(one) for one in data.smiles]
    both = sorted({*clean("PAINS", mols)} & {*clean("ZINC", mols)})
    assert sd.select(data, no_alerts="PAINS,ZINC").index.tolist() == both
    assert contains([*data.smiles], "C(=O)N").tolist() == having("C(=O)N", mols)


def test_rdkit_takes_over_when_the_fast_matcher_is_wrong(monkeypatch, caplog):
    monkeypatch.setattr(refereed, "_distrusted", set())
    monkeypatch.setattr(refereed, "MIRRORED_RDKIT", "")
    monkeypatch.setattr(refereed.referee, "is_trusted", lambda: True)
    monkeypatch.setattr(refereed, "_quick_answers", lambda *given: [("",)] * len(given[-1]))
    assert contains(VARIED_SMILES, "Cl").tolist() == having("Cl")
    assert "disagree" in caplog.text


def test_a_structure_that_cannot_be_read_passes_no_test(caplog):
    table = pd.DataFrame({"x": [0, 1, 2, 3], "smiles": ["CCO", "C1CC", "CN(C)(C)C", "CC\nN"]})
    assert sd.select(table, not_smarts="Br").index.tolist() == [0]
    assert "3 rows are left out" in caplog.text


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ({"smarts": "C(=O"}, "Cannot read the SMARTS"),
        ({"smarts": ""}, "Cannot read the SMARTS"),
        ({"not_smarts": "CN or CO"}, "without spaces"),
        ({"smarts": "C" * 10_001}, "10,000 characters"),
        ({"smarts": MOLS[0]}, "is text"),
        ({"no_alerts": "PAIN"}, "Choose from: PAINS"),
        ({"compute": "weight"}, "computed when named: MW"),
        ({"worst": 3}, "no map"),
    ],
)
def test_a_mistake_is_named(criteria, message):
    with pytest.raises(InputError, match=message):
        sd.select(VARIED_SMILES, **criteria)


@pytest.mark.parametrize(
    ("criteria", "advice"),
    [
        ({"smarts": "C1=CC=CC=C1"}, "Try c1ccccc1"),
        ({"smarts": "C[C@H](N)C=O"}, "every stereoisomer"),
        ({"where": "smiles contains C(=O)N"}, "--smarts"),
    ],
)
def test_what_finds_less_or_more_than_it_seems_to_gets_advice(criteria, advice, caplog):
    sd.select(VARIED_SMILES, **criteria)
    assert advice in caplog.text


def test_one_command_does_it_all_with_a_map_or_without(library):
    table, data, path = library
    table[:35].to_csv("ours.csv", index=False)
    table[:300].to_csv("a.csv", index=False)
    table[300:].to_csv("b.csv", index=False)
    criteria = (
        *("--where", "MW < 230", "--smarts", "[NX3]", "--not-smarts", "Cl", "--no-alerts", "Brenk"),
        *("--uncovered-by", "ours.csv", "--threshold", 0.5, "--diverse", 12),
    )
    sources = [path], [data.path], ["a.csv", "b.csv", "--n-bits", 512]
    runs = [salsa("select", *source, *criteria) for source in sources]
    on_map, stored, from_files = (pd.read_csv(io.StringIO(one.stdout)) for one in runs)
    pd.testing.assert_frame_equal(on_map.drop(columns=["x", "y"]), stored)
    pd.testing.assert_frame_equal(from_files.drop(columns="source"), stored)
    mols = [Chem.MolFromSmiles(one) for one in stored["smiles"]]
    assert clean("Brenk", mols) == [*range(12)]
    assert all(having("[NX3]", mols))
    assert not any(having("Cl", mols))
    assert stored["MW"].max() < 230
    assert stored["nearest_similarity"].max() < 0.5
    assert "rows raise no alert" in runs[0].stderr


def test_two_numbers_beside_a_smiles_are_not_taken_for_a_map():
    table = pd.DataFrame({"smiles": ["CCO", "CCN"], "price": [3.5, 9.5], "purity": [0.9, 0.8]})
    table.to_csv("catalog.csv", index=False)
    for source in (table, "catalog.csv"):
        found = sd.select(source, where="price < 5")
        assert found.to_dict("records") == [{"id": 0} | table.iloc[0].to_dict()]
