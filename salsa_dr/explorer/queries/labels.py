"""Names for the regions in view, each from a small sample of the rows around a peak of density.

The map is cut into squares of the view's lattice, and each is named alone. So names stay as they
are when the view is moved, and there are more of them when it is enlarged.
"""

import re
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from salsa_dr import progress
from salsa_dr.chemistry import supervisor
from salsa_dr.chemistry.cores import common_cores
from salsa_dr.chemistry.substructures import contains
from salsa_dr.execution.selection import current_executor
from salsa_dr.explorer.index.features import fingerprints, usual_fingerprint
from salsa_dr.explorer.index.indexed_map import IndexedMap
from salsa_dr.explorer.index.subsets import Subset
from salsa_dr.explorer.jobs import publish
from salsa_dr.explorer.messages import Answer
from salsa_dr.explorer.requests import Color, LabelsRequest
from salsa_dr.io.readers.names import smiles_atoms
from salsa_dr.io.values.measurements import MixedScales
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.analogs import group_analogs
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.plots.scene import evenly_spread

_SQUARE_CELLS, _WINDOW_CELLS = 64, 13
_MOST_SQUARES = 128
_LEAST_ROWS = 5  # around a peak that gets a name
_SAMPLE_CHUNKS, _SAMPLE_ROWS = 6, 96
_MOST_TRIED_COLUMNS = 8

_RADII = (0.4, 0.6, 0.75)  # of a series: far out, a sample holds no close analogues
_LEAST_MEMBERS, _CORE_MEMBERS = 3, 8
_LEAST_CORE_ATOMS = 5
_LEAST_SHARE = 0.15
_BENZENE = "c1ccccc1"  # which would name half of any map


class _Peak(NamedTuple):
    """The densest window of a square, and the number of rows in it."""

    square: tuple[int, int, int]
    box: tuple[float, ...]
    weight: int


def labels(indexed: IndexedMap, request: LabelsRequest) -> Answer:
    axes = indexed.axes_of(request)
    column = request.column or (None if indexed.base.placed.smiles else _class_column(indexed))
    found: list[Answer] = []
    if column is None and not indexed.base.placed.smiles:
        return {"labels": found}
    peaks = _peaks(indexed, request)
    with progress.task("Naming the regions", len(peaks), "regions") as task:
        for peak in peaks:
            name = partial(_label, indexed, axes, column, peak)
            if label := indexed.results.get(("label", axes, column, peak.square), name):
                found.append(label)
                publish({"labels": found.copy()})
            task.advance()
    return {"labels": found}


def _class_column(indexed: IndexedMap) -> str | None:
    """Return the first column whose classes hold most rows, unlike one of names or of free text."""
    colored = [indexed.scene.coloring.name] if indexed.scene.coloring else []
    for name in [*colored, *indexed.base.placed.columns][:_MOST_TRIED_COLUMNS]:
        try:
            summary = indexed.summary(name)
        except MixedScales:
            continue
        if len(summary.coloring.classes) > 1 and summary.class_sizes[-1] < len(summary.sample) / 2:
            return name
    return None


def _peaks(indexed: IndexedMap, request: LabelsRequest) -> list[_Peak]:
    """Return the peak of each square in view, the heaviest first."""
    pyramid = indexed.pyramid(indexed.base, indexed.axes_of(request))
    level = pyramid.level_for(request.box, request.width, request.height)
    first, end = pyramid.cells_around(request.box, level)
    first, end = first // _SQUARE_CELLS, -(-end // _SQUARE_CELLS)
    corner = first * _SQUARE_CELLS
    grid = pyramid.grid(corner, end * _SQUARE_CELLS, level)
    counts = np.zeros(grid.shape)
    counts[grid.tally.rows, grid.tally.columns] = grid.tally.counts

    peaks = []
    for column, row in product(*map(range, first, end)):
        left, bottom = np.array([column, row]) * _SQUARE_CELLS - corner
        square = counts[bottom : bottom + _SQUARE_CELLS, left : left + _SQUARE_CELLS]
        sums = uniform_filter(square, _WINDOW_CELLS, mode="constant") * _WINDOW_CELLS**2
        # Smoothing again puts the peak in the middle of a plateau, and away from the edges.
        smooth = uniform_filter(sums, _WINDOW_CELLS, mode="constant")
        up, right = divmod(int(smooth.argmax()), _SQUARE_CELLS)
        if (weight := round(sums[up, right])) >= _LEAST_ROWS:
            low = corner + np.array([left + right, bottom + up]) - _WINDOW_CELLS // 2
            box = pyramid.box_of(low, low + _WINDOW_CELLS, level)
            peaks.append(_Peak((level, column, row), box, weight))
    return sorted(peaks, key=lambda peak: -peak.weight)[:_MOST_SQUARES]


