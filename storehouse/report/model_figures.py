"""Figures of how a model learned, and of how far it can be trusted."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from storehouse.report import style
from storehouse.report.parts import Row, formula, grouped, number
from storehouse.report.style import BLUE, FAINT, GREY, INK, ORANGE, PALETTE


def learning_curve(epochs: Sequence[float], losses: Sequence[float], errors: Sequence[float], model: str) -> Figure:
    """`errors` is empty where nothing was held out."""
    figure = Figure((style.NARROW, 3.9))
    curves = [("Training loss", losses, BLUE), ("Validation DMAE (Å)", errors, ORANGE)][: 1 + bool(errors)]
    panels = figure.subplots(len(curves), sharex=True, squeeze=False)[:, 0]
    for axes, (label, values, colour) in zip(panels, curves, strict=True):
        axes.plot(epochs, values, "o-", color=colour, markersize=3)
        axes.set(ylabel=label, ylim=(0, 1.1 * max(values) or 1))
        axes.grid()
    panels[0].set_title(f"Training of “{model}”")
    panels[-1].set_xlabel("Epoch")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def errors_by_adsorbate(
    own: Mapping[str, tuple[float, int]], parent: Mapping[str, float], model: str, measure: str
) -> Figure:
    """`own` has each adsorbate's error and count; `parent` is before fine-tuning."""
    figure, axes = style.panel(f"Held-out error of “{model}”", measure, "")
    names = sorted(own, key=lambda name: own[name][0])
    places, thickness = np.arange(len(names)), 0.38 if parent else 0.7
    bars = axes.barh(places - 0.2 * bool(parent), [own[name][0] for name in names], thickness, label="fine-tuned")
    axes.bar_label(bars, fmt="%.3f", padding=3, size=7.5)
    if parent:
        before = [parent.get(name, np.nan) for name in names]
        axes.barh(places + 0.2, before, thickness, color=FAINT, label="before")
        figure.legend(loc="outside lower center", ncols=2)
    axes.set_yticks(places, [f"{formula(name)} ({own[name][1]:,})" for name in names])
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.14)
    axes.invert_yaxis()
    return figure


def parity(rows: Sequence[Row], summary: Row, is_trained: bool) -> Figure:
    """`summary` is the row of the view `model_errors` for all of them."""
    title = f"Adsorption energies under “{summary['model']}”"
    figure, axes = style.panel(title, f"{summary['dft_method']} (eV)", "Predicted (eV)")
    for index, (adsorbate, own) in enumerate(grouped(rows, "adsorbate").items()):
        colour, marker = PALETTE[index % len(PALETTE)], "os^D"[index // len(PALETTE) % 4]
        x, y, hollow = ([row[name] for row in own] for name in ("dft_energy", "energy", "extrapolated"))
        style.dots(axes, x, y, colour, hollow, len(rows), marker=marker)
        style.key(axes, formula(adsorbate), colour, marker)
    if any(row["extrapolated"] for row in rows):
        style.key(axes, "extrapolated", hollow=True)
    limits = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.plot(limits, limits, color=INK, linewidth=0.8)
    axes.set(xlim=limits, ylim=limits)
    text = f"MAE {summary['mae']:.3f} eV\nbias {number(summary['bias'], 3)} eV\n{summary['count']:,} energies"
    text += ",\nperhaps trained on" * is_trained
    axes.text(0.04, 0.96, text, transform=axes.transAxes, va="top", linespacing=1.4)
    axes.legend(loc="lower right", ncols=2, handletextpad=0, columnspacing=0.6)
    return figure


def roc(curves: Mapping[str, np.ndarray], model: str) -> Figure:
    """By its label, each curve's false and true positive rates (points, 2)."""
    figure, axes = style.panel(f"Outliers found by “{model}”", "False positive rate", "True positive rate")
    for label, points in curves.items():
        axes.plot(*points.T, label=label, clip_on=False)
    axes.plot((0, 1), (0, 1), "--", color=GREY, linewidth=0.8, label="chance")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.grid()
    axes.legend(loc="lower right")
    return figure
