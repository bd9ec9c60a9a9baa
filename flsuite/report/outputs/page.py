"""`report.html`: one file that needs no network."""

from dataclasses import dataclass

from flsuite.report import charts, officer, rendering
from flsuite.report.charts.axis import round_numbers
from flsuite.report.charts.classes import MOST_CONFUSED, MOST_LABELS
from flsuite.report.charts.svg import inline_svg
from flsuite.report.outputs import tables
from flsuite.report.outputs.coefficients import Coefficients
from flsuite.report.outputs.odds_ratios import odds_ratios
from flsuite.report.outputs.panels import epsilon_panels, has_curve, panels
from flsuite.report.statistics.arms import Arm, arms_of, by_data_set, grouped, rows_called
from flsuite.report.statistics.gains import Decision, SiteGain, decisions
from flsuite.report.statistics.thresholds import with_curves
from flsuite.report.wording import (
    advice,
    clients,
    epsilon_text,
    excerpts,
    faults,
    findings,
    formatting,
)
from flsuite.report.wording.updates import outcomes, updates
from flsuite.store.records import ALL_CLIENTS
from flsuite.store.results import Results


@dataclass(frozen=True)
class Scale:
    """The axis that the intervals of a table share."""

    ticks: list[float]  # fractions

    @classmethod
    def of(cls, arms: list[Arm]) -> "Scale":
        ends = [end for arm in arms for end in arm.site_range() or ()]
        for score in filter(None, (arm.score(arms[0].metric.key) for arm in arms)):
            # At least a point wide, or differences of no account would look large.
            reach = max(score.margin or 0, 0.005)
            ends += [score.mean - reach, score.mean + reach, *(score.bounds or ())]
        ticks = round_numbers(100 * max(min(ends), 0), 100 * min(max(ends), 1), 4, whole=True)
        return cls([tick / 100 for tick in ticks])

    @classmethod
    def of_gains(cls, found: list[Decision]) -> "Scale":
        ends = [-0.005, 0.005]
        for site in (site for decision in found for site in _sites_shown(decision)):
            ends += site.ends or ([site.gain.mean] if site.gain else [])
        # Room on both sides of zero, for the words that say which side is which.
        low, high = max(min(ends), -1), min(max(ends), 1)
        low, high = min(low, -high / 2), max(high, -low / 2)
        return cls([tick / 100 for tick in round_numbers(100 * low, 100 * high, 7, whole=True)])

    def place(self, score: float) -> str:
        """The distance from the left end, in percent."""
        share = (score - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return f"{100 * min(max(share, 0), 1):.1f}%"


def page_html(results: Results) -> str:
    arms = arms_of(results)
    environment = rendering.environment()
    environment.globals.update(
        text=formatting,
        advice=advice,
        excerpts=excerpts,
        rows_called=rows_called,
        with_curves=with_curves,
        gain_scale=Scale.of_gains,
        sites_shown=_sites_shown,
        tables=tables,
        charts=charts,
        clients=clients,
        guarantees=epsilon_text,
        officer_link=officer.link,
        svg=inline_svg,
        most_confused=MOST_CONFUSED,
        most_labels=MOST_LABELS,
        scale_of=Scale.of,
        panels=panels,
        epsilon_panels=epsilon_panels,
        splits=_splits,
        holdings=_holdings,
        shown_first=_shown_first,
    )
    environment.tests.update(curved=has_curve, scored_early=_scored_early)
    return environment.get_template("report.html.j2").render(
        results=results,
        arms=arms,
        data_sets=by_data_set(arms),
        linear={arm: found for arm in arms if arm.runs and (found := Coefficients.of(arm))},
        fits=odds_ratios(arms),
        updates=updates(arms),
        outcomes=outcomes(results),
        decisions=decisions(arms),
        thresholds=advice.thresholds(arms),
        no_verdicts=advice.no_verdicts(arms),
        faults_alone=faults.model_warnings([arm for arm in arms if arm.mode == "local"]),
        findings=findings.findings(arms),
        caveats=findings.caveats(results, arms),
        failures=findings.failures(arms),
    )


def _sites_shown(decision: Decision) -> list[SiteGain]:
    sites = decision.scored
    return [
        sites[k] for k in excerpts.sites_shown([s.gain.mean if s.gain else None for s in sites])
    ]


def _scored_early(arm: Arm) -> bool:
    return any(len(run.rounds) > 1 and run.rounds[0].scores for run in arm.runs)


def _shown_first(arms: list[Arm]) -> Arm:
    """The arm whose details are unfolded."""
    return min(arms, key=lambda arm: arm.mode != "federated")


def _holdings(arm: Arm) -> str:
    """The rows, classes and sites of an arm's data, as far as they were told."""
    data, first = arm.data, arm.runs[0]
    train, test = sum(s.rows_train for s in data.sites), sum(s.rows_test for s in data.sites)
    if arm.pooled_only and first.totals:  # a local run has estimated only its own site's
        train, test = first.totals.rows_train * (arm.mode != "local"), first.totals.rows_test
    rows = formatting.listed(
        ("about " if arm.withheld else "") + formatting.counted(count, f"{kind} row")
        for kind, count in (("training", train), ("held-out", test))
        if count
    )
    sites = formatting.counted(first.clients.count if first.clients else len(data.sites), "site")
    if not first.clients and data.sites[0].name == ALL_CLIENTS:
        sites = "many sites"
    return f"{rows}, in {len(data.classes):,} classes at {sites}"


def _splits(arms: list[Arm]) -> list[list[Arm]]:
    """The arms, grouped by how their rows are partitioned, as far as a private run tells."""

    def split(arm: Arm) -> str:
        of_sites = {"__all__": {"data_bytes", "train_by_class"}}
        return arm.data.model_dump_json(exclude={"digest": True, "boxes": True, "sites": of_sites})

    return list(grouped(arms, split).values())
