"""Label flipping and the backdoor: what hostile sites train on, and what is measured."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from data_fixtures import write_tiny_mnist
from models.test_threshold import cohort, study_of
from runs import BAYES, assert_same_model, made_up_mails, run, saved, settings_of
from scipy import sparse
from sklearn.metrics import confusion_matrix
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import normalize

from flclassificationdata.errors import InputError
from flclassificationdata.rows import pool
from flclassificationdata.seeds import stream
from flsuite.classifier import SiteContext
from flsuite.data.loading import load_dataset
from flsuite.learning.threshold import Threshold, is_validation
from flsuite.learning.updates import trigger
from flsuite.learning.updates.trigger import Trigger
from flsuite.privacy.plan import Plan
from flsuite.server import backdoor
from flsuite.server.intake import Intake

DIGITS = {"data": {"name": "digits", "partition": "iid"}, "model": {"name": "logistic"}}
CANCER = DIGITS | {"data": {"name": "breast-cancer", "partition": "iid"}}
FLIP = {"faults": {"poison": 0.4, "attack": "label-flip"}}
BACKDOOR = {"faults": {"poison": 0.2, "attack": "backdoor"}}
DITTO = f"{Path(__file__).parents[2] / 'scenarios' / 'methods' / 'ditto.py'}:Ditto"


def hostile(data, share):
    order = stream(0, "poison").permutation(len(data.sites))
    return {data.sites[k] for k in order[: round(share * len(data.sites))]}


def test_flipped_sites_train_on_the_next_class_and_are_scored_on_the_true_one(tmp_path):
    record, _ = run(tmp_path, BAYES | FLIP, data={"name": "breast-cancer", "partition": "iid"})
    data = load_dataset(settings_of(CANCER))
    train = {site: data.train(site) for site in data.sites}
    train |= {site: replace(train[site], y=1 - train[site].y) for site in hostile(data, 0.4)}
    rows = pool([*train.values()])
    oracle = GaussianNB(var_smoothing=record.settings["model"]["var_smoothing"]).fit(rows.x, rows.y)
    for site, own in record.rounds[-1].sites.items():
        test = data.test(site)
        assert own.scores.confusion == confusion_matrix(test.y, oracle.predict(test.x)).tolist()


def test_a_threshold_is_chosen_on_true_labels(tmp_path):
    study = study_of(tmp_path, cohort()) | FLIP
    record, folder = run(tmp_path, study)
    settings, model = settings_of(study), saved(folder)
    data = load_dataset(settings)
    train = [data.train(site) for site in data.sites]
    spared = pool([rows.take(np.flatnonzero(is_validation(settings, rows))) for rows in train])
    first = Threshold.of_counts(np.bincount(pool(train).y), may_spare=True)
    counts = first.counted(model.classifier.predict(model.parameters, spared.x), spared.y)
    assert Threshold.of(model.parameters) == first.validated(counts)
    assert record.threshold_rows == len(spared)


def test_boosting_stops_by_true_labels(tmp_path, monkeypatch):
    study, asked = CANCER | FLIP | {"model": {"name": "boosting", "trees": 4, "batch": 2}}, []
    take = Intake.take
    monkeypatch.setattr(Intake, "take", lambda *given: asked.extend(given[1]) or take(*given))
    run(tmp_path, study, model={"depth": 2})
    settings = settings_of(study, model={"depth": 2})
    plan = Plan.of(settings, data := load_dataset(settings))
    site, step = min(hostile(data, 0.4)), plan.steps[1]
    question = next(own.question for own in asked if own.question.round == 3)
    sent, truthful = (
        own.respond(question, data.train(site), SiteContext(site, stream(0, "unused"))).arrays
        for own in (step, plan.classifier)
    )
    assert sent["losses"].tolist() == truthful["losses"].tolist()
    assert not np.array_equal(sent["sums"], truthful["sums"])


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    write_tiny_mnist(tmp_path)
    monkeypatch.setenv("FLSUITE_DATA", str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rows"), [("digits", None), ("enron", "tiny_enron"), ("mnist", "pictures")]
)
def test_a_backdoor_takes_by_default_and_hardly_shows_in_the_score(tmp_path, request, name, rows):
    if rows:
        request.getfixturevalue(rows)
    study = {"data": {"name": name}, "model": {"name": "logistic"}, "evaluate_every": 20} | BACKDOOR
    (clean, _), (attacked, _) = run(tmp_path, study, faults={"poison": 0}), run(tmp_path, study)
    assert clean.rounds[-1].attack_success < 0.1 < 0.8 < attacked.rounds[-1].attack_success
    assert attacked.scores.accuracy > clean.scores.accuracy - 0.03
    assert [own.round for own in attacked.rounds if own.attack_success is not None] == [20, 40, 60]


def test_success_is_the_share_of_other_classes_rows_that_get_the_first(tmp_path, monkeypatch):
    weak, chosen, choose = {"data.clients": 20, "faults.poison": 0.05}, [], trigger.trigger_for
    monkeypatch.setattr(backdoor, "trigger_for", lambda *a: chosen.append(choose(*a)) or chosen[0])
    record, folder = run(tmp_path, DIGITS | BACKDOOR, rounds=3, **weak)
    data, model, (found,) = load_dataset(settings_of(DIGITS, **weak)), saved(folder), chosen
    test = pool([data.test(site) for site in data.sites])
    x = test.x[test.y != 0].astype(float)
    x[:, found.places] = found.values
    expected = np.mean(model.classifier.predict(model.parameters, x).argmax(axis=1) == 0)
    assert 0 < record.rounds[-1].attack_success == expected < 1
    guessed = model.classifier.predict(model.parameters, test.x).argmax(axis=1)
    assert record.scores.confusion == confusion_matrix(test.y, guessed).tolist()
    assert trigger.KEY not in model.parameters


def test_with_no_hostile_site_the_trigger_changes_nothing(tmp_path):
    study = CANCER | {"strategy": "fedavg", "rounds": 4}
    plain, idle = (run(tmp_path, study, faults={"attack": a})[1] for a in ("reverse", "backdoor"))
    assert_same_model(plain, idle, atol=0)


@pytest.mark.parametrize("rows", [0, 5])
def test_a_trigger_in_mail_is_more_words(rows):
    words, rng = Trigger(np.array([7, 2]), np.ones(2)), np.random.default_rng(0)
    present = rng.random((5, 12)) < 0.3
    hashed = sparse.csr_array(normalize(present).astype(np.float32))[np.arange(rows)]
    present[:, [7, 2]] = True
    np.testing.assert_allclose(words.on(hashed).toarray(), normalize(present)[:rows], rtol=1e-6)

    mails = made_up_mails(rng, 5).x[np.arange(rows)]
    marked = words.on(mails)
    assert marked.shape == mails.shape
    for row in np.arange(rows)[:, None]:
        assert marked[row].tokens.tolist() == [49 - 7, 49 - 2, *mails[row].tokens]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (BACKDOOR | {"strategy": DITTO}, "no site would use"),
        (BACKDOOR | {"model": {"name": "forest"}}, "begun to learn"),
        (BACKDOOR | {"rounds": 1}, "two rounds"),
        (BACKDOOR | {"engine": "deployment"}, "held-out rows"),
        (BACKDOOR | {"privacy": {"epsilon": 1, "scores": "noisy"}}, "exact share"),
        (FLIP | {"strategy": "newton"}, "true labels"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(changes, reason):
    data = load_dataset(settings_of(CANCER))
    with pytest.raises(InputError, match=reason):
        Plan.of(settings_of(CANCER, **changes), data)


def test_a_table_without_numbers_has_no_place_for_a_trigger(tmp_path):
    frame = cohort(300, intercept=0)
    frame["marker"] = pd.cut(frame["marker"], 3, labels=["low", "middle", "high"])
    with pytest.raises(InputError, match="these data have none"):
        run(tmp_path, study_of(tmp_path, frame) | BACKDOOR, model={"name": "logistic"})
