"""Boosting and networks on numbers and counts: their scale, their loss, and their bounds."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import torch
from runs import TORCH, assert_same_model, module_of, parameters, plan_of, run
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_poisson_deviance, mean_squared_error

import flsuite
from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import Question, SiteContext, State, Total
from flsuite.learning.bins import edge_surveys
from flsuite.learning.calibration import ScaleCalibration
from flsuite.learning.networks import mean_loss
from flsuite.learning.outcome_scale import LIMITS, SCALE, OutcomeScale, ScaledLoss
from flsuite.learning.outcome_surveys import ExactMean, ExactSpread
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.privacy.in_place import fit_in_place
from flsuite.protocol.checks import add_up

BOOSTING = {"name": "boosting", "depth": 3, "batch": 4, "trees": 48}
MODELS = {"boosting": BOOSTING, "torch": TORCH, "linear": {"name": "linear"}}
RANGES = {"number": (1e9 - 1e7, 1e9 + 1e7), "count": (0, 300)}
NETWORKS = """
from torch import nn

def Two(shape, outputs):
    return nn.Linear(shape[0], 2)

def Flat(shape, outputs):
    return nn.Sequential(nn.Linear(shape[0], 1), nn.Flatten(0))

class Mixing(nn.Linear):
    def __init__(self, shape, outputs):
        super().__init__(shape[0], outputs)

    def forward(self, x):
        return super().forward(nn.functional.dropout(x + 9 * x.mean(0), 0.3))

class Branching(Mixing):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)
"""


def made_up(outcome, count, seed=0):
    """A number in large units at a large offset, or a skewed count."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 3)).astype(np.float32)
    signal = (x[:, 0] + np.abs(x[:, 1])).astype(float)
    if outcome == "count":
        return Rows(x, rng.poisson(np.exp(0.7 * signal)).astype(float))
    return Rows(x, 1e9 + 1e6 * (signal + rng.normal(0, 0.3, count)))


def schema_of(outcome):
    table = {"columns": tuple("abc"), "roles": ("number",) * 3, "ranges": ((-3, 3),) * 3}
    return Schema((), "dense", 3, outcome=outcome, outcome_range=RANGES[outcome], **table)


def study_of(tmp_path, outcome, count=600, seed=0):
    rows, path = made_up(outcome, count, seed), tmp_path / f"{outcome}-{seed}.csv"
    pd.DataFrame(rows.x, columns=[*"abc"]).assign(y=rows.y).to_csv(path, index=False)
    ranges = [*(f"{name}=-3..3" for name in "abc"), "y={:.0f}..{:.0f}".format(*RANGES[outcome])]
    keys = {"path": str(path), "label": "y", "outcome": outcome, "clients": 3, "ranges": ranges}
    return {"data": keys}


def plan_for(tmp_path, outcome, model, **changes):
    return plan_of(study_of(tmp_path, outcome, 60), schema_of(outcome), model=model, **changes)


def fitted(plan, rows, **options):
    rng = np.random.default_rng(0)
    sites, start = [(rows, SiteContext("", rng))], plan.classifier.start(rng)
    return fit_in_place(plan.classifier, plan.fitting, start, lambda _: sites, **options)


