"""What many tests share: the real data, the command, and mpiexec."""

import subprocess
import sys
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
COMMAND = str(Path(sys.executable).with_name("salsa-dr"))
MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))


def real_data(name):
    """Return the path of a public data file, or skip where the collection is absent."""
    if not DATA.is_dir():
        pytest.skip("the real data (../shared/data) is absent")
    return DATA / name


def command_line(*arguments, ranks=None):
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks else []
    return [*launcher, COMMAND, *map(str, arguments)]


def run(*arguments, ranks=None, status=0, **options):
    """Run salsa-dr in a process of its own, and check its exit status."""
    line = command_line(*arguments, ranks=ranks)
    done = subprocess.run(line, capture_output=True, text=True, timeout=300, **options)
    assert status is None or done.returncode == status, done.stderr
    return done
