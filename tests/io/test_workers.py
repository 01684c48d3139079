"""Workers read pieces of the input and write shares of the dataset, to the driver's bits."""

import gzip
import itertools
import shutil
import subprocess
import sys

import fsspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import MPIEXEC, made_up_smiles, store_bytes

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.chemistry import supervisor
from salsa_dr.io import dataset_writer, reuse
from salsa_dr.io.first_pass import FirstPass
from salsa_dr.io.readers import blocks, parquet
from salsa_dr.io.sources import FileInput
from salsa_dr.storage.chunks import CHUNK_ROWS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SMILES = ["C1C" if n % 37 == 5 else one for n, one in enumerate(made_up_smiles(400))]
LINES = [f"{one} m{n}\n" for n, one in enumerate(SMILES)]
IDS = [f"m{n}" for n, one in enumerate(SMILES) if one != "C1C"]
FRAME = pd.DataFrame({"id": [f"m{n}" for n in range(400)], "smiles": SMILES, "y": range(400)})
SMALL_BLOCKS = """
from salsa_dr.io.readers import blocks
blocks.BLOCK_BYTES = 256
from salsa_dr.cli.main import main
main()
"""


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    content = content if isinstance(content, bytes) else content.encode()
    path.write_bytes(gzip.compress(content, 0) if path.suffix == ".gz" else content)
    return path


def in_files(folder, count, ending):
    for number, lines in enumerate(np.array_split(LINES, count)):
        write(folder / "in" / f"{number}{ending}", "".join(lines))
    return folder / "in"


def as_sdf(folder):
    block = "\n\n\n  0  0  0  0  0  0  0  0  0  0999 V2000\nM  END\n"
    tags = (f"> <ID>\nm{n}\n\n> <SMILES>\n{one}\n\n" for n, one in enumerate(SMILES))
    text = "".join(f"{block}{one}$$$$\n" for one in tags)
    return write(folder / "a.sdf", text.replace("\n", "\r\n"))


def as_parquet(folder):
    FRAME.to_parquet(folder / "a.parquet", row_group_size=10)
    return folder / "a.parquet"


INPUTS = {
    "one file": lambda folder: write(folder / "a.smi", "".join(LINES)),
    "one stream": lambda folder: write(folder / "a.csv.gz", FRAME.to_csv(index=False)),
    "many streams": lambda folder: in_files(folder, 20, ".smi.gz"),
    "several files, each cut": lambda folder: in_files(folder, 7, ".smi"),
    "sdf": as_sdf,
    "parquet": as_parquet,
}


@pytest.fixture
def cut_finely(monkeypatch):
    """Return a function that makes blocks small, and returns the inputs that the driver reads."""

    def cut(size=128):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
        monkeypatch.setattr(parquet, "_FEWEST_ROWS", 20)
        monkeypatch.setattr(dataset_writer, "_FEWEST_CHUNKS", 1)
        by_driver, read = [], FirstPass._read_here
        monkeypatch.setattr(
            FirstPass, "_read_here", lambda own, some: by_driver.extend(some) or read(own, some)
        )
        return by_driver

    return cut


def assert_same(data, expected):
    assert (data.identity, data.summary) == (expected.identity, expected.summary)
    assert store_bytes(data.path) == store_bytes(expected.path)


@pytest.mark.parametrize("name", INPUTS)
def test_workers_read_what_the_driver_would(name, tmp_path, cut_finely):
    path = INPUTS[name](tmp_path)
    options = {"smiles_column": "SMILES"} if name == "sdf" else {}
    expected = sd.ingest(path, tmp_path / "expected.zarr", **options)
    by_driver = cut_finely(1024 if name == "sdf" else 128)
    with sd.using("threads", workers=3):
        data = sd.ingest(path, tmp_path / "a.zarr", **options)
    assert not by_driver
    assert list(data.ids) == IDS
    assert list(data.rejections.id) == [f"m{n}" for n in range(5, 400, 37)]
    assert_same(data, expected)


@pytest.mark.parametrize("name", ["one file", "one stream", "many streams"])
def test_dask_workers_read_the_same(name, tmp_path, cut_finely, dask_client):
    path = INPUTS[name](tmp_path)
    expected, by_driver = sd.ingest(path, tmp_path / "expected.zarr"), cut_finely(512)
    with sd.using(dask_client):
        assert_same(sd.ingest(path, tmp_path / "a.zarr"), expected)
    assert not by_driver


