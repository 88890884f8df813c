"""Turn DFT output and trajectories into runs: a start, an end, a method, and how it ended."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import PurePath

import numpy as np
from ase import Atoms

from storehouse.errors import InputError
from storehouse.geometry.lattice import minimum_image
from storehouse.records import Frame, Source
from storehouse.sources import espresso, vasp
from storehouse.sources.atoms import LABEL_PREFIX, largest_free_force, to_frame
from storehouse.sources.calculations import CONVERGED, STEP_LIMIT, Aim, Calculation, DftMethod, Ending
from storehouse.sources.calculators import calculator_of, method_of
from storehouse.sources.labels import Label, labels_in
from storehouse.sources.packing import File, reading
from storehouse.sources.reading import entries_of, output_text, parsed
from storehouse.sources.texts import decode

CONVERGED_FORCE = 0.1  # eV/Å, the loosest rule in common use; for runs that do not state their own
# The longest step in Å that an optimiser takes from a force of at least so many eV/Å. A longer one begins a new run.
LONGEST_STEPS = {0.0: 0.3, CONVERGED_FORCE: 0.7, 1.0: 2.0}
UNMOVED = 2e-5  # Å, the rounding of an OUTCAR
CLIMB = 0.1  # eV over its start, where no relaxation ends


@dataclass(eq=False)
class Run:
    name: PurePath
    location: str
    source: Source | None = None
    index: int = 0  # of its first step, in its file
    first: Frame | None = None
    last: Frame | None = None  # None if no step has an energy
    steps: int = 0
    method: DftMethod | None = None
    ending: Ending | None = None
    rule: str | None = None
    calculator: str = ""
    labels: tuple[Label, ...] = ()  # they differ where inputs were copied from folder to folder
    aim: Aim | None = None
    guesses_fixed: bool = False  # its file names none

    @property
    def where(self) -> str:
        return f"{self.name}, frame {self.index}" if self.index else str(self.name)

    def constrain_like(self, frame: Frame) -> None:
        def constrained(own: Frame) -> Frame:
            structure = replace(own.structure, fixed=frame.structure.fixed)
            return replace(own, structure=structure, constraints=frame.constraints)

        self.first, self.last = (own and constrained(own) for own in (self.first, self.last))


def failed_run(file: File, error: InputError, source: Source | None = None, index: int = 0) -> Run:
    reason = re.sub(r"^it, (from frame \d+ on),", r"\1 it", str(error).replace(str(file.name), "it", 1))
    return Run(file.name, file.location, source, index, ending=Ending("failed", reason))


def read_runs(file: File, file_format: str) -> Iterator[Run]:
    """Each still has to be `settled`. What cannot be read comes as a failed run."""
    runs = _pieces(file, file_format)
    return runs if file_format in ("db", "json") else _joined(runs)


def _pieces(file: File, file_format: str) -> Iterator[Run]:
    source, index = None, 0
    try:
        source = file.source(file_format)
        for each in _calculations(file, file_format):
            index = each.index + max(each.steps, 1)
            run = Run(file.name, file.location, source, each.index, None, None, each.steps, each.method, each.ending)
            run.calculator, run.labels, run.aim = each.calculator, each.labels, each.aim
            try:
                if each.images:
                    run.first, run.rule = to_frame(each.images[0], each.index), each.rule
                    run.last = (
                        to_frame(each.images[-1], index - 1) if each.steps > 1 else run.first if each.steps else None
                    )
            except InputError as error:
                run.ending = Ending("failed", str(error))
            yield run
    except InputError as error:
        yield failed_run(file, error, source, index)


def _calculations(file: File, file_format: str) -> Iterator[Calculation]:
    with reading(file.name, file_format):
        if file_format == "espresso-out":
            if espresso.SIGNATURE not in (text := output_text(file)):
                raise InputError("it is not a log of pw.x")
            yield from espresso.read_log(text)
        elif file_format in ("vasp-out", "vasp-xml"):
            yield (vasp.read_outcar if file_format == "vasp-out" else vasp.read_vasprun)(output_text(file))
        else:
            for index, entry in enumerate(entries_of(file, file_format)):
                try:
                    atoms = parsed(entry)
                except InputError as error:
                    yield Calculation([], 0, ending=Ending("failed", str(error)), index=index)
                else:
                    yield _step(atoms, index)


def _step(atoms: Atoms, index: int) -> Calculation:
    has_energy = getattr(atoms.calc, "results", {}).get("energy") is not None
    step = Calculation([atoms], int(has_energy), method_of(atoms), index=index, calculator=calculator_of(atoms))
    title, fmax, steps = (atoms.info.get(LABEL_PREFIX + name) for name in ("run", "fmax", "steps"))
    step.labels = labels_in(title)
    step.aim = Aim(float(fmax), int(steps)) if isinstance(fmax, Real) and isinstance(steps, Integral) else None
    return step


def _joined(pieces: Iterable[Run]) -> Iterator[Run]:
    """A file may hold one relaxation in many pieces, or many relaxations."""
    run = None
    for piece in pieces:
        if run and _continues(run, piece):
            if piece.last:
                run.last, run.steps, run.aim = piece.last, run.steps + piece.steps, piece.aim
            # A single point or a band structure after a relaxation does not change how that ended.
            if piece.ending and (piece.last or run.ending != CONVERGED):
                run.ending, run.rule = piece.ending, piece.rule or run.rule
            elif piece.last and run.ending != CONVERGED:
                run.ending = None
            continue
        if run:
            yield run
        run = piece
    if run:
        yield run


def _continues(run: Run, piece: Run) -> bool:
    if (
        not (run.last and piece.first)
        or (run.method, run.calculator, run.labels) != (piece.method, piece.calculator, piece.labels)
        or _names(run.last) != _names(piece.first)
    ):
        return False
    if piece.last is None and piece.method is None:  # a frame without an energy
        return False
    before, after = run.last.structure, piece.first.structure
    if not np.array_equal(before.numbers, after.numbers) or np.abs(before.cell - after.cell).max() > LONGEST_STEPS[0]:
        return False
    moves = moves_between(run.last, piece.first)
    if moves[before.fixed].max(initial=0) > UNMOVED and np.allclose(before.cell, after.cell):
        return False
    pull = 0 if run.last.forces is None else np.linalg.norm(run.last.forces[moves > UNMOVED], axis=1).max(initial=0)
    if run.ending == CONVERGED and not piece.ending:  # only a single point on its end follows
        return bool(moves.max() <= UNMOVED)
    return bool(moves.max() <= max(step for force, step in LONGEST_STEPS.items() if pull >= force))


def _names(frame: Frame) -> dict[str, str]:
    """Numbers in `info` may count steps, but a name that changes is another run's."""
    return {key: value for key, value in decode(frame.info).items() if isinstance(value, str) and key != "time"}


