"""Autoencoder against PCA, scikit-learn and a plain torch loop; SkipGram against gensim alone.

    python benchmarks/encoders.py [PART...]

The parts are linear, deep, words and molecules.
"""

import gzip
import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import DATA, timed, usps
from jobs import main
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPRegressor

import salsa_dr as sd
from salsa_dr.execution.resources import core_count


def error(restored, X):
    return np.square(restored - X).sum(axis=1).mean()


def round_trip(model, X):
    return error(model.inverse_transform(model.transform(X)), X)


def linear(report):
    train, _ = usps()
    fitted = sd.Autoencoder(hidden_layer_sizes=()).fit(train)
    angle = np.degrees(subspace_angles(fitted.coefs_[-1].T, PCA(2).fit(train).components_.T)).max()
    report.figure("Linear, USPS: angle from PCA's plane", angle, "deg", at_most=1)


def plain_torch(train, test, n_epochs):
    """The same layers, trained in the usual way. Return the held-out error."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    first, second = (
        [nn.Linear(a, b), nn.ReLU(), nn.Linear(b, c), nn.ReLU(), nn.Linear(c, d)]
        for a, b, c, d in ((256, 128, 64, 2), (2, 64, 128, 256))
    )
    network, mean = nn.Sequential(*first, *second), train.mean(axis=0)
    optimiser, rows = (
        torch.optim.Adam(network.parameters(), fused=True),
        torch.tensor(train - mean).float(),
    )
    for _ in range(n_epochs):
        for batch in rows[torch.randperm(len(rows))].split(128):
            optimiser.zero_grad()
            nn.functional.mse_loss(network(batch), batch).backward()
            optimiser.step()
    with torch.no_grad():
        return error(network(torch.tensor(test - mean).float()).numpy() + mean, test)


def deep(report):
    train, test = usps()
    sd.Autoencoder(max_iter=1).fit(train[:300])
    plain_torch(train[:300], test, 1)
    seconds, fitted = timed(sd.Autoencoder().fit, train)
    ours, flat = round_trip(fitted, test), round_trip(PCA(2).fit(train), test)
    note = f"{ours:.2f}, {flat:.2f}; {seconds:.2f} s"
    report.figure(
        "Deep, USPS: less held-out error than PCA", 100 - 100 * ours / flat, "%", 25, note=note
    )

    def regressor():
        mean, peer = (
            train.mean(axis=0),
            MLPRegressor(
                hidden_layer_sizes=(128, 64, 2, 64, 128), activation="tanh", random_state=0
            ),
        )
        rows = (train - mean).astype(np.float32)
        return error(peer.fit(rows, rows).predict(test - mean) + mean, test)

    # scikit-learn activates the code too, where ReLU would lose most of it.
    peers = {
        "scikit-learn, to its own stop": regressor,
        "plain torch, 100 epochs": lambda: plain_torch(train, test, 100),
    }
    for name, peer in peers.items():
        theirs, found = timed(peer)
        report.figure(f"  over {name}", theirs / seconds, at_least=2, note=f"{theirs:.3g} s")
        report.figure("    held-out error", ours, "", at_most=round(found, 2))


def words(report):
    """Gensim gets the tokens ready-made, as lists and as a file, and its quicker way counts."""
    from gensim.models import Word2Vec

    text = gzip.decompress((DATA / "text/tinyshakespeare.txt.gz").read_bytes()).decode()
    speeches = [" ".join(speech.split()) for speech in text.split("\n\n")]
    for copies in (1, 5):
        sentences = [re.findall(r"\w+(?:'\w+)*", one.lower()) for one in speeches] * copies
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "text.txt").write_text("\n".join(map(" ".join, sentences)))
            for architecture in ("skipgram", "cbow"):
                same = {"sg": int(architecture == "skipgram"), "workers": core_count()}
                ours = sd.SkipGram(architecture=architecture, tokenizer="spaces")
                ways = [
                    partial(Word2Vec, sentences, **same),
                    partial(Word2Vec, corpus_file=str(path), **same),
                    partial(ours.fit, sentences),
                    partial(ours.fit, path),
                ]
                # They take turns: the speed of threads that share memory drifts on a virtual CPU.
                turns = [[timed(way)[0] for way in ways] for _ in range(3 if copies == 1 else 1)]
                best = np.min(turns, axis=0)
                theirs = best[:2].min()
                for form, mine in zip(("lists", "a file"), best[2:], strict=True):
                    title = (
                        f"{architecture}, {sum(map(len, sentences)):,} tokens from {form}: added"
                    )
                    note = f"{mine:.3g} s, {theirs:.3g} s"
                    report.figure(title, 100 * mine / theirs - 100, "%", at_most=10, note=note)


def molecules(report):
    from sklearn.model_selection import KFold, cross_val_score
    from sklearn.svm import SVR

    with tempfile.TemporaryDirectory() as folder:
        data = sd.ingest(DATA / "moleculenet/Lipophilicity.csv", f"{folder}/data.zarr")
        seconds, fitted = timed(sd.SkipGram().fit, data)
        vectors, measured = fitted.embedding_, np.asarray(data.columns["exp"])
    report.figure(f"Vectors for {len(vectors):,} molecules", seconds, "s")
    scaled, folds = vectors / vectors.std(axis=0), KFold(3, shuffle=True, random_state=0)
    explained = cross_val_score(SVR(C=10), scaled, measured, cv=folds).mean()
    report.figure("  R2 of an SVR for their measured logD", explained, "")


if __name__ == "__main__":
    main([linear, deep, words, molecules])
