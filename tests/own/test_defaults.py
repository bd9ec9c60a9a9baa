"""Defaults, the keys `metric` and `evaluate_every`, and what a long study prints."""

import pytest
from runs import parameters, run, settings_of

import flsuite
from flsuite.deploy import bundles
from flsuite.experiments.planning import plan_study
from flsuite.experiments.starter_study import write_study
from flsuite.experiments.study import read_study


@pytest.fixture
def study(tmp_path, write, mails):
    for label in ("ham", "spam"):
        write(f"mail/{label}", mails(label, 25))
    return {"data.path": str(tmp_path / "mail"), "model.name": "naive-bayes"}


def test_run_compare_and_deploy_have_the_same_defaults(study, tmp_path):
    (ran,) = plan_study(study, {}, print)
    keys = {"model.name": "naive-bayes"}
    compared = write_study([tmp_path / "mail"], tmp_path / "out", keys, None, print)
    bundles.init(tmp_path / "deployed", ["north", "south"], "localhost", 8443)
    for path in (compared, tmp_path / "deployed" / "server" / "study.toml"):
        assert all(each.settings.model == ran.settings.model for each in read_study(path, keys))


@pytest.mark.slow
def test_the_first_study_for_mail_has_the_private_model_of_compare(study, tmp_path):
    compared = write_study([tmp_path / "mail"], tmp_path / "out", {}, None, print)
    private = next(each.settings for each in read_study(compared, {}) if each.arm == "private")
    bundles.init(tmp_path / "deployed", ["north", "south"], "localhost", 8443)
    (first,) = read_study(tmp_path / "deployed" / "server" / "study.toml", {})
    assert first.settings.model == private.model
    assert first.settings.data.features == private.data.features == "tfidf"


@pytest.mark.slow
def test_another_metric_redoes_no_run(study, tmp_path, capsys):
    flsuite.run(study, tmp_path / "out")
    flsuite.run(study | {"metric": "accuracy"}, tmp_path / "out")
    assert "1 of 1 runs are complete already" in capsys.readouterr().err
    assert '"metric": "accuracy"' in (tmp_path / "out" / "study.json").read_text()


def test_scoring_less_often_changes_no_model(study, tmp_path):
    study |= {"model.name": "logistic", "rounds": 7}
    (each, one), (some, other) = (run(tmp_path, study, evaluate_every=n) for n in (1, 3))
    scored = {entry.round: entry.scores for entry in some.rounds if entry.scores}
    assert scored == {number: each.rounds[number - 1].scores for number in (3, 6, 7)}
    assert (parameters(one)["weights"] == parameters(other)["weights"]).all()


def test_a_private_lstm_is_scored_ten_times_unless_the_study_says_otherwise():
    study = {"data.name": "enron", "model.name": "lstm", "privacy.epsilon": 1.0}
    assert (settings_of(study).rounds, settings_of(study).evaluate_every) == (100, 10)
    for change in ({"evaluate_every": 1}, {"privacy.scores": "noisy"}, {"privacy.epsilon": None}):
        assert settings_of(study | change).evaluate_every == 1
