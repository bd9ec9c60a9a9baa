"""The scores that can headline a study, and how each is written."""

from dataclasses import dataclass

from flsuite.report.statistics.estimates import Estimate
from flsuite.report.wording.formatting import UNMEASURED, interval
from flsuite.store.quality import METRIC_NAMES


@dataclass(frozen=True)
class Metric:
    key: str  # a field of `Scores`

    @property
    def name(self) -> str:
        return METRIC_NAMES[self.key]

    @property
    def scale(self) -> int:
        """AUC is written as a fraction, and the others in percent."""
        return 1 if self.key == "auc" else 100

    @property
    def head(self) -> str:
        """For a column or a plot."""
        name = self.name[0].upper() + self.name[1:]
        return name if self.scale == 1 else f"{name} %"

    def number(self, value: float | None) -> str:
        if value is None:
            return UNMEASURED
        return f"{value:z.3f}" if self.scale == 1 else f"{100 * value:z.2f}"

    def stated(self, value: float | None) -> str:
        return self.number(value) + ("" if self.scale == 1 else "%")

    def amount(self, value: float) -> str:
        """For a sentence: `an AUC of 0.881`, `a macro F1 of 88.10%`."""
        article = "a" if self.key == "f1_macro" else "an"
        return f"{article} {self.name} of {self.stated(value)}"

    def interval(self, estimate: Estimate | None) -> str:
        return interval(estimate, self.number)

    def span(self, ends: tuple[float, float]) -> str:
        return "–".join(map(self.number, ends))

    def signed(self, value: float) -> str:
        return ("\N{MINUS SIGN}" if value < 0 else "+") + self.number(abs(value))

    def signed_span(self, ends: tuple[float, float]) -> str:
        return " to ".join(map(self.signed, ends))

    def change(self, estimate: Estimate) -> str:
        if estimate.bounds:
            return f"{self.signed(estimate.mean)} ({self.signed_span(estimate.bounds)})"
        margin = "" if estimate.margin is None else f" ± {self.number(estimate.margin)}"
        return self.signed(estimate.mean) + margin
