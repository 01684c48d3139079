"""The page, in real Chromium with the network off. Any console error or request fails a test."""

import io
import json
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from explorer.conftest import MARKUP
from matplotlib.image import imread
from matplotlib.path import Path
from scipy.spatial.distance import directed_hausdorff

import salsa_dr as sd
from salsa_dr.chemistry.depiction import depict
from salsa_dr.explorer import explore


@pytest.fixture(scope="module")
def page():
    """One tab serves all the tests, since opening one takes longer than most of them."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # The watchdog would end WebGL in software on a busy machine.
        options = ["--enable-unsafe-swiftshader", "--disable-gpu-watchdog"]
        browser = playwright.chromium.launch(executable_path=program, args=options, timeout=300_000)
        page = browser.new_page(offline=True)
        page.set_default_timeout(120_000)
        yield page


class Tab:
    """Works the page with the mouse and keyboard. It waits for events, and never for a time."""

    def __init__(self, page):
        self.page = page
        self.wait_for_selector("body[data-ready=true]")

    def __getattr__(self, name):
        return getattr(self.page, name)

    @contextmanager
    def redrawing(self):
        """Wait for the change that the block causes. Plotly reports some only after a delay."""
        self.evaluate("void (window.earlier = viewer.busy)")
        yield
        self.wait_for_function("viewer.busy !== earlier && !viewer.waiting", polling=10)

    def pixel(self, point):
        return self.evaluate("(at) => viewer.figure.onScreen(at)", list(map(float, point)))

    def hover(self, point):
        self.mouse.move(*self.pixel(point))
        return self.wait_for_selector("#tip").text_content()

    def lasso(self, polygon):
        with self.redrawing():
            self.click("#lasso")
        with self.redrawing():
            self.drag(*map(self.pixel, polygon))

    def drag(self, start, *path):
        self.mouse.move(*start)
        self.mouse.down()
        for pixel in path:
            self.mouse.move(*pixel)
            self.evaluate("new Promise(requestAnimationFrame)")
        self.mouse.up()

    def save(self, button):
        with self.expect_download() as started:
            self.click(button)
        return started.value.path()

    def type_into(self, box, text):
        """Replace a box's text key by key. Playwright's `fill` would bypass the key handlers."""
        self.press(box, "Control+a")
        self.type(box, text)

    def search(self, text):
        self.type_into("#search", text)
        with self.redrawing():
            self.press("#search", "Enter")

    def choose(self, picker, value):
        with self.redrawing():
            self.select_option(picker, value)

    def listed(self):
        return self.locator("#cards .id").all_text_contents()

    def drawn(self):
        return "\n".join(self.locator("#map text").all_text_contents())


@pytest.fixture
def visit(page, tmp_path):
    faults = []
    listeners = {
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "pageerror": lambda error: faults.append(error),
        "request": lambda sent: sent.url[:5] in "file: data: blob:" or faults.append(sent.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def open_page(shown, inline=False):
        shown.save(tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        return Tab(page.wait_for_selector("iframe").content_frame() if inline else page)

    yield open_page
    attacked = page.evaluate("window.attacked")
    page.keyboard.up("Shift")
    page.mouse.move(0, 0)
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert (faults, attacked) == ([], None)


@pytest.fixture(scope="module")
def library_page(library_map):
    return sd.explore(library_map, color="active", hover=["weight", MARKUP])


def test_hover_search_and_recolour(visit, library_page, library, library_map):
    tab, positions = visit(library_page), sd.load(library_map).embedding_
    assert "holds all 300 rows" in tab.text_content("#notes")
    assert all(entry in tab.drawn() for entry in ("active", "0 (200)", "1 (100)"))

    tip = tab.hover(positions[0])
    assert MARKUP in tab.text_content("#tip .id")
    assert all(text in tip for text in (f"weight: {library['weight'][0]}", "<b>$x$</b>"))
    assert tab.locator("#tip .card:first-of-type svg text").all_text_contents() in (["OH"], ["HO"])
    with tab.redrawing():
        tab.mouse.click(*tab.pixel(positions[0]))
    while tab.is_visible("#more"):
        tab.click("#more")
    stacked = library["id"][np.hypot(*(positions - positions[0]).T) < 0.01]
    assert {MARKUP, "m200"} <= set(stacked) <= set(tab.listed())
    assert f"{len(tab.listed())} rows here" in tip

    for text, found in [
        ("M20", ["m20"]),
        ("m7, m9", ["m7", "m9"]),
        ("</script>", [library["id"][1]]),
    ]:
        tab.search(text)
        assert tab.listed() == found
    tab.search(f"{MARKUP}?")
    assert tab.text_content("#chosen") == f"0 rows found for “{MARKUP}?”"

    tab.choose("#colour", MARKUP)
    assert all(text in tab.drawn() for text in (MARKUP[:10], "</script> (100)", "<b>$x$</b> (200)"))
    assert not tab.locator("img").count()
    tab.choose("#colour", "weight")
    assert "weight (mean)" in tab.drawn()


def test_the_lasso_saves_what_select_finds(visit, library_page, library, library_map, salsa):
    tab, positions = visit(library_page), sd.load(library_map).embedding_
    tab.lasso(everything := [(-1.2, -1.2), (1.2, -1.2), (1.2, 1.2), (-1.2, 1.2)])
    saved = pd.read_csv(tab.save("#save-csv"))
    assert saved["id"].tolist() == library["id"].replace("=1+1", "'=1+1").tolist()
    pd.testing.assert_frame_equal(saved[library.columns[1:]], library.iloc[:, 1:])
    np.testing.assert_allclose(saved[["x", "y"]], positions)

    tab.lasso(left := [everything[0], (-0.3, -1.2), (0.25, 1.2), everything[3]])
    tab.keyboard.down("Shift")
    tab.lasso(right := [(0.55, -1.2), *everything[1:3], (0.55, 1.2)])
    region = tab.save("#save-region")
    outlines = [*map(np.array, json.loads(region.read_text())["polygons"])]
    for outline, corners in zip(outlines, (left, right), strict=True):  # to a pixel or two
        assert directed_hausdorff(outline, corners)[0] < 0.01
        assert directed_hausdorff(corners, outline)[0] < 0.01
    inside = np.any([Path(one).contains_points(positions) for one in outlines], axis=0)
    assert 0 < inside.sum() < 300
    assert tab.text_content("#chosen") == f"{inside.sum()} rows in the region"
    salsa("select", library_map, "--region", region, "-o", "chosen.csv")
    chosen = pd.read_csv("chosen.csv")["id"].tolist()
    assert chosen == pd.read_csv(tab.save("#save-csv"))["id"].tolist() == [*saved["id"][inside]]


def test_a_stack_shows_its_shares_and_zooming_parts_rows(visit):
    xy = np.vstack([np.zeros((400, 2)), [[1, 1], [1.005, 1], [-1, -1]]])
    tab = visit(sd.explore(xy, color=[0] * 300 + [1] * 100 + [0, 1, 0]))
    image = 255 * imread(io.BytesIO(tab.screenshot()))[..., :3]

    def pixels(colour, point):
        x, y = map(round, tab.pixel(point))
        return (abs(image[y - 15 : y + 15, x - 15 : x + 15] - colour).max(axis=2) < 12).sum()

    blue, orange = pixels((0, 114, 178), (0, 0)), pixels((230, 159, 0), (0, 0))
    assert 2.4 < blue / orange < 4
    assert blue > 3 * pixels((0, 114, 178), (-1, -1)) > 0

    with tab.redrawing():
        tab.get_by_text("0 (302)").click(force=True)
    assert "100 rows here" in tab.hover((0, 0))
    with tab.redrawing():
        tab.check("#mean")
    assert "mean 0.25" in tab.hover((0, 0))

    assert "2 rows here" in tab.hover((1, 1))
    for _ in range(12):  # each is a tenth closer
        with tab.redrawing():
            tab.mouse.wheel(0, -100)
    assert tab.evaluate("viewer.figure.spots.map((spot) => spot.rows)") in (
        [[400], [401]],
        [[401], [400]],
    )
    before = tab.pixel((1, 1))
    with tab.redrawing():
        tab.drag((300, 300), (280, 315), (260, 330))
    assert np.subtract(tab.pixel((1, 1)), before) == pytest.approx([-40, 30], abs=1)


def test_overlays_and_censored_annotations(visit, library, library_map):
    assay = pd.DataFrame({"id": ["new 0", "new 1", "new 2"], "IC50": [">10000", "1", "-5"]})
    mine = library[["smiles"]][50:53].assign(id=assay["id"].to_numpy())
    options = {"annotate": assay, "color": "IC50", "log": True, "limits": (10, 1000)}
    tab = visit(sd.explore(library_map, overlay={"<i>mine": mine}, **options))
    assert all(text in tab.drawn().split("\n") for text in ("<i>mine", "10", "100", "1000"))
    notes = tab.text_content("#notes")
    assert all(text in notes for text in ("bound: 1.", "missing: 1.", "3 of its 3 'id' values"))
    tab.search("new")
    assert tab.listed() == ["new 0", "new 1", "new 2"]
    assert "geometric mean at least 100 (1 censored) (1 missing)" in tab.text_content("#summary")
    assert "IC50: >10000" in tab.text_content("#cards")


def test_a_sample_says_so_and_its_region_is_of_all_rows(visit, monkeypatch):
    xy = (rng := np.random.default_rng(0)).normal(size=(40_000, 2))
    table = pd.DataFrame(xy, columns=["x", "y"]).assign(text=[rng.bytes(60).hex() for _ in xy])
    table.insert(0, "id", range(40_000))
    monkeypatch.setattr(explore, "MOST_BYTES", len(sd.explore(xy[:1]).html) + 600_000)
    page = sd.explore(table, hover=["text"], annotate={"id": [39_999], "hit": ["yes"]})
    assert explore.MOST_BYTES - 100_000 < len(page.html.encode()) <= explore.MOST_BYTES
    tab = visit(page)
    assert "of the 40,000 rows" in tab.text_content("#notes")
    assert "a sample of" in tab.drawn()
    tab.search("39999")
    assert tab.listed() == ["39999"]
    tab.lasso([(0, 0), (2, 0), (0, 2)])
    assert "only the sample" in tab.text_content("#summary")
    found = sd.select(xy, region=tab.save("#save-region"))
    assert len(found) == pytest.approx(((xy > 0).all(axis=1) & (xy.sum(axis=1) < 2)).sum(), 0.03)


def test_three_axes_rotate_and_any_two_or_one_take_a_lasso(visit):
    xy = np.random.default_rng(0).uniform(-1, 1, size=(200, 5))
    tab = visit(sd.explore(xy, color=xy[:, 0] > 0, axes=["x1", "x2", "x4"]))
    tab.evaluate(
        "viewer.figure.node.on('plotly_relayout', (change) => (window.change = change)), 0"
    )
    tab.drag((300, 300), (420, 300))
    eye = tab.wait_for_function("window.change?.['scene.camera'].eye").json_value()
    # How far the eye has gone by then depends on the frames that were drawn.
    assert np.hypot(eye["x"] - 1.55, eye["y"] + 1.35) > 0.1

    square, line = [(0, 0), (1.05, 0), (1.05, 1.05), (0, 1.05)], [(0, 0.5), (1.05, 0.5)]
    for outline, axes in [(square, [0, 3]), (line, [0])]:
        tab.choose("#axes select >> nth=1", "")
        tab.lasso(outline)
        inside = (xy[:, axes] > 0).all(axis=1)
        chosen = pd.read_csv(tab.save("#save-csv"))["id"].tolist()
        assert chosen == sd.select(xy, region=tab.save("#save-region"))["id"].tolist()
        assert len(set(chosen) ^ set(np.flatnonzero(inside))) <= 2  # a pixel's width


def test_it_shows_inline_in_a_page_of_another_encoding(visit, library_page):
    host = f'<!doctype html><meta charset="windows-1252">{library_page._repr_html_()}'
    inner = visit(explore.Page(host), inline=True)
    inner.search("m5")
    assert inner.listed() == ["m5"]
    with inner.page.page.expect_download() as started:
        inner.press("#save-csv", "Enter")  # a click can miss a frame that is not painted yet
    assert pd.read_csv(started.value.path())["id"].tolist() == ["m5"]


def test_boxes_take_typed_and_pasted_keys_and_let_tab_pass(visit, library_map):
    tab = visit(sd.explore(library_map, color="weight"))
    tab.type_into("#search", "m77")
    for key in ("Backspace", "Control+a", "Control+x", "Control+v", "Control+v", "ArrowLeft"):
        tab.keyboard.press(key)
    tab.keyboard.press("ArrowLeft")
    tab.keyboard.type(", ")
    assert tab.input_value("#search") == "m7, m7"
    with tab.redrawing():
        tab.keyboard.press("Enter")
    assert tab.listed() == ["m7"]
    tab.keyboard.press("Shift+Tab")
    assert tab.evaluate("document.activeElement.id") == "reset"

    tab.type_into("#low", "3.5")
    with tab.redrawing():
        tab.keyboard.press("Tab")
    tab.keyboard.type("40")
    with tab.redrawing():
        tab.keyboard.press("Enter")
    assert tab.evaluate("viewer.state.limits") == [3.5, 40]


def test_atoms_are_labelled_as_chemists_write_them(visit, library_page):
    tab = visit(library_page)
    labels = """(bytes) => [...structure(Uint8Array.from(bytes)).querySelectorAll("text")]
        .map((label) => label.textContent)"""
    for smiles, expected in {
        "Cl.O.N.[OH-]": ["HCl", "H₂O", "NH₃", "OH⁻"],
        "[18F]C[11C]#N": ["¹⁸F", "¹¹C", "N"],
        "CN(C)[O]": ["N", "O•"],
        "[257Fm+3]": ["²⁵⁷Fm³⁺•"],
        "CC=C=CC": ["C"],
        "C[C@H](F)Cl |&1:1|": ["F", "Cl", "&1"],
    }.items():
        assert tab.evaluate(labels, list(depict(smiles))) == expected
