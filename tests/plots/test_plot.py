"""What the pictures show."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from support import clusters, families

import salsa_dr as sd
from salsa_dr.plots.scene import open_scene
from salsa_dr.plots.spots import gather_spots
from salsa_dr.plots.view import View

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


def coloured(ax):
    return next(one for one in ax.collections if one.get_label() == "coloured")


def legend(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("order", [1, -1])
def test_stacked_rows_show_their_shares_whatever_their_order(order):
    xy = np.vstack([np.zeros((400, 2)), [[1, 1], [-1, -1]]])[::order]
    ax = sd.plot(xy, color=(["a"] * 300 + ["b"] * 100 + ["a", "a"])[::order], dpi=200)
    ax.figure.canvas.draw()
    image = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3]

    def pixels(colour, point):
        x, y = ax.transData.transform(point).astype(int)
        return (image[y - 30 : y + 30, x - 30 : x + 30] == colour).all(axis=2).sum()

    blue, orange = pixels((0, 114, 178), (0, 0)), pixels((230, 159, 0), (0, 0))
    assert blue / orange == pytest.approx(3, rel=0.12)
    assert blue > 3 * pixels((0, 114, 178), (1, 1)) > 0


def test_each_node_of_a_fingerprint_map_shows_its_mean():
    bits, labels = families(600, 512)
    model, values = sd.GTM(grid_size=6).fit(bits), labels + np.linspace(0, 0.9, 600)
    nodes = np.rint((model.embedding_ + 1) * 2.5) @ [6, 1]
    expected = pd.Series(values).groupby(nodes).agg(["mean", "size"])
    spots = coloured(sd.plot(model, color=values))
    expected = expected.loc[np.rint((spots.get_offsets() + 1) * 2.5) @ [6, 1]]
    assert expected["size"].sum() == 600
    np.testing.assert_allclose(spots.get_array(), expected["mean"])
    assert (np.sign(np.diff(spots.get_sizes())) == np.sign(np.diff(expected["size"]))).all()


@given(st.integers(1, 3), st.sampled_from([1, 50, 30_000]), st.sampled_from([1e-6, 1, 1e6]))
@settings(max_examples=12)
def test_spots_lose_no_row(n_axes, n_rows, scale):
    rng = np.random.default_rng(n_rows)
    xy, kinds = scale * rng.uniform(5, 6, (n_rows, n_axes)), rng.integers(3, size=n_rows)
    scene = open_scene(xy, color=kinds)
    spots = gather_spots(scene.layers[0], View.around(scene.layers, scene.axes), scene.coloring)
    assert spots.tallies.sum(axis=0)[:-1].tolist() == np.unique_counts(kinds).counts.tolist()
    np.testing.assert_allclose(spots.counts @ spots.positions, xy.sum(axis=0))
    assert len(spots.counts) <= (60_000 if n_axes == 2 else 4000)


def test_class_names_stay_text_and_rare_ones_are_counted(gtm):
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(kind=[f"_$x^{n}$" for n in LABELS])
    ax = sd.plot(gtm, frame, color="kind")
    ax.figure.canvas.draw()
    assert legend(ax)[1:6] == [rf"_\$x^{n}\$ ({(n == LABELS).sum()})" for n in range(5)]
    clustered = pd.Series(np.arange(400) % 40, name="cluster")
    assert "other (160)" in legend(sd.plot(gtm, color=clustered))


def test_long_names_that_differ_at_the_end_stay_apart():
    names = [f"Bioorganic and Medicinal Chemistry{end}" for end in ("", " Letters")]
    assert len(set(legend(sd.plot(np.eye(2), color=names))[1:3])) == 2


def test_numbers_take_a_log_scale_limits_and_censored_values():
    xy, cells = [[0, 0], [0, 0], [1, 0], [0, 1], [1, 1]], [">10000", "1", "<5", "0", None]
    ax = sd.plot(np.array(xy), color=cells, log=True, limits=(10, None))
    spots = coloured(ax)
    np.testing.assert_allclose(spots.get_array(), [100, 5])
    assert (spots.norm.vmin, spots.norm.vmax) == pytest.approx((10, 100))
    assert spots.norm(10**1.5) == pytest.approx(0.5)
    assert "missing (2)" in legend(ax)
    assert "count at their bound: 2" in ax.texts[0].get_text()
    with pytest.raises(sd.InputError, match="4 colour values for 5"):
        sd.plot(np.array(xy), color=cells[1:])


def test_an_overlay_is_placed_and_may_have_the_colour(gtm):
    mine = pd.DataFrame(X[:3] + 0.1, columns=list("abcdefgh"))
    named = sd.GTM().fit(pd.DataFrame(X, columns=mine.columns))
    ax = sd.plot(
        named, overlay={"mine": mine[:1].assign(hit=2.5), "theirs": mine[1:2]}, color="hit"
    )
    theirs = next(one for one in ax.collections if one.get_label() == "theirs")
    np.testing.assert_allclose(theirs.get_offsets(), named.transform(mine[1:2]))
    np.testing.assert_allclose(coloured(ax).get_offsets(), named.transform(mine[:1]))
    assert {"mine (1)", "theirs (1)"} <= set(legend(ax))


def test_any_axes_of_a_wide_map():
    for axes, columns in [(None, [0, 1]), (["x5", 2], [4, 1])]:
        ax = sd.plot(X[:1], axes=axes)
        np.testing.assert_allclose(ax.collections[0].get_offsets(), X[:1, columns])
        assert [ax.get_xlabel(), ax.get_ylabel()] == [f"x{n + 1}" for n in columns]


@pytest.mark.parametrize("value", [np.nan, 2.5])
def test_a_column_without_spread_is_drawn(gtm, value):
    ax = sd.plot(gtm, color=np.full(400, value))
    ax.figure.canvas.draw()
    assert ("missing (400)" in legend(ax)) == np.isnan(value)


@pytest.mark.parametrize("color", [None, LABELS, X[:, 0]])
@pytest.mark.parametrize("n_components", [1, 3])
def test_one_and_three_dimensions(n_components, color):
    ax = sd.plot(sd.GTM(n_components).fit(X), color=color, overlay=X[:9])
    ax.figure.canvas.draw()
    assert (ax.name == "3d") == (n_components == 3)
    assert ax.collections


def test_the_cooling_curve_is_the_history(gtm):
    history = gtm.history_[gtm.history_["stage"] == "anneal"]
    curve = sd.plot_cooling(gtm).lines[0]
    np.testing.assert_array_equal(curve.get_xdata(), history["temperature"])
    np.testing.assert_array_equal(curve.get_ydata(), history["free_energy"])
