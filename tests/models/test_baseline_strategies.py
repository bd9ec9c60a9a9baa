"""The standard strategies: against Flower's own on the same answers, or against the paper."""

import numpy as np
import pytest
import torch
from flwr.app import ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from runs import LSTM, assert_same_model, made_up_mails, parameters, plan_of, run, settings_of

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import SiteContext, Total, family
from flsuite.learning.linear import LinearClassifier
from flsuite.privacy.plan import Plan
from flsuite.protocol.checks import add_up

DIGITS = {"data": {"name": "digits", "partition": "dirichlet"}, "model": {"name": "logistic"}}
DIGITS["strategy"] = "fedavg"
SCHEMA = Schema(classes=("a", "b", "c"), form="dense", width=4)
FULL_BATCH = {"batch_size": 1000, "epochs": 5, "learning_rate": 0.1, "schedule": "constant"}


def skewed_sites(count, sizes=(30, 50, 40)):
    rng, sites = np.random.default_rng(0), []
    for index in range(count):
        y = rng.choice(3, sizes[index % len(sizes)], p=np.roll([0.8, 0.15, 0.05], index))
        x = rng.normal(size=(len(y), 4)) * (1 + index % 3) + np.eye(4)[y]
        sites.append(Rows(x.astype(np.float32), y))
    return sites


def rounds_of(sites, rounds, **changes):
    """For each round: the weights that were sent, the sites' answers, and the next weights."""
    settings, names = settings_of(DIGITS, rounds=rounds, **changes), [*map(str, range(len(sites)))]
    plan, rng = Plan(family("logistic").build(settings, SCHEMA, names)), np.random.default_rng(0)
    state, contexts = plan.classifier.start(rng), [SiteContext(name, rng) for name in names]
    state.model.update(centre=np.zeros(4, np.float32), scale=np.ones(4, np.float32))
    for number in range(1, rounds + 1):
        step = plan.steps[number]
        question = step.question(state, number)
        answers = [
            step.respond(question, *pair).arrays for pair in zip(sites, contexts, strict=True)
        ]
        layout = step.layout(question)
        state = step.update(state, question, Total.of(add_up(answers, layout), layout, len(sites)))
        yield question.arrays["weights"].astype(float), answers, state.model["weights"]


def loss(weights, rows):
    matrix = weights.reshape(5, 3)
    logits = torch.tensor(rows.x).double() @ matrix[:-1] + matrix[-1]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(rows.y))


def gradient(weights, rows):
    return torch.func.grad(loss)(torch.tensor(weights).double(), rows).numpy()


