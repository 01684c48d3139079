"""The manual's examples run as written, in order within a page."""

import csv
import doctest
import gzip
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cli.launching import salsa
from rdkit import Chem
from support import analog_table, made_up_smiles

import salsa_dr as sd

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^(<!-- not run -->\n+)?```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    found = EXAMPLE.findall(page.read_text())
    return [(language, text) for skipped, language, text in found if not skipped]


def write_chembl_export(path):
    """Write three series in ChEMBL's layout, with repeated measurements and with bounds."""
    table = analog_table().sample(frac=3, replace=True, random_state=0)
    nanomolar = 10 ** (9 - table["pIC50"] + np.random.default_rng(0).normal(0, 0.1, len(table)))
    columns = {
        "Molecule ChEMBL ID": table["id"],
        "Smiles": table["smiles"],
        "Standard Type": "IC50",
        "Standard Relation": np.where(nanomolar > 10_000, "'>'", "'='"),
        "Standard Value": nanomolar.clip(upper=10_000),
        "Standard Units": "nM",
    }
    table[[]].assign(**columns).to_csv(path, sep=";", quoting=csv.QUOTE_ALL, index=False)


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """Work in a folder with made-up files, under the names that the manual uses."""
    monkeypatch.chdir(tmp_path)
    smiles, rng = made_up_smiles(400), np.random.default_rng(0)
    Path("molecules.smi").write_text("".join(f"{one} m{n}\n" for n, one in enumerate(smiles)))
    catalogue = [*smiles, "Cn1cnc2c1c(=O)n(C)c(=O)n2C", "CN1CCCC1c1cccnc1"]  # two are worth buying
    lines = "".join(f"{n + 1}\t{one}\n" for n, one in enumerate(catalogue))
    Path("CID-SMILES.gz").write_bytes(gzip.compress(lines.encode()))
    with Chem.SDWriter("my-library.sdf") as writer:
        for one in smiles[::10]:
            writer.write(Chem.MolFromSmiles(one))
    rows = (f"m{n},{one},{len(one) / 4 + rng.normal():.2f}\n" for n, one in enumerate(smiles))
    write_chembl_export("chembl.csv")
    screen = analog_table().assign(HIV_active=lambda rows: (rows["pIC50"] > 7).astype(int))
    screen[["smiles", "HIV_active"]].to_csv("HIV.csv.gz", index=False)
    Path("assay.csv").write_text("id,smiles,pIC50\n" + "".join(rows))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page, users_files):
    names = {"__name__": "example"}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, f"an example in {page.name}", "exec"), names)
            continue
        for line in text.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                assert words[0] == "salsa-dr", f"mark this example as not run: {line}"
                salsa(*words[1:])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sd.__all__)
def test_the_example_in_a_docstring_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "sd": sd} | {public: getattr(sd, public) for public in sd.__all__}
    example = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = EXAMPLE.sub("", page.read_text())
    for file, anchor in re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_is_up_to_date():
    script = [sys.executable, ROOT / "scripts/reference.py"]
    written = subprocess.run(script, capture_output=True, text=True, check=True, timeout=300).stdout
    assert written == (ROOT / "docs/reference.md").read_text(), (
        "run: python scripts/reference.py > docs/reference.md"
    )
