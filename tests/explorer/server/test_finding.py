"""Searches and cards, against RDKit's own answers."""

import re
import time

import numpy as np
import pytest
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator
from scipy.spatial.distance import cdist
from support import clusters

import salsa_dr as sd
from salsa_dr.chemistry.alignment import depict_like
from salsa_dr.chemistry.depiction import atom_places, depict

QUERY = "c1ccccc1CCOCC(=O)OC"


def similarities(query, smiles):
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2)
    first, *others = (morgan.GetFingerprint(Chem.MolFromSmiles(one)) for one in (query, *smiles))
    return np.array(DataStructs.BulkTanimotoSimilarity(first, others))


def matching(smiles, smarts):
    pattern = Chem.MolFromSmarts(smarts)
    return [n for n, one in enumerate(smiles) if Chem.MolFromSmiles(one).HasSubstructMatch(pattern)]


@pytest.mark.parametrize(
    ("text", "rows", "message"),
    [
        ("M12", [12], "1 of 1 found"),
        ("m9, m7;m8\nm7000", [9, 7, 8], "3 of 4 found; not found: m7000"),
        ("m9 m7 nobody", [9, 7], "2 of 3 found; not found: nobody"),
        (
            'sodium salt 2\r\na,"b"\npotassium salt',
            [1, 2],
            "2 of 3 found; not found: potassium salt",
        ),
        ("\"sodium salt 2\", 'm6'", [1, 6], "2 of 2 found"),
        ("m3", list(range(30, 40)) + list(range(300, 400)), "No id is 'm3'; 110 contain it"),
        ("<b>", [], "No id is '<b>'"),
    ],
)
def test_ids_are_found_and_the_absent_are_named(ask_atlas, text, rows, message):
    answer = ask_atlas("find", text=text)
    assert (answer["rows"], answer["message"]) == (rows, message)
    assert answer["partial"] == ("contain" in message)
    assert sorted(ask_atlas.view([-2, -2, 2, 2], found=answer["found"])["lit"]["row"]) == sorted(
        rows
    )


def test_the_index_is_right_when_it_is_sorted_in_many_parts(asking, cloud, monkeypatch):
    for module in "files", "ids":
        monkeypatch.setattr(f"salsa_dr.explorer.index.{module}.BUCKET_ROWS", 7000)
    ask, rows = asking(cloud), list(range(0, len(cloud), 499))
    assert ask("find", ids=[*map(str, rows)])["rows"] == rows
    assert [row["x"] for row in ask("rows", rows=rows)["rows"]] == cloud["x"][rows].tolist()
    heavy = {"filters": [{"column": "weight", "low": 9}]}
    assert ask.rows(heavy) == cloud.index[cloud["weight"] >= 9].tolist()


def test_a_smiles_is_placed_beside_its_analogues(ask_atlas, atlas_path, molecules):
    answer, true = ask_atlas("find", text=QUERY), similarities(QUERY, molecules["smiles"])
    assert [one["value"] for one in answer["neighbors"]] == pytest.approx(np.sort(true)[:-9:-1])
    assert true[answer["rows"]] == pytest.approx(np.sort(true)[:-9:-1])
    place = sd.load(atlas_path).transform([QUERY, "CCO"])[0]
    assert [answer["query"]["x"], answer["query"]["y"]] == pytest.approx(place)
    assert "Cannot read" in ask_atlas.answer("find", text="CN(C)(C)C")["error"]


def test_another_tools_map_of_smiles_has_analogues_too(asking, molecules):
    ask = asking(molecules.assign(x=np.arange(700.0), y=0.0))
    answer = ask("find", text=QUERY)
    assert answer["query"]["x"] == similarities(QUERY, molecules["smiles"]).argmax()
    key = ask("remap", selection={"box": [0, 0, 99, 0]})["map"]
    assert ask.session.frame({}, map=key)["id"].tolist() == molecules["id"][:100].tolist()


def test_a_card_has_the_nearest_rows_and_their_differences(ask_atlas, molecules):
    card = ask_atlas("card", row=300)
    true = np.delete(similarities(card["smiles"], molecules["smiles"]), 300)
    assert (card["id"], card["smiles"], card["exact"]) == ("m300", molecules["smiles"][300], True)
    assert [one["value"] for one in card["neighbors"]] == pytest.approx(np.sort(true)[:-9:-1])
    for one in card["neighbors"]:
        difference = molecules["pIC50"][one["row"]] - molecules["pIC50"][300]
        assert one["differences"]["pIC50"] == pytest.approx(difference)
        assert one["drawing"][0] == Chem.MolFromSmiles(one["smiles"]).GetNumAtoms()
    links = [ask_atlas("card", row=row, neighbors=0)["link"] for row in (0, 4, 5)]
    assert [link and link["url"] for link in links] == [
        "https://www.ebi.ac.uk/chembl/explore/compound/CHEMBL25",
        "https://pubchem.ncbi.nlm.nih.gov/compound/2244",
        None,
    ]


