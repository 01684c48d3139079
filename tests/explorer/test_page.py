"""The page in real browsers, from a file and from the server. A console error fails a test."""

import asyncio
import base64
import json
import shutil
import threading
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pandas as pd
import pytest
from explorer.browsers import Chromium, Firefox
from explorer.conftest import MARKUP
from explorer.tab import Tab, pixels_of
from matplotlib.path import Path
from rdkit import Chem
from scipy.spatial.distance import directed_hausdorff

import salsa_dr as sd
from salsa_dr.analysis.arguments import on_driver
from salsa_dr.chemistry.depiction import depict
from salsa_dr.explorer import explore
from salsa_dr.explorer.server import Server
from salsa_dr.explorer.session import Session
from salsa_dr.plots.scene import OVERLAY_COLORS, open_scene

BLUE, ORANGE = "#0072b2", "#e69f00"
EVERYTHING = [(-1.2, -1.2), (1.2, -1.2), (1.2, 1.2), (-1.2, 1.2)]
BROWSERS = {Chromium: ("chromium", "chromium-browser"), Firefox: ("firefox-esr", "firefox")}

both_sources = pytest.mark.parametrize("source", ["file", "server"])
both_browsers = pytest.mark.parametrize("kind", BROWSERS, ids=["chromium", "firefox"])


@pytest.fixture(scope="module")
def browser_of(tmp_path_factory):
    """One tab of each browser serves all the tests, since opening one takes longer than most."""
    running = {}

    def browser(kind):
        if not (program := next(filter(None, map(shutil.which, BROWSERS[kind])), None)):
            pytest.skip(f"there is no {BROWSERS[kind][0]} on the PATH")
        if kind not in running:
            started = kind(program, tmp_path_factory.mktemp("browser"))
            running[kind] = stack.enter_context(closing(started))
        return running[kind]

    with ExitStack() as stack:
        yield browser


@pytest.fixture
def kind():
    return Chromium


@pytest.fixture
def source():
    return "file"


@contextmanager
def served(model, hover=None, **options):
    session = Session(on_driver(lambda _: open_scene(model, **options)), hover)
    server, loop, started = Server(), asyncio.new_event_loop(), threading.Event()
    serving = loop.create_task(server.serve(session, started.set))
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([serving])])
    thread.start()
    started.wait()
    try:
        yield server.url
    finally:
        loop.call_soon_threadsafe(serving.cancel)
        thread.join()
        loop.close()


@pytest.fixture
def visit(browser_of, kind, source, tmp_path):
    """Open a map, given `sd.explore`'s arguments."""
    browser = browser_of(kind)

    def open_tab(model, **options):
        if source == "server":
            return Tab(browser, stack.enter_context(served(model, **options)))
        sd.explore(model, **options).save(tmp_path / "page.html")
        return Tab(browser, (tmp_path / "page.html").as_uri())

    with ExitStack() as stack:
        yield open_tab
        attacked = browser.evaluate("window.attacked")
        browser.goto("about:blank")
    faults, browser.faults[:] = [*browser.faults], []
    assert (faults, attacked) == ([], None)


@pytest.fixture(scope="module")
def positions(library_map):
    return sd.load(library_map).embedding_


def ids_in(path):
    return sorted(pd.read_csv(path)["id"].replace("'=1+1", "=1+1"))


def selected(model, region, **options):
    return sorted(sd.select(model, region=region, **options)["id"])


