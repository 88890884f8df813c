"""Keys made from content, so that they mean the same in every store."""

import hashlib
import json
from typing import Any


def content_key(*parts: Any) -> str:
    """128 bits of SHA-256, in hex, over bytes and JSON-able values."""
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:32]
