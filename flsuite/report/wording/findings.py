"""What the figures say, in plain words."""

import itertools
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median

from flsuite.report.statistics.arms import Arm, grouped
from flsuite.report.statistics.comparisons import (
    DROPOUT,
    PRIVACY,
    SECAGG,
    baseline,
    difference,
    differing,
    families,
    given_up,
    with_own_noise,
    without_dropouts,
    without_privacy,
    without_secagg,
)
from flsuite.report.statistics.estimates import ENOUGH_SEEDS, Estimate
from flsuite.report.wording import absences, epsilon_text, faults, formatting
from flsuite.store.records import RunRecord
from flsuite.store.results import Results

_TIE = 0.00005  # a difference that prints as 0.00 points
_WIDE = 0.03  # a margin beyond which "within seed noise" would mislead by itself
_UNTIMED = "With noisy scores, sites tell no CPU time"


@dataclass(frozen=True)
class Finding:
    """An arm, or an epsilon sweep, against its baselines."""

    score: str
    cost: str


def findings(arms: list[Arm]) -> list[Finding]:
    """What federation, privacy, secure aggregation and drop-outs gain or cost.

    They take turns, so that the first few findings cover them all.
    """
    kin = families(arms)
    plain_first = sorted(
        arms, key=lambda arm: (arm.privacy is not None, arm.secagg, arm.has_dropouts)
    )
    kinds = (
        filter(None, (_federation(arm, arms) for arm in plain_first)),
        filter(None, (_privacy(family, arms) for family in kin)),
        filter(None, (_secagg(family, arms) for family in kin)),
        filter(None, (_dropouts(arm, arms) for arm in plain_first)),
    )
    return [finding for turn in itertools.zip_longest(*kinds) for finding in turn if finding]


def caveats(results: Results, arms: list[Arm]) -> list[str]:
    """What is wrong with the data or a joint model, and what the figures do not cover."""
    failed = sum(entry.record.status == "failed" for entry in results.entries)
    planned = formatting.counted(len(results.entries) + results.pending, "run")
    notes = epsilon_text.alarms(arms) + faults.data_warnings(arms)
    notes += faults.model_warnings([arm for arm in arms if arm.mode != "local"])
    if tuning := dict.fromkeys(f"“{formatting.printable(a.name)}”" for a in arms if a.validation):
        whose = (
            "All scores"
            if all(a.validation for a in arms)
            else f"The scores of {formatting.listed(tuning)}"
        )
        notes.append(f"{whose} are on validation rows: they serve to choose, not to report.")
    if failed:
        notes.append(f"{failed:,} of {planned} failed. No figure here includes a failed run.")
    for fit in (entry for entry in results.final_fits if entry.record.status == "failed"):
        notes.append(
            formatting.printable(f"The final fit of “{fit.label.arm}” failed: {fit.record.error}")
        )
    if results.pending:
        notes.append(f"{results.pending:,} of {planned} did not finish. Run the study again.")
    if unscored := [f"“{arm.title}”" for arm in arms if not arm.runs]:
        notes.append(f"There is no score for {formatting.listed(unscored)}.")
    for arm in arms:
        notes += faults.other_warnings(arm)
        if left_out := sorted({run.settings["seed"] for run in arm.complete} - arm.seeds.keys()):
            noun = "seeds" if len(left_out) > 1 else "seed"
            seeds = f"{noun} {formatting.listed(map(str, left_out))}"
            notes.append(f"“{arm.title}” leaves out {seeds}, which not every site completed.")
        if unscored_seeds := len(arm.seeds) - len(arm.scores(arm.metric.key)):
            notes.append(
                f"The {arm.metric.name} of “{arm.title}” leaves out "
                f"{formatting.counted(unscored_seeds, 'seed')} whose held-out rows have one class."
            )
        if arm.mode == "local" and arm.runs:
            listed = None if arm.vertical else arm.settings.get("data.sites")
            sites = len(listed or arm.data.sites)
            if (trained := len(arm.runs_by_site)) < sites:
                notes.append(f"“{arm.title}” covers only {trained} of {sites} sites.")
    notes += absences.warnings(arms)
    if results.superseded:
        older = formatting.counted(results.superseded, "stored run")
        notes.append(f"Left out: {older} of other settings, data or code (superseded).")
    return notes


def failures(arms: list[Arm]) -> list[tuple[str, str]]:
    """Which runs failed and why, once for each arm and error."""
    return [
        (
            f"{arm.title}: {formatting.listed(map(_place, runs), most=4)}",
            formatting.uncoloured(error),
        )
        for arm in arms
        for error, runs in grouped(
            (run for run in arm.records if run.status == "failed"), lambda run: str(run.error)
        ).items()
    ]


def _place(run: RunRecord) -> str:
    site = run.settings["site"]
    return f"seed {run.settings['seed']}" + ("" if site is None else f" at {site}")


def _federation(arm: Arm, arms: list[Arm]) -> Finding | None:
    """A private arm with a non-private twin is compared only with baselines of the same privacy.

    Local models are no baseline here: on other sites' rows they lose more than any site gains.
    """
    if arm.mode != "federated" or without_secagg(arm, arms):
        return None
    if without_privacy(arm, arms):
        arms = [other for other in arms if PRIVACY not in differing(arm, other)]
    local, central = (baseline(arm, mode, arms) for mode in ("local", "central"))
    if not (local or central):
        return None
    sentences = [f"{_called(arm, 'Federated training')} {_reaches(arm)}."]
    if central:
        gap = _gap(arm, central, _called(central, "central training"))
        sentences.append(f"It {gap}{_also(arm, central)}.")
    return Finding(" ".join(sentences), _cost(arm, central))


