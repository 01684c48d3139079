"""What makes a figure fit for a slide: colours, crops, highlights, cards and labels."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from cli.launching import salsa
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.text import Text
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator

import salsa_dr as sd

CORES = "O=C(NCCc1ccccc1)c1ccc({})cc1", "CN1CCN(CC1)S(=O)(=O)c1ccc2cc({})ccc2n1", "C1CC2OC1CC2OCC{}"
GROUPS = "F", "Cl", "Br", "I", "O", "N"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def assay():
    """Series of six, five and four analogues. The first row is far more potent than the others."""
    smiles = [core.format(group) for n, core in enumerate(CORES) for group in GROUPS[n:]]
    values = [9.5, *np.linspace(5, 6, len(smiles) - 1).round(2)]
    return pd.DataFrame({"id": [f"m{n}" for n in range(15)], "smiles": smiles, "pIC50": values})


@pytest.fixture(scope="module")
def model(assay):
    return sd.PCA().fit(assay)


def drawn(ax, label):
    return next(one for one in ax.collections if one.get_label() == label)


def legend(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


def captions(ax):
    return [text.get_text() for text in ax.texts if type(text).__name__ == "FittedText"]


def pixels(ax, color):
    ax.figure.canvas.draw()
    left, bottom, right, top = ax.bbox.extents.astype(int)
    image = np.asarray(ax.figure.canvas.buffer_rgba())[::-1][bottom:top, left:right, :3]
    return (np.abs(image - np.array(color)).max(axis=2) < 25).sum()


def assert_no_text_overlaps(ax):
    ax.figure.canvas.draw()
    texts = [*ax.texts, ax.title, *ax.get_legend().get_texts()] if ax.get_legend() else ax.texts
    shown = [text for text in texts if text.get_visible() and text.get_text()]
    for one, other in combinations(shown, 2):
        boxes = (Text.get_window_extent(text).padded(-0.5) for text in (one, other))
        assert not next(boxes).overlaps(next(boxes)), (one, other)


def test_a_title_is_plain_text_and_may_be_left_out():
    ax = sd.plot(np.eye(2), title=r"From $5 to $\nonsense")
    ax.figure.canvas.draw()
    assert ax.get_title() == r"From \$5 to \$\nonsense"
    assert sd.plot(np.eye(2), title="").get_title() == ""


def test_a_colour_map_serves_numbers_classes_and_highlights():
    xy = np.eye(2)
    assert drawn(sd.plot(xy, color=[0.5, 1], cmap="magma"), "coloured").cmap.name == "magma"
    blended = drawn(sd.plot(xy, color=[0.5, 1], cmap="black,white"), "coloured").cmap
    np.testing.assert_allclose(blended(0.5)[:3], 0.5, atol=0.01)
    classes = drawn(sd.plot(xy, color=["a", "b"], cmap="gray,red"), "coloured")
    colors = dict(zip(classes.get_offsets()[:, 0], map(to_hex, classes.get_fc()), strict=True))
    assert colors == {1: "#808080", 0: "#ff0000"}
    marked = drawn(sd.plot(xy, highlight="x > 0", cmap="blue"), "highlighted")
    assert to_hex(marked.get_fc()[0]) == "#0000ff"
    with pytest.raises(sd.InputError, match="such as viridis"):
        sd.plot(xy, cmap="virdis")
    with pytest.raises(sd.InputError, match="2 classes"):
        sd.plot(xy, color=["a", "b"], cmap="red")


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_a_crop_leaves_out_the_rows_beyond_it(n_rows):
    xy = np.random.default_rng(0).uniform(size=(n_rows, 2))
    inside = (xy[:, 0] <= 0.5) & (xy[:, 1] >= 0.25)
    crop = 0, 0.5, 0.25, 1
    ax = sd.plot(xy, color=np.where(inside, "in", "out"), crop=crop)
    assert (*ax.get_xlim(), *ax.get_ylim()) == crop
    assert f"in ({inside.sum():,})" in legend(ax)
    assert not any(entry.startswith("out") for entry in legend(ax))
    assert f"{inside.sum():,} in view" in sd.plot(xy, crop=crop).get_title()
    for wrong, message in [((2, 3, 2, 3), "No row lies"), ((1, 0), "a low and a high end")]:
        with pytest.raises(sd.InputError, match=message):
            sd.plot(xy, color=inside, crop=wrong)


def test_only_the_highlighted_rows_have_colour(model, assay):
    wanted = ((assay["pIC50"] > 5.7) & assay["smiles"].str.contains("N")).to_numpy()
    conditions = ["pIC50 > 5.7", "smiles contains N"]
    marked = drawn(sd.plot(model, highlight=conditions), "highlighted").get_offsets()
    assert sorted(marked[:, 0]) == pytest.approx(sorted(model.embedding_[wanted, 0]))
    ax = sd.plot(model, color="pIC50", highlight=conditions, crop="marked")
    assert sorted(drawn(ax, "coloured").get_array()) == sorted(assay["pIC50"][wanted])
    with pytest.raises(sd.InputError, match="no column 'pKi'"):
        sd.plot(model, highlight="pKi > 7")
    with pytest.raises(sd.InputError, match="Nothing is marked"):
        sd.plot(model, highlight="pIC50 > 70", crop="marked")


def test_a_highlight_finds_its_column_in_an_overlay(model, assay):
    ax = sd.plot(model, overlay=assay[:3].assign(bought=[0, 1, 0]), highlight="bought == 1")
    marked = drawn(ax, "highlighted").get_offsets()
    np.testing.assert_allclose(marked, model.embedding_[1:2], atol=1e-6)


@pytest.mark.parametrize("n_axes", [1, 3])
def test_highlights_and_crops_in_one_and_three_dimensions(n_axes):
    points = np.random.default_rng(0).uniform(size=(200, n_axes))
    ax = sd.plot(points, highlight="x < 0.2", crop=[0.1, 1] + [0, 1] * (n_axes - 1))
    assert f"highlighted ({((points[:, 0] < 0.2) & (points[:, 0] >= 0.1)).sum()})" in legend(ax)
    assert pixels(ax, (232, 89, 12))
    with pytest.raises(sd.InputError, match="on two axes"):
        sd.plot(points, label=0)


def test_a_rare_class_shows_in_a_crowd_but_never_seems_to_fill_it():
    rng = np.random.default_rng(0)
    xy, is_rare = rng.uniform(size=(100_000, 2)), np.arange(100_000) < 5
    assert pixels(sd.plot(xy, color=is_rare.astype(int), cmap="blue,red"), (255, 0, 0)) > 5 * 9
    ax = sd.plot(xy, color=(rng.uniform(size=100_000) < 0.05).astype(int), cmap="blue,red")
    assert pixels(ax, (255, 0, 0)) < 0.25 * pixels(ax, (0, 0, 255))


@pytest.mark.parametrize("n_axes", [2, 3])
def test_the_names_of_crowded_rows_never_overlap(n_axes):
    points = np.random.default_rng(0).normal(size=(40, n_axes)) ** 3
    frame = pd.DataFrame(points, columns=[*"xyz"[:n_axes]])
    ax = sd.plot(frame.assign(id=[f"compound {n}" for n in range(40)]))
    assert_no_text_overlaps(ax)
    assert sum(text.get_visible() for text in ax.texts) > 30
    ax.figure.set_size_inches(3, 3)
    assert_no_text_overlaps(ax)


def test_the_largest_series_stand_beside_the_map_with_their_cores(model, assay):
    found = sd.series(model, column="pIC50")
    ax = sd.plot(model, color="pIC50", series=2)
    expected = []
    for number in range(2):
        values = assay["pIC50"][found.labels == number]
        expected += [f"Series {number}: {len(values)} rows", f"median pIC50: {values.median():.3g}"]
    assert captions(ax) == expected
    starts = [line[0] for line in drawn(ax, "leaders").get_segments()]
    np.testing.assert_allclose(starts, model.embedding_[found.representatives[:2]])
    structures = [one for one in ax.collections if one.get_label() == "structure"]
    for structure, core in zip(structures, found.cores([0, 1]), strict=True):
        assert len(structure.get_paths()) >= Chem.MolFromSmiles(core).GetNumBonds()
    ranked = found.to_frame(1)
    assert captions(sd.plot(model, series=ranked))[0].startswith(
        f"1. Series {ranked['series'][0]}:"
    )
    assert captions(sd.plot(model, series=found.scaffolds(1)))[0].startswith("1. Scaffold")


@pytest.mark.parametrize("size", [None, (5, 4), (20, 4)])
def test_cards_never_overlap_and_their_lines_never_cross(model, size):
    ax = sd.plot(model, color="pIC50", label=[f"m{n}" for n in range(10)], size=size)
    assert len(captions(ax)) == 20
    assert_no_text_overlaps(ax)

    def sides(line, points):
        (dx, dy), offsets = line[1] - line[0], points - line[0]
        return np.prod(dx * offsets[:, 1] - dy * offsets[:, 0])

    for one, other in combinations(drawn(ax, "leaders").get_segments(), 2):
        assert sides(one, other) >= 0 or sides(other, one) >= 0


def test_cliffs_are_lines_between_their_two_rows(model):
    pairs = sd.cliffs(model, "pIC50")
    assert len(pairs) > 1
    ends = model.embedding_[pairs[["row_a", "row_b"]].to_numpy()]
    for given, count in [(1, 1), (pairs, len(pairs))]:
        parts = sd.plot(model, color="pIC50", cliffs=given).collections
        lines = [
            line for one in parts if one.get_label() == "cliffs" for line in one.get_segments()
        ]
        assert sorted(np.reshape(lines, (-1, 4)).tolist()) == sorted(
            ends[:count].reshape(-1, 4).tolist()
        )
    with pytest.raises(sd.InputError, match="Give --color"):
        sd.plot(model, cliffs=3)
    with pytest.raises(sd.InputError, match="another structure"):
        sd.plot(model, cliffs=pairs.assign(smiles_a="CCO"))


def similarities(smiles, query):
    morgan = rdFingerprintGenerator.GetMorganGenerator(2).GetFingerprint
    query, *others = (morgan(Chem.MolFromSmiles(one)) for one in (query, *smiles))
    return np.array(DataStructs.BulkTanimotoSimilarity(query, others))


@pytest.mark.parametrize("hit", ["m7", CORES[1].format("C")])
def test_the_neighbours_of_a_hit_are_listed_and_marked(model, assay, hit):
    is_id = hit == "m7"
    truth = similarities(assay["smiles"], assay["smiles"][7] if is_id else hit)
    found = sd.neighbors_of(assay, hit, 5)
    assert found["rank"].tolist() == list(range(not is_id, 6))
    np.testing.assert_allclose(found["similarity"], np.sort(truth)[::-1][: len(found)])
    rows = found["id"].str[1:].astype(int)
    np.testing.assert_allclose(found["similarity"], truth[rows])
    assert found[[*assay]].values.tolist() == assay.loc[rows].values.tolist()
    assert len(sd.neighbors_of(model, hit, radius=0.7)) == (truth >= 0.3).sum()

    ax = sd.plot(model, color="pIC50", neighbors_of=hit, n_neighbors=5)
    np.testing.assert_allclose(drawn(ax, "neighbours").get_offsets(), model.embedding_[rows[-5:]])
    place = model.embedding_[7:8] if is_id else model.transform([hit])
    np.testing.assert_allclose(drawn(ax, "hit").get_offsets(), place)
    nearest = found.iloc[-5]
    detail = f"similarity {nearest['similarity']:.2g}; pIC50: {nearest['pIC50']:g}"
    assert captions(ax)[2:4] == [f"1. {nearest['id']}", detail]


def test_a_hit_may_be_a_row_of_numbers_but_must_exist(model):
    X = np.random.default_rng(0).normal(size=(50, 5))
    found = sd.neighbors_of(X, 3, 4)
    assert found["id"].tolist() == np.argsort(np.linalg.norm(X - X[3], axis=1))[:5].tolist()
    with pytest.raises(sd.InputError, match="neither a valid SMILES nor the id"):
        sd.neighbors_of(model, "m99")


def test_the_commands(assay, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assay.to_csv("assay.csv", index=False)
    salsa("fit", "pca", "assay.csv", "-o", "map.zarr")
    salsa("neighbors", "map.zarr", "--of", "m1", "-k", "3", "-o", "near.csv")
    salsa("search", "assay.csv", "--smiles", assay["smiles"][1], "-k", "4", "-o", "hits.csv")
    near, hits = pd.read_csv("near.csv"), pd.read_csv("hits.csv")
    assert near["similarity"].tolist() == pytest.approx(hits["similarity"].tolist())
    assert near["pIC50"][0] == hits["pIC50"][0] == assay["pIC50"][1]
    options = "--series", "2", "--cliffs", "5", "--label", "near.csv", "--highlight", "pIC50 > 5"
    salsa("plot", "map.zarr", "--color", "pIC50", *options, "--title", "Amides", "-o", "map.svg")
    picture = (tmp_path / "map.svg").read_text()
    assert all(f"<!-- {text}" in picture for text in ("Amides", "Series 1", "m1"))
