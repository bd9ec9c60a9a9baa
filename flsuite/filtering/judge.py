"""A saved model and a rule, which give one mail its verdict."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import check_encoding
from flclassificationdata.readers import limits
from flclassificationdata.readers.mail.mbox import is_mbox, split_mbox
from flclassificationdata.readers.mail.message import Mail, parse_mail
from flclassificationdata.readers.mail.mime import lines_in
from flsuite.filtering.headers import LABEL, PROBABILITY, REASONS
from flsuite.filtering.mail_model import mail_model
from flsuite.outcomes.class_scores import log_odds
from flsuite.prediction.known_words import word_test
from flsuite.prediction.rule import UNSURE, ThresholdOptions, place_of, rule_for, spam_class
from flsuite.prediction.sorting import Sorter, corrections_of
from flsuite.store.model_archive import FORMAT, model_path, section
from flsuite.system.files.npz import read_archive, reading

_SOURCE = "the mail"


@dataclass(frozen=True)
class Verdict:
    label: str
    probability: float | None = None  # of spam; in a model without that class, of the likeliest
    is_spam: bool = False
    margin: float | None = None  # the log-odds of spam less the threshold's, if they mean anything
    fault: str | None = None  # why the model was not asked
    reasons: str | None = None

    @property
    def fields(self) -> dict[str, str]:
        chance = None if self.probability is None else f"{self.probability:.6f}"
        fields = {LABEL: self.label, PROBABILITY: chance, REASONS: self.reasons}
        return {name: value for name, value in fields.items() if value}


class Judge:
    def __init__(
        self,
        model: Path,
        note: Callable[[str], None],
        *,
        positive: str | None = None,
        encoding: str | None = None,
        module: str | None = None,
        **wishes: float | None,
    ) -> None:
        check_encoding("--encoding", encoding)
        self._location, self._note, self._encoding = model, note, encoding
        header, arrays = read_archive(path := model_path(model), FORMAT)
        with reading(path):
            self._model = mail_model(path, header, arrays, module)
            name, classes = header["model"]["name"], header["schema"]["classes"]
        # The run's positive class is by default the rarer one, and that may well be ham.
        spam = spam_class(classes) if positive is None else place_of(positive, classes)
        is_spam, options = spam is not None, ThresholdOptions(**wishes)
        if spam is None and header.get("positive"):
            spam = place_of(header["positive"], classes)
        self.rule = rule_for(path, header, classes, spam, options, note, is_spam=is_spam)
        with reading(path):
            parameters, least = section(arrays, "model/"), self.rule.least_known
            self._knows = word_test(name, self._model.encoder, parameters, least)
        self._labels = _labels(classes, spam) if is_spam else classes
        self.read_corrections()

    def read_corrections(self) -> None:
        rule = self.rule
        corrections = corrections_of(self._location, rule.classes, rule.positive, self._note)
        self._sort = Sorter(rule, rule.positive, self._model.predict, self._knows, corrections)

    def read(self, raw: bytes) -> Mail:
        return parse_mail(_without_separator(raw), _SOURCE, self._encoding)

    def __call__(self, raw: bytes, *, explain: bool = False) -> Verdict:
        """A mail past the readers' limits is unsure: to fail on it would only hold it up."""
        if (mail := self.read(raw)).fault:
            reasons = f"it has {mail.fault}" if explain else None
            return Verdict(UNSURE, fault=f"{_SOURCE}: {mail.fault}.", reasons=reasons)
        rule, found = self.rule, self._sort(mail, self._model.predict(mail))
        if np.isnan(predictions := found.predictions).any():
            raise InputError("the model gives no probability for this mail")
        (chosen,), (unsure,) = rule.choose(predictions)
        shown = int(chosen if rule.positive is None else rule.positive)
        probability = math.exp(predictions[0, shown])
        reasons = found.reasons(self._model.reasons(found.mail, shown)) if explain else None
        if not found.is_known:
            return Verdict(UNSURE, probability, reasons=reasons)
        margin = float(log_odds(predictions)[0, shown]) - self._least_odds
        label = UNSURE if unsure else self._labels[chosen]
        return Verdict(label, probability, bool(chosen == rule.positive), margin, reasons=reasons)

    @property
    def _least_odds(self) -> float:
        if self.rule.odds is not None or self.rule.threshold is None:
            return self.rule.odds or 0.0
        threshold = min(max(self.rule.threshold, 1e-12), 1 - 1e-12)
        return math.log(threshold / (1 - threshold))


def _labels(classes: list[str], junk: int | None) -> list[str]:
    """A recipe looks for "spam", whatever the mail program has called its junk folder."""
    if len(classes) == 2:
        return ["spam", "ham"] if junk == 0 else ["ham", "spam"]
    return ["spam" if place == junk else name for place, name in enumerate(classes)]


def _without_separator(raw: bytes) -> bytes:
    """As `predict` reads a file that begins with an mbox's "From " line. It is still one mail."""
    if not is_mbox(raw[:4096]) or len(raw) > limits.MAIL_BYTES or lines_in(raw) > limits.MAIL_LINES:
        return raw
    return b"".join(split_mbox(io.BytesIO(raw), _SOURCE))
