"""Runs grouped into arms, and the rules for what is averaged."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import fmean
from typing import Any, TypeVar

from flsuite.outcomes.kinds import outcome_of
from flsuite.outcomes.metrics import BACKDOOR, METRICS, Metric, own_metric
from flsuite.outcomes.quality import too_few
from flsuite.report import palette
from flsuite.report.statistics.estimates import (
    Design,
    Estimate,
    Jackknife,
    jackknife,
    mean,
    measured,
)
from flsuite.report.statistics.units import in_unit
from flsuite.report.wording import formatting
from flsuite.report.wording.labels import Labels
from flsuite.report.wording.outcome_text import WORDS, Words
from flsuite.resolve import flatten
from flsuite.settings import POOLED
from flsuite.store.records import Data, Guarantee, Round, RunRecord, Scores, SiteData, SiteRound
from flsuite.store.results import LabelledRun, Results, Trial

EPSILON = "privacy.epsilon"
_ACCURACY = METRICS["accuracy"]

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Reading = Callable[[RunRecord], float | None]
Combine = Callable[[list[float]], float]


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


@dataclass(frozen=True, eq=False)
class Arm:
    """An arm at one sweep point: a run for each seed, or in local mode for each seed and site."""

    name: str
    sweep: dict[str, Any]
    records: list[RunRecord]  # failed ones too
    metric: Metric  # the headline, which all arms with one `target` share
    colour: str = palette.INK  # in every table and plot
    trials: list[Trial] = field(default_factory=list)  # with `tune`, whose keys are not in `sweep`
    untuned: list[str] = field(default_factory=list)  # as in `Label`
    labels: Labels = field(default_factory=Labels)  # of the whole study

    @cached_property
    def title(self) -> str:
        return self._named(self.labels.point(self.sweep))

    @cached_property
    def point(self) -> str:
        """The swept values but epsilon, which is shown apart as it may be only nominal."""
        return self.labels.point({k: value for k, value in self.sweep.items() if k != EPSILON})

    @cached_property
    def stem(self) -> str:
        """The title without epsilon."""
        return self._named(self.point)

    def _named(self, point: str) -> str:
        if self.validation:
            point = f"{point}, validation" if point else "validation"
        return formatting.printable(f"{self.name} ({point})" if point else self.name)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What all its runs share, by dotted key. A tuned key has its first seed's value."""
        flat = flatten(self.records[0].settings)
        return {key: value for key, value in flat.items() if key not in ("seed", "site")}

    def tunes(self, key: str) -> bool:
        return any(key in trial.values for trial in self.trials)

    def values_of(self, key: str) -> list[Any]:
        """In each of its runs. Only a tuned key has several."""
        if not self.tunes(key):
            return [self.settings.get(key)]
        return [flatten(run.settings).get(key) for run in self.records]

    @property
    def mode(self) -> str:
        return str(self.settings["mode"])

    @property
    def kind(self) -> str:
        """Of its outcome."""
        return str(self.settings.get("data.outcome") or "classes")

    @property
    def words(self) -> Words:
        return WORDS[self.kind]

    @cached_property
    def target(self) -> tuple[str, ...]:
        """What it predicts, where scores are on a scale of their own. All classes share one."""
        if self.kind == "classes":
            return ()
        headline = outcome_of(self.kind, ()).headline
        return str(self.settings.get("data.label") or ""), headline.name

    @property
    def validation(self) -> bool:
        return bool(self.settings.get("data.validation"))

    @property
    def held_out(self) -> str:
        """What its scored rows are called."""
        return "training" if self.flattered else "validation" if self.validation else "held-out"

    @cached_property
    def flattered(self) -> bool:
        """Whether its models are scored on rows that they have trained on."""
        return any(found.kind == "final fit" for run in self.runs for found in run.findings)

    @cached_property
    def positive(self) -> str | None:
        """The class that sensitivity refers to, if there are two."""
        scores = self.runs[0].scores
        position = self.data.outcome.positive_in(scores) if scores else None
        return None if position is None else self.data.classes[position]

    @property
    def shows_rates(self) -> bool:
        """Whether sensitivity and specificity stand beside the headline."""
        published = self.settings.get("data.name") and self.metric.key != "auc"
        return self.positive is not None and not published

    @property
    def made_up(self) -> bool:
        """Whether its sites come from partitioning the rows."""
        return bool(self.settings.get("data.clients") or self.settings.get("data.partition"))

    @property
    def resplit(self) -> bool:
        """Whether each seed draws its own held-out rows, and no publisher has fixed them."""
        drawn = self.settings.get("data.test_fraction") and not self.settings.get("data.test_since")
        return self.validation or bool(drawn)

    @cached_property
    def design(self) -> Design:
        if not self.resplit:
            return Design()
        folds, share = self.settings.get("data.folds") or 1, self.settings.get("data.test_fraction")
        if share:
            return Design(share / (1 - share), folds)
        # Validation rows beside a publisher's test rows. Those that `data.fraction` leaves out
        # count, since seeds draw from them too.
        sites = [site for site in self.data.sites if site.rows_train]
        pool = sum(site.rows_train for site in sites) / self.settings.get("data.fraction", 1)
        return Design(sum(site.rows_test for site in sites) / pool if pool else 0)

    @cached_property
    def complete(self) -> list[RunRecord]:
        return [record for record in self.records if record.status == "complete"]

    @cached_property
    def seeds(self) -> dict[int, list[RunRecord]]:
        """The runs that count, by seed.

        A local seed that lacks a site which others have is left out: sites differ far more than
        seeds do, so its mean would be of another population.
        """
        sites = {record.settings["site"] for record in self.complete}
        by_seed = grouped(self.complete, lambda record: int(record.settings["seed"]))
        return {seed: runs for seed, runs in by_seed.items() if len(runs) == len(sites)}

    @cached_property
    def runs(self) -> list[RunRecord]:
        return [run for runs in self.seeds.values() for run in runs]

    @cached_property
    def runs_by_site(self) -> dict[str | None, list[RunRecord]]:
        """By the site that trained alone; under `None` where all trained together."""
        return grouped(self.runs, lambda run: run.settings["site"])

    @cached_property
    def data(self) -> Data:
        """The data of the first seed that counts. A site that trains alone is shown training."""
        described = [run.data for run in next(iter(self.seeds.values())) if run.data]
        training = {site.name: site for data in described for site in data.sites if site.trains}
        sites: list[SiteData] = [training.get(site.name, site) for site in described[0].sites]
        return described[0].model_copy(update={"sites": sites})

    @cached_property
    def sites(self) -> list[str]:
        """Those of the data, and `pooled` where that trains."""
        asked = (site for entry in self.runs[0].rounds for site in entry.sites)
        return list(dict.fromkeys([*(site.name for site in self.data.sites), *asked]))

    @cached_property
    def privacy(self) -> Guarantee | None:
        """The weakest guarantee of the runs that count."""
        given = (run.privacy for run in self.runs if run.privacy)
        return max(given, key=lambda g: (g.epsilon is None, g.epsilon or 0), default=None)

    @property
    def epsilon(self) -> float | None:
        """The epsilon that holds, if any does."""
        return self.privacy.epsilon if self.privacy else None

    @property
    def secagg(self) -> bool:
        return any(run.encrypted and run.settings.get("secagg") for run in self.runs)

    @property
    def personal(self) -> bool:
        """Whether its strategy leaves each site a model of its own, which its scores are of."""
        return any("personal" in run.methods for run in self.runs)

    @property
    def reads_mail(self) -> bool:
        return bool(self.settings.get("data.features"))

    @property
    def vertical(self) -> bool:
        return any(run.data and run.data.parties for run in self.runs)

    @property
    def protection(self) -> str | None:
        """What guards the exchange, or in a vertical arm that nothing does."""
        if self.mode == "federated" and self.vertical:
            return "Paillier" if all(run.encrypted for run in self.runs) else "PLAINTEXT"
        if not self.secagg:
            return None
        return "pairwise masks" if self.settings["secagg"] == "pairwise" else "SecAgg+"

    @property
    def shared_noise(self) -> bool:
        return self.settings.get("privacy.noise") == "shared"

    @property
    def noisy(self) -> bool:
        """Whether its scores and counts have noise."""
        return self.settings.get("privacy.scores") == "noisy"

    @cached_property
    def pooled_only(self) -> bool:
        """Whether no site has a score or a count of its own. Release 0.2.0 stored noisy ones."""
        visits = (visit for run in self.runs for visit in run.rounds[-1].sites.values())
        return self.noisy and not any(visit.scores for visit in visits)

    @property
    def withheld(self) -> bool:
        """Whether some site told no count of its rows."""
        return any(site.withheld for site in self.data.sites)

    @property
    def discloses(self) -> bool:
        """Whether a run, failed or not, has a page for the data-protection officer."""
        return any(run.privacy for run in self.records)

    @property
    def audited(self) -> bool:
        return any(run.audit for run in self.runs)

    @property
    def has_dropouts(self) -> bool:
        """Whether sites were missing from its federated training."""
        missing = (not absence.final for run in self.runs for absence in run.absences)
        return self.mode == "federated" and any(missing)

    def runs_at(self, site: str) -> list[RunRecord]:
        """The runs whose model the site would use: in a local arm, only its own."""
        return self.runs_by_site.get(site, []) if self.mode == "local" else self.runs

    def scores_at(self, site: str) -> list[Scores]:
        """Of those models, on the site's own held-out rows."""
        visits = (run.rounds[-1].sites.get(site) for run in self.runs_at(site))
        return [visit.scores for visit in visits if visit and visit.scores]

    def sound_scores(self) -> dict[str, list[Scores]]:
        """Those, at each site that has enough rows for the headline."""
        key, found = self.metric.key, {}
        for site in self.data.sites:
            own = self.scores_at(site.name)
            if not too_few(own, key) and any(getattr(scores, key) is not None for scores in own):
                found[site.name] = own
        return found

    def score_at(self, site: str) -> Estimate:
        """The headline at one of the sites with `sound_scores`."""
        visits = {
            run.settings["seed"]: run.rounds[-1].sites.get(site) for run in self.runs_at(site)
        }
        key = self.metric.key
        values = {seed: getattr(own and own.scores, key, None) for seed, own in visits.items()}
        known = {seed: value for seed, value in values.items() if value is not None}
        return self.design.estimate(known, self.metric.bounds, self.blocks(key, site))

    def trivial_at(self, site: str) -> float | None:
        floors = map(self.data.outcome.baseline, self.scores_at(site))
        return mean(floor.get(self.metric.key) for floor in floors)

    def by_seed(self, read: Reading, over_sites: Combine = fmean) -> dict[int, float]:
        """A figure for each seed in which all runs measured it."""
        values = {seed: measured(map(read, runs)) for seed, runs in self.seeds.items()}
        whole = len(self.runs_by_site)
        return {seed: over_sites(found) for seed, found in values.items() if len(found) == whole}

    @cached_property
    def further(self) -> dict[str, Metric]:
        """What it measures beside its outcome's metrics: a backdoor's success, and a user's own."""
        names = (name for run in self.runs if run.scores for name in run.scores.own)
        found = [BACKDOOR] * bool(self.scores(BACKDOOR.key)) + list(map(own_metric, names))
        return {metric.key: metric for metric in found}

    @property
    def metrics(self) -> dict[str, Metric]:
        return {**self.data.outcome.metrics, **self.further}

    def scores(self, name: str = "f1") -> dict[int, float]:
        """A metric of the final model, by seed."""
        return self.by_seed(lambda run: _final(run, name))

    @cached_property
    def headlines(self) -> dict[int, float]:
        return self.scores(self.metric.key)

    def score(self, name: str = "f1") -> Estimate | None:
        """Several seeds show the noise by their spread. One run has an interval of its own."""
        if not self.runs:
            return None
        if not (by_seed := self.scores(name)):
            return None
        bounds = self.metrics[name].bounds
        found = self.design.estimate(by_seed, bounds, self.blocks(name))
        if len(self.runs) == 1 and (ends := self.runs[0].intervals.get(name)):
            return replace(found, bounds=ends)
        return found

    def blocks(self, name: str, site: str | None = None) -> Jackknife:
        """Of the final score on all held-out rows, or on a site's own."""
        runs = self.runs_at(site) if site else self.runs
        return jackknife(runs, site or POOLED, name)

    @property
    def resampled(self) -> bool:
        """Whether its one split has intervals from a jackknife of the held-out rows."""
        return bool(self.runs) and all(run.jackknife for run in self.runs)

    @property
    def has_interval(self) -> bool:
        return bool(self.bounds) or len(self.seeds) > 1 or self.resampled

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The headline's interval, if it is one noisy score."""
        score = self.score(self.metric.key)
        return score.bounds if score and score.margin is None else None

    @property
    def thresholds(self) -> list[float]:
        """Of the runs whose outcome is rare."""
        return measured(run.threshold for run in self.runs)

    def trivial(self, name: str) -> float | None:
        """The same score for the best answer that ignores the features, as the mean over seeds."""
        firsts = (runs[0] for runs in self.seeds.values())
        return mean(
            run.data.outcome.baseline(run.scores).get(name)
            for run in firsts
            if run.data and run.scores
        )

    def attack(self, name: str) -> Estimate | None:
        """A field of `Audit`, over seeds."""
        by_seed = self.by_seed(lambda run: getattr(run.audit, name, None))
        return self.design.estimate(by_seed, (0, 1)) if by_seed else None

    def total(self, name: str) -> float | None:
        """A field of `Totals`, as the mean over seeds. Local runs add up their times."""
        over_sites: Combine = fmean
        if name.endswith("_s"):
            over_sites = sum
        elif name == "peak_rss_mb":
            over_sites = max
        return mean(self.by_seed(lambda run: getattr(run.totals, name), over_sites).values())

    def at_site(self, site: str, over_rounds: Combine, name: str) -> float | None:
        """A field of one site's `SiteRound`, as the mean over seeds."""
        by_run = (
            measured(getattr(entry.sites.get(site), name, None) for entry in run.rounds)
            for run in self.runs_at(site)
        )
        return mean(over_rounds(values) for values in by_run if values)

    def curve(self, name: str) -> dict[int, list[float]]:
        """A score by round, one value for each seed that scored the round.

        A seed that skipped a round still has the model of the round before, and so its score.
        """
        return self.by_round(lambda entry: score_in(entry, name))

    def by_round(self, read: Callable[[Round], float | None]) -> dict[int, list[float]]:
        def after(number: int, run: RunRecord) -> float | None:
            done = bisect_right(run.rounds, number, key=lambda entry: entry.round)
            return read(run.rounds[done - 1]) if done else None

        def at(number: int) -> list[float]:
            return list(self.by_seed(partial(after, number)).values())

        numbers = sorted({entry.round for run in self.runs for entry in run.rounds})
        return {number: values for number in numbers if (values := at(number))}

    def site_curve(self, site: str, read: Callable[[SiteRound], float | None]) -> dict[int, float]:
        """A site's figure by round: the mean over the seeds that measured it."""
        visits = (r for run in self.runs_at(site) for r in run.rounds if site in r.sites)
        rounds = sorted(grouped(visits, lambda entry: entry.round).items())
        means = {n: mean(read(entry.sites[site]) for entry in entries) for n, entries in rounds}
        return {number: value for number, value in means.items() if value is not None}


