"""The report's tables, as text that is ready to show."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from flsuite.outcomes.metrics import METRICS
from flsuite.outcomes.quality import TOO_FEW, too_few
from flsuite.report.statistics import thresholds
from flsuite.report.statistics.arms import Arm, Combine, grouped
from flsuite.report.statistics.comparisons import difference, given_up, without_dropouts
from flsuite.report.statistics.estimates import mean
from flsuite.report.wording import absences, epsilon_text, excerpts, formatting
from flsuite.report.wording.formatting import Show
from flsuite.resolve import flatten
from flsuite.store.records import ALL_CLIENTS, Data, RunRecord

SITE_SCORES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
TRIVIAL = "trivial model"
Cell = Callable[[Arm], str]
_MOST_LISTED = 50  # items of a setting, such as the names of the sites

# The heading of each `SiteRound` figure, how its rounds combine, and its unit.
_SITE_COSTS: dict[str, tuple[str, Combine, Show]] = {
    "train_cpu_s": ("Training CPU", sum, formatting.seconds),
    "eval_cpu_s": ("Evaluation CPU", sum, formatting.seconds),
    "peak_rss_mb": ("Peak RAM", max, formatting.megabytes),
    "bytes_sent": ("Sent per round", median, formatting.size),
    "bytes_received": ("Received per round", median, formatting.size),
    "inference_us": ("Inference per row", median, formatting.microseconds),
}


@dataclass(frozen=True)
class Table:
    """The first cell of each row names it."""

    head: list[str]
    rows: list[list[str]]
    foot: list[list[str]] = field(default_factory=list)
    note: str = ""  # what is left out


def scores_table(arms: Sequence[Arm], *, macro: bool = False) -> Table:
    """Scores on the held-out rows of all sites, with their intervals."""
    names = SITE_SCORES | {"auc": "AUC"}
    if macro:
        names = {f"{name}_macro": head for name, head in names.items() if name != "accuracy"}
    table = _by_arm(arms, {head: partial(_interval, name=name) for name, head in names.items()})
    floors = [
        [title, *(formatting.percent(arm.trivial(n)) for n in names)]
        for title, arm in trivial_rows(arms)
    ]
    return replace(table, foot=floors)


def trivial_rows(arms: Sequence[Arm]) -> list[tuple[str, Arm]]:
    """The trivial model's title and an arm with its rows, for test and for validation rows."""
    firsts = (some[0] for some in grouped(arms, lambda arm: arm.validation).values())
    return [(f"{TRIVIAL} (validation)" if arm.validation else TRIVIAL, arm) for arm in firsts]


def intervals_said(arms: Sequence[Arm]) -> str:
    scores = (arm.score(arm.metric.key) for arm in arms)
    cut = any(score and score.margin and score.bounds for score in scores)
    return "± is the 95% interval over seeds." + cut * " In brackets it is cut to what is possible."


def costs_table(arms: Sequence[Arm]) -> Table:
    columns = {
        "Training CPU": _total("train_cpu_s", formatting.seconds),
        "Wall time": _total("wall_s", formatting.seconds),
        "Peak RAM": _total("peak_rss_mb", formatting.megabytes),
        "Sent": _total("bytes_sent", formatting.size),
        "Received": _total("bytes_received", formatting.size),
    }
    return _by_arm(arms, columns)


def thresholds_table(arm: Arm) -> Table:
    def share(part: int, rest: int) -> str:
        return formatting.rate(part / (part + rest) if part + rest else None)

    rows = [
        [
            f"{cut.threshold:g}",
            share(cut.true_positives, cut.false_negatives),
            share(cut.true_negatives, cut.false_positives),
            share(cut.true_positives, cut.false_positives),
            share(cut.true_negatives, cut.false_negatives),
            share(
                cut.true_positives + cut.false_positives, cut.true_negatives + cut.false_negatives
            ),
        ]
        for cut in thresholds.cuts(arm)
    ]
    values = (f"{kind} predictive value %" for kind in ("Positive", "Negative"))
    return Table(["Threshold", "Sensitivity %", "Specificity %", *values, "Flagged %"], rows)


