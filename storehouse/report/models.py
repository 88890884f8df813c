"""A section for each model that was trained, or that can be held against DFT."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

from storehouse.report import model_figures as figures
from storehouse.report.parts import Chart, Row, Section, grouped
from storehouse.report.reading import Tables
from storehouse.wording import counted

_PURPOSES = {
    "bridge": "Generates a relaxed structure from a start",
    "classifier": "Flags generated structures that are likely to be wrong",
    "sites": "Predicts adsorption energies from the alloy and the site",
}
_NOISE = {"noise_free": "without noise", "all_levels": "all noise levels"}


def model_sections(tables: Tables, asked_for: bool) -> Iterator[Section]:
    """Where models were `asked_for` by name, even one with nothing to plot has its section."""
    errors, points = grouped(tables["errors"], "model"), grouped(tables["parity"], "model", "dft_method")
    for model in tables["models"]:
        name, record = model["name"], json.loads(model["training"] or "null")
        if not (record or name in errors or asked_for):
            continue
        section = Section("models", f"The model “{name}”")
        section.facts = {"Kind": _PURPOSES.get(model["kind"]) or model["kind"], "Hash": model["key"][:12]}
        try:
            if record:
                _training(section, model, record)
        except (AttributeError, LookupError, TypeError, ValueError) as error:  # a model file can hold any record
            section.cautions.append(f"Its training record is incomplete ({type(error).__name__}: {error}).")
        for summary in errors.get(name, []):
            _parity(section, summary, points[name, summary["dft_method"]], is_trained=bool(record))
        if record and not record.get("validation"):
            section.cautions.append("Nothing was held out of its training, so its record has no validation error.")
        if record and name not in errors and model["kind"] == "sites":
            section.cautions.append("There is no parity plot, because the store has no DFT energies of its slabs.")
        yield section


def _training(section: Section, model: Row, record: Row) -> None:
    name, score = model["name"], record.get("validation")
    amount = (
        counted(record["alloys"], "alloys") if "alloys" in record else counted(record["pairs"]["training"], "pairs")
    )
    section.facts |= {"Trained on": amount, "Data": "; ".join(record.get("data") or ["the store's own"])}
    if parent := model["parent"] or (record.get("parent") or {}).get("name"):
        section.facts["Fine-tuned from"] = parent
    if history := record.get("history"):
        curves = [[float(point[key]) for point in history if key in point] for key in ("epoch", "loss", "dmae")]
        caption = "DMAE is the mean error of the distances between atoms." if curves[2] else "The mean loss per step."
        draw = partial(figures.learning_curve, curves[0], curves[1], curves[2], name)
        section.charts.append(Chart(f"learning {name}", "Learning curve", caption, draw))
    if score and model["kind"] == "classifier":
        _classifier(section, name, score)
    elif score and model["kind"] == "bridge":
        section.findings.append(
            f"On {score['pairs']:,} held-out {score['of']}, its distances are within {score['dmae']:.3f} Å of the "
            f"relaxed ones on average. The unchanged starts are within {score['start_dmae']:.3f} Å."
        )
        section.charts.append(_by_adsorbate(name, record, "dmae", "pairs", "DMAE (Å)"))
    elif score:
        section.findings.append(
            f"On {counted(score['alloys'], 'held-out alloys')}, its energies have an MAE of {score['mae']:.3f} "
            f"eV, and its 90% interval holds {score['within_interval']:.0%} of them."
        )
        section.charts.append(_by_adsorbate(name, record, "mae", "count", "MAE (eV)"))


def _by_adsorbate(name: str, record: Row, error: str, count: str, measure: str) -> Chart:
    own = {each: (float(s[error]), int(s[count])) for each, s in record["validation"]["by_adsorbate"].items()}
    inherited = (record.get("parent") or {}).get("validation") or {}
    before = {each: float(score[error]) for each, score in inherited.get("by_adsorbate", {}).items()}
    caption = "On data that it never trained on. The number of cases is in brackets."
    draw = partial(figures.errors_by_adsorbate, own, before, name, measure)
    return Chart(f"{error} {name}", f"{error.upper()} per adsorbate", caption, draw)


def _classifier(section: Section, name: str, scores: Row) -> None:
    quiet = scores["noise_free"]
    if quiet["roc_auc"] is not None:
        section.findings.append(
            f"In cross-validation on {quiet['samples']:,} generated structures, it flags {quiet['flagged']:.0%} and "
            f"catches {quiet['recall']:.0%} of the outliers. Its ROC AUC is {quiet['roc_auc']:.2f}."
        )
    curves = {
        f"{label}, AUC {scores[key]['roc_auc']:.2f}": np.array(scores[key]["roc"], dtype=float).reshape(-1, 2)
        for key, label in _NOISE.items()
        if scores[key].get("roc") and scores[key]["roc_auc"] is not None
    }
    if curves:
        caption = "Cross-validated: the share of outliers caught, against the share of good structures flagged."
        section.charts.append(Chart(f"roc {name}", "ROC curve", caption, partial(figures.roc, curves, name)))
    else:
        section.cautions.append("Its training record has no ROC curve.")


def _parity(section: Section, summary: Row, rows: list[Row], is_trained: bool) -> None:
    seen = " That includes any alloys that it trained on, so it can flatter the model." * is_trained
    section.findings.append(
        f"Against {counted(summary['count'], 'energies')} of {summary['dft_method']} in this store, "
        f"its MAE is {summary['mae']:.3f} eV.{seen}"
    )
    caption = f"Each slab and adsorbate that has a DFT energy in the store.{seen}"
    name = f"parity {summary['model']} {summary['dft_method']}"
    section.charts.append(
        Chart(name, "Parity against DFT", caption, partial(figures.parity, rows, summary, is_trained))
    )
