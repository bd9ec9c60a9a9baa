"""`tune`: each arm's best values are chosen on validation rows."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from flclassificationdata.errors import InputError
from flclassificationdata.names import suggestion
from flsuite.experiments.study import StudyRun
from flsuite.outcomes.metrics import Metric
from flsuite.report.statistics.arms import Arm, arms_of, grouped, point_of
from flsuite.report.statistics.estimates import mean
from flsuite.resolve import known_keys, unused_keys
from flsuite.settings import MOST_ROUNDS, Settings
from flsuite.store.records import RunRecord
from flsuite.store.results import Results, Trial
from flsuite.system.user_code import Code

FOLDER = "tuning"  # in the results folder
_TITLE = "Trials on validation rows"

Tried = Callable[[list[StudyRun], str, Path], Results]

# These encode the same rows in another way.
_ENCODINGS = ("features", "buckets", "dimensions", "vectors", "subword_model", "domains")
# These are what arms are compared in, so it is no neglect that one has a single value.
_OF_METHODS = ("model.name", "model.module", "model.loss", "strategy", "personalise")
# By key, or by table.
_NO_CHOICE = {
    "data": "it changes the rows or how they are split, so its scores are not of one task",
    "privacy": "the weakest privacy would win",
    **dict.fromkeys(("faults", "clock"), "the easiest conditions would win"),
    **dict.fromkeys(("mode", "site"), "it says who trains, and not how"),
    **dict.fromkeys(("metric", "own_metric"), "it says how runs are judged"),
}
_FIX = "Tune in an experiment on other data, and give this arm the values that it chose"
_NO_TRIALS: dict[str, Callable[[Settings], object]] = {
    f"no epsilon would cover a choice by scores. {_FIX}": lambda s: s.privacy.mechanism,
    f"each trial would ask real sites for more sums over their rows. {_FIX}": (
        lambda s: s.data.remote
    ),
    f"the model in start_from may have trained on the validation rows. {_FIX}": (
        lambda s: s.start_from
    ),
    f"a site that leave_site_out calls unseen would have a say in the choice. {_FIX}": (
        lambda s: s.leave_site_out
    ),
    "data.validation discards the test rows. Remove it, as tune sets validation rows aside": (
        lambda s: s.data.validation
    ),
}


def check_tuning(plan: list[StudyRun]) -> None:
    """Refuse what cannot be tuned, before anything runs."""
    for key in dict.fromkeys(key for run in plan for key in run.tune):
        if not any(key in _tuned_keys(run) for run in plan):
            hint = suggestion(key, list({own: None for run in plan for own in run.sweep}))
            raise InputError(
                f"tune names {key!r}, but no arm that it applies to sweeps that key. "
                f"Give the key a list of values, or take it out of tune.{hint}"
            )
        why = _NO_CHOICE.get(key.partition(".")[0])
        if why and key.removeprefix("data.") not in _ENCODINGS:
            raise InputError(
                f"{key} cannot be tuned: {why}. Take it out of tune, and each of its values gets "
                "a choice of its own."
            )
    for run in filter(_tuned_keys, plan):
        for why in (why for why, holds in _NO_TRIALS.items() if holds(run.settings)):
            raise InputError(f"arm {run.arm!r} cannot be tuned: {why}.")


def trials_of(plan: list[StudyRun]) -> list[StudyRun]:
    """The runs on validation rows that come before the study's own."""
    return _trials(_contests(plan))


def chosen(plan: list[StudyRun], out: Path, tried: Tried) -> list[StudyRun]:
    """The runs with the best values. `tried` carries out trials, under a title and in a folder."""
    contests = _contests(plan)
    trials = _trials(contests)
    found = arms_of(tried(trials, _TITLE, out / FOLDER)) if trials else []
    arms = {point_of(arm.name, arm.sweep): arm for arm in found}
    keys = [key for some in contests for own in some for key in own.values]
    runs = []
    for candidates in contests:
        judged = _judged(candidates, arms) if _is_open(candidates) else ()
        best = candidates[next((k for k, trial in enumerate(judged) if trial.chosen), 0)]
        untuned = _untuned(best.runs[0], keys)
        runs += [
            replace(run, sweep=_point(run), tune=(), trials=judged, untuned=untuned)
            for run in best.runs
        ]
    return runs


def on_own_rows(runs: list[RunRecord], metric: Metric) -> float | None:
    """The mean over sites, by their rows. A local model counts at its own site alone."""
    pairs = [
        (value, scores.rows)
        for run in runs
        for site, entry in run.rounds[-1].sites.items()
        if run.settings["site"] in (None, site)
        and (scores := entry.scores)
        and (value := getattr(scores, metric.key)) is not None
    ]
    return fmean(*zip(*pairs, strict=True)) if pairs else None


@dataclass(frozen=True)
class _Candidate:
    values: dict[str, Any]  # of the tuned keys that have an effect
    runs: list[StudyRun]


