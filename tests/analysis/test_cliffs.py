import json
from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from cli.launching import salsa
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator
from scipy.spatial.distance import cdist
from support import analog_table, clusters, real_data

import salsa_dr as sd

TABLE = analog_table()


def pairs_of(frame):
    assert not frame.duplicated(["row_a", "row_b"]).any()
    return set(zip(frame["row_a"], frame["row_b"], strict=True))


def surely_above(first, second, delta):
    if not (first and second) or first.startswith("<") or second.startswith(">"):
        return False
    return Decimal(first.lstrip(">=")) - Decimal(second.lstrip("<=")) >= Decimal(str(delta))


def brute_force(smiles, cells, similarity, delta):
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2)
    bits = [generator.GetFingerprint(Chem.MolFromSmiles(one)) for one in smiles]
    similarities = np.array([DataStructs.BulkTanimotoSimilarity(one, bits) for one in bits])
    near = np.argwhere(similarities >= similarity).tolist()
    return {(a, b) for a, b in near if surely_above(cells[a], cells[b], delta)}, similarities


def test_cliffs_are_those_of_a_brute_force_count(library):
    table = library[0]
    cells = table["IC50 (nM)"].tolist()
    expected, similarities = brute_force(table["smiles"], cells, 0.7, 40)
    found = sd.cliffs(table, "IC50 (nM)", delta=40)
    assert pairs_of(found) == expected
    assert len(expected) > 50
    np.testing.assert_allclose(found["similarity"], similarities[found["row_a"], found["row_b"]])
    assert found["difference"].is_monotonic_decreasing
    for side in "ab":
        rows = table.iloc[found[f"row_{side}"]]
        assert found[f"smiles_{side}"].tolist() == rows["smiles"].tolist()
        assert found[f"id_{side}"].tolist() == rows["id"].tolist()
        written = found[f"relation_{side}"] + found[f"value_{side}"].map("{:g}".format)
        assert written.tolist() == rows["IC50 (nM)"].tolist()


def test_a_real_export_agrees_with_a_brute_force_count():
    path = real_data("formats/mor_chembl_emax.csv")
    table = pd.read_csv(path, sep=";", dtype=str).dropna(subset="Smiles")
    table = table[(table["Standard Units"] == "%") & ~table["Smiles"].str.contains(r"[.+]|-]")]
    signs = table["Standard Relation"].str.strip("'").replace({"=": "", "~": ""})
    cells = (signs + table["Standard Value"]).fillna("").tolist()
    expected, _ = brute_force(table["Smiles"], cells, 0.7, 50)
    table.to_csv("export.csv", sep=";", index=False)
    data = sd.ingest("export.csv", "export.zarr", structures="as-is")
    assert pairs_of(sd.cliffs(data, "Standard Value", delta=50)) == expected


CELLS = st.builds(
    "{}{}".format,
    st.sampled_from(["", "", "<", ">", ">="]),
    st.sampled_from(["3.1", "5.1", "7.1", "8"]),
)


@given(st.lists(st.tuples(st.integers(0, 4), CELLS | st.just("")), max_size=12))
def test_a_bound_makes_a_cliff_only_if_it_surely_does(rows):
    places, cells = zip(*rows, (0, "6.5"), strict=True)
    found = sd.cliffs(np.array(places, float)[:, None], list(cells), delta=2, radius=1)
    assert pairs_of(found) == {
        (a, b)
        for a, b in permutations(range(len(cells)), 2)
        if abs(places[a] - places[b]) <= 1 and surely_above(cells[a], cells[b], 2)
    }


@pytest.mark.parametrize("chirality", [False, True])
def test_stereoisomers_and_repeats_are_marked(chirality):
    stem = "CC(=O)Nc1ccc(cc1)OCCN2CCC(CC2)"
    others = {
        "C=C[C@H](N)C": (True, False),
        "/C=C/[C@@H](N)C": (True, False),
        "/C=C\\[C@H](N)C": (True, False),
        "/C=C/[C@@H](C)N.Cl": (False, True),
        "/C=C/[C@H](N)CC": (False, False),
    }
    smiles = [stem + tail for tail in ("/C=C/[C@H](N)C", *others)]
    data = sd.ingest(smiles, "isomers.zarr", chirality=chirality)
    found = sd.cliffs(data, [9, 5, 5, 5, 5, 5], 0.6, delta=2).sort_values("row_b")
    assert [*zip(found["stereoisomers"], found["same_structure"], strict=True)] == [
        *others.values()
    ]


