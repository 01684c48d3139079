"""The notebook runs from top to bottom, and shows what it says it does."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "explore.ipynb"


def test_the_notebook_runs(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(NOTEBOOK, 4)
    check = "assert list(scores.index) == [*maps] and (scores['trustworthiness'] > 0.7).all()"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    folder = tmp_path_factory.mktemp("nb")
    # Another process can take a port before the kernel binds it, and by default output is dropped
    # if it comes four seconds late.
    sockets = Config(KernelManager={"transport": "ipc", "ip": str(folder / "kernel")})
    patience = {"timeout": 400, "startup_timeout": 300, "iopub_timeout": 300}
    place = {"metadata": {"path": folder}}
    NotebookClient(notebook, config=sockets, resources=place, **patience).execute()

    shown = [one.get("data", {}) for cell in notebook.cells for one in cell.get("outputs", ())]
    html = [one.get("text/html", "") for one in shown]
    assert sum('<progress value="1.000">' in text for text in html) >= 4
    assert sum("application/vnd.jupyter.widget-view+json" in one for one in shown) == 1
    assert sum("image/png" in one for one in shown) == 2
