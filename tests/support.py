"""What many tests share: the real data, the command, and mpiexec."""

import subprocess
import sys
from itertools import islice, product
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
COMMAND = str(Path(sys.executable).with_name("salsa-dr"))
MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))
EVERY_WORKER = str(Path(__file__).with_name("every_worker.py"))
CORES = {
    "amide": "O=C(NCCN1CCOCC1)c1cc(-c2ccc({})cc2)no1",
    "sulfonamide": "CC(C)n1ncc2c1CCN(S(=O)(=O)c1cccc({})c1)C2",
    "urea": "O=C(NC1CCCCC1)Nc1nc(Cc2ccccc2{})cs1",
}


def real_data(name):
    """Return the path of a public data file, or skip where the collection is absent."""
    if not DATA.is_dir():
        pytest.skip("the real data (../shared/data) is absent")
    return DATA / name


def command_line(*arguments, ranks=None):
    program = [MPIEXEC, "-n", str(ranks), sys.executable, EVERY_WORKER] if ranks else [COMMAND]
    return [*program, *map(str, arguments)]


def run(*arguments, ranks=None, status=0, **options):
    """Run salsa-dr in a process of its own, and check its exit status."""
    line = command_line(*arguments, ranks=ranks)
    done = subprocess.run(line, capture_output=True, text=True, timeout=300, **options)
    assert status is None or done.returncode == status, done.stderr
    return done


def clusters(n_rows, n_features=8, seed=0):
    """Return rows around five centres, and each row's centre."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(5, size=n_rows)
    centres = 3 * rng.normal(size=(5, n_features))
    return centres[labels] + rng.normal(size=(n_rows, n_features)), labels


def families(n_rows, n_bits=166, seed=0, density=0.25, n_families=6):
    """Return made-up fingerprints, each a noisy copy of its family's, and each row's family."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_families, size=n_rows)
    parents = rng.random((n_families, n_bits)) < density
    flips = rng.random((n_rows, n_bits), np.float32) < density / 4
    return (parents[labels] ^ flips).astype(np.uint8), labels


def made_up_smiles(count):
    """Return distinct small molecules: chains between a ring and a functional group."""
    heads = ("c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CCOC1", "c1ccsc1")
    tails = ("O", "N", "C(=O)O", "Cl", "C#N", "S(=O)(=O)N", "C(F)(F)F")
    links = ("".join(p) for n in range(1, 8) for p in product(("C", "CO", "CN", "C(C)"), repeat=n))
    every = (f"{head}{link}C{tail}" for link in links for head in heads for tail in tails)
    return list(islice(every, count))


def analog_table():
    """Return an assay of three series, each a core with one substituent that varies."""
    import pandas as pd

    groups = ("F", "Cl", "Br", "C", "O", "N", "OC", "C#N")
    rng = np.random.default_rng(0)
    rows = [
        (f"{family}-{n}", core.format(group), family, round(rng.normal(9 - 2 * rank, 1.3), 2))
        for rank, (family, core) in enumerate(CORES.items())
        for n, group in enumerate(groups[rank:])
    ]
    return pd.DataFrame(rows, columns=["id", "smiles", "family", "pIC50"])


# Both spellings of aromatic rings, salts, ions, stereochemistry, explicit hydrogens and metals.
VARIED_SMILES = [
    "CC(=O)Nc1ccc(O)cc1",
    "CC(=O)NC1=CC=C(O)C=C1",
    "CN1C=NC2=C1C(=O)N(C)C(=O)N2C",
    "O=C1C=CC(=O)C=C1",
    "Oc1ccccc1O",
    "O=C1NC(=S)S/C1=C/c1ccccc1",
    "CN(C)c1ccc(N=Nc2ccccc2)cc1",
    "C[C@H](N)C(=O)O",
    "C1C[C@H]2CC[C@@H]1N2C(=O)c1cc[nH]c1",
    "CCN(CC)CC.Cl",
    "[Na+].[O-]C(=O)c1ccccc1",
    "C[NH+]1CCOCC1",
    "O=[N+]([O-])c1ccccn1",
    "O=N(=O)c1ccsc1",
    "CCN=[N+]=[N-]",
    "[H]OC([H])([H])C",
    "[2H]C([2H])([2H])Oc1ccccc1",
    "C12C3C4C1C5C2C3C45",
    "CS(=O)(=O)Nc1ccc2ccccc2c1",
    "CC[Sn](CC)(CC)Cl",
    "CCCCCCCCCCCCCCCC(=O)Cl",
    "FC(F)(F)C(F)(F)C(F)(F)F",
    "O",
    # chematic's quick reader, or its logP, differs from RDKit on these.
    "CC1=CC=Cn2ncnc12",
    "CC1=Nn2cccnc2=N1",
    "Nc1ccc62ccccc(C6)2c1",
    "Cc1c[n+]ccc1",
    "n1ncn(=O)Ncc1",
    "CC(O)=P(=O)O",
    "CCC#CO",
]


def store_bytes(path):
    """Return the content of a file, or of every file in a store except its records of runs."""
    if (path := Path(path)).is_file():
        return path.read_bytes()
    roots = (path / "zarr.json", path / "data" / "zarr.json")
    files = (file for file in path.rglob("*") if file.is_file() and file not in roots)
    return {str(file.relative_to(path)): file.read_bytes() for file in files}
