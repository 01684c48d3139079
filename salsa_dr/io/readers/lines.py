"""Lines of unquoted fields, as in .smi, CID-SMILES, .fps and whitespace tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def cut_out(text: bytes | memoryview, starts: np.ndarray, stops: np.ndarray) -> pa.Array:
    """Return pieces of UTF-8 text, which are in order and do not overlap, as an Arrow array."""
    bounds = np.empty(2 * len(starts) + 1, np.int32)
    bounds[:-1:2], bounds[1::2], bounds[-1] = starts, stops, len(text)
    pieces = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(text))
    return pieces.take(np.arange(0, len(pieces), 2))


def split_lines(block: str, delimiter: str, width: int) -> list[pa.Array]:
    """Cut each line into `width` trimmed cells, passing over blank lines and "#" comments.

    `delimiter` is a tab, or a space for any run of white space. A short line ends in empty cells,
    and the last cell of a long one holds all the rest.
    """
    text = block.encode() if block.endswith("\n") else f"{block}\n".encode()
    data = np.frombuffer(text, np.uint8)
    stops = np.flatnonzero(data <= max(ord(delimiter), ord("\n")))  # with the line ends
    stops = stops if delimiter == " " else stops[data[stops] >= ord("\t")]
    starts = np.append(0, stops[:-1] + 1)
    ends_line = data[stops] == ord("\n")
    lines = np.cumsum(ends_line) - ends_line
    if delimiter == " ":
        starts, stops, lines = (one[starts < stops] for one in (starts, stops, lines))
    first = np.flatnonzero(np.diff(lines, prepend=-1))  # each line's first and last field
    last = np.append(first[1:], len(lines))[: len(first)] - 1
    marked = np.flatnonzero(data[starts[first]] == ord("#"))
    wanted = stops[last] - starts[first] > last - first
    wanted[marked] = (data[starts[first[marked]] + 1] > ord(" ")) & (last > first)[marked]  # "#12"
    first, last = first[wanted], last[wanted]
    cells = []
    for n in range(width):
        field = np.minimum(first + n, last)
        stop = stops[last if n == width - 1 else field]
        cells.append(cut_out(text, np.where(first + n > last, stop, starts[field]), stop))
    if delimiter == " " or b" " not in text:
        return cells
    cells = [pc.ascii_trim_whitespace(one) for one in cells]
    filled = sum(pc.binary_length(one).to_numpy() for one in cells) > 0
    return [one.filter(filled) for one in cells]
