"""Figures of a cluster search. `unit` is that of the system's energies."""

from collections.abc import Sequence

import numpy as np
from ase.data import chemical_symbols
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize, PowerNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from scipy.spatial.distance import pdist, squareform
from scipy.spatial.transform import Rotation

from storehouse.geometry.structures import Structure
from storehouse.report import style
from storehouse.report.descriptors import project, typical_bond
from storehouse.report.parts import Row, number
from storehouse.report.style import BLUE, FAINT, GREEN, GREY, INK, NARROW, ORANGE, PALETTE, PURPLE, RED, WIDE

BONDED = 1.25  # typical bonds
MOST_COLUMNS = 120  # of generations
_OUTCOME_COLOURS = {"new": BLUE, "rediscovered": FAINT, "flagged": RED}
_FATE_COLOURS = {"survived": BLUE, "merged": ORANGE, "changed": GREEN, "found by both": PURPLE, "single point": GREY}
_CIRCLE = np.column_stack([f(np.linspace(0, 2 * np.pi, 28, endpoint=False)) for f in (np.cos, np.sin)])


def progress(evolutions: Sequence[Row], finds: dict[int, list[Row]], title: str, unit: str) -> Figure:
    figure, axes = style.panel(title, "Force calls", f"Energy ({unit})")
    is_crowded = len(evolutions) > len(PALETTE)
    every = np.array([find["energy"] for evolution in evolutions for find in finds[evolution["evolution_id"]]])
    for index, evolution in enumerate(evolutions):
        own, colour = finds[evolution["evolution_id"]], BLUE if is_crowded else PALETTE[index]
        calls, energies = [find["calls"] for find in own], [find["energy"] for find in own]
        label = f"evolution {evolution['evolution_id']}, seed {evolution['seed']}"
        line = [*calls, evolution["force_calls"]], np.minimum.accumulate([*energies, np.inf])
        axes.step(*line, where="post", color=colour, alpha=0.4 if is_crowded else 1, label=label, zorder=3)
        axes.scatter(calls, energies, 8, colour, alpha=0.35, linewidths=0, rasterized=len(every) > 2000)
    if len(every) > 20:
        firsts = [finds[evolution["evolution_id"]][0]["energy"] for evolution in evolutions]
        span = max(np.quantile(every, 0.9), *firsts) - every.min()
        axes.set_ylim(every.min() - 0.06 * span, every.min() + 1.06 * span)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    low, high = axes.get_xlim()
    axes.xaxis.set_minor_formatter("{x:,.0f}" if high < 10 * low else "")
    axes.grid()
    if not is_crowded:
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def connectivity(rows: Sequence[Row], atoms: int, title: str) -> Figure:
    """`rows` count individuals by generation, size of the largest piece and outcome."""
    generations, sizes, counts = (
        np.array([row[k] for row in rows]) for k in ("generation", "connected_atoms", "count")
    )
    width = generations.max() // MOST_COLUMNS + 1
    columns, edges = generations // width, np.arange(generations.max() // width + 2) * width - 0.5
    smallest = max(1, min(sizes.min(), atoms - 4))
    grid = np.zeros((atoms - smallest + 1, len(edges) - 1))
    np.add.at(grid, (np.maximum(sizes - smallest, 0), columns), counts)
    totals = np.maximum(grid.sum(axis=0), 1)

    figure = Figure((NARROW, 3.9))
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    shares, heights = np.ma.masked_equal(100 * grid / totals, 0), np.arange(smallest, atoms + 2) - 0.5
    mesh = upper.pcolormesh(edges, heights, shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100), rasterized=True)
    figure.colorbar(mesh, ax=upper, label="% of the generation", ticks=[0, 10, 50, 100], aspect=14)
    upper.set(title=title, ylabel="Atoms in the largest piece")
    upper.yaxis.set_major_locator(MaxNLocator(5, integer=True))

    outcomes = np.array([row["outcome"] if row["outcome"] in _OUTCOME_COLOURS else "flagged" for row in rows])
    below = np.zeros(len(totals))
    for outcome, colour in _OUTCOME_COLOURS.items():
        above = below + 100 * np.bincount(columns, counts * (outcomes == outcome), len(totals)) / totals
        lower.stairs(above, edges, baseline=below, fill=True, color=colour, label=outcome)
        below = above
    lower.set(xlabel="Generation", ylabel="Outcome (%)", ylim=(0, 100))
    lower.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    lower.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, handlelength=1)
    return figure


def landscape(rows: Sequence[Row], clusters: Sequence[Structure], projection: str, title: str, unit: str) -> Figure:
    names = [f"UMAP {axis}" if projection == "umap" else f"Principal component {axis}" for axis in (1, 2)]
    figure, axes = style.panel(title, *names)
    points, above = project(clusters, projection), np.array([row["above_lowest"] for row in rows])
    top = float(np.quantile(above, 0.9)) or 1.0  # a few very high minima would take all the colours
    (xs, ys), size = points.T, 26 if len(rows) <= 2 * style.MANY else 9
    drawn = axes.scatter(xs[::-1], ys[::-1], size, above[::-1], cmap="viridis", norm=Normalize(0, top), linewidths=0)
    axes.scatter(xs[:3], ys[:3], 70, facecolors="none", edgecolors=RED, linewidths=1.2)
    extend = "max" if above.max() > top else "neither"
    figure.colorbar(drawn, label=f"Above the lowest ({unit})", extend=extend, aspect=28)
    axes.set(xticks=[], yticks=[])
    axes.margins(0.1)
    style.name_points(axes, [(x, y, f"rank {row['rank']}") for row, (x, y) in zip(rows[:3], points, strict=False)])
    return figure