def surveyed(steps, sites, masked=False):
    state = State({})
    for step in steps:
        question = step.question(state, 0)
        layout, answers = step.layout(question), [step.answer(question, s, None) for s in sites]
        sums = add_up([answer.arrays for answer in answers], layout)
        if masked:
            words = FixedPoint(layout, 10**6)
            sums = words.decode(sum(words.encode(answer.arrays) for answer in answers))
        state = step.update(state, question, Total.of(sums, layout, len(sites)))
    return state


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e12, 1), (-5e4, 1e6), (0, 1e-9), (0, 1e35)])
def test_the_scale_is_exact_under_masks_whoever_holds_a_row(offset, unit):
    schema, y = schema_of("number"), offset + unit * np.random.default_rng(0).lognormal(size=200)
    rows, steps = Rows(np.zeros((200, 3)), y), [ExactMean(schema), ExactSpread(schema)]
    sites = [rows.take(own) for own in np.split(np.argsort(y), [0, 7, 150])]
    pooled, masked = surveyed(steps, [rows]), surveyed(steps, sites, masked=True)
    assert np.array_equal(pooled.model[SCALE], masked.model[SCALE])
    mean = sum(map(Fraction, y)) / 200
    variance = sum((Fraction(value) - mean) ** 2 for value in y) / 200
    assert pooled.model[SCALE][0] == pytest.approx(float(mean), rel=1e-15, abs=0)
    assert pooled.model[SCALE][1] == pytest.approx(float(variance) ** 0.5, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("outcome", "centre", "spread"), [("number", 1e6, 30), ("count", 0.2, 0.9), ("count", 50, 8)]
)
def test_the_loss_is_half_scikit_learns_deviance_in_numpy_and_pytorch(outcome, centre, spread):
    rng, scale = np.random.default_rng(0), OutcomeScale.around(schema_of(outcome), centre, spread)
    y, margins = rng.poisson(centre, 20).astype(float), rng.normal(size=(20, 1))
    labels = scale.labels(y)
    loss, deviance = ScaledLoss(margins, labels), mean_squared_error
    if outcome == "count":
        deviance = lambda *both: centre * mean_poisson_deviance(*both)  # noqa: E731
    assert loss.value == pytest.approx(10 * deviance(y, scale.predicted(margins)[:, 0]) / spread**2)

    above, below = (ScaledLoss(margins + step, labels) for step in (1e-5, -1e-5))
    assert (above.by_row - below.by_row) / 2e-5 == pytest.approx(loss.gradient[:, 0], abs=1e-5)
    assert (above.gradient - below.gradient) / 2e-5 == pytest.approx(loss.curvature)

    outputs = torch.tensor(margins, requires_grad=True)
    (theirs := 20 * mean_loss(outputs, torch.tensor(labels))).backward()
    assert theirs.item() + ScaledLoss(0 * margins, labels).value == pytest.approx(loss.value)
    assert outputs.grad.numpy() == pytest.approx(loss.gradient)


def test_fine_tails_have_bins_of_fewer_rows_at_both_ends():
    x = np.random.default_rng(0).lognormal(size=(20_000, 1))
    steps = edge_surveys(1, 31, fine_tails=True)
    edges = surveyed(steps, [Rows(x, x[:, 0])]).memory["edges"][0]
    ranks = np.sin(np.arange(1, 31) / 31 * np.pi / 2) ** 2
    assert (x < edges).mean(axis=0) == pytest.approx(ranks, abs=0.003)
    assert 0 < (x > edges[-1]).mean() < 0.005


@pytest.mark.slow
@pytest.mark.parametrize(("outcome", "loss"), [("number", "squared_error"), ("count", "poisson")])
@pytest.mark.parametrize("model", [{"name": "boosting"}, TORCH], ids=["boosting", "torch"])
def test_by_default_it_predicts_as_well_as_scikit_learn(tmp_path, outcome, loss, model):
    train, test = made_up(outcome, 2000), made_up(outcome, 4000, seed=1)
    plan = plan_for(tmp_path, outcome, model)
    ours = plan.classifier.predict(fitted(plan, train).model, test.x)
    theirs = HistGradientBoostingRegressor(loss=loss).fit(train.x, train.y).predict(test.x)
    assert mean_squared_error(test.y, ours) < 1.04 * mean_squared_error(test.y, theirs)


@pytest.mark.parametrize(("outcome", "value"), [("number", -3e7), ("count", 0), ("count", 4)])
def test_an_outcome_that_never_varies_is_predicted(tmp_path, outcome, value):
    rows, plan = made_up(outcome, 200), plan_for(tmp_path, outcome, BOOSTING)
    model = fitted(plan, Rows(rows.x, np.full(200, float(value)))).model
    assert plan.classifier.predict(model, rows.x) == pytest.approx(value, abs=0.01)


