"""The report's tables, as text that is ready to show."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np

from flsuite.outcomes.metrics import BACKDOOR, Metric
from flsuite.outcomes.quality import TOO_FEW, too_few
from flsuite.report.outputs.blocks import Cell, Columns, Table
from flsuite.report.statistics import thresholds
from flsuite.report.statistics.arms import Arm, Combine, further_metrics, grouped
from flsuite.report.statistics.choices import trial_count
from flsuite.report.statistics.comparisons import Comparison, differing
from flsuite.report.statistics.estimates import mean
from flsuite.report.statistics.gains import Decision, SiteGain
from flsuite.report.statistics.races import Race
from flsuite.report.statistics.units import in_unit
from flsuite.report.wording import (
    absences,
    backdoors,
    epsilon_text,
    excerpts,
    formatting,
    joining,
    races,
    training,
    tuning,
)
from flsuite.report.wording.formatting import UNMEASURED, Show
from flsuite.report.wording.updates import Change
from flsuite.store.records import Data, RunRecord, SiteData

_TONES = {"gains": "good", "better": "good", "loses": "bad", "worse": "bad"}


def named(arm: Arm) -> Cell:
    return Cell(arm.title, colour=arm.colour)


def arm_cell(arm: Arm) -> Cell:
    """With the epsilon that holds, in place of the one that was asked for, and its protection."""
    tags = [epsilon_text.tag(arm) if arm.privacy else None, arm.protection]
    tags.append("fails its audit" if epsilon_text.exceeded(arm) else None)
    return Cell(formatting.shorten(arm.stem, 81), ", ".join(filter(None, tags)), arm.colour)


def score_cell(arm: Arm, metric: Metric) -> Cell:
    if not (score := arm.score(metric.key)):
        return Cell(UNMEASURED)
    spread = metric.span(score.ends) if score.bounds or score.margin is not None else ""
    return Cell(metric.number(score.mean), spread)


def metrics_shown(arm: Arm) -> list[Metric]:
    """The headline first. summary.csv has all."""
    rates = ("sensitivity", "specificity") if arm.shows_rates else ("precision", "recall")
    known = arm.data.outcome.metrics
    of_classes = (*rates, "accuracy", "f1", "auc", "balanced_accuracy", "brier")
    usual = of_classes if arm.data.classes else known
    typical = mean(arm.scores(arm.data.outcome.headline.key).values())
    others = (known[key] for key in usual if key in known and key != arm.metric.key)
    return [arm.metric, *(in_unit(metric, typical) for metric in others)]


def terms_explained(arm: Arm) -> str:
    positive = formatting.shorten(arm.positive or "", 41)
    rates = f"Sensitivity is the share of “{positive}” caught, specificity of the rest cleared. "
    terms = rates if arm.shows_rates else f"{arm.words.terms} "
    return f"{terms}The trivial model {arm.words.trivial}.".lstrip()


def scores_table(arms: Sequence[Arm]) -> Table:
    """On the held-out rows of all sites. Only the headline has its interval."""
    headline, *others = metrics = metrics_shown(arms[0]) + further_metrics(arms)
    columns: Columns = {"Arm": arm_cell, "Model": _model, "Seeds": lambda arm: str(len(arm.seeds))}
    columns[headline.head] = partial(score_cell, metric=headline)
    columns |= {metric.head: partial(_mean_score, metric) for metric in others}
    floors = [
        [title, "", "", *(metric.number(arm.trivial(metric.key)) for metric in metrics)]
        for title, arm in trivial_rows(arms)
    ]
    return Table.of(arms, columns, floors)


def _model(arm: Arm) -> Cell:
    return Cell(training.said(arm, "model.name"), training.method(arm))


def _mean_score(metric: Metric, arm: Arm) -> str:
    return metric.number(mean(arm.scores(metric.key).values()))


def training_columns(arms: Sequence[Arm]) -> Columns:
    columns: Columns = {"Optimiser": training.optimiser, "Schedule": training.schedule}
    if any(arm.trials for arm in arms):
        columns["Trials"] = lambda arm: formatting.count(trial_count(arm) or None)
        columns["Chosen"] = lambda arm: "; ".join(tuning.chosen(arm))
    return columns


def backdoor_table(arms: Sequence[Arm]) -> Table:
    metric = arms[0].metric
    columns: Columns = {
        "Arm": arm_cell,
        BACKDOOR.head: partial(score_cell, metric=BACKDOOR),
        f"Clean {metric.name}" + " %" * (metric.scale != 1): partial(score_cell, metric=metric),
    }
    return Table.of(arms, columns).noted(backdoors.meaning(arms))


def race_table(field: Sequence[Race], *, brief: bool = False) -> Table:
    metric = field[0].arm.metric
    columns: Columns = {
        "Arm": lambda race: arm_cell(race.arm),
        f"Final {metric.name}" + " %" * (metric.scale != 1): lambda r: score_cell(r.arm, metric),
        "Simulated time": races.seconds,
        "Speed-up": races.speed_up,
    }
    if not brief:
        columns["Sent until then"] = lambda race: formatting.size(race.until("sent_bytes"))
        columns["Seeds that reach it"] = lambda race: f"{race.arrived} of {len(race.arrivals)}"
    return Table.of(field, columns)


def trivial_rows(arms: Sequence[Arm]) -> list[tuple[str, Arm]]:
    """The trivial model's title and an arm with its rows, for test and for validation rows."""
    firsts = (some[0] for some in grouped(arms, lambda arm: arm.validation).values())
    return [("trivial model" + " (validation)" * arm.validation, arm) for arm in firsts]


