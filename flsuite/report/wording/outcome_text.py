"""What the pages say differently of each kind of outcome."""

from dataclasses import dataclass, replace

# The scores of ranks, for which a half is guessing, and the rows on which each rests.
OF_RANKS = {"auc": "rows of one class", "c_index": "events"}


@dataclass(frozen=True)
class Words:
    what: str  # is predicted
    trivial: str  # what the trivial model does
    terms: str  # its scores, explained
    tally: str  # what a site tells of its held-out rows, where no noise is added
    margin: str  # what a linear model's coefficients change
    undefined: str  # held-out rows without a headline have this
    needed: str = ""  # beside enough rows, for a score of ranks


_NUMBER = Words(
    "a number",
    "answers the mean of the scored rows",
    "RMSE and MAE are the root mean square and the mean size of the errors, in the outcome's unit. "
    "R² is the share of its variance that the model explains.",
    "sums of the outcome, of the errors, and of the squares of both",
    "the outcome, in its own standard deviations,",
    "one value",
)
WORDS = {
    "classes": Words(
        "a class",
        "names the commonest class",
        "",
        "counts of right and wrong predictions by class, the summed error, and counts by the "
        "model's confidence",
        "the logit",
        "one class",
        "some of each class",
    ),
    "number": _NUMBER,
    "count": replace(
        _NUMBER, what="a count", margin="the logarithm of the count, up to one factor,"
    ),
    "survival": Words(
        "the time to an event",
        "gives all rows one risk",
        "Of the pairs of rows at one site where it is known whose event came first, the C-index is "
        "the share in which that row has the higher risk.",
        "counts of the events, of the pairs of rows that can be compared, and of those that the "
        "model ranks rightly",
        "the logarithm of the hazard",
        "no event that another row outlasts",
        "some with the event",
    ),
}
