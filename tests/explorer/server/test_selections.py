"""Lassos and filters choose the rows that `select` and Matplotlib do, and save all of them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from rdkit import Chem
from rdkit.Chem import Descriptors

import salsa_dr as sd
from salsa_dr.errors import InputError

RING = [[50 + 45 * np.cos(a), 50 + 45 * np.sin(a)] for a in np.linspace(0, 6.2, 200)]
HALF = {"polygons": [[[0, -2], [2, -2], [2, 2], [0, 2]]]}


@given(st.integers(0, 10**6), st.integers(3, 60))
def test_a_lasso_counts_every_row_in_it(ask_cloud, cloud, seed, n_vertices):
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, n_vertices + 1)[1:]
    radii = rng.uniform(5, 90) * rng.uniform(0.7, 1, n_vertices)
    polygon = rng.uniform(0, 100, 2) + (radii * [np.cos(angles), np.sin(angles)]).T
    inside = cloud[Path(polygon).contains_points(cloud[["x", "y"]])]
    answer = ask_cloud("count", selection={"polygons": [polygon.tolist()]})
    assert answer["count"] == len(inside)
    if len(inside):
        assert answer["box"] == [*inside[["x", "y"]].min(), *inside[["x", "y"]].max()]


def test_filters_choose_what_select_does(ask_cloud, cloud):
    ranges = [{"column": "IC50", "low": 5}, {"column": "weight", "low": 0.5, "high": 2}]
    filters = [*ranges, {"column": "outcome", "hidden": [0]}]
    rows = ask_cloud.rows({"polygons": [RING], "filters": filters})
    where = "IC50 >= 5 and weight >= 0.5 and weight <= 2"
    where += " and (outcome = inactive or outcome is missing)"
    assert rows == sd.select(cloud, region=RING, where=where).index.tolist()
    assert set(cloud["IC50"][rows]) == {"5.5", "20", ">10"}
    for classes in {"hide": ["active"]}, {"keep": ["inactive", None]}:
        saved = {
            "version": 2,
            "polygons": [RING],
            "filters": [*ranges, {"column": "outcome"} | classes],
        }
        assert rows == sd.select(cloud, region=saved).index.tolist()


@pytest.mark.parametrize(
    ("saved", "cause"), [({"column": "pKa", "low": 1}, "lack"), ({}, "cannot be read")]
)
def test_a_saved_filter_is_never_passed_over(cloud, saved, cause):
    with pytest.raises(InputError, match=cause):
        sd.select(cloud[:9], region={"polygons": [RING], "filters": [saved]})


def test_histograms_add_up(ask_cloud, cloud):
    chosen = cloud[Path(RING).contains_points(cloud[["x", "y"]])]
    answer = ask_cloud("histogram", column="weight", selection={"polygons": [RING]})
    edges = [-np.inf, *answer["edges"][1:-1], np.inf]
    for name, frame in ("all", cloud), ("chosen", chosen):
        assert answer[name] == np.histogram(frame["weight"].dropna(), edges)[0].tolist()
        assert answer["missing"][name] == frame["weight"].isna().sum()
    assert answer["mean"] == pytest.approx(chosen["weight"].mean())
    answer = ask_cloud("histogram", column="island", selection={"polygons": [RING]})
    counts = chosen["island"].value_counts()
    assert answer["chosen"] == [*(counts.get(name, 0) for name in answer["classes"]), 0]


def test_a_list_comes_in_pages_and_can_be_sorted(ask_cloud, cloud):
    selection = {"filters": [{"column": "outcome", "hidden": [1, -1]}]}
    active = cloud[cloud["outcome"] == "active"]
    pages = [ask_cloud("list", selection=selection, start=n, limit=150) for n in (0, 150, 300)]
    assert sorted(row for page in pages for row in page["rows"]) == active.index.tolist()
    ranked = ask_cloud("list", selection=selection, sort={"column": "weight", "descending": True})
    expected = active["weight"].sort_values(ascending=False)
    assert np.array_equal(cloud["weight"][ranked["rows"]], expected, equal_nan=True)


def test_saved_files_are_those_of_select(ask_atlas, atlas_path, tmp_path):
    for ending in "csv", "sdf":
        count = sd.select(atlas_path, region=HALF, out=tmp_path / f"pick.{ending}")
        answer = ask_atlas("save", selection=HALF, format=ending)
        assert answer["count"] == count > 100
        saved = ask_atlas.session.file(answer["file"])
        assert saved.read_bytes() == (tmp_path / f"pick.{ending}").read_bytes()
    assert len(list(Chem.SDMolSupplier(saved))) == count
    assert list(ask_atlas.session.frame({"rows": []})) == ["id", "smiles", "x", "y", "pIC50"]


def test_a_selection_gets_a_map_of_its_own_with_a_way_back(ask_atlas, atlas_path):
    key = ask_atlas("remap", selection=HALF)["map"]
    chosen, remapped = sd.select(atlas_path, region=HALF), ask_atlas.session.frame({}, map=key)
    for name in "id", "smiles", "pIC50":
        assert remapped[name].tolist() == chosen[name].tolist()
    assert remapped["x"].min() < -0.5
    assert ask_atlas("meta", map=key)["parent"] == {"map": None, "title": "Atlas of 700 rows"}
    assert "and 1 are chosen" in ask_atlas.answer("remap", selection={"rows": [1]})["error"]


@pytest.mark.parametrize("is_huge", [False, True])
def test_a_computed_column_covers_the_view_of_a_huge_map(
    asking, atlas_path, molecules, monkeypatch, is_huge
):
    if is_huge:
        monkeypatch.setattr("salsa_dr.explorer.index.layer.MOST_COMPUTED_ROWS", 100)
        for module in "views", "selections":
            monkeypatch.setattr(f"salsa_dr.explorer.queries.{module}.MOST_COMPUTED", 100)
    weights = pd.Series([Descriptors.MolWt(Chem.MolFromSmiles(s)) for s in molecules["smiles"]])
    ask, box = asking(atlas_path), [-2, -2, 2, 2]
    view = ask.view(box, colour={"column": "MW"})
    points = view["layers"][0]["points"]
    assert np.allclose(points["value"], weights[points["row"]])
    assert len(points["row"]) == (88 if is_huge else 700)
    assert ("1 in 8 of the 700 rows in view" in view.get("note", "")) == is_huge
    histogram = ask("histogram", column="MW", box=box)
    assert (sum(histogram["all"]), bool(histogram["note"])) == (len(points["row"]), is_huge)
    # A lasso is never sampled.
    light = ask.session.frame(HALF | {"filters": [{"column": "MW", "high": 170}]})
    expected = sd.select(atlas_path, region=HALF).index.intersection(weights.index[weights <= 170])
    assert light.index.tolist() == expected.tolist() != []
    assert np.allclose(light["MW"], weights[expected])
