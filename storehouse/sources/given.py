"""Structures as a user gives them: a path or `ase.Atoms`. ASE's readers load only once one is read."""

import os
from collections.abc import Iterable

from ase import Atoms

from storehouse.errors import InputError
from storehouse.records import Frame, Skip

Structures = str | os.PathLike[str] | Atoms | Iterable[Atoms]


def input_name(given: Structures) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else "Atoms"


def read_one(given: Structures) -> Frame:
    from storehouse.sources.reading import open_structures

    frame, *others = open_structures(given, "relaxed").frames
    if others:
        raise InputError(f"{input_name(given)} holds {len(others) + 1} structures, where one is needed.")
    if isinstance(frame, Skip):
        raise InputError(f"{frame.where}: {frame.reason}")
    return frame
