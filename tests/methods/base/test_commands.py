"""Every method goes from a table of molecules to coordinates, a picture and scores."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.image import imread
from methods.base.recipes import hurried
from support import made_up_smiles

import salsa_dr as sd
from salsa_dr.cli import running
from salsa_dr.cli.main import cli
from salsa_dr.methods.base.registry import METHODS

TARGETS = {None: (), "labels": ("--label", "ring"), "view": ("--view", "size,carbons")}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder, smiles = tmp_path_factory.mktemp("molecules"), pd.Series(made_up_smiles(600)[::4])
    table = pd.DataFrame({"id": [f"00{n}" for n in range(len(smiles))], "smiles": smiles})
    table = table.assign(ring=smiles.str[:6], size=smiles.str.len(), carbons=smiles.str.count("C"))
    table.to_csv(folder / "molecules.csv", index=False)
    return sd.ingest(folder / "molecules.csv", folder / "data.zarr", fingerprint="maccs")


@pytest.fixture
def salsa(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(running, "STOP_SIGNALS", ())  # the handlers would outlast the command

    def call(*arguments):
        done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    return call


@pytest.mark.parametrize("name", METHODS)
def test_fit_transform_plot_and_score(name, dataset, salsa, monkeypatch):
    options = TARGETS[hurried(name, monkeypatch)._target]
    salsa("fit", name, dataset.path, *options, "-o", "map.zarr")
    assert json.loads(salsa("info", "map.zarr", "--json"))["method"] == name

    salsa("transform", "map.zarr", dataset.path, "-o", "placed.csv")
    placed = pd.read_csv("placed.csv", dtype={"id": str}, index_col="id")
    assert list(placed.index) == list(dataset.ids)
    expected = sd.load("map.zarr").transform(dataset)
    coordinates = placed.drop(columns="cluster") if name == "local-pca" else placed
    np.testing.assert_allclose(coordinates, expected, atol=1e-5 * np.abs(expected).max())

    salsa("plot", "map.zarr", "--color", "ring", "--dpi", 40, "-o", "map.png")
    assert imread("map.png").std() > 0
    (scores,) = json.loads(salsa("score", "map.zarr", "--json"))["scores"]
    assert 0.5 < scores["trustworthiness"] <= 1
