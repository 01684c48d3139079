"""Where inputs and outputs are."""

import zipfile

import numpy as np
import pytest

import salsa_dr as sd

X = np.arange(6.0).reshape(3, 2)


def test_an_output_that_is_a_link_is_replaced_where_it_points(tmp_path):
    real = sd.ingest(X, tmp_path / "scratch [1]/a b.zarr").path
    (link := tmp_path / "a.zarr").symlink_to(real)
    sd.ingest(2 * X, f"{link}/", overwrite=True)
    assert link.is_symlink()
    np.testing.assert_array_equal(sd.open_dataset(real), 2 * X)


def test_a_place_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(sd.InputError, match=r"Cannot write .*Choose another place"):
        sd.ingest(X, tmp_path / "file/a.zarr")


def test_patterns_count_their_files_in_order_and_pass_over_checksums(tmp_path):
    for number in (10, 9):
        np.save(tmp_path / f"part{number}.npy", X + number)
    (tmp_path / "part9.npy.md5").write_text("d41d8cd9  part9.npy\n")
    data = sd.ingest(tmp_path / "part*", tmp_path / "a.zarr")
    np.testing.assert_array_equal(data, np.vstack([X + 9, X + 10]))


def test_an_empty_archive(tmp_path):
    zipfile.ZipFile(tmp_path / "a.zip", "w").close()
    with pytest.raises(sd.InputError, match="holds no data files"):
        sd.ingest(tmp_path / "a.zip", tmp_path / "a.zarr")


def test_a_bad_first_smiles_is_not_taken_for_a_path(tmp_path):
    data = sd.ingest(["CCN.HCl", "CCO", "CCN"], tmp_path / "a.zarr")
    assert list(data.rejections.smiles) == ["CCN.HCl"]


def test_a_dataset_joined_with_a_file_can_be_reused(tmp_path):
    (more := tmp_path / "more.smi").write_text("CCN.Cl\nCCCC\n")
    first = sd.ingest(["CCO", "c1ccccc1"], tmp_path / "first.zarr")
    both = sd.ingest([first.path, more], tmp_path / "both.zarr")
    new = sd.ingest(["CCCC", "CCO", "CCF"], tmp_path / "new.zarr", reuse=both)
    np.testing.assert_array_equal(new, sd.Fingerprints().transform(["CCCC", "CCO", "CCF"]))
    assert new.summary["release"] == {"reused": 2, "added": 1, "changed": 0, "withdrawn": 2}
    with pytest.raises(sd.InputError, match="Leave out --reuse"):
        sd.ingest(np.asarray(new), tmp_path / "bits.zarr", reuse=both)
