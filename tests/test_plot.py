"""What the pictures show."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from support import clusters

import salsa_dr as sd

X, LABELS = clusters(400)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def gtm():
    return sd.GTM().fit(X)


def test_density_lies_where_the_rows_are(gtm):
    rows = np.repeat(X[:1], 40_000, axis=0)
    ax = sd.plot(gtm, rows)
    image = ax.images[0]
    row, column = np.unravel_index(np.argmax(image.get_array()), image.get_array().shape)
    left, right, bottom, top = image.get_extent()
    place = left + (right - left) * column / 400, bottom + (top - bottom) * row / 400
    np.testing.assert_allclose(place, gtm.embedding_[0], atol=0.02)
    assert "40,000 rows (30,000 drawn" in ax.get_title()


def test_classes_get_a_legend_and_their_own_points(gtm):
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(kind=[f"_$x^{n}$" for n in LABELS])
    ax = sd.plot(gtm, frame, color="kind")
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 5
    for points in ax.collections:
        label = int(points.get_label()[-3])
        np.testing.assert_allclose(points.get_offsets(), gtm.embedding_[label == LABELS])


def test_numbers_get_a_scale_and_missing_ones_stay(gtm):
    values = np.where(LABELS == 0, np.nan, X[:, 0])
    missing, known = sd.plot(gtm, color=values).collections
    assert len(missing.get_offsets()) == (LABELS == 0).sum()
    np.testing.assert_array_equal(known.get_array(), X[LABELS > 0, 0])
    with pytest.raises(sd.InputError, match="399 colour values for 400"):
        sd.plot(gtm, color=values[1:])


@pytest.mark.parametrize("color", [None, LABELS, X[:, 0]])
@pytest.mark.parametrize("n_components", [1, 3])
def test_one_and_three_dimensions(n_components, color):
    ax = sd.plot(sd.GTM(n_components).fit(X), color=color)
    ax.figure.canvas.draw()
    assert (ax.name == "3d") == (n_components == 3)
    assert ax.collections


def test_the_cooling_curve_is_the_history(gtm):
    history = gtm.history_[gtm.history_["stage"] == "anneal"]
    curve = sd.plot_cooling(gtm).lines[0]
    np.testing.assert_array_equal(curve.get_xdata(), history["temperature"])
    np.testing.assert_array_equal(curve.get_ydata(), history["free_energy"])
