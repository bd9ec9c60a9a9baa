"""A linear model's coefficients, as a table that is shaded by their size."""

from dataclasses import dataclass

import numpy as np

from flsuite.report.statistics.arms import Arm
from flsuite.report.wording import excerpts

MOST_COLUMNS = 64


@dataclass(frozen=True)
class Coefficients:
    """Means over an arm's runs. A row has a cell for each class, in each round shown."""

    rounds: list[str]
    classes: list[str]  # of too many, those with the largest final coefficients
    rows: list[tuple[str, list[float]]]  # a column's name and its cells; the intercept is last
    hidden: int  # columns beyond the `MOST_COLUMNS` with the largest final coefficients
    largest: float

    @classmethod
    def of(cls, arm: Arm) -> "Coefficients | None":
        columns = arm.data.columns
        runs = [
            run
            for run in arm.runs
            if run.data and run.data.columns == columns and run.rounds[-1].coefficients
        ]
        if not (columns and runs):
            return None
        ends = {"First round": 0} if any(len(run.rounds) > 1 for run in runs) else {}
        ends["Final model"] = -1
        found = np.array([[run.rounds[end].coefficients for end in ends.values()] for run in runs])
        means = found.mean(axis=0)  # (ends, classes, columns + 1)
        kept = excerpts.classes_shown(abs(means[-1, :, :-1]).max(axis=1))
        means, classes = means[:, kept], [arm.data.classes[k] for k in kept]
        shown = [*excerpts.largest(abs(means[-1, :, :-1]).max(axis=0), MOST_COLUMNS), -1]
        names, hidden = [*columns, "Intercept"], max(len(columns) - MOST_COLUMNS, 0)
        rows = [(names[index], means[..., index].ravel().tolist()) for index in shown]
        return cls(list(ends), classes, rows, hidden, abs(means[..., shown]).max())

    def shade(self, value: float) -> str:
        """Blue above zero and orange below, pale enough for dark text."""
        strength = 0.55 * abs(value) / (self.largest or 1)
        return f"rgba({'0,114,178' if value > 0 else '213,94,0'},{strength:.2f})"

    def number(self, value: float) -> str:
        decimals = 2 if self.largest < 10 else 1
        shown = f"{value:z.{decimals}f}" if 0.1 <= self.largest < 1e4 else f"{value:z.2g}"
        return shown.replace("-", "\N{MINUS SIGN}")