def times_table(arms: Sequence[Arm]) -> Table:
    totals = {
        "Training CPU": "train_cpu_s",
        "Evaluation CPU": "eval_cpu_s",
        "Aggregation CPU": "aggregate_cpu_s",
        "Wall time": "wall_s",
    }
    columns = {head: _total(name, formatting.seconds) for head, name in totals.items()}
    return _by_arm(
        arms,
        {"Rounds": lambda arm: f"{mean(len(run.rounds) for run in arm.runs):.4g}"}
        | columns
        | {
            "Per round: slowest site": _a_round("cpu_slowest_s", max),
            "Per round: all sites": _a_round("cpu_sum_s", sum),
            "Per round: wall time": _a_round("wall_s", sum),
        },
    )


def sizes_table(arms: Sequence[Arm]) -> Table:
    return _by_arm(
        arms,
        {
            "Training rows": partial(total_rows, name="rows_train"),
            "Held-out rows": partial(total_rows, name="rows_test"),
            "Data size": lambda arm: formatting.size(
                None if arm.withheld else sum(site.data_bytes for site in arm.data.sites)
            ),
            "Model parameters": _total("model_bytes", formatting.size),
            "Model file": _total("model_file_bytes", formatting.size),
            "Inference per row": _total("inference_us", formatting.microseconds),
        },
    )


def total_rows(arm: Arm, name: str) -> str:
    """Held-out rows are counted when they are scored, so only noise makes those an estimate."""
    withheld = arm.noisy if name == "rows_test" else arm.withheld
    return formatting.rows(arm.total(name), withheld=withheld)


def privacy_table(arms: Sequence[Arm]) -> Table:
    """What each epsilon costs against the most similar arm without privacy."""
    plain = {arm: given_up(arm, arms) for arm in arms if arm.privacy}
    columns: dict[str, Cell] = {
        "Mechanism": lambda arm: getattr(arm.privacy, "mechanism", ""),
        **_epsilons(plain),
        **_against(plain, "no privacy"),
        "Training CPU": _total("train_cpu_s", formatting.seconds),
    }
    return _by_arm(plain, columns, name="stem")


def audit_table(arms: Sequence[Arm]) -> Table:
    audited = [arm for arm in arms if arm.audited]
    columns: dict[str, Cell] = {
        **_epsilons(audited),
        "Lower bound on ε": epsilon_text.lower_bound,
        "Verdict": epsilon_text.verdict,
        "Attack AUC": lambda arm: formatting.fraction(arm.attack("attack_auc")),
        "True positives %": lambda arm: formatting.interval(arm.attack("attack_tpr")),
        "False positives %": lambda arm: formatting.interval(arm.attack("attack_fpr")),
    }
    return _by_arm(audited, columns, name="stem")


def protection_table(arms: Sequence[Arm]) -> Table:
    """The terminal's: only the arms and the columns that have something to show."""
    shown = [arm for arm in arms if arm.privacy or arm.protection or arm.audited]
    columns = _epsilons(shown, claimed="ε")
    if any(arm.audited for arm in shown):
        columns["Audit: ε ≥"] = epsilon_text.lower_bound
        columns["Attack AUC"] = lambda arm: formatting.fraction(
            arm.attack("attack_auc"), margin=False
        )
    if any(arm.protection for arm in shown):
        columns["Exchange"] = lambda arm: arm.protection or "plain"
    return _by_arm(shown, columns, name="stem")


