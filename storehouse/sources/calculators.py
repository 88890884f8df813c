"""The method of a calculation that ASE drove, from the settings that it keeps in trajectories and databases."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from ase import Atoms

from storehouse.sources.calculations import DftMethod, mesh_detail, spin_detail
from storehouse.sources.vasp import vasp_method


def method_of(atoms: Atoms) -> DftMethod | None:
    return calculator_method(*_recorded(atoms), atoms)


def calculator_of(atoms: Atoms) -> str:
    """For calculations that say too little for a method."""
    name, settings = _recorded(atoms)
    return name and "-".join(re.findall(r"\w+", f"{name} {_part(settings.get('xc'), 'name') or ''}"))


def calculator_method(code: str, settings: Mapping[str, Any], atoms: Atoms) -> DftMethod | None:
    symbols, mesh = atoms.get_chemical_symbols(), _part(settings.get("kpts"), "size")
    if code.lower() == "vasp":
        tags: dict[str, Any] = {"encut": settings.get("enmax"), "gga": settings.get("xc")} | dict(settings)
        return vasp_method(lambda tag: _as_text(tags.get(tag.lower())), atoms, [], mesh)
    functional = _part(settings.get("xc"), "name")
    cutoff = _part(settings.get("mode"), "ecut")
    cutoff = cutoff if isinstance(cutoff, int | float) else settings.get("pw")
    # Without a cutoff it has a grid or a basis set, which nothing here compares.
    if not (code and isinstance(functional, str) and isinstance(cutoff, int | float)):
        return None
    setups = settings.get("setups") or {}
    setups = setups if isinstance(setups, dict) else {"default": setups}
    details = spin_detail(symbols, bool(settings.get("spinpol") or atoms.get_initial_magnetic_moments().any()))
    details |= {f"pseudopotential of {each}": str(setups.get(each, setups.get("default", "paw"))) for each in symbols}
    return DftMethod(code.upper(), functional, round(float(cutoff), 1), details | mesh_detail(atoms, mesh))


def _recorded(atoms: Atoms) -> tuple[str, Mapping[str, Any]]:
    name = str(getattr(atoms.calc, "name", ""))
    return "" if name == "unknown" else name, getattr(atoms.calc, "parameters", None) or {}


def _part(setting: Any, name: str) -> Any:
    """GPAW records `xc="RPBE"` as that, or as `{"name": "RPBE"}`."""
    return setting.get(name) if isinstance(setting, dict) else setting


def _as_text(value: Any) -> str:
    return "" if value is None else " ".join(map(str, np.ravel(value)))
