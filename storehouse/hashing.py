"""Keys made from content, so that they mean the same in every store."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any


def content_key(*parts: Any) -> str:
    """128 bits of SHA-256, in hex, over bytes and JSON-able values."""
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:32]


def content_keys(*columns: Sequence[bytes]) -> list[str]:
    """The `content_key` of each row of parts, without its loop over them."""
    pieces: list[Sequence[bytes]] = []
    for column in columns:
        sizes = list(map(len, column))
        prefixes = {size: size.to_bytes(8, "little") for size in set(sizes)}
        pieces += [list(map(prefixes.__getitem__, sizes)), column]
    return [digest.hexdigest()[:32] for digest in map(hashlib.sha256, map(b"".join, zip(*pieces, strict=True)))]
