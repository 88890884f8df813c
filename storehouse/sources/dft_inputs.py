"""The input files of a relaxation in VASP, Quantum ESPRESSO or GPAW."""

import io
import json
import re
from collections.abc import Callable, Mapping
from importlib.resources import files
from itertools import groupby
from typing import Any, NamedTuple

import ase.io
import numpy as np
from ase import Atoms
from ase.calculators.vasp.create_input import GenerateVaspInput
from ase.calculators.vasp.setups import get_default_setups
from ase.io.espresso_namelist.keys import ALL_KEYS
from ase.units import Bohr, Ry

from storehouse.errors import InputError
from storehouse.records import Frame
from storehouse.sources.atoms import LABEL_PREFIX, to_atoms
from storehouse.sources.calculations import DftMethod
from storehouse.sources.calculators import calculator_method
from storehouse.sources.espresso import espresso_method
from storehouse.sources.labels import Label
from storehouse.sources.recipes import Recipe, k_mesh, periodic, starting_moments, with_flags
from storehouse.sources.vasp import vasp_method

SCF_ENERGY = 1e-5  # eV
SCF_STEPS = 200
SMEARING, GAS_SMEARING = 0.1, 0.01  # eV
_VALENCE = 10  # pw.x takes a starting moment as a share of the valence electrons, and about this many are usual


class BadSetting(InputError):
    """A fault of the recipe, whatever the structure."""


class Inputs(NamedTuple):
    files: dict[str, str | bytes]
    pseudopotentials: list[str]
    method: DftMethod | None  # as `ingest runs` will read it, as far as the inputs tell


class _Run(NamedTuple):
    atoms: Atoms
    title: str
    mesh: tuple[int, ...]
    smearing: float


def dft_inputs(code: str, frame: Frame, label: Label, recipe: Recipe) -> Inputs:
    structure, is_gas = periodic(frame.structure), label.role == "gas"
    atoms = to_atoms(Frame(structure, constraints=frame.constraints, arrays=frame.arrays))
    # The reference gases have closed shells.
    moments = starting_moments(atoms) if recipe.spin and not is_gas else None
    atoms.arrays = {name: atoms.arrays[name] for name in ("numbers", "positions")}
    atoms.set_initial_magnetic_moments(moments)
    run = _Run(atoms, str(label), k_mesh(structure, recipe.k_length), GAS_SMEARING if is_gas else SMEARING)
    return CODES[code](run, recipe)


def _overridden(defaults: dict[str, Any], own: Mapping[str, Any], spelled: Callable[[str], str]) -> dict[str, Any]:
    merged = defaults | {spelled(name): value for name, value in own.items()}
    return {name: value for name, value in merged.items() if value is not None}


def _lines(lines: Any) -> str:
    return "".join(f"{line}\n" for line in lines)


def _vasp(run: _Run, recipe: Recipe) -> Inputs:
    # ASE gets LDA from the pseudopotentials, which are the user's to supply.
    known: dict[str, Any] = GenerateVaspInput.xc_defaults | {"lda": {"gga": "CA"}}
    if (functional := known.get(recipe.functional.lower())) is None:
        raise BadSetting(f"VASP has no functional {recipe.functional!r}. Choose from: {', '.join(known)}.")
    elements = list(dict.fromkeys(run.atoms.symbols))
    atoms = with_flags(run.atoms, along_cell=True)
    atoms = atoms[np.argsort([elements.index(symbol) for symbol in atoms.symbols], kind="stable")]
    moments = [f"{len(list(same))}*{moment:g}" for moment, same in groupby(atoms.get_initial_magnetic_moments())]
    defaults = (
        {"SYSTEM": run.title}
        | {tag.upper(): value for tag, value in functional.items() if tag != "pp"}
        | {"ENCUT": recipe.cutoff, "PREC": "Accurate", "EDIFF": SCF_ENERGY, "NELM": SCF_STEPS}
        | {"ISMEAR": 0, "SIGMA": run.smearing, "ISYM": 0}
        | ({"ISPIN": 2, "MAGMOM": moments} if recipe.spin else {"ISPIN": 1})
        | {"IBRION": 2, "ISIF": 0, "NSW": recipe.max_steps, "EDIFFG": -recipe.fmax, "LWAVE": False, "LCHARG": False}
    )
    tags = {tag: _tag_value(tag, value) for tag, value in _overridden(defaults, recipe.settings, str.upper).items()}
    recommended = get_default_setups()["recommended"]
    potcars = [recipe.pseudopotentials.get(each, each + recommended.get(each, "")) for each in elements]

    ase.io.write(poscar := io.StringIO(), atoms, format="vasp", direct=True)
    contents: dict[str, str | bytes] = {
        # VASP copies this comment into the CONTCAR.
        "POSCAR": run.title + "\n" + poscar.getvalue().partition("\n")[2],
        "INCAR": _lines(f"{tag} = {value}" for tag, value in tags.items()),
        "KPOINTS": _lines(["Mesh", 0, "Monkhorst-Pack", " ".join(map(str, run.mesh)), "0 0 0"]),
        "POTCAR.spec": _lines(potcars),
    }
    method = vasp_method(lambda tag: tags.get(tag, ""), atoms, [], run.mesh)
    if method:
        method.details.update({f"pseudopotential of {e}": name for e, name in zip(elements, potcars, strict=True)})
    return Inputs(contents, potcars, method)