def _final(run: RunRecord, name: str) -> float | None:
    if not (run.data and run.scores):
        return None
    if name not in METRICS:
        return score_in(run.rounds[-1], name)
    return run.data.outcome.value(run.scores, name)


def score_in(entry: Round, name: str) -> float | None:
    """A field of its `Scores`, or one of an arm's `further` metrics."""
    if name == BACKDOOR.key:
        return entry.attack_success
    if entry.scores and name.startswith("own."):
        return entry.scores.own.get(name.removeprefix("own."))
    return getattr(entry.scores, name, None)


def further_metrics(arms: Iterable[Arm]) -> list[Metric]:
    return list(dict.fromkeys(metric for arm in arms for metric in arm.further.values()))


def labels_of(results: Results) -> Labels:
    sweeps = [entry.label.sweep for entry in results.entries]
    sweeps += [trial.values for entry in results.entries for trial in entry.label.trials]
    sweeps += [{"strategy": entry.record.settings.get("strategy")} for entry in results.entries]
    return Labels(sweeps)


def _arm(entries: list[LabelledRun], labels: Labels) -> Arm:
    """The runs of one choice all hold its trials."""
    label, records = entries[0].label, [entry.record for entry in entries]
    choices = {own[0].seeds[0]: own for entry in entries if (own := entry.label.trials)}
    trials = [trial for own in choices.values() for trial in own]
    arm = Arm(label.arm, label.sweep, records, _ACCURACY)
    return replace(arm, trials=trials, untuned=label.untuned, labels=labels)


