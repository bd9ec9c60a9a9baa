"""What all plots share: colours, axes and legends.

Margins are set in inches: a layout engine would draw every figure twice.
"""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flsuite.experiments.report import text

WIDTH = 4.8  # inches: legible on a phone, and two fit side by side on a laptop
INK, MUTED, GRID = "#1b2430", "#566170", "#e3e7ec"
# Okabe and Ito's colours for lines, Paul Tol's muted ones for classes: both colour-blind safe.
LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#882255")
CLASS_COLOURS = (
    *("#332288", "#ddcc77", "#117733", "#88ccee", "#882255"),
    *("#44aa99", "#999933", "#aa4499", "#bbbbbb", "#cc6677"),
)
MOST_LINES = len(LINE_COLOURS)
MARKERS = "osD^vP"
CHARACTER = 0.075  # inches, at the size of the labels


def new_axes(height: float, *, left: float, legend: Sequence[str]) -> Axes:
    """Axes of that height in a new figure, with room for a title above and a legend below."""
    bottom = 0.45 + _legend_layout(legend)[2]
    total = bottom + height + 0.35
    box = (left / WIDTH, bottom / total, (WIDTH - left - 0.2) / WIDTH, height / total)
    return unframed(Figure((WIDTH, total)).add_axes(box))


def unframed(axes: Axes) -> Axes:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(MUTED)
    axes.tick_params(length=0, pad=5, labelsize=9, labelcolor=MUTED)
    axes.set_axisbelow(True)
    return axes


def figure_of(axes: Axes) -> Figure:
    figure = axes.figure
    assert isinstance(figure, Figure)
    return figure


def label_axes(axes: Axes, *, title: str, x: str) -> None:
    axes.set_title(title, loc="left", y=1, fontsize=10, fontweight="bold", color=INK)
    axes.set_xlabel(x, fontsize=9, color=MUTED)


def add_legend(axes: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    wrapped, columns, _ = _legend_layout(labels)
    blank = ["-"] * len(labels)  # matplotlib would drop a label that starts with an underscore
    legend = axes.figure.legend(
        handles, blank, loc="lower center", ncols=columns, frameon=False, fontsize=9
    )
    for entry, label in zip(legend.get_texts(), wrapped, strict=True):
        entry.set(text=label, color=INK, parse_math=False)


def _legend_layout(labels: Sequence[str]) -> tuple[list[str], int, float]:
    """The labels as wrapped, the number of columns, and the height in inches."""
    wrapped = [textwrap.fill(text.shorten(label, 101), 54) for label in labels]
    columns = max(1, int(WIDTH / (0.65 + CHARACTER * max(map(len, wrapped)))))
    rows = math.ceil(len(wrapped) / columns)
    columns = math.ceil(len(wrapped) / rows)
    return wrapped, columns, 0.1 + 0.2 * rows + 0.16 * sum(w.count("\n") for w in wrapped)
