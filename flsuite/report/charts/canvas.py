"""What a chart is made of. Sizes are in inches, but those of text, lines and markers in points."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from flsuite.report.charts.axis import Axis
from flsuite.report.wording import formatting

WIDTH = 4.8  # legible on a phone, and two fit side by side on a laptop
INK, MUTED, GRID = "#1b2430", "#566170", "#e3e7ec"
# Okabe and Ito's colours for lines, Paul Tol's muted ones for classes: both colour-blind safe.
LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#882255")
CLASS_COLOURS = (
    *("#332288", "#ddcc77", "#117733", "#88ccee", "#882255"),
    *("#44aa99", "#999933", "#aa4499", "#bbbbbb", "#cc6677"),
)
MOST_LINES = len(LINE_COLOURS)
MARKERS = "osD^vP"  # by matplotlib's names
DASHED, DOTTED = (3.7, 1.6), (1, 1.65)
FONT_SIZE, TITLE_SIZE, TICK_PAD = 9, 10, 5
CHARACTER = 0.075  # the width of one, at `FONT_SIZE`

Point: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Line:
    points: Sequence[Point]
    colour: str
    width: float  # 0 for markers alone
    dashes: tuple[float, ...] = ()  # lengths on and off, in widths
    marker: str = ""
    marker_size: float = 5
    marker_fill: str | None = None
    marker_step: int = 1  # counted back from the last point


@dataclass(frozen=True)
class Area:
    polygons: Sequence[Sequence[Point]]
    colour: str
    opacity: float = 1
    edge: str = "none"
    edge_width: float = 0


@dataclass(frozen=True)
class Text:
    """Centred on its place."""

    place: Point
    text: str
    colour: str = MUTED
    size: float = FONT_SIZE
    turned: bool = False


@dataclass(frozen=True)
class Legend:
    """Below the plot, filled column by column."""

    entries: Sequence[tuple[Line | Area, str]] = ()
    columns: int = 1
    height: float = 0

    @classmethod
    def of(
        cls, marks: Sequence[Line | Area], labels: Sequence[str], width: float = WIDTH
    ) -> "Legend":
        wrapped = [
            textwrap.fill(formatting.shorten(label, 101), round(54 * width / WIDTH))
            for label in labels
        ]
        columns = max(1, int(width / (0.65 + CHARACTER * max(map(len, wrapped)))))
        rows = math.ceil(len(wrapped) / columns)
        height = 0.1 + 0.2 * rows + 0.16 * sum(label.count("\n") for label in wrapped)
        return cls(list(zip(marks, wrapped, strict=True)), math.ceil(len(wrapped) / rows), height)


@dataclass(frozen=True)
class Chart:
    size: Point
    frame: tuple[float, float, float, float]  # of the plot: left, bottom, width and height
    x: Axis
    y: Axis
    marks: Sequence[Line | Area | Text]  # placed by the axes, from the back to the front
    title: str = ""
    captions: Sequence[Text] = ()  # placed in inches from the chart's lower left corner
    legend: Legend = field(default_factory=Legend)
    baseline: bool = True  # whether a line runs along the x axis


def titled(
    title: str,
    marks: Sequence[Line | Area],
    legend: Legend,
    *,
    x: Axis,
    y: Axis,
    x_name: str,
    height: float,
    left: float = 0.55,
    across: float = WIDTH,
) -> Chart:
    """A plot of that height, with a title above and the legend below."""
    bottom, width = 0.45 + legend.height, across - left - 0.2
    caption = Text((left + width / 2, bottom - 0.31), x_name)
    size, frame = (across, bottom + height + 0.35), (left, bottom, width, height)
    return Chart(size, frame, x, y, marks, title, [caption], legend)


def rectangle(left: float, right: float, bottom: float, top: float) -> list[Point]:
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def blend(colours: Sequence[str], share: float) -> str:
    """The colour that lies `share` of the way along a scale of evenly spaced colours."""
    place = share * (len(colours) - 1)
    index = min(int(place), len(colours) - 2)
    start, end = (bytes.fromhex(colour[1:]) for colour in colours[index : index + 2])
    mixed = (round(a + (place - index) * (b - a)) for a, b in zip(start, end, strict=True))
    return f"#{bytes(mixed).hex()}"
