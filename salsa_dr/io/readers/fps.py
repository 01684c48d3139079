"""chemfp's FPS format: header lines, then a hexadecimal fingerprint and an id on each line."""

import re
from functools import partial

from salsa_dr.errors import InputError
from salsa_dr.io.readers import blocks
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.blocks import Position, TextReader
from salsa_dr.io.readers.encoded import from_hex
from salsa_dr.io.readers.files import text_blocks
from salsa_dr.io.readers.lines import split_lines
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage.cells import text_bytes
from salsa_dr.storage.feature_specs import PUBCHEM_BITS, FeatureSpec, bit_features

_HEADER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*")
_PUBCHEM_TYPE = "CACTVS-E_SCREEN/1.0 extended=2"  # from `sdf2fps --pubchem`, in PubChem's order


def read(path: str, options: ReadOptions) -> TextReader | None:
    """Open an .fps file, or return None if it has no fingerprints."""
    header = ""
    for block in text_blocks(path, options.encoding, 2**16):
        above = _HEADER.match(block)[0]  # type: ignore[index]
        header, body = header + above, block[len(above) :]
        if body.strip():
            break
    else:
        return None
    about = dict(re.findall(r"#(\w+) *= *(.*\S)", header))
    n_bits = int(about.get("num_bits", 0)) or 4 * len(body.split(maxsplit=1)[0])
    parse = partial(_parse, _spec(about.get("type"), n_bits), "\t" if "\t" in body else " ")
    size = max(blocks.BLOCK_BYTES, 2 * len(header.encode()))
    return TextReader(path, options.encoding, parse, size, skipped=header.count("\n"))


def _parse(spec: FeatureSpec, delimiter: str, block: bytes, before: Position) -> Batch | None:
    digits, ids, extra = split_lines(block.decode(), delimiter, 3)
    if not len(ids):
        return None
    if not block.endswith(b"\n") and not ids[-1].as_py():
        raise InputError("the file is truncated: its last line stops before the id.")
    bits, rejected = from_hex(digits, spec["n_features"])
    columns = {"extra": extra} if len(text_bytes(extra)) else {}
    return Batch(spec, bits, ids=ids, columns=columns, rejected=rejected)


def _spec(type: str | None, n_bits: int) -> FeatureSpec:
    if (type, n_bits) == (_PUBCHEM_TYPE, PUBCHEM_BITS):
        return bit_features("pubchem", n_bits)
    return bit_features("fps", n_bits) | {"type": type} if type else bit_features("bits", n_bits)