def _tag_value(tag: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(_tag_value(tag, each) for each in value)
    return f".{str(value).upper()}." if isinstance(value, bool) else _one_value(tag, value)


def _one_value(name: str, value: Any) -> str:
    """Neither an INCAR nor a namelist can escape what would end a value."""
    if isinstance(value, dict) or not str(value).isprintable() or re.search(r"""['";#!=\\]""", str(value)):
        raise BadSetting(f"{value!r} cannot be the value of {name}.")
    return str(value)


def _espresso(run: _Run, recipe: Recipe) -> Inputs:
    atoms = with_flags(run.atoms, along_cell=False)
    atoms.set_initial_magnetic_moments(np.clip(atoms.get_initial_magnetic_moments() / _VALENCE, -1, 1).round(4))
    is_polarised = bool(atoms.get_initial_magnetic_moments().any())  # pw.x wants a moment to start spin from
    defaults = (
        {"title": run.title, "calculation": "relax", "nstep": recipe.max_steps, "tprnfor": True, "outdir": "scratch"}
        | {"forc_conv_thr": round(recipe.fmax * Bohr / Ry, 9), "input_dft": recipe.functional}
        | {"ecutwfc": round(recipe.cutoff / Ry, 5), "ecutrho": round(10 * recipe.cutoff / Ry, 4)}
        | {"occupations": "smearing", "smearing": "mv", "degauss": round(run.smearing / Ry, 7), "nosym": True}
        | {"nspin": 1 + is_polarised, "conv_thr": round(SCF_ENERGY / Ry, 11), "electron_maxstep": SCF_STEPS}
        | {"mixing_mode": "local-TF" if max(run.mesh) > 1 else "plain", "mixing_beta": 0.3}
    )
    namelists: dict[str, dict[str, Any]] = {}
    settings = _overridden(defaults, recipe.settings, str.lower)
    for name, value in settings.items():
        stem = name.partition("(")[0]
        section = next((each for each, names in ALL_KEYS["pw"].items() if stem in map(str.lower, names)), None)
        if section is None:
            raise BadSetting(f"pw.x has no setting {name!r}.")
        if isinstance(value, list | tuple):
            raise BadSetting(f"Set each part of {name} by itself, as in {name}(1)=VALUE.")
        _one_value(name, value)
        namelists.setdefault(section, {})[name] = value
    if settings.get("nspin") == 1:
        atoms.set_initial_magnetic_moments(None)
    upfs = {each: recipe.pseudopotentials.get(each, f"{each}.upf") for each in dict.fromkeys(atoms.symbols)}
    kpts = run.mesh if max(run.mesh) > 1 else None
    # With these offsets, pw.x's mesh is Monkhorst and Pack's.
    offsets = tuple(1 - count % 2 for count in run.mesh)
    text = io.StringIO()
    ase.io.write(
        text, atoms, format="espresso-in", input_data=namelists, pseudopotentials=upfs, kpts=kpts, koffset=offsets
    )
    method = espresso_method(recipe.functional, recipe.cutoff / Ry, atoms, is_polarised, run.mesh)
    return Inputs({"pw.in": text.getvalue(), "pseudopotentials.txt": _lines(upfs.values())}, [*upfs.values()], method)


def _gpaw(run: _Run, recipe: Recipe) -> Inputs:
    atoms, elements = run.atoms, list(dict.fromkeys(run.atoms.symbols))
    setups = {each: name for each, name in recipe.pseudopotentials.items() if each in elements}
    defaults = {
        "mode": {"name": "pw", "ecut": recipe.cutoff},
        "xc": recipe.functional,
        "kpts": list(run.mesh),
        "spinpol": recipe.spin,
        "occupations": {"name": "fermi-dirac", "width": run.smearing},
        "convergence": {"energy": SCF_ENERGY},
        "symmetry": {"point_group": False},
        "setups": setups or None,
    }
    calculator = _overridden(defaults, recipe.settings, str)
    if "dipolelayer" in str(calculator.get("poissonsolver")):
        atoms.wrap()
        atoms.pbc[2] = False
    atoms.info = {LABEL_PREFIX + "run": run.title}
    ase.io.write(start := io.BytesIO(), atoms, format="traj")
    names = [f"{each}.{setups[each]}" if each in setups else each for each in elements]
    settings = {"calculator": calculator, "fmax": recipe.fmax, "max_steps": recipe.max_steps}
    contents: dict[str, str | bytes] = {
        "start.traj": start.getvalue(),
        "settings.json": json.dumps(settings, indent=2) + "\n",
        "run.py": files("storehouse.sources").joinpath("gpaw_run.py").read_bytes(),
        "pseudopotentials.txt": _lines(names),
    }
    return Inputs(contents, names, calculator_method("gpaw", calculator, atoms))


CODES: dict[str, Callable[[_Run, Recipe], Inputs]] = {"vasp": _vasp, "espresso": _espresso, "gpaw": _gpaw}
