"""A user's loss, strategy and metric: the manual's examples, and their faults."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from runs import assert_same_model, parameters, plan_of, run, saved, settings_of
from scipy.optimize import approx_fprime
from sklearn.metrics import log_loss, recall_score, top_k_accuracy_score

import flsuite
from flclassificationdata.errors import InputError, RunError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import SiteContext
from flsuite.site.answering import scoring

MANUAL = Path(__file__).parents[2] / "docs" / "guides" / "own-method.md"
MORE = """
def entropy(outputs, targets):
    return functional.cross_entropy(outputs, targets, reduction="none")

def squared(outputs, targets):
    return (outputs - targets) ** 2 / 2

def averaged(outputs, targets):
    return functional.cross_entropy(outputs, targets)

def needy(outputs, targets, weight):
    return weight * entropy(outputs, targets)

class Running(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor(99.0))

    def forward(self, outputs, targets):
        losses = entropy(outputs, targets)
        self.mean = 0.99 * self.mean + 0.01 * losses.mean().item()
        return losses * (losses < 2 * self.mean)

running, largest = Running(), [1.0]

def scaled(outputs, targets):
    largest[0] = max(largest[0], outputs.abs().max().item())
    return entropy(outputs / largest[0], targets)

def whole(predicted, targets):
    return 0.5

class ByHand(FedAvg):
    def train(self, question, site, local):
        weights = question.arrays["weights"]
        for batch in local.batches():
            weights -= local.rate * local.gradient(weights, *batch)
        return weights

class Telling(FedAvg):
    separate = True

    def parts(self, shape):
        return {"number": Part(())}

    def to_server(self, question, site, gradient, rows):
        return {"number": int(site.name[-1]) + rows / 10_000}

    def combine(self, total):
        told = [int(site[-1]) + rows / 10_000 for site, rows in zip(total["site"], total["rows"])]
        np.testing.assert_allclose(total["number"], told, atol=1e-5)
        return super().combine(total)

class Apart(FedAvg):
    separate = True

class Forgetful(FedAvg):
    def train(self, question, site, local):
        local.fit(question.arrays["weights"])

class Undeclared(FedAvg):
    def to_server(self, question, site, gradient, rows):
        return {"rows": rows}

class Unbounded(Agreeing):
    def parts(self, shape):
        return {"signs": Part(shape)}
"""
SIZED = """
def Sized(shape, classes, hidden=4):
    return nn.Sequential(nn.Linear(shape[0], hidden), nn.Linear(hidden, classes))
