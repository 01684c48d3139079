"""The notebook runs from top to bottom, and shows what it says it does."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "explore.ipynb"


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(NOTEBOOK, 4)
    check = "assert list(scores.index) == [*maps] and (scores['trustworthiness'] > 0.7).all()"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    folder = {"metadata": {"path": tmp_path}}
    NotebookClient(notebook, timeout=900, startup_timeout=300, resources=folder).execute()

    shown = [one.get("data", {}) for cell in notebook.cells for one in cell.get("outputs", ())]
    html = [one.get("text/html", "") for one in shown]
    assert sum('<progress value="1.000">' in text for text in html) >= 4
    assert sum(text.startswith("<iframe") for text in html) == 1
    assert sum("image/png" in one for one in shown) == 2
