"""How quickly `salsa-dr explore` answers, over HTTP, on 1.6 million and on 100 million rows.

    python benchmarks/explorer.py [moses ten_million hundred_million] [--folder=MAPS]

The folder may hold moses-atlas.zarr, syn10m-atlas.zarr and syn100m-atlas.zarr. Any that is absent
is fitted, which takes the last about an hour on two cores and 45 GB of temporary disk.
"""

import gzip
import http.client
import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
from common import COMMAND, DATA, timed
from jobs import main, option
from neighbor_maps import SCRATCH, dataset
from synthetic import Synthetic

from salsa_dr.explorer.messages import decode

MILLION = 1_000_000
SCREEN = {"width": 1280, "height": 720}


class Explorer:
    """Asks a running command what its page would ask."""

    def __init__(self, process):
        self.process, address = process, urlsplit(process.stdout.readline().strip())
        self.path = address.path
        self.connection = http.client.HTTPConnection(address.hostname, address.port)

    def page(self):
        self.connection.request("GET", self.path)
        assert self.connection.getresponse().read().startswith(b"<!")

    def ask(self, name, **fields):
        """Return the whole answer, however long it is pending."""
        while True:
            self.connection.request("POST", f"{self.path}ask", json.dumps({"ask": name, **fields}))
            answer = decode(self.connection.getresponse().read())
            assert "error" not in answer, answer
            if "pending" not in answer:
                return answer

    def milliseconds(self, name, **fields):
        return 1000 * timed(self.ask, name, **fields)[0]

    def peak_gib(self):
        """Return the most memory that the server has held, and what its RDKit processes hold."""

        def gib(pid, field):
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
            return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 2**20

        children = psutil.Process(self.process.pid).children()
        return gib(self.process.pid, "VmHWM") + sum(gib(one.pid, "VmRSS") for one in children)


@contextmanager
def exploring(path):
    line = [COMMAND, "explore", path, "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Explorer(process)
        finally:
            process.send_signal(signal.SIGINT)


def atlas(name, make_dataset):
    path = Path(option("folder") or SCRATCH.name, f"{name}-atlas.zarr")
    if not path.exists():
        line = [COMMAND, "fit", "atlas", make_dataset(), "--metric", "tanimoto", "-o", path]
        subprocess.run(line, check=True)
    return path


def box_around(x, y, height):
    width = height * SCREEN["width"] / SCREEN["height"]
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def first_picture(explorer):
    """Fetch the page and all that it draws first. Returns the map's rows and its height."""
    explorer.page()
    meta = explorer.ask("meta")
    low, high = meta["axes"][1]["range"]
    (layer,) = explorer.ask("view", box=box_around(0, 0, high - low), **SCREEN)["layers"]
    assert layer["count"] == meta["layers"][0]["total"]
    return layer["count"], high - low


def journeys(explorer, targets, height, **shown):
    """Zoom from the whole map to a thousandth of it at each target, with a pan after each step."""
    rng, times = np.random.default_rng(0), []
    for target in targets:
        for zoom in 1.6 ** np.arange(16):
            for shift in np.zeros(2), rng.uniform(-0.6, 0.6, 2) * height / zoom:
                box = box_around(target["x"] + shift[0], target["y"] + shift[1], height / zoom)
                times.append(explorer.milliseconds("view", box=box, **SCREEN, **shown))
    return times


def lasso(explorer, target, height):
    """Return a wavy ring of 500 vertices around at least a million rows."""
    angles = np.linspace(0, 2 * np.pi, 500, endpoint=False)
    for radius in height * 1.15 ** np.arange(-40.0, 0):
        ring = radius * (1 + 0.15 * np.sin(7 * angles)) * [np.cos(angles), np.sin(angles)]
        selection = {"polygons": [(ring.T + np.array([target["x"], target["y"]])).tolist()]}
        seconds, answer = timed(explorer.ask, "count", selection=selection)
        if answer["count"] >= MILLION:
            return seconds, answer["count"]
    raise AssertionError("The map has fewer than a million rows.")


def percentile(report, measure, times, at_most=None):
    note = f"median {np.median(times):.0f} ms, of {len(times)}"
    report.figure(
        f"  {measure}, 95th percentile", np.quantile(times, 0.95), "ms", None, at_most, note
    )


def measure(report, path, is_largest=False, queries=()):
    began = time.perf_counter()
    with exploring(path) as explorer:
        n_rows, _ = first_picture(explorer)
        report.figure(
            f"{n_rows:,} rows: first picture, with preparing", time.perf_counter() - began, "s"
        )
        preparing_memory = explorer.peak_gib()

    began = time.perf_counter()
    with exploring(path) as explorer:
        _, height = first_picture(explorer)
        report.figure("  first picture, prepared", time.perf_counter() - began, "s", at_most=5)
        rows = np.random.default_rng(0).integers(n_rows, size=41).tolist()
        report.figure("  the first card", explorer.milliseconds("card", row=rows.pop()), "ms")
        cards = [explorer.milliseconds("card", row=row) for row in rows]
        percentile(report, "a card", cards, at_most=150)
        if is_largest:
            seconds, _ = timed(explorer.ask, "card", row=rows[0], everywhere=True)
            report.figure("  its neighbours among all rows", seconds, "s")
        targets = explorer.ask("rows", rows=rows[:5])["rows"]
        percentile(report, "pan or zoom", journeys(explorer, targets, height), at_most=300)
        seconds, count = lasso(explorer, targets[0], height)
        report.figure(f"  the count of a lasso around {count:,} rows", seconds, "s", at_most=1)
        if queries:
            times = [explorer.milliseconds("find", text=one, kind="smiles") for one in queries]
            percentile(report, "nearest analogues of a SMILES", times, at_most=300)

        # These maps have no columns, so an axis stands in for one.
        whole = {"box": box_around(0, 0, height), **SCREEN}
        colored = {"colour": {"column": "x"}}
        filtered = colored | {"filters": [{"column": "x", "low": -0.7}]}
        for what, shown in ("colour", colored), ("filter", filtered):
            seconds, _ = timed(explorer.ask, "view", **whole, **shown)
            report.figure(f"  a new {what}, for all rows", seconds, "s")
            times = journeys(explorer, targets[:2], height, **shown)
            percentile(report, f"pan or zoom with that {what}", times, at_most=300)
        memory = max(preparing_memory, explorer.peak_gib())
        report.figure("  peak memory", memory, "GiB", at_most=2 if is_largest else None)


def moses(report):
    with gzip.open(DATA / "pubchem/CID-SMILES_random_25K.tsv.gz", "rt") as file:
        queries = [line.split()[1] for line in islice(file, 0, None, 600)]
    measure(report, atlas("moses", lambda: dataset("moses")), queries=queries)


def synthetic(name, n_rows):
    return atlas(name, lambda: Synthetic(n_rows).with_smiles(f"{SCRATCH.name}/{name}.zarr"))


def ten_million(report):
    measure(report, synthetic("syn10m", 10 * MILLION))


def hundred_million(report):
    measure(report, synthetic("syn100m", 100 * MILLION), is_largest=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["SALSA_DR_CACHE"] = cache
        main([moses, ten_million, hundred_million])
