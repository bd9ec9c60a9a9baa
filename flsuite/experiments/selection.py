"""`flsuite compare` chooses its models on validation rows, and its private model by a rule."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypeAlias

from flclassificationdata.errors import InputError
from flsuite.data.loading import load_dataset
from flsuite.experiments.runner import run_plan
from flsuite.experiments.study import StudyRun, expand
from flsuite.experiments.tuning import on_own_rows
from flsuite.outcomes.metrics import METRICS, Metric
from flsuite.report.wording.faults import faults_in
from flsuite.settings import MOST_ROUNDS
from flsuite.store.records import RunRecord

FOLDER = "selection"  # in the results folder

Keys: TypeAlias = dict[str, Any]

# In order of preference: the simpler model stays unless another is better by the margin.
CANDIDATES: dict[str, dict[str, Keys]] = {
    "table": {
        "logistic": {"model.name": "logistic"},
        "penalised logistic": {"model.name": "logistic", "model.penalty": 0.1},
        "forest": {"model.name": "forest"},
        "boosting": {"model.name": "boosting"},
        "naive-bayes": {"model.name": "naive-bayes"},
    },
    # Of a number, a count or survival. A model that cannot predict it is passed over.
    "measured": {"linear": {"model.name": "linear"}, "boosting": {"model.name": "boosting"}},
    "mail": {"logistic": {"model.name": "logistic"}, "naive-bayes": {"model.name": "naive-bayes"}},
    # The pretrained networks need a download, so they run only where they are named.
    "image": {"logistic": {"model.name": "logistic"}, "naive-bayes": {"model.name": "naive-bayes"}},
}
# No epsilon would cover a choice by scores, so the private arms take the first of these that their
# keys allow. `benchmarks/private_choice.py` measures the order.
PRIVATE_ORDER = ("logistic", "linear", "boosting", "forest", "naive-bayes")
_MARGIN = 0.005  # of a metric's unit
_MOST_LOCAL_RUNS = 20  # of one candidate
_FIRST_SEEDS = 3  # after which a candidate that trails is tried no further
_TITLE = "Choice of the model"
_ALONE = ", alone"


@dataclass(frozen=True)
class Choice:
    name: str
    keys: Keys
    reason: str


def choose_models(
    candidates: Mapping[str, Keys],
    keys: Keys,
    sites: Sequence[str],
    seeds: int,
    out: Path,
    cores: int | None,
) -> tuple[Choice, Choice]:
    """The federation's model, and that of the sites alone.

    `keys` are the study's other keys. Of many `sites`, only the first are tried alone.
    """
    if len(candidates) == 1:
        only = _first(candidates, "No other takes these settings.")
        return only, only
    shared = keys | {"data.validation": True, "seeds": list(range(seeds))}
    shared["evaluate_every"] = MOST_ROUNDS
    local = {"mode": "local", "site": list(sites[: max(_MOST_LOCAL_RUNS // seeds, 1)])}
    arms = [{"name": name} | own for name, own in candidates.items()]
    arms += [arm | local | {"name": arm["name"] + _ALONE} for arm in arms]
    try:
        plan = expand(shared | {"arms": arms}, {}, out)
        load_dataset(plan[0].settings)
    except InputError as error:
        only = _first(candidates, f"No validation rows could be set aside: {error}")
        return only, only

    def tried(runs: list[StudyRun]) -> tuple[_Field, _Field]:
        results = run_plan(runs, _TITLE, out / FOLDER, cores, lambda plan: [], trials=True)
        by_arm = defaultdict(list)
        for entry in results.entries:
            by_arm[entry.label.arm].append(entry.record)
        joined, alone = ({n: by_arm[n + end] for n in candidates} for end in ("", _ALONE))
        return _Field(joined, keys.get("metric")), _Field(alone, keys.get("metric"))

    joined, alone = tried([run for run in plan if run.settings.seed < _FIRST_SEEDS])
    if seeds > _FIRST_SEEDS:
        out_early = {*joined.trailing(), *(name + _ALONE for name in alone.trailing())}
        plan = [run for run in plan if run.settings.seed < _FIRST_SEEDS or run.arm not in out_early]
        joined, alone = tried(plan)
    # A site alone gets the benefit of any doubt, since a weak baseline would flatter joining.
    return joined.choice(candidates, doubting=True), alone.choice(candidates, doubting=False)


def private_candidates(kind: str) -> dict[str, Keys]:
    return {name: CANDIDATES[kind][name] for name in PRIVATE_ORDER if name in CANDIDATES[kind]}


def private_model(kind: str, fitting: Mapping[str, Keys]) -> Choice:
    """From the kind of data and the study's keys alone."""
    order = ", ".join(private_candidates(kind))
    rule = f"By rule, not by scores: the first that takes these settings, of {order}."
    if "boosting" in list(fitting)[1:]:
        rule += " On tens of thousands of rows, try: --set 'private*:model.name=boosting'"
    return _first(fitting, rule)


