"""Whether to join, and whether to use a model, in plain words."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from flsuite.outcomes.quality import FEWEST_ROWS
from flsuite.report.statistics import comparisons
from flsuite.report.statistics.arms import EPSILON, Arm
from flsuite.report.statistics.comparisons import Comparison, compared
from flsuite.report.statistics.estimates import ENOUGH_SEEDS, Estimate
from flsuite.report.statistics.gains import Decision, SiteGain, decision_of
from flsuite.report.wording import epsilon_text, formatting
from flsuite.report.wording.faults import faults_of
from flsuite.store.records import RunRecord
from flsuite.store.results import Results
from flsuite.store.succession import kept_aside

_MOST_NAMED = 4  # sites; more are counted
_MANY_SITES = 20  # from here on, chance alone is expected to give some a verdict
_FEW_ROWS = 25  # of one class, at a site
_TOO_FEW_SEEDS = 3  # Student's t is then over twice the normal one
_WORSE = -0.01  # a mean gain below which a model needs a site that gains, to be recommended


def headline(results: Results, arms: Sequence[Arm]) -> str:
    """One sentence of advice, for any study. What spoils it is said in the same breath."""
    if (arm := favourite(arms)) is None:
        return "There is no result, since no run has a score."
    if why := kept_aside(arm.runs[0]):
        said = f"Keep the old model, since {why}"
    elif why := fault(arm):
        said = f"Do not use {_called(arm)}: {why}"
    elif arm.settings.get("start_from"):
        said = f"Use the updated model: it is no worse on the {arm.held_out} rows"
    elif decision := answer(arms):
        said = _whether_to_join(decision)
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
    first = next((arm for arm in rivals if not objection(arm, arms)), rivals[0])
    best = next((arm for arm in comparisons.ranked(rivals) if not objection(arm, arms)), first)
    shown = any(pair.verdict == "better" for pair in compared([(best, first)]))
    return first if decision_of(first, arms) and not shown else best


def answer(arms: Sequence[Arm]) -> Decision | None:
    """The verdicts of the `favourite`, if it has any."""
    arm = favourite(arms)
    return decision_of(arm, arms) if arm else None


def objection(arm: Arm, arms: Sequence[Arm]) -> str | None:
    """Why no site should use the arm's model."""
    if why := kept_aside(arm.runs[0]) or fault(arm):
        return why
    decision = decision_of(arm, arms)
    if decision is None or decision.named("gains"):
        return None
    if worse := losers(decision):
        return worse
    gains = [site.gain.mean for site in decision.sites if site.gain]
    if gains and fmean(gains) < _WORSE:
        return "no site is shown to gain, and on average sites score higher alone"
    return None


def losers(decision: Decision) -> str | None:
    names = decision.named("loses")
    verb = "does" if len(names) in (1, len(decision.sites)) else "do"
    return f"{_who(names, decision)} {verb} better alone" if names else None


def fault(arm: Arm) -> str | None:
    """What makes the model unfit, whatever it is compared with."""
    failed_audit = "it fails its privacy audit" if epsilon_text.exceeded(arm) else None
    return next(iter(faults_of(arm)), failed_audit)


def _whether_to_join(decision: Decision) -> str:
    gain, lose = decision.named("gains"), decision.named("loses")
    lead = "Undecided"
    if gain:
        lead = "Join where it pays" if lose else "Join"
    elif lose:
        lead = "Do not join"
    return f"{lead}: {_who_gains(decision)}"


def _standing(arm: Arm, arms: Sequence[Arm]) -> str:
    """Against the next best arm of its kind, or else against central training."""
    metric = arm.metric
    said = f"{_called(arm)} reaches {metric.amount(fmean(arm.headlines.values()))}"
    kin = (
        other
        for other in comparisons.on_same_splits(arm, arms)
        if other is not arm and (other.mode, not other.privacy) == (arm.mode, not arm.privacy)
    )
    rival = next(iter(comparisons.ranked(kin)), comparisons.baseline(arm, "central", arms))
    if rival and rival is not arm and (pairs := compared([(arm, rival)])):
        return f"{said}, and {gap(pairs[0])}"
    return f"{said}, where the trivial model has {metric.stated(arm.trivial(metric.key))}"


def gap(pair: Comparison) -> str:
    """Such as `is 1.20 ± 0.40 points above “central”`."""
    change, whom = pair.difference, _called(pair.other)
    if pair.verdict == "same":
        return f"matches {whom}"
    size = Estimate(abs(change.mean), None if change.bounds else change.margin)
    said = f"is {_amount(size, pair.arm)} {'above' if change.mean >= 0 else 'below'} {whom}"
    if change.margin is None:
        return f"{said}, though one seed cannot tell that from noise"
    return f"{said}, which is within seed noise" if pair.verdict == "cannot tell" else said


def _called(arm: Arm) -> str:
    return f"“{formatting.shorten(arm.title, 61)}”"


def _amount(size: Estimate, arm: Arm) -> str:
    return formatting.interval(size, arm.metric.number) + " points" * (arm.metric.scale != 1)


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
    if _made_up(arm) and decision_of(arm, arms):
        yield "the sites are made up"


