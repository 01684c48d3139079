"""Fingerprints written as text: hexadecimal, PubChem's base64, and strings of 0 and 1."""

import base64
from collections.abc import Callable
from functools import cache
from itertools import product
from string import hexdigits

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.storage.cells import text_bytes
from salsa_dr.storage.feature_specs import PUBCHEM_BITS
from salsa_dr.storage.rows import Bits

Decoded = tuple[Bits, dict[int, str]]

# Four bytes that give the length, 881, and then 111 bytes of keys.
PUBCHEM_PATTERN = r"AAADc[Q-Za-f][A-Za-z0-9+/]{148}=="
_PUBCHEM_LENGTH = np.frombuffer(PUBCHEM_BITS.to_bytes(4), np.uint8)


@cache
def _hex_bytes() -> np.ndarray:
    """The byte, bits reversed, that each pair of characters spells; 256 if they are no digits."""
    table = np.full(2**16, 256, np.uint16)
    for high, low in product(hexdigits, repeat=2):
        table[ord(high) | ord(low) << 8] = int(f"{int(high + low, 16):08b}"[::-1], 2)
    return table


def from_hex(cells: pa.Array, n_bits: int) -> Decoded:
    """Decode chemfp's hexadecimal, in which a byte's lowest bit comes first."""
    width = 2 * -(-n_bits // 8)

    def decode(text: np.ndarray) -> np.ndarray:
        values = _hex_bytes().take(text.view("<u2"), mode="wrap")  # unlike binascii, frees the GIL
        if values.max() > 255:
            raise ValueError
        return values.astype(np.uint8)

    why = f"not {width} hexadecimal digits"
    bits, rejected = _decode(cells, n_bits, width, decode, "[0-9a-fA-F]+", why)
    for index in np.flatnonzero(bits.packed[:, -1] & ((1 << -n_bits % 8) - 1)):
        rejected[int(index)] = f"bits are set beyond the {n_bits} declared"
    return bits, rejected


def from_pubchem(cells: pa.Array) -> Decoded:
    """Decode PUBCHEM_CACTVS_SUBSKEYS to exactly 881 bits."""

    def decode(text: np.ndarray) -> np.ndarray:
        unpadded = text.copy()
        unpadded[:, -2:] = ord("A")
        raw = np.frombuffer(base64.b64decode(unpadded.data, validate=True), np.uint8)
        raw = raw.reshape(len(text), 117)
        if (raw[:, :4] != _PUBCHEM_LENGTH).any() or (text[:, -2:] != ord("=")).any():
            raise ValueError
        keys = raw[:, 4:115].copy()
        keys[:, -1] &= 0x80
        return keys

    return _decode(cells, PUBCHEM_BITS, 156, decode, PUBCHEM_PATTERN, "not PubChem's 881 keys")


def from_bit_strings(cells: pa.Array, n_bits: int, unused: int = 0) -> Decoded:
    """Decode strings of 0 and 1, after `unused` leading zeros."""

    def decode(text: np.ndarray) -> np.ndarray:
        digits = text - np.uint8(ord("0"))
        if digits.max() > 1 or digits[:, :unused].any():
            raise ValueError
        return np.packbits(digits[:, unused:], axis=1)

    why = f"not a string of {n_bits} zeros and ones"
    return _decode(cells, n_bits, n_bits + unused, decode, "0" * unused + "[01]+", why)


def _decode(
    cells: pa.Array,
    n_bits: int,
    width: int,
    decode: Callable[[np.ndarray], np.ndarray],
    pattern: str,
    why: str,
) -> Decoded:
    """Decode all cells in one call. Only if that fails, look for those that break `pattern`."""

    def packed(good: pa.Array) -> np.ndarray:
        text = np.frombuffer(text_bytes(good), np.uint8).reshape(len(good), width)
        return decode(text).reshape(len(good), -1)

    lengths = pc.binary_length(cells).to_numpy()
    valid = lengths == width
    if valid.all():
        try:
            return Bits(packed(cells), n_bits), {}
        except ValueError:
            pass
    valid &= pc.match_substring_regex(cells, f"^{pattern}$").to_numpy(zero_copy_only=False)
    rows = np.zeros((len(cells), -(-n_bits // 8)), np.uint8)
    if valid.any():
        rows[valid] = packed(cells.filter(valid))
    rejected = {int(i): why if lengths[i] else "no fingerprint" for i in np.flatnonzero(~valid)}
    return Bits(rows, n_bits), rejected
