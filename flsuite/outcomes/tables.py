"""What an `Analysis` gives, as a run's record stores it."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

Regressions: TypeAlias = Literal["linear", "logistic", "poisson", "cox"]
Models: TypeAlias = Literal["describe", "kaplan-meier", Regressions]
# Standard errors from the information alone, times Pearson's dispersion, or from a sandwich by
# person. With "noise" they count that of differential privacy too.
Errors: TypeAlias = Literal["model", "dispersion", "cluster", "noise"]


@dataclass(frozen=True)
class ChiSquare:
    """A test of one thing, such as a term of the formula."""

    of: str
    statistic: float
    freedom: int

    @property
    def p_value(self) -> float:
        from scipy.special import chdtrc

        return float(chdtrc(self.freedom, self.statistic))


@dataclass(frozen=True)
class OwnEstimate:
    """Of one term, from the rows of one site alone."""

    site: str
    estimate: float
    std_error: float | None


@dataclass(frozen=True)
class Term:
    """One coefficient of a `Fit`, on the scale of the linear predictor. One left out has none."""

    name: str
    estimate: float | None
    std_error: float | None
    reference: str | None = None  # of a level: the level that it is compared with
    fault: str | None = None  # a word or two on why it cannot be taken at face value
    own: list[OwnEstimate] = field(default_factory=list)  # of the sites that can and may tell one

    @property
    def heterogeneity(self) -> ChiSquare | None:
        """Cochran's Q, over the sites whose own estimates have a standard error."""
        known = [(own.estimate, own.std_error**-2) for own in self.own if own.std_error]
        if len(known) < 2:
            return None
        mean = sum(value * weight for value, weight in known) / sum(w for _, w in known)
        squares = sum(weight * (value - mean) ** 2 for value, weight in known)
        return ChiSquare(self.name, squares, len(known) - 1)

    @property
    def i_squared(self) -> float | None:
        """The share of the sites' spread that chance does not explain (Higgins and Thompson)."""
        q = self.heterogeneity
        return None if q is None else 1 - q.freedom / max(q.statistic, q.freedom)


@dataclass(frozen=True)
class Fit:
    """A regression's estimates with their standard errors, in the columns' own units."""

    positive: str  # the class or event whose odds or hazard they are, or else the outcome
    rows: int
    events: int  # the rows that have it, the sum of the counts, or in a linear model 0
    deviance: float | None
    converged: bool
    penalised: bool
    terms: list[Term]
    notes: list[str]
    warnings: list[str]
    rounds: int | None = None  # a stored fit that has none is of the training rows alone
    model: Regressions = "logistic"
    dropped: int = 0  # rows with an empty cell
    errors: Errors = "model"
    freedom: float | None = None  # of Student's t, for intervals and p-values; None is the normal
    persons: int | None = None  # the clusters
    dispersion: float | None = None  # of counts; in a linear model, the residual variance
    # Of a Cox model: whether each term of the formula changes with time, and last whether any does.
    proportionality: list[ChiSquare] = field(default_factory=list)

    def of_the_other(self, name: str) -> Self:
        """A logistic fit as the odds of its other class."""
        terms = [replace(own, estimate=own.estimate and -own.estimate) for own in self.terms]
        return replace(self, positive=name, events=self.rows - self.events, terms=terms)


@dataclass(frozen=True)
class Stratum:
    """A column of a `Summary`."""

    kind: Literal["all", "group", "site"]
    name: str  # small ones are joined, as in "north + west"
    rows: int


@dataclass(frozen=True)
class Cell:
    """None marks what is suppressed, or does not apply."""

    count: int | None = None  # the rows of a level, or those that have a number
    share: float | None = None  # of the stratum's rows
    mean: float | None = None
    sd: float | None = None
    quartiles: tuple[float, float, float] | None = None
    # With noise: the 95% interval of the mean, or of the share.
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Line:
    kind: Literal["number", "level", "gap"]
    level: str  # of a level; otherwise empty
    cells: list[Cell]  # one for each stratum


@dataclass(frozen=True)
class Described:
    name: str
    lines: list[Line]
    # Standardised mean differences. Of more than two strata, the mean over their pairs.
    between_groups: float | None = None
    between_sites: float | None = None


@dataclass(frozen=True)
class Summary:
    """Table 1."""

    by: str | None  # what the groups are of
    strata: list[Stratum]  # all rows first
    variables: list[Described]
    dropped: int  # rows that are in no group
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Point:
    time: float
    at_risk: int
    survival: float
    low: float | None  # Greenwood's 95% band
    high: float | None


@dataclass(frozen=True)
class Curve:
    group: str
    rows: int
    events: int
    points: list[Point]  # from time 0, for as long as enough are at risk


@dataclass(frozen=True)
class Curves:
    """Kaplan-Meier estimates on a grid of times."""

    time: str
    event: str
    by: str | None
    curves: list[Curve]
    log_rank: ChiSquare | None
    stratified: bool  # whether that test is within sites and on exact times, and not on the grid
    dropped: int
    notes: list[str]
    warnings: list[str]
    exact: bool = False  # whether no row ends between two times: the curves then fall in steps


Table: TypeAlias = Fit | Summary | Curves


@dataclass(frozen=True)
class Analysed:
    """One of a study's `[[analyses]]`."""

    name: str
    model: Models
    formula: str
    exchanges: int
    table: Table
