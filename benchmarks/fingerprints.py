"""SMILES to fingerprints and to a first map: `python benchmarks/fingerprints.py [CASE...]`.

The cases are `rates`, `peers`, `start` and `moses`. The release is taken from git. Contestants
take turns, each in a process of its own, on every core. A rate counts the processor time of the
process and its children, after a small job has paid for imports.
"""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import DATA, Report, timed

PROJECT = Path(__file__).resolve().parents[1]
RELEASE = "2a9759b"

MEASURED = """
import sys, time, psutil
smiles_file, kind = sys.argv[1:]
{job}
def seconds():
    children = [sum(one.cpu_times()[:2]) for one in psutil.Process().children(recursive=True)]
    return time.process_time() + sum(children)
job("warm-up.smi")
began = seconds()
job(smiles_file)
print(seconds() - began)
"""
INGEST = """
import salsa_dr as sd
def job(file):
    sd.ingest(file, "data.zarr", fingerprint=kind, overwrite=True)
"""
SCIKIT_FINGERPRINTS = """
from skfp.fingerprints import ECFPFingerprint, MACCSFingerprint
from skfp.preprocessing import MolFromSmilesTransformer
def job(file):
    smiles = open(file).read().split()
    molecules = MolFromSmilesTransformer(valid_only=True, suppress_warnings=True).transform(smiles)
    (ECFPFingerprint if kind == "morgan" else MACCSFingerprint)().transform(molecules)
"""
RDKIT_POOL = """
import multiprocessing
from rdkit import Chem, DataStructs, RDLogger
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors
RDLogger.DisableLog("rdApp.*")
morgan = rdFingerprintGenerator.GetMorganGenerator(2, fpSize=2048).GetFingerprint
make = morgan if kind == "morgan" else rdMolDescriptors.GetMACCSKeysFingerprint
def bits(smiles):
    mol = Chem.MolFromSmiles(smiles)
    return mol and DataStructs.BitVectToBinaryText(make(mol))
pool = multiprocessing.get_context("fork").Pool()
def job(file):
    pool.map(bits, open(file).read().split(), chunksize=500)
"""

# The measure, its file and fingerprint, and the least ratio to the release.
RATES = [
    ("Morgan of parents, random PubChem", "pubchem.smi", "morgan", 4),
    ("Morgan of parents, MOSES", "moses.smi", "morgan", 5),
    ("MACCS of parents, random PubChem", "pubchem-10k.smi", "maccs", 3.5),
]


def write_inputs():
    pubchem = gzip.decompress((DATA / "pubchem/CID-SMILES_random_25K.tsv.gz").read_bytes())
    lines = pubchem.decode().splitlines()
    smiles = [line.split()[1] for line in lines]
    moses = gzip.decompress((DATA / "moses/train.csv.gz").read_bytes()).decode().split()[1:]
    files = {
        "pubchem.smi": smiles,
        "pubchem-10k.smi": smiles[:10_000],
        "first-5000.tsv": lines[:5_000],
        "moses.smi": moses[::16],
        # Other molecules than those timed, and enough of them to start every worker.
        "warm-up.smi": moses[1::400] + ["CCN.Cl", "CC[N-]C", "C[Hg]Cl.O"] * 20,
    }
    for name, rows in files.items():
        Path(name).write_text("\n".join(rows) + "\n")


def python(source, *arguments, cache="kernels"):
    """Run Python with the package in the folder `source`, and return what it prints."""
    paths = os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": cache}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, capture_output=True).stdout


def microseconds(job, file, kind, source=PROJECT):
    seconds = float(python(source, "-c", MEASURED.format(job=job), file, kind))
    return 1e6 * seconds / len(Path(file).read_text().split())


def rates(report, release):
    for measure, file, kind, least in RATES:
        theirs, ours = microseconds(INGEST, file, kind, release), microseconds(INGEST, file, kind)
        note = f"{ours:.1f} against {theirs:.1f} µs a molecule"
        report.figure(f"{measure}, against the release", theirs / ours, at_least=least, note=note)


def peers(report, release):
    """The peers neither standardise nor write a store. scikit-fingerprints is quickest unpooled."""
    for measure, file, kind, _ in RATES:
        ours = microseconds(INGEST, file, kind)
        for name, job in [("RDKit pool", RDKIT_POOL), ("scikit-fingerprints", SCIKIT_FINGERPRINTS)]:
            theirs = microseconds(job, file, kind)
            note = f"{ours:.1f} against {theirs:.1f} µs a molecule"
            report.figure(f"{measure}, {name}", theirs / ours, at_least=2, note=note)


def start(report, release):
    """The first run has Python's bytecode, as an installer leaves it, but no compiled kernels."""
    python(PROJECT, "-m", "compileall", "-q", PROJECT / "salsa_dr")
    for state, limit in [("first run", 15), ("warm", 5)]:
        name = state.split()[0]
        commands = [
            ("fit", "atlas", "first-5000.tsv", "-o", f"{name}.zarr"),
            ("plot", f"{name}.zarr", "-o", f"{name}.html"),
        ]
        fit, page = (
            timed(python, PROJECT, "-m", "salsa_dr", *one, cache="new")[0] for one in commands
        )
        note = f"fit {fit:.1f} s, page {page:.1f} s"
        report.figure(
            f"Atlas and page, 5,000 molecules, {state}", fit + page, "s", at_most=limit, note=note
        )


def moses(report, release):
    def seconds(source, method):
        python(
            source, "-m", "salsa_dr", "fit", method, "first-5000.tsv", "-o", f"small-{method}.zarr"
        )
        before = sum(os.times()[2:4])
        python(
            source,
            "-m",
            "salsa_dr",
            "fit",
            method,
            DATA / "moses/train.csv.gz",
            "-o",
            f"{method}.zarr",
        )
        return sum(os.times()[2:4]) - before

    theirs, ours = seconds(release, "gtm"), seconds(PROJECT, "atlas")
    note = f"{ours:.0f} against {theirs:.0f} processor seconds"
    report.figure(
        "MOSES to an atlas, over the release's time to a GTM", ours / theirs, at_most=1, note=note
    )


def main():
    cases = {case.__name__: case for case in (rates, peers, start, moses)}
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        release = Path(folder, "release")
        release.mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "salsa_dr"], cwd=PROJECT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        write_inputs()
        for name in sys.argv[1:] or cases:
            cases[name](report, release)
    report.finish()


if __name__ == "__main__":
    main()
