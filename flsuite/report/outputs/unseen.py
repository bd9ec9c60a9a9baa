"""The table and the plot of how a model does at a site that it never saw."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from flsuite.outcomes.quality import TOO_FEW
from flsuite.report.charts.forest import Mark
from flsuite.report.outputs import plots
from flsuite.report.outputs.blocks import Block, Columns, Heading, Plots, Table, Text
from flsuite.report.statistics.unseen import Unseen, UnseenSite
from flsuite.report.wording import epsilon_text, excerpts, formatting
from flsuite.report.wording.unseen import notes, sentence


def blocks(found: Sequence[Unseen]) -> Iterator[Block]:
    for unseen in found:
        yield Heading(epsilon_text.titled(unseen.arm), unseen.arm.colour)
        yield Text(sentence(unseen) or "", "plain")
        yield _table(unseen)
        if unseen.scored:
            yield Plots([("Score at a site that is left out", figure(unseen))])
    yield Text(" ".join(dict.fromkeys(note for unseen in found for note in notes(unseen))))


def _mean(own: UnseenSite) -> float | None:
    return own.score.mean if own.score else None


def _table(unseen: Unseen) -> Table:
    metric = unseen.arm.metric
    columns: Columns = {
        "Site": lambda own: formatting.shorten(own.site, 51),
        "Rows": lambda own: formatting.count(own.rows),
        f"{metric.head}, left out": lambda own: metric.number(_mean(own)) if own.score else TOO_FEW,
        "95% interval": lambda own: formatting.span(own.score, metric),
        "Taking part": lambda own: metric.number(own.seen),
        "Trivial model": lambda own: metric.number(own.trivial),
    }
    return Table.of_sites(unseen.sites, columns, _mean, "score")


def figure(unseen: Unseen) -> Figure:
    arm, scale, marks = unseen.arm, unseen.arm.metric.scale, []
    scored = [own for own in unseen.sites if own.score]
    for own in excerpts.extremes(scored, _mean, plots.MOST_SITES):
        marks.append(Mark.of(own.site, unseen.scored[own.site], scale, arm.colour, "left out"))
        marks += plots.beside(own.site, own.seen, arm.metric, "taking part")
    return plots.forest(marks, "At a site that is left out", arm.metric.head, arm.metric)
