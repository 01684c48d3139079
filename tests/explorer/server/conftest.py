import numpy as np
import pandas as pd
import pytest
from support import made_up_smiles

import salsa_dr as sd
from salsa_dr.explorer.messages import decode, encode
from salsa_dr.explorer.session import Session
from salsa_dr.plots.scene import open_scene


class Asker:
    """Asks a session as the page does: through the wire's encoding, and again while pending."""

    def __init__(self, *arguments, **options):
        self.session = Session(open_scene(*arguments, **options))

    def once(self, name, **fields):
        return decode(encode(self.session.answer({"ask": name, **fields})))

    def answer(self, name, **fields):
        while "pending" in (answer := self.once(name, **fields)):
            pass
        return answer

    def __call__(self, name, **fields):
        answer = self.answer(name, **fields)
        assert "error" not in answer, answer
        return answer

    def view(self, box, **fields):
        return self("view", box=box, width=640, height=480, **fields)

    def rows(self, selection, **fields):
        return self.session.frame(selection, **fields).index.tolist()


@pytest.fixture(scope="session")
def asking():
    return Asker


@pytest.fixture(scope="session")
def cloud():
    """Another tool's coordinates: islands, a stack of equal rows, and a far outlier."""
    rng, count = np.random.default_rng(0), 150_000
    centers = rng.uniform(0, 100, (12, 2))
    islands = rng.integers(12, size=count)
    points = centers[islands] + rng.normal(size=(count, 2)) * (1 + islands[:, None] % 4)
    points[:40_000:2], points[1] = (50, 50), (-300, 20)
    frame = pd.DataFrame(points, columns=["x", "y"])
    frame["weight"] = np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(size=count))
    frame["island"] = [f"island {number}" for number in islands]
    frame["outcome"] = rng.choice(["inactive", "active", ""], count, p=[0.9, 0.002, 0.098])
    frame["IC50"] = rng.choice(["1", "5.5", "20", ">10", "<2"], count)
    return frame


@pytest.fixture(scope="module")
def ask_cloud(cloud):
    with pytest.MonkeyPatch.context() as patch:  # so that so few rows have tiles in files too
        patch.setattr("salsa_dr.explorer.index.pyramid.MOST_READ_CHUNKS", 2)
        yield Asker(cloud)


@pytest.fixture(scope="session")
def molecules():
    smiles = made_up_smiles(700)
    frame = pd.DataFrame({"id": [f"m{n}" for n in range(700)], "smiles": smiles})
    frame.loc[:4, "id"] = ["CHEMBL25", "sodium salt 2", 'a,"b"', "=1+1", "CID 2244"]
    frame["pIC50"] = (frame["smiles"].str.len() / 4).round(2)
    return frame


@pytest.fixture(scope="session")
def atlas_path(molecules, tmp_path_factory):
    folder = tmp_path_factory.mktemp("molecules")
    data = sd.ingest(molecules, folder / "data.zarr")
    sd.Atlas(gtm=sd.GTM(grid_size=8, max_iter=20)).fit(data).save(folder / "atlas.zarr")
    return folder / "atlas.zarr"


@pytest.fixture(scope="session")
def ask_atlas(atlas_path):
    return Asker(atlas_path)
