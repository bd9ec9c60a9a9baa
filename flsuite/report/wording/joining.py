"""Which sites gain by joining, in plain words."""

from collections.abc import Iterator, Sequence
from statistics import median_high

from flsuite.outcomes.quality import FEWEST_ROWS
from flsuite.report.statistics.arms import Arm
from flsuite.report.statistics.gains import Decision, SiteGain
from flsuite.report.wording import formatting
from flsuite.report.wording.outcome_text import OF_RANKS

_MOST_NAMED = 4  # sites; more are counted
_MANY_SITES = 20  # from here on, chance alone is expected to give some a verdict
_FEW_ROWS = 25  # of those on which a score of ranks rests, at a site
_ENOUGH_SEEDS = 10  # more would narrow an interval only a little


def whether_to_join(decision: Decision) -> str:
    gain, lose = decision.named("gains"), decision.named("loses")
    if gain or lose:
        lead = "Do not join" if not gain else "Join where it pays" if lose else "Join"
        rest = "; for the rest, the data cannot tell" * bool(decision.named("cannot tell"))
        return f"{lead}: {who_gains(decision)}{rest}"
    if decision.small == decision.sites:
        return "Undecided: every site has too few rows to score"
    if not decision.scored:
        return "Undecided: no site has a score both alone and joined"
    if not any(site.ends for site in decision.scored):
        return "Undecided: one seed cannot tell who gains, so add seeds to the study"
    return "Undecided: the data cannot tell whether any site gains or loses"


def who_gains(decision: Decision) -> str:
    """Such as `north and east gain, and west loses`. It is empty where no site has a verdict."""
    sides = {"gain": decision.named("gains"), "lose": decision.named("loses")}
    return ", and ".join(
        f"{_who(names, decision)} {verb}{'s' * (len(names) in (1, len(decision.sites)))}"
        for verb, names in sides.items()
        if names
    )


def losers(decision: Decision) -> str | None:
    names = decision.named("loses")
    verb = "does" if len(names) in (1, len(decision.sites)) else "do"
    return f"{_who(names, decision)} {verb} better alone" if names else None


def undecided(decision: Decision) -> str | None:
    """What “cannot tell” still shows, and what would decide it."""
    unclear = [site for site in decision.scored if site.verdict == "cannot tell"]
    signed, (_, most) = decision.arm.metric.signed, decision.arm.metric.gain_bounds
    tops = {site.site: site.ends[1] for site in unclear if site.ends and site.ends[1] < most}
    if not tops:
        return None
    needed = {site.site: site.rows_to_tell for site in unclear if site.rows_to_tell}
    if len(tops) > _MOST_NAMED:
        some = "each" if len(tops) == len(unclear) else f"{len(tops):,}"
        ruled = f"{signed(max(tops.values()))} at {some} of the {len(unclear):,} undecided sites"
        rows = [f"{median_high(needed.values()):,} rows at a typical one"] if needed else []
    else:
        ruled = formatting.listed(f"{signed(tops[n])} at {_who([n], decision)}" for n in tops)
        rows = [f"{needed[n]:,} rows at {_who([n], decision)}" for n in tops if n in needed]
    remedy = f" To tell would take about {formatting.listed(rows)}." * bool(rows)
    if decision.arm.resampled:
        remedy += " These rows are one fixed split, so more seeds would not tell."
    elif all(site.seeds < _ENOUGH_SEEDS for site in unclear):
        remedy += " More seeds would narrow the intervals."
    return f"A gain is ruled out above {ruled}.{remedy}"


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
    elif arm.made_up:
        yield "These sites are made up by partitioning the rows. Real sites may fare otherwise."
    if local.privacy:
        yield (
            f"“{local.stem}” adds privacy noise, which a site alone does not need, so no gain "
            "over it counts. Add a local arm without privacy."
        )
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
        yield f"Alone, the model is {_model(local)}. In “{arm.stem}”, it is {_model(arm)}."
    if small := [site.site for site in decision.small]:
        more = f", and {arm.words.needed}" if arm.metric.key in OF_RANKS else ""
        yield (
            f"Too few rows to score {_who(small, decision)}: a site must hold out at least "
            f"{FEWEST_ROWS}{more}."
        )
    if arm.metric.key != "auc" and (arm.thresholds or local.thresholds):
        yield (
            f"A model of a rare outcome gives up {arm.metric.name} to catch it. To compare such "
            'models whatever their thresholds, set metric = "auc".'
        )
    floors = {s.site: (s.joined or 0, s.trivial) for s in scored if s.trivial is not None}
    if useless := [site for site, pair in floors.items() if arm.metric.gain(*pair) <= 0]:
        yield f"For {_who(useless, decision)}, “{arm.title}” does not beat the trivial model."
    few = [site.site for site in scored if (site.telling or 0) < _FEW_ROWS]
    if few and (rows := OF_RANKS.get(arm.metric.key)):
        yield f"For {_who(few, decision)}, the {arm.metric.name} rests on under {_FEW_ROWS} {rows}."
    if lacking := [
        site.site for site in decision.sites if site.verdict == "cannot tell" and not site.gain
    ]:
        yield f"No verdict for {_who(lacking, decision)}: no held-out rows were scored both ways."
    if len(scored) >= _MANY_SITES:
        yield "By chance alone, about one site in twenty gets a verdict of gain or loss."


def _model(arm: Arm) -> str:
    name, penalty = str(arm.settings["model.name"]), arm.settings.get("model.penalty")
    parts = [f"a penalty of {penalty:g}"] if penalty else []
    parts += ["site intercepts"] if arm.settings.get("model.site_intercepts") else []
    return formatting.printable(f"{name} with {formatting.listed(parts)}" if parts else name)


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
