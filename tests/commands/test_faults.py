"""Kills, signals, full disks, damage and rivals, with real processes."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from commands.launching import Job, salsa
from support import COMMAND, command_line, made_up_smiles, run, store_bytes

import salsa_dr as sd
from salsa_dr.storage.stores import store_kind

FIT = ("--grid-size", 10, "--basis-size", 4, "--tol", 1e-4)
ENDLESS = ("--tol", 0, "--max-iter", 10**6)


def wait_for(path, alive=lambda: True):
    deadline = time.monotonic() + 120
    while not Path(path).exists() and alive():
        assert time.monotonic() < deadline
        time.sleep(0.002)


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
    salsa(*old, "-o", f"old-{output}")
    job = Job(*new, "-o", output)
    wait_for(f"{output}.partial/identity", job.process.is_alive)
    began = time.monotonic()
    job.finish()
    duration, whole, older = (
        time.monotonic() - began,
        store_bytes(output),
        store_bytes(f"old-{output}"),
    )

    rng, kills, resumed, finished = random.Random(0), 0, False, True
    while kills < 20:
        if finished:
            subprocess.run(["rm", "-rf", output, f"{output}.partial"], check=True)
            subprocess.run(["cp", "-r", f"old-{output}", output], check=True)
        job = Job(*new, "-o", output, "--overwrite", "--workers", 1 + kills % 3, save_seconds=0.02)
        wait_for(f"{output}.partial/identity", job.process.is_alive)
        job.process.join(rng.uniform(0.02, 0.8) * duration)
        with suppress(ProcessLookupError):
            os.killpg(job.process.pid, signal.SIGKILL)
        finished = job.finish(None).process.exitcode != -signal.SIGKILL
        assert job.process.exitcode in (0, -signal.SIGKILL), job.stderr
        kills += not finished
        resumed |= any(Path(f"{output}.partial/scratch").glob("*.npz"))
        swapping = not Path(output).exists()  # killed between the two renames
        found = store_bytes(f"{output}.partial/old" if swapping else output)
        assert found == whole if finished else found in (older, whole)
        if output.endswith("zarr") and store_kind(f"{output}.partial/output"):
            assert store_bytes(f"{output}.partial/output") == whole

    salsa(*new, "-o", output, "--overwrite")
    assert resumed
    assert store_bytes(output) == whole
    assert not Path(f"{output}.partial").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_saves_and_the_same_command_resumes(numbers, number):
    slow = ("fit", "gtm", numbers, *FIT, "--cooling", "exponential", "--cooling-rate", 0.98)
    job = Job(*slow, "-o", "map.zarr", save_seconds=1e9)
    wait_for(saved := Path("map.zarr.partial/scratch/checkpoint.npz"))
    empty = saved.stat().st_size
    job.wait_for_passes()
    os.kill(job.process.pid, number)
    assert f"Stopped by {number.name}" in job.finish(128 + number).stderr
    assert saved.stat().st_size > empty + 2000
    assert "unfinished" in salsa("info", "map.zarr", status=2).stderr
    assert "Resuming" in salsa(*slow, "-o", "map.zarr").stderr
    salsa(*slow, "-o", "unbroken.zarr")
    assert store_bytes("map.zarr") == store_bytes("unbroken.zarr")


def test_a_checkpoint_of_other_parameters_is_not_mixed_in(numbers):
    job = Job("fit", "gtm", numbers, "--grid-size", 9, *ENDLESS, "-o", "map.zarr")
    wait_for("map.zarr.partial/scratch/checkpoint.npz")
    assert (
        "Another job is writing" in salsa("fit", "gtm", numbers, "-o", "map.zarr", status=2).stderr
    )
    assert job.process.is_alive()
    job.process.terminate()
    job.finish(143)
    assert "other data or parameters" in salsa("fit", "gtm", numbers, *FIT, "-o", "map.zarr").stderr
    salsa("fit", "gtm", numbers, *FIT, "-o", "fresh.zarr")
    assert store_bytes("map.zarr") == store_bytes("fresh.zarr")


def test_sigterm_ends_every_mpi_rank_after_saving(numbers):
    line = command_line("fit", "gtm", numbers, *ENDLESS, "-o", "map.zarr", ranks=3)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as job:
        next(line for line in job.stderr if line.startswith("Annealing"))
        job.terminate()
        assert job.communicate(timeout=60)[1].count("Stopped by SIGTERM") == 1
    assert job.returncode == 143
    assert Path("map.zarr.partial/scratch/checkpoint.npz").stat().st_size > 10_000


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
