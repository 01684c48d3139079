"""Opening coordinates, joining tables to them, censored values and regions."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

import salsa_dr as sd
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.maps.regions import open_region

XY = np.random.default_rng(0).normal(size=(300, 2))


@pytest.mark.parametrize("name", ["assay.csv", "assay.parquet", "assay.xlsx", "semicolons.csv"])
def test_a_table_is_joined_and_its_matches_are_counted(library_map, name, tmp_path):
    table = pd.DataFrame(
        {
            "Compound": ["m9", "m7", "m9", "gone", "m9", "m8", "m8"],
            "IC50": ["1", ">10000", "50", "2", "3", "n.d.", "4"],
            "logD": [1.5, 2.5, np.nan, 0.5, 2.5, 0.25, 0.75],
            "series": ["b", "c", "a", "d", "a", "", "e"],
        }
    )
    write = {"parquet": table.to_parquet, "xlsx": table.to_excel}.get(name.split(".")[1])
    style = {"sep": ";", "decimal": ","} if name.startswith("semi") else {}
    (write or table.to_csv)(tmp_path / name, index=False, **style)
    placed = open_map_rows(library_map, annotate=tmp_path / name, on="compound")
    assert placed.take([9, 7, 8, 10], ["id", "IC50", "logD", "series"]).to_pydict() == {
        "id": ["m9", "m7", "m8", "m10"],
        "IC50": ["3", ">10000", "4", ""],
        "logD": [2.0, 2.5, 0.5, None],
        "series": ["a", "c", "e", ""],
    }
    assert "3 of its 4 'Compound' values match 3 of the 300 rows" in str(placed.matches)
    assert "Unmatched: gone. 2 are repeated" in str(placed.matches)


@given(st.lists(st.tuples(st.integers(0, 9), st.none() | st.integers(-99, 99)), min_size=1))
def test_repeats_get_their_median(pairs):
    table = pd.DataFrame(pairs, columns=["id", "value"]).astype(float)
    expected = table.groupby("id")["value"].median().reindex(np.arange(10.0))
    np.testing.assert_array_equal(
        open_map_rows(XY[:10], annotate=table, on="id").column("value"), expected
    )


def test_a_join_that_cannot_be_meant_is_refused(library_map):
    with pytest.raises(sd.InputError, match=r"none of its 'id' values \(x1\).*--on"):
        open_map_rows(library_map, annotate={"id": ["x1"], "a": [1]})
    with pytest.raises(sd.InputError, match="there is no 'cid'"):
        open_map_rows(library_map, annotate={"id": ["m5"], "a": [1]}, on="cid")
    with pytest.raises(sd.InputError, match="Give that too"):
        open_map_rows(library_map, on="id")


def test_a_table_does_not_replace_ids_or_structures(library, library_map):
    table = {"name": ["m5"], "id": ["other"], "smiles": ["C"]}
    placed = open_map_rows(library_map, annotate=table, on="name")
    found = placed.take([5], ["id", "smiles", "table_id"]).to_pylist()
    assert found == [{"id": "m5", "smiles": library["smiles"][5], "table_id": "other"}]


def test_rows_without_ids_are_joined_by_structure(library):
    table = {"id": [0], "smiles": [library["smiles"][150]], "hit": [1]}
    placed = open_map_rows(XY, library[["smiles"]], annotate=table)
    assert np.flatnonzero(placed.column("hit")[:] == 1).tolist() == [150]


@pytest.mark.parametrize("names", ["x y", "UMAP_1 UMAP_2", "tsne0 tsne1", "first second"])
def test_another_tools_table_is_matched_by_id(library, library_map, names, tmp_path):
    table = pd.DataFrame(XY, columns=names.split()).assign(id=library["id"], note="text")
    table[4:][::-2].to_csv(tmp_path / "umap.csv", index=False)
    placed = open_map_rows(tmp_path / "umap.csv", library_map.with_name("data.zarr"))
    np.testing.assert_array_equal(placed.coordinates, XY[5::2])
    assert list(placed.smiles) == list(library["smiles"][5::2])
    assert placed.data_rows.tolist() == list(range(5, 300, 2))
    assert {"note", "weight"} <= set(placed.columns)


def test_another_tools_array_is_matched_by_position(library, tmp_path):
    np.save(tmp_path / "xy.npy", XY)
    for source in (XY, tmp_path / "xy.npy", sd.ingest(XY, tmp_path / "xy.zarr").path):
        placed = open_map_rows(source, library)
        np.testing.assert_array_equal(placed.coordinates, XY)
        assert list(placed.ids) == list(library["id"])


@pytest.mark.parametrize(
    ("source", "data", "message"),
    [
        (XY[:5], XY, "5 rows of coordinates for 300"),
        ([[0, 1], [np.nan, 2]], None, "Row 1 .* no finite"),
        (pd.DataFrame(XY[:4].T, columns=list("abcd")), None, "Name them x and y"),
        (pd.DataFrame({"id": ["p"], "x": 1, "y": 2}), pd.DataFrame({"id": ["q"]}), "such as 'p'"),
        ("absent.zarr", None, "does not exist"),
        ("absent.csv", None, "does not exist"),
        (sd.GTM(), None, "not fitted"),
    ],
)
def test_bad_coordinates_are_refused(source, data, message):
    with pytest.raises(ValueError, match=message):
        open_map_rows(source, data)


def test_a_moved_dataset_is_named(library_map, tmp_path):
    sd.load(library_map).save(tmp_path / "map.zarr")
    (moved := tmp_path / "deeper").mkdir()
    (tmp_path / "map.zarr").rename(moved / "map.zarr")
    with pytest.raises(sd.InputError, match=r"is not there\. Say where it is with --data"):
        open_map_rows(moved / "map.zarr").column("weight")
    found = open_map_rows(moved / "map.zarr", library_map.with_name("data.zarr"))
    assert len(found.column("weight")) == 300


@given(st.integers(1, 1000), st.integers(3, 12))
def test_a_region_holds_what_matplotlib_says(seed, n_vertices):
    polygon = np.random.default_rng(seed).normal(size=(n_vertices, 2))
    np.testing.assert_array_equal(
        open_region(polygon).contains(XY), Path(polygon).contains_points(XY)
    )


def test_a_region_holds_the_rows_on_its_edges():
    nodes = np.mgrid[-2:3, -2:3].reshape(2, -1).T
    for polygon, norm in [
        ([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.inf),
        ([(0, -1), (1, 0), (0, 1), (-1, 0)], 1),
    ]:
        expected = np.linalg.norm(nodes, norm, axis=1) <= 1
        np.testing.assert_array_equal(open_region(polygon).contains(nodes), expected)


def test_a_region_belongs_to_its_map(library, library_map, tmp_path):
    model, square = sd.load(library_map), [[0, 0], [1, 0], [1, 1], [0, 1]]
    about = {"map_id": open_map_rows(library_map).map_id, "axes": [1, 0], "polygons": [square]}
    (tmp_path / "region.json").write_text(json.dumps(about))
    region = open_region(tmp_path / "region.json")
    region.require_on(open_map_rows(model, library[:5]))
    with pytest.raises(sd.InputError, match="another map"):
        region.require_on(open_map_rows(sd.GTM(grid_size=5).fit(XY)))
    for bad in ({"polygons": []}, {"polygons": [square[:2]]}, [1], {**about, "version": 3}):
        (tmp_path / "bad.json").write_text(json.dumps(bad))
        with pytest.raises(sd.InputError, match=r"bad\.json"):
            open_region(tmp_path / "bad.json")