"""
CANCER = {"data": {"name": "breast-cancer", "clients": 3}, "rounds": 3, "device": "cpu"}
LOGISTIC = CANCER | {"model": {"name": "logistic"}, "strategy": "fedavg"}
TABLE = Schema(("a", "b", "c"), "dense", 5, tuple("vwxyz"), (-9.0,) * 5, (9.0,) * 5)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("method")
    network, *methods = blocks("python")
    (folder / "net.py").write_text(network + SIZED)
    (folder / "method.py").write_text("\n".join([*methods, MORE]))
    return folder


@pytest.fixture
def named(folder):
    return lambda name: f"{folder}/{'net' if name == 'Sized' else 'method'}.py:{name}"


@pytest.fixture
def network(folder):
    return CANCER | {
        "model": {"name": "torch", "module": f"{folder}/net.py:Net", "optimiser": "sgd"}
    }


def table_rows(count):
    rng = np.random.default_rng(0)
    return Rows(rng.normal(1, 2, (count, 5)).astype(np.float32), rng.integers(0, 3, count))


@pytest.mark.slow
def test_the_manuals_study_runs_and_each_example_learns_a_model_of_its_own(tmp_path, folder):
    (study := folder / "study.toml").write_text(blocks("toml")[0])
    rows = flsuite.run(study, tmp_path, overrides={"rounds": 3})
    assert len(rows) == 3 + len(tomllib.loads(study.read_text())["arms"][1]["strategy"])
    assert all(row["top_two"] > row["accuracy"] > 0.5 for row in rows)
    losses = [round(row["loss"], 6) for row in rows]
    assert losses[0] == losses[2]  # a focal loss with a gamma of 0 is the cross-entropy
    assert len(set(losses)) == len(rows) - 1


# A loss


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 3.0, "repeatable": True}])
def test_the_usual_loss_in_a_file_gives_the_usual_model(tmp_path, network, named, privacy):
    usual, own = (
        run(tmp_path, network, privacy=privacy, model=model)[1]
        for model in ({}, {"loss": named("entropy")})
    )
    assert_same_model(usual, own, atol=1e-6)


def test_a_number_reaches_a_loss_in_standard_units(tmp_path, network, named):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    table = np.c_[x, 5000 + 300 * x[:, 0] + rng.normal(size=200)]
    np.savetxt(tmp_path / "t.csv", table, delimiter=",", header="a,b,y", comments="")
    data = {"path": str(tmp_path / "t.csv"), "label": "y", "outcome": "number", "clients": 2}
    usual, own = (
        run(tmp_path, network | {"data": data}, model=model)[1]
        for model in ({}, {"loss": named("squared")})
    )
    assert_same_model(usual, own, atol=1e-5)


def test_dp_sgd_clips_each_rows_gradient_of_an_own_loss_as_opacus_finds_it(named):
    model = {"name": "torch", "module": named("Sized"), "loss": named("focal")}
    keys = {"privacy": {"epsilon": 1.0}, "params": {"gamma": 1.5}}
    classifier, rows = plan_of(CANCER | {"model": model}, TABLE, **keys).classifier, table_rows(99)
    weights = classifier.initial_weights(np.random.default_rng(0))
    module = classifier.restore(weights).module
    logits = GradSampleModule(module, loss_reduction="sum")(torch.tensor(rows.x))
    p = logits.softmax(dim=1)[range(99), rows.y]
    (-((1 - p) ** 1.5) * p.log()).sum().backward()
    each = torch.cat([own.grad_sample.flatten(1) for own in module.parameters()], dim=1).detach()
    clip = float(each.norm(dim=1).median())
    expected = (clip / each.norm(dim=1)).clamp(max=1) @ each
    np.testing.assert_allclose(classifier.clipped_sum(weights, rows, clip), expected, atol=2e-3)


def test_a_saved_model_keeps_the_params_of_its_network(tmp_path, named):
    model = {"name": "torch", "module": named("Sized")}
    where = run(tmp_path, CANCER, model=model, params={"hidden": 7})[1]
    assert parameters(where)["weights"].size == 31 * 7 + 8 * 2


# A strategy


@pytest.mark.parametrize("steps", [2, 11])
def test_each_site_takes_model_steps_steps_whatever_its_rows(network, named, steps):
    for base in (LOGISTIC, network):
        classifier = plan_of(base, TABLE, model={"steps": steps, "batch_size": 8}).classifier
        for count in (5, 30, 400):
            calls, rng = [], np.random.default_rng(0)
            classifier.correction = lambda now, calls=calls: calls.append(1) or 0 * now
            classifier.train(classifier.initial_weights(rng), table_rows(count), 0.1, rng)
            assert len(calls) == steps


def test_steps_by_hand_are_the_usual_steps(tmp_path, network, named, either_way):
    usual = run(tmp_path, network)[1]
    assert_same_model(usual, run(tmp_path, network, strategy=named("ByHand"))[1], atol=1e-5)
    plain = {"model": {"module": named("Sized")}}  # a teacher would draw on dropout's generator
    usual = run(tmp_path, network, **plain)[1]
    distilled = run(tmp_path, network, strategy=named("Distilled"), params={"share": 0}, **plain)[1]
    assert_same_model(usual, distilled, atol=1e-5)


def test_a_linear_models_gradient_is_that_of_scikit_learns_loss():
    classifier, rows = plan_of(LOGISTIC, TABLE).classifier, table_rows(20)
    weights = np.random.default_rng(0).normal(0, 0.3, 18)

    def loss(flat):
        odds = np.exp(np.c_[rows.x, np.ones(20)] @ flat.reshape(6, 3))
        return log_loss(rows.y, odds / odds.sum(axis=1, keepdims=True))

    gradient, value = classifier.gradient(weights, (rows.x, rows.y), None)
    np.testing.assert_allclose(gradient, approx_fprime(weights, loss), atol=1e-5)
    assert value == pytest.approx(loss(weights))


@pytest.mark.parametrize("keys", [{"cohort": 2}, {"faults": {"dropout": 0.3}, "quorum": 1}])
def test_a_rule_sees_whose_update_it_has(tmp_path, named, either_way, keys):
    """`Telling` asserts that each name and count of rows comes with that site's own part."""
    keys = keys | {"data": {"partition": "quantity"}, "fault_tolerant": True}
    usual, own = (
        run(tmp_path, LOGISTIC, strategy=s, **keys)[1] for s in ("fedavg", named("Telling"))
    )
    assert_same_model(usual, own, atol=1e-6)


def test_parts_need_no_correction_and_add_up_under_masks(tmp_path, named):
    plain, masked = (
        run(tmp_path, LOGISTIC, strategy=named("Agreeing"), secagg=on)[1] for on in (False, True)
    )
    assert_same_model(plain, masked, atol=1e-4)
    usual = parameters(run(tmp_path, LOGISTIC)[1])["weights"]
    assert np.abs(parameters(plain)["weights"] - usual).max() > 1e-3


def test_what_stays_at_a_site_is_in_no_answer(network, named):
    classifier = plan_of(network, TABLE, strategy=named("FedPer")).classifier
    state = classifier.start(np.random.default_rng(0))
    state.model.update(centre=np.zeros(5), scale=np.ones(5))
    site = SiteContext("site-1", np.random.default_rng(0))
    change = classifier.respond(classifier.question(state, 1), table_rows(50), site).arrays[
        "change"
    ]
    last = 65 * 3
    assert change[:-last].any()
    assert not change[-last:].any()
    assert (site.memory["staying weights"] != state.model["weights"][-last:]).any()


