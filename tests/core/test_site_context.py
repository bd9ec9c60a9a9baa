"""The hooks that a strategy has at a site: a correction to the gradient, and a memory."""

import numpy as np
import pytest
from runs import LSTM, assert_same_model, made_up_mails, parameters, plan_of, run, settings_of

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import Question, SiteContext
from flsuite.experiments.launch import execute
from flsuite.learning.strategies import BY_NAME
from flsuite.learning.strategies.fedavg import FedAvg
from flsuite.server.checkpoint import Checkpoint

pytestmark = pytest.mark.slow

LOGISTIC = {"data": {"name": "digits", "clients": 3}, "model": {"name": "logistic"}, "rounds": 4}
LOGISTIC["strategy"] = "fedavg"
REPEATABLE = {"epsilon": 5.0, "repeatable": True, "steps": 1, "updates": "local"}


class Pulled(FedAvg):
    def correction(self, question, site):
        return lambda weights: np.full(weights.shape, 1e4)


class Counting(FedAvg):
    """A site's correction grows with the rounds that it remembers."""

    remembers = True

    def correction(self, question, site):
        site.memory["seen"] = site.memory.get("seen", np.zeros(1)) + 1
        assert site.memory["seen"] == question.round
        return lambda weights: 0.01 * site.memory["seen"] * weights


def change(monkeypatch, strategy, base, schema, model, rows, **changes):
    monkeypatch.setitem(BY_NAME, "fedavg", strategy)
    plan, rng = plan_of(base, schema, **changes), np.random.default_rng(0)
    question = Question(1, plan.classifier.start(rng).model | model)
    return plan.steps[1].respond(question, rows, SiteContext("a", rng)).arrays["change"] / len(rows)


@pytest.mark.parametrize(("changes", "rate"), [({}, 0.2), ({"privacy": REPEATABLE}, 1.0)])
def test_one_step_of_sgd_moves_by_the_correction_times_the_rate(monkeypatch, changes, rate):
    rows = Rows(np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2)
    scaling = {"centre": np.zeros(3), "scale": np.ones(3)}
    plain, pulled = (
        change(
            monkeypatch, kind, LOGISTIC, Schema(("a", "b"), "dense", 3), scaling, rows, **changes
        )
        for kind in (FedAvg, Pulled)
    )
    np.testing.assert_allclose(pulled - plain, -rate * 1e4, rtol=1e-5)


def test_adam_follows_a_correction_that_outweighs_the_gradient(monkeypatch):
    rows, schema = made_up_mails(np.random.default_rng(0), 8), Schema(("a", "b"), "sequences", 20)
    np.testing.assert_allclose(
        change(monkeypatch, Pulled, LSTM, schema, {}, rows), -0.01, rtol=1e-3
    )


@pytest.mark.parametrize("changes", [{}, {"privacy": REPEATABLE}])
def test_a_sites_memory_outlives_a_round_that_is_asked_again(tmp_path, monkeypatch, changes):
    forgetful = parameters(run(tmp_path, LOGISTIC, **changes)[1])["weights"]
    monkeypatch.setitem(BY_NAME, "fedavg", Counting)
    whole = run(tmp_path, LOGISTIC, **changes)[1]
    assert not np.allclose(parameters(whole)["weights"], forgetful)

    settings, out, save = settings_of(LOGISTIC, **changes), tmp_path / "broken", Checkpoint.save

    def failing(self, number, *rest):
        if number == 3:
            raise RunError("the sites have answered, and the server forgets it")
        save(self, number, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", failing)
        with pytest.raises(RunError, match="forgets"):
            execute(settings, out, 2)
    execute(settings, out, 2)
    assert_same_model(next((out / "runs").iterdir()), whole)


def test_any_gradient_strategy_can_be_fault_tolerant(tmp_path):
    faulty = {"rounds": 12, "faults": {"dropout": 0.6}}
    named, one = run(tmp_path, LOGISTIC, strategy="fault-tolerant", **faulty)
    assert_same_model(run(tmp_path, LOGISTIC, fault_tolerant=True, **faulty)[1], one)
    momentum, _ = run(tmp_path, LOGISTIC, strategy="fedavgm", fault_tolerant=True, **faulty)
    assert len(momentum.rounds) == len(named.rounds) < 12
    with pytest.raises(InputError, match="needs each one"):
        settings_of(LOGISTIC | {"strategy": None}, model={"name": "forest"}, fault_tolerant=True)
