"""Strings, and a true metric on them."""

import numpy as np


def edit_distance(a, b):
    above = range(len(b) + 1)
    for i, x in enumerate(a, 1):
        row = [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
        above = row
    return above[-1]


def misspelt(count):
    """Return four words, each with a letter or two wrong, and which each was."""
    rng, words = np.random.default_rng(0), ["benzene", "pyridine", "glucose", "methanol"]
    family, spelt = rng.integers(4, size=count), []
    for word in np.array(words)[family]:
        at = rng.integers(len(word))
        spelt.append(
            word[:at] + "".join(rng.choice(list("abcxyz"), rng.integers(3))) + word[at + 1 :]
        )
    return spelt, family
