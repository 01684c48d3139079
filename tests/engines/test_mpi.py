"""Real ranks under mpiexec."""

import json
import os
import subprocess
import sys

import pytest
from engines import jobs
from support import MPIEXEC, run

from salsa_dr.execution.resources import core_count


def launch(ranks, *arguments):
    line = [MPIEXEC, "-n", str(ranks), sys.executable, jobs.__file__, *arguments]
    return subprocess.run(line, capture_output=True, text=True, timeout=300)


def results(ranks, *arguments):
    done = launch(ranks, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_every_rank_gets_the_same_bits_as_threads(ranks, stored, one_thread):
    assert results(ranks, "same bits", stored) == [one_thread] * ranks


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