def gains_table(decision: Decision, sites: Sequence[SiteGain], *, brief: bool = False) -> Table:
    metric = decision.arm.metric
    columns: Columns = {
        "Site": lambda site: formatting.shorten(site.site, 51),
        "Alone": lambda site: metric.number(site.alone),
        "Joined": lambda site: metric.number(site.joined),
        "Gain": lambda site: metric.signed(site.gain.mean) if site.gain else UNMEASURED,
        "95% interval": joining.interval,
        "Verdict": lambda site: _verdict(site.verdict),
        "Rows per split": lambda site: formatting.count(site.rows),
    }
    if brief:
        del columns["95% interval"], columns["Rows per split"]
    return Table.of_sites(sites, columns, lambda site: site.gain and site.gain.mean, "gain")


def comparisons_table(pairs: Sequence[Comparison]) -> Table:
    metric = pairs[0].arm.metric
    columns: Columns = {
        "Arm": lambda pair: named(pair.arm),
        "Against": lambda pair: named(pair.other),
        "Difference": lambda pair: metric.signed(pair.difference.mean),
        "95% interval": lambda pair: (
            UNMEASURED
            if pair.difference.margin is None
            else metric.signed_span(pair.difference.ends)
        ),
        "Verdict": lambda pair: _verdict(pair.verdict),
        "They differ in": _differing,
    }
    return Table.of(pairs, columns)


def _differing(pair: Comparison) -> str:
    keys = sorted(differing(pair.arm, pair.other), key=lambda key: key != "model.name")
    return formatting.listed(["mode"] * (pair.arm.mode != pair.other.mode) + keys, 3) or UNMEASURED


def update_table(arm: Arm, changes: Sequence[tuple[str, Change]]) -> Table:
    metric = arm.metric
    columns: Columns = {
        "Site": lambda pair: formatting.shorten(pair[0], 51),
        "Rows": lambda pair: formatting.count(pair[1].rows),
        "Before": lambda pair: metric.number(pair[1].before),
        "After": lambda pair: metric.number(pair[1].after),
        "Gain": lambda pair: metric.signed(pair[1].gain.mean),
    }
    return Table.of_sites(changes, columns, lambda pair: pair[1].gain.mean, "gain")


def _verdict(verdict: str) -> Cell:
    return Cell(verdict, tone=_TONES.get(verdict, "open"))


def thresholds_table(arm: Arm) -> Table:
    def share(part: int, rest: int) -> str:
        return formatting.rate(part / (part + rest) if part + rest else None)

    rows = [
        [
            f"{cut:g}",
            share(tp, fn),
            share(tn, fp),
            share(tp, fp),
            share(tn, fn),
            share(tp + fp, tn + fn),
        ]
        for (tp, fp, fn, tn), cut in thresholds.cuts(arm).items()
    ]
    return Table(["Threshold", "Sens. %", "Spec. %", "PPV %", "NPV %", "Flagged %"], rows)


def times_table(arms: Sequence[Arm]) -> Table:
    columns: Columns = {
        "Arm": named,
        "Rounds": lambda arm: formatting.count(mean(len(run.rounds) for run in arm.runs)),
        "Training CPU": _total("train_cpu_s", formatting.seconds),
        "Evaluation CPU": _total("eval_cpu_s", formatting.seconds),
        "Server CPU": _total("aggregate_cpu_s", formatting.seconds),
        "Wall time": _total("wall_s", formatting.seconds),
        "Round: slowest site": _a_round("cpu_slowest_s", max),
        "Round: all sites": _a_round("cpu_sum_s", sum),
    }
    return Table.of(arms, columns)


def sizes_table(arms: Sequence[Arm]) -> Table:
    columns: Columns = {
        "Arm": named,
        "Peak RAM": _total("peak_rss_mb", formatting.megabytes),
        "Sent per round": _total("bytes_sent", formatting.size),
        "Received per round": _total("bytes_received", formatting.size),
        "Model file": _total("model_file_bytes", formatting.size),
        "Inference per row": _total("inference_us", formatting.microseconds),
    }
    return Table.of(arms, columns)


