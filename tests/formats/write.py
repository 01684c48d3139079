"""Write the stores that every later version must open: `python tests/formats/write.py`.

They hold made-up data, and go into version-N.tar.xz. Never replace a released format's archive.
"""

import shutil
import sys
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from methods.base.recipes import ON_ROWS, target
from support import clusters, made_up_smiles, run

import salsa_dr as sd
from salsa_dr.methods.base.registry import method_class
from salsa_dr.storage.stores import FORMAT_VERSION

N_ROWS = 48


def write_datasets():
    smiles = made_up_smiles(9 * N_ROWS)[::9]
    table = pd.DataFrame({"id": [f"00{n}" for n in range(N_ROWS)], "smiles": smiles})
    table.assign(size=table.smiles.str.len()).to_csv("molecules.csv", index=False)
    return {
        "molecules": sd.ingest("molecules.csv", "molecules.zarr", fingerprint="maccs"),
        "numbers": sd.ingest(clusters(N_ROWS)[0], "numbers.zarr"),
    }


def write_all():
    expected, datasets = {}, write_datasets()
    for kind, data in datasets.items():
        X = expected[kind] = np.asarray(data)
        expected[f"{kind}-new"] = new = np.vstack([X[:4], np.maximum(X[4:12], X[12:20])])
        for name in ON_ROWS:
            fitted = (method := method_class(name))().fit(data, target(method, X))
            fitted.save(stem := f"{name}.{kind}.map.zarr")
            expected[f"{stem} fitted"] = fitted.embedding_
            expected[f"{stem} placed"] = fitted.transform(new)
        sd.SimilarityIndex().fit(data).save(f"{kind}.index.zarr")

    sentences = np.random.default_rng(0).choice(list("abcdefgh"), (60, 6)).tolist()
    (words := sd.SkipGram(n_components=3).fit(sentences)).save("skipgram.zarr")
    expected["skipgram"] = words.transform([["a", "b"], ["h"]])
    run("transform", "gtm.molecules.map.zarr", "molecules.zarr", "-o", "placed.zarr")
    expected["geodesics"] = sd.geodesic_distances(datasets["numbers"], out="geodesics.zarr")[:]

    sd.ingest(["molecules.csv", "molecules.csv"], "merged.zarr", merge_duplicates=True)
    with sd.using(workers=1, memory=1000):
        sharded = sd.Isomap().fit(sd.ingest(clusters(600)[0], "many.zarr"))
        sharded.save("sharded.zarr")
    expected["sharded"] = sharded.transform(expected["numbers-new"])
    np.savez("expected.npz", **expected)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"version-{FORMAT_VERSION}")
    if archive.with_suffix(".tar.xz").exists():
        sys.exit(
            f"{archive}.tar.xz exists, and a released format's stores are never written again."
        )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with warnings.catch_warnings(action="ignore"):
            write_all()
        shutil.make_archive(str(archive), "xztar")
