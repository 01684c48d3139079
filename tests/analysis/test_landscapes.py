import numpy as np
import pandas as pd
import pytest
from analysis.by_hand import responsibilities
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from rdkit import Chem
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator
from support import families, real_data

import salsa_dr as sd
from salsa_dr.analysis.landscapes import predictors


@pytest.mark.parametrize("temperature", [1, 5])
def test_a_property_landscape_is_the_weighted_mean_of_the_known_values(blobs, temperature):
    X, _, gtm = blobs
    values = np.where(np.arange(len(X)) % 4, X[:, 0] + 1e6, np.nan)
    found = sd.landscape(gtm, X, values, temperature=temperature)
    every, known = responsibilities(gtm, X, temperature), ~np.isnan(values)
    shares = every[known] / every[known].sum(axis=0)
    mean, solid = values[known] @ shares, found.support > 0.1
    std = np.sqrt((shares * (values[known, None] - mean) ** 2).sum(axis=0))
    assert (found.kind, found.n_rows, found.n_missing) == ("property", 1500, 375)
    np.testing.assert_allclose(found.density, every.sum(axis=0), atol=2e-3)
    np.testing.assert_allclose(found.support, every[known].sum(axis=0), atol=2e-3)
    np.testing.assert_allclose(found.mean[solid], mean[solid], atol=1e-3, rtol=0)
    np.testing.assert_allclose(found.std[solid], std[solid], atol=1e-2)


@pytest.mark.parametrize("form", [np.asarray, lambda X: sparse.csr_array(2.0 * X)])
def test_a_class_landscape_counts_classes_that_only_later_blocks_hold(form):
    X, labels = families(3000)
    X, labels = X[np.argsort(labels)], np.sort(labels)
    names = np.array([*"abcde", None])[labels]
    gtm = sd.GTM(grid_size=9, cooling=None).fit(rows := form(X))
    found = sd.landscape(gtm, rows, names)
    sums = responsibilities(gtm, sparse.csr_array(rows).toarray()).T @ np.eye(6)[labels][:, :5]
    solid = found.support > 0.1
    assert (found.classes, found.n_missing) == ([*"abcde"], (labels == 5).sum())
    np.testing.assert_allclose(
        found.probabilities[solid], sums[solid] / sums[solid].sum(1)[:, None], atol=1e-3
    )
    assert np.isnan(found.probabilities[found.support < 1e-9]).all()
    assert (found.predict(rows)[labels < 5] == names[labels < 5]).all()


@given(st.integers(1, 30), st.booleans())
def test_few_whole_numbers_are_classes_however_the_rows_are_sorted(blobs, count, in_order):
    X, _, gtm = blobs
    values = np.arange(len(X)) % count
    values = np.sort(values) if in_order else values
    found, forced = (sd.landscape(gtm, X, values, kind=kind) for kind in ("auto", "property"))
    assert found.kind == ("class" if count <= 12 else "property")
    means = found.probabilities @ found.classes if count <= 12 else found.mean
    np.testing.assert_allclose(
        means[found.support > 0.1], forced.mean[found.support > 0.1], atol=1e-3
    )


def test_columns_come_from_the_map_or_a_later_table_and_bounds_count_as_values(library):
    table, data, path = library
    found = sd.landscape(path, column="IC50 (nM)")
    values = pd.to_numeric(table["IC50 (nM)"].str.lstrip(">"))
    assert (found.n_censored, found.n_missing) == (100, values.isna().sum())
    np.testing.assert_allclose(found.mean, sd.landscape(sd.load(path), data, values).mean)
    later = pd.DataFrame({"id": table["id"], "late": values})[::-1]
    np.testing.assert_allclose(sd.landscape(path, column="late", annotate=later).mean, found.mean)


