import numpy as np
import pandas as pd
import pytest
from support import clusters, made_up_smiles

import salsa_dr as sd


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def blobs():
    """Rows around five centres, their centres' numbers, and their GTM."""
    X, labels = clusters(1500)
    return X, labels, sd.GTM(grid_size=(11, 10), basis_size=4, cooling=None).fit(X)


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """A table of 700 molecules, its dataset, and the path of their GTM."""
    folder, smiles = tmp_path_factory.mktemp("library"), made_up_smiles(700)
    size = np.array([len(one) for one in smiles]) + 0.5
    table = pd.DataFrame({"id": [f"m{n}" for n in range(700)], "smiles": smiles, "size": size})
    table["acid"] = table["smiles"].str.endswith("C(=O)O").astype(int)
    table["ring"] = table["smiles"].str[:5]
    table["IC50 (nM)"] = [
        ">100" if n % 7 == 0 else "" if n % 5 == 0 else str(n % 90) for n in range(700)
    ]
    table.loc[1, "id"] = "=1+1"
    table.to_csv(folder / "library.csv", index=False)
    data = sd.ingest(folder / "library.csv", folder / "library.zarr", n_bits=512)
    sd.GTM(grid_size=12, basis_size=4, cooling=None).fit(data).save(folder / "map.zarr")
    return table, data, str(folder / "map.zarr")
