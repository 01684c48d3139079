import sys
import time
from pathlib import Path

import pytest
import yaml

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