def _made_up(arm: Arm) -> bool:
    return bool(arm.settings.get("data.clients") or arm.settings.get("data.partition"))


def undecided(decision: Decision) -> str | None:
    """What “cannot tell” still shows, and what would decide it."""
    unclear = [site for site in decision.scored if site.verdict == "cannot tell" and site.ends]
    if not unclear:
        return None
    metric, tops = decision.arm.metric, [site.gain.ends[1] for site in unclear if site.gain]
    few_seeds = all(site.seeds < ENOUGH_SEEDS for site in unclear)
    needed = [None if few_seeds else site.rows_to_tell for site in unclear]
    places = [_who([site.site], decision) for site in unclear]
    if len(unclear) > _MOST_NAMED:
        known = sorted(filter(None, needed))
        tops, needed = [max(tops)], [known[len(known) // 2] if known else None]
        places = [f"each of the {len(unclear):,} undecided sites"]
    parts, rows = [], " (about {:,} rows would tell)"
    for top, place, count in zip(tops, places, needed, strict=True):
        parts.append(f"{metric.signed(top)} at {place}{rows.format(count) if count else ''}")
        rows = " ({:,})" if count else rows
    advice = " More seeds would narrow the intervals." * few_seeds
    return f"A gain is ruled out above {formatting.listed(parts)}.{advice}"


def privacy_cost(arms: Sequence[Arm]) -> str | None:
    """Of a sweep, the two ends are said."""
    private = [arm for arm in arms if arm.privacy and arm.headlines and arm.mode != "local"]
    private.sort(key=lambda arm: arm.settings.get(EPSILON) or 0)
    ends = ((arm, comparisons.given_up(arm, arms)) for arm in private[:1] + private[1:][-1:])
    if not (pairs := compared((arm, plain) for arm, plain in ends if plain)):
        return None
    first, costs = pairs[0], ", and ".join(_cost(pair, arms) for pair in pairs)
    ours, theirs = (arm.settings["model.name"] for arm in (first.arm, first.other))
    models = f", with {ours} in place of {theirs}," if ours != theirs else ""
    return formatting.printable(
        f"The cost of privacy in {first.arm.metric.name}{models} is {costs}."
    )


def _cost(pair: Comparison, arms: Sequence[Arm]) -> str:
    arm, change, level = pair.arm, pair.difference, epsilon_text.level(pair.arm)
    cost = Estimate(arm.metric.gain(0, change.mean), None if change.bounds else change.margin)
    said = f"{_amount(cost, arm)} {level[0].lower()}{level[1:]}"
    said += " with shared noise" * arm.shared_noise
    tally = (decision := decision_of(arm, arms)) and _tally(decision)
    return f"{said} ({tally})" if tally else said


def _tally(decision: Decision) -> str:
    """Such as `2 sites gain, 1 site loses`."""
    counts = {"gain": len(decision.named("gains")), "lose": len(decision.named("loses"))}
    return ", ".join(
        f"{formatting.counted(n, 'site')} {verb}{'s' * (n == 1)}" for verb, n in counts.items() if n
    )


def method(arm: Arm) -> str:
    """What the intervals rest on."""
    seeds, folds = len(arm.seeds), arm.design.folds
    if seeds == 1:
        return "One seed gives no interval."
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


def offer(arm: Arm) -> str:
    """What a site would join."""
    kind, usual = "Joining", "federated"
    if arm.shared_noise:
        kind, usual = f"Joining with shared noise, {epsilon_text.tag(arm)}", "private-shared"
    elif arm.privacy:
        kind, usual = f"Joining with privacy noise, {epsilon_text.tag(arm)}", "private"
    return kind if arm.stem == usual else f"{kind} (“{arm.stem}”)"


def trust(arm: Arm) -> str | None:
    """Whom a site must trust for the arm's epsilon."""
    if arm.epsilon is None:
        return None
    if not arm.shared_noise:
        return "Each site adds all of its own noise, so its ε needs no trust in any other site."
    if not (colluders := arm.settings["privacy.colluders"]):
        return (
            "Each site adds a share of the noise, so every site must be trusted to add its share "
            "and not to study the model."
        )
    spared = "one site" if colluders == 1 else f"{colluders:,} sites"
    return (
        f"Each site adds a share of the noise, so all but {spared} "
        "must be trusted to add theirs and not to side with the server."
    )


def _who_gains(decision: Decision) -> str:
    gain, lose = decision.named("gains"), decision.named("loses")
    if decision.small == decision.sites:
        return "every site has too few rows to score"
    if not decision.scored:
        return "no site has a score both alone and joined"
    if (seeds := max(site.seeds for site in decision.scored)) == 1:
        return "one seed cannot tell who gains, so add seeds to the study"
    if not gain and not lose:
        who = "the data" if seeds > _TOO_FEW_SEEDS else f"with only {seeds} seeds, the data"
        return f"{who} cannot tell whether any site gains or loses"
    sides = ((gain, "gain"), (lose, "lose"))
    said = ", and ".join(_share(names, verb, decision) for names, verb in sides if names)
    return said + "; for the rest, the data cannot tell" * bool(decision.named("cannot tell"))


def _share(names: list[str], verb: str, decision: Decision) -> str:
    """Such as `2 of 4 sites gain (north and east)`."""
    if len(names) == len(decision.sites):
        return f"{_who(names, decision)} {verb}s"
    whole = formatting.counted(
        len(decision.scored), "site" if decision.scored == decision.sites else "scored site"
    )
    said = f"{len(names):,} of {whole} {verb}{'s' if len(names) == 1 else ''}"
    return said if len(names) > _MOST_NAMED else f"{said} ({_who(names, decision)})"


def _who(names: list[str], decision: Decision) -> str:
    if len(names) == len(decision.sites) > 1:
        return "every site"
    if len(names) > _MOST_NAMED:
        return f"{len(names):,} of {len(decision.sites):,} sites"
    return formatting.listed(formatting.shorten(name, 41) for name in names)


def interval(site: SiteGain) -> str:
    return site.metric.signed_span(site.ends) if site.ends else formatting.UNMEASURED


def remarks(found: Sequence[Decision]) -> list[str]:
    """What a reader must know to weigh these verdicts."""
    return list(dict.fromkeys(remark for decision in found for remark in _remarks(decision)))


def _remarks(decision: Decision) -> Iterator[str]:
    arm, local, scored = decision.arm, decision.local, decision.scored
    if arm.vertical:
        yield "Alone, the label holder has only its own columns. Joined, it has every party's."
    elif _made_up(arm):
        yield "These sites are made up by partitioning the rows. Real sites may fare otherwise."
    if local.privacy:
        yield (
            f"“{local.stem}” adds privacy noise, which a site alone does not need, so no gain "
            "over it counts. Add a local arm without privacy."
        )
    elif arm.privacy:
        yield "Privacy noise limits what a model reveals of any one row. A site alone needs none."
    if decision.tuned:
        yield (
            f"In “{arm.stem}”, a site's joined score is that of the joint model after the site has "
            "tuned it on its own rows. All other scores of the arm are the joint model's."
        )
    elif arm.settings.get("personalise"):
        yield (
            f"In “{arm.stem}”, the sites keep the scores of their tuned models in their own logs, "
            "so the joined score is that of the joint model."
        )
    if arm.privacy and arm.settings.get("personalise"):
        yield "Tuning adds no noise: ε covers the joint model, and not a site's tuned copy."
    if _model(arm) != _model(local):
        yield f"Alone, the model is {_model(local)}. Joined, it is {_model(arm)}."
    if small := [site.site for site in decision.small]:
        of_classes = ", and some of each class" if arm.metric.key == "auc" else ""
        yield (
            f"Too few rows to score {_who(small, decision)}: a site must hold out at least "
            f"{FEWEST_ROWS}{of_classes}."
        )
    if arm.metric.key != "auc" and (arm.thresholds or local.thresholds):
        yield (
            f"A model of a rare outcome gives up {arm.metric.name} to catch it. To compare such "
            'models whatever their thresholds, set metric = "auc".'
        )
    if useless := [s.site for s in scored if s.metric.gain(s.joined or 0, s.trivial or 0) <= 0]:
        yield f"For {_who(useless, decision)}, “{arm.title}” does not beat the trivial model."
    if few := [s.site for s in scored if s.metric.key == "auc" and (s.telling or 0) < _FEW_ROWS]:
        yield f"For {_who(few, decision)}, the AUC rests on under {_FEW_ROWS} rows of one class."
    if lacking := [
        site.site for site in decision.sites if site.verdict == "cannot tell" and not site.gain
    ]:
        yield f"No verdict for {_who(lacking, decision)}: no held-out rows were scored both ways."
    if len(scored) >= _MANY_SITES:
        yield "By chance alone, about one site in twenty gets a verdict of gain or loss."


def no_verdicts(arms: Sequence[Arm]) -> str | None:
    """Why some arms have no figure by site, and where a site finds its verdict."""
    if not (pooled := [arm for arm in arms if arm.runs and arm.pooled_only]):
        return None
    titles = formatting.listed(f"“{arm.title}”" for arm in pooled)
    said = f"The scores of {titles} are noisy sums over the sites, so there are none by site."
    if all(arm.mode != "federated" for arm in pooled):
        return said
    if any(arm.settings.get("data.remote") for arm in pooled):
        return f"{said} Each site has its own exact verdict: `flsuite deploy verdict SITE_DIR`."
    return f"{said} A real site would have its own exact verdict, from `flsuite deploy verdict`."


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


def _model(arm: Arm) -> str:
    name, penalty = str(arm.settings["model.name"]), arm.settings.get("model.penalty")
    parts = [f"a penalty of {penalty:g}"] if penalty else []
    parts += ["site intercepts"] if arm.settings.get("model.site_intercepts") else []
    return formatting.printable(f"{name} with {formatting.listed(parts)}" if parts else name)
