"""Substructures, alerts and properties: `python benchmarks/buying.py [PART...]`.

The parts are matching, properties, commands and agreement; by default all are run. The yardstick is
a plain RDKit loop in one process. Every run of ours starts with an empty cache.
"""

import os
import resource
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cache

import pandas as pd
import psutil
from agreement import mutations
from common import COMMAND, DATA
from jobs import main, option
from rdkit import Chem, RDLogger
from rdkit.Chem import QED, Descriptors
from rdkit.Chem.FilterCatalog import FilterCatalog, FilterCatalogParams
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

import salsa_dr as sd
from salsa_dr.chemistry import alerts
from salsa_dr.chemistry.descriptors import Describer
from salsa_dr.chemistry.fast_answers import FastDescriber, FastMatcher, ask
from salsa_dr.chemistry.properties import PROPERTIES
from salsa_dr.chemistry.substructures import CATALOGS

RDLogger.DisableLog("rdApp.*")
PATTERNS = {"amide": "C(=O)N", "benzene": "c1ccccc1", "aniline": "[$([NH2]c)]"}
SOURCES = {
    "PubChem": ("pubchem/pubchem_100k_selected_smiles.tsv.gz", {"sep": "\t"}, "smiles"),
    "PubChem with salts": (
        "pubchem/CID-SMILES_random_25K.tsv.gz",
        {"sep": "\t", "header": None},
        1,
    ),
    "MOSES": ("moses/train.csv.gz", {"nrows": 100_000}, "SMILES"),
    "HIV": ("moleculenet/HIV.csv.gz", {}, "smiles"),
    "Tox21": ("moleculenet/tox21.csv.gz", {}, "smiles"),
    "Lilly": (
        "chembl/lilly_example_molecules.smi.gz",
        {"sep": " ", "header": None, "usecols": [0]},
        0,
    ),
}


@cache
def smiles_of(source):
    file, settings, column = SOURCES[source]
    return pd.read_csv(DATA / file, **settings)[column].dropna().tolist()


def processor_seconds():
    """Return the time of this process and of all its children, living or not."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    living = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return time.process_time() + ended.ru_utime + ended.ru_stime + living


def measured(function, *arguments, **options):
    """Return a call's wall time, its processor time and its result."""
    wall, processor = time.perf_counter(), processor_seconds()
    result = function(*arguments, **options)
    return time.perf_counter() - wall, processor_seconds() - processor, result


@contextmanager
def empty_cache():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SALSA_DR_CACHE"] = folder
        yield folder


def plain_loop(function, smiles):
    return [function(mol) for mol in map(Chem.MolFromSmiles, smiles)]


def compare(report, name, smiles, by_rdkit, criteria, column=None, at_least=None):
    """Time `select` on a dataset against the loop, whose answer it must equal."""
    with empty_cache() as folder:
        data = sd.ingest(smiles, f"{folder}/data.zarr")
        sd.select(smiles[:600], **criteria)  # imports
        wall, processor, found = measured(sd.select, data, **criteria)
        again, _, _ = measured(sd.select, data, **criteria)
        their_wall, their_processor, theirs = measured(plain_loop, by_rdkit, list(data.smiles))
    if column:
        assert found[column].tolist() == theirs, name
    else:
        assert found.index.tolist() == [row for row, kept in enumerate(theirs) if kept], name
    note = f"{len(data):,} rows; {their_wall / wall:.1f}x by wall time; {again:.2f} s when cached"
    report.figure(f"{name}, processor time", their_processor / processor, "x", at_least, note=note)


def matching(report):
    pains = FilterCatalog(FilterCatalogParams.FilterCatalogs.PAINS)
    for source in ("PubChem with salts", "MOSES"):
        smiles = smiles_of(source)[:25_000]
        for name, smarts in PATTERNS.items():
            query = Chem.MolFromSmarts(smarts)

            def has_it(mol, query=query):
                return mol.HasSubstructMatch(query)

            compare(report, f"{source}: {name}", smiles, has_it, {"smarts": smarts}, at_least=3)

        def is_clean(mol):
            return not pains.HasMatch(mol)

        criteria = {"no_alerts": "PAINS"}
        compare(report, f"{source}: PAINS", smiles[:5000], is_clean, criteria, at_least=3)


def properties(report):
    functions = {
        "MW": Descriptors.MolWt,
        "logP": Descriptors.MolLogP,
        "QED": QED.qed,
        "scaffold": lambda mol: MurckoScaffoldSmiles(mol=mol),
    }
    for name, function in functions.items():
        smiles = smiles_of("PubChem with salts")[:10_000]
        compare(report, f"PubChem: {name}", smiles, function, {"compute": name}, name, at_least=2)


def commands(report):
    """A whole command with its start-up, against the loop alone."""
    smiles, query = smiles_of("PubChem"), Chem.MolFromSmarts(PATTERNS["amide"])
    theirs, _, _ = measured(plain_loop, lambda mol: mol and mol.HasSubstructMatch(query), smiles)
    with empty_cache() as folder:
        pd.Series(smiles, name="smiles").to_csv(f"{folder}/data.csv", index=False)
        sd.ingest(f"{folder}/data.csv", f"{folder}/data.zarr")
        for name in ("data.zarr", "data.csv"):
            line = [COMMAND, "select", f"{folder}/{name}", "--smarts", PATTERNS["amide"]]
            with empty_cache():
                ours, _, _ = measured(subprocess.run, line, check=True, capture_output=True)
            note = f"{len(smiles):,} rows in {ours:.1f} s"
            report.figure(f"select {name} --smarts, wall time", theirs / ours, "x", 3, note=note)


def agreement(report):
    """Put all that chematic answers to RDKit too. `--rows=N` takes so many from each source."""
    catalog = alerts.catalog_of([name for name in CATALOGS.values() if name != "PAINS"])
    entries = map(catalog.GetEntry, range(catalog.GetNumEntries()))
    patterns = sorted({Chem.MolToSmarts(alerts.pattern_of(entry)[0]) for entry in entries})
    queries = [*map(Chem.MolFromSmarts, patterns)]
    matcher = FastMatcher(
        {"smarts": [], "not_smarts": patterns, "catalogs": [], "all_readable": True}
    )
    slow, fast = Describer([*PROPERTIES]), FastDescriber([*PROPERTIES])
    count = int(option("rows") or 10**6)
    samples = {name: smiles_of(name)[:: max(1, len(smiles_of(name)) // count)] for name in SOURCES}
    short = [one for sample in samples.values() for one in sample if len(one) < 40]
    samples["Mutations"] = mutations(short, 10 * min(count, 20_000), seed=0)
    for source, smiles in samples.items():
        n_taken, differing = 0, []
        for text, described in zip(smiles, fast(smiles), strict=True):
            mol = Chem.MolFromSmiles(text)
            matched = ask(matcher.matches, text, readable=mol is not None)
            if matched is None:
                continue
            n_taken += 1
            expected = mol and [n for n, one in enumerate(queries) if mol.HasSubstructMatch(one)]
            if matched != expected or described not in (None, slow(text)):
                differing.append(text)
        note = f"of {n_taken:,} that chematic takes, among {len(smiles):,} {differing[:3]}"
        measure = f"{source}: differ in a property or {len(patterns):,} patterns"
        report.figure(measure, len(differing), "", at_most=0, note=note)


if __name__ == "__main__":
    main([matching, properties, commands, agreement])
