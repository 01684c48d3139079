"""What a column holds over the whole map: its classes, or the range of its numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.maps.map_rows import Piece
from salsa_dr.chemistry.properties import compute_properties
from salsa_dr.explorer.index.layer import Layer
from salsa_dr.explorer.index.values import encoded
from salsa_dr.plots.coloring import Coloring
from salsa_dr.plots.scene import evenly_spread, sampled_cells
from salsa_dr.storage.chunks import CHUNK_ROWS

_MOST_PARTS = 64  # of a column, each a chunk, that its numbers are judged by
_COMPUTED_STRETCHES, _COMPUTED_IN_STRETCH = 32, 64


@dataclass(frozen=True)
class ColumnSummary:
    """A column's `coloring`, which is never on a log scale, and a `sample` of its records.

    The sample is the whole column up to a million rows, less the missing values.
    """

    coloring: Coloring
    sample: np.ndarray

    @classmethod
    def of(cls, layers: Sequence[Layer], name: str, as_numbers: bool) -> Self:
        """Read a column. Whole numbers may be taken for classes, unless it is read `as_numbers`."""
        parts = [part for layer in layers for part in _parts(layer, name)]
        coloring = Coloring.of(name, parts, limits=(None, None) if as_numbers else None)
        chosen = evenly_spread(len(parts), _MOST_PARTS + len(layers))
        records = np.concatenate([encoded(coloring, parts[n]) for n in chosen])
        return cls(coloring, records[~np.isnan(records["value"])])

    @property
    def class_sizes(self) -> np.ndarray:
        """The number of sampled rows in each class, and then in all others."""
        numbers = self.sample["value"].astype(np.int64)
        return np.bincount(numbers, minlength=len(self.coloring.classes) + 1)

    def values(self, log: bool) -> np.ndarray:
        """Return the sample's places on a scale."""
        values = self.sample["value"]
        return np.log10(values[values > 0]) if log else values

    def span(self, log: bool) -> tuple[float, float]:
        """Return the ends of the colour scale."""
        return replace(self.coloring, log=log).span(self.values(log))


def _parts(layer: Layer, name: str) -> Iterator[pa.Array]:
    placed = layer.placed
    if layer.is_partial(name) and placed.smiles:
        smiles = []
        for chunk in evenly_spread(len(layer) // CHUNK_ROWS, _COMPUTED_STRETCHES).tolist():
            cells = placed.smiles.arrow(chunk * CHUNK_ROWS, (chunk + 1) * CHUNK_ROWS)
            smiles += cells[:: CHUNK_ROWS // _COMPUTED_IN_STRETCH].to_pylist()
        yield compute_properties(smiles, [name])[name]
    elif name in placed.computed:
        columns = {name: placed.column(name)}
        pieces = placed.map(_cells, columns, f"Computing {name}", with_coordinates=False)
        yield pa.concat_arrays(list(pieces))
    else:
        yield from sampled_cells([placed], name)


def _cells(piece: Piece) -> pa.Array:
    (cells,) = piece.cells.values()
    return cells
