"""Reading speed and memory, beside pandas and RDKit: `python benchmarks/ingest.py [CASE...]`.

Contestants take turns in one process, on the same cores and files, and the best of three counts.
Libraries are already imported. `ingest` is timed from the call to a finished store on disk.
Pin the command to one core (`taskset -c 0`) to compare rates a core.
"""

import gzip
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from common import DATA, Report
from pyarrow import csv
from rdkit import Chem, RDLogger
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors

import salsa_dr as sd

PEAK_MEMORY = """
import sys, salsa_dr
salsa_dr.ingest(sys.argv[1], sys.argv[2], fingerprint=sys.argv[3] or None, overwrite=True)
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def race(path, peer=None, **options):
    """Return the best seconds of `ingest` and of its peer."""
    out, ours, theirs = path.with_name("out.zarr"), [], []
    for _ in range(3):
        shutil.rmtree(out, ignore_errors=True)
        ours.append(seconds(lambda: sd.ingest(path, out, **options)))
        theirs.append(seconds(peer) if peer else np.nan)
    return min(ours), min(theirs)


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def report(name, n_rows, ours, peer=None, theirs=None):
    line = f"{name:<42} {ours:6.2f} s {n_rows / ours:>11,.0f} rows/s"
    print(line + (f"   {peer} {theirs:.2f} s: {theirs / ours:.2f}x its rate" if peer else ""))


def numbers(n_rows):
    values = np.random.default_rng(0).normal(size=(32, n_rows)).round(6)
    return pa.table({f"feature_{n}": column for n, column in enumerate(values)})


def write_fps(path, n_rows, n_bits):
    bits = np.random.default_rng(0).random((10_000, n_bits)) < 0.2
    digits = [row.tobytes().hex() for row in np.packbits(bits, axis=1, bitorder="little")]
    with path.open("w") as file:
        file.write(f"#FPS1\n#num_bits={n_bits}\n")
        file.writelines(f"{digits[n % len(digits)]}\tCID{n}\n" for n in range(n_rows))
    return path


def write_sdf(path, copies):
    text = gzip.decompress((DATA / "formats/Compound_0000001_0000250.sdf.gz").read_bytes())
    with path.open("wb") as file:
        file.writelines([text] * copies)
    return path


def tables(folder):
    table, text, parquet = numbers(1_000_000), folder / "numbers.csv", folder / "numbers.parquet"
    csv.write_csv(table, text)
    table.to_pandas().to_parquet(parquet)
    for path, read in ((text, pd.read_csv), (parquet, pd.read_parquet)):
        ours, theirs = race(path, lambda path=path, read=read: read(path))
        report(f"{path.suffix}, 1,000,000 x 32", len(table), ours, read.__name__, theirs)
    data = sd.open_dataset(folder / "out.zarr")
    best = min(seconds(lambda: read_through(data)) for _ in range(3))
    report(f"reading that back ({table.nbytes / best / 1e9:.1f} GB/s)", len(data), best)


def read_through(data):
    for start in range(0, len(data), data.chunk_rows):
        data.read(start, start + data.chunk_rows)


def fps(folder):
    for n_bits in (2048, 1021, 166):
        path = write_fps(folder / "made.fps", 1_000_000, n_bits)
        report(f".fps, {n_bits:,} bits", 1_000_000, race(path)[0])
    data = sd.open_dataset(folder / "out.zarr")
    report(
        "reading that back", len(data), min(seconds(lambda: read_through(data)) for _ in range(3))
    )


def sdf(folder):
    path = write_sdf(folder / "pubchem.sdf", 100)

    def peer():
        for mol in Chem.ForwardSDMolSupplier(str(path)):
            mol and mol.GetProp("PUBCHEM_CACTVS_SUBSKEYS")

    ours, theirs = race(path, peer, fingerprint="pubchem")
    report("PubChem SDF keys, with every tag", 24_500, ours, "RDKit's reader", theirs)


def molecules(folder):
    with gzip.open(DATA / "pubchem/CID-SMILES_random_25K.tsv.gz", "rt") as file:
        lines = file.readlines()
    morgan = rdFingerprintGenerator.GetMorganGenerator(2, fpSize=2048).GetFingerprint
    cases = ("morgan", morgan, 8_000), ("maccs", rdMolDescriptors.GetMACCSKeysFingerprint, 3_000)
    for name, make, n_rows in cases:
        path = folder / "CID-SMILES"
        path.write_text("".join(lines[:n_rows]))

        def peer(make=make, n_rows=n_rows):
            for line in lines[:n_rows]:
                if mol := Chem.MolFromSmiles(line.split()[1]):
                    make(mol)

        with sd.using("threads", workers=1):
            ours, theirs = race(path, peer, fingerprint=name)
            report(f"SMILES to {name} of parents, one worker", n_rows, ours, "bare loop", theirs)


def write_cid_smiles(folder, n_rows, n_files):
    """Write gzip files as PubChem's CID-SMILES, with distinct ids for a repeated random sample."""
    with gzip.open(DATA / "pubchem/CID-SMILES_random_25K.tsv.gz", "rt") as file:
        smiles = [line.split()[1] for line in file]
    folder.mkdir()
    for number, rows in enumerate(np.array_split(range(n_rows), n_files)):
        text = "".join(f"{row + 1}\t{smiles[row % len(smiles)]}\n" for row in rows.tolist())
        (folder / f"{number}.gz").write_bytes(gzip.compress(text.encode(), 6))
    return folder


