"""Draw docs/methods.png: every method on the 2,007 USPS test digits, with its scores.

python benchmarks/gallery.py
"""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import DATA
from matplotlib.lines import Line2D

import salsa_dr as sd
from salsa_dr.methods.base.registry import METHODS, method_class

COLUMNS = 5


def main():
    table = np.loadtxt(DATA / "usps/zip.test.csv.gz", delimiter=",")
    X, digits = table[:, 1:], table[:, 0].astype(int)
    targets = {None: None, "labels": digits, "view": np.eye(10)[digits]}
    names = [name for name in METHODS if name != "skipgram"]  # it reads sentences
    figure, panels = plt.subplots(
        -(-len(names) // COLUMNS), COLUMNS, figsize=(12, 15.5), layout="constrained"
    )
    colours = np.array(plt.get_cmap("tab10").colors)
    for name, ax in zip(names, panels.flat, strict=False):
        method = method_class(name)
        points = method().fit_transform(X, targets[method._target])
        scores = sd.score(points, X, label=digits).iloc[0]
        if points.shape[1] == 1:
            points = np.column_stack([points, np.random.default_rng(0).random(len(X))])
            ax.set_ylabel("spread at random", fontsize=8)
        ax.scatter(*points.T[:2], s=3, c=colours[digits], linewidths=0, rasterized=True)
        ax.set_title(
            method.__name__ + (" (given the digits)" if method._target else ""), fontsize=10
        )
        shown = "trustworthiness", "distance_correlation", "neighbor_accuracy"
        ax.set_xlabel(
            "trust {:.2f}, distances {:.2f}, digit {:.2f}".format(*scores[[*shown]]), fontsize=8
        )
        ax.set(xticks=[], yticks=[])
    for ax in panels.flat[len(names) :]:
        ax.set_axis_off()
    keys = [Line2D([], [], ls="", marker="o", color=c, label=n) for n, c in enumerate(colours)]
    figure.legend(handles=keys, loc="outside upper center", ncols=10, title="Digit", frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/methods.png", dpi=90)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
