"""What each site gains by joining: its own model against the joint one, on its own rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal, TypeAlias

from flsuite.outcomes.metrics import Metric
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.quality import FEWEST_ROWS, TOO_FEW, too_few
from flsuite.outcomes.verdicts import Verdict, gain_on_rows, rows_to_tell, telling_rows, verdict
from flsuite.report.statistics.arms import Arm
from flsuite.report.statistics.comparisons import most_alike
from flsuite.report.statistics.estimates import Design, Estimate, Jackknife, less, mean
from flsuite.store.records import RunRecord, Scores

Pair: TypeAlias = tuple[Scores, Scores]  # alone and joined, on the same rows


@dataclass(frozen=True)
class SiteGain:
    """Means over the seeds that scored the site in both arms. There may be none."""

    site: str
    metric: Metric
    seeds: int = 0
    rows: float | None = None  # held out by one seed
    telling: float | None = None  # the rows on which the scores of all seeds rest
    trivial: float | None = None
    alone: float | None = None
    joined: float | None = None
    gain: Estimate | None = None
    verdict: Verdict | Literal["too few rows"] = "cannot tell"
    rows_to_tell: int | None = None  # that the site would need in all, for a verdict

    @property
    def ends(self) -> tuple[float, float] | None:
        return None if self.gain is None or self.gain.margin is None else self.gain.ends


def site_gain(
    site: str,
    outcome: Outcome,
    metric: Metric,
    design: Design,
    pairs: Mapping[int, Pair],
    blocks: Jackknife | None = None,
) -> SiteGain:
    """From the site's scores alone and joined, by seed. The `blocks` are of their difference."""
    if too_few([scores for scores, _ in pairs.values()], metric.key):
        return SiteGain(site, metric, verdict=TOO_FEW)
    alone, joined, own = {}, {}, []
    for seed, pair in pairs.items():
        before, after = (outcome.value(scores, metric.key) for scores in pair)
        if before is not None and after is not None:
            alone[seed], joined[seed] = before, after
            own.append(pair[0])
    if not own:  # an R² needs an outcome that varies
        return SiteGain(site, metric, verdict=TOO_FEW)
    telling = sum(telling_rows(scores, metric) for scores in own)
    distinct = telling * design.reach(len(pairs)) / len(pairs)
    spread = design.spread({seed: metric.gain(joined[seed], alone[seed]) for seed in alone}, blocks)
    usual, rows = fmean(alone.values()), fmean(scores.rows for scores in own)
    gain = gain_on_rows(metric, *spread, distinct, usual)
    # Where the test rows are fixed, the interval knows nothing of the luck of rows.
    in_all = rows * (1 + 1 / design.overlap) if design.overlap else 0
    return SiteGain(
        site,
        metric,
        seeds=len(own),
        rows=rows,
        telling=distinct,
        trivial=mean(outcome.baseline(scores).get(metric.key) for scores in own),
        alone=usual,
        joined=fmean(joined.values()),
        gain=gain,
        verdict=verdict(gain),
        rows_to_tell=rows_to_tell(gain, in_all, usual),
    )


@dataclass(frozen=True, eq=False)
class Decision:
    """Whether to join the federated `arm`, or to train as in `local`."""

    arm: Arm
    local: Arm

    @cached_property
    def sites(self) -> list[SiteGain]:
        return [self._gain(site.name) for site in self.arm.data.sites]

    @cached_property
    def scored(self) -> list[SiteGain]:
        return [site for site in self.sites if site.gain]

    @cached_property
    def small(self) -> list[SiteGain]:
        return [site for site in self.sites if site.verdict == TOO_FEW]

    @property
    def tuned(self) -> bool:
        """Whether a site's joined model is the joint one after it has tuned it on its own rows."""
        return any(run.rounds[-1].tuned for run in self.arm.runs)

    def named(self, verdict: Verdict) -> list[str]:
        return [site.site for site in self.scored if site.verdict == verdict]

    def _gain(self, site: str) -> SiteGain:
        arm, pairs = self.arm, dict(self._pairs(site))
        if not pairs and self._was_absent(site):
            return SiteGain(site, arm.metric)
        joined, alone = (own.blocks(arm.metric.key, site) for own in (arm, self.local))
        blocks = None if self.tuned else less(joined, alone)  # none is kept of a tuned model
        found = site_gain(site, arm.data.outcome, arm.metric, arm.design, pairs, blocks)
        # A site alone needs no noise, so to beat a noisy model of its own shows nothing.
        unfair = found.verdict == "gains" and self.local.privacy
        return replace(found, verdict="cannot tell") if unfair else found

    def _was_absent(self, site: str) -> bool:
        """For a site with no pair of scores: whether it had enough rows to give one."""
        return any(own.name == site and own.rows_test >= FEWEST_ROWS for own in self.arm.data.sites)

    def _pairs(self, site: str) -> Iterator[tuple[int, Pair]]:
        for run in self.local.runs if self.local.vertical else self.local.runs_at(site):
            for joint in self.arm.seeds.get(run.settings["seed"], ()):
                if (alone := _own(run, site)) and (joined := _own(joint, site)):
                    yield run.settings["seed"], (alone, joined)


def decisions(arms: Sequence[Arm]) -> list[Decision]:
    """One for each federated arm that has a local arm to compare with, site by site."""
    return [found for arm in arms if (found := decision_of(arm, arms))]


def decision_of(arm: Arm, arms: Sequence[Arm]) -> Decision | None:
    if arm.mode != "federated" or not arm.runs or arm.pooled_only or arm.flattered:
        return None
    local = most_alike(arm, "local", (other for other in arms if not other.pooled_only))
    return Decision(arm, local) if local else None


def _own(run: RunRecord, site: str) -> Scores | None:
    visit = run.rounds[-1].sites.get(site)
    scores = visit and (visit.tuned if run.rounds[-1].tuned else visit.scores)
    return scores if scores and scores.rows else None
