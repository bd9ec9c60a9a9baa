"""When a model takes the place of another."""

import numpy as np
import pytest
from record_fixtures import scores_of, tally_of

from flsuite.store.succession import good_mail, objection


def scored(rows, wrong):
    """Of a model that is wrong for so many rows of each class, and less sure of those."""
    labels = np.repeat([0, 1], rows)
    own = np.concatenate(
        [np.where(np.arange(n) < k, 0.4, 0.9) for n, k in zip(rows, wrong, strict=True)]
    )
    chances = np.where(np.eye(2)[labels], own[:, None], 1 - own[:, None])
    return scores_of(tally_of(np.log(chances), labels))


@pytest.mark.parametrize(
    ("rows", "old", "new", "good", "why"),
    [
        ((0, 6), (0, 6), (0, 0), None, "none of the class 'ham'"),
        ((200, 9), (5, 5), (0, 0), None, "9 of the class 'spam', and it takes 10"),
        ((19, 50), (0, 5), (0, 0), 0, "19 of the class 'ham', and it takes 20"),
        ((30, 50), (0, 25), (1, 0), 0, "wrong for 1 of the 30"),
        ((10, 10), (1, 1), (1, 1), None, None),
        ((10, 10), (1, 1), (1, 2), None, "AUC"),
        ((100, 100), (0, 5), (0, 12), None, "Brier score"),
        ((100, 100), (5, 5), (15, 15), None, "AUC"),
        (
            (100, 100),
            (0, 30),
            (7, 0),
            None,
            "wrong for 7 of the 100 held-out rows of the class 'ham'",
        ),
        ((100, 100), (0, 30), (6, 0), None, None),
        ((100, 100), (0, 100), (10, 0), None, None),  # the old one names one class only
        ((100, 100), (80, 0), (0, 10), 0, None),
        ((100, 100), (0, 100), (3, 0), 0, "wrong for 3 of the 100"),  # missed spam
        ((100, 100), (0, 100), (2, 0), 0, None),
    ],
)
def test_held_out_rows_of_every_class_must_show_that_it_is_no_worse(rows, old, new, good, why):
    found = objection(scored(rows, new), scored(rows, old), ["ham", "spam"], good)
    assert why in found if why else found is None


@pytest.mark.parametrize("positive", [0, 1])
def test_good_mail_is_known_by_name_whichever_class_is_the_rarer(positive):
    assert good_mail("hashed", ["ham", "spam"], positive) == 0
    assert good_mail("hashed", ["0", "1"], positive) == 1 - positive
    assert good_mail(None, ["ham", "spam"], positive) is None
