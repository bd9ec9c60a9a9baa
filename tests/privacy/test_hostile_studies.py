"""A server that asks its questions through a study's keys."""

import re
import tomllib

import numpy as np
import pytest
from privacy.sites import (
    approve,
    patients,
    proposal_of,
    request,
    reviewed,
    site,
    study,
    write_table,
)
from runs import BAYES, settings_of

from flclassificationdata.errors import InputError
from flclassificationdata.prepared import shards
from flsuite.classifier import Question, Total
from flsuite.data.loading import load_dataset
from flsuite.deploy.site_file import TEMPLATE
from flsuite.report.wording.review import review_text
from flsuite.site.answering.node import Node
from flsuite.site.approval.clearance import UnapprovedError
from flsuite.site.approval.desk import standing_of
from flsuite.site.approval.policy import Policy

FOUR = {"sites": list("abcd")}
MAIL = {"remote": "mail", "columns": None}
QUERIES = {
    "filled cells": {"label": "hiv"},
    "a category left out": {"columns": ["id"], "categories": [f"id=p{n}" for n in range(1, 60)]},
    "a label left out": {"label": "id", "classes": [f"p{n}" for n in range(1, 60)]},
    "the only row": {"label": "id", "classes": ["p0", "nobody"]},
    "the only mail": {"label": "id", "classes": ["p0", "p1"], "text": "hiv"} | MAIL,
    "a word among numbers": {"columns": ["id"], "missing": [f"id=p{n}" for n in range(1, 60)]},
    "a large group": {"person": "hiv", "fraction": 0.5},
}


def heard(folder, rows, data):
    """All that first contact and one question give, but for the noisy values and the mark."""
    node = site(folder, rows, data=data)
    shapes = {name: (a.shape, a.dtype) for name, a in node.serve(request(node)).answer.items()}
    return node.greet().model_dump(exclude={"holding": {"digest"}}), shapes


@pytest.mark.slow
@pytest.mark.parametrize("query", QUERIES)
def test_a_proposal_tells_nothing_of_whether_a_person_is_there(tmp_path, query):
    def standing(rows):
        policy = Policy.of(write_table(tmp_path, rows))
        return standing_of(proposal_of(study(QUERIES[query]), {}), policy)

    assert (there := standing(patients())) == standing(patients()[1:])
    assert there.marks is None


def assert_waits_unread(folder, agreed, other):
    policy = Policy.of(write_table(folder, patients()))
    approve(agreed, policy)
    assert Node(agreed, 0, 1, policy, folder).sites == ["a"]
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("flsuite.site.approval.clearance.examine")
        with pytest.raises(UnapprovedError):
            Node(other, 0, 1, policy, folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        *QUERIES.values(),
        {"classes": ["1", "0"]},
        {"encoding": "ascii"},
        {"header": ["id", "sick", "hiv", "age"]},
        {"fill": ["age=1"]},
        {"test_fraction": 0.9},
        {"fraction": 0.5},
    ],
)
def test_a_study_that_reads_the_file_in_another_way_waits_unread(tmp_path, change):
    assert_waits_unread(tmp_path, study(), study(change))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agreed", "change"),
    [
        ({}, {"secagg": False}),
        ({}, {"secagg": True}),
        ({}, {"mode": "local", "site": "a"}),
        ({}, {"quorum": 3}),
        ({}, {"data": {"sites": list("abc")}}),
        ({}, {"privacy.epsilon": None}),
        ({}, {"privacy.delta": 0.5}),
        ({}, {"privacy.repeatable": True}),
        ({}, {"privacy.noise": "shared"}),
        ({"privacy.noise": "shared"}, {"privacy.colluders": 0}),
    ],
)
def test_a_study_with_less_protection_than_was_approved_waits_unread(tmp_path, agreed, change):
    agreed = {"data": FOUR} | agreed
    assert_waits_unread(tmp_path, study(**agreed), study(**agreed | change))


def test_every_line_that_deploy_init_suggests_is_accepted():
    text = TEMPLATE.format(head="", site='site = "a"\n')
    node = tomllib.loads(re.sub(r"(?m)^# (?=\S+ = |\[node)", "", text))["node"]
    policy = Policy.of(node)
    assert (policy.max_epsilon, policy.lifetime_epsilon) == (1, 8)
    assert (list(policy.columns), list(policy.code)) == (["sex", "weight"], ["net.py"])


