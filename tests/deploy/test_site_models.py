"""What a real site keeps after a run, and that none of it reaches the server."""

import json

import numpy as np
import pytest
from privacy.sites import patients, request, site
from record_fixtures import outcome
from runs import parameters
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from flclassificationdata.seeds import stream
from flsuite.classifier import Question, Total
from flsuite.deploy.alone import catch_up
from flsuite.protocol.checks import add_up
from flsuite.protocol.messages import StepName
from flsuite.site.ledger.logbook import Logbook
from flsuite.site.received.gain import gain_of


def noisy_patients(count=300):
    rng = np.random.default_rng(1)
    ages = rng.integers(20, 90, count)
    return [f"p{n},{age},,{int(age + rng.normal(0, 15) > 55)}" for n, age in enumerate(ages)]


def finish_a_run(node):
    """Gives the final model. The log is kept as the site's app keeps it."""
    state = node.plan.classifier.start(stream(0, "start"))
    for number, step in node.plan.steps.items():
        question = step.question(state, number)
        answer, layout = node.serve(request(node, question)).answer, step.layout(question)
        state = step.update(state, question, Total.of(add_up([answer], layout), layout, 1))
    last = request(node, Question(node.plan.classifier.rounds + 1, state.model), StepName.HAND_OUT)
    Logbook(node.policy.state).enter("", "", node.account.run(last.edition), "training", "", 0)
    assert node.serve(last).tally is None
    return state.model


def record_of(node):
    return json.loads((node.policy.state / "scores.json").read_text())


@pytest.mark.slow
def test_a_site_that_sends_only_noise_learns_its_exact_scores_for_nothing(tmp_path):
    node = site(tmp_path, noisy_patients())
    model = finish_a_run(node)
    np.testing.assert_equal(parameters(node.policy.state), model)
    assert record_of(node)["alone"] is None
    ledger = (node.policy.state / "ledger.sqlite").read_bytes()

    (record,) = catch_up(node.policy.state)
    train, test = node.dataset.train("a"), node.dataset.test("a")
    oracle = GaussianNB().fit(train.x[:, :1], train.y).predict_proba(test.x[:, :1])[:, 1]
    assert record.alone.auc == pytest.approx(roc_auc_score(test.y, oracle), abs=0.005)
    assert record.comparison.gain == pytest.approx(record.joined.auc - record.alone.auc)
    assert record_of(node)["comparison"]["verdict"] == record.comparison.verdict
    assert (node.policy.state / "ledger.sqlite").read_bytes() == ledger
    assert not catch_up(node.policy.state)


def test_a_site_that_cannot_keep_the_model_tells_only_its_own_log(tmp_path, caplog):
    node = site(tmp_path, patients())
    (node.policy.state / "models").write_text("in the way")
    finish_a_run(node)
    assert "could not keep the run's model" in caplog.text
    assert not (node.policy.state / "model.npz").exists()


def test_rows_that_have_changed_give_no_verdict(tmp_path):
    node = site(tmp_path, patients())
    finish_a_run(node)
    site(tmp_path, patients(70))
    (record,) = catch_up(node.policy.state)
    assert "data has changed" in record.text()
    assert record.comparison is None


@pytest.mark.slow
@pytest.mark.parametrize(("skills", "verdict"), [((2, 0), "gains"), ((0, 2), "loses")])
def test_a_clear_difference_has_its_verdict_and_few_rows_have_none(skills, verdict):
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    logits = [skill * labels + rng.normal(size=200) for skill in skills]
    both = [-np.logaddexp(0, np.c_[each, -each]) for each in logits]
    gain = gain_of(outcome(2), *both, labels, None, "auc")
    assert gain.verdict == verdict
    truth = roc_auc_score(labels, logits[0]) - roc_auc_score(labels, logits[1])
    assert gain.gain == pytest.approx(truth, abs=0.005)
    assert (
        gain_of(outcome(2), both[0][:4], both[1][:4], labels[:4], None, "auc").verdict
        == "cannot tell"
    )


@pytest.mark.slow
@pytest.mark.parametrize(("mended", "verdict"), [(9, "cannot tell"), (11, "gains")])
def test_a_gain_shown_as_zero_has_no_verdict(mended, verdict):
    labels = np.arange(20_000) % 2
    joined = np.log(np.where(np.eye(2)[labels], 0.9, 0.1))
    alone = joined.copy()
    alone[:mended] = joined[:mended, ::-1]
    gain = gain_of(outcome(2), joined, alone, labels, None, "accuracy")
    assert gain.low > 0
    assert gain.verdict == verdict
