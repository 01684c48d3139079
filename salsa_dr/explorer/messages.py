"""An answer as bytes: the length of a JSON header, the header, and the arrays that it names."""

import json
import math
from typing import Any, TypeAlias

import numpy as np

Answer: TypeAlias = dict[str, Any]

_ALIGNMENT = 8  # a browser can then view the arrays in place
_LENGTH_BYTES = 4


def encode(answer: Answer) -> bytes:
    """Return an answer for the wire. Its arrays are flattened, and NaN in JSON becomes null."""
    body = bytearray()

    def as_json(value: object) -> object:
        if isinstance(value, dict):
            return {name: as_json(one) for name, one in value.items()}
        if isinstance(value, list | tuple):
            return [as_json(one) for one in value]
        if isinstance(value, bytes):
            value = np.frombuffer(value, np.uint8)
        if isinstance(value, np.ndarray):
            place = {"$array": value.dtype.name, "offset": len(body), "length": value.size}
            body.extend(value.tobytes())
            body.extend(bytes(-len(body) % _ALIGNMENT))
            return place
        if isinstance(value, np.generic):
            value = value.item()
        return None if isinstance(value, float) and not math.isfinite(value) else value

    header = json.dumps(as_json(answer), separators=(",", ":")).encode()
    header += b" " * (-(_LENGTH_BYTES + len(header)) % _ALIGNMENT)
    return len(header).to_bytes(_LENGTH_BYTES, "little") + header + body


def decode(message: bytes) -> Answer:
    """Return the answer that `encode` was given.

    Examples
    --------
    >>> decode(encode({"count": np.arange(3), "mean": np.nan}))
    {'count': array([0, 1, 2]), 'mean': None}
    """
    body = _LENGTH_BYTES + int.from_bytes(message[:_LENGTH_BYTES], "little")

    def as_array(value: dict[str, Any]) -> object:
        if value.keys() != {"$array", "offset", "length"}:
            return value
        return np.frombuffer(message, value["$array"], value["length"], body + value["offset"])

    return dict(json.loads(message[_LENGTH_BYTES:body], object_hook=as_array))