@pytest.mark.parametrize(
    ("section", "keys", "obstacle"),
    [
        ("data", {"holdout": "stratified"}, "one row moves others"),
        ("data", {"person": "id", "split": "grouped"}, "one person could move others"),
        ("privacy", {"scores": "exact"}, "covers all that a site sends"),
        ("privacy", {"updates": "local"}, "exact row count"),
        ("faults", {"poison": 0.25}, "out of the sum"),
    ],
)
def test_what_a_server_has_not_resolved_honestly_cannot_be_approved(
    tmp_path, section, keys, obstacle
):
    honest = study(FOUR, **{"model.name": "logistic"})
    forged = honest.model_copy(update={section: getattr(honest, section).model_copy(update=keys)})
    (found,) = reviewed(forged, Policy.of(write_table(tmp_path, patients()))).obstacles
    assert obstacle in found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "you need trust nobody"),
        ({"privacy.noise": "shared"}, "at most 1 of the other sites"),
        ({"privacy.noise": "shared", "privacy.colluders": 0}, "must trust every other site"),
        ({"secagg": True}, "unless it breaks the protocol"),
        ({"secagg": False}, "sees this site's own answers"),
        ({"quorum": 3}, "over at least 3 sites"),
        ({"privacy.repeatable": True}, "trusts the server to follow the protocol"),
    ],
)
def test_a_steward_is_told_whom_the_site_would_trust(tmp_path, changes, words):
    policy = Policy.of(write_table(tmp_path, patients()))
    text = review_text(reviewed(study(FOUR, **changes), policy), policy, tmp_path)
    assert words in " ".join(text.split())


def random_keys(rng):
    """Of a study that the file of `patients` can fit."""
    choices = [
        {"columns": ["age", "hiv"], "categories": ["hiv=1", "hiv=0"]},
        {"missing": ["age=79"]},
        {"person": "id"},
        {"fraction": 0.01, "validation": True},
        {"text": "id"} | MAIL | {"categories": None, "missing": None, "person": None},
    ]
    return {key: value for own in choices if rng.random() < 0.3 for key, value in own.items()}


@pytest.mark.slow
def test_no_approved_study_tells_two_neighbouring_files_apart(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        keys, rows = random_keys(rng), patients(rng.choice([12, 40]))
        there = heard(tmp_path / f"with-{number}", rows, keys)
        assert there == heard(tmp_path / f"without-{number}", rows[1:], keys), keys


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("logistic", {}),
        ("forest", {}),
        ("logistic", {"text": "age", "features": "tfidf", "buckets": 16} | MAIL),
    ],
)
def test_a_site_with_no_row_answers_every_question_with_noise(tmp_path, model, data):
    none = {"fraction": 1e-9, "test_fraction": 1e-9}
    node = site(tmp_path, patients(), data=data | none, **{"model.name": model})
    assert len(node.dataset.train("a")) == len(node.dataset.test("a")) == 0
    state = node.plan.classifier.start(np.random.default_rng(0))
    for number, step in list(node.plan.steps.items())[:4]:
        question = step.question(state, number)
        answer = node.serve(request(node, question)).answer
        assert all(array.all() for array in answer.values())
        state = step.update(state, question, Total.of(answer, step.layout(question), 1))
    final = Question(node.plan.classifier.rounds + 1, state.model)
    assert node.serve(request(node, final)).answer["counts"].all()


def test_a_site_checks_a_study_that_comes_resolved_for_updates_that_no_noise_covers(tmp_path):
    privacy = {"mechanism": "update", "epsilon": 1.0}
    settings = settings_of(BAYES | {"model": {"name": "logistic"}}, privacy=privacy)
    shards.write_for_site(tmp_path, load_dataset(settings), "site-1")
    policy = Policy.of({"site": "site-1", "path": str(tmp_path)})
    with pytest.raises(InputError, match="control variate"):
        Node(settings.model_copy(update={"strategy": "scaffold"}), 0, 1, policy, tmp_path)
