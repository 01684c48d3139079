"""The .ts files of the UCR and UEA archives: a series on each line, perhaps with its label."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import text_blocks
from salsa_dr.io.readers.numbers import to_rows
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage.feature_specs import numeric_features

_LABELED = re.compile(r"^@(class|target)label\s+true", re.IGNORECASE | re.MULTILINE)


def read(path: str, options: ReadOptions) -> Iterator[Batch]:
    """Yield each series as a row. The channels of one are laid end to end."""
    labeled, width, done = False, 0, 0
    for block in text_blocks(path, options.encoding):
        labeled = labeled or bool(_LABELED.search(block))
        lines = [line for line in map(str.strip, block.split("\n")) if line[:1] not in "#%@"]
        if not lines:
            continue
        cells = pc.split_pattern(pc.replace_substring(lines, ":", ","), ",")
        lengths = pc.list_value_length(cells).to_numpy()
        width = width or int(lengths[0])
        if len(odd := np.flatnonzero(lengths != width)):
            raise InputError(
                f"series {done + odd[0] + 1:,} is not as long as the first. Give series of one "
                "length, from a file that is not truncated."
            )
        columns = {str(n + 1): pc.list_element(cells, n) for n in range(width)}
        labels = {"label": columns.pop(str(width))} if labeled else {}
        rows, unreadable = to_rows(pa.table(columns), done)
        yield Batch(numeric_features(len(columns)), rows, columns=labels, unreadable=unreadable)
        done += len(lines)