def test_a_ring_of_another_size_is_no_stereoisomer_although_the_bits_agree():
    found = sd.cliffs(["OC1CCCCCCC1", "OC1CCCCCCCC1"], [8, 5], delta=2)
    assert found[["similarity", "stereoisomers", "same_structure"]].to_numpy().tolist() == [
        [1, 0, 0]
    ]


def test_the_default_step_suits_the_column():
    table = TABLE.assign(**{"Ki (nM)": 10 ** (9 - TABLE["pIC50"]), "effect": 10 * TABLE["pIC50"]})
    logarithmic, direct = sd.cliffs(table, "pIC50"), sd.cliffs(table, "Ki (nM)")
    assert (logarithmic.attrs["delta"], direct.attrs["fold"]) == (2, 100)
    assert pairs_of(direct) == {(b, a) for a, b in pairs_of(logarithmic)} != set()
    np.testing.assert_allclose(np.log10(direct["fold"]), logarithmic["difference"])
    assert sd.cliffs(table, "effect").attrs["delta"] == pytest.approx(
        2 * table["effect"].std(), rel=0.05
    )


def test_classes_rows_of_numbers_and_matrices():
    X = clusters(200, 4)[0]
    classes = np.random.default_rng(0).choice(["active", "weak", "inactive", ""], 200)
    near = np.argwhere(np.triu(cdist(X, X) <= 1)).tolist()
    expected = {(a, b) for a, b in near if "" != classes[a] != classes[b] != ""}
    for data, metric in ((X, "auto"), (cdist(X, X), "precomputed")):
        found = sd.cliffs(data, classes, radius=1, metric=metric)
        assert {tuple(sorted(pair)) for pair in pairs_of(found)} == expected
        assert found["value_b"].tolist() == classes[found["row_b"]].tolist()
        assert "active" not in set(found["value_b"])


def test_shuffling_changes_only_the_row_numbers():
    table = pd.concat([TABLE, TABLE.assign(id=TABLE["id"] + "x")])
    shuffled = (table.sample(frac=1, random_state=seed) for seed in (0, 1))
    first, second = (sd.cliffs(one, "pIC50", delta=1).iloc[:, :-2] for one in shuffled)
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("pIC50", {"delta": 0}, "above 0"),
        ("pIC50", {"delta": 1, "fold": 10}, "not both"),
        ("family", {"delta": 1}, "holds classes"),
        (TABLE["pIC50"] - 7, {"fold": 10}, "no ratio"),
    ],
)
def test_mistakes_are_explained(column, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.cliffs(TABLE, column, **options)


@pytest.mark.parametrize("varying", ["Standard Type", "Target Name"])
def test_types_and_targets_are_never_compared(varying):
    about = {"Standard Type": "Ki", "Standard Value": 10 ** (9 - TABLE["pIC50"])}
    table = TABLE[["id", "smiles"]].assign(
        **about, **{"Standard Units": "nM", "Target Name": "MOR"}
    )
    assert len(sd.cliffs(table, "Standard Value")) == len(sd.cliffs(TABLE, "pIC50"))
    table.loc[3, varying] = "other"
    with pytest.raises(sd.InputError, match=f"differ in '{varying}'.*--merge-duplicates"):
        sd.cliffs(table, "Standard Value")


def test_the_command_writes_the_pairs_or_an_empty_table():
    pd.concat([TABLE, TABLE[:1].assign(pIC50="<3")]).to_csv("assay.csv", index=False)
    done = salsa("cliffs", "assay.csv", "--column", "pIC50", "-o", "pairs.csv")
    written, expected = pd.read_csv("pairs.csv"), sd.cliffs("assay.csv", "pIC50")
    assert list(written) == list(expected)
    assert pairs_of(written) == pairs_of(expected)
    assert "1 of the pairs are one structure" in done.stdout
    assert " <3 " in done.stdout
    done = salsa(
        "cliffs", "assay.csv", "--column", "pIC50", "--delta", 50, "-o", "no.csv", "--json"
    )
    assert json.loads(done.stdout)["cliffs"] == 0
    assert list(pd.read_csv("no.csv")) == list(expected)