@both_browsers
@both_sources
def test_a_lasso_lasts_and_saves_what_select_finds(visit, library, library_map, positions):
    tab = visit(library_map, color="active")
    tab.lasso(left := [EVERYTHING[0], (-0.3, -1.2), (0.25, 1.2), EVERYTHING[3]])
    first_heading = tab.heading()
    tab.lasso([(0.55, -1.2), (1.2, 1.2)], tool="#box", adding=True)
    region = tab.save("#save-region")
    outlines = [*map(np.array, json.loads(region.read_text())["polygons"])]
    right = [(0.55, -1.2), *EVERYTHING[1:3], (0.55, 1.2)]
    for outline, corners in zip(outlines, (left, right), strict=True):  # to a pixel or two
        assert directed_hausdorff(outline, corners)[0] < 0.012
        assert directed_hausdorff(corners, outline)[0] < 0.012
    inside = np.any([Path(one).contains_points(positions) for one in outlines], axis=0)
    assert 0 < inside.sum() < 300
    heading = f"{inside.sum()} rows in the region"
    assert tab.heading() == heading
    saved = tab.save("#save-csv")
    assert ids_in(saved) == selected(library_map, region) == sorted(library["id"][inside])
    table = pd.read_csv(saved).replace("'=1+1", "=1+1").set_index("id").loc[library["id"][inside]]
    np.testing.assert_allclose(table[["x", "y"]], positions[inside], atol=1e-6)
    assert table[MARKUP].tolist() == library[MARKUP][inside].tolist()

    tab.drag(tab.pixel(positions[0]))
    assert "in this spot" in tab.heading()
    tab.zoom((0, 0), 2)
    tab.search("m7 m9")
    tab.click("#reset")
    tab.click("#tabs [name=Region]")
    assert tab.heading() == heading
    tab.click("[aria-label='Clear the region']")
    assert not tab.shapes("region", "xs")
    tab.press(("Control", "z"))
    assert tab.heading() == heading
    tab.click("#undo")
    assert tab.heading() == first_heading


@both_sources
def test_what_is_saved_minds_the_legend_and_the_filters(visit, library, library_map):
    tab = visit(library_map, color=MARKUP)
    tab.lasso(EVERYTHING)
    tab.click("#legend .toggle", tab.texts("#legend .name").index("</script>"))
    tab.choose("#add-filter", "weight")
    chart = tab.box_of(".histogram")
    tab.drag(*((chart["x"] + share * chart["width"], chart["y"] + 9) for share in (0.3, 0.5, 0.8)))
    low, high = map(float, tab.each(".filter input", "node.value"))
    wanted = library[library["weight"].between(low, high) & (library["active"] == 0)]
    assert 0 < len(wanted) < 200
    assert tab.heading() == f"{len(wanted)} rows in the region"
    assert f"{len(wanted)} of 200" in tab.text("#legend")
    region = tab.save("#save-region")
    assert ids_in(tab.save("#save-csv")) == selected(library_map, region) == sorted(wanted["id"])

    tab.zoom((0.5, 0.5), 2)
    tab.choose("#color", "active")
    before = tab.pixel((0, 0)), tab.heading(), tab.text("nav")
    tab.open(tab.browser.evaluate("location.href"))
    assert (tab.pixel((0, 0)), tab.heading(), tab.text("nav")) == (
        pytest.approx(before[0]),
        *before[1:],
    )
    tab.open(tab.browser.evaluate("location.href") + '&axes=[7]&color={"column":"gone"}&region={')
    assert tab.text("#status") != "Opening…"
    assert not tab.text("#failure:not([hidden])")


@both_browsers
@both_sources
def test_find_says_what_it_did_not_find_and_text_stays_text(visit, library, library_map, positions):
    tab = visit(library_map, color="active", hover=["weight", MARKUP])
    tab.search(f'm7, m9\n{MARKUP}\na,"b"\nno such')
    assert sorted(tab.listed()) == sorted(["m7", "m9", MARKUP, 'a,"b"'])
    assert "4 of 5 found; not found: no such" in tab.text(".summary")
    tab.search("m")
    assert "No id is 'm'; 297 contain it" in tab.text(".summary")

    tab.click("#search")
    tab.press(("Control", "a"), *"M20", ("Control", "a"), ("Control", "x"), ("Control", "v"))
    tab.press(("Control", "v"), "ArrowLeft", "ArrowLeft", "ArrowLeft", ";", "Enter")
    assert tab.each("#search", "node.value") == ["M20;M20"]
    assert tab.texts("#card h2 .id") == ["m20"]
    assert library["smiles"][20] in tab.text("#card")
    tab.click("#card .portrait")
    assert tab.box_of("#large svg")["width"] > 900
    tab.press("Escape")

    tip = tab.hover(positions[0])
    assert all(text in tip for text in ("rows here", "active = 0", "<b>$x$</b>"))
    tab.choose("#color", MARKUP)
    assert tab.texts("#legend .name") == ["</script>", "<b>$x$</b>"]
    assert tab.texts("#legend .count") == ["100", "200"]
    assert not tab.texts("img, b")


