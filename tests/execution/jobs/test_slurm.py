"""Jobs on one node of a real Slurm."""

import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, MPIEXEC, run

import salsa_dr as sd

THREADS = {"system": "slurm", "backend": "threads", "cores": 1, "memory": "4GB", "time": "30m"}
MPI = THREADS | {"backend": "mpi", "cores": 2, "ranks_per_node": 2, "launcher": "srun --mpi=pmi2"}
DASK = THREADS | {"backend": "dask", "nodes": 2, "interface": "lo"}
INGEST = ("ingest", "few.smi", "-o", "few $(touch run).zarr")
# An interpreter under which the first two runs of a fit stand still after four passes each.
PAUSING = f"""#!{sys.executable}
import os, sys, time
from pathlib import Path
if sys.argv[3] != "salsa_dr":
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
from salsa_dr import progress
from salsa_dr.cli.main import main

passes, advance = [], progress.Task.advance

def pausing(task, *arguments, **options):
    advance(task, *arguments, **options)
    if task.unit == "passes":
        passes.append(task.done)
        if len(passes) == 5 and (pauses := len(list(Path().glob("paused-*")))) < 2:
            Path(f"paused-{{pauses}}").touch()
            while True:
                time.sleep(0.1)

progress.Task.advance = pausing
del sys.argv[1:4]
main()
"""


def text(log):
    return log.read_text() if log.exists() else ""


@pytest.mark.parametrize(
    ("keys", "engine"),
    [(MPI | {"launcher": MPIEXEC}, "mpi"), (DASK, "dask")],
    ids=["mpiexec", "dask"],
)
def test_a_fit_is_chained_behind_an_ingest(slurm, configure, until, keys, engine):
    Path("few.smi").write_text("".join(f"{'C' * n}{end}\n" for n in range(1, 20) for end in "ONS"))
    config = configure(**keys)
    fit = ("fit", "gtm", INGEST[-1], "--grid-size=4", "--basis-size=2", "--max-iter=20")
    first, _, _ = slurm.submit(config, "--", *INGEST, "--fingerprint=maccs")
    slurm.submit(config, "--after", first, "--wait", "--", *fit, "-o", "map.zarr")
    run(*fit, "-o", "here.zarr")
    np.testing.assert_array_equal(sd.load("map.zarr").embedding_, sd.load("here.zarr").embedding_)
    assert f'"engine": "{engine}"' in run("info", "map.zarr", "--json").stdout
    until(lambda: not slurm.jobs())
    assert not list(Path("logs").glob(".*"))


def test_a_failure_is_reported_and_drops_the_jobs_behind_it(slurm, configure, until):
    gate = "until [ -e go ]; do sleep 0.1; done"
    first, _, _ = slurm.submit(configure(**THREADS, setup=[gate, "false"]), "--", *INGEST)
    second, log, _ = slurm.submit(configure(**THREADS), "--after", first, "--", *INGEST)
    Path("go").touch()
    until(lambda: not slurm.jobs())
    assert (slurm.state(first), slurm.state(second)) == ("FAILED", "CANCELLED")
    assert not log.exists()


def test_variables_in_the_users_profile_neither_redirect_nor_hide_a_job(
    slurm, configure, program, monkeypatch
):
    profile = {"SBATCH_PARTITION": "absent", "SBATCH_OUTPUT": "x.log", "SQUEUE_PARTITION": "absent"}
    config = configure(**THREADS, queue="one", python=program(), setup="sleep 4")
    with monkeypatch.context() as patch:
        patch.setattr(slurm, "environment", slurm.environment | profile)
        assert "recorded" in slurm.submit(config, "--wait", "--", *INGEST)[2]


def test_a_command_typed_in_an_interactive_step_runs_once(slurm):
    shell = f"[ $SLURM_PROCID = 0 ] || exit 0; {shlex.join([COMMAND, *INGEST])}"
    step = shlex.join(["srun", "--ntasks=2", "--pty", "sh", "-c", shell])
    said = slurm.run("script", "--quiet", "--command", step, "/dev/null").stdout
    assert Path(INGEST[-1]).exists(), said
    assert len(sd.open_dataset(INGEST[-1])) == 3


def test_srun_with_the_wrong_interface_stops(slurm, configure):
    config = configure(**MPI | {"launcher": "srun --mpi=none"})
    _, _, said = slurm.submit(config, "--wait", "--", *INGEST, status=None)
    assert not Path(INGEST[-1]).exists()
    assert "Exited with exit code 2" in said
    # srun gives the highest status, and may have terminated a task that was still on its way out.
    assert re.search(r"ended with status (2|143)\.", said)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [(THREADS | {"queue": "absent"}, "partition"), (DASK | {"cores": 64}, "")],
    ids=["queue", "workers"],
)
def test_what_slurm_refuses_is_an_error_at_once(slurm, configure, keys, cause):
    done = slurm.run(COMMAND, "submit", configure(**keys), "--", *INGEST, status=2)
    assert re.match(f"Error: sbatch refused the job: .*{cause}", done.stderr)
    assert not slurm.jobs()


