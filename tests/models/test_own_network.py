"""A user's network and strategy, each from one file."""

import hashlib
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from runs import assert_same_model, parameters, plan_of, run
from sklearn.datasets import load_breast_cancer
from torch import nn

import flsuite
from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import SiteContext, Total
from flsuite.cli.parser import main
from flsuite.experiments.study import read_study
from flsuite.learning.networks import flatten
from flsuite.privacy.noisy_scores import HeldOutCounts
from flsuite.store.identity import run_name
from flsuite.system.files.npz import read_archive, write_archive

NETWORKS = """
import torch
from torch import nn

def Plain(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 8), nn.Tanh(), nn.Linear(8, classes))

def Dropping(shape, classes):
    return nn.Sequential(nn.LazyLinear(8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, classes))

def Normed(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 8), nn.BatchNorm1d(8), nn.Linear(8, classes))

def Frozen(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 8).requires_grad_(False), nn.Linear(8, classes))

def Conv(shape, classes):
    layers = nn.Conv2d(1, 4, 5, 4), nn.GroupNorm(2, 4), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(144, classes))

def Wide(shape, classes):
    return nn.Linear(shape[0], classes + 1)

def Misfit(shape, classes):
    return nn.Linear(shape[0] + 1, classes)

def Soft(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], classes), nn.Softmax(1))

class Branching(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)
        self.unused = nn.Parameter(torch.ones(2))

    def forward(self, x):
        x = nn.functional.dropout(x, 0.3, self.training)
        return super().forward(x if x.sum() > 0 else -x)

class Counting(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        self.seen += x.sum()
        return super().forward(x)

class Picky(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)

    def forward(self, x):
        assert x.max() < 50
        return super().forward(x)

class Mixing(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)

    def forward(self, x):
        return super().forward(nn.functional.dropout(x + 9 * x.mean(0), 0.3))

class Constrained(Branching):
    def forward(self, x):
        self.weight.data.clamp_(-0.1, 0.1)
        return super().forward(x)

class Late(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)

    def forward(self, x):
        assert len(x) < 9, "a secret of the rows"
        return super().forward(x)
"""
RULES = """
from flsuite.plugins import FedAvg

class Momentum(FedAvg):
    keys = ("momentum",)

    def optimise(self, change, memory):
        velocity = self.options.momentum * memory.get("v", 0) + change
        return velocity, {"v": velocity}

class AtServer(FedAvg):
    def combine(self, total):
        return total["chnage"]

class AtSite(FedAvg):
    def correction(self, question, site):
        return lambda weights: 1 / 0

class Stranger:
    pass
"""
CANCER = {"data": {"name": "breast-cancer", "clients": 2}, "rounds": 3, "device": "cpu"}
TABLE = Schema(("a", "b", "c"), "dense", 5, tuple("vwxyz"), (-9.0,) * 5, (9.0,) * 5)
IMAGES = Schema(
    ("a", "b", "c"), "dense", 784, None, (0.0,) * 784, (255.0,) * 784, shape=(1, 28, 28)
)
UNSCALED = {"centre": np.zeros(5), "scale": np.ones(5)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    (folder / "net.py").write_text(NETWORKS)
    (folder / "rule.py").write_text(RULES)
    return folder


def study(folder, name, **model):
    return CANCER | {"model": {"name": "torch", "module": f"{folder}/net.py:{name}"} | model}


def table_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    return Rows(rng.normal(1, 2, (count, 5)).astype(np.float32), rng.integers(0, 3, count))


def started(classifier):
    state = classifier.start(np.random.default_rng(0))
    state.model.update(UNSCALED)
    return state


@pytest.mark.slow
def test_the_seed_decides_first_weights_and_dropout_on_any_number_of_cores(tmp_path, folder):
    base = study(folder, "Dropping")
    before = torch.get_rng_state()
    assert_same_model(*(run(tmp_path, base, cores=cores)[1] for cores in (1, 2)))
    assert torch.get_rng_state().equal(before)
    classifier = plan_of(base, TABLE).classifier
    one, same, other = (classifier.initial_weights(np.random.default_rng(s)) for s in (1, 1, 2))
    assert (one == same).all()
    assert (one != other).all()


@pytest.mark.parametrize(
    ("keys", "optimiser"),
    [
        ({}, torch.optim.Adam),
        ({"optimiser": "adamw"}, torch.optim.AdamW),
        (
            {"optimiser": "sgd", "local_momentum": 0.5},
            lambda *given, **more: torch.optim.SGD(*given, momentum=0.5, **more),
        ),
    ],
)
def test_a_round_is_a_plain_pytorch_loop(folder, keys, optimiser):
    keys = keys | {"weight_decay": 0.3, "learning_rate": 0.05, "epochs": 4}
    classifier, rows = plan_of(study(folder, "Plain", **keys), TABLE).classifier, table_rows(20)
    weights = classifier.initial_weights(np.random.default_rng(0))
    network = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3))
    nn.utils.vector_to_parameters(torch.tensor(weights), network.parameters())
    steps = optimiser(network.parameters(), 0.05, weight_decay=0.3)
    for _ in range(4):
        steps.zero_grad()
        nn.functional.cross_entropy(network(torch.tensor(rows.x)), torch.tensor(rows.y)).backward()
        steps.step()
    trained, _ = classifier.train(weights, rows, 0.05, np.random.default_rng(0))
    np.testing.assert_allclose(trained, flatten(network), atol=1e-5)


