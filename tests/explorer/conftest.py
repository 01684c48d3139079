import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support import made_up_smiles

import salsa_dr as sd
from salsa_dr.cli.main import cli

MARKUP = "<img src=x onerror=window.attacked=1>"


@pytest.fixture(scope="session")
def library():
    """300 molecules, the first 100 of them twice, with awkward ids and names."""
    smiles = made_up_smiles(200)
    frame = pd.DataFrame({"id": [f"m{n}" for n in range(300)], "smiles": smiles + smiles[:100]})
    frame.loc[:3, "id"] = [MARKUP, "</script><script>window.attacked=1</script>", "=1+1", 'a,"b"']
    frame["active"] = np.arange(300) // 200
    frame["weight"] = frame["smiles"].str.len() + 0.5
    frame[MARKUP] = np.where(frame["active"], "</script>", "<b>$x$</b>")
    return frame


@pytest.fixture(scope="session")
def library_map(library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    data = sd.ingest(library, folder / "data.zarr", fingerprint="maccs")
    sd.GTM(grid_size=8).fit(data).save(folder / "map.zarr")
    return folder / "map.zarr"


@pytest.fixture
def salsa(tmp_path, monkeypatch):
    """Run a command in a folder of its own, and return all that it said."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments, status=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
