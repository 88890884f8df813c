"""How an exported run says what it is a run of: in its title, which the codes echo, and in a file beside it."""

import json
import re
from typing import NamedTuple

from storehouse.errors import InputError
from storehouse.sources.packing import File, reading

MANIFEST = "storehouse.json"
# VASP keeps 40 characters of a title.
_PREFIXES = {"gas": "store-gas-", "structure": "store-", "clean slab": "slab-"}
_LABEL = re.compile(r"\b(?:(store-|slab-)([0-9a-f]{32})|(store-gas-)(\w+))\b")


class Label(NamedTuple):
    role: str  # a gas, a structure, or the clean slab of a structure
    name: str  # the gas's formula, else the structure's key

    def __str__(self) -> str:
        return _PREFIXES[self.role] + self.name


def labels_in(title: object) -> tuple[Label, ...]:
    roles = {prefix: role for role, prefix in _PREFIXES.items()}
    return tuple(
        Label(roles[prefix or gas_prefix], key or gas) for prefix, key, gas_prefix, gas in _LABEL.findall(str(title))
    )


def read_label(manifest: File) -> Label:
    with reading(manifest.name, "the description of an exported run"):
        labels = labels_in(json.loads(manifest.read())["label"])
    if not labels:
        raise InputError(f"{manifest.name} has a label that no export wrote")
    return labels[0]