def test_mpi_ranks_read_the_same(tmp_path):
    files = [INPUTS[name](tmp_path) for name in ("one file", "one stream", "many streams")]
    expected = sd.ingest(files, tmp_path / "expected.zarr")
    command = [sys.executable, "-c", SMALL_BLOCKS, "ingest", *files, "-o", tmp_path / "a.zarr"]
    subprocess.run([MPIEXEC, "-n", "2", *command], check=True, timeout=300)
    assert_same(sd.open_dataset(tmp_path / "a.zarr"), expected)


@pytest.mark.parametrize("unseen", ["input", "output"])
def test_the_driver_stands_in_for_workers_that_cannot_see_the_files(
    unseen, tmp_path, cut_finely, dask_client, caplog
):
    path, out = INPUTS["one file"](tmp_path), tmp_path / "a.zarr"
    expected, by_driver = sd.ingest(path, tmp_path / "expected.zarr"), cut_finely(512)
    here = f"memory://{tmp_path.name}"  # which only this process has
    if unseen == "input":
        fsspec.filesystem("memory").put_file(path, path := f"{here}/a.smi")
    with sd.using(dask_client), caplog.at_level("INFO", "salsa_dr"):
        data = sd.ingest(path, f"{here}/a.zarr" if unseen == "output" else out)
    assert (data.identity, by_driver) == (expected.identity, [0])
    assert caplog.text.count("A worker cannot see") == 1


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_quoted_lines_that_look_like_records_stay_in_their_cell(name, tmp_path, cut_finely):
    notes = ["x"] * 400
    notes[300] = "see" + "".join(f"\nfake{n},CCO,{n},x,and" for n in range(60))
    path = write(tmp_path / name, FRAME.assign(note=notes).to_csv(index=False))
    by_driver = cut_finely()
    data = sd.ingest(path, tmp_path / "a.zarr")
    assert (list(data.ids), by_driver) == (IDS, [0])
    assert data.columns["note"][IDS.index("m300")] == notes[300]