@both_sources
def test_a_stack_shows_its_shares_and_zooming_parts_rows(visit):
    xy = np.vstack([np.zeros((400, 2)), [[1, 1], [1.002, 1]], -np.ones((1246, 2))])
    tab = visit(xy, color=[0] * 300 + [1] * 100 + [0, 1, 1] + [0] * 1245)
    tab.click("#names")
    blue, orange = (pixels_of(tab.image((0, 0)), color).sum() for color in (BLUE, ORANGE))
    assert 2.4 < blue / orange < 4
    assert pixels_of(tab.image((-1, -1)), ORANGE).any()
    assert tab.text(".sizes").split()[-1] == "1,246"

    tab.click("#legend .only", 1)
    assert "100 rows here" in tab.hover((0, 0))
    tab.press("Enter")  # the keyboard is still on that button
    tab.click("#mean")
    assert "mean 0.25" in tab.hover((0, 0))

    tab.drag(tab.pixel((-1, -1)))
    assert tab.heading() == "1,246 rows in this spot"
    tab.click("#panel-body")
    tab.press("Escape")
    tab.browser.evaluate("byId('panel-body').focus()")
    tab.press("End")
    while "1647" not in tab.listed():
        tab.settle()
    tab.drag(tab.pixel((0, 0)))
    assert tab.each("#panel-body", "node.scrollTop") == [0]

    assert "2 rows here" in tab.hover((1, 1))
    tab.zoom((1, 1), 12)
    assert sorted(tab.shapes("slices", "x")) == pytest.approx([1, 1.002])
    before = tab.pixel((1, 1))
    tab.browser.move(400, 300)
    tab.browser.down()
    tab.browser.evaluate("new Promise((resolve) => setTimeout(resolve, 350))")  # a hesitation
    tab.browser.move(360, 330)
    tab.browser.up()
    tab.press("ArrowLeft", "ArrowRight")
    assert np.subtract(tab.pixel((1, 1)), before) == pytest.approx([-40, 30], abs=1)


@both_sources
def test_the_scale_is_the_whole_maps_and_bad_limits_are_marked(visit):
    xy = np.random.default_rng(0).uniform(0, 100, size=(150, 2))
    tab = visit(pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "depth": xy[:, 0]}))
    tab.zoom((20, 50), 6)
    tab.choose("#color", "depth")
    whole = tab.texts("#color-key .ticks span")
    ends = [float(whole[0]), float(whole[-1])]
    assert ends == pytest.approx([xy[:, 0].min(), xy[:, 0].max()], rel=1e-3)
    tab.type_into("#low", "30")
    tab.type_into("#high", "40")
    assert tab.texts("#color-key .ticks span") == ["30", "35", "40"]
    for bad in ("30", "5"):
        tab.type_into("#high", bad)
        assert "must be below" in tab.text("#scale-problem")
        assert tab.each("#high", "node.ariaInvalid") == ["true"]
        assert tab.texts("#color-key .ticks span") == whole


