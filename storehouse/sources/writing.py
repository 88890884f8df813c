"""Write structures in whatever format ASE writes."""

import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ase.db
import ase.io
import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian, FixScaled
from ase.db.core import check
from ase.io.formats import UnknownFileTypeError, filetype, get_ioformat

from storehouse.errors import InputError
from storehouse.files import replacing
from storehouse.records import Frame, Skip
from storehouse.sources.atoms import decode, to_frame
from storehouse.sources.reading import open_structures


def output_format(path: Path, file_format: str | None) -> str:
    try:
        file_format = file_format or filetype(str(path.absolute()), read=False)
        if get_ioformat(file_format).can_write and file_format not in (
            "postgresql",
            "mysql",
            "bundletrajectory",
        ):
            return file_format
    except UnknownFileTypeError:
        pass
    raise InputError(
        f"{path} names no file format that ASE writes. Use a suffix such as .extxyz, or --format."
    )


def holds_one_structure(file_format: str) -> bool:
    return bool(get_ioformat(file_format).single)


def write_structures(path: Path, images: Iterable[Atoms], file_format: str) -> None:
    with replacing(path) as partial:
        try:
            _write(partial, images, file_format)
        except (ValueError, TypeError, RuntimeError, KeyError) as error:
            raise InputError(f"{path} cannot be written as {file_format}: {error}") from error


def _write(path: Path, images: Iterable[Atoms], file_format: str) -> None:
    if file_format in ("db", "json"):
        with ase.db.connect(path, type=file_format, use_lock_file=False) as database:
            for atoms in images:
                searchable = {key: value for key, value in atoms.info.items() if _is_searchable(key, value)}
                database.write(
                    atoms, searchable, {k: v for k, v in atoms.info.items() if k not in searchable}
                )
    elif file_format == "extxyz":
        with ase.io.formats.open_with_compression(str(path), "w") as file:
            for atoms in images:
                ase.io.write(file, _with_one_move_mask(atoms), format=file_format)
    else:
        ase.io.write(path, list(images), format=file_format)


def _is_searchable(key: str, value: Any) -> bool:
    """ASE databases reserve many names and take only scalars as keys. The rest goes into `data`."""
    try:
        with warnings.catch_warnings(action="error"):
            check({key: value})
    except (ValueError, Warning):
        return False
    return True


def _with_one_move_mask(atoms: Atoms) -> Atoms:
    """extxyz has a column for Cartesian constraints, but ASE fills it from one kind of constraint only."""
    if all(isinstance(constraint, FixAtoms) for constraint in atoms.constraints):
        return atoms
    held = np.zeros((len(atoms), 3), dtype=bool)
    for constraint in atoms.constraints:
        if isinstance(constraint, FixAtoms | FixCartesian):
            held[constraint.index] |= getattr(constraint, "mask", True)
        elif isinstance(constraint, FixScaled):
            moves_along = np.abs(atoms.cell.array[~constraint.mask]) > 1e-8
            # Only where the free cell vectors span whole Cartesian axes is this the same constraint.
            if moves_along.any(axis=0).sum() == len(moves_along):
                held[constraint.index] |= ~moves_along.any(axis=0)
    atoms.set_constraint([FixCartesian(index, mask) for index, mask in enumerate(held)])
    return atoms


def lost_in(atoms: Atoms, file_format: str) -> list[str]:
    """What a format drops, found by writing one structure and reading it back."""
    before, after = to_frame(atoms), _round_trip(atoms, file_format)
    if not isinstance(after, Frame):
        return []
    kept = {
        "constraints": before.structure.fixed.sum() == after.structure.fixed.sum()
        and bool(before.constraints) <= bool(after.constraints),
        "info keys": decode(before.info).keys() <= decode(after.info).keys(),
        "energies": (before.energy is None) >= (after.energy is None),
    }
    return [part for part, is_kept in kept.items() if not is_kept]


def _round_trip(atoms: Atoms, file_format: str) -> Frame | Skip | None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"probe.{file_format}"
        write_structures(path, [atoms], file_format)
        try:
            return next(open_structures(path, file_format).frames)
        except InputError:  # a format that ASE only writes, such as a picture
            return None
