"""Columns that follow from the SMILES: equal to RDKit's, computed sparingly, and cached."""

import os
import shutil
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.launching import salsa
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import QED, Descriptors
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from support import VARIED_SMILES, run, store_bytes

import salsa_dr as sd
from salsa_dr.chemistry import refereed
from salsa_dr.errors import InputError
from salsa_dr.storage.cache import cache_folder

BY_RDKIT = {
    "MW": Descriptors.MolWt,
    "logP": Descriptors.MolLogP,
    "TPSA": Descriptors.TPSA,
    "HBD": Descriptors.NumHDonors,
    "HBA": Descriptors.NumHAcceptors,
    "RotB": Descriptors.NumRotatableBonds,
    "HeavyAtoms": Descriptors.HeavyAtomCount,
    "Fsp3": Descriptors.FractionCSP3,
    "QED": QED.qed,
    "scaffold": lambda mol: MurckoScaffoldSmiles(mol=mol),
}


def by_rdkit(smiles, names=BY_RDKIT):
    mols = [Chem.MolFromSmiles(one) for one in smiles]
    return pd.DataFrame({name: [*map(BY_RDKIT[name], mols)] for name in names})


@pytest.fixture(scope="module")
def truth(library):
    table = library[0]
    return table.join(by_rdkit(table["smiles"], ["MW", "logP", "HBD", "scaffold"]))


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """Start with an empty cache, and list the SMILES that each property is computed for."""
    monkeypatch.setenv("SALSA_DR_CACHE", str(tmp_path / "cache"))
    seen, answers = defaultdict(list), refereed.answers

    def spy(slow, fast, names, smiles):
        for name in names:
            seen[name] += smiles
        return answers(slow, fast, names, smiles)

    monkeypatch.setattr(refereed, "answers", spy)
    return seen


@pytest.mark.parametrize("rdkit_only", ["0", "1"])
def test_properties_equal_rdkits_for_the_smiles_as_written(monkeypatch, rdkit_only):
    monkeypatch.setenv("SALSA_DR_RDKIT_ONLY", rdkit_only)
    found = sd.select(VARIED_SMILES, compute=[*BY_RDKIT])
    assert found["smiles"].tolist() == VARIED_SMILES
    for name, expected in by_rdkit(VARIED_SMILES).items():
        assert found[name].tolist() == expected.tolist(), name


def test_cheap_conditions_come_first_and_nothing_is_computed_twice(library, truth, asked):
    _, data, path = library
    before = store_bytes(path), store_bytes(data.path)
    sd.select(path, where="acid == 1")
    assert not any(asked.values())

    found = sd.select(path, where="logP > 1 and mw < 200 and acid == 1")
    acids = truth[truth["acid"] == 1]
    light = acids[acids["MW"] < 200]
    assert found["id"].tolist() == light["id"][light["logP"] > 1].tolist()
    assert found["MW"].tolist() == truth["MW"][found.index].tolist()
    assert 0 < len(found) < len(light) < len(acids)
    assert sorted(asked["MW"]) == sorted(acids["smiles"])
    assert sorted(asked["logP"]) == sorted(light["smiles"])

    asked.clear()
    sd.select(data, where="size < 20 or MW < 150")  # the dataset shares its map's cache
    needed = truth[(truth["acid"] == 0) & (truth["size"] >= 20)]
    assert set(asked["MW"]) >= set(needed["smiles"])
    assert not set(asked["MW"]) & set(acids["smiles"])
    assert (store_bytes(path), store_bytes(data.path)) == before


TESTS = ["MW < 170", "logP > 1.5", "HBD == 1", "acid == 1", "size > 19", "HBD != 2"]
FORMULAS = st.recursive(
    st.sampled_from(TESTS),
    lambda parts: st.builds("({} {} {})".format, parts, st.sampled_from(["and", "or"]), parts),
    max_leaves=5,
)


@given(FORMULAS)
def test_any_mixture_of_stored_and_computed_conditions_agrees_with_pandas(library, truth, formula):
    found = sd.select(library[1], where=formula)
    assert found.index.tolist() == truth.query(formula).index.tolist()


def test_rows_that_are_not_computed_still_reveal_mixed_units():
    table = pd.DataFrame({"smiles": ["CCO", "CCN", "CCC"], "Ki": ["5 nM", "50 nM", "500 pM"]})
    with pytest.raises(InputError, match="cannot all be compared"):
        sd.select(table, where="Ki < 100 and MW < 300")


@pytest.mark.parametrize("harm", ["removed", "damaged", "unwritable"])
def test_the_cache_is_disposable(library, truth, asked, harm):
    sd.select(library[1], compute="MW")
    cache = Path(os.environ["SALSA_DR_CACHE"])
    if harm == "damaged":
        for file in cache.glob("*/*/*"):
            file.write_bytes(file.read_bytes()[:-9] + b"123456789")
    else:
        shutil.rmtree(cache)
    if harm == "unwritable":
        cache.write_text("a file is in the way")
    assert sd.select(library[1], compute="MW")["MW"].tolist() == truth["MW"].tolist()
    assert len(asked["MW"]) == 2 * len(truth)


