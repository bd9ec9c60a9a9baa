"""A server that lies in its questions, against the site's own code."""

import numpy as np
import pytest
from privacy.sites import patients, request
from privacy.sites import site as real_site
from runs import LSTM, made_up_mails, plan_of, settings_of

from flclassificationdata.errors import InputError, RefusalError, RunError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import Answer, Part, Question, SiteContext, Step, Total
from flsuite.learning.column_moments import ColumnMoments
from flsuite.learning.ranges import RangeSurvey
from flsuite.privacy.entropy import Entropy
from flsuite.privacy.mechanisms import MECHANISMS
from flsuite.privacy.noisy_scores import HeldOutCounts
from flsuite.privacy.total import exact_sums
from flsuite.protocol.messages import Request, StepName
from flsuite.site.answering.node import Node
from flsuite.site.approval.policy import Policy

TABLE = Schema(("a", "b"), "dense", 3, ("x", "y", "z"))
ON_A_TABLE = {"data.name": "digits", "privacy.epsilon": 1.0}


def site(seed=0):
    return SiteContext("site", np.random.default_rng(seed))


@pytest.mark.parametrize("updates", [{"privacy.updates": "summed"}, {"privacy.steps": 2}])
def test_a_tiny_scale_draws_no_error_out_of_a_row_and_spends_the_round(tmp_path, updates):
    """At an experiment's site, since a real one takes no local steps under noise."""
    (tmp_path / "t.csv").write_text("dose,sick\n" + "123.45,0\n1,1\n" * 20)
    data = {"path": str(tmp_path / "t.csv"), "label": "sick", "clients": 1}
    study = {"data": data | {"ranges": ["dose=0..200"]}, "model.name": "logistic"}
    privacy = {"epsilon": 1.0, "sampling_rate": 1.0}
    node = Node(settings_of(study | updates, privacy=privacy, rounds=3), 0, 1, Policy(), tmp_path)
    width = node.dataset.schema.width

    def ask(number, guess):
        values = {"centre": guess, "least": guess, "most": 1e6, "scale": 1e-45}
        arrays = {name: np.full(width, value, np.float32) for name, value in values.items()}
        arrays["least"][1:] = arrays["centre"][1:] = 0
        question = Question(number, arrays | {"weights": np.ones(2 * width + 2, np.float32)})
        return node.serve(Request("site-1", StepName.TRAINING, question)).answer

    for number, guess in [(1, 123.44), (2, 123.46)]:
        assert all(np.isfinite(array).all() for array in ask(number, guess).values())
    with pytest.raises(RefusalError, match="round 1 is spent"):
        ask(1, 123.45)
    with pytest.raises(RefusalError, match="finite numbers"):
        ask(3, np.nan)


def honest_questions(plan):
    """The first question of each noisy step, from totals of one."""
    state, seen = plan.classifier.start(np.random.default_rng(0)), set()
    for number, step in plan.steps.items():
        if step not in seen:
            seen.add(step)
            yield step, (question := step.question(state, number))
            layout = step.layout(question)
            ones = {name: np.ones(part.shape) for name, part in layout.items()}
            if number < 1:
                state = step.update(state, question, Total.of(ones, layout, 1))


def hostile(question, rows, rng):
    """Extreme scales, the rows' own values, other types, and shapes that follow the rows."""
    arrays = dict(question.arrays)
    for name, array in question.arrays.items():
        trick = rng.integers(8)
        if array.dtype.kind != "f":
            arrays[name] = array.astype(rng.choice(["i1", "f8", "u8"]))
        elif trick < 3:
            size = rng.choice([0, 1e-44, 1e-20, 1, 1e20, 3e37])
            arrays[name] = (size * rng.uniform(-1, 1, array.shape)).astype(array.dtype)
        elif trick == 3 and name != "weights":
            arrays[name] = rng.choice([-1.7e308, 1.7e308, 5e-324], array.shape)
        elif trick == 4 and name != "weights":
            arrays[name] = np.resize(rows.x[0], array.shape)
        elif trick == 5 and name != "weights" and rng.random() < 0.3:
            arrays[name] = rng.normal(size=(len(rows), *array.shape))
    return Question(question.round, arrays)


def outcome(step, question, rows):
    try:
        return exact_sums(step.inner, question, rows, site())
    except RefusalError as refusal:
        return str(refusal)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "naive-bayes", "forest", "boosting", "lstm"])
def test_one_row_moves_no_answer_past_its_sensitivity_and_causes_no_refusal(model, tiny_enron):
    rng, summed = np.random.default_rng(0), {"updates": "summed", "sampling_rate": 1.0}
    if model == "lstm":
        schema, rows = Schema(("a", "b"), "sequences", 20), made_up_mails(rng, 6)
        base = {"data": LSTM["data"], "model.name": "lstm", "privacy.epsilon": 1.0}
        plan = plan_of(base, schema, privacy=summed, rounds=2)
    else:
        x = rng.normal(size=(9, 3)) * rng.choice([1e-30, 1, 1, 1, 1e37], (9, 3))
        rows = Rows(x.astype(np.float32), rng.integers(0, 2, 9))
        extra = {"privacy": summed, "rounds": 10} if model == "logistic" else {}
        plan = plan_of(ON_A_TABLE | {"model.name": model}, TABLE, **extra)
    answered = 0
    for step, honest in honest_questions(plan):
        for _ in range(10 if model == "lstm" else 40):
            question = hostile(honest, rows, rng)
            fewer = rows.take(np.delete(np.arange(len(rows)), rng.integers(len(rows))))
            one, other = outcome(step, question, rows), outcome(step, question, fewer)
            if isinstance(one, str) or isinstance(other, str):
                assert one == other
                continue
            answered += 1
            for name, part in step.layout(question).items():
                assert np.linalg.norm(one[name] - other[name]) <= part.sensitivity * (1 + 1e-4)
    assert answered >= 10


