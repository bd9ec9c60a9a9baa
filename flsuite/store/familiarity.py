"""How plainly a mail's hashed words are those of a model's training mail."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from flclassificationdata.rows import Array, Arrays, Rows

_RAREST = 0.01  # the share of good held-out mail that may count as unlike the rest
_OF_MEDIAN = 1 / 3  # where all mails are much alike, their first percentile is no outlier
_SAMPLE = 300  # mails of each class
_LEAST_FULL_BUCKETS = 4096  # with fewer, and none empty, all hold common words


class Familiarity:
    """A new word falls into any bucket, and a known one mostly into a strong one."""

    def __init__(self, strengths: Array, *, tells_new_words: bool) -> None:
        """A model `tells_new_words` if the buckets that training has not filled stand apart."""
        self.strengths, self._ordered = strengths, np.sort(strengths)
        self.tells_new_words = tells_new_words

    @classmethod
    def of(cls, name: str, parameters: Arrays, buckets: int) -> "Familiarity | None":
        """For the model whose `model.name` is `name`, if it tells what training put where."""
        if name == "logistic":
            sizes = np.abs(parameters["weights"].reshape(buckets + 1, -1)[:-1]).max(axis=1)
            if not sizes.all():
                return cls(sizes, tells_new_words=True)
            # Privacy noise gives each bucket a weight, and a word that drowns in it has no idf.
            return cls(sizes * parameters.get("idf", 1), tells_new_words=False)
        if name == "naive-bayes":
            frequency = parameters["frequency"]
            excess = (frequency - frequency.min(axis=1, keepdims=True)).max(axis=0)
            # Buckets that hold only the smoothing are equal. A single least one may be just rare.
            telling = (excess == 0).sum() > 1 or buckets >= _LEAST_FULL_BUCKETS
            return cls(excess, tells_new_words=bool(telling and excess.any()))
        return None

    def known(self, buckets: Array | list[int]) -> float:
        """About how many of a mail's words are known: the largest excess of buckets from some
        strength up, over what chance would put there. Padding with new words takes none away.
        """
        expected, found = self._shares(buckets)
        return float(len(found) * (found - expected).max(initial=0))

    def evidence(self, buckets: Array | list[int]) -> float:
        """That any word is known: Berk and Jones's statistic of the same excess."""
        expected, found = self._shares(buckets)
        p, q = expected[found > expected], found[found > expected]
        divergence = q * np.log(q / p) + (1 - q) * np.log(np.where(q < 1, (1 - q) / (1 - p), 1))
        return float(len(found) * divergence.max(initial=0))

    def _shares(self, buckets: Array | list[int]) -> tuple[Array, Array]:
        """Of all buckets and of these, the shares that are as strong as each of these."""
        own = np.sort(self.strengths[buckets])[::-1]
        expected = 1 - np.searchsorted(self._ordered, own) / len(self._ordered)
        return expected, np.arange(1, len(own) + 1) / max(len(own), 1)

    def least(self, sites: Iterable[Rows], count: int) -> list[float]:
        """For each of two classes as spam: with fewer `known` words, a mail is unlike the held-out
        mail of these `count` sites. It is 0 where they lack a class. Training mail would not do,
        as the model knows all of its words.
        """
        found: tuple[list[float], ...] = ([], [])
        for rows in sites:
            for label, own in enumerate(found):
                places = np.flatnonzero(rows.y == label)
                x = rows.x[places[:: 1 + len(places) * count // _SAMPLE]]
                own += [self.known(x.indices[start:end]) for start, end in pairwise(x.indptr)]
        if not all(found):
            return [0.0, 0.0]
        most = _OF_MEDIAN * min(map(np.median, found))
        return [round(float(min(np.quantile(good, _RAREST), most)), 1) for good in found[::-1]]
