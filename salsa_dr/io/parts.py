"""Batches with their features, saved until the rows' places in the dataset are known."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from salsa_dr.io.readers.batches import Batch
from salsa_dr.storage.bundles import Bundle, Bundles
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block
from salsa_dr.storage.serialization import pack, unpack

_COLUMN = "column "


def part_name(file: int, batch_name: str) -> str:
    return f"parts/{file}.{batch_name}"


def save_part(bundles: Bundles, batch: Batch) -> Batch:
    """Save a batch, and return it as it will be loaded: its rows are packed if they are bits."""
    if batch.saved:
        return batch
    batch = _compact(batch)
    arrays: dict[str, np.ndarray] = {}
    values = {"rows": batch.rows, "changed": batch.changed, "digests": batch.digests}
    about = {
        "values": pack(values, arrays),
        "rejected": [*batch.rejected.items()],
        "fields": {name: getattr(batch, name) for name in _JSON_FIELDS},
    }
    text = {"ids": batch.ids, "smiles": batch.smiles}
    text |= {_COLUMN + name: cells for name, cells in batch.columns.items()}
    bundle = Bundle(about, arrays, {name: one for name, one in text.items() if one is not None})
    # Compressing costs little beside fingerprinting, but would slow any other input.
    bundle.compress = batch.digests is not None
    bundles.save(part_name(batch.file, batch.name), bundle)
    return batch


def load_part(bundles: Bundles, name: str) -> Batch | None:
    if (bundle := bundles.load(name)) is None:
        return None
    text = dict(bundle.text)
    return Batch(
        **bundle.about["fields"],
        **unpack(bundle.about["values"], bundle.arrays),
        rejected=dict(bundle.about["rejected"]),
        ids=text.pop("ids", None),
        smiles=text.pop("smiles", None),
        columns={name.removeprefix(_COLUMN): cells for name, cells in text.items()},
        saved=True,
    )


_JSON_FIELDS = "spec", "roles", "number_type", "file", "name"


def _compact(batch: Batch) -> Batch:
    rows, kept = batch.rows, batch.kept()
    assert rows is not None
    if isinstance(rows, Bits):
        return replace(batch, number_type="uint8")
    rows = rows if isinstance(rows, np.ndarray) else sparse.csr_array(rows)
    if batch.rejected and len(kept):  # their gaps must not hide that the other rows are bits
        order = np.arange(len(batch))
        order[[*batch.rejected]] = kept[0]
        rows = rows[order]
    return replace(batch, rows=pack_if_binary(rows), number_type=_stored_type(rows))


def _stored_type(rows: Block) -> str:
    name = "uint8" if isinstance(rows, Bits) else rows.dtype.name
    return {"float16": "float32", "float128": "float64", "bool": "uint8"}.get(name, name)
