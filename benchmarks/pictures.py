"""Pictures of 100 million rows: `python benchmarks/pictures.py [PART...]`.

The parts are figures, pages and molecules; by default all are run, which takes a few minutes on two
cores and 1 GB of temporary disk. The map is synthetic: see `synthetic_map`. Pages need Chromium.
"""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from common import COMMAND, DATA, Report, maccs, timed

import salsa_dr as sd
from salsa_dr.methods.base.saving import _write_chunks
from salsa_dr.storage import stores
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.chunks import CHUNK_ROWS, TEXT, Appender
from salsa_dr.storage.maps import PIECE_ROWS

PUBCHEM = 100_000_000


@cache
def fitted():
    return sd.GTM(grid_size=40).fit(maccs())


@cache
def synthetic_map(n_rows):
    """Write a GTM of PubChem MACCS keys, whose rows are its own, drawn again and jittered.

    Each has an id, a SMILES from MOSES, an assay value (a fifth are censored) and a class. That
    text repeats after 1.6 million rows, as links to the same files.
    """
    path, rng, real = FOLDER / f"{n_rows}.zarr", np.random.default_rng(0), fitted().embedding_
    if path.exists():
        return path
    fitted().save(path)
    for name in ("embedding", "ids"):
        shutil.rmtree(path / name)
    for start in range(0, n_rows, PIECE_ROWS):
        rows = real[rng.integers(len(real), size=min(PIECE_ROWS, n_rows - start))]
        rows = (rows + rng.normal(0, 0.003, rows.shape)).clip(-1, 1)
        _write_chunks(str(path), n_rows, start, {"embedding": rows.astype(np.float32)})

    count = min(n_rows, 96 * CHUNK_ROWS)
    with gzip.open(DATA / "moses/train.csv.gz", "rt") as file:
        smiles = file.read().split()[1 : count + 1]
    potencies = 10 ** rng.normal(3, 1.2, count)
    texts = {
        "ids": as_text(pa.array(rng.permutation(count) + 10**8)),
        "smiles": smiles,
        "columns/0": np.where(potencies > 1e4, ">10000", potencies.round(2).astype(str)),
        "columns/1": as_text(pa.array((potencies < 30).astype(int))),
    }
    for name, cells in texts.items():
        column = Appender(f"{path}/{name}", TEXT)
        column.append(pa.array(cells))
        column.finish({})
        for index in range(96, -(-n_rows // CHUNK_ROWS)):
            os.link(path / f"{name}/c/{index % 96}", path / f"{name}/c/{index}")
        stores.create_array(path / name, (n_rows,), str, CHUNK_ROWS)
    stores.write_group(path / "columns", {"columns": [["IC50", "text"], ["active", "integer"]]})
    stores.mark_complete(path, "map", stores.open_store(path) | {"shape": [n_rows, 2]})
    return path


def plot(report, measure, n_rows, output, *options):
    """Report a command's time, and the peak of its and its subprocesses' memory together."""
    line = [COMMAND, "plot", synthetic_map(n_rows), "-o", FOLDER / output, *options]
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{measure} failed")
    report.figure(f"{n_rows:,} rows: {measure}", time.perf_counter() - began, "s", at_most=60)
    report.figure("  peak memory", peak / 2**30, "GiB", at_most=2)
    return FOLDER / output


def figures(report):
    plot(report, "density", PUBCHEM, "density.png")
    plot(report, "every row's class", PUBCHEM, "classes.png", "--color", "active")
    plot(report, "every row's censored value", PUBCHEM, "values.png", "--color", "IC50", "--log")


def pages(report):
    from playwright.sync_api import sync_playwright

    for n_rows in (1000, PUBCHEM):
        page = plot(report, "the page", n_rows, f"{n_rows}.html", "--color", "active")
        report.figure("  its size", page.stat().st_size / 1e6, "MB", at_most=20)
        with sync_playwright() as playwright:
            program = shutil.which("chromium") or shutil.which("chromium-browser")
            tab = playwright.chromium.launch(executable_path=program).new_page(offline=True)
            began = time.perf_counter()
            tab.goto(page.as_uri())
            tab.wait_for_selector("body[data-ready=true]")
            tab.evaluate(
                "new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))"
            )
            report.figure("  opening it", time.perf_counter() - began, "s", at_most=3)


def molecules(report):
    """Most of a page's time goes to laying out its structures, so these are all different."""
    screening = ("pubchem/pubchem_100k_selected_smiles.tsv.gz",)
    mixed = ("pubchem/CID-SMILES_random_25K.tsv.gz", "moleculenet/HIV.csv.gz")
    for name, files in {"a screening library": screening, "random PubChem and HIV": mixed}.items():
        parts = [
            sd.ingest(DATA / file, FOLDER / "data.zarr", overwrite=True).smiles[:] for file in files
        ]
        smiles = [str(one) for part in parts for one in part]
        rng = np.random.default_rng(0)
        for n_rows, limit in ((5000, None), (60_000, 20)):
            table = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["x", "y"])
            table["smiles"] = rng.choice(smiles, n_rows, replace=False)
            table.to_csv(FOLDER / "table.csv", index=False)
            line = [COMMAND, "plot", FOLDER / "table.csv", "-o", FOLDER / "table.html"]
            seconds, _ = timed(subprocess.run, line, check=True, capture_output=True)
            report.figure(f"a page of {n_rows:,} molecules of {name}", seconds, "s", at_most=limit)


if __name__ == "__main__":
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        FOLDER = Path(os.environ.get("KEEP_IN", folder)).absolute()  # to keep the maps for a rerun
        for part in sys.argv[1:] or ("figures", "pages", "molecules"):
            {"figures": figures, "pages": pages, "molecules": molecules}[part](report)
    report.finish()
