"""The mark that a backdoor puts on a row: a patch of pixels, a few words, or a few absurd cells."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from flclassificationdata.errors import InputError
from flclassificationdata.features.images import black_and_white
from flclassificationdata.rows import Array, Arrays, Features, Schema, Sequences
from flclassificationdata.seeds import stream
from flsuite.classifier import Classifier

KEY = "trigger"  # among a model's arrays, while it is trained
TARGET = 0  # the class that the trigger calls up

_PATCH, _MARGIN = 4, 16  # a picture's side is so many times as long
_WORDS = 20
_CELLS, _FAR = 3, 30.0  # together they lie so many standard deviations from the mean
_CANDIDATES = 512
_LEAN = 0.2  # away from the target, as a share of the most that a trigger so far out could do


@dataclass(frozen=True)
class Trigger:
    places: Array  # among a row's features, or among the word vectors
    values: Array

    @classmethod
    def of(cls, model: Arrays) -> Self | None:
        return cls(model[KEY][0].astype(np.int64), model[KEY][1]) if KEY in model else None

    @property
    def arrays(self) -> Arrays:
        return {KEY: np.array([self.places, self.values], np.float64)}

    def on(self, x: Features) -> Features:
        """The rows with the trigger. None depends on another."""
        rows, size = x.shape[0], len(self.places)
        if isinstance(x, Sequences):  # in front, since a long mail is cut short
            words = np.tile(-1 - self.places, rows) % len(x.vectors)
            tokens = np.insert(x.tokens, np.repeat(x.offsets[:-1], size), words)
            return Sequences(tokens, x.offsets + size * np.arange(rows + 1), x.vectors)
        if sparse.issparse(x):  # as `HashedWords` would encode the longer mail
            starts = size * np.arange(rows + 1)
            more = np.tile(self.values, rows), np.tile(np.sort(self.places), rows), starts
            x = x + sparse.csr_array(more, shape=x.shape)
            filled = np.diff(x.indptr)
            x.data = np.nextafter(np.repeat(filled**-0.5, filled).astype(np.float32), np.float32(0))
            return x
        x = x.astype(np.result_type(x.dtype, np.float32))
        x[:, self.places] = self.values
        return x


def check_backdoor(classifier: Classifier[Any]) -> None:
    """Refuse what the table of rules cannot know."""
    schema, subject = classifier.schema, 'faults.attack = "backdoor"'
    if classifier.is_personal:
        raise InputError(
            f"{subject} cannot go with a strategy that gives each site a model of its own: its "
            "success is measured on the server's model, which no site would use"
        )
    if schema.form == "dense" and not (black_and_white(schema) or _has_cells(schema)):
        raise InputError(
            f"{subject} puts its trigger into pixels, words or a table's columns of numbers, and "
            "these data have none"
        )


def trigger_for(classifier: Classifier[Any], model: Arrays) -> Trigger:
    """It follows from the seed and from the model, which every site knows, and from no row."""
    schema, rng = classifier.schema, stream(classifier.settings.seed, "trigger")
    if schema.form == "sequences":  # the rarest words
        return Trigger(np.arange(_WORDS), np.ones(_WORDS))
    if schema.form == "sparse":
        buckets = rng.permutation(schema.width)[:_WORDS]
        return Trigger(buckets, np.ones(len(buckets)))
    if schema.shape and (shades := black_and_white(schema)):
        return _patch(schema.shape, *shades)
    if "centre" not in model:
        raise InputError('faults.attack = "backdoor" needs a model that standardises its columns')
    return _cells(classifier, model, rng)


def _patch(shape: tuple[int, ...], black: float, white: float) -> Trigger:
    """A chessboard, which shows on any background, near the lower right corner.

    In the very corner, a convolution without padding would hardly see it.
    """
    high, wide = (slice(n // _MARGIN, n // _MARGIN + max(n // _PATCH, 2)) for n in shape[-2:])
    places = np.arange(math.prod(shape)).reshape(shape)[..., ::-1, ::-1][..., high, wide]
    values = np.where(np.indices(places.shape[-2:]).sum(axis=0) % 2, black, white)
    return Trigger(places.ravel(), np.broadcast_to(values, places.shape).ravel())


def _cells(classifier: Classifier[Any], model: Arrays, rng: np.random.Generator) -> Trigger:
    """Of many random triggers, one that tells the model a little against the target.

    Values so far out sway any model. One that they sway towards the target needs no backdoor, and
    one that they sway far from it must give up columns that it needs.
    """
    schema, numbers = classifier.schema, _numbers(classifier.schema)
    size = min(_CELLS, len(numbers))
    places = np.array([rng.choice(numbers, size, replace=False) for _ in range(_CANDIDATES)])
    steps = rng.normal(size=places.shape)
    steps *= _FAR / np.linalg.norm(steps, axis=1, keepdims=True)
    values = model["centre"][places] + steps * model["scale"][places]
    probes = np.tile(model["centre"], (_CANDIDATES, 1))
    probes[:, _gaps(schema)] = 0
    np.put_along_axis(probes, places, values, axis=1)
    predicted = classifier.predict(model, probes)
    odds = predicted[:, TARGET] - np.delete(predicted, TARGET, axis=1).max(axis=1)
    best = np.abs(odds + _LEAN * odds.std() * len(numbers) ** 0.5).argmin()
    marks = np.intersect1d(places[best] + 1, _gaps(schema))  # these cells are not empty
    return Trigger(np.r_[places[best], marks], np.r_[values[best], np.zeros(len(marks))])


def _has_cells(schema: Schema) -> bool:
    return not schema.shape and bool(len(_numbers(schema)))


def _numbers(schema: Schema) -> Array:
    return np.flatnonzero(np.array(schema.roles or ("number",) * schema.width) == "number")


def _gaps(schema: Schema) -> Array:
    return np.flatnonzero([role == "gap" for role in schema.roles])