ADAPTIVE = {"eta": 0.05, "beta_2": 0.9, "tau": 0.01}
FLOWERS = {
    "fedadam": ("fedadam", {}, lambda: flower.FedAdam()),
    "fedadam-set": (
        "fedadam",
        ADAPTIVE | {"momentum": 0.5},
        lambda: flower.FedAdam(beta_1=0.5, **ADAPTIVE),
    ),
    "fedyogi": ("fedyogi", ADAPTIVE, lambda: flower.FedYogi(**ADAPTIVE)),
    "median": ("median", {}, lambda: flower.FedMedian()),
    "trimmed-mean": ("trimmed-mean", {}, lambda: flower.FedTrimmedAvg(beta=0.2)),
    "krum": ("krum", {}, lambda: flower.Krum(num_malicious_nodes=2)),
    "multi-krum": (
        "krum",
        {"selected": 4},
        lambda: flower.MultiKrum(num_malicious_nodes=2, num_nodes_to_select=4),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", FLOWERS)
def test_the_servers_rule_equals_flowers(case):
    strategy, model, make = FLOWERS[case]
    theirs, rounds = make(), rounds_of(skewed_sites(10), 6, strategy=strategy, model=model)
    for number, (sent, answers, ours) in enumerate(rounds, 1):
        theirs.current_arrays, replies = {"0": sent}, []
        for node, answer in enumerate(answers):
            rows = int(answer.get("rows", [1])[0])
            trained = ArrayRecord([sent + answer["change"].ravel() / rows])
            content = RecordDict({"a": trained, "m": MetricRecord({"num-examples": rows})})
            metadata = Metadata(1, "", node, 1, "", "", 0.0, 1.0, "train")
            replies.append(Message(content, metadata=metadata))
        (weights,) = theirs.aggregate_train(number, replies)[0].to_numpy_ndarrays()
        np.testing.assert_allclose(ours, weights, atol=1e-5)
        assert np.abs(ours - sent).max() > 1e-3


def test_fedprox_descends_the_proximal_loss():
    """Flower's FedProx only hands mu to its clients, so the oracle is the paper's objective."""
    sites = skewed_sites(2)
    for sent, answers, _ in rounds_of(sites, 2, strategy="fedprox", model=FULL_BATCH | {"mu": 2}):
        for rows, answer in zip(sites, answers, strict=True):
            own = torch.tensor(sent, requires_grad=True)
            optimiser = torch.optim.SGD([own], 0.1)
            for _ in range(5):
                optimiser.zero_grad()
                (loss(own, rows) + 2 / 2 * (own - torch.tensor(sent)).square().sum()).backward()
                optimiser.step()
            np.testing.assert_allclose(sent + answer["change"] / len(rows), own.detach(), atol=1e-5)


def test_scaffold_follows_the_papers_algorithm():
    sites = skewed_sites(3, sizes=[40])
    x, c, controls = np.zeros(15), np.zeros(15), np.zeros((3, 15))
    for _, _, ours in rounds_of(sites, 4, strategy="scaffold", model=FULL_BATCH):
        ys = np.tile(x, (3, 1))
        for _ in range(5):
            ys -= 0.1 * (np.array([*map(gradient, ys, sites)]) - controls + c)
        new = controls - c + (x - ys) / (5 * 0.1)
        x, c, controls = ys.mean(axis=0), c + (new - controls).mean(axis=0), new
        np.testing.assert_allclose(ours, x, atol=1e-5)


@pytest.mark.slow
def test_scaffold_reaches_the_pooled_optimum_where_fedavg_drifts():
    sites, left = skewed_sites(3), {}
    for strategy in ("fedavg", "scaffold"):
        *_, (_, _, weights) = rounds_of(sites, 150, strategy=strategy, model=FULL_BATCH)
        left[strategy] = np.abs(sum(len(rows) * gradient(weights, rows) for rows in sites)).max()
    assert left["scaffold"] < left["fedavg"] / 100


def test_a_networks_control_is_its_gradient_and_not_adams_step():
    rng, schema = np.random.default_rng(0), Schema(classes=("a", "b"), form="sequences", width=20)
    lstm, rows = plan_of(LSTM, schema, strategy="scaffold").classifier, made_up_mails(rng, 8)
    question, site = lstm.question(lstm.start(rng), 1), SiteContext("", rng)
    exact = lstm.clipped_sum(question.arrays["weights"], rows, 1e9)
    np.testing.assert_allclose(
        lstm.respond(question, rows, site).arrays["control"], exact, atol=1e-5
    )


@pytest.mark.slow
def test_scaffold_gives_the_same_model_under_masks(tmp_path):
    plain, masked = (
        run(tmp_path, DIGITS, strategy="scaffold", rounds=3, secagg=secagg)[1]
        for secagg in (False, "pairwise")
    )
    assert_same_model(plain, masked, atol=1e-4)


def test_training_that_ignores_the_correction_is_refused(monkeypatch):
    monkeypatch.setattr(LinearClassifier, "train", lambda self, weights, *rest: (weights, 0.0))
    with pytest.raises(RefusalError, match="never calls"):
        next(rounds_of(skewed_sites(2), 1, strategy="fedprox"))


def test_poison_reverses_the_updates_of_a_share_of_the_sites():
    clean, poisoned = (
        next(rounds_of(skewed_sites(5), 1, faults={"poison": share}))[1] for share in (0, 0.4)
    )
    ratios = [b["change"] / a["change"] for a, b in zip(clean, poisoned, strict=True)]
    np.testing.assert_allclose(np.sort(ratios, axis=0).T, [[-10, -10, 1, 1, 1]] * 15, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("privacy", [{}, {"epsilon": 30, "repeatable": True}])
def test_the_median_withstands_poison_that_ruins_the_mean(tmp_path, privacy):
    privacy = privacy and privacy | {"updates": "local"}
    study = {"rounds": 6, "data": {"partition": "iid"}, "faults": {"poison": 0.2}}
    mean, median = (
        run(tmp_path, DIGITS, strategy=strategy, privacy=privacy, **study)
        for strategy in ("fedavg", "median")
    )
    assert mean[0].scores.accuracy < 0.3 < 0.6 < median[0].scores.accuracy
    assert parameters(median[1]).keys() == parameters(mean[1]).keys()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"strategy": "median", "secagg": True}, "only their sum"),
        ({"strategy": "krum", "secagg": "pairwise"}, "only their sum"),
        ({"strategy": "trimmed-mean", "privacy": {"epsilon": 1, "noise": "shared"}}, "their sum"),
        ({"strategy": "median", "privacy": {"epsilon": 1, "updates": "summed"}}, "local steps"),
        ({"strategy": "median", "data": {"sites": ["site-1", "site-2"]}}, "at least 3 sites"),
        ({"strategy": "krum", "model": {"byzantine": 0.3}}, "5, and it needs 7"),
        ({"strategy": "krum", "model": {"selected": 5}}, "4 honest sites"),
        ({"strategy": "scaffold", "privacy": {"epsilon": 1}}, "control variate"),
        ({"strategy": "scaffold", "privacy": {"mechanism": "laplace"}}, "control variate"),
        ({"strategy": "fedprox", "model": {"mu": 10}}, "more than 5 pulls"),
        ({"faults": {"poison": 0.05}}, "none of the sites"),
        ({"faults.poison": 0.2, "model.name": "forest", "strategy": None}, "gradient steps"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(changes, reason):
    with pytest.raises(InputError, match=reason):
        plan_of(DIGITS, SCHEMA, **changes)


def test_baselines_can_inherit_a_robust_rule_and_poison():
    settings = settings_of(DIGITS, mode="central", strategy="krum", faults={"poison": 0.2})
    assert not settings.faults.poison