def test_buffers_are_the_sites_mean_by_rows_and_predictions_use_them(folder):
    classifier = plan_of(study(folder, "Normed", learning_rate=1e-12), TABLE).classifier
    state, sites = started(classifier), [table_rows(10, 1), table_rows(33, 2)]  # 33: one batch
    question, context = classifier.question(state, 1), SiteContext("", np.random.default_rng(0))
    answers = [classifier.respond(question, rows, context).arrays for rows in sites]
    layout = classifier.layout(question)
    total = Total.of({key: sum(answer[key] for answer in answers) for key in layout}, layout, 2)
    model = classifier.update(state, question, total).model

    network = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Linear(8, 3)).eval()
    nn.utils.vector_to_parameters(torch.tensor(state.model["weights"]), network.parameters())
    with torch.no_grad():
        hidden = [network[0](torch.tensor(rows.x)) for rows in sites]
        network[1].running_mean = 0.1 * torch.cat(hidden).mean(0)
        network[1].running_var = 0.9 + 0.1 * sum(len(h) * h.var(0) for h in hidden) / 43
        expected = network(torch.tensor(sites[0].x)).log_softmax(1)
    np.testing.assert_allclose(classifier.predict(model, sites[0].x), expected, atol=1e-5)


@pytest.mark.slow
def test_buffers_travel_under_masks(tmp_path, folder):
    base = study(folder, "Normed")
    (record, plain), (_, masked) = (run(tmp_path, base, secagg=s) for s in (False, "pairwise"))
    assert record.scores.accuracy > 0.85
    assert parameters(plain)["buffers"][-1] > 10  # the batches that BatchNorm has counted
    assert_same_model(plain, masked, atol=2e-2)  # Adam magnifies a bias that BatchNorm cancels


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize(
    ("name", "schema"), [("Plain", TABLE), ("Frozen", TABLE), ("Conv", IMAGES)]
)
def test_clipped_sums_are_those_of_opacus(folder, name, schema):
    classifier = plan_of(study(folder, name), schema, privacy={"epsilon": 1.0}).classifier
    rng, rows = np.random.default_rng(0), table_rows(300)
    if schema is IMAGES:
        rows = Rows(rng.integers(0, 256, (300, 784), np.uint8), rows.y)
    weights = classifier.initial_weights(rng)
    module = classifier.restore(weights).module
    trained = [each for each in module.parameters() if each.requires_grad]
    x = torch.tensor(rows.x).view(-1, 1, 28, 28) / 255 if schema is IMAGES else torch.tensor(rows.x)
    logits = GradSampleModule(module, loss_reduction="sum")(x)
    nn.functional.cross_entropy(logits, torch.tensor(rows.y), reduction="sum").backward()
    norms = torch.cat([each.grad_sample.flatten(1) for each in trained], dim=1).norm(dim=1)
    clip = float(norms.median())
    keys = {"noise_multiplier": 0, "max_grad_norm": clip, "expected_batch_size": 1}
    DPOptimizer(torch.optim.SGD(trained, 1), **keys).clip_and_accumulate()
    expected = torch.cat([each.summed_grad.flatten() for each in trained])
    np.testing.assert_allclose(classifier.clipped_sum(weights, rows, clip), expected, atol=3e-3)


