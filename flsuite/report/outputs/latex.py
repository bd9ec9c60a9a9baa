"""`table.tex`: a study's scores and costs, for `\\input`. It needs no package."""

from collections.abc import Iterator, Sequence

from flsuite.report.outputs import tables
from flsuite.report.statistics.arms import Arm, arms_of, by_data_set, rows_called
from flsuite.report.statistics.estimates import deviation, mean
from flsuite.report.wording import epsilon_text, faults, formatting
from flsuite.report.wording.findings import caveats
from flsuite.store.results import Results

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"${sign}$" for sign in "<>|"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after a line break they would be its argument
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"ε": r"$\varepsilon$", "δ": r"$\delta$", "α": r"$\alpha$", "µ": r"$\mu$"}
    | {"χ": r"$\chi$", "∞": r"$\infty$"}
    | {"±": r"$\pm$", "²": "$^2$", "−": "$-$", "–": "--", "“": "``", "”": "''", "…": r"\dots{}"}
)
# With booktabs loaded, its rules are used.
RULES = [rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")]
_COSTS = {
    "Training CPU": ("train_cpu_s", formatting.seconds),
    "Sent": ("bytes_sent", formatting.size),
}


def table_tex(results: Results, *, sd: bool = False) -> str:
    """A table for each data set. What the report warns of stands above them, as comments."""
    arms = arms_of(results)
    lines = [f"% {formatting.printable(caveat)}" for caveat in caveats(results, arms)] + RULES
    for name, group in by_data_set(arms).items():
        lines += _table(name, group, sd)
    return "\n".join([*lines, ""])


def _table(data: str, arms: list[Arm], sd: bool) -> Iterator[str]:
    metric, private = arms[0].metric, any(arm.privacy for arm in arms)
    rates = ("sensitivity", "specificity") if arms[0].shows_rates else ()
    head = ["Arm", *(["ε"] if private else []), "Seeds", metric.head]
    head += [*(f"{rate[:4].capitalize()}. %" for rate in rates), *_COSTS]
    yield from (r"\begin{table}", r"\centering\small", rf"\caption{{{_caption(data, arms, sd)}}}")
    yield from (rf"\begin{{tabular}}{{l{'r' * (len(head) - 1)}}}", r"\toprule", _row(head))
    yield r"\midrule"
    for arm in arms:
        cells = [arm.stem, *([epsilon_text.claim(arm)] if private else []), str(len(arm.seeds))]
        score = deviation(arm.headlines) if sd else arm.score(metric.key)
        cells.append(formatting.interval(score, metric.number))
        cells += [formatting.rate(mean(arm.scores(rate).values())) for rate in rates]
        cells += [show(arm.total(total)) for total, show in _COSTS.values()]
        yield _row(cells, mark=r"$^\dagger$" if faults.model_warnings([arm]) else "")
    yield r"\midrule"
    for title, arm in tables.trivial_rows(arms):
        cells = [title, *([""] if private else []), "", metric.number(arm.trivial(metric.key))]
        cells += [formatting.rate(arm.trivial(rate)) for rate in rates]
        yield _row([*cells, *("" for _ in _COSTS)])
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")


def _caption(data: str, arms: list[Arm], sd: bool) -> str:
    said = [f"{data}: the final models on the {rows_called(arms)} rows of all sites."]
    if sd:
        said.append("± is the standard deviation over seeds.")
    elif any(arm.resampled for arm in arms):
        said.append("± is the 95% interval over seeds and a jackknife of the rows.")
    elif any(len(arm.seeds) > 1 for arm in arms):
        said.append("± is the 95% interval over seeds.")
    scores = (arm.score(arm.metric.key) for arm in arms)
    if any(score and score.margin and score.bounds for score in scores):
        said.append("In brackets it is cut to what is possible.")
    if any(arm.noisy for arm in arms):
        noisy = formatting.listed(dict.fromkeys(f"“{arm.stem}”" for arm in arms if arm.noisy))
        said.append(f"The scores of {noisy} are noisy.")
    if any(arm.bounds for arm in arms):
        said.append("In brackets is the 95% interval of one run.")
    if any(arm.mode == "local" for arm in arms):
        said.append("A local arm is the mean over its sites.")
    if deltas := {arm.privacy.delta for arm in arms if arm.privacy and arm.privacy.delta}:
        said.append(f"ε holds for one whole run, with δ at most {max(deltas):g}.")
    said.append("Sent is by one site in one round.")
    caption = escaped(" ".join(said))
    if faults.model_warnings(arms):
        misses = "misses a class or " * bool(arms[0].data.classes)
        caption += rf" $\dagger$: in some run the model {misses}is no better than trivial."
    return caption


def _row(cells: Sequence[str], mark: str = "") -> str:
    first, *others = map(escaped, cells)
    return " & ".join([first + mark, *others]) + r" \\"


def escaped(text: str) -> str:
    return formatting.printable(text).translate(_ESCAPES)
