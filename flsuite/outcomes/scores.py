"""Scores and curves, as a run's record stores them."""

from pydantic import BaseModel, Field


class Scores(BaseModel):
    """A figure is None where the outcome has none such, or these rows do not define it."""

    rows: int
    # Of classes, as fractions. They are weighted by their rows, or equally in the `_macro` figures.
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    auc: float | None = None
    precision_macro: float | None = None
    recall_macro: float | None = None
    f1_macro: float | None = None
    auc_macro: float | None = None
    # The mean cross-entropy in nats, squared error or Poisson deviance. Noisy scores have none.
    loss: float | None = None
    confusion: list[list[int]] = Field(default_factory=list)  # [true class][predicted class]
    brier: float | None = None  # the mean squared error of the probabilities
    # Of a number or a count.
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    spread: float | None = None  # the outcome's standard deviation: the RMSE of its mean
    # Of survival.
    c_index: float | None = None
    events: int | None = None
    own: dict[str, float] = Field(default_factory=dict)  # of `own_metric`, by its function's name

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the classes that these rows have."""
        recalls = [row[own] / sum(row) for own, row in enumerate(self.confusion) if sum(row)]
        return sum(recalls) / len(recalls) if recalls else None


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
