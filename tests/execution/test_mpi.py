"""Real ranks under mpiexec."""

import json
import os
import subprocess
import sys

import pytest
from execution import workloads as jobs
from support import MPIEXEC, run

from salsa_dr.execution.resources import core_count, launcher_rank, launcher_tasks


def launch(ranks, *arguments):
    line = [MPIEXEC, "-n", str(ranks), sys.executable, jobs.__file__, *arguments]
    limit = {"MPIEXEC_TIMEOUT": "300"}  # killing mpiexec would leave its ranks behind
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | limit)


def results(ranks, *arguments):
    done = launch(ranks, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_every_rank_gets_the_same_bits_as_threads(ranks, stored, one_thread):
    assert results(ranks, "same bits", stored) == [one_thread] * ranks


def test_a_short_pass_stays_on_one_rank_and_a_long_one_takes_all():
    assert results(3, "ranks that pay")[0] == [[0], [0, 1, 2], [0]]


@pytest.mark.parametrize("where", ["raise", "raise outside"])
def test_an_error_on_one_rank_ends_them_all(where):
    done = launch(3, where)
    assert done.returncode != 0
    assert "ZeroDivisionError: only here" in done.stderr


def test_a_rank_that_dies_ends_them_all():
    done = launch(3, "die")
    assert done.returncode != 0
    assert "signal 9" in done.stdout + done.stderr


def test_every_rank_can_catch_bad_input_and_go_on():
    for message, shape in results(3, "catch"):
        assert "NaN in row 3,000" in message
        assert shape == [50, 2]


def test_a_message_above_the_limit_arrives_whole():
    sums = [sum(range(column, 60_000, 3)) for column in range(3)]
    assert results(3, "large message") == [[sums, sums]] * 3


def test_an_item_that_overtakes_the_end_of_the_call_before_is_answered():
    assert results(4, "overtaken") == [[28, 28]] * 4


@pytest.mark.parametrize(
    ("variables", "terminal", "expected"),
    [
        ("SLURM_NTASKS=4 SLURM_PROCID=0", None, (1, 0)),  # a batch script
        ("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3", None, (4, 3)),
        ("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 PMI_SIZE=8 PMI_RANK=5", None, (8, 5)),
        ("SLURM_PROCID=0 MV2_COMM_WORLD_SIZE=3 MV2_COMM_WORLD_RANK=2", None, (3, 2)),
        ("SLURM_PTY_PORT=1 SLURM_STEP_NUM_TASKS=4 PMI_SIZE=4", "/dev/pts/1", (1, 0)),
        ("SLURM_PTY_PORT=1 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=2", None, (4, 2)),
        ("SLURM_PTY_PORT=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1", "/dev/pts/1", (2, 1)),
    ],
)
def test_what_launchers_say(monkeypatch, variables, terminal, expected):
    for setting in variables.split():
        monkeypatch.setenv(*setting.split("="))
    monkeypatch.setattr("psutil.Process.terminal", lambda process: terminal)
    assert (launcher_tasks(), launcher_rank()) == expected


@pytest.mark.parametrize("ranks", [1, 2])
def test_ranks_share_the_cores(ranks):
    assert results(ranks, "threads")[0] == max(ranks, core_count() // ranks * ranks)


@pytest.mark.parametrize("backend", [(), ("--backend", "threads")])
def test_a_launcher_that_does_not_match_stops_before_writing(stored, tmp_path, backend):
    launcher = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    arguments = "fit", "gtm", stored, "-o", tmp_path / "map.zarr", *backend
    done = run(*arguments, status=2, env=os.environ | launcher)
    assert "started 4 tasks" in done.stderr
    assert not list(tmp_path.iterdir())