def test_an_unusual_row_is_predicted_no_count_far_beyond_those_seen(tmp_path):
    rows, plan = made_up("count", 200), plan_for(tmp_path, "count", MODELS["linear"])
    model = fitted(plan, rows).model
    predicted = plan.classifier.predict(model, np.array([[40, 0, 0]], np.float32))
    assert rows.y.max() < predicted.item() <= 2 * rows.y.max()


@pytest.mark.parametrize("outcome", RANGES)
def test_boostings_sums_keep_their_range_and_stay_exact_under_masks(tmp_path, outcome):
    rng, plan = np.random.default_rng(0), plan_for(tmp_path, outcome, BOOSTING | {"trees": 4})
    boosting, rows = plan_for(tmp_path, outcome, BOOSTING).classifier, made_up(outcome, 200)
    state = State(fitted(plan, rows).model)
    state.model["value"] *= 1e4
    wild, question = (
        Rows(rows.x, rows.y * 10 ** rng.uniform(0, 20, 200)),
        boosting.question(state, 1),
    )
    layout, answer = boosting.layout(question), boosting.answer(question, wild, rng).arrays
    words = FixedPoint(layout, 10**6)
    assert layout.keys() == {"sums", "losses"}
    for name, sums in words.decode(words.encode(answer)).items():
        assert np.array_equal(sums, answer[name])
        assert layout[name].per_row < abs(sums).max() <= 200 * layout[name].per_row


def assert_within_sensitivity(step, question, rows, rng):
    """Adds rows whose labels and features may lie anywhere."""
    layout, before = step.layout(question), step.answer(question, rows, rng).arrays
    for label in (-1e38, -1.0, 0.0, 7.0, 300.0, 1e9, 1e38):
        x = (rng.normal(size=(1, 3)) * rng.choice([1, 1e30])).astype(np.float32)
        more = Rows(np.vstack([x, rows.x]), np.r_[label, rows.y])
        for name, after in step.answer(question, more, rng).arrays.items():
            assert np.linalg.norm(after - before[name]) <= layout[name].sensitivity * (1 + 1e-4)
            assert (abs(after) <= layout[name].per_row * len(more)).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("outcome", RANGES)
@pytest.mark.parametrize("name", MODELS)
def test_no_row_passes_a_sensitivity_whatever_the_scale_in_the_question(tmp_path, outcome, name):
    privacy = {"epsilon": 1.0, "repeatable": True}
    rounds = {} if name == "boosting" else {"rounds": 10, "privacy.sampling_rate": 1.0}
    plan = plan_for(tmp_path, outcome, MODELS[name], privacy=privacy, **rounds)
    rng, rows = np.random.default_rng(0), made_up(outcome, 20)
    honest = fitted(plan, made_up(outcome, 2000)).model
    steps = list(dict.fromkeys(step.without_noise() for step in plan.steps.values()))
    assert isinstance(steps[-1], ScaleCalibration)
    hostile = [
        {SCALE: 10 ** rng.uniform(-s, s, 3), LIMITS: np.array([-1e40, 1e40])} for s in (1, 3, 30)
    ]
    for change in [{}, *hostile]:
        for step in steps:
            assert_within_sensitivity(step, step.question(State(honest | change), 1), rows, rng)


@pytest.mark.slow
@pytest.mark.parametrize("network", ["Mixing", "Branching"])
def test_a_layer_that_mixes_rows_cannot_pass_the_sensitivity_of_the_calibration(tmp_path, network):
    (tmp_path / "net.py").write_text(NETWORKS)
    model = {"name": "torch", "module": f"{tmp_path}/net.py:{network}"}
    plan = plan_for(
        tmp_path, "count", model, privacy={"epsilon": 1.0, "repeatable": True}, rounds=2
    )
    rows, rng = made_up("count", 50), np.random.default_rng(0)
    question = Question(2, fitted(plan, rows).model)
    assert_within_sensitivity(ScaleCalibration(plan.classifier), question, rows, rng)


