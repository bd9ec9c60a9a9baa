"""Scores and curves, as a run's record stores them."""

from pydantic import BaseModel


class Scores(BaseModel):
    """Fractions. Classes are weighted by their rows, or equally in the `_macro` figures."""

    rows: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    auc: float | None
    precision_macro: float
    recall_macro: float
    f1_macro: float
    auc_macro: float | None
    loss: float | None  # mean cross-entropy, in nats; noisy scores have none
    confusion: list[list[int]]  # [true class][predicted class]
    brier: float | None = None  # the mean squared error of the probabilities


class Level(BaseModel):
    """The held-out rows whose probability is at least `threshold`, and below the next one."""

    threshold: float
    negatives: int
    positives: int
    mean_probability: float | None


class Curves(BaseModel):
    """Of the final model, on the held-out rows of all sites.

    They refer to `Data.positive`. With over two classes, each row counts once for each class.
    """

    # As the threshold falls: the false and the true positives so far, from (0, 0) to all rows.
    roc: list[tuple[int, int]]
    levels: list[Level]
