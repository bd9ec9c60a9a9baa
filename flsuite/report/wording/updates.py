"""An updated model beside the one that it started from, on the same held-out rows."""

from dataclasses import dataclass
from statistics import fmean

from flsuite.report.statistics.arms import Arm
from flsuite.report.statistics.estimates import Estimate, mean
from flsuite.report.wording import formatting
from flsuite.store import latest
from flsuite.store.records import Round, SiteRound, run_folder
from flsuite.store.results import Results
from flsuite.store.succession import kept_aside, too_few


@dataclass(frozen=True)
class Change:
    """Means over the seeds, and in a local arm over the sites that trained."""

    rows: float
    before: float
    after: float
    gain: Estimate


@dataclass(frozen=True)
class Update:
    arm: Arm
    overall: Change | None
    by_site: dict[str, Change]

    @property
    def sentence(self) -> str:
        arm, metric = self.arm, self.arm.metric
        if (change := self.overall) is None:
            why = "noisy scores are given once" if arm.noisy else "not all sites scored both"
            if any(run.rounds[-1].start for run in arm.runs):
                who = "some class has" if arm.data.classes else "there are"
                why = f"{who} too few {arm.held_out} rows"
            return f"“{arm.title}” is not compared with its starting model, since {why}."
        gained = "a gain of " * (metric.sign < 0)
        return (
            f"On the same {change.rows:,.0f} {arm.held_out} rows, the starting model of "
            f"“{arm.title}” has {metric.amount(change.before)}, and the updated one "
            f"{metric.stated(change.after)} ({gained}{formatting.change(change.gain, metric)})."
        )

    @property
    def notes(self) -> list[str]:
        """What the run made of the rows beside the starting model's, and how far it went."""
        first = self.arm.runs[0]
        notes = [*self.arm.data.recounted]
        if first.lineage and (share := first.lineage.share) is not None:
            unit = "clients" if first.lineage.clients else "rows"
            notes.append(f"By the {unit} behind each, the update weighs {share:.1%} in the model.")
        return [*map(formatting.printable, dict.fromkeys(notes)), *self.doubts]

    @property
    def doubts(self) -> list[str]:
        found = (run.lineage.doubt for run in self.arm.runs if run.lineage)
        return [formatting.printable(doubt) for doubt in dict.fromkeys(found) if doubt]


def outcomes(results: Results) -> list[str]:
    """What `latest/` holds after each update. The old models that stay come first."""
    stay, go = [], []
    for own in latest.candidates(results):
        place = f"{latest.FOLDER}/{own.name}"
        if why := kept_aside(own.scored):
            aside = run_folder(results.folder, own.run).relative_to(results.folder).as_posix()
            stay.append(f"The old model stays in {place}, since {why}. The new one is in {aside}.")
        elif own.scored.settings.get("start_from"):
            go.append(f"The updated model is in {place}: it is no worse on the held-out rows.")
    return list(map(formatting.printable, stay + go))


def updates(arms: list[Arm]) -> list[Update]:
    found = []
    for arm in (arm for arm in arms if arm.runs and arm.settings.get("start_from")):
        by_site = {site: _change(arm, site) for site in arm.runs[0].rounds[-1].sites}
        scored = {site: change for site, change in by_site.items() if change}
        found.append(Update(arm, _change(arm, None), scored))
    return found


def _change(arm: Arm, site: str | None) -> Change | None:
    """None where the rows cannot show one."""
    rows, pairs = [], {}
    for seed, runs in arm.seeds.items():
        lasts = [run.rounds[-1] for run in runs]
        visits: list[Round | SiteRound] = [
            last.sites.get(site, SiteRound()) if site else last for last in lasts
        ]
        both = [(own.start, own.scores) for own in visits if own.start and own.scores]
        both = [pair for pair in both if not too_few(pair[1], arm.data.classes)]
        before, after = (mean(getattr(pair[k], arm.metric.key) for pair in both) for k in (0, 1))
        if before is not None and after is not None:
            rows.append(both[0][1].rows)
            pairs[seed] = before, after
    if not pairs:
        return None
    changes = {seed: arm.metric.gain(after, before) for seed, (before, after) in pairs.items()}
    gain = arm.design.estimate(changes, arm.metric.gain_bounds)
    before, after = map(fmean, zip(*pairs.values(), strict=True))
    return Change(fmean(rows), before, after, gain)