def test_a_personal_strategy_is_scored_on_each_sites_own_model(tmp_path, named, monkeypatch):
    scored, predicted = {}, scoring.predicted

    def tapped(classifier, model, site, rows):
        scored[site] = rows
        return predicted(classifier, model, site, rows)

    monkeypatch.setattr(scoring, "predicted", tapped)
    keys = {"strategy": named("Mixed"), "data": {"partition": "dirichlet"}}
    record, where = run(tmp_path, LOGISTIC, **keys)
    own = {site: saved(where / "tuned" / f"{site}.npz") for site in scored}
    logs = [own[s].classifier.predict(own[s].parameters, rows.x) for s, rows in scored.items()]
    y = np.concatenate([rows.y for rows in scored.values()])
    assert record.rounds[-1].scores.loss == pytest.approx(log_loss(y, np.exp(np.vstack(logs))))
    assert len({model.parameters["weights"].tobytes() for model in own.values()}) == 3


@pytest.mark.parametrize("name", ["FedAdam", "FedMedian", "Krum", "MultiKrum", "QFedAvg"])
def test_flowers_other_strategies_learn(tmp_path, name):
    params = {"client_learning_rate": 0.1} if name == "QFedAvg" else {}
    record = run(tmp_path, LOGISTIC, strategy=f"flwr:{name}", params=params)[0]
    assert record.rounds[-1].scores.accuracy > 0.85


def test_flowers_fedprox_is_the_suites(tmp_path):
    ours = run(tmp_path, LOGISTIC, strategy="fedprox", model={"mu": 0.1})[1]
    theirs = run(tmp_path, LOGISTIC, strategy="flwr:FedProx", params={"proximal_mu": 0.1})[1]
    assert_same_model(ours, theirs, atol=1e-6)


# A metric


@pytest.mark.parametrize("secagg", [False, True])
@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("top_two", lambda y, p: top_k_accuracy_score(y, p, k=2)),
        ("specificity", lambda y, p: recall_score(y, p.argmax(1), labels=[0], average="macro")),
    ],
)
def test_an_own_metric_over_sites_is_that_of_the_pooled_rows(
    tmp_path, named, monkeypatch, name, oracle, secagg
):
    scored, predicted = {}, scoring.predicted

    def tapped(classifier, model, site, rows):
        scored[site] = rows.y, predicted(classifier, model, site, rows)
        return scored[site][1]

    monkeypatch.setattr(scoring, "predicted", tapped)
    data = {"name": "digits", "partition": "dirichlet"}
    record = run(tmp_path, LOGISTIC, data=data, own_metric=named(name), secagg=secagg)[0]
    y, logs = map(np.concatenate, zip(*scored.values(), strict=True))
    assert record.rounds[-1].scores.own == {name: pytest.approx(oracle(y, np.exp(logs)))}


# Faults


@pytest.mark.parametrize("privacy", [{}, {"unit": "client"}, {"mechanism": "update"}])
@pytest.mark.parametrize("name", ["Sam", "FedPer", "Mixed", "Agreeing"])
def test_what_no_noise_covers_is_refused_with_an_epsilon(network, named, name, privacy):
    with pytest.raises(InputError, match="privacy"):
        settings_of(network, strategy=named(name), privacy={"epsilon": 1.0} | privacy)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"model.loss": "averaged"}, 'a loss for each row.*reduction="none"'),
        ({"model.loss": "needy"}, r"takes weight, and the study has no params\.weight"),
        ({"model.loss": "running", "privacy.epsilon": 1.0}, "remembers the rows"),
        ({"model.loss": "scaled", "privacy.epsilon": 1.0}, "remembers the rows"),
        ({"strategy": "FedPer", "leave_site_out": "site-1"}, "lacks those layers"),
        ({"own_metric": "whole"}, "does not add up over sites"),
        ({"strategy": "Forgetful"}, "train of strategy .* must give an array .* not NoneType"),
        ({"strategy": "Undeclared"}, "to_server.*parts"),
        ({"strategy": "Unbounded", "secagg": True}, "signs.*per_row"),
        ({"strategy": "Apart", "secagg": True}, "only their sum"),
        ({"own_metric": "top_two", "privacy.epsilon": 1.0, "privacy.scores": "noisy"}, "bounds"),
        ({"params.a-b": 1}, "no keyword parameter"),
        ({"strategy": "flwr:FedAverage"}, "the choices are .*FedAvgM"),
        ({"strategy": "flwr:FedAvg", "params.fraction_train": 0.5}, "cohort"),
    ],
)
def test_a_fault_is_named(tmp_path, network, named, keys, said):
    in_file = {"model.loss", "own_metric", "strategy"}
    keys = {k: named(v) if k in in_file and ":" not in v else v for k, v in keys.items()}
    with pytest.raises((InputError, RunError), match=said):
        run(tmp_path, network, **keys)


@pytest.mark.parametrize(("name", "said"), [("FedPer", "only a network"), ("Distilled", "network")])
def test_a_linear_model_names_the_hook_that_it_lacks(tmp_path, named, name, said):
    with pytest.raises((InputError, RunError), match=said):
        run(tmp_path, LOGISTIC, strategy=named(name))
