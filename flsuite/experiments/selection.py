"""`flsuite compare` chooses its models on validation rows, and its private model by a rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, TypeAlias

from flclassificationdata.errors import InputError
from flsuite.data.loading import load_dataset
from flsuite.experiments.runner import run_plan
from flsuite.experiments.study import expand
from flsuite.outcomes.metrics import METRICS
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
    "mail": {"logistic": {"model.name": "logistic"}, "naive-bayes": {"model.name": "naive-bayes"}},
    # The pretrained networks need a download, so they run only where they are named.
    "image": {"logistic": {"model.name": "logistic"}, "naive-bayes": {"model.name": "naive-bayes"}},
}
# No epsilon would cover a choice by scores, so the private arms take the first of these that their
# keys allow. `benchmarks/private_choice.py` measures the order.
PRIVATE_ORDER = ("logistic", "boosting", "forest", "naive-bayes")
_MARGIN = 0.005
_MOST_LOCAL_RUNS = 20  # of one candidate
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
    alone = {"mode": "local", "site": list(sites[: max(_MOST_LOCAL_RUNS // seeds, 1)])}
    arms = [{"name": name} | own for name, own in candidates.items()]
    arms += [arm | alone | {"name": arm["name"] + _ALONE} for arm in arms]
    try:
        plan = expand(shared | {"arms": arms}, {}, out)
        load_dataset(plan[0].settings)
    except InputError as error:
        only = _first(candidates, f"No validation rows could be set aside: {error}")
        return only, only
    title = "Choice of the model"
    entries = run_plan(plan, title, out / FOLDER, cores, lambda plan: [], trials=True).entries

    def best(suffix: str) -> Choice:
        runs = {n: [e.record for e in entries if e.label.arm == n + suffix] for n in candidates}
        return _best(candidates, runs, keys.get("metric"))

    return best(""), best(_ALONE)


def private_candidates(kind: str) -> dict[str, Keys]:
    return {name: CANDIDATES[kind][name] for name in PRIVATE_ORDER if name in CANDIDATES[kind]}


def private_model(kind: str, fitting: Mapping[str, Keys]) -> Choice:
    """From the kind of data and the study's keys alone."""
    order = ", ".join(private_candidates(kind))
    rule = f"By rule, not by scores: the first that takes these settings, of {order}."
    if next(iter(fitting)) == "logistic" and "boosting" in fitting:
        rule += " On tens of thousands of rows, try: --set 'private*:model.name=boosting'"
    return _first(fitting, rule)


def _first(candidates: Mapping[str, Keys], reason: str) -> Choice:
    return Choice(*next(iter(candidates.items())), reason)


def _best(
    candidates: Mapping[str, Keys], runs: Mapping[str, list[RunRecord]], metric: str | None
) -> Choice:
    scored = {}
    for name, own in runs.items():
        if own and all(run.scores for run in own):
            metric = metric or own[0].headline.key
            if (score := _on_own_rows(own, metric)) is not None:
                scored[name] = score
    if not scored or not metric:
        return _first(candidates, "No model could be scored on validation rows.")
    sound = [name for name in scored if not _is_useless(runs[name])] or list(scored)
    top = max(scored[name] for name in sound)
    chosen = next(name for name in sound if scored[name] >= top - _MARGIN)
    ranked = sorted(scored, key=lambda name: -scored[name])
    if scored[chosen] < top:
        why = f"It is simpler than the best, and within {_MARGIN} of it."
    elif scored[chosen] < scored[ranked[0]]:
        why = "Those that score higher miss a class, or do no better than guessing."
    else:
        why = "It scores best."
    figures = ", ".join(f"{name} {scored[name]:.3f}" for name in ranked)
    reason = f"{why} Validation {METRICS[metric].name}: {figures}."
    if unscored := [name for name in candidates if name not in scored]:
        reason += f" Not scored: {', '.join(unscored)}."
    return Choice(chosen, candidates[chosen], reason)


def _on_own_rows(runs: list[RunRecord], metric: str) -> float | None:
    """The mean over sites, by their rows. A pooled score would reward telling sites apart."""
    pairs = [
        (value, scores.rows)
        for run in runs
        for site, entry in run.rounds[-1].sites.items()
        if run.settings["site"] in (None, site)
        and (scores := entry.scores)
        and (value := getattr(scores, metric)) is not None
    ]
    return fmean(*zip(*pairs, strict=True)) if pairs else None


def _is_useless(runs: list[RunRecord]) -> bool:
    return fmean(bool(faults_in(run)) for run in runs) > 0.5
