"""Read CatBench's JSON copy of a Catalysis-Hub publication."""

import json
import re
from typing import Any

from storehouse.errors import InputError
from storehouse.hashing import content_key
from storehouse.records import Frame, Publication, Skip, Source
from storehouse.sources.ase_json import frame_of_json
from storehouse.sources.hub import CLEAN_SLAB, LICENCE, HubFile, Method, Reaction, Term, finite
from storehouse.sources.packing import File, reading
from storehouse.vocabulary import DEFAULT_PUBLICATION

# The copy drops citations, methods and facets, so those of its largest publication are kept here.
_MAMUN = Publication(
    DEFAULT_PUBLICATION,
    "Mamun, Winther, Boes and Bligaard, Sci. Data 6, 76 (2019).",
    "CC BY 4.0",
    "10.1038/s41597-019-0080-z",
)
_REPEAT = re.compile(r"_\d+$")
_MAMUN_METHOD = Method(DEFAULT_PUBLICATION, "Quantum ESPRESSO 5.1", "BEEF-vdW")


def publication_in_name(file: File) -> str:
    return re.sub(r"(?i)(_adsorption)?\.json$", "", file.bare_name)


def read_catbench(file: File, source: Source, name: str) -> HubFile:
    path = file.name
    with reading(path, "CatBench's JSON"):
        entries = json.loads(file.read())
    if not isinstance(entries, dict) or not any(isinstance(e, dict) and "raw" in e for e in entries.values()):
        raise InputError(f"{path} is not CatBench's JSON: it has no reactions. For ASE's JSON, use `ingest structures`")

    is_mamun = name == DEFAULT_PUBLICATION
    publication = (
        _MAMUN if is_mamun else Publication(name, f"Catalysis-Hub publication {name}, as copied by CatBench.", LICENCE)
    )
    method = _MAMUN_METHOD if is_mamun else Method(name)
    hub = HubFile(source, [publication])
    texts, known = entries.pop("_structures", {}), dict[Any, Term]()
    for label in list(entries):
        try:
            hub.reactions.append(_reaction(label, entries.pop(label), method, texts, hub.systems, known))
        except (InputError, LookupError, ValueError, TypeError, AttributeError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            hub.skipped.append(Skip(f"{path}, {label}", reason))
    return hub


def _reaction(
    label: str,
    entry: dict[str, Any],
    method: Method,
    texts: dict[str, str],
    systems: dict[str, Frame],
    known: dict[Any, Term],
) -> Reaction:
    terms = []
    for name, term in entry["raw"].items():
        # Most terms are gases and clean slabs, which many reactions share.
        identity = (name, term.get("atoms_json") or term["ref"], term["energy_ref"], term["stoi"])
        if identity not in known:
            energy, text = finite(term["energy_ref"]), term.get("atoms_json") or texts[term["ref"]]
            key = f"{term.get('ref') or content_key(text)} {energy.hex()}"
            if key not in systems:
                systems[key] = frame_of_json(text, energy)
            known[identity] = Term(name, finite(term["stoi"]), key)
        terms.append(known[identity])
    slab = next((systems[term.system or ""] for term in terms if term.name == CLEAN_SLAB), None)
    return Reaction(
        label=label,
        method=method,
        equation=_REPEAT.sub("", label.split("_", 1)[-1]),
        terms=terms,
        energy=finite(entry["ref_ads_eng"]),
        surface=slab.structure.reduced_formula if slab else None,
        facet="111" if method == _MAMUN_METHOD else None,
    )
