"""The summary counts the rows that repeat a SMILES string, an id or a fingerprint."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import salsa_dr as sd
from salsa_dr.cli.reading import describe
from salsa_dr.io import dataset_writer, repeats


def test_each_kind_of_repeat_is_counted(tmp_path):
    smiles = ["CCN", "CCN", "NCC", "CCN.Cl", "C1C", "C1C", "CCO", "CCC", "CCS"]
    frame = pd.DataFrame({"id": [*"abbbbcd", "", ""], "smiles": smiles})
    summary = sd.ingest(frame, tmp_path / "a.zarr").summary
    assert summary["repeats"] == {"smiles": 1, "id": 2, "fingerprint": 3}
    assert "Repeats of an earlier row: 1 by SMILES string, 2 by id, 3 by" in describe(summary)
    assert "repeats" not in sd.ingest(np.zeros((5, 2)), tmp_path / "b.zarr").summary


@given(st.lists(st.text("ab\0é", max_size=20) | st.sampled_from(["a" * 8, "a" * 16]), max_size=60))
def test_cells_share_a_hash_only_if_they_are_equal(cells):
    hashes = repeats.hash_text(pa.array(["ahead", *cells], pa.string())[1:]).tolist()
    assert len(set(hashes)) == len(set(cells)) == len(set(zip(hashes, cells, strict=True)))


def test_rows_that_differ_in_one_or_two_bits_do_not_share_a_hash():
    first, second = np.triu_indices(166)
    bits = np.zeros((len(first), 166), np.uint8)
    bits[np.arange(len(first)), first] = bits[np.arange(len(first)), second] = 1
    assert len(set(repeats.hash_rows(np.packbits(bits, axis=1)))) == len(bits)


def test_beyond_the_limit_the_count_is_an_estimate_and_says_so(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    numbers = rng.integers(150_000, size=100_000)
    numbers[::10] = 0  # one fingerprint that very many rows share
    path = tmp_path / "a.fps"
    path.write_text("".join(f"{number:06x}\t{n}\n" for n, number in enumerate(numbers)))
    true = len(numbers) - len(set(numbers))
    exact = sd.ingest(path, tmp_path / "a.zarr").summary
    assert (exact["repeats"], exact["repeats_estimated"]) == ({"id": 0, "fingerprint": true}, False)
    monkeypatch.setattr(repeats, "MOST_EXACT_ROWS", 10_000)
    estimate = sd.ingest(path, tmp_path / "b.zarr").summary
    assert estimate["repeats"] == {"id": 0, "fingerprint": pytest.approx(true, rel=0.05)}
    assert estimate["repeats"] != exact["repeats"]
    assert "(estimated)" in describe(estimate)
    monkeypatch.setattr(dataset_writer, "_FEWEST_CHUNKS", 1)
    assert sd.ingest(path, tmp_path / "c.zarr").summary == estimate
