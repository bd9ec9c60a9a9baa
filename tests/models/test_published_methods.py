"""The methods in scenarios/methods, against their papers' formulas on the same batches."""

import ast
from collections import defaultdict
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from runs import assert_same_model, parameters, run
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from flsuite import InputError
from flsuite.learning.gradient import GradientClassifier
from flsuite.learning.networks import NetworkClassifier
from flsuite.store import saved_model

METHODS = Path(__file__).parents[2] / "scenarios" / "methods"
NETWORKS = """
from torch import nn

def Plain(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 6), nn.Tanh(), nn.Linear(6, classes))

def Normed(shape, classes):
    first = nn.Linear(shape[0], 6), nn.BatchNorm1d(6)
    return nn.Sequential(*first, nn.Tanh(), nn.Linear(6, classes))
"""
SITES, RATE = 4, 0.05


class Seen:
    """What the sites of a run were given: by round and site, the batches of each local fit."""

    def __init__(self, monkeypatch, folder):
        self.folder, self.start, self.rows = folder, None, {}
        self.fits, self.held_out = defaultdict(dict), {}
        (folder / "net.py").write_text(NETWORKS)
        respond, batches = GradientClassifier.respond, NetworkClassifier._batches

        def responding(classifier, question, rows, site):
            self.start = question.arrays["weights"] if self.start is None else self.start
            self.rows[site.name] = len(rows)
            self.now = self.fits[question.round][site.name] = []
            return respond(classifier, question, rows, site)

        def batching(*given):
            self.now.append(list(batches(*given)))
            return iter(self.now[-1])

        monkeypatch.setattr(GradientClassifier, "respond", responding)
        monkeypatch.setattr(NetworkClassifier, "_batches", batching)

    def run(self, method, network="Plain", model=(), **keys):
        names = {}
        exec(NETWORKS, names)
        self.network = names[network]((30,), 2).double()
        model = {"name": "torch", "module": f"{self.folder}/net.py:{network}", **dict(model)}
        study = {
            "data": {"name": "breast-cancer", "clients": SITES, "partition": "quantity"},
            "model": model | {"optimiser": "sgd", "learning_rate": RATE, "schedule": "constant"},
            "strategy": f"{METHODS / method.lower()}.py:{method}",
        }
        return run(self.folder, study, cores=1, rounds=4, device="cpu", **keys)

    def gradient(self, weights, x, y):
        vector_to_parameters(torch.tensor(weights), self.network.parameters())
        loss = nn.functional.cross_entropy(self.network(x.double()), y)
        return parameters_to_vector(torch.autograd.grad(loss, self.network.parameters())).numpy()

    def descend(self, weights, batches, term=lambda weights: 0):
        for x, y in batches:
            weights = weights - RATE * (self.gradient(weights, x, y) + term(weights))
        return weights

    def shares(self, sites):
        return {site: self.rows[site] / sum(self.rows[own] for own in sites) for site in sites}


@pytest.fixture
def seen(monkeypatch, tmp_path):
    return Seen(monkeypatch, tmp_path)


def own_model(folder, site):
    return saved_model.load(folder / "tuned" / f"{site}.npz", next(folder.glob("code/net*.py")))


@pytest.mark.parametrize("path", sorted(METHODS.glob("*.py")), ids=lambda path: path.stem)
def test_a_method_is_short_and_uses_public_names_only(path):
    nodes = list(ast.walk(ast.parse(text := path.read_text())))
    assert len(text.splitlines()) < 40
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules <= {"flsuite.plugins", "dataclasses", "torch"}
    assert not [n for n in nodes if isinstance(n, ast.Attribute) and n.attr.startswith("_")]


