import numpy as np
import pytest
from cli.launching import salsa
from support import clusters, made_up_smiles

import salsa_dr as sd


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def molecules(tmp_path_factory):
    """A CSV of 600 molecules with two further columns, a formula for an id, and a bad record."""
    rows = [
        f"m{n},{smiles},{len(smiles)}.5,{smiles[:2]}"
        for n, smiles in enumerate(made_up_smiles(600))
    ]
    rows[1] = "=1+1" + rows[1][2:]
    rows.insert(3, "broken,C1CC,1.5,C1")
    path = tmp_path_factory.mktemp("molecules") / "molecules.csv"
    path.write_text("\n".join(["id,smiles,size,ring", *rows]) + "\n")
    return path


@pytest.fixture(scope="session")
def molecule_map(molecules):
    path = molecules.with_name("map.zarr")
    salsa("fit", "gtm", molecules, "--fingerprint", "maccs", "-o", path)
    return path


@pytest.fixture(scope="session")
def numbers(tmp_path_factory):
    """A dataset of 400,000 rows, which takes several chunks and pieces."""
    X = clusters(400_000, 12)[0].astype(np.float32)
    return sd.ingest(X, tmp_path_factory.mktemp("numbers") / "data.zarr").path