def test_the_best_nodes_need_many_rows_as_well_as_good_ones(blobs):
    X, labels, gtm = blobs
    active = (labels == 2) & (np.arange(len(X)) % 5 > 0)
    best = (found := sd.landscape(gtm, X, active)).best(3)
    assert found.classes[found.class_number()] == 1
    assert (labels[np.isin(gtm.predict(X), best["node"])] == 2).all()
    assert (best["support"] > 10).all()
    assert (best["bound"] < best["p_1"]).all()
    assert (found.best(110)["p_1"] > 0).all()
    by_value = sd.landscape(gtm, X, X[:, 0])
    assert by_value.best(3, "low")["mean"].max() < X[:, 0].mean() < by_value.best(3)["mean"].min()


@pytest.mark.filterwarnings("error")
def test_many_classes_make_a_frame_without_warnings(blobs):
    X, _, gtm = blobs
    found = sd.landscape(gtm, X, np.arange(len(X)) % 150, kind="class")
    np.testing.assert_array_equal(found.to_frame().filter(like="p_"), found.probabilities)


def test_mistakes_are_named(blobs, library):
    X, labels, gtm = blobs
    spoilt = X.copy()
    spoilt[1234, 3] = np.nan
    for arguments, options, message in [
        ((gtm, X, labels[1:]), {}, "1,499 values for 1,500 rows"),
        ((gtm, X, np.full(len(X), np.nan)), {}, "No row has a value"),
        ((gtm, spoilt, labels), {}, "NaN in row 1,234"),
        ((gtm, X, X[:, 0]), {"kind": "class"}, "over 256 classes"),
        ((gtm, X), {"temperature": 0}, "temperature must be"),
        ((gtm,), {}, "needs the rows"),
        ((sd.PCA(2).fit(X), X), {}, "made by PCA"),
        ((library[2], None, "ring"), {"kind": "property"}, "holds text"),
        ((library[2], None, "weight"), {}, "no column 'weight'"),
    ]:
        with pytest.raises(sd.InputError, match=message):
            sd.landscape(*arguments, **options)


def test_predictions_average_the_nodes_drawn_half_a_row_towards_the_mean(blobs):
    X, _, gtm = blobs
    y, shares = X[:1000, 0], responsibilities(gtm, X, 3)
    nodes = (y @ shares[:1000] + 0.5 * y.mean()) / (shares[:1000].sum(axis=0) + 0.5)
    regressor = sd.LandscapeRegressor(gtm, temperature=3).fit(X[:1000], y)
    np.testing.assert_allclose(regressor.predict(X[1000:]), shares[1000:] @ nodes, atol=1e-3)
    assert regressor.predict(X[7:8]) == regressor.predict(X)[7]
    assert clone(regressor).gtm is gtm


def test_noisy_values_get_a_smoother_landscape_and_predict_better_for_it(blobs):
    X, labels, gtm = blobs
    y = labels + 3 * np.random.default_rng(0).normal(size=len(X))
    fit = lambda y, **options: sd.LandscapeRegressor(gtm, **options).fit(X[:400], y[:400])  # noqa: E731
    assert fit(y).temperature_ > max(1, fit(X[:, 0]).temperature_)
    errors = [1 - fit(y, temperature=t).score(X[400:], labels[400:]) for t in ("auto", 1)]
    assert errors[0] < 0.8 * errors[1]


def test_the_classifier_takes_molecules_a_saved_map_and_a_column(library):
    table, data, path = library
    classifier = sd.LandscapeClassifier().fit(data, "ring")
    assert classifier.score(table["smiles"][:50], table["ring"][:50]) > 0.9
    on_map = sd.LandscapeClassifier(path).fit(table[["smiles", "acid"]][:100], "acid")
    assert on_map.gtm_.grid_size_ == (12, 12)
    assert on_map.classes_.tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["LandscapeClassifier", "LandscapeRegressor"])
def test_the_predictors_follow_scikit_learn(name, monkeypatch):
    def brief(n_rows, flexible=predictors._flexible):
        """The checks fit seventy maps. Only those that test accuracy are large."""
        return flexible(n_rows).set_params(**{"max_iter": 5} if n_rows < 100 else {})

    monkeypatch.setattr(predictors, "_flexible", brief)
    check_estimator(getattr(sd, name)())


