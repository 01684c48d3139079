"""Series against RDKit's Butina clustering, and cliffs against a plain RDKit loop.

Both sides start from fingerprints, and are timed in processor seconds. With `--all`, the command
also groups the whole of MOSES.
"""

import gzip
import resource
import subprocess
import sys
import tempfile
import time
from itertools import islice

import numpy as np
import pandas as pd
from common import COMMAND, DATA, Report, timed
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator
from rdkit.ML.Cluster import Butina

import salsa_dr as sd

ROWS, SIMILARITY = 20_000, 0.6
MOSES = DATA / "moses/train.csv.gz"


def processor_seconds(function, *arguments, **options):
    began = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - began, result


def rdkit_fingerprints(smiles):
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2)
    return [generator.GetFingerprint(Chem.MolFromSmiles(one)) for one in smiles]


def butina(bits):
    """Return RDKit's groups, each with its centre first. A square array is its quickest input."""
    distances = np.zeros((len(bits), len(bits)), np.float32)
    for n in range(1, len(bits)):
        row = DataStructs.BulkTanimotoSimilarity(bits[n], bits[:n], returnDistance=True)
        distances[n, :n] = distances[:n, n] = row
    return Butina.ClusterData(distances, len(bits), 1 - SIMILARITY + 1e-7, isDistData=True)


def tightness(groups, bits):
    """Return the mean similarity of members to their centre, and to the rest of their group."""
    to_center, to_others = [], []
    for group in (group for group in groups if len(group) > 1):
        members = [bits[row] for row in group]
        table = np.array([DataStructs.BulkTanimotoSimilarity(one, members) for one in members])
        to_center += table[0, 1:].tolist()
        to_others += ((table.sum(axis=1) - 1) / (len(group) - 1)).tolist()
    return np.mean(to_center), np.mean(to_others)


def compare_series(report, name, smiles, folder):
    data = sd.ingest(smiles, f"{folder}/{name}.zarr", structures="as-is")
    bits = rdkit_fingerprints(data.smiles)
    sd.series(data.sample(100))
    ours, found = processor_seconds(sd.series, data, SIMILARITY)
    theirs, their_groups = processor_seconds(butina, bits)
    note = f"{ours:.2f} s, {len(found):,} groups; RDKit {theirs:.1f} s, {len(their_groups):,}"
    report.figure(f"{name}: speed over Butina", theirs / ours, at_least=20, note=note)

    rows = pd.Series(found.labels).groupby(found.labels).indices
    groups = [sorted(rows[n], key=center.__ne__) for n, center in enumerate(found.representatives)]
    measures = "similarity to the centre", "similarity within a group"
    figures = zip(measures, tightness(groups, bits), tightness(their_groups, bits), strict=True)
    for measure, our_figure, their_figure in figures:
        note = f"{our_figure:.3f}; RDKit {their_figure:.3f}"
        report.figure(f"{name}: {measure}", our_figure / their_figure, at_least=1, note=note)
    report.figure(f"{name}: every core", timed(found.to_frame)[0], "s")


def count_cliffs(bits, values):
    count = 0
    for n in range(1, len(bits)):
        similar = np.array(DataStructs.BulkTanimotoSimilarity(bits[n], bits[:n])) >= 0.7
        count += np.count_nonzero(np.abs(values[:n][similar] - values[n]) >= 2)
    return count


def compare_cliffs(report, folder):
    data = sd.open_dataset(f"{folder}/MOSES.zarr")
    values = np.random.default_rng(0).normal(6, 1, len(data))
    sd.cliffs(data.sample(100), values[:100], delta=2)
    ours, pairs = timed(sd.cliffs, data, values, 0.7, 2)
    theirs, count = timed(count_cliffs, rdkit_fingerprints(data.smiles), values)
    note = f"{ours:.2f} s; RDKit {theirs:.1f} s, by the clock"
    report.figure("MOSES: cliffs' speed over a loop", theirs / ours, at_least=2, note=note)
    report.figure("MOSES: cliffs, less the loop's", len(pairs) - count, "", 0, 0, f"of {count:,}")


def group_all_of_moses(report, folder):
    data = sd.ingest(MOSES, f"{folder}/all.zarr")
    command = [COMMAND, "series", data.path, "-o", f"{folder}/series.parquet"]
    report.figure("All of MOSES, with cores", timed(subprocess.run, command, check=True)[0], "s")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    report.figure("All of MOSES: peak memory", peak, "GiB")
    grouped = pd.read_parquet(f"{folder}/series.parquet")["size"].sum()
    report.figure("All of MOSES: share of the rows in series", grouped / len(data), "", 1, 1)


def main():
    report = Report()
    with gzip.open(MOSES, "rt") as file:
        moses = [line.strip() for line in islice(file, 1, ROWS + 1)]
    hiv = pd.read_csv(DATA / "moleculenet/HIV.csv.gz")["smiles"][:ROWS].tolist()
    with tempfile.TemporaryDirectory() as folder:
        compare_series(report, "MOSES", moses, folder)
        compare_series(report, "HIV", hiv, folder)
        compare_cliffs(report, folder)
        if "--all" in sys.argv:
            group_all_of_moses(report, folder)
    report.finish()


if __name__ == "__main__":
    main()
