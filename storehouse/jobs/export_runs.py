"""Write a folder of DFT inputs per structure, and for the clean slabs and gases that their energies need."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Row

from storehouse.energy.references import GASES, gas_terms
from storehouse.errors import InputError
from storehouse.files import replacing
from storehouse.hashing import content_key
from storehouse.jobs.export import ids_to_export
from storehouse.jobs.references import adsorbed_atoms, clean_start, gas_start
from storehouse.jobs.run_methods import StoredMethods
from storehouse.progress import progress_bar
from storehouse.records import Frame, Report, Skip
from storehouse.sources.dft_inputs import CODES, BadSetting, Inputs, dft_inputs
from storehouse.sources.labels import MANIFEST, Label
from storehouse.sources.recipes import Recipe
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, find_stored_model, names_of_kind, recency_by_id
from storehouse.store.query import run_query
from storehouse.store.rows import chunked
from storehouse.store.runs import converged_results
from storehouse.store.structures import load_frames, load_rows

_NOUNS = {"structure": "structures", "clean slab": "clean slabs", "gas": "gases"}
_DOUBTFUL = """
WITH own AS (
    SELECT s.*, m.recency < max(m.recency) FILTER (s.stage = 'generated') OVER (PARTITION BY s.start_id) AS is_older
    FROM structures AS s JOIN raw.structures AS r ON r.id = s.structure_id
    LEFT JOIN models AS m ON m.model_id = r.model_id
)
SELECT
    count(*) FILTER (stage = 'generated' AND is_older) AS outdated,
    count(*) FILTER (regexp_matches(flags, 'collision|dissociated|desorbed|reconstructed|intercalated')) AS broken
FROM own WHERE structure_id IN (SELECT unnest($ids::BIGINT[]))"""
_DOUBTS = {
    "outdated": "structures were since generated again by a newer bridge; name its `model` in --where to skip them",
    "broken": "structures failed a check of their bonds, and DFT may not mend that; their `start_id` is a safer start",
}
_SlabKey = tuple[int, tuple[int, int]]  # a slab's id, and its fixed atoms and box


class _Folder(NamedTuple):
    label: Label
    inputs: Inputs
    about: dict[str, Any]


class _Done(NamedTuple):
    """What a method has relaxed already."""

    starts: set[int]
    parents: set[int]
    slabs: set[_SlabKey]
    gases: set[str]


_NOTHING = _Done(set(), set(), set(), set())


def export_runs(
    database: Database,
    out: str | os.PathLike[str],
    stage: str | None,
    where: str | None,
    code: str,
    recipe: Recipe,
    method: str | None,
    repeat: bool,
    force: bool,
    progress: bool,
) -> Report:
    top = Path(out).expanduser()
    if code not in CODES:
        raise InputError(f"There are no inputs for {code!r}. Choose from: {', '.join(CODES)}.")
    if "{id}" in str(top) or top.is_file():
        raise InputError(f"With --for, OUT is one folder for all of the runs, which {top} is not.")
    ids = ids_to_export(database, stage, where)
    plan = _Plan(database, code, recipe, method, repeat)
    ids = plan.one_per_start(ids)
    for row, frame in progress_bar("Preparing", len(ids), " structures", progress, iterable=_loaded(database, ids)):
        try:
            plan.add(row, frame)
        except BadSetting:
            raise
        except InputError as error:
            plan.report.fail(Skip(f"structure {row.id}", str(error)))
    plan.add_slabs()
    plan.note_doubts()

    report, common = plan.report, {"code": code, "recipe": json.loads(json.dumps(asdict(recipe)))}
    # A folder that is there may hold a restart, so its inputs are left alone.
    kept = {name for name, folder in plan.folders.items() if not force and _is_there(top / name, folder, common)}
    for name, (label, inputs, about) in plan.folders.items():
        if name in kept:
            report.notes[f"folders were in {top} already, and were left as they are"] += 1
            continue
        manifest = {"label": str(label)} | about | common | {"pseudopotentials": inputs.pseudopotentials}
        # The manifest comes first, so that a folder which an interruption left incomplete is known as ours.
        for file, content in ({MANIFEST: json.dumps(manifest, indent=2) + "\n"} | inputs.files).items():
            with replacing(top / name / file) as partial:
                partial.write_bytes(content.encode() if isinstance(content, str) else content)
        report.added[f"folders of {_NOUNS[label.role]}"] += 1
    if needed := sorted({name for folder in plan.folders.values() for name in folder.inputs.pseudopotentials}):
        report.notes[f"pseudopotentials are needed: {' '.join(needed)}"] = len(needed)
    return report


def _loaded(database: Database, ids: Sequence[int]) -> Iterator[tuple[Row[Any], Frame]]:
    """`ids` are in order."""
    for chunk in chunked(ids):
        with database.reading() as connection:
            rows, frames = load_rows(connection, chunk), load_frames(connection, chunk)
        yield from zip(rows, (each.frame for each in frames), strict=True)


def _is_there(path: Path, folder: _Folder, common: dict[str, Any]) -> bool:
    """Whether the same run has been written in full. Refuses a folder that holds anything else."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if not path.exists() or not any(path.iterdir()):
            return False
        manifest = json.loads((path / MANIFEST).read_bytes())
        # A clean slab's label names whichever structure first needed it.
        is_same = folder.label.role == "clean slab" or manifest["label"] == str(folder.label)
        if is_same and all(manifest[key] == value for key, value in common.items()):
            return all((path / file).exists() for file in folder.inputs.files)
    raise InputError(
        f"{path} already exists, with another structure or other settings. Nothing was written. "
        "Choose another folder, or pass --force to replace its inputs."
    )


