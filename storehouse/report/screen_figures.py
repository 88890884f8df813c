"""Figures of a screen. Each takes rows of one model, best first, and their `label`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from storehouse.report import style
from storehouse.report.parts import Row, formula, grouped, number
from storehouse.report.style import BLUE, FAINT, GREEN, GREY, INK, MANY, ORANGE, PALETTE, PURPLE, WIDE
from storehouse.surfaces.bulks import Alloy

# The limiting potential of sql/orr_candidates.sql at d_oh = 0, along the volcano's left and right legs.
PLATINUM, RIGHT_LEG = 0.80, 0.92
LEADERS = 15
_STEP_COLOURS = {"OH* -> H2O": BLUE, "O2 -> OOH*": ORANGE, "O* -> OH*": GREEN, "OOH* -> O*": PURPLE}


def step_name(step: str) -> str:
    return formula(step).replace("->", "→")


def volcano(rows: Sequence[Row], model: str) -> Figure:
    figure = Figure((WIDE, 4.3))
    axes, side = figure.subplots(1, 2, width_ratios=(5, 3))
    axes.set(title=f"Oxygen reduction under “{model}”", ylabel="Limiting potential (V)")
    axes.set_xlabel("OH binding against Pt(111) (eV); stronger to the left")
    x, y = (np.array([row[name] for row in rows]) for name in ("d_oh", "limiting_potential"))
    span = np.array([min(x.min(), -0.3) - 0.1, (RIGHT_LEG - PLATINUM) / 2, max(x.max(), 0.4) + 0.1])
    axes.plot(span, np.minimum(PLATINUM + span, RIGHT_LEG - span), color=GREY, linewidth=1, zorder=1)
    if len(rows) <= MANY:
        spreads = [row["uncertainty"] or 0 for row in rows]
        axes.errorbar(x, y, spreads, fmt="none", ecolor=FAINT, elinewidth=1, zorder=0)
    for step, limited in grouped(rows, "limiting_step").items():
        xs, ys, hollow = ([row[name] for row in limited] for name in ("d_oh", "limiting_potential", "extrapolated"))
        style.dots(axes, xs, ys, _STEP_COLOURS[step], hollow, len(rows), zorder=2)
        style.key(axes, step_name(step), _STEP_COLOURS[step])
    if any(row["extrapolated"] for row in rows):
        style.key(axes, "extrapolated", hollow=True)
    axes.plot(0, PLATINUM, "*", color=INK, markersize=11, markeredgecolor="white", markeredgewidth=0.5, zorder=4)
    axes.legend(title="Limiting step", title_fontsize=8, alignment="left", loc="upper left")
    axes.margins(x=0.02, y=0.08)

    leaders = rows[:LEADERS]
    _ranking(side, leaders, "limiting_potential", [_STEP_COLOURS[row["limiting_step"]] for row in leaders])
    side.set(
        title=f"The best {LEADERS} of {len(rows):,}" if len(rows) > LEADERS else "Ranking",
        xlabel="Limiting potential (V); dashed: Pt(111)",
    )
    side.axvline(PLATINUM, color=INK, linewidth=0.8, linestyle="--", zorder=1)
    named = [(row["d_oh"], row["limiting_potential"], row["label"]) for row in _landmarks(rows)]
    style.name_points(axes, [(0, PLATINUM, "Pt(111)"), *(point for point in named if point[0] != 0)])
    return figure


def _landmarks(rows: Sequence[Row]) -> list[Row]:
    """Pure metals, by which a reader finds their way; in a small screen, the rest too."""
    metals = [row for row in rows if row["alloy"] in atomic_numbers]
    return metals[:40] + [row for row in rows if len(rows) <= 30 and row["alloy"] not in atomic_numbers]


def _ranking(axes: Axes, rows: Sequence[Row], value: str, colours: Sequence[str]) -> None:
    for place, (row, colour) in enumerate(zip(rows, colours, strict=True)):
        face = "white" if row["extrapolated"] else colour
        axes.errorbar(row[value], place, xerr=row["uncertainty"], fmt="o", color=colour, mfc=face, ms=5, elinewidth=1)
    axes.set_yticks(range(len(rows)), [row["label"] for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y")


def hydrogen_ranking(rows: Sequence[Row], model: str) -> Figure:
    figure, axes = style.panel(f"Hydrogen evolution under “{model}”", "Free energy of H (eV); zero is best", "")
    _ranking(axes, rows[:LEADERS], "free_energy", [BLUE] * len(rows[:LEADERS]))
    axes.axvline(0, color=INK, linewidth=0.8, linestyle="--", zorder=1)
    return figure


def scaling(rows: Sequence[Row], lines: Sequence[Row], model: str) -> Figure:
    """`rows` pair each slab's `e_oh` and `e_o`; `lines` are of the view `oh_scaling`."""
    figure, axes = style.panel(f"O against OH under “{model}”", "OH adsorption energy (eV)", "O adsorption energy (eV)")
    by_facet = grouped(rows, "facet")
    for index, line in enumerate(lines):
        colour, own = PALETTE[index % len(PALETTE)], by_facet[line["facet"]]
        x, y, u_x, u_y = (np.array([row[name] or 0 for row in own]) for name in ("e_oh", "e_o", "u_oh", "u_o"))
        if len(rows) <= MANY:
            axes.errorbar(x, y, u_y, u_x, fmt="none", ecolor=FAINT, elinewidth=1, zorder=0)
        style.dots(axes, x, y, colour, [row["extrapolated"] for row in own], len(rows))
        label = f"({line['facet']})" if line["facet"] else "other faces"
        if len(own) > 2 and np.ptp(x) > 0:
            ends = np.array([x.min(), x.max()])
            axes.plot(ends, line["slope"] * ends + line["intercept"], color=INK if len(lines) == 1 else colour, lw=1)
            label += f": slope {number(line['slope'])}, intercept {number(line['intercept'])} eV"
            label += f", R² {line['r_squared']:.2f}"
        if index < len(PALETTE):
            style.key(axes, label, colour)
    if any(row["extrapolated"] for row in rows):
        style.key(axes, "extrapolated", hollow=True)
    axes.legend(loc="upper left", handletextpad=0.1, borderaxespad=0.1)
    axes.margins(0.08, 0.14)
    style.name_points(axes, [(row["e_oh"], row["e_o"], row["label"]) for row in _landmarks(rows)])
    return figure