@pytest.mark.parametrize(
    ("file", "label", "least"), [("bace.csv.gz", "Class", 0.84), ("BBBP.csv", "p_np", 0.85)]
)
def test_class_landscapes_predict_real_assays(file, label, least):
    table = pd.read_csv(real_data(f"moleculenet/{file}"), usecols=["smiles", label])
    data, folds = sd.ingest(table, "data.zarr"), StratifiedKFold(5, shuffle=True, random_state=0)
    X, y = np.asarray(data), np.asarray(data.columns[label])
    assert (
        cross_val_score(sd.LandscapeClassifier(), X, y, cv=folds, scoring="roc_auc").mean() >= least
    )


def test_magnification_adds_up_to_a_curves_length_and_a_planes_area():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 4, 2000)
    arc = 3 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.05, (2000, 2))
    curve = sd.GTM(1, grid_size=60, basis_size=8, cooling=None).fit(arc)
    assert sd.magnification(curve).mean() * 2 == pytest.approx(12, rel=0.05)
    plane = rng.random((3000, 2)) @ np.array([[6, 0, 0], [0, 3, 4.0]]) + rng.normal(
        0, 0.1, (3000, 3)
    )
    sheet = sd.GTM(grid_size=20, basis_size=4, cooling=None).fit(plane)
    assert sd.magnification(sheet).mean() * 4 == pytest.approx(30, rel=0.15)


def test_a_nodes_nearest_rows_are_its_own_first(blobs):
    X, _, gtm = blobs
    found, homes = sd.describe_nodes(gtm, X, n_nearest=4, n_features=2), gtm.predict(X)
    assert found["rows"].tolist() == np.bincount(homes, minlength=110).tolist()
    assert found["rows"].min() < 4 < found["rows"].max()
    for node, distances in enumerate(cdist(gtm.node_centers_, X)):
        nearest = np.lexsort((distances, homes != node))[:4]
        assert found["ids"][node] == nearest.tolist()
        np.testing.assert_allclose(found["distances"][node], distances[nearest], atol=1e-3)


def test_a_nodes_telling_feature_is_what_sets_it_apart():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(900, 4)), columns=[*"abcd"])
    table.loc[:99, "c"] += 9
    gtm = sd.GTM(grid_size=8, cooling=None).fit(table)
    (found,) = sd.describe_nodes(gtm, table, gtm.predict(table[:1])).to_dict("records")
    assert found["features"][0] == "c"
    assert found["values"][0] > 7 > 2 > found["overall"][0]


def test_bits_are_named_by_substructures_of_the_nodes_molecules(library):
    fullest = sd.landscape(library[2]).best(5)["node"]
    named = 0
    for node in sd.describe_nodes(library[2], nodes=fullest).to_dict("records"):
        for fragment in (name.partition(": ")[2] for name in node["features"] if ": " in name):
            pattern, named = Chem.MolFromSmarts(fragment), named + 1
            assert any(Chem.MolFromSmiles(one).HasSubstructMatch(pattern) for one in node["smiles"])
    assert named > 10


def test_a_picture_puts_each_node_in_its_place_and_fades_the_thin_ones(blobs):
    X, labels, gtm = blobs
    found = sd.landscape(gtm, X, gtm.embedding_[:, 0])
    image = sd.plot_landscape(found).images[0].get_array()
    assert image.shape == (10, 11, 4)
    opacity = image[..., 3].T.ravel()
    assert opacity[found.support >= 10].min() == 1
    assert opacity[found.support < 0.2].max() < 0.1
    green = np.ma.masked_where(image[..., 3] < 1, image[..., 1]).mean(axis=0).compressed()
    assert (np.diff(green) > 0).all()  # viridis brightens from left to right
    legend = sd.plot_landscape(
        sd.landscape(gtm, X, np.array([*"abcd", "$x$"])[labels])
    ).get_legend()
    assert r" \$x\$" in [text.get_text() for text in legend.texts]
    for n_components in (1, 3):
        other = sd.GTM(n_components, grid_size=6, cooling=None).fit(X[:300])
        for subject in (other, sd.landscape(other, X, labels), sd.landscape(other, X)):
            sd.plot_landscape(subject).figure.canvas.draw()
    pyplot.close("all")
