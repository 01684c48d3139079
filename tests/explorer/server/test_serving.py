"""The command, and the guards of its server."""

import http.client
import json
import os
import signal
import subprocess
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command_line

from salsa_dr.explorer.messages import decode
from salsa_dr.explorer.opening import needs_mapping


class Served:
    def __init__(self, process):
        self.process, self.url = process, urlsplit(process.stdout.readline().strip())

    def fetch(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.url.port, timeout=60)
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers

    def ask(self, name, **fields):
        body = json.dumps({"ask": name, **fields})
        while "pending" in (answer := decode(self.fetch(f"{self.url.path}ask", body)[1])):
            pass
        return answer


@pytest.fixture(scope="module")
def served(molecules, tmp_path_factory):
    """The command on a plain file, with a browser that only notes the address that it is given."""
    folder = tmp_path_factory.mktemp("served")
    molecules[:60].to_csv(folder / "assay.csv", index=False)
    (browser := folder / "browser").write_text(f'#!/bin/sh\necho "$1" > {folder}/opened\n')
    browser.chmod(0o700)
    os.mkfifo(folder / "opened")
    line = command_line("explore", folder / "assay.csv", "--color", "pIC50")
    environment = os.environ | {"BROWSER": str(browser)}
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            server = Served(process)
            assert server.url.port
            server.opened = urlsplit((folder / "opened").read_text().strip())
            yield server
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait(60)) == ("", 0)
    assert sorted(file.name for file in folder.iterdir()) == ["assay.csv", "browser", "opened"]


def test_a_plain_file_is_mapped_and_served(served):
    status, page, _ = served.fetch(served.url.path)
    assert status == 200
    assert b"Atlas of 60 rows" in page
    assert served.ask("meta")["colour"]["column"] == "pIC50"
    saved = served.ask("save", selection={"rows": [3]})
    _, text, headers = served.fetch(f"{served.url.path}file/{saved['file']}")
    assert text.decode().splitlines()[1].strip('"').startswith("'=1+1")
    assert headers["Content-Disposition"] == 'attachment; filename="selection.csv"'


