"""Jobs across three hosts, and faults between them. `pytest --all-hosts` runs the whole set."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from cli.launching import salsa
from execution.jobs.slurm import NODES
from support import COMMAND, EVERY_WORKER, MPIEXEC, clusters, made_up_smiles, store_bytes

ACROSS = {"system": "slurm", "queue": "all", "nodes": 3, "cores": 1, "memory": "4GB", "time": "30m"}
ENGINES = {
    "mpich": {"backend": "mpi", "launcher": MPIEXEC},
    "open-mpi": {
        "backend": "mpi",
        "launcher": "mpiexec.openmpi --allow-run-as-root",
        "setup": ["export MPI4PY_LIBMPI=libmpi.so.40"],
    },
    "dask": {
        "backend": "dask",
        "directives": ["--exclusive"],
        "nodes": 2,  # and the driver has the third
        "setup": [
            f"export DASK_DISTRIBUTED__COMM__TIMEOUTS__{one}=11s" for one in ("TCP", "CONNECT")
        ],
    },
}
COMMANDS = {
    "ingest": ("ingest", "parts", "--fingerprint=maccs"),
    "atlas": ("fit", "atlas", "rows.npy", "--tile-rows=256"),
    "mds": ("fit", "mds", "rows.npy"),
    "geodesics": ("geodesics", "rows.npy"),
    "transform": ("transform", "gtm.zarr", "rows.npy"),
    "gtm": ("fit", "gtm", "rows.npy", "--tol=0", "--cooling=none", "--max-iter=14"),
}
# An interpreter under which every pass uses every host, and the command waits for all its workers.
# While the file "hold" exists, a fit stands still after four passes.
INTERPRETER = f"""#!{sys.executable}
import os, socket, sys, time
from pathlib import Path
Path("hosts", socket.gethostname()).touch()
if sys.argv[3] != "salsa_dr":
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
sys.path.insert(0, {str(Path(EVERY_WORKER).parent)!r})
from every_worker import main, spread_everything
from salsa_dr import progress
from salsa_dr.storage import checkpoints

def holding(task, *arguments, advance=progress.Task.advance, **options):
    advance(task, *arguments, **options)
    while (task.unit, task.done) == ("passes", 4) and Path("hold").exists():
        Path("held").touch()
        time.sleep(0.05)

def n_joined():
    return sum("Registered" in log.read_text() for log in Path("logs").glob("*worker*.log"))

while "dask" in sys.argv and n_joined() < 2:
    time.sleep(0.1)
