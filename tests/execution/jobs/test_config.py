from datetime import timedelta
from pathlib import Path

import pytest

from salsa_dr.errors import InputError
from salsa_dr.execution.jobs.config import read_config

MPI = "system: slurm\nbackend: mpi\ncores: 8\n"
RUNNING = "system: local\nbackend: dask\ncores: 1\nscheduler: tls://127.0.0.1:1\n"


@pytest.fixture
def read(folder):
    def read(text, **overrides):
        Path("c.yaml").write_text(text)
        return read_config(Path("c.yaml"), **overrides)

    return read


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("12:00:00", 720), ("04:30:00", 270), ("2-00:01:00", 2881), ("90m", 90), ("1d12h", 2160)],
)
def test_times_mean_what_they_say(read, text, minutes):
    assert read(f"{MPI}time: {text}").time == timedelta(minutes=minutes)


def test_values_that_look_like_numbers_stay_text(read):
    config = read(MPI + "account: 0123\nqueue: no\nsetup:\n  - true")
    assert (config.account, config.queue, config.setup) == ("0123", "no", ["true"])


def test_empty_keys_are_absent_and_one_line_is_a_list(read):
    config = read(MPI + "queue:\nsetup: module load mpi\ndirectives:\n  # - --qos=long")
    assert (config.queue, config.setup, config.directives) == (None, ["module load mpi"], [])


def test_options_override_the_file(read):
    config = read(MPI + "nodes: 2\ntime: 1h", nodes=5, time=None)
    assert (config.nodes, config.time) == (5, timedelta(hours=1))
    with pytest.raises(InputError, match="--time cannot be 'soon'"):
        read(MPI, time="soon")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MPI + "nodse: 2", "unknown key 'nodse'. Did you mean 'nodes'"),
        (MPI + "partition: short", "Did you mean 'queue'"),
        (MPI + "xyzzy: 1", "Use system, backend"),
        ("system: slurm\nbackend: mpi\ncore: 8", "Did you mean 'cores'"),
        ("system: slurm\nbackend: mpi", "lacks the key 'cores'"),
        ("system: lsf\nbackend: mpi\ncores: 1", "'slurm', 'pbs' or 'local'"),
        (MPI + "cores: 4", "'cores' more than once"),
        (MPI + "nodes: 0", "greater than 0"),
        (MPI + "time: 90", "such as 04:00:00"),
        (MPI + "time: 04:00", "such as 04:00:00"),
        (MPI + "time: 00:00:00", "such as 04:00:00"),
        (MPI + "time: 2m\nwarning: 5m", "must be less than 'time'"),
        (MPI + "memory: 64", "with a unit"),
        (MPI + "name: my job", "only letters"),
        (MPI + 'account: "a\\nrm x"', "single line"),
        (MPI + "launcher: srun 'x", "closing quotation"),
        (MPI + "setup:\n  - echo a: b", "put quotes around"),
        (MPI + "ranks_per_node: 3", "multiple of 'ranks_per_node'"),
        (MPI + "driver_cores: 2", "'driver_cores' applies only"),
        (MPI.replace("slurm", "pbs") + "requeue: 2", "only with system: slurm"),
        (MPI.replace("slurm", "local"), "system: local needs"),
        (MPI.replace("mpi", "threads") + "nodes: 2", "more than one node"),
        (RUNNING + "time: 1h", "'time' applies only"),
        (RUNNING + "tls_key: key.pem", "both 'tls_ca_file' and 'tls_cert'"),
        ("", "key: value"),
        ("a: [", "Cannot read"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