def test_a_store_that_is_replaced_gets_new_values():
    for smiles in (["CCO", "CCN"], ["CCN", "CCCl"]):
        sd.ingest(smiles, "data.zarr", overwrite=True)
        assert sd.select("data.zarr", compute="MW")["MW"].tolist() == [*by_rdkit(smiles)["MW"]]


def test_the_cache_is_private_and_forgets_what_is_long_unused(asked):
    old, recent = cache_folder("trial", 1), cache_folder("trial", 2)
    assert old.parent.stat().st_mode & 0o077 == 0
    long_ago = time.time() - 31 * 86_400
    for path in (old, old.parent / "tidied"):
        os.utime(path, (long_ago, long_ago))
    cache_folder("trial", 3)
    assert (old.exists(), recent.exists()) == (False, True)


@pytest.mark.parametrize("name", ["MW", "mw"])
def test_a_users_column_wins(name, asked):
    table = pd.DataFrame({"smiles": ["CCO", "CCCCCCCCCC"], name: [500, 1]})
    found = sd.select(table, where="MW < 100", compute="MW")
    assert found.to_dict("list") == {"id": [1], "smiles": ["CCCCCCCCCC"], name: [1]}
    assert not any(asked.values())


def test_a_scaffold_may_be_spelled_in_any_way(library, truth):
    pyridines = truth.index[truth["scaffold"] == "c1ccncc1"].tolist()
    assert sd.select(library[2], where="scaffold == N1=CC=CC=C1").index.tolist() == pyridines
    assert sd.select(["CCO", "C1CC1O"], where="scaffold is missing").index.tolist() == [0]
    with pytest.raises(InputError, match="with a ring"):
        sd.select(library[2], where="scaffold == benzene")


def test_unreadable_structures_beside_another_tools_coordinates_have_no_values():
    table = pd.DataFrame({"x": [0, 1, 2], "y": [0, 1, 0], "smiles": ["CCO", "C1CC", ""]})
    assert sd.select(table, where="MW is missing").index.tolist() == [1, 2]
    assert sd.select(table, where="MW < 100 and x < 5").index.tolist() == [0]
    with pytest.raises(InputError, match="only for rows that have SMILES"):
        sd.select(table[["x", "y"]], where="MW < 100")


def test_landscapes_scores_plots_and_labels_take_them_like_stored_columns(library, truth):
    _, data, path = library
    for name in ("logP", "scaffold"):
        given_values = sd.landscape(path, column=truth[name]).to_frame()
        pd.testing.assert_frame_equal(sd.landscape(path, column=name).to_frame(), given_values)
        pd.testing.assert_frame_equal(sd.score(path, label=name), sd.score(path, label=truth[name]))
    stored = truth[["id", "MW"]]
    figures = [sd.plot(path, color="MW", annotate=table).figure for table in (None, stored)]
    for figure in figures:
        figure.canvas.draw()
    np.testing.assert_array_equal(*(figure.canvas.buffer_rgba() for figure in figures))
    assert sd.LDA().fit(data, "scaffold").classes_.tolist() == sorted({*truth["scaffold"]})


def test_a_sampled_score_computes_only_the_labels_that_it_reads(library, asked):
    sd.score(library[2], label="TPSA", n_queries=10, measures=["stress"])
    assert 10 <= len(asked["TPSA"]) <= 10 * 21


def test_a_landscape_of_many_scaffolds_keeps_the_commonest(library, monkeypatch):
    monkeypatch.setattr("salsa_dr.analysis.landscapes.landscapes.MOST_CLASSES", 3)
    found = sd.landscape(library[2], column="scaffold")
    assert sorted(found.classes) == ["C1CCCCC1", "C1CCOC1", "other"]


def test_series_is_a_column_of_classes(library):
    labels = sd.series(library[1]).labels
    found = sd.select(library[2], where="series in 0, 2")
    assert found.index.tolist() == np.flatnonzero(np.isin(labels, [0, 2])).tolist()
    assert found["series"].tolist() == labels[found.index].tolist()
    assert "0" in sd.landscape(library[2], column="series").classes


@pytest.mark.parametrize("most_eager_rows", [10, 10**6])
def test_dask_gives_the_same_rows(
    library, dask_client, always_spread, monkeypatch, most_eager_rows
):
    def work():
        criteria = {"where": "QED > 0.6 and acid == 0", "smarts": "N", "no_alerts": "Brenk"}
        chosen = sd.select(library[2], **criteria, compute="TPSA,series", diverse=20)
        return chosen, sd.landscape(library[2], column="RotB", kind="property").to_frame()

    with monkeypatch.context() as patch:
        patch.setenv("SALSA_DR_CACHE", "cache")
        expected = work()
    monkeypatch.setattr("salsa_dr.storage.maps.MOST_EAGER_ROWS", most_eager_rows)
    with sd.using(dask_client):
        for found, wanted in zip(work(), expected, strict=True):
            pd.testing.assert_frame_equal(found, wanted, check_exact=True)


def test_mpi_writes_the_same_file(library):
    arguments = "select", library[1].path, "--where", "Fsp3 > 0.5", "--not-smarts", "Cl"
    run(*arguments, "-o", "ranks.sdf", ranks=2, env=os.environ | {"SALSA_DR_CACHE": "cache"})
    salsa(*arguments, "-o", "threads.sdf")
    assert Path("ranks.sdf").read_text() == Path("threads.sdf").read_text() != ""
