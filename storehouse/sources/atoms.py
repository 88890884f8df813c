"""Between `ase.Atoms` and frames, losing nothing on the way."""

from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import all_properties
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms, FixCartesian, FixScaled, dict2constraint

from storehouse.errors import InputError
from storehouse.records import Frame
from storehouse.sources.limits import checked_structure
from storehouse.sources.texts import decode, encode

LABEL_PREFIX = "storehouse_"  # info keys that an export adds and an ingest drops


def to_frame(atoms: Atoms, index: int | None = None) -> Frame:
    """Raises InputError, with the cause, for a structure that no job could use."""
    structure = checked_structure(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc)
    structure.fixed[:], others = _split_constraints(atoms)
    results, label = _current_results(atoms), atoms.info.get(LABEL_PREFIX + "id")
    energy, forces = results.pop("energy", None), results.pop("forces", None)
    if energy is not None and not np.isfinite(energy):
        raise InputError("its energy is not a finite number")
    if forces is not None and not np.isfinite(forces).all():
        raise InputError("its forces are not finite numbers")
    arrays = {name: values for name, values in atoms.arrays.items() if name not in ("numbers", "positions")}
    return Frame(
        structure,
        info=encode({key: value for key, value in atoms.info.items() if not str(key).startswith(LABEL_PREFIX)}),
        constraints=encode([constraint.todict() for constraint in others]),
        arrays=encode(arrays),
        energy=None if energy is None else float(energy),
        forces=None if forces is None else np.array(forces, dtype=float),
        results=encode(results),
        index=index,
        exported_as=int(label) if isinstance(label, int | np.integer) and 0 < label < 2**62 else None,
    )


def _split_constraints(atoms: Atoms) -> tuple[np.ndarray, list[Any]]:
    fixed, others = np.zeros(len(atoms), dtype=bool), []
    for constraint in atoms.constraints:
        by_direction = isinstance(constraint, FixCartesian | FixScaled)
        if isinstance(constraint, FixAtoms) or (by_direction and np.all(constraint.mask)):
            if np.any(constraint.index >= len(atoms)) or np.any(constraint.index < -len(atoms)):
                raise InputError("a constraint names an atom that it does not have")
            fixed[constraint.index] = True
        elif not by_direction or np.any(constraint.mask):
            others.append(constraint)
    return fixed, others


def _current_results(atoms: Atoms) -> dict[str, Any]:
    """What the calculator holds for this geometry. A copy that was moved afterwards has no energy."""
    results = getattr(atoms.calc, "results", None)
    if not results:
        return {}
    computed_for = getattr(atoms.calc, "atoms", None)
    if computed_for is not None and not (
        np.array_equal(computed_for.numbers, atoms.numbers)
        and np.allclose(computed_for.positions, atoms.positions, 0, 1e-8)
    ):
        return {}
    return {name: value for name, value in results.items() if name in all_properties and value is not None}


def to_atoms(frame: Frame, labels: dict[str, Any] | None = None, source_info: str | None = None) -> Atoms:
    structure = frame.structure
    atoms = Atoms(numbers=structure.numbers, positions=structure.positions, cell=structure.cell, pbc=structure.pbc)
    for name, values in decode(frame.arrays).items():
        atoms.new_array(name, np.asarray(values))
    fixed = [FixAtoms(mask=structure.fixed)] if structure.fixed.any() else []
    atoms.set_constraint(fixed + [dict2constraint(constraint) for constraint in decode(frame.constraints)])
    atoms.info = {f"source_{key}": value for key, value in decode(source_info).items()} | decode(frame.info)
    atoms.info |= {LABEL_PREFIX + name: value for name, value in (labels or {}).items()}
    if frame.energy is not None:
        atoms.calc = SinglePointCalculator(atoms, energy=frame.energy, forces=frame.forces, **decode(frame.results))
    return atoms


def largest_free_force(frame: Frame) -> float:
    """In eV/Å, along the directions that its constraints leave free."""
    assert frame.forces is not None
    forces = to_atoms(frame).get_forces() if frame.constraints else frame.forces[~frame.structure.fixed]
    return float(np.linalg.norm(forces, axis=1).max(initial=0))


def allowed_moves(atoms: Atoms, push: np.ndarray) -> np.ndarray:
    """What its constraints leave of one push on every atom."""
    pushed = atoms.copy()
    pushed.set_positions(atoms.positions + push)
    return np.asarray(pushed.positions - atoms.positions)


def constrain(start: Frame, positions: np.ndarray) -> np.ndarray:
    """The nearest positions that the start's constraints allow, such as selective dynamics along one axis."""
    atoms = to_atoms(start)
    atoms.set_positions(positions)
    return atoms.positions