def audit_table(arms: Sequence[Arm]) -> Table:
    columns: Columns = {
        "Arm": arm_cell,
        "Lower bound on ε": epsilon_text.lower_bound,
        "Verdict": epsilon_text.verdict,
        "Attack AUC": lambda arm: formatting.fraction(arm.attack("attack_auc")),
        "True positives %": lambda arm: formatting.interval(arm.attack("attack_tpr")),
        "False positives %": lambda arm: formatting.interval(arm.attack("attack_fpr")),
    }
    return Table.of(arms, columns)


def dropouts_table(arms: Sequence[Arm]) -> Table:
    columns: Columns = {
        "Arm": named,
        "Answers missing %": lambda arm: formatting.percent(absences.share(arm)),
        "Rounds aggregated": lambda arm: "{:,} of {:,}".format(*absences.aggregated(arm)),
    }
    return Table.of(arms, columns)


def site_scores_table(arms: Sequence[Arm]) -> Table:
    """The headline on each site's own rows. In a local arm, it is that of the site's own model."""
    metric = arms[0].metric
    sites = list(dict.fromkeys(site.name for arm in arms for site in arm.data.sites))

    def score(arm: Arm, site: str) -> float | None:
        found = arm.scores_at(site)
        return None if too_few(found, metric.key) else mean(getattr(s, metric.key) for s in found)

    def cell(arm: Arm, site: str) -> str:
        if (value := score(arm, site)) is not None:
            return metric.number(value)
        empty = (own.name for own in arm.data.sites if not (own.rows_test or own.withheld))
        return TOO_FEW if arm.scores_at(site) or site in empty else UNMEASURED

    columns: Columns = {"Site": str, **{named(arm): partial(cell, arm) for arm in arms}}
    table = Table.of_sites(sites, columns, lambda s: mean(score(arm, s) for arm in arms), "score")
    means = (mean(score(arm, site) for site in sites) for arm in arms if named(arm) in table.head)
    return replace(table, foot=[["Mean over sites", *map(metric.number, means)]])


def site_errors_table(arm: Arm) -> Table:
    """Of an outcome without classes: every score at each site that has enough rows for one."""
    found = arm.sound_scores()

    def cell(show: Show, key: str) -> Callable[[str], str]:
        return lambda site: show(mean(getattr(scores, key) for scores in found[site]))

    columns: Columns = {
        "Site": lambda site: formatting.shorten(site, 51),
        "Rows per split": cell(formatting.count, "rows"),
        "Events": cell(formatting.count, "events"),
        **{metric.head: cell(metric.number, metric.key) for metric in metrics_shown(arm)},
        f"Trivial {arm.metric.name}": lambda site: arm.metric.number(arm.trivial_at(site)),
    }
    return Table.of_sites(list(found), columns, lambda site: arm.score_at(site).mean, "score")


def site_costs_table(arm: Arm) -> Table:
    """A site's CPU is summed over rounds."""

    def cost(name: str, over_rounds: Combine, show: Show) -> Callable[[str], str]:
        return lambda site: show(arm.at_site(site, over_rounds, name))

    columns: Columns = {
        "Site": str,
        "Training CPU": cost("train_cpu_s", sum, formatting.seconds),
        "Evaluation CPU": cost("eval_cpu_s", sum, formatting.seconds),
        "Peak RAM": cost("peak_rss_mb", max, formatting.megabytes),
        "Sent per round": cost("bytes_sent", median, formatting.size),
        "Received per round": cost("bytes_received", median, formatting.size),
        "Inference per row": cost("inference_us", median, formatting.microseconds),
    }
    return Table.of_sites(arm.sites, columns, lambda s: arm.at_site(s, sum, "train_cpu_s"), "CPU")


def split_table(data: Data) -> Table:
    def of_class(k: int) -> Callable[[SiteData], str]:
        return lambda site: formatting.count(
            site.train_by_class[k] if site.train_by_class else None
        )

    counts = [site.train_by_class or site.test_by_class for site in data.sites]
    classes = excerpts.largest(np.sum(counts, axis=0), excerpts.MOST_CLASSES)
    columns: Columns = {
        "Site": lambda site: site.name if site.trains else Cell(site.name, "does not train"),
        "Held out": lambda site: formatting.rows(site.rows_test, withheld=site.withheld),
        "Training": lambda site: formatting.rows(site.rows_train, withheld=site.withheld),
        **{f"“{data.classes[k]}”": of_class(k) for k in classes},
    }
    table = Table.of_sites(data.sites, columns, lambda site: site.rows_train, "training rows")
    note = f"Of {len(data.classes):,} classes, the {len(classes)} largest are shown."
    return table.noted(note * (len(classes) < len(data.classes)))


def _total(name: str, show: Show) -> Callable[[Arm], str]:
    return lambda arm: show(arm.total(name))


def _a_round(name: str, over_sites: Combine) -> Callable[[Arm], str]:
    def read(run: RunRecord) -> float | None:
        if run.totals and run.totals.train_cpu_s is None:
            return None  # the sites told no times, so the record has only the server's
        return mean(getattr(r, name) for r in run.rounds)

    return lambda arm: formatting.seconds(mean(arm.by_seed(read, over_sites).values()))
