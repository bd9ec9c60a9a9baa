"""The folded sections of the page. Each gives the blocks for the scored arms of one data set."""

from collections.abc import Callable, Iterator

from flsuite.report import officer
from flsuite.report.charts.classes import confusion_figure
from flsuite.report.charts.diagnostics import calibration_figure, roc_figure
from flsuite.report.outputs import plots, tables
from flsuite.report.outputs.blocks import Block, Heading, Links, Plots, Table, Text
from flsuite.report.outputs.coefficients import coefficients, odds_ratios
from flsuite.report.outputs.plots import panels, sweeps_epsilon
from flsuite.report.statistics.arms import Arm, further_metrics, grouped, point_of, rows_called
from flsuite.report.statistics.comparisons import against_best, paired, rivals
from flsuite.report.statistics.gains import decisions
from flsuite.report.statistics.races import is_timed, races
from flsuite.report.statistics.thresholds import with_curves
from flsuite.report.wording import (
    absences,
    advice,
    backdoors,
    clients,
    epsilon_text,
    excerpts,
    formatting,
    joining,
    training,
    tuning,
)
from flsuite.report.wording import races as race_text
from flsuite.report.wording.updates import updates
from flsuite.store.records import ALL_CLIENTS, RunRecord
from flsuite.store.results import Results

_MOST_PAIRS = 15


def _chief(arms: list[Arm]) -> Arm:
    """The arm that stands for all where there is room for one."""
    return advice.favourite(arms) or arms[0]


def _sites(arms: list[Arm]) -> Iterator[Block]:
    found = decisions(arms)
    for decision in found:
        yield Heading(epsilon_text.titled(decision.arm), decision.arm.colour)
        yield tables.gains_table(decision, decision.scored).noted(joining.undecided(decision) or "")
    if found:
        yield Text(" ".join(joining.remarks(found)))
    elif by_site := [arm for arm in arms if not arm.pooled_only and not arm.runs[0].clients]:
        yield Text(f"{arms[0].metric.head} on each site's own {rows_called(by_site)} rows.")
        yield from map(tables.site_scores_table, panels(by_site))
        if any(arm.mode == "federated" for arm in by_site):
            yield Text(
                "This study does not say whether a site gains by joining. That needs an arm with "
                '`mode = "local"` on the same data and split.'
            )
    yield Text(joining.no_verdicts(arms) or "")


def _scores(arms: list[Arm]) -> Iterator[Block]:
    note = f"The final models on all sites' {rows_called(arms)} rows."
    if any(arm.has_interval for arm in arms):
        note += f" Under the {arms[0].metric.name} is its 95% interval."
    if not all(arm.has_interval for arm in arms):
        note += " One seed gives no interval."
    if any(arm.mode == "local" and not arm.vertical for arm in arms):
        note += " A local model is scored on other sites' rows too, so its gap is no site's gain."
    notes = tables.terms_explained(arms[0]), training.own_models(arms), backdoors.meaning(arms)
    yield tables.scores_table(arms).noted(note, *notes)
    if len((chief := _chief(arms)).seeds) > 1 or chief.resampled:
        yield Text(advice.method(chief))


def _comparisons(arms: list[Arm]) -> Iterator[Block]:
    arms = rivals(arms)
    pairs, note = paired(arms), "The arm's score less the other's, paired by seed."
    if len(pairs) > _MOST_PAIRS:
        pairs, note = against_best(arms), f"{note} `comparisons.csv` has the other pairs."
    if pairs:
        yield tables.comparisons_table(pairs).noted(note)
        yield Plots([("Paired differences", plots.differences(pairs))])


def _tuning(arms: list[Arm]) -> Iterator[Block]:
    if any(arm.trials for arm in arms):
        table = Table.of(arms, {"Arm": tables.named} | tables.training_columns(arms))
        yield table.noted(tuning.method(arms), training.own_steps(arms))
        yield Text("`tuning.csv` has each trial's score.")


def _updates(arms: list[Arm]) -> Iterator[Block]:
    for update in updates(arms):
        yield Text(update.sentence, "plain")
        yield Text(" ".join(update.notes))
        yield tables.update_table(update.arm, list(update.by_site.items()))