@pytest.mark.parametrize("rho", [0.0, 0.5])
def test_fednova(seen, rho):
    """Equation 4 of the paper, with the norm of a_i that its section 5 gives for momentum."""
    folder = seen.run("FedNova", model={"local_momentum": rho})[1]
    x = seen.start.astype(float)
    for sites in seen.fits.values():
        p, d, a = seen.shares(sites), {}, {}
        for site, (batches,) in sites.items():
            own, velocity, tau = x, 0, len(batches)
            for batch in batches:
                velocity = rho * velocity + seen.gradient(own, *batch)
                own = own - RATE * velocity
            a[site] = (tau - rho * (1 - rho**tau) / (1 - rho)) / (1 - rho)
            d[site] = (x - own) / (RATE * a[site])
        assert len(set(a.values())) > 1
        x = x - sum(p[i] * a[i] for i in p) * RATE * sum(p[i] * d[i] for i in p)
    np.testing.assert_allclose(parameters(folder)["weights"], x, atol=1e-5)


def test_fednova_is_the_same_under_masks(seen):
    assert_same_model(*(seen.run("FedNova", secagg=on)[1] for on in (False, True)), atol=1e-4)


def test_feddyn(seen, either_way):
    """Algorithm 1 of the paper, where two of the four sites take part in a round."""
    alpha, folder = 0.3, seen.run("FedDyn", params={"alpha": 0.3}, cohort=2)[1]
    theta, h, last = seen.start.astype(float), 0, defaultdict(float)
    for sites in seen.fits.values():
        trained = {}
        for k, (batches,) in sites.items():
            trained[k] = seen.descend(theta, batches, lambda w: alpha * (w - theta) - last[k])  # noqa: B023
            last[k] = last[k] - alpha * (trained[k] - theta)
        h = h - alpha / SITES * sum(own - theta for own in trained.values())
        theta = np.mean(list(trained.values()), axis=0) - h / alpha
    assert {len(sites) for sites in seen.fits.values()} == {2}
    np.testing.assert_allclose(parameters(folder)["weights"], theta, atol=1e-5)


def test_ditto(seen, either_way):
    """Algorithm 2 of the paper."""
    pull, folder = 0.7, seen.run("Ditto", params={"pull": 0.7})[1]
    w = seen.start.astype(float)
    v = dict.fromkeys(seen.rows, w)
    for sites in seen.fits.values():
        for k, (batches, _) in sites.items():
            v[k] = seen.descend(v[k], batches, lambda own: pull * (own - w))  # noqa: B023
        w = sum(p * seen.descend(w, sites[k][1]) for k, p in seen.shares(sites).items())
    np.testing.assert_allclose(parameters(folder)["weights"], w, atol=1e-5)
    for site, own in v.items():
        np.testing.assert_allclose(own_model(folder, site).parameters["weights"], own, atol=1e-5)


@pytest.mark.parametrize("secagg", [False, True])
def test_fedbn(seen, secagg):
    """Algorithm 1 of the paper: all layers but BatchNorm are averaged."""
    folder = seen.run("FedBN", "Normed", secagg=secagg)[1]
    vector_to_parameters(torch.tensor(seen.start).double(), seen.network.parameters())
    networks = {site: deepcopy(seen.network) for site in seen.rows}
    for sites in seen.fits.values():
        for site, (batches,) in sites.items():
            optimiser = torch.optim.SGD(networks[site].parameters(), RATE)
            for x, y in batches:
                optimiser.zero_grad()
                nn.functional.cross_entropy(networks[site](x.double()), y).backward()
                optimiser.step()
        for name in ("0.weight", "0.bias", "3.weight", "3.bias"):
            own = {site: network.get_parameter(name).data for site, network in networks.items()}
            mean = sum(p * own[site] for site, p in seen.shares(sites).items())
            for values in own.values():
                values.copy_(mean)
    for site, network in networks.items():
        model = own_model(folder, site)
        found = model.classifier.load(model.parameters).module.state_dict()
        for name, expected in network.state_dict().items():
            if expected.is_floating_point():
                np.testing.assert_allclose(found[name], expected, atol=1e-4, err_msg=name)
    with pytest.raises(InputError, match=r"lacks the layers that stayed.*tuned/SITE\.npz"):
        parameters(folder)
