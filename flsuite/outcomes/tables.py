"""What an `Analysis` gives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Term:
    """One coefficient of a `Fit`, as a log odds ratio. A term that was left out has none."""

    name: str
    estimate: float | None
    std_error: float | None
    reference: str | None = None  # of a level: the level that it is compared with
    fault: str | None = None  # a word or two on why it cannot be taken at face value


@dataclass(frozen=True)
class Fit:
    """A logistic model's estimates with their standard errors, in the columns' own units."""

    positive: str  # the class whose odds they are
    rows: int
    events: int  # the rows of that class
    deviance: float
    converged: bool
    penalised: bool
    terms: list[Term]
    notes: list[str]
    warnings: list[str]
    rounds: int | None = None  # a stored fit that has none is of the training rows alone
