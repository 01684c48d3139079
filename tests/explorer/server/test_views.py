"""What is drawn, against NumPy's and pandas's own counts of the rows."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import clusters

import salsa_dr as sd
from salsa_dr.analysis.maps.opening import holds_coordinates
from salsa_dr.explorer.index.plane import Plane
from salsa_dr.storage.maps import MapStore

WHOLE = [-310, -20, 120, 120]


def binned(grid, frame, weights=None):
    x0, y0, x1, y1 = grid["box"]
    shape, ranges = (grid["rows"], grid["columns"]), [(y0, y1), (x0, x1)]
    return np.histogram2d(frame["y"], frame["x"], shape, ranges, weights=weights)[0].ravel()


def inside(frame, box):
    return frame[frame["x"].between(box[0], box[2]) & frame["y"].between(box[1], box[3])]


@given(st.floats(0, 100), st.floats(0, 100), st.floats(-6, 3))
def test_a_view_has_every_row_in_it(ask_cloud, cloud, x, y, zoom):
    box = [x - 10**zoom, y - 10**zoom, x + 10**zoom, y + 10**zoom]
    (layer,) = ask_cloud.view(box, points=3000)["layers"]
    if "grid" in layer:
        assert np.array_equal(layer["grid"]["count"], binned(layer["grid"], cloud))
        assert len(inside(cloud, layer["grid"]["box"])) >= len(inside(cloud, box))
        assert layer["count"] > 3000
    else:
        points = layer["points"]
        assert sorted(points["row"]) == inside(cloud, box).index.tolist()
        assert np.array_equal(points["x"], cloud["x"][points["row"]])


@pytest.mark.parametrize("log", [False, True])
def test_cells_have_the_means_of_the_rows_that_pass(ask_cloud, cloud, log):
    filters = [{"column": "weight", "high": 3}, {"column": "outcome", "hidden": [-1]}]
    color = {"column": "weight", "log": log}
    grid = ask_cloud.view(WHOLE, colour=color, filters=filters)["layers"][0]["grid"]
    passing = cloud[(cloud["weight"] <= 3) & (cloud["outcome"] != "")]
    sums = binned(grid, passing, np.log10(passing["weight"]) if log else passing["weight"])
    assert np.array_equal(grid["count"], counts := binned(grid, passing))
    assert np.allclose(grid["value"], sums / np.where(counts, counts, np.nan), 1e-4, 1e-5, True)


def test_a_cell_tells_the_bounds_in_it(ask_cloud, cloud):
    grid = ask_cloud.view(WHOLE, colour={"column": "IC50"})["layers"][0]["grid"]
    above, below = (binned(grid, cloud[cloud["IC50"] == cell]) > 0 for cell in (">10", "<2"))
    assert np.array_equal(grid["bounds"], above + 2 * below)


def test_a_rare_class_is_not_buried(ask_cloud, cloud):
    assert ask_cloud("column", column="outcome")["classes"] == ["active", "inactive"]
    grid = ask_cloud.view(WHOLE, colour={"column": "outcome"})["layers"][0]["grid"]
    active, inactive = (binned(grid, cloud[cloud["outcome"] == n]) for n in ("active", "inactive"))
    assert np.array_equal(grid["value"] == 0, active / active.sum() > inactive / inactive.sum())
    assert np.array_equal(np.isnan(grid["value"]), active + inactive == 0)
    assert (grid["commonest"][inactive > active] == 1).all()
    assert grid["parts"]["count"][grid["parts"]["value"] == 0].sum() == active.sum()


def test_a_prepared_view_reads_few_chunks(asking, cloud, monkeypatch):
    monkeypatch.setattr("salsa_dr.explorer.index.pyramid.MOST_READ_CHUNKS", 2)
    monkeypatch.setattr("salsa_dr.explorer.index.plane._KEPT_CHUNKS", 0)
    read, original = set(), Plane._points
    monkeypatch.setattr(Plane, "_points", lambda plane, n: read.add(n) or original(plane, n))
    ask = asking(cloud)
    ask.session.prepare()
    assert len(read) == 10
    for box in [-2000, -2000, 2000, 2000], [*cloud.loc[3, ["x", "y"]], *cloud.loc[3, ["x", "y"]]]:
        read.clear()
        assert ask.view(box)["layers"][0]["count"] >= 1
        assert len(read) <= 4


def test_a_saved_map_is_sorted_once_and_anew_when_it_is_replaced(asking, tmp_path, monkeypatch):
    path = tmp_path / "map.zarr"
    for seed in 0, 1:
        pca = sd.PCA(2).fit(clusters(500, seed=seed)[0])
        pca.save(path, overwrite=True)
        before = sorted(path.rglob("*"))
        points = asking(path).view([-99, -99, 99, 99])["layers"][0]["points"]
        assert np.allclose(points["x"], pca.embedding_[points["row"], 0], atol=1e-5)
        assert sorted(path.rglob("*")) == before
    monkeypatch.setattr("salsa_dr.explorer.index.plane.write_order", None)
    assert asking(path).view([-99, -99, 99, 99])["layers"][0]["count"] == 500


def test_any_axes_can_be_shown(asking):
    points = np.random.default_rng(0).normal(size=(300, 4))
    ask, box = asking(points), [-9, -9, 9, 9]
    assert [axis["name"] for axis in ask("meta")["axes"]] == ["x1", "x2", "x3", "x4"]
    pair = ask.view(box, axes=[3, 1])["layers"][0]["points"]
    assert np.array_equal(np.c_[pair["x"], pair["y"]], points[pair["row"]][:, [3, 1]])
    line = ask.view(box, axes=[2], points=0)["layers"][0]["grid"]
    assert (line["rows"], line["count"].sum()) == (1, 300)
    assert ask.rows({"polygons": [[[0], [1]]]}, axes=[2]) == [
        n for n, value in enumerate(points[:, 2]) if 0 <= value <= 1
    ]
    space = ask("sample", axes=[0, 1, 3], points=100)["layers"][0]["points"]
    assert 50 <= len(space["row"]) <= 100
    assert np.array_equal(space["z"], points[space["row"], 3])


@pytest.mark.parametrize("points", [[[3, 4]], [[3, 4]] * 5, [[0, 0], [1e30, 1e-30]]])
def test_a_degenerate_map_is_drawn(asking, points):
    ask = asking(points)
    (x0, x1), (y0, y1) = (axis["range"] for axis in ask("meta")["axes"])
    assert ask.view([x0, y0, x1, y1])["layers"][0]["count"] == len(points)
    assert ask.view([-9, -9, -8, -8])["layers"][0]["count"] == 0


def test_overlays_are_numbered_after_the_map(asking, cloud):
    hits = pd.DataFrame({"id": ["a", "b"], "x": [1.0, 2.0], "y": [1.0, 2.0], "batch": ["p", "q"]})
    ask = asking(cloud[2:100], overlay={"hits": hits})
    _, overlay = ask.view(WHOLE, colour={"column": "batch"})["layers"]
    assert overlay["points"]["row"].tolist() == [98, 99]
    assert [row["id"] for row in ask("rows", rows=[99, 98])["rows"]] == ["b", "a"]
    assert ask("list")["rows"][:2] == [98, 99]
    frame = ask.session.frame({"rows": [5, 99]})
    assert frame[["layer", "batch"]].to_numpy().tolist() == [["the map", ""], ["hits", "q"]]


def test_regions_are_named_by_their_commonest_class(ask_cloud, cloud):
    def labels(box):
        return ask_cloud("labels", box=box, width=640, height=480)["labels"]

    far, near = labels([-50, -50, 150, 150]), labels([0, 0, 100, 100])
    assert 2 <= len(far) < len(near)
    for label in (one for one in near if one["share"] > 0.9):
        x, y = label["x"], label["y"]
        assert inside(cloud, [x - 3, y - 3, x + 3, y + 3])["island"].mode()[0] == label["text"]
    assert sum(one["share"] > 0.9 for one in near) >= 3
    assert all(label in labels([-1, -1, 99, 99]) for label in near[:3])


def test_unsaved_maps_of_one_dataset_do_not_share_an_index(asking, tmp_path):
    data = sd.ingest(clusters(200)[0], tmp_path / "data.zarr")
    for model in sd.PCA(2).fit(data), sd.RandomProjection(2).fit(data):
        points = asking(model).view([-99, -99, 99, 99])["layers"][0]["points"]
        assert np.allclose(points["x"], model.embedding_[points["row"], 0])


def test_the_released_maps_open(asking, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "formats/version-1.tar.xz", tmp_path)
    stores = [path for path in tmp_path.rglob("*.zarr") if holds_coordinates(path)]
    maps = [path for path in stores if MapStore(path).about["shape"]]
    assert len(maps) > 5
    for path in maps:
        ask, (n_rows, _) = asking(path), MapStore(path).about["shape"]
        assert ask.view([-1e9, -1e9, 1e9, 1e9])["layers"][0]["count"] == n_rows
        assert ask("card", row=n_rows - 1)["row"] == n_rows - 1