def _privacy(family: list[Arm], arms: list[Arm]) -> Finding | None:
    """One finding for a whole sweep, from its two ends."""
    pairs = [(arm, plain) for arm in family if (plain := given_up(arm, arms))]
    if not pairs:
        return None
    (first, plain), (last, its_plain) = pairs[0], pairs[-1]
    whom = f"the non-private “{plain.title}”"
    score = f"{epsilon_text.level(first)}, “{first.stem}” {_reaches(first)}. "
    score += f"It {_gap(first, plain, whom)}{_also(first, plain, PRIVACY)}."
    if own := with_own_noise(first, arms):
        whom = f"“{own.title}” with each site's own noise"
        score += f" It {_gap(first, own, whom)}{_also(first, own, PRIVACY)}."
    if last is not first:
        subject = "it" if last.stem == first.stem else f"“{last.stem}”"
        gap = _gap(last, its_plain, f"“{its_plain.title}”")
        score += f" {epsilon_text.level(last)}, {subject} {gap}."
    return Finding(score, _extra_cost(first, plain, PRIVACY))


def _secagg(family: list[Arm], arms: list[Arm]) -> Finding | None:
    for arm in family:
        if plain := without_secagg(arm, arms):
            gap = _gap(arm, plain, f"the unmasked “{plain.title}”")
            score = f"With {arm.protection}, “{arm.title}” {gap}{_also(arm, plain, SECAGG)}."
            return Finding(score, _extra_cost(arm, plain, SECAGG))
    return None


def _dropouts(arm: Arm, arms: list[Arm]) -> Finding | None:
    if not (whole := without_dropouts(arm, arms)):
        return None
    gap = _gap(arm, whole, f"“{whole.title}” with every site present")
    score = f"With {absences.share(arm):.1%} of its sites' answers missing, “{arm.title}” {gap}"
    return Finding(f"{score}{_also(arm, whole, DROPOUT)}.", f"{absences.rounds_said(arm)}.")


def _reaches(arm: Arm) -> str:
    metric = arm.metric
    score, floor = fmean(arm.scores(metric.key).values()), arm.trivial(metric.key)
    return f"reaches {metric.amount(score)} (trivial model: {metric.stated(floor)})"


def _called(arm: Arm, kind: str) -> str:
    return kind if arm.title == arm.mode else f"{kind} (“{arm.title}”)"


def _gap(arm: Arm, other: Arm, whom: str) -> str:
    gap = difference(arm, other)
    if abs(gap.mean) < _TIE and (gap.margin or 0) < _TIE:
        sentence = f"matches {whom}"
    else:
        size = formatting.interval(
            Estimate(abs(gap.mean), None if gap.bounds else gap.margin), arm.metric.number
        )
        unit = "" if arm.metric.scale == 1 else " points"
        sentence = f"is {size}{unit} {'above' if gap.mean >= 0 else 'below'} {whom}"
        if gap.bounds:
            sentence += f" (95% interval: {arm.metric.signed_span(gap.bounds)})"
        if gap.margin is None:
            sentence += ", though one seed cannot tell that from noise"
        elif abs(gap.mean) <= gap.margin:
            sentence += ", which is within seed noise"
            if gap.margin > _WIDE and len(arm.seeds) < ENOUGH_SEEDS:
                sentence += " (add seeds: so much noise can hide a large gap)"
    if arm.seeds.keys() != other.seeds.keys():
        sentence += (
            f", on the {formatting.counted(len(arm.seeds.keys() & other.seeds), 'seed')} in common"
        )
    return sentence


def _also(arm: Arm, other: Arm, named: str = "") -> str:
    implied = {named, SECAGG} if arm.shared_noise and named == PRIVACY else {named}
    keys = [key for key in differing(arm, other) if key not in implied]
    if "model.name" in keys:  # the models' own keys and rounds then differ as a matter of course
        own = ("model.", "rounds", "strategy")
        keys = [key for key in keys if key == "model.name" or not key.startswith(own)]
    return f"; the two also differ in {formatting.listed(keys, most=3)}" if keys else ""


def _cost(arm: Arm, central: Arm | None) -> str:
    sentence = _UNTIMED
    if (seconds := arm.total("train_cpu_s")) is not None:
        sentence = f"Training takes {formatting.seconds(seconds)} of CPU over all sites"
    if central and not (arm.noisy or central.noisy):
        sentence += f", against {formatting.seconds(central.total('train_cpu_s'))} centrally"
    who, traffic = "a site", arm.total
    if arm.vertical:  # the median over parties would hide the one that sends the most
        who, traffic = "the label holder", partial(arm.at_site, arm.sites[0], median)
    sent, received = traffic("bytes_sent"), traffic("bytes_received")
    if sent is not None and received is not None:
        out, back = formatting.size(sent), formatting.size(received)
        sentence += f"; {who} sends {out} and receives {back} per round"
    return f"{sentence}."


def _extra_cost(arm: Arm, plain: Arm, protection: str) -> str:
    def both(name: str, show: formatting.Show) -> str:
        return f"{show(arm.total(name))} against {show(plain.total(name))}"

    sentence = f"Training CPU is {both('train_cpu_s', formatting.seconds)} without {protection}"
    server = ", and the server's"
    if arm.noisy or plain.noisy:
        sentence, server = _UNTIMED, ". The server's CPU is"
    if arm.mode == "federated":
        sentence += f"{server} {both('aggregate_cpu_s', formatting.seconds)}. Per round, a "
        sentence += f"site sends {both('bytes_sent', formatting.size)}"
        sentence += f" and receives {both('bytes_received', formatting.size)}"
    return f"{sentence}."
