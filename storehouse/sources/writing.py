"""Write structures in whatever format ASE writes."""

import tempfile
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

import ase.db
import ase.io
import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian, FixScaled
from ase.db.core import check
from ase.io.formats import UnknownFileTypeError, filetype, get_compression, get_ioformat

from storehouse.errors import InputError
from storehouse.files import replacing
from storehouse.records import Frame, Skip
from storehouse.sources import structure_tables
from storehouse.sources.atoms import allowed_moves, to_atoms, to_frame
from storehouse.sources.reading import open_structures
from storehouse.sources.texts import decode


def output_format(path: Path, file_format: str | None) -> str:
    suffix = Path(get_compression(path.name)[0]).suffix.lower()[1:]
    if (table := file_format or suffix) in structure_tables.FORMATS:
        if table == "parquet" and get_compression(path.name)[1]:
            raise InputError(f"Parquet is compressed already. Leave {path.suffix} out.")
        return table
    try:
        file_format = file_format or filetype(str(path.absolute()), read=False)
        if file_format in ("db", "json", "traj") and get_compression(path.name)[1]:
            raise InputError(f"ASE cannot compress the {file_format} format. Leave {path.suffix} out.")
        if get_ioformat(file_format).can_write and file_format not in ("postgresql", "mysql", "bundletrajectory"):
            return file_format
    except UnknownFileTypeError:
        pass
    raise InputError(f"{path} names no file format that ASE writes. Use a suffix such as .extxyz, or --format.")


def holds_one_structure(file_format: str) -> bool:
    return file_format not in structure_tables.FORMATS and bool(get_ioformat(file_format).single)


def write_structures(path: Path, images: Iterable[Atoms], file_format: str) -> None:
    with replacing(path) as partial:
        try:
            _write(partial, images, file_format)
        except (ValueError, TypeError, RuntimeError, KeyError) as error:
            reason = f"ASE's writer needs settings for {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path} cannot be written as {file_format}: {reason}") from error


def _write(path: Path, images: Iterable[Atoms], file_format: str) -> None:
    if file_format in ("db", "json"):
        with ase.db.connect(path, type=file_format, use_lock_file=False) as database:
            for atoms in images:
                searchable = {key: value for key, value in atoms.info.items() if _is_searchable(key, value)}
                database.write(atoms, searchable, {k: v for k, v in atoms.info.items() if k not in searchable})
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


class Losses:
    """What a format drops or alters, found by writing one structure of each sort and reading it back."""

    def __init__(self, file_format: str) -> None:
        self.file_format = file_format
        self.counts: Counter[str] = Counter()
        self._by_sort: dict[Hashable, list[str]] = {}

    def note(self, atoms: Atoms) -> Atoms:
        info = frozenset(
            (key, type(value), isinstance(value, str) and value[:1].isalpha()) for key, value in atoms.info.items()
        )
        sort = (info, frozenset(map(type, atoms.constraints)), frozenset(atoms.arrays), atoms.calc is None)
        if sort not in self._by_sort:
            self._by_sort[sort] = self._lost(deepcopy(atoms))
        self.counts.update(self._by_sort[sort])
        return atoms

    def _lost(self, atoms: Atoms) -> list[str]:
        before, moves = to_frame(atoms), _allowed_moves(atoms)
        others = sum(not isinstance(c, FixAtoms | FixCartesian | FixScaled) for c in atoms.constraints)
        after = _round_trip(atoms, self.file_format)
        if not isinstance(after, Frame):
            return []
        back, old, new = to_atoms(after), decode(before.info), decode(after.info)
        # A POSCAR-like format may sort the atoms, so only the totals are compared.
        kept = {
            "constraints": np.allclose(_allowed_moves(back), moves)
            and (not others or after.constraints == before.constraints),
            "info": all(key in new and _same(value, new[key]) for key, value in old.items()),
            "per-atom arrays": all(
                name in back.arrays or not np.any(values) for name, values in decode(before.arrays).items()
            ),
            "energies": before.energy is None or after.energy is not None,
        }
        return [part for part, is_kept in kept.items() if not is_kept]


def _allowed_moves(atoms: Atoms) -> np.ndarray:
    return allowed_moves(atoms, np.array([0.1, 0.2, 0.3])).sum(axis=0)


def _same(first: Any, second: Any) -> bool:
    return str(np.asarray(first, dtype=object).tolist()) == str(np.asarray(second, dtype=object).tolist())


def _round_trip(atoms: Atoms, file_format: str) -> Frame | Skip | None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"probe.{file_format}"
        write_structures(path, [atoms], file_format)
        try:
            return next(open_structures(path, "initial", file_format).frames)
        except InputError:  # a format that ASE only writes, such as a picture
            return None
