import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.launching import salsa
from support import clusters, run

import salsa_dr as sd


def everything(path, other):
    found = sd.landscape(path, column="value", temperature="auto")
    return [
        found.to_frame(),
        sd.describe_nodes(path, nodes=[3, 4]),
        sd.compare(path, other).to_frame(),
        pd.json_normalize(sd.compare(path, other).summary()),
        sd.select(path, uncovered_by=other),
        sd.select(path, where="value > 0", near="7", nearest=300, diverse=40, worst=20),
        sd.score(path, label="kind", n_queries=300),
        sd.score(path, other, n_queries=300),
    ]


def test_stores_too_large_to_hold_give_the_same_bits_on_dask(
    dask_client, always_spread, monkeypatch
):
    X, labels = clusters(3000)
    table = pd.DataFrame(X).add_prefix("f").assign(value=X[:, 0] ** 3, kind=labels)
    data = sd.ingest(table, "data.zarr", label_columns=["value", "kind"])
    other = sd.ingest(table[:1000], "other.zarr", label_columns=["value", "kind"])
    sd.GTM(grid_size=8, cooling=None).fit(data).save("map.zarr")
    monkeypatch.setattr("salsa_dr.neighbors.piecewise._MOST_PIECE_ROWS", 512)
    with sd.using("threads", workers=1):
        expected = everything("map.zarr", other)
    monkeypatch.setattr("salsa_dr.storage.maps.MOST_EAGER_ROWS", 10)
    with sd.using(dask_client):
        for found, wanted in zip(everything("map.zarr", other), expected, strict=True):
            pd.testing.assert_frame_equal(found, wanted, check_exact=True)


def test_mpi_gives_the_same_scores_once(library):
    arguments = "score", library[2], "--label", "acid", "--json"
    assert run(*arguments, ranks=2).stdout == salsa(*arguments).stdout


def test_mpi_finds_the_same_rows_new(library):
    library[0][:100].to_csv("ours.csv", index=False)
    arguments = "compare", library[2], "ours.csv", "--metric", "cosine", "--json"
    assert run(*arguments, ranks=2).stdout == salsa(*arguments).stdout


def test_from_a_landscape_to_the_molecules_there(library):
    table, _, path = library
    table[:30].to_csv("new.csv", index=False)
    done = salsa(
        *("landscape", path, "--column", "acid", "--describe", "--top", 2, "--json"),
        *("-o", "acid.png", "-o", "nodes.csv", "--predict", "new.csv", "--predictions", "p.csv"),
    )
    found, nodes = json.loads(done.stdout), pd.read_csv("nodes.csv")
    expected = sd.landscape(path, column="acid", temperature="auto")
    assert [node["node"] for node in found["best"]] == expected.best(2)["node"].tolist()
    assert nodes["ids"][found["best"][0]["node"]].split(" | ") == found["best"][0]["ids"]
    assert Path("acid.png").read_bytes().startswith(b"\x89PNG")
    np.testing.assert_allclose(pd.read_csv("p.csv")["p_1"], expected.predict_proba("new.csv")[:, 1])
    assert "exists" in salsa("landscape", path, "-o", "nodes.csv", status=2).stderr

    fullest = int(nodes["rows"].idxmax())
    printed = pd.read_csv(io.StringIO(salsa("select", path, "--node", fullest).stdout))
    assert len(printed) == nodes["rows"].max()
    assert set(printed["smiles"]) >= set(nodes["smiles"][fullest].split(" | "))


def test_selections_are_written_as_text_and_fit_takes_them(library):
    table, _, path = library
    salsa("select", path, "--where", "id in =1+1, m2", "--box", "-2,2,-2,2", "-o", "two.csv")
    assert pd.read_csv("two.csv")["id"].tolist() == ["'=1+1", "m2"]
    found = json.loads(salsa("select", path, "--near", "m2", "--nearest", 3, "--json").stdout)
    assert (found["selected"], len(found["rows"]), found["rows"][0]["distance"]) == (3, 3, 0)
    assert "700 of 700" in salsa("select", path, "--box", "-1,1,-1,1", "-o", "all.csv").stdout
    salsa("select", path, "--where", "acid == 1", "-o", "acids.smi")
    salsa("fit", "pca", "acids.smi", "-o", "zoom.zarr")
    assert sd.to_frame("zoom.zarr")["id"].tolist() == table["id"][table["acid"] == 1].tolist()


def test_libraries_are_compared_as_files_or_as_placed_rows(library):
    table, _, path = library
    table[table["acid"] == 1].rename(columns={"smiles": "structure"}).to_csv(
        "acids.csv", index=False
    )
    salsa("transform", path, "acids.csv", "-o", "acids.zarr")
    from_file = salsa("compare", path, "acids.csv", "--smiles-column", "structure", "--json").stdout
    done = salsa("compare", path, "acids.zarr", "-o", "cells.csv", "-o", "difference.svg")
    summary, cells = json.loads(from_file), pd.read_csv("cells.csv")
    assert (summary["a"]["name"], summary["a"]["rows"], summary["b"]["rows"]) == ("acids", 100, 700)
    assert f"Similarity: {summary['similarity']:.3f}" in done.stdout
    assert (cells["covered_by"] == "both").sum() == summary["both_cover"]
    sd.PCA(2).fit(library[1]).save("pca.zarr")
    assert "another map" in salsa("compare", "pca.zarr", "acids.zarr", status=2).stderr


def test_the_score_command_takes_other_tools_coordinates_and_judges_the_data():
    X = clusters(300, 4)[0]
    np.save("data.npy", X)
    pd.DataFrame(X[:, :2], columns=["x", "y"]).to_csv("umap.csv", index=False)
    done = salsa("score", "umap.csv", "--data", "data.npy", "--n-queries", 100, "--dimension")
    expected = sd.score(X[:, :2], X, n_queries=100).iloc[0]
    assert f"{expected['stress']:.4f} ± {expected['stress_error']:.4f}" in done.stdout
    assert f"{sd.intrinsic_dimension(X):.2f}" in done.stdout
    done = salsa("score", "--data", "data.npy", "--choose-gtm", "--basis-sizes", "3,4", "--json")
    assert [trial["basis_size"] for trial in json.loads(done.stdout)["choice"]["trials"]] == [3, 4]


@pytest.mark.parametrize(
    "arguments",
    [
        ("score",),
        ("score", "absent.zarr"),
        ("select", "MAP", "--node", "a"),
        ("select", "MAP", "--box", "0,0,1,1"),
        ("landscape", "MAP", "--column", "acid", "--class", "7"),
        ("landscape", "MAP", "--predict", "new.csv"),
    ],
)
def test_a_mistake_exits_with_status_2(library, arguments):
    assert salsa(*(library[2] if one == "MAP" else one for one in arguments), status=2).stderr
