"""An app's metrics by round and by traffic."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from flsuite.report.apps.study import Arm, Study
from flsuite.report.charts.canvas import MARKERS, laid_out, logarithmic, new_axes, styled
from flsuite.report.charts.rounds import mean_in_band
from flsuite.report.palette import LINES
from flsuite.report.wording.formatting import shorten
from flsuite.store.app_runs import Key

MOST_METRICS, MOST_ARMS = 12, 3 * len(LINES)  # that are drawn
_WHERE = {"evaluate": "at the nodes", "server": "at the server", "train": "in training"}


def figures(study: Study) -> Iterator[tuple[str, Figure]]:
    """Each after its description. A plot has as many arms as there are colours."""
    for place, (column, key) in enumerate(list(study.metrics.items())[:MOST_METRICS]):
        for first in range(0, MOST_ARMS, len(LINES)):
            if arms := [arm for arm in study.arms[first : first + len(LINES)] if arm.finals(key)]:
                yield f"{column} by round", _curves(arms, key, by_traffic=False)
                if not place:
                    yield f"{column} by traffic", _curves(arms, key, by_traffic=True)


@styled
def _curves(arms: Sequence[Arm], key: Key, *, by_traffic: bool) -> Figure:
    """The mean over seeds, in a band that holds the middle half of them."""
    axes, legend = new_axes(), []
    for arm, marker in zip(arms, cycle(MARKERS)):
        points = defaultdict[int, list[tuple[float, float]]](list)
        for run in (own.measured for own in arm.complete):
            sent = {own.round: own.sent_bytes for own in run.rounds}
            for number, value in run.curve(key).items():
                shown = value if math.isfinite(value) else math.nan  # which leaves a gap
                points[number].append((sent[number] if by_traffic else number, shown))
        by_round = (zip(*points[number], strict=True) for number in sorted(points))
        curve = [(fmean(xs), values) for xs, values in by_round]
        legend.append((mean_in_band(axes, curve, arm.colour, marker), arm.title))
    low, high = axes.dataLim.intervaly
    if 0 < 20 * low < high and high > 1:
        axes.set_yscale("log")
        logarithmic(axes.yaxis, high / low)
    if by_traffic:
        axes.xaxis.set_major_formatter(EngFormatter("B"))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True))
    axes.yaxis.grid(visible=True)
    title = f"{shorten(key[1], 35)}, {_WHERE[key[0]]}"
    return laid_out(axes, title, "Sent by all nodes" if by_traffic else "Round", legend, left=0.6)
