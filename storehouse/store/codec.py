"""Arrays as raw little-endian blobs."""

import json
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from storehouse.geometry.structures import Batch, Structure
from storehouse.hashing import content_key

_PBC = [np.array([bool(bits & 1), bool(bits & 2), bool(bits & 4)]) for bits in range(8)]
_GEOMETRY = attrgetter("numbers", "positions", "fixed", "cell", "pbc")
_ENCODER = json.JSONEncoder(sort_keys=True)


def as_json(value: Any) -> bytes:
    """What `content_key` makes of a value, without building an encoder each time."""
    return _ENCODER.encode(value).encode()


def encode_vectors(vectors: np.ndarray) -> bytes:
    return vectors.astype("<f8", copy=False).tobytes()


def decode_vectors(blob: bytes) -> np.ndarray:
    return np.frombuffer(blob, "<f8").reshape(-1, 3).copy()


def encode_geometry(structure: Structure) -> dict[str, Any]:
    return {
        "numbers": structure.number_bytes,
        "positions": encode_vectors(structure.positions),
        "cell": encode_vectors(structure.cell),
    }


def encode_structure(structure: Structure) -> dict[str, Any]:
    x, y, z = structure.pbc.tolist()
    return encode_geometry(structure) | {"fixed": structure.fixed.tobytes(), "pbc": x + 2 * y + 4 * z}


def decode_structure(row: Any) -> Structure:
    return Structure(
        np.frombuffer(row.numbers, "u1"),
        decode_vectors(row.positions),
        np.frombuffer(row.fixed, "?"),
        decode_vectors(row.cell),
        _PBC[row.pbc],
    )


def decode_batch(rows: Sequence[Any]) -> Batch:
    """Without a `Structure` for each."""
    numbers, positions, fixed, cells, pbc = zip(*map(_GEOMETRY, rows), strict=True)
    return Batch(
        np.frombuffer(b"".join(numbers), "u1").copy(),
        decode_vectors(b"".join(positions)),
        np.frombuffer(b"".join(fixed), "?").copy(),
        decode_vectors(b"".join(cells)).reshape(-1, 3, 3),
        np.array(_PBC)[list(pbc)],
        np.cumsum([0, *map(len, numbers)]),
    )


def structure_key(structure: Structure, *identity: Any) -> str:
    """A key over the exact geometry, the fixed atoms and whatever else sets the row apart."""
    *blobs, pbc = encode_structure(structure).values()
    return content_key(*blobs, b"%d" % pbc, as_json(identity))
