"""Whether to join, and whether to use a model, in plain words."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from flsuite.outcomes.metrics import Metric
from flsuite.report.statistics import comparisons
from flsuite.report.statistics.arms import EPSILON, Arm
from flsuite.report.statistics.comparisons import Comparison, compared
from flsuite.report.statistics.estimates import Estimate
from flsuite.report.statistics.gains import Decision, decision_of
from flsuite.report.wording import backdoors, epsilon_text, formatting, joining, races, tuning
from flsuite.report.wording.faults import faults_of
from flsuite.store.records import RunRecord
from flsuite.store.results import Results
from flsuite.store.succession import kept_aside

_TRIED = 10  # arms of a sweep, in the search for one that is sound
# A mean gain, in its `Estimate.unit`, below which a model needs a site that gains to be advised.
_WORSE = -0.01


def headline(results: Results, arms: Sequence[Arm]) -> str:
    """One sentence of advice, for any study. What spoils it is said in the same breath."""
    if (arm := favourite(arms)) is None:
        return "There is no result, since no run has a score."
    if why := kept_aside(arm.runs[0]):
        said = f"Keep the old model, since {why}"
    elif planted := backdoors.sentence(arms):
        said = planted
    elif why := fault(arm):
        said = f"Do not use {_called(arm)}: {why}"
    elif arm.settings.get("start_from"):
        said = f"Use the updated model: it is no worse on the {arm.held_out} rows"
    elif decision := answer(arms):
        said = joining.whether_to_join(decision)
    elif field := races.chief(arms):
        said = races.sentence(field)
    else:
        said = _standing(arm, arms)
    doubts = list(_doubts(results, arm, arms))[:2]
    return formatting.printable(f"{said} ({'; '.join(doubts)})." if doubts else f"{said}.")


def favourite(arms: Sequence[Arm]) -> Arm | None:
    """The arm that the advice is about: a federated one without noise, where there is one.

    Where sites decide whether to join, a later arm must be shown to beat the first sound one.
    """
    scored = [arm for arm in arms if arm.headlines]
    joint = [arm for arm in scored if arm.mode == "federated"] or scored
    if not (joint := [arm for arm in joint if not arm.privacy] or joint):
        return None
    rivals = comparisons.on_same_splits(joint[0], joint)
    judged = [arm for arm in rivals[:_TRIED] if decision_of(arm, arms)]
    first, best = (
        next((arm for arm in order[:_TRIED] if not objection(arm, arms)), order[0])
        for order in (judged or rivals, comparisons.ranked(rivals))
    )
    shown = any(pair.verdict == "better" for pair in compared([(best, first)]))
    return first if judged and not shown else best


def answer(arms: Sequence[Arm]) -> Decision | None:
    """The verdicts of the `favourite`, if it has any."""
    arm = favourite(arms)
    return decision_of(arm, arms) if arm else None


def objection(arm: Arm, arms: Sequence[Arm]) -> str | None:
    """Why no site should use the arm's model."""
    if why := fault(arm):
        return why
    if backdoors.attacked([arm]):
        return "hostile sites have tried to plant a backdoor in it"
    decision = decision_of(arm, arms)
    if decision is None or decision.named("gains"):
        return None
    if worse := joining.losers(decision):
        return worse
    gains = [site.gain.mean / site.gain.unit for site in decision.sites if site.gain]
    if gains and fmean(gains) < _WORSE:
        return "no site is shown to gain, and on average sites do better alone"
    return None


def fault(arm: Arm) -> str | None:
    """What makes the model unfit, whatever it is compared with."""
    failed_audit = "it fails its privacy audit" if epsilon_text.exceeded(arm) else None
    return kept_aside(arm.runs[0]) or next(iter(faults_of(arm)), failed_audit)


def _standing(arm: Arm, arms: Sequence[Arm]) -> str:
    """Against the next best arm of its kind, or else against central training."""
    metric = arm.metric
    said = f"{_called(arm)} reaches {metric.amount(fmean(arm.headlines.values()))}"
    kin = (
        other
        for other in comparisons.on_same_splits(arm, arms)
        if other is not arm and (other.mode, not other.privacy) == (arm.mode, not arm.privacy)
    )
    rival = next(iter(comparisons.ranked(kin)), comparisons.most_alike(arm, "central", arms))
    if rival and (pairs := compared([(arm, rival)])):
        return f"{said}, and {gap(pairs[0])}"
    return said + beside_trivial(metric, arm.trivial(metric.key))


def beside_trivial(metric: Metric, trivial: float | None) -> str:
    return "" if trivial is None else f", where the trivial model has {metric.stated(trivial)}"


