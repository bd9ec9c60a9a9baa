"""The table of rules, and defaults that do not depend on whether a key is written."""

import itertools
import random
from pathlib import Path

import pytest
from promises.stored import DATA
from runs import BAYES, TORCH, run, settings_of

from flclassificationdata.errors import InputError
from flclassificationdata.prepared import shards
from flsuite.classifier import family, registered
from flsuite.data.loading import load_dataset
from flsuite.experiments import study
from flsuite.experiments.planning import plan_study
from flsuite.flower import config
from flsuite.plugins import GradientSettings, Trait
from flsuite.resolve import flatten, parse, resolve, rules
from flsuite.settings import RuleError
from flsuite.site.answering.node import Node
from flsuite.site.approval.policy import Policy

BASE = {"model.name": "logistic", "data.name": "breast-cancer"}
PRIVATE = {"privacy.epsilon": 1.0}
REAL = {"engine": "deployment", "superlink.address": "server:8000", "superlink.ca": "ca.crt"}
REAL |= {"data.name": None, "data.remote": "table", "data.sites": list("abcde")}
REAL |= {"data.label": "ill", "data.classes": ["no", "yes"], "data.columns": ["age"]}
CHOICES = {
    "Real sites": REAL,
    "SecAgg+": {"secagg": True},
    "Pairwise masks": {"secagg": "pairwise"},
    "An epsilon": PRIVATE,
    "Shared noise": PRIVATE | {"privacy.noise": "shared"},
    "Noisy scores": PRIVATE | {"privacy.scores": "noisy"},
    "Local steps of DP-SGD": PRIVATE | {"privacy.updates": "local"},
    "Client-level privacy": PRIVATE | {"privacy.unit": "client"},
    "`cohort`": {"cohort": 3},
    "`audit`": {"audit": True},
    "`faults.poison`": {"faults.poison": 0.2},
    "`compress.bits`": {"compress.bits": 8},
    "`personalise`": {"personalise": True},
    "`start_from`": {"start_from": "model.npz"},
    "`final_fit`": {"final_fit": True},
    "`leave_site_out`": {"leave_site_out": True},
    "Strategy `median`": {"strategy": "median"},
    "Strategy `scaffold`": {"strategy": "scaffold"},
    "Strategy `newton`": {"strategy": "newton"},
    "Model `forest`": {"model.name": "forest"},
}


def test_a_site_resolves_each_pair_that_goes_together_to_the_same():
    together = 0
    for one, other in itertools.combinations(CHOICES.values(), 2):
        try:
            found = resolved(BASE | one | other)
        except InputError:
            continue
        assert resolved(found) == found
        together += 1
    assert together > 100


OWN_MAIL, OWN_TABLE = {"data.path": str(DATA / "mail")}, {"data.path": str(DATA / "patients.csv")}
DATA_OF = {
    "table": [{"data.name": "breast-cancer"}, OWN_TABLE, REAL],
    "mail": [{"data.name": "enron"}, OWN_MAIL, OWN_MAIL | {"data.features": "subwords"}],
    "image": [{"data.name": "mnist"}],
    "parties": [{"data.name": "credit"}],
}
VARIANTS = [
    {},
    {"mode": "local"},
    PRIVATE,
    CHOICES["Shared noise"],
    CHOICES["Local steps of DP-SGD"],
]


def resolved(keys):
    return flatten(resolve(parse(keys)).model_dump())


def studies_of(name):
    model = flatten({"model": TORCH}) if name == "torch" else {"model.name": name}
    if name == "analyses":
        model["model.analyses"] = [{"name": "a", "model": "describe", "formula": "~ age | label"}]
    data = [own for kind in family(name).reads for own in DATA_OF[kind]]
    if name == "linear":
        number = {"data.classes": None, "data.outcome": "number", "data.ranges": ["ill=0..9"]}
        survival = {"data.classes": None, "data.outcome": "survival", "data.duration": "days"}
        data = [CHOICES["Real sites"] | own for own in (number, survival)]
    for own, variant in itertools.product(data, VARIANTS):
        try:
            yield model | own | variant, resolved(model | own | variant)
        except InputError:
            continue


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n, p in registered().items() if p.dist.name == "flsuite"])
def test_writing_out_a_default_changes_nothing(name):
    """Each key is written out with four random halves of the others."""
    draws, studies = random.Random(0), list(studies_of(name))
    assert len(studies) >= 2
    for keys, found in studies:
        for _ in range(4):
            half = {key for key in found if draws.random() < 0.5}
            for written in (half, found.keys() - half):
                written = {key: found[key] for key in written if found[key] is not None}
                assert resolved(keys | written) == found, keys


@pytest.mark.parametrize("data", ["enron", "breast-cancer"])
@pytest.mark.parametrize(
    "given", [{"clip": 1.0}, {"sampling_rate": 0.1}, {"learning_rate": 1.0}, {"steps": 1}]
)
def test_a_key_of_dp_sgd_changes_only_itself(data, given):
    keys, given = BASE | PRIVATE | {"data.name": data}, flatten({"privacy": given})
    assert resolved(keys | given) == resolved(keys) | given


def test_a_classifiers_rows_are_added_to_those_of_its_base():
    class Own(GradientSettings):
        rules = (
            Trait("this model", lambda s: True).excludes(Trait("7", lambda s: s.seed == 7), "x"),
        )

    settings = settings_of(BASE | {"strategy": "fedavg"}).changed(model=Own(name="logistic"))
    rules.check(settings, "abc")
    with pytest.raises(RuleError, match=r"^this model cannot go with 7: x$"):
        rules.check(settings.changed(seed=7), "abc")
    with pytest.raises(RuleError, match="outvote"):
        rules.check(settings.changed(strategy="median"), "ab")


@pytest.mark.parametrize(
    ("forged", "reason"),
    [({"secagg": False}, "never leave a site"), ({"quorum": 9}, "could reach it")],
)
def test_a_site_evaluates_the_table_on_settings_that_come_resolved(tmp_path, forged, reason):
    settings = settings_of(BAYES | CHOICES["Shared noise"])
    shards.write_for_site(tmp_path, load_dataset(settings), "site-1")
    policy = Policy.of({"site": "site-1", "path": str(tmp_path)})
    with pytest.raises(RuleError, match=reason):
        Node(settings.changed(**forged), 0, 1, policy, tmp_path)


def test_baselines_inherit_secagg_and_do_without_it():
    notes, arms = [], [{"name": "central", "mode": "central"}, {"name": "joined"}]
    plan = plan_study(BAYES | {"secagg": True, "arms": arms}, {}, notes.append)
    assert ([run.settings.secagg for run in plan], notes) == ([False, True], [])
    plan_study(BAYES | {"secagg": True, "mode": "central"}, {}, notes.append)
    assert "secagg has no effect" in notes[0]
    with pytest.raises(RuleError, match="adds up several sites"):
        settings_of(BASE | REAL | {"secagg": True, "mode": "local"})


def test_an_arm_is_resolved_once_for_all_of_its_runs_and_apps(tmp_path, monkeypatch):
    calls = []
    for module in (study, config):
        monkeypatch.setattr(module, "resolve", lambda own: calls.append(own) or resolve(own))
    plan = study.expand(BAYES | {"mode": "local", "seeds": [0, 1, 2]}, {}, Path())
    assert len({(run.settings.seed, run.settings.site) for run in plan}) == 15
    assert run(tmp_path, BAYES, secagg=True)[0].status == "complete"
    assert len(calls) == 1