def dropouts_table(arms: Sequence[Arm]) -> Table:
    """What its drop-outs cost each arm, against the most similar arm without them."""
    whole = {arm: without_dropouts(arm, arms) for arm in arms if arm.has_dropouts}
    columns: dict[str, Cell] = {
        "Answers missing %": lambda arm: formatting.percent(absences.share(arm)),
        "Rounds aggregated, all seeds": lambda arm: "{:,} of {:,}".format(
            *absences.aggregated(arm)
        ),
    }
    return _by_arm(whole, columns | _against(whole, "no drop-outs"))


def absences_table(arms: Sequence[Arm]) -> Table:
    lines, most = absences.listing(arms), excerpts.MOST_SITES
    note = (
        f"Not shown: {formatting.counted(len(lines) - most, 'more line')}." if lines[most:] else ""
    )
    return Table(["Run", "Site", "Missed", "Why"], lines[:most], note=note)


def site_scores_table(arms: Sequence[Arm]) -> Table:
    """The headline by site and arm. A local arm has a second column: its models on all rows."""
    metric = arms[0].metric
    sites = list(dict.fromkeys(site.name for arm in arms for site in arm.data.sites))
    head, columns, cells = ["Site"], [], []
    for arm in arms:
        columns.append([_site_score(arm, site, metric.key) for site in sites])
        cells.append([_small(arm, site, metric.key) for site in sites])
        if arm.mode == "local":
            head += [f"{arm.title}: own rows", f"{arm.title}: all rows"]
            columns.append(list(map(arm.alone().get, sites)))
            cells.append([None] * len(sites))
        else:
            head.append(arm.title)
    shown = excerpts.sites_shown([mean(row) for row in zip(*columns, strict=True)])
    pairs = list(zip(cells, columns, strict=True))
    rows = [[sites[k], *(word[k] or metric.number(own[k]) for word, own in pairs)] for k in shown]
    foot = _mean_row(sites, [metric.number(mean(column)) for column in columns])
    return Table(head, rows, foot, excerpts.sites_note(len(sites), "their mean in this table"))


def site_costs_table(arm: Arm) -> Table:
    """All that one arm measured at each site. A site's CPU is summed over rounds."""
    data = grouped((s for run in arm.runs if run.data for s in run.data.sites), lambda s: s.name)
    sites = arm.sites
    scores = {site: [_site_score(arm, site, name) for name in SITE_SCORES] for site in sites}
    shown = excerpts.sites_shown([_site_score(arm, site, "f1") for site in sites])
    rows = [
        [
            site,
            *(_small(arm, site, "f1") or formatting.percent(score) for score in scores[site]),
            *(show(arm.at_site(site, how, name)) for name, (_, how, show) in _SITE_COSTS.items()),
            formatting.size(mean(own.data_bytes for own in data.get(site, ()) if not own.withheld)),
        ]
        for site in (sites[k] for k in shown)
    ]
    head = ["Site", *SITE_SCORES.values(), *(head for head, _, _ in _SITE_COSTS.values())]
    means = [formatting.percent(mean(column)) for column in zip(*scores.values(), strict=True)]
    foot = _mean_row(sites, [*means, *[""] * (len(_SITE_COSTS) + 1)])
    return Table([*head, "Data size"], rows, foot, excerpts.sites_note(len(sites), "F1"))


def _mean_row(sites: Collection[str], cells: list[str]) -> list[list[str]]:
    """A crowd's one line has its pooled score, which is no mean over its clients."""
    return [] if ALL_CLIENTS in sites else [["Mean over sites", *cells]]


def split_table(data: Data) -> Table:
    counts = [site.train_by_class or site.test_by_class for site in data.sites]
    classes = excerpts.classes_shown(np.sum(counts, axis=0))
    shown = excerpts.sites_shown([site.rows_train for site in data.sites])
    rows = [
        [
            site.name if site.trains else f"{site.name} (does not train)",
            *(
                formatting.rows(n, withheld=site.withheld)
                for n in (site.rows_train, site.rows_test)
            ),
            *(
                formatting.count(site.train_by_class[k] if site.train_by_class else None)
                for k in classes
            ),
        ]
        for site in (data.sites[k] for k in shown)
    ]
    head = ["Site", "Training", "Held out", *(f"Training: {data.classes[k]}" for k in classes)]
    note = excerpts.sites_note(len(data.sites), "training rows")
    if len(classes) < len(data.classes):
        note += f" Of {len(data.classes):,} classes, the {len(classes)} largest are shown."
    return Table(head, rows, note=note.strip())


