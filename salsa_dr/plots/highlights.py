"""The rows that a figure brings forward: those that meet a condition."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.maps.columns import JoinedColumn
from salsa_dr.analysis.selection.conditions import Condition, passing_rows
from salsa_dr.errors import InputError
from salsa_dr.plots.scene import Scene

log = logging.getLogger(__name__)


def highlighted_rows(scene: Scene, texts: Sequence[str]) -> dict[int, JoinedColumn]:
    """Return, for each layer that has the conditions' columns, a column that is set where all hold.

    Call it as the driver.
    """
    conditions = [Condition.of(text) for text in texts]
    names = sorted({name for condition in conditions for name in condition.columns})
    marked, failures = {}, []
    for number, layer in enumerate(scene.layers):
        try:
            for name in names:
                layer.name_of(name)
        except InputError as failure:
            failures.append(failure)
            continue
        rows = passing_rows(layer, conditions)
        marked[number] = JoinedColumn(len(layer), rows, pa.array(np.ones(len(rows), np.int64)))
    if not marked:
        raise failures[0]
    if not any(len(column.rows) for column in marked.values()):
        log.warning("No row meets the condition, so none is highlighted.")
    return marked
