"""Read the logs of Quantum ESPRESSO's pw.x. ASE's reader fails on many spin-polarised and joined ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms, FixCartesian
from ase.io.espresso import label_to_symbol
from ase.units import Bohr, Ry

from storehouse.sources.calculations import (
    CONVERGED,
    CUT_OFF,
    NO_SCF,
    STEP_LIMIT,
    Calculation,
    DftMethod,
    Ending,
    mesh_detail,
    spin_detail,
)
from storehouse.sources.labels import labels_in
from storehouse.sources.limits import check_count

SIGNATURE = "Program PWSCF"
_NUMBER = re.compile(r"-?\d+\.\d+|NaN|\*{3,}")  # wide numbers run into each other
_MARK = re.compile(
    r"\n *+(?:(?P<alat>celldm\(1\)=)|(?P<axes>crystal axes:)|(?P<start>site n\. +atom +positions \((?:alat|a_0) units)"
    r"|(?P<cell>CELL_PARAMETERS)|(?P<positions>ATOMIC_POSITIONS(?!:))|(?P<energy>!+ +total energy)"
    r"|(?P<forces>Forces acting on atoms)|(?P<magmom>total magnetization))"
)
_FUNCTIONALS = {"SLA PW PBX PBC": "PBE", "SLA PW PBE PBE": "PBE", "SLA PZ NOGX NOGC": "LDA", "PZ": "LDA"}
_DISPERSION = {"DFT-D3 Dispersion Correction": "D3", "Dispersion Correction": "D2", "TS-vdW": "TS", "XDM": "XDM"}


def read_log(text: str) -> Iterator[Calculation]:
    """A calculation for each start of pw.x in the log."""
    index = 0
    for part in text.split(SIGNATURE)[1:]:
        log = _Log(part[: part.rfind("\n") + 1])
        steps = log.read_steps()
        images = steps or ([log.atoms()] if log.symbols else [])
        labels = labels_in(re.findall(r"Title:\s*(.*)", log.header))
        yield Calculation(images, len(steps), log.method(), log.ending(len(steps)), log.rule(), index, labels=labels)
        index += len(steps)


def espresso_method(functional: str, cutoff: float, atoms: Atoms, is_polarised: bool, mesh: Any) -> DftMethod:
    """`cutoff` is in Ry."""
    functional = " ".join(functional.upper().split()).replace("VDW", "vdW")
    functional = _FUNCTIONALS.get(" ".join(re.findall(r"\w+", functional)[:4]), functional)
    details = spin_detail(atoms.get_chemical_symbols(), is_polarised) | mesh_detail(atoms, mesh)
    return DftMethod("Quantum ESPRESSO", functional, round(cutoff * Ry, 1), details)


def _numbers(line: str) -> list[float]:
    return [np.nan if "*" in number else float(number) for number in _NUMBER.findall(line)]


@dataclass
class _Log:
    text: str
    alat: float = 0.0  # Å
    symbols: list[str] = field(default_factory=list)
    cell: Any = None
    positions: Any = None
    held: Any = None  # (atoms, 3) bool

    def __post_init__(self) -> None:
        self.header = self.text.partition("Self-consistent Calculation")[0]

    def read_steps(self) -> list[Atoms]:
        """The geometries that were evaluated. The last one that a log prints often was not."""
        count = int(self._setting(r"number of atoms/cell += *(\d+)") or 1)
        check_count(count)
        steps: list[tuple[Any, Any, dict[str, Any]]] = []
        results: dict[str, Any] = {}
        for mark in _MARK.finditer(self.text):
            kind = mark.lastgroup or ""
            length = {"axes": 3, "cell": 3, "start": count, "positions": count}.get(kind, 0)
            title, *lines = self._lines(mark.start() + 1, 1 + length)
            if len(lines) < length:
                break
            if kind in ("start", "positions"):
                results = {}
            if kind == "energy":
                if "forces" in results:
                    raise ValueError("it prints several results without the geometries that they belong to")
                if "energy" not in results:
                    steps.append((self.cell, self.positions, results))
                results["energy"] = results["free_energy"] = _numbers(title)[0] * Ry
            elif kind == "forces":
                rows = [line for line in self._lines(mark.start() + 1, count + 12) if " force =" in line][:count]
                if len(rows) == count and "forces" not in results:
                    results["forces"] = np.array([_numbers(row) for row in rows]) * Ry / Bohr
            elif kind == "magmom":
                if len(moment := _numbers(title)) == 1:
                    results["magmom"] = moment[0]
            else:
                self._read_geometry(kind, title, lines)
        return [self.atoms(*step) for step in steps]

    def _lines(self, start: int, count: int) -> list[str]:
        lines: list[str] = []
        while len(lines) < count and (end := self.text.find("\n", start)) >= 0:
            lines.append(self.text[start:end])
            start = end + 1
        return lines

    def _read_geometry(self, kind: str, title: str, lines: list[str]) -> None:
        if kind == "alat":
            self.alat = _numbers(title)[0] * Bohr
            return
        vectors = np.array([_numbers(line)[:3] for line in lines])
        unit = 1.0 if "angstrom" in title else Bohr if "bohr" in title else self.alat
        if kind in ("axes", "cell"):
            self.cell = vectors * (_numbers(title)[0] * Bohr if "alat=" in title else unit)
        elif kind == "start":
            self.symbols, self.positions = [label_to_symbol(line.split()[1]) for line in lines], vectors * self.alat
        else:
            self.positions = vectors @ self.cell if "crystal" in title else vectors * unit
            self.held = np.array([(line.split()[4:7] or ["1"] * 3) for line in lines]) == "0"

    def atoms(self, cell: Any = None, positions: Any = None, results: dict[str, Any] | None = None) -> Atoms:
        atoms = Atoms(self.symbols, self.positions if positions is None else positions, pbc=True)
        atoms.cell = self.cell if cell is None else cell
        if self.held is not None:
            whole = self.held.all(axis=1)
            partly = [FixCartesian(atom, self.held[atom]) for atom in np.flatnonzero(self.held.any(axis=1) & ~whole)]
            atoms.set_constraint([FixAtoms(mask=whole), *partly])
        if results:
            atoms.calc = SinglePointCalculator(atoms, **results)
        return atoms

    def _setting(self, pattern: str) -> str | None:
        found = re.findall(pattern, self.header)
        return found[-1] if found else None

    def method(self) -> DftMethod | None:
        functional = self._setting(r"Exchange-correlation *= *([^(\n]+)")
        cutoff = self._setting(r"kinetic-energy cutoff += *([\d.]+)")
        if not (functional and cutoff and self.symbols):
            return None
        dispersion = next((f"-{name}" for sign, name in _DISPERSION.items() if sign in self.header), "")
        is_polarised = "Starting magnetic structure" in self.header or "total magnetization" in self.text
        method = espresso_method(functional, float(cutoff), self.atoms(), is_polarised, self._mesh())
        details = dict(method.details)
        files = re.findall(
            r"PseudoPot\. # *\d+ for +(\w+) +read from file:?\s+(\S+)\s+(?:MD5 check sum: (\w+))?", self.header
        )
        for label, path, checksum in files:
            # The checksum tells two files of one name apart, and one file under two names together.
            is_known = len(checksum) == 32
            details[f"pseudopotential of {label_to_symbol(label)}"] = checksum if is_known else PurePosixPath(path).name
        hubbard = re.findall(r"\bU\( *([A-Z]\w*)-\w+\) *= *([\d.]+)", self.header)
        for table in re.findall(r"atomic species +L +U .*\n((?: +[A-Z]\w* +\d .*\n)+)", self.header):
            hubbard += [(row.split()[0], row.split()[2]) for row in table.splitlines()]
        strengths = {label_to_symbol(label): float(value) for label, value in hubbard}
        details |= {f"U of {symbol}": f"{strengths.get(symbol, 0):g}" for symbol in self.symbols}
        return replace(method, functional=method.functional + dispersion, details=details)

    def _mesh(self) -> list[int] | None:
        """A log lists its k-points, but not their mesh. That follows from them only if no symmetry thinned them out."""
        listed = re.findall(r" k\( *\d+\) = \((.*)\), wk", self.header.partition("cryst. coord.")[0])
        if not listed or "No symmetry found" not in self.header:
            return None
        points = np.array([_numbers(point) for point in listed]) @ self.cell.T / self.alat
        places = np.sort(np.concatenate([points, -points]) % 1, axis=0)  # time reversal left one of k and -k
        return list((np.diff(places, axis=0, append=places[:1] + 1) > 1e-4).sum(axis=0))

    def ending(self, steps: int) -> Ending | None:
        text = self.text
        if "Molecular Dynamics Calculation" in text or "Langevin Dynamics" in text:
            return Ending("other", "it is molecular dynamics")
        if re.search(r"bfgs converged|Damped Dynamics: convergence achieved|convergence achieved, Efinal", text):
            return CONVERGED
        if error := re.search(r"Error in routine +(\S+).*\n(.*)", text):
            return Ending("failed", f"pw.x stopped in {error[1]}: {error[2].strip()}")
        if text.rfind("convergence NOT achieved") > text.rfind("convergence has been achieved"):
            return NO_SCF
        if "maximum number of steps has been reached" in text:
            return STEP_LIMIT
        if "bfgs failed" in text or "history already reset" in text:
            return Ending("unconverged", "its optimiser gave up")
        if re.search(r"Maximum CPU time exceeded|stopped by user request", text):
            return Ending("unconverged" if steps else "failed", "it was stopped, or ran out of time")
        return None if "JOB DONE" in text or "General routines" in text else CUT_OFF

    def rule(self) -> str | None:
        force = re.search(r"force (?:<|convergence threshold +=) *([\d.]+E[-+]\d+)", self.text)
        steps = self._setting(r"nstep += *(\d+)")
        if "BFGS Geometry Optimization" not in self.text or not steps:
            return None
        aim = f"forces under {float(force[1]) * Ry / Bohr:.2g} eV/Å" if force else "pw.x's convergence thresholds"
        return f"{aim} within {steps} steps"
