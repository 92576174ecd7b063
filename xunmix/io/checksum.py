"""Checksums that tell whether stored values are still those that were written."""

import json

import numpy as np
import xxhash


def checksum(values: np.ndarray) -> str:
    """XXH3 of the values in C order and little-endian, or of text as a JSON list."""
    if values.dtype.kind in "OSUT":
        return xxhash.xxh3_64_hexdigest(json.dumps(values.ravel().tolist(), default=repr).encode())
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(-1)
    return xxhash.xxh3_64_hexdigest(flat.view(np.uint8).data)


def digest(*pieces: bytes) -> str:
    """What identifies these bytes, in this order."""
    state = xxhash.xxh3_128()
    for piece in pieces:
        state.update(piece)
    return state.hexdigest()
