"""One look for every figure, and its bytes in each format."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import matplotlib.style
import numpy as np
from ase.data.colors import jmol_colors
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.transforms import Bbox, ScaledTranslation

from storehouse.report.parts import Chart

INK, GREY, FAINT = "#1d2733", "#66727f", "#d9dee4"
# Okabe and Ito's colours, which survive colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY)
WIDE, NARROW = 9.6, 4.7  # inches: the page's width, and half of it
MANY = 60  # points, beyond which marks shrink and error bars would hide them
LONGEST, TITLE_WIDTH = 80, 46  # characters in any line of a figure's text, and in a line of a panel's title

_STYLE = {
    "text.parse_math": False,  # a $ in a model's name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "storehouse",
    "pdf.fonttype": 42,
    "savefig.dpi": 170,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(chart: Chart, formats: Sequence[str]) -> dict[str, bytes]:
    """The user's matplotlibrc has no say, and is back in force afterwards."""
    files = {}
    with matplotlib.style.context(["default", _STYLE]):
        figure = chart.draw()
        for text in figure.findobj(Text):
            text.set_text("\n".join(map(_tamed, text.get_text().split("\n"))))
        for axes in figure.axes:
            axes.set_title(wrapped(axes.get_title("left")))
        for kind in formats:
            with io.BytesIO() as file, warnings.catch_warnings():
                if kind == "svg":  # whose reader picks the fonts
                    warnings.filterwarnings("ignore", "Glyph .* missing")
                figure.savefig(file, format=kind, metadata=_UNDATED.get(kind))
                files[kind] = file.getvalue()
    return files


def wrapped(title: str) -> str:
    """Matplotlib's own wrapping would parse dollar signs as TeX, whatever the style says."""
    return textwrap.fill(title, TITLE_WIDTH)


def _tamed(line: str) -> str:
    """XML has no control characters, and a very long name would squeeze the plot to nothing."""
    line = "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in line)
    return line if len(line) <= LONGEST else line[: LONGEST - 1] + "…"


@cache
def element_colours(numbers: frozenset[int]) -> dict[int, str]:
    """Jmol's, except where two metals would look alike, as Pt and Ag do."""
    chosen: dict[int, str] = {}
    for number in sorted(numbers, reverse=True):
        own = to_hex(jmol_colors[min(number, len(jmol_colors) - 1)])
        taken = [to_rgb(colour) for colour in chosen.values()]
        distinct = (each for each in (own, *PALETTE) if all(math.dist(to_rgb(each), other) > 0.25 for other in taken))
        chosen[number] = own if number <= 10 else next(distinct, own)
    return chosen


def panel(title: str, xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = Figure((NARROW, 3.9))
    axes = figure.add_subplot(title=title, xlabel=xlabel, ylabel=ylabel)
    return figure, axes


def dots(axes: Axes, x: Any, y: Any, colour: str, hollow: Sequence[bool], crowd: int, **options: Any) -> None:
    """Smaller the larger the `crowd`."""
    size, alpha = (26, 0.95) if crowd <= MANY else (16, 0.85) if crowd <= 8 * MANY else (8, 0.6)
    faces = ["white" if each else colour for each in hollow]
    axes.scatter(x, y, size, facecolors=faces, edgecolors=colour, linewidths=size / 45 + 0.4, alpha=alpha, **options)


def key(axes: Axes, label: str, colour: str = GREY, marker: str = "o", hollow: bool = False) -> None:
    """An entry for the legend alone."""
    axes.plot([], [], marker, color=colour, markerfacecolor="white" if hollow else colour, markersize=5, label=label)


def name_points(axes: Axes, points: Sequence[tuple[float, float, str]]) -> None:
    """Label each point where there is room, the first ones first. Call it once the axes' limits are final."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.draw_without_rendering()
    frame, legend = axes.get_window_extent(), axes.get_legend()
    taken = [Bbox([at - 3, at + 3]) for at in (axes.transData.transform((x, y)) for x, y, _ in points)]
    taken += [legend.get_window_extent()] if legend else []
    marks = np.concatenate([axes.transData.transform(each.get_offsets()) for each in axes.collections])
    lines = [line.get_path().transformed(axes.transData) for line in axes.lines if len(line.get_path()) > 1]
    backing = {"boxstyle": "round,pad=0.1", "facecolor": "white", "edgecolor": "none", "alpha": 0.75}
    leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1}
    for x, y, name in points:
        options = []
        for right, up in ((7, 6), (-7, 6), (7, -6), (-7, -6)):
            place: dict[str, Any] = {"ha": "left" if right > 0 else "right", "va": "bottom" if up > 0 else "top"}
            offset = axes.transData + ScaledTranslation(right / 72, up / 72, figure.dpi_scale_trans)
            text = axes.text(x, y, name, transform=offset, size=8, in_layout=False, bbox=backing, **place)
            box = text.get_window_extent()
            text.set_visible(False)
            if frame.contains(*box.min) and frame.contains(*box.max) and not box.count_overlaps(taken):
                crossed = sum(path.intersects_bbox(box.padded(2), filled=False) for path in lines)
                options.append((box.padded(4).count_contains(marks) + crossed, text, box, (right, up)))
        if options:
            _, text, box, shift = min(options, key=lambda option: option[0])
            text.set_visible(True)
            axes.annotate("", (x, y), shift, textcoords="offset points", arrowprops=leader)
            taken.append(box.padded(1))
