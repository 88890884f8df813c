"""What the back ends share in dealing with other people's libraries."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from ase import Atoms

from storehouse.geometry.structures import Structure


@contextmanager
def chatter_to_stderr() -> Iterator[None]:
    """Stdout is for results. Compiled code and child processes write to the descriptor, so it moves too."""
    stdout = sys.stdout
    stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def cause(error: Exception) -> str:
    """The error's type and the first line of its message."""
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])


def split_option(argument: str) -> tuple[str, str]:
    """`NAME_OR_PATH[@OPTION]` as its two parts. A path may hold an @ of its own."""
    name, at, option = argument.rpartition("@")
    return (name, option) if at and not Path(argument).expanduser().is_file() else (argument, "")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bare_atoms(structure: Structure) -> Atoms:
    return Atoms(numbers=structure.numbers, positions=structure.positions, cell=structure.cell, pbc=structure.pbc)