class Scale(NamedTuple):
    """How a heat map shows a column."""

    column: str
    label: str
    colours: str
    floor: float | None = None  # values below it all look alike
    reach: float | None = None  # for colours that diverge from zero


def heat_map(cells: dict[Alloy, Row], scale: Scale, title: str) -> Figure:
    elements = sorted({element for alloy in cells for element in alloy.elements}, key=atomic_numbers.__getitem__)
    places, count = {element: place for place, element in enumerate(elements)}, len(elements)
    kinds = [kind for kind in ("L12", "L10") if any(alloy.prototype == kind for alloy in cells)]
    values = [row[scale.column] for row in cells.values()]
    low, high = (-scale.reach, scale.reach) if scale.reach else (min(values), max(values))
    if scale.floor is not None and low < scale.floor < high:
        low = scale.floor
    norm, colours = Normalize(low, high), colormaps[scale.colours].with_extremes(bad="#f1f3f5")

    is_small = count <= 5
    figure = Figure((style.NARROW, 3.9) if is_small else (WIDE, 4.9), layout="compressed")
    figure.suptitle(style.wrapped(title) if is_small else title, x=0.02, ha="left", size=10)
    has_numbers = count <= 8
    if any(row["extrapolated"] for row in cells.values()):
        figure.supxlabel(f"{'*' if has_numbers else 'Dots:'} extrapolated", x=0.98, ha="right", size=8)
    panels = figure.subplots(1, len(kinds), squeeze=False)[0]
    for axes, kind in zip(panels, kinds, strict=True):
        grid, doubtful = np.full((count, count), np.nan), np.zeros((count, count), dtype=bool)
        for alloy, row in cells.items():
            a, b = places[alloy.elements[0]], places[alloy.elements[-1]]
            if alloy.prototype in (kind, "A1"):
                for cell in [(a, b), (b, a)] if kind == "L10" else [(a, b)]:
                    grid[cell], doubtful[cell] = row[scale.column], row["extrapolated"]
        mesh = axes.imshow(grid, colours, norm, interpolation="none")
        if has_numbers:
            for (a, b), value in np.ndenumerate(grid):
                if np.isfinite(value):
                    ink = "white" if np.dot(colours(norm(value))[:3], (0.3, 0.59, 0.11)) < 0.5 else INK
                    text = number(value) + "*" * bool(doubtful[a, b])
                    axes.text(b, a, text, ha="center", va="center", color=ink, size=7 if is_small else 8)
        else:
            axes.scatter(*np.nonzero(doubtful)[::-1], 80 / count, "white", edgecolors=INK, linewidths=0.15)
        size = 9 if count <= 14 else 6
        axes.set_xticks(range(count), elements, size=size, rotation=90 * (count > 14))
        axes.set_yticks(range(count), elements, size=size)
        axes.set(title="A₃B" if kind == "L12" else "AB", xlabel="B", ylabel="A")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    extend = ("neither", "min", "max", "both")[(min(values) < low) + 2 * (max(values) > high)]
    where = "bottom" if is_small else "right"
    figure.colorbar(mesh, ax=panels, label=scale.label, extend=extend, location=where, shrink=0.75, aspect=28)
    return figure
