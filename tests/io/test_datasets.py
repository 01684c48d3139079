import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import salsa_dr as sd
from salsa_dr.chemistry import supervisor
from salsa_dr.io.ingest import input_identity
from salsa_dr.storage.records import Records
from salsa_dr.storage.rows import to_dense

N = 40_000
RANDOM = np.random.default_rng(0)
ARRAYS = {
    "bits": RANDOM.integers(0, 2, (N, 13)),
    "dense": RANDOM.normal(size=(N, 3)).astype(np.float32),
    "sparse": sparse.random_array((N, 40), density=0.3, format="csr", rng=0),
}


def write(path, text):
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")
    return {form: sd.ingest(array, folder / f"{form}.zarr") for form, array in ARRAYS.items()}


@pytest.mark.parametrize("form", ARRAYS)
@given(ends=st.lists(st.integers(0, N) | st.sampled_from([16_384, N]), min_size=2, max_size=2))
def test_any_range_of_rows_reads_back(datasets, form, ends):
    data, (start, stop) = pickle.loads(pickle.dumps(datasets[form])), sorted(ends)
    assert data.form == form
    np.testing.assert_array_equal(
        to_dense(data.read(start, stop)), to_dense(ARRAYS[form][start:stop])
    )


def test_a_sample_is_distinct_rows_in_order(datasets):
    places = {row.tobytes(): n for n, row in enumerate(ARRAYS["dense"])}
    rows = [places[row.tobytes()] for row in datasets["dense"].sample(500)]
    assert rows == sorted(set(rows))
    assert (len(rows), rows[0] < 1000, rows[-1] > N - 1000) == (500, True, True)


def test_other_tools_read_the_store_and_its_records_can_be_copied(tmp_path):
    frame = pd.DataFrame(ARRAYS["dense"], columns=[*"abc"])
    frame = frame.assign(id=[f"é{n}" for n in range(N)], label=["1"] * (N - 1) + ["007"])
    data = sd.ingest(frame, tmp_path / "a.zarr")
    group = zarr.open_group(data.path, mode="r")
    np.testing.assert_array_equal(group["features"][:], ARRAYS["dense"])
    assert group["ids"][:].tolist() == list(frame.id)
    for member in data.members:
        shutil.copytree(f"{data.path}/{member}", tmp_path / "copy" / member)
    copy = Records(tmp_path / "copy")
    assert copy.ids[[N - 1, 3, 3, -2]].tolist() == ["é39999", "é3", "é3", "é39998"]
    assert (copy.columns["label"][-2:].tolist(), copy.smiles) == (["1", "007"], None)
    assert sd.ingest(data, tmp_path / "again.zarr").identity == data.identity


def test_a_missing_or_damaged_chunk_is_named_and_zeros_still_read(tmp_path):
    data = sd.ingest(np.zeros((N, 9)), tmp_path / "a.zarr")
    assert not np.asarray(data).any()
    (tmp_path / "a.zarr/features/c/1/0").unlink()
    with pytest.raises(sd.StoreError, match="features/c/1/0 is missing"):
        np.asarray(data)
    chunk = tmp_path / "a.zarr/features/c/0/0"
    chunk.write_bytes(b"\xff" + chunk.read_bytes()[1:])
    with pytest.raises(sd.StoreError, match="features/c/0/0 is damaged"):
        data.read(0, 1)


def test_later_rows_may_need_a_wider_form(tmp_path):
    parts = [np.eye(3, dtype=np.uint8), np.full((2, 3), 7, np.int16), np.full((2, 3), 0.1)]
    for number, part in enumerate(parts):
        np.save(tmp_path / f"{number}.npy", part)
    np.testing.assert_array_equal(
        sd.ingest(tmp_path / "*.npy", tmp_path / "a.zarr"), np.vstack(parts)
    )


def test_every_record_is_accounted_for_across_files(tmp_path):
    (tmp_path / "in").mkdir()
    first = write(tmp_path / "in/1.csv", "id,smiles\na,CCO\nb,C1CC\nc,\na,CCN\n")
    second = write(tmp_path / "in/2.tsv", "smiles\tid\tmass\nxyz\td\t1\nCCC\te\t44\n")
    write(tmp_path / "in/2.tsv.md5", "0123  2.tsv")
    data = sd.ingest(tmp_path / "in", tmp_path / "a.zarr")
    assert [data.summary[key] for key in ("read", "kept", "rejected")] == [6, 3, 3]
    assert list(data.ids) == ["a", "a", "e"]
    np.testing.assert_array_equal(data, sd.Fingerprints().transform(["CCO", "CCN", "CCC"]))
    np.testing.assert_array_equal(data.columns["mass"], [np.nan, np.nan, 44])
    assert [data.origin(n) for n in range(3)] == [
        (str(first), 1),
        (str(first), 4),
        (str(second), 2),
    ]
    assert data.rejections.values.tolist() == [
        [str(first), 2, "b", "not valid SMILES", "C1CC"],
        [str(first), 3, "c", "empty structure", ""],
        [str(second), 1, "d", "not valid SMILES", "xyz"],
    ]


