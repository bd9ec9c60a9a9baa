import os

import numpy as np
import pytest
import torch
from flwr.app import ArrayRecord, Message, Metadata, RecordDict
from flwr.clientapp.mod import LocalDpMod
from flwr.supercore.task_identity import TaskIdentity
from hypothesis import given
from hypothesis import strategies as st
from opacus import GradSampleModule
from opacus.layers import DPLSTM
from runs import BAYES, LSTM, made_up_mails, plan_of, slow_logits
from scipy import sparse, stats

from flclassificationdata.errors import RefusalError
from flclassificationdata.features.encoders import HashedWords
from flclassificationdata.features.tokens import Texts
from flclassificationdata.rows import Rows, Schema, Sequences
from flsuite.classifier import Answer, Question, State, Total
from flsuite.learning.networks import NetworkClassifier
from flsuite.learning.ranges import RangeSurvey
from flsuite.learning.standardise import ClippedMoments
from flsuite.privacy.entropy import Entropy
from flsuite.settings import PrivacySettings

MAIL = Schema(("ham", "spam"), "sequences", 20)
HASHED = Schema(("ham", "spam"), "sparse", 4096, norm=1.0)
# Tests of statistics use repeatable noise, which takes the same path but for the source of bytes.
PRIVATE = {"epsilon": 1.0, "repeatable": True}
RNG = np.random.default_rng


def assert_no_row_moves_it_further(step, question, rows):
    whole = step.answer(question, rows, None).arrays
    for row in range(len(rows)):
        rest = step.answer(question, rows.take(np.delete(np.arange(len(rows)), row)), None).arrays
        for name, part in step.layout(question).items():
            assert np.linalg.norm(whole[name] - rest[name]) <= part.sensitivity * (1 + 1e-12)
            assert (np.abs(whole[name]) <= part.per_row * len(rows)).all()


@given(st.lists(st.lists(st.text("abc", min_size=1, max_size=4), max_size=60), min_size=1))
def test_no_mail_moves_word_sums_past_their_bound(mails):
    encoder = HashedWords(None, 16)
    step = plan_of(BAYES, encoder.schema(("a", "b")), privacy=PRIVATE).steps[1].inner
    rows = Rows(encoder.features(Texts.of(mails)), np.arange(len(mails)) % 2)
    assert_no_row_moves_it_further(step, Question(1, {}), rows)


@given(st.lists(st.tuples(*[st.floats(width=32, allow_nan=False)] * 3), min_size=1, max_size=8))
def test_no_row_however_wild_moves_a_survey_or_gaussian_sums_past_their_bound(values):
    rows = Rows(np.array(values, np.float32), np.arange(len(values)) % 2)
    question = Question(1, {"low": np.array([-4.0, 0, 8]), "high": np.array([2.0, 1, 64])})
    schema = Schema(("a", "b"), "dense", 3)
    steps = [step.inner for step in plan_of(BAYES, schema, privacy=PRIVATE).steps.values()]
    for step in [*steps, ClippedMoments(schema)]:
        assert_no_row_moves_it_further(step, question, rows)


@pytest.mark.slow
@given(st.integers(0, 2**32), st.sampled_from([0.01, 1.0]), st.sampled_from([1, 30]))
def test_no_mail_moves_the_gradient_sum_past_the_clip(seed, clip, scale):
    lstm, rng = plan_of(LSTM, MAIL).classifier, RNG(seed)
    rows, weights = made_up_mails(rng, 20), scale**0.5 * lstm.initial_weights(rng)
    rest = rows.take(np.delete(np.arange(20), rng.integers(20)))
    moved = lstm.clipped_sum(weights, rows, clip) - lstm.clipped_sum(weights, rest, clip)
    assert np.linalg.norm(moved) <= clip * (1 + 1e-4)  # other rows' rounding varies with the batch


