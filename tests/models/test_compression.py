"""`compress.bits`: the rounding, the traffic, and both kinds of masks."""

from statistics import median

import numpy as np
import pytest
from runs import assert_same_model, parameters, plan_of, run, settings_of

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Schema
from flsuite.classifier import Answer, Part, SiteContext, State, Step, Total, family
from flsuite.learning.gradient import GradientClassifier
from flsuite.learning.updates import as_sent
from flsuite.learning.updates.quantised import Quantised, QuantisedSum, outgrown_rounds
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.protocol.checks import add_up, fault_in
from flsuite.system.files import bits

DIGITS = {"data": {"name": "digits", "clients": 3}, "model": {"name": "logistic"}, "rounds": 4}
DIGITS["strategy"] = "fedavg"
SIZE = 300


class Given(Step):
    """A site's rows are its update, and the model is the sum."""

    def layout(self, question):
        return {"change": Part((SIZE,), per_row=64)}

    def answer(self, question, rows, rng):
        return Answer({"change": rows})

    def update(self, state, question, total):
        return State({"sum": total["change"]})


def summed(step, updates, state, number):
    """Through a secure sum's packed words, with masks that cancel, if the step is for one."""
    rng, question = np.random.default_rng(number), step.question(state, number)
    layout = step.layout(question)
    answers = [step.respond(question, own, SiteContext("", rng)).arrays for own in updates]
    assert not any(fault_in(answer, layout) or step.fault_in(answer) for answer in answers)
    if isinstance(step, Quantised):
        return step.update(state, question, Total(add_up(answers, layout), {}))
    code = FixedPoint(layout, 10**6)
    masks = rng.integers(0, 2**64, (len(updates), code.size), np.uint64)
    words = np.array([code.encode(a) for a in answers], np.uint64) + masks - np.roll(masks, 1, 0)
    words = [code.unpack(code.pack(own)) if code.narrow else own for own in words]
    return step.update(state, question, Total(code.decode(sum(words).astype(np.int64)), {}))


