"""Stores of every format version open whole, and place rows where they did."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import salsa_dr as sd
from salsa_dr.storage.stores import FORMAT_VERSION

KINDS = ["molecules", "numbers"]
VERSIONS = range(1, FORMAT_VERSION + 1)
since_version_2 = pytest.mark.parametrize("old", VERSIONS[1:], indirect=True)


def archive_of(version):
    return tarfile.open(Path(__file__).with_name(f"version-{version}.tar.xz"))


def methods_of(version):
    with archive_of(version) as archive:
        maps = [Path(name).name for name in archive.getnames()]
    return [name.partition(".")[0] for name in maps if name.endswith(".numbers.map.zarr")]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    for version in VERSIONS:
        with archive_of(version) as archive:
            archive.extractall(folder / str(version), filter="data")
    return folder


@pytest.fixture(params=VERSIONS)
def old(request, unpacked):
    return unpacked / str(request.param)


@pytest.fixture
def expected(old):
    with np.load(old / "expected.npz") as arrays:
        yield arrays


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * max(1, np.abs(wanted).max()))


@pytest.mark.parametrize("kind", KINDS)
def test_datasets(old, expected, kind):
    np.testing.assert_array_equal(sd.open_dataset(old / f"{kind}.zarr"), expected[kind])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("old", "name"),
    [(version, name) for version in VERSIONS for name in methods_of(version)],
    indirect=["old"],
)
def test_maps(old, expected, name, kind):
    fitted = sd.load(old / (stem := f"{name}.{kind}.map.zarr"))
    assert_close(fitted.embedding_, expected[f"{stem} fitted"])
    assert_close(fitted.transform(expected[f"{kind}-new"]), expected[f"{stem} placed"])


@pytest.mark.parametrize("store", ["gtm.molecules.map.zarr", "placed.zarr"])
def test_ids_structures_and_columns(old, expected, store):
    frame, table = sd.to_frame(old / store), pd.read_csv(old / "molecules.csv", dtype={"id": str})
    for column in table:
        assert list(frame[column]) == list(table[column])
    assert_close(frame[["x", "y"]], expected["gtm.molecules.map.zarr fitted"])


@pytest.mark.parametrize(("kind", "metric"), [("molecules", "jaccard"), ("numbers", "euclidean")])
def test_indexes(old, expected, kind, metric):
    queries = expected[f"{kind}-new"]
    distances, _ = sd.load(old / f"{kind}.index.zarr").kneighbors(queries, 3)
    assert_close(distances, np.sort(cdist(queries, expected[kind], metric))[:, :3])


@since_version_2
def test_a_map_on_shards(old, expected):
    assert (old / "sharded.zarr/shards").is_dir()
    placed = sd.load(old / "sharded.zarr").transform(expected["numbers-new"])
    assert_close(placed, expected["sharded"])


@since_version_2
def test_a_merged_dataset(old):
    merged, table = sd.select(old / "merged.zarr"), pd.read_csv(old / "molecules.csv")
    assert list(merged["smiles"]) == list(table["smiles"])
    assert list(merged["n_records"]) == [2] * len(table)


@since_version_2
def test_an_atlas_finds_a_region_by_its_order(old, expected):
    region = [[0, -9], [9, -9], [9, 9], [0, 9]]
    chosen = sd.select(old / "atlas.molecules.map.zarr", region=region)
    wanted = np.flatnonzero(expected["atlas.molecules.map.zarr fitted"][:, 0] >= 0)
    assert sorted(chosen.index) == list(wanted) != []


def test_word_vectors(old, expected):
    placed = sd.load(old / "skipgram.zarr").transform([["a", "b"], ["h"]])
    assert_close(placed, expected["skipgram"])


def test_geodesics(old, expected):
    matrix = sd.open_matrix(old / "geodesics.zarr")
    assert_close(matrix.read(0, len(matrix)), expected["geodesics"])


@pytest.mark.parametrize(
    ("store", "opener"),
    [
        ("numbers.zarr", "open_dataset"),
        ("gtm.numbers.map.zarr", "load"),
        ("placed.zarr", "load"),
        ("numbers.index.zarr", "load"),
        ("geodesics.zarr", "open_matrix"),
    ],
)
def test_a_newer_format_is_refused(old, tmp_path, store, opener):
    root = shutil.copytree(old / store, tmp_path / store) / "zarr.json"
    description = json.loads(root.read_text())
    description["attributes"]["salsa_dr"]["format_version"] = FORMAT_VERSION + 1
    root.write_text(json.dumps(description))
    with pytest.raises(sd.StoreError, match=f"version {FORMAT_VERSION + 1}.*Upgrade"):
        getattr(sd, opener)(root.parent)