def test_without_ids_rows_keep_their_record_numbers(tmp_path):
    data = sd.ingest(["CC", "C1C", "C1C", "CCO", "CCN", "C1C", "CCC"], tmp_path / "a.zarr")
    assert list(data.ids) == [0, 3, 4, 6]
    files = [write(tmp_path / "a.smi", "C1C\nCC\nCO\n"), write(tmp_path / "b.smi", "CCO x\n")]
    assert list(sd.ingest([*files, files[0]], tmp_path / "b.zarr").ids) == ["1", "2", "x", "5", "6"]


def test_mostly_rejected_names_the_likely_cause(tmp_path):
    path = write(tmp_path / "a.csv", "name,smiles\n" + "ethanol,CCO\n" * 50_000)
    with pytest.raises(sd.InputError, match=r"^5,... of .*'name' probably does not hold SMILES"):
        sd.ingest(path, tmp_path / "a.zarr", smiles_column="name")


def test_like_featurises_the_same_way_or_refuses(tmp_path):
    def ingest(data, **options):
        return sd.ingest(data, tmp_path / "out.zarr", overwrite=True, **options)

    maccs = ingest(["CCN.Cl"], fingerprint="maccs", structures="as-is").features
    assert ingest(["CCO"], like=maccs).features == maccs
    fps = write(tmp_path / "a.fps", f"#num_bits=166\n#type=Other/1\n{'00' * 21}\tx\n")
    morgan = sd.ingest(["CCO"], tmp_path / "morgan.zarr", n_bits=166)
    named = ingest(write(tmp_path / "a.csv", "a,b\n1,2\n")).features
    reordered = write(tmp_path / "b.csv", "B,extra,a\n4,5,3\n")
    assert np.asarray(ingest(reordered, like=named)).tolist() == [[3, 4]]
    for data, options in [
        (fps, {"like": maccs}),
        (morgan, {"like": maccs}),
        (np.full((2, 166), 0.5), {"like": maccs}),
        (["CCO"], {"like": maccs, "fingerprint": "ecfp4", "n_bits": 166}),
        (["CCO"], {"like": maccs, "structures": "parent"}),
        (["CCO"], {"like": ingest(np.eye(2, 2048)).features}),
        (write(tmp_path / "c.csv", "a,c\n1,2\n"), {"like": named}),
        ([tmp_path / "a.csv", fps], {}),
        (tmp_path / "a.csv", {"fingerprint": "maccs"}),
    ]:
        with pytest.raises(sd.InputError, match=r"are needed|as it must|there is no 'b'"):
            ingest(data, **options)


def test_reuse_fingerprints_only_what_is_new(tmp_path, monkeypatch):
    old = write(tmp_path / "old", "1\tCCO\n2\tCCN.Cl\n3\tCCC\n4\tCCF\n5\tCCS\n")
    new = write(tmp_path / "new", "6\tCCBr\n4\tCCF\n3\tCCCC\n2\tCCN.Cl\n7\tC1C\n")
    sd.ingest(old, tmp_path / "old.zarr", fingerprint="maccs")
    fresh = sd.ingest(new, tmp_path / "fresh.zarr", fingerprint="maccs")
    made, fingerprint = [], supervisor.fingerprint
    monkeypatch.setattr(supervisor, "fingerprint", lambda *a: made.extend(a[0]) or fingerprint(*a))
    data = sd.ingest(new, tmp_path / "new.zarr", reuse=tmp_path / "old.zarr")
    assert made == ["CCBr", "CCCC", "C1C"]
    assert (data.identity, data.summary["changed"]) == (fresh.identity, 1)
    assert data.summary["release"] == {"reused": 2, "added": 1, "changed": 1, "withdrawn": 2}
    with pytest.raises(sd.InputError, match="MACCS keys of parent structures are needed"):
        sd.ingest(new, tmp_path / "other.zarr", reuse=data, fingerprint="morgan")


def test_reuse_of_an_sdf_ignores_its_dates(tmp_path):
    from rdkit import Chem

    text = "".join(Chem.MolToMolBlock(Chem.MolFromSmiles(s)) + "$$$$\n" for s in ("CCO", "CCN"))
    old = sd.ingest(write(tmp_path / "old.sdf", text), tmp_path / "old.zarr")
    later = write(tmp_path / "new.sdf", text.replace("RDKit     ", "RDKit01012"))
    new = sd.ingest(later, tmp_path / "new.zarr", reuse=old)
    assert (new.identity, new.summary["release"]["reused"]) == (old.identity, 2)


def test_identities_follow_content_and_options(tmp_path):
    path = write(tmp_path / "a.smi", "CCO a\n")
    first, data = input_identity(path), sd.ingest(path, tmp_path / "a.zarr")
    assert first == input_identity([str(path)], fingerprint=None) != input_identity(path, n_bits=64)
    assert input_identity(write(path, "CCO bb\n")) != first
    with pytest.raises(sd.StoreError, match="overwrite"):
        sd.ingest(path, tmp_path / "a.zarr")
    assert sd.ingest(path, tmp_path / "a.zarr", overwrite=True).identity != data.identity
    assert input_identity(np.eye(3)) == input_identity(np.eye(3)) != input_identity(np.eye(3)[::-1])