def processor_seconds(engine):
    """Return the processor time of the driver, and of everything, so far.

    On threads the driver is this thread. Under Dask it is this process, with the scheduler.
    """
    everything = time.process_time()
    for child in psutil.Process().children(recursive=True):
        everything += sum(child.cpu_times()[:2])
    return np.array(
        [time.thread_time() if engine == "threads" else time.process_time(), everything]
    )


def spent(engine, path, out, **options):
    before = processor_seconds(engine)
    sd.ingest(path, out, **options)
    return processor_seconds(engine) - before


def driver(folder, engines=("threads", "dask"), n_rows=2_000_000):
    """Measure the driver's processor time while two workers make Morgan fingerprints."""
    figures = Report()
    stream = write_cid_smiles(folder / "one", n_rows, 1)
    few_rows = write_cid_smiles(folder / "few", n_rows // 10, 16)
    many_rows = write_cid_smiles(folder / "many", n_rows, 16)
    for engine in engines:
        outs = (folder / f"{engine}-{number}.zarr" for number in itertools.count())
        with sd.using(engine, workers=2):
            sd.ingest(few_rows, next(outs))  # so that the workers have imported their libraries
            own, everything = spent(engine, stream, old := next(outs))
            note = f"{1e6 * everything / n_rows:.1f} us a row in all"
            name = f"{engine}: the driver's limit, one gzip file"
            figures.figure(name, n_rows / own / 1e6, "M/s", at_least=3, note=note)
            own, everything = spent(engine, stream, next(outs), reuse=old)
            note = f"{1e6 * everything / n_rows:.1f} us a row in all"
            figures.figure(f"{name}, --reuse", n_rows / own / 1e6, "M/s", at_least=3, note=note)
            less, _ = spent(engine, few_rows, next(outs))
            own, everything = spent(engine, many_rows, next(outs))
            name = f"{engine}: the driver's time, 16 files, ten times the rows"
            figures.figure(name, own / less, at_most=2, note=f"{less:.3f} s, {own:.3f} s")
            name = f"{engine}: the driver's share of all processor time"
            figures.figure(name, 100 * own / everything, "%", at_most=0.5)


def memory(folder):
    def write_csv(path, n_rows):
        csv.write_csv(numbers(n_rows), path)
        return path

    cases = {
        "300,000 x 32 .csv": lambda scale: write_csv(folder / "a.csv", 300_000 * scale),
        "500,000 x 166 .fps": lambda scale: write_fps(folder / "a.fps", 500_000 * scale, 166),
        "24,500 SDF records": lambda scale: write_sdf(folder / "a.sdf", 100 * scale),
    }
    for name, write in cases.items():
        peaks = []
        for scale in (1, 10):
            path = write(scale)
            arguments = path, folder / "out.zarr", "pubchem" * (path.suffix == ".sdf")
            peaks.append(
                int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *arguments]))
            )
            path.unlink()
        print(f"Peak memory, {name}: {peaks[0] >> 10} MiB; at ten times that, {peaks[1] >> 10} MiB")


def real_files(folder):
    """Check the large public files against their published counts; takes about two minutes."""
    counts = {
        "chembl/chembl_30_chemreps_proc_valid.csv.gz": 45_299,
        "chembl/lilly_example_molecules.smi.gz": 35_862,
        "moleculenet/HIV.csv.gz": 41_127,
        "pubchem/CID-SMILES_random_25K.tsv.gz": 25_000,
        "pubchem/aid485314_cid_smiles_subskeys.tsv.gz": 103_413,
        "pubchem/muv.csv.gz": 93_127,
        "pubchem/pubchem_100k_selected_smiles.tsv.gz": 100_004,
    }
    for name, count in counts.items():
        summary = sd.ingest(DATA / name, folder / "out.zarr", overwrite=True).summary
        print(name, {key: summary[key] for key in ("read", "kept", "changed", "id_column")})
        assert summary["read"] == count


if __name__ == "__main__":
    RDLogger.DisableLog("rdApp.*")
    usual = tables, fps, sdf, molecules, driver, memory
    for case in [globals()[name] for name in sys.argv[1:]] or usual:
        with tempfile.TemporaryDirectory() as scratch:
            case(Path(scratch))