@pytest.mark.parametrize(
    "change", [{SCALE: np.ones((3, 9))}, {LIMITS: np.ones((2, 9))}, {SCALE: np.array([1.0, 0, 1])}]
)
def test_a_scale_that_could_mix_up_rows_is_refused(change):
    with pytest.raises(RefusalError, match="scale"):
        OutcomeScale.of(schema_of("count"), {SCALE: np.ones(3)} | change)


def test_a_scale_that_overflows_is_not_calibrated(tmp_path):
    plan = plan_for(tmp_path, "count", MODELS["linear"], privacy={"epsilon": 1.0})
    question = Question(2, {SCALE: np.array([1e-300, 1e-9, 1e30])})
    with pytest.raises(RefusalError, match="overflows"):
        ScaleCalibration(plan.classifier).answer(question, made_up("count", 5), None)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_clipping_does_not_pull_a_skewed_count_from_its_mean(tmp_path, name):
    privacy = {"epsilon": 8.0, "repeatable": True}
    rounds = {} if name == "boosting" else {"rounds": 40}
    plan = plan_for(tmp_path, "count", MODELS[name], privacy=privacy, **rounds)
    rows = made_up("count", 4000)
    predicted = plan.classifier.predict(fitted(plan, rows).model, rows.x)
    assert predicted.mean() == pytest.approx(rows.y.mean(), rel=0.05)
    assert mean_squared_error(rows.y, predicted) < 0.8 * rows.y.var()


def test_a_network_for_a_number_has_one_output(tmp_path):
    (tmp_path / "net.py").write_text(NETWORKS)
    two, flat = ({"name": "torch", "module": f"{tmp_path}/net.py:{n}"} for n in ("Two", "Flat"))
    with pytest.raises(InputError, match=r"one output for a number or a count.*not \(\d, 2\)"):
        plan_for(tmp_path, "number", two)
    network = plan_for(tmp_path, "number", flat).classifier.network()
    assert network(torch.zeros(5, 3)).shape == (5, 1)


@pytest.mark.slow
@pytest.mark.parametrize("outcome", RANGES)
def test_masked_and_central_boosting_give_the_same_model(tmp_path, outcome):
    study = study_of(tmp_path, outcome) | {"model": BOOSTING | {"trees": 8, "depth": 2, "bins": 7}}
    record, federated = run(tmp_path, study)
    assert record.scores.r2 > 0.3
    for changes in ({"mode": "central"}, {"secagg": True}, {"secagg": "pairwise"}):
        assert_same_model(federated, run(tmp_path, study, **changes)[1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "privacy",
    [{}, {"epsilon": 50.0, "noise": "shared", "repeatable": True}],
    ids=["exact", "noisy"],
)
@pytest.mark.parametrize("model", [BOOSTING, TORCH], ids=["boosting", "torch"])
def test_a_saved_model_predicts_in_the_outcomes_units_and_goes_on(tmp_path, model, privacy):
    keys = {"model": model, "privacy": privacy, "secagg": "pairwise"}
    keys |= {"rounds": 30 if privacy else 12} if model is TORCH else {}
    first = run(tmp_path, study_of(tmp_path, "number", 900), **keys)[1]
    later = study_of(tmp_path, "number", 900, seed=1)
    second = run(tmp_path, later, start_from=str(first / "model.npz"), **keys)[1]
    assert (LIMITS in parameters(second)) == bool(privacy)
    for folder in (first, second):
        guesses = flsuite.predict(folder, later["data"]["path"], module=module_of(folder))
        y = made_up("number", 900, seed=1).y
        assert mean_squared_error(y, [g["prediction"] for g in guesses]) < 0.5 * y.var()


@pytest.mark.slow
def test_each_site_tunes_a_network_on_counts(tmp_path):
    _, folder = run(tmp_path, study_of(tmp_path, "count"), model=TORCH, rounds=3, personalise=True)
    tuned = [np.load(path) for path in folder.glob("*/*.npz")]
    assert len(tuned) == 3
    for own in tuned:
        (name,) = (name for name in own if name.endswith(SCALE))
        assert np.array_equal(own[name], parameters(folder)[SCALE])
