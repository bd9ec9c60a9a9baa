"""The report's tables, as text that is ready to show."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from flsuite.experiments.report import absences, guarantees, text
from flsuite.experiments.report.arms import Arm, Combine, grouped
from flsuite.experiments.report.comparisons import difference, without_dropouts, without_privacy
from flsuite.experiments.report.estimates import mean
from flsuite.experiments.report.text import Show
from flsuite.records import Data, RunRecord
from flsuite.resolve import flatten

SITE_SCORES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
Cell = Callable[[Arm], str]

# The heading of each `SiteRound` figure, how its rounds combine, and its unit.
_SITE_COSTS: dict[str, tuple[str, Combine, Show]] = {
    "train_cpu_s": ("Training CPU", sum, text.seconds),
    "eval_cpu_s": ("Evaluation CPU", sum, text.seconds),
    "peak_rss_mb": ("Peak RAM", max, text.megabytes),
    "bytes_sent": ("Sent a round", median, text.size),
    "bytes_received": ("Received a round", median, text.size),
    "inference_us": ("Inference a row", median, text.microseconds),
}


@dataclass(frozen=True)
class Table:
    """The first cell of each row names it."""

    head: list[str]
    rows: list[list[str]]
    foot: list[list[str]] = field(default_factory=list)


def scores_table(arms: Sequence[Arm], *, macro: bool = False) -> Table:
    """Scores on the held-out rows of all sites, with their intervals."""
    names = SITE_SCORES | {"auc": "AUC"}
    if macro:
        names = {f"{name}_macro": head for name, head in names.items() if name != "accuracy"}
    return _by_arm(arms, {head: partial(_interval, name=name) for name, head in names.items()})


def times_table(arms: Sequence[Arm]) -> Table:
    totals = {
        "Training CPU": "train_cpu_s",
        "Evaluation CPU": "eval_cpu_s",
        "Aggregation CPU": "aggregate_cpu_s",
        "Wall time": "wall_s",
    }
    columns = {head: _total(name, text.seconds) for head, name in totals.items()}
    return _by_arm(
        arms,
        {"Rounds": lambda arm: f"{mean(len(run.rounds) for run in arm.runs):.4g}"}
        | columns
        | {
            "A round: slowest site": _a_round("cpu_slowest_s", max),
            "A round: all sites": _a_round("cpu_sum_s", sum),
            "A round: wall time": _a_round("wall_s", sum),
        },
    )


def sizes_table(arms: Sequence[Arm]) -> Table:
    return _by_arm(
        arms,
        {
            "Training rows": _total("rows_train", text.count),
            "Held-out rows": _total("rows_test", text.count),
            "Data size": lambda arm: text.size(sum(site.data_bytes for site in arm.data.sites)),
            "Model parameters": _total("model_bytes", text.size),
            "Model file": _total("model_file_bytes", text.size),
            "Inference a row": _total("inference_us", text.microseconds),
        },
    )


def privacy_table(arms: Sequence[Arm]) -> Table:
    """What each epsilon costs against the most alike arm without privacy."""
    plain = {arm: without_privacy(arm, arms) for arm in arms if arm.privacy}
    columns: dict[str, Cell] = {
        "Mechanism": lambda arm: getattr(arm.privacy, "mechanism", ""),
        **_epsilons(plain),
        **_against(plain, "no privacy"),
        "Training CPU": _total("train_cpu_s", text.seconds),
    }
    return _by_arm(plain, columns, name="stem")


def audit_table(arms: Sequence[Arm]) -> Table:
    audited = [arm for arm in arms if arm.audited]
    columns: dict[str, Cell] = {
        **_epsilons(audited),
        "Lower bound on ε": guarantees.lower_bound,
        "The lower bound": guarantees.verdict,
        "Attack AUC": lambda arm: text.fraction(arm.attack("attack_auc")),
        "True positives %": lambda arm: text.interval(arm.attack("attack_tpr")),
        "False positives %": lambda arm: text.interval(arm.attack("attack_fpr")),
    }
    return _by_arm(audited, columns, name="stem")


def protection_table(arms: Sequence[Arm]) -> Table:
    """The terminal's: only the arms and the columns that have something to show."""
    shown = [arm for arm in arms if arm.privacy or arm.protection or arm.audited]
    columns = _epsilons(shown, claimed="ε")
    if any(arm.audited for arm in shown):
        columns["Audit: ε ≥"] = guarantees.lower_bound
        columns["Attack AUC"] = lambda arm: text.fraction(arm.attack("attack_auc"), margin=False)
    if any(arm.protection for arm in shown):
        columns["Exchange"] = lambda arm: arm.protection or "plain"
    return _by_arm(shown, columns, name="stem")


def dropouts_table(arms: Sequence[Arm]) -> Table:
    """What its drop-outs cost each arm, against the most alike arm without them."""
    whole = {arm: without_dropouts(arm, arms) for arm in arms if arm.has_dropouts}
    columns: dict[str, Cell] = {
        "Answers missing %": lambda arm: text.percent(absences.share(arm)),
        "Rounds aggregated, all seeds": lambda arm: "{:,} of {:,}".format(
            *absences.aggregated(arm)
        ),
    }
    return _by_arm(whole, columns | _against(whole, "no drop-outs"))


