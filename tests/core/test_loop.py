import numpy as np
import pytest
from runs import BAYES, LSTM, run, settings_of
from scipy.special import log_softmax
from sklearn.metrics import accuracy_score

from fl_naivebayes.model import Gaussian
from flclassificationdata.errors import RunError
from flclassificationdata.rows import pool
from flsuite.classifier import Answer, Classifier, Family, Part, Question, State
from flsuite.data.loading import load_dataset
from flsuite.site.own_data import experiment_rows
from flsuite.store import saved_model
from flsuite.store.records import RunRecord


class Tree(Classifier):
    """A tree grown a level a round from class histograms: answers whose shape changes."""

    def start(self, rng):
        return State({"features": np.zeros(0, int), "counts": np.ones((1, 10))})

    def question(self, state, number):
        return Question(number, state.model | {"next": np.array([(21 * number) % 64])})

    def layout(self, question):
        return {"counts": Part((2**question.round, 10))}

    def leaves(self, features, x):
        return (x[:, features] > 4) @ (1 << np.arange(len(features)))

    def answer(self, question, rows, rng):
        counts = np.zeros((2**question.round, 10))
        features = np.r_[question.arrays["features"], question.arrays["next"]]
        np.add.at(counts, (self.leaves(features, rows.x), rows.y), 1)
        return Answer({"counts": counts})

    def update(self, state, question, total):
        return State(
            total.arrays | {"features": np.r_[state.model["features"], question.arrays["next"]]}
        )

    def predict(self, model, x):
        return log_softmax(np.log(model["counts"] + 0.1), axis=1)[self.leaves(model["features"], x)]


def test_each_rounds_scores_belong_to_that_rounds_model(tmp_path, monkeypatch):
    monkeypatch.setattr(
        Family, "method", lambda _, settings, schema, *sites: Tree(settings, schema)
    )
    long, _ = run(tmp_path, BAYES, rounds=4)
    dataset = load_dataset(settings_of(BAYES))
    test = pool([dataset.test(name) for name in dataset.sites])
    for depth in (1, 2, 4):
        model = saved_model.load(run(tmp_path, BAYES, rounds=depth, mode="central")[1])
        guess = model.classifier.predict(model.parameters, test.x).argmax(axis=1)
        assert long.rounds[depth - 1].scores.accuracy == accuracy_score(test.y, guess)
    assert long.scores.accuracy > long.rounds[0].scores.accuracy


@pytest.mark.slow
def test_figures_are_taken_by_round_and_site_and_add_up(tmp_path, tiny_enron):
    record, folder = run(tmp_path, LSTM, data={"sites": ["beck", "lokay"]})
    for entry in record.rounds:
        training = {name: s.train_cpu_s for name, s in entry.sites.items() if s.train_cpu_s}
        assert training.keys() == {"beck", "lokay"}
        assert entry.cpu_slowest_s == max(training.values()) + entry.aggregate_cpu_s
        assert entry.cpu_sum_s == pytest.approx(sum(training.values()) + entry.aggregate_cpu_s)
        assert sum(s.scores.rows for s in entry.sites.values()) == record.totals.rows_test
        by_site = [s.scores.f1 for s in entry.sites.values()]
        assert entry.site_mean["f1"] == pytest.approx(np.mean(by_site))
        assert all(s.eval_cpu_s > 0 and s.peak_rss_mb is None for s in entry.sites.values())
    assert record.totals.model_bytes == 4 * 15_426
    assert record.totals.model_file_bytes == (folder / "model.npz").stat().st_size
    assert {"train_cpu_s", "peak_rss_mb", "bytes"} <= record.methods.keys()


def test_a_one_shot_model_counts_its_download_and_central_training_has_no_traffic(tmp_path):
    totals = run(tmp_path, BAYES)[0].totals
    assert totals.bytes_received > totals.model_bytes
    central = run(tmp_path, BAYES, mode="central")[0].totals
    assert central.bytes_sent is None
    assert central.rows_train == totals.rows_train


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda arrays: arrays | {"counts": arrays["counts"] * np.nan}, "counts with NaN"),
        (lambda arrays: arrays | {"counts": np.ones(1)}, r"counts in shape \(1,\)"),
        (lambda arrays: {"sums": arrays["sums"]}, "was asked"),
        (lambda arrays: 1 / 0, "ZeroDivisionError; the site's log"),
    ],
)
def test_a_bad_answer_fails_the_run_and_names_the_site(tmp_path, monkeypatch, spoil, message):
    honest = Gaussian.answer
    monkeypatch.setattr(Gaussian, "answer", lambda *given: Answer(spoil(honest(*given).arrays)))
    with pytest.raises(RunError, match=rf"site-\d: .*{message}"):
        run(tmp_path, BAYES)
    (folder,) = tmp_path.glob("*/runs/*")
    assert RunRecord.load(folder).status == "failed"
    assert not (folder / "model.npz").exists()


def test_a_site_with_other_code_is_refused_at_first_contact(tmp_path, monkeypatch):
    monkeypatch.setattr("flsuite.protocol.messages.code_version", lambda _: "0.0.1+abc")
    with pytest.raises(RunError, match=r"runs the classifier as 0\.0\.1\+abc"):
        run(tmp_path, BAYES)


def test_the_sites_of_an_experiment_open_the_data_once_between_them(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(
        "flsuite.site.answering.node.experiment_rows",
        lambda *given: opened.append(given) or experiment_rows(*given),
    )
    assert len(run(tmp_path, BAYES)[0].data.sites) == 5
    assert len(opened) == 1
