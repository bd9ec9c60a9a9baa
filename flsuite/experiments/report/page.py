"""`report.html`: one file that needs no network."""

import itertools
import math
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flsuite.experiments.report import figures, findings, guarantees, tables, text
from flsuite.experiments.report.arms import Arm, Item, arms_of, by_data_set, grouped
from flsuite.experiments.report.coefficients import Coefficients
from flsuite.experiments.report.comparisons import families
from flsuite.experiments.report.svg import inline_svg
from flsuite.experiments.store import Results


@dataclass(frozen=True)
class Scale:
    """The axis that the intervals of the first table share."""

    ticks: list[float]  # fractions

    @classmethod
    def of(cls, arms: list[Arm]) -> "Scale":
        ends = [end for arm in arms for end in arm.site_range() or ()]
        for score in filter(None, (arm.score() for arm in arms)):
            # At least a point wide, or differences of no account would look large.
            reach = max(score.margin or 0, 0.005)
            ends += [score.mean - reach, score.mean + reach]
        locator = MaxNLocator(4, integer=True, steps=[1, 2, 5, 10])
        ticks = locator.tick_values(100 * max(min(ends), 0), 100 * min(max(ends), 1))
        return cls([float(tick) / 100 for tick in ticks])

    def place(self, score: float) -> str:
        """The distance from the left end, in percent."""
        share = (score - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return f"{100 * min(max(share, 0), 1):.1f}%"


def page_html(results: Results) -> str:
    arms = arms_of(results)
    salts = itertools.count()

    def svg(figure: Figure, description: str) -> Markup:
        return inline_svg(figure, description, salt=str(next(salts)))

    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        text=text,
        tables=tables,
        figures=figures,
        guarantees=guarantees,
        svg=svg,
        scale_of=Scale.of,
        panels=_panels,
        epsilon_panels=_epsilon_panels,
        splits=_splits,
        shown_first=_shown_first,
    )
    environment.tests.update(curved=_has_curve, scored_early=_scored_early)
    with style.context("default"):  # the user's matplotlibrc must not change the report
        return environment.get_template("report.html.j2").render(
            results=results,
            arms=arms,
            data_sets=by_data_set(arms),
            linear={arm: found for arm in arms if arm.runs and (found := Coefficients.of(arm))},
            findings=findings.findings(arms),
            caveats=findings.caveats(results, arms),
            failures=findings.failures(arms),
        )


def _panels(arms: list[Item]) -> list[list[Item]]:
    """The arms, cut evenly into groups small enough for one plot or one printed table."""
    count = math.ceil(len(arms) / figures.MOST_LINES)
    return [arms[i * len(arms) // count : (i + 1) * len(arms) // count] for i in range(count)]


def _epsilon_panels(arms: list[Arm]) -> list[list[Arm]]:
    """A few families of private arms for each plot, then all arms without privacy."""
    plain = [arm for arm in arms if not arm.privacy]
    kin = families(arm for arm in arms if arm.privacy)
    return [[*itertools.chain(*panel), *plain] for panel in _panels(kin)]


def _has_curve(arm: Arm, score: str = "f1") -> bool:
    return len(arm.curve(score)) > 1


def _scored_early(arm: Arm) -> bool:
    return any(len(run.rounds) > 1 and run.rounds[0].scores for run in arm.runs)


def _shown_first(arms: list[Arm]) -> Arm:
    """The arm whose details are unfolded."""
    return min(arms, key=lambda arm: arm.mode != "federated")


def _splits(arms: list[Arm]) -> list[list[Arm]]:
    """The arms, grouped by how their rows lie over the sites, as far as a private run tells."""

    def split(arm: Arm) -> str:
        of_sites = {"__all__": {"data_bytes", "train_by_class"}}
        return arm.data.model_dump_json(exclude={"digest": True, "boxes": True, "sites": of_sites})

    return list(grouped(arms, split).values())
