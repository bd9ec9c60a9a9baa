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


def word_test(
    name: str, encoder: object, parameters: Arrays, least_known: float = 0
) -> Callable[[Mail], bool]:
    """For the saved model whose `model.name` is `name`. Marks and domains alone never suffice."""
    if not isinstance(encoder, MailEncoder):
        return lambda mail: bool(mail_words(mail))
    if isinstance(encoder, HashedWords) and (
        familiarity := Familiarity.of(name, parameters, encoder.buckets)
    ):
        return _BucketTest(encoder, familiarity, least_known)
    return lambda mail: any(map(encoder.has_feature, encoder.words_of(mail)))


class _BucketTest:
    def __init__(self, encoder: HashedWords, familiarity: Familiarity, least: float) -> None:
        self._encoder, self._familiarity, self._least = encoder, familiarity, least
        self._filled = np.count_nonzero(familiarity.strengths) / encoder.buckets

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
        if not self._familiarity.tells_new_words:
            return bool(buckets)
        if len(buckets) * self._filled < _RARE:
            return bool(self._familiarity.strengths[buckets].any())
        return self._familiarity.evidence(buckets) >= _BEYOND_CHANCE