@both_sources
def test_overlays_hide_nothing_and_bounds_are_marked(visit, library, library_map, positions):
    assay = pd.DataFrame({"id": ["new 0", "new 1", "new 2"], "IC50": [">10000", "1", "-5"]})
    mine = library[["smiles"]][50:53].assign(id=assay["id"].to_numpy())
    options = {"annotate": assay, "color": "IC50", "log": True, "limits": (10, 1000)}
    tab = visit(library_map, overlay={"<i>mine": mine, "theirs": mine[["smiles"]]}, **options)
    assert tab.texts("#color-key .ticks span") == ["10", "100", "1000"]
    assert all(text in tab.text("nav") for text in ("<i>mine", "bound: 1.", "3 of its 3 'id'"))
    assert "triangle" in tab.shapes("bounds", "marker")
    tab.search("new 0, new 1, new 2")
    assert "geometric mean at least 100 (1 censored)\nIC50 is missing: 1" in tab.text(".summary")
    assert "IC50: >10000" in tab.text("#panel-body")
    tab.click("[aria-label='Clear the found']")
    tab.choose("#color", "")
    assert {*OVERLAY_COLORS[:2]} <= {*tab.shapes("slices", "color")}
    assert all(pixels_of(tab.image(positions[50]), one).any() for one in OVERLAY_COLORS[:2])

    tab.choose("#add-filter", "IC50")
    tab.type_into(".filter input", "5")
    tab.lasso(EVERYTHING)
    assert "the map: 300\n<i>mine: 1\ntheirs: 3" in tab.text(".summary")
    region = tab.save("#save-region")
    assert len(selected(library_map, region)) == 300
    assert selected(library_map, region, data=mine, annotate=assay) == ["new 0"]


def test_an_overlay_does_not_cover_the_maps_own_rare_row(visit):
    own = pd.DataFrame({"x": [0, 1, 1], "y": [0, 1, 1], "hit": [1, 0, 0]})
    tab = visit(own, color="hit", overlay={"more": pd.DataFrame({"x": [0] * 9, "y": 0, "hit": 0})})
    assert pixels_of(tab.image((0, 0)), ORANGE).any()


@both_sources
def test_a_crowd_buries_no_rare_row_and_its_legend_is_whole(visit):
    xy = (rng := np.random.default_rng(0)).uniform(-1, 1, size=(60_000, 2))
    names = [f"a very long name of a class, of which only the end differs: {n}" for n in range(10)]
    table = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "hit": np.arange(60_000) < 40})
    tab = visit(table.assign(kind=rng.choice(names, 60_000)), color="hit")
    tab.click("#names")
    assert len(tab.shapes("image", "x")) == 1
    screen = tab.image()
    for x, y in (map(round, tab.pixel(point)) for point in xy[:40]):
        near = screen[y - 3 : y + 4, x - 3 : x + 4]
        assert (near[..., 0] > near[..., 2] + 100).any()  # orange, however pale

    tab.choose("#color", "kind")
    assert tab.texts("#legend .name") == names
    tab.lasso([(0, 0), (1.02, 1.02)], tool="#box")
    counts = [
        int(line.split()[-2].replace(",", "")) for line in tab.texts(".summary div") if "%" in line
    ]
    assert (len(counts), f"{sum(counts):,}") == (10, tab.heading().split()[0])
    legend = pixels_of(tab.save("#png"), "#882255")[:, -260:]
    assert legend.any(axis=1).nonzero()[0].min() > 9 * 2 * 17  # the tenth, after nine of two lines


@both_sources
def test_three_axes_turn_and_any_two_or_one_take_a_lasso(visit):
    xy = np.random.default_rng(0).uniform(-1, 1, size=(200, 5))
    tab = visit(xy, color=(xy[:, 0] > 0).astype(int), axes=["x1", "x2", "x4"])
    first = sorted(tab.shapes("slices", "x"))
    tab.drag((500, 300), (560, 280), (620, 200))
    turned = sorted(tab.shapes("slices", "x"))
    assert turned != first
    plot = tab.box_of("#plot")
    on_screen = pixels_of(tab.image(), ORANGE)[round(plot["y"]) :, round(plot["x"]) :]
    in_file = pixels_of(tab.save("#png"), ORANGE)
    shared = np.s_[: int(plot["height"]) - 1, : int(plot["width"]) - 1]
    assert (on_screen[shared] & in_file[shared]).sum() > 0.8 * on_screen[shared].sum() > 0
    tab.click("#mean")
    assert {*tab.shapes("slices", "x")} == {*turned}

    square, line = [(0, 0), (1.05, 0), (1.05, 1.05), (0, 1.05)], [(0, 0.5), (0.5, 0.7), (1.05, 0.5)]
    for outline, axes in [(square, [0, 3]), (line, [0])]:
        earlier = tab.heading()
        tab.choose("#axes select", "", 1)
        assert tab.heading() == earlier
        tab.lasso(outline)
        inside = (xy[:, axes] > 0).all(axis=1)
        chosen = ids_in(tab.save("#save-csv"))
        assert chosen == selected(xy, tab.save("#save-region"))
        assert len(set(chosen) ^ set(np.flatnonzero(inside))) <= 2  # a pixel's width


