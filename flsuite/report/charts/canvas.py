"""What all plots share. Margins are fixed, in inches: a layout engine would draw each twice."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter
from matplotlib.transforms import blended_transform_factory

from flsuite.report.palette import GRID, INK, MUTED
from flsuite.report.wording import formatting

WIDTH = 4.8  # legible on a phone, and two fit side by side on a laptop
CHARACTER = 0.069  # the usual width of one
MARKERS = "osD^vP"
Legend: TypeAlias = Sequence[tuple[Artist, str]]

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names come from users
    "text.usetex": False,
    "text.color": INK,
    "font.size": 9.5,
    "lines.linewidth": 1.7,
    "lines.markersize": 5,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
}
styled = matplotlib.rc_context(_STYLE)


def new_axes() -> Axes:
    axes = Figure().add_axes((0, 0, 1, 1))
    axes.tick_params(length=0, pad=5, labelcolor=MUTED, labelsize=9.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def logarithmic(axis: Axis, span: float) -> None:
    """Plain numbers on an axis whose ends differ by that factor."""
    steps = (1,) if span > 300 else (1, 3) if span > 30 else (1, 2, 5)
    linear = MaxNLocator(5, steps=[1, 2, 5, 10])
    axis.set_major_locator(LogLocator(subs=steps, numticks=7) if span > 5 else linear)
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def wrapped(name: str) -> list[str]:
    """The lines of a row's name. A setting stays on one with its value."""
    return textwrap.wrap(formatting.shorten(name, 81).replace(" = ", "\xa0=\xa0"), 30)


def name_rows(axes: Axes, names: dict[float, str]) -> float:
    """Write names down the left edge of the figure, and return the margin that they need."""
    edge, longest = blended_transform_factory(axes.figure.transFigure, axes.transData), 0
    for y, name in names.items():
        lines = wrapped(name)
        axes.text(0.005, y, "\n".join(lines), transform=edge, va="center", linespacing=1)
        longest = max([longest, *map(len, lines)])
    axes.set_yticks([])
    return 0.25 + CHARACTER * longest


def laid_out(
    axes: Axes,
    title: str,
    x_name: str,
    legend: Legend = (),
    *,
    height: float = 2.3,
    left: float = 0.5,
    right: float = 0.2,
    width: float = WIDTH,
    below: float = 0.5,
) -> Figure:
    """The figure around a plot of that height, with the title above and the legend below."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    bottom = below + (_add_legend(figure, legend, width) if legend else 0)
    whole = bottom + height + 0.33
    figure.set_size_inches(width, whole)
    axes.set_position((left / width, bottom / whole, 1 - (left + right) / width, height / whole))
    edge = (0.03 - left) / (width - left - right)
    axes.set_title(title, loc="left", x=edge, y=1, pad=10, fontsize=10.5, fontweight="bold")
    axes.set_xlabel(x_name)
    axes.xaxis.set_label_coords(0.5, (0.22 - below) / height)
    return figure


def _add_legend(figure: Figure, legend: Legend, width: float) -> float:
    """Returns its height."""
    labels = [textwrap.fill(formatting.shorten(label, 101), int(11 * width)) for _, label in legend]
    columns = max(1, int(width / (0.45 + CHARACTER * max(map(len, labels)))))
    rows = math.ceil(len(labels) / columns)
    added = figure.legend(
        [mark for mark, _ in legend],
        ["-"] * len(labels),  # matplotlib would drop a label that starts with an underscore
        loc="lower left",
        ncols=math.ceil(len(labels) / rows),
        frameon=False,
        borderaxespad=0,
        columnspacing=1.2,
        handlelength=1.6,
        handletextpad=0.5,
    )
    for text, label in zip(added.get_texts(), labels, strict=True):
        text.set_text(label)
    return 0.08 + 0.2 * rows + 0.16 * sum(label.count("\n") for label in labels)


def alike(figures: list[Figure]) -> list[Figure]:
    """Give plots of one kind the same scale and ranges, so that their arms can be compared."""
    plots = [figure.axes[0] for figure in figures]
    if len(plots) < 2:
        return figures
    if log := any(axes.get_yscale() == "log" for axes in plots):
        for axes in plots:
            axes.set_yscale("log")
    xs, ys = np.array([(axes.get_xlim(), axes.get_ylim()) for axes in plots]).swapaxes(0, 1)
    for axes in plots:
        axes.set(xlim=(xs.min(), xs.max()), ylim=(ys.min(), ys.max()))
        if log:
            logarithmic(axes.yaxis, ys.max() / ys.min())
    return figures


def save(figure: Figure, path: str | Path | BinaryIO, kind: str | None = None) -> None:
    """As `savefig`, but with TrueType fonts embedded: publishers refuse matplotlib's Type 3."""
    with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
        figure.savefig(path, format=kind)


@contextmanager
def for_page() -> Iterator[None]:
    """The browser sets the text, in its own fonts, and no `matplotlibrc` has a say."""
    settings: dict[Any, Any] = dict(matplotlib.rcParamsDefault)
    del settings["backend"]
    settings |= {"svg.fonttype": "none", "font.sans-serif": ["DejaVu Sans"]}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def svg(figure: Figure, salt: str) -> str:
    """An element for a page. The same figure and salt give the same bytes, and the same ids."""
    with matplotlib.rc_context({"svg.hashsalt": salt}), io.StringIO() as file:
        figure.savefig(file, format="svg", transparent=True)
        marks = file.getvalue().partition("</metadata>")[2]
    marks = re.sub(r'(?<=<g) id="[^"]*"|<style.*</style>|(?<=>)\n +(?=<)', "", marks)
    width, height = 72 * figure.get_size_inches()
    return f'<svg viewBox="0 0 {width:g} {height:g}" style="width:{width / 12:.1f}rem">{marks}'