def test_an_error_far_into_a_file_names_its_line(tmp_path, cut_finely):
    lines = FRAME.to_csv(index=False).split("\n")
    lines[349] = "m348,CCO"
    cut_finely()
    with pytest.raises(sd.InputError, match=r"a\.csv: line 350 has 2 cells"):
        sd.ingest(write(tmp_path / "a.csv", "\n".join(lines)), tmp_path / "a.zarr")
    assert not (tmp_path / "a.zarr.partial").exists()


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("aé\r\n", min_size=1, max_size=40), st.integers(1, 12))
def test_blocks_hold_whole_lines_from_wherever_they_are_read(tmp_path, text, size):
    path = str(write(tmp_path / "a.txt", text))
    whole = list(blocks.cut_text(path, None, size, blocks.LINE_END))
    assert [line for one in whole for line in one.splitlines(True)] == text.encode().splitlines(
        True
    )
    assert len(whole) == -(-len(text.encode()) // size)
    for first in range(len(whole)):
        assert list(blocks.cut_text(path, None, size, blocks.LINE_END, first)) == whole[first:]


N_KEYS = 3 * CHUNK_ROWS + 5000


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A table of 0/1 strings without ids, which of its records are whole, and their bits."""
    rng = np.random.default_rng(0)
    bits, whole = rng.integers(0, 2, (N_KEYS, 24), np.uint8), rng.random(N_KEYS) > 0.01
    whole[CHUNK_ROWS : CHUNK_ROWS + 4000] = False  # so that some parts have no rows
    strings = np.where(whole, (bits + ord("0")).view("S24").ravel().astype(str), "01")
    frame = pd.DataFrame({"keys": strings, "y": [*range(N_KEYS - 1), "0.5"]})
    path = write(tmp_path_factory.mktemp("keys") / "keys.csv", frame.to_csv(index=False))
    return path, whole, bits[whole]


@pytest.mark.parametrize("engine", ["threads", "dask"])
def test_shares_meet_wherever_rejections_shift_the_rows(
    engine, keys, tmp_path, cut_finely, request
):
    path, whole, bits = keys
    expected = sd.ingest(path, tmp_path / "expected.zarr")
    cut_finely(40_000)
    with sd.using(request.getfixturevalue("dask_client") if engine == "dask" else engine):
        data = sd.ingest(path, tmp_path / "a.zarr")
    np.testing.assert_array_equal(data, bits)
    np.testing.assert_array_equal(data.ids, np.flatnonzero(whole))
    np.testing.assert_array_equal(data.rejections.position, np.flatnonzero(~whole) + 1)
    assert data.columns["y"].type == "number"
    assert_same(data, expected)


def test_sparse_values_are_shared_out_apart_from_their_rows(tmp_path, cut_finely):
    rng = np.random.default_rng(0)
    parts = [sparse.random_array((9000, 40), density=0.5, rng=rng).toarray() for _ in range(5)]
    parts[0], parts[3] = parts[0] > 0, parts[3].astype(np.float32)
    for number, part in enumerate(parts):
        if number == 3:
            np.save(tmp_path / "3.npy", part)
        else:
            sparse.save_npz(tmp_path / f"{number}.npz", sparse.csr_array(part), compressed=False)
    expected = sd.ingest(tmp_path / "*.np?", tmp_path / "expected.zarr")
    cut_finely()
    data = sd.ingest(tmp_path / "*.np?", tmp_path / "a.zarr")
    assert data.form == "sparse"
    np.testing.assert_array_equal(data, np.vstack(parts))
    assert_same(data, expected)


def stopping(description, count):
    def listener(task):
        if task.description == description and task.done >= count:
            raise sd.SalsaError("stop")

    return progress.listening(listener)


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_run_stopped_while_writing_resumes(is_lost, keys, tmp_path, cut_finely, monkeypatch):
    expected = sd.ingest(keys[0], tmp_path / "expected.zarr")
    cut_finely(40_000)
    with sd.using("threads", workers=1), stopping("Writing", 1), pytest.raises(sd.SalsaError):
        sd.ingest(keys[0], tmp_path / "a.zarr")
    (parts,) = tmp_path.glob("a.zarr.partial/run-*/scratch/*/parts")
    assert not list(parts.glob("0.0-*"))  # it was removed once its rows were written
    if is_lost:
        shutil.rmtree(parts)
    else:
        monkeypatch.delattr(FileInput, "open")
    assert_same(sd.ingest(keys[0], tmp_path / "a.zarr"), expected)


@pytest.fixture
def fingerprinted(monkeypatch):
    made, make = [], supervisor.fingerprint
    monkeypatch.setattr(supervisor, "fingerprint", lambda *a: made.extend(a[0]) or make(*a))
    return made


@pytest.mark.parametrize("name", ["one file", "one stream", "many streams", "parquet"])
def test_a_run_stopped_while_reading_fingerprints_nothing_twice(
    name, tmp_path, cut_finely, fingerprinted
):
    path = INPUTS[name](tmp_path)
    cut_finely(256)
    with sd.using("threads", workers=1), stopping("Reading", 200), pytest.raises(sd.SalsaError):
        sd.ingest(path, tmp_path / "a.zarr")
    assert 200 <= len(fingerprinted) < 400
    with sd.using("threads", workers=4):
        assert list(sd.ingest(path, tmp_path / "a.zarr").ids) == IDS
    assert sorted(fingerprinted) == sorted(SMILES)


def test_workers_find_an_earlier_release_in_any_order(
    tmp_path, cut_finely, fingerprinted, monkeypatch, dask_client
):
    n_rows, kinds = 2 * CHUNK_ROWS + 100, ["C", "CC", "N", "O", "CO", "CN.Cl", "F"]
    lines = [f"{n}\t{one}\n" for n, one in zip(range(n_rows), itertools.cycle(kinds))]
    old = sd.ingest(write(tmp_path / "old", "".join(lines)), tmp_path / "old.zarr", n_bits=64)
    lines = np.random.default_rng(0).permutation(lines[7:]).tolist()
    new = write(tmp_path / "new.gz", "".join([*lines, "1\tCCS\n", "99999\tCCF\n"]))
    fingerprinted.clear()
    by_driver = cut_finely(20_000)
    monkeypatch.setattr(reuse, "_FEWEST_CHUNKS", 1)
    data = sd.ingest(new, tmp_path / "a.zarr", reuse=old)
    assert (fingerprinted, by_driver) == (["CCS", "CCF"], [])
    counts = {"reused": n_rows - 7, "added": 1, "changed": 1, "withdrawn": 6}
    assert data.summary["release"] == counts
    rows = np.asarray(data.ids[:-2], int)
    np.testing.assert_array_equal(np.asarray(data)[:-2], np.asarray(old)[rows])
    assert data.summary["changed"] == old.summary["changed"] - 1
    with sd.using(dask_client):
        assert_same(sd.ingest(new, tmp_path / "b.zarr", reuse=old), data)
