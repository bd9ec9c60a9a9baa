"""Whether a model is of any use, from its confusion matrix and its AUC."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Final, Literal

from flsuite.outcomes.scores import Scores

_SURE = 2.0  # standard errors above guessing
_CLEAR = 0.4  # of the way from guessing to a perfect score: an AUC of 0.7
_FEW_FOUND = 0.1  # of the rows of one of two classes
_MOST_NAMED = 5  # classes
FEWEST_ROWS = 10  # held out at a site, for a score of its own
_FEWEST_EVENTS = 3  # of those, over all seeds: the `events` that a score of ranks needs
TOO_FEW: Final = "too few rows"

_FAULTS = {
    "trivial": "the model is no better than always answering the commonest class",
    "unproven": "too few rows are held out to show that the model is better than guessing",
    "never": "the model never predicts the class {}",
    "few": "the model finds under a tenth of the held-out rows of the class {}",
    "absent": "no held-out row has the class {}, so no score covers it",
    "mean": "the model is no better than always answering the mean",
    "unranked": "the model ranks the rows by their risk no better than guessing",
    "no pairs": "no site holds out an event and a row that outlasts it, so there is no C-index",
}


@dataclass(frozen=True)
class Fault:
    kind: Literal["trivial", "unproven", "never", "few", "absent", "mean", "unranked", "no pairs"]
    classes: tuple[str, ...] = ()

    @property
    def is_guessing(self) -> bool:
        return self.kind in ("trivial", "unproven", "mean", "unranked")

    def __str__(self) -> str:
        names = [repr(label) for label in self.classes]
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1:,} others"]
        return _FAULTS[self.kind].format(
            " or ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
        )


def recall(scores: Scores, label: int) -> float | None:
    """The sensitivity for the positive class, and the specificity for the other."""
    rows = sum(scores.confusion[label])
    return scores.confusion[label][label] / rows if rows else None


def trivial(scores: Scores, positive: int | None = None) -> dict[str, float]:
    """The scores, on the same rows, of always answering their commonest class.

    The Brier score is that of giving each class its share of the rows as the probability.
    """
    rows = list(map(sum, scores.confusion))
    shares = [count / sum(rows) for count in rows if count]
    most = max(shares)
    f1 = 2 * most / (1 + most)
    found = {
        "accuracy": most,
        "balanced_accuracy": 1 / len(shares),
        "precision": most * most,
        "recall": most,
        "f1": most * f1,
        "auc": 0.5,
        "precision_macro": most / len(shares),
        "recall_macro": 1 / len(shares),
        "f1_macro": f1 / len(shares),
        "auc_macro": 0.5,
        "brier": (1 - sum(share**2 for share in shares)) / (2 if len(rows) == 2 else 1),
    }
    if positive is not None:
        flags_all = float(rows[positive] > rows[1 - positive])
        found |= {"sensitivity": flags_all, "specificity": 1 - flags_all}
    return found


def too_few(by_seed: Sequence[Scores], metric: str) -> bool:
    """Whether a site's held-out rows are too few for this score to mean anything."""
    if not by_seed or fmean(scores.rows for scores in by_seed) < FEWEST_ROWS:
        return True
    if metric not in ("auc", "c_index"):
        return False
    defined = [scores for scores in by_seed if getattr(scores, metric) is not None]
    return 2 * len(defined) < len(by_seed) or sum(map(events, defined)) < _FEWEST_EVENTS


def events(scores: Scores) -> int:
    """Of survival, or else the rows outside the commonest class."""
    if scores.events is not None:
        return scores.events
    return scores.rows - max(map(sum, scores.confusion), default=0)


def diagnose(scores: Scores, classes: Sequence[str]) -> list[Fault]:
    """What makes the model useless, or its scores misleading. A sound model has none."""
    held = dict(zip(classes, map(sum, scores.confusion), strict=True))
    named = dict(zip(classes, map(sum, zip(*scores.confusion, strict=True)), strict=True))
    found = []
    if _is_trivial(scores):
        useful = scores.auc and scores.auc + _SURE * _auc_error(scores) > (1 + _CLEAR) / 2
        found.append(Fault("unproven" if len(classes) == 2 and useful else "trivial"))
    if never := tuple(label for label in classes if held[label] and not named[label]):
        found.append(Fault("never", never))
    elif len(classes) == 2:
        hits = {label: scores.confusion[k][k] for k, label in enumerate(classes)}
        if few := tuple(label for label in classes if hits[label] < _FEW_FOUND * held[label]):
            found.append(Fault("few", few))
    if absent := tuple(label for label in classes if not held[label]):
        found.append(Fault("absent", absent))
    return found


def beats_guessing(by_seed: Sequence[Scores], overlap: float = 0) -> bool:
    """By the mean AUC of two classes. `overlap` is the held-out rows for each training row."""
    if not (known := [own for own in by_seed if len(own.confusion) == 2 and own.auc is not None]):
        return False
    error = fmean(map(_auc_error, known)) * math.sqrt(min(1 / len(known) + overlap, 1))
    return fmean(own.auc or 0 for own in known) - 0.5 >= min(_SURE * error, _CLEAR / 2)


def _auc_error(scores: Scores) -> float:
    """The standard error of the Mann-Whitney statistic, for a model that guesses."""
    pairs = math.prod(sum(row) for row in scores.confusion if any(row))
    return math.sqrt((scores.rows + 1) / (12 * pairs))


def _is_trivial(scores: Scores) -> bool:
    """Whether the answers are no better than the trivial ones, or chance could explain them.

    Few rows prove nothing, so a model that is `_CLEAR` of guessing gets the benefit of the doubt.
    """
    rows = [sum(row) for row in scores.confusion if any(row)]
    if len(rows) < 2:
        return False
    if len(scores.confusion) == 2 and scores.auc is not None:  # whatever the threshold is
        return not beats_guessing([scores])
    chance, floor = 1 / len(rows), trivial(scores)
    recalls = [row[k] / sum(row) for k, row in enumerate(scores.confusion) if any(row)]
    lift = chance * sum(recalls) - chance  # of the balanced accuracy
    weak = lift < _CLEAR * (1 - chance)
    if weak and (scores.f1 or 0) <= floor["f1"] + 1e-12:
        return True
    error = chance * math.sqrt(chance * (1 - chance) * sum(1 / count for count in rows))
    most = floor["accuracy"]
    by_luck = most + _SURE * math.sqrt(most * (1 - most) / scores.rows)
    return weak and lift < _SURE * error and (scores.accuracy or 0) <= by_luck
