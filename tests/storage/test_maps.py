"""Saved maps: what they hold, how they find their dataset, and damage."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support import clusters, families, made_up_smiles, run, store_bytes

import salsa_dr as sd
from salsa_dr.cli.main import cli
from salsa_dr.storage import maps


@pytest.fixture
def data(tmp_path):
    X, labels = clusters(200)
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    frame = frame.assign(id=[f"secret{n}" for n in range(200)], kind=[f"k{n}" for n in labels])
    return sd.ingest(frame, tmp_path / "project" / "data.zarr")


def test_a_map_finds_its_dataset_after_both_have_moved(data, tmp_path):
    sd.GTM().fit(data).save(tmp_path / "project" / "maps" / "map.zarr")
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    assert list(sd.load(moved / "maps/map.zarr").annotations().columns) == ["kind"]

    (moved / "data.zarr").rename(tmp_path / "away.zarr")
    with pytest.raises(sd.StoreError, match="--data"):
        sd.load(moved / "maps/map.zarr").annotations()
    assert (
        sd.load(moved / "maps/map.zarr", tmp_path / "away.zarr").annotations().ids[3] == "secret3"
    )
    sd.ingest(clusters(200, seed=1)[0], moved / "data.zarr")
    with pytest.raises(sd.StoreError, match="not the dataset that was mapped"):
        sd.load(moved / "maps/map.zarr").annotations()


def test_a_model_alone_shares_no_rows_and_needs_no_dataset(data, tmp_path):
    X, gtm = np.asarray(data), sd.GTM().fit(data)
    gtm.save(path := tmp_path / "model.zarr", model_only=True)
    shutil.rmtree(data.path)
    assert sorted(member.name for member in path.iterdir()) == ["model", "zarr.json"]
    assert "data.zarr" not in (path / "zarr.json").read_text()
    assert not hasattr(sd.load(path), "embedding_")
    np.testing.assert_array_equal(sd.load(path).transform(X), gtm.embedding_)


def test_a_map_of_a_plain_file_keeps_its_dataset_and_fingerprint(tmp_path):
    smiles = made_up_smiles(90)
    (file := tmp_path / "m.smi").write_text("".join(f"{s} m{n}\n" for n, s in enumerate(smiles)))
    sd.GTM().fit(file).save(tmp_path / "first.zarr")
    sd.load(tmp_path / "first.zarr").save(tmp_path / "second.zarr")
    shutil.rmtree(tmp_path / "first.zarr")
    gtm = sd.load(tmp_path / "second.zarr")
    assert list(gtm.annotations().smiles) == smiles
    np.testing.assert_array_equal(gtm.transform(smiles[5:9]), gtm.embedding_[5:9])
    with pytest.raises(sd.InputError, match="Morgan"):
        gtm.transform(sd.ingest(file, tmp_path / "other.zarr", fingerprint="rdkit"))


def test_large_embeddings_are_read_on_demand(tmp_path, monkeypatch):
    monkeypatch.setattr(maps, "MOST_EAGER_ROWS", 1000)
    data = sd.ingest(families(140_000, 20)[0], tmp_path / "data.zarr")
    gtm = sd.GTM(grid_size=5, tol=1e-3).fit(data)
    expected, computed = gtm.transform(data), gtm.embedding_
    gtm.save(tmp_path / "map.zarr")
    for embedding in (computed, sd.load(tmp_path / "map.zarr").embedding_):
        assert isinstance(embedding, maps.LazyEmbedding)
        for index in (
            np.s_[:],
            -1,
            np.s_[65_000:66_000, 1],
            [139_999, 3, 3],
            np.s_[::-9000],
            np.s_[5:5],
        ):
            np.testing.assert_array_equal(embedding[index], expected[index])


def test_saving_replaces_only_when_asked(data, tmp_path):
    sd.GTM().fit(data).save(path := tmp_path / "map.zarr")
    line = sd.GTM(1).fit(data)
    with pytest.raises(sd.StoreError, match="overwrite"):
        line.save(path)
    with pytest.raises(sd.StoreError, match="overlaps"):
        line.save(data.path, overwrite=True)
    line.save(path, overwrite=True)
    sd.load(path).save(path, overwrite=True)
    np.testing.assert_array_equal(sd.load(path).embedding_, line.embedding_)


def test_a_swap_cut_between_its_renames_is_finished(data, tmp_path, monkeypatch):
    sd.GTM().fit(data).save(path := tmp_path / "map.zarr")
    replace = maps.paths.os.replace

    def die_at_the_swap(source, target):
        if target == str(path):
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("os.replace", die_at_the_swap)
        sd.GTM(1).fit(data).save(path, overwrite=True)
    with pytest.raises(sd.StoreError, match="exists"):
        sd.GTM(3).fit(data).save(path)
    assert sd.load(path).embedding_.shape == (200, 1)


@pytest.mark.parametrize("member", ["embedding/c/0/0", "model/origin/c/0", "ids/c/0"])
def test_a_missing_chunk_is_named(data, tmp_path, member):
    sd.GTM().fit(data).save(path := tmp_path / "map.zarr")
    (path / member).unlink()
    with pytest.raises(sd.StoreError, match=f"{member} is missing"):
        sd.load(path).save(tmp_path / "copy.zarr")


def test_a_newer_format_is_refused(data, tmp_path):
    sd.GTM().fit(data).save(path := tmp_path / "map.zarr")
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["salsa_dr"]["format_version"] += 1
    (path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(sd.StoreError, match="Upgrade"):
        sd.load(path)


def test_from_s3_to_s3(bucket, data, tmp_path):
    sd.ingest(data.path, "s3://bucket/data.zarr")
    sd.GTM(1).fit(data).save("s3://bucket/maps/map.zarr")
    run(
        "fit",
        "gtm",
        "s3://bucket/data.zarr",
        "-o",
        "s3://bucket/maps/map.zarr",
        "--overwrite",
        ranks=2,
    )
    line = "transform s3://bucket/maps/map.zarr s3://bucket/data.zarr -o s3://bucket/xy.parquet"
    assert CliRunner().invoke(cli, line).exit_code == 0
    sd.GTM().fit(data).save(tmp_path / "local.zarr")
    bucket.invalidate_cache()
    bucket.get("bucket/maps/map.zarr", str(tmp_path / "fetched.zarr"), recursive=True)
    assert store_bytes(tmp_path / "fetched.zarr") == store_bytes(tmp_path / "local.zarr")
    gtm = sd.load("s3://bucket/maps/map.zarr")
    assert gtm.annotations().path == "s3://bucket/data.zarr"
    np.testing.assert_array_equal(
        pd.read_parquet("s3://bucket/xy.parquet")[["x", "y"]], gtm.embedding_
    )
    assert not [name for name in bucket.find("bucket") if "partial" in name]
