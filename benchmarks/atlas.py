"""How well and how fast an atlas keeps analogues together, from an assay to PubChem's size.

    python benchmarks/atlas.py [pubchem assays moses growth hundred_million] [--folder=DATASETS]

The last section takes about an hour on two cores, and 45 GB of temporary disk.
"""

import tempfile

import numpy as np
from common import timed
from jobs import main
from neighbor_maps import SIZES, dataset, fit, recalls, run
from scale import command
from synthetic import Synthetic

import salsa_dr as sd

MILLION = 1_000_000
UMAP_PIPELINES = "umap-learn", "umap-learn, new layout"


def pubchem(report):
    times, found = zip(*(run(report, name, "pubchem103k") for name in UMAP_PIPELINES), strict=True)
    wanted = np.max([*found, (0.35, 0.26, 0.28)], axis=0)
    seconds, _ = run(report, "Atlas", "pubchem103k", at_least=wanted)
    report.figure("  beside umap-learn's faster pipeline", min(times) / seconds, at_least=3)


def assays(report):
    for data in ("bace", "lipo", "hiv"):
        _, theirs = run(report, "umap-learn", data)
        run(report, "Atlas", data, at_least=(theirs[0], None, None))
        report.figure("  placed rows' recall at 10 over fitted rows'", placed(data), at_least=0.8)


def placed(data):
    """Fit nine tenths of the rows, place the rest, and compare their recalls among the fitted."""
    rows = np.random.default_rng(0).permutation(np.asarray(sd.open_dataset(dataset(data))))
    new, old = np.split(rows, [min(len(rows) // 10, 1000)])
    atlas = sd.Atlas(metric="tanimoto").fit(old)

    def recall(queries, skip):
        radii = sd.nearest_neighbors(old, 10 + skip, "tanimoto", queries)[0][:, -1:]
        on_map = sd.nearest_neighbors(atlas.embedding_, 10 + skip, queries=atlas.transform(queries))
        ours, theirs = queries[:, None] > 0, old[on_map[1][:, skip:]] > 0
        return (
            1 - (ours & theirs).sum(axis=2) / (ours | theirs).sum(axis=2) <= radii + 1e-6
        ).mean()

    return recall(new, skip=0) / recall(old[:1000], skip=1)


def moses(report):
    path = dataset("moses")
    gtm_seconds, _ = timed(sd.GTM().fit, path)
    seconds, atlas = timed(sd.Atlas().fit, path)
    report.figure("Atlas, moses", seconds, "s", note=f"median shift {atlas.median_shift_:.2f}")
    report.figure("  over GTM's time", seconds / gtm_seconds, at_most=2)
    # There are then as many tiles as at 100 million rows.
    split = sd.Atlas(gtm=atlas.gtm_, tile_rows=4096).fit(path)
    found = zip(*(recalls(path, one.embedding_) for one in (atlas, split)), strict=True)
    for size, target, (whole, parted) in zip(SIZES, (0.33, 0.22, 0.16), found, strict=True):
        report.figure(f"  recall at {size:,}", whole, "", at_least=target)
        report.figure("    lost with tiles of 4,096 rows", whole - parted, "", at_most=0.02)


def synthetic(report, n_rows):
    """Run the command on synthetic keys with SMILES, and return its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        data, output = Synthetic(n_rows).with_smiles(f"{folder}/data.zarr"), f"{folder}/map.zarr"
        seconds, memory = command("fit", "atlas", data, "--metric", "tanimoto", "-o", output)
        report.figure(f"Atlas, {n_rows:,} synthetic keys", seconds, "s", at_most=3600)
        report.figure("  peak memory", memory, "GiB", at_most=8)
        measures = [f"recall_at_{size}" for size in SIZES]
        scores = sd.score(output, measures=measures, n_queries=300)
        for measure in measures:
            report.figure(f"  sampled {measure}", scores[measure].iloc[0], "")
    return seconds


def tenfold(report, n_rows):
    before = synthetic(report, n_rows // 10)
    report.figure(
        "  time over a tenth of the rows'", synthetic(report, n_rows) / before, at_most=12
    )


def growth(report):
    tenfold(report, 10 * MILLION)


def hundred_million(report):
    tenfold(report, 100 * MILLION)


if __name__ == "__main__":
    main([pubchem, assays, moses, growth, hundred_million], [fit])
