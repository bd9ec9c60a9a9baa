"""The threshold of a model of a rare outcome, which the likeliest class would hardly ever name.

It is an array of the model, so it goes wherever that goes. docs/guides/results.md has the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from flclassificationdata.resolve import data_kind
from flclassificationdata.rows import Array, Arrays, Rows, Schema
from flclassificationdata.seeds import stream
from flsuite.classifier import (
    Answer,
    Classifier,
    Part,
    Question,
    SiteContext,
    State,
    Step,
    Total,
    only,
    without,
)
from flsuite.learning.bins import as_float32
from flsuite.learning.row_hashes import row_hashes
from flsuite.learning.updates.relay import Around
from flsuite.settings import Settings

KEY = "decision"  # among a model's arrays
VALIDATION_SHARE = 0.2  # of the training rows

_RARE = 0.2  # of the training rows
_FEWEST_TRAINING, _FEWEST_VALIDATION = 50, 5  # rows of the rare class, for a choice among cuts
_WORTHWHILE = 0.1  # of sensitivity plus specificity: for less, the likeliest class stays the answer
_CUTS = np.sinh(np.linspace(-7, 7, 255)) / 2  # log-odds around those of the classes' shares


@dataclass(frozen=True)
class Threshold:
    odds: float  # the model answers the second class from these log-odds up
    spares: bool = False  # whether validation rows are kept out of the fit
    rows: int = 0  # the validation rows that chose it; with none, it is the classes' shares

    @classmethod
    def of(cls, model: Arrays) -> Self | None:
        if KEY not in model:
            return None
        odds, spares, rows = model[KEY].tolist()
        return cls(odds, bool(spares), int(rows))

    @classmethod
    def of_share(cls, share: float) -> Self | None:
        """For a calibrated model, no threshold has a higher sum of sensitivity and specificity."""
        return cls(float(logit(share))) if _is_rare(share) else None

    @classmethod
    def of_counts(cls, counts: Array, *, may_spare: bool) -> Self | None:
        """From the training rows of both classes."""
        found = cls.of_share(counts[1] / max(counts.sum(), 1))
        return found and replace(found, spares=may_spare and counts.min() >= _FEWEST_TRAINING)

    @property
    def arrays(self) -> Arrays:
        return {KEY: np.array([self.odds, self.spares, self.rows], np.float64)}

    def probability(self, label: int) -> float:
        """From which this class is answered."""
        return float(expit(self.odds if label else -self.odds))

    def counted(self, log_probabilities: Array, labels: Array) -> Array:
        """(2, cuts + 1): the rows of each class between one cut and the next."""
        odds = log_probabilities[:, 1] - log_probabilities[:, 0]
        counts = np.zeros((2, len(_CUTS) + 1))
        np.add.at(counts, (labels, np.searchsorted(self._cuts, odds, side="right")), 1)
        return counts

    def validated(self, counts: Array) -> Self:
        """The cut with the least error in the class that fares worse, from `counted` rows.

        On a few dozen events, the cut with the best Youden index varies more, and serves less well.
        """
        if counts.sum(axis=1).min() < _FEWEST_VALIDATION:
            return self
        below = counts.cumsum(axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True)
        errors = np.stack([1 - below[0], below[1]])
        best = np.lexsort((errors.sum(axis=0), errors.max(axis=0)))[0]
        equals = np.flatnonzero((errors == errors[:, [best]]).all(axis=0))
        half = np.abs(self._cuts).argmin()
        if errors[:, half].sum() - errors[:, best].sum() < _WORTHWHILE:
            best = half
        else:
            best = equals[len(equals) // 2]
        return replace(self, odds=float(self._cuts[best]), rows=int(counts.sum()))

    @property
    def _cuts(self) -> Array:
        """One of them is a probability of a half."""
        cuts = self.odds + _CUTS
        cuts[np.abs(cuts).argmin()] = 0
        return cuts


def cut_of(model: Arrays) -> float:
    """The log-odds from which the model answers the second of two classes."""
    return float(model[KEY][0]) if KEY in model else 0.0


def may_have_one(settings: Settings, classes: int) -> bool:
    """Published studies have none. Nor has a mail filter, which would lose good mail by it."""
    return settings.tuned_for_own_data and classes == 2 and data_kind(settings.data) != "mail"


def is_validation(settings: Settings, rows: Rows) -> Array:
    """(rows,) bool, whatever their order. A person's rows stay together, and so may equal rows."""
    x, rng = as_float32(rows.x), stream(settings.seed, "threshold")
    keys = rng.integers(2**64, size=4 + x.shape[1], dtype=np.uint64) | np.uint64(1)
    hashes = row_hashes(x, keys[3:], rows.persons)
    if settings.data.split != "grouped":  # or a table of few levels would lose some altogether
        order = np.argsort(kinds := hashes + rows.y.astype(np.uint64) * keys[2], kind="stable")
        earlier = np.arange(len(rows)) - np.searchsorted(kinds[order], kinds[order])
        kinds[order] += earlier.astype(np.uint64) * keys[1]
        own = row_hashes(kinds.view(np.float32).reshape(-1, 2), keys[:3])
        hashes = own if rows.persons is None else np.where(rows.persons > 0, hashes, own)
    return np.asarray(hashes / 2.0**64 < VALIDATION_SHARE)


