"""Folders and patterns: every data file is read, with the columns that its folders stand for."""

import gzip
import io
import os
import pickle
import sqlite3
import tarfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import salsa_dr as sd

X = np.random.default_rng(0).normal(size=(12, 3))
FRAME = pd.DataFrame(X, columns=[*"abc"]).assign(
    id=[f"r{n:02}" for n in range(12)],
    year=[2020, 2021, 2021] * 4,
    site=["a/b c", "50%=é", None, "x"] * 3,
)
KEYS = ["year", "site"]
WRITERS = {
    "pandas": lambda path: FRAME.to_parquet(path, partition_cols=KEYS, index=False),
    "polars": lambda path: pl.from_pandas(FRAME).write_parquet(path, partition_by=KEYS),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("pattern", ["", "year=*", "**/*.parquet"])
def test_partition_keys_are_kept_and_are_not_features(ingest, tmp_path, writer, pattern):
    WRITERS[writer](tmp_path / "table")
    data = ingest(tmp_path / "table" / pattern)
    expected = FRAME.set_index("id").loc[list(data.ids)]
    assert len(expected) == 12
    np.testing.assert_array_equal(data, expected[[*"abc"]])
    assert list(data.columns["year"]) == list(expected.year)
    assert list(data.columns["site"]) == list(expected.site.fillna(""))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_partition_key_is_a_feature_when_it_is_named(ingest, tmp_path, writer):
    WRITERS[writer](tmp_path / "table")
    data = ingest(tmp_path / "table", columns=["a", "year"])
    np.testing.assert_array_equal(data, FRAME.set_index("id").loc[list(data.ids), ["a", "year"]])


def test_an_empty_part_adds_no_rows(ingest, tmp_path):
    frame = dd.from_pandas(FRAME[["id", *"abc"]], npartitions=4)
    frame[frame.id.isin(["r03", "r04", "r05", "r06"])].to_parquet(tmp_path / "table")
    np.testing.assert_array_equal(ingest(tmp_path / "table"), X[3:7])


def test_hive_gives_its_parquet_files_no_ending(ingest, tmp_path):
    FRAME[[*"abc"]].to_parquet(tmp_path / "000000_0")
    np.testing.assert_array_equal(ingest(tmp_path / "000000_0"), X)


def write_rows(folder, *names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"id,a,b\n{name},{number}.5,2.5\n")
    return folder


def test_only_what_is_never_data_is_passed_over(ingest, tmp_path):
    data = ["_first.csv", "_more/a.csv", "b.csv", "readme_hits.csv"]
    others = ["_SUCCESS", ".ipynb_checkpoints/b.csv", "README.txt", "b.csv.md5", "~$b.xlsx"]
    folder = write_rows(tmp_path / "in", *data, *others)
    (folder / "z").symlink_to(write_rows(tmp_path / "elsewhere", "linked.csv"))
    sd.ingest(folder, folder / "earlier.zarr")
    for given in (folder, folder / "**/*.csv", folder / "**"):
        assert list(ingest(given).ids) == [*data, "linked.csv"]


@pytest.mark.parametrize("pattern", ["", "*/a.csv", "**/*.csv", "*"])
def test_an_unreadable_folder_is_an_error_that_names_it(ingest, tmp_path, monkeypatch, pattern):
    folder = write_rows(tmp_path / "in", "open/a.csv", "shut/a.csv")
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("shut"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(sd.InputError, match=r"Permission denied.*in/shut"):
        ingest(folder / pattern)
    assert len(ingest(folder / "o*/*.csv")) == 1


def test_a_broken_link_and_a_delta_table_are_errors(ingest, tmp_path):
    folder = write_rows(tmp_path / "in", "a.csv")
    (folder / "b.csv").symlink_to(tmp_path / "gone.csv")
    with pytest.raises(sd.InputError, match=r"b\.csv"):
        ingest(folder)
    with pytest.raises(sd.InputError, match="Delta Lake"):
        ingest(write_rows(tmp_path / "delta", "a.csv", "_delta_log/0.json"))


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def tar(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table rows (a)")
    content = connection.serialize()
    connection.close()
    return content


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pkl", lambda: pickle.dumps(X), "a Python pickle"),
        ("a.feather", lambda: written(FRAME.to_feather), "Arrow or Feather"),
        ("a.tar.gz", lambda: written(tar), "tar archive. Unpack"),
        ("a.db", database, "SQLite"),
        ("a.csv", lambda: gzip.compress(b"a,b\n1,2\n"), r"gzip. Give it the ending \.gz"),
        ("a.csv", lambda: written(FRAME.to_parquet), r"Give it the ending \.parquet"),
        ("a.raw", X.tobytes, "a binary file"),
        ("a.csv", lambda: "a,b\né,2\n".encode("cp1252"), "--encoding"),
    ],
)
def test_a_file_that_cannot_be_read_is_called_what_it_is(ingest, name, content, message):
    with pytest.raises(sd.InputError, match=message):
        ingest(content(), name)


def test_a_folder_on_s3_with_the_consoles_folder_marks(ingest, bucket):
    for name in ("in/", "in/k=1/", "in/_SUCCESS"):
        bucket.call_s3("put_object", Bucket="bucket", Key=name, Body=b"")
    for key in (1, 2):
        bucket.pipe(f"bucket/in/k={key}/part.parquet", written(FRAME[[*"abc"]].to_parquet))
    for given in ("s3://bucket/in", "s3://bucket/in/", "s3://bucket/*/k=*/*"):
        assert list(ingest(given).columns["k"]) == [1] * 12 + [2] * 12
