"""Plain values that pass between the sources, the jobs and the store."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from storehouse.geometry.structures import Structure
from storehouse.hashing import content_key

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
        def listed(counts: Counter[str]) -> str:
            return ", ".join(f"{count:,} {noun}" for noun, count in counts.items() if count)

        lines = [f"Added: {listed(self.added) or 'nothing'}"]
        if listed(self.known):
            lines.append(f"Already stored: {listed(self.known)}")
        if self.flagged:
            lines.append(f"Flagged, and kept: {listed(self.flagged)}")
        lines += [f"Note: {count:,} {note}" for note, count in self.notes.items()]
        for reason, count in self.failed.most_common():
            named = [self.examples[reason], *self.further.get(reason, [])]
            where = "; ".join(named) + (f" and {count - len(named):,} more" if count > len(named) else "")
            lines.append(f"Failed: {where}: {reason}" if self.examples[reason] else f"Failed: {reason}")
        return "\n".join(lines)


@dataclass(frozen=True)
class TrainingReport:
    name: str
    training: dict[str, Any]  # as in the `training` column of the view `models`
    is_new: bool
    same_as: str | None = None  # an earlier name of the very same weights

    @property
    def dmae(self) -> float | None:
        """The mean error on the validation pairs, in Å."""
        return self.training["validation"] and self.training["validation"]["dmae"]

    def __str__(self) -> str:
        record, score = self.training, self.training["validation"]
        done = "Trained" if self.is_new else "Already trained:"
        pairs, epochs = record["pairs"]["training"], record["recipe"]["epochs"]
        lines = [f"{done} {self.name} on {pairs:,} pairs for {epochs:,} epochs"]
        if len(record["methods"]) > 1:
            lines.append("By method: " + "; ".join(f"{count:,} of {name}" for name, count in record["methods"].items()))
        if rehearsed := record["pairs"]["rehearsed"]:
            lines.append(f"It also rehearsed {rehearsed:,} unflagged structures that its parent generated")
        lines += [f"Left out: {count:,} ({reason})" for reason, count in record["left_out"].items()]
        if self.same_as:
            lines.append(f"It is the same model as {self.same_as}, which is the name that the views show")
        if score is None:
            return "\n".join([*lines, "Not validated: no pair that is new to it was held out"])
        lines.append(
            f"Validation DMAE on {score['pairs']:,} {score['of']}: {score['dmae']:.4f} Å "
            f"(unchanged starts: {score['start_dmae']:.4f} Å)"
        )
        if parent := record["parent"]:
            lines.append(f"Its parent {parent['name']} on the same pairs: {parent['validation']['dmae']:.4f} Å")
        return "\n".join(lines)


@dataclass(frozen=True)
class EnergyTrainingReport:
    name: str
    training: dict[str, Any]
    is_new: bool
    same_as: str | None = None  # an earlier name of the very same model

    def __str__(self) -> str:
        record, score = self.training, self.training["validation"]
        done = "Trained" if self.is_new else "Already trained:"
        lines = [f"{done} {self.name} on {record['alloys']:,} alloys of {record['data'][0]}"]
        lines += [f"Left out: {count:,} ({reason})" for reason, count in record["left_out"].items()]
        if self.same_as:
            lines.append(f"It is the same model as {self.same_as}, which is the name that the views show")
        if record.get("parent"):
            return "\n".join([*lines, *self._learned(), *self._compared()])
        if score is None:
            return "\n".join([*lines, "Not validated: no alloy was held out"])
        parts = {
            "Lowest energy per slab and adsorbate": score,
            "The same where three or more are known": score["well_sampled"],
            "Energies with a site label": score["labelled"],
        }
        parts |= {f"Lowest energy of {name}": score["by_adsorbate"].get(name) for name in ("O", "OH")}
        lines.append(f"On {score['alloys']:,} alloys that were held out:")
        lines += [f"  {what}: {self._errors(part)}" for what, part in parts.items() if part]
        return "\n".join(lines)

    @staticmethod
    def _errors(part: dict[str, Any]) -> str:
        return f"MAE {part['mae']:.3f} eV over {part['count']:,}; the 90% interval holds {part['within_interval']:.0%}"

    def _learned(self) -> list[str]:
        record = self.training
        counts = ", ".join(f"{count:,} {name}" for name, count in sorted(record["energies"].items()))
        lines = [f"New energies: {counts}", f"It predicts {record['method']}"]
        if record["is_new_method"]:
            lines[-1] += ", for these adsorbates only. Other elements are marked extrapolated:"
            lines += [f"  {name} on {', '.join(symbols)}" for name, symbols in sorted(record["elements"].items())]
        if lacking := " or ".join(record["lacks_platinum"]):
            lines.append(f"It has no {lacking} energy on Pt(111), so that reference of orr_candidates is a prediction")
        if outliers := record["outliers"]:
            more = f" and {len(outliers) - MOST_NAMED:,} more" * (len(outliers) > MOST_NAMED)
            lines.append(f"Far from the rest, and worth a check: {', '.join(outliers[:MOST_NAMED])}{more}")
        return lines

    def _compared(self) -> list[str]:
        score, parent = self.training["validation"], self.training["parent"]
        if score is None:
            return ["Not validated: no energy on an alloy that is new to its parent could be held out"]
        lines = [f"On {score['alloys']:,} alloys, each held out in turn: {self._errors(score)}"]
        if parent["validation"]:
            lines.append(f"Its parent {parent['name']} on the same energies: {self._errors(parent['validation'])}")
            if parent["child"]["count"] < score["count"]:
                lines.append(f"  The parent lacks an adsorbate. {self.name} on those: {self._errors(parent['child'])}")
        if parent["method"] != self.training["method"]:
            lines.append(f"  The parent predicts {parent['method']}")
        if parent["may_have_seen"]:
            lines.append("  The parent does not list what it trained on, which may include these published energies")
        return lines
