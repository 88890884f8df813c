"""The classifier on DFT pairs that neither it nor its bridge trained on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import Result, mamun
from storehouse import Store
from storehouse.jobs.curation import load_pairs
from storehouse.jobs.train_classifier import fold_bridges, label, unseen_pairs
from storehouse.models import outliers
from storehouse.models.settings import ClassifierRecipe

DRAWS = 1000


def measured(probabilities: np.ndarray, samples: outliers.Samples, chosen: np.ndarray) -> dict[str, tuple[float, str]]:
    """Each measure, and its text with a 90% interval from resampling whole pairs."""

    def measures(rows: np.ndarray) -> dict[str, float]:
        found = outliers.measures(probabilities[rows], samples.take(rows), ClassifierRecipe.threshold)
        return {name: value for name, value in found.items() if name != "roc"}

    groups = [np.flatnonzero(chosen & (samples.pairs == pair)) for pair in np.unique(samples.pairs[chosen])]
    picks = np.random.default_rng(0).integers(len(groups), size=(DRAWS, len(groups)))
    draws = [measures(np.concatenate([groups[index] for index in pick])) for pick in picks]
    return {
        name: (value, "{:.2f} ({:.2f} to {:.2f})".format(value, *np.quantile([d[name] for d in draws], [0.05, 0.95])))
        for name, value in measures(np.flatnonzero(chosen)).items()
    }


def run(scratch: Path) -> Iterator[Result]:
    store, cpu = Store(scratch / "pairs.db", progress=False), "cpu"
    for part in ("adsorbates", "slabs"):
        store.ingest_pairs(*mamun(part), method="DFT")
    bridges, pairs = fold_bridges(store._database(), 4, None, 0, "cpu", False), load_pairs(store._database(), None)
    samples = label(bridges, [unseen_pairs(bridge, pairs) for bridge in bridges], 0, cpu)
    true, probabilities, _ = outliers.cross_validate(samples, ClassifierRecipe(), 0, cpu, lambda: None)

    untuned = true.pairs % 3 != 0  # the settings were chosen on the other third
    every, quiet = (measured(probabilities, true, rows) for rows in (untuned, untuned & (true.noise == 0)))
    f1, text = every["f1"]
    yield Result(f"F1 at noise 0, 0.5 and 1; {every['samples'][0]:,} samples", text, "≥ 0.74", f1 >= 0.74)
    yield Result("Their base rate", every["base_rate"][1])
    yield Result("Their ROC AUC", every["roc_auc"][1])
    yield Result(f"Without noise, {quiet['samples'][0]} structures: base rate", quiet["base_rate"][1])
    for name, what in (
        ("mean_probability", "Mean probability"),
        ("roc_auc", "ROC AUC"),
        ("f1", "F1"),
        ("flagged", "Share flagged"),
        ("recall", "Share of outliers flagged"),
    ):
        yield Result(what, quiet[name][1])
    for name, what, least in (
        ("recall_in_quarter", "Share of outliers in the least trusted quarter", 0.6),
        ("dmae_share_in_tenth", "Fall in mean DMAE when DFT replaces the least trusted tenth", 0.25),
    ):
        yield Result(what, quiet[name][1], f"≥ {least}", quiet[name][0] >= least)
