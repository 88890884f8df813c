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


def label_in(title: object) -> Label | None:
    if not (found := _LABEL.search(str(title))):
        return None
    prefix, name = filter(None, found.groups())
    return Label(next(role for role, own in _PREFIXES.items() if own == prefix), name)


def read_label(manifest: File) -> Label:
    with reading(manifest.name, "the description of an exported run"):
        label = label_in(json.loads(manifest.read())["label"])
    if label is None:
        raise InputError(f"{manifest.name} has a label that no export wrote")
    return label