@pytest.mark.parametrize("name", ["Dropping", "Branching", "Constrained"])
def test_one_row_moves_a_clipped_sum_by_at_most_the_clip_despite_dropout(folder, monkeypatch, name):
    monkeypatch.setattr("fl_torch.model._GRADIENT_VALUES", 400)  # several batches
    classifier = plan_of(study(folder, name), TABLE, privacy={"epsilon": 1.0}).classifier
    weights, rows = classifier.initial_weights(np.random.default_rng(0)), table_rows(40)
    whole = classifier.clipped_sum(weights, rows, 0.01)
    for gone in (0, 17):
        rest = classifier.clipped_sum(weights, rows.take(np.delete(np.arange(40), gone)), 0.01)
        assert 0.009 < np.linalg.norm(whole - rest) <= 0.01


def with_an_outlier(rows):
    x = rows.x.copy()
    x[-1] = 99
    return Rows(x, rows.y)


def first_answer(plan, rows):
    step, context = plan.steps[1], SiteContext("", np.random.default_rng(0))
    question = step.question(started(plan.classifier), 1)
    return step.respond(question, rows, context).arrays


@pytest.mark.parametrize("updates", ["local", "summed"])
def test_a_row_on_which_the_network_fails_counts_as_zero(folder, caplog, updates):
    privacy = {"epsilon": 1e9, "updates": updates, "sampling_rate": 1.0, "steps": 1}
    plan, rows = plan_of(study(folder, "Picky"), TABLE, privacy=privacy), table_rows(9)
    failing, rest = (first_answer(plan, r) for r in (with_an_outlier(rows), rows.take(range(8))))
    name = "change" if updates == "local" else "gradient"
    assert np.abs(rest[name]).max() > 0.1
    np.testing.assert_allclose(failing[name], rest[name], atol=0.01)
    assert "1 rows count as zero" in caplog.text


def test_a_failure_does_not_pass_the_noise_on_an_update(folder, caplog):
    base, rows = study(folder, "Picky"), with_an_outlier(table_rows(9))
    noisy = first_answer(plan_of(base, TABLE, privacy={"epsilon": 1, "mechanism": "update"}), rows)
    assert "assert x.max() < 50" in caplog.text
    assert noisy["change"].all()
    assert noisy["rows"] == 9


def test_one_row_moves_noisy_scores_by_one_though_a_layer_mixes_rows(folder):
    plan = plan_of(study(folder, "Mixing"), TABLE, privacy={"epsilon": 1.0, "scores": "noisy"})
    step, rows = HeldOutCounts(plan.classifier), with_an_outlier(table_rows(40))
    question = step.question(started(plan.classifier), 4)
    whole = step.answer(question, rows, None).arrays["counts"]
    for gone in (0, 39):
        rest = step.answer(question, rows.take(np.delete(np.arange(40), gone)), None)
        assert np.abs(whole - rest.arrays["counts"]).sum() == 1


@pytest.mark.parametrize("privacy", [{"epsilon": 1.0}, {"epsilon": 1.0, "mechanism": "update"}])
@pytest.mark.parametrize(("name", "said"), [("Normed", "use nn.GroupNorm"), ("Counting", "seen")])
def test_statistics_that_no_noise_covers_are_refused(folder, privacy, name, said):
    with pytest.raises(RefusalError, match=said):
        plan_of(study(folder, name), TABLE, privacy=privacy)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["tfidf", "word2vec"])
def test_it_learns_mail(tmp_path, folder, tiny_enron, features):
    base = study(folder, "Plain", learning_rate=0.03, batch_size=8)
    record, _ = run(tmp_path, base | {"data": {"name": "enron", "features": features}})
    assert record.scores.accuracy > 0.8


def test_a_file_lies_beside_its_study_and_an_edit_gives_new_runs(tmp_path):
    text = 'strategy = "rule.py:Momentum"\ndata.name = "digits"\n'
    (tmp_path / "s.toml").write_text(text + 'model = {name = "torch", module = "net.py:Plain"}')
    names = []
    for net, rule in [("", ""), ("", ""), ("# edited", ""), ("", "# edited")]:
        (tmp_path / "net.py").write_text(NETWORKS + net)
        (tmp_path / "rule.py").write_text(RULES + rule, encoding="utf-8-sig", newline="\r\n")
        names.append(run_name(read_study(tmp_path / "s.toml", {})[0].settings, ""))
    assert names[0] == names[1]
    assert len(set(names)) == 3


