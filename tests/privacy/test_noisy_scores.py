from dataclasses import replace

import numpy as np
import pytest
import tomli_w
from federation import write_mail
from privacy.sites import AGREED, patients, request, site, study, write_table
from real_sites import TABLE, Sites
from runs import BAYES, settings_of
from scipy.special import expit
from sklearn.metrics import confusion_matrix, f1_score, roc_auc_score

import flsuite
from flclassificationdata.errors import InputError, RefusalError, RunError
from flsuite.classifier import Question, SiteContext
from flsuite.outcomes.noisy_counts import (
    EDGES,
    estimated_curves,
    estimated_scores,
    intervals,
    whole_counts,
)
from flsuite.protocol.messages import StepName
from flsuite.store.records import RunRecord

MODEL = {
    "prior": np.full(2, 0.5),
    "mean": np.array([[40.0, 0], [70, 0]]),
    "variance": np.full((2, 2), 100.0),
}


def score(node, model=MODEL, number=2):
    return node.serve(request(node, Question(number, model)))


def test_a_real_site_scores_one_model_once_and_tells_nothing_else(tmp_path):
    node, unmarked = site(tmp_path, patients()), {"holding": {"digest"}}
    other = site(tmp_path / "other", patients(17))
    assert node.greet().model_dump(exclude=unmarked) == other.greet().model_dump(exclude=unmarked)
    reply = score(node)
    assert reply.tally is None
    np.testing.assert_equal(score(node).answer, reply.answer)
    with pytest.raises(RefusalError, match="round 2 is spent"):
        score(node, MODEL | {"prior": np.array([0.1, 0.9])})
    with pytest.raises(RefusalError, match=r"no step .* in round 3"):
        score(node, number=3)
    for number, step in [(1, StepName.TRAINING), (2, StepName.SCORING)]:
        with pytest.raises(RefusalError, match=r"no step 'progress'|may ride"):
            node.serve(request(node, Question(number, MODEL), step, StepName.PROGRESS))


def test_a_sites_mark_confirms_no_guess_at_its_rows(tmp_path):
    node, copy = (site(tmp_path / name, patients()) for name in ("site", "copy"))
    assert node.greet().holding.digest == node.account.mark
    for guess in (copy.account.mark, node.dataset.digest, node.dataset.rows_digest):
        with pytest.raises(RunError, match="has changed"):
            node.serve(replace(request(node), digest=guess))


def test_the_noise_is_that_of_the_runs_epsilon(tmp_path):
    node = site(tmp_path, patients())
    rows, step = node.dataset.test("a"), node.plan.steps[2]
    question, context = Question(2, MODEL), SiteContext("a", np.random.default_rng(0))
    exact = step.without_noise().respond(question, rows, context).arrays["counts"]
    draws = [step.respond(question, rows, context).arrays["counts"] for _ in range(300)]
    assert exact.sum() == len(rows)
    assert np.std(draws - exact) == pytest.approx(3.7306, rel=0.06)  # Balle and Wang's, for 1, 1e-5


def test_a_person_counts_once(tmp_path):
    rows = [f"p{n // 5},{n},,{n % 2}" for n in range(200)]
    node = site(tmp_path, rows, {}, {"person": "id"}, **{"privacy.epsilon": 1e4})
    assert round(float(score(node).answer["counts"].sum())) == len(node.dataset.test("a")) / 5 > 0


@pytest.mark.parametrize(
    "changes",
    [
        {"privacy.mechanism": "diffprivlib"},
        {"model.name": "logistic", "privacy.steps": 2},
        {"model.name": "logistic", "privacy.updates": "local"},
    ],
)
def test_what_would_tell_an_exact_count_is_refused(changes):
    with pytest.raises(InputError, match='"noisy" cannot go with'):
        settings_of(BAYES, privacy={"epsilon": 1.0, "scores": "noisy"}, **changes)
    with pytest.raises(InputError, match="real sites"):
        study(**changes)


def test_without_noise_the_estimates_are_scikit_learns_on_the_bins():
    rng = np.random.default_rng(0)
    chances = rng.random(500)
    labels, bins = (rng.random(500) < chances).astype(int), np.digitize(chances, EDGES) - 1
    counts = np.zeros((2, 8))
    np.add.at(counts, (labels, bins), 1)
    found = estimated_scores(counts)
    assert found.confusion == confusion_matrix(labels, chances > 0.5).tolist()
    assert found.f1 == pytest.approx(f1_score(labels, chances > 0.5, average="weighted"))
    assert found.auc == pytest.approx(roc_auc_score(labels, bins))
    for positive in (0, 1):
        false, true = np.array(estimated_curves(counts, positive).roc).T
        assert np.trapezoid(true / true[-1], false / false[-1]) == pytest.approx(found.auc)


