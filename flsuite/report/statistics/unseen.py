"""How an arm's model does at each site, if that site is left out of its training."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from flsuite.outcomes.quality import too_few
from flsuite.outcomes.verdicts import gain_on_rows, telling_rows
from flsuite.report.statistics.arms import Arm, grouped, point_of
from flsuite.report.statistics.estimates import Design, Estimate, jackknife
from flsuite.store.records import RunRecord
from flsuite.store.results import Results


@dataclass(frozen=True)
class UnseenSite:
    site: str
    rows: int  # all that it has
    score: Estimate | None = None  # None where they are too few
    trivial: float | None = None
    seen: float | None = None  # the arm's usual score there, on the rows that the site holds out


@dataclass(frozen=True)
class Unseen:
    arm: Arm
    sites: list[UnseenSite]  # of the runs that are complete

    @property
    def scored(self) -> dict[str, Estimate]:
        return {own.site: own.score for own in self.sites if own.score}


def unseen_of(results: Results, arms: Sequence[Arm]) -> list[Unseen]:
    """For each arm that has such runs. One from `flwr run` belongs to none, and stands alone."""
    known, found = {point_of(arm.name, arm.sweep): arm for arm in arms if arm.runs}, []
    complete = (entry for entry in results.left_out if entry.record.status == "complete")
    for point, entries in grouped(complete, lambda e: point_of(e.label.arm, e.label.sweep)).items():
        label, first = entries[0].label, entries[0].record
        arm = known.get(point) or Arm(label.arm, label.sweep, [first], first.headline)
        usual = arm.sound_scores() if point in known else ()
        found.append(Unseen(arm, [_site(arm, entry.record, usual) for entry in entries]))
    return found


def _site(arm: Arm, run: RunRecord, usual: Container[str]) -> UnseenSite:
    site, metric, scores = run.settings["leave_site_out"], arm.metric, run.scores
    assert scores
    assert run.data
    outcome = run.data.outcome
    if too_few([scores], metric.key) or (value := outcome.value(scores, metric.key)) is None:
        return UnseenSite(site, scores.rows)
    spread = Design().spread({0: value}, jackknife([run], site, metric.key))
    score = gain_on_rows(metric, *spread, telling_rows(scores, metric), value)
    if score.margin is not None:  # which is cut to what a gain can be, and a score has less room
        whole = value - score.margin, value + score.margin
        cut = max(whole[0], metric.bounds[0]), min(whole[1], metric.bounds[1])
        score = replace(score, bounds=None if cut == whole else cut)
    if score.ends == metric.bounds:  # which says nothing
        return UnseenSite(site, scores.rows)
    seen = arm.score_at(site).mean if site in usual else None
    return UnseenSite(site, scores.rows, score, outcome.baseline(scores).get(metric.key), seen)
