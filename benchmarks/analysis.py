"""Landscapes, comparisons, scores and selections: `python benchmarks/analysis.py [PART...]`.

The parts are passes, trustworthiness, prediction, picking and novelty; by default all are run.
Compiling is left out. `--data=NAME` keeps one of trustworthiness's inputs.
"""

import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from common import DATA, best_of, maccs, morgan, timed, usps
from gtm import our_problem
from jobs import in_a_process, main, option, peak_gib

import salsa_dr as sd
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.sources import Input
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.feature_specs import numeric_features
from salsa_dr.storage.packing import pack_if_binary

SCORED_ROWS = 20_000


def stored(rows, copies, path):
    """Write copies of some rows as a dataset, with a measurement that has gaps, and a class."""

    class Copies(Input):
        name = "copies"

        def identity(self):
            return path

        def batches(self, options, start, executor):
            rng, block = np.random.default_rng(0), pack_if_binary(rows)
            for _ in range(copies):
                values = rng.normal(6, 1, len(rows)).round(2)
                columns = {
                    "pIC50": pa.array(values, mask=rng.random(len(rows)) < 0.1),
                    "outcome": pa.array(np.where(values > 7.5, "active", "inactive")),
                }
                columns = {name: as_text(one) for name, one in columns.items()}
                yield Batch(numeric_features(rows.shape[1]), block, columns=columns)

    return sd.ingest(Copies(), path)


def passes(report):
    """The yardstick is an EM pass on rows that are already in memory. The others read a store."""
    inputs = {
        "MACCS keys": (partial(maccs, "aid485314"), 10, 40, 16),
        "MACCS keys on a small map": (partial(maccs, "aid485314"), 10, 20, 6),
        "Morgan": (morgan, 20, 40, 16),
        "USPS": (lambda: usps()[0].astype(np.float32), 40, 30, 12),
    }
    for name, (read, copies, nodes, basis) in inputs.items():
        rows = read()
        gtm = sd.GTM(grid_size=nodes, basis_size=basis, cooling=None, max_iter=30).fit(
            rows[:20_000]
        )
        with tempfile.TemporaryDirectory() as folder, sd.using("threads") as executor:
            data = stored(rows, copies, f"{folder}/data.zarr")
            with our_problem(gtm, data, executor) as problem:
                one = executor.lead(
                    partial(best_of, 4, problem.em_step, gtm._model.parameters, 1.0)
                )
            report.figure(f"{name}, {len(data):,} rows: a GTM pass", one, "s")
            for what, column in (("density", None), ("property", "pIC50"), ("class", "outcome")):
                seconds = best_of(3, sd.landscape, gtm, data, column)
                report.figure(f"  a {what} landscape, in passes", seconds / one, at_most=1.5)


def scored(name):
    """Return 20,000 rows, their metric, and a map of them."""
    rng = np.random.default_rng(0)
    if name == "MACCS":
        X = maccs()[:SCORED_ROWS]
    else:  # digits with a little noise, as 50 principal components or as their 256 pixels
        X = usps()[0]
        X = X[rng.integers(len(X), size=SCORED_ROWS)] + rng.normal(0, 0.2, (SCORED_ROWS, 256))
    centred = X - X.mean(axis=0)
    components = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    return np.ascontiguousarray(components[:, :50] if name == "50" else X), components[:, :2].copy()


def trust_job(who, name):
    X, Y = scored(name)
    if who == "theirs":
        from sklearn.manifold import trustworthiness

        return *timed(trustworthiness, X.astype(np.float32), Y, n_neighbors=10), peak_gib(), 0
    sd.score(Y[:999], X[:999])
    runs = [timed(sd.score, Y, X, measures="trustworthiness") for _ in range(3)]
    value, every = runs[0][1]["trustworthiness"].item(), best_of(1, sd.score, Y, X)
    return min(seconds for seconds, _ in runs), value, peak_gib(), every


def trustworthiness(report):
    """scikit-learn is given float32, which is quicker for it than float64."""
    for name in [option("data")] if option("data") else ("MACCS", "50", "256"):
        ours, value, peak, every = in_a_process(trust_job, "ours", name)
        theirs, their_value, their_peak, _ = in_a_process(trust_job, "theirs", name)
        what = "MACCS keys" if name == "MACCS" else f"{name} columns"
        note = f"{ours:.2f} s against {theirs:.1f} s; {value:.6f} against {their_value:.6f}"
        report.figure(
            f"Trustworthiness, 20,000 rows of {what}", theirs / ours, at_least=10, note=note
        )
        report.figure("  peak memory", peak, "GiB", at_most=1, note=f"against {their_peak:.1f}")
        report.figure("  all five scores", every, "s")


