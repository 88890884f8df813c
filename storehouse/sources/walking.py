"""Find the runs in files, folder trees and archives."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from ase.io.formats import PEEK_BYTES

from storehouse.errors import InputError
from storehouse.records import Frame, Skip
from storehouse.sources.atoms import to_frame
from storehouse.sources.calculations import Ending
from storehouse.sources.cathub import read_cathub
from storehouse.sources.cathub_folders import DESCRIPTIONS, FEWEST_LEVELS, HubFolder, band_runs, read_hub_folder
from storehouse.sources.databases import table_names
from storehouse.sources.hub import HubFile
from storehouse.sources.labels import MANIFEST, Label, read_label
from storehouse.sources.packing import File, members, reading
from storehouse.sources.reading import DFT_OUTPUT, entries_of, format_of, parsed
from storehouse.sources.runs import Run, failed_run, moves_between, read_runs, settled

_VASP = ("vasp-out", "vasp-xml")
_MAY_HOLD_RUNS = (*DFT_OUTPUT, "traj", "extxyz", "db", "json")
_SAME_ENERGY = 1e-4  # eV between an OUTCAR and its vasprun.xml
_SAME_PLACE = 1e-3  # Å
_HELD_BACK = 100  # runs, since an archive may have the other files of their folder after them


class PassedOver(NamedTuple):
    name: PurePath


Found = Run | HubFolder | HubFile | Skip | PassedOver


@dataclass
class _Exports:
    """The folders that an export wrote. Runs in or under one get its label."""

    labels: dict[PurePath, Label] = field(default_factory=dict)
    unused: dict[PurePath, str] = field(default_factory=dict)  # with their locations

    def add(self, manifest: File) -> None:
        if (folder := manifest.name.parent) not in self.labels:
            self.labels[folder] = read_label(manifest)
            self.unused[folder] = str(PurePath(manifest.location).parent)

    def label(self, run: Run) -> Run:
        if folder := next((each for each in run.name.parents if each in self.labels), None):
            run.labels = (self.labels[folder], *run.labels)
            self.unused.pop(folder, None)
        return run

    def not_run(self) -> Iterator[Run]:
        for folder, location in self.unused.items():
            yield Run(
                folder, location, ending=Ending("unfinished", "it has no output yet"), labels=(self.labels[folder],)
            )


def find_runs(paths: Sequence[Path], own: Path | None) -> Iterator[Found]:
    """`own` is the store, which may lie among the runs."""
    exports = _Exports()
    for found in _find(paths, own):
        if isinstance(found, File):
            try:
                exports.add(found)
            except InputError as error:
                yield Skip("", str(error))
        else:
            yield exports.label(found) if isinstance(found, Run) else found
    yield from exports.not_run()


def _find(paths: Sequence[Path], own: Path | None) -> Iterator[Found | File]:
    """The files are the manifests of exported folders."""
    named = defaultdict(list)
    for path in paths:
        try:
            if os.path.isdir(path):  # noqa: PTH112
                yield from _walk(path, own)
            elif (file := File.at(path)).is_archive:
                yield from _Group(path).read(members(file))
            else:
                named[path.parent].append(file)
        except InputError as error:
            yield Skip("", str(error))
    for folder, files in named.items():
        group = _Group(folder, named={file.name for file in files})
        for name in ("POSCAR", "CONTCAR", "POSCAR.gz", "CONTCAR.gz"):
            with suppress(InputError):
                group.add_geometry(File.at(folder / name))
        if (folder / MANIFEST).is_file():
            yield File.at(folder / MANIFEST)
        yield from group.read(files)


def _walk(top: Path, own: Path | None) -> Iterator[Found | File]:
    unreadable: list[OSError] = []
    seen, publication, files = set(), None, []
    for name, folders, names in os.walk(top, onerror=unreadable.append, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:  # a link to a folder that was already walked
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        if publication and publication not in folder.parents:
            yield from _Group(publication).read(files)
            publication, files = None, []
        if publication is None and DESCRIPTIONS[0] in names:
            publication = folder
        for path in (folder / each for each in sorted(names) if not each.startswith(".")):
            if not os.path.isfile(path) or (own and path.resolve() == own.resolve()):  # noqa: PTH113
                continue
            if (file := File.at(path)).is_archive:
                yield from _Group(path).read(members(file))
            else:
                files.append(file)
        if publication is None:
            yield from _Group(folder).read(files)
            files = []
    yield from _Group(publication or top).read(files)
    yield from (Skip(str(error.filename), f"it cannot be listed ({error.strerror})") for error in unreadable)


@dataclass
class _Group:
    """Files that can bear on each other: those of one folder, publication or archive.

    An archive is read once, in whatever order it has, so runs that other files may bear on wait for its end.
    """

    root: PurePath
    named: set[PurePath] = field(default_factory=set)  # by the user, who expects each to hold a run
    waiting: list[Run] = field(default_factory=list)
    recent: deque[Run] = field(default_factory=deque)
    geometries: dict[PurePath, list[Frame]] = field(default_factory=lambda: defaultdict(list))  # by folder
    descriptions: dict[PurePath, File] = field(default_factory=dict)

    def read(self, files: Iterable[File]) -> Iterator[Found | File]:
        fault, unused = [], []
        try:
            for file in files:
                for found in self._read_file(file):
                    if isinstance(found, PassedOver) and found.name in self.named:
                        unused.append(found)
                    else:
                        yield found
        except InputError as error:  # a damaged archive
            fault = [Skip("", str(error))]
        if len(unused) == len(self.named):
            reason = "it is no DFT output, trajectory or database with energies; `ingest structures` loads geometries"
            fault += [Skip(str(each.name), reason) for each in unused]
        else:
            yield from unused
        runs = [settled(run) for run in self._completed()]
        for name, description in self.descriptions.items():
            if name.name == DESCRIPTIONS[0]:
                try:
                    corrections = self.descriptions.get(name.with_name(DESCRIPTIONS[1]))
                    yield read_hub_folder(description, corrections, [r for r in runs if name.parent in r.name.parents])
                except InputError as error:
                    yield Skip("", str(error))
                else:
                    runs = [run for run in runs if name.parent not in run.name.parents]
        yield from runs
        yield from fault

    def _read_file(self, file: File) -> Iterator[Found | File]:
        if file.name.name == MANIFEST:
            yield file
            return
        file_format = None
        try:
            with reading(file.name, "a file"), file.open() as stream:
                file_format = format_of(file, head := stream.read(PEEK_BYTES))
                is_wanted = file_format in (*_MAY_HOLD_RUNS, "vasp") or file.bare_name in DESCRIPTIONS
                # Other programs also write JSON, and files that begin with a number.
                if file_format == "json":
                    is_wanted = b'"numbers"' in head or b'"cell"' in head
                elif file_format == "vasp-out":  # ASE's pattern also takes a script such as read_OUTCAR.py
                    is_wanted = file.bare_name == "OUTCAR" or not head or b"vasp." in head[:100]
                elif file_format == "extxyz":
                    is_wanted = file.bare_name.lower().endswith("xyz")
                if is_wanted and not (file.plain_path and file_format in ("db", "traj", "extxyz")):
                    file = file.holding(file.rest(head, stream))
            if is_wanted and file_format == "db":
                with reading(file.name, "a database"):
                    tables = table_names(file)
                if "reaction_system" in tables:
                    yield read_cathub(file)
                    return
                is_wanted = "systems" in tables
        except InputError as error:
            self.waiting.append(failed_run(file, error))
            return
        if not is_wanted:
            yield PassedOver(file.name)
        elif file.bare_name in DESCRIPTIONS:
            self.descriptions[file.name] = file
        elif file_format == "vasp":
            self.add_geometry(file)
            yield PassedOver(file.name)
        else:
            yield from self._read_runs(file, str(file_format))

    def _read_runs(self, file: File, file_format: str) -> Iterator[Found]:
        may_be_published = len(file.name.relative_to(self.root).parts) > FEWEST_LEVELS
        is_band = may_be_published and file.bare_name.startswith("neb.")
        bare: list[Run] | None = []  # frames without an energy, so long as there were no others
        for run in band_runs(file, file_format) if is_band else read_runs(file, file_format):
            if bare is not None and run.first and not (run.last or run.ending):
                bare.append(run)
                continue
            for each in [*(bare or []), run]:
                if may_be_published or file_format in _VASP:
                    self.waiting.append(each)
                else:
                    self.recent.append(each)
                if len(self.recent) > _HELD_BACK:
                    yield settled(self.recent.popleft())
            bare = None
        if bare is not None:
            yield PassedOver(file.name)

    def add_geometry(self, file: File) -> None:
        """A POSCAR or CONTCAR only lends its constraints, and a job that is killed leaves an empty CONTCAR."""
        with suppress(InputError):
            frames = [to_frame(parsed(entry)) for entry in entries_of(file, "vasp")]
            position = 0 if "POSCAR" in file.bare_name else len(self.geometries[file.name.parent])
            self.geometries[file.name.parent][position:position] = frames

    def _completed(self) -> Iterator[Run]:
        by_folder = defaultdict(list)
        runs = [*self.waiting, *self.recent]
        # An exported run's trajectory has what GPAW's log of the same run lacks: settings and fixed atoms.
        logged = {run.name.parent for run in runs if run.calculator.startswith("gpaw") and run.labels}
        for run in runs:
            if run.source and run.source.format in _VASP:
                by_folder[run.name.parent].append(run)
            elif not (run.source and run.source.format == "gpaw-out" and run.name.parent in logged):
                yield run
        for folder, runs in by_folder.items():
            kept: list[Run] = []
            # Of two files that tell of one run, the one with more steps, and then vasprun.xml with its digits.
            for run in sorted(runs, key=lambda run: (-run.steps, run.source and run.source.format != "vasp-xml")):
                twin = next((other for other in kept if _is_same_run(run, other)), None)
                if twin is None:
                    kept.append(_with_geometry(run, self.geometries[folder]))
                    continue
                twin.labels += run.labels
                if run.steps == twin.steps and run.ending and run.ending.state == "converged":
                    twin.ending = run.ending  # only the OUTCAR says so outright
            yield from kept


def _is_same_run(run: Run, longer: Run) -> bool:
    if not (run.source and longer.source) or run.source.format == longer.source.format:
        return False
    if not (run.steps and run.first and longer.first):
        return {run.name.name.removesuffix(".gz"), longer.name.name.removesuffix(".gz")} == {"OUTCAR", "vasprun.xml"}
    return abs((run.first.energy or 0) - (longer.first.energy or 0)) < _SAME_ENERGY


def _with_geometry(run: Run, geometries: list[Frame]) -> Run:
    """An OUTCAR's fixed atoms are those of a POSCAR or CONTCAR beside it, if they are where that has them."""
    if run.first is None:
        run.first = geometries[0] if geometries else None
    elif run.source and run.source.format == "vasp-out":
        for frame in geometries:
            if np.array_equal(frame.structure.numbers, run.first.structure.numbers):
                drift = np.maximum(moves_between(frame, run.first), moves_between(frame, run.last or run.first))
                if drift[frame.structure.fixed].max(initial=0) < _SAME_PLACE:
                    run.constrain_like(frame)
                    break
    return run