def with_threshold(steps: Sequence[Step], classifier: Classifier[Any]) -> list[Step]:
    """A run's steps, between one that finds a class rare and one that chooses the threshold."""
    if not _is_surveyed(classifier.settings, classifier.schema):
        return list(steps)
    known = dict[str, Array]()
    fitting = {id(step): Fitting(step, classifier.settings, known) for step in steps}
    last = [ValidationCounts(classifier)] if validates(classifier) else []
    return [ClassCounts(classifier), *(fitting[id(step)] for step in steps), *last]


def unsurveyed(classifier: Classifier[Any], state: State, start: Arrays) -> State:
    """An update keeps its threshold. A private model's follows from what noise has covered."""
    settings, found = classifier.settings, Threshold.of(start)
    if settings.privacy.mechanism and not settings.start_from:
        applies = may_have_one(settings, len(classifier.schema.classes))
        if applies and (mean := classifier.mean_probability(state)) and 0 < mean < 1:
            # Noise pulls some models' probabilities far towards a half.
            share = state.memory["class share"].item() if "class share" in state.memory else mean
            found = Threshold(float(logit(mean))) if _is_rare(share) else None
    return State(state.model | found.arrays, state.memory) if found else state


def _is_rare(share: float) -> bool:
    return 0 < min(share, 1 - share) < _RARE


def _is_surveyed(settings: Settings, schema: Schema) -> bool:
    fresh = not (settings.privacy.mechanism or settings.start_from)
    return fresh and schema.form == "dense" and may_have_one(settings, len(schema.classes))


def validates(classifier: Classifier[Any]) -> bool:
    """Whether the run may spare rows. An audit takes every training row for a member."""
    settings = classifier.settings
    may_spare = classifier.spares_rows and not settings.audit
    return may_spare and _is_surveyed(settings, classifier.schema)


class ClassCounts(Step):
    def __init__(self, classifier: Classifier[Any]) -> None:
        self.may_spare = validates(classifier)

    def question(self, state: State, number: int) -> Question:
        return Question(number, {})

    def layout(self, question: Question) -> dict[str, Part]:
        return {"classes": Part((2,), per_row=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return Answer({"classes": np.bincount(rows.y, minlength=2)})

    def update(self, state: State, question: Question, total: Total) -> State:
        found = Threshold.of_counts(np.rint(total["classes"]), may_spare=self.may_spare)
        return State(state.model | found.arrays, state.memory) if found else state


class Fitting(Around):
    """The inner step sees neither the threshold nor the validation rows."""

    def __init__(self, inner: Step, settings: Settings, known: dict[str, Array]) -> None:
        """`known` keeps each site's validation rows, which take longer to find than a round."""
        super().__init__(inner)
        self.settings, self.known = settings, known

    def question(self, state: State, number: int) -> Question:
        asked = self.inner.question(State(without(state.model, KEY), state.memory), number)
        return Question(number, asked.arrays | only(state.model, KEY))

    def layout(self, question: Question) -> dict[str, Part]:
        return self.inner.layout(_inner(question))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        return self.inner.respond(_inner(question), self._fitted(question, rows, site), site)

    def respond_together(
        self, question: Question, rows: Sequence[Rows], sites: Sequence[SiteContext]
    ) -> list[Answer]:
        fitted = [self._fitted(question, *own) for own in zip(rows, sites, strict=True)]
        return self.inner.respond_together(_inner(question), fitted, sites)

    def update(self, state: State, question: Question, total: Total) -> State:
        after = self.inner.update(
            State(without(state.model, KEY), state.memory), _inner(question), total
        )
        return State(after.model | only(state.model, KEY), after.memory)

    def _fitted(self, question: Question, rows: Rows, site: SiteContext) -> Rows:
        if not spares(question.arrays):
            return rows
        if (spared := self.known.get(site.name)) is None:
            spared = _spared(self.settings, question, rows)
            if site.name and "fill" not in question.arrays:  # a fill changes the rows' hashes
                self.known[site.name] = spared
        return rows.take(np.flatnonzero(~spared)) if spared.any() else rows


class ValidationCounts(Step):
    """It is asked only if rows were spared."""

    def __init__(self, classifier: Classifier[Any]) -> None:
        self.classifier = classifier

    def layout(self, question: Question) -> dict[str, Part]:
        return {"validation": Part((2, len(_CUTS) + 1), per_row=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        spared = np.flatnonzero(_spared(self.classifier.settings, question, rows))
        if not ((found := Threshold.of(question.arrays)) and len(spared)):
            return Answer({"validation": np.zeros((2, len(_CUTS) + 1))})
        predictions = self.classifier.predict(question.arrays, rows.take(spared).x)
        return Answer({"validation": found.counted(predictions, rows.y[spared])})

    def update(self, state: State, question: Question, total: Total) -> State:
        if not (found := Threshold.of(state.model)):
            return state
        chosen = found.validated(np.rint(total["validation"]))
        return State(state.model | chosen.arrays, state.memory)


def spares(model: Arrays) -> bool:
    return KEY in model and bool(model[KEY][1])


def sparing_none(question: Question) -> Question:
    return Question(question.round, question.arrays | Threshold(cut_of(question.arrays)).arrays)


def _spared(settings: Settings, question: Question, rows: Rows) -> Array:
    """A site spares none where that would leave it nothing to train on."""
    if spares(question.arrays) and not (spared := is_validation(settings, rows)).all():
        return spared
    return np.zeros(len(rows), bool)


def _inner(question: Question) -> Question:
    return Question(question.round, without(question.arrays, KEY))
