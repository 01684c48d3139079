"""What editors, type checkers and readers of `help` are promised."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import salsa_dr as sd
from salsa_dr.methods.base.registry import METHODS, method_class
from salsa_dr.parameters import documented

ROOT = Path(__file__).parents[1]

PROGRAM = """\
import numpy as np
import salsa_dr as sd

gtm = sd.GTM(2, grid_size=3).fit(np.eye(3))
coordinates: np.ndarray = gtm.transform("molecules.smi")
sd.GTM(gridsize=3)
sd.GTM(cooling="fast")
sd.Gtm()
gtm.transfrom
sd.LDA(whiten=True)
sd.DAClustering(clusters=3)
"""


def test_mypy_catches_mistakes_and_nothing_else(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    # Other libraries are not analysed, which would take a minute.
    mypy = [sys.executable, "-m", "mypy", "--no-site-packages", "--follow-imports=silent"]
    mypy += ["--cache-dir", tmp_path / "cache", program]
    found = subprocess.run(mypy, cwd=ROOT, capture_output=True, text=True).stdout
    errors = [line.partition("program.py:")[2] for line in found.splitlines() if "error:" in line]
    assert [error.split(":")[0] for error in errors] == ["6", "7", "8", "9", "10", "11"], found
    assert 'Unexpected keyword argument "gridsize"' in errors[0]
    assert (ROOT / "salsa_dr/py.typed").exists()


@pytest.mark.parametrize("name", METHODS)
def test_an_estimator_documents_each_parameter_with_its_default(name):
    method = method_class(name)
    entries, parameters = documented(method), inspect.signature(method).parameters
    assert entries.keys() == parameters.keys()
    for key, (kind, meaning) in entries.items():
        default = eval(kind.partition("default=")[2], {})  # it may be a fraction, such as 1/3
        assert default == parameters[key].default, key
        assert meaning.endswith("."), key
        assert "as for" not in meaning.lower(), key
    assert "\nReferences\n---" in inspect.getdoc(method)
    assert method._name == name


@pytest.mark.parametrize("name", METHODS)
def test_an_estimator_keeps_its_internals_to_itself(name):
    internals = "name details kept within matrices target check_parameters takes_matrix open_like"
    internals += " open_files fit_rows identity write from_store scaled was_fitted_on most_exact"
    assert not set(internals.split()) & set(dir(method_class(name)))


@pytest.mark.parametrize("name", sd.__all__)
def test_a_public_name_is_documented(name):
    thing = getattr(sd, name)
    assert inspect.getdoc(thing)
    if inspect.isfunction(thing):
        parameters = inspect.signature(thing).parameters.values()
        named = {one.name for one in parameters if one.kind is not one.VAR_KEYWORD}
        assert named <= {key.lstrip("*") for key in documented(thing)}


def test_the_libraries_of_extras_are_not_needed_to_import_anything():
    program = """\
import sys

class Absent:
    def find_spec(name, path, target=None):
        if name in "h5py anndata pywt rtree torch gensim mpi4py s3fs".split():
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent)
import salsa_dr as sd
[getattr(sd, name) for name in sd.__all__]
sd.Haar().fit([[1.0, 2, 3, 4], [4, 3, 2, 2]])
"""
    failure = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert failure.endswith("pip install '.[haar]'\n"), failure
