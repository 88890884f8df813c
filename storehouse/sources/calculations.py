"""What the readers of DFT output have in common."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from storehouse.geometry.layout import is_molecular
from storehouse.sources.labels import Label

MESH = "k-point mesh"


@dataclass(frozen=True)
class DftMethod:
    code: str
    functional: str
    cutoff: float | None = None  # eV
    # What must agree only among runs that have the same subject, such as "pseudopotential of Pt".
    details: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        return f"{self.code} {self.functional}" + (f" {self.cutoff:g} eV" if self.cutoff else "")


def spin_detail(symbols: list[str], is_polarised: bool) -> dict[str, str]:
    """A slab must agree with its adsorbate's run, but a magnetic slab rightly meets an unpolarised gas."""
    subject = "-".join(sorted(set(_metals(symbols)))) or Atoms(symbols).get_chemical_formula()
    return {f"spin of {subject}": "polarised" if is_polarised else "unpolarised"}


def mesh_detail(atoms: Atoms, mesh: Any) -> dict[str, str]:
    """A slab's energy cancels only against one with the same k-points. `mesh` counts only if it is three numbers."""
    metals = _metals(atoms.get_chemical_symbols())
    if not metals or not isinstance(mesh, list | tuple | np.ndarray) or np.shape(mesh) != (3,):
        return {}
    box = "×".join(f"{length:.1f}" for length in atoms.cell.lengths())
    return {f"{MESH} for {Atoms(metals).get_chemical_formula()} in {box} Å": "×".join(map(str, mesh))}


def _metals(symbols: list[str]) -> list[str]:
    return [symbol for symbol in symbols if not is_molecular(symbol)]


class Aim(NamedTuple):
    """The stopping rule of an outside optimiser."""

    fmax: float
    steps: int


class Ending(NamedTuple):
    state: str  # one of RUN_STATES
    reason: str | None = None


CONVERGED = Ending("converged")
CUT_OFF = Ending("unfinished", "its output is cut off")
STEP_LIMIT = Ending("unconverged", "it hit its step limit")
NO_SCF = Ending("failed", "its electronic steps did not converge")


@dataclass
class Calculation:
    """One start of a DFT code, or one frame of a trajectory."""

    images: list[Atoms]  # the steps that have an energy, of which the first and last will do; else the start
    steps: int
    method: DftMethod | None = None
    ending: Ending | None = None  # None where an outside optimiser may have been in charge
    rule: str | None = None  # when it was to stop
    index: int = 0  # of its first step, in its file
    calculator: str = ""  # whatever ASE recorded of it, where that is too little for a method
    labels: tuple[Label, ...] = ()  # if an export wrote its input
    aim: Aim | None = None