def prediction(report):
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    assays = {"BACE": ("bace.csv.gz", "Class", 0.84), "BBBP": ("BBBP.csv", "p_np", 0.85)}
    for name, (file, label, least) in assays.items():
        table = pd.read_csv(DATA / "moleculenet" / file, usecols=["smiles", label])
        with tempfile.TemporaryDirectory() as folder:
            data = sd.ingest(table, f"{folder}/data.zarr")
            X, y = np.asarray(data), np.asarray(data.columns[label])
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        auc = partial(cross_val_score, y=y, cv=folds, scoring="roc_auc")
        theirs = auc(KNeighborsClassifier(5, metric="jaccard"), X.astype(bool)).mean()
        seconds, ours = timed(auc, sd.LandscapeClassifier(), X)
        note = f"Tanimoto 5 nearest neighbours {theirs:.3f}; five folds in {seconds:.1f} s"
        report.figure(f"{name}, five-fold ROC AUC", ours.mean(), "", at_least=least, note=note)
        plain = auc(sd.LandscapeClassifier(sd.GTM(), temperature=1), X).mean()
        report.figure("  on the default GTM at temperature 1", plain, "", at_least=least)


def bit_vectors(X):
    from rdkit import DataStructs

    packed = np.packbits(X, axis=1, bitorder="little")
    return [DataStructs.CreateFromBinaryText(row.tobytes()) for row in packed]


def picking(report):
    from rdkit.SimDivFilters import MaxMinPicker

    X, count = morgan(), 1000
    model = sd.PCA(2).fit(X)
    with tempfile.TemporaryDirectory() as folder:
        data = sd.ingest(X, f"{folder}/data.zarr")
        pick = partial(sd.select, model.embedding_, data, diverse=count, metric="tanimoto")
        ours, rows = best_of(3, pick), pick().index.to_numpy()
    vectors = bit_vectors(X)
    theirs, picks = timed(MaxMinPicker().LazyBitVectorPick, vectors, len(vectors), count, seed=1)
    gaps = [
        sd.nearest_neighbors(X[list(one)], 1, metric="tanimoto")[0].min() for one in (rows, picks)
    ]
    note = (
        f"{ours:.2f} s against {theirs:.2f} s; least distance {gaps[0]:.3f} against {gaps[1]:.3f}"
    )
    report.figure(
        "1,000 diverse of 25,000, against RDKit's MaxMin", theirs / ours, at_least=2, note=note
    )


def processor_time(function, *arguments, **options):
    """Return the seconds that all threads spend on one call, and its result."""
    began = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - began, result


def novelty(report):
    """The peers have their fingerprints in memory. faiss has no Tanimoto, and searches by Hamming.

    Times are the processor's, since RDKit uses one core.
    """
    import faiss
    from rdkit.DataStructs import BulkTanimotoSimilarity

    def by_rdkit(vectors, theirs):
        return np.array([max(BulkTanimotoSimilarity(one, theirs)) for one in vectors])

    with tempfile.TemporaryDirectory() as folder:
        known = morgan()[:20_000]
        library = sd.ingest(DATA / "chembl/lilly_example_molecules.smi.gz", f"{folder}/new.zarr")
        X, model = np.asarray(library), sd.PCA(2).fit(known)
        options = {"uncovered_by": sd.ingest(known, f"{folder}/known.zarr"), "metric": "tanimoto"}
        runs = [processor_time(sd.select, model, library, **options) for _ in range(3)]
    ours, new = min(seconds for seconds, _ in runs), runs[0][1]
    rdkit, best = processor_time(by_rdkit, bit_vectors(X), bit_vectors(known))
    index = faiss.IndexBinaryFlat(X.shape[1])
    index.add(np.packbits(known, axis=1))
    hamming, _ = processor_time(index.search, np.packbits(X, axis=1), 1)
    report.figure(
        f"New among {len(X):,} to 20,000, against the best peer",
        min(rdkit, hamming) / ours,
        at_least=2,
        note=f"{ours:.2f} s against faiss's {hamming:.1f} s and RDKit's {rdkit:.1f} s",
    )
    wrong = len(np.setxor1d(new.index, np.flatnonzero(best < 0.4)))
    note = f"{len(new):,} are new; {(best == 0.4).sum()} tie at 0.4"
    report.figure("  rows judged unlike RDKit", wrong, "", at_most=0, note=note)


if __name__ == "__main__":
    main([passes, trustworthiness, prediction, picking, novelty], [trust_job])
