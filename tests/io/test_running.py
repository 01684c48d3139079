"""The command on each engine, killed, and on S3."""

import gzip
import json
import random
import signal
import subprocess
import sys

import numpy as np
import pytest
from support import run

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.storage.rows import MemorySource

# Small chunks and blocks. The run signals itself when it has saved so many work files.
HURRIED = """
import itertools, os, sys
from salsa_dr.storage import chunks
chunks.CHUNK_ROWS = 256
from salsa_dr.io.readers import blocks
blocks.BLOCK_BYTES = 4096
from salsa_dr.storage import bundles
bundles.MOST_HELD_BYTES = 0
number, after, save = int(sys.argv.pop(1)), int(sys.argv.pop(1)), bundles.Bundles.save
count = itertools.count(1)
def saving(*arguments, **options):
    save(*arguments, **options)
    if next(count) == after:
        os.kill(os.getpid(), number)
bundles.Bundles.save = saving
from salsa_dr.cli.main import main
main()
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, choose = tmp_path_factory.mktemp("files"), random.Random(0).choices
    for part in range(3):
        chains = ("".join(choose(["C", "CC", "CO", "N", "C(=O)"], k=6)) for _ in range(1100))
        ends = choose(["", ".Cl", "1"], [20, 2, 1], k=1100)
        lines = [f"{part}-{n},{chain}{ends[n]},{n / 8}\n" for n, chain in enumerate(chains)]
        text = "id,smiles,y\n" + "".join(lines)
        (folder / f"{part}.csv.gz").write_bytes(gzip.compress(text.encode()))
    return folder


@pytest.fixture(scope="module")
def expected(files, tmp_path_factory):
    with sd.using("threads", workers=1):
        return sd.ingest(files, tmp_path_factory.mktemp("expected") / "data.zarr")


def contents(store):
    files = [file for file in store.rglob("*") if file.is_file() and file != store / "zarr.json"]
    return {file.relative_to(store): file.read_bytes() for file in files}


@pytest.mark.parametrize(
    ("options", "ranks"),
    [(["--workers", 3], None), (["--backend", "dask", "--workers", 2], None), ([], 3)],
    ids=["threads", "dask", "mpi"],
)
def test_every_engine_writes_the_same(files, expected, tmp_path, options, ranks):
    done = run("ingest", files, "-o", tmp_path / "a.zarr", "--json", *options, ranks=ranks)
    assert json.loads(done.stdout) == expected.summary
    assert sd.open_dataset(tmp_path / "a.zarr").identity == expected.identity


def test_the_command_reports_counts_and_mistakes(files, expected, tmp_path):
    done = run("ingest", files / "0.csv.gz", "-o", tmp_path / "a.zarr", "--n-bits", 64)
    rejected = expected.summary["files"][0]["rejected"]
    assert f"Read 1,100 records = {1100 - rejected:,} kept + {rejected} rejected." in done.stdout
    assert "64-bit Morgan" in done.stdout
    failed = run("ingest", files, "-o", tmp_path / "b.zarr", "--id-column", "nope", status=2)
    assert "no 'nope'" in failed.stderr
    assert "Traceback" not in failed.stderr


def test_a_killed_run_resumes_to_the_same_bits(files, tmp_path):
    def status(name, workers, number=0, after=0):
        options = "-o", tmp_path / name, "--workers", workers
        line = [sys.executable, "-c", HURRIED, int(number), after, "ingest", files, *options]
        return subprocess.run([*map(str, line)], capture_output=True, timeout=300).returncode

    assert status("whole.zarr", 1) == 0
    for workers, number, after in ((1, signal.SIGKILL, 5), (2, signal.SIGTERM, 5)):
        assert status("a.zarr", workers, number, after) in (-number, 128 + number)
        with pytest.raises(sd.StoreError, match="unfinished"):
            sd.open_dataset(tmp_path / "a.zarr")
    parts = sorted(tmp_path.glob("a.zarr.partial/run-*/scratch/*/parts/*[0-9]"))
    assert len(parts) >= 10
    parts[0].write_bytes(parts[0].read_bytes()[:100])  # as a crash of the machine may leave it
    assert status("a.zarr", 3) == 0
    assert contents(tmp_path / "a.zarr") == contents(tmp_path / "whole.zarr")


def interrupt_after(count):
    def listener(task):
        if task.done >= count:
            raise KeyboardInterrupt

    return progress.listening(listener)


class Counting(MemorySource):
    identity = "fixed"

    def part(self, start, stop):
        self.starts.append(start)
        return super().part(start, stop)


def test_an_interrupted_run_repeats_no_work(tmp_path):
    values = np.random.default_rng(0).normal(size=(3000, 1000))
    source = Counting(values)
    source.starts = []
    with interrupt_after(1), pytest.raises(KeyboardInterrupt):
        sd.ingest(source, tmp_path / "a.zarr")
    np.testing.assert_array_equal(sd.ingest(source, tmp_path / "a.zarr"), values)
    assert len(source.starts) == len(set(source.starts)) > 2


def test_unfinished_work_on_other_options_is_never_mixed_in(files, tmp_path):
    with interrupt_after(600), pytest.raises(KeyboardInterrupt):
        sd.ingest(files / "0.csv.gz", tmp_path / "a.zarr", morgan_radius=1)
    data = sd.ingest(files / "0.csv.gz", tmp_path / "a.zarr")
    np.testing.assert_array_equal(data, sd.Fingerprints().transform(list(data.smiles)))


def test_input_and_output_on_s3_with_a_resume(files, expected, bucket):
    for file in files.iterdir():
        bucket.put_file(str(file), f"bucket/in/{file.name}")
    with interrupt_after(1500), pytest.raises(KeyboardInterrupt):
        sd.ingest("s3://bucket/in/*.csv.gz", "s3://bucket/data.zarr")
    data = sd.ingest("s3://bucket/in/*.csv.gz", "s3://bucket/data.zarr")
    assert (data.identity, list(data.ids)) == (expected.identity, list(expected.ids))
    np.testing.assert_array_equal(data, expected)
    assert data.origin(len(data) - 1)[0] == "s3://bucket/in/2.csv.gz"
