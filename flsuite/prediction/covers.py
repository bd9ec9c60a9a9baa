"""Mail inside a filter's report, which the sender may have forged around harmless mail."""

import numpy as np

from flclassificationdata.rows import Array
from flsuite.prediction.rule import DecisionRule


def outweighs(
    cover: Array, sent: Array, rule: DecisionRule, spam: int | None, known: Array | bool
) -> Array:
    """For which mails the cover's log-probabilities count, and not those of the mail as sent.

    They do where they give the graver label: spam is graver than unsure, and that than any other.
    `known` says which mails as sent have a word that the model knows.
    """
    if spam is None:
        return np.zeros(len(sent), bool)
    (first, first_unsure), (second, second_unsure) = rule.choose(sent), rule.choose(cover)
    flagged = (first == spam) & known
    return np.asarray(~flagged & ((second == spam) | (second_unsure & ~first_unsure)))
