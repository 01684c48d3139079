"""chemfp's FPS format: header lines, then a hexadecimal fingerprint and an id on each line."""

import re
from collections.abc import Iterator

import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.io.readers.ahead import ahead
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.encoded import from_hex
from salsa_dr.io.readers.files import MAX_LINE, text_blocks
from salsa_dr.io.readers.lines import split_lines
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage.cells import text_bytes
from salsa_dr.storage.feature_specs import PUBCHEM_BITS, FeatureSpec, bit_features

_HEADER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*")
_PUBCHEM_TYPE = "CACTVS-E_SCREEN/1.0 extended=2"  # from `sdf2fps --pubchem`, in PubChem's order


def read(path: str, options: ReadOptions) -> Iterator[Batch]:
    """Yield the fingerprints of an .fps file."""
    for spec, (digits, ids, extra) in ahead(_cells(path, options)):
        bits, rejected = from_hex(digits, spec["n_features"])
        columns = {"extra": extra} if len(text_bytes(extra)) else {}
        yield Batch(spec, bits, ids=ids, columns=columns, rejected=rejected)


def _cells(path: str, options: ReadOptions) -> Iterator[tuple[FeatureSpec, list[pa.Array]]]:
    spec, delimiter = None, "\t"
    for block in text_blocks(path, options.encoding, MAX_LINE):
        if spec is None:
            header = _HEADER.match(block)[0]  # type: ignore[index]
            if not (block := block[len(header) :]).strip():
                continue
            about = dict(re.findall(r"#(\w+) *= *(.*\S)", header))
            n_bits = int(about.get("num_bits", 0)) or 4 * len(block.split(maxsplit=1)[0])
            spec = _spec(about.get("type"), n_bits)
            delimiter = "\t" if "\t" in block else " "
        _, ids, _ = cells = split_lines(block, delimiter, 3)
        if not len(ids):
            continue
        if not block.endswith("\n") and not ids[-1].as_py():
            raise InputError("the file is truncated: its last line stops before the id.")
        yield spec, cells


def _spec(type: str | None, n_bits: int) -> FeatureSpec:
    if (type, n_bits) == (_PUBCHEM_TYPE, PUBCHEM_BITS):
        return bit_features("pubchem", n_bits)
    return bit_features("fps", n_bits) | {"type": type} if type else bit_features("bits", n_bits)
