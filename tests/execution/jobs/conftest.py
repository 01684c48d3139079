import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import yaml
from execution.jobs.slurm import SCRIPTS, Slurm

RECORDER = f"""#!{sys.executable}
import json, os, sys
with open("record.json", "w") as file:
    json.dump({{"arguments": sys.argv[1:], "variables": dict(os.environ)}}, file)
print("recorded")
sys.exit(int(os.environ.get("STATUS", 0)))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Work in a folder whose name means something to bash, sbatch and qsub alike."""
    path = tmp_path / """it's a "dir" $(touch run) #%j $HOME"""
    path.mkdir()
    monkeypatch.chdir(path)
    Path("few.smi").write_text("CCO ethanol\nCCN ethylamine\nc1ccccc1 benzene\n")
    return path


@pytest.fixture
def configure(folder):
    """Write a configuration file with these keys, and return its name."""

    def write(name="cluster.yaml", **keys):
        Path(name).write_text(yaml.safe_dump(keys))
        return name

    return write


@pytest.fixture
def program(folder):
    """Write an executable file; by default one that records how it was called."""

    def write(name="recorder", text=RECORDER):
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
        return str(folder / name)

    return write


@pytest.fixture(scope="session")
def until():
    """Wait for a condition, and return its value."""

    def wait(condition):
        deadline = time.monotonic() + 240
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.05)
        return value

    return wait


@pytest.fixture(scope="module")
def cluster(until):
    programs = "sbatch", "slurmctld", "slurmd", "munged", "ip", "unshare", "mpiexec.openmpi"
    if not all(map(shutil.which, programs)):
        pytest.skip("Slurm or Open MPI is not installed (as root on Debian: .ci/install-system)")
    probe = (
        "unshare",
        "--net",
        "--pid",
        "--fork",
        "--mount-proc",
        "ip",
        "link",
        "add",
        "type",
        "veth",
    )
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("a private cluster needs root, for its namespaces and links")
    # Not under pytest's own folder, whose path may be too long for a socket.
    with (
        tempfile.TemporaryDirectory(prefix="slurm-") as home,
        subprocess.Popen([SCRIPTS / "start", home], stdin=subprocess.PIPE) as process,
    ):
        until(lambda: process.poll() is not None or Path(home, "started").exists())
        assert process.poll() is None
        yield Slurm(process, home)


@pytest.fixture
def slurm(cluster, folder, until):
    until(cluster.is_idle)
    yield cluster
    cluster.run("scancel", "--user=root")
    until(lambda: not cluster.jobs())
    assert not list(folder.parent.rglob("run")), "a path was run as a command"