def gap(pair: Comparison) -> str:
    """Such as `is 1.20 ± 0.40 points above “central”`."""
    change, whom = pair.difference, _called(pair.other)
    if pair.verdict == "same":
        return f"matches {whom}"
    size = Estimate(abs(change.mean), None if change.bounds else change.margin)
    said = f"is {_amount(size, pair.arm)} {'above' if change.mean >= 0 else 'below'} {whom}"
    if change.margin is None:
        return f"{said}, though one seed cannot tell that from noise"
    noise = "the luck of the rows" if pair.arm.resampled else "seed noise"
    return f"{said}, which is within {noise}" if pair.verdict == "cannot tell" else said


def _called(arm: Arm) -> str:
    return formatting.quoted(arm.title)


def _amount(size: Estimate, arm: Arm) -> str:
    said = formatting.interval(size, arm.metric.number).replace("-", "\N{MINUS SIGN}")
    return said + " points" * (arm.metric.scale != 1)


def _doubts(results: Results, arm: Arm, arms: Sequence[Arm]) -> Iterator[str]:
    """The gravest first."""
    if any(epsilon_text.exceeded(other) for other in arms if other is not arm):
        yield "an audit contradicts a claimed ε"
    if lost := results.pending + sum(e.record.status == "failed" for e in results.entries):
        planned = formatting.counted(len(results.entries) + results.pending, "run")
        yield f"{lost:,} of {planned} did not complete"
    if arm.protection == "PLAINTEXT":
        yield "the parties exchanged PLAINTEXT"
    if arm.data.warnings:
        yield "check the warnings about the data first"
    if arm.held_out != "held-out":
        yield f"these are {arm.held_out} rows"
    yield from tuning.doubts(arms)
    if arm.made_up and decision_of(arm, arms):
        yield "the sites are made up"


def privacy_cost(arms: Sequence[Arm]) -> str | None:
    """Of a sweep, the two ends are said."""
    private = [arm for arm in arms if arm.privacy and arm.headlines and arm.mode != "local"]
    private = [arm for arm in private if arm.target == private[0].target]
    private.sort(key=lambda arm: arm.settings.get(EPSILON) or 0)
    ends = ((arm, comparisons.without_privacy(arm, arms)) for arm in private[:1] + private[1:][-1:])
    if not (pairs := compared((arm, plain) for arm, plain in ends if plain)):
        return None
    first, costs = pairs[0], ", and ".join(_cost(pair, arms) for pair in pairs)
    ours, theirs = (arm.settings["model.name"] for arm in (first.arm, first.other))
    models = f", with {ours} in place of {theirs}," if ours != theirs else ""
    return formatting.printable(
        f"The cost of privacy in {first.arm.metric.name}{models} is {costs}."
    )


def _cost(pair: Comparison, arms: Sequence[Arm]) -> str:
    arm, change, tag = pair.arm, pair.difference, epsilon_text.tag(pair.arm)
    cost = Estimate(arm.metric.gain(0, change.mean), None if change.bounds else change.margin)
    said = f"{_amount(cost, arm)} " + (f"at {tag}" if arm.epsilon else f"in {_called(arm)}: {tag}")
    said += " with shared noise" * arm.shared_noise
    sites = (decision := decision_of(arm, arms)) and joining.who_gains(decision)
    return f"{said} ({sites})" if sites else said


def method(arm: Arm) -> str:
    """What the intervals rest on."""
    seeds, folds = len(arm.seeds), arm.design.folds
    if arm.resampled:
        return (
            "Every seed holds out the same rows. The interval is from a jackknife of those rows, "
            "and covers their luck and that of the seeds, but not the luck of the training rows."
        )
    if not arm.resplit:
        return (
            f"Scores are means over {seeds:,} seeds. The test rows are fixed, so the interval "
            "covers only the luck of partition and training."
        )
    splits = f"splits by {folds}-fold cross-validation" if folds > 1 else "random splits"
    return (
        f"Scores are means over {seeds:,} {splits}. The interval allows for their overlap, and "
        "covers the luck of which rows a site has, not a change in its population."
    )


def thresholds(arms: Sequence[Arm]) -> str | None:
    """From which probability the models of a rare outcome answer it, and what chose that."""
    if not (rare := [arm for arm in arms if arm.thresholds]):
        return None
    spans = (
        " to ".join(dict.fromkeys(f"{end(arm.thresholds):.2g}" for end in (min, max)))
        + f" in “{arm.title}”"
        for arm in rare
    )
    ways = (_chosen(run) for arm in rare for run in arm.runs if run.threshold)
    return formatting.printable(
        f"One class is rare, so a model answers “{rare[0].positive}” from a probability of "
        f"{formatting.listed(spans)}. Its scores and `flsuite predict` use that threshold, which "
        f"is {', or '.join(sorted(set(ways)))}."
    )


def _chosen(run: RunRecord) -> str:
    if run.settings.get("start_from"):
        return "that of the starting model"
    if run.threshold_rows:
        return "chosen on validation rows"
    if run.privacy:
        return "the model's noisy mean probability"
    return "that class's share of the training rows"
