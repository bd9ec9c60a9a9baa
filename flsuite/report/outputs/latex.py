"""`table.tex`: a study's scores, costs and training, for `\\input`. It needs no package."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from flsuite.outcomes.metrics import Metric
from flsuite.report.outputs import tables
from flsuite.report.outputs.blocks import Columns, Table
from flsuite.report.statistics.arms import Arm, arms_of, by_data_set, further_metrics, rows_called
from flsuite.report.statistics.comparisons import Comparison, against_best, rivals
from flsuite.report.statistics.estimates import deviation, mean
from flsuite.report.statistics.races import Race, races
from flsuite.report.wording import backdoors, epsilon_text, faults, formatting, training, tuning
from flsuite.report.wording import races as race_text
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
_RATES = {"Sens. %": "sensitivity", "Spec. %": "specificity"}
_LINE = 92  # characters


def table_tex(results: Results, *, sd: bool = False) -> str:
    """A table for each data set. What the report warns of stands above them, as comments."""
    arms = arms_of(results)
    lines = [f"% {formatting.printable(caveat)}" for caveat in caveats(results, arms)] + RULES
    for name, group in by_data_set(arms).items():
        lines += _table(name, group, sd)
    return "\n".join([*lines, ""])


def _table(data: str, arms: list[Arm], sd: bool) -> Iterator[str]:
    """The scores, and below them the training. The costs stand with the scores if they fit."""
    gaps = {pair.arm: pair for pair in against_best(rivals(arms))}
    scores, trained = _scores(arms, gaps, sd), tables.training_columns(arms)
    costs: Columns = {head: partial(_total, *cost) for head, cost in _COSTS.items()}
    fits = sum(_widths(Table.of(arms, scores | costs))) <= _LINE
    (scores if fits else trained).update(costs)
    caption = _caption(data, arms, sd, paired=bool(gaps))
    yield from (r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}", r"\smallskip")
    yield from _of_scores(arms, scores)
    if (below := Table.of(arms, {"Arm": tables.named} | trained)).head[1:]:
        yield from (r"\par\medskip", *_of_training(below))
    yield r"\end{table}"


def _scores(arms: list[Arm], gaps: dict[Arm, Comparison], sd: bool) -> Columns:
    metric, best = arms[0].metric, {pair.other for pair in gaps.values()}

    def score(own: Metric, arm: Arm) -> str:
        found = deviation(arm.scores(own.key)) if sd else arm.score(own.key)
        return formatting.interval(found, own.number)

    def gap(arm: Arm) -> str:
        if arm in gaps:
            return formatting.change(gaps[arm].difference, metric)
        return "best" if arm in best else formatting.UNMEASURED

    columns: Columns = {"Arm": lambda arm: arm.stem}
    if any(arm.privacy for arm in arms):
        columns["ε"] = epsilon_text.claim
    columns |= {"Seeds": lambda arm: str(len(arm.seeds)), metric.head: partial(score, metric)}
    if gaps:
        columns["Against best"] = gap
    columns |= {own.head: partial(score, own) for own in further_metrics(arms)}
    if timed := {race.arm: race for field in races(arms) for race in field}:
        columns["Time"] = partial(_time, timed)
    if arms[0].shows_rates:
        columns |= {head: partial(_rate, key) for head, key in _RATES.items()}
    return columns


def _rate(key: str, arm: Arm) -> str:
    return formatting.rate(mean(arm.scores(key).values()))


def _time(timed: dict[Arm, Race], arm: Arm) -> str:
    if (race := timed.get(arm)) is None:
        return formatting.UNMEASURED
    return race_text.seconds(race) + " (baseline)" * (race.baseline is arm)


def _total(key: str, show: formatting.Show, arm: Arm) -> str:
    return show(arm.total(key))


def _of_scores(arms: list[Arm], columns: Columns) -> Iterator[str]:
    yield rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}"
    yield from (r"\toprule", table_row(list(columns)), r"\midrule")
    for arm in arms:
        mark = r"$^\dagger$" if faults.model_warnings([arm]) else ""
        yield table_row([str(cell(arm)) for cell in columns.values()], mark)
    yield r"\midrule"
    for title, arm in tables.trivial_rows(arms):
        cells = {head: formatting.rate(arm.trivial(key)) for head, key in _RATES.items()}
        cells |= {"Arm": title, arm.metric.head: arm.metric.number(arm.trivial(arm.metric.key))}
        yield table_row([cells.get(head, "") for head in columns])
    yield from (r"\bottomrule", r"\end{tabular}")


def _of_training(table: Table) -> Iterator[str]:
    """If it is wider than the line, each column has its longest word and a share of the rest."""
    full, least = _widths(table), _widths(table, str.split)
    share = min(max(_LINE - sum(least), 0) / max(sum(full) - sum(least), 1), 1)
    kinds = (
        rf"p{{\dimexpr{(word + share * (cell - word)) / _LINE:.3f}\linewidth-2\tabcolsep}}"
        for cell, word in zip(full, least, strict=True)
    )
    head, *body = (
        " & ".join(rf"\raggedright {escaped(str(cell))}" for cell in row) + r" \tabularnewline"
        for row in (table.head, *table.rows)
    )
    yield from (rf"\begin{{tabular}}{{{''.join(kinds)}}}", r"\toprule", head, r"\midrule", *body)
    yield from (r"\bottomrule", r"\end{tabular}")


def _widths(table: Table, parts: Callable[[str], list[str]] = str.splitlines) -> list[int]:
    """Of each column's longest part, in characters, with the space between the columns."""
    columns = zip(table.head, *table.rows, strict=True)
    return [4 + max(len(part) for cell in own for part in parts(str(cell))) for own in columns]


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
    said += training.own_models(arms), backdoors.meaning(arms), training.own_steps(arms)
    if races(arms):
        said.append("Time is simulated, until the baseline's final score: the median over seeds.")
    caption = escaped(" ".join(filter(None, said)))
    if faults.model_warnings(arms):
        misses = "misses a class or " * bool(arms[0].data.classes)
        caption += rf" $\dagger$: in some run the model {misses}is no better than trivial."
    return caption


def table_row(cells: Sequence[str], mark: str = "") -> str:
    first, *others = map(escaped, cells)
    return " & ".join([first + mark, *others]) + r" \\"


def escaped(text: str) -> str:
    return formatting.printable(text).translate(_ESCAPES)