def test_slurm_warns_and_the_job_requeues_up_to_its_limit(slurm, configure, program, until):
    waiter = "#!/bin/sh\ntrap 'exit 138' USR1\necho began\nwhile sleep 0.1; do :; done"
    note = """a "b" #c \\ 'd'"""
    keys = {"requeue": 1, "warning": "5m", "directives": [f"--comment {shlex.quote(note)}"]}
    job, log, _ = slurm.submit(
        configure(**THREADS | keys, python=program(text=waiter)), "--", *INGEST
    )
    assert slurm.run("squeue", "-h", "--format=%k").stdout == note + "\n"
    until(lambda: "began" in text(log))
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    until(lambda: slurm.state(job) == "PENDING")
    slurm.hurry(job)
    until(lambda: text(log).count("began") == 2)
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    until(lambda: slurm.state(job) == "FAILED")
    assert text(log).count("Requeueing") == 1


def test_a_dask_job_stops_when_no_worker_can_start(slurm, configure):
    config = configure(**DASK, setup="[[ $SLURM_JOB_NAME != *-worker ]]")
    _, _, said = slurm.submit(config, "--wait", "--", *INGEST, status=1)
    assert "No worker job is left" in said
    assert said.count("Submitted worker job") == 2


def test_a_dask_job_is_private_and_replaces_a_lost_worker(slurm, configure, program, until):
    gated = f"""#!/bin/sh
        if [ "$3" = salsa_dr ]; then echo "$@" > line; until [ -e go ]; do sleep 0.1; done; fi
        exec {shlex.quote(sys.executable)} "$@"
    """
    job, log, _ = slurm.submit(
        configure(**DASK, python=program(text=gated)), "--nodes=1", "--", *INGEST
    )

    def joined():
        return [
            path for path in sorted(Path("logs").glob("*worker*")) if "Registered" in text(path)
        ]

    until(joined)
    assert "--scheduler tls://" in until(lambda: text(Path("line")))
    (private,) = Path("logs").glob(".tls-*")
    assert {path.stat().st_mode & 0o077 for path in (private, *private.iterdir())} == {0}
    sockets = slurm.run("ss", "--no-header", "--listening", "--tcp", "--numeric", on="node1").stdout
    listening = {line.split()[3] for line in sockets.splitlines()} - {"0.0.0.0:6818"}  # slurmd
    assert {address.rpartition(":")[0] for address in listening} == {"127.0.0.1"}

    slurm.run("scancel", "--full", "--signal=KILL", re.search(r"worker job (\d+)", text(log))[1])
    until(lambda: len(joined()) == 2)
    Path("go").touch()
    until(lambda: not slurm.jobs())
    assert slurm.state(job) == "COMPLETED"
    assert sd.open_dataset(INGEST[-1]).shape == (3, 2048)
    assert not private.exists()


def test_a_fit_survives_being_cancelled_and_requeued(slurm, configure, program, until):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(30_000, 40)))
    fit = ("fit", "gtm", "rows.npy", "--tol=0", "--cooling=none", "--max-iter=14", "-o")
    keys = {"requeue": 1, "python": program(text=PAUSING)}

    job, log, _ = slurm.submit(configure(**MPI | keys), "--", *fit, "map.zarr")
    until(Path("paused-0").exists)
    slurm.run("scancel", job)
    until(lambda: not slurm.jobs())
    assert slurm.state(job) == "CANCELLED"
    assert "Stopped by SIGTERM" in text(log)
    assert not Path("map.zarr").exists()

    config = configure(**DASK | keys)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(slurm.submit, config, "--wait", "--", *fit, "map.zarr")
        until(Path("paused-1").exists)
        job = min(slurm.jobs(), key=int)
        slurm.run("scancel", "--batch", "--signal=USR1", job)
        until(lambda: slurm.state(job) == "PENDING")
        slurm.hurry(job)
        _, _, said = waiting.result()
    assert re.search("Resuming.*Stopped by SIGUSR1.*Requeueing.*Resuming", said, re.DOTALL)

    run(*fit, "here.zarr")
    np.testing.assert_array_equal(sd.load("map.zarr").embedding_, sd.load("here.zarr").embedding_)