def test_it_listens_on_loopback_alone(served):
    sockets = psutil.Process(served.process.pid).net_connections()
    listening = [one.laddr for one in sockets if one.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", served.url.port)]


def test_the_browsers_command_line_has_an_address_that_works_once(served):
    assert served.url.path.strip("/") not in served.opened.path
    assert served.fetch(served.opened.path.replace("launch", "ask"), "{}")[0] == 403
    status, _, headers = served.fetch(served.opened.path)
    assert (status, headers["Location"]) == (302, served.url.path)
    assert served.fetch(served.opened.path)[0] == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # through a tunnel
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_are_refused(served, headers, status):
    assert served.fetch(served.url.path, **headers)[0] == status
    assert served.fetch(f"{served.url.path}ask", '{"ask": "meta"}', **headers)[0] == status


def test_nothing_is_served_without_the_token_or_beside_the_map(served):
    token = served.url.path
    saved = served.ask("save")["file"]
    for path in (
        "/",
        "/wrong/",
        token[:-2] + "/",
        f"/wrong/file/{saved}",
        f"{token}file/../../assay.csv",
        f"{token}file/0",
        f"{token}zarr.json",
    ):
        status, body, _ = served.fetch(path)
        assert status in (403, 404)
        assert token.strip("/").encode() not in body
    assert served.fetch("/wrong/ask", '{"ask": "meta"}')[0] == 403


def test_a_body_that_is_too_long_or_no_json_is_refused(served):
    path = f"{served.url.path}ask"
    assert served.fetch(path, "", **{"Content-Length": str(9 << 20)})[0] == 400
    for body in "{", "[" * 100_000, "[]":
        assert "request" in decode(served.fetch(path, body)[1])["error"]


@pytest.mark.parametrize(
    ("name", "fields", "cause"),
    [
        ("view", {"box": [0, 0, 1, 1], "width": 10**6, "height": 9}, "width"),
        ("view", {"box": [1, 0, 0, 1], "width": 9, "height": 9}, "lowest corner"),
        ("view", {"box": [0, 0, np.nan, 1], "width": 9, "height": 9}, "box"),
        ("rows", {"rows": [0] * 401}, "400"),
        ("card", {"row": 700}, "no row 700"),
        ("count", {"selection": {"polygons": [[[0, 0]] * 20_001]}}, "20,000 vertices"),
        ("count", {"selection": {"found": "old"}}, "Search again"),
        ("count", {"axes": [0, 2]}, "axes"),
        ("column", {"column": "../zarr.json"}, "no column"),
        ("meta", {"map": "../other"}, "no longer kept"),
    ],
)
def test_a_request_past_a_limit_is_refused(ask_atlas, name, fields, cause):
    assert cause in ask_atlas.answer(name, **fields)["error"]


NUMBERS = st.floats() | st.integers(-2, 800) | st.sampled_from([1e-320, 1e140, -1e140])
BOXES = st.lists(NUMBERS, min_size=4, max_size=4).map(sorted)
COLUMNS = st.sampled_from(["pIC50", "id", "smiles", "x", "nothing"])
FILTERS = st.fixed_dictionaries(
    {"column": COLUMNS}, optional={"low": NUMBERS, "hidden": st.lists(st.integers(), max_size=2)}
)
SELECTIONS = st.fixed_dictionaries(
    {},
    optional={
        "polygons": st.lists(
            st.lists(st.lists(NUMBERS, min_size=1, max_size=2), max_size=4), max_size=2
        ),
        "box": BOXES,
        "rows": st.lists(st.integers(0, 699), max_size=3),
        "layers": st.lists(st.integers(0, 2), max_size=2),
        "filters": st.lists(FILTERS, max_size=1),
    },
)


@pytest.mark.parametrize("name", ["view", "count", "list", "histogram", "sample"])
@given(
    box=BOXES,
    column=COLUMNS,
    selection=SELECTIONS,
    log=st.booleans(),
    axes=st.sampled_from([[0, 1], [1]]),
)
def test_odd_requests_get_an_answer_or_a_reason(ask_atlas, name, box, column, selection, log, axes):
    fields = {
        "box": box,
        "width": 300,
        "height": 200,
        "column": column,
        "selection": selection,
        "log": log,
        "axes": axes,
    }
    answer = ask_atlas.answer(name, colour={"column": column, "log": log}, points=50, **fields)
    assert "unexpectedly" not in answer.get("error", "")


def test_a_port_that_is_taken_is_reported(served, atlas_path):
    line = command_line("explore", atlas_path, "--port", served.url.port, "--no-browser")
    done = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (2, "")
    assert "--port" in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.smi", "CCO ethanol\nCCN ethylamine\n", True),
        ("a.csv", "smiles,MW,logP\nCCO,46,0\n", True),
        ("a.csv", "smiles,assay1,assay2\nCCO,1,2\n", True),
        ("a.csv", "x1,x2,x3,x4\n1,2,3,4\n", True),
        ("a.csv", "smiles,x,y\nCCO,1,2\n", False),
        ("a.csv", "id,UMAP_1,UMAP_2\na,1,2\n", False),
        ("a.csv", "1.5,2\n3,4\n", False),
        ("a.npy", np.eye(2), False),
        ("a.npy", np.eye(9), True),
    ],
)
def test_coordinates_are_told_from_rows_to_map(tmp_path, atlas_path, name, text, expected):
    if isinstance(text, str):
        (tmp_path / name).write_text(text)
    else:
        np.save(tmp_path / name, text)
    assert needs_mapping(str(tmp_path / name)) == expected


def test_a_dataset_or_a_folder_of_files_is_mapped_and_a_map_is_not(atlas_path, tmp_path):
    (tmp_path / "a.smi").write_text("CCO\n")
    paths = atlas_path.with_name("data.zarr"), tmp_path, atlas_path, tmp_path / "absent.zarr"
    assert [needs_mapping(str(path)) for path in paths] == [True, True, False, False]
