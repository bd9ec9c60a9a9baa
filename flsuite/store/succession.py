"""Whether a model may take the place of another: one rule for `latest/` and for a real site."""

from collections.abc import Sequence

from flclassificationdata.readers.mail.folder_names import role_of
from flsuite.outcomes.metrics import METRICS
from flsuite.outcomes.quality import FEWEST_ROWS
from flsuite.store.records import RunRecord, Scores

_FEWEST_GOOD_MAILS = 20
# Among fewer, a filter that loses one good mail in twenty often loses only one, so none may go.
_MANY_GOOD_MAILS = 50
# What a model may lose. One row more is allowed for chance, or few sound updates would pass.
_UNNOTICED, _NOTICED = 0.001, 0.005  # of a score: the second bounds it on few rows
_MOST_LOST, _MOST_GOOD_MAIL_LOST = 0.05, 0.01  # of the rows of one class
_TO_SHOW = "to show that the new model is no worse"
_OF_MAIL = ("hashed", "tfidf", "word2vec", "subwords")


def kept_aside(record: RunRecord) -> str | None:
    """Why a complete update does not replace the model that it started from, if it does not.

    A final fit has trained on the held-out rows, so the same run without that speaks for it.
    """
    settings, data, new = record.settings, record.data, record.scores
    if not (settings.get("start_from") and data and new) or settings.get("final_fit"):
        return None
    if settings["privacy"].get("scores") == "noisy":
        return "scores that have noise are given for one model only, so the two cannot be compared"
    if (old := record.rounds[-1].start) is None:
        return "not every site scored both models"
    good = good_mail(settings["data"].get("features"), data.classes, data.outcome.positive_in(new))
    return objection(new, old, data.classes, good)


def good_mail(features: str | None, classes: Sequence[str], positive: int | None) -> int | None:
    """The position of the class that a mail filter lets through. Spam may be the commoner one."""
    if features not in _OF_MAIL or positive is None:
        return None
    return positive if role_of(classes[1 - positive]) == "junk" else 1 - positive


def objection(
    new: Scores, old: Scores, classes: Sequence[str], good: int | None, *, is_update: bool = True
) -> str | None:
    """Why scores on the same held-out rows do not show that the new model is no worse.

    An update's rows may have been picked, so it needs enough of them. A model that is trained anew
    does not, or a small site could never replace its own.
    """
    scarce = too_few(new, classes, good) if is_update else None
    return scarce or _worse(new, old) or (_lost(new, old, classes, good) if classes else None)


def too_few(scores: Scores, classes: Sequence[str], good: int | None = None) -> str | None:
    """Why these rows cannot compare two models, if they cannot."""
    if not classes:
        has, what = (scores.rows, "rows") if scores.events is None else (scores.events, "events")
        scarce = f"{has or 'no'} {what} are held out, and it takes {FEWEST_ROWS} {_TO_SHOW}"
        return scarce if has < FEWEST_ROWS else None
    held = [sum(row) for row in scores.confusion]
    needed = [_FEWEST_GOOD_MAILS if k == good else FEWEST_ROWS for k in range(len(held))]
    scarcest = min(range(len(held)), key=lambda k: held[k] / needed[k])
    if held[scarcest] >= needed[scarcest]:
        return None
    return (
        f"the held-out rows have {held[scarcest] or 'none'} of the class {classes[scarcest]!r}, "
        f"and it takes {needed[scarcest]} {_TO_SHOW}"
    )


def _worse(new: Scores, old: Scores) -> str | None:
    """A model can rank as well as another, and be too unsure to use. The Brier score shows that."""
    headline = "auc" if len(new.confusion) == 2 and new.auc is not None else "f1_macro"
    allowed = min(_UNNOTICED + 1 / new.rows, _NOTICED)
    for metric in map(METRICS.__getitem__, (headline, "brier", "rmse", "c_index")):
        now, before = getattr(new, metric.key), getattr(old, metric.key)
        if None not in (now, before) and metric.gain(now, before) < -allowed * metric.unit(before):
            now, before = map(metric.number if metric.has_unit else "{:.3f}".format, (now, before))
            return (
                f"the new model does worse on {new.rows:,} held-out rows, with {metric.name} {now} "
                f"against {before}"
            )
    return None


def _lost(new: Scores, old: Scores, classes: Sequence[str], good: int | None) -> str | None:
    """Rows that were picked as the old model's mistakes can hide a class's loss in any mean.

    A model that misses most of one class has bought its other classes with that, and could never
    be replaced if they had to stay as they are. Good mail must stay all the same.
    """
    held = [sum(row) for row in new.confusion]
    now, before = ([n - each.confusion[k][k] for k, n in enumerate(held)] for each in (new, old))
    worst_now, worst_before = (
        max(w / max(n, 1) for w, n in zip(x, held, strict=True)) for x in (now, before)
    )
    mends = worst_before > max(0.5, worst_now)
    for k, rows in enumerate(held):
        allowed = _MOST_GOOD_MAIL_LOST if k == good else 1 if mends else _MOST_LOST
        by_chance = k != good or rows >= _MANY_GOOD_MAILS
        if now[k] - before[k] > allowed * rows + by_chance:
            return (
                f"the new model is wrong for {now[k]:,} of the {rows:,} held-out rows of the class "
                f"{classes[k]!r}, and the old one for {before[k]:,}"
            )
    return None