def test_a_mail_whose_gradient_overflows_moves_the_sum_no_further():
    lstm, rng = plan_of(LSTM, MAIL, device="cpu").classifier, RNG(0)
    vectors = rng.normal(size=(50, 20)).astype(np.float32)
    rows = Rows(Sequences(rng.integers(0, 50, 4000), np.arange(9) * 500, vectors), np.arange(8) % 2)
    weights = rng.normal(0, 4, 15_426).astype(np.float32)
    inputs = lstm.tensors(rows.x, np.arange(8))
    assert (
        not lstm.row_gradients(lstm.restore(weights), inputs, torch.tensor(rows.y)).isfinite().all()
    )
    for way in (type(lstm), NetworkClassifier):
        assert np.linalg.norm(way.clipped_sum(lstm, weights, rows, 1.0)) <= 8


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_each_mails_gradient_equals_that_of_the_mail_alone(layers):
    lstm = plan_of(LSTM, MAIL, model={"layers": layers, "tokens": 25}, device="cpu").classifier
    rows, weights = made_up_mails(RNG(0), 40), 2 * lstm.initial_weights(RNG(1))
    network = lstm.restore(weights)
    slow = []
    for row, label in enumerate(torch.tensor(rows.y)):
        loss = torch.nn.functional.cross_entropy(slow_logits(network, rows.x, row, 25), label)
        parts = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
        slow.append(torch.cat([part.flatten() for part in parts]).detach().numpy())
    fast = lstm.row_gradients(network, lstm.tensors(rows.x, np.arange(40)), torch.tensor(rows.y))
    np.testing.assert_allclose(fast, slow, atol=2e-6)

    lengths = np.linalg.norm(slow, axis=1)
    clip = np.median(lengths)
    expected = np.minimum(1, clip / lengths) @ slow
    for way in (type(lstm), NetworkClassifier):  # the CPU's, and the GPU's
        np.testing.assert_allclose(way.clipped_sum(lstm, weights, rows, clip), expected, 1e-4, 2e-5)
    for row in (0, 1, 2):  # the first mail has no words
        alone = lstm.clipped_sum(weights, rows.take(np.array([row])), 1e6)
        np.testing.assert_allclose(alone, slow[row], atol=2e-6)


@pytest.mark.filterwarnings("ignore")
def test_each_mails_gradient_equals_opacuss():
    lstm = plan_of(LSTM, MAIL, device="cpu").classifier
    rows, network = made_up_mails(RNG(0), 8), lstm.restore(lstm.initial_weights(RNG(1)))
    inputs, labels = lstm.tensors(rows.x, np.arange(8)), torch.tensor(rows.y)
    ours = lstm.row_gradients(network, inputs, labels)

    state, names = network.lstm.state_dict(), [name for name, _ in network.lstm.named_parameters()]
    network.lstm = DPLSTM(20, 32, num_layers=2)
    network.lstm.load_state_dict(state)
    GradSampleModule(network.lstm, batch_first=False, loss_reduction="sum")
    torch.nn.functional.cross_entropy(network(*inputs), labels, reduction="sum").backward()
    theirs = torch.cat([getattr(network.lstm, name).grad_sample.flatten(1) for name in names], 1)
    np.testing.assert_allclose(ours[:, : theirs.shape[1]], theirs, atol=2e-6)


def test_batchnorm_is_refused(monkeypatch):
    lstm = plan_of(LSTM, MAIL).classifier
    monkeypatch.setattr(lstm, "restore", lambda _: torch.nn.Sequential(torch.nn.BatchNorm1d(2)))
    with pytest.raises(RefusalError, match="BatchNorm"):
        NetworkClassifier.clipped_sum(lstm, np.zeros(4), made_up_mails(RNG(0), 4), 1.0)


def assert_gaussian(values, deviation):
    assert np.std(values) == pytest.approx(deviation, rel=0.03)
    assert stats.kstest(np.ravel(values) / deviation, "norm").pvalue > 0.001


@pytest.mark.slow
def test_sums_get_noise_of_the_stated_size():
    step = plan_of(BAYES, HASHED, privacy=PRIVATE).steps[1]
    rows, question = Rows(sparse.csr_array((5, 4096)), np.zeros(5, int)), Question(1, {})
    answers = [step.answer(question, rows, RNG(seed)) for seed in range(3)]
    assert all(answer.loss is None for answer in answers)
    # 3.7306 is the exact multiplier for epsilon 1 and delta 1e-5; the sums have 98% of the budget.
    assert_gaussian([answer.arrays["sums"] for answer in answers], 3.7306 / 0.98**0.5)

    small = plan_of(BAYES, Schema(("a", "b"), "sparse", 2, norm=1.0), privacy=PRIVATE).steps[1]
    rows = Rows(sparse.csr_array((5, 2)), np.zeros(5, int))
    counts = [small.answer(question, rows, RNG(i)).arrays["counts"] - [5, 0] for i in range(3000)]
    assert_gaussian(counts, 3.7306 / 0.02**0.5)


def test_a_row_outside_its_declared_range_counts_as_zero_under_the_noise():
    step = plan_of(BAYES, HASHED, privacy=PRIVATE).steps[1]
    rows = Rows(sparse.csr_array(np.full((1, 4096), 2.0)), np.zeros(1, int))
    assert abs(step.answer(Question(1, {}), rows, RNG(0)).arrays["sums"][0].mean()) < 0.5