def _errors(arms: list[Arm]) -> Iterator[Block]:
    chief, curved = _chief(arms), with_curves(arms)
    if not chief.data.classes:
        return
    drawn = []
    for panel in panels(curved):
        drawn += [("ROC curve", roc_figure(panel)), ("Calibration", calibration_figure(panel))]
    yield Plots([*drawn, (plots.CONFUSION, confusion_figure(chief))])
    if noisy := [f"“{arm.title}”" for arm in curved if arm.noisy]:
        yield Text(f"The counts of {formatting.listed(noisy)} are noisy.")
    if chief in curved and chief.positive is not None:
        note = (
            f"A row is flagged if its probability of “{chief.positive}” reaches the threshold. "
            "PPV and NPV are the predictive values: the shares of the flagged and of the "
            "unflagged rows that are right."
        )
        yield Heading(chief.title, chief.colour)
        yield tables.thresholds_table(chief).noted(note)
    yield Text(advice.thresholds(arms) or "")


def _errors_by_site(arms: list[Arm]) -> Iterator[Block]:
    """In place of thresholds and a confusion matrix, for an outcome that has no classes."""
    if not (chief := _chief(arms)).data.classes and chief.sound_scores():
        yield Heading(chief.title, chief.colour)
        yield tables.site_errors_table(chief)
        yield Plots([("Score at each site", plot) for plot in plots.by_site(chief)])


def _privacy(arms: list[Arm]) -> Iterator[Block]:
    yield Text(advice.privacy_cost(arms) or "", "plain")
    audited = [arm for arm in arms if arm.audited]
    if sweeps_epsilon(arms):
        drawn = [(plots.BY_EPSILON, plot) for plot in plots.by_epsilon(arms, arms[0].metric.key)]
        if sweeps_epsilon(audited):
            attacks = plots.by_epsilon(audited, "attack_auc")
            drawn += [("Attack AUC against epsilon", plot) for plot in attacks]
        yield Plots(drawn)
    for who, said in epsilon_text.terms(arms):
        yield Text(said, lead=f"{who}:")
    if audited:
        yield Heading("Can an attacker tell which rows were trained on?")
        note = "Guessing has an attack AUC of 0.5. An attack that fails does not prove privacy."
        yield tables.audit_table(audited).noted(note)


def officer_links(results: Results, arms: list[Arm]) -> Iterator[Block]:
    """Failed runs have a page too, so this takes all arms."""

    def link(run: RunRecord) -> tuple[str, str]:
        site = f" at {run.settings['site']}" if run.settings["site"] else ""
        site += f" without {unseen}" if (unseen := run.settings.get("leave_site_out")) else ""
        failed = " (failed)" * (run.status == "failed")
        return f"{run.settings['seed']}{site}{failed}", officer.link(run)

    if disclosing := [arm for arm in arms if arm.discloses]:
        yield Heading("For the data-protection officer")
        yield Text("Each private run has a page in plain words. By arm and seed:")
    left_out = grouped(results.left_out, lambda own: point_of(own.label.arm, own.label.sweep))
    for arm in disclosing:
        more = (own.record for own in left_out.get(point_of(arm.name, arm.sweep), ()))
        yield Links(tables.named(arm), [link(run) for run in (*arm.records, *more) if run.privacy])


def absent_sites(arms: list[Arm]) -> Iterator[Block]:
    """Those of failed runs too, so this takes all arms."""
    yield tables.dropouts_table([arm for arm in arms if arm.has_dropouts])
    lines, most = absences.listing(arms), excerpts.MOST_SITES
    note = f"Not shown: {formatting.counted(len(lines) - most, 'more line')}." * (len(lines) > most)
    yield Table(["Run", "Site", "Missed", "Why"], lines[:most], note=note)


def _clients(arms: list[Arm]) -> Iterator[Block]:
    for arm in arms:
        if crowd := arm.runs[0].clients:  # each seed has clients of its own
            yield from (Heading(arm.title, arm.colour), Text(clients.turnout(arm, crowd)))
            yield from (clients.spread_table(crowd), clients.sizes_table(crowd))