def absences_table(arms: Sequence[Arm]) -> Table:
    return Table(["Run", "Site", "Missed", "Why"], absences.listing(arms))


def site_scores_table(arms: Sequence[Arm]) -> Table:
    """F1 by site and arm. A local arm has a second column: each site's model on all rows."""
    sites = list(dict.fromkeys(site.name for arm in arms for site in arm.data.sites))
    head, columns = ["Site"], []
    for arm in arms:
        own = {site.name: _site_score(arm, site.name, "f1") for site in arm.data.sites}
        columns.append([own.get(site) for site in sites])
        if arm.mode == "local":
            head += [f"{arm.title}: own rows", f"{arm.title}: all rows"]
            columns.append(list(map(arm.alone().get, sites)))
        else:
            head.append(arm.title)
    rows = [[site, *map(text.percent, row)] for site, *row in zip(sites, *columns, strict=True)]
    return Table(head, rows, [["Mean over sites", *(text.percent(mean(c)) for c in columns)]])


def site_costs_table(arm: Arm) -> Table:
    """All that one arm measured at each site. A site's CPU is summed over rounds."""
    data = grouped((s for run in arm.runs if run.data for s in run.data.sites), lambda s: s.name)
    sites = arm.sites
    scores = {site: [_site_score(arm, site, name) for name in SITE_SCORES] for site in sites}
    rows = [
        [
            site,
            *map(text.percent, scores[site]),
            *(show(arm.at_site(site, how, name)) for name, (_, how, show) in _SITE_COSTS.items()),
            text.size(mean(described.data_bytes for described in data.get(site, ()))),
        ]
        for site in sites
    ]
    head = ["Site", *SITE_SCORES.values(), *(head for head, _, _ in _SITE_COSTS.values())]
    means = [text.percent(mean(column)) for column in zip(*scores.values(), strict=True)]
    blank = [""] * (len(_SITE_COSTS) + 1)
    return Table([*head, "Data size"], rows, [["Mean over sites", *means, *blank]])


def split_table(data: Data) -> Table:
    private = [text.UNMEASURED] * len(data.classes)
    rows = [
        [
            site.name if site.trains else f"{site.name} (does not train)",
            *map(text.count, (site.rows_train, site.rows_test)),
            *(map(text.count, site.train_by_class) if site.train_by_class else private),
        ]
        for site in data.sites
    ]
    return Table(["Site", "Training", "Held out", *(f"Training: {c}" for c in data.classes)], rows)


def facts(
    arms: Sequence[Arm], section: str, skip: Sequence[str] = ()
) -> dict[str, list[tuple[str, str]]]:
    """A dict of the run records, such as `methods`: each key's values, with the arms they hold for.

    The arms are named only where a key has several values.
    """
    seen = dict.fromkeys(
        (key, text.setting(value), arm.title)
        for arm in arms
        for run in arm.records
        for key, value in flatten(getattr(run, section)).items()
        if value is not None and key not in skip
    )
    found = {}
    for key, entries in grouped(seen, lambda entry: entry[0]).items():
        values = grouped(entries, lambda entry: entry[1])
        found[key] = [
            (value, text.listed(title for _, _, title in users) if len(values) > 1 else "")
            for value, users in values.items()
        ]
    return found


def _by_arm(arms: Iterable[Arm], columns: Mapping[str, Cell], name: str = "title") -> Table:
    rows = [[getattr(arm, name), *(cell(arm) for cell in columns.values())] for arm in arms]
    return Table(["Arm", *columns], rows)


def _against(others: Mapping[Arm, Arm | None], kind: str) -> dict[str, Cell]:
    def gap(arm: Arm) -> str:
        return text.signed(difference(arm, other)) if (other := others[arm]) else text.UNMEASURED

    return {
        "F1 %": partial(_interval, name="f1"),
        f"Points against {kind}": gap,
        "Compared with": lambda arm: getattr(others[arm], "title", text.UNMEASURED),
    }


def _epsilons(arms: Collection[Arm], claimed: str = "Claimed ε") -> dict[str, Cell]:
    given = [arm.privacy for arm in arms if arm.privacy]
    columns: dict[str, Cell] = {}
    if any(guarantee.epsilon_nominal is not None for guarantee in given):
        columns["Nominal ε"] = guarantees.nominal
    if given:
        columns[claimed] = guarantees.claim
    return columns


def _interval(arm: Arm, name: str) -> str:
    return text.interval(arm.score(name))


def _total(name: str, show: Show) -> Cell:
    return lambda arm: show(arm.total(name))


def _a_round(name: str, over_sites: Combine) -> Cell:
    def read(run: RunRecord) -> float | None:
        return mean(getattr(r, name) for r in run.rounds)

    return lambda arm: text.seconds(mean(arm.by_seed(read, over_sites).values()))


def _site_score(arm: Arm, site: str, name: str) -> float | None:
    finals = (run.rounds[-1].sites.get(site) for run in arm.runs_at(site))
    return mean(getattr(final.scores, name) for final in finals if final and final.scores)
