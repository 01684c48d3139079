"""From a file of molecules to coordinates and a picture, through the command."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from cli.launching import salsa
from matplotlib.image import imread
from support import clusters, made_up_smiles, run, store_bytes

import salsa_dr as sd


def test_the_command_fits_what_python_fits(molecule_map):
    keys = sd.Fingerprints("maccs").transform(made_up_smiles(600))
    np.testing.assert_array_equal(sd.load(molecule_map).embedding_, sd.GTM().fit_transform(keys))
    assert sd.load(molecule_map).annotations().ids[:4].tolist() == ["m0", "=1+1", "m2", "m3"]
    plain = zarr.open_group(molecule_map, mode="r")
    np.testing.assert_array_equal(plain["embedding"][:], sd.load(molecule_map).embedding_)


@pytest.mark.parametrize(
    ("ranks", "options"), [(None, ["--backend", "dask", "--workers", 2]), (3, [])]
)
def test_dask_and_mpi_write_the_same_map(molecules, molecule_map, ranks, options):
    done = run(
        "fit", "gtm", molecules, "--fingerprint", "maccs", "-o", "map.zarr", *options, ranks=ranks
    )
    assert done.stdout.count("600 rows") == done.stderr.count("600 kept + 1 rejected") == 1
    assert store_bytes("map.zarr") == store_bytes(molecule_map)
    assert sd.load("map.zarr").run_["engine"] == ("mpi" if ranks else "dask")


def test_options_reach_the_estimator():
    np.save("x.npy", X := clusters(300)[0])
    options = "--n-components 3 --grid-size 5,6,7 --cooling none --alpha 0.5 --standardize"
    summary = json.loads(
        salsa("fit", "gtm", "x.npy", "-o", "m.zarr", "--json", *options.split()).stdout
    )
    expected = sd.GTM(3, grid_size=(5, 6, 7), cooling=None, alpha=0.5, standardize=True).fit(X)
    np.testing.assert_array_equal(sd.load("m.zarr").embedding_, expected.embedding_)
    assert summary["results"]["n_iter"] == expected.n_iter_


@pytest.mark.parametrize("name", ["xy.csv", "xy.tsv.gz", "xy.parquet"])
def test_transform_writes_a_table_and_lists_rejections(molecules, molecule_map, name):
    salsa("transform", molecule_map, molecules, "-o", name)
    verbatim = name.endswith("parquet")
    table = (
        pd.read_parquet(name) if verbatim else pd.read_csv(name, sep="\t" if "tsv" in name else ",")
    )
    assert list(table) == ["id", "x", "y"]
    assert table["id"][:3].tolist() == ["m0", "=1+1" if verbatim else "'=1+1", "m2"]
    np.testing.assert_array_equal(table[["x", "y"]].astype("f4"), sd.load(molecule_map).embedding_)
    assert pd.read_csv(f"{name}.rejected.csv")[["id", "position"]].to_numpy().tolist() == [
        ["broken", 4]
    ]
    assert sorted(path.name for path in Path().iterdir()) == [name, f"{name}.rejected.csv"]
    Path("clean.smi").write_text("CCO a\n")
    salsa("transform", molecule_map, "clean.smi", "-o", name, "--overwrite")
    assert not Path(f"{name}.rejected.csv").exists()


def test_details_tell_a_molecule_unlike_any_on_the_map(molecule_map):
    Path("new.smi").write_text('c1ccccc1CCCO like\nBr[Si](I)([N+](=O)[O-])P(=S)(B)N=NC1CC1 a,"b\n')
    salsa("transform", molecule_map, "new.smi", "-o", "new.csv", "--details")
    table = pd.read_csv("new.csv", index_col="id")
    assert list(table) == ["x", "y", "node", "spread", "log_likelihood", "percentile"]
    assert table.loc["like", "percentile"] > 0 == table.loc['a,"b', "percentile"]


def test_many_pieces_keep_their_order_in_every_format(numbers, monkeypatch):
    X = np.asarray(sd.open_dataset(numbers))
    gtm = sd.GTM(grid_size=6).fit(X[:500])
    gtm.save("map.zarr", model_only=True)
    expected = gtm.transform_details(X)
    salsa("transform", "map.zarr", numbers, "-o", "placed.zarr", "--details")
    np.testing.assert_array_equal(sd.load("placed.zarr").embedding_, expected["embedding"])
    np.testing.assert_array_equal(zarr.open_array("placed.zarr/node")[:], expected["node"])
    for name, read in (("xy.csv.gz", pd.read_csv), ("xy.parquet", pd.read_parquet)):
        salsa("transform", "map.zarr", numbers, "-o", name)
        np.testing.assert_array_equal(read(name)["id"], np.arange(len(X)))
        np.testing.assert_array_equal(read(name)["y"].astype("f4"), expected["embedding"][:, 1])


def test_placed_rows_keep_their_columns_without_the_dataset(molecules, molecule_map):
    salsa("ingest", molecules, "-o", "data.zarr", "--fingerprint", "maccs")
    salsa("transform", molecule_map, "data.zarr", "-o", "placed.zarr")
    shutil.rmtree("data.zarr")
    records = sd.load("placed.zarr").annotations()
    assert list(records.smiles) == made_up_smiles(600)
    salsa("plot", "placed.zarr", "-o", "placed.png", "--color", "size")
    assert imread("placed.png").std() > 0.05


def test_info_shows_the_run(molecule_map):
    summary = json.loads(salsa("info", molecule_map, "--json").stdout)
    record = summary["run"]
    assert (summary["n_rows"], summary["method"], record["engine"]) == (600, "gtm", "threads")
    assert record["versions"]["numpy"] == np.__version__
    assert record["input"]["identity"] == sd.open_dataset(molecule_map / "data").identity
    assert 0 < record["compute_seconds"] + record["communication_seconds"] < record["seconds"]
    assert "cooling=adaptive" in salsa("info", molecule_map).stdout
    assert "601 read = 600 kept + 1 rejected" in salsa("info", molecule_map / "data").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit gtm absent.smi -o new.zarr", "absent.smi"),
        ("fit trimap x.npy -o new.zarr", "not a method"),
        ("fit gtm x.npy -o new.zarr --grid-size 1", "from 2 to"),
        ("fit gtm x.npy -o new.zarr --grid-size 3,4,5", "2 axes"),
        ("fit gtm x.npy -o new.zarr --scheduler x --backend mpi", "Leave out --backend"),
        ("fit gtm x.npy -o map.zarr", "--overwrite"),
        ("fit gtm x.npy -o notes --overwrite", "folder of other files"),
        ("fit gtm map.zarr/data -o map.zarr --overwrite", "overlaps the input"),
        ("fit gtm map.zarr/data -o new.zarr --fingerprint morgan", "already holds features"),
        ("fit gtm map.zarr -o new.zarr", "is a map"),
        ("transform map.zarr x.npy -o new.csv", "MACCS keys"),
        ("transform map.zarr x.npy -o new.txt", ".parquet"),
        ("transform map.zarr/data x.npy -o new.csv", "is a dataset"),
        ("plot map.zarr -o new.png --color colour", "size, ring"),
        ("plot map.zarr -o new.doc", ".png"),
        ("info absent.zarr", "does not exist"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(molecule_map, arguments, message):
    shutil.copytree(molecule_map, "map.zarr")
    np.save("x.npy", clusters(50)[0])
    Path("notes").mkdir()
    Path("notes/thesis.txt").write_text("mine")
    before = store_bytes(".")
    assert message in salsa(*arguments.split(), status=2).stderr
    assert store_bytes(".") == before
    assert len(list(Path().iterdir())) == 3


def test_under_mpi_one_rank_reports_a_mistake():
    done = run("fit", "gtm", "absent.smi", "-o", "map.zarr", ranks=3, status=2)
    assert done.stderr.count("Error") == 1


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from salsa_dr.cli.main import cli\n"
        "cli.main(['--help'], standalone_mode=False)\n"
        "cli.main(['fit', '-h'], standalone_mode=False)\n"
        "print({'numpy', 'numba', 'zarr', 'dask', 'rdkit'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "gtm" in output
    assert output.endswith("set()\n")