@both_sources
def test_regions_are_named_by_their_commonest_class(visit):
    rng, names = np.random.default_rng(0), ["west", "<b>east</b>"]
    sides = np.arange(400) // 200
    xy = rng.normal(0, 0.1, size=(400, 2)) + np.outer(2 * sides - 1, [1, 1])
    tab = visit(pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "side": np.take(names, sides)}))
    named = zip(tab.shapes("names", "text"), tab.shapes("names", "x"), strict=True)
    assert {(text, round(x)) for text, x in named} == {(names[0], -1), (names[1], 1)}


def test_a_sample_says_so_and_its_region_is_of_all_rows(visit, monkeypatch):
    xy = (rng := np.random.default_rng(0)).normal(size=(40_000, 2))
    xy[:74] = -2, 3
    table = pd.DataFrame(xy, columns=["x", "y"]).assign(text=[rng.bytes(60).hex() for _ in xy])
    table.insert(0, "id", range(40_000))
    monkeypatch.setattr(explore, "MOST_BYTES", len(sd.explore(xy[:1]).html) + 600_000)
    options = {"hover": ["text"], "annotate": {"id": [39_999], "hit": ["yes"]}}
    size = len(sd.explore(table, **options).html.encode())
    assert explore.MOST_BYTES - 100_000 < size <= explore.MOST_BYTES
    tab = visit(table, **options)
    assert "of the 40,000 rows" in tab.text("#remarks")
    assert tab.texts("#amount-key .ticks span")[-1] == "74"
    assert tab.browser.evaluate("app.map.tiers[0].batches[0].count.indexOf(74)") >= 0
    tab.search("39999")
    assert tab.texts("#card h2 .id") == ["39999"]
    tab.lasso([(0, 0), (2, 0), (0, 2)])
    assert "only the sample" in tab.text(".summary")
    found = sd.select(xy, region=tab.save("#save-region"))
    assert len(found) == pytest.approx(((xy > 0).all(axis=1) & (xy.sum(axis=1) < 2)).sum(), 0.03)


@both_sources
def test_structures_come_close_up_and_ids_link(visit, library):
    table = library[["smiles"]][:30].assign(id=[f"CHEMBL{n}" for n in range(30)])
    tab = visit(np.random.default_rng(0).uniform(size=(30, 2)), data=table)
    assert len(tab.shapes("tiles", "x")) >= 5
    caption = tab.browser.evaluate("decodeURIComponent(app.map.plot.sources.tiles.data.url[0])")
    tab.drag(tab.pixel([tab.shapes("tiles", axis)[0] for axis in "xy"]))
    (name,) = tab.texts("#card h2 .id")
    assert f">{name}<" in caption
    assert tab.each("#card a", "node.href") == [
        f"https://www.ebi.ac.uk/chembl/explore/compound/{name}"
    ]


