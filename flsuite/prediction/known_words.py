"""Whether a mail is like any that the model has seen. If not, its answer means little."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from flclassificationdata.features.mail import HashedWords, MailEncoder
from flclassificationdata.features.tokens import mail_words
from flclassificationdata.readers.mail.message import Mail
from flclassificationdata.rows import Arrays
from flsuite.store.familiarity import Familiarity

_RARE = 0.1  # where new words meet fewer filled buckets than this, one is taken for a known word
_BEYOND_CHANCE = 5.0  # new words alone reach this evidence in one or two mails of a hundred
_FIRST_WORDS = 100  # nearly always settle it
_LEAST_FULL_BUCKETS = 4096  # with fewer, and none empty, all hold common words


def word_test(
    name: str, encoder: object, parameters: Arrays, least_known: float = 0
) -> Callable[[Mail], bool]:
    """For the saved model whose `model.name` is `name`. Marks and domains alone never suffice."""
    if not isinstance(encoder, MailEncoder):
        return lambda mail: bool(mail_words(mail))
    if isinstance(encoder, HashedWords) and (
        familiarity := Familiarity.of(name, parameters, encoder.buckets)
    ):
        by_chance = _tells_new_words(name, parameters, familiarity)
        return _BucketTest(encoder, familiarity, least_known, by_chance=by_chance)
    return lambda mail: any(map(encoder.has_feature, encoder.words_of(mail)))


class _BucketTest:
    def __init__(
        self, encoder: HashedWords, familiarity: Familiarity, least: float, *, by_chance: bool
    ) -> None:
        self._encoder, self._familiarity, self._least = encoder, familiarity, least
        self._filled = np.count_nonzero(familiarity.strengths) / encoder.buckets
        self._by_chance = by_chance

    def __call__(self, mail: Mail) -> bool:
        encoder, known, least = self._encoder, self._familiarity.known, self._least
        words = map(encoder.bucket, encoder.words_of(mail))
        first = [*set(islice(words, _FIRST_WORDS))]
        if not (self._has_known(first) or self._has_known([*{*first, *words}])):
            return False
        if known(first) >= least:
            return True
        return known(encoder.sparse_parts(encoder.texts([mail]))["indices"]) >= least

    def _has_known(self, buckets: list[int]) -> bool:
        if not self._by_chance:
            return bool(buckets)
        if len(buckets) * self._filled < _RARE:
            return bool(self._familiarity.strengths[buckets].any())
        return self._familiarity.evidence(buckets) >= _BEYOND_CHANCE


def _tells_new_words(name: str, parameters: Arrays, familiarity: Familiarity) -> bool:
    """Whether the buckets that training has not filled stand apart."""
    strengths = familiarity.strengths
    if name == "logistic":  # not under privacy noise
        return not parameters["weights"].reshape(len(strengths) + 1, -1)[:-1].any(axis=1).all()
    # Buckets that hold only the smoothing are equal. A single least one may be just rare.
    return bool(
        strengths.any() and ((strengths == 0).sum() > 1 or len(strengths) >= _LEAST_FULL_BUCKETS)
    )