def gallery(rows: Sequence[Row], clusters: Sequence[Structure], title: str, unit: str) -> Figure:
    across = 6 if len(rows) > 3 else 3
    down = -(-len(rows) // across)
    figure = Figure((WIDE if across > 3 else NARROW, 1.9 * down + 0.3))
    figure.suptitle(title, x=0.01, ha="left", size=10)
    colours = style.element_colours(frozenset(clusters[0].numbers.tolist()))
    posed = [_posed(cluster.positions) for cluster in clusters]
    reach = max(np.abs(points[:, :2]).max() for points in posed) + 0.4
    for place, (row, cluster, points) in enumerate(zip(rows, clusters, posed, strict=True), start=1):
        axes = figure.add_subplot(down, across, place, xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        _balls_and_sticks(axes, np.array([to_rgb(colours[element]) for element in cluster.numbers]), points)
        energy = number(row["energy"], 3) if row["rank"] == 1 else f"+{row['above_lowest']:.3f}"
        kind = row["shape"] if row["relaxed"] else "single point"
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_xlabel(f"{row['rank']}.  {energy} {unit}\nminimum {row['minimum_id']}, {kind}", size=7.5, labelpad=0)
    if len(colours) > 1:
        for element, colour in colours.items():
            style.key(axes, chemical_symbols[element], colour)
        figure.legend(loc="upper right", ncols=len(colours), handletextpad=0, borderaxespad=0.1, markerscale=1.6)
    return figure


def _posed(positions: np.ndarray) -> np.ndarray:
    """In bonds, with its broadest side to the viewer, and tilted so that atoms do not hide those behind."""
    centred = positions - positions.mean(axis=0)
    principal = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    principal[:, 2] *= np.linalg.det(principal)  # a mirror image would be another isomer
    return Rotation.from_euler("xy", (14, 10), degrees=True).apply(centred @ principal) / typical_bond(positions)


def _balls_and_sticks(axes: Axes, colours: np.ndarray, points: np.ndarray) -> None:
    """Painted from the back, where colours fade, as one collection: an artist for each bond would take seconds."""
    depth, radius = points[:, 2], 0.27
    fade = 0.6 * (depth.max() - depth) / max(np.ptp(depth), 2.0)
    shapes = []
    for (x, y, z), colour, haze in zip(points, colours, fade, strict=True):
        for shift, size, shade in ((0, 1, 0.45 * colour), (0, 0.93, 0.85 * colour), (0.15, 0.68, colour)):
            shapes.append((z, (x, y) + radius * (size * _CIRCLE + (-shift, shift)), shade + haze * (1 - shade)))
    for i, j in np.argwhere(np.triu(squareform(pdist(points)) < BONDED, 1)):
        along = (points[j] - points[i]) / np.linalg.norm(points[j] - points[i])
        first, last = (points[i] + radius * along)[:2], (points[j] - radius * along)[:2]
        side = 0.035 * np.array([-along[1], along[0]]) / max(np.hypot(*along[:2]), 1e-6)
        corners = np.array([first + side, last + side, last - side, first - side])
        shapes.append(((depth[i] + depth[j]) / 2 - 0.01, corners, np.full(3, 0.45 + 0.4 * (fade[i] + fade[j]))))
    _, outlines, faces = zip(*sorted(shapes, key=lambda shape: shape[0]), strict=True)
    axes.add_collection(PolyCollection(outlines, facecolors=faces, linewidths=0, rasterized=len(points) > 20))


def rank_changes(moves: Sequence[tuple[Row, Row, str]], system: str) -> Figure:
    """Each move is a minimum's row under the old model, the row where it ended under the new one, and its fate."""
    figure, axes = style.panel(f"Ranks of {system}", "", "")
    heights = []
    for side, ends in enumerate(([old for old, _, _ in moves], [new for _, new, _ in moves])):
        rows = sorted({row["rank"]: row for row in ends}.items())
        heights.append({rank: place / max(len(rows) - 1, 1) for place, (rank, _) in enumerate(rows)})
        for rank, row in rows:
            face, y = INK if row["relaxed"] else "white", heights[side][rank]
            axes.plot(side, y, "o", color=INK, markerfacecolor=face, markersize=4, zorder=3)
            label = f"{rank}  (minimum {row['minimum_id']})" if side else f"(minimum {row['minimum_id']})  {rank}"
            axes.text(1.05 if side else -0.05, y, label, ha="left" if side else "right", va="center", size=7.5)
        name = ends[0]["model"]
        axes.text(side, -0.07, name if len(name) < 20 else name[:18] + "…", ha="center", weight="bold")
    for old, new, fate in moves:
        axes.plot((0, 1), (heights[0][old["rank"]], heights[1][new["rank"]]), color=_FATE_COLOURS[fate], linewidth=1.2)
    for fate in (fate for fate in _FATE_COLOURS if any(move[2] == fate for move in moves)):
        style.key(axes, fate, _FATE_COLOURS[fate], "-")
    figure.legend(loc="outside lower center", ncols=5, handlelength=1, columnspacing=0.8, handletextpad=0.4)
    axes.set(xlim=(-0.85, 1.85), ylim=(1.04, -0.13))
    axes.set_axis_off()
    return figure