def test_a_huge_map_looks_nearby_and_says_so_unless_asked_for_all(asking, monkeypatch):
    monkeypatch.setattr("salsa_dr.explorer.index.features.MOST_HELD_BYTES", 0)
    rows = clusters(2000, 30)[0]
    pca = sd.PCA(2, standardize=False).fit(rows)
    ask, distances = asking(pca, rows), cdist(rows[:1], rows)[0]
    count = int(re.search(r"the (\d+) rows nearest", ask("card", row=0)["note"])[1])
    nearby = np.argsort(cdist(pca.embedding_[:1], pca.embedding_)[0])[:count]
    for everywhere, among in (False, nearby), (True, np.arange(2000)):
        card = ask("card", row=0, everywhere=everywhere)
        assert [one["row"] for one in card["neighbors"]] == among[distances[among].argsort()][
            1:9
        ].tolist()
        assert card["exact"] == everywhere == ("note" not in card)


@pytest.mark.parametrize(
    ("smiles", "analog", "changed"),
    [
        ("O=C(Nc1ccccc1)c1ccncc1", "c1cnccc1C(=O)Nc1ccccc1CCCCCCCC", list(range(15, 23))),
        ("C[C@H](N)Cc1c[nH]c2ccccc12", "Clc1ccc2[nH]cc(C[C@@H](C)N)c2c1", [0]),
    ],
)
def test_an_analogue_is_drawn_as_the_card_is(smiles, analog, changed):
    molecule, other = map(Chem.MolFromSmiles, (smiles, analog))
    drawing, found = depict_like((smiles, depict(smiles), analog))
    assert found == changed
    own, theirs = atom_places(depict(smiles), molecule), atom_places(drawing, other)
    shifts = (theirs[list(match)] - own for match in other.GetSubstructMatches(molecule, False))
    assert min(abs(shift - shift.mean()).max() for shift in shifts) < 0.2


def test_a_smarts_lights_its_matches_and_can_be_chosen(ask_atlas, molecules):
    answer = ask_atlas("find", text="[OH]C=O", kind="smarts")
    assert ask_atlas.rows({"found": answer["found"]}) == matching(molecules["smiles"], "[OH]C=O")
    assert answer["message"] == "100 matches in 700 structures."
    strong = ask_atlas("find", text="pIC50 > 5", kind="where")
    assert (
        ask_atlas.rows({"found": strong["found"]})
        == molecules.index[molecules["pIC50"] > 5].tolist()
    )


def test_a_search_stops_when_nobody_asks_and_then_resumes(
    asking, atlas_path, molecules, monkeypatch
):
    from salsa_dr.explorer.queries.substructure_search import SubstructureSearch

    match = SubstructureSearch._match
    monkeypatch.setattr("salsa_dr.explorer.queries.substructure_search._LARGEST_BATCH", 4)
    ask, request = asking(atlas_path), {"text": "c1ccccc1", "kind": "smarts"}
    with monkeypatch.context() as slowed:
        slowed.setattr(
            SubstructureSearch, "_match", lambda *given: time.sleep(0.1) or match(*given)
        )
        while not (partial := ask.once("find", **request)).get("count"):
            pass
        assert "pending" in partial
        slowed.setattr("salsa_dr.explorer.jobs.PATIENCE_SECONDS", 0)
        ask.once("find", **request)
        (job,) = ask.session._jobs.values()
        assert job.future.exception(timeout=60)
    expected = matching(molecules["smiles"], "c1ccccc1")
    assert set() < set(ask.rows({"found": partial["found"]})) < set(expected)
    assert ask("find", **request)["found"] == partial["found"]
    assert ask.rows({"found": partial["found"]}) == expected


@pytest.mark.parametrize(
    ("smarts", "cause"),
    [("C(", "Cannot read"), ("C" * 2001, "2,000 characters"), ("*." * 12 + "[R9]", "takes over")],
    ids=["invalid", "long", "slow"],
)
def test_a_smarts_past_a_limit_is_refused(asking, smarts, cause):
    ask = asking({"x": [0, 1], "y": [0, 1], "smiles": ["C" * 30, "N" + "C" * 30]})
    assert cause in ask.answer("find", text=smarts, kind="smarts")["error"]
    assert ask("find", text="N", kind="smarts")["rows"] == [1]


def test_regions_are_named_by_a_core_that_their_rows_have(asking):
    cores = ["O=C(Nc1ccc({})cc1)c1ccncc1", "O=S(=O)(c1ccc({})s1)N1CCOCC1"]
    groups = ["F", "Cl", "Br", "C", "O", "N", "OC", "C#N"]
    smiles = [core.format(group) for core in cores for group in groups]
    ask = asking({"x": [0] * 8 + [10] * 8, "y": np.arange(16) / 100, "smiles": smiles})
    labels = ask("labels", box=[-1, -5, 11, 5], width=640, height=480)["labels"]
    assert [
        (round(one["x"]), one["smiles"], one["share"])
        for one in sorted(labels, key=lambda one: one["x"])
    ] == [
        (x, Chem.CanonSmiles(core.format("[H]")), 1) for x, core in zip((0, 10), cores, strict=True)
    ]


@pytest.mark.parametrize(("name", "is_linked"), [("CID-SMILES.tsv", True), ("ours.tsv", False)])
def test_plain_numbers_lead_to_pubchem_only_from_its_file(asking, tmp_path, name, is_linked):
    (tmp_path / name).write_text("702\tCCO\n6341\tCCN\n176\tCC(=O)O\n")
    ask = asking(np.eye(3)[:, :2], sd.ingest(tmp_path / name, tmp_path / "data.zarr").path)
    link = {"text": "PubChem", "url": "https://pubchem.ncbi.nlm.nih.gov/compound/702"}
    assert ask("card", row=0, neighbors=0)["link"] == (link if is_linked else None)