class _Plan:
    """The folders to write, by name."""

    def __init__(self, database: Database, code: str, recipe: Recipe, method: str | None, repeat: bool) -> None:
        self.database, self.code, self.recipe, self.repeat = database, code, recipe, repeat
        with database.reading() as connection:
            names = names_of_kind(connection, "method")
            self.named = find_stored_model(connection, method) if method else None
        if method and method not in names:
            raise InputError(f"There is no DFT method named {method!r}. The store has: {', '.join(names) or 'none'}.")
        self.methods, self.report = StoredMethods(database), Report()
        self.folders: dict[str, _Folder] = {}
        self.done: dict[StoredModel, _Done] = {}
        self.slabs: dict[_SlabKey, Row[Any]] = {}  # those needed, each with a structure on it
        self.chosen_slabs: set[_SlabKey] = set()
        self.had: set[_SlabKey | str] = set()

    def one_per_start(self, ids: Sequence[int]) -> list[int]:
        """The furthest along, since all would relax to the same end. Noisy samples may each find another."""
        with self.database.reading() as connection:
            recency = recency_by_id(connection, "bridge")
        newest: dict[int, tuple[bool, int, int]] = {}
        for chunk in chunked(sorted(ids)):
            with self.database.reading() as connection:
                for row in load_rows(connection, chunk):
                    start = row.id if row.stage == "sampled" else row.start_id or row.id
                    standing = row.stage == "relaxed", recency.get(row.model_id, -1), row.id
                    newest[start] = max(standing, newest.get(start, standing))
        if passed_over := len(ids) - len(newest):
            self.report.notes["structures gave way to newer ones of the same start"] = passed_over
        return sorted(structure_id for _, _, structure_id in newest.values())

    def add(self, row: Row[Any], frame: Frame) -> None:
        label = Label("structure", row.key)
        inputs = dft_inputs(self.code, frame, label, self.recipe)
        done, slab = self._done(inputs), (row.slab_id, frame.structure.setting)
        is_done = row.id in done.parents if row.stage == "sampled" else (row.start_id or row.id) in done.starts
        if is_done:
            self.report.known["results"] += 1
        else:
            about = {"structure_id": row.id, "alloy": row.alloy, "adsorbate": row.adsorbate, "site": row.site}
            self.folders[f"{row.id}-{row.formula}"] = _Folder(label, inputs, about)
            if row.kind == "slab":
                self.chosen_slabs.add(slab)
        if row.kind != "adsorbate":
            return
        if not self._has(slab, slab in done.slabs, "clean slabs"):
            self.slabs.setdefault(slab, row)
        try:
            gases = gas_terms(adsorbed_atoms(row))
        except InputError as error:
            self.report.notes[f"structures will get no adsorption energy: {error}"] += 1
            return
        for gas in gases:
            if f"gas-{gas}" not in self.folders and not self._has(gas, gas in done.gases, "gases"):
                self._add_reference(f"gas-{gas}", gas_start(gas), Label("gas", gas), {"gas": gas})

    def add_slabs(self) -> None:
        for slab, row in self.slabs.items():
            if slab not in self.chosen_slabs:
                ((_, start),) = _loaded(self.database, [row.start_id or row.id])
                frame = clean_start(start, adsorbed_atoms(row))
                name = f"slab-{frame.structure.formula}-{content_key(row.slab_key, slab[1])[:8]}"
                about = {"slab_id": row.slab_id, "alloy": row.alloy, "facet": row.facet}
                self._add_reference(name, frame, Label("clean slab", row.key), about)

    def note_doubts(self) -> None:
        ids = [folder.about["structure_id"] for folder in self.folders.values() if folder.label.role == "structure"]
        (counts,) = run_query(self.database, _DOUBTFUL, {"ids": ids}).to_pylist()
        self.report.notes.update({_DOUBTS[doubt]: count for doubt, count in counts.items() if count})

    def _add_reference(self, name: str, frame: Frame, label: Label, about: dict[str, Any]) -> None:
        self.folders[name] = _Folder(label, dft_inputs(self.code, frame, label, self.recipe), about)

    def _has(self, reference: _SlabKey | str, is_done: bool, noun: str) -> bool:
        if is_done and reference not in self.had:
            self.had.add(reference)
            self.report.known[noun] += 1
        return is_done

    def _done(self, inputs: Inputs) -> _Done:
        """A code's own settings may change energies in ways that no output is compared for."""
        method = None if self.recipe.settings or self.recipe.pseudopotentials else inputs.method
        model = self.named or (self.methods.joined_by(method) if method else None)
        if model is None or self.repeat:
            return _NOTHING
        if model not in self.done:
            with self.database.reading() as connection:
                results = converged_results(connection, model)
            sound = [row for row in results if not row.is_flagged]
            molecules = {row.formula for row in sound if row.kind == "molecule"}
            self.done[model] = _Done(
                {row.start_id or row.id for row in results},
                {row.parent_id for row in results},
                {(row.slab_id, (row.fixed_count, row.box_length)) for row in sound if row.kind == "slab"},
                {gas for gas in GASES if gas_start(gas).structure.formula in molecules},
            )
        return self.done[model]
