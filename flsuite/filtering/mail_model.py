"""A saved model as a filter uses it: on one mail at a time."""

from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.mail import HASHED, HashedWords, times_idf
from flclassificationdata.readers.mail.message import Mail
from flclassificationdata.rows import Array, Arrays
from flsuite.prediction.word_reasons import mail_reasons, never_seen
from flsuite.store.model_archive import section


class MailModel(Protocol):
    @property
    def encoder(self) -> object: ...

    def predict(self, mail: Mail) -> Array:
        """(1, classes) log-probabilities."""

    def reasons(self, mail: Mail, towards: int) -> str: ...


def mail_model(path: Path, header: dict[str, Any], arrays: Arrays, module: str | None) -> MailModel:
    name, meta = header["model"]["name"], header.get("encoder", {})
    if module is None and name in ("naive-bayes", "logistic") and meta["kind"] in HASHED:
        encoder = HASHED[meta["kind"]].load(meta, section(arrays, "encoder/"))
        return _WordWeights(name, encoder, section(arrays, "model/"))
    return _Built(path, header, arrays, module)


class _WordWeights:
    """Naive Bayes or logistic regression on hashed words, applied without its training code.

    Both add up a weight for each word and class. Their classifiers need SciPy and pydantic, whose
    imports take longer than all else that a filter does.
    """

    def __init__(self, name: str, encoder: HashedWords, model: Arrays) -> None:
        self.encoder, self._model = encoder, model
        if name == "logistic":
            matrix = model["weights"].reshape(encoder.buckets + 1, -1)
            self._slopes, self._intercepts = matrix[:-1], matrix[-1]
        else:
            with np.errstate(divide="ignore"):  # a class with no training rows is never predicted
                self._slopes = np.log(model["frequency"]).T
                self._intercepts = np.log(model["prior"])

    def predict(self, mail: Mail) -> Array:
        buckets, values = self._row(mail)
        logits = values @ self._slopes[buckets] + self._intercepts
        return np.asarray(logits - np.logaddexp.reduce(logits))[None]

    def reasons(self, mail: Mail, towards: int) -> str:
        buckets, values = self._row(mail)
        slopes = self._slopes[buckets]
        ranked = np.argsort(values @ slopes + self._intercepts, kind="stable")
        parts = values * (slopes[:, towards] - slopes[:, ranked[ranked != towards][-1]])
        if "frequency" in self._model:
            parts[self._never_seen[buckets]] = 0
        return mail_reasons(self.encoder, mail, buckets, parts)

    @cached_property
    def _never_seen(self) -> Array:
        return never_seen(self._model["frequency"])

    def _row(self, mail: Mail) -> tuple[Array, Array]:
        row, idf = self.encoder.sparse_parts(self.encoder.texts([mail])), self._model.get("idf")
        return row["indices"], (row["data"] if idf is None else times_idf(row, idf)).astype(float)


class _Built:
    def __init__(
        self, path: Path, header: dict[str, Any], arrays: Arrays, module: str | None
    ) -> None:
        from flsuite.store.saved_model import ModelFile

        file = ModelFile.of(path, header, arrays, module)
        if file.vertical or (model := file.build()).encoder.reads != "mail":
            raise InputError(f"{path} is not a model of mail")
        self._model, self.encoder = model, model.encoder

    def predict(self, mail: Mail) -> Array:
        model = self._model
        return model.classifier.predict(model.parameters, model.encoder.encode([mail]))

    def reasons(self, mail: Mail, towards: int) -> str:
        from flsuite.prediction.reasons import reasons

        try:
            return reasons(self._model, [mail], self.encoder.encode([mail]), np.array([towards]))[0]
        except InputError as error:  # Exim asks for a report on every mail, and needs its label
            return str(error)