@pytest.mark.slow
def test_dp_sgd_samples_by_poisson_and_adds_the_accounted_noise(monkeypatch):
    privacy = PRIVATE | {"steps": 400, "sampling_rate": 0.1, "clip": 3.0, "learning_rate": 0.5}
    plan = plan_of(LSTM, MAIL, rounds=1, privacy=privacy)
    samples = []

    def no_gradient(weights, rows, clip):
        assert clip == 3.0
        samples.append(rows.y)
        return np.zeros(len(weights))

    monkeypatch.setattr(plan.classifier, "clipped_sum", no_gradient)
    question = Question(1, {"weights": np.zeros(10_000, np.float32)})
    answer = plan.steps[1].answer(question, Rows(np.zeros((500, 1)), np.arange(500)), RNG(0))

    (release,) = plan.releases
    del samples[:2]  # the trials on made-up rows
    assert len(samples) == release.steps == 400
    sizes = [len(sample) for sample in samples]
    assert np.mean(sizes) == pytest.approx(50, rel=0.03)
    assert np.var(sizes) == pytest.approx(45, rel=0.25)
    assert stats.chisquare(np.bincount(np.concatenate(samples))).pvalue > 0.001
    deviation = 400**0.5 * release.multiplier * 3.0 * 0.5 / 0.1
    assert_gaussian(answer.arrays["change"], deviation)
    assert plan.steps[1].layout(question)["change"].noise == pytest.approx(deviation)
    assert answer.loss is None


@pytest.mark.slow
def test_dp_sgd_copes_with_an_empty_sample():
    plan = plan_of(LSTM, MAIL, privacy=PRIVATE | {"sampling_rate": 1e-6, "updates": "local"})
    question = Question(1, plan.classifier.start(RNG(0)).model)
    answer = plan.steps[1].answer(question, made_up_mails(RNG(0), 3), RNG(0))
    assert np.isfinite(answer.arrays["change"]).all()
    assert answer.arrays["change"].any()


def test_randomness_comes_from_the_operating_system_and_not_from_the_seed(monkeypatch):
    def draw():
        return Entropy(PrivacySettings(), RNG(0)).normal(1.0, (50,))

    assert not np.any(draw() == draw())
    monkeypatch.setattr(os, "urandom", lambda count: b"\xff" * count)
    assert len({*draw(), *draw()}) == 1
    assert np.isfinite(draw()).all()


@pytest.mark.parametrize("epsilon", [0.3, 1e9])
def test_update_clips_and_adds_noise_as_flowers_mod_does(monkeypatch, epsilon):
    privacy = {"mechanism": "update", "epsilon": epsilon, "clip": 2.0, "repeatable": True}
    plan = plan_of(LSTM, MAIL, privacy=privacy)
    start, update = np.zeros(50_000), RNG(0).normal(size=50_000)
    exact = Answer({"change": 4 * update, "rows": np.array([4])}, loss=0.5)
    monkeypatch.setattr(plan.classifier, "answer", lambda *_: exact)
    answer = plan.steps[1].answer(Question(1, {"weights": start}), range(4), RNG(0))

    monkeypatch.setattr(TaskIdentity, "_run_id", 1)
    metadata = Metadata(1, "", 1, 2, "", "", 0.0, 1e12, "train")
    sent, back = (
        Message(RecordDict({"arrays": ArrayRecord([array.copy()])}), metadata=metadata)
        for array in (start, update)
    )
    reply = LocalDpMod(2.0, 0.005, epsilon, 1e-5)(sent, None, lambda *_: back)
    (theirs,) = reply.content["arrays"].to_numpy_ndarrays()
    ours = answer.arrays["change"] / 4
    assert answer.loss is None
    assert ours.std() == pytest.approx(theirs.std(), rel=0.03)
    if epsilon > 1:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-9)


def test_a_survey_without_noise_holds_every_row_and_with_noise_ignores_a_lone_outlier():
    x = np.column_stack([RNG(0).uniform(5, 30, 2000), RNG(1).uniform(-3, 0.4, 2000)])
    x[0] = 1e6
    survey, question = RangeSurvey(2), Question(0, {})
    bins = survey.answer(question, Rows(x, np.zeros(2000, int)), None).arrays["bins"]
    exact = survey.update(State({}), question, Total({"bins": bins}, {"bins": 0.0})).model
    assert ((exact["low"] <= x) & (x <= exact["high"])).all()
    noisy = Total({"bins": bins + RNG(2).normal(0, 10, bins.shape)}, {"bins": 10.0})
    model = survey.update(State({}), question, noisy).model
    assert (model["low"].tolist(), model["high"].tolist()) == ([4, -4], [32, 0.5])
