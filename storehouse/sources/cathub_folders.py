"""Read cathub's folder layout. Folders name the reactions; which file is which term follows from its atoms."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import yaml
from ase.formula import Formula

from storehouse.errors import InputError
from storehouse.records import Frame, Skip
from storehouse.sources.calculations import Ending
from storehouse.sources.hub import CLEAN_SLAB, HubFile, Method, Reaction, Term, equation_of, finite, publication_from
from storehouse.sources.packing import File, reading
from storehouse.sources.reading import Input, entries_of
from storehouse.sources.runs import Run, failed_run

DESCRIPTIONS = ("publication.txt", "energy_corrections.txt")
FEWEST_LEVELS = 3  # folders between a publication and a structure: code, functional and `gas`
_TERM = re.compile(r"(-?\d*\.?\d*)([A-Za-z]\w*?)?(gas|star)(?:@(.+))?")


@dataclass(frozen=True)
class HubFolder:
    hub: HubFile  # its systems are keyed by `Run.where`
    runs: list[tuple[Run, Method | None]]


def band_runs(file: File, file_format: str) -> Iterator[Run]:
    """Each image of a file that holds a whole band."""
    try:
        source = file.source(file_format)
        for index, frame in enumerate(Input(source, str(file.name), lambda: entries_of(file, file_format)).frames):
            if isinstance(frame, Skip) or frame.energy is None:
                yield failed_run(file, InputError(getattr(frame, "reason", "it has no energy")), source, index)
            else:
                yield Run(file.name, file.location, source, index, frame, frame, 1, ending=Ending("other", "a band"))
    except InputError as error:
        yield failed_run(file, error)


def read_hub_folder(description: File, corrections: File | None, runs: list[Run]) -> HubFolder:
    root = description.name.parent
    with reading(description.name, "a publication's description in YAML or JSON"):
        fields = yaml.safe_load(description.read()) or {}
        publication = publication_from(str(fields.get("pub_id") or PurePath(description.location).parent.name), fields)
    with reading(root / DESCRIPTIONS[1], "energy corrections in YAML or JSON"):
        given = yaml.safe_load(corrections.read()) if corrections else fields.get("energy_corrections")
        shifts = {str(name): finite(value) for name, value in (given or {}).items()}
    hub = HubFile(description.source("cathub folders"), [publication])

    folders: dict[tuple[str, ...], list[Run]] = defaultdict(list)
    methods: list[tuple[Run, Method | None]] = []
    for run in sorted(runs, key=lambda run: (run.name, run.index)):
        levels = run.name.parent.relative_to(root).parts
        is_placed = len(levels) >= FEWEST_LEVELS
        methods.append((run, Method(publication.name, *levels[:2]) if is_placed else None))
        if is_placed and run.last:
            hub.systems[run.where] = run.last
            hub.methods[run.where] = Method(publication.name, *levels[:2])
            folders[levels[:3] if levels[2] == "gas" else levels[:5]].append(run)
    for levels in [levels for levels in folders if len(levels) == 5 and "__" in levels[4]]:
        try:
            builder = _Builder(root, folders[levels], folders[levels[:4]], folders[(*levels[:2], "gas")], shifts)
            hub.reactions.append(builder.reaction(Method(publication.name, *levels[:2]), *levels[2:]))
        except InputError as error:
            hub.skipped.append(Skip(str(root.joinpath(*levels)), str(error)))
    return HubFolder(hub, methods)


def _frame(run: Run) -> Frame:
    assert run.last
    return run.last


def _atoms(run: Run) -> Counter[str]:
    return _frame(run).structure.composition


def _times(atoms: Counter[str], factor: float) -> dict[str, Any]:
    return {symbol: count * factor for symbol, count in atoms.items()}


@dataclass
class _Builder:
    root: PurePath
    own: list[Run]
    slabs: list[Run]
    gases: list[Run]
    shifts: dict[str, float]

    def reaction(self, method: Method, crystal: str, facet: str, folder: str) -> Reaction:
        left, _, right = folder.partition("__")
        (reactants, _), (products, sites) = _side(left), _side(right)
        band = sorted(self._marked("neb"), key=lambda run: (_number_in(run.name), run.index))
        if band:
            terms = [Term(f"neb{index}", 0, run.where) for index, run in enumerate(band)]
            heights = [(_frame(run).energy or 0) - (_frame(band[0]).energy or 0) for run in band]
            energy, barrier = heights[-1], max(heights)
        else:
            minima = [run for run in self.own if run not in self._marked("TS")]
            slab = self._lowest(self.slabs, None, "the clean slab, in the facet's folder")
            before, after = (self._terms(side, minima, slab) for side in (reactants, products))
            terms = [term._replace(coefficient=-term.coefficient) for term in before] + after
            terms, energy = self._balanced(terms, slab)
            barrier = None
            for state in self._marked("TS")[:1]:
                path = [*terms[: len(before)], Term("TSstar", 1, state.where)]
                terms.append(path[-1]._replace(coefficient=0))
                barrier = self._balanced(path, slab, must=False)[1]
        label, surface = "/".join((crystal, facet, folder)), crystal.partition("_")[0]
        site = ", ".join(sites) or None
        return Reaction(label, method, equation_of(reactants, products), terms, energy, surface, facet, site, barrier)

    def _marked(self, mark: str) -> list[Run]:
        below = ((run, run.name.relative_to(self.root).parts[5:]) for run in self.own)
        return [run for run, parts in below if re.search(rf"(?<![A-Za-z]){mark}", "/".join(parts))]

    def _lowest(self, runs: list[Run], atoms: dict[str, Any] | None, what: str) -> Run:
        """Of those that are sound and have these atoms."""
        alike = [run for run in runs if atoms is None or dict(_atoms(run)) == atoms]
        sound = [run for run in alike if run.ending and run.ending.state in ("converged", "single point")]
        if not sound:
            raise InputError(
                f"{alike[0].name}, which holds {what}, did not converge" if alike else f"no file holds {what}"
            )
        if len({_frame(run).structure.formula for run in sound}) > 1:
            raise InputError(f"files with different atoms could be {what}")
        return min(sound, key=lambda run: _frame(run).energy or 0)

    def _terms(self, side: dict[str, float], minima: list[Run], slab: Run) -> list[Term]:
        """Without the clean slabs. Adsorbates have a file each, or share one."""
        adsorbed = {name: count for name, count in side.items() if name.endswith("star") and name != CLEAN_SLAB}
        terms = [
            Term(name, count, self._lowest(self.gases, _species(name), name).where, self.shifts.get(name, 0.0))
            for name, count in side.items()
            if name.endswith("gas")
        ]
        together = sum((Counter(_times(_species(name), count)) for name, count in adsorbed.items()), _atoms(slab))
        if sum(adsorbed.values()) > 1 and any(_atoms(run) == together for run in minima):
            shift = sum(count * self.shifts.get(name, 0.0) for name, count in adsorbed.items())
            name = (together - _atoms(slab)).items()
            joint = "".join(f"{symbol}{count:g}" for symbol, count in name) + "star"
            return [*terms, Term(joint, 1, self._lowest(minima, together, joint).where, shift)]
        return terms + [
            Term(
                name, count, self._lowest(minima, _atoms(slab) + _species(name), name).where, self.shifts.get(name, 0.0)
            )
            for name, count in adsorbed.items()
        ]

    def _balanced(self, terms: list[Term], slab: Run, must: bool = True) -> tuple[list[Term], Any]:
        """With as many clean slabs as it takes, and the energy."""
        slabs = -sum(term.coefficient for term in terms if term.name.endswith("star"))
        terms = [*terms, Term(CLEAN_SLAB, slabs, slab.where)]
        runs = {run.where: run for run in (*self.own, *self.slabs, *self.gases)}
        excess: Counter[str] = Counter()
        for term in terms:
            excess.update(_times(_atoms(runs[term.system or ""]), term.coefficient))
        if unbalanced := sorted(symbol for symbol, count in excess.items() if abs(count) > 0.01):
            if must:
                raise InputError(f"its equation does not balance in {', '.join(unbalanced)}")
            return terms, None
        return terms, sum(t.coefficient * ((_frame(runs[t.system or ""]).energy or 0) + t.correction) for t in terms)


def _side(text: str) -> tuple[dict[str, float], list[str]]:
    """The coefficients and sites of `0.5H2gas_star` or `Hstar@fcc`. A site may itself hold `_`."""
    counts: dict[str, float] = defaultdict(float)
    sites: list[str] = []
    for part in text.split("_"):
        if term := _TERM.fullmatch(part):
            factor = term[1] + "1" * (term[1] in ("", "-"))
            counts[(term[2] or "") + term[3]] += float(factor)
            sites += [term[4]] if term[4] else []
        elif sites:
            sites[-1] += f"_{part}"
        else:
            raise InputError(f"{part!r} in its name is no term such as 0.5H2gas, star or Hstar@fcc")
    return dict(counts), sites


def _species(name: str) -> Counter[str]:
    try:
        return Counter(Formula(re.sub("(gas|star)$", "", name), strict=True).count())
    except ValueError:
        raise InputError(f"{name!r} in its name is not a chemical formula") from None


def _number_in(name: PurePath) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", str(name))]