def facts(
    arms: Sequence[Arm], section: str, skip: Sequence[str] = ()
) -> dict[str, list[tuple[str, str]]]:
    """A dict of the run records, such as `methods`: each key's values, with the arms they hold for.

    The arms are named only where a key has several values.
    """
    seen = dict.fromkeys(
        (key, _fact(value), arm.title)
        for arm in arms
        for run in arm.records
        for key, value in flatten(getattr(run, section)).items()
        if value is not None and key not in skip
    )
    found = {}
    for key, entries in grouped(seen, lambda entry: entry[0]).items():
        values = grouped(entries, lambda entry: entry[1])
        found[key] = [
            (value, formatting.listed(title for _, _, title in users) if len(values) > 1 else "")
            for value, users in values.items()
        ]
    return found


def _fact(value: Any) -> str:
    if isinstance(value, list) and (more := len(value[_MOST_LISTED:])):
        return f"{formatting.setting(value[:_MOST_LISTED])} and {more:,} more"
    return formatting.setting(value)


def _by_arm(arms: Iterable[Arm], columns: Mapping[str, Cell], name: str = "title") -> Table:
    rows = [[getattr(arm, name), *(cell(arm) for cell in columns.values())] for arm in arms]
    return Table(["Arm", *columns], rows)


def _against(others: Mapping[Arm, Arm | None], kind: str) -> dict[str, Cell]:
    metric = next((arm.metric for arm in others), METRICS["f1"])

    def gap(arm: Arm) -> str:
        other = others[arm]
        return formatting.change(difference(arm, other), metric) if other else formatting.UNMEASURED

    return {
        metric.head: lambda arm: formatting.interval(arm.score(metric.key), metric.number),
        f"{'Change' if metric.scale == 1 else 'Points'} against {kind}": gap,
        "Compared with": lambda arm: getattr(others[arm], "title", formatting.UNMEASURED),
    }


def _epsilons(arms: Collection[Arm], claimed: str = "Claimed ε") -> dict[str, Cell]:
    given = [arm.privacy for arm in arms if arm.privacy]
    columns: dict[str, Cell] = {}
    if any(guarantee.epsilon_nominal is not None for guarantee in given):
        columns["Nominal ε"] = epsilon_text.nominal
    if given:
        columns[claimed] = epsilon_text.claim
    return columns


def _interval(arm: Arm, name: str) -> str:
    return formatting.interval(arm.score(name))


def _total(name: str, show: Show) -> Cell:
    return lambda arm: show(arm.total(name))


def _a_round(name: str, over_sites: Combine) -> Cell:
    def read(run: RunRecord) -> float | None:
        if name != "wall_s" and run.totals and run.totals.train_cpu_s is None:
            return None  # the sites told no times, so the record has only the server's
        return mean(getattr(r, name) for r in run.rounds)

    return lambda arm: formatting.seconds(mean(arm.by_seed(read, over_sites).values()))


def _site_score(arm: Arm, site: str, name: str) -> float | None:
    found = arm.scores_at(site)
    return None if too_few(found, name) else mean(getattr(scores, name) for scores in found)


def _small(arm: Arm, site: str, name: str) -> str | None:
    """What stands in place of the score of a site that is too small for one."""
    if found := arm.scores_at(site):
        return TOO_FEW if too_few(found, name) else None
    unsplit = (own.name for own in arm.data.sites if not (own.rows_test or own.withheld))
    return TOO_FEW if site in unsplit else None
