"""A linear or logistic regression under noise: its steps, and what its table says."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from flclassificationdata.limits import check_limit
from flclassificationdata.names import listed
from flclassificationdata.rows import Arrays
from flsuite.analyses.design import Design
from flsuite.analyses.likelihood import Likelihood
from flsuite.analyses.private.intervals import Intervals, Obstacle
from flsuite.analyses.private.scales import Magnitudes, Zoom
from flsuite.analyses.private.scores import LastStep, Reaches, RoughStep
from flsuite.analyses.private.sums import STANDS_OUT, blur, rounded_up
from flsuite.analyses.private.terms import TermCounts, Terms
from flsuite.analyses.private.wording import SPARE, noise_notes, too_few, unit_of
from flsuite.analyses.regression import Regression
from flsuite.classifier import State, Step
from flsuite.outcomes.tables import Fit, Term
from flsuite.settings import Settings

MOST_TERMS = 100  # so that an answer has at most `MOST_VALUES`
_MOST_NAMED = 10
# The shares of the gradient and of the information, in each step before the last two.
_ROUGH = {
    "linear": [(0.008, 0.018)] * 4,
    "logistic": [(0.012, 0.02)] * 3 + [(0.025, 0.015), (0.04, 0.015), (0.1, 0.015)],
}
# What all steps need at least, as multiples of the run's noise. Rows go by the terms to the power
# 1.5, as the noise in the information does, and the rows of the rarer class by the terms.
_ROWS, _OF_A_CLASS = 45.0, 18.0
_FEWEST = 30  # for each term, however little noise there is
_NOTABLE = 0.01  # of the rows
_REASONS = {
    "collinear": "{terms} cannot be told apart through the noise: collinear, constant, or apart in "
    "only a few {rows}. Leave one out, or merge rare levels",
    "separated": "{terms} (strongest first) leave too few rows in doubt: the classes are "
    "separated, or nearly so. Merge rare levels, or leave out a column that gives the outcome away",
    "not converged": "the noisy steps have not settled, least so for {terms}. Name fewer terms, or "
    "raise privacy.epsilon",
    "no spread": "'{outcome}' shows no spread through the noise: nearly all rows have one value",
}


class PrivateRegression(Regression):
    def __init__(self, settings: Settings, design: Design) -> None:
        super().__init__(settings, Likelihood(design, clustered=False))
        self.terms = Terms(design)
        remedy = "Name fewer columns, or merge levels."
        check_limit("With privacy.epsilon, it", self.terms.count, "terms", MOST_TERMS, remedy)

    @cached_property
    def steps(self) -> Sequence[Step]:
        terms = self.terms
        scales = [Magnitudes(terms, 0.025), Zoom(terms, 0.015), Zoom(terms, 0.015)]
        return [
            TermCounts(terms),
            *(scales if terms.is_linear or terms.is_number.any() else []),
            *(RoughStep(terms, *shares) for shares in _ROUGH[self.design.model]),
            *(Reaches(terms), LastStep(terms)),
        ]

    def finished(self, state: State) -> bool:
        return "used" in state.memory and self._shortfall(state.memory) > 1

    def table(self, state: State) -> Fit:
        memory, design = state.memory, self.design
        found = Intervals(self.terms, memory)
        shortfall = self._shortfall(memory)
        obstacle = Obstacle("too few rows", [], shortfall) if shortfall > 1 else found.obstacle
        rows = memory["rows"].sum() if "rows" in memory else memory["by class"].sum()
        warnings = [self._why(obstacle, memory)] if obstacle else list(self._lightened(memory))
        return Fit(
            positive=design.outcome[-1].name,
            rows=max(round(rows), 0),
            events=round(max(rows, 0) * memory["by class"][1:].sum() / memory["by class"].sum()),
            deviance=None,
            converged=not obstacle,
            penalised=False,
            terms=list(self._terms(found, obstacle)),
            notes=noise_notes(self.settings),
            warnings=warnings + ([] if shortfall > 1 else list(self._left_out(memory))),
            rounds=1 if shortfall > 1 else len(self.steps),
            model=design.model,
            dropped=round(float(memory["dropped"])),
            errors="noise",
        )

    def _shortfall(self, memory: Arrays) -> float:
        """From the first counts alone. Above 1, nothing more is asked."""
        by_class, (of_all, of_a_class) = memory["by class"], self._needs(memory)
        return float(max(of_all / by_class.sum(), of_a_class / by_class.min()))

    def _needs(self, memory: Arrays) -> tuple[float, float]:
        """The fewest rows in all, and of each class."""
        rows, noise, rare = memory["by class"].sum(), blur(float(memory["noise"])), memory["rare"]
        # Where rare levels hold most rows, it is not they that are too few.
        left_out = max(
            memory["counts"][rare & [own.term == term for own in self.design.candidates]].sum()
            for term in self.design.terms
        )
        is_most = left_out > rows / 2 or not memory["used"].any()
        size = len(self.terms.coded(rare & False)[0]) if is_most else memory["used"].sum()
        of_all = max(_ROWS * noise * max(size, 3) ** 1.5, _FEWEST * size, 2 * rows * is_most)
        return of_all, 0 if self.terms.is_linear else _OF_A_CLASS * noise * size

    def _terms(self, found: Intervals, obstacle: Obstacle | None) -> Iterator[Term]:
        memory, name = found.memory, self.design.name
        rare = memory["rare"] & ("rows" in memory)
        columns, references = self.terms.coded(rare)
        for column in sorted({*columns.tolist(), *np.flatnonzero(rare).tolist()}):
            reference = references.get(column) or None
            if rare[column]:
                yield Term(name(column), None, None, fault="too rare")
            elif obstacle:
                is_due = column in obstacle.columns or not obstacle.columns
                fault = obstacle.fault if is_due else "withheld"
                yield Term(name(column), None, None, reference, fault)
            elif memory["used"][column]:
                place = found.columns.tolist().index(column)
                estimate, error = float(found.values[place]), float(found.errors[place])
                yield Term(name(column), estimate, error, reference)
            else:
                yield Term(name(column), None, None, fault="constant")

    def _named(self, columns: Iterable[int]) -> str:
        return listed([f"'{self.design.name(column)}'" for column in columns], _MOST_NAMED)

    def _why(self, obstacle: Obstacle, memory: Arrays) -> str:
        if obstacle.shortfall:
            return self._too_few(obstacle.shortfall, memory)
        reason = _REASONS[obstacle.fault].format(
            terms=self._named(obstacle.columns),
            outcome=self.design.outcome[0].name,
            rows="rows" if self.terms.is_linear else "rows of a class, as in separation",
        )
        return f"there are no estimates, since {reason}"

    def _too_few(self, shortfall: float, memory: Arrays) -> str:
        by_class, what = memory["by class"], "this regression"
        if self.terms.is_linear or by_class.min() > STANDS_OUT * blur(memory["class noise"].item()):
            return too_few(self.settings, what, by_class.sum(), by_class.sum() * shortfall * SPARE)
        # Noise hides the share of the rarer class, and so how many rows it would take in all.
        of_all, of_a_class = self._needs(memory)
        if of_all > by_class.sum() and by_class.max() < 2 * of_a_class:
            return too_few(self.settings, what, by_class.sum(), of_all * SPARE)
        return too_few(self.settings, "its rarer class", by_class.min(), of_a_class * SPARE)

    def _left_out(self, memory: Arrays) -> Iterator[str]:
        rare, few, unit = memory["rare"], memory["is few"], unit_of(self.settings)
        of_all, of_a_class = map(rounded_up, memory["least"])
        if (rare & few).any():
            yield (
                f"too rare for the noise, so left out with their rows: "
                f"{self._named(np.flatnonzero(rare & few))}. A level needs about {of_all:,} "
                f"{unit}: merge rare ones"
            )
        if (rare & ~few).any():
            yield (
                f"separated or too rare in one class, so left out with their rows: "
                f"{self._named(np.flatnonzero(rare & ~few))}. A level needs about {of_a_class:,} "
                f"{unit} of each class"
            )

    def _lightened(self, memory: Arrays) -> Iterator[str]:
        lightened, rows = memory["rows"][1], memory["rows"].sum()
        if lightened > max(_NOTABLE * rows, STANDS_OUT * memory["rows noise"]):
            yield (
                f"about {lightened / rows:.0%} of the {unit_of(self.settings)} lie far out in the "
                "terms and have less weight, so that the noise can be small. That biases nothing "
                "if the model holds. If it does not, as for a skewed column that wants a log(), "
                "the estimates can differ from those without noise by more than their intervals"
            )
