"""`tune`, beside choices that are made the slow way, one plain run at a time."""

import csv
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from runs import run

import flsuite
from flclassificationdata.errors import InputError
from flsuite.experiments.launch import execute
from flsuite.experiments.planning import plan_study
from flsuite.experiments.runner import name_runs
from flsuite.experiments.tuning import chosen
from flsuite.store.records import Absence, RunRecord, run_folder
from flsuite.store.results import Label, LabelledRun, Results

RATE, RATES, SEEDS = "model.learning_rate", [0.001, 3.0, 5.0, 10.0], [0, 1, 2]
DIGITS = {"data.name": "digits", "data.clients": 4, "model.name": "logistic", "rounds": 2}
DIGITS |= {"data.partition": "dirichlet", "metric": "balanced_accuracy"}
SCALED = """
from dataclasses import dataclass

from flsuite.plugins import FedAvg

@dataclass
class Scaled(FedAvg):
    scale: float = 1.0

    def optimise(self, change, memory):
        if self.scale > 100:
            raise FloatingPointError
        return self.scale * change, {}
"""


def in_this_process(trials, title, folder):
    entries = []
    for trial, name in zip(trials, name_runs(trials), strict=True):
        execute(trial.settings, folder, 1)
        label = Label(run=name, arm=trial.arm, sweep=trial.sweep, metric=trial.settings.metric)
        entries.append(LabelledRun(label, RunRecord.load(run_folder(folder, name))))
    return Results(folder, title, entries, 0, 0)


def tuned(folder, study):
    return chosen(plan_study(study, {}, print), folder, in_this_process)


def validated(folder, study, **keys):
    return run(folder, study, 1, **keys, data={"validation": True})[0]


@pytest.fixture
def dated(tmp_path):
    """A study of a number, whose last 60 rows are the test rows of every seed."""

    def study(name, test_factor=1):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(180, 30)).round(3)).add_prefix("x")
        frame["y"] = (frame.sum(axis=1) / 3 + rng.normal(0, 2, 180)).round(3)
        frame.loc[120:, "y"] *= test_factor
        frame["day"] = pd.date_range("2020-01-01", periods=180).strftime("%Y-%m-%d")
        frame.assign(clinic=["north", "south"] * 90).to_csv(tmp_path / name, index=False)
        data = {"path": str(tmp_path / name), "label": "y", "site": "clinic", "outcome": "number"}
        data |= {"time": "day", "test_since": frame["day"][120]}
        return {"data": data, "model.name": "linear"}

    return study


@pytest.mark.slow
def test_each_seed_with_test_rows_of_its_own_chooses_by_its_own_validation_rows(tmp_path):
    found = tuned(tmp_path, DIGITS | {RATE: RATES, "tune": RATE, "seeds": SEEDS})
    for seed, own in zip(SEEDS, found, strict=True):
        runs = (validated(tmp_path, DIGITS | {RATE: rate}, seed=seed) for rate in RATES)
        scores = [record.scores.balanced_accuracy for record in runs]
        assert [trial.score for trial in own.trials] == scores
        assert (own.settings.seed, own.settings.data.validation) == (seed, False)
        assert own.settings.model.learning_rate == RATES[np.argmax(scores)]
    assert len({own.settings.model.learning_rate for own in found}) > 1


@pytest.mark.slow
def test_seeds_with_the_same_test_rows_choose_together_and_those_rows_have_no_say(tmp_path, dated):
    penalties, study = [0.0, 0.5, 1000.0], dated("one.csv")
    keys = {"model.penalty": penalties, "tune": ["model.penalty"], "seeds": [0, 1]}
    errors = [
        fmean(
            validated(tmp_path, study | {"model.penalty": own}, seed=seed).scores.rmse
            for seed in (0, 1)
        )
        for own in penalties
    ]
    for data in (study, dated("other.csv", test_factor=-1)):
        first, second = tuned(tmp_path, data | keys)
        assert [trial.score for trial in first.trials] == pytest.approx(errors)
        assert first.trials == second.trials
        assert second.settings.model.penalty == penalties[np.argmin(errors)]


@pytest.mark.slow
def test_a_local_arm_is_judged_at_each_site_by_the_sites_own_model(tmp_path, dated):
    study = dated("one.csv") | {"mode": "local"}
    found = tuned(tmp_path, study | {"model.penalty": [0.1, 9.0], "tune": "model.penalty"})
    at_home = [
        validated(tmp_path, study | {"model.penalty": 0.1}, site=site).rounds[-1].sites[site].scores
        for site in ("north", "south")
    ]
    mean = fmean([own.rmse for own in at_home], [own.rows for own in at_home])
    assert [own.settings.site for own in found] == ["north", "south"]
    assert found[0].trials[0].score == pytest.approx(mean)


