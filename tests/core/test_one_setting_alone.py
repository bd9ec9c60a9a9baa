"""A setting that is changed alone gives a sensible run, since the defaults follow it."""

import numpy as np
import pytest
from runs import TORCH, run, settings_of

from flsuite.resolve import flatten, parse, resolve

DIGITS = {"data.name": "digits", "data.clients": 2, "evaluate_every": 100}
NETWORK = DIGITS | {"model": TORCH, "rounds": 10}
LOGISTIC = DIGITS | {"model.name": "logistic", "rounds": 15}
PRIVATE = {"privacy.epsilon": 2000.0, "privacy.repeatable": True}


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"optimiser": "sgd"}, {"batch_size": 128}])
def test_a_network_still_learns(tmp_path, change):
    followed, left = (
        run(tmp_path, NETWORK, model=change | rate)[0].scores.accuracy
        for rate in ({}, {"learning_rate": 0.003})
    )
    assert followed > max(0.75, left + 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("updates", ["local", "summed"])
def test_a_small_clip_does_not_stall_private_training(tmp_path, updates):
    keys = {"privacy.clip": 0.01, "privacy.updates": updates, "rounds": 9}  # not calibrated
    assert run(tmp_path, LOGISTIC | PRIVATE | keys)[0].scores.loss < 1


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, PRIVATE, PRIVATE | {"privacy.updates": "local"}])
def test_a_strong_penalty_shrinks_the_weights_and_does_not_blow_them_up(tmp_path, keys):
    scores = run(tmp_path, LOGISTIC | keys | {"model.penalty": 50.0, "rounds": 9})[0].scores
    assert scores.loss < np.log(10) + 0.02
    assert scores.auc_macro > 0.8


@pytest.mark.slow
def test_a_small_learning_rate_gets_the_trees_that_it_needs(tmp_path):
    study = {"data.name": "breast-cancer", "data.clients": 2, "model.name": "boosting"}
    keys = {"model.learning_rate": 0.05, "model.depth": 1}
    assert run(tmp_path, study | keys)[0].scores.loss < 0.25
    vertical = {"data.name": "credit", "model.name": "secureboost"}
    assert settings_of(vertical | keys).model.trees == 50
    assert settings_of(vertical).model.trees == 25


def test_a_whole_network_takes_more_steps_on_few_images(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (4000, 4, 4), np.uint8)
    np.savez(tmp_path / "a.npz", x=x, y=np.arange(4000) % 2)
    network = {"model.name": "mobilenet-v3-small"}
    few = settings_of(network | {"data.path": str(tmp_path / "a.npz")})
    many = settings_of(network | {"data.name": "mnist"})
    assert [(own.rounds, own.model.batch_size) for own in (few, many)] == [(20, 32), (4, 128)]


@pytest.mark.parametrize(
    ("study", "key", "value"),
    [
        (NETWORK | {"model.optimiser": "sgd"}, "model.learning_rate", 0.003),
        (LOGISTIC | PRIVATE | {"privacy.clip": 0.1}, "privacy.learning_rate", 1.0),
        (DIGITS | {"model.name": "boosting", "model.learning_rate": 0.01}, "model.trees", 128),
    ],
)
def test_what_a_study_sets_stays_and_what_followed_is_resolved_once(study, key, value):
    assert flatten(settings_of(study | {key: value}).model_dump())[key] == value
    resolved = settings_of(study)
    assert flatten(resolved.model_dump())[key] != value
    assert resolve(parse(flatten(resolved.model_dump()))).model_dump() == resolved.model_dump()
