"""No output destroys an input, replaces a file unasked, or mixes two jobs' work."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray
from click.testing import CliRunner
from support import clusters, made_up_smiles, store_bytes

import salsa_dr as sd
from salsa_dr.cli.main import cli
from salsa_dr.storage import locks, paths
from salsa_dr.storage.outputs import FILE
from salsa_dr.storage.staging import staged

X = clusters(60, 4)[0]
TABLE = pd.DataFrame(X, columns=[*"abcd"]).assign(id=[f"r{n}" for n in range(60)])


def salsa(line):
    return CliRunner().invoke(cli, line)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    for name in ("a.csv", "parts/a.csv", "out.csv.rejected.csv", "out.zarr.rejected.csv"):
        TABLE.to_csv(name, index=False)
    os.symlink("a.csv", "link.csv")
    sd.PCA().fit(sd.ingest("a.csv", "data.zarr")).save("map.zarr")


@pytest.mark.parametrize(
    "line",
    [
        "transform map.zarr out.csv.rejected.csv -o out.csv",
        "neighbors out.csv.rejected.csv -o out.csv",
        "geodesics out.zarr.rejected.csv -o out.zarr",
        "transform map.zarr link.csv -o a.csv",
        "transform map.zarr parts -o parts/a.csv",
        "select map.zarr 'parts/*.csv' -o parts/a.csv",
        "select map.zarr --near a.csv -o a.csv",
        "select map.zarr --annotate a.csv -o a.csv",
        "select map.zarr --diverse 3 -o data.zarr",
        "compare map.zarr a.csv -o new.csv -o new.csv",
        "plot map.zarr -o map.zarr/map.png",
        "ingest data.zarr -o data.zarr",
        "search a.csv data.zarr --save data.zarr",
    ],
)
def test_no_output_or_side_file_replaces_an_input(line):
    before = store_bytes(".")
    done = salsa(f"{line} --overwrite")
    assert (done.exit_code, "overlaps" in done.stderr) == (2, True)
    assert store_bytes(".") == before


def test_a_side_file_is_replaced_only_when_asked_and_a_stale_one_goes():
    assert "out.csv.rejected.csv exists" in salsa("transform map.zarr a.csv -o out.csv").stderr
    assert salsa("transform map.zarr a.csv -o out.csv --overwrite").exit_code == 0
    assert not Path("out.csv.rejected.csv").exists()


def test_rejections_are_published_with_their_table():
    Path("m.smi").write_text("\n".join([*made_up_smiles(12), "C1CC"]))
    assert salsa("neighbors m.smi -k 2 -o near.csv").exit_code == 0
    assert pd.read_csv("near.csv.rejected.csv")["smiles"].tolist() == ["C1CC"]


@pytest.mark.parametrize("ending", ["png", "svg", "pdf", "jpg", "html"])
def test_plot_redraws_only_what_it_drew(ending):
    (picture := Path(f"map.{ending}")).write_text("a thesis figure")
    assert "exists" in salsa(f"plot map.zarr -o {picture}").stderr
    assert picture.read_text() == "a thesis figure"
    assert salsa(f"plot map.zarr -o {picture} --overwrite").exit_code == 0
    assert salsa(f"plot map.zarr -o {picture}").exit_code == 0


def test_a_picture_in_a_place_that_cannot_be_written():
    assert "Cannot write a.csv/map.png" in salsa("plot map.zarr -o a.csv/map.png").stderr


def test_a_writer_on_another_machine_is_respected_while_it_lives(monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(locks, "_SILENT_BEATS", 2000)
    with staged("new.txt", 1, kind="file") as stage:
        monkeypatch.setattr("socket.gethostname", lambda: "another")
        with pytest.raises(sd.StoreError, match="Another job"), staged("new.txt", 2, kind="file"):
            pass
        Path(stage.path).write_text("first")
    assert Path("new.txt").read_text() == "first"


def test_work_that_a_stalled_job_may_have_touched_is_never_published(monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 5)
    monkeypatch.setattr(locks, "_SILENT_BEATS", 0)
    stalled, rival = staged("new.txt", 1, kind="file"), staged("new.txt", 2, kind="file")
    late = stalled.__enter__()
    Path(rival.__enter__().path).write_text("the rival's")
    with pytest.raises(FileNotFoundError) as lost:
        Path(late.path).write_text("the stalled job's")
    for job, ending in ((stalled, (lost.type, lost.value, lost.tb)), (rival, [None] * 3)):
        with pytest.raises(sd.StoreError, match="discarded"):
            job.__exit__(*ending)
    assert not Path("new.txt").exists()
    with staged("new.txt", 2, kind="file") as stage:
        assert not Path(stage.path).exists()
        Path(stage.path).write_text("again")


def test_every_file_is_on_the_disk_before_the_old_store_moves(monkeypatch):
    flushed, rename = set(), os.rename
    at_the_swap = set()

    def swap(source, target):
        at_the_swap.update(flushed)
        rename(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "rename", swap)
    sd.ingest(2 * X, "data.zarr", overwrite=True)
    assert {one.stat().st_ino for one in Path("data.zarr").rglob("*")} <= at_the_swap
    assert Path().stat().st_ino in flushed


def test_resumed_work_that_a_crash_damaged_does_not_replace_a_whole_store():
    def cut_short():
        with staged("data.zarr", 1, overwrite=True) as stage:
            sd.ingest(2 * X, stage.path)
            Path(stage.path, "features/c/0/0").write_bytes(b"")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cut_short()
    with pytest.raises(sd.StoreError, match="damaged"), staged("data.zarr", 1, overwrite=True):
        pass
    np.testing.assert_array_equal(sd.open_dataset("data.zarr"), X)


def test_xarray_opens_a_map_and_a_dataset():
    data = xarray.open_zarr("data.zarr", consolidated=False)
    np.testing.assert_array_equal(data["features"], X)
    placed = xarray.open_zarr("map.zarr", consolidated=False)
    np.testing.assert_allclose(placed["embedding"], sd.load("map.zarr").embedding_)
    assert placed["ids"].isel(row=3).values == "r3"


def test_what_a_worker_of_an_earlier_run_writes_late_changes_nothing(tmp_path):
    output = tmp_path / "result.csv"
    with pytest.raises(KeyboardInterrupt), staged(output, "same", kind=FILE) as earlier:  # noqa: PT012
        paths.write_bytes(f"{earlier.scratch}/part", b"resumed")
        raise KeyboardInterrupt

    with staged(output, "same", kind=FILE) as stage:
        paths.write_bytes(f"{earlier.scratch}/part", b"late")
        paths.write_bytes(stage.path, paths.read_bytes(f"{stage.scratch}/part"))
        paths.write_bytes(earlier.path, b"late")
    assert output.read_bytes() == b"resumed"

    paths.write_bytes(earlier.path, b"later still")
    with staged(output, "same", overwrite=True, kind=FILE) as stage:
        assert not paths.exists(stage.path)
        paths.write_bytes(stage.path, b"anew")
    assert [path.read_bytes() for path in tmp_path.glob("result.*")] == [b"anew"]