@pytest.mark.parametrize("source", ["server"])
def test_structures_find_analogues_and_a_selection_is_mapped(visit, library, library_map):
    tab = visit(library_map)
    tab.search(library["smiles"][150])
    assert tab.heading() == "Your structure"
    assert tab.texts(".neighbors .badge")[0] == "1.00"
    assert "m150" in tab.listed()
    assert "star" in tab.shapes("lit", "marker")
    tab.click(".neighbors .card")
    assert any(tab.each("#card .neighbors .changed", "node.getAttribute('d')"))

    tab.choose("#search-kind", "smarts")
    tab.search("[")
    assert "SMARTS" in tab.text(".summary")
    tab.search("c1ccsc1")
    thiophene = Chem.MolFromSmarts("c1ccsc1")
    matches = library[
        [Chem.MolFromSmiles(one).HasSubstructMatch(thiophene) for one in library["smiles"]]
    ]
    assert tab.heading() == f"{len(matches)} rows found"
    assert len(tab.shapes("lit", "x")) == len(matches)
    saved = Chem.SDMolSupplier(tab.save("#save-sdf"))
    assert sorted(one.GetProp("_Name") for one in saved) == sorted(matches["id"])

    tab.click("#remap")
    assert tab.text("#title").endswith(f"of {len(matches)} rows")
    tab.click("#back")
    assert tab.heading() == f"{len(matches)} rows found"
    tab.browser.evaluate("history.back()")
    while "300" in tab.text("#title"):
        tab.settle()
    assert tab.text("#title").endswith(f"of {len(matches)} rows")


def test_the_widget_gives_the_lassoed_rows_as_a_frame(browser_of, library_map, tmp_path):
    """The widget's own script runs in a host page, which stands for the notebook's messaging."""
    page = sd.explore(library_map, color="active", height=640)
    widget, replies = page.widget, []
    assert page.selection.empty

    def to_kernel(message):
        widget._handle_custom_msg(message, [])
        return [replies.pop() for _ in range(len(replies))]

    widget.send = lambda message, buffers: replies.append(
        [message, base64.b64encode(buffers[0]).decode()]
    )
    (tmp_path / "host.html").write_text('<!doctype html><meta charset="windows-1252"><body>')
    browser = browser_of(Chromium)
    browser.goto((tmp_path / "host.html").as_uri())
    browser.page.expose_function("toKernel", to_kernel)
    host = """async ([script, traits]) => {
        const module = new Blob([script], { type: "text/javascript" });
        const { default: widget } = await import(URL.createObjectURL(module));
        let receive;
        const send = async (message) => {
            for (const [reply, text] of await toKernel(message)) {
                const bytes = Uint8Array.from(atob(text), (one) => one.charCodeAt(0));
                receive(reply, [new DataView(bytes.buffer)]);
            }
        };
        const on = (_, listener) => (receive = listener);
        const model = { get: (name) => traits[name], on, send };
        widget.render({ model, el: document.body });
    }"""
    browser.evaluate(host, [widget._esm, widget.get_state()])
    frame = browser.page.wait_for_selector("iframe").content_frame()
    frame.wait_for_selector("body[data-ready=true]")
    frame.click("#box")
    browser.move(300, 150), browser.down(), browser.move(600, 500), browser.up()
    frame.wait_for_selector("#save-csv")
    region = browser.download(lambda: frame.click("#save-region"))
    expected = sd.select(library_map, region=region)
    assert 0 < len(expected) < 300
    pd.testing.assert_frame_equal(page.selection, expected)
    assert ids_in(browser.download(lambda: frame.click("#save-csv"))) == sorted(expected["id"])
    assert not browser.faults


def test_atoms_are_labelled_as_chemists_write_them(visit):
    tab = visit(np.eye(2))
    for smiles, expected in {
        "Cl.O.N.[OH-]": ["HCl", "H₂O", "NH₃", "OH⁻"],
        "[18F]C[11C]#N": ["¹⁸F", "¹¹C", "N"],
        "CN(C)[O]": ["N", "O•"],
        "[257Fm+3]": ["²⁵⁷Fm³⁺•"],
        "CC=C=CC": ["C"],
        "C[C@H](F)Cl |&1:1|": ["F", "Cl", "&1"],
    }.items():
        labels = f"structure(Uint8Array.from({[*depict(smiles)]})).querySelectorAll('text')"
        assert tab.browser.evaluate(f"[...{labels}].map((one) => one.textContent)") == expected
