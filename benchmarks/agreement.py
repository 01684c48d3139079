"""Whether chematic's route gives RDKit's answers: `python benchmarks/agreement.py [PART...]`.

The parts are morgan, chiral and maccs. Each takes every structure in the public data, and seeded
mutations of them, by both routes. It compares the bits, the changed parents, and the rejections
with their reasons. RDKit's MACCS keys take about a quarter of an hour on two cores. `--only=TEXT`
takes the sources whose names hold that text, and `--seed=N` makes other mutations.
"""

import gzip
import os
import runpy
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from common import DATA
from jobs import main, option
from rdkit import Chem, RDLogger

import salsa_dr as sd
from salsa_dr.chemistry import referee, supervisor

RDLogger.DisableLog("rdApp.*")
mutations = runpy.run_path(Path(__file__).parents[1] / "tests/chemistry/mutations.py")["mutations"]

BLOCK = 4096
N_MUTATIONS = 200_000
HEADERLESS = {
    "pubchem/CID-SMILES_random_25K.tsv.gz": 1,
    "chembl/lilly_example_molecules.smi.gz": 0,
}
TABLES = {
    "pubchem/aid485314_cid_smiles_subskeys.tsv.gz": "\t",
    "pubchem/pubchem_100k_selected_smiles.tsv.gz": "\t",
    "pubchem/muv.csv.gz": ",",
    "chembl/chembl_30_chemreps_proc_valid.csv.gz": ",",
    "formats/PubChem_compound_text_antidepressant_drugs.csv.gz": ",",
    "formats/mor_chembl_emax.csv": ";",
    "formats/chembl_30_chemreps_100.txt": "\t",
    **{f"moleculenet/{file.name}": "," for file in sorted(DATA.glob("moleculenet/*"))},
    "moses/train.csv.gz": ",",
}


@cache
def sources():
    found = {}
    for file, field in HEADERLESS.items():
        with gzip.open(DATA / file, "rt") as lines:
            found[file] = [line.split()[field] for line in lines]
    for file, separator in TABLES.items():
        table = pd.read_csv(DATA / file, sep=separator, usecols=lambda n: "smiles" in n.lower())
        found[file] = table.iloc[:, 0].dropna().tolist()
    with gzip.open(DATA / "formats/Compound_0000001_0000250.sdf.gz") as file:
        found["formats/*.sdf"] = [
            Chem.MolToSmiles(mol) for mol in Chem.ForwardSDMolSupplier(file) if mol
        ]
    short = [one for smiles in found.values() for one in smiles[:20_000] if len(one) < 60]
    found["Mutations"] = mutations(short, N_MUTATIONS, seed=int(option("seed") or 1))
    return {name: smiles for name, smiles in found.items() if (option("only") or "") in name}


def outcomes(spec, smiles):
    made = supervisor.fingerprint(smiles, False, spec)
    if made.notice:  # the rest would be RDKit's by both routes
        raise AssertionError(made.notice)
    rows = enumerate(zip(made.packed, made.changed, strict=True))
    return [made.rejected.get(row, (bits.tobytes(), changed)) for row, (bits, changed) in rows]


def n_by_chematic(spec, smiles):
    return sum(bits is not None for bits in supervisor._by_chematic(smiles, spec)[0])


def compare(report, title, **options):
    spec = sd.Fingerprints(**options).fit().features_
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for source, smiles in sources().items():
            blocks = [smiles[start : start + BLOCK] for start in range(0, len(smiles), BLOCK)]
            fast = [one for some in pool.map(partial(outcomes, spec), blocks) for one in some]
            with patch.dict(os.environ, {referee.RDKIT_ONLY: "1"}):
                slow = [one for some in pool.map(partial(outcomes, spec), blocks) for one in some]
            differing = [text for text, a, b in zip(smiles, fast, slow, strict=True) if a != b]
            share = n_by_chematic(spec, smiles[:BLOCK]) / len(smiles[:BLOCK])
            note = f"of {len(smiles):,}; about {share:.0%} by chematic {differing[:5] or ''}"
            measure = f"{title} differs, {source.split('/')[-1][:36]}"
            report.figure(measure, len(differing), "", at_most=0, note=note)


def morgan(report):
    compare(report, "Morgan")


def chiral(report):
    compare(report, "Chiral Morgan", chirality=True)


def maccs(report):
    compare(report, "MACCS", fingerprint="maccs")


if __name__ == "__main__":
    main([morgan, chiral, maccs])
