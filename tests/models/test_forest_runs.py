"""Whole runs of the forest, through Flower's messages."""

import numpy as np
import pytest
from runs import assert_same_model, parameters, run, settings_of

from flclassificationdata.errors import InputError
from flclassificationdata.rows import pool
from flsuite.data.loading import load_dataset
from flsuite.store import saved_model

FOREST = {
    "data": {"name": "breast-cancer", "partition": "dirichlet", "clients": 3},
    "model": {"name": "forest", "trees": 5},
}


@pytest.mark.slow
def test_federated_secure_and_central_forests_are_the_same(tmp_path):
    deep = {"model": {"depth": 11}, "rounds": 2}
    record, federated = run(tmp_path, FOREST, **deep)
    assert len(record.rounds) == 11 + 1  # the last chooses the shrinkage
    assert record.rounds[-2].scores.loss == record.rounds[-4].scores.loss  # nothing was left to ask
    assert record.scores.accuracy > 0.9
    assert_same_model(federated, run(tmp_path, FOREST, mode="central", **deep)[1])
    assert_same_model(federated, run(tmp_path, FOREST, secagg=True, **deep)[1])


def test_mail_is_read_as_mean_word_vectors(tmp_path, tiny_enron):
    mail = {"data": {"name": "enron"}, "model": {"name": "forest", "trees": 3, "depth": 2}}
    _, federated = run(tmp_path, mail)
    assert parameters(federated)["jump"].any()
    assert_same_model(federated, run(tmp_path, mail, mode="central")[1])


def test_a_forest_grows_on_though_sites_miss_levels(tmp_path):
    record, _ = run(tmp_path, FOREST, faults={"dropout": 0.2}, quorum=1, model={"depth": 6})
    assert record.absences
    assert record.scores.accuracy > 0.85


@pytest.mark.parametrize(
    "changes",
    [
        {"model": {"depth": 3}},
        {"strategy": "merge", "data": {"partition": "iid"}},
        {"privacy": {"epsilon": 30.0, "repeatable": True}, "secagg": True, "model": {"trees": 30}},
    ],
)
def test_a_saved_forest_scores_as_its_run_did(tmp_path, changes):
    record, folder = run(tmp_path, FOREST, **changes)
    dataset, saved = load_dataset(settings_of(FOREST, **changes)), saved_model.load(folder)
    test = pool([dataset.test(site) for site in dataset.sites])
    predicted = saved.classifier.predict(saved.parameters, test.x).argmax(axis=1)
    assert np.mean(predicted == test.y) == pytest.approx(record.scores.accuracy)
    assert record.scores.accuracy > 0.85


def test_a_private_arm_has_the_model_settings_of_its_twin():
    assert settings_of(FOREST, privacy={"epsilon": 1.0}).model == settings_of(FOREST).model


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strategy": "merge", "secagg": True}, "cannot go with secagg"),
        ({"strategy": "merge", "privacy": {"epsilon": 1.0}}, "cannot go with privacy"),
        ({"privacy": {"epsilon": 1.0}, "model": {"depth": 30}}, "Lower model.depth"),
        ({"model": {"trees": 0}}, "model.trees cannot be 0"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(changes, message):
    with pytest.raises(InputError, match=message):
        settings_of(FOREST, **changes)


def test_hashed_words_are_refused():
    with pytest.raises(InputError, match="cannot be 'hashed'"):
        settings_of({"data": {"name": "enron", "features": "hashed"}, "model": {"name": "forest"}})