progress.Task.advance = holding
checkpoints.SAVE_SECONDS = 0
spread_everything()
del sys.argv[1:4]
main()
"""
whole_set = pytest.mark.all_hosts


@pytest.fixture
def job(slurm, configure, program, until):
    """Make the inputs, and return what submits a command across the hosts."""
    np.save("rows.npy", clusters(2400)[0])
    for folder in ("hosts", "parts"):
        Path(folder).mkdir()
    smiles = made_up_smiles(12_000)
    for number in range(12):
        Path(f"parts/{number}.smi").write_text("\n".join([*smiles[number::12], "C1 broken"]))
    python = program(text=INTERPRETER)

    def submit(engine, command, *options):
        config = configure(**ACROSS | ENGINES[engine], python=python)
        return slurm.submit(config, *options, "--", *COMMANDS[command], "-o", "out.zarr")

    return submit


@pytest.fixture
def held(job, until):
    """Return what starts a fit, and leaves it standing in the middle."""

    def start(engine):
        Path("hold").touch()
        number, log, _ = job(engine, "gtm")
        until(Path("held").exists)
        return number, log

    return start


def assert_same_as_on_threads(command):
    salsa(*COMMANDS[command], "-o", "here.zarr")
    assert store_bytes("out.zarr") == store_bytes("here.zarr")


def finish(slurm, until, number, log):
    Path("hold").unlink(missing_ok=True)
    until(lambda: "ended with status" in log.read_text() or slurm.state(number) == "PENDING")
    assert "ended with status 0" in log.read_text(), log.read_text()


SHORT_SET = {("mpich", "atlas"), ("open-mpi", "ingest"), ("dask", "mds")}


@pytest.mark.parametrize(
    ("engine", "command"),
    [
        pytest.param(engine, command, marks=() if (engine, command) in SHORT_SET else whole_set)
        for engine in ENGINES
        for command in ("ingest", "atlas", "mds", "geodesics", "transform")
    ],
)
def test_the_same_bits_as_on_threads(job, engine, command):
    if command == "transform":
        salsa(*COMMANDS["gtm"], "-o", "gtm.zarr")
    job(engine, command, "--wait")
    assert sorted(path.name for path in Path("hosts").iterdir()) == NODES
    assert_same_as_on_threads(command)


@pytest.mark.parametrize("engine", [pytest.param(one, marks=whole_set) for one in ENGINES])
def test_a_distant_host_changes_nothing(slurm, job, engine):
    with slurm.delayed("node3", 0.05):
        began = time.monotonic()
        slurm.run("bash", "-c", "exec 3<>/dev/tcp/node3/6818")
        assert time.monotonic() - began > 0.1
        job(engine, "gtm", "--wait")
    assert_same_as_on_threads("gtm")


@pytest.mark.parametrize("engine", ["mpich", pytest.param("open-mpi", marks=whole_set)])
def test_ranks_wait_out_a_brief_cut(slurm, held, until, engine):
    number, log = held(engine)
    with slurm.cut_off("node3"):
        Path("hold").unlink()
        time.sleep(2)
        assert not Path("out.zarr").exists()
    finish(slurm, until, number, log)
    assert_same_as_on_threads("gtm")


@pytest.mark.parametrize(
    "fault", ["cut_off", *(pytest.param(one, marks=whole_set) for one in ("frozen", "powered_off"))]
)
def test_dask_goes_on_without_a_host(slurm, held, until, fault):
    number, log = held("dask")
    with getattr(slurm, fault)("node3"):
        Path("hold").unlink()
        until(Path("out.zarr").exists)
    finish(slurm, until, number, log)
    assert "A Dask worker was lost" in log.read_text()
    assert_same_as_on_threads("gtm")


@whole_set
def test_a_worker_that_wakes_in_the_middle_of_its_writing_changes_nothing(slurm, job, until):
    smiles = "\n".join(made_up_smiles(5000))
    for number in range(12, 24):
        Path(f"parts/{number}.smi").write_text(smiles)
    number, log, _ = job("dask", "ingest")
    until(lambda: len([*Path().glob("out.zarr.partial/run-*/scratch/*/parts/*")]) > 4)
    with slurm.frozen("node3"):
        assert not Path("out.zarr").exists()
        until(Path("out.zarr").exists)
    finish(slurm, until, number, log)
    until(lambda: not slurm.jobs())
    assert_same_as_on_threads("ingest")
    salsa(*COMMANDS["ingest"], "-o", "out.zarr", "--overwrite")
    assert not Path("out.zarr.partial").exists()


@whole_set
@pytest.mark.parametrize(
    ("engine", "node"), [("mpich", "node3"), ("open-mpi", "node3"), ("dask", "node1")]
)
def test_a_job_that_loses_a_vital_host_ends_and_then_resumes(slurm, job, held, until, engine, node):
    number, _ = held(engine)
    with slurm.powered_off(node):
        Path("hold").unlink()
        until(lambda: slurm.state(number) != "RUNNING")
        assert not Path("out.zarr").exists()
    slurm.run("scancel", "--user=root")
    until(slurm.is_idle)
    assert "Resuming" in job("mpich", "gtm", "--wait")[2]
    assert_same_as_on_threads("gtm")


def test_of_two_hosts_that_start_on_one_output_at_most_one_writes(slurm, job, program, until):
    Path("hold").touch()
    line = program(text=INTERPRETER), "-P", "-m", "salsa_dr", *COMMANDS["gtm"], "-o", "out.zarr"
    options = {"env": slurm.environment, "stderr": subprocess.PIPE, "text": True}
    rivals = [subprocess.Popen(slurm.line(*line, on=node), **options) for node in NODES[:2]]
    try:
        until(lambda: any(one.poll() is not None for one in rivals))
    finally:
        Path("hold").unlink()
    said = {one.wait(): one.communicate()[1] for one in rivals}
    assert sorted(said) == [0, 2]
    assert re.search(r"Another job is writing out\.zarr", said[2])
    assert_same_as_on_threads("gtm")
    assert '"gtm"' in slurm.run(COMMAND, "info", "out.zarr", "--json", on="node3").stdout