def _tuned_keys(run: StudyRun) -> list[str]:
    return [key for key in run.sweep if key in run.tune]


def _point(run: StudyRun) -> dict[str, Any]:
    return {key: value for key, value in run.sweep.items() if key not in run.tune}


def _contests(plan: list[StudyRun]) -> list[list[_Candidate]]:
    return [list(_candidates(runs)) for runs in grouped(plan, _contest).values()]


def _contest(run: StudyRun) -> Hashable:
    """The runs of one choice have the same test rows.

    Where each seed draws its own, one seed's validation rows are test rows of the others.
    """
    data = run.settings.data
    is_apart = _tuned_keys(run) and data.test_fraction and not data.test_since
    return point_of(run.arm, _point(run)), run.settings.seed if is_apart else None


def _candidates(runs: list[StudyRun]) -> Iterator[_Candidate]:
    """Of those that differ only in keys without an effect, the first."""
    seen = []
    for same in grouped(runs, lambda run: point_of(run.arm, run.sweep)).values():
        first = same[0]
        idle = list(unused_keys(first.settings))
        if Code.named(first.settings.strategy):  # which may read a key that it does not declare
            idle = [key for key in idle if not key.startswith("model.")]
        if (values := {k: first.sweep[k] for k in _tuned_keys(first) if k not in idle}) not in seen:
            seen.append(values)
            yield _Candidate(values, same)


def _untuned(run: StudyRun, tuned: list[str]) -> tuple[str, ...]:
    """Those of the keys that have an effect on the run, and one value in its arm."""
    settings = run.settings
    known = {*known_keys(settings.model.name), *(f"params.{key}" for key in settings.params)}
    known -= {*unused_keys(settings), *run.sweep, *_OF_METHODS}
    return tuple(key for key in dict.fromkeys(tuned) if key in known)


def _is_open(candidates: list[_Candidate]) -> bool:
    return any(own.values for own in candidates)


def _trials(contests: list[list[_Candidate]]) -> list[StudyRun]:
    entered = (own for some in contests if _is_open(some) for own in some)
    return [_as_trial(run) for own in entered for run in own.runs if not run.settings.final_fit]


def _as_trial(run: StudyRun) -> StudyRun:
    settings = run.settings.changed("data", validation=True).changed(evaluate_every=MOST_ROUNDS)
    return replace(run, settings=settings, tune=())


def _judged(candidates: list[_Candidate], arms: dict[tuple[str, str], Arm]) -> tuple[Trial, ...]:
    """Of equal scores the first wins. A seed or a site at which all fail counts against none."""
    first = candidates[0].runs[0]
    seeds = list(dict.fromkeys(run.settings.seed for run in candidates[0].runs))
    tried = [arms[point_of(first.arm, own.runs[0].sweep)] for own in candidates]
    fields = [[run for run in arm.records if run.settings["seed"] in seeds] for arm in tried]
    places = grouped((run for runs in fields for run in runs if run.scores), _place)
    fewest = {place: min(map(_unscored, runs)) for place, runs in places.items()}
    metric, trials = tried[0].metric, []
    for own, runs in zip(candidates, fields, strict=True):
        whole = [run for run in runs if run.scores and _unscored(run) == fewest[_place(run)]]
        score = _score(whole, metric) if len(whole) == len(places) else None
        error = None if score is not None else _error(runs)
        trials.append(
            Trial(values=own.values, score=score, metric=metric.key, seeds=seeds, error=error)
        )
    if not (scored := [trial for trial in trials if trial.score is not None]):
        error = next((trial.error for trial in trials if trial.error), None)
        why = f"The first failed with: {error}"
        if not error:
            why = f"The validation rows of seed {seeds[0]} give no {metric.name}: set metric"
        raise InputError(f"arm {first.arm!r} cannot be tuned, since no trial has a score. {why}")
    max(scored, key=lambda trial: metric.gain(trial.score or 0, 0)).chosen = True
    return tuple(trials)


def _place(run: RunRecord) -> Hashable:
    return run.settings["seed"], run.settings["site"]


def _unscored(run: RunRecord) -> int:
    """The sites that gave no final score. A trial must not win by leaving out the hard ones."""
    return sum(absence.count for absence in run.absences if absence.final)


def _error(runs: list[RunRecord]) -> str | None:
    absent = (f"{own.site}: {own.reason}" for run in runs for own in run.absences if own.final)
    return next((run.error for run in runs if run.error), next(absent, None))


def _score(runs: list[RunRecord], metric: Metric) -> float | None:
    """Of the models that the sites would use, on the rows that each model is for."""
    if any(run.settings["site"] and not (run.data and run.data.parties) for run in runs):
        score = on_own_rows(runs, metric)
    else:
        score = mean(getattr(run.rounds[-1].tuned or run.scores, metric.key) for run in runs)
    return score if score is not None and math.isfinite(score) else None
