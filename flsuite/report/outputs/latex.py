"""`table.tex`: a study's scores, costs and training, for `\\input`. It needs no package."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from flsuite.outcomes.metrics import Metric
from flsuite.report.outputs import tables
from flsuite.report.outputs.blocks import Table
from flsuite.report.statistics.arms import Arm, arms_of, by_data_set, further_metrics, rows_called
from flsuite.report.statistics.comparisons import Comparison, against_best, rivals
from flsuite.report.statistics.estimates import deviation, mean
from flsuite.report.wording import epsilon_text, faults, formatting, training, tuning
from flsuite.report.wording.findings import caveats
from flsuite.store.results import Results

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"${sign}$" for sign in "<>|"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after a line break they would be its argument
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"ε": r"$\varepsilon$", "δ": r"$\delta$", "α": r"$\alpha$", "µ": r"$\mu$"}
    | {"χ": r"$\chi$", "∞": r"$\infty$", "×": r"$\times$"}
    | {"±": r"$\pm$", "²": "$^2$", "−": "$-$", "–": "--", "“": "``", "”": "''", "…": r"\dots{}"}
)
# With booktabs loaded, its rules are used.
RULES = [rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")]
_COSTS = {
    "Training CPU": ("train_cpu_s", formatting.seconds),
    "Sent": ("bytes_sent", formatting.size),
}
_LINE, _LONGEST = 80, 30  # characters, of a line and of a cell that does not wrap

_Cell: TypeAlias = Callable[[Arm], str]


def table_tex(results: Results, *, sd: bool = False) -> str:
    """A table for each data set. What the report warns of stands above them, as comments."""
    arms = arms_of(results)
    lines = [f"% {formatting.printable(caveat)}" for caveat in caveats(results, arms)] + RULES
    for name, group in by_data_set(arms).items():
        lines += _table(name, group, sd)
    return "\n".join([*lines, ""])


def _table(data: str, arms: list[Arm], sd: bool) -> Iterator[str]:
    gaps = {pair.arm: pair for pair in against_best(rivals(arms))}
    caption = _caption(data, arms, sd, paired=bool(gaps))
    yield from (r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}")
    yield from _scores(arms, gaps, sd)
    if (trained := tables.training_table(arms)).head[1:]:
        yield r"\par\medskip"
        yield from _training(trained)
    yield r"\end{table}"


def _scores(arms: list[Arm], gaps: dict[Arm, Comparison], sd: bool) -> Iterator[str]:
    metric, best = arms[0].metric, {pair.other for pair in gaps.values()}

    def score(own: Metric, arm: Arm) -> str:
        found = deviation(arm.scores(own.key)) if sd else arm.score(own.key)
        return formatting.interval(found, own.number)

    def gap(arm: Arm) -> str:
        if arm in gaps:
            return formatting.change(gaps[arm].difference, metric)
        return "best" if arm in best else formatting.UNMEASURED

    # Each has its heading, an arm's cell, and the trivial model's.
    columns: list[tuple[str, _Cell, _Cell]] = [("ε", epsilon_text.claim, _blank)]
    columns *= any(arm.privacy for arm in arms)
    columns.append(("Seeds", lambda arm: str(len(arm.seeds)), _blank))
    columns.append(
        (metric.head, partial(score, metric), partial(_trivial, metric.number, metric.key))
    )
    columns += [("Against best", gap, _blank)] * bool(gaps)
    columns += [(own.head, partial(score, own), _blank) for own in further_metrics(arms)]
    for rate in ("sensitivity", "specificity") if arms[0].shows_rates else ():
        cells = partial(_rate, rate), partial(_trivial, formatting.rate, rate)
        columns.append((f"{rate[:4].capitalize()}. %", *cells))
    columns += [(head, partial(_total, *cost), _blank) for head, cost in _COSTS.items()]
    yield rf"\begin{{tabular}}{{@{{}}l{'r' * len(columns)}@{{}}}}"
    yield from (r"\toprule", _row(["Arm", *(head for head, _, _ in columns)]), r"\midrule")
    for arm in arms:
        mark = r"$^\dagger$" if faults.model_warnings([arm]) else ""
        yield _row([arm.stem, *(cell(arm) for _, cell, _ in columns)], mark)
    yield r"\midrule"
    for title, arm in tables.trivial_rows(arms):
        yield _row([title, *(cell(arm) for _, _, cell in columns)])
    yield from (r"\bottomrule", r"\end{tabular}")


def _blank(arm: Arm) -> str:
    return ""


def _trivial(show: formatting.Show, key: str, arm: Arm) -> str:
    return show(arm.trivial(key))


def _rate(key: str, arm: Arm) -> str:
    return formatting.rate(mean(arm.scores(key).values()))


def _total(key: str, show: formatting.Show, arm: Arm) -> str:
    return show(arm.total(key))


def _training(table: Table) -> Iterator[str]:
    """The columns share the line by their longest cells, which wrap."""
    rows = [list(map(str, row)) for row in (table.head, *table.rows)]
    widths = [min(max(map(len, column)) + 2, _LONGEST) for column in zip(*rows, strict=True)]
    line = max(sum(widths), _LINE)
    kinds = "".join(rf"p{{\dimexpr{width / line:.3f}\linewidth-2\tabcolsep}}" for width in widths)
    head, *body = (
        " & ".join(rf"\raggedright {escaped(cell)}" for cell in row) + r" \tabularnewline"
        for row in rows
    )
    yield from (rf"\begin{{tabular}}{{{kinds}}}", r"\toprule", head, r"\midrule", *body)
    yield from (r"\bottomrule", r"\end{tabular}")


def _caption(data: str, arms: list[Arm], sd: bool, *, paired: bool) -> str:
    said = [f"{data}: the final models on the {rows_called(arms)} rows of all sites."]
    if sd:
        said.append("± is the standard deviation over seeds.")
    elif any(arm.resampled for arm in arms):
        said.append("± is the 95% interval over seeds and a jackknife of the rows.")
    elif any(len(arm.seeds) > 1 for arm in arms):
        said.append("± is the 95% interval over seeds.")
    if paired:
        ranged = ", with its 95% interval" * any(arm.has_interval for arm in arms)
        said.append(f"The difference from the best arm is paired by seed{ranged}.")
    scores = (arm.score(arm.metric.key) for arm in arms if not sd)
    if any(score and score.margin and score.bounds for score in scores):
        said.append("In brackets it is cut to what is possible.")
    if any(arm.noisy for arm in arms):
        noisy = formatting.listed(dict.fromkeys(f"“{arm.stem}”" for arm in arms if arm.noisy))
        said.append(f"The scores of {noisy} are noisy.")
    if not sd and any(arm.bounds for arm in arms):
        said.append("In brackets is the 95% interval of one run.")
    if any(arm.mode == "local" for arm in arms):
        said.append("A local arm is the mean over its sites.")
    if deltas := {arm.privacy.delta for arm in arms if arm.privacy and arm.privacy.delta}:
        said.append(f"ε holds for one whole run, with δ at most {max(deltas):g}.")
    said.append("Sent is by one site in one round.")
    said += [tuning.method(arms)] * any(arm.trials for arm in arms)
    caption = escaped(" ".join(filter(None, [*said, training.own_steps(arms)])))
    if faults.model_warnings(arms):
        misses = "misses a class or " * bool(arms[0].data.classes)
        caption += rf" $\dagger$: in some run the model {misses}is no better than trivial."
    return caption


def _row(cells: Sequence[str], mark: str = "") -> str:
    first, *others = map(escaped, cells)
    return " & ".join([first + mark, *others]) + r" \\"


def escaped(text: str) -> str:
    return formatting.printable(text).translate(_ESCAPES)
