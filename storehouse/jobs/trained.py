"""How a training ends: its model is stored, and a report says what it learned."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from storehouse.jobs.catalogue import NamedModel
from storehouse.jobs.runner import Job
from storehouse.records import MOST_NAMED, Model
from storehouse.store import models
from storehouse.store.jobs import set_job_model
from storehouse.wording import counted

_CLASSIFIER_MEASURES = {"recall": "recall", "f1": "F1", "roc_auc": "ROC AUC"}


def add_trained(
    connection: Connection, job: Job, run: str, model: Model, name: str, parent: NamedModel | None = None
) -> models.StoredModel:
    """Store the model that `run` made, after its parent, in place of the run's checkpoint."""
    parent_id = models.add_model(connection, parent.model, parent.name, job.id).id if parent else None
    stored = models.add_model(connection, model, name, job.id, parent_id)
    models.drop_checkpoint(connection, run)
    set_job_model(connection, job.id, stored.key)
    return stored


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
        lines = [f"{done} {self.name} on {counted(pairs, 'pairs')} for {counted(epochs, 'epochs')}"]
        if len(record["methods"]) > 1:
            lines.append("By method: " + "; ".join(f"{count:,} of {name}" for name, count in record["methods"].items()))
        if rehearsed := record["pairs"]["rehearsed"]:
            lines.append(f"It also rehearsed {counted(rehearsed, 'unflagged structures')} that its parent generated")
        lines += [f"Left out: {count:,} ({reason})" for reason, count in record["left_out"].items()]
        if self.same_as:
            lines.append(f"It is the same model as {self.same_as}, which is the name that the views show")
        if score is None:
            return "\n".join([*lines, "Not validated: no pair that is new to it was held out"])
        lines.append(
            f"Validation DMAE on {counted(score['pairs'], score['of'])}: {score['dmae']:.4f} Å "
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
        lines = [f"{done} {self.name} on {counted(record['alloys'], 'alloys')} of {record['data'][0]}"]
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
        lines.append(f"On {counted(score['alloys'], 'alloys that were held out')}:")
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
        lines = [f"On {counted(score['alloys'], 'alloys')}, each held out in turn: {self._errors(score)}"]
        if parent["validation"]:
            lines.append(f"Its parent {parent['name']} on the same energies: {self._errors(parent['validation'])}")
            if parent["child"]["count"] < score["count"]:
                lines.append(f"  The parent lacks an adsorbate. {self.name} on those: {self._errors(parent['child'])}")
        if parent["method"] != self.training["method"]:
            lines.append(f"  The parent predicts {parent['method']}")
        if parent["may_have_seen"]:
            lines.append("  The parent does not list what it trained on, which may include these published energies")
        return lines


@dataclass(frozen=True)
class ClassifierReport:
    name: str
    training: dict[str, Any]
    is_new: bool

    def __str__(self) -> str:
        record = self.training
        done = "Trained" if self.is_new else "Already trained:"
        lines = [f"{done} {self.name} on {record['pairs']['training']:,} pairs, cross-validated by pair"]
        lines.append(f"  Judged against: {'; '.join(record['data'])}")
        for title, key in (("At noise 0, 0.5 and 1", "all_levels"), ("Without noise", "noise_free")):
            score = record["validation"][key]
            parts = [
                f"{score['base_rate']:.0%} of {score['samples']:,} are outliers",
                f"{score['flagged']:.0%} flagged",
            ]
            parts += [
                f"{label} {score[name]:.2f}" for name, label in _CLASSIFIER_MEASURES.items() if score[name] is not None
            ]
            lines.append(f"  {title}: {', '.join(parts)}")
        return "\n".join(lines)
