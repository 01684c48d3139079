"""The rows of several inputs have the column `source`."""

import numpy as np
import pytest
from support import made_up_smiles

import salsa_dr as sd

SMILES = made_up_smiles(30)


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def files(tmp_path):
    ours = write(tmp_path / "ours.smi", "\n".join(["C1C", *SMILES[:10]]))
    empty = write(tmp_path / "empty.smi", "")
    return [ours, empty, write(tmp_path / "vendor" / "stock.smi", "\n".join(SMILES[10:]))]


def test_each_row_names_its_file(files, tmp_path):
    data = sd.ingest(files, tmp_path / "a.zarr")
    assert list(data.columns["source"]) == ["ours.smi"] * 10 + ["stock.smi"] * 20
    assert data.columns["source"][9:11].tolist() == ["ours.smi", "stock.smi"]
    assert "source" not in sd.ingest(files[0], tmp_path / "b.zarr").columns
    both = sd.ingest([tmp_path / "a.zarr", tmp_path / "b.zarr"], tmp_path / "c.zarr")
    assert list(both.columns["source"]) == ["a.zarr"] * 30 + ["b.zarr"] * 10


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    files = [write(tmp_path / year / "a.smi", "CCO\n") for year in ("2024", "2025")]
    data = sd.ingest(files, tmp_path / "a.zarr")
    assert list(data.columns["source"]) == ["2024/a.smi", "2025/a.smi"]


def test_a_column_of_the_users_wins(tmp_path):
    first = write(tmp_path / "1.csv", "id,smiles\na,CCO\n")
    second = write(tmp_path / "2.csv", "id,smiles,Source\nb,CCN,yeast\n")
    columns = sd.ingest([first, second], tmp_path / "a.zarr").columns
    assert {name: list(one) for name, one in columns.items()} == {"Source": ["", "yeast"]}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_serves_as_any_column_does(files, tmp_path):
    model = sd.PCA().fit(files)
    model.save(tmp_path / "map.zarr")
    for placed in (model, tmp_path / "map.zarr"):
        assert list(sd.select(placed, where="source == 'ours.smi'")["smiles"]) == SMILES[:10]
    picked = sd.select(model, where="source != 'ours.smi'", out=tmp_path / "picked.zarr")
    assert set(picked.columns["source"]) == {"stock.smi"}
    data = sd.ingest(files, tmp_path / "a.zarr")
    np.testing.assert_array_equal(sd.LDA().fit(data, "source").classes_, ["ours.smi", "stock.smi"])
