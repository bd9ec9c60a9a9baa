"""From a model's probabilities to a mail's label, alike for `predict`, `filter` and `serve`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike

import numpy as np

from flclassificationdata.names import places_in
from flclassificationdata.readers.mail.folder_names import role_of
from flclassificationdata.readers.mail.message import Mail
from flclassificationdata.rows import Array
from flsuite.prediction.rule import DecisionRule
from flsuite.prediction.word_reasons import shown
from flsuite.store.corrections import Corrections, corrections_path

# From which share of its word pairs a mail counts as like a corrected one, and how steeply its
# log-odds then move. A shared footer can be most of a short mail, and anyone can append one. So
# spam reaches only near copies with its subject, and other labels only mail from the same host.
_REACH_OF_SPAM, _REACH_OF_OTHERS = (0.4, 2.0), (0.2, 8.0)
_TELLING = 1.0  # log-odds from which a correction speaks for mail that the model does not know


@dataclass(frozen=True)
class Sorted:
    mail: Mail  # that was judged: the mail as sent, or the report around it
    predictions: Array  # (1, classes) log-probabilities
    is_known: bool  # whether it is like any that the model has seen
    corrected: str = ""  # what corrections did, as a reason
    is_corrected: bool = False  # whether this very mail was

    def reasons(self, of_words: str) -> str:
        if self.mail.fault:
            return f"it has {self.mail.fault}"
        if self.is_corrected:
            return self.corrected
        unknown = "" if self.is_known else "unlike the training mail"
        return "; ".join(filter(None, [unknown, self.corrected, of_words]))


@dataclass(frozen=True)
class Sorter:
    rule: DecisionRule
    spam: int | None
    predict: Callable[[Mail], Array]
    knows: Callable[[Mail], bool]
    corrections: Corrections

    def __call__(self, mail: Mail, predictions: Array) -> Sorted:
        """`predictions` are the model's for the mail as it was sent."""
        sent = Sorted(mail, predictions, not mail.fault and self.knows(mail))
        if self.corrections and not mail.fault:
            sent = self._corrected(sent)
        if sent.is_corrected or self.spam is None or not (mail.cover and self.knows(mail.cover)):
            return sent
        # The sender may have forged a filter's report around harmless mail.
        cover = Sorted(mail.cover, self.predict(mail.cover), True)
        return cover if self._is_graver(cover, sent) else sent

    def _is_graver(self, cover: Sorted, sent: Sorted) -> bool:
        """Spam is graver than unsure, and that than any other label."""
        (first, second), (first_unsure, second_unsure) = self.rule.choose(
            np.vstack([sent.predictions, cover.predictions])
        )
        flagged = first == self.spam and sent.is_known
        return bool(not flagged and (second == self.spam or (second_unsure and not first_unsure)))

    def _corrected(self, sent: Sorted) -> Sorted:
        likeness, names = self.corrections.likeness(sent.mail), self.rule.classes
        shifts = np.zeros(len(names))
        if likeness.label and (place := self._places[likeness.label]) is not None:
            sure = np.where(np.arange(len(names)) == place, 0, -np.inf)[None]
            return Sorted(sent.mail, sure, True, f"corrected to {shown(names[place])}", True)
        for label, place in self._places.items():
            if place is None:
                continue
            if place == self.spam:
                share, (least, slope) = likeness.same_subject[label], _REACH_OF_SPAM
            else:
                share, (least, slope) = likeness.same_sender[label], _REACH_OF_OTHERS
            shifts[place] = max(shifts[place], slope * (share - least) / (1 - share))
        if not shifts.any():
            return sent
        logits = sent.predictions + shifts
        said = (
            f"moved {shifts[place]:.2f} towards {shown(names[place])} by a similar corrected mail"
            for place in np.flatnonzero(shifts).tolist()
        )
        return replace(
            sent,
            predictions=logits - np.logaddexp.reduce(logits, axis=1, keepdims=True),
            is_known=bool(sent.is_known or shifts[logits.argmax()] >= _TELLING),
            corrected=", ".join(said),
        )

    @cached_property
    def _places(self) -> dict[str, int | None]:
        classes = self.rule.classes
        return {label: class_named(label, classes, self.spam) for label in self.corrections.labels}


def corrections_of(
    model: str | PathLike[str],
    classes: Sequence[str],
    spam: int | None,
    note: Callable[[str], None],
) -> Corrections:
    """They may have been made for an earlier model, with other classes."""
    corrections = Corrections.read(corrections_path(model))
    for label in corrections.labels:
        if class_named(label, classes, spam) is None:
            note(f"Warning: the model has no class '{label}', so the corrections to it do nothing.")
    return corrections


def class_named(label: str, classes: Sequence[str], spam: int | None) -> int | None:
    """A filter's two classes also go by the other names of their folders: "spam" for "Junk"."""
    if (place := places_in(classes, [label])[0]) >= 0:
        return place
    if spam is None or len(classes) != 2:
        return None
    return {"junk": spam, "inbox": 1 - spam}.get(str(role_of(label)))
