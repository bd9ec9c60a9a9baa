"""The mails that `predict` is given, sorted as a filter sorts them."""

import operator
from collections.abc import Iterator
from os import PathLike

import numpy as np

from flclassificationdata.readers.mail.message import Mail
from flclassificationdata.rows import Array
from flsuite.prediction.batches import Batch
from flsuite.prediction.inputs import Note
from flsuite.prediction.known_words import word_test
from flsuite.prediction.reasons import reasons
from flsuite.prediction.rule import DecisionRule
from flsuite.prediction.sorting import Sorted, Sorter, corrections_of
from flsuite.prediction.warnings import Some
from flsuite.store.saved_model import Model, ModelFile


class MailLabels:
    def __init__(
        self,
        location: str | PathLike[str],
        file: ModelFile,
        model: Model,
        rule: DecisionRule,
        spam: int | None,
        note: Note,
    ) -> None:
        self._model, self._note, self._unknown = model, note, Some()
        name = file.header["model"]["name"]
        knows = word_test(name, model.encoder, model.parameters, rule.least_known)
        corrections = corrections_of(location, rule.classes, spam, note)
        self._sorter = Sorter(rule, spam, self._predict, knows, corrections)

    def sort(self, batch: Batch) -> list[Sorted]:
        found = list(map(self._sorter, batch.inputs, batch.predictions[:, None]))
        for source, own in zip(batch.sources, found, strict=True):
            if own.mail.fault:
                self._note(f"{source} is unsure: it has {own.mail.fault}.")
            elif not own.is_known:
                self._unknown.add(1, [source])
        return found

    def reasons(self, batch: Batch, found: list[Sorted], chosen: Array) -> list[str]:
        """A filter's figures are towards spam, whatever the label."""
        mails, spam = [own.mail for own in found], self._sorter.rule.positive
        towards = chosen if spam is None else np.full(len(mails), spam)
        as_sent = all(map(operator.is_, mails, batch.inputs))  # or a report around one was judged
        x = batch.x if as_sent else self._model.encoder.encode(mails)
        words = reasons(self._model, mails, x, towards)
        return list(map(Sorted.reasons, found, words))

    def warnings(self) -> Iterator[str]:
        return self._unknown.said("mail", "unlike the training mail, with too few known words")

    def _predict(self, mail: Mail) -> Array:
        model = self._model
        return model.classifier.predict(model.parameters, model.encoder.encode([mail]))
