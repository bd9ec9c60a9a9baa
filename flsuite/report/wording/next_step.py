"""The model to use, and the command that uses it."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from flsuite.outcomes.quality import recall
from flsuite.prediction.rule import spam_class
from flsuite.report.statistics.arms import Arm
from flsuite.report.statistics.comparisons import on_same_splits
from flsuite.report.statistics.gains import decision_of
from flsuite.report.wording import advice, epsilon_text, formatting, joining
from flsuite.store import latest
from flsuite.store.model_archive import FILE_NAME, FORMAT
from flsuite.store.operating_points import cuts_of
from flsuite.store.records import TUNED, run_folder
from flsuite.store.results import Results
from flsuite.system.files.npz import read_archive
from flsuite.system.shell import quoted

COMMAND = "  flsuite "  # how a line begins that must not be wrapped
_CONFIDENCE = 0.95  # of the upper limit of the false-positive rate


def recommendations(results: Results, arms: Sequence[Arm]) -> Iterator[str]:
    """For the first sound private arm, and last for the favourite: how to use it, or why not to."""
    if (arm := advice.favourite(arms)) is None or arm.mode == "local" or advice.fault(arm):
        return
    yield from _with_privacy(results, arm, arms)
    decision = decision_of(arm, arms)
    if why := advice.objection(arm, arms):
        yield f"The {arm.title} model is not recommended: {why}."
        if decision and not advice.objection(decision.local, arms) and not arm.vertical:
            yield "Each site has a model of its own, such as:"
            yield _command(results, decision.local)
    else:
        rows = "the latest mail" if _on_latest_mail(arm) else f"{arm.held_out} rows"
        basis = f"{'By noisy counts of' if arm.noisy else 'On'} {rows}"
        deeds = _as_filter(arm, _model(results, arm)) or _deeds(arm)
        but = f", though {worse}" if decision and (worse := joining.losers(decision)) else ""
        how = " Pipe each mail through:" if arm.reads_mail else ""
        tag = f" ({epsilon_text.tag(arm)})" if arm.privacy else ""
        yield f"Use the {arm.title} model{tag}{but}. {basis} it {deeds}.{how}"
        yield _command(results, arm)


def _with_privacy(results: Results, arm: Arm, arms: Sequence[Arm]) -> Iterator[str]:
    private = [own for own in on_same_splits(arm, arms) if own.mode == "federated" and own.epsilon]
    if private and not arm.privacy:
        if sound := next((own for own in private if not advice.objection(own, arms)), None):
            yield f"If you need privacy, at {epsilon_text.tag(sound)}:"
            yield _command(results, sound)
        else:
            why = advice.objection(private[-1], arms)
            yield f"The {private[-1].title} model is not recommended: {why}."


def _model(results: Results, arm: Arm) -> Path:
    """That of the arm's first seed, or its final fit."""
    run = arm.runs[0]
    model = run_folder(results.folder, run.run)
    if (model / TUNED).is_dir():  # the verdicts are for these
        model /= Path(TUNED, "SITE.npz")
    elif own := next((own for own in latest.candidates(results) if own.scored is run), None):
        copy = results.folder / latest.FOLDER / own.name
        model = copy if copy.is_dir() else run_folder(results.folder, own.run)
    return model


def _command(results: Results, arm: Arm) -> str:
    model = _model(results, arm)
    if arm.reads_mail:
        return f"{COMMAND}filter {quoted(model)}"
    site = f" --site {quoted(formatting.printable(arm.sites[0]))}"
    intercepts = arm.settings.get("model.site_intercepts")
    return f"{COMMAND}predict {quoted(model)} INPUT{site if intercepts else ''}"


def _on_latest_mail(arm: Arm) -> bool:
    is_dated = arm.reads_mail and arm.settings.get("data.time")
    return bool(is_dated) and not arm.resplit


def _as_filter(arm: Arm, folder: Path) -> str | None:
    """What `flsuite filter` does with no options, by the counts that give it its threshold."""
    classes, model = arm.data.classes, folder / FILE_NAME
    spam = spam_class(classes) if len(classes) == 2 else None
    if spam is None or not arm.reads_mail or not model.is_file():
        return None
    if not (counts := cuts_of(model, read_archive(model, FORMAT)[0], spam)):
        return None
    _, false, true = counts.usual
    junk, good = (formatting.quoted(formatting.shorten(classes[k], 41)) for k in (spam, 1 - spam))
    caught = f"catches {true:,} of {counts.positives:,} {junk}"
    lost = f"wrongly flags {false:,} of {counts.negatives:,} {good}"
    if counts.noisy or not counts.positives or false == counts.negatives:
        return f"{caught} and {lost}"
    from scipy.special import betaincinv

    # The threshold was set on these very mails, so their share alone would promise too much.
    most = betaincinv(false + 1, counts.negatives - false, _CONFIDENCE)
    return (
        f"{caught} ({true / counts.positives:.0%}) and {lost} "
        f"(of new mail, likely under {math.ceil(1000 * most) / 10:g}%)"
    )


def _deeds(arm: Arm) -> str:
    scores, data, metric = arm.runs[0].scores, arm.data, arm.metric
    assert scores is not None
    if not data.classes:
        amount = metric.amount(fmean(arm.headlines.values()))
        return f"has {amount}{advice.beside_trivial(metric, arm.trivial(metric.key))}"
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
        f"is right for {right:,} of {scores.rows:,}, and for {scores.confusion[k][k]:,} of "
        f"{held[k]:,} in its weakest class, {names[k]}"
    )