def point_of(arm: str, sweep: dict[str, Any]) -> tuple[str, str]:
    return arm, formatting.setting(sweep)


def arms_of(results: Results) -> list[Arm]:
    """The study's arms and sweep points, in its own order."""
    scored = (entry for entry in results.entries if not entry.record.analyses_only)
    points = grouped(scored, lambda entry: point_of(entry.label.arm, entry.label.sweep))
    labels = labels_of(results)
    arms = [_arm(entries, labels) for entries in points.values()]
    asked = list(filter(None, (entry.label.metric for entry in results.entries)))
    alike = grouped(arms, lambda arm: arm.target)
    metrics = {target: _headline(some, asked) for target, some in alike.items()}
    colours = palette.colours((arm.mode, arm.stem, arm.sweep.get(EPSILON) or 0) for arm in arms)
    pairs = zip(arms, colours, strict=True)
    return [replace(arm, metric=metrics[arm.target], colour=colour) for arm, colour in pairs]


def _headline(alike: list[Arm], asked: list[str]) -> Metric:
    """One for all arms with one `target`, since they share the columns of tables and CSV files."""
    outcome, arms = outcome_of(alike[0].kind, ()), [arm for arm in alike if arm.runs]
    key = next((own for own in asked if own in outcome.metrics), None)
    if not alike[0].target:
        return _of_classes(arms, key)
    metric = outcome.metrics[key] if key else outcome.headline
    # The least, since a model that has gone astray would leave the others no digit.
    means = measured(mean(arm.scores(metric.key).values()) for arm in arms)
    return in_unit(metric, min(filter(None, means), default=None))


