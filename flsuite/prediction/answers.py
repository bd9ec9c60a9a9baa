"""From a model's predictions to the columns that `predict` gives."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import check_encoding, header_key, listed
from flclassificationdata.readers.tables import Table
from flclassificationdata.rows import Array
from flsuite.learning.threshold import cut_of
from flsuite.prediction.batches import Batch, Horizontal, Input, Vertical
from flsuite.prediction.inputs import STANDARD_INPUT, Note
from flsuite.prediction.mail_labels import MailLabels
from flsuite.prediction.reasons import check_explainable, reasons
from flsuite.prediction.rule import (
    UNSURE,
    DecisionRule,
    ThresholdOptions,
    place_of,
    rule_for,
    spam_class,
)
from flsuite.store import records, saved_model
from flsuite.store.saved_model import ModelFile

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Answers:
    """Worked out as they are asked for, and so only once."""

    parts: Iterable[tuple[dict[str, Any], Any]]  # for each block: its columns, and a frame's index

    def rows(self) -> list[dict[str, Any]]:
        return [
            dict(zip(columns, row, strict=True))
            for columns, _ in self.parts
            for row in zip(*columns.values(), strict=True)
        ]

    def frame(self) -> "DataFrame":
        import pandas as pd

        parts = [(pd.DataFrame(columns), index) for columns, index in self.parts]
        frames = [frame if index is None else frame.set_axis(index) for frame, index in parts]
        return pd.concat(frames, ignore_index=all(index is None for _, index in parts))


def answer(
    location: str | PathLike[str],
    inputs: Sequence[Input],
    note: Note,
    *,
    encoding: str | None,
    probabilities: bool,
    keep: list[str],
    wishes: ThresholdOptions,
    unsure: bool,
    positive: str | None,
    explain: bool = False,
    as_is: Sequence[str] = (),
    site: str | None = None,
    module: str | PathLike[str] | None = None,
) -> Answers:
    check_encoding("--encoding", encoding)
    _check_paths(location, [each for each in inputs if isinstance(each, Path)])
    file = ModelFile.read(location, module)
    model = (Vertical if file.vertical else Horizontal)(file, keep, encoding, note, as_is)
    place_at(model, site, note)
    if explain:
        check_explainable(model.model if isinstance(model, Horizontal) else file)
    record = _record_of(file, model.classes, note)
    faults = (
        record.data.outcome.faults(record.scores)
        if record and record.data and record.scores
        else []
    )

    def because(batch: Batch, towards: Array | None) -> dict[str, list[str]]:
        if not (explain and isinstance(model, Horizontal)):
            return {}
        return {"reasons": reasons(model.model, batch.inputs, batch.x, towards)}

    def answers(
        columns: Callable[[Batch], dict[str, Any]], warnings: Callable[[], Iterable[str]] = list
    ) -> Iterator[tuple[dict[str, Any], Any]]:
        for batch in model.batches(inputs):
            yield _with_kept({"source": batch.sources} | columns(batch), batch), batch.index
        for warning in warnings():
            note(f"Warning: {warning}.")
        if faults:
            note(f"Warning: when this model was scored, {'; '.join(map(str, faults))}.")

    if isinstance(model, Horizontal) and not model.classes:
        flags = {"--probabilities": probabilities, "--unsure": unsure, "--positive": positive}
        given = [*wishes.given, *(flag for flag, own in flags.items() if own not in (None, False))]
        numbers = _numbers(model.model.classifier.schema.outcome, given)
        return Answers(answers(lambda batch: numbers(batch) | because(batch, None)))
    reads_mail = isinstance(model, Horizontal) and model.model.encoder.reads == "mail"
    if positive is not None and not (wishes.given or reads_mail):
        raise InputError("--positive names the class for --threshold, which is missing")
    own = _positive(positive or file.header.get("positive"), model.classes, record)
    # As in `filter`. The run's positive class is by default the rarer one, which may well be ham.
    spam = (spam_class(model.classes) if positive is None else own) if reads_mail else None
    is_spam, spam = spam is not None, own if spam is None else spam
    if wishes.given and own not in (None, spam):
        note(f"Note: the threshold is for '{model.classes[spam or 0]}'. --positive names another.")
    place, cut = spam if wishes.given or is_spam else None, cut_of(file.section("model/"))
    rule = rule_for(
        file.path, file.header, model.classes, place, wishes, note, cut, is_spam=is_spam
    )

    def of_rows(batch: Batch) -> dict[str, Any]:
        chosen, doubts = rule.choose(batch.predictions)
        labels = _labels(batch.predictions, rule, chosen, doubts, probabilities)
        return labels | because(batch, chosen)

    if not (isinstance(model, Horizontal) and reads_mail):
        return Answers(answers(of_rows))
    mails = MailLabels(location, file, model.model, rule, spam, note)
    unsure = unsure or is_spam or wishes.unsure_from is not None

    def of_mails(batch: Batch) -> dict[str, Any]:
        if isinstance(batch.inputs, Table):  # which an encoder of a user's own reads as it likes
            return of_rows(batch)
        found = mails.sort(batch)
        predictions = np.vstack([own.predictions for own in found])
        chosen, doubts = rule.choose(predictions)
        doubts |= [bool(own.mail.fault) or (unsure and not own.is_known) for own in found]
        labels = _labels(predictions, rule, chosen, doubts, probabilities)
        return labels | ({"reasons": mails.reasons(batch, found, chosen)} if explain else {})

    return Answers(answers(of_mails, mails.warnings))


def _numbers(outcome: str, flags: list[str]) -> Callable[[Batch], dict[str, Any]]:
    """The one column of a model that has no classes. The `flags` are those for classes."""
    column = "risk" if outcome == "survival" else "prediction"
    if flags:
        what = "each row's risk of the event" if outcome == "survival" else f"a {outcome}"
        raise InputError(f"{flags[0]} is for a model of classes, and this one predicts {what}")
    return lambda batch: {column: batch.predictions[:, 0].tolist()}


def _check_paths(model: str | PathLike[str], paths: list[Path]) -> None:
    if paths.count(STANDARD_INPUT) > 1:
        raise InputError("standard input can be read only once")
    for path in paths:  # as when a shell's pattern matches two runs
        if path.name == saved_model.FILE_NAME or (path / saved_model.FILE_NAME).exists():
            raise InputError(f"{model} and {path} are both models: name one, and then the inputs")


def place_at(model: Horizontal | Vertical, site: str | None, note: Note) -> None:
    """Give the model this site's own intercept."""
    saved = model.model if isinstance(model, Horizontal) else None
    names = saved.classifier.sites_in(saved.parameters) if saved else []
    if site is None:
        if names:
            note(f"Warning: without --site, the mean intercept of {listed(names, 10)} is used.")
    elif not (saved and names):
        raise InputError("--site needs a model that was trained with model.site_intercepts")
    elif site not in names:
        raise InputError(f"--site: the model's sites are {listed(names, 10)}, not '{site}'")
    else:
        saved.parameters.update(saved.classifier.at_site(saved.parameters, site))


