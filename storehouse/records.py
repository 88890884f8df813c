"""Plain values that pass between the sources, the jobs and the store."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from storehouse.geometry.structures import Structure
from storehouse.hashing import content_key
from storehouse.wording import counted, listed

MOST_NAMED = 5  # places that a report names for one kind of failure


@dataclass(frozen=True, eq=False)
class Frame:
    """A structure with everything else that a file said about it. The texts are ASE's JSON."""

    structure: Structure
    info: str | None = None
    constraints: str | None = None  # those other than fully fixed atoms
    arrays: str | None = None  # per-atom arrays, such as tags and initial magnetic moments
    energy: float | None = None
    forces: np.ndarray | None = None
    results: str | None = None  # what else the calculation gave, such as stress
    index: int | None = None  # its place in its source
    exported_as: int | None = None  # the structure id that an export labelled it with


class Course(NamedTuple):
    """How a relaxation went."""

    converged: bool
    force_calls: int
    rule: str
    steps: int | None = None
    energy_drop: float | None = None


class Site(NamedTuple):
    label: str  # hollow|A_A_B|FCC, where A is the slab's commonest element
    kind: str  # top, bridge, hollow or 4fold
    elements: str  # Pt_Pt_Ni


class SlabFacts(NamedTuple):
    """The descriptive columns of the table `slabs`."""

    facet: str | None = None
    termination: str | None = None  # the top plane's formula
    alloy: str | None = None  # the bulk's formula, which a skin or termination does not change
    is_standard: bool = False
    layers: int | None = None
    layer_size: int | None = None
    prototype: str | None = None
    lattice_a: float | None = None
    lattice_c: float | None = None


@dataclass(frozen=True)
class Source:
    key: str  # hash of the content
    location: str
    format: str


@dataclass(frozen=True)
class Publication:
    name: str  # Catalysis-Hub's id
    citation: str
    licence: str
    doi: str | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """Whatever gave a number: trained weights, or a method that was run elsewhere."""

    kind: str
    settings: dict[str, Any]
    weights: bytes | None = None  # safetensors
    training: dict[str, Any] | None = None  # what it learned from, and how well

    @property
    def key(self) -> str:
        return content_key(self.kind, self.settings, self.weights)


class Skip(NamedTuple):
    where: str  # empty where the reason names the file
    reason: str


@dataclass
class Report:
    """What a job did. `added` and `known` count by noun."""

    job_id: int | None = None
    added: Counter[str] = field(default_factory=Counter)
    known: Counter[str] = field(default_factory=Counter)
    flagged: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)  # where each kind of failure first came up
    further: dict[str, list[str]] = field(default_factory=dict)  # and the next few places
    notes: Counter[str] = field(default_factory=Counter)

    def fail(self, skip: Skip) -> None:
        self.failed[skip.reason] += 1
        self.examples.setdefault(skip.reason, skip.where)
        if 1 < self.failed[skip.reason] <= MOST_NAMED:
            self.further.setdefault(skip.reason, []).append(skip.where)

    def count(self, noun: str, is_new: bool) -> None:
        (self.added if is_new else self.known)[noun] += 1

    def __str__(self) -> str:
        lines = [f"Added: {listed(self.added) or 'nothing'}"]
        if listed(self.known):
            lines.append(f"Already stored: {listed(self.known)}")
        if self.flagged:
            lines.append(f"Flagged, and kept: {listed(self.flagged)}")
        lines += [f"Note: {counted(count, note)}" for note, count in self.notes.items()]
        for reason, count in self.failed.most_common():
            named = [self.examples[reason], *self.further.get(reason, [])]
            where = "; ".join(named) + (f" and {count - len(named):,} more" if count > len(named) else "")
            lines.append(f"Failed: {where}: {reason}" if self.examples[reason] else f"Failed: {reason}")
        return "\n".join(lines)