@pytest.mark.parametrize("shape", [(2, 8), (5, 5)])
def test_any_noise_gives_whole_counts_that_invent_no_rows(shape):
    for seed in range(50):
        noisy = np.random.default_rng(seed).normal(seed - 10, 20, shape)
        counts, groups = whole_counts(noisy), 4 if shape == (2, 8) else 5
        assert counts.min() >= 0 < counts.sum()
        sums = np.maximum(noisy.reshape(groups, -1).sum(axis=1), 0)
        np.testing.assert_allclose(counts.reshape(groups, -1).sum(axis=1), sums, atol=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "noise", "sureness"), [(60, 0.6, 1), (190, 4.5, 1), (2000, 4.5, 1), (2000, 4.5, 0.3)]
)
def test_the_interval_holds_the_auc_on_new_rows(monkeypatch, rows, noise, sureness):
    """An unsure model ranks as well as a sure one, but fills only a few bins."""
    monkeypatch.setattr("flsuite.outcomes.noisy_counts._RESAMPLES", 30)
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 100_000)
    chances = expit(sureness * 1.7 * rng.normal(1.7 * (labels - 0.5)))
    truth, bins, bounds = roc_auc_score(labels, chances), np.digitize(chances, EDGES[1:-1]), []
    for _ in range(100):
        some, counts = rng.integers(0, len(labels), rows), rng.normal(0, noise, (2, 8))
        np.add.at(counts, (labels[some], bins[some]), 1)
        bounds.append(intervals(counts, noise)["auc"])
    low, high = np.transpose(bounds)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert np.median(high - low) < 0.3  # it is not so wide that it says nothing


@pytest.mark.slow
def test_real_sites_get_through_a_run_and_tell_no_count(tmp_path):
    record, _ = Sites(tmp_path).run(**{"privacy.epsilon": 8.0})
    assert [(told.withheld, told.digest) for told in record.data.sites] == [(True, None)] * 3
    assert record.totals.rows_train == pytest.approx(480, rel=0.25)
    low, high = record.intervals["auc"]
    assert 0.7 < low < record.scores.auc <= high
    assert record.privacy.excludes == ["other runs on the same rows"]


@pytest.mark.slow
@pytest.mark.parametrize("features", ["hashed", "tfidf"])
def test_with_hashed_words_only_other_runs_are_not_covered(tmp_path, features):
    write_mail(tmp_path / "mail", 0)
    sites = Sites(tmp_path, ["a"])
    sites.hold("a", tmp_path / "mail")
    data = {"remote": "mail", "sites": ["a"], "classes": ["ham", "spam"], "features": features}
    keys = TABLE | {"data": data | {"buckets": 64}, "model.name": "logistic", "rounds": 2}
    record, _ = sites.run(keys, privacy={"epsilon": 1.0})
    assert record.privacy.excludes == ["other runs on the same rows"]


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_an_experiment_comes_out_whole_and_marked(tmp_path, classes):
    rows = [f"{row[:-1]}{int(row.split(',')[1]) * classes // 90}" for row in patients(1500)]
    data = {"path": write_table(tmp_path, rows)["path"], "clients": 3} | AGREED
    keys = {"data": data | {"classes": list("012"[:classes])}, "secagg": [False, True]}
    keys |= {"model": {"name": "logistic"}, "rounds": 2}
    keys["privacy"] = {"epsilon": 2.0, "scores": "noisy"}
    (tmp_path / "study.toml").write_text(tomli_w.dumps(keys))
    for row in flsuite.run(tmp_path / "study.toml", tmp_path / "out"):
        assert row["status"] == "complete"
        assert (row["train_cpu_s"], row["loss"]) == (None, None)
        assert (row["auc"] is None) == (classes > 2)
        record = RunRecord.load(tmp_path / "out" / "runs" / row["run"])
        assert any("scores are noisy" in note for note in record.data.notes)
        assert ("auc" in record.intervals) == (classes == 2)
        assert [entry.scores is None for entry in record.rounds] == [True, False]
        assert not any(own.train_cpu_s for entry in record.rounds for own in entry.sites.values())
    assert "scores are noisy" in (tmp_path / "out" / "report.html").read_text("utf-8")
