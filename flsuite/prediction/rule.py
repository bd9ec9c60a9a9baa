"""From probabilities to labels: by the likeliest class or a threshold, and when to be unsure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed, places_in
from flclassificationdata.readers.mail.folder_names import role_of
from flclassificationdata.rows import Array
from flsuite.outcomes.class_scores import answers
from flsuite.store.operating_points import USUAL_RATE, Cuts, cuts_of
from flsuite.system.files.npz import reading

UNSURE = "unsure"

# A share of votes such as 0.3 comes back from its logarithm a last digit off.
_ROUNDING = 1 - 1e-12


@dataclass(frozen=True)
class ThresholdOptions:
    """What the user asked of the rule."""

    threshold: float | None = None
    max_fpr: float | None = None
    unsure_from: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.max_fpr is not None:
            raise InputError("--max-fpr sets the threshold, so it cannot go with --threshold")
        for flag, value in self.given.items():
            if not 0 <= value <= 1:
                raise InputError(f"{flag} is a probability, from 0 to 1, not {value}")
        top = 0.5 if self.threshold is None else self.threshold
        if self.max_fpr is None and (self.unsure_from or 0) > top:
            raise InputError(f"--unsure-from {self.unsure_from} lies above the threshold of {top}")

    @property
    def given(self) -> dict[str, float]:
        return {f"--{k.replace('_', '-')}": v for k, v in vars(self).items() if v is not None}


@dataclass(frozen=True)
class DecisionRule:
    """Without a threshold, the likeliest class wins, or the model's own `cut` decides."""

    classes: Sequence[str]
    positive: int | None = None
    threshold: float | None = None
    odds: float | None = None  # the threshold as log-odds, which tell apart what rounds to 1
    unsure_from: float | None = None
    cut: float = 0
    least_known: float = 0  # with fewer known words, a mail is unlike the held-out ones

    def choose(self, log_probabilities: Array) -> tuple[Array, Array]:
        """Each row's class, and whether the row lies in the unsure band."""
        chosen = answers(log_probabilities, self.cut)
        unsure = np.zeros(len(chosen), bool)
        if self.positive is None:
            return chosen, unsure
        own = log_probabilities[:, self.positive]
        chances = np.exp(own).astype(np.float64)
        if self.odds is not None:
            flagged = own - log_probabilities[:, 1 - self.positive] >= self.odds
            chosen = np.where(flagged, self.positive, 1 - self.positive)
        elif self.threshold is not None:
            flagged = chances >= self.threshold * _ROUNDING
            chosen = np.where(flagged, self.positive, 1 - self.positive)
        if self.unsure_from is not None:
            unsure = (chosen != self.positive) & (chances >= self.unsure_from * _ROUNDING)
        return chosen, unsure


def rule_for(
    path: Path,
    header: dict[str, Any],
    classes: Sequence[str],
    positive: int | None,
    wishes: ThresholdOptions,
    note: Callable[[str], None],
    cut: float = 0,
    *,
    is_spam: bool = False,
) -> DecisionRule:
    """`cut` is the model's own threshold, as log-odds of the second class.

    Where the positive class `is_spam`, the usual false-positive rate decides in its place.
    """
    flag, is_filter = next(iter(wishes.given), None), is_spam and len(classes) == 2
    if cut and not is_filter and wishes.threshold is None and wishes.max_fpr is None:
        note(
            f"Note: '{classes[cut < 0]}' is rare, so the model answers it from a probability of "
            f"{_chance(-abs(cut)):.3g}. --threshold sets another."
        )
    if not (flag or is_filter):
        return DecisionRule(classes, positive, cut=cut)
    if len(classes) != 2:
        raise InputError(f"{flag} needs two classes, and this model has {len(classes)}")
    if positive is None:
        raise InputError(
            f"this model names no positive class for {flag}: add --positive {' or '.join(classes)}"
        )
    rule = DecisionRule(classes, positive, wishes.threshold, None, wishes.unsure_from, cut)
    if not is_filter and wishes.max_fpr is None:
        return rule
    with reading(path):
        counts = cuts_of(path, header, positive)
    rule = replace(rule, least_known=counts.least_known if counts else 0)
    if wishes.threshold is not None:
        return rule
    if counts:
        return _by_rate(rule, counts, wishes.max_fpr, note)
    lack = f"needs counts of held-out rows, and {path} holds none: name the folder of its run"
    if wishes.max_fpr is not None:
        raise InputError(f"--max-fpr {lack}, with run.json, or set --threshold")
    note(f"Warning: the threshold is 0.5. A false-positive rate {lack}.")
    return replace(rule, threshold=0.5, odds=0.0)


def _by_rate(
    rule: DecisionRule, counts: Cuts, rate: float | None, note: Callable[[str], None]
) -> DecisionRule:
    """Without a `rate`, mail is unsure where the usual one and even odds disagree."""
    wanted = USUAL_RATE if rate is None else rate
    found = counts.usual if rate is None else counts.within(rate)
    threshold, unsure_from = _chance(found.odds), rule.unsure_from
    if rate is None and unsure_from is None:
        unsure_from = _chance(min(counts.within(wanted).odds, 0))
    spam, other = rule.classes[:: -1 if rule.positive else 1]
    digits = min(6 + int(max(found.odds, 0) / math.log(10)), 16)  # after its leading nines
    if counts.least_rate > wanted:
        note(
            f"{'Note' if rate is None else 'Warning'}: {counts.negatives:,} held-out '{other}' "
            f"cannot show a false-positive rate of {wanted:g}. The threshold is the safest that "
            f"they can show, for {math.ceil(counts.least_rate * 1e4) / 1e4:g}."
        )
    note(
        f"The threshold is {threshold:.{digits}g}"
        + (f", for a false-positive rate of at most {wanted:g}" * (counts.least_rate <= wanted))
        + f". Of the {counts.held_out} rows it flags {found.false_positives:,} of "
        f"{counts.negatives:,} '{other}' and {found.true_positives:,} of {counts.positives:,} "
        f"'{spam}'" + (", by noisy counts." if counts.noisy else ".")
    )
    if (unsure_from or 0) > threshold:
        note(f"Warning: --unsure-from {unsure_from} lies above it, so the band is empty.")
    return replace(rule, threshold=threshold, odds=found.odds, unsure_from=unsure_from)


def _chance(odds: float) -> float:
    return math.exp(-np.logaddexp(0, -odds))


def place_of(label: str, classes: Sequence[str]) -> int:
    if (place := places_in(classes, [label])[0]) < 0:
        raise InputError(f"--positive: the classes are {listed(classes)}, not '{label}'")
    return place


def spam_class(classes: Sequence[str]) -> int | None:
    """The one class that is named as mail programs name their junk folder."""
    junk = [place for place, label in enumerate(classes) if role_of(label) == "junk"]
    return junk[0] if len(junk) == 1 else None