def _label(
    indexed: IndexedMap, axes: tuple[int, ...], column: str | None, peak: _Peak
) -> Answer | None:
    plane = indexed.base.plane(axes)
    if not (sample := _sample(Subset(plane, peak.box))):
        return None
    if column is None:
        texts = (plane.texts("smiles", chunk, places) for chunk, places in sample.items())
        name = _core_of([smiles for some in texts for smiles in some.to_pylist()])
    else:
        name = _commonest_class(indexed, axes, column, sample)
    points = np.hstack([plane.points(chunk)[:, places] for chunk, places in sample.items()])
    x, y = np.median(points, axis=1).tolist()
    return name and name | {"x": x, "y": y, "weight": peak.weight}


def _sample(window: Subset) -> dict[int, np.ndarray]:
    """Return a few places in each of a few chunks, evenly spread through a window."""
    chunks = window.chunks[evenly_spread(len(window.chunks), 4 * _SAMPLE_CHUNKS)].tolist()
    members = {chunk: places for chunk in chunks if len(places := window.places(chunk))}
    fullest = sorted(members, key=lambda chunk: -len(members[chunk]))
    if len(fullest) > _SAMPLE_CHUNKS:
        half = sorted(fullest[: max(_SAMPLE_CHUNKS, len(fullest) // 2)])
        fullest = [half[n] for n in evenly_spread(len(half), _SAMPLE_CHUNKS)]
    step = -(-sum(len(members[chunk]) for chunk in fullest) // _SAMPLE_ROWS)
    return {chunk: members[chunk][::step] for chunk in fullest}


def _commonest_class(
    indexed: IndexedMap, axes: tuple[int, ...], column: str, sample: dict[int, np.ndarray]
) -> Answer | None:
    classes = indexed.summary(column).coloring.classes
    shading = indexed.shading(indexed.base, axes, Color(column=column))
    if shading is None or not classes:
        return None
    numbers = np.concatenate([shading.read(*item)[0] for item in sample.items()])
    counts = np.bincount(numbers[numbers < len(classes)].astype(int), minlength=1)
    if not counts.any():
        return None
    return {"text": classes[counts.argmax()], "share": counts.max() / len(numbers)}


def _core_of(smiles: list[str]) -> Answer | None:
    """Return the core that says most about a sample, and the share of the sample that has it.

    A large core says more than a small one, as long as it is not much rarer.
    """
    shares = {
        core: float(contains(smiles, _as_pattern(core)).mean())
        for core in dict.fromkeys(common_cores(_largest_series(smiles)))
        if smiles_atoms(core) >= _LEAST_CORE_ATOMS and core != _BENZENE
    }
    cores = [core for core, share in shares.items() if share >= _LEAST_SHARE]
    if not cores:
        return None
    core = max(cores, key=lambda core: shares[core] * smiles_atoms(core))
    (drawing,) = supervisor.depict([core])
    return {"text": core, "smiles": core, "drawing": drawing, "share": shares[core]}


def _largest_series(smiles: list[str]) -> list[list[str]]:
    """Return the most typical members of a sample's largest series, at each of the radii."""
    points = DistinctRows.of(fingerprints(smiles, usual_fingerprint()), Metric("tanimoto"))
    found = []
    with current_executor() as executor:
        for radius in _RADII:
            groups = group_analogs(points, radius, executor)
            members = np.flatnonzero(groups.labels == 0)
            members = members[np.argsort(groups.distances[members], kind="stable")]
            nearer_half = members[: max(_CORE_MEMBERS, len(members) // 2)]
            if len(members) >= _LEAST_MEMBERS:
                typical = nearer_half[evenly_spread(len(nearer_half), _CORE_MEMBERS)]
                found.append([smiles[n] for n in typical])
    return found


def _as_pattern(core: str) -> str:
    """Return a core as a SMARTS. Its hydrogens may stand where a substituent was cut off."""
    return re.sub(r"(?<=[A-Za-z])H\d?(?=[-+\]])", "", core)
