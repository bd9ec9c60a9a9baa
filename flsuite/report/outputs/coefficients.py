"""What a linear model has learned: its odds ratios, or else its coefficients."""

from collections.abc import Iterator

import numpy as np

from flsuite.report.analyses import plots, regression
from flsuite.report.outputs.blocks import Block, Cell, Heading, Plots, Table, Text
from flsuite.report.palette import paler
from flsuite.report.statistics.arms import Arm
from flsuite.report.wording import excerpts

_MOST_COLUMNS, _MOST_FITS = 12, 3


def odds_ratios(arms: list[Arm]) -> Iterator[Block]:
    """Of each federated arm's first seed, or else of the first run that has a fit.

    Seeds share rows, so none are averaged.
    """
    fitted = [(arm, fit) for arm in arms if (fit := arm.runs[0].fit)]
    fitted = [pair for pair in fitted if pair[0].mode == "federated"] or fitted[:1]
    drawn = [(fit, arm.colour, arm.title * (len(fitted) > 1)) for arm, fit in fitted[:_MOST_FITS]]
    if plot := plots.of_terms(drawn):
        yield Plots([("Odds ratios", plot)])
    for arm, fit in fitted:
        run = arm.runs[0]
        place = f", at {run.settings['site']}" if run.settings["site"] else ""
        yield Heading(arm.title + place, arm.colour)
        rows = "rows" if fit.rounds else f"training rows of seed {run.settings['seed']}"
        yield Text(
            f"Odds of “{fit.positive}”, which {fit.events:,} of {fit.rows:,} {rows} have. "
            f"{'Converged' if fit.converged else 'Stopped without converging'} at a deviance of "
            f"{fit.deviance:,.2f}. {' '.join(fit.notes)}"
        )
        note = f"`runs/{run.run}/coefficients.csv` has the intercept and the standard errors."
        yield regression.estimates(fit).noted(note)


def coefficients(arm: Arm) -> Iterator[Block]:
    """The largest of the final model's, as means over the arm's runs, shaded by their size."""
    columns, classes = arm.data.columns, arm.data.classes or [arm.settings.get("data.label") or ""]
    alike = (run.rounds[-1] for run in arm.runs if run.data and run.data.columns == columns)
    found = [last.coefficients for last in alike if last.coefficients]
    if not (columns and found):
        return
    means = np.mean(found, axis=0)[:, :-1]  # (classes, columns), without the intercept
    if arm.positive is not None:  # only the difference between two classes' logits counts
        k = classes.index(arm.positive)
        means, classes = means[[k]] - means[[1 - k]], [arm.positive]
    kept = excerpts.largest(abs(means).max(axis=1), excerpts.MOST_CLASSES)
    shown = np.argsort(-abs(means[kept]).max(axis=0), kind="stable")[:_MOST_COLUMNS]
    largest = abs(means).max() or 1
    rows = [[columns[c], *(_shaded(means[k, c], largest) for k in kept)] for c in shown]
    note = f"The change in {arm.words.margin} when a column rises by one standard deviation."
    for some, whole, kind in ((shown, columns, "columns"), (kept, classes, "classes")):
        if len(some) < len(whole):
            note += f" Of {len(whole):,} {kind}, the {len(some)} with the largest are shown."
    yield Heading(arm.title, arm.colour)
    yield Table(["Column", *(f"“{classes[k]}”" for k in kept)], rows, note=note)


def _shaded(value: float, largest: float) -> Cell:
    """Blue above zero and orange below, pale enough for dark text."""
    shown = f"{value:z.2f}" if 0.1 <= largest < 1e3 else f"{value:z.2g}"
    shade = paler("#0072b2" if value > 0 else "#d55e00", 1 - 0.5 * abs(value) / largest)
    return Cell(shown.replace("-", "\N{MINUS SIGN}"), shade=shade)