@pytest.mark.slow
def test_a_key_without_effect_is_not_tried_and_one_that_is_not_tuned_stays_a_sweep(tmp_path):
    arms = [{"name": "swept", "strategy": ["fedavg", "fedprox"], RATE: [0.01, 0.1]}]
    arms += [{"name": "plain", "strategy": "fedprox", "model.mu": 0.1}]
    study = DIGITS | {"model.mu": [0.01, 0.1], "tune": [RATE, "model.mu"], "rounds": 1}
    found = tuned(tmp_path, study | {"arms": arms})
    assert [(own.sweep, len(own.trials), own.untuned) for own in found] == [
        ({"strategy": "fedavg"}, 2, ()),
        ({"strategy": "fedprox"}, 4, ()),
        ({}, 0, (RATE, "model.mu")),
    ]


@pytest.mark.slow
def test_a_trial_that_a_site_could_not_score_loses(tmp_path):
    def without_a_site(*arguments):
        found = in_this_process(*arguments)
        found.entries[1].record.absences = [Absence(round=3, site="a", reason="NaN", final=True)]
        return found

    plan = plan_study(DIGITS | {RATE: RATES[:2], "tune": RATE}, {}, print)
    assert chosen(plan, tmp_path, in_this_process)[0].trials[1].chosen
    (found,) = chosen(plan, tmp_path / "again", without_a_site)
    assert [(own.chosen, own.error) for own in found.trials] == [(True, None), (False, "a: NaN")]


@pytest.mark.slow
def test_a_study_reports_the_chosen_runs_alone_and_a_failed_trial_loses(tmp_path):
    (tmp_path / "scaled.py").write_text(SCALED)
    mine = {"name": "mine", "strategy": f"{tmp_path}/scaled.py:Scaled"}
    study = DIGITS | {"tune": "params.scale", "strategy": "fedavg"}
    arms = [{"name": "fedavg"}, mine | {"params.scale": [1e9, -1.0, 1.0]}]
    flsuite.run(study | {"arms": arms}, out := tmp_path / "out")
    summary, trials = (
        list(csv.DictReader((out / name).read_text("utf-8").splitlines()))
        for name in ("summary.csv", "tuning.csv")
    )
    assert [(row["params.scale"], row["status"], row["held_out"]) for row in summary] == [
        ("", "complete", "test"),
        ("1.0", "complete", "test"),
    ]
    assert summary[0]["accuracy"] == summary[1]["accuracy"]
    assert len(list((out / "runs").iterdir())) == 2
    assert [(row["chosen"], bool(row["score"])) for row in trials] == [
        *(("false", False), ("false", True), ("true", True))
    ]
    assert "FloatingPointError" in trials[0]["error"]
    with pytest.raises(InputError, match=r"(?s)no trial has a score.*FloatingPointError"):
        flsuite.run(study | mine | {"params.scale": [1e9]}, out)


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"tune": "model.learning_rat"}, "no arm that it applies to sweeps.*model.learning_rate"),
        ({"tune": "seeds", "seeds": [0, 1]}, "no arm that it applies to sweeps"),
        ({"tune": "data.alpha", "data.alpha": [0.1, 1.0]}, "not of one task"),
        ({"tune": "privacy.epsilon", "privacy.epsilon": [1.0, 2.0]}, "weakest privacy would win"),
        ({"privacy.epsilon": 1.0}, "no epsilon would cover a choice"),
        ({"data.validation": True}, "discards the test rows"),
        ({"leave_site_out": True}, "would have a say in the choice"),
    ],
)
def test_what_cannot_be_tuned_is_refused_before_any_run(keys, why):
    with pytest.raises(InputError, match=why):
        plan_study(DIGITS | {RATE: RATES, "tune": RATE} | keys, {}, print)


def test_real_sites_are_asked_for_no_trial():
    sites = {"remote": "table", "sites": ["a", "b", "c"], "label": "y"}
    sites |= {"columns": ["x"], "classes": ["no", "yes"]}
    study = {"data": sites, "model.name": "logistic", RATE: RATES, "tune": RATE}
    study |= {"engine": "deployment", "superlink.address": "127.0.0.1:9093"}  # planning calls none
    study["superlink.insecure"] = True
    with pytest.raises(InputError, match="each trial would ask real sites"):
        plan_study(study, {}, print)