def moves_between(first: Frame, second: Frame) -> np.ndarray:
    apart = second.structure.positions - first.structure.positions
    return np.linalg.norm(minimum_image(apart, first.structure), axis=1)


def settled(run: Run) -> Run:
    """With the fixed atoms and the ending that its file did not state."""
    if run.first and run.last and run.steps > 1:
        stated = next((f for f in (run.first, run.last) if f.structure.fixed.any() or f.constraints), None)
        run.constrain_like(stated or _with_unmoved_fixed(run.first, run.last))
        run.guesses_fixed = stated is None
    if run.last is None:
        if run.ending is None or run.ending.state != "other":
            reason = run.ending.reason if run.ending and run.ending.reason else "it has no energy"
            run.ending = Ending("failed", reason + " before its first energy" * reason.endswith("cut off"))
    elif run.ending is None and run.aim and run.last.forces is not None:
        run.rule = f"forces under {run.aim.fmax:g} eV/Å within {run.aim.steps} steps"
        stopped = (
            STEP_LIMIT if run.steps > run.aim.steps else Ending("unfinished", "it was cut off or is still running")
        )
        run.ending = CONVERGED if largest_free_force(run.last) <= run.aim.fmax else stopped
    elif run.ending is None:
        run.ending = _judged_by_forces(run) if run.steps > 1 else Ending("single point")
    return run


def _with_unmoved_fixed(first: Frame, last: Frame) -> Frame:
    """Atoms that stood still under a force were fixed. Those that symmetry holds feel none."""
    moves = moves_between(first, last)
    unmoved = moves <= UNMOVED
    is_pulled = last.forces is None or np.abs(last.forces[unmoved]).max(initial=0) > 1e-3
    is_zeroed = last.forces is not None and unmoved.sum() > 1 and not last.forces[unmoved].any()
    fixed = unmoved & (is_pulled or is_zeroed) & (moves.max() > 20 * UNMOVED)
    return replace(first, structure=replace(first.structure, fixed=fixed))


def _judged_by_forces(run: Run) -> Ending:
    assert run.first and run.last and run.first.energy is not None and run.last.energy is not None
    if "momenta" in decode(run.last.arrays) and decode(run.last.arrays)["momenta"].any():
        return Ending("other", "it is molecular dynamics")
    if run.last.energy > run.first.energy + CLIMB:
        return Ending("other", "its energy rises, as along a band or a scan")
    if run.last.forces is None:
        return Ending("unconverged", "it has no forces that would show it to be converged")
    run.rule = f"forces under {CONVERGED_FORCE} eV/Å"
    force = largest_free_force(run.last)
    return CONVERGED if force <= CONVERGED_FORCE else Ending("unconverged", f"a force of {force:.2f} eV/Å remains")
