"""A saved model and a rule, which give one mail its verdict."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.mail import HASHED, HashedWords, times_idf
from flclassificationdata.names import check_encoding
from flclassificationdata.readers import limits
from flclassificationdata.readers.mail.mbox import is_mbox, split_mbox
from flclassificationdata.readers.mail.message import Mail, parse_mail
from flclassificationdata.readers.mail.mime import lines_in
from flclassificationdata.rows import Array, Arrays
from flsuite.filtering.headers import LABEL, PROBABILITY
from flsuite.outcomes.class_scores import log_odds
from flsuite.prediction.covers import outweighs
from flsuite.prediction.known_words import word_test
from flsuite.prediction.rule import UNSURE, ThresholdOptions, place_of, rule_for, spam_class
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

    @property
    def fields(self) -> dict[str, str]:
        if self.probability is None:
            return {LABEL: self.label}
        return {LABEL: self.label, PROBABILITY: f"{self.probability:.6f}"}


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
        self._encoding, path = encoding, model_path(model)
        header, arrays = read_archive(path, FORMAT)
        with reading(path):
            encoder, self._predict = _applied(path, header, arrays, module)
            self._knows = word_test(header["model"]["name"], encoder, section(arrays, "model/"))
            classes = header["schema"]["classes"]
        # The run's positive class is by default the rarer one, and that may well be ham.
        spam = spam_class(classes) if positive is None else place_of(positive, classes)
        if spam is None and header.get("positive"):
            spam = place_of(header["positive"], classes)
        self.rule = rule_for(path, header, classes, spam, ThresholdOptions(**wishes), note)

    def __call__(self, raw: bytes) -> Verdict:
        """A mail past the readers' limits is unsure: to fail on it would only hold it up."""
        mail = parse_mail(_without_separator(raw), _SOURCE, self._encoding)
        if mail.fault:
            return Verdict(UNSURE, fault=f"{_SOURCE}: {mail.fault}.")
        rule, predictions = self.rule, self._predict(mail)
        if mail.cover and self._knows(mail.cover):
            of_cover = self._predict(mail.cover)
            if outweighs(of_cover, predictions, rule, rule.positive, known=self._knows(mail))[0]:
                mail, predictions = mail.cover, of_cover
        if np.isnan(predictions).any():
            raise InputError("the model gives no probability for this mail")
        (chosen,), (unsure,) = rule.choose(predictions)
        shown = chosen if rule.positive is None else rule.positive
        probability = math.exp(predictions[0, shown])
        if not self._knows(mail):
            return Verdict(UNSURE, probability)
        margin = float(log_odds(predictions)[0, shown]) - self._least_odds
        label = UNSURE if unsure else rule.classes[chosen]
        return Verdict(label, probability, bool(chosen == rule.positive), margin)

    @property
    def _least_odds(self) -> float:
        if self.rule.odds is not None or self.rule.threshold is None:
            return self.rule.odds or 0.0
        threshold = min(max(self.rule.threshold, 1e-12), 1 - 1e-12)
        return math.log(threshold / (1 - threshold))


def _applied(
    path: Path, header: dict[str, Any], arrays: Arrays, module: str | None
) -> tuple[object, Callable[[Mail], Array]]:
    """The model's encoder, and what gives a mail's (1, classes) log-probabilities."""
    name, meta = header["model"]["name"], header.get("encoder", {})
    if module is None and name in ("naive-bayes", "logistic") and meta["kind"] in HASHED:
        hashed = HASHED[meta["kind"]].load(meta, section(arrays, "encoder/"))
        return hashed, _by_word_weights(name, hashed, section(arrays, "model/"))
    from flsuite.store.saved_model import ModelFile

    file = ModelFile.of(path, header, arrays, module)
    if file.vertical or (model := file.build()).encoder.reads != "mail":
        raise InputError(f"{path} is not a model of mail")
    encoder, classifier = model.encoder, model.classifier
    return encoder, lambda mail: classifier.predict(model.parameters, encoder.encode([mail]))


def _without_separator(raw: bytes) -> bytes:
    """As `predict` reads a file that begins with an mbox's "From " line. It is still one mail."""
    if not is_mbox(raw[:4096]) or len(raw) > limits.MAIL_BYTES or lines_in(raw) > limits.MAIL_LINES:
        return raw
    return b"".join(split_mbox(io.BytesIO(raw), _SOURCE))


def _by_word_weights(name: str, encoder: HashedWords, model: Arrays) -> Callable[[Mail], Array]:
    """Naive Bayes or logistic regression on hashed words, applied without its training code.

    Both add up a weight for each word and class. Their classifiers need SciPy and pydantic, whose
    imports take longer than all else that a filter does.
    """
    if name == "logistic":
        matrix = model["weights"].reshape(encoder.buckets + 1, -1)
        slopes, intercepts, idf = matrix[:-1], matrix[-1], model.get("idf")
    else:
        with np.errstate(divide="ignore"):  # a class with no training rows is never predicted
            slopes, intercepts, idf = np.log(model["frequency"]).T, np.log(model["prior"]), None

    def log_probabilities(mail: Mail) -> Array:
        row = encoder.sparse_parts(encoder.texts([mail]))
        values = row["data"] if idf is None else times_idf(row, idf)
        logits = values.astype(np.float64) @ slopes[row["indices"]] + intercepts
        return np.asarray(logits - np.logaddexp.reduce(logits))[None]

    return log_probabilities
