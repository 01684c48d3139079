"""Precomputed matrices: their files, and what is refused."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import io, sparse
from scipy.spatial.distance import cdist, pdist, squareform
from support import clusters, real_data

import salsa_dr as sd

NAMES = ["Ayr", "Bath Spa", "C", "NA", "Ely"]
MATRIX = squareform([1.5, 2, 3.25, 4, 1, 2, 3.5, 1.75, 2.5, 1.25])
FRAME = pd.DataFrame(MATRIX, NAMES, NAMES)
NUMBERED = pd.DataFrame(MATRIX, *[[434, 445, 465, 472, 490]] * 2)
TOTALLED = pd.concat([FRAME, FRAME.sum().to_frame("Total").T]).assign(Total=lambda f: f.sum(axis=1))
LOWER = np.tri(5, dtype=bool)


def fit(matrix, weights=None, **parameters):
    return sd.MDS(metric="precomputed", **parameters).fit(matrix, weights=weights)


def ragged(first, names, delimiter=","):
    rows = ([f'"{NAMES[n]}"'] * names + list(map(str, MATRIX[n, : n + first])) for n in range(5))
    return "\n".join(map(delimiter.join, rows))


TEXTS = {
    "pandas": (FRAME.to_csv(), NAMES),
    "corner": (FRAME.to_csv(index_label="town"), NAMES),
    "R": (FRAME.to_csv(sep=" ", index_label=False, quoting=2), NAMES),
    "header only": (FRAME.to_csv(index=False), NAMES),
    "labels only": (FRAME.to_csv(header=False, sep="\t"), NAMES),
    "bare": (FRAME.to_csv(header=False, index=False), None),
    "continental": ("\ufeff" + FRAME.to_csv(sep=";", decimal=",", lineterminator="\r\n"), NAMES),
    "titled": ("Miles,,,,,\n,,,,,\n" + FRAME.to_csv() + ",,,,,\n", NAMES),
    "margin": ("".join(f",{line},\n" for line in FRAME.to_csv().splitlines()), NAMES),
    "totals row": (TOTALLED.iloc[:, :-1].to_csv(), NAMES),
    "totals column": (TOTALLED.iloc[:-1].to_csv(), NAMES),
    "totals": (TOTALLED.to_csv(), NAMES),
    "totals, no corner": (TOTALLED.mask(TOTALLED > 40).to_csv(), NAMES),
    "sums and means": (pd.concat([FRAME, FRAME.agg(["sum", "mean"]).round(2)]).to_csv(), NAMES),
    "units": (FRAME.to_csv().replace("\n", "\n,-,-,-,-,-\n", 1), NAMES),
    "columns shuffled": (FRAME.iloc[:, ::-1].to_csv(), NAMES),
    "lower": (FRAME.where(LOWER).to_csv(), NAMES),
    "upper": (FRAME.where(~LOWER).to_csv(na_rep="NA"), NAMES),
    "blank diagonal": (FRAME.where(MATRIX > 0).to_csv(header=False, index=False), None),
    "dashed diagonal": (FRAME.where(MATRIX > 0).to_csv(na_rep="-"), NAMES),
    "ragged": (ragged(1, False), None),
    "PHYLIP": ("  5\n" + ragged(0, True, "  "), NAMES),
    "bare triangle": (ragged(0, True), NAMES),
    "R's print": (FRAME.where(~LOWER.T).iloc[1:, :-1].to_csv(), NAMES),
    "numbered": (NUMBERED.to_csv(), list(map(str, NUMBERED))),
    "numbered header": (NUMBERED.to_csv(index=False), list(map(str, NUMBERED))),
    "numbered by R": (NUMBERED.to_csv(index_label=False), list(map(str, NUMBERED))),
    "numbered rows": (NUMBERED.to_csv(header=False), list(map(str, NUMBERED))),
    "counted": (pd.DataFrame(MATRIX).to_csv(), list("01234")),
    "counted header": (pd.DataFrame(MATRIX).to_csv(index=False), list("01234")),
    "NumPy": ("# miles\n" + "\n".join(" ".join(f"{v:.18e}" for v in row) for row in MATRIX), None),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_text_as_people_save_it(kind, tmp_path):
    text, labels = TEXTS[kind]
    (path := tmp_path / "matrix.csv").write_bytes(text.encode())
    for method in (sd.MDS, sd.ClassicalMDS):
        model = method(metric="precomputed").fit(path)
        np.testing.assert_array_equal(
            model.embedding_, method(metric="precomputed").fit_transform(MATRIX)
        )
        assert model.row_labels() == labels


WRITERS = {
    "m.npy": lambda path: np.save(path, MATRIX.astype(">f4")),
    "condensed.npy": lambda path: np.save(path, squareform(MATRIX)),
    "m.npz": lambda path: np.savez(path, distances=MATRIX),
    "m.mat": lambda path: io.savemat(path, {"D": MATRIX}),
    "m.zarr": lambda path: zarr.create_array(path, data=MATRIX, chunks=(2, 3)),
    "dataset.zarr": lambda path: sd.ingest(MATRIX, path),
    "m.xlsx": FRAME.to_excel,
    "m.parquet": FRAME.to_parquet,
    "m.csv.gz": FRAME.to_csv,
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats(name, tmp_path):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(fit(tmp_path / name).embedding_, fit(MATRIX).embedding_)


def test_an_item_may_be_called_total():
    cereals = FRAME.rename(index={"Ely": "Total"}, columns={"Ely": "Total"})
    assert [sd.open_matrix(one).shape for one in (cereals, cereals[:3])] == [(5, 5), (3, 5)]


def test_a_sheet_of_notes_is_not_the_matrix(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "m.xlsx") as book:
        pd.Series(["Miles", "by road"]).to_excel(book, sheet_name="Read me", index=False)
        FRAME.to_excel(book, sheet_name="Miles")
    np.testing.assert_array_equal(sd.open_matrix(path).read_all(), MATRIX)


def test_objects_in_python():
    expected = fit(MATRIX).embedding_
    lazy, masked = dask.array.from_array(MATRIX, 2), np.ma.masked_array(MATRIX * LOWER, ~LOWER)
    for given in (FRAME, FRAME.reset_index(), MATRIX.tolist(), squareform(MATRIX), lazy, masked):
        np.testing.assert_array_equal(fit(given).embedding_, expected)


def test_labels_decide_which_column_is_which(tmp_path):
    weights = pd.DataFrame(np.random.default_rng(0).random((5, 5)), NAMES, NAMES)
    model = fit(FRAME, weights.iloc[::-1, ::-1])
    np.testing.assert_array_equal(model.embedding_, fit(MATRIX, weights.to_numpy()).embedding_)
    model.save(tmp_path / "map.zarr")
    loaded = sd.load(tmp_path / "map.zarr")
    assert loaded.row_labels() == NAMES
    np.testing.assert_array_equal(
        loaded.transform(FRAME.iloc[:2, ::-1] + 1), model.transform(MATRIX[:2] + 1)
    )
    with pytest.raises(sd.InputError, match="nothing labelled Ely"):
        loaded.transform(FRAME.iloc[:2].rename(columns={"Ely": "Rye"}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FRAME.to_csv().replace("3.25", "far", 1), "row 'Ayr', column 'NA' holds 'far'"),
        (FRAME.iloc[:4].to_csv(), "4 rows and 5 columns"),
        (FRAME.to_csv()[:-14], "row 'Ely' has 3 cells.*cut short"),
        ("a;b;c\n0;1,500;2,250\n1,500;0;1,250\n2,250;1,250;0", "--decimal"),
        ("a,b,c\n0,587,1.212\n587,0,920\n1.212,920,0", "points may be decimal marks"),
        ("0,1,2\n0,3\n0", "upper triangle"),
        ("a,b,1\na,c,2\nb,c,3\nb,d,2", "a line for each pair"),
        ((FRAME * LOWER).to_csv(), "leave it empty or NaN, not 0"),
        ("", "no values"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(text, message, tmp_path):
    (path := tmp_path / "matrix.csv").write_text(text)
    with pytest.raises(sd.InputError, match=message):
        fit(path)


def changed(value, row=1, column=3):
    matrix = MATRIX.copy()
    matrix[row, column] = matrix[column, row] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "weights", "message"),
    [
        (changed(-2), None, "-2 at row 1, column 3"),
        (changed(np.inf), None, "inf at row 1, column 3.*NaN"),
        (0 * MATRIX, None, "Every dissimilarity is 0"),
        (MATRIX, 0 * MATRIX, "No pair has"),
        (MATRIX, changed(-1), "weight at row 1, column 3"),
        (MATRIX, np.ones((4, 4)), "must be 5 x 5"),
        (MATRIX, np.ones(5), r"shape \(5,\)"),
        (sparse.csr_array(MATRIX), None, "0 or unknown"),
        (np.exp(-MATRIX), None, "looks like similarities: its diagonal.*proximity='similarity'"),
    ],
)
def test_what_cannot_be_dissimilarities_is_refused(matrix, weights, message):
    with pytest.raises(sd.InputError, match=message):
        fit(matrix, weights)


def test_a_matrix_is_not_silently_taken_for_features():
    with pytest.raises(sd.InputError, match="metric='precomputed'"):
        sd.MDS().fit(MATRIX)
    assert sd.MDS(metric="euclidean").fit(MATRIX).metric_ == "euclidean"


@pytest.mark.parametrize("size", [20, 1600])
def test_asymmetry(size):
    X = clusters(size)[0]
    matrix = cdist(X, X)
    expected = fit(matrix).stress_
    matrix[3, size - 2] += 1e-15
    assert fit(matrix).stress_ == pytest.approx(expected)
    matrix[3, size - 2] += 0.5
    with pytest.raises(
        sd.InputError, match=f"(3, column {size - 2:,}|{size - 2:,}, column 3).*symmetrize=True"
    ):
        fit(matrix)
    matrix *= np.random.default_rng(0).uniform(0.8, 1.2, matrix.shape)
    assert fit(matrix, symmetrize=True).stress_ == pytest.approx(
        fit((matrix + matrix.T) / 2).stress_, rel=1e-3
    )


def test_similarities_with_a_blank_diagonal():
    X = clusters(30, 3)[0]
    similarities = squareform(np.exp(-pdist(X) / 4))
    with pytest.raises(sd.InputError, match="looks like similarities"):
        fit(similarities)
    model = fit(similarities, proximity="similarity")
    np.testing.assert_array_equal(model.embedding_, fit(1 - similarities - np.eye(30)).embedding_)
    np.testing.assert_allclose(
        model.transform(similarities + np.eye(30)), model.embedding_, atol=1e-6
    )
    assert fit(similarities, proximity="dissimilarity").stress_ > 0.2


@pytest.mark.parametrize("order", [">", "<"])
def test_damds_files_of_either_byte_order(order, tmp_path):
    rng, X = np.random.default_rng(0), clusters(60)[0]
    distances, weights = (500 * cdist(X, X)).astype(int), rng.integers(32767, size=(60, 60))
    distances[2, 7] = distances[7, 2] = -1
    for name, values in (("d.bin", distances), ("w.bin", weights)):
        values.astype(f"{order}i2").tofile(tmp_path / name)
    expected = fit(np.where(distances < 0, np.nan, distances / 32767), weights / 32767)
    np.testing.assert_array_equal(
        fit(tmp_path / "d.bin", tmp_path / "w.bin").embedding_, expected.embedding_
    )
    (tmp_path / "d.bin").write_bytes((tmp_path / "d.bin").read_bytes()[:-2])
    with pytest.raises(sd.InputError, match="truncated"):
        fit(tmp_path / "d.bin")


def test_a_byte_order_that_cannot_be_told_is_asked_for(tmp_path):
    squareform([1, 2, 3, 258, 513, 768]).astype("<i2").tofile(path := tmp_path / "d.bin")
    with pytest.raises(sd.InputError, match="--byte-order"):
        fit(path)
    assert sd.open_matrix(path, byte_order="little").read(0, 1)[0, 3] == 3 / 32767


def test_matrices_in_an_object_store(bucket, tmp_path):
    np.save(tmp_path / "m.npy", MATRIX)
    bucket.put(str(tmp_path / "m.npy"), "bucket/m.npy")
    np.testing.assert_array_equal(fit("s3://bucket/m.npy").embedding_, fit(MATRIX).embedding_)


def test_the_damds_example():
    files = [real_data(f"damds/{name}.bin") for name in ("dist", "weight")]
    model = fit(*files, n_components=3)
    given, weights = (np.fromfile(file, ">i2").reshape(1000, 1000) / 32767 for file in files)
    errors = cdist(model.embedding_, model.embedding_) - given
    assert model.stress_ == pytest.approx(
        (weights * errors**2).sum() / (weights * given**2).sum(), rel=1e-5
    )
    assert model.stress_ < 0.04


@pytest.mark.parametrize("loss", ["stress", "sammon", "nonmetric"])
def test_ekmans_colours_form_a_circle_in_wavelength_order(loss):
    path = real_data("dissimilarities/ekman.csv")
    with pytest.raises(sd.InputError, match="looks like similarities"):
        fit(path)
    points = fit(path, proximity="similarity", loss=loss).embedding_ @ [1, 1j]
    turns = np.angle(np.roll(points, 1) / points)
    assert len(set(np.sign(turns))) == 1
    assert abs(turns.sum()) == pytest.approx(2 * np.pi)
    assert np.abs(points).std() < 0.15 * np.abs(points).mean()


def test_the_morse_confusions():
    path = real_data("dissimilarities/morse2.csv")
    with pytest.raises(sd.InputError, match=r"row '[.-]+', column '[.-]+'.*--symmetrize"):
        fit(path)
    rounded = fit(real_data("dissimilarities/morse.csv"))
    assert fit(path, symmetrize=True).stress_ == pytest.approx(rounded.stress_, rel=0.02)
