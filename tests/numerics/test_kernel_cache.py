"""Cached machine code follows the source, and a cache that fails costs only time."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from filelock import FileLock

from salsa_dr.numerics import machine_code
from salsa_dr.numerics.compiling import kernel


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package in which a kernel's module imports a constant by way of another module."""
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/factor.py").write_text("FACTOR = 2\n")
    (tmp_path / "middle.py").write_text("from salsa_dr.inner import (\n    factor,\n)\n")
    (tmp_path / "scale.py").write_text("from salsa_dr.middle import FACTOR\n")
    monkeypatch.setattr(machine_code, "_PACKAGE", tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path


def scale_as_a_new_process_would(package):
    machine_code._source_digest.cache_clear()
    machine_code._read_module.cache_clear()
    names = {"__name__": __name__}
    source = (package / "inner/factor.py").read_text() + "def scale(x): return FACTOR * x"
    exec(compile(source, package / "scale.py", "exec"), names)
    return kernel(names["scale"])


def test_an_edit_to_an_imported_module_is_compiled(package):
    assert scale_as_a_new_process_would(package)(3) == 6
    cached = scale_as_a_new_process_would(package)
    assert (cached(3), sum(cached.stats.cache_hits.values())) == (6, 1)
    (package / "inner/factor.py").write_text("FACTOR = 5\n")
    assert scale_as_a_new_process_would(package)(3) == 15


def test_processes_that_start_together_keep_their_own_signatures(package):
    first, second = scale_as_a_new_process_would(package), scale_as_a_new_process_would(package)
    first(3), second(np.float32(1.25))
    third = scale_as_a_new_process_would(package)
    assert (third(np.float32(1.25)), third(3)) == (2.5, 6)
    assert sum(third.stats.cache_hits.values()) == 2


def test_of_processes_that_start_together_only_one_compiles(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from salsa_dr.numerics.compiling import kernel\n"
        "total = kernel(lambda n: sum([k * k for k in range(n)]))\n"
        "print('ready', flush=True)\n"
        "input()\n"
        "print(total(4), len(total.stats.cache_misses))\n"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options["env"] = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    processes = [subprocess.Popen([sys.executable, script], **options) for _ in range(4)]
    assert [one.stdout.readline() for one in processes] == ["ready\n"] * 4
    for one in processes:
        print(file=one.stdin, flush=True)
    assert sorted(one.communicate()[0] for one in processes) == ["14 0\n"] * 3 + ["14 1\n"]


def test_a_kernel_that_does_not_compile_gives_up_its_turn(package):
    scale = scale_as_a_new_process_would(package)
    with pytest.raises(numba.TypingError):
        scale(None)
    name = scale._cache._file_name((numba.none,), scale.targetctx.codegen())
    with FileLock(package / f"cache/salsa_dr/{name}.lock", timeout=0) as lock:
        assert lock.is_locked


def test_a_damaged_file_is_compiled_again(package):
    scale_as_a_new_process_would(package)(3)
    (file,) = (package / "cache").rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:-100])
    assert scale_as_a_new_process_would(package)(3) == 6


def test_a_cache_that_cannot_be_written_is_passed_over(package):
    (package / "cache").write_text("a file is in the way")
    assert scale_as_a_new_process_would(package)(3) == 6