@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 16, 33])
def test_packing_keeps_the_low_bits_and_takes_no_more(width):
    values = np.random.default_rng(width).integers(0, 2**62, 101)
    packed = bits.pack(values, width)
    assert packed.nbytes == -(-101 * width // 8)
    np.testing.assert_array_equal(bits.unpack(packed, 101, width), values % 2**width)


@pytest.mark.slow
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("width", [2, 8, 16])
def test_the_sum_is_unbiased_and_within_its_rounding(masked, width):
    rng = np.random.default_rng(0)
    updates = rng.standard_t(2, (4, SIZE)) * [[0], [1], [3], [30]]  # heavy tails, unequal sites
    step = QuantisedSum(Given(), width, 0, 4) if masked else Quantised(Given(), width, 0)
    state, errors = summed(step, updates, State({}), 1), []
    for number in range(2, 102):
        state = summed(step, updates, state, number)
        errors.append(state.model["sum"] - updates.sum(axis=0))
    spread = np.std(errors)
    assert spread < (30 if masked else 6) * updates.sum(axis=0).std() / 2**width
    assert np.mean(errors, axis=0).std() < 1.2 * spread / len(errors) ** 0.5
    assert outgrown_rounds(state) == 0


def test_a_masked_sum_that_outgrows_its_grid_is_never_applied():
    step, updates = QuantisedSum(Given(), 8, 0, 3), np.random.default_rng(0).normal(size=(3, SIZE))
    first = summed(step, updates, State({}), 1)
    second = summed(step, 100 * updates, first, 2)
    np.testing.assert_array_equal(second.model["sum"], first.model["sum"])
    third = summed(step, 100 * updates, second, 3)
    np.testing.assert_allclose(third.model["sum"], 100 * updates.sum(axis=0), atol=30)
    assert outgrown_rounds(third) == 1


def test_a_lost_round_is_in_the_runs_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(GradientClassifier, "decay", lambda _, number: 1 if number > 1 else 0.01)
    record, _ = run(tmp_path, DIGITS, secagg="pairwise", compress={"bits": 8})
    assert "compress.bits lost 1 of the rounds" in record.warning


def sent(record):
    return median(site.bytes_sent for site in record.rounds[2].sites.values())


@pytest.mark.slow
def test_traffic_falls_by_the_bits_saved_and_the_model_hardly_moves(tmp_path):
    folders = []
    for secagg, before, after in ((False, 32, 8), (True, 64, 10), ("pairwise", 64, 10)):
        study = DIGITS | {"secagg": secagg, "evaluate_every": 9}
        (whole, exact), (small, folder) = (
            run(tmp_path, study, **changes) for changes in ({}, {"compress": {"bits": 8}})
        )
        assert sent(whole) - sent(small) == pytest.approx(650 * (before - after) / 8, abs=200)
        assert_same_model(exact, folder, atol=0.02 * np.abs(parameters(exact)["weights"]).max())
        folders.append(folder)
    assert_same_model(*folders[1:], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"strategy": "median"},
        {"strategy": "scaffold", "secagg": "pairwise"},
        {"secagg": True, "fault_tolerant": True, "faults": {"dropout": 0.2}},
        {"privacy": {"epsilon": 5, "repeatable": True, "updates": "local"}},
        {"privacy": {"epsilon": 5, "repeatable": True}, "secagg": "pairwise"},
        {"secagg": True, "cohort": 3, "data": {"name": "digits", "clients": 9}, "rounds": 2},
    ],
    ids=["median", "scaffold", "drop-outs", "local steps", "summed steps", "cohorts"],
)
def test_sixteen_bits_give_the_same_model(tmp_path, changes):
    exact, small = (run(tmp_path, DIGITS | changes, **c)[1] for c in ({}, {"compress.bits": 16}))
    assert_same_model(exact, small, atol=2e-3)


def test_the_noise_is_as_without_compression():
    schema = Schema(("a", "b"), "sparse", 8, norm=1.0)
    whole, small = (
        plan_of(DIGITS, schema, privacy={"epsilon": 1}, **c) for c in ({}, {"compress.bits": 4})
    )
    assert (small.epsilon, small.releases) == (1, whole.releases)
    assert type(small.steps[1].inner) is type(whole.steps[1])  # the rounding follows the noise


@pytest.mark.parametrize("remote", [False, True])
def test_the_seed_does_not_tell_how_a_real_site_rounds_under_masks(remote):
    data = {"remote": "mail", "sites": ["a", "b"], "classes": ["ham", "spam"]}
    link = {"address": "127.0.0.1:8000", "insecure": True}
    real = {"data": data, "engine": "deployment", "superlink": link}
    settings = settings_of(DIGITS | (real if remote else {}), secagg=True, compress={"bits": 2})
    schema, rng = Schema(("a", "b"), "sparse", 8, norm=1.0), np.random.default_rng
    step = as_sent(Given(), family("logistic").build(settings, schema, ["a", "b"]))
    question = step.question(State({}, {"range of change": np.array([9.0])}), 2)
    one, other = (
        step.respond(question, np.ones(SIZE), SiteContext("a", rng(0))).arrays["change"]
        for _ in range(2)
    )
    assert (one != other).any() == remote


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"privacy": {"epsilon": 1, "noise": "shared"}}, "rounded one by one"),
        ({"privacy": {"epsilon": 1, "unit": "client"}}, "past the clip"),
        ({"model": {"name": "forest"}, "strategy": "histogram"}, "gradient steps"),
        ({"compress.bits": 1}, "greater than or equal to 2"),
    ],
)
def test_what_cannot_be_compressed_is_refused(changes, reason):
    with pytest.raises(InputError, match=reason):
        settings_of(DIGITS | {"compress.bits": 8}, **changes)