def _record_of(file: ModelFile, classes: list[str], note: Note) -> records.RunRecord | None:
    """The record beside the file, if it is this model's. A model works without one."""
    if not (file.path.parent / records.FILE_NAME).exists():
        return None
    try:
        record = records.RunRecord.load(file.path.parent)
    except InputError as error:
        note(f"Warning: {error}, so what it says of this model is not shown.")
        return None
    its_own = record.model_file == file.path.name and record.data and record.data.classes == classes
    return record if its_own else None


def _positive(
    label: str | None, classes: list[str], record: records.RunRecord | None
) -> int | None:
    if label is not None:
        return place_of(label, classes)
    if record and record.data and record.scores:
        return record.data.outcome.positive_in(record.scores)
    return None


def _labels(
    predictions: Array, rule: DecisionRule, chosen: Array, doubts: Array, probabilities: bool
) -> dict[str, Any]:
    """The confidence of an unsure row is that of its likeliest class."""
    chances, classes = np.exp(predictions).astype(np.float64), rule.classes
    shown = np.where(doubts, chances.argmax(axis=1), chosen)
    columns: dict[str, Any] = {
        "label": np.array([*classes, UNSURE], object)[np.where(doubts, -1, chosen)].tolist(),
        "confidence": chances[np.arange(len(chosen)), shown].tolist(),
    }
    if probabilities:
        columns |= {f"p_{label}": chances[:, k].tolist() for k, label in enumerate(classes)}
    return columns


def _with_kept(columns: dict[str, Any], batch: Batch) -> dict[str, Any]:
    for name, cells in batch.kept.items():
        taken, free = set(map(header_key, columns)), name
        while header_key(free) in taken:
            free = f"input_{free}"
        columns[free] = cells
    return columns
