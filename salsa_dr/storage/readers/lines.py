"""Lines of unquoted fields, as in .smi, CID-SMILES, .fps and whitespace tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from salsa_dr.storage.cells import as_text
from salsa_dr.storage.readers.files import MAX_LINE


def split_lines(block: str, delimiter: str, width: int) -> list[pa.Array]:
    """Cut each line into `width` trimmed cells, passing over blank lines and "#" comments.

    A space as `delimiter` stands for any run of white space. A short line ends in empty cells,
    and the last cell of a long one holds all the rest.
    """
    lines = csv.read_csv(
        pa.py_buffer(b"\n" + block.encode()),
        csv.ReadOptions(column_names=["line"], use_threads=False, block_size=4 * MAX_LINE),
        csv.ParseOptions(delimiter="\x1f", quote_char=False),
        csv.ConvertOptions(column_types={"line": pa.string()}, check_utf8=False),
    )["line"].combine_chunks()
    trimmed = pc.ascii_trim_whitespace(lines)
    if delimiter == " ":
        fields = pc.ascii_split_whitespace(trimmed, max_splits=width - 1)
    else:
        fields = pc.split_pattern(lines, delimiter, max_splits=width - 1)
    offsets = fields.offsets.to_numpy()
    wanted = pc.and_not(pc.not_equal(trimmed, ""), pc.starts_with(trimmed, "#"))
    starts, stops = (ends[np.asarray(wanted)] for ends in (offsets[:-1], offsets[1:]))
    places = (pa.array(starts + n, mask=starts + n >= stops) for n in range(width))
    cells = [as_text(fields.values.take(place)) for place in places]
    return cells if delimiter == " " else [pc.ascii_trim_whitespace(one) for one in cells]
