"""Read CatBench's JSON copy of a Catalysis-Hub publication."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import ase.db

from storehouse.errors import InputError
from storehouse.hashing import content_key
from storehouse.records import Frame, Publication, Skip, Source
from storehouse.sources.atoms import to_frame
from storehouse.sources.hub import CLEAN_SLAB, LICENCE, HubFile, Method, Reaction, Term, finite
from storehouse.sources.reading import file_source, reading, unpacked
from storehouse.vocabulary import DEFAULT_PUBLICATION

# The copy drops citations, methods and facets, so those of its largest publication are kept here.
_MAMUN = Publication(
    DEFAULT_PUBLICATION,
    "Mamun, Winther, Boes and Bligaard, Sci. Data 6, 76 (2019).",
    "CC BY 4.0",
    "10.1038/s41597-019-0080-z",
)
_MAMUN_METHOD = Method(DEFAULT_PUBLICATION, "Quantum ESPRESSO 5.1", "BEEF-vdW")


def publication_in_name(path: Path) -> str:
    return re.sub(r"(_adsorption)?\.json(\.\w+)?$", "", path.name)


def catbench_source(path: Path) -> Source:
    """Keyed by the JSON itself, however it is packed."""
    location = file_source(path, "catbench").location
    with reading(path, "CatBench's JSON"), unpacked(path) as plain:
        return replace(file_source(plain, "catbench"), location=location)


def read_catbench(path: Path, source: Source, name: str) -> HubFile:
    with reading(path, "CatBench's JSON"), unpacked(path) as plain:
        entries = json.loads(plain.read_bytes())
    if not isinstance(entries, dict) or not any(isinstance(e, dict) and "raw" in e for e in entries.values()):
        raise InputError(f"{path} is not CatBench's JSON: it has no reactions. For ASE's JSON, use `ingest structures`")

    is_mamun = name == DEFAULT_PUBLICATION
    publication = (
        _MAMUN if is_mamun else Publication(name, f"Catalysis-Hub publication {name}, as copied by CatBench.", LICENCE)
    )
    method = _MAMUN_METHOD if is_mamun else Method(name)
    hub = HubFile(source, [publication])
    texts = entries.pop("_structures", {})
    for label, entry in entries.items():
        try:
            hub.reactions.append(_reaction(label, entry, method, texts, hub.systems))
        except (InputError, KeyError, ValueError, TypeError, AttributeError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            hub.skipped.append(Skip(f"{path}, {label}", reason))
    return hub


def _reaction(
    label: str, entry: dict[str, Any], method: Method, texts: dict[str, str], systems: dict[str, Frame]
) -> Reaction:
    terms = []
    for name, term in entry["raw"].items():
        energy = finite(term["energy_ref"])
        text = term["atoms_json"] if "atoms_json" in term else texts[term["ref"]]
        key = content_key(term.get("ref", text), energy)
        if key not in systems:
            atoms = ase.db.connect(io.StringIO(text), type="json", use_lock_file=False).get().toatoms()
            systems[key] = replace(to_frame(atoms), energy=energy)
        terms.append(Term(name, finite(term["stoi"]), key))
    slab = next((systems[term.system or ""] for term in terms if term.name == CLEAN_SLAB), None)
    return Reaction(
        label=label,
        method=method,
        equation=re.sub(r"^[^_]*_|_\d+$", "", label),
        terms=terms,
        energy=finite(entry["ref_ads_eng"]),
        surface=slab.structure.reduced_formula if slab else None,
        facet="111" if method == _MAMUN_METHOD else None,
    )
