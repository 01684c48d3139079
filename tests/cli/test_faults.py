"""Kills, signals, full disks, damage and rivals, with real processes."""

import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import click
import pytest
from cli.launching import Job, salsa
from click.testing import CliRunner
from support import COMMAND, command_line, made_up_smiles, run, store_bytes

import salsa_dr as sd
from salsa_dr.cli.running import computing
from salsa_dr.storage.stores import store_kind

FIT = ("--grid-size", 10, "--basis-size", 4, "--tol", 1e-4)
CHECKPOINT = "map.zarr.partial/run-*/scratch/checkpoint.npz"
ENDLESS = ("--tol", 0, "--max-iter", 10**6)


def wait_for(path, alive):
    deadline = time.monotonic() + 120
    while not any(Path().glob(path)) and alive():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture(scope="module")
def fitted(numbers, tmp_path_factory):
    """The bytes of an unbroken fit."""
    salsa("fit", "gtm", numbers, *FIT, "-o", path := tmp_path_factory.mktemp("fitted") / "map.zarr")
    return store_bytes(path)


@pytest.fixture(params=["ingest", "fit", "transform"])
def old_and_new(request, numbers):
    """Two commands that write the same kind of output, and that output's name."""
    if request.param == "ingest":
        Path("old.smi").write_text("CCO a\nCCN b\n")
        Path("new.smi").write_text(
            "".join(f"{s} m{n}\n" for n, s in enumerate(made_up_smiles(9000)))
        )
        return ["ingest", "old.smi"], ["ingest", "new.smi"], "out.zarr"
    if request.param == "fit":
        return ["fit", "gtm", numbers, "--grid-size", 3], ["fit", "gtm", numbers, *FIT], "out.zarr"
    sd.GTM(grid_size=40).fit(sd.open_dataset(numbers).sample(300)).save("map.zarr")
    return (
        ["transform", "map.zarr", numbers],
        ["transform", "map.zarr", numbers, "--details"],
        "out.csv",
    )


def test_twenty_kills_damage_nothing_and_the_rerun_gives_the_same_bits(old_and_new):
    old, new, output = old_and_new
    partial, new = f"{output}.partial", [*new, "-o", output]
    salsa(*new)
    whole = store_bytes(output)
    salsa(*old, "-o", output, "--overwrite")
    older = store_bytes(output)

    def shell(line):
        subprocess.run(line, shell=True, check=True)

    def kill(change, swapping=False):
        options = "--overwrite", "--workers", 1 + change % 3
        Job(*new, *options, save_seconds=0, kill=(change, swapping)).finish(-signal.SIGKILL)
        for built in Path(partial).glob("run-*/output"):
            if output.endswith("zarr") and store_kind(built):
                assert store_bytes(built) == whole
        return store_bytes(output if Path(output).exists() else f"{partial}/old")

    for change in (1, 2, 3, 4, 5, 7, 4, 5, 6, 3, 5, 6):  # each run goes on from the one before
        assert kill(change) == older
    (scratch,) = Path(partial).glob("run-*/scratch")
    assert any(scratch.glob("*/parts/*" if new[0] == "ingest" else "*.npz"))

    assert kill(1, swapping=True) == older
    shell(f"mkdir before && cp -r {output} {partial} before")
    outcomes = []
    for change in range(2, 9):
        assert kill(change, swapping=True) in (older, whole)
        assert "exists" in salsa(*new, status=2).stderr  # but first it finishes a swap
        outcomes.append([older, whole].index(store_bytes(output)))
        shell(f"rm -rf {output} {partial} && cp -r before/* .")
    assert outcomes == [0, 0, 1, 1, 1, 1, 1]

    salsa(*new, "--overwrite")
    assert store_bytes(output) == whole
    assert not Path(partial).exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_saves_and_the_same_command_resumes(numbers, fitted, number):
    fit = "fit", "gtm", numbers, *FIT, "-o", "map.zarr"
    job = Job(*fit, save_seconds=1e9, stop=(3, number))
    assert f"Stopped by {number.name}" in job.finish(128 + number).stderr
    assert next(Path().glob(CHECKPOINT)).stat().st_size > 4000
    assert "unfinished" in salsa("info", "map.zarr", status=2).stderr
    assert "Resuming" in salsa(*fit).stderr
    assert store_bytes("map.zarr") == fitted


def test_a_signal_that_comes_during_a_finaliser_is_not_lost():
    class Unlucky:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    @click.command()
    @computing
    def command():
        Unlucky()
        time.sleep(60)

    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)}
    try:
        assert CliRunner().invoke(click.command()(computing(lambda: None))).exit_code == 0
        assert {number: signal.getsignal(number) for number in handlers} == handlers
        assert CliRunner().invoke(command).exit_code == 143
    finally:
        for pair in handlers.items():
            signal.signal(*pair)


def test_a_checkpoint_of_other_parameters_is_not_mixed_in(numbers, fitted, request):
    job = Job("fit", "gtm", numbers, "--grid-size", 9, *ENDLESS, "-o", "map.zarr", save_seconds=0)
    request.addfinalizer(job.kill)
    wait_for(CHECKPOINT, job.process.is_alive)
    assert (
        "Another job is writing" in salsa("fit", "gtm", numbers, "-o", "map.zarr", status=2).stderr
    )
    assert job.process.is_alive()
    job.process.terminate()
    job.finish(143)
    assert "other data or parameters" in salsa("fit", "gtm", numbers, *FIT, "-o", "map.zarr").stderr
    assert store_bytes("map.zarr") == fitted


def test_sigterm_ends_every_mpi_rank_after_saving(numbers):
    line = command_line("fit", "gtm", numbers, *ENDLESS, "-o", "map.zarr", ranks=3)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as job:
        try:
            # A pass is reported just before its state is kept, so the first proves nothing.
            next(line for line in job.stderr if re.search(r"(?<!: [01]) passes", line))
        finally:
            job.terminate()
        assert job.communicate(timeout=60)[1].count("Stopped by SIGTERM") == 1
    assert job.returncode == 143
    assert next(Path().glob(CHECKPOINT)).stat().st_size > 10_000


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_a_bad_chunk_is_named(numbers, fault, ranks):
    chunk = shutil.copytree(numbers, Path("data.zarr")) / "features/c/20/0"
    content = chunk.read_bytes()
    chunk.unlink()
    if fault == "damaged":
        chunk.write_bytes(content[:99] + bytes([content[99] ^ 1]) + content[100:])
    arguments = "fit", "gtm", "data.zarr", "-o", "map.zarr"
    done = run(*arguments, ranks=ranks, status=2) if ranks else salsa(*arguments, status=2)
    assert f"{chunk} is {fault}" in done.stderr


def test_a_full_disk_is_named_and_the_older_map_survives(numbers):
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        pytest.skip("a small disk needs a private mount namespace")
    sd.GTM().fit(sd.open_dataset(numbers).sample(99)).save("older.zarr")
    script = """
        mkdir disk && mount -t tmpfs -o size=1m none disk && cp -r older.zarr disk/map.zarr
        "$0" fit gtm "$1" --grid-size 4 -o disk/map.zarr --overwrite; echo status $?
        cp -r disk/map.zarr after.zarr
    """
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, COMMAND, numbers], capture_output=True, text=True
    )
    assert done.stdout == "status 1\n"
    assert "No space left" in done.stderr
    assert "Traceback" not in done.stderr
    assert store_bytes("after.zarr") == store_bytes("older.zarr")
