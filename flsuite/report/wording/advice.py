"""Whether to join, and whether to use a model, in plain words."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from flsuite.outcomes.quality import FEWEST_ROWS, recall
from flsuite.report.statistics.arms import Arm, arms_of
from flsuite.report.statistics.estimates import ENOUGH_SEEDS
from flsuite.report.statistics.gains import Decision, SiteGain, decisions
from flsuite.report.wording import epsilon_text, formatting
from flsuite.report.wording.faults import faults_of
from flsuite.store.records import TUNED, RunRecord, run_folder
from flsuite.store.results import Results
from flsuite.store.succession import kept_aside
from flsuite.system.shell import quoted

_MOST_NAMED = 4  # sites; more are counted
_MANY_SITES = 20  # from here on, chance alone is expected to give some a verdict
_FEW_ROWS = 5
_TOO_FEW_SEEDS = 3  # Student's t is then over twice the normal one
_WORSE = -0.01  # a mean gain below which a model needs a site that gains, to be recommended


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


def outcome(decision: Decision) -> str:
    """Who gains and who loses."""
    gain, lose = decision.named("gains"), decision.named("loses")
    if decision.small == decision.sites:
        return "cannot tell, since every site has too few rows to score."
    if not decision.scored:
        return "cannot tell, since no site has a score both alone and joined."
    if all(site.seeds == 1 for site in decision.scored):
        return "cannot tell from one seed. Add seeds to the study."
    if not gain and not lose:
        seeds = max(site.seeds for site in decision.scored)
        who = "the data" if seeds > _TOO_FEW_SEEDS else f"with only {seeds} seeds, the data"
        said = f"{who} cannot tell whether any site gains or loses."
    else:
        said = ", and ".join(
            _share(names, verb, decision)
            for names, verb in ((gain, "gain"), (lose, "lose"))
            if names
        )
        said += ". For the rest, the data cannot tell." if decision.named("cannot tell") else "."
    if faults_of(decision.arm):
        said += " Mind the warning about this model."
    return said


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
    elif arm.settings.get("data.clients") or arm.settings.get("data.partition"):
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
    if useless := [s.site for s in scored if (s.joined or 0) <= (s.trivial or 0)]:
        yield f"For {_who(useless, decision)}, “{arm.title}” does not beat the trivial model."
    if few := [s.site for s in scored if s.metric.key == "auc" and (s.rarest or 0) < _FEW_ROWS]:
        yield (
            f"For {_who(few, decision)}, the AUC rests on fewer than {_FEW_ROWS} held-out rows "
            "of one class."
        )
    if lacking := [
        site.site for site in decision.sites if site.verdict == "cannot tell" and not site.gain
    ]:
        yield f"No verdict for {_who(lacking, decision)}: no held-out rows were scored both ways."
    if len(scored) >= _MANY_SITES:
        yield "By chance alone, about one site in twenty gets a verdict of gain or loss."
    if any(site.verdict == "cannot tell" and 1 < site.seeds < ENOUGH_SEEDS for site in scored):
        yield "More seeds would narrow the intervals."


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
    return formatting.printable(f"{name} with a penalty of {penalty:g}" if penalty else name)


def recommendations(results: Results) -> list[str]:
    """For each federated arm: how to use the model of its first seed, or why not to."""
    arms, lines = arms_of(results), []
    by_arm = {decision.arm: decision for decision in decisions(arms)}
    for arm in (arm for arm in arms if arm.mode == "federated" and arm.runs):
        run = arm.runs[0]
        if objection := _objection(arm, by_arm.get(arm)):
            lines.append(f"The {arm.title} model is not recommended: {objection}.")
        else:
            final = _final_fit(results, arm)
            folder = quoted(run_folder(results.folder, final or run.run))
            doubt = " Check the warnings about the data first." if arm.data.warnings else ""
            basis = f"{'By noisy counts of' if arm.noisy else 'On'} {arm.held_out} rows"
            lines.append(f"{basis}, the {arm.title} model {_deeds(run)}.{doubt}")
            lines.append(f"Use the {arm.title} model: flsuite predict {folder} INPUT")
            if final:
                lines.append("That is its final fit, which has learned from those rows too.")
        if not objection and (tuned := run_folder(results.folder, run.run) / TUNED).is_dir():
            own = quoted(tuned / "SITE.npz")
            lines.append(
                f"The verdicts are for each site's tuned copy: flsuite predict {own} INPUT"
            )
    return lines


def _final_fit(results: Results, arm: Arm) -> str | None:
    done = (entry.label for entry in results.final_fits if entry.record.status == "complete")
    return next((own.run for own in done if (own.arm, own.sweep) == (arm.name, arm.sweep)), None)


def _objection(arm: Arm, decision: Decision | None) -> str | None:
    if why := kept_aside(arm.runs[0]):
        return why
    if found := faults_of(arm):
        return found[0]
    if epsilon_text.exceeded(arm):
        return "it fails its privacy audit"
    if decision is None:
        return None
    if losers := decision.named("loses"):
        verb = "does" if len(losers) in (1, len(decision.sites)) else "do"
        return f"{_who(losers, decision)} {verb} better alone"
    gains = [site.gain.mean for site in decision.sites if site.gain]
    if gains and fmean(gains) < _WORSE and not decision.named("gains"):
        return "no site is shown to gain, and on average sites score higher alone"
    return None


def _deeds(run: RunRecord) -> str:
    scores, data = run.scores, run.data
    assert scores is not None
    assert data is not None
    held = [sum(row) for row in scores.confusion]
    names = [f"“{formatting.shorten(name, 41)}”" for name in data.classes]
    if (k := data.outcome.positive_in(scores)) is not None:
        return (
            f"catches {scores.confusion[k][k]:,} of {held[k]:,} {names[k]} and wrongly flags "
            f"{scores.confusion[1 - k][k]:,} of {held[1 - k]:,} {names[1 - k]}"
        )
    k = min(range(len(held)), key=lambda label: recall(scores, label) or 0)
    right = sum(row[label] for label, row in enumerate(scores.confusion))
    return (
        f"is right for {right:,} of {scores.rows:,}. Of its weakest class, {names[k]}, it catches "
        f"{scores.confusion[k][k]:,} of {held[k]:,}"
    )
