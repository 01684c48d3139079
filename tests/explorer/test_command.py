"""`salsa-dr plot`, and the pictures of every method and engine."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from support import clusters

import salsa_dr as sd
from salsa_dr.analysis.maps import map_rows
from salsa_dr.storage import maps


def test_size_dpi_and_formats(salsa, library_map):
    salsa("plot", library_map, "-o", "a.png", "--size", "12.7x10.16cm", "--dpi", 60)
    assert imread("a.png").shape[:2] == (240, 300)
    salsa("plot", library_map, "-o", "a.pdf", "--size", "5x4", "--color", "weight")
    assert b"/MediaBox [ 0 0 360 288 ]" in Path("a.pdf").read_bytes()
    salsa("plot", library_map, "-o", "a.html", "--hover", "weight", "--sample", 20)
    assert Path("a.html").read_text().startswith("<!doctype html>")


def test_overlays_and_annotations(salsa, library, library_map):
    library[["id", "smiles"]][10:30].to_csv("mine.csv", index=False)
    Path("assay.csv").write_text("id,IC50\nm10,>10000\nm11,3\nm12,0\nabsent,1\n")
    for output in ("placed.zarr", "table.csv"):
        salsa("transform", library_map, "mine.csv", "-o", output)
    overlays = [f"--overlay={name}" for name in ("placed.zarr", "table.csv", "mine.csv")]
    colours = "--annotate", "assay.csv", "--color", "IC50", "--log", "--limits", "1,"
    said = salsa("plot", library_map, "-o", "a.svg", *overlays, *colours)
    assert "3 of its 4 'id' values match 3 of the 20 rows of placed" in said
    drawn = Path("a.svg").read_text()
    assert all(text in drawn for text in ("placed (20)", "table (20)", "mine (20)", "their bound"))


def test_a_selection_from_another_map_is_placed_anew(library, library_map):
    stale = library[["id", "smiles"]][5:6].assign(x=0.123, y=0.456)
    drawn = {
        one.get_label(): one for one in sd.plot(library_map, overlay={"old": stale}).collections
    }
    expected = sd.load(library_map).embedding_[5:6]
    np.testing.assert_allclose(drawn["old"].get_offsets(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--color wieght", "Choose from: active, weight"),
        ("--color smiles --log", "need numbers"),
        ("--color weight --limits 5,1", "finite and rise"),
        ("--color weight --log --limits 0,1", "above 0"),
        ("--color weight --limits 5", "LOW,HIGH"),
        ("--log", "Give --color too"),
        ("--axes x,z", "by name (x, y)"),
        ("--show shepard", "may be: map, cooling"),
        ("--hover weight", "is for a page"),
        ("--size 7", "2 to 100 inches"),
        ("--size 90x90 --dpi 2000", "Lower --size or --dpi"),
        ("--overlay other.zarr", "lies on another map"),
    ],
)
def test_mistakes_are_explained(salsa, library_map, options, message):
    if "other" in options:
        sd.GTM(grid_size=5).fit(clusters(50)[0]).save("other.zarr")
    assert message in salsa("plot", library_map, "-o", "a.png", *options.split(), status=2)
    assert not Path("a.png").exists()


@pytest.mark.parametrize(
    ("method", "options", "beside"),
    [
        ("Isomap", {"n_neighbors": 30}, "esidual variance"),
        ("SOM", {"grid_size": 5, "topology": "hexagonal"}, "U-matrix"),
        ("SOM", {"grid_size": 3, "n_components": 3}, None),
        ("DAClustering", {}, None),
        ("PCA", {"n_components": 6}, None),
    ],
)
def test_a_map_stands_beside_its_own_diagnostic(salsa, method, options, beside):
    getattr(sd, method)(**options).fit(clusters(120)[0]).save("map.zarr")
    salsa("plot", "map.zarr", "-o", "a.svg")
    drawn = Path("a.svg").read_text()
    assert f"{method} of 120 rows" in drawn
    assert beside in drawn if beside else "Cooling" not in drawn


def test_dask_draws_the_same_picture(dask_client, library_map, monkeypatch):
    def drawn():
        spots = sd.plot(library_map, color="active").collections[-1]
        return spots.get_offsets(), spots.get_sizes(), sd.explore(library_map, sample=9).html

    monkeypatch.setattr(map_rows, "SCAN_ROWS", 70)
    monkeypatch.setattr(maps, "MOST_EAGER_ROWS", 10)
    expected = drawn()
    with sd.using(dask_client):
        for found, wanted in zip(drawn(), expected, strict=True):
            assert np.array_equal(found, wanted)