def _rounds(arms: list[Arm]) -> Iterator[Block]:
    loss = arms[0].data.outcome.metrics.get("loss")
    drawn = [
        (f"{metric.head} by round", plot)
        for metric in filter(None, (arms[0].metric, loss, *further_metrics(arms)))
        for plot in plots.by_round(arms, metric.key)
    ]
    yield Plots(drawn)
    if drawn and any(len(arm.seeds) > 1 for arm in arms):
        yield Text("A line is the mean over seeds, in a band that holds the middle half of them.")


def _time(arms: list[Arm]) -> Iterator[Block]:
    """Without a clock or a second arm, a plot would only repeat the curve by round."""
    for field in (fields := races(arms)):
        yield from (Text(f"{race_text.sentence(field)}.", "plain"), tables.race_table(field))
    yield Text(race_text.METHOD * bool(fields))
    sums = ["simulated_s"] * any(map(is_timed, arms))
    sums += ["sent_bytes"] * bool(sums or sum(arm.mode == "federated" for arm in arms) > 1)
    yield Plots([(plots.BY_SUM[key], plot) for key in sums for plot in plots.by_sum(arms, key)])


def _costs(arms: list[Arm]) -> Iterator[Block]:
    yield tables.times_table(arms)
    note = "CPU is summed over sites and rounds. Traffic is the median for one site."
    yield tables.sizes_table(arms).noted(note)
    if (chief := _chief(arms)).mode == "federated" and not chief.runs[0].clients:
        yield from (Heading(chief.title, chief.colour), tables.site_costs_table(chief))


def _data(arms: list[Arm]) -> Iterator[Block]:
    """Once for each way in which arms partition the rows, as far as a private run tells."""

    def split(arm: Arm) -> str:
        sites = ((s.name, s.trains, s.rows_train, s.test_by_class) for s in arm.data.sites)
        return str([*sites, arm.data.dropped])

    notes, variants = list[str](), grouped(arms, split).values()
    for users in variants:
        example = min(users, key=lambda arm: arm.privacy is not None)
        data = example.data
        if len(variants) > 1:
            yield Heading(formatting.listed(arm.title for arm in users))
        yield Text(f"{_holdings(example)}, in seed {next(iter(example.seeds))}.", "plain")
        if not example.pooled_only:
            yield tables.split_table(data)
        elif idle := [site.name for site in data.sites if not site.trains]:
            yield Text(f"Not trained on: {formatting.listed(idle)}.")
        dropped = "; ".join(f"{reason}: {rows:,}" for reason, rows in data.dropped.items())
        notes += (note for arm in users for note in arm.data.notes)
        notes.append(dropped and f"Rows left out before the split: {dropped}.")
    yield from map(Text, dict.fromkeys([*notes, arms[0].data.credit]))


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
    of = f"in {len(data.classes):,} classes" if data.classes else f"which predict {arm.words.what},"
    return f"{data.name}: {rows}, {of} at {sites_counted(arm)}"


def sites_counted(arm: Arm) -> str:
    if crowd := arm.runs[0].clients:
        return formatting.counted(crowd.count, "site")
    if arm.data.sites[0].name == ALL_CLIENTS:
        return "many sites"
    return formatting.counted(len(arm.data.parties or arm.data.sites), "site")


def _weights(arms: list[Arm]) -> Iterator[Block]:
    if not any(arm.runs[0].fit for arm in arms):
        yield from coefficients(_chief(arms))


# By the id of each section: its title and its blocks. One without blocks is left out.
SECTIONS: dict[str, tuple[str, Callable[[list[Arm]], Iterator[Block]]]] = {
    "sites": ("Each site", _sites),
    "scores": ("Scores", _scores),
    "comparisons": ("Arms compared", _comparisons),
    "tuning": ("Tuning", _tuning),
    "updates": ("Update", _updates),
    "privacy": ("Privacy", _privacy),
    "odds": ("Odds ratios", odds_ratios),
    "coefficients": ("Coefficients", _weights),
    "thresholds": ("Errors and thresholds", _errors),
    "errors": ("Errors by site", _errors_by_site),
    "clients": ("Clients", _clients),
    "rounds": ("Rounds", _rounds),
    "time": ("Time and traffic", _time),
    "costs": ("Costs", _costs),
    "data": ("Data", _data),
}
