"""Coordinates that a fit has left in the bins of a shuffle, one for each piece of the input."""

import numpy as np

from salsa_dr.execution.shuffle import Bin


class ShuffledCoordinates:
    """Reads ranges of a `column` from bins of `piece_rows`, and keeps the last piece."""

    def __init__(self, pieces: dict[int, Bin], column: str, piece_rows: int) -> None:
        self.piece_rows = piece_rows
        self._pieces = pieces
        self._column = column
        self._last = -1, np.empty(0)

    def __call__(self, start: int, stop: int) -> np.ndarray:
        parts = []
        for number in self._numbers(start, stop):
            first = number * self.piece_rows
            parts.append(self._piece(number)[max(0, start - first) : stop - first])
        return np.concatenate(parts)

    def part(self, start: int, stop: int) -> "ShuffledCoordinates":
        """Return what a worker must be sent to read these rows."""
        pieces = {number: self._pieces[number] for number in self._numbers(start, stop)}
        return ShuffledCoordinates(pieces, self._column, self.piece_rows)

    def _numbers(self, start: int, stop: int) -> range:
        return range(start // self.piece_rows, -(-stop // self.piece_rows))

    def _piece(self, number: int) -> np.ndarray:
        last, values = self._last
        if number != last:
            rows = self._pieces[number].read()
            values = rows[self._column]
            if "row" in rows:
                values = values[np.argsort(rows["row"], kind="stable")]
            self._last = number, values
        return values