def test_noise_that_overflows_is_never_drawn_again(tmp_path, monkeypatch):
    """Whether it overflows tells of the noisy sum, so each retry would be a free question."""
    changes = {"model.name": "logistic", "privacy.updates": "summed", "privacy.clip": 1e60}
    node = real_site(tmp_path, patients(), {"lifetime-epsilon": 1.0}, **changes)
    arrays = {"weights": np.zeros(6), "centre": np.zeros(2), "scale": np.ones(2)}
    for _ in range(2):
        with pytest.raises(RunError, match="NaN or infinity"), np.errstate(over="ignore"):
            node.serve(request(node, Question(1, arrays)))
        monkeypatch.setattr(Entropy, "normal", lambda _, std, shape: np.zeros(shape))


def test_no_clip_is_so_small_that_a_gradient_whose_norm_underflows_escapes_it():
    with pytest.raises(InputError, match=r"privacy\.clip cannot be 1e-172"):
        settings_of(ON_A_TABLE | {"model.name": "logistic", "privacy.clip": 1e-172})


def scorer(model):
    return HeldOutCounts(plan_of(ON_A_TABLE | {"model.name": model}, TABLE).classifier)


@pytest.mark.parametrize("count", [2, 3, 64])
def test_an_array_that_lines_up_with_the_rows_is_refused(count):
    """It would treat rows by their position, and one more row would shift all after it."""
    rows = Rows(np.ones((64, 3), np.float32), np.arange(64) % 2)
    prior = np.resize([[0.99, 0.01], [0.01, 0.99]], (count, 2))
    model = {"prior": prior, "mean": np.zeros((2, 3)), "variance": np.ones((2, 3))}
    with pytest.raises(RefusalError, match="does not fit"):
        exact_sums(scorer("naive-bayes"), Question(2, model), rows, site())

    schema = Schema(("a", "b"), "dense", 2, ranges=(None, (0, 1)), roles=("number", "gap"))
    ranges = Question(0, {"low": np.zeros((count, 2)), "high": np.ones((count, 2))})
    with pytest.raises(RefusalError, match="does not fit"):
        exact_sums(ColumnMoments(schema), ranges, Rows(rows.x[:, :2], rows.y), site())


def test_a_scored_forest_cannot_read_one_rows_value_for_another():
    top, rows = np.finfo(np.float32).max, Rows(np.ones((9, 3), np.float32), np.arange(9) % 2)
    # Only rows above 0.5, and so no made-up ones, reach the split on the row before.
    tree = {"roots": [0], "feature": [0, 0, -3, 0, 0], "jump": [1, 0, 1, 0, 0]}
    tree |= {"threshold": [0.5, top, 7, top, top], "value": np.eye(2)[[0, 0, 0, 0, 1]]}
    question = Question(2, {name: np.array(values) for name, values in tree.items()})
    with pytest.raises(RefusalError, match="a feature that the data lacks"):
        exact_sums(scorer("forest"), question, rows, site())


@pytest.mark.slow
def test_weights_whose_nan_could_spread_through_a_batch_are_refused(tmp_path, tiny_enron):
    settings = settings_of(LSTM, privacy={"epsilon": 1.0, "scores": "noisy"})
    node = Node(settings, 0, 1, Policy(), tmp_path)
    signs = np.sign(node.plan.classifier.initial_weights(np.random.default_rng(0)))
    too_large, largest = (Question(4, {"weights": signs * size}) for size in (3e38, 9.9e14))
    with pytest.raises(RefusalError, match="training has diverged"):
        node.serve(Request(node.sites[0], StepName.SCORING, too_large))
    node.serve(Request(node.sites[0], StepName.SCORING, largest))
    mails = node.dataset.train(node.sites[0]).x
    assert not np.isnan(node.plan.classifier.predict(largest.arrays, mails)).any()


class Brittle(Step):
    """A plug-in that raises on one value, and gives NaN on another."""

    def layout(self, question):
        return {"sum": Part((1,), per_row=1, sensitivity=1)}

    def answer(self, question, rows, rng):
        assert 7 not in rows.x
        return Answer({"sum": np.sqrt(rows.x).sum(axis=0)})

    def update(self, state, question, total):
        return state


def test_a_row_that_a_plug_in_cannot_handle_counts_as_zero_by_itself():
    rows = Rows(np.array([[1.0], [7], [0.25], [-1], [1]]), np.zeros(5, np.int64))
    assert exact_sums(Brittle(), Question(1, {}), rows, site())["sum"] == [2.5]


@pytest.mark.parametrize("count", [1, 5, 6, 40])
def test_any_number_of_surveys_shares_the_budget(count):
    bayes = plan_of(ON_A_TABLE | {"model.name": "naive-bayes"}, TABLE)
    curious = type("Curious", (type(bayes.classifier),), {"surveys": [RangeSurvey(3)] * count})
    releases = MECHANISMS["record"].wrap(curious(bayes.classifier.settings, TABLE)).releases
    spent = [release.steps / release.multiplier**2 for release in releases]
    # Gaussians compose by their precisions. One with 3.7306 spends epsilon 1 and delta 1e-5.
    assert sum(spent) == pytest.approx(3.7306**-2, rel=1e-4)
    assert len(spent) == count + 1
    assert spent[-1] >= 0.499 * sum(spent)
