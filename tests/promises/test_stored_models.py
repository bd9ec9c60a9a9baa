import csv

import pytest
from promises.made_up import inputs_of
from promises.stored import (
    DATA,
    RELEASE,
    SECOND,
    assert_predicts_as_released,
    command,
    restore,
)

import flsuite

MODELS = sorted([*RELEASE.glob("models/*"), *SECOND.glob("models/*")])


@pytest.mark.slow
@pytest.mark.parametrize("stored", MODELS, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_a_saved_model_predicts_as_it_did(stored, tmp_path, monkeypatch):
    model = restore(f"models/{stored.name}", tmp_path, stored.parents[1])
    monkeypatch.chdir(DATA)
    network = next(model.glob("*.py"), None)
    assert_predicts_as_released(flsuite.predict(model, *inputs_of(model), module=network), model)


def test_a_mail_models_stored_counts_give_the_threshold_that_they_did(monkeypatch):
    model = SECOND / "models" / "tfidf-on-mail"
    monkeypatch.chdir(DATA)
    predictions = flsuite.predict(model, *inputs_of(model), max_fpr=0.5)
    assert_predicts_as_released(predictions, model, "max-fpr.csv")


def test_a_models_stored_ranges_show_a_number_in_other_units(tmp_path, capsys):
    (table := tmp_path / "new.csv").write_text("age,weight,smoker\n50,80000,no\n")
    assert command("predict", SECOND / "models" / "boosting-on-table", table) == 0
    warning = capsys.readouterr().err
    assert "weight" in warning
    assert "range" in warning


@pytest.mark.slow
def test_a_model_that_goes_on_adds_to_the_stored_epsilon(tmp_path):
    """The stored one has had 3, and then 2."""
    start = str(SECOND / "models" / "updated-logistic-on-table")
    keys = {"start_from": start, "data.path": str(DATA / "patients.csv"), "privacy.epsilon": 1}
    (row,) = flsuite.run(SECOND / "studies" / "updates.toml", tmp_path, overrides=keys)
    assert (row["status"], row["epsilon_run"], row["epsilon"]) == ("complete", 1, 6)


def test_the_command_takes_a_models_file_and_prints_the_same_columns(tmp_path, monkeypatch, capsys):
    model = restore("models/logistic-on-table", tmp_path)
    monkeypatch.chdir(DATA)
    assert command("predict", model / "model.npz", *inputs_of(model)) == 0
    assert_predicts_as_released(list(csv.DictReader(capsys.readouterr().out.splitlines())), model)
