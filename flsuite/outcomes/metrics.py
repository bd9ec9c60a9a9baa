"""The scores of a model: which way each is better, its bounds, and how it is written."""

import math
from dataclasses import dataclass

UNMEASURED = "–"
_DIGITS = 4  # of a score in the outcome's unit


@dataclass(frozen=True)
class Metric:
    key: str  # as `Outcome.value` and the CSV files name it
    name: str
    sign: int = 1  # -1 where lower is better
    bounds: tuple[float, float] = (0, 1)
    scale: int = 100  # it is written in percent, or with 1 as it is
    article: str = "a"
    has_unit: bool = False  # whether it is in the outcome's unit, so that no size is large or small

    def unit(self, score: float) -> float:
        """What a gain is large or small against, at this score."""
        return abs(score) or 1 if self.has_unit else 1

    def gain(self, new: float, old: float) -> float:
        """Positive where the new score is the better."""
        return self.sign * (new - old)

    @property
    def gain_bounds(self) -> tuple[float, float]:
        low, high = self.bounds
        return low - high, high - low

    @property
    def head(self) -> str:
        """For a column or a plot."""
        name = self.name[0].upper() + self.name[1:]
        return name if self.scale == 1 else f"{name} %"

    def number(self, value: float | None) -> str:
        if value is None:
            return UNMEASURED
        if self.has_unit:
            return in_any_unit(value)
        return f"{value:z.3f}" if self.scale == 1 else f"{100 * value:z.2f}"

    def stated(self, value: float | None) -> str:
        return self.number(value) + ("" if self.scale == 1 else "%")

    def amount(self, value: float) -> str:
        """For a sentence: `an AUC of 0.881`, `a macro F1 of 88.10%`."""
        return f"{self.article} {self.name} of {self.stated(value)}"

    def span(self, ends: tuple[float, float]) -> str:
        return (" to " if ends[0] < 0 else "–").join(map(self.number, ends))

    def signed(self, value: float) -> str:
        shown = self.number(value)  # which has no sign where it rounds to zero
        return shown.replace("-", "\N{MINUS SIGN}") if shown[0] == "-" else f"+{shown}"

    def signed_span(self, ends: tuple[float, float]) -> str:
        return " to ".join(map(self.signed, ends))


def in_any_unit(value: float) -> str:
    """To four digits, or to the whole number: 0.003142, 3.142, 31416."""
    if not 1e-6 <= abs(value) < 1e12:
        return f"{value:z.{_DIGITS}g}"
    power = math.floor(math.log10(abs(float(f"{value:.{_DIGITS}g}"))))
    return f"{value:.{max(_DIGITS - 1 - power, 0)}f}"


def own_metric(name: str) -> Metric:
    """Of a user's function. Nothing tells which way it is better, so it never ranks arms."""
    return Metric(f"own.{name}", name, bounds=(-math.inf, math.inf), scale=1, has_unit=True)


def _by_key(*metrics: Metric) -> dict[str, Metric]:
    return {metric.key: metric for metric in metrics}


# The first of each is its outcome's headline.
OF_CLASSES = _by_key(
    Metric("auc", "AUC", scale=1, article="an"),
    Metric("f1", "F1", article="an"),
    Metric("f1_macro", "macro F1"),
    Metric("accuracy", "accuracy", article="an"),
    Metric("balanced_accuracy", "balanced accuracy"),
    Metric("auc_macro", "macro AUC", scale=1),
    Metric("precision", "precision"),
    Metric("precision_macro", "macro precision"),
    Metric("recall", "recall"),
    Metric("recall_macro", "macro recall"),
    Metric("sensitivity", "sensitivity"),
    Metric("specificity", "specificity"),
    Metric("brier", "Brier score", sign=-1, scale=1),
    Metric("loss", "log loss", sign=-1, bounds=(0, math.inf), scale=1),
)
OF_NUMBERS = _by_key(
    Metric("rmse", "RMSE", sign=-1, bounds=(0, math.inf), scale=1, article="an", has_unit=True),
    Metric("mae", "MAE", sign=-1, bounds=(0, math.inf), scale=1, article="an", has_unit=True),
    Metric("r2", "R²", bounds=(-math.inf, 1), scale=1, article="an"),
)
OF_SURVIVAL = _by_key(Metric("c_index", "C-index", scale=1))
METRICS = OF_CLASSES | OF_NUMBERS | OF_SURVIVAL
BACKDOOR = Metric("attack_success", "backdoor success", sign=-1)
# Those that `metric` may name.
HEADLINES = (*list(OF_CLASSES.values())[:5], *OF_NUMBERS.values(), *OF_SURVIVAL.values())
