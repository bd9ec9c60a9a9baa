"""What each site gains by joining: its own model against the joint one, on its own rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal, TypeAlias

from flsuite.outcomes.metrics import Metric
from flsuite.outcomes.quality import FEWEST_ROWS, TOO_FEW, too_few, trivial
from flsuite.report.statistics.arms import Arm
from flsuite.report.statistics.comparisons import alone_for
from flsuite.report.statistics.estimates import Estimate
from flsuite.store.records import RunRecord, Scores

Verdict: TypeAlias = Literal["gains", "loses", "cannot tell", "too few rows"]
Pair: TypeAlias = tuple[Scores, Scores]  # alone and joined, on the same rows

_HANDFUL = 20  # held-out rows
_ROUNDING = 1e-9


@dataclass(frozen=True)
class SiteGain:
    """Means over the seeds that scored the site in both arms. There may be none."""

    site: str
    metric: Metric
    seeds: int = 0
    rows: float | None = None  # held out by one seed
    rarest: float | None = None  # of those rows, the ones of the rarest class
    trivial: float | None = None
    alone: float | None = None
    joined: float | None = None
    gain: Estimate | None = None
    verdict: Verdict = "cannot tell"

    @property
    def ends(self) -> tuple[float, float] | None:
        return None if self.gain is None or self.gain.margin is None else self.gain.ends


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
        metric, pairs = self.arm.metric, list(self._pairs(site))
        if not pairs and self._was_absent(site):
            return SiteGain(site, metric)
        if too_few([scores for scores, _ in pairs], metric.key):
            return SiteGain(site, metric, verdict=TOO_FEW)
        pairs = [pair for pair in pairs if all(getattr(s, metric.key) is not None for s in pair)]
        alone, joined = ([getattr(pair[k], metric.key) for pair in pairs] for k in (0, 1))
        gains = list(map(metric.gain, joined, alone))
        overlap = self.local.overlaps.get(site, self.arm.overlap)
        rows = fmean(scores.rows for scores, _ in pairs)
        rarest = fmean(min(filter(None, map(sum, scores.confusion))) for scores, _ in pairs)
        # Seeds may agree only because the score moves in steps, each about one row's worth.
        coarse = rows < _HANDFUL or max(gains) - min(gains) < _ROUNDING
        step = 1 / (rarest if metric.key == "auc" else rows)
        gain = Estimate.of_changes(gains, overlap, step if coarse else 0)
        return SiteGain(
            site,
            metric,
            seeds=len(pairs),
            rows=rows,
            rarest=rarest,
            trivial=fmean(trivial(scores)[metric.key] for scores, _ in pairs),
            alone=fmean(alone),
            joined=fmean(joined),
            gain=gain,
            verdict=self._verdict(gain, metric),
        )

    def _was_absent(self, site: str) -> bool:
        """For a site with no pair of scores: whether it had enough rows to give one."""
        return any(own.name == site and own.rows_test >= FEWEST_ROWS for own in self.arm.data.sites)

    def _pairs(self, site: str) -> Iterable[Pair]:
        for run in self.local.runs if self.local.vertical else self.local.runs_at(site):
            for joint in self.arm.seeds.get(run.settings["seed"], ()):
                if (alone := _own(run, site)) and (joined := _own(joint, site)):
                    yield alone, joined

    def _verdict(self, gain: Estimate, metric: Metric) -> Verdict:
        negligible = metric.number(gain.mean) == metric.number(0)
        if gain.margin is None or abs(gain.mean) <= gain.margin or negligible:
            return "cannot tell"
        if gain.mean < 0:
            return "loses"
        # A site alone needs no noise, so to beat a noisy model of its own shows nothing.
        return "cannot tell" if self.local.privacy else "gains"


def decisions(arms: Sequence[Arm]) -> list[Decision]:
    """One for each federated arm that has a local arm to compare with, site by site."""
    arms = [arm for arm in arms if not arm.pooled_only]
    federated = (arm for arm in arms if arm.mode == "federated" and arm.runs)
    return [Decision(arm, local) for arm in federated if (local := alone_for(arm, arms))]


def _own(run: RunRecord, site: str) -> Scores | None:
    visit = run.rounds[-1].sites.get(site)
    scores = visit and (visit.tuned if run.rounds[-1].tuned else visit.scores)
    return scores if scores and scores.rows else None