def _of_classes(arms: list[Arm], asked: str | None) -> Metric:
    """Where one class alone is held out, AUC is undefined. If that is usual, accuracy stands in."""
    usual = {arm.runs[0].headline.key for arm in arms}
    key = asked or (usual.pop() if len(usual) == 1 else "f1_macro")
    scored = [set(arm.scores(key)) for arm in arms]
    if all(len(own) == len(arm.seeds) for own, arm in zip(scored, arms, strict=True)):
        return METRICS[key]
    enough = 2 * len(set.intersection(*scored)) >= min(len(arm.seeds) for arm in arms)
    return METRICS[key] if enough else _ACCURACY


def rows_called(arms: Iterable[Arm]) -> str:
    """Where only some are on validation rows, their titles say so."""
    names = {arm.held_out for arm in arms}
    return names.pop() if len(names) == 1 else "held-out"


def by_data_set(arms: Iterable[Arm]) -> dict[str, list[Arm]]:
    """The arms that have a score, by the name of their data. Namesakes are numbered."""
    scored = (arm for arm in arms if arm.runs)
    sets = grouped(scored, lambda arm: (arm.data.name, arm.data.digest, arm.target))

    def called(name: str, digest: str, target: tuple[str, ...]) -> str:
        namesakes = [own for own in sets if own[0] == name]
        digests = list(dict.fromkeys(own[1] for own in namesakes))
        marks = [f"data set {digests.index(digest) + 1}"] * (len(digests) > 1)
        marks += target * any(own[2] != target for own in namesakes)
        return f"{name} ({', '.join(filter(None, marks))})" if marks else name

    return {called(*key): group for key, group in sets.items()}
