import numpy as np
import pytest
from runs import BAYES, plan_of, run, settings_of
from scipy import special, stats

from flsuite.audit.attack import _reference
from flsuite.audit.bound import best_thresholds, epsilon_lower, guess
from flsuite.audit.canaries import plant
from flsuite.data.loading import load_dataset
from flsuite.privacy.entropy import Entropy


@pytest.mark.parametrize(("guesses", "correct"), [(100, 75), (40, 40), (1000, 560)])
def test_without_delta_the_bound_is_clopper_and_pearsons(guesses, correct):
    rate = stats.binomtest(correct, guesses, alternative="greater").proportion_ci(0.95).low
    assert epsilon_lower(5000, guesses, correct, 0) == pytest.approx(special.logit(rate), abs=1e-6)
    assert epsilon_lower(5000, guesses, correct, 1e-5) < special.logit(rate)


def test_guesses_no_better_than_a_coin_bound_nothing():
    assert epsilon_lower(100, 100, 55, 1e-5) == epsilon_lower(100, 0, 0, 1e-5) == 0


@pytest.mark.slow
def test_the_bound_is_near_but_rarely_above_the_epsilon_of_randomised_response():
    rng, bounds = np.random.default_rng(0), []
    for _ in range(40):
        included = rng.random((2, 300)) < 0.5
        scores = (included ^ (rng.random((2, 300)) > special.expit(1))) + rng.random((2, 300)) / 9
        thresholds = best_thresholds(scores[0], included[0], 0)
        bounds.append(epsilon_lower(300, *guess(scores[1], included[1], thresholds), 0))
    assert np.mean(np.array(bounds) > 1) <= 0.1
    assert np.median(bounds) > 0.6


def test_a_row_that_becomes_a_canary_is_trained_on_at_most_once():
    dataset = load_dataset(settings_of(BAYES))
    planting, rows = plant(dataset, "site-1", 0), dataset.train("site-1")
    both = np.concatenate([planting.ordinary.x, planting.canaries.x])
    assert sorted(map(bytes, both)) == sorted(map(bytes, rows.x))
    assert len(planting.training_rows()) == len(planting.ordinary) + planting.included.sum()
    assert 0 < planting.included.mean() < 1


def test_it_catches_an_overfitted_model_and_not_a_sound_one(tmp_path):
    overfitted = run(tmp_path, BAYES, audit=True, data={"fraction": 0.06, "partition": "iid"})[0]
    assert overfitted.audit.attack_auc > 0.6
    sound = run(tmp_path, BAYES, audit=True, model={"var_smoothing": 0.1})[0].audit
    assert sound.attack_auc < 0.55
    assert sound.attack_tpr < 0.06
    assert sound.attack_fpr < 0.06


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "keys"),
    [("naive-bayes", {}), ("logistic", {"sampling_rate": 0.5, "updates": "local"})],
    ids=["noisy sums", "DP-SGD"],
)
def test_it_refutes_the_claim_only_when_the_noise_is_out(
    tmp_path, monkeypatch, real_data, model, keys
):
    study = {"data": {"name": "enron"}, "model": {"name": model}, "audit": True, "rounds": 20}
    privacy = {"epsilon": 1.0, "repeatable": True} | keys
    assert run(tmp_path, study, privacy=privacy)[0].audit.epsilon_lower < 1
    monkeypatch.setattr(Entropy, "normal", lambda self, deviation, shape: np.zeros(shape))
    assert run(tmp_path, study, privacy=privacy)[0].audit.epsilon_lower > 1


@pytest.mark.parametrize(
    ("model", "mechanism"),
    [("logistic", "laplace"), ("naive-bayes", "record"), ("naive-bayes", "diffprivlib")],
)
def test_the_attackers_own_model_has_no_noise(model, mechanism):
    study = {"data.name": "digits", "model.name": model, "rounds": 2}
    dataset = load_dataset(settings_of(study))
    plan = plan_of(study, dataset.schema, privacy={"epsilon": 1.0, "mechanism": mechanism})
    np.testing.assert_equal(*(_reference(plan, [dataset.train("site-1")]) for _ in range(2)))
