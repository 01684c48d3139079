"""Choosing the rows whose structures have some substructures and lack others."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.chemistry.computed import StructureBlock, map_blocks
from salsa_dr.chemistry.substructures import (
    UNREADABLE,
    SubstructureFilter,
    catalogs_named,
    require_smarts,
)
from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor

log = logging.getLogger(__name__)

_REASONS_SHOWN = 3


def matching_rows(
    placed: MapRows,
    rows: np.ndarray | None = None,
    smarts: Sequence[str] = (),
    not_smarts: Sequence[str] = (),
    no_alerts: Sequence[str] = (),
) -> np.ndarray:
    """Return those of some sorted `rows` with all of `smarts`, none of `not_smarts`, and no alert.

    `no_alerts` names catalogues. None stands for all the rows. Call it as the driver.
    """
    if not placed.smiles:
        placed.require_whole("Matching substructures")
        raise InputError("These rows have no SMILES, so no substructure can be looked for.")
    require_smarts([*smarts, *not_smarts])
    wanted = SubstructureFilter(
        smarts=tuple(smarts),
        not_smarts=tuple(not_smarts),
        catalogs=catalogs_named(no_alerts),
        all_readable=placed.smiles_were_read,
    )
    rows = np.arange(len(placed)) if rows is None else rows
    passes, objections = [np.empty(0, bool)], Counter[str]()
    with current_executor() as executor:
        judge = partial(_judge, wanted)
        for passed, counted in map_blocks(executor, judge, placed.smiles, rows, "Matching"):
            passes.append(passed)
            objections += counted
    if count := objections.pop(UNREADABLE, 0):
        log.warning(f"{count:,} rows are left out for {UNREADABLE}.")
    if len(objections) > 1:
        commonest = sorted(objections.items(), key=lambda item: (-item[1], item[0]))
        listed = "; ".join(f"{count:,} for {why}" for why, count in commonest[:_REASONS_SHOWN])
        log.info(f"Left out most often: {listed}.")
    return rows[np.concatenate(passes)]


def _judge(
    wanted: SubstructureFilter, block: StructureBlock, places: np.ndarray
) -> tuple[np.ndarray, Counter[str]]:
    """Return which of a block's places pass, and how often each objection is raised."""
    name = repr(wanted)

    def compute(smiles: list[str], names: list[str]) -> dict[str, pa.Array]:
        return {name: wanted.objections(smiles)}

    objections = block.columns([name], places, compute)[name]
    counts = {one["values"]: one["counts"] for one in objections.value_counts().to_pylist()}
    counts.pop("", None)
    return np.asarray(pc.equal(objections, "")), Counter(counts)