def test_a_strategy_in_a_file_is_the_built_in_one_that_it_copies(tmp_path, folder):
    base = CANCER | {"model": {"name": "logistic", "momentum": 0.5}}
    own, built_in = (
        run(tmp_path, base, strategy=s)[1] for s in (f"{folder}/rule.py:Momentum", "fedavgm")
    )
    assert_same_model(own, built_in)


@pytest.mark.slow
def test_a_strategy_in_a_file_imports_no_pytorch():
    code = "import sys, flsuite.plugins, fl_torch; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("network", "rule", "said"),
    [
        ("Late", None, r'(?s)net.py", line \d+, in forward\n +assert len.*a secret of the rows'),
        ("Misfit", None, "(?s)net.py:Misfit raised RuntimeError.*cannot be multiplied"),
        ("Wide", None, r"logits of shape \(3, 2\) for a batch of shape \(3, 30\), not \(3, 3\)"),
        ("Soft", None, "not probabilities"),
        ("Plian", None, "net.py defines no Plian, only Plain, Dropping"),
        ("Plain", "AtServer", r'(?s)rule.py", line \d+, in combine.*KeyError: .chnage'),
        ("Plain", "AtSite", r"(?s)rule.py.*1 / 0.*ZeroDivisionError"),
    ],
)
def test_a_fault_in_a_file_is_told_with_its_line(tmp_path, folder, network, rule, said):
    strategy = f"{folder}/rule.py:{rule}" if rule else "fedavg"
    with pytest.raises((InputError, RefusalError, KeyError)):
        run(tmp_path, study(folder, network), strategy=strategy)
    (record,) = tmp_path.glob("*/runs/*/run.json")
    assert re.search(said, json.loads(record.read_text())["error"])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"model.name": "torch"}, "model.module is missing"),
        ({"model.name": "torch", "model.module": "net.py"}, "give FILE.py:NAME"),
        ({"model.name": "torch", "model.module": "no.py:Net"}, "cannot read .*no.py"),
        ({"model.name": "torch", "model.module": "bad.py:Net"}, "(?s)not valid Python.*line 1"),
        ({"model.name": "torch", "model.module": f"rule.py:A@{'0' * 64}"}, "has changed"),
        ({"model.name": "logistic", "strategy": "rule.py"}, "name a class"),
        ({"model.name": "forest", "strategy": "rule.py:Momentum"}, "no update to combine"),
        ({"model.name": "logistic", "strategy": "rule.py:Stranger"}, "subclass of flsuite.plugins"),
        (
            {"model.name": "logistic", "strategy": "lacks.py:Rule"},
            "(?s)import nothing_of.*No module",
        ),
    ],
)
def test_a_file_that_cannot_serve_is_refused_before_any_run(
    tmp_path, monkeypatch, folder, keys, said
):
    monkeypatch.chdir(folder)
    (folder / "bad.py").write_text("def Net(:")
    (folder / "lacks.py").write_text("import nothing_of_the_kind")
    with pytest.raises(InputError, match=said):
        flsuite.run(CANCER | keys, tmp_path)


def test_a_saved_model_runs_only_the_file_that_the_user_names(tmp_path, capsys, folder):
    record, saved = run(tmp_path, study(folder, "Normed"))
    rows = tmp_path / "rows.csv"
    load_breast_cancer(as_frame=True).data.to_csv(rows, index=False)
    with pytest.raises(InputError, match=r"add --module net\.py"):
        flsuite.predict(saved, rows)
    with pytest.raises(InputError, match="not the file that this model was trained with"):
        flsuite.predict(saved, rows, module=folder / "rule.py")
    assert main(["predict", str(saved), str(rows), "--module", str(saved / "code/net.py")]) == 0
    labels = [line.split(",")[1] for line in capsys.readouterr().out.splitlines()[1:]]
    truth = load_breast_cancer().target_names[load_breast_cancer().target]
    assert np.mean(truth == labels) == pytest.approx(record.scores.accuracy, abs=0.06)

    other = tmp_path / "other.py"
    other.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    header, arrays = read_archive(saved / "model.npz", 99)
    for pin in ("", f"@{hashlib.sha256(other.read_bytes()).hexdigest()}"):
        header["model"]["module"] = f"{other}:Net{pin}"
        write_archive(saved / "model.npz", header, arrays)
        for module in (None, folder / "net.py"):
            with pytest.raises(InputError, match=r"code/other\.py"):
                flsuite.predict(saved, rows, module=module)
    assert not (tmp_path / "ran").exists()