def _first(candidates: Mapping[str, Keys], reason: str) -> Choice:
    return Choice(*next(iter(candidates.items())), reason)


class _Field:
    """The candidates' trials, of the federation or of the sites alone."""

    def __init__(self, runs: Mapping[str, list[RunRecord]], metric: str | None) -> None:
        self._runs = {name: own for name, own in runs.items() if all(run.scores for run in own)}
        first = next(iter(self._runs.values()), None)
        self._metric = METRICS[metric or (first[0].headline.key if first else "f1")]
        scores = {name: _on_own_rows(own, self._metric) for name, own in self._runs.items()}
        most = max(map(len, self._runs.values()), default=0)
        self._stopped = [name for name, own in self._runs.items() if len(own) < most]
        self._scores = {k: v for k, v in scores.items() if v is not None and k not in self._stopped}
        self._sound = [name for name in self._scores if not _is_useless(self._runs[name])]
        self._sound = self._sound or list(self._scores)

    def trailing(self, *, doubting: bool = True) -> list[str]:
        """Those behind the best by over the margin and, if `doubting`, a standard error."""
        best = max(self._sound, key=self._scores.__getitem__, default="")
        margin = _MARGIN * self._metric.unit(self._scores.get(best, 0))
        return [
            name
            for name, score in self._scores.items()
            if self._scores[best] - score > margin + doubting * self._error(best, name)
        ]

    def choice(self, candidates: Mapping[str, Keys], *, doubting: bool) -> Choice:
        if not (scores := self._scores):
            return _first(candidates, "No model could be scored on validation rows.")
        chosen = next(n for n in self._sound if n not in self.trailing(doubting=doubting))
        ranked = sorted(scores, key=lambda name: -scores[name])
        if scores[chosen] < max(scores[name] for name in self._sound):
            why = "It is simpler than the best, and about as good."
        elif scores[chosen] < scores[ranked[0]]:
            why = "Those that score better miss a class, or do no better than guessing."
        else:
            why = "It scores best."
        metric = replace(self._metric, scale=1)
        figures = ", ".join(f"{n} {metric.number(metric.sign * scores[n])}" for n in ranked)
        reason = f"{why} Validation {metric.name}: {figures}."
        if self._stopped:
            reason += f" Behind after {_FIRST_SEEDS} splits: {', '.join(self._stopped)}."
        if unscored := [name for name in candidates if name not in (*scores, *self._stopped)]:
            reason += f" Not scored: {', '.join(unscored)}."
        return Choice(chosen, candidates[chosen], reason)

    def _error(self, one: str, other: str) -> float:
        """Of the mean difference, paired by seed. Fewer seeds than the first give none."""
        gaps = []
        for seed in {run.settings["seed"] for run in self._runs[one]}:
            runs = ([r for r in self._runs[n] if r.settings["seed"] == seed] for n in (one, other))
            first, second = (_on_own_rows(own, self._metric) for own in runs)
            if first is not None and second is not None:
                gaps.append(first - second)
        return stdev(gaps) / len(gaps) ** 0.5 if len(gaps) >= _FIRST_SEEDS else 0


def _on_own_rows(runs: list[RunRecord], metric: Metric) -> float | None:
    """With higher better. A pooled score would reward telling sites alone."""
    score = on_own_rows(runs, metric)
    return score and metric.sign * score


def _is_useless(runs: list[RunRecord]) -> bool:
    return fmean(bool(faults_in(run)) for run in runs) > 0.5
