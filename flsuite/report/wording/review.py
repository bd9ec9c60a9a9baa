"""A study that waits at a site, in plain words for its steward. The server wrote much of it."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from flclassificationdata.features.columns import Column, outcome_range, remote_columns
from flclassificationdata.outcomes import MEASURED
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flsuite.classifier import family
from flsuite.learning.gradient import GradientClassifier
from flsuite.learning.strategies.fedavg import defines
from flsuite.protocol.messages import StepName
from flsuite.protocol.roster import digest_of, least_sites
from flsuite.report.analyses import steward
from flsuite.report.officer.messages import STEPS
from flsuite.report.wording.formatting import counted, listed, printable
from flsuite.report.wording.outcome_text import WORDS
from flsuite.resolve import flatten
from flsuite.resolve.code import named_code
from flsuite.settings import Settings
from flsuite.site.approval.examination import Examined
from flsuite.site.approval.least_counts import every_row
from flsuite.site.approval.policy import Policy
from flsuite.site.approval.records import known_keys
from flsuite.site.approval.review import Review
from flsuite.site.ledger.budget import standing
from flsuite.system.user_code import shown

_WIDTH = 100
_ALL = 10**6  # of a list that is never cut short
# The keys that the page puts into words, or that have no say in what a site sends.
_TOLD = {"engine", "secagg", "quorum", "seed", "metric", "model.name", "superlink"} | {
    *(f"privacy.{key}" for key in ("mechanism", "epsilon", "delta", "noise", "scores", "updates")),
    *(f"data.{key}" for key in ("remote", "sites", "classes", "label", "columns", "categories")),
    *(f"data.{key}" for key in ("ranges", "holdout", "test_fraction", "person")),
    *("data.outcome", "data.duration"),
}
_IMPLIED = {"model.analyses", "data.split", "rounds", "strategy"}  # by a study's analyses
_SUMS = {StepName.TRAINING: "Sums to train on", StepName.ANALYSIS: "Sums for the estimates"}


def review_text(found: Review, policy: Policy, bundle: Path) -> str:
    """Where the study can be approved, the last line is the command."""
    runs, waiting = found.runs, found.waiting
    stops = [stop.text for stop in waiting.stops if stop.mend == policy.reading.mend(stop.column)]
    sections = {
        "The study": _each(_study(run.settings) for run in runs),
        "What would leave this site": _counted_each(map(_sent, runs)),
        "Who could learn what": _counted_each(_trust(run, policy) for run in runs),
        "The budget": _budget(found, policy),
        "The other sites' keys": _rosters(found, policy),
        "This site's file": [f"{policy.path}", *_each(_file(run, policy) for run in runs)],
        "Why this site has stopped a run of it": stops,
        "What must be mended first": found.obstacles,
    }
    received = waiting.received[:16].replace("T", " ")
    lines = _wrapped(
        f"{_opening(found, stops)} It is named '{printable(waiting.proposal.title):.60}', came "
        f"from {waiting.server} at {received} UTC, and has the ID {found.id}."
    )
    for title, items in sections.items():
        if items:
            lines += ["", title, *(line for item in items for line in _wrapped(item, "  - "))]
    if found.obstacles:
        then = f"It cannot be approved yet. Mend {bundle / 'site.toml'}, and review it again."
        return "\n".join([*lines, "", *_wrapped(then)])
    command = shlex.join(["flsuite", "deploy", "approve", str(bundle), found.id])
    return "\n".join([*lines, "", "If all of this is as agreed, approve it:", command])


def fingerprint(keys: dict[str, str]) -> str:
    """All of the digest: whoever hands out the rosters could make a short one collide."""
    return " ".join(textwrap.wrap(digest_of(keys), 4))


def _opening(found: Review, stops: list[str]) -> str:
    verdict = "This site's file fits, and it can be approved."
    if stops:
        verdict = "This site has stopped a run of it for its units, and can approve it again."
    if found.obstacles:
        verdict = f"It cannot be approved, for {counted(len(found.obstacles), 'reason')} below."
    if not found.runs:
        return verdict
    if all(run.hides_rows for run in found.runs):
        return f"This study has differential privacy, at epsilon {found.epsilon:g}. {verdict}"
    lack = "too little noise to hide a row" if all(r.epsilon for r in found.runs) else "no noise"
    where = " in some runs" if any(run.hides_rows for run in found.runs) else ""
    return (
        f"This study has {lack}{where}, so it trusts the server to follow the protocol. {verdict}"
    )


def _study(settings: Settings) -> Iterator[str]:
    data = settings.data
    yield from steward.study(settings) if settings.analyses_only else _model(settings)
    if data.remote == "table" and not family(settings.model.name).vertical:
        yield f"It reads {listed(map(_column, remote_columns(data).columns), _ALL)}."
    for code in named_code(settings):
        yield f"It runs {code.title} here, with the SHA-256 {code.digest}. That can do anything."
    stated = flatten(settings.model_dump(exclude_defaults=True, exclude_none=True))
    told = _TOLD | _IMPLIED if settings.analyses_only else _TOLD
    further = {k: v for k, v in stated.items() if told.isdisjoint([k, k.partition(".")[0]])}
    if further:
        yield f"Its other settings: {', '.join(f'{key} = {own}' for key, own in further.items())}."


def _model(settings: Settings) -> Iterator[str]:
    data, vertical = settings.data, family(settings.model.name).vertical
    who = f"{settings.site} trains" if settings.site else f"{listed(data.sites or [], _ALL)} train"
    held = (
        f"its rows from {data.test_since} on"
        if data.test_since
        else f"{data.test_fraction:.0%} of its rows"
    )
    split = f"holds {held} out to score it"
    if settings.trains_on_all_rows:
        split = f"trains on all of its rows, and scores the model on {held}"
    yield f"{who} the model {settings.model.name} to predict {_target(data)}. Each site {split}."
    if settings.mode == "federated" and not (vertical or settings.model.has_analysis(settings)):
        yield (
            "This site will use the new model, unless the one in use does better here "
            "or is for another task."
        )
    if vertical:
        yield f"It joins the sites' rows by '{data.id}', and reads all other columns."
        yield "The server can later have the model classify this site's `new-rows`, if it has any."


def _target(data: DataSettings) -> str:
    label = f"'{data.label}'" if data.label else "the class of a mail"
    if data.outcome not in MEASURED:
        return f"{label}: {' or '.join(data.classes or [])}"
    said = f"{label}: {WORDS[str(data.outcome)].what}"
    if data.duration:
        mark = f"{data.positive} marks" if data.positive else "it marks"
        return f"{said} that {mark}, with the follow-up time in '{data.duration}'"
    return said + (" from {:g} to {:g}".format(*ends) if (ends := outcome_range(data)) else "")


def _column(column: Column) -> str:
    if column.categories is not None:
        return f"{column.name} ({', '.join(column.categories)})"
    return column.name + (" ({:g} to {:g})".format(*column.bounds) if column.bounds else "")


def _sent(run: Examined) -> Iterator[str]:
    settings = run.settings
    if family(settings.model.name).vertical:
        yield "Blinded ids, encrypted gradients and their sums, and which rows take which branch."
    elif plan := run.plan:
        how = _protection(settings)
        for (step, name), times in Counter(
            (own.name, type(own.step.without_noise()).__name__) for own in plan.sequence if own.step
        ).items():
            what = STEPS.get(name) or _SUMS.get(step, "Sums over the rows")
            yield f"{what}: {'once' if times == 1 else f'up to {times:,} times'}, {how}."
        if isinstance(own := plan.method, GradientClassifier) and defines(own.strategy, "parts"):
            yield f"With each change, the further arrays of {shown(settings.strategy)}, {how}."
    if settings.privacy.noisy_scores:
        yield (
            "The site's name, its public key, its version of flsuite, and whether its rows have "
            "changed since an earlier run. No exact count, score, timing or hash."
        )
        return
    kind = settings.data.outcome or "classes"
    scores = "" if settings.analyses_only else f"of the held-out rows, {WORDS[kind].tally}; "
    yield (
        f"Exact and with no mask: {scores}counts of rows; a hash of the file; and the time and "
        "memory that the work took."
    )


def _protection(settings: Settings) -> str:
    privacy = settings.privacy
    noise = "with a share of the noise" if privacy.shared else "with noise"
    noise += ", which the seed gives away," * privacy.repeatable
    masks = "under masks" if settings.secagg else "with no mask"
    return f"{noise if privacy.record_level else 'exact'} and {masks}"


def _trust(run: Examined, policy: Policy) -> Iterator[str]:
    settings, epsilon = run.settings, run.epsilon
    privacy, sites = settings.privacy, len(settings.data.sites or ())
    if family(settings.model.name).vertical:
        yield "Each party learns the ids that all have. You must trust them all, and the server."
        return
    if settings.secagg == "pairwise":
        yield f"The server sees only sums over at least {least_sites(settings, sites)} sites."
    elif settings.secagg:
        yield "The server sees only sums over sites, unless it breaks the protocol of SecAgg+."
    else:
        yield "The server sees this site's own answers."
    if run.plan and settings.analyses_only:
        yield from steward.under_its_name(run.plan, own_results=policy.own_results)
    made = "the results" if settings.analyses_only else "the model"
    solves = settings.mode == "federated" and not settings.model.takes_gradient_steps(settings)
    if solves and getattr(settings.model, "site_intercepts", False):
        means = ", and each column's mean" * settings.model.has_analysis(settings)
        yield f"Masks or not, this site's intercept shows how common each class is here{means}."
    if sites == 2:
        yield "With two sites, the other one can work out this site's answers from the sum."
    if not run.hides_rows:
        scores = ", the scores" * (not settings.analyses_only)
        yield (
            f"Nothing of use limits what the sums{scores} and {made} tell of one person. A "
            "server that asks other questions than it should can read single rows."
        )
        return
    unit = f"person (by '{settings.data.person}')" if settings.data.person else "row"
    yield (
        f"Epsilon {epsilon:g} and delta {privacy.delta:g} limit what the server, the other sites "
        f"and whoever gets {made} can learn of any one {unit} from a run, if at most "
        f"{counted(privacy.sites_per_row, 'site')} can hold that {unit.split()[0]}."
    )
    if not privacy.shared:
        yield "This site adds all of its own noise, so you need trust nobody."
    elif privacy.colluders:
        yield (
            f"You must trust that at most {privacy.colluders} of the other sites would side with "
            "the server, or skip its share of the noise. You need not trust the server."
        )
    else:
        yield "You must trust every other site: against any one of them the epsilon does not hold."


def _budget(found: Review, policy: Policy) -> list[str]:
    private, lines = [run for run in found.runs if run.epsilon], []
    if len(private) < len(found.runs):
        lines.append(
            f"No epsilon holds for {counted(len(found.runs) - len(private), 'run')}. An approval "
            "of those also stands for new rows that fit, until you revoke it."
        )
    if found.few_new_rows:
        lines.append(
            f"Since this study last ran, a class or level has changed by fewer than "
            f"{policy.least_count} rows. The difference between the two runs would show those rows."
        )
    if private:
        paid = not found.obstacles and found.cost < found.epsilon * (1 - 1e-9)
        lines += [
            f"The study costs epsilon {found.epsilon:g} and delta {found.delta:g} in "
            f"{counted(len(private), 'run')}"
            + (
                f", of which epsilon {found.epsilon - found.cost:g} is paid already."
                if paid
                else "."
            ),
            f"So far, {standing(policy)}.",
            f"An approval lets it spend epsilon {found.epsilon:g} from now on. With --budget "
            "EPSILON it stands for runs on new rows and other periods, until that is spent.",
        ]
    return lines


def _rosters(found: Review, policy: Policy) -> list[str]:
    if not (keys := found.keys):
        return []
    known = known_keys(policy.state)
    lines = [
        f"This is the fingerprint of {counted(len(roster), 'key')}:\n{fingerprint(roster)}"
        for roster in found.rosters
    ]
    lines.append(f"They are the keys of {listed(sorted(keys), _ALL)}.")
    if keys.items() <= known.items():
        return [*lines, "You have approved each of these keys before."]
    if changed := [site for site, key in keys.items() if known.get(site, key) != key]:
        lines.append(f"THE KEY OF {listed(changed, _ALL)} HAS CHANGED. Ask there whether it has.")
    return [
        *lines,
        "Compare the fingerprint with every other site's, by telephone or in person and not "
        "through the server. A site that nobody answers for may be the server's own.",
    ]


def _file(run: Examined, policy: Policy) -> Iterator[str]:
    if files := run.settings.data.files:
        yield f"The study reads {listed(files, _ALL)} in it."
    if run.reading.form:
        yield f"It is read as {run.reading.described()}. An approval pins that format."
    if run.account:
        dataset, site = run.account.dataset, str(policy.site)
        labels = every_row(run.settings, dataset, site).y
        outcomes = "" if run.settings.analyses_only else f": {_outcomes(labels, dataset)}"
        yield f"The study uses {counted(len(labels), 'row')} of it{outcomes}."
    yield from run.notes


def _outcomes(y: Array, dataset: Dataset) -> str:
    if classes := dataset.schema.classes:
        return listed(map("{:,} {}".format, np.bincount(y, minlength=len(classes)), classes), 10)
    if y.ndim == 2:
        return f"{int(y[:, 1].sum()):,} with the event"
    return f"the outcome runs from {y.min():g} to {y.max():g}" if len(y) else "none"


def _each(by_run: Iterable[Iterable[str]]) -> list[str]:
    """What several runs have in common is said once."""
    return list(dict.fromkeys(line for lines in by_run for line in lines))


def _counted_each(by_run: Iterable[Iterable[str]]) -> list[str]:
    """Likewise, for what must not be taken to hold for all runs unless it does."""
    runs = [dict.fromkeys(lines) for lines in by_run]
    said = Counter(line for lines in runs for line in lines)
    return [
        line if n == len(runs) else f"In {n} of {len(runs)} runs: {line}"
        for line, n in said.items()
    ]


def _wrapped(text: str, bullet: str = "") -> list[str]:
    """Lines after the first are to be copied, so they stay whole."""
    first, *rest = map(printable, text.splitlines() or [""])
    indent = " " * len(bullet)
    lines = textwrap.wrap(
        first,
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [*lines, *(f"{indent}  {line}" for line in rest)]
